"""Selects a weighted subset of items: at random, by strata, by k-means or by item response."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchledger.compact.families import count_families, family_means
from benchledger.stats.item_response import PredictiveCurves
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

_WEIGHT_RANGE = 2.0
"""No weight is further than this factor from the mean, so that no item dominates."""
_CLUSTER_ROUNDS = 6
_MIN_WEIGHT = 1e-12

_LEVELS = 7
_STEP, _BANDWIDTH = 0.25, 0.5
"""In standard deviations of ability."""
_CURVE_PRIOR_MODELS = 20
"""The weight of a fitted curve, in models, against what the models near a level really scored."""
_CHANCE_PATTERN_SHARE = 0.35
"""The share that is kept of a component of the residuals that chance alone could have made."""
_MOST_STEPS = 50
_WEIGHT_ROUNDS = 6
_MIN_DIVISOR = 1e-9


class Subset(NamedTuple):
    """Some items of a pool, with the weight that each has in the subset's score."""

    items: Integers
    """Columns of the pool."""
    weights: Floats

    def normalised(self) -> "Subset":
        """Sort the items, and scale the weights to a mean of 1.

        The weights are rounded to four digits, so that they are the same on any machine.
        """
        order = np.argsort(self.items)
        weights = (self.weights / self.weights.mean())[order]
        return Subset(self.items[order], np.array([float(f"{each:.4g}") for each in weights]))


@dataclass(frozen=True)
class Pool:
    """The scores that a subset is selected from, as a matrix of models by items.

    A model's target is its mean score over all items, with `shares` as weights.
    """

    scores: Floats
    """From 0 to 1, and NaN for none."""
    shares: Floats
    strata: Integers
    """Each item's stratum, such as its benchmark and category. A sample spreads over the strata."""
    eligible: NDArray[np.bool_]
    thinned_shares: Floats | None = None
    """The share of the whole that each candidate represents, where the pool was thinned."""
    family_labels: Integers | None = None
    """Each row's family, where rows may be versions of one model."""

    @property
    def families(self) -> Integers:
        return np.arange(len(self.scores)) if self.family_labels is None else self.family_labels

    def count_models(self, rows: Integers) -> int:
        """How many independent models these rows are."""
        return count_families(self.families[rows])

    def of_models(self, rows: Integers) -> "Pool":
        return replace(self, scores=self.scores[rows], family_labels=self.families[rows])

    def by_family(self) -> "Pool":
        """Give each family one row, the mean of its versions, so that it has one model's say."""
        return replace(self, scores=family_means(self.scores, self.families), family_labels=None)

    @cached_property
    def candidates(self) -> Integers:
        return np.flatnonzero(self.eligible)

    @property
    def sampling_weights(self) -> Floats:
        """The weight by which each item is sampled: its share, adjusted if the pool was thinned."""
        return self.shares if self.thinned_shares is None else self.thinned_shares

    @cached_property
    def targets(self) -> Floats:
        return observed_means(self.scores, self.shares)

    @cached_property
    def imputed_scores(self) -> Floats:
        """The scores, with each missing one imputed.

        The estimate is the item's mean, plus the model's lead over the mean of all models.
        """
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
    """Draw a systematic sample of the items, sorted by stratum and then difficulty (Madow 1949)."""
    items = random.permutation(pool.candidates)
    items = items[np.lexsort((pool.imputed_scores.mean(axis=0)[items], pool.strata[items]))]
    probabilities = _inclusion_probabilities(pool.sampling_weights[items], size)
    edges = np.cumsum(probabilities)
    taken = np.searchsorted(edges, (random.random() + np.arange(size)) * edges[-1] / size)
    return Subset(items[taken], (pool.sampling_weights[items] / probabilities)[taken])


def anchors(pool: Pool, size: int, random: Generator) -> Subset:
    """Cluster the items by their scores with k-means, and take the item nearest each centre.

    Each item is weighted by the size of its cluster.
    """
    items = pool.candidates
    points, shares = pool.imputed_scores[:, items].T, pool.sampling_weights[items]
    centres = pool.imputed_scores[:, stratified(pool, size, random).items].T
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


def _inclusion_probabilities(shares: Floats, size: int) -> Floats:
    """Inclusion probabilities in proportion to `shares`, capped at 1 and summing to `size`."""
    certain = np.zeros(len(shares), dtype=bool)
    while not certain.all():
        probabilities = np.where(
            certain, 1, shares * (size - certain.sum()) / shares[~certain].sum()
        )
        if (probabilities <= 1).all():
            return probabilities
        certain |= probabilities > 1
    return np.ones(len(shares))


def clip_weights(weights: Floats) -> Floats:
    positive = np.maximum(weights, _MIN_WEIGHT)
    within: Floats = np.clip(positive / positive.mean(), 1 / _WEIGHT_RANGE, _WEIGHT_RANGE)
    return within


def item_response(pool: Pool, size: int, _: Generator) -> Subset:
    """Select the items whose weighted score is least likely to swap two neighbouring models.

    Around some level of ability, a subset's score rises with the target at a slope, and scatters
    about that line. The chance of swapping two models grows with scatter over slope. The subset is
    chosen to make that ratio small at several levels, which are quantiles of the models' abilities.
    Items whose errors are correlated count against each other.

    The search is forward selection, then a second pass that may replace each item, and then
    gradient descent on the weights.
    """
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
    """Each candidate item's slope and scatter at several levels of ability.

    The arrays are levels by candidates, except `patterns`, which is components by candidates.
    """

    slopes: Floats
    """The slope of an item's expected score against the target, which is in standard deviations."""
    scatter: Floats
    """The standard deviation of its score about what is expected."""
    patterns: Floats
    """Loadings P, where P.T @ P is the items' correlation beyond what ability explains."""
    own: Floats
    """The variance that no pattern explains."""
    in_target: Floats
    """How much of that is in the target too, and so no error. It counts in a large subset."""

    @classmethod
    def of(cls, pool: Pool) -> Self:
        ability = _ability(pool.targets)
        scores = pool.imputed_scores[:, pool.candidates]
        masses = (
            pool.sampling_weights[pool.candidates] / pool.sampling_weights[pool.candidates].sum()
        )
        curves = PredictiveCurves(scores, ability)
        fitted = curves.predict(ability)
        residuals = scores - fitted

        def smoothed(at: Floats, observed: Floats, assumed: Floats | float) -> Floats:
            near = np.exp(-(((at[:, None] - ability) / _BANDWIDTH) ** 2) / 2)
            total = near.sum(axis=1, keepdims=True) + _CURVE_PRIOR_MODELS
            blend: Floats = (near @ observed + _CURVE_PRIOR_MODELS * assumed) / total
            return blend

        levels = np.quantile(ability, (np.arange(_LEVELS) + 0.5) / _LEVELS)
        low, high = (
            curves.predict(at) + smoothed(at, residuals, 0)
            for at in (levels - _STEP, levels + _STEP)
        )
        slopes = (high - low) / np.maximum((high - low) @ masses, _MIN_DIVISOR)[:, None]
        variances = smoothed(levels, residuals**2, curves.variance(curves.predict(levels)))
        overall = (0.7 * residuals**2 + 0.3 * curves.variance(fitted)).mean(axis=0)
        patterns = _patterns(residuals / np.sqrt(overall))
        own = variances * np.maximum(1 - (patterns**2).sum(axis=0), (1 - _CHANCE_PATTERN_SHARE) / 3)
        shares = pool.shares[pool.candidates]
        in_target = own * shares / np.sqrt((own * shares) @ masses)[:, None]
        return cls(slopes * pool.targets.std(), np.sqrt(variances), patterns, own, in_target)

    def risks_with_each(self, taken: Integers) -> Floats:
        """For each candidate, the risk of a swap if it is added to `taken`, with equal weights."""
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
        """Fit weights for the `taken` items that lower the ratio of scatter to slope."""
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
            scatter_gradient = 1 / (np.sqrt(variance) * slope) @ growth
            slope_gradient = np.sqrt(variance) / slope**2 @ slopes
            change = np.clip(
                (slope_gradient - scatter_gradient)
                / (np.abs(slope_gradient).mean() + _MIN_DIVISOR),
                -1,
                1,
            )
            weights = clip_weights(weights * np.exp(0.3 * change))
        return weights

    @cached_property
    def _alone(self) -> Floats:
        alone: Floats = self.scatter**2 * (self.patterns**2).sum(axis=0) + self.own
        return alone


def _ability(targets: Floats) -> Floats:
    """Estimate each model's standardised ability from its target.

    It blends the target's log-odds with its normal rank, so that no outlier sets the scale.
    """
    places = (1 + np.sign(targets[:, None] - targets).mean(axis=1)) / 2
    ranks = np.array([NormalDist().inv_cdf(place) for place in places])
    return _standardise(_standardise(np.log((targets + 0.02) / (1.02 - targets))) + ranks)


def _standardise(values: Floats) -> Floats:
    standard: Floats = (values - values.mean()) / (values.std() + _MIN_DIVISOR)
    return standard


def _patterns(residuals: Floats) -> Floats:
    """Compute the residuals' principal components, shrunk where chance could explain them.

    The part of an eigenvalue above twice the median is kept whole, and the rest is scaled down.
    """
    centred = (residuals - residuals.mean(axis=0)) / np.sqrt(len(residuals))
    eigenvalues, eigenvectors = np.linalg.eigh(centred @ centred.T)
    eigenvalues = np.maximum(eigenvalues, _MIN_DIVISOR)
    beyond_chance = np.maximum(1 - 2 * np.median(eigenvalues) / eigenvalues, 0)
    patterns: Floats = np.sqrt(_CHANCE_PATTERN_SHARE + (1 - _CHANCE_PATTERN_SHARE) * beyond_chance)[
        :, None
    ] * (eigenvectors.T @ centred)
    return patterns
