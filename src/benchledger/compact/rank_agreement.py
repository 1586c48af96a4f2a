"""Measures how well one score ranks models in the order of another.

Where `families` gives each row's family, two versions of one model are no pair, and each pair of
families counts once, whatever the number of their versions.
"""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from benchledger.compact.families import family_means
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
    """Families by families: what each pair adds to `pairwise`. NaN where it is not compared."""


def pairwise(scores: Floats, targets: Floats, families: Integers | None = None) -> float:
    """The share of pairs of models that `scores` puts in the same order as `targets`.

    Pairs that tie on the target are left out, and a tie in `scores` counts as half right. It is NaN
    if all pairs tie on the target.
    """
    credits = _credits(scores, targets)
    return _mean(credits if families is None else _by_family(credits, families))


def agreement(
    folds: Sequence[tuple[Integers, Sequence[Floats]]],
    targets: Floats,
    families: Integers | None = None,
) -> Agreement | None:
    """Compute pairwise agreement and correlation with `targets`, pooled over folds.

    A fold is the rows of some models, with one or more vectors of their scores, as many as the
    other folds have. Pairs are formed within folds. The correlation is Pearson's, of the deviations
    from each fold's mean, and 0 where all scores are equal. Returns None unless three models can be
    compared.
    """
    labels = np.arange(len(targets)) if families is None else families
    sums, counts = np.zeros((2, len(targets), len(targets)))
    ours, theirs = [], []
    for rows, draws in folds:
        if not len(draws):
            continue
        scores = np.array(draws)
        credits = _credits(scores, targets[rows])
        sums[np.ix_(rows, rows)] += np.nansum(credits, axis=0)
        counts[np.ix_(rows, rows)] += np.isfinite(credits).sum(axis=0)
        both = np.isfinite(scores + targets[rows])
        ours.append(_deviations(np.where(both, scores, np.nan), labels[rows]))
        theirs.append(_deviations(np.where(both, targets[rows], np.nan), labels[rows]))
    credits = _by_family(sums / np.where(counts, counts, np.nan), labels)
    if np.count_nonzero(_pairs_per_model(credits)) < LEAST_TO_COMPARE:
        return None
    return Agreement(_mean(credits), _correlation(np.vstack(ours), np.vstack(theirs)), credits)


def interval(credits: Floats, lowest: float = 0) -> tuple[float, float] | None:
    """The 95% jackknife interval of the mean of `credits`. None if there are too few models."""
    if np.count_nonzero(_pairs_per_model(credits)) < _LEAST_FOR_INTERVAL:
        return None
    mean, margin = _mean(credits), _NORMAL_95 * _standard_error(credits)
    return max(lowest, mean - margin), min(1.0, mean + margin)


def margin_of_chance(gains: Floats) -> float:
    """The mean of `gains` in credit that chance exceeds one time in twenty, by Student's t."""
    models = np.count_nonzero(_pairs_per_model(gains))
    if models < LEAST_TO_COMPARE:
        return np.inf
    return float(stdtrit(models - 1, 0.95)) * _standard_error(gains)


def _standard_error(credits: Floats) -> float:
    """The jackknife's standard error of the mean of `credits`.

    Pairs that share a model are not independent, so the jackknife leaves out models. The variance
    of one more, wholly wrong pair is added, so that there is an error even where all pairs have the
    same credit.
    """
    pairs = np.isfinite(credits).sum()
    deviations = np.nan_to_num(credits - _mean(credits))
    others = pairs - _pairs_per_model(credits)
    shifts = (deviations.sum(axis=0) + deviations.sum(axis=1)) / (others + 1)
    return sqrt((shifts**2).sum() + 1 / pairs**2)


def _pairs_per_model(credits: Floats) -> Integers:
    compared = np.isfinite(credits)
    pairs: Integers = compared.sum(axis=0) + compared.sum(axis=1)
    return pairs


def _credits(scores: Floats, targets: Floats) -> Floats:
    """For each pair that the targets order: 1 if `scores` agrees, 0.5 if it ties, and else 0.

    Several vectors of scores give a matrix each.
    """
    ours, theirs = scores.round(_DECIMALS), targets.round(_DECIMALS)
    signs = np.sign(ours[..., :, None] - ours[..., None, :])
    return np.where(theirs[:, None] > theirs, (1 + signs) / 2, np.nan)


def _by_family(credits: Floats, labels: Integers) -> Floats:
    """Average the credits of each pair of different families, and keep each pair once."""
    members = (np.unique(labels)[:, None] == labels).astype(float)
    sums, counts = (
        np.triu(members @ (each + each.T) @ members.T, 1)
        for each in (np.nan_to_num(credits), np.isfinite(credits).astype(float))
    )
    means: Floats = sums / np.where(counts, counts, np.nan)
    return means


def _deviations(values: Floats, labels: Integers) -> Floats:
    """Turn vectors of values into families by vectors: each family's lead over the mean, or 0."""
    means = family_means(values.T, labels)
    centre = family_means(means, np.zeros(len(means), dtype=np.int64))
    return np.nan_to_num(means - centre).round(_DECIMALS)


def _correlation(ours: Floats, theirs: Floats) -> float:
    """The mean correlation of the columns of two matrices of deviations."""
    spread = np.sqrt((ours**2).sum(axis=0) * (theirs**2).sum(axis=0))
    return float(((ours * theirs).sum(axis=0) / np.where(spread, spread, np.inf)).mean())


def _mean(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else np.nan
