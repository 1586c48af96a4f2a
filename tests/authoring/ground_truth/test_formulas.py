import math
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchledger.authoring.ground_truth import Expression, TruthError, evaluate


def answer(formula):
    return evaluate(Expression(formula=formula)).text


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("0.1 + 0.2", "0.3"),
        ("2 ^ 10 + 1", "1025"),
        ("-2 ** 2", "-4"),
        ("100 * 10", "1000"),
        ("5 - 5", "0"),
        ("round(2.5)", "3"),
        ("round(-2.675, 2)", "-2.68"),
        ("round(1000 * 1.05 ** 10, 2)", "1628.89"),
        ("round(200000 * 0.005 / (1 - 1.005 ** -360), 2)", "1199.1"),
        ("floor(log(1000, 10))", "3"),
        ("math.sqrt(144)", "12"),
        ("comb(52, 5)", "2598960"),
        ("factorial(25)", str(math.factorial(25))),
        ("3 ** 1000 % 7", str(pow(3, 1000, 7))),
        ("2 ** 2000 % 1000", str(pow(2, 2000, 1000))),
        ("median([5, 1, 9, 3]) + max(1, 2)", "6"),
        ("1 / 3 * 3 = 1", "yes"),
        ("'a = b' if 2 < 1 < 3 else 'x^2'", "x^2"),
    ],
)
def test_answers_are_what_a_person_would_work_out(formula, expected):
    assert answer(formula) == expected


@given(*[st.decimals(-1000, 1000, places=3)] * 3)
def test_money_agrees_with_decimal_arithmetic(a, b, c):
    expected = (a * b - c).quantize(Decimal("0.01"), ROUND_HALF_UP)
    assert Decimal(answer(f"round(({a}) * ({b}) - ({c}), 2)")) == expected


@pytest.mark.parametrize(
    ("formula", "exact"),
    [("1 / 8", True), ("round(sqrt(2), 3)", True), ("1 / 3", False), ("sqrt(2)", False)],
)
def test_a_rounded_answer_says_so(formula, exact):
    assert evaluate(Expression(formula=formula)).exact is exact


@pytest.mark.parametrize(
    "formula",
    [
        "open('made', 'w')",
        "__import__('pathlib').Path('made').touch()",
        "eval('1')",
        "import os",
        "(1).real",
        "'a'.upper()",
        "abs.__self__",
        "().__class__",
        "[1, 2][0]",
        "(lambda: 1)()",
        "sum([1 for _ in [1, 2]])",
        "f'{1}'",
        "(x := 1)",
        "max(*[1, 2])",
        "max(**{})",
        "1; 2",
        "abs",
        "None",
        "1j",
        "b'a'",
        "",
    ],
)
def test_code_is_refused(formula):
    with pytest.raises(TruthError):
        answer(formula)
    assert not Path("made").exists()


@pytest.mark.parametrize(
    ("formula", "why"),
    [
        ("9 ** 9 ** 9 ** 9", "too large"),
        ("pow(10, 10 ** 100)", "too large"),
        ("((10 ** 300) ** 300) ** 300", "too large"),
        ("*".join(["10 ** 300"] * 20), "too large"),
        ("1e999", "too large"),
        ("1 << 10 ** 9", "more than arithmetic"),
        ("factorial(10 ** 9)", "up to 1000"),
        ("round(1, 10 ** 9)", "places"),
        ("'a' * 10 ** 9", "not a number"),
        ("[1] * 10 ** 9", "not a number"),
        ("-" * 900 + "1", "nested"),
        ("(" * 400 + "1" + ")" * 400, "not one arithmetic"),
        ("1+" * 50_000 + "1", "longer than"),
        ("1 / (2 - 2)", "divides by zero"),
        ("sqrt(-1)", "cannot take"),
        ("(-8) ** 0.5", "cannot take"),
        ("price * 2", "price is not defined"),
    ],
    ids=lambda text: text[:20],
)
def test_what_has_no_small_answer_is_refused_with_the_reason(formula, why):
    with pytest.raises(TruthError, match=why):
        answer(formula)


PIECES = "0 1 -2.5 1e300 'a' [] [1] True ( ) , + - * / // % ** < == and not if else".split()  # noqa: SIM905
CALLS = [f"{name}(" for name in ("round", "log", "mean", "comb", "gcd", "pow", "max", "int")]


@given(st.lists(st.sampled_from(PIECES + CALLS), max_size=8))
def test_any_text_gives_an_answer_or_a_truth_error(pieces):
    text = " ".join(pieces)
    try:
        found = answer(text + ")" * (text.count("(") - text.count(")")))
    except TruthError as error:
        found = str(error)
    assert found
