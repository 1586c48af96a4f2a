from itertools import product
from math import log

import numpy as np
import pytest
from scipy import stats

from benchledger.stats.drift import measure_disagreement
from benchledger.stats.swaps import find_periods


def runs_of(*views, repeats=1):
    """Each view is items by results, and each `repeats` of its columns are a run."""
    values = np.array(views, float)
    return np.split(values, values.shape[2] // repeats, axis=2)


def last_against_rest(*views, repeats=1, clusters=None):
    *reference, candidate = runs_of(*views, repeats=repeats)
    clusters = np.arange(len(views[0])) if clusters is None else clusters
    return measure_disagreement(reference, [candidate], clusters)


def draw(random, chances, results):
    return (random.random((len(chances), results)) < chances[:, None]).astype(float)


def test_lone_flips_have_the_binomial_p_value():
    scores = np.ones((50, 8))
    scores[range(12), [7] * 5 + list(range(7))] = 0
    found = last_against_rest(scores)
    assert found.p_value == pytest.approx(stats.binom.sf(4, 12, 1 / 8))
    assert (found.items, list(found.disagreeing), found.usual) == (50, [0, 1, 2, 3, 4], 1)


def test_the_p_value_is_that_of_all_permutations():
    scores = np.array([[1, 1, 1, 0], [0, 0, 0, 1], [1, 0, 1, 1], [1, 1, 0, 0], [0, 0, 0, 1]])
    surprise = [[-log(np.mean(row == value)) for value in row] for row in scores]
    totals = np.array([sum(each) for each in product(*surprise)])
    expected = np.mean(totals >= sum(row[-1] for row in surprise) - 1e-9)
    assert last_against_rest(scores).p_value == pytest.approx(expected)


@pytest.mark.parametrize(("flips", "drifts"), [(0, False), (1, False), (2, False), (3, True)])
def test_a_deterministic_model_may_flip_twice(flips, drifts):
    scores = np.ones((200, 40))
    scores[:flips, -1] = 0
    assert last_against_rest(scores).is_drift(0.005) == drifts


def plain(random, chances):
    return last_against_rest(draw(random, chances, 8))


def with_errors(random, chances):
    scores = draw(random, chances, 8)
    scores[random.random(scores.shape) < [0.05] * 6 + [0.6, 0.3]] = np.nan
    return last_against_rest(scores, clusters=np.arange(60) // 2)


def in_groups(random, chances):
    scores = draw(random, chances[:12], 8).repeat(5, axis=0)
    return last_against_rest(scores, clusters=np.arange(60) // 5)


def sorted_repeats(random, chances):
    scores = np.hstack([np.sort(draw(random, chances, 4)) for _ in range(2)])
    return last_against_rest(scores, repeats=4)


def repeats_that_copy(random, chances):
    return last_against_rest(draw(random, chances, 4).repeat(3, axis=1), repeats=3)


def graded_with_answers(random, chances):
    answers = random.geometric(0.7, (60, 8))
    return last_against_rest(chances[:, None] / answers, answers, answers + (answers > 2))


@pytest.mark.parametrize(
    "case",
    [plain, with_errors, in_groups, sorted_repeats, repeats_that_copy, graded_with_answers],
)
def test_false_alarms_keep_to_the_level(case):
    random = np.random.default_rng(0)
    alarms = sum(case(random, random.beta(0.5, 0.5, 60)).p_value <= 0.1 for _ in range(120))
    assert 0 < alarms <= stats.binom.ppf(0.99, 120, 0.1)


def test_a_group_that_flips_counts_once():
    scores = np.ones((100, 8))
    scores[:10, -1] = 0
    assert last_against_rest(scores).is_drift(0.005)
    assert last_against_rest(scores, clusters=np.arange(100) // 10).p_value == 1 / 8


def test_answers_show_what_scores_hide_and_timestamps_cost_nothing():
    scores, answers = np.zeros((2, 100, 4))
    answers[:20, -1] = 1
    found = last_against_rest(scores, answers)
    assert (found.is_drift(0.005), found.by_answers, len(found.disagreeing)) == (True, True, 20)
    stamped = np.arange(400).reshape(100, 4)
    alone = last_against_rest(answers).p_value
    assert last_against_rest(answers, stamped, answers + 5).p_value == alone


def test_nights_that_differ_among_themselves_raise_the_bar():
    def with_slips(*counts):
        scores, ends = np.ones((1000, 8)), np.cumsum(counts)
        for run, (end, count) in enumerate(zip(ends, counts, strict=True)):
            scores[end - count : end, run] = 0
        return last_against_rest(scores)

    assert with_slips(50, 48, 55, 44, 52, 57, 44, 100).is_drift(0.005)
    assert not with_slips(10, 90, 30, 80, 20, 95, 25, 100).is_drift(0.005)


def test_one_answer_on_each_side_can_show_nothing():
    found = last_against_rest(np.eye(2).repeat(50, axis=0))
    assert (found.items, found.smallest_p_value) == (0, 1)


@pytest.mark.parametrize(
    ("models", "periods"),
    [
        ("aaaaaaaaaaaaaaaaaaaa", ["aaaaaaaaaaaaaaaaaaaa"]),
        ("aaaaaaaaaabbbbbbbbbb", ["aaaaaaaaaa", "bbbbbbbbbb"]),
        ("aaaaab", ["aaaaa", "b"]),
        ("abbbbb", ["a", "bbbbb"]),
        ("aaaaaba", ["aaaaaa"]),
        ("aaaaabaaaaa", ["aaaaaaaaaa"]),
        ("aaaaabbbaaaaccc", ["aaaaa", "bbb", "aaaa", "ccc"]),
    ],
)
def test_a_series_is_divided_where_the_model_changed(models, periods):
    random = np.random.default_rng(1)
    chances = {name: random.beta(0.1, 0.1, 150) for name in "abc"}
    runs = [draw(random, chances[name], 1)[None] for name in models]
    found = find_periods(runs, np.arange(150), 5e-5)
    assert ["".join(models[n] for n in period.runs) for period in found] == periods
