"""Invents names, so that no item can be answered from memory."""

from random import Random

_STARTS = "Bel Cor Dra Eld Fen Gal Hov Ist Jor Kel Lum Mar Nev Orl Pra Quin Ros Syl Tor Vex Wyn Zar"
_MIDDLES = "a e i o u ari eli ovi una"
_ENDS = "dan fel gor lin mek nor pax rin sol tek vin wick"
_TRADES = "Works Foods Mills Labs Freight Textiles Motors Supply"


def names(random: Random, count: int) -> list[str]:
    """Draws up to 22 names with different initials. They suit a person, a town or a product."""
    starts = random.sample(_STARTS.split(), count)
    return [
        start + random.choice(_MIDDLES.split()) + random.choice(_ENDS.split()) for start in starts
    ]


def firms(random: Random, count: int) -> list[str]:
    return [f"{name} {random.choice(_TRADES.split())}" for name in names(random, count)]
