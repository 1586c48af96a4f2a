"""A pool of scored items, and samples of it that stand for the whole."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

_WEIGHT_RANGE = 2.0
"""No weight is further than this factor from the mean, so that no item dominates."""
_CLUSTER_ROUNDS = 6
_TINY = 1e-12


class Subset(NamedTuple):
    items: Integers
    """Columns of the pool."""
    weights: Floats

    def settled(self) -> "Subset":
        """In the pool's order, with weights that average 1 and are the same on any machine."""
        order = np.argsort(self.items)
        weights = (self.weights / self.weights.mean())[order]
        return Subset(self.items[order], np.array([float(f"{each:.4g}") for each in weights]))


@dataclass(frozen=True)
class Pool:
    """Models by items. A model's target is its mean score, with `shares` as weights."""

    scores: Floats
    """From 0 to 1, and NaN for none."""
    shares: Floats
    strata: Integers
    """Items that a sample should spread over, such as those of one benchmark, have one number."""
    eligible: NDArray[np.bool_]
    stands_for: Floats | None = None
    """The share of the whole that each candidate represents, where the pool was thinned."""

    def of_models(self, rows: Integers) -> "Pool":
        return replace(self, scores=self.scores[rows])

    @cached_property
    def candidates(self) -> Integers:
        return np.flatnonzero(self.eligible)

    @property
    def masses(self) -> Floats:
        return self.shares if self.stands_for is None else self.stands_for

    @cached_property
    def targets(self) -> Floats:
        return observed_means(self.scores, self.shares)

    @cached_property
    def filled(self) -> Floats:
        """A missing score is the item's mean, moved by as much as the model is above the others."""
        seen = ~np.isnan(self.scores)
        overall = self.targets.mean()
        means = (np.nansum(self.scores, axis=0) + _TINY * overall) / (seen.sum(axis=0) + _TINY)
        guess = np.clip(means + (self.targets - overall)[:, None], 0, 1)
        return np.where(seen, self.scores, guess)


Method = Callable[[Pool, int, Generator], Subset]


def observed_means(scores: Floats, weights: Floats) -> Floats:
    """Each model's weighted mean over the items that it has, as in a run. NaN if it has none."""
    totals = ~np.isnan(scores) @ weights
    means: Floats = np.nan_to_num(scores) @ weights / np.where(totals > 0, totals, np.nan)
    return means


def at_random(pool: Pool, size: int, random: Generator) -> Subset:
    items = random.choice(pool.candidates, size, replace=False)
    return Subset(items, pool.shares[items])


def stratified(pool: Pool, size: int, random: Generator) -> Subset:
    """A systematic sample along the strata and, within each, the items' difficulty (Madow 1949)."""
    items = random.permutation(pool.candidates)
    items = items[np.lexsort((pool.filled.mean(axis=0)[items], pool.strata[items]))]
    chances = _inclusion(pool.masses[items], size)
    edges = np.cumsum(chances)
    taken = np.searchsorted(edges, (random.random() + np.arange(size)) * edges[-1] / size)
    return Subset(items[taken], (pool.masses[items] / chances)[taken])


def anchors(pool: Pool, size: int, random: Generator) -> Subset:
    """k-means on the items' scores. The item nearest each centre stands for its cluster."""
    items = pool.candidates
    points, shares = pool.filled[:, items].T, pool.masses[items]
    centres = pool.filled[:, stratified(pool, size, random).items].T
    for _ in range(_CLUSTER_ROUNDS):
        distances = (centres**2).sum(axis=1) - 2 * points @ centres.T
        clusters = distances.argmin(axis=1)
        masses = np.bincount(clusters, shares, size).astype(float)
        sums = np.column_stack([np.bincount(clusters, shares * row, size) for row in points.T])
        centres = np.where(masses[:, None] > 0, sums / (masses[:, None] + _TINY), centres)
    distances = (points**2).sum(axis=1) - 2 * centres @ points.T
    nearest = np.empty(size, dtype=np.int64)
    for cluster in np.argsort(-masses):
        nearest[cluster] = distances[cluster].argmin()
        distances[:, nearest[cluster]] = np.inf
    return Subset(items[nearest], clip_weights(masses))


def _inclusion(shares: Floats, size: int) -> Floats:
    """Chances in proportion to the shares that sum to `size`, of which none is above 1."""
    certain = np.zeros(len(shares), dtype=bool)
    while not certain.all():
        chances = np.where(certain, 1, shares * (size - certain.sum()) / shares[~certain].sum())
        if (chances <= 1).all():
            return chances
        certain |= chances > 1
    return np.ones(len(shares))


def clip_weights(weights: Floats) -> Floats:
    positive = np.maximum(weights, _TINY)
    within: Floats = np.clip(positive / positive.mean(), 1 / _WEIGHT_RANGE, _WEIGHT_RANGE)
    return within
