from math import nan

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.stats import binom
from statsmodels.stats.proportion import proportion_confint

from benchledger.stats.prediction_powered import (
    arrival_times,
    corrected_mean,
    could_be_random,
    sample_size,
    sample_weights,
)


def estimate(grades, labels, clusters=None):
    clusters = np.arange(len(grades)) if clusters is None else clusters
    return corrected_mean(grades, np.ones(len(grades)), clusters, labels, np.ones(len(labels)))


def width(found):
    return found.interval[1] - found.interval[0]


def answers(count, seed=0):
    """People's labels, and the grades of a judge who passes many wrong answers."""
    random = np.random.default_rng(seed)
    labels = (random.random(count) < 0.7) * 1.0
    return labels, (random.random(count) < np.where(labels == 1, 0.97, 0.3)) * 1.0


def test_with_many_labels_it_is_the_regression_estimate_with_the_papers_interval():
    labels, grades = answers(40_000)
    labels, sampled, rest = labels[:4000], grades[:4000], grades[4000:]
    found = estimate(grades, labels)
    line = sm.OLS(labels, sm.add_constant(sampled)).fit()
    assert found.value == pytest.approx(line.predict([1, grades.mean()])[0])
    power = np.cov(labels, sampled)[0, 1] / ((1 + 4000 / len(rest)) * grades.var())
    errors = labels - power * sampled
    middle = power * rest.mean() + errors.mean()
    margin = 1.96 * np.sqrt((power * rest).var() / len(rest) + errors.var() / 4000)
    assert found.interval == pytest.approx((middle - margin, middle + margin), abs=5e-4)


@pytest.mark.parametrize("passed", [0, 1, 35, 49, 50])
@pytest.mark.parametrize("judge", ["constant", "contrary", "failed"])
def test_a_useless_judge_leaves_wilsons_interval(passed, judge):
    labels = (np.arange(50) < passed) * 1.0
    grades = {"constant": np.ones(50), "contrary": 1 - labels, "failed": np.full(50, nan)}[judge]
    found = estimate(np.tile(grades, 10), labels)
    assert found.value == pytest.approx(passed / 50)
    assert found.interval == pytest.approx(proportion_confint(passed, 50, method="wilson"))


def test_without_a_disagreement_the_interval_still_allows_for_unseen_ones():
    grades = np.tile([1.0, 1, 1, 1, 0], 20_000)
    found = estimate(grades, grades[:100])
    assert found.value == pytest.approx(0.8)
    assert found.interval == pytest.approx((0.77, 0.83), abs=0.007)


def test_with_every_answer_labelled_the_judge_plays_no_part():
    labels, grades = answers(200)
    wilson = proportion_confint(labels.sum(), 200, method="wilson")
    assert estimate(grades, labels).interval == pytest.approx(wilson, abs=1e-3)


def test_skipped_answers_and_groups_widen_the_interval():
    labels, grades = answers(1000)
    whole = estimate(grades, labels[:100])
    low, high = estimate(grades, np.where(np.arange(100) < 8, nan, labels[:100])).interval
    assert low < whole.interval[0] < whole.interval[1] < high
    assert high - low > width(whole) + 0.05
    assert width(estimate(grades, labels[:100], labels * 5 + np.arange(1000) % 5)) > 0.3


def test_a_sample_bridges_a_few_gaps_and_leaves_out_scattered_labels():
    assert sample_size([1, 1, 0, *[1] * 97, 0, 0, 0, 0, 1, 0]) == 100
    assert sample_size([0, 1] * 100) == sample_size([]) == 0
    assert sample_size([1] * 30) == 30


def test_a_random_sample_is_seldom_denied_and_a_picked_one_is():
    for mean, size in ((0.99, 20), (0.8, 100), (0.5, 400)):
        denied = sum(
            binom.pmf(right, size, mean)
            for right in range(size + 1)
            if not could_be_random([1] * right + [0] * (size - right), range(size), mean)
        )
        assert 0 < denied < 1 / 500
    half = [0, 1] * 50
    assert not could_be_random(half, range(100), 0.8)
    assert could_be_random(half, np.arange(100) // 10, 0.8)


@pytest.mark.parametrize(("size", "further"), [(150, 0), (0, 150), (75, 75)])
def test_weighted_samples_are_covered_where_the_judge_is_not(size, further):
    random, covered = np.random.default_rng(0), []
    truth = 0.7 / (0.7 + 0.3 * 4)
    for seed in range(300):
        labels, grades = answers(400, seed)
        weights = 4 - 3 * labels
        times = arrival_times(random.random(400), weights)
        order = times.argsort()
        drawn = np.sort(random.choice(400, further, replace=False))
        masses = sample_weights(weights[order], times[order], size, drawn)
        order = order[[*dict.fromkeys([*range(size), *drawn, *range(400)])]]
        sample = labels[order][: len(masses)], masses
        low, high = corrected_mean(grades[order], weights[order], order, *sample).interval
        covered.append((low <= truth <= high, low <= np.average(grades, weights=weights) <= high))
    ours, judges = np.mean(covered, axis=0)
    assert ours >= 0.93
    assert judges < 0.1
