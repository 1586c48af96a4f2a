import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from benchledger.stats.win_rates import WinRate
from perf.preference_agreement import Design, simulate


def single(wins, losses, ties):
    outcomes = [1] * wins + [-1] * losses + [0] * ties
    return WinRate(outcomes, [1] * len(outcomes), range(len(outcomes)))


@pytest.mark.parametrize("counts", [(0, 6, 0), (0, 5, 40), (12, 25, 9), (70, 45, 200), (3, 3, 1)])
def test_it_is_the_sign_test_and_the_interval_agrees(counts):
    wins, losses, ties = counts
    test = single(*counts)
    below, above = (
        stats.binomtest(wins, wins + losses, alternative=side).pvalue
        for side in ("less", "greater")
    )
    low, high = test.interval(0.025)
    assert test.rate == pytest.approx((wins + ties / 2) / sum(counts))
    assert (test.p_below, test.p_above) == pytest.approx((below, above))
    assert (high < 0.5, low > 0.5) == (below <= 0.025, above <= 0.025)


@pytest.mark.parametrize(("wins", "losses"), [(30, 70), (0, 20), (11, 9)])
def test_without_ties_the_interval_is_wilsons(wins, losses):
    expected = proportion_confint(wins, wins + losses, method="wilson")
    assert single(wins, losses, 0).interval(0.025) == pytest.approx(expected, abs=1e-6)


def test_clusters_change_sides_as_wholes():
    sums = np.array([-3, -3, -1, 2, -2, 0, -3, 1])
    expected = stats.permutation_test(
        [sums], np.sum, permutation_type="samples", alternative="less"
    ).pvalue
    test = WinRate(np.repeat(sums / 3, 3), [1] * 24, np.repeat(range(8), 3).tolist())
    assert test.p_below == pytest.approx(expected)


def test_ties_alone_do_not_close_the_interval():
    low, high = single(0, 0, 20).interval(0.025)
    assert low < 0.45 < 0.55 < high


def test_repeats_raise_no_false_alarms_unless_they_are_taken_for_items():
    design = Design("", clusters=20, size=5, win=0.4, loss=0.4)
    assert simulate(design, 120).covered >= 0.93
    assert simulate(design, 60, clustered=False).covered < 0.85


def test_a_rate_of_zero_has_no_sign():
    assert str(single(0, 20, 0).rate) == "0.0"
