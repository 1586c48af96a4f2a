"""Finds lasting steps in a series of nights, and tells them from noise and from single outliers.

`panels` gives each night's level and noise. Single nights that stand out are set aside, and
penalised least squares proposes the cuts. Each cut must then pass a t test, adjusted for the number
of nights searched. Last, the nights that were set aside at a cut are put on the side that they fit.

Nothing here is random. The error rate holds for one look at a series.
"""

from collections.abc import Collection, Iterator
from itertools import pairwise
from math import erfc, log, log1p, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats
from benchledger.stats.panels import Noise, Panel

_ALPHA = 0.03  # Below 5%, because outliers and cuts are chosen on the data that then test them.
_SHORTEST_STRETCH = 2
_SET_ASIDE_DEVIATIONS = 3.0
_OUTLIER_DEVIATIONS = 4.0
_BORROWED_NIGHTS = 10
_EXPECTED_BONUS = 4.0
_NEARER_BONUS = 2.0  # Below the bonus above, since an outlier's size says little about its side.
_CHANCE_CONTRAST = 2.0
_NEARBY_NIGHTS = 3


class Shift(NamedTuple):
    """A significant step between two nights."""

    before: int
    """The last night at the old level."""
    after: int
    """The first night at the new one."""
    delta: float
    p_value: float
    """The p-value, adjusted for all the nights at which a step was looked for."""


def find_shifts(panel: Panel, expected: Collection[int] = ()) -> tuple[list[Shift], list[int]]:
    """Return the significant steps and the outlying nights.

    A cut costs less at one of the `expected` nights, so a step whose night is in doubt goes there.
    """
    shifts: list[Shift] = []
    outliers: list[int] = []
    for rows in panel.connected_components():
        if len(rows) > _SHORTEST_STRETCH:
            series = _Series(panel, rows, list(expected))
            found = series.date_shifts(series.confirm_cuts(series.propose_cuts()))
            shifts += found
            outliers += series.outliers(found)
    return sorted(shifts), sorted(outliers)


class _Series:
    """The search for steps in one set of nights that are connected by shared items."""

    def __init__(self, panel: Panel, rows: Integers, expected: list[int]) -> None:
        self._panel, self._expected = panel, expected
        self._noise = noise = panel.noise(rows)
        self._levels = np.zeros(len(panel.sizes))
        self._levels[rows] = panel.levels(rows)
        self._variances = noise.items / panel.sizes + noise.common
        levels, deviations = self._levels[rows], np.sqrt(self._variances[rows])
        spikes = _find_spikes(levels, deviations)
        self._spikes = rows[spikes]
        self._rows = np.sort(
            rows[[*np.flatnonzero(~spikes), *_seconded(levels, deviations, spikes)]]
        )
        """The nights that are searched. One that a spike seconds is there twice."""

    def propose_cuts(self) -> list[int]:
        """Propose cuts by penalised least squares, with a lower penalty at the expected nights."""
        rows = self._rows
        is_expected = np.isin(np.arange(len(rows)), np.searchsorted(rows, self._expected))
        penalties = 2 * log(len(rows)) + 2 - _EXPECTED_BONUS * is_expected
        penalties[1:][rows[1:] == rows[:-1]] = np.inf
        return partition(self._levels[rows], 1 / self._variances[rows], penalties)

    def confirm_cuts(self, cuts: list[int]) -> list[Shift]:
        """Drop the weakest cut until all that are left are significant, and return their steps."""
        while cuts:
            stretches = np.split(self._rows, cuts)
            shifts = [self._test(stretches, n) for n in range(len(cuts))]
            weakest = max(range(len(cuts)), key=lambda n: shifts[n].p_value)
            if shifts[weakest].p_value <= _ALPHA:
                return shifts
            cuts = cuts[:weakest] + cuts[weakest + 1 :]
        return []

    def date_shifts(self, shifts: list[Shift]) -> list[Shift]:
        """Share out the nights that were set aside at each step between its two sides.

        The first night of a drop stands out if it is the worst, and is still its first night.
        """
        dated = []
        for shift, sides in zip(shifts, pairwise(self._stretches(shifts)), strict=True):
            between = self._spikes[(shift.before < self._spikes) & (self._spikes < shift.after)]
            nights = [shift.before, *between.tolist(), shift.after]
            # A cut gains what favours the new level in all the nights after it.
            gains = np.cumsum([0, *(self._favours_new(row, *sides) for row in between[::-1])])
            gains = gains + _EXPECTED_BONUS * np.isin(nights[:0:-1], self._expected)
            first = len(nights) - 1 - int(gains.argmax())
            dated.append(shift._replace(before=nights[first - 1], after=nights[first]))
        return dated

    def outliers(self, shifts: list[Shift]) -> Iterator[int]:
        """Yield those of the nights set aside that are far from the level of their stretch.

        The first night of a step must also be farther from it than the step is large.
        """
        starts, stretches = [shift.after for shift in shifts], self._stretches(shifts)
        levels = [np.median(self._levels[rows]) for rows in stretches]
        for row in self._spikes:
            n = np.searchsorted(starts, row, side="right")
            step = abs(levels[n] - levels[n - 1]) if row in starts else 0
            limit = max(_OUTLIER_DEVIATIONS * sqrt(self._variances[row]), step)
            if abs(self._levels[row] - levels[n]) > limit:
                yield int(row)

    def _stretches(self, shifts: list[Shift]) -> list[Integers]:
        return np.split(self._rows, np.searchsorted(self._rows, [each.after for each in shifts]))

    def _favours_new(self, row: int, before: Integers, after: Integers) -> float:
        """How much better a night that was set aside fits after a step than before it, in squares.

        Its level says little if it is far from both. Which items it got right may still say much.
        """
        old, new = (
            (self._levels[row] - np.median(self._levels[rows])) ** 2 / self._variances[row]
            for rows in (before, after)
        )
        most = _SET_ASIDE_DEVIATIONS**2
        by_level = min(old, most) - min(new, most) + _NEARER_BONUS * np.sign(old - new)
        by_items = self._contrast(before, after) * self._panel.resemblance(row, before, after)
        return float(by_level + by_items)

    def _contrast(self, before: Integers, after: Integers) -> float:
        """How far the items tell the two sides apart, tried on the nearest night of each.

        It is 0 where all items moved alike, so that a resemblance would be mere chance.
        """
        before, after = np.unique(before), np.unique(after)
        if min(len(before), len(after)) < _SHORTEST_STRETCH:
            return 0.0
        old, new = (
            self._panel.resemblance(row, before[:-1], after[1:]) for row in (before[-1], after[0])
        )
        return max(new - old - _CHANCE_CONTRAST, 0.0)

    def _test(self, stretches: list[Integers], n: int) -> Shift:
        """Test the step between stretch `n` and the next, by a t test on their shared items."""
        before, after = stretches[n : n + 2]
        nights = int(before[-1]), int(after[0])
        if self._rests_on_one_night(before, after):
            return Shift(*nights, 0.0, np.inf)
        # A step's worst night must not make the return to its lasting level a step of its own.
        if n and self._overshoots(stretches[n - 1], before, after):
            before = before[1:]
        if stretches[n + 2 :] and self._overshoots(stretches[n + 2], after[::-1], before):
            after = after[:-1]
        if (step := self._panel.step(before, after, self._noise)) is None:
            return Shift(*nights, 0.0, np.inf)
        others = [self._levels[rows] for rows in stretches[:n] + stretches[n + 2 :]]
        variance, freedom = _pooled_variance(
            step.squares, len(before) + len(after) - 2, others, self._noise
        )
        p_value = student_p(step.delta * sqrt(step.information / variance), freedom)
        comparisons = len(self._rows) - 2 * _SHORTEST_STRETCH + 1
        return Shift(*nights, self._panel.change(*stretches[n : n + 2]), p_value * comparisons)

    def _overshoots(self, start: Integers, nights: Integers, end: Integers) -> bool:
        """Whether the first of `nights` is farthest from `start`, and `end` under half way back."""
        levels, origin = self._levels[nights], self._levels[start].mean()
        way = levels.mean() - origin
        is_partial = 0 < way * (levels.mean() - self._levels[end].mean()) < way**2 / 2
        return bool(is_partial and (way * levels).argmax() == 0)

    def _rests_on_one_night(self, before: Integers, after: Integers) -> bool:
        """Whether leaving out the one night that favours the step most would halve it."""
        low, high = sorted((np.sort(self._levels[rows]) for rows in (before, after)), key=np.mean)
        least = min(high[:-1].mean() - low.mean(), high.mean() - low[1:].mean())
        return bool(least < (high.mean() - low.mean()) / 2)


def partition(values: Floats, weights: Floats, penalties: Floats) -> list[int]:
    """Find the cuts that minimise the weighted squares plus the cuts' penalties.

    This is optimal partitioning (Jackson and others, 2005).
    """
    mass, sums = (np.concatenate([[0], np.cumsum(each)]) for each in (weights, weights * values))
    costs = np.full(len(mass), np.inf)
    costs[0] = 0
    starts = np.zeros(len(mass), dtype=int)
    for end in range(_SHORTEST_STRETCH, len(mass)):
        early = slice(end - _SHORTEST_STRETCH + 1)
        options = costs[early] - (sums[end] - sums[early]) ** 2 / (mass[end] - mass[early])
        options[1:] += penalties[early][1:]
        starts[end], costs[end] = options.argmin(), options.min()
    cuts = [len(values)]
    while start := int(starts[cuts[0]]):
        cuts.insert(0, start)
    return cuts[:-1]


def student_p(t: float, freedom: int) -> float:
    """The two-sided p-value of Student's t, by Wallace's (1959) approximation, which errs high.

    Loading SciPy for the exact value would add a fifth of a second to a trend.
    """
    z = sqrt(freedom * log1p(t * t / freedom)) * (8 * freedom + 1) / (8 * freedom + 3)
    return erfc(z / sqrt(2))


def _find_spikes(levels: Floats, deviations: Floats) -> NDArray[np.bool_]:
    """Mark the nights that are far above or far below both of their neighbours.

    The first and the last night are compared with the two nearest nights, if those agree.
    """
    padded = np.concatenate([levels[2:3], levels, levels[-3:-2]])
    usual = np.median([padded[:-2], levels, padded[2:]], axis=0)
    spikes = np.abs(levels - usual) > _SET_ASIDE_DEVIATIONS * deviations
    for end, near, far in ((0, 1, 2), (-1, -2, -3)):
        continues = (levels[end] - levels[near]) * (levels[near] - levels[far]) > 0
        if continues and abs(levels[near] - levels[far]) > _OUTLIER_DEVIATIONS * deviations[near]:
            spikes[end] = False
    return spikes


def _seconded(levels: Floats, deviations: Floats, spikes: NDArray[np.bool_]) -> Iterator[int]:
    """Yield each night that is far from those around it, beside a spike that goes even farther.

    The two are a step that lasts two nights, which would be lost with the spike set aside.
    """
    kept = np.flatnonzero(~spikes)
    for n, night in enumerate(kept):
        sides = kept[max(n - _NEARBY_NIGHTS, 0) : n], kept[n + 1 : n + 1 + _NEARBY_NIGHTS]
        beside = [m for m in (night - 1, night + 1) if 0 <= m < len(levels) and spikes[m]]
        for spike in beside:
            direction = np.sign(levels[spike] - levels[night])
            gaps = [direction * (levels[night] - np.median(levels[s])) for s in sides if len(s)]
            if min(gaps, default=0) > _OUTLIER_DEVIATIONS * deviations[night]:
                yield int(night)
                break


def _pooled_variance(
    squares: float, freedom: int, others: list[Floats], noise: Noise
) -> tuple[float, int]:
    """Estimate a night's variance and its degrees of freedom, borrowing from the other stretches.

    The noise of the items counts as one more night, and is the least that the variance can be.
    """
    elsewhere = sum(len(levels) - 1 for levels in others)
    borrowed = min(elsewhere, _BORROWED_NIGHTS)
    if borrowed:
        squares += borrowed * sum(len(each) * float(each.var()) for each in others) / elsewhere
    freedom += borrowed + 1
    return max(noise.items, (squares + noise.items) / freedom), freedom
