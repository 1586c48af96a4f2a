"""Measures how well raters agree beyond chance, and a rater's bias.

Intervals are at 95%, and treat each cluster as one observation.
"""

from collections.abc import Callable, Hashable, Sequence
from math import hypot, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchledger.stats.means import Floats

_DRAWS = 1000
_FEWEST_CLUSTERS = 5
_NO_VARIANCE = 1e-12


class AgreementEstimate(NamedTuple):
    value: float
    interval: tuple[float, float]

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.value:z.2f} (95% interval {low:z.2f} to {high:z.2f})"


def kappa(pairs: ArrayLike, clusters: Sequence[Hashable]) -> AgreementEstimate | None:
    """Cohen's (1968) kappa with quadratic weights, which for two grades is his plain kappa.

    Returns None if every rating is the same, since chance then explains all the agreement.
    """

    def moments(ratings: Floats) -> Floats:
        a, b = ratings.T
        return np.column_stack([np.ones_like(a), a, b, a * a + b * b, (a - b) ** 2])

    def coefficient(sums: Floats) -> Floats:
        _, a, b, squares, observed = sums.T / sums.T[0]
        return np.asarray(1 - observed / (squares - 2 * a * b))

    return _bootstrap(np.asarray(pairs, float), clusters, moments, coefficient)


def alpha(units: ArrayLike, clusters: Sequence[Hashable]) -> AgreementEstimate | None:
    """Krippendorff's (2011) alpha for interval data. A column is a rater, and NaN is no rating."""

    def moments(ratings: Floats) -> Floats:
        count = np.isfinite(ratings).sum(axis=1)
        total, squares = np.nansum(ratings, axis=1), np.nansum(ratings**2, axis=1)
        return np.column_stack([count, total, squares, (count * squares - total**2) / (count - 1)])

    def coefficient(sums: Floats) -> Floats:
        count, total, squares, observed = sums.T
        return np.asarray(1 - (count - 1) * observed / (count * squares - total**2))

    table = np.asarray(units, float)
    pairable = np.isfinite(table).sum(axis=1) > 1
    kept = [cluster for cluster, keep in zip(clusters, pairable, strict=True) if keep]
    return _bootstrap(table[pairable], kept, moments, coefficient)


def leniency(
    given: ArrayLike, deserved: ArrayLike, clusters: Sequence[Hashable]
) -> AgreementEstimate | None:
    """Estimate the mean credit given beyond that deserved. Returns None for too few clusters."""
    excess = np.subtract(given, deserved, dtype=float)
    return _first_slope(
        np.ones((len(excess), 1)), excess, _cluster_numbers(clusters), len(set(clusters))
    )


def trait_bias(
    given: ArrayLike, deserved: ArrayLike, trait: ArrayLike, clusters: Sequence[Hashable]
) -> AgreementEstimate | None:
    """Estimate the extra credit given to answers with a trait, among those that deserve the same.

    Returns None if too few clusters have or lack the trait, or if it is collinear with the credit
    deserved.
    """
    has, merit, members = (
        np.asarray(trait, bool),
        np.asarray(deserved, float),
        _cluster_numbers(clusters),
    )
    fewest = min(len(np.unique(members[side])) for side in (has, ~has))
    controls = [np.ones_like(merit), *([merit] if merit.var() > _NO_VARIANCE else [])]
    return _first_slope(np.column_stack([has, *controls]), given, members, fewest)


def _first_slope(
    design: Floats, given: ArrayLike, members: NDArray[np.intp], fewest: int
) -> AgreementEstimate | None:
    """Estimate the first coefficient of a least-squares fit, with its interval.

    The error is from a jackknife over clusters (MacKinnon, Nielsen and Webb 2023). `fewest` is the
    number of clusters on the smaller side of the comparison.
    """
    from scipy.special import stdtrit

    if fewest < _FEWEST_CLUSTERS or np.linalg.matrix_rank(design) < design.shape[1]:
        return None
    products = _cluster_sums(
        design[:, :, None] * np.column_stack([design, given])[:, None, :], members
    )
    whole = products.sum(axis=0)
    fits = np.concatenate([whole[None], whole - products])
    slopes = (np.linalg.pinv(fits[:, :, :-1]) @ fits[:, :, -1:])[:, 0, 0]
    value, count = round(float(slopes[0]), 12), len(products)
    error = sqrt((count - 1) / count * float(((slopes[1:] - value) ** 2).sum()))
    student = float(stdtrit(fewest - 1, 0.975))
    # A judge that has not erred yet shows no variance. The rule of three bounds what it may hide.
    margin = hypot(student * error, 3 / fewest)
    return AgreementEstimate(value, (value - margin, value + margin))


def _bootstrap(
    ratings: Floats,
    clusters: Sequence[Hashable],
    moments: Callable[[Floats], Floats],
    coefficient: Callable[[Floats], Floats],
) -> AgreementEstimate | None:
    """Estimate a coefficient with an interval from Rubin's (1981) Bayesian bootstrap.

    The coefficient must depend on sums of moments alone. Half a pair of each extreme kind is added,
    as in Jeffreys' prior, so that perfect agreement on a few answers keeps a wide interval.
    """
    if not len(ratings) or np.nanvar(ratings) < _NO_VARIANCE:
        return None
    sums = _cluster_sums(moments(ratings), _cluster_numbers(clusters))
    value = float(coefficient(sums.sum(axis=0)))
    ends = np.nanmin(ratings), np.nanmax(ratings)
    extremes = moments(np.array([(a, b) for a in ends for b in ends]))
    random = np.random.default_rng(0)
    draws = np.array([random.standard_exponential(len(sums)) @ sums for _ in range(_DRAWS)])
    draws += random.standard_gamma(0.5, (_DRAWS, len(extremes))) @ extremes
    low, high = np.quantile(coefficient(draws), [0.025, 0.975])
    return AgreementEstimate(value, (min(float(low), value), max(float(high), value)))


def _cluster_numbers(clusters: Sequence[Hashable]) -> NDArray[np.intp]:
    numbers = {cluster: n for n, cluster in enumerate(dict.fromkeys(clusters))}
    return np.array([numbers[cluster] for cluster in clusters], np.intp)


def _cluster_sums(rows: Floats, members: NDArray[np.intp]) -> Floats:
    sums = np.zeros((members.max() + 1, *rows.shape[1:]))
    np.add.at(sums, members, rows)
    return sums
