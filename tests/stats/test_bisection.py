from itertools import product

import numpy as np
import pytest

from benchledger.stats import step_belief
from benchledger.stats.bisection import (
    DEFAULT_CONFIDENCE,
    DEFAULT_MAX_CALLS,
    CannotRunError,
    OutOfBudgetError,
    ScoresAtEnds,
    find_step,
)
from benchledger.stats.step_belief import AnswerCounts, StepBelief, weigh_regimes


class Model:
    """Answers by `score(version, item)`, and remembers what it was asked."""

    def __init__(self, score, versions=16):
        self.score, self.versions, self.asked = score, versions, []

    def __call__(self, version, items):
        scores = [self.score(version, item) for item in items]
        self.asked += [(version, item) for item in items]
        return scores

    def search(self, items=None, **options):
        options = {"confidence": DEFAULT_CONFIDENCE, "max_calls": DEFAULT_MAX_CALLS} | options
        return find_step(self.versions, flipped(40) if items is None else items, self, **options)


def flipped(count):
    return [ScoresAtEnds([1], [0])] * count + [ScoresAtEnds([1], [1]), ScoresAtEnds([0], [0])] * 20


def lost_at(step):
    return lambda version, item: float(version < step)


def without(skipped, score):
    def answer(version, item):
        if version in skipped:
            raise CannotRunError
        return score(version, item)

    return answer


def places(found):
    return found.outcome, [(step.first, step.last) for step in found.steps]


@pytest.mark.parametrize(
    ("versions", "step", "items"),
    [(16, 1, 40), (16, 15, 40), (2, 1, 40), (1000, 617, 40), (16, 6, 1), (2, 1, 1), (16, 9, 5000)],
)
def test_the_step_is_found_with_few_calls_of_flipped_items(versions, step, items):
    model = Model(lost_at(step), versions)
    found = model.search(flipped(items))
    assert places(found) == ("culprit", [(step, step)])
    assert found.confidence >= DEFAULT_CONFIDENCE
    assert found.suspects[0][0] == step
    assert model.asked[0][0] == 0
    assert len(model.asked) <= 60
    assert max(item for _, item in model.asked) < items
    assert {(step - 1, found.steps[0].items[0]), (step, found.steps[0].items[0])} <= {*model.asked}


def test_a_good_end_that_now_fails_blames_no_version():
    found = Model(lost_at(0)).search()
    assert (found.outcome, found.suspects, found.steps) == ("outside", (), ())
    assert len(found.lost_outside) == 40


@pytest.mark.parametrize("versions", [2, 5])
def test_a_single_item_that_the_good_end_now_fails_is_outside(versions):
    assert Model(lost_at(0), versions).search(flipped(1)).outcome == "outside"


@pytest.mark.parametrize(
    ("steps", "expected"),
    [((1, 2), [1, 2]), ((3, 3, 3, 1), [1, 3]), ((0, 0, 2, 2), [2]), ((2,) * 7 + (3,) * 3, [2, 3])],
)
def test_two_causes_are_told_apart_among_a_few_fixed_items(steps, expected):
    found = Model(lambda version, item: float(version < steps[item]), 4).search(flipped(len(steps)))
    assert places(found) == ("several_steps", [(step, step) for step in expected])
    assert len(found.lost_outside) == steps.count(0)


def test_a_bad_end_that_now_passes_is_no_drop():
    assert Model(lost_at(16)).search().outcome == "no_drop"


def test_flips_by_chance_are_no_drop():
    random = np.random.default_rng(0)
    items = flipped(30) + [ScoresAtEnds([0], [1])] * 25
    assert Model(lambda *_: float(random.random() < 0.5)).search(items).outcome == "no_drop"


@pytest.mark.parametrize("items", [[], flipped(0), [ScoresAtEnds([0], [1]), ScoresAtEnds([1], [])]])
def test_nothing_is_asked_if_nothing_was_lost(items):
    model = Model(lost_at(3))
    assert (model.search(items).outcome, model.asked) == ("no_drop", [])


@pytest.mark.parametrize("early", [20, 12, 28])
def test_two_steps_are_both_found_even_if_the_items_are_sorted_by_step(early):
    found = Model(lambda version, item: float(version < (4 if item < early else 11))).search()
    assert places(found) == ("several_steps", [(4, 4), (11, 11)])
    assert found.steps[0].items[0] < early <= found.steps[1].items[0]


def test_two_steps_that_each_halve_the_same_items_are_both_found():
    random = np.random.default_rng(0)
    model = Model(
        lambda version, item: float(random.random() < (version < 4) / 2 + (version < 11) / 2)
    )
    assert places(model.search()) == ("several_steps", [(4, 4), (11, 11)])


def test_of_three_steps_at_least_two_are_listed():
    found = Model(lambda version, item: float(version < (3, 8, 13)[item % 3])).search()
    assert found.outcome == "several_steps"
    assert len({(3, 3), (8, 8), (13, 13)} & set(places(found)[1])) >= 2


def test_a_slow_decline_has_no_culprit():
    model = Model(lambda version, item: float(version <= item * 5), 201)
    found = model.search()
    assert found.outcome == "several_steps"
    assert sum(step.last - step.first for step in found.steps) > 150
    assert len(model.asked) < 200


def test_a_provider_that_took_half_of_the_items_is_named_beside_the_step():
    found = Model(lambda version, item: float(item >= 20 and version < 7)).search()
    assert places(found) == ("several_steps", [(7, 7)])
    assert found.lost_outside[0] < 20 <= found.steps[0].items[0]


def test_items_that_harmless_versions_flip_do_not_hide_the_step():
    def score(version, item):
        return float((version < {0: 2, 13: 12, 25: 5}.get(item, 9)) != ((version, item) == (8, 1)))

    assert places(Model(score).search()) == ("culprit", [(9, 9)])


def test_a_wrong_first_turn_is_taken_back():
    def score(version, item):
        return float(version < 12 and not (version == 8 and len(model.asked) < 5))

    model = Model(score)
    assert places(model.search()) == ("culprit", [(12, 12)])
    assert model.asked[2][0] == 8


@pytest.mark.parametrize(("mended", "items"), [(9, 40), (11, 40), (10, 2)])
def test_a_drop_that_was_mended_is_not_blamed_for_the_one_that_lasted(mended, items):
    found = Model(lambda version, item: float(version < 8 or version == mended)).search(
        flipped(items)
    )
    assert places(found) == ("culprit", [(mended + 1, mended + 1)])
    assert found.mended == [(8, mended)]


def test_a_skipped_version_away_from_the_step_does_no_harm():
    assert places(Model(without({0, 8}, lost_at(5))).search()) == ("culprit", [(5, 5)])


@pytest.mark.parametrize(
    ("skipped", "step", "suspects"),
    [({7, 8}, 8, [7, 8, 9]), (range(1, 15), 3, list(range(1, 16))), ({0}, 1, [1])],
)
def test_skipped_versions_beside_the_step_leave_suspects(skipped, step, suspects):
    model = Model(without(skipped, lost_at(step)))
    found = model.search()
    assert (found.outcome, found.obstacle) == ("undecided", "skipped")
    assert sorted(version for version, _ in found.suspects) == suspects
    assert found.confidence < 0.7
    assert len(model.asked) < 60


def test_failed_calls_are_no_evidence():
    model = Model(lambda version, item: None if item % 3 == 0 else float(version < 12))
    assert places(model.search()) == ("culprit", [(12, 12)])


def test_the_search_gives_up_when_all_calls_fail():
    model = Model(lambda *_: None)
    found = model.search()
    assert (found.outcome, found.obstacle) == ("undecided", "failed_calls")
    assert len(model.asked) <= 20


@pytest.mark.parametrize("max_calls", [0, 1, 9])
def test_the_budget_is_kept_and_a_larger_one_asks_the_same_first(max_calls):
    short, whole = Model(lost_at(5)), Model(lost_at(5))
    found = short.search(max_calls=max_calls)
    whole.search()
    assert (found.outcome, found.obstacle) == ("undecided", "budget")
    assert 5 in dict(found.suspects)
    assert short.asked == whole.asked[:max_calls]


def test_the_callers_budget_ends_the_search():
    def score(version, item):
        raise OutOfBudgetError

    assert Model(score).search().obstacle == "budget"


def test_graded_scores_are_judged_by_the_items_own_levels():
    random = np.random.default_rng(0)
    levels = random.uniform(0.4, 0.9, 200)

    def score(version, item):
        return levels[item] - 0.3 * (item < 30 and version >= 6) + random.normal(0, 0.03)

    model = Model(score)
    found = model.search([ScoresAtEnds([score(0, n)], [score(15, n)]) for n in range(200)])
    assert places(found) == ("culprit", [(6, 6)])
    assert max(item for _, item in model.asked) < 30


def test_graded_scores_that_all_fall_twice_are_two_steps():
    model = Model(lambda version, item: 1 - 0.4 * (version >= 4) - 0.6 * (version >= 10))
    assert places(model.search()) == ("several_steps", [(4, 4), (10, 10)])


def test_repeats_at_the_ends_put_steady_items_first():
    items = [ScoresAtEnds([1, 1, 0, 1], [0, 1, 0, 0])] * 30 + [ScoresAtEnds([1] * 4, [0] * 4)] * 30
    model = Model(lost_at(5))
    assert places(model.search(items)) == ("culprit", [(5, 5)])
    assert min(item for _, item in model.asked) >= 30


def test_a_noisy_model_is_bisected():
    random = np.random.default_rng(0)
    for step in (2, 7, 14):
        before = random.beta(0.3, 0.3, 600)
        after = np.where(random.random(600) < 0.2, before * 0.1, before)

        def score(version, item, rates=(before, after), step=step):
            return float(random.random() < rates[version >= step][item])

        items = [ScoresAtEnds([score(0, n)], [score(15, n)]) for n in range(600)]
        assert places(Model(score).search(items)) == ("culprit", [(step, step)])


def test_a_search_needs_two_versions():
    with pytest.raises(ValueError, match="a good and a bad version"):
        Model(lost_at(1), versions=1).search()


def test_the_likelihood_equals_a_naive_sum_over_rates():
    passes, answers = np.array([[2.0, 2, 1, 0, 0]]), np.array([[2.0, 2, 3, 1, 1]])
    spans = np.array([[0, 1, 2, 3, 1], [0, 1, 2, 3, 2]])
    courses = step_belief._ItemModel(AnswerCounts(passes, answers, np.ones(1))).likelihood(spans)
    rates = step_belief._RATES

    def chance(column, rate):
        return rate ** passes[0, column] * (1 - rate) ** (answers - passes)[0, column]

    for regime in np.flatnonzero(step_belief._REAL):
        prior, quirk = step_belief._RATE_PRIOR[regime], step_belief._QUIRKS[regime]
        naive = np.zeros(5)
        for (course, (start, end)), (p, p_weight), (q, q_weight) in product(
            enumerate(spans.T), *[list(zip(rates, prior, strict=True))] * 2
        ):
            first, middle, last = (p if cut < start else q for cut in range(3))
            fresh = (1 - quirk) * chance(2, middle) + quirk * prior @ chance(2, rates)
            fresh = (fresh if start == end else chance(2, 0.5)) * chance(1, first) * chance(3, last)
            naive[course] += p_weight * q_weight * chance(0, p) * chance(4, q) * fresh
        lost = courses[regime, 0]
        assert lost / lost.sum() == pytest.approx(naive / naive.sum(), rel=1e-3)


def test_beliefs_are_expected_to_stay_as_they_are():
    """Whatever the next answer may be, its posteriors average to today's, if they are coherent."""

    def belief(passed, asked):
        passes = np.array([[1.0, 2, passed, 0, 0], [1, 0, 0, 0, 0]])
        answers = np.array([[1.0, 2, asked, 1, 1], [1, 0, 0, 0, 1]])
        counts = AnswerCounts(passes, answers, np.array([1.0, 30]))
        return StepBelief(counts, [1, 1], weigh_regimes(31, 10)).losses().ravel()

    now, if_passed, if_failed = belief(0, 0), belief(1, 1), belief(0, 1)
    passing = (now[1] - if_failed[1]) / (if_passed[1] - if_failed[1])
    assert 0.3 < passing < 0.7
    assert now == pytest.approx(passing * if_passed + (1 - passing) * if_failed)
