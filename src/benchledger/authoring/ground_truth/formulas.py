"""Evaluates formulas with simpleeval, restricted to arithmetic that is exact where it can be.

There are no loops, and a formula's length, depth and numbers are bounded, which bounds its time.
"""

import ast
import math
import operator
import re
import statistics
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from simpleeval import InvalidExpression, SimpleEval

from benchledger.authoring.ground_truth.forms import TruthError

Value = Fraction | bool | str

_MOST_BITS = 4096
_LARGEST_COUNT = 1000
_MOST_PLACES = 12
_PLACES_SHOWN = 6

PLACEHOLDER = re.compile(r"\{\{\s*([A-Za-z]\w*)\s*\}\}|\{([A-Za-z]\w*)\}")
LONGEST_FORMULA = 1000
_DEEPEST = 60
_MOST_FILLED_IN = 200_000
_QUOTED = re.compile(r"""("[^"]*"|'[^']*')""")
_ALLOWED_NODES = (ast.Name, ast.UnaryOp, ast.BinOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call)


def to_fraction(value: object) -> Fraction:
    """Converts a number to a fraction of bounded size, or raises `TruthError`.

    A float counts as the decimal that it prints as, so 0.1 + 0.2 is 0.3.
    """
    if not isinstance(value, int | float | Fraction):
        raise TruthError("it calculates with something that is not a number")
    if isinstance(value, float) and not math.isfinite(value):
        raise TruthError("a number in it is too large")
    exact = Fraction(repr(float(value))) if isinstance(value, float) else Fraction(value)
    if max(exact.numerator.bit_length(), exact.denominator.bit_length()) > _MOST_BITS:
        raise TruthError("a number in it is too large")
    return exact


def power(base: Fraction, exponent: Fraction) -> Fraction:
    """Raises `base` to `exponent`: exactly if the result is small enough, or else in floats."""
    bits = max(base.numerator.bit_length(), base.denominator.bit_length())
    # A long ratio, as in compound interest, must leave room for the steps that follow.
    room = 2 * _MOST_BITS if base.denominator == 1 and exponent > 0 else _MOST_BITS // 2
    if exponent.denominator == 1 and bits * abs(exponent) <= room:
        return base**exponent.numerator
    return _approximate(math.pow)(base, exponent)


def rounded(value: Fraction, places: Fraction | int = 0) -> Fraction:
    """Rounds to `places` decimals, with halves away from zero, as a question's reader expects."""
    if places.denominator != 1 or abs(places.numerator) > _MOST_PLACES:
        raise TruthError(f"round takes a whole number of places, up to {_MOST_PLACES}")
    scale = Fraction(10) ** int(places)
    return math.floor(abs(value) * scale + Fraction(1, 2)) / scale * (-1 if value < 0 else 1)


def is_exact(value: Value) -> bool:
    """Whether `value_text` writes the value without rounding it."""
    return not isinstance(value, Fraction) or rounded(value, _MOST_PLACES) == value


def value_text(value: Value) -> str:
    """Formats a value for an item's text: a number as a decimal, a boolean as yes or no."""
    if not isinstance(value, Fraction):
        return value if isinstance(value, str) else "yes" if value else "no"
    places = _MOST_PLACES if is_exact(value) or abs(value) < Fraction(1, 100) else _PLACES_SHOWN
    digits = int(rounded(value, places) * 10**places)
    return f"{Decimal(f'{digits}e-{places}'):f}".rstrip("0").rstrip(".")


def _approximate(function: Callable[..., float]) -> Callable[..., Fraction]:
    """Wraps a function of floats so that it takes and returns fractions."""
    # The last digit of a float is noise, which would make floor(log(1000, 10)) 2.
    return lambda *values: to_fraction(float(f"{function(*map(float, values)):.15g}"))


def _of_integers(function: Callable[..., int], largest: float = math.inf) -> Callable[..., int]:
    """Wraps a function of integers so that it refuses fractions and numbers above `largest`."""

    def call(*values: Fraction) -> int:
        if any(value.denominator != 1 for value in values):
            raise TruthError(f"{function.__name__} takes whole numbers")
        if any(value > largest for value in values):
            raise TruthError(f"{function.__name__} takes numbers up to {largest}")
        return function(*map(int, values))

    return call


def _of_numbers(function: Callable[..., Any]) -> Callable[..., Fraction]:
    """Wraps a function so that it takes only numbers, given singly or in lists."""

    def call(*given: object) -> Fraction:
        flat = (each for one in given for each in (one if isinstance(one, list) else [one]))
        return to_fraction(function(*map(to_fraction, flat)))

    return call


_UNCHECKED_FUNCTIONS: dict[str, Callable[..., Any]] = {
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
    **{n: _of_integers(getattr(math, n)) for n in ("gcd", "lcm")},
    **{n: _of_integers(getattr(math, n), _LARGEST_COUNT) for n in ("comb", "perm", "factorial")},
}
FUNCTIONS = {name: _of_numbers(function) for name, function in _UNCHECKED_FUNCTIONS.items()}


def _numeric(function: Callable[..., Any]) -> Callable[..., Fraction]:
    return lambda *values: to_fraction(function(*map(to_fraction, values)))


_OPERATORS = {
    ast.Add: _numeric(operator.add),
    ast.Sub: _numeric(operator.sub),
    ast.Mult: _numeric(operator.mul),
    ast.Div: _numeric(operator.truediv),
    ast.FloorDiv: _numeric(operator.floordiv),
    ast.Mod: _numeric(operator.mod),
    ast.Pow: _numeric(power),
    ast.USub: _numeric(operator.neg),
    ast.UAdd: _numeric(operator.pos),
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def calculate(formula: str, values: Mapping[str, Value]) -> Value:
    """Evaluates a formula with the named `values`. Raises `TruthError` if it cannot."""
    try:
        return calculate_tree(parse(formula), values)
    except TruthError as error:
        raise TruthError(f"the formula `{formula[:80]}` fails: {error}") from None


def calculate_tree(tree: ast.expr, values: Mapping[str, Value]) -> Value:
    names = {"pi": to_fraction(math.pi), **values}
    if unknown := sorted(names_in(tree) - names.keys()):
        raise TruthError(f"{unknown[0]} is not defined")
    evaluator = SimpleEval(_OPERATORS, FUNCTIONS, names)
    evaluator.nodes = {kind: evaluator.nodes[kind] for kind in _ALLOWED_NODES}
    evaluator.nodes[ast.Constant] = _constant
    evaluator.nodes[ast.List] = lambda node: [evaluator.eval("", each) for each in node.elts]
    try:
        value = evaluator.eval("", tree)
    except TruthError:
        raise
    except ZeroDivisionError:
        raise TruthError("it divides by zero") from None
    except OverflowError:
        raise TruthError("a number in it is too large") from None
    except (InvalidExpression, KeyError):
        raise TruthError("it uses more than arithmetic and the listed functions") from None
    except (TypeError, ValueError):
        raise TruthError("a function or comparison is given values that it cannot take") from None
    if not isinstance(value, Fraction | bool | str):
        raise TruthError("its result is not one value")
    return value


@lru_cache(maxsize=512)
def parse(formula: str) -> ast.expr:
    """Parses a formula, and checks its length and depth.

    It also accepts what models often write: {name} for name, ^ for a power, and = for ==.
    """
    if len(formula) > LONGEST_FORMULA:
        raise TruthError(f"it is longer than {LONGEST_FORMULA:,} characters")
    pieces = _QUOTED.split(" ".join(formula.split()))
    for index in range(0, len(pieces), 2):
        bare = PLACEHOLDER.sub(lambda found: found[1] or found[2], pieces[index])
        bare = re.sub(r"(?<![<>=!])=(?!=)", "==", bare)
        pieces[index] = re.sub(r"\bmath\.", "", bare).replace("^", "**")
    try:
        tree = ast.parse("".join(pieces), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise TruthError("it is not one arithmetic expression") from None
    level: list[ast.AST] = [tree]
    for _ in range(_DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise TruthError(f"it is nested more than {_DEEPEST} levels deep")
    return tree


@lru_cache(maxsize=512)
def names_in(tree: ast.expr) -> frozenset[str]:
    """Returns the names of the variables in a formula, without those of the functions it calls."""
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return frozenset(n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in called)


def placeholders(text: str) -> set[str]:
    return {found[1] or found[2] for found in PLACEHOLDER.finditer(text)}


def fill_placeholders(
    text: str, values: Mapping[str, Value], quote: Callable[[str], str] = str
) -> str:
    """Replaces each {name} in `text` with its value. Other braces stay as they are.

    It makes one pass, so a value is never read as a placeholder.
    """
    room = _MOST_FILLED_IN

    def value(found: re.Match[str]) -> str:
        nonlocal room
        name = found[1] or found[2]
        piece = quote(value_text(values[name])) if name in values else found[0]
        if (room := room - len(piece)) < 0:
            raise TruthError(f"its values fill in more than {_MOST_FILLED_IN:,} characters")
        return piece

    return PLACEHOLDER.sub(value, text)


def _constant(node: ast.Constant) -> Value:
    return node.value if isinstance(node.value, str | bool) else to_fraction(node.value)
