"""Divides a series of runs into periods within which the model answered alike.

Distances between nearby runs are cheap, and propose where to divide. The test in `stats.drift`
then decides. This is binary segmentation (Scott and Knott, 1974).
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from benchledger.stats.drift import Disagreement, Draws, measure_disagreement
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

WINDOW = 7
"""How many runs on each side of a place are compared."""
_SIDES = [(WINDOW, WINDOW), *((WINDOW, n) for n in (1, 2, 4)), *((n, WINDOW) for n in (1, 2, 4))]
_WORTH_TESTING = 1.5


class Period(NamedTuple):
    runs: list[int]
    start: Disagreement | None
    """How its first runs differ from `reference`, the runs before. None for the first period."""
    reference: list[int]


def find_periods(runs: Sequence[Draws], clusters: Integers, level: float) -> list[Period]:
    """Divide the runs, oldest first, wherever a test at `level` finds drift.

    A single odd run between two periods is in none, and those two are one unless they differ.
    """
    kept = list(range(len(runs)))
    while True:
        series = _Series([runs[n] for n in kept], clusters, level)
        starts = {at: (found, kept[first:at]) for first, at, found in series.divide(0, len(kept))}
        bounds = [0, *sorted(starts), len(kept)]
        periods = [Period(kept[a:b], *starts.get(a, (None, []))) for a, b in pairwise(bounds)]
        odd = {period.runs[0] for period in periods[1:-1] if len(period.runs) == 1}
        if not odd:
            return periods
        kept = [n for n in kept if n not in odd]


class _Series:
    def __init__(self, runs: Sequence[Draws], clusters: Integers, level: float) -> None:
        self._runs, self._clusters, self._level = runs, clusters, level
        self._distances = _distances(runs)
        self._sums = np.pad(self._distances, [(0, 0), (1, 0), (1, 0)]).cumsum(1).cumsum(2)

    def divide(self, start: int, end: int) -> Iterator[tuple[int, int, Disagreement]]:
        """Yield, for each new period in this part, where its reference and it begin."""
        for first, at, last, view in self._proposals(start, end):
            if not self._is_clean(self._distances[view, first:last, first:last], at - first):
                continue
            before, after = self._runs[first:at], self._runs[at:last]
            # The test is symmetric, but it can judge a single run by the spread of the others.
            sides = (after, before) if len(before) < len(after) else (before, after)
            found = measure_disagreement(*sides, self._clusters)
            if found.is_drift(self._level):
                yield first, at, found
                yield from self.divide(start, at)
                yield from self.divide(at, end)
                return

    def _proposals(self, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
        """Yield two neighbouring windows and a view for each likely place, the likeliest first."""
        if end - start < 2:
            return
        at = np.arange(start + 1, end)[None]
        lefts, rights = np.array(_SIDES).T[:, :, None]
        first, last = np.maximum(at - lefts, start), np.minimum(at + rights, end)
        left, right = at - first, last - at
        across = self._sum(first, at, at, last) / (left * right)
        pairs = np.maximum(left * (left - 1) + right * (right - 1), 1)
        within = (self._sum(first, at, first, at) + self._sum(at, last, at, last)) / pairs
        contrast = (across - within) / (np.sqrt(np.abs(within) + 1) * (1 / left + 1 / right))
        best = contrast.reshape(-1, at.size)
        for n in np.argsort(-best.max(axis=0), kind="stable"):
            view, side = divmod(int(best[:, n].argmax()), len(_SIDES))
            if contrast[view, side, n] < _WORTH_TESTING:
                return
            yield int(first[side, n]), int(at[0, n]), int(last[side, n]), view

    def _sum(self, top: Integers, bottom: Integers, left: Integers, right: Integers) -> Floats:
        s = self._sums
        total: Floats = (
            s[:, bottom, right] - s[:, top, right] - s[:, bottom, left] + s[:, top, left]
        )
        return total

    @staticmethod
    def _is_clean(distances: Floats, at: int) -> bool:
        """Whether all runs before `at` lean further to the earlier side than any run after it.

        Nights that merely vary seldom do, however many items show their differences.
        """
        if min(at, len(distances) - at) < 2:
            return True
        is_early = np.arange(len(distances)) < at
        early = distances[:, :at].sum(axis=1) / (at - is_early)
        late = distances[:, at:].sum(axis=1) / (len(distances) - at - ~is_early)
        return bool((early - late)[:at].max() < (early - late)[at:].min())


def _distances(runs: Sequence[Draws]) -> Floats:
    """Count the items on which nearby runs differ, as views by runs by runs."""
    values = np.stack([run[:, :, 0] for run in runs], axis=1)
    for n, run in enumerate(runs):
        if run.shape[2] > 1:
            repeats = (~np.isnan(run[0])).sum(axis=1)
            values[0, n] = np.nansum(run[0], axis=1) / np.where(repeats, repeats, np.nan)
    distances = np.zeros((len(values), len(runs), len(runs)))
    for view, rows in enumerate(values):
        present = ~np.isnan(rows)
        size = present.sum(axis=1).max()
        for lag in range(1, min(2 * WINDOW, len(runs)) if size else 0):
            shared = present[lag:] & present[:-lag]
            if view:
                apart = np.count_nonzero((rows[lag:] != rows[:-lag]) & shared, axis=1)
            else:
                apart = np.abs(rows[lag:] - rows[:-lag]).sum(axis=1, where=shared)
            at = np.arange(len(runs) - lag)
            scaled = apart * size / np.maximum(np.count_nonzero(shared, axis=1), 1)
            distances[view, at, at + lag] = distances[view, at + lag, at] = scaled
    return distances
