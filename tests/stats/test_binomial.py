import pytest
from scipy.stats import binom

from benchledger.stats.binomial import binomial_upper_tail


@pytest.mark.parametrize("chance", [0, 0.001, 0.02, 0.5, 1])
@pytest.mark.parametrize("trials", [1, 5, 2000])
def test_the_tail_is_scipys(trials, chance):
    for count in {0, 1, 3, trials // 50, trials // 2, trials, trials + 1}:
        assert binomial_upper_tail(count, trials, chance) == pytest.approx(
            binom.sf(count - 1, trials, chance)
        )
