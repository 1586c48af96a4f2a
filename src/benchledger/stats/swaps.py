"""Divides a series of runs into periods within which the model answered alike.

Distances between nearby runs are cheap, and propose where to divide. The test in `stats.drift`
then decides. This is binary segmentation (Scott and Knott, 1974).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchledger.stats.drift import Disagreement, Draws, measure_disagreement
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

WINDOW = 7
"""How many runs on each side of a place are compared."""
_SIDES = [(WINDOW, WINDOW), *((WINDOW, n) for n in (1, 2, 4)), *((n, WINDOW) for n in (1, 2, 4))]
_WORTH_TESTING = 1.25  # A contrast is about in units of its noise.


class Period(NamedTuple):
    runs: list[int]
    start: Disagreement | None
    """How its first runs differ from `reference`, the runs before. None for the first period."""
    reference: list[int]


def find_periods(runs: Sequence[Draws], clusters: Integers, level: float) -> list[Period]:
    """Divide the runs, oldest first, wherever a test at `level` finds drift.

    A single odd run is in no period, unless it is the first or the last. The periods on its two
    sides are one unless they differ.
    """
    kept = list(range(len(runs)))
    while True:
        series = _Series([runs[n] for n in kept], clusters, level)
        starts = dict(series.divide(0, len(kept)))
        bounds = [0, *sorted(starts), len(kept)]
        # Each period's start and end, after the start of the runs that it is held against.
        spans = [
            (max(a, b - WINDOW), b, c)
            for a, b, c in zip([0, *bounds], bounds, bounds[1:], strict=False)
        ]
        odd = {kept[start] for first, start, end in spans[1:] if series.is_odd(first, start, end)}
        if not odd:
            return [Period(kept[b:c], starts.get(b), kept[a:b]) for a, b, c in spans]
        kept = [n for n in kept if n not in odd]


class _Series:
    def __init__(self, runs: Sequence[Draws], clusters: Integers, level: float) -> None:
        self._runs, self._clusters, self._level = runs, clusters, level
        self._distances = _distances(runs)
        self._sums = np.pad(self._distances, [(0, 0), (1, 0), (1, 0)]).cumsum(1).cumsum(2)

    def divide(self, start: int, end: int) -> Iterator[tuple[int, Disagreement]]:
        """Yield the first run of each new period in this part of the series."""
        for first, at, last, view in self._proposals(start, end):
            if not self._is_clean(self._distances[view, first:last, first:last], at - first):
                continue
            before, after = self._runs[first:at], self._runs[at:last]
            # The test is symmetric, but it can judge a single run by the spread of the others.
            sides = (after, before) if len(before) < len(after) else (before, after)
            found = measure_disagreement(*sides, self._clusters)
            if found.is_drift(self._level):
                yield at, found
                yield from self.divide(start, at)
                yield from self.divide(at, end)
                return

    def is_odd(self, first: int, start: int, end: int) -> bool:
        """Whether a period's first run stands alone, as the next are more like those before it."""
        if end - start == 1:
            return end < len(self._runs)
        later = self._distances[:, start + 1 : min(start + WINDOW, end)]
        return bool(later[:, :, first:start].mean() < later[:, :, start].mean())

    def _proposals(self, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
        """Yield two neighbouring windows and a view for each likely place, the likeliest first."""
        if end - start < 2:
            return
        at = np.arange(start + 1, end)[None]
        lefts, rights = np.array(_SIDES).T[:, :, None]
        first, last = np.maximum(at - lefts, start), np.minimum(at + rights, end)
        left, right = at - first, last - at
        across = self._sum(first, at, at, last) / (left * right)
        pairs = left * (left - 1) + right * (right - 1)
        within = self._sum(first, at, first, at) + self._sum(at, last, at, last)
        excess = (across - within / np.maximum(pairs, 1)) * (pairs > 0)
        contrast = excess / (np.sqrt(across + 1) * (1 / left + 1 / right))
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
