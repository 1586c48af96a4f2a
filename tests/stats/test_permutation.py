from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchledger.stats.paired import Draws, PairedTest, stratified_permutation_p

scores = st.sampled_from([0, 0.25, 0.5, 1])


@given(st.lists(st.lists(scores, min_size=5, max_size=5), min_size=1, max_size=3))
def test_it_agrees_with_dealing_every_way(units):
    hands = [[sum(hand) for hand in combinations(unit, 2)] for unit in units]
    observed = sum(sum(unit[3:]) for unit in units)
    expected = np.mean([sum(deal) <= observed for deal in product(*hands)])
    # The grid has 60 steps for the widest spread, which quarters divide whatever that is.
    assert stratified_permutation_p([Draws(u[:3], u[3:], 1) for u in units]) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("draws", [30, 400])
def test_one_unit_gives_fishers_exact_test(draws):
    right = [draws // 2, draws // 2 - 5]
    unit = Draws(*([1] * k + [0] * (draws - k) for k in right), 1)
    table = [[k, draws - k] for k in right]
    expected = stats.fisher_exact(table, alternative="greater").pvalue
    assert stratified_permutation_p([unit]) == pytest.approx(expected, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), [(7, 1), (1, 5)])
@pytest.mark.parametrize("chance", [0.1, 0.9])
@pytest.mark.parametrize("group", [1, 3])
def test_unequal_repeats_raise_at_most_alpha_false_alarms(before, after, chance, group):
    rng = np.random.default_rng(4)

    def alarm():
        draws = rng.binomial(1, chance, (30, before + after)).repeat(group, axis=0).tolist()
        sides = [row[:before] for row in draws], [row[before:] for row in draws]
        return (
            PairedTest(*sides, [1] * len(draws), np.arange(30).repeat(group).tolist()).p_value
            <= 0.05
        )

    assert sum(alarm() for _ in range(300)) <= 18


def test_an_even_trade_of_items_against_a_steady_pool_is_no_drop():
    before = [[1] * 7] * 12 + [[0] * 7] * 9
    assert PairedTest(before, [[1 - b[0]] for b in before], [1] * 21, range(21)).p_value > 0.3


def test_the_items_said_to_be_needed_give_the_promised_power():
    rng = np.random.default_rng(5)

    def compared(items, drop):
        chance = rng.beta(0.7, 0.3, items)
        worse = np.where(rng.random(items) < drop / 0.7, 0, chance)
        sides = (rng.binomial(1, side)[:, None].tolist() for side in (chance, worse))
        return PairedTest(*sides, [1] * items, range(items))

    items, _ = compared(2000, 0).required_sample_size(0.08, 0.05)
    assert 0.68 < np.mean([compared(items, 0.08).p_value <= 0.05 for _ in range(300)]) < 0.9
