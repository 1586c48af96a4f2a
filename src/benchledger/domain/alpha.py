"""Divides a candidate's share of alpha among the gate's tests, by weighted Bonferroni."""

from collections.abc import Mapping
from typing import NamedTuple

from benchledger.domain.decisions import GateRules

PREFERENCE_SHARE = 0.5
"""A judge's share, however many categories and metrics share the rest."""
# The overall score keeps the most, however many categories there are.
OVERALL, _ALL_CATEGORIES, EACH_MEASURE = 3, 2, 1


class AlphaShares(NamedTuple):
    """Each test's part of the policy's alpha."""

    overall: float
    per_measure: float
    categories: float
    """What the categories share, if any of them can be tested."""
    by_category: dict[str, float]
    """Only the categories that are tested."""


def divide_alpha(
    rules: GateRules, alpha: float, share: float, measures: int, categories: Mapping[str, int]
) -> AlphaShares:
    """Divide `share` among the score, so many metrics and `measures`, and the `categories`.

    Each category comes with its number of independent items.
    """
    if rules.preference:
        share *= 1 - PREFERENCE_SHARE
    without_categories = OVERALL + EACH_MEASURE * measures
    for_categories = share * _ALL_CATEGORIES / (without_categories + _ALL_CATEGORIES)
    tested = _testable(categories, alpha * for_categories) if rules.categories else set()
    unit = share / (without_categories + _ALL_CATEGORIES * bool(tested))
    by_category = {name: unit * _ALL_CATEGORIES / len(tested) for name in tested}
    return AlphaShares(unit * OVERALL, unit * EACH_MEASURE, for_categories, by_category)


def _testable(sizes: Mapping[str, int], alpha: float) -> set[str]:
    """Return the categories that get a share of alpha, by Tarone's method.

    A category that could not be significant even if it lost every item gets none.
    """
    for count in range(1, len(sizes) + 1):
        able = {name for name, units in sizes.items() if 0.5**units <= alpha / count}
        if len(able) <= count:
            return able
    return set()
