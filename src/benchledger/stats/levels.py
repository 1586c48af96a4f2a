"""Each night's level with the difficulty of its items taken out: score = item + night + noise."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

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
