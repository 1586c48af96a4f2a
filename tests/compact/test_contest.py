from types import SimpleNamespace

import numpy as np
import pytest
from numpy.random import default_rng

from benchledger.compact.contest import judge_picks
from benchledger.compact.rank_agreement import pairwise
from benchledger.compact.subset_choice import Limit, SubsetChoice, choose, scores_on
from benchledger.compact.subsets import Subset
from tests.compact.test_subsets import pool_of

SEEN, HIDDEN = np.arange(12), np.arange(4, 12)
RIGHT, ALSO_RIGHT, ONE_SWAP, FLAT, REVERSED, CURVED, WRONG_ON_SHOWN = range(7)


def only(item):
    return Subset(np.array([item]), np.ones(1))


def contest(pool, automatic, start, revised, hidden=HIDDEN, statuses=None):
    def checks(_source, _models, subset):
        status = (statuses or {}).get(subset.items[0], "pass")
        return [SimpleNamespace(name="truncation", status=status)]

    limit = Limit(len(revised.items))
    problem = SimpleNamespace(table=SimpleNamespace(pool=pool), limit=limit, checks=checks)
    return judge_picks(None, problem, automatic, start, revised, SEEN, hidden, default_rng(0))


@pytest.mark.parametrize(
    ("automatic", "revised", "statuses", "hidden", "kept", "reason"),
    [
        (FLAT, RIGHT, {}, HIDDEN, True, "leads the automatic pick by more than chance on 8"),
        (ONE_SWAP, RIGHT, {}, HIDDEN, True, "not shown, though that could be chance"),
        (CURVED, RIGHT, {}, HIDDEN, False, "only ties with the automatic pick"),
        (RIGHT, ONE_SWAP, {}, HIDDEN, False, "is behind the automatic pick"),
        (FLAT, REVERSED, {}, HIDDEN, False, "changed nothing"),
        (FLAT, RIGHT, {}, HIDDEN[:0], False, "no models are left"),
        (FLAT, RIGHT, {RIGHT: "warn"}, HIDDEN, False, "breaks the check truncation"),
        (RIGHT, ALSO_RIGHT, {RIGHT: "warn"}, HIDDEN, True, "mends truncation"),
        (RIGHT, ONE_SWAP, {RIGHT: "warn"}, HIDDEN, False, "give --strict"),
        (RIGHT, WRONG_ON_SHOWN, {RIGHT: "warn"}, HIDDEN, False, "give --strict"),
        (RIGHT, ONE_SWAP, {RIGHT: "fail"}, HIDDEN, True, "leads a random sample"),
    ],
)
def test_the_bar_is_the_pick_that_would_be_frozen(
    automatic, revised, statuses, hidden, kept, reason
):
    """Every revision beats the pick that the researcher started from, which reverses the order."""
    right = np.arange(12) / 12
    columns = [right, right, right[[*range(10), 11, 10]], right * 0, right[::-1]]
    columns += [right**4, right[[1, 0, *range(2, 12)]], right, right]
    pool, choice = pool_of(np.array(columns).T), SubsetChoice("stratified", only(automatic), {})
    found = contest(pool, choice, only(REVERSED), only(revised), hidden, statuses)
    assert (found.kept, reason in found.reason) == (kept, True), found.reason


def test_a_fitted_pick_gets_no_credit_for_having_seen_the_hidden_models():
    """In pure noise, only a pick that has seen a model can place it much better than by chance."""
    bars, leaks = [], []
    for seed in range(2):
        pool = pool_of(default_rng(seed).integers(2, size=(12, 300)))
        automatic = choose(pool, Limit(8), default_rng(0), "item_response")
        bars.append(contest(pool, automatic, only(0), Subset(np.arange(8), np.ones(8))).to_beat)
        leaks.append(pairwise(scores_on(pool, automatic.subset)[HIDDEN], pool.targets[HIDDEN]))
    assert np.mean(bars) < 0.68 < 0.85 < np.mean(leaks)
