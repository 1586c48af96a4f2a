"""Poses problems of price discovery, which ask where markets clear after a shock."""

from fractions import Fraction
from random import Random

from benchledger.suites.economics.problems import (
    EssentialFact,
    Part,
    Problem,
    bullets,
    by_level,
    clipped,
    decimal,
    find_zero,
    numbers,
    series,
    solve_linear,
    template,
)
from benchledger.suites.names import firms, names
from benchledger.suites.sampling import Level

_GOODS = ("salt", "timber", "wool", "olive oil", "cement", "cocoa")
_BOOMS = ("A trade deal", "A new railway", "A building boom", "A change of fashion")
_DISASTERS = ("A flood", "A strike", "An export ban abroad", "A fire at a depot")
_FAMILIES = (
    ("wheat", "rye", "barley", "oats", "millet"),
    ("coal", "gas", "peat", "charcoal", "diesel"),
    ("cotton", "linen", "hemp", "silk", "jute"),
)


@template
def demand_shock(random: Random, level: Level) -> Problem | None:
    """Asks for a market's price and quantity after demand shifts, with taxes at higher levels."""
    buyers = [
        [random.randint(200, 900), random.randint(3, 12)] for _ in range(by_level(level, 1, 2, 4))
    ]
    sellers = [
        [random.randint(5, 55), random.randint(3, 14)] for _ in range(by_level(level, 1, 1, 4))
    ]
    caps = [random.randint(60, 320) if level == "hard" else None for _ in sellers]
    shift = random.randint(40, 220)
    duty = 0 if level == "easy" else random.randint(3, 12)
    rate = random.randint(6, 25) if level == "hard" else 0
    markup = Fraction(100 + rate, 100)
    curves = [[buyers[0][0] + shift, buyers[0][1]], *buyers[1:]]

    def demanded(paid: Fraction) -> list[Fraction]:
        return [clipped(most - slope * paid) for most, slope in curves]

    def supplied(paid: Fraction) -> list[Fraction]:
        kept = paid / markup - duty
        return [clipped(s * (kept - low), cap) for (low, s), cap in zip(sellers, caps, strict=True)]

    kinks = [Fraction(most, slope) for most, slope in curves]
    for (low, slope), cap in zip(sellers, caps, strict=True):
        kinks += [(low + duty) * markup, (low + duty + Fraction(cap or 0, slope)) * markup]
    price = find_zero(lambda paid: Fraction(sum(demanded(paid)) - sum(supplied(paid))), kinks)
    if price is None:
        return None
    bought, sold = demanded(price), supplied(price)
    flexible = [0 < amount != cap for amount, cap in zip(sold, caps, strict=True)]
    if not bought[0] or not any(flexible) or (level == "hard" and (all(flexible) or all(bought))):
        return None

    places = names(random, len(buyers) + len(sellers))
    towns, regions = places[: len(buyers)], places[len(buyers) :]
    boom = f"{random.choice(_BOOMS)} then shifts the demand line of {towns[0]} outward"
    story: list[str | EssentialFact] = [
        f"In a competitive market for {random.choice(_GOODS)}, P is what buyers pay per tonne and "
        "R is what sellers keep, in {money}. They are equal but for any taxes. Quantities are in "
        "tonnes, and a formula that gives less than zero means zero.",
        bullets(f"{t} demands {a} - {b}P" for t, (a, b) in zip(towns, buyers, strict=True)),
        bullets(
            f"{region} supplies {slope}(R - {low})"
            + (f", up to a capacity of {cap}" if cap else "")
            for region, (low, slope), cap in zip(regions, sellers, caps, strict=True)
        ),
        EssentialFact(
            "shift", f"{boom}, by {shift} tonnes.", f"{boom}, by an amount that is not known."
        ),
    ]
    if duty:
        story.append(f"At the same time, a duty of {duty} per tonne is imposed on sellers.")
    if rate:
        story.append(f"Buyers also pay a sales tax of {rate}% on the price including that duty.")
    parts = [
        Part("price", "P in the new equilibrium", price),
        Part("quantity", "the total tonnes then traded", sum(bought)),
    ]
    reasoning = (
        f"The market clears where sellers keep {decimal(price / markup - duty)}. Demand there is "
        f"{series(map(decimal, bought))}, and supply is {series(map(decimal, sold))}."
    )
    facts = {"buyers": buyers, "sellers": sellers, "caps": caps, "shift": shift}
    return Problem(story, parts, reasoning, facts | {"duty": duty, "rate": rate})


@template
def linked_markets(random: Random, level: Level) -> Problem | None:
    """Asks for the prices of substitutes and complements after one good's supply falls."""
    count = by_level(level, 2, 3, 5)
    markets = range(count)
    effects = [[random.choice((-2, -1, 1, 2, 3, 4)) for _ in markets] for _ in markets]
    for at, row in enumerate(effects):
        # A good's own price outweighs all others, which makes the equilibrium unique and stable.
        row[at] = -sum(map(abs, row)) - random.randint(0, 3)
    demand, supply = numbers(random, count, 400, 990), numbers(random, count, 100, 250)
    slopes, loss = numbers(random, count, 2, 9), random.randint(30, 95)

    def clearing(lost: int) -> list[Fraction]:
        solved = solve_linear(
            [
                [slopes[at] * (at == other) - effects[at][other] for other in markets]
                + [demand[at] - supply[at] + lost * (at == 0)]
                for at in markets
            ]
        )
        return [Fraction(price, solved[1]) for price in solved[0]] if solved else []

    before, after = clearing(0), clearing(loss)
    if min(before + after) <= 0 or abs(after[-1] - before[-1]) < Fraction(1, 10):
        return None

    goods = random.sample(random.choice(_FAMILIES), count)

    def terms(row: list[int]) -> str:
        pairs = zip(row, goods, strict=True)
        return " ".join(
            f"{'+' if n > 0 else '-'} {abs(n)} P({good})".replace(" 1 ", " ") for n, good in pairs
        )

    shock = f"{random.choice(_DISASTERS)} then cuts the supply of {goods[0]} at every price"
    story: list[str | EssentialFact] = [
        f"In {names(random, 1)[0]}, the markets for {series(goods)} all clear at once. P is a "
        "good's price per tonne in {money}, and quantities are in tonnes.",
        bullets(
            f"{good}: demand is {demand[at]} {terms(effects[at])}; "
            f"supply is {supply[at]} + {slopes[at]} P({good})"
            for at, good in enumerate(goods)
        ),
        EssentialFact(
            "loss", f"{shock}, by {loss} tonnes.", f"{shock}. The loss has not been disclosed."
        ),
    ]
    parts = [Part("price", f"the new price of {goods[0]}", after[0])]
    if level != "easy":
        meaning = f"the new price of {goods[-1]} minus its old price"
        parts.append(Part("change", meaning, after[-1] - before[-1]))
    reasoning = (
        f"Demand equals supply in every market at prices of {series(map(decimal, before))} before "
        f"the shock, and {series(map(decimal, after))} after it."
    )
    facts = {"demand": demand, "effects": effects, "supply": supply, "slopes": slopes, "loss": loss}
    return Problem(story, parts, reasoning, facts)


@template
def call_auction(random: Random, level: Level) -> Problem | None:
    """Asks for the volume and turnover at the price that trades the most of an order book."""
    count, low = by_level(level, 3, 6, 13), random.randint(20, 80)
    limits = range(low, low + 2 * count)
    bids, asks = (
        [[limit, random.randint(11, 95)] for limit in random.sample(limits, count)] for _ in "ba"
    )
    rush = random.randint(30, 25 * count)
    floor = None if level == "easy" else random.choice(limits[1:count])
    markup = random.randint(2, 4) if level == "hard" else 0
    staying = [(limit + markup, size) for limit, size in asks if floor is None or limit >= floor]

    def traded(price: int) -> int:
        wanted = rush + sum(size for limit, size in bids if limit >= price)
        return min(wanted, sum(size for limit, size in staying if limit <= price))

    # Past the highest limit nothing changes, so one further price stands for all of them.
    prices = range(low, limits.stop + markup + 1)
    (runner_up, _), (volume, price) = sorted((traded(price), price) for price in prices)[-2:]
    if volume == runner_up or volume == sum(size for _, size in staying):
        return None

    asset = random.choice(("shares", "bonds", "warrants"))
    news = "Before the auction, good news brings one more order, to buy at any price. It is for"
    story: list[str | EssentialFact] = [
        f"The {asset} of {firms(random, 1)[0]} open with a call auction. All trades are made at "
        "one price: the whole number of {money} at which the most units can change hands. An "
        "order can trade at its limit or better, and can be filled in part.",
        f"Orders to buy: {series(f'{size} units at up to {limit}' for limit, size in bids)}.",
        f"Orders to sell: {series(f'{size} units at {limit} or more' for limit, size in asks)}.",
        EssentialFact(
            "rush", f"{news} {rush} units.", f"{news} a number of units that is not known."
        ),
    ]
    if floor:
        story.append(f"Every order to sell with a limit below {floor} is then withdrawn.")
    if markup:
        story.append(f"After that, each remaining seller raises their limit by {markup}.")
    parts = [
        Part("volume", "the units traded", volume, 0),
        Part("turnover", "the auction price times the units traded", volume * price, 0),
    ]
    reasoning = (
        "At each price, the lesser of the units wanted and the units offered can trade. That "
        f"peaks at a price of {price}, and no other price trades more than {runner_up}."
    )
    facts = {"bids": bids, "asks": asks, "rush": rush, "floor": floor, "markup": markup}
    return Problem(story, parts, reasoning, facts)


TEMPLATES = (demand_shock, linked_markets, call_auction)
