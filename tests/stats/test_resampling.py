import numpy as np
import pytest
from scipy import stats

from benchledger.stats.means import estimate_score
from benchledger.stats.paired import PairedTest
from benchledger.stats.resampling import (
    ItemRows,
    ResamplingError,
    bootstrap_interval,
    metric_value,
    resampled_test,
)


class Mean:
    is_slow, is_graded, imbalance = False, True, 1

    def __init__(self, values):
        self.values = np.array(values, float)

    def __call__(self, counts, weights):
        return (counts * weights) @ self.values / (counts @ weights)


def compare(baseline, candidate, clusters=None, metric=Mean):
    """Each side has a score, or a list of repeats, for each item."""
    sides = [list(map(np.atleast_1d, pair)) for pair in zip(baseline, candidate, strict=True)]
    clusters = range(len(sides)) if clusters is None else clusters
    items = [ItemRows(len(a), len(b), 1, c) for (a, b), c in zip(sides, clusters, strict=True)]
    return resampled_test(metric(np.concatenate([s for pair in sides for s in pair])), items)


def single(scores, clusters=None, weights=None):
    count = len(scores)
    items = list(
        map(ItemRows, [0] * count, [1] * count, weights or [1] * count, clusters or range(count))
    )
    value = metric_value(Mean(scores), items)
    return value, bootstrap_interval(Mean(scores), items, value)


def test_the_p_value_is_that_of_scipys_exact_permutation_test():
    random = np.random.default_rng(0)
    before = random.uniform(0.3, 0.7, 12)
    after = before + random.normal(-0.06, 0.1, 12)
    exact = stats.permutation_test(
        (after - before,), np.mean, permutation_type="samples", alternative="less"
    )
    assert 0.005 < exact.pvalue < 0.1
    assert compare(before, after).p_value == pytest.approx(exact.pvalue, rel=0.25)


def test_a_pooled_baseline_gets_the_p_value_of_the_exact_stratified_test():
    before, after = [[1, 1, 1]] * 3 + [[1, 0, 1]] * 30, [[0]] * 3 + [[1]] * 18 + [[0]] * 12
    exact = PairedTest(before, after, [1] * 33, range(33)).p_value
    assert compare(before, after).p_value == pytest.approx(exact, abs=0.04)


def test_gains_and_losses_that_nearly_cancel_out_are_no_drop():
    before, after = [[1] * 9] * 26 + [[0] * 9] * 18, [[0]] * 26 + [[1]] * 18
    assert compare(before, after).p_value > 0.05


def test_a_clear_drop_meets_an_alpha_below_one_in_the_number_of_shuffles():
    class Slow(Mean):
        is_slow = True

    test = compare([1] * 100, [0] * 40 + [1] * 60, metric=Slow)
    assert 0.5**40 < test.p_value < 1e-6
    assert test.interval(0.0005)[1] < 0


def test_a_few_items_or_clusters_prove_no_drop():
    assert compare([1] * 50, [0] * 3 + [1] * 47).p_value > 0.1
    assert compare([1] * 60, [0] * 60, clusters=[0, 1, 2] * 20).p_value > 0.1
    assert compare([[1, 1]] * 60, [0] * 60, clusters=[0, 1] * 30).p_value > 0.09
    assert compare([1], [0]).interval(0.05) == (-1, 1)


@pytest.mark.parametrize("alpha", [0.2, 0.05, 0.01, 0.0005])
def test_the_interval_is_below_zero_exactly_when_the_test_rejects(alpha):
    for lost in range(0, 20, 2):
        test = compare([1] * 38 + [0] * 2, [0] * lost + [1] * (40 - lost))
        low, high = test.interval(alpha)
        assert low <= test.delta <= high
        assert (high < 0) == (test.p_value <= alpha)


@pytest.mark.parametrize("scores", [[1], [1, 1, 1, 0], [0.3, 0.5, 0.6, 0.8]])
def test_identical_runs_rule_out_a_small_drop_only_on_many_items(scores):
    few, many = (np.resize(scores, count) for count in (20, 400))
    assert compare(few, few).interval(0.05)[0] < -0.02
    assert -0.02 < compare(many, many).interval(0.0125)[0] < 0
    assert compare(many, many).p_value == 1


def test_the_negated_test_finds_a_rise_and_mirrors_the_interval():
    test = compare([0] * 15 + [1] * 45, [1] * 60)
    rise = test.negated()
    assert (rise.delta, rise.units) == (-0.25, 60)
    assert rise.p_value < 0.001 < 0.99 < test.p_value
    assert rise.interval(0.05) == pytest.approx([-end for end in test.interval(0.05)[::-1]])
    assert rise.negated() == test == compare([0] * 15 + [1] * 45, [1] * 60)


@pytest.mark.parametrize("wrong", [0, 1, 10, 50])
def test_the_interval_of_right_or_wrong_items_is_near_wilsons(wrong):
    scores = [0] * wrong + [1] * (100 - wrong)
    wilson = stats.binomtest(100 - wrong, 100).proportion_ci(method="wilson")
    assert single(scores)[1] == pytest.approx(wilson, abs=0.02)


def test_weights_and_clusters_count_as_they_do_for_a_score():
    scores, clusters = ([1] * 5 + [0] * 5) * 20, [n // 5 for n in range(200)]
    weights = [3] * 5 + [1] * 195
    value, interval = single(scores, clusters, weights)
    wanted, ends = estimate_score(scores, weights, clusters)
    assert value == pytest.approx(wanted)
    assert interval == pytest.approx(ends, abs=0.04)


def test_a_metric_that_is_mostly_undefined_is_refused():
    class OnlyOnce(Mean):
        def __call__(self, counts, weights):
            return np.where(counts.max(axis=1) > 1, np.nan, 0.5)

    with pytest.raises(ResamplingError, match="most resamples"):
        compare([1] * 20, [1] * 20, metric=OnlyOnce)
