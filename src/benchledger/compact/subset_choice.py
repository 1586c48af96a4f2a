"""Chooses a selection method by cross-validation over models, and selects a subset with it."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import combinations
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchledger.compact import subsets
from benchledger.compact.rank_agreement import LEAST_TO_COMPARE, pairwise
from benchledger.compact.subsets import Method, Pool, Subset, item_response, observed_means
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats

FALLBACK, _ANCHORS, _DEFAULT_METHOD = "stratified", "anchors", "item_response"
METHODS: Mapping[str, Method] = {
    FALLBACK: subsets.stratified,
    _ANCHORS: subsets.anchors,
    _DEFAULT_METHOD: item_response,
}
LEAST_TO_VALIDATE = 6
LEAST_TO_TEST = 4
"""Cross-validation leaves out two models, and a method needs two more to learn from."""
RANDOM_DRAWS = 200
_TEST_GROUPS = 8
"""This makes at most 28 folds, each of which leaves out a quarter of the tested models."""
_FALLBACK_DRAWS = 5
_FEWEST_SPLITS, _MOST_SPLITS = 6, 16
_VALIDATION_EFFORT = 2_000_000
"""The aim for splits times models times candidates. With many models, few splits are enough."""
_MOST_CANDIDATES = 3000
_EXPENSIVE_SHARE = 0.1


class Limit(NamedTuple):
    """The most items that a subset may have, and the most that they may cost together."""

    size: int
    costs: Floats | None = None
    """The cost of each item, which matters only with `max_cost`."""
    max_cost: float | None = None

    def cost_ratio(self, items: Integers) -> float:
        """The cost of the items, as a multiple of what is allowed."""
        if self.costs is None or self.max_cost is None:
            return 0.0
        return round(float(self.costs[items].sum() / self.max_cost), 9)

    def affordable(self, pool: Pool) -> Pool:
        """Make ineligible the items that would crowd out many others, or break the limit alone.

        An item that costs over a tenth of the limit is left out, unless it is in the cheaper half.
        """
        if self.costs is None or self.max_cost is None or self.cost_ratio(pool.candidates) <= 1:
            return pool
        usual = max(_EXPENSIVE_SHARE * self.max_cost, float(np.median(self.costs[pool.candidates])))
        return replace(pool, eligible=pool.eligible & (self.costs <= min(usual, self.max_cost)))


class SubsetChoice(NamedTuple):
    method: str
    subset: Subset
    validation: dict[str, float]
    """Each method's mean pairwise agreement in cross-validation. Empty where there was none."""


class Fold(NamedTuple):
    """Some models to test on, and a subset that was chosen without their scores."""

    unseen: Integers
    subset: Subset


def scores_on(pool: Pool, subset: Subset) -> Floats:
    """Each model's weighted mean score on the subset."""
    return observed_means(pool.scores[:, subset.items], subset.weights)


def random_subsets(
    pool: Pool, size: int, random: Generator, draws: int = RANDOM_DRAWS
) -> list[Subset]:
    size = min(size, len(pool.candidates))
    return [subsets.at_random(pool, size, random) for _ in range(draws)]


def split(models: int, aside: int, random: Generator) -> tuple[Integers, Integers]:
    """Split the models' rows at random into those to learn from and `aside` rows to test on."""
    order = random.permutation(models)
    return np.sort(order[aside:]), np.sort(order[:aside])


def choose(pool: Pool, limit: Limit, random: Generator, method: str | None = None) -> SubsetChoice:
    """Select a subset by `method`, or else by the method that does best in cross-validation.

    At least one item must be affordable. The subset is the same whether its method was named or
    chosen.
    """
    pool = limit.affordable(pool.by_family())
    limit = _clamp_size(limit, pool)
    pool = _thin(pool, max(_MOST_CANDIDATES, 2 * limit.size), random)
    if limit.size == len(pool.candidates) or not np.ptp(pool.targets):
        method = FALLBACK  # There is nothing to choose, or nothing to learn from.
    results = {} if method else _compare_methods(pool, limit, random.spawn(1)[0])
    method = method or (best_method(results) if results else FALLBACK)
    means = {name: float(each.mean()) for name, each in results.items()}
    return SubsetChoice(method, _select(method, pool, limit, random), means)


def best_method(results: Mapping[str, Floats]) -> str:
    """Name the method to use, given each method's agreement on the same splits.

    Item response is the default, since it gains most from the models that a split takes away.
    Splits of few models are noisy, so another method must lead it by more than a standard error.
    """

    def leads(one: str, other: str) -> bool:
        gains = results[one] - results[other]
        return bool(gains.mean() > gains.std(ddof=1) / sqrt(len(gains)))

    plain = _ANCHORS if results[_ANCHORS].mean() > results[FALLBACK].mean() else FALLBACK
    if leads(plain, _DEFAULT_METHOD) or np.array_equal(results[FALLBACK], results[_DEFAULT_METHOD]):
        return plain
    return _DEFAULT_METHOD


def _select(method: str, pool: Pool, limit: Limit, random: Generator) -> Subset:
    """Apply a method, asking for fewer items until the subset is within the cost limit."""
    size = limit.size
    while (excess := limit.cost_ratio((found := METHODS[method](pool, size, random)).items)) > 1:
        size = max(1, min(size - 1, int(size / excess)))
    return found


def _clamp_size(limit: Limit, pool: Pool) -> Limit:
    """Lower the size to the number of candidates, or to what the money buys at their mean cost."""
    affordable = len(pool.candidates) / max(1, limit.cost_ratio(pool.candidates))
    return limit._replace(size=max(1, min(limit.size, int(affordable + 1e-6))))


def _compare_methods(pool: Pool, limit: Limit, random: Generator) -> dict[str, Floats]:
    """Measure each method's pairwise agreement on a third of the models, over the same splits."""
    models = len(pool.scores)
    if models < LEAST_TO_VALIDATE:
        return {}

    def result(method: str, seen: Pool, unseen: Pool) -> float:
        draws = range(_FALLBACK_DRAWS if method == FALLBACK else 1)
        picks = (_select(method, seen, limit, random) for _ in draws)
        return float(np.mean([pairwise(scores_on(unseen, each), unseen.targets) for each in picks]))

    splits = np.clip(
        _VALIDATION_EFFORT // (models * len(pool.candidates)), _FEWEST_SPLITS, _MOST_SPLITS
    )
    rows = np.empty((splits, len(METHODS)))
    for row in rows:
        seen, unseen = map(pool.of_models, split(models, models // 3, random))
        row[:] = [result(method, seen, unseen) for method in METHODS]
    rows = rows[np.isfinite(rows).all(axis=1)]
    return dict(zip(METHODS, rows.T, strict=True)) if len(rows) > 1 else {}


def _thin(pool: Pool, most: int, random: Generator) -> Pool:
    """Thin a large pool by a stratified sample, to bound the time. Targets still use every item."""
    if len(pool.candidates) <= most:
        return pool
    kept = subsets.stratified(pool, most, random)
    shares = np.zeros(len(pool.shares))
    shares[kept.items] = kept.weights
    return replace(pool, eligible=shares > 0, thinned_shares=shares)


def cross_validate(
    pool: Pool, limit: Limit, method: str, seen: Integers, tested: Integers, random: Generator
) -> list[Fold]:
    """Select by `method` from the `seen` rows again, without each pair of the `tested` among them.

    This is leave-pair-out cross-validation, with many models in blocks. It leaves the method nearly
    as many models as it has for the real selection, and keeps each family together. A fold in which
    the method has nothing to learn from is dropped, since it would measure another method.
    """
    if pool.count_models(seen) < LEAST_TO_TEST:
        return []
    families = random.permutation(np.unique(pool.families[tested]))
    folds = []
    for groups in combinations(np.array_split(families, min(len(families), _TEST_GROUPS)), 2):
        unseen = np.flatnonzero(np.isin(pool.families, np.concatenate(groups)))
        choice = choose(pool.of_models(np.setdiff1d(seen, unseen)), limit, random, method)
        if choice.method == method:
            folds.append(Fold(unseen, choice.subset.normalised()))
    return folds


def train_test_split(
    pool: Pool, rows: Integers, share: float, known: Collection[int], random: Generator
) -> tuple[Integers, Integers]:
    """Split `rows` into those to learn from and a `share` of their families to test on.

    No family with a `known` row is tested on. The test set is empty unless both sides get enough
    models to compare.
    """
    models = pool.count_models(rows)
    free = random.permutation(np.setdiff1d(pool.families[rows], pool.families[list(known)]))
    wanted = max(LEAST_TO_COMPARE, round(share * models))
    count = min(wanted, len(free), models - LEAST_TO_COMPARE)
    is_aside = np.isin(pool.families[rows], free[: count if count >= LEAST_TO_COMPARE else 0])
    return rows[~is_aside], rows[is_aside]
