import numpy as np
import pytest

from benchledger.stats.sequential import _STAKES, SequentialTest


def fed(differences, tolerance=0.0):
    test = SequentialTest(tolerance)
    for difference in differences:
        test.add(difference, 1)
    return test


def test_the_p_value_is_one_over_the_highest_mean_wealth():
    differences = [-1, 0, -0.5, -1, -1, 1, 0.25]
    wealth = np.cumprod(1 - np.outer(differences, _STAKES), axis=0).mean(axis=1)
    assert fed(differences).p_value == pytest.approx(1 / wealth.max())


@pytest.mark.parametrize(("lost", "gained", "tolerance"), [(0.3, 0.3, 0), (0.15, 0.05, 0.1)])
def test_looking_after_every_item_raises_at_most_alpha_false_alarms(lost, gained, tolerance):
    rng = np.random.default_rng(6)
    runs = rng.choice([-1, 0, 1], (200, 120), p=[lost, 1 - lost - gained, gained])
    assert sum(fed(run, tolerance).p_value <= 0.1 for run in runs) <= 20


def test_the_interval_covers_the_change_and_agrees_with_the_test():
    rng = np.random.default_rng(7)
    tests = [fed(run) for run in rng.choice([-1, 0, 1], (60, 150), p=[0.18, 0.76, 0.06])]
    intervals = [test.interval(0.05) for test in tests]
    assert np.mean([low <= -0.12 <= high for low, high in intervals]) >= 0.9
    assert [high < 0 for _, high in intervals] == [test.p_value <= 0.05 for test in tests]
    assert 10 < sum(test.p_value <= 0.05 for test in tests) < 60
