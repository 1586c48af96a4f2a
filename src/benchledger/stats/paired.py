"""Compares a candidate with a baseline item by item, with an interval and permutation tests."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from math import ceil, comb, erfc, fsum, log2, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from benchledger.stats.graded import (
    AMPLE_UNITS,
    blend,
    caution_for_changes,
    caution_for_scores,
    caution_for_size,
    counted_units,
    graded_share_of_repeats,
)
from benchledger.stats.means import Floats, cluster_means, weighted_mean

POWER = 0.8
_SIGN_GRID = 2520  # Divisible by 1 to 10, so means of up to ten repeats fall on it exactly.
_PERMUTATION_GRID = 60
_MOST_STEPS = 30_000_000
_MOST_DRAWS = 200


def difference_interval(
    differences: Floats, shares: Floats, level: float, caution: float = 1.0
) -> tuple[float, float]:
    """Return a two-sided score interval for the weighted mean of independent differences.

    For right-or-wrong items it is Tango's (1998) interval. As there, each hypothesised mean is
    tested with the variance of the likeliest distribution that has this mean, and that distribution
    may hold losses that were not seen. So 20 unchanged items do not prove that nothing changed.

    With less `caution` it passes into a t interval. The differences do not tell how much is due,
    since those of equal runs are 0 whether or not the scores are graded.
    """
    values, members = np.unique(differences.round(12), return_inverse=True)
    mass = np.bincount(members, shares).astype(float)
    # Shares add up to 1 only roughly. With no variance, that error would close the interval.
    mass /= mass.sum()
    squares = (differences - shares @ differences) ** 2
    size = 1 / (shares @ shares)
    if (sandwich := shares**2 @ squares) > 1e-24:
        size = min(size, shares @ squares / sandwich)
    limit = NormalDist().inv_cdf((1 + level) / 2) ** 2 / float(size)
    low = high = 0.0
    if caution:
        low, high = -_upper_end(-values, mass, limit), _upper_end(values, mass, limit)
    low, high = blend((low, high), caution, differences, shares, level)
    return max(-1.0, low), min(1.0, high)


def _upper_end(values: Floats, mass: Floats, limit: float) -> float:
    """The largest mean whose squared distance from the data is at most `limit` variances."""
    observed = float(mass @ values)
    low, high, mean = 0.0, 2.0, observed
    for _ in range(40):
        middle = (low + high) / 2
        mean, variance = _tilted_moments(values, mass, middle)
        if (mean - observed) ** 2 > limit * variance:
            high = middle
        else:
            low = middle
    return min(1.0, mean)


def _tilted_moments(values: Floats, mass: Floats, step: float) -> tuple[float, float]:
    """Return the mean and variance of the likeliest distribution with a mean raised by `step`.

    Steps up to 1 reweight the observed values (Owen's empirical likelihood). Once that is
    exhausted, steps from 1 to 2 move mass to the bound itself.
    """
    tilted = mass / np.maximum(1 - min(step, 1.0) * values, 1e-15)
    at_bound = max(step - 1, 0.0)
    tilted *= (1 - at_bound) / tilted.sum()
    mean = float(tilted @ values) + at_bound
    return mean, float(tilted @ (values - mean) ** 2) + at_bound * (1 - mean) ** 2


def sign_flip_p(differences: Floats) -> float:
    """Return the chance of a sum this low if the sign of each difference were random.

    This is Fisher's (1935) paired randomisation test. For right-or-wrong items it is the exact
    McNemar test. Sizes are rounded to a grid, which looks at no sign and so keeps the test exact.
    """
    changed = differences[np.abs(differences) > 1e-12]
    if not len(changed):
        return 1.0
    sizes = np.ceil(np.abs(changed) / np.abs(changed).max() * _SIGN_GRID - 1e-6).astype(np.int64)
    sizes //= np.gcd.reduce(sizes)
    gained = int(sizes[changed > 0].sum())
    if gained * len(sizes) > _MOST_STEPS:
        # So many terms of like size that the normal limit is as good.
        z = (gained + 0.5 - sizes.sum() / 2) / (sqrt(sizes @ sizes) / 2)
        return erfc(-z / sqrt(2)) / 2
    chance = np.zeros(gained + 1)  # of each total gain up to the observed one
    chance[0] = 1
    for size in sizes.tolist():
        if 0 < size <= gained:
            chance[size:] += chance[:-size]
        if size:
            chance /= 2
    return min(1.0, float(chance.sum()))


class Draws(NamedTuple):
    """The independent scores of one item or cluster on both sides, and its weight.

    If nothing changed, any of them could have been the candidate's.
    """

    baseline: Sequence[float]
    candidate: Sequence[float]
    weight: float


def stratified_permutation_p(units: Sequence[Draws]) -> float:
    """Return the chance of a difference this low if each unit's draws changed sides at random.

    This is a stratified permutation test (Pitman, 1937). For right-or-wrong draws with equal counts
    in each unit, it is the exact Cochran-Mantel-Haenszel test. Values are rounded to a grid, which
    looks at no label and so keeps the test exact.
    """
    varied = [
        (values, len(unit.candidate)) for unit in units if any(values := _contributions(unit))
    ]
    if not varied:
        return 1.0
    scale = _PERMUTATION_GRID / max(max(values) for values, _ in varied)
    steps = [
        ([round(value * scale) for value in values], n_candidate) for values, n_candidate in varied
    ]
    divisor = int(np.gcd.reduce([step for values, _ in steps for step in values]))
    observed = sum(sum(values[-n_candidate:]) for values, n_candidate in steps) // divisor
    kinds = Counter(
        (tuple(sorted(s // divisor for s in values)), n_candidate) for values, n_candidate in steps
    )
    draws = [len(values) for values, _ in steps]
    if observed * sum(draws) > _MOST_STEPS or max(draws) > _MOST_DRAWS:
        return _normal_approximation_p(kinds, observed)
    chance = np.ones(1)  # of each total up to the observed one
    for (kind, n_candidate), count in kinds.items():
        sums = _subset_sums(kind, n_candidate)
        for _ in range(count):
            chance = np.convolve(chance, sums)[: observed + 1]
    return min(1.0, float(chance.sum()))


def _contributions(unit: Draws) -> list[float]:
    """Return what each draw adds to the difference of means if it is the candidate's.

    The values are measured from the smallest of them.
    """
    values = [*unit.baseline, *unit.candidate]
    factor, least = unit.weight * (1 / len(unit.baseline) + 1 / len(unit.candidate)), min(values)
    return [round(value - least, 12) * factor for value in values]


def _subset_sums(values: Sequence[int], size: int) -> Floats:
    """Return the distribution of the sum of `size` values drawn from the sorted `values`."""
    most = sum(values[-size:])
    ways = np.zeros((size + 1, most + 1))
    ways[0, 0] = 1
    for value in values:
        ways[1:, value:] += ways[:-1, : most + 1 - value].copy()
    return np.asarray(ways[size] / float(comb(len(values), size)))


def _normal_approximation_p(kinds: Counter[tuple[tuple[int, ...], int]], observed: int) -> float:
    """Approximate the stratified permutation test's p-value by the normal distribution."""
    mean = variance = 0.0
    for (values, n_candidate), count in kinds.items():
        mean += count * n_candidate * float(np.mean(values))
        variance += (
            count * n_candidate * float(np.var(values, ddof=1)) * (1 - n_candidate / len(values))
        )
    return erfc((mean - observed - 0.5) / sqrt(2 * variance)) / 2


class PairedTest:
    """A paired test of whether a candidate scores lower than a baseline.

    It takes, for each item, the scores of its repeats on both sides, its weight and its cluster.
    The p-value holds for any amounts. The interval and the sample size need scores in [0, 1].
    """

    def __init__(
        self,
        baseline: Sequence[Sequence[float]],
        candidate: Sequence[Sequence[float]],
        weights: Sequence[float],
        clusters: Sequence[Hashable],
    ) -> None:
        before, after = (
            np.array([fsum(repeats) / len(repeats) for repeats in side])
            for side in (baseline, candidate)
        )
        self.baseline_score = weighted_mean(before, weights)
        self.candidate_score = weighted_mean(after, weights)
        self.delta = weighted_mean(after - before, weights)
        self._differences, self._shares = cluster_means(after - before, weights, clusters)
        self._items = list(map(Draws, baseline, candidate, weights))
        self._clusters = clusters
        self._means = before, after

    @property
    def units(self) -> int:
        """How many independent observations there are."""
        return len(self._shares)

    @cached_property
    def p_value(self) -> float:
        """The one-sided p-value, against the hypothesis that the candidate is no worse.

        With unequal repeats a difference is skewed even when nothing changed, and the sign-flip
        test is no longer exact. The stratified permutation test is, but alone it mistakes gains and
        losses that cancel out for a change. So both must reject.
        """
        flipped = sign_flip_p(self._differences * self._shares)
        if all(len(item.baseline) == len(item.candidate) for item in self._items):
            return flipped
        return max(flipped, stratified_permutation_p(list(self._by_cluster())))

    def interval(self, alpha: float) -> tuple[float, float]:
        """The interval at level 1 - 2 * alpha. It is below zero exactly when `p_value <= alpha`.

        The interval is approximate and the test is exact. In the narrow band where they
        disagree about zero, the interval's end moves to the test's side.
        """
        low, high = self.approximate_interval(alpha)
        return low, min(high, -1e-6) if self.p_value <= alpha else max(high, 0.0)

    def approximate_interval(self, alpha: float) -> tuple[float, float]:
        """The interval at level 1 - 2 * alpha, before it is made to agree with the test."""
        caution = max(self._caution, caution_for_size(self._shares))
        return difference_interval(self._differences, self._shares, 1 - 2 * alpha, caution)

    def required_sample_size(self, drop: float, alpha: float) -> tuple[int, int | None]:
        """Estimate the items, or else the repeats on both sides, that detect `drop` with `POWER`.

        It uses the normal approximation. The repeats are None if no number of them would do.
        Without repeats to tell noise from real differences between items, all is taken for noise,
        so the repeats needed are a lower bound.

        A drop in right-or-wrong scores comes as whole lost items, which add variance of their own.
        Graded scores are allowed as much of that as their interval has of caution.
        """
        z = NormalDist().inv_cdf(1 - alpha) + NormalDist().inv_cdf(POWER)
        allowed = (drop / z) ** 2
        observed = float(self._shares**2 @ (self._differences - self.delta) ** 2)
        of_whole_losses = drop * float(self._shares @ self._shares)
        fitted, cautious = (
            (observed + each * of_whole_losses) / allowed for each in (self._caution, 1)
        )
        # A smaller sample than this is treated with caution, however alike its differences are.
        ample = AMPLE_UNITS / counted_units(self._shares)
        items = ceil(len(self._items) * min(cautious, max(fitted, ample)))
        of_the_drop = max(self._caution, caution_for_size(self._shares)) * of_whole_losses
        one_each, at_present = self._noise() or (observed, observed)
        room = allowed - of_the_drop - max(observed - at_present, 0)
        return items, ceil(one_each / room) if room > 0 and one_each > 0 else None

    def detectable_drop(self, alpha: float, *, units: int | None = None, times: int = 1) -> float:
        """Estimate the drop that is detected with `POWER`, if the two sides differ by chance alone.

        The drop comes as whole lost units. With noise it is the normal approximation of
        `required_sample_size`, solved for the drop, plus half a unit because the exact test is
        discrete. `units` and `times` suppose other units, and a multiple of the repeats.
        """
        z = NormalDist().inv_cdf(1 - alpha) + NormalDist().inv_cdf(POWER)
        scale = self.units / (units or self.units)
        unit, noise = scale * float(self._shares @ self._shares), scale * self._chance / times
        if noise < 1e-24:
            # The test needs so many losses. Their Poisson mean is by Wilson and Hilferty (1931).
            k = ceil(log2(1 / alpha))
            return unit * k * (1 - 1 / (9 * k) + NormalDist().inv_cdf(POWER) / sqrt(9 * k)) ** 3
        return (z**2 * unit + sqrt(z**4 * unit**2 + 4 * z**2 * noise) + unit) / 2

    @cached_property
    def _chance(self) -> float:
        """The variance of `delta`, as the differences show it, or the repeats if they show more."""
        observed = float(self._shares**2 @ (self._differences - self.delta) ** 2)
        return max(observed, (self._noise() or (0.0, 0.0))[1])

    @cached_property
    def _caution(self) -> float:
        """The caution that the scores of either side call for, or the fewness of the changes."""
        before, after, weights = zip(*self._items, strict=True)
        graded = min(graded_share_of_repeats(side, weights) for side in (before, after))
        spread = sqrt(np.var(self._means, axis=1).mean())
        return max(
            caution_for_scores(graded), caution_for_changes(self._differences, self._shares, spread)
        )

    def _noise(self) -> tuple[float, float] | None:
        """Return the variance of `delta` from chance alone, with one repeat a side and as run.

        Returns None if no item has repeats to estimate it from.
        """
        total = fsum(item.weight for item in self._items)
        one_each = at_present = 0.0
        repeated = False
        for before, after, weight in self._items:
            if spreads := [_variance(side) for side in (before, after) if len(side) > 1]:
                repeated = True
                variance = (weight / total) ** 2 * fsum(spreads) / len(spreads)
                one_each += 2 * variance
                at_present += (1 / len(before) + 1 / len(after)) * variance
        return (one_each, at_present) if repeated else None

    def _by_cluster(self) -> Iterator[Draws]:
        """Yield the draws with each cluster merged, since its items may rise or fall together."""
        members: dict[Hashable, list[Draws]] = defaultdict(list)
        for cluster, item in zip(self._clusters, self._items, strict=True):
            members[cluster, len(item.baseline), len(item.candidate)].append(item)
        for items in members.values():
            if len(items) == 1:
                yield items[0]
            else:
                before, after, weights = zip(*items, strict=True)
                yield Draws(np.dot(weights, before).tolist(), np.dot(weights, after).tolist(), 1)


def _variance(values: Sequence[float]) -> float:
    mean = fsum(values) / len(values)
    return fsum((value - mean) ** 2 for value in values) / (len(values) - 1)
