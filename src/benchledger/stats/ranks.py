"""Computes a leaderboard's statistics: ranks with bootstrap intervals, ties, pass@k and pass^k."""

from collections.abc import Sequence

import numpy as np

from benchledger.stats.linking import Integers, ItemScores
from benchledger.stats.means import Floats

_ROUNDS, _DRAWS_A_ROUND = 20, 100  # In rounds, to bound the memory.
_TIE = 1e-9
_Z = 1.96  # of a two-sided test at 5%


def rank_models(models: Sequence[ItemScores]) -> list[tuple[int, tuple[int, int]]]:
    """Return each model's rank, with a 95% bootstrap interval.

    Whole clusters are resampled with a fixed seed, and all models get the same 2,000 resamples.
    Models that tie share the best of their places as a rank, and span all of them as an interval.
    """
    clusters = np.unique(np.concatenate([model.clusters for model in models]))
    sums, weights = np.zeros((2, len(clusters), len(models)))
    for n, model in enumerate(models):
        members = np.searchsorted(clusters, model.clusters)
        sums[:, n] = np.bincount(members, model.weights * model.scores, len(clusters))
        weights[:, n] = np.bincount(members, model.weights, len(clusters))
    scores = sums.sum(axis=0) / weights.sum(axis=0)
    random, evenly = np.random.default_rng(0), np.full(len(clusters), 1 / len(clusters))
    places = []
    for _ in range(_ROUNDS):
        counts = random.multinomial(len(clusters), evenly, _DRAWS_A_ROUND).astype(float)
        totals = counts @ weights
        # A model keeps its own score in a resample that has none of its items.
        drawn = np.tile(scores, (_DRAWS_A_ROUND, 1))
        places.append(_places(np.divide(counts @ sums, totals, out=drawn, where=totals > 0)))
    best, worst = np.concatenate(places, axis=1)
    ranks = _places(scores[None])[0, 0]
    low = np.minimum(ranks, np.quantile(best, 0.025, axis=0, method="lower"))
    high = np.maximum(ranks, np.quantile(worst, 0.975, axis=0, method="higher"))
    return [(int(r), (int(a), int(b))) for r, a, b in zip(ranks, low, high, strict=True)]


def trails(model: ItemScores, leader: ItemScores) -> bool:
    """Whether a model is behind the leader by more than chance explains, on the items of both.

    It is the score test of the clusters' paired differences, two-sided at 5%. For right-or-wrong
    items that is McNemar's (1947) test.
    """
    _, own, theirs = np.intersect1d(model.items, leader.items, return_indices=True)
    leads = model.weights[own] * (leader.scores[theirs] - model.scores[own])
    sums = np.bincount(np.unique(model.clusters[own], return_inverse=True)[1], leads)
    return bool(sums.sum() > _Z * np.linalg.norm(sums) + _TIE)


def rank_by_intervals(
    values: Sequence[float], intervals: Sequence[tuple[float, float]]
) -> list[tuple[int, tuple[int, int]]]:
    """Return each value's rank, highest first, with the places that the intervals leave open.

    Two models are told apart only if their intervals do not overlap. That ignores that they share
    items, so the range is wider than a paired bootstrap's.
    """
    low, high = np.transpose(intervals)
    ranks = _places(np.array([values]))[0, 0]
    best = np.minimum(ranks, 1 + (low - high[:, None] > _TIE).sum(axis=1))
    worst = np.maximum(ranks, (high - low[:, None] >= -_TIE).sum(axis=1))
    return [(int(r), (int(a), int(b))) for r, a, b in zip(ranks, best, worst, strict=True)]


def pareto_optimal(costs: Sequence[float], scores: Sequence[float]) -> list[bool]:
    """Whether each model is unbeaten: no other is as good on both counts, and better on one."""
    cost, score = np.array(costs), np.array(scores)
    savings = np.where(np.isclose(cost[:, None], cost, rtol=_TIE, atol=0), 0, cost[:, None] - cost)
    leads = score - score[:, None]
    beats = (savings >= 0) & (leads >= -_TIE) & ((savings > 0) | (leads > _TIE))
    return [not each for each in beats.any(axis=1)]


def _places(scores: Floats) -> Integers:
    """Return the best and the worst place that ties allow, for scores of resamples by models."""
    leads = scores[:, None, :] - scores[:, :, None]
    return np.array([1 + (leads > _TIE).sum(axis=2), (leads >= -_TIE).sum(axis=2)])


def pass_hat_k(passes: Integers, repeats: Integers, k: int) -> Floats:
    """Estimate for each item the chance that all of k tries pass (Yao and others, 2024).

    It is C(passes, k) / C(repeats, k), the mean over every choice of k repeats, which is unbiased.
    """
    taken = np.arange(k)[:, None]
    chances: Floats = (np.maximum(passes - taken, 0) / (repeats - taken)).prod(axis=0)
    return chances


def pass_at_k(passes: Integers, repeats: Integers, k: int) -> Floats:
    """Estimate for each item the chance that any of k tries passes (Chen and others, 2021)."""
    return 1 - pass_hat_k(repeats - passes, repeats, k)
