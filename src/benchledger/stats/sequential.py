"""Tests paired differences sequentially, staying valid however often the test is checked.

The test is an e-process, built by betting (Waudby-Smith and Ramdas, 2024). For each of several
fixed stakes, that share of a notional wealth is bet on the next difference being a loss. If the
candidate is no worse, the chance that the mean wealth ever reaches 1/alpha is at most alpha
(Ville's inequality).
"""

from math import exp

import numpy as np

from benchledger.stats.means import Floats

_STAKES = np.array([0.2, 0.35, 0.5, 0.65, 0.8, 0.95])


class SequentialTest:
    """A sequential test of the hypothesis that the mean drop is at most `tolerance`.

    The differences must be independent and come in a random order, with weights of at most 1.
    """

    def __init__(self, tolerance: float = 0.0) -> None:
        self._tolerance = tolerance
        self._differences: list[float] = []
        self._weights: list[float] = []
        self._log_wealth = np.zeros(len(_STAKES))
        self._peak = 0.0

    def add(self, difference: float, weight: float) -> None:
        self._differences.append(difference)
        self._weights.append(weight)
        self._log_wealth += _log_gains(np.array([difference]), weight, -self._tolerance)[0]
        self._peak = max(self._peak, float(_log_mean(self._log_wealth)))

    @property
    def p_value(self) -> float:
        """The p-value, valid at any stopping time: 1 over the highest mean wealth so far."""
        return exp(-self._peak)

    def interval(self, alpha: float) -> tuple[float, float]:
        """Return the range of mean differences that were never rejected, at `alpha` a side."""
        if not self._differences:
            return -1.0, 1.0
        differences, weights = np.array(self._differences), np.array(self._weights)
        return -_upper_end(-differences, weights, alpha), _upper_end(differences, weights, alpha)


def _upper_end(differences: Floats, weights: Floats, alpha: float) -> float:
    low, high = -1.0, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        peak = _log_mean(_log_gains(differences, weights, middle).cumsum(axis=0)).max()
        low, high = (low, middle) if peak >= -np.log(alpha) else (middle, high)
    return low


def _log_gains(differences: Floats, weights: Floats | float, mean: float) -> Floats:
    """Return the log growth of wealth from bets that the true mean is below `mean`.

    There is a row for each difference and a column for each stake.
    """
    odds = weights * (mean - differences) / (1 - mean)
    return np.asarray(np.log1p(np.outer(odds, _STAKES)))


def _log_mean(log_wealth: Floats) -> Floats:
    return np.asarray(np.logaddexp.reduce(log_wealth, axis=-1) - np.log(len(_STAKES)))
