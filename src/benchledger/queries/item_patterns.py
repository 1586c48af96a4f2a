"""Names the pattern of each item's scores over some runs: broken, mended, flaky or steady."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchledger.stats.item_steps import find_steps, previous_values
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

Flags = NDArray[np.bool_]
Kind = Literal[
    "broken", "perhaps_broken", "revised", "mended", "perhaps_mended", "flaky", "steady", "unknown"
]
"""An item that is `unknown` has a score in fewer than two runs."""

STEADY_RANGE = 0.1
"""Partial scores that stay this close together are steady."""


class Patterns(NamedTuple):
    kinds: NDArray[np.str_]
    """Each item's `Kind`."""
    since: Integers
    """The first run after the item's last step, or 0."""


def find_patterns(
    scores: Floats, passes: Integers, repeats: Integers, reused: Flags, revised: Flags
) -> Patterns:
    """Find the patterns in arrays of runs by items. `scores` are means, or NaN without a score.

    `revised` marks the first score since a change of the item, the prompt or the scorer.
    """
    lowest, highest = np.fmin.reduce(scores), np.fmax.reduce(scores)
    all_or_nothing = ~(np.abs(scores * repeats - passes) > 1e-6).any(axis=0)
    # A partial score passes in the upper half of its item's range, and its run counts once.
    tries = np.where(all_or_nothing, repeats, repeats > 0)
    passes = np.where(all_or_nothing, passes, scores > (lowest + highest) / 2)
    # An answer that is used again says nothing new, and would make one unlucky draw look lasting.
    repeated = reused & (scores == previous_values(scores))
    tries, passes = tries * ~repeated, passes * ~repeated
    mixed = (passes.sum(axis=0) > 0) & (passes.sum(axis=0) < tries.sum(axis=0))
    varies = mixed & (all_or_nothing | (highest - lowest > STEADY_RANGE + 1e-9))

    steps = np.zeros_like(passes)
    steps[:, varies] = find_steps(passes[:, varies], tries[:, varies], revised[:, varies])
    stepped = steps.any(axis=0)

    # Without a step, an item is still not flaky if it changed just once, or only when revised.
    rates = passes / np.where(tries, tries, np.nan)
    flips = np.sign(np.nan_to_num(rates - previous_values(rates))).astype(np.int64)
    clean = varies & ~((rates > 0) & (rates < 1)).any(axis=0)
    flipped = clean & ((np.count_nonzero(flips, axis=0) == 1) | ~(flips * ~revised).any(axis=0))
    moves = np.where(stepped, steps, flips * flipped)
    since = ((moves != 0) * np.arange(len(scores))[:, None]).max(axis=0)
    last = since, np.arange(len(since))
    rules: dict[Kind, Flags] = {
        "revised": (moves[last] != 0) & revised[last],
        "broken": stepped & (moves[last] < 0),
        "mended": stepped & (moves[last] > 0),
        "perhaps_broken": moves[last] < 0,
        "perhaps_mended": moves[last] > 0,
        "flaky": varies,
        "steady": (repeats > 0).sum(axis=0) > 1,
    }
    return Patterns(np.select(list(rules.values()), list(rules), "unknown"), since)
