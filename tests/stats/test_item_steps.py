from itertools import combinations, pairwise

import numpy as np
import pytest
from scipy.special import comb
from scipy.stats import betabinom

from benchledger.stats.item_steps import LEAST_STEP, ODDS, find_steps


def steps_of(passes, tries=1):
    passes = np.array(passes).reshape(len(passes), -1)
    tries = np.broadcast_to(tries, passes.shape)
    return find_steps(passes, tries, np.zeros(passes.shape, dtype=bool))


def naive_steps(passes, tries):
    """Try every division of one item's runs, with SciPy's likelihood."""
    runs = len(passes)
    fit = {}
    for start, end in combinations(range(runs + 1), 2):
        right, count = passes[start:end].sum(), tries * (end - start)
        fit[start, end] = betabinom.pmf(right, count, 0.5, 0.5) / comb(count, right)
    divisions = [cuts for n in range(runs) for cuts in combinations(range(1, runs), n)]
    best = max(
        divisions,
        key=lambda cuts: np.prod([fit[each] / ODDS for each in pairwise([0, *cuts, runs])]),
    )
    changes = np.diff([part.mean() / tries for part in np.split(passes, best)])
    steps = np.zeros(runs)
    steps[list(best)] = np.sign(changes) * (np.abs(changes) >= LEAST_STEP)
    return steps


def test_the_division_is_the_best_of_all():
    random, stepped = np.random.default_rng(0), 0
    for _ in range(25):
        passes = random.binomial(7, random.choice([0.02, 0.6, 0.97], 3).repeat([2, 3, 1]))
        found = steps_of(passes, 7)[:, 0]
        assert found.tolist() == naive_steps(passes, 7).tolist()
        stepped += found.any()
    assert 10 < stepped < 25


@pytest.mark.parametrize(
    ("before", "after", "found"), [(28, 2, True), (29, 1, False), (5, 5, True), (5, 4, False)]
)
def test_one_item_needs_the_evidence_that_the_page_states(before, after, found):
    assert steps_of([1] * before + [0] * after)[before, 0] == -found


def test_flaky_items_seldom_step_and_items_that_break_together_are_found_at_once():
    random = np.random.default_rng(1)
    flaky = (random.random((30, 5000)) < random.uniform(0.1, 0.9, 5000)).astype(int)
    assert steps_of(flaky).any(axis=0).mean() < 0.01
    broken = np.ones((30, 60), dtype=int)
    broken[-1] = 0
    steps = steps_of(np.hstack([broken, flaky[:, :100]]))
    assert (steps[-1, :60] == -1).all()
    assert (steps[:, 60:] < 0).any(axis=0).mean() < 0.1
    assert not (steps[-1] > 0).any()
