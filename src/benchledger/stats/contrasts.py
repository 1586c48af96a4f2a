"""Tests whether some items score differently from others like them, or are failed together."""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import comb, erfc, sqrt
from typing import NamedTuple

import numpy as np

from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

FEWEST_MODELS, MOST_MODELS = 3, 150
"""The numbers of models that `shared_failures` accepts. With more, its sums overflow a float."""
_FITTING_STEPS = 200


class Contrast(NamedTuple):
    """How far a set of values lies from others in the same strata, with a p-value."""

    excess: float
    """The mean of the chosen values, less that of as many drawn from the same strata."""
    p_value: float


def contrasts(values: Floats, strata: Integers, sets: Iterable[Integers]) -> Iterator[Contrast]:
    """Test each set of indices against the rest, by a two-sided permutation test within strata.

    For values of 0 and 1 it is Mantel and Haenszel's (1959). Many tests need the far tail, where a
    normal curve is too thin for rare failures, so a gamma curve takes the skew into account.
    """
    strata = np.unique(strata, return_inverse=True)[1]
    sizes = np.bincount(strata).astype(float)
    centred = values - (np.bincount(strata, values) / sizes)[strata]
    second, third = (np.bincount(strata, centred**power) / sizes for power in (2, 3))
    # The continuity correction is half of what one value can add to a sum, so it shrinks with the
    # range of graded scores.
    correction = min(1.0, float(np.ptp(values))) / 2 if len(values) else 0.0
    for chosen in sets:
        drawn = np.bincount(strata[chosen], minlength=len(sizes))
        spread = drawn * (sizes - drawn) / np.maximum(sizes - 1, 1)
        skew_factor = spread * (sizes - 2 * drawn) / np.maximum(sizes - 2, 1)
        total = float(centred[chosen].sum())
        p_value = _two_sided_p(
            total, float(spread @ second), float(skew_factor @ third), correction
        )
        yield Contrast(total / max(len(chosen), 1), p_value)


def category_biases(scores: Floats, categories: Integers, kinds: Integers) -> list[list[Contrast]]:
    """Test whether each model does better or worse in each category than its ability implies.

    `scores` is models by independent units, with NaN for none. Under a Rasch model, who solved a
    unit does not depend on its difficulty once it is known how many did. So units are compared with
    those of the same total, the same models and the same kind, and nothing is fitted.
    """
    seen = ~np.isnan(scores)
    totals = np.nansum(scores, axis=0)
    keys = np.column_stack([np.packbits(seen, axis=0).T, np.rint(2 * totals), kinds])
    strata = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    residuals = scores - totals / np.maximum(seen.sum(axis=0), 1)
    found = []
    for row, has in zip(residuals, seen, strict=True):
        sets = (np.flatnonzero(categories[has] == n) for n in range(categories.max() + 1))
        found.append(list(contrasts(row[has], strata[has], sets)))
    return found


def shared_failures(failed: Floats, alpha: float) -> list[tuple[Integers, float]]:
    """Find sets of units that exactly the same models fail, more than their abilities explain.

    `failed` is models by units, of 0 and 1. Each set comes with the size to expect under a Rasch
    model. The chance of any false find is at most about `alpha`.
    """
    from scipy.special import bdtrc

    models, totals = len(failed), failed.sum(axis=0).astype(int)
    mixed = np.flatnonzero((totals > 0) & (totals < models))
    if not FEWEST_MODELS <= models <= MOST_MODELS or not len(mixed):
        return []
    with_total = np.bincount(totals[mixed], minlength=models + 1)
    odds = _failure_odds(failed[:, mixed].sum(axis=1), with_total)
    [sums] = _symmetric_sums(odds[None])
    patterns = [failed[:, unit].tobytes() for unit in mixed]
    found = []
    for pattern, count in Counter(patterns).most_common():
        failing = np.frombuffer(pattern) > 0
        k = int(failing.sum())
        chance = min(1.0, float(odds[failing].prod() / sums[k]))
        comparisons = comb(models, k) * (models - 1)
        if count >= 3 and bdtrc(count - 1, with_total[k], chance) * comparisons <= alpha:
            units = mixed[[each == pattern for each in patterns]]
            found.append((units, chance * float(with_total[k])))
    return found


def _two_sided_p(total: float, variance: float, third_moment: float, correction: float) -> float:
    """Return the two-sided p-value of a sum, from a gamma curve if its tail is skewed."""
    from scipy.special import gammaincc

    if variance < 1e-12:
        return 1.0
    z = max(0.0, abs(total) - correction) / sqrt(variance)
    skew = float(np.sign(total)) * third_moment / variance**1.5
    if skew < 0.01:
        return erfc(z / sqrt(2))
    shape = 4 / skew**2
    return min(1.0, 2 * float(gammaincc(shape, shape + z * sqrt(shape))))


def _failure_odds(failures: Floats, with_total: Integers) -> Floats:
    """Fit each model's odds of failing, by conditional maximum likelihood and iterative scaling."""
    odds: Floats = np.ones(len(failures))
    for _ in range(_FITTING_STEPS):
        [whole] = _symmetric_sums(odds[None])
        without = _symmetric_sums(odds * (1 - np.eye(len(odds))))
        expected = odds * (without[:, :-1] / whole[1:] @ with_total[1:])
        change = np.log((failures + 0.5) / (expected + 0.5))
        odds = odds * np.exp(change)
        odds = np.clip(odds / np.exp(np.log(odds).mean()), 1e-3, 1e3)
        if np.ptp(change) < 1e-3:
            break
    return odds


def _symmetric_sums(rows: Floats) -> Floats:
    """Return each row's elementary symmetric polynomials.

    The one at index k is the sum of the products of any k of the row's values.
    """
    sums = np.zeros((len(rows), rows.shape[1] + 1))
    sums[:, 0] = 1
    for column in rows.T:
        sums[:, 1:] += column[:, None] * sums[:, :-1]
    return sums
