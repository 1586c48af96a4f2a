import numpy as np
import pytest
from scipy.stats import quantile_test

from benchledger.stats.quantiles import quantile_change_interval, quantile_interval


@pytest.mark.parametrize("count", [72, 200, 5000])
@pytest.mark.parametrize("share", [0.5, 0.95])
def test_the_interval_is_scipys(count, share):
    values = np.random.default_rng(count).lognormal(size=count)
    assert quantile_interval(values, share) == quantile_test(values, p=share).confidence_interval()


def test_few_values_give_their_range():
    assert (quantile_interval([3, 1, 2], 0.5), quantile_interval([4], 0.95)) == ((1, 3), (4, 4))


@pytest.mark.parametrize("count", [10, 30, 200])
@pytest.mark.parametrize("share", [0.5, 0.95])
def test_an_unchanged_quantile_seldom_seems_to_rise(count, share):
    draws = np.random.default_rng(0).lognormal(size=(1000, 2, count))
    assert np.mean([quantile_change_interval(*each, share, 0.9)[0] > 0 for each in draws]) <= 0.05
