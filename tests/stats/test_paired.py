from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from benchledger.stats.paired import PairedTest, difference_interval, sign_flip_p


def differences(lost, gained, n):
    return np.array([-1.0] * lost + [1.0] * gained + [0.0] * (n - lost - gained))


def single_runs(before, after):
    n = len(before)
    return PairedTest([[x] for x in before], [[x] for x in after], [1] * n, range(n))


@pytest.mark.parametrize(("lost", "gained"), [(5, 0), (0, 5), (14, 3), (40, 41), (476, 147)])
def test_right_or_wrong_items_give_the_exact_mcnemar_test(lost, gained):
    expected = stats.binomtest(gained, lost + gained, alternative="less").pvalue
    assert sign_flip_p(differences(lost, gained, 1000)) == pytest.approx(expected, rel=1e-9)


def test_the_limit_for_very_many_items_agrees_with_the_exact_test():
    expected = stats.binomtest(9850, 20000, alternative="less").pvalue
    assert sign_flip_p(differences(10150, 9850, 20000)) == pytest.approx(expected, rel=1e-3)


@given(st.lists(st.integers(-10, 10), min_size=1, max_size=9))
def test_partial_credit_agrees_with_trying_every_sign(tenths):
    sums = [np.dot(signs, tenths) for signs in product((-1, 1), repeat=len(tenths))]
    expected = np.mean(np.array(sums) <= sum(tenths))
    assert sign_flip_p(np.array(tenths) / 10) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("lost", "gained", "n"), [(0, 0, 20), (6, 0, 20), (0, 3, 40), (14, 3, 200), (9, 11, 20)]
)
def test_right_or_wrong_items_give_tangos_interval(lost, gained, n):
    def z(delta):
        b = -gained - lost + (2 * n - gained + lost) * delta
        loss = (np.sqrt(b * b + 8 * n * lost * delta * (1 - delta)) - b) / (4 * n)
        return (gained - lost - n * delta) / np.sqrt(n * (2 * loss + delta * (1 - delta)))

    limit, observed = stats.norm.ppf(0.95), (gained - lost) / n
    low = optimize.brentq(lambda d: z(d) - limit, -0.999, observed - 1e-9)
    high = optimize.brentq(lambda d: z(d) + limit, observed + 1e-9, 0.999)
    found = difference_interval(differences(lost, gained, n), np.full(n, 1 / n), 0.9)
    assert found == pytest.approx((low, high), abs=1e-6)


@given(
    st.lists(st.tuples(*[st.sampled_from([0, 0.5, 1])] * 2), min_size=1, max_size=40),
    st.sampled_from([0.001, 0.05, 0.2]),
)
def test_the_interval_holds_the_change_and_never_contradicts_the_test(scores, alpha):
    test = single_runs(*zip(*scores, strict=True))
    low, high = test.interval(alpha)
    assert -1 <= low <= test.delta + 1e-9
    assert test.delta - 1e-9 <= high <= 1
    assert (high < 0) == (test.p_value <= alpha)


@pytest.mark.parametrize("n", [20, 200])
@pytest.mark.parametrize("rate", [0.5, 0.95])
def test_unchanged_models_raise_at_most_alpha_false_alarms(n, rate):
    rng = np.random.default_rng(2)
    chance = rng.beta(rate, 1 - rate, n)
    alarms = sum(
        single_runs(rng.binomial(1, chance), rng.binomial(1, chance)).p_value <= 0.05
        for _ in range(1000)
    )
    assert alarms <= 50


def test_a_real_drop_is_caught():
    rng = np.random.default_rng(3)
    chance = rng.beta(0.7, 0.3, 200)
    caught = sum(
        single_runs(rng.binomial(1, chance), rng.binomial(1, 0.8 * chance)).p_value <= 0.05
        for _ in range(200)
    )
    assert caught >= 180


@pytest.mark.parametrize("items", range(5, 30))
def test_losing_every_item_leaves_the_doubt_of_a_small_sample(items):
    test = PairedTest([[1.0]] * items, [[0.0]] * items, [1.0] * items, range(items))
    wilson = items / (items + 1.6448536**2)
    assert test.interval(0.05) == pytest.approx((-1, 1 - 2 * wilson), abs=1e-5)
