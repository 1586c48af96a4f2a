"""Tells a lasting step in each item's answers from the noise of a flaky item.

Each item's runs are divided into stretches of one pass rate by optimal partitioning (Jackson et
al., 2005), with the marginal likelihood under Jeffreys' prior. A step must raise that by `ODDS`.
Items break together, so less is asked on a run at which many of them moved the same way.
`perf/item_steps.py` measures the error rates.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, gammaln

from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

ODDS = 200
"""How many times as likely a step must make an item's answers."""
LEAST_ODDS = 1.5
LEAST_STEP = 0.5
"""How far the pass rate must move."""
_SHARED_LEVEL = 0.001


def find_steps(passes: Integers, tries: Integers, revised: NDArray[np.bool_]) -> Integers:
    """Return -1 at the first run after each fall, 1 after each rise, and 0 elsewhere.

    All are arrays of runs by items. Give only the items whose answers vary, since those that moved
    together are weighed as a share of them. A step needs least odds where an item was `revised`.
    """
    odds, directions = _shared_moves(passes, tries)
    odds = np.where(revised, LEAST_ODDS, odds[:, None])
    steps = _steps_at(odds, passes, tries)
    # That others fell on a run makes a rise there no likelier.
    against = (steps * directions[:, None] < 0) & ~revised
    return _steps_at(np.where(against, ODDS, odds), passes, tries) if against.any() else steps


def previous_values(values: Floats) -> Floats:
    """For each cell of runs by items, the item's last earlier value that is not NaN, or NaN."""
    previous = np.full_like(values, np.nan)
    for run in range(1, len(values)):
        previous[run] = np.where(np.isnan(values[run - 1]), previous[run - 1], values[run - 1])
    return previous


def _steps_at(odds: Floats, passes: Integers, tries: Integers) -> Integers:
    # A step is dated to a run that has an answer.
    penalties = np.where(tries > 0, np.log(odds), np.inf)
    penalties[0] = 0
    passed, tried = (np.pad(each.cumsum(axis=0), ((1, 0), (0, 0))) for each in (passes, tries))
    starts = _partition(passed, tried, penalties)

    steps, items = np.zeros_like(passes), np.arange(passes.shape[1])
    end, later_rate = np.full(len(items), len(passes)), np.full(len(items), np.nan)
    while (end > 0).any():
        start = starts[end, items]
        count = tried[end, items] - tried[start, items]
        rate = (passed[end, items] - passed[start, items]) / np.where(count, count, np.nan)
        moved = np.abs(later_rate - rate) >= LEAST_STEP
        steps[end[moved], items[moved]] = np.sign(later_rate - rate)[moved]
        end, later_rate = start, rate
    return steps


def _shared_moves(passes: Integers, tries: Integers) -> tuple[Floats, Integers]:
    """Each run's odds against a step, and the direction of any move that a sign test finds."""
    rates = passes / np.where(tries, tries, np.nan)
    change = rates - previous_values(rates)
    lost, gained = (change <= -LEAST_STEP).sum(axis=1), (change >= LEAST_STEP).sum(axis=1)
    shared = bdtr(np.minimum(lost, gained), lost + gained, 0.5) < _SHARED_LEVEL
    moved = np.maximum(np.abs(lost - gained), 1)
    odds = np.clip((passes.shape[1] - moved) / moved, LEAST_ODDS, ODDS)
    return np.where(shared, odds, ODDS), np.sign(gained - lost) * shared


def _partition(passed: Integers, tried: Integers, penalties: Floats) -> Integers:
    """For each number of first runs, return where the last stretch of their best division starts.

    `passed` and `tried` are running totals that begin with zero.
    """
    counts = np.arange(tried.max(initial=0) + 1)
    halves, wholes = gammaln(counts + 0.5), gammaln(counts + 1) + np.log(np.pi)
    best, starts = np.zeros(tried.shape), np.zeros_like(tried)
    for end in range(1, len(tried)):
        right, count = passed[end] - passed[:end], tried[end] - tried[:end]
        fits = best[:end] - penalties[:end] + halves[right] + halves[count - right] - wholes[count]
        best[end], starts[end] = fits.max(axis=0), fits.argmax(axis=0)
    return starts
