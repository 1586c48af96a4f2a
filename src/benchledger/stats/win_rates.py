"""Estimates how often one side of a pair is preferred, and tests that against one half."""

from collections.abc import Hashable, Sequence
from functools import cached_property

from numpy.typing import ArrayLike

from benchledger.stats.means import cluster_means
from benchledger.stats.paired import difference_interval, sign_flip_p

_JUST = 1e-6


class WinRate:
    """The weighted share of wins, with a tie as half a win.

    It takes each pair's outcome, from -1 for a loss to 1 for a win, with its weight and cluster.
    The clusters are the independent units, so neither repeats nor related items add confidence.
    For single pairs of equal weight, the test is the exact sign test and the interval is Tango's.
    """

    def __init__(
        self, outcomes: ArrayLike, weights: ArrayLike, clusters: Sequence[Hashable]
    ) -> None:
        self._means, self._shares = cluster_means(outcomes, weights, clusters)
        self.rate = abs(round((1 + float(self._shares @ self._means)) / 2, 12))  # Never -0.0.

    @cached_property
    def p_below(self) -> float:
        """The chance of a rate this low if either side of each cluster were as likely to win."""
        return sign_flip_p(self._means * self._shares)

    @cached_property
    def p_above(self) -> float:
        return sign_flip_p(-self._means * self._shares)

    def interval(self, alpha: float) -> tuple[float, float]:
        """The interval at level 1 - 2 * alpha. It leaves out 0.5 exactly when a test rejects."""
        low, high = difference_interval(self._means, self._shares, 1 - 2 * alpha)
        low = max(low, _JUST) if self.p_above <= alpha else min(low, 0.0)
        high = min(high, -_JUST) if self.p_below <= alpha else max(high, 0.0)
        return min((1 + low) / 2, self.rate), max((1 + high) / 2, self.rate)
