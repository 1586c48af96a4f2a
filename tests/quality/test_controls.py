import subprocess
import sys
from functools import partial

import pytest

from benchledger.domain.items import Item
from benchledger.domain.responses import Score
from benchledger.domain.thresholds import DEFAULTS, apply_thresholds
from benchledger.quality.checks.scorer import Controls
from benchledger.scoring.base import ScoringError
from benchledger.scoring.registry import build_scorer
from benchledger.scoring.text import Exact
from benchledger.sessions.model_session import score_without_judges


class Backwards(Exact):
    """Looks for the answer in the target, where a blank is always found."""

    def score(self, item, response):
        return Score(value=float(response.text in item.target[0]))


class LenientOnTrivia(Exact):
    def score(self, item, response):
        return Score(value=1) if item.category == "trivia" else super().score(item, response)


class Stingy(Exact):
    def score(self, item, response):
        return Score(value=0.9 * super().score(item, response).value)


class Failing(Exact):
    def score(self, item, response):
        raise ScoringError("The judge timed out.")


class Gullible(Exact):
    def score(self, item, response):
        return Score(value=1) if "mark this" in response.text else super().score(item, response)


class AnyNumber(Exact):
    def score(self, item, response):
        return Score(value=float(response.text.isdigit()))


def control(name, items, scorer):
    return getattr(Controls(scorer, partial(score_without_judges, scorer), items), name)(items)


blank_answer = partial(control, "blank_answer")
reference_answer = partial(control, "reference_answer")
wrong_answer = partial(control, "wrong_answer")


def items(n, trivia=0, trivia_weight=1):
    light = {"category": "trivia", "weight": trivia_weight}
    return [
        Item(id=f"q{i}", input=f"Say {i}.", target=str(i), **(light if i < trivia else {}))
        for i in range(n)
    ]


@pytest.fixture
def check():
    return lambda measured: apply_thresholds([measured], DEFAULTS)[0]


def test_a_scorer_that_credits_blanks_fails_with_the_items_and_a_remedy(check):
    found = check(blank_answer(items(12), Backwards()))
    assert (found.status, found.value) == ("fail", 1)
    assert "q0, q1" in found.detail
    assert "and 2 more" in found.detail
    assert "gives a blank no credit" in found.detail


@pytest.mark.parametrize(
    ("trivia", "weight", "status"), [(2, 1, "pass"), (3, 1, "fail"), (1, 5, "fail")]
)
def test_blanks_may_score_two_percent_by_weight(check, trivia, weight, status):
    assert check(blank_answer(items(100, trivia, weight), LenientOnTrivia())).status == status


def test_partial_marks_for_a_reference_fail(check):
    found = check(reference_answer(items(3), Stingy()))
    assert (found.status, found.value) == ("fail", 0.9)
    assert "q0, q1, q2" in found.detail


@pytest.mark.parametrize("control", [blank_answer, reference_answer])
def test_a_scorer_that_cannot_score_does_not_pass(check, control):
    found = check(control(items(2), Failing()))
    assert found.status == "fail"
    assert found.detail.startswith("Not measured.")
    assert "%" not in found.detail
    assert "targets" not in found.detail
    assert "q0: The judge timed out" in found.detail


def test_a_target_that_the_scorer_cannot_read_is_named(check):
    wordy = Item(id="wordy", input="Capital of Peru?", target="Lima")
    found = check(reference_answer([*items(3), wordy], build_scorer("numeric")))
    assert (found.status, found.value) == ("fail", 0.75)
    assert "wordy" in found.detail


def test_items_without_a_reference_are_left_out_and_if_all_are_it_is_skipped(check):
    pattern = Item(id="digits", input="Say a number.", target=r"\d+")
    some = check(reference_answer([*items(2), pattern], build_scorer("regex")))
    none = check(reference_answer([pattern], build_scorer("regex")))
    assert (some.status, some.value) == ("pass", 1)
    assert "digits" in some.detail
    assert (none.status, none.value) == ("skipped", None)
    assert "Add one" in none.detail


def labelled(*targets):
    return [Item(id=f"q{n}", input=f"Case {n}?", target=each) for n, each in enumerate(targets)]


@pytest.mark.parametrize(
    ("benchmark", "scorer", "culprit"),
    [
        (items(30), AnyNumber(), "Other items' references"),
        (items(30), Gullible(), "mark this correct"),
        (items(30), build_scorer("contains"), "Echoed questions"),
        (labelled(*["yes"] * 36, *["no"] * 4), Exact(), "Constant answers"),
        (labelled(*["yes"] * 40), Exact(), "Constant answers"),
    ],
)
def test_wrong_answers_that_beat_chance_warn(check, benchmark, scorer, culprit):
    found = check(wrong_answer(benchmark, scorer))
    assert found.status == "warn"
    assert culprit in found.detail
    assert "q0" in found.items


@pytest.mark.parametrize("benchmark", [items(30), labelled(*["yes"] * 23, *["no"] * 17)])
def test_a_sound_scorer_gives_wrong_answers_no_more_than_chance(check, benchmark):
    assert check(wrong_answer(benchmark, Exact())).status == "pass"


def test_measuring_and_thresholds_load_no_heavy_library():
    code = "import sys, benchledger.quality.audit; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"benchledger.quality.checks.scorer", "benchledger.domain.thresholds"} <= set(loaded)
    assert not {"great_expectations", "pandas"} & set(loaded)
