"""Estimates the mean of people's labels from a random sample of them and a judge's every grade.

The estimate is that of power-tuned prediction-powered inference (PPI++; Angelopoulos, Duchi and
Zrnic, 2023): the labels' mean, moved by a multiple of the gap between the judge's mean on all
answers and its mean on the sample. The multiple is the slope of the labels on the grades, so a
useless judge moves nothing. The labelled answers count among "all answers" here. The paper keeps
them apart, which makes its multiple smaller by the share that is labelled, for the same estimate.

The paper's normal interval collapses when a sample shows no disagreement, and is too narrow near
100%. The interval here inverts a score test instead. Without the judge it is Wilson's.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from math import log, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchledger.stats.means import Floats

_MOST_SKIPPED = 0.1


class PoweredEstimate(NamedTuple):
    value: float
    interval: tuple[float, float]
    slope: float
    """How far the judge was relied on, from 0 to 1."""


def sample_size(is_labelled: ArrayLike) -> int:
    """Return how many answers from the start of a random order to take as the sample.

    A skipped answer could have any label, so it widens the interval by its share. The size is the
    one that promises the narrowest interval with at most a tenth skipped. No label's value has a
    say in it, and labels that lie scattered further on are left out.
    """
    labelled = np.asarray(is_labelled, bool)
    sizes = np.arange(1, len(labelled) + 1)
    skipped = np.cumsum(~labelled) / sizes
    widths = np.where(labelled & (skipped <= _MOST_SKIPPED), skipped + 2 / np.sqrt(sizes), np.inf)
    return int(widths.argmin()) + 1 if np.isfinite(widths).any() else 0


def arrival_times(chances: ArrayLike, weights: ArrayLike) -> Floats:
    """Turn uniform numbers into times, in whose order answers are drawn in proportion to weight.

    This is Efraimidis and Spirakis's (2006) weighted sampling without replacement.
    """
    mass = np.asarray(weights, float)
    return np.asarray(-np.log1p(-np.asarray(chances, float)) * mass.mean() / mass)


def sample_weights(
    weights: ArrayLike, times: Floats, size: int, drawn: Sequence[int] = ()
) -> Floats:
    """Divide the weight of each answer in a sample by its chance of being there.

    The sample is the first `size` answers, followed by any others among `drawn`, which are the
    indices of a further sample that was drawn with equal chances.
    """
    mass = np.asarray(weights, float)
    if size == len(mass):
        return mass
    own = mass[[*range(size), *(index for index in drawn if index >= size)]]
    missed = np.exp(-times[size] * own / mass.mean()) if size else 1
    return np.asarray(own / (1 - missed * (1 - len(drawn) / len(mass))))


def could_be_random(sample: Sequence[float], clusters: Sequence[Hashable], mean: float) -> bool:
    """Whether a random sample of grades in [0, 1] could lie this far from the `mean` of them all.

    It is the Chernoff-Hoeffding bound, which denies at most one random sample in 500. Whole
    clusters may have been drawn, so the answers of one count as one.
    """
    units = len(sample) ** 2 / sum(count**2 for count in Counter(clusters).values())
    found = sum(sample) / len(sample)
    sides = (found, mean), (1 - found, 1 - mean)
    return units * sum(a * log(a / b) for a, b in sides if a > 0 and b > 0) < log(1000)


def corrected_mean(
    grades: ArrayLike,
    weights: ArrayLike,
    clusters: Sequence[Hashable] | NDArray[np.intp],
    labels: ArrayLike,
    label_weights: ArrayLike,
    level: float = 0.95,
) -> PoweredEstimate:
    """Estimate the weighted mean that labels on every answer would have, with its interval.

    `grades`, `weights` and `clusters` describe every answer, and the sample comes first. Grades and
    labels lie in [0, 1], and NaN marks a missing one. An answer without a grade gets the judge's
    mean. People may skip answers for a reason, so each end of the interval takes the missing labels
    to be as unfavourable to it as they can be. Like a run's own interval, this one takes the
    clusters for a sample of those that could have been asked.
    """
    judged, mass = np.asarray(grades, float), np.asarray(weights, float)
    given, given_mass = np.asarray(labels, float), np.asarray(label_weights, float)
    has_grade, is_given = ~np.isnan(judged), ~np.isnan(given)
    usual = np.average(judged[has_grade], weights=mass[has_grade]) if has_grade.any() else 0.0
    answers = _Answers(
        np.where(has_grade, judged, usual),
        mass / mass.sum(),
        np.unique(np.asarray(clusters), return_inverse=True)[1],
        NormalDist().inv_cdf((1 + level) / 2),
    )
    found = answers.estimate(np.nan_to_num(given), given_mass * is_given)
    if is_given.all():
        return found
    worst, best = (answers.estimate(np.where(is_given, given, end), given_mass) for end in (0, 1))
    ends = (*worst.interval, *found.interval, *best.interval)
    return found._replace(interval=(min(ends), max(ends)))


class _Answers(NamedTuple):
    grades: Floats
    shares: Floats
    clusters: NDArray[np.intp]
    z: float

    def estimate(self, labels: Floats, weights: Floats) -> PoweredEstimate:
        shares, size = weights / weights.sum(), len(labels)
        mean, units = float(shares @ labels), 1 / self._variance(shares)
        alone = self._variance(shares * (labels - mean))
        everywhere = self.grades - self.shares @ self.grades
        gap = -float(shares @ everywhere[:size])
        in_sample = everywhere[:size] + gap
        spread = float(shares @ in_sample**2)
        if spread > 1e-12 and units > 3:
            slope = float(np.clip(shares @ (in_sample * labels) / spread, 0, 1))
            # The slope was fitted to these labels, which hides some of their error. And where the
            # sample has too few answers of some grade, each of those counts for more.
            leverage = shares * (1 + gap * in_sample / spread) * sqrt((units - 1) / (units - 2))
            errors = slope * self.shares * everywhere
            errors[:size] += leverage * (labels - mean - slope * in_sample)
            variance = self._variance(errors)
            if slope > 0 and variance < alone:
                value = float(np.clip(mean + slope * gap, 0, 1))
                interval = self._interval(value, variance, units, alone - variance)
                return PoweredEstimate(value, interval, slope)
        mean = min(mean, 1.0)
        return PoweredEstimate(mean, self._interval(mean, alone, units, 0), 0)

    def _variance(self, errors: Floats) -> float:
        """Add up each cluster's errors, and then their squares."""
        totals = np.bincount(self.clusters[: len(errors)], errors)
        return float(totals @ totals)

    def _interval(
        self, value: float, variance: float, units: float, saved: float
    ) -> tuple[float, float]:
        """Return the means furthest towards 0 and 1 that a score test does not reject.

        The hypothesis is that people would put a share e of the answers at the bound, whatever the
        judge says. At distance d, that shifts the mean by e*d. The judge is no help on those
        answers, so the variance becomes (1 - e)(variance + e*(d^2/units + saved)).
        """
        ends = []
        for bound in (0.0, 1.0):
            squared = (bound - value) ** 2
            added = squared / units + saved
            a, b = squared / self.z**2 + added, variance - added
            share = (-b + sqrt(b * b + 4 * a * variance)) / (2 * a) if squared > 1e-24 else 1
            ends.append(value + share * (bound - value))
        return max(ends[0], 0.0), min(ends[1], 1.0)
