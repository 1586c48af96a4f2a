"""The operators and functions of formulas: exact where they can be, and bounded in size."""

import math
import statistics
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from benchledger.authoring.ground_truth.forms import TruthError

Value = Fraction | bool | str

_MOST_BITS = 4096
_LARGEST_COUNT = 1000
_MOST_PLACES = 12
_PLACES_SHOWN = 6


def number(value: object) -> Fraction:
    """A float counts as the decimal that it prints as, so 0.1 + 0.2 is 0.3."""
    if not isinstance(value, int | float | Fraction):
        raise TruthError("it calculates with something that is not a number")
    if isinstance(value, float) and not math.isfinite(value):
        raise TruthError("a number in it is too large")
    exact = Fraction(repr(float(value))) if isinstance(value, float) else Fraction(value)
    if max(exact.numerator.bit_length(), exact.denominator.bit_length()) > _MOST_BITS:
        raise TruthError("a number in it is too large")
    return exact


def power(base: Fraction, exponent: Fraction) -> Fraction:
    bits = max(base.numerator.bit_length(), base.denominator.bit_length())
    # A long ratio, as in compound interest, must leave room for the steps that follow.
    room = 2 * _MOST_BITS if base.denominator == 1 and exponent > 0 else _MOST_BITS // 2
    if exponent.denominator == 1 and bits * abs(exponent) <= room:
        return base**exponent.numerator
    return _approximate(math.pow)(base, exponent)


def rounded(value: Fraction, places: Fraction | int = 0) -> Fraction:
    """Halves go away from zero, as a reader of the question expects."""
    if places.denominator != 1 or abs(places.numerator) > _MOST_PLACES:
        raise TruthError(f"round takes a whole number of places, up to {_MOST_PLACES}")
    scale = Fraction(10) ** int(places)
    return math.floor(abs(value) * scale + Fraction(1, 2)) / scale * (-1 if value < 0 else 1)


def is_exact(value: Value) -> bool:
    """Whether `shown` loses nothing."""
    return not isinstance(value, Fraction) or rounded(value, _MOST_PLACES) == value


def shown(value: Value) -> str:
    if not isinstance(value, Fraction):
        return value if isinstance(value, str) else "yes" if value else "no"
    places = _MOST_PLACES if is_exact(value) or abs(value) < Fraction(1, 100) else _PLACES_SHOWN
    digits = int(rounded(value, places) * 10**places)
    return f"{Decimal(f'{digits}e-{places}'):f}".rstrip("0").rstrip(".")


def _approximate(function: Callable[..., float]) -> Callable[..., Fraction]:
    # The last digit of a float is noise, which would make floor(log(1000, 10)) 2.
    return lambda *values: number(float(f"{function(*map(float, values)):.15g}"))


def _whole(function: Callable[..., int], largest: float = math.inf) -> Callable[..., int]:
    def call(*values: Fraction) -> int:
        if any(value.denominator != 1 for value in values):
            raise TruthError(f"{function.__name__} takes whole numbers")
        if any(value > largest for value in values):
            raise TruthError(f"{function.__name__} takes numbers up to {largest}")
        return function(*map(int, values))

    return call


def _of_numbers(function: Callable[..., Any]) -> Callable[..., Fraction]:
    def call(*given: object) -> Fraction:
        flat = (each for one in given for each in (one if isinstance(one, list) else [one]))
        return number(function(*map(number, flat)))

    return call


_PLAIN: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "sum": lambda *values: sum(values),
    "mean": lambda *values: statistics.mean(values),
    "median": lambda *values: statistics.median(values),
    "round": rounded,
    "int": math.trunc,
    "floor": math.floor,
    "ceil": math.ceil,
    "pow": power,
    **{n: _approximate(getattr(math, n)) for n in ("sqrt", "exp", "log", "log2", "log10")},
    **{n: _whole(getattr(math, n)) for n in ("gcd", "lcm")},
    **{n: _whole(getattr(math, n), _LARGEST_COUNT) for n in ("comb", "perm", "factorial")},
}
FUNCTIONS = {name: _of_numbers(function) for name, function in _PLAIN.items()}
