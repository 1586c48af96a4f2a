"""The items whose weighted score is least likely to put two neighbouring models in the wrong order.

Around some level of ability, a subset's score rises with the target at a slope, and scatters about
that line. The chance of swapping two models grows with scatter over slope. The subset is chosen to
make it small at several levels, which lie where the models do.
"""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.random import Generator

from benchledger.stats.item_response import PredictiveCurves
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats
from benchledger.stats.subsets import Pool, Subset, clip_weights

_LEVELS = 7
_STEP, _BANDWIDTH = 0.25, 0.5
"""In standard deviations of ability."""
_CURVE_COUNTS_AS = 20
"""So many models: a curve's say against what the models near a level really scored."""
_TRUST = 0.35
"""How much is believed of a pattern among the residuals that is no stronger than chance makes."""
_MOST_STEPS = 50
_WEIGHT_ROUNDS = 6
_TINY = 1e-9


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
        slopes = (high - low) / np.maximum((high - low) @ masses, _TINY)[:, None]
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
        scatter = np.sqrt(np.maximum(before[:, None] + added - shared**2, _TINY))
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
            variance = np.maximum((loads**2).sum(axis=1) + own @ weights**2 - shared**2, _TINY)
            slope = np.maximum(slopes @ weights, _TINY)
            growth = (loads @ patterns) * scatter + own * weights - in_target * shared[:, None]
            harm = 1 / (np.sqrt(variance) * slope) @ growth
            use = np.sqrt(variance) / slope**2 @ slopes
            change = np.clip((use - harm) / (np.abs(use).mean() + _TINY), -1, 1)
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
    standard: Floats = (values - values.mean()) / (values.std() + _TINY)
    return standard


def _patterns(residuals: Floats) -> Floats:
    """Principal components, shrunk. What stands above twice the median one is kept whole."""
    centred = (residuals - residuals.mean(axis=0)) / np.sqrt(len(residuals))
    strengths, models = np.linalg.eigh(centred @ centred.T)
    strengths = np.maximum(strengths, _TINY)
    beyond_chance = np.maximum(1 - 2 * np.median(strengths) / strengths, 0)
    patterns: Floats = np.sqrt(_TRUST + (1 - _TRUST) * beyond_chance)[:, None] * (
        models.T @ centred
    )
    return patterns
