"""Models a series of nights as levels with noise, for the search in `change_points`.

Each score is its item's difficulty plus its night's level, which takes differences between items
out of the noise, and a revised benchmark out of the levels. The noise is measured on successive
nights.

A figure that a night has only as a whole, such as its p95 latency, is a `FigurePanel`. So are
daily samples of traffic, which have no items in common.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from math import log
from typing import NamedTuple

import numpy as np

from benchledger.stats.linking import Integers, ItemScores
from benchledger.stats.means import Floats

_MEDIAN_OF_SQUARES = 0.4549  # of a standard normal variable
_LARGEST_SQUARE = 12
_ERROR_THAT_VARIES = 1 / 3
_FEWEST_FOR_PATTERN = 10
_LEAST_CORRELATION, _MOST_CORRELATION = 0.5, 0.8


class Noise(NamedTuple):
    """The two parts of the variance of a night's level, for a night of the usual size."""

    items: float
    """The variance that comes from answers varying independently."""
    common: float
    """The further variance from whatever moves a whole night."""


class LevelStep(NamedTuple):
    """The fit of one step between two sets of nights."""

    delta: float
    """The size of the step, with items weighted by their nights on each side, as suits a test."""
    information: float
    """The variance of a night's level, divided by that of `delta`."""
    squares: float
    """The residual sum of squares."""


class Panel:
    """A table of scores, nights by items, from which the nights' levels are estimated.

    A cell's weight is its item's weight times its night's repeats, or 0 if it is empty.
    """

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
        """Each night's total weight, relative to the median night's."""

    def connected_components(self) -> Iterator[Integers]:
        """Yield each set of nights that are connected by shared items, as row numbers."""
        present = self._weights > 0
        left = np.ones(len(present), dtype=bool)
        while left.any():
            reached = np.arange(len(left)) == left.argmax()
            while ((wider := present[:, present[reached].any(axis=0)].any(axis=1)) > reached).any():
                reached = wider
            left &= ~reached
            yield np.flatnonzero(reached)

    def noise(self, rows: Integers) -> Noise:
        """Estimate the noise from successive nights, robustly against a few steps and outliers."""
        pairs = [each for pair in pairwise(rows) if (each := self._difference(*pair))]
        squares, items, least = np.transpose(pairs or [(0.0, 1.0, 1.0)])
        within = float(max(np.median(items), np.median(least)))
        # The median alone is too unsteady, so it only says which squares are too large for noise.
        total = max(within, np.median(squares) / _MEDIAN_OF_SQUARES)
        for _ in range(3):
            total = max(total, squares[squares <= _LARGEST_SQUARE * total].mean())
        return Noise(within, float(total) - within)

    def levels(self, rows: Integers) -> Floats:
        """Estimate the nights' levels by weighted least squares, centred on zero."""
        _, directions, coordinates = self._solve(rows)
        return directions @ coordinates

    def step(self, before: Integers, after: Integers, noise: Noise) -> LevelStep | None:
        """Fit a step between two sets of nights, by generalised least squares on them alone.

        Returns None if the two sides share no item.
        """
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

    def resemblance(self, row: int, before: Integers, after: Integers) -> float:
        """Whether a night's pattern of scores is that of `after` (above 0) or that of `before`.

        It is the t statistic of the items' changes, in a regression of the night's scores on them
        and on the items' means. So the night's own level does not count. It is 0 with few items.
        """
        # The side with more nights would have the less noisy means, and so fit better.
        nights = min(len(before), len(after))
        sides = before[-nights:], after[:nights]
        shared = np.all([self._weights[rows].any(axis=0) for rows in (*sides, [row])], axis=0)
        if len(np.unique(self._clusters[shared])) < _FEWEST_FOR_PATTERN:
            return 0.0
        old, new = (
            np.average(self._scores[rows][:, shared], 0, self._weights[rows][:, shared])
            for rows in sides
        )
        controls = np.column_stack([np.ones(len(old)), old + new])
        both = np.column_stack([self._scores[row, shared], new - old])
        scores, changes = (both - controls @ np.linalg.lstsq(controls, both)[0]).T
        influences = np.bincount(self._clusters[shared], scores * changes)
        return float(influences.sum() / max(np.linalg.norm(influences), 1e-9))

    def _solve(self, rows: Integers) -> tuple[Floats, Floats, Floats]:
        """Decompose the nights' levels into independent contrasts.

        Returns each contrast's precision, its direction over the nights, and its estimated value.
        """
        weights, scores = self._weights[rows], self._scores[rows]
        shares = weights / np.maximum(weights.sum(axis=0), 1e-300)
        totals = (weights * (scores - (shares * scores).sum(axis=0))).sum(axis=1)
        strengths, directions = np.linalg.eigh(np.diag(weights.sum(axis=1)) - weights @ shares.T)
        known = strengths > 1e-9
        strengths, directions = strengths[known], directions[:, known]
        return strengths, directions, totals @ directions / strengths

    def _difference(self, one: int, other: int) -> tuple[float, float, float] | None:
        """Compare two nights, or return None if they share no item.

        Returns the squared change, the part of it that item noise would explain, and a floor for
        that part, all scaled to a night of the usual size.
        """
        both = (self._weights[one] > 0) & (self._weights[other] > 0)
        if not both.any():
            return None
        old, new = self._weights[one, both], self._weights[other, both]
        differences = self._scores[other, both] - self._scores[one, both]
        shares = new / new.sum()
        delta = shares @ differences
        influences = np.bincount(self._clusters[both], shares * (differences - delta))
        spread = 1 / old.sum() + 1 / new.sum()
        # Two nights may agree exactly by luck, so the floor allows for one cluster that flips.
        flip = (np.bincount(self._clusters[both], shares) ** 2).sum() ** 2
        return delta**2 / spread, influences @ influences / spread, flip / spread


class NightFigure(NamedTuple):
    """One night's figure, such as its macro F1 or its cost per answer."""

    value: float
    error: float
    """Its standard error over items, or 0 if that is unknown."""
    items: int
    setting: Hashable
    """Nights are compared only with those of an equal setting."""
    is_sample: bool = False
    """Whether its items are drawn anew each night, so that all of its error is noise."""


class FigurePanel(Panel):
    """A panel of one share a night, whose noise is measured between nights.

    Most of a figure's standard error comes from the choice of items, which is the same each night.
    So a part of it, or one item's worth, is only a floor for nights that agree by luck.

    Samples have all of their error, and count in inverse proportion to its square. The figures of
    one panel are all samples, or none is.
    """

    def __init__(self, figures: Sequence[NightFigure]) -> None:
        self._values = np.array([each.value for each in figures])
        are_samples, items = figures[0].is_sample, np.array([each.items for each in figures])
        errors = np.array([f.error for f in figures]) * (1 if are_samples else _ERROR_THAT_VARIES)
        self._scaled, self._floors = self._scale(errors, items)
        numbers: dict[Hashable, int] = {}
        columns = np.array([[numbers.setdefault(each.setting, len(numbers))] for each in figures])
        for number in range(len(numbers) * are_samples):
            # A small day with no failure has too small an error, and would count for too much.
            rows = columns[:, 0] == number
            usual = np.average(self._floors[rows] ** 2 * items[rows], weights=items[rows])
            self._floors[rows] = np.maximum(self._floors[rows], np.sqrt(usual / items[rows]))
        nights = [
            ItemScores(column, np.array([value]), np.ones(1), column)
            for column, value in zip(columns, self._scaled, strict=True)
        ]
        super().__init__(nights, list(self._floors**-2) if are_samples else [1] * len(nights))

    def change(self, before: Integers, after: Integers) -> float:
        old, new = (np.average(self._values[n], weights=self.sizes[n]) for n in (before, after))
        return float(new - old)

    def _scale(self, errors: Floats, items: Integers) -> tuple[Floats, Floats]:
        """Return the values on the scale that is searched, and each one's least deviation."""
        return self._values, np.maximum(errors, 1 / items)

    def _difference(self, one: int, other: int) -> tuple[float, float, float]:
        spread = 1 / self.sizes[one] + 1 / self.sizes[other]
        floor = float(np.sum(self._floors[[one, other]] ** 2) / spread)
        return (self._scaled[other] - self._scaled[one]) ** 2 / spread, floor, floor


class AmountPanel(FigurePanel):
    """A panel of one amount a night, such as a cost, whose noise is in proportion to it.

    It is searched on a logarithmic scale, after adding `negligible`. Steps under 10% do not count.
    """

    _least_noise, _least_ratio = 0.02, 1.1

    def __init__(self, figures: Sequence[NightFigure], negligible: float = 0) -> None:
        # Zero has no logarithm.
        self._offset = negligible or max(each.value for each in figures) / 1000 or 1
        super().__init__(figures)

    def step(self, before: Integers, after: Integers, noise: Noise) -> LevelStep | None:
        step = super().step(before, after, noise)
        return step if step and abs(step.delta) >= log(self._least_ratio) else None

    def _scale(self, errors: Floats, items: Integers) -> tuple[Floats, Floats]:
        amounts = self._values + self._offset
        return np.log(amounts), np.maximum(errors / amounts, self._least_noise)


class LatencyPanel(AmountPanel):
    """A panel of one time a night. A provider's load moves all answers, and lasts for days.

    So a step counts for less where the nights around it are correlated, by the effective sample
    size of a first-order autoregression. A few nights cannot show that they are not, so some
    correlation is always assumed. Steps under 25% do not count.
    """

    _least_noise, _least_ratio = 0.05, 1.25

    def step(self, before: Integers, after: Integers, noise: Noise) -> LevelStep | None:
        if (step := super().step(before, after, noise)) is None:
            return None
        residuals = [self._scaled[rows] - self._scaled[rows].mean() for rows in (before, after)]
        observed = sum(each[1:] @ each[:-1] for each in residuals) / max(step.squares, 1e-12)
        # Fitting two levels, at a cut that was chosen to fit, hides some of the correlation.
        hidden = 3 * (1 + 3 * max(observed, 0)) / (len(before) + len(after))
        correlation = min(max(observed + hidden, _LEAST_CORRELATION), _MOST_CORRELATION)
        return step._replace(information=step.information * (1 - correlation) / (1 + correlation))
