from itertools import combinations
from math import prod

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import StratifiedTable

from benchledger.stats.contrasts import _symmetric_sums, category_biases, contrasts, shared_failures


def rasch(random, models, units):
    odds = np.linspace(-1.5, 1.5, models)[:, None] - random.normal(0, 1, units)
    return (random.random(odds.shape) < 1 / (1 + np.exp(-odds))).astype(float)


def test_it_is_mantel_and_haenszels_test_where_nothing_is_skewed():
    random = np.random.default_rng(0)
    strata, inside = np.repeat([3, 7, 9], 80), np.tile([True, False], 120)
    values = (random.random(240) < 0.05 * strata + 0.15 * inside).astype(float)
    tables = [
        stats.contingency.crosstab(inside[strata == s], values[strata == s]).count
        for s in (3, 7, 9)
    ]
    [found] = contrasts(values, strata, [np.flatnonzero(inside)])
    reference = StratifiedTable(tables).test_null_odds(correction=True)
    assert found.p_value == pytest.approx(reference.pvalue)
    assert found.excess == pytest.approx(values[inside].mean() - values.mean())


@pytest.mark.parametrize("failures", [3, 5, 7])
def test_the_far_tail_of_rare_failures_is_not_understated(failures):
    values = np.ones(1000)
    values[:failures] = values[-(30 - failures) :] = 0
    [found] = contrasts(values, np.zeros(1000, int), [np.arange(20)])
    exact = 2 * stats.hypergeom.sf(failures - 1, 1000, 30, 20)
    assert 0.8 * exact < found.p_value < 30 * exact


def test_a_whole_stratum_and_an_empty_set_say_nothing():
    values, strata = np.array([0, 0, 1, 1, 1, 0.0]), np.array([0, 0, 0, 1, 1, 1])
    found = contrasts(values, strata, [np.arange(3), np.array([], int)])
    assert [each.p_value for each in found] == [1, 1]


def test_leanings_keep_their_level_where_a_category_is_only_easier():
    random, p_values = np.random.default_rng(0), []
    for _ in range(150):
        scores = rasch(random, 4, 200)
        easy = (scores.mean(axis=0) + random.normal(0, 0.2, 200) > 0.5).astype(int)
        p_values += [own[0].p_value for own in category_biases(scores, easy, np.zeros(200, int))]
    assert 0.005 < np.mean(np.array(p_values) <= 0.05) <= 0.06


def test_a_lean_has_its_sign_despite_missing_scores():
    random = np.random.default_rng(0)
    scores, categories = rasch(random, 5, 400), np.arange(400) % 4
    scores[4, categories == 2] = 0
    scores[0, :100] = np.nan
    lean = category_biases(scores, categories, np.zeros(400, int))[4][2]
    assert lean.excess < -0.3
    assert lean.p_value < 1e-6


def test_symmetric_sums_agree_with_enumeration():
    values = [0.5, 2, 3, 0.1, 7]
    naive = [sum(map(prod, combinations(values, k))) for k in range(6)]
    assert _symmetric_sums(np.array([values]))[0] == pytest.approx(naive)


def test_failures_shared_by_the_strongest_are_found_and_chance_is_not():
    random = np.random.default_rng(0)
    assert sum(bool(shared_failures(rasch(random, 5, 300), 0.05)) for _ in range(100)) <= 5
    failed = rasch(random, 5, 300)
    failed[:, :20] = np.array([[1], [1], [0], [0], [0]])
    [(units, expected)] = shared_failures(failed, 0.05)
    assert set(range(20)) <= set(units)
    assert expected < 8


@pytest.mark.parametrize("failed", [np.zeros((4, 9)), np.ones((4, 9)), np.eye(2)])
def test_nothing_is_shared_without_differences_or_a_third_model(failed):
    assert shared_failures(failed, 0.05) == []
