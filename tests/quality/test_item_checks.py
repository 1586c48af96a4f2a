import pytest

from benchledger.domain.audits import Measurement
from benchledger.domain.items import Item
from benchledger.domain.thresholds import DEFAULTS, apply_thresholds
from benchledger.quality.checks.items import duplicates, leakage, multiple_choice

LONG = "Which river flows through the old town of {} on its way to the sea in the north?"


@pytest.mark.parametrize(
    ("first", "second", "copy"),
    [
        (("Capital of Peru?", "Lima"), ("  capital of PERU", "Cusco"), True),
        ((LONG.format("Bremen"), "Weser"), ("Please: " + LONG.format("Bremen"), "Weser"), True),
        ((LONG.format("Bremen"), "Weser"), (LONG.format("Minden"), "Weser"), False),
        (("How do I close my account?", "A"), ("How do I close my account, please?", "A"), True),
        (("How do I close my account?", "A"), ("How do I close my joint account?", "A"), False),
        (("What is 2 + 3?", "5"), ("What is 3 + 2?", "5"), False),
        (("What is 2 + 2?", "4"), ("What is 2 * 2?", "4"), False),
        (("Round 1.5", "2"), ("Round 15", "15"), False),
    ],
)
def test_a_copy_is_a_duplicate_and_a_template_with_other_values_is_not(first, second, copy):
    items = [Item(id=str(n), input=q, target=a) for n, (q, a) in enumerate((first, second))]
    assert duplicates(items).items == (("1",) if copy else ())
    assert duplicates([item.model_copy(update={"group": "g"}) for item in items]).value == 0


@pytest.mark.parametrize(
    ("fields", "leaks"),
    [
        ({"input": "Lima is big. Capital of Peru?", "target": "Lima"}, True),
        ({"input": "What is 2 + 2? (answer: 4)", "target": "4"}, True),
        ({"input": "What is 4 + 0?", "target": "4"}, False),
        ({"input": "Is the capital Lima or Cusco?", "target": "Lima"}, False),
        ({"input": "Capital?", "context": "It is Lima.", "target": "Lima"}, False),
        ({"input": "Capital?\nA) Lima\nB) Cusco\nC) Quito", "target": "Lima"}, False),
    ],
)
def test_only_a_question_that_gives_its_answer_away_leaks(fields, leaks):
    assert leakage([Item(**fields)]).value == leaks


def test_mostly_multiple_choice_warns():
    closed = [Item(input=f"Pick {n}.\nA) x\nB) y", target="A") for n in range(3)]
    measured = [multiple_choice([*closed[:n], Item(input="Why?", target="So")]) for n in (1, 3)]
    assert [apply_thresholds([each], DEFAULTS)[0].status for each in measured] == ["pass", "warn"]


@pytest.mark.parametrize(
    ("value", "status"),
    [(0.019, "pass"), (0.02, "pass"), (0.1 - 0.08, "pass"), (0.021, "fail"), (None, "skipped")],
)
def test_a_value_at_its_limit_passes_and_a_missing_one_does_not(value, status):
    [check] = apply_thresholds([Measurement(name="blank_answer", value=value)], DEFAULTS)
    assert check.status == status
