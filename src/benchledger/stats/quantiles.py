"""Estimates a quantile, such as the 95th percentile of latency, and its interval."""

from math import hypot

import numpy as np
from numpy.typing import ArrayLike


def quantile(values: ArrayLike, share: float) -> float:
    """The quantile, interpolated between neighbouring values as a median is."""
    return float(np.quantile(np.asarray(values, float), share))


def quantile_interval(values: ArrayLike, share: float, level: float = 0.95) -> tuple[float, float]:
    """The two-sided interval between two order statistics, which assumes no distribution.

    With too few values for that level, an end is the smallest or the largest value. At 95%, the
    95th percentile needs 72 values for an upper end of its own.
    """
    ordered, tail = np.sort(np.asarray(values, float)), (1 - level) / 2
    count = len(ordered)
    # The number of values below the true quantile is binomial.
    steps = np.log(np.arange(count, 0, -1) / np.arange(1, count + 1) * share / (1 - share))
    at_most = np.exp(count * np.log1p(-share) + np.cumsum([0, *steps])).cumsum()
    low, high = np.searchsorted(at_most, [tail, 1 - tail])
    return float(ordered[max(low - 1, 0)]), float(ordered[min(high, count - 1)])


def quantile_change_interval(
    before: ArrayLike, after: ArrayLike, share: float, level: float
) -> tuple[float, float]:
    """The two-sided interval of the change in a quantile, from each side's own interval.

    This is MOVER (Donner and Zou, 2012). It takes the sides for independent, so it is wider than it
    need be where the same items are slow on both. Where there are too few values to bound so high a
    quantile from above, the lower ends are those of the highest quantile that can be bounded.
    """
    old, new = quantile(before, share), quantile(after, share)
    bounded = min(share, ((1 - level) / 2) ** (1 / min(np.size(before), np.size(after))))
    old_low, new_low = (quantile_interval(side, bounded, level)[0] for side in (before, after))
    old_high, new_high = (quantile_interval(side, share, level)[1] for side in (before, after))
    down, up = hypot(new - new_low, old_high - old), hypot(new_high - new, old - old_low)
    return new - old - down, new - old + up
