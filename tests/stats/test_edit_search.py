"""The search over sets of edits. perf/bisect_prompt.py measures its error rates."""

import zlib

import numpy as np
import pytest

from benchledger.stats.bisection import CannotRunError, OutOfBudgetError, ScoresAtEnds
from benchledger.stats.edit_belief import HarmfulEdits
from benchledger.stats.edit_search import find_edits


class Model:
    """It fails the first `lost` of 200 items if `harms(subset, item)`, and may flip any."""

    def __init__(self, harms, *, lost=40, noise=0.0, churn=0.0, scores=(0.0, 1.0)):
        self.harms, self.lost, self.noise, self.churn = harms, lost, noise, churn
        self.scores, self.rng, self.asked = scores, np.random.default_rng(1), []

    def score(self, subset, item):
        passes = not self.harms(subset, item) if item < self.lost else item % 2 == 0
        lot = zlib.crc32(f"{sorted(subset)}{item}".encode()) % 1000 / 1000
        flips = self.rng.random() < self.noise or (bool(subset) and lot < self.churn)
        return self.scores[passes != flips]

    def ask(self, subset, items):
        self.asked += [(subset, item) for item in items]
        return [self.score(subset, item) for item in items]

    def search(self, edits, ask=None, max_calls=400):
        ends = frozenset(), frozenset(range(edits))
        items = [ScoresAtEnds(*([self.score(end, item)] for end in ends)) for item in range(200)]
        return find_edits(edits, items, ask or self.ask, confidence=0.95, max_calls=max_calls)


def has(*edits):
    return lambda subset, item: subset >= set(edits)


def named(result):
    assert result.outcome == "culprit"
    assert result.confidence >= 0.95
    return result.suspects[0][0]


@pytest.mark.parametrize(
    ("edits", "settings"),
    [
        (1, {}),
        (4, {"lost": 5}),
        (30, {"noise": 0.05}),
        (12, {"churn": 0.08}),
        (12, {"scores": (0.55, 0.7)}),
    ],
)
def test_finds_one_edit_in_tens_of_calls_after_asking_the_baseline(edits, settings):
    model = Model(has(edits // 2), **settings)
    assert named(model.search(edits)).edits == (edits // 2,)
    assert model.asked[0][0] == frozenset()
    assert len(model.asked) < 70


@pytest.mark.parametrize(
    ("harms", "expected"),
    [
        (has(1, 5), HarmfulEdits((1, 5), "together")),
        (has(1, 2, 3, 4), HarmfulEdits((1, 2, 3, 4), "together")),
        (lambda subset, item: subset >= ({1, 2} if item % 2 else {5}), HarmfulEdits((1, 2, 5))),
        (lambda subset, item: (1, 5)[item % 2] in subset, HarmfulEdits((1, 5), "separately")),
        (lambda subset, item: (1, 5)[item % 4 > 0] in subset, HarmfulEdits((1, 5), "separately")),
        (lambda subset, item: bool(subset & {1, 5}), HarmfulEdits((1, 5), "either")),
    ],
)
def test_finds_sets_and_says_how_their_edits_relate(harms, expected):
    assert named(Model(harms).search(8)) == expected


def test_a_prompt_that_is_harmful_by_its_length_has_no_culprit():
    assert (
        Model(lambda subset, item: len(subset) > 4).search(8, max_calls=90).outcome == "undecided"
    )


def test_says_when_further_edits_must_share_the_drop():
    found = named(
        Model(lambda subset, item: (4 if item < 12 else item) in subset, lost=24).search(24)
    )
    assert (found.edits, found.is_partial) == ((4,), True)


def test_a_baseline_that_now_fails_too_is_outside():
    model = Model(lambda subset, item: bool(subset or model.asked), churn=0.05)
    assert model.search(8).outcome == "outside"


def test_says_when_an_edit_explains_only_the_items_that_the_baseline_still_passes():
    model = Model(lambda subset, item: 3 in subset or bool(item % 2 and model.asked))
    assert named(model.search(8)) == HarmfulEdits((3,), partly_outside=True, is_partial=True)


@pytest.mark.parametrize("settings", [{}, {"noise": 0.1}, {"churn": 0.2}])
def test_noise_and_churn_alone_name_no_edit(settings):
    assert Model(has(0), lost=0, **settings).search(6).outcome == "no_drop"


def test_a_fault_that_only_the_stored_run_met_is_no_drop():
    model = Model(lambda subset, item: bool(subset) and not model.asked)
    assert model.search(6).outcome == "no_drop"


def test_one_lost_item_is_too_little_however_often_it_is_asked():
    result = Model(has(0), lost=1).search(1)
    assert (result.outcome, result.obstacle) == ("undecided", "too_few_items")


def test_a_limit_ends_it_with_the_suspects_and_a_longer_search_begins_alike():
    short, whole = Model(has(4), noise=0.02), Model(has(4), noise=0.02)
    result = short.search(10, max_calls=15)
    assert (result.outcome, result.obstacle, len(short.asked)) == ("undecided", "budget", 15)
    assert 4 in result.suspects[0][0].edits
    whole.search(10)
    assert whole.asked[:15] == short.asked


def test_goes_round_sets_that_cannot_run_and_items_whose_calls_fail():
    model = Model(has(4))

    def ask(subset, items):
        if (0 in subset) != (1 in subset):
            raise CannotRunError
        scores = model.ask(subset, items)
        return [None if item % 3 == 0 else scores[n] for n, item in enumerate(items)]

    assert named(model.search(8, ask)).edits == (4,)


@pytest.mark.parametrize(
    ("error", "obstacle"),
    [(OutOfBudgetError, "budget"), (CannotRunError, "failed_calls"), (None, "failed_calls")],
)
def test_without_an_answer_of_the_baseline_nothing_is_decided(error, obstacle):
    model = Model(has(1))

    def ask(subset, items):
        if error and not subset:
            raise error
        return model.ask(subset, items) if subset else [None] * len(items)

    result = model.search(3, ask)
    assert (result.outcome, result.obstacle) == ("undecided", obstacle)
