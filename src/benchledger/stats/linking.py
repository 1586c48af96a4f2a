"""Links scores on two item sets through the items in both (Kolen and Brennan, 2014)."""

from math import hypot, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchledger.stats.graded import caution_for_scores, caution_for_size, graded_share
from benchledger.stats.means import Floats

Integers = NDArray[np.int64]
_Z = NormalDist().inv_cdf(0.975)


class ItemScores(NamedTuple):
    """Distinct items by number, each with its mean score, its weight and its cluster's number."""

    items: Integers
    scores: Floats
    weights: Floats
    clusters: Integers


class Link(NamedTuple):
    """The result of common-item linking between two runs."""

    delta: float
    """The change on the shared items."""
    variance: float
    """The variance of the rest of the change in score, which is put down to the benchmark."""
    shared: int


def link(before: ItemScores, after: ItemScores) -> Link | None:
    """Measure the change on the items that both sides have, or return None if there are none.

    The shared items take their weights and clusters from `after`.
    """
    _, old, new = np.intersect1d(before.items, after.items, assume_unique=True, return_indices=True)
    if not len(new):
        return None
    differences, weights = after.scores[new] - before.scores[old], after.weights[new]
    old_clusters = before.clusters.copy()
    old_clusters[old] = after.clusters[new]
    influences = np.bincount(
        np.concatenate([after.clusters, old_clusters, after.clusters[new]]),
        np.concatenate(
            [
                _influences(after.scores, after.weights),
                -_influences(before.scores, before.weights),
                -_influences(differences, weights),
            ]
        ),
    )
    # A few shared items that agree prove little, so allow for one cluster that would not have.
    shares = np.bincount(after.clusters[new], weights) / weights.sum()
    covered = min(
        weights.sum() / after.weights.sum(), before.weights[old].sum() / before.weights.sum()
    )
    unseen = (1 - covered) * (shares @ shares) * _largest_change(before, after, shares)
    delta = np.average(differences, weights=weights)
    return Link(float(delta), float(influences @ influences + unseen**2), len(new))


def shift_score(
    score: float, interval: tuple[float, float], offset: float, variance: float
) -> tuple[float, tuple[float, float]]:
    """Move a score and its 95% interval by an offset that has an error of its own.

    Each arm of the interval grows by that error in quadrature (Zou and Donner, 2008).
    """
    if not (offset or variance):
        return score, interval
    below, above = (hypot(end - score, _Z * sqrt(variance)) for end in interval)
    middle = min(1.0, max(0.0, score + offset))
    return middle, (max(0.0, middle - below), min(1.0, middle + above))


def _largest_change(before: ItemScores, after: ItemScores, shares: Floats) -> float:
    """Return how far an unseen cluster may move: the whole scale, or the range of graded scores."""
    graded = min(graded_share(side.scores, side.weights) for side in (before, after))
    seen = float(np.ptp(np.concatenate([before.scores, after.scores])))
    return max(seen, caution_for_scores(graded), caution_for_size(shares[shares > 0]))


def _influences(values: Floats, weights: Floats) -> Floats:
    """Return each value's contribution to the error of the weighted mean."""
    shares = weights / weights.sum()
    influences: Floats = shares * (values - shares @ values)
    return influences
