"""The ways to choose a subset of scored items: at random, by strata, by anchors and by IRT.

The items whose weighted score is least likely to put two neighbouring models in the wrong order.

Around some level of ability, a subset's score rises with the target at a slope, and scatters about
that line. The chance of swapping two models grows with scatter over slope. The subset is chosen to
make it small at several levels, which lie where the models do.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchledger.stats.item_response import PredictiveCurves
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

_WEIGHT_RANGE = 2.0
"""No weight is further than this factor from the mean, so that no item dominates."""
_CLUSTER_ROUNDS = 6
_MIN_WEIGHT = 1e-12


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
        means = (np.nansum(self.scores, axis=0) + _MIN_WEIGHT * overall) / (
            seen.sum(axis=0) + _MIN_WEIGHT
        )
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
        centres = np.where(masses[:, None] > 0, sums / (masses[:, None] + _MIN_WEIGHT), centres)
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
    positive = np.maximum(weights, _MIN_WEIGHT)
    within: Floats = np.clip(positive / positive.mean(), 1 / _WEIGHT_RANGE, _WEIGHT_RANGE)
    return within


_LEVELS = 7
_STEP, _BANDWIDTH = 0.25, 0.5
"""In standard deviations of ability."""
_CURVE_COUNTS_AS = 20
"""So many models: a curve's say against what the models near a level really scored."""
_TRUST = 0.35
"""How much is believed of a pattern among the residuals that is no stronger than chance makes."""
_MOST_STEPS = 50
_WEIGHT_ROUNDS = 6
_MIN_DIVISOR = 1e-9


def item_response(pool: Pool, size: int, _: Generator) -> Subset:
    """Forward selection, a second pass that may replace each item, then descent on the weights."""
    levels = _Levels.of(pool)
    taken = np.empty(0, dtype=np.int64)
    for part in 2 * np.array_split(np.arange(size), min(size, _MOST_STEPS)):
        if len(taken) == size:
            taken = taken[len(part) :]
        risks = levels.risks_with_each(taken)
        risks[taken] = np.inf
        taken = np.append(taken, np.argsort(risks, kind="stable")[: len(part)])
    return Subset(pool.candidates[taken], levels.weights(taken))


@dataclass(frozen=True)
class _Levels:
    """Arrays are levels by candidates, but for `patterns`."""

    slopes: Floats
    """Of an item's expected score against the target, which is in standard deviations."""
    scatter: Floats
    """The standard deviation of its score about what is expected."""
    patterns: Floats
    """The items' correlation beyond ability, as skills and families make it, is P.T @ P."""
    own: Floats
    """The variance that no pattern explains."""
    in_target: Floats
    """How much of that is in the target too, and so no error. It counts in a large subset."""

    @classmethod
    def of(cls, pool: Pool) -> Self:
        ability = _ability(pool.targets)
        scores = pool.filled[:, pool.candidates]
        masses = pool.masses[pool.candidates] / pool.masses[pool.candidates].sum()
        curves = PredictiveCurves(scores, ability)
        fitted = curves.at(ability)
        residuals = scores - fitted

        def smoothed(at: Floats, observed: Floats, assumed: Floats | float) -> Floats:
            near = np.exp(-(((at[:, None] - ability) / _BANDWIDTH) ** 2) / 2)
            total = near.sum(axis=1, keepdims=True) + _CURVE_COUNTS_AS
            blend: Floats = (near @ observed + _CURVE_COUNTS_AS * assumed) / total
            return blend

        levels = np.quantile(ability, (np.arange(_LEVELS) + 0.5) / _LEVELS)
        low, high = (
            curves.at(at) + smoothed(at, residuals, 0) for at in (levels - _STEP, levels + _STEP)
        )
        slopes = (high - low) / np.maximum((high - low) @ masses, _MIN_DIVISOR)[:, None]
        variances = smoothed(levels, residuals**2, curves.variance(curves.at(levels)))
        overall = (0.7 * residuals**2 + 0.3 * curves.variance(fitted)).mean(axis=0)
        patterns = _patterns(residuals / np.sqrt(overall))
        own = variances * np.maximum(1 - (patterns**2).sum(axis=0), (1 - _TRUST) / 3)
        shares = pool.shares[pool.candidates]
        in_target = own * shares / np.sqrt((own * shares) @ masses)[:, None]
        return cls(slopes * pool.targets.std(), np.sqrt(variances), patterns, own, in_target)

    def risks_with_each(self, taken: Integers) -> Floats:
        """For each candidate, the risk of `taken` and it, with equal weights."""
        loads = self.scatter[:, taken] @ self.patterns[:, taken].T
        before = (loads**2).sum(axis=1) + self.own[:, taken].sum(axis=1)
        added = self.scatter * (2 * loads @ self.patterns) + self._alone
        shared = self.in_target[:, taken].sum(axis=1)[:, None] + self.in_target
        scatter = np.sqrt(np.maximum(before[:, None] + added - shared**2, _MIN_DIVISOR))
        slopes = self.slopes[:, taken].sum(axis=1)[:, None] + self.slopes
        # For normal abilities and errors, this angle over pi is the chance of a swap (Sheppard).
        risks: Floats = np.arctan2(scatter, slopes).sum(axis=0)
        return risks

    def weights(self, taken: Integers) -> Floats:
        slopes, scatter, patterns, own, in_target = (
            each[:, taken]
            for each in (self.slopes, self.scatter, self.patterns, self.own, self.in_target)
        )
        weights = np.ones(len(taken))
        for _ in range(_WEIGHT_ROUNDS):
            loads, shared = (scatter * weights) @ patterns.T, in_target @ weights
            variance = np.maximum(
                (loads**2).sum(axis=1) + own @ weights**2 - shared**2, _MIN_DIVISOR
            )
            slope = np.maximum(slopes @ weights, _MIN_DIVISOR)
            growth = (loads @ patterns) * scatter + own * weights - in_target * shared[:, None]
            harm = 1 / (np.sqrt(variance) * slope) @ growth
            use = np.sqrt(variance) / slope**2 @ slopes
            change = np.clip((use - harm) / (np.abs(use).mean() + _MIN_DIVISOR), -1, 1)
            weights = clip_weights(weights * np.exp(0.3 * change))
        return weights

    @cached_property
    def _alone(self) -> Floats:
        alone: Floats = self.scatter**2 * (self.patterns**2).sum(axis=0) + self.own
        return alone


def _ability(targets: Floats) -> Floats:
    """Half the targets' log-odds and half their normal ranks, so that no outlier sets the scale."""
    places = (1 + np.sign(targets[:, None] - targets).mean(axis=1)) / 2
    ranks = np.array([NormalDist().inv_cdf(place) for place in places])
    return _standard(_standard(np.log((targets + 0.02) / (1.02 - targets))) + ranks)


def _standard(values: Floats) -> Floats:
    standard: Floats = (values - values.mean()) / (values.std() + _MIN_DIVISOR)
    return standard


def _patterns(residuals: Floats) -> Floats:
    """Principal components, shrunk. What stands above twice the median one is kept whole."""
    centred = (residuals - residuals.mean(axis=0)) / np.sqrt(len(residuals))
    strengths, models = np.linalg.eigh(centred @ centred.T)
    strengths = np.maximum(strengths, _MIN_DIVISOR)
    beyond_chance = np.maximum(1 - 2 * np.median(strengths) / strengths, 0)
    patterns: Floats = np.sqrt(_TRUST + (1 - _TRUST) * beyond_chance)[:, None] * (
        models.T @ centred
    )
    return patterns
