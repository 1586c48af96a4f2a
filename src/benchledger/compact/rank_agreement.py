"""Measures how well one score ranks models in the order of another."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

LEAST_TO_COMPARE = 3
_LEAST_FOR_INTERVAL = 8
_NORMAL_95 = 1.96
_DECIMALS = 9  # Equal sums of weights differ in their last bits.


class Agreement(NamedTuple):
    pairwise: float
    correlation: float
    credits: Floats
    """Models by models: what each pair adds to `pairwise`. NaN where it is not compared."""


def pairwise(scores: Floats, targets: Floats) -> float:
    """The share of pairs of models that `scores` puts in the same order as `targets`.

    Pairs that tie on the target are left out, and a tie in `scores` counts as half right. It is NaN
    if all pairs tie on the target.
    """
    return _mean(_credits(scores, targets))


def agreement(
    folds: Sequence[tuple[Integers, Sequence[Floats]]], targets: Floats
) -> Agreement | None:
    """Compute pairwise agreement and correlation with `targets`, pooled over folds.

    A fold is the rows of some models, with one or more vectors of their scores. Pairs are formed
    within folds. The correlation is the mean of Pearson's, taken as 0 where all scores are equal.
    Returns None unless some fold has three models to compare.
    """
    sums, counts = np.zeros((2, len(targets), len(targets)))
    correlations = []
    for rows, draws in folds:
        own_sums, own_counts = np.zeros((2, len(rows), len(rows)))
        for scores in draws:
            credits = _credits(scores, targets[rows])
            own_sums += np.nan_to_num(credits)
            own_counts += np.isfinite(credits)
            correlations.append(_correlation(scores, targets[rows]))
        sums[np.ix_(rows, rows)] += own_sums
        counts[np.ix_(rows, rows)] += own_counts
    if np.isnan(correlations).all():
        return None
    credits = sums / np.where(counts, counts, np.nan)
    return Agreement(_mean(credits), _mean(np.array(correlations)), credits)


def interval(credits: Floats, lowest: float = 0) -> tuple[float, float] | None:
    """The 95% jackknife interval of the mean of `credits`. None if there are too few models.

    Pairs that share a model are not independent, so the jackknife leaves out models. The variance
    of one more, wholly wrong pair is added, so that the interval has a width even where all pairs
    have the same credit.
    """
    compared = np.isfinite(credits)
    pairs = compared.sum(axis=0) + compared.sum(axis=1)
    if np.count_nonzero(pairs) < _LEAST_FOR_INTERVAL:
        return None
    mean = _mean(credits)
    deviations = np.nan_to_num(credits - mean)
    shifts = (deviations.sum(axis=0) + deviations.sum(axis=1)) / (compared.sum() - pairs + 1)
    margin = _NORMAL_95 * sqrt((shifts**2).sum() + 1 / compared.sum() ** 2)
    return max(lowest, mean - margin), min(1.0, mean + margin)


def _credits(scores: Floats, targets: Floats) -> Floats:
    """For each pair that the targets order: 1 if `scores` agrees, 0.5 if it ties, and else 0."""
    ours, theirs = scores.round(_DECIMALS), targets.round(_DECIMALS)
    return np.where(theirs[:, None] > theirs, (1 + np.sign(ours[:, None] - ours)) / 2, np.nan)


def _correlation(scores: Floats, targets: Floats) -> float:
    both = np.isfinite(scores + targets)
    ours, theirs = scores[both].round(_DECIMALS), targets[both].round(_DECIMALS)
    if len(ours) < LEAST_TO_COMPARE or not np.ptp(theirs):
        return np.nan
    return float(np.corrcoef(ours, theirs)[0, 1]) if np.ptp(ours) else 0.0


def _mean(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else np.nan
