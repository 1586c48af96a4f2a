"""Finds lasting steps in a series of nights, and tells them from noise and from single outliers."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from math import erfc, log, log1p, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchledger.stats.linking import Integers, ItemScores
from benchledger.stats.means import Floats

_MEDIAN_OF_SQUARES = 0.4549  # of a standard normal variable
_LARGEST_SQUARE = 12


class Noise(NamedTuple):
    """Variances of the level of a night of the usual size."""

    items: float
    """From answers that vary each on their own."""
    common: float
    """What nights differ by beyond that."""


class LevelStep(NamedTuple):
    delta: float
    """Items count by how many nights they have on each side, which suits a test."""
    information: float
    """The variance of a night's level, over that of `delta`."""
    squares: float
    """What the step leaves unexplained."""


class Panel:
    """Nights by items. A cell's weight is its item's times its night's repeats, or 0 if empty."""

    def __init__(self, nights: Sequence[ItemScores], repeats: Sequence[float]) -> None:
        items = np.unique(np.concatenate([night.items for night in nights]))
        self._scores = np.zeros((len(nights), len(items)))
        self._weights = np.zeros_like(self._scores)
        clusters = np.zeros_like(items)
        for row, night in enumerate(nights):
            columns = np.searchsorted(items, night.items)
            self._scores[row, columns] = night.scores
            self._weights[row, columns] = repeats[row] * night.weights / night.weights.mean()
            clusters[columns] = night.clusters
        self._clusters = np.unique(clusters, return_inverse=True)[1]
        self._weights /= np.median(self._weights.sum(axis=1))
        self.sizes: Floats = self._weights.sum(axis=1)
        """How much each night holds. The usual night has 1."""

    def connected(self) -> Iterator[Integers]:
        """The sets of nights that shared items tie together."""
        present = self._weights > 0
        left = np.ones(len(present), dtype=bool)
        while left.any():
            reached = np.arange(len(left)) == left.argmax()
            while ((wider := present[:, present[reached].any(axis=0)].any(axis=1)) > reached).any():
                reached = wider
            left &= ~reached
            yield np.flatnonzero(reached)

    def noise(self, rows: Integers) -> Noise:
        """From successive nights, in a way that a few changes and outliers do not move."""
        pairs = [each for pair in pairwise(rows) if (each := self._difference(*pair))]
        squares, items, least = np.transpose(pairs or [(0.0, 1.0, 1.0)])
        within = float(max(np.median(items), np.median(least)))
        # The median alone is too unsteady, so it only says which squares are too large for noise.
        total = max(within, np.median(squares) / _MEDIAN_OF_SQUARES)
        for _ in range(3):
            total = max(total, squares[squares <= _LARGEST_SQUARE * total].mean())
        return Noise(within, float(total) - within)

    def levels(self, rows: Integers) -> Floats:
        """By weighted least squares, and around zero."""
        _, directions, coordinates = self._solve(rows)
        return directions @ coordinates

    def step(self, before: Integers, after: Integers, noise: Noise) -> LevelStep | None:
        """Generalised least squares on these nights alone. None if the sides share no item."""
        strengths, directions, coordinates = self._solve(np.concatenate([before, after]))
        common = noise.common / sum(noise)
        precisions = 1 / ((1 - common) / strengths + common)
        shape = directions[len(before) :].sum(axis=0)
        information = float(precisions @ shape**2)
        if information < 1e-9:
            return None
        delta = float(precisions @ (shape * coordinates)) / information
        return LevelStep(delta, information, float(precisions @ (coordinates - delta * shape) ** 2))

    def change(self, before: Integers, after: Integers) -> float:
        """The weighted mean change of the items that both sets of nights have."""
        shared = self._weights[before].any(axis=0) & self._weights[after].any(axis=0)
        old, new = (
            np.average(self._scores[rows][:, shared], 0, self._weights[rows][:, shared])
            for rows in (before, after)
        )
        weights = self._weights[after][:, shared]
        return float(np.average(new - old, weights=weights.sum(axis=0) / (weights > 0).sum(axis=0)))

    def _solve(self, rows: Integers) -> tuple[Floats, Floats, Floats]:
        """The independent contrasts of nights: how well each is known, what it is, its value."""
        weights, scores = self._weights[rows], self._scores[rows]
        shares = weights / np.maximum(weights.sum(axis=0), 1e-300)
        totals = (weights * (scores - (shares * scores).sum(axis=0))).sum(axis=1)
        strengths, directions = np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights @ shares.T)
        known = strengths > 1e-9
        strengths, directions = strengths[known], directions[:, known]
        return strengths, directions, totals @ directions / strengths

    def _difference(self, one: int, other: int) -> tuple[float, float, float] | None:
        """For a usual night: the squared change, its expectation from items, and a floor."""
        both = (self._weights[one] > 0) & (self._weights[other] > 0)
        if not both.any():
            return None
        old, new = self._weights[one, both], self._weights[other, both]
        differences = self._scores[other, both] - self._scores[one, both]
        shares = new / new.sum()
        delta = shares @ differences
        pulls = np.bincount(self._clusters[both], shares * (differences - delta))
        spread = 1 / old.sum() + 1 / new.sum()
        # Nights that agree exactly still might not have: allow one cluster to flip between two.
        flip = (np.bincount(self._clusters[both], shares) ** 2).sum() ** 2
        return delta**2 / spread, pulls @ pulls / spread, flip / spread


_ALPHA = 0.03  # Below 5%, because outliers and cuts are chosen on the data that then test them.
_SHORTEST = 2
_STANDS_OUT = 3.0  # standard deviations
_IS_OUTLIER = 4.0
_BORROWED_NIGHTS = 10
_EXPECTED_BONUS = 4.0


class Shift(NamedTuple):
    before: int
    """The last night at the old level."""
    after: int
    """The first night at the new one."""
    delta: float
    p_value: float
    """Adjusted for all the nights at which a step was looked for."""


def find_shifts(panel: Panel, expected: Collection[int] = ()) -> tuple[list[Shift], list[int]]:
    """The steps and the outlying nights. A step near one of the `expected` nights is put on it."""
    shifts: list[Shift] = []
    outliers: list[int] = []
    for rows in panel.connected():
        if len(rows) > _SHORTEST:
            series = _Series(panel, rows)
            found = series.confirmed(series.proposed(expected))
            shifts += found
            outliers += series.outliers(found)
    return sorted(shifts), sorted(outliers)


class _Series:
    """Nights that are tied together by shared items."""

    def __init__(self, panel: Panel, rows: Integers) -> None:
        self._panel = panel
        self._noise = noise = panel.noise(rows)
        self._levels = np.zeros(len(panel.sizes))
        self._levels[rows] = panel.levels(rows)
        self._variances = noise.items / panel.sizes + noise.common
        lone = _stand_alone(self._levels[rows], np.sqrt(self._variances[rows]))
        self._rows, self._lone = rows[~lone], rows[lone]

    def proposed(self, expected: Collection[int]) -> list[int]:
        rows = self._rows
        penalties = 2 * log(len(rows)) + 2 - _EXPECTED_BONUS * np.isin(rows, list(expected))
        return partition(self._levels[rows], 1 / self._variances[rows], penalties)

    def confirmed(self, cuts: list[int]) -> list[Shift]:
        """Drops the weakest cut until each one left is significant."""
        while cuts:
            stretches = np.split(self._rows, cuts)
            shifts = [self._test(stretches, n) for n in range(len(cuts))]
            weakest = max(range(len(cuts)), key=lambda n: shifts[n].p_value)
            if shifts[weakest].p_value <= _ALPHA:
                return shifts
            cuts = cuts[:weakest] + cuts[weakest + 1 :]
        return []

    def outliers(self, shifts: list[Shift]) -> Iterator[int]:
        starts = [shift.after for shift in shifts]
        stretches = np.split(self._rows, np.searchsorted(self._rows, starts))
        for row in self._lone:
            usual = np.median(self._levels[stretches[np.searchsorted(starts, row)]])
            if abs(self._levels[row] - usual) > _IS_OUTLIER * sqrt(self._variances[row]):
                yield int(row)

    def _test(self, stretches: list[Integers], n: int) -> Shift:
        """A t test between two neighbouring stretches, on the items that they share."""
        before, after = stretches[n : n + 2]
        nights = int(before[-1]), int(after[0])
        step = self._panel.step(before, after, self._noise)
        if step is None or self._rests_on_one_night(before, after):
            return Shift(*nights, 0.0, np.inf)
        others = [self._levels[rows] for rows in stretches[:n] + stretches[n + 2 :]]
        variance, freedom = _pooled(step.squares, len(before) + len(after) - 2, others, self._noise)
        p_value = student_p(step.delta * sqrt(step.information / variance), freedom)
        looks = len(self._rows) - 2 * _SHORTEST + 1
        return Shift(*nights, self._panel.change(before, after), p_value * looks)

    def _rests_on_one_night(self, before: Integers, after: Integers) -> bool:
        """Whether half of the step goes with the one night that favours it most."""
        low, high = sorted((np.sort(self._levels[rows]) for rows in (before, after)), key=np.mean)
        least = min(high[:-1].mean() - low.mean(), high.mean() - low[1:].mean())
        return bool(least < (high.mean() - low.mean()) / 2)


def partition(values: Floats, weights: Floats, penalties: Floats) -> list[int]:
    """The cuts with the least weighted squares plus penalties (Jackson and others, 2005)."""
    mass, sums = (np.concatenate([[0], np.cumsum(each)]) for each in (weights, weights * values))
    costs = np.full(len(mass), np.inf)
    costs[0] = 0
    starts = np.zeros(len(mass), dtype=int)
    for end in range(_SHORTEST, len(mass)):
        early = slice(end - _SHORTEST + 1)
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


def _stand_alone(levels: Floats, deviations: Floats) -> NDArray[np.bool_]:
    """Nights far above or below both neighbours. At either end, two that agree stand in."""
    padded = np.concatenate([levels[2:3], levels, levels[-3:-2]])
    usual = np.median([padded[:-2], levels, padded[2:]], axis=0)
    lone = np.abs(levels - usual) > _STANDS_OUT * deviations
    for end, near, far in ((0, 1, 2), (-1, -2, -3)):
        continues = (levels[end] - levels[near]) * (levels[near] - levels[far]) > 0
        if continues and abs(levels[near] - levels[far]) > _IS_OUTLIER * deviations[near]:
            lone[end] = False
    return lone


def _pooled(squares: float, freedom: int, others: list[Floats], noise: Noise) -> tuple[float, int]:
    """A night's variance and its degrees of freedom, helped by the rest of the series.

    The noise of the items counts as one more night, and is the least that the variance can be.
    """
    elsewhere = sum(len(levels) - 1 for levels in others)
    borrowed = min(elsewhere, _BORROWED_NIGHTS)
    if borrowed:
        squares += borrowed * sum(len(each) * float(each.var()) for each in others) / elsewhere
    freedom += borrowed + 1
    return max(noise.items, (squares + noise.items) / freedom), freedom
