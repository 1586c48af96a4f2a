"""Finds the items that two benchmarks share, whatever their names, ids and versions.

Imported results often come without questions. Such items are recognised by their results.
"""

from collections import Counter
from dataclasses import dataclass
from math import atanh, ceil, sqrt
from typing import NamedTuple, Self

import numpy as np
from numpy.random import default_rng

from benchledger.compact.subsets import observed_means
from benchledger.compact.targets import TargetBenchmark
from benchledger.stats.means import Floats
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_items

_STANDARD_ERRORS = 5
"""Results must be this much more alike than chance makes them."""
_LEAST_CORRELATION = 0.4
_LEAST_ITEMS, _LEAST_PATTERNS = 8, 4
_PERMUTATIONS = 200
_SCORES_PER_STRETCH, _SHORTEST_STRETCH = 32, 3


class Overlap(NamedTuple):
    items: int
    evidence: str


@dataclass(frozen=True)
class BenchmarkContent:
    """A benchmark's results, with the keys by which each of its items can be recognised."""

    target: TargetBenchmark
    keys: list[set[str]]

    @classmethod
    def read(cls, source: Reader, target: TargetBenchmark) -> Self:
        items = read_items(source, target.entries)
        keys = []
        for entry in target.entries:
            keys.append({entry.hash, entry.request or entry.hash})
            if item := items.get(entry.id):
                variables = sorted(item.all_variables.values())
                shown = " ".join([item.question, item.context or "", *variables, str(item.tools)])
                keys[-1].add(" ".join(shown.casefold().split()))
        return cls(target, keys)

    def overlap(self, other: "BenchmarkContent") -> Overlap:
        """Count the items that `other` has too, by the kind of evidence that finds most."""
        theirs, ours = set().union(*other.keys), self.target
        found = [
            Overlap(sum(not keys.isdisjoint(theirs) for keys in self.keys), "the same items"),
            Overlap(_count_by_id(ours, other.target), "the same ids, with matching results"),
            Overlap(_count_by_results(ours, other.target), "the same results"),
        ]
        return max(found, key=lambda each: each.items)


def _count_by_id(ours: TargetBenchmark, theirs: TargetBenchmark) -> int:
    """Count the shared ids, if they are hard or easy in both benchmarks alike.

    Ids such as 1, 2, 3 prove nothing alone. This needs no shared model, and holds for a new run of
    the same items. It compares the steps between neighbours, since two unrelated benchmarks may
    both go from easy to hard.
    """
    one, other = _difficulties(ours), _difficulties(theirs)
    pairs = np.array([(one[item], other[item]) for item in one if item in other]).reshape(-1, 2)
    steps = np.diff(pairs[np.isfinite(pairs).all(axis=1)], axis=0).round(9)
    if len(steps) < _LEAST_ITEMS or not np.ptp(steps, axis=0).all():
        return 0
    correlation = min(float(np.corrcoef(steps.T)[0, 1]), 1 - 1e-9)
    if correlation < _LEAST_CORRELATION:
        return 0
    return len(pairs) * (atanh(correlation) * sqrt(len(steps) - 3) >= _STANDARD_ERRORS)


def _difficulties(target: TargetBenchmark) -> dict[str, float]:
    scores = target.scores(list(target.rows))
    means = observed_means(scores.T, np.ones(len(scores))).tolist()
    return {entry.id: mean for entry, mean in zip(target.entries, means, strict=True)}


def _count_by_results(ours: TargetBenchmark, theirs: TargetBenchmark) -> int:
    """Count the items on which each model scores as on an item of the other benchmark."""
    scores = _aligned_scores(ours, theirs)
    one, other = map(_patterns, scores)
    length = max(_SHORTEST_STRETCH, ceil(_SCORES_PER_STRETCH / max(1, len(scores[0]))))
    return max(_count_in_any_order(one, other), _count_in_order(one, other, length))


def _count_in_order(one: list[bytes], other: list[bytes], length: int) -> int:
    """Count the items in stretches of `length` patterns that both benchmarks have once.

    This works with few models, whose single patterns prove nothing. The other benchmark in reverse
    shows how many stretches match by chance.
    """

    def stretches(patterns: list[bytes]) -> dict[tuple[bytes, ...], int]:
        every = [tuple(patterns[at : at + length]) for at in range(len(patterns) - length + 1)]
        counts = Counter(every)
        return {each: at for at, each in enumerate(every) if counts[each] == 1}

    own = stretches(one)
    found, by_chance = (own.keys() & stretches(each).keys() for each in (other, other[::-1]))
    if len(found) < 2 * (length + _STANDARD_ERRORS * len(by_chance)) + _LEAST_ITEMS:
        return 0
    return len({own[each] + step for each in found for step in range(length)})


def _count_in_any_order(one: list[bytes], other: list[bytes]) -> int:
    """Count the matching patterns of scores, if they are more than chance gives.

    With few models, many items have the same pattern anyway. So a permutation test deals the items
    of both benchmarks out again, and counts the matches that remain.
    """
    matched = (Counter(one) & Counter(other)).total()
    if matched < _LEAST_ITEMS or len(set(one) & set(other)) < _LEAST_PATTERNS:
        return 0
    if matched == len(one) == len(other):
        return matched
    numbers = {pattern: number for number, pattern in enumerate(dict.fromkeys(one + other))}
    totals = np.bincount([numbers[pattern] for pattern in one + other])
    dealt = default_rng(0).multivariate_hypergeometric(totals, len(one), _PERMUTATIONS)
    by_chance = np.minimum(dealt, totals - dealt).sum(axis=1)
    return matched * bool(matched > by_chance.mean() + _STANDARD_ERRORS * max(by_chance.std(), 1))


def _aligned_scores(ours: TargetBenchmark, theirs: TargetBenchmark) -> list[Floats]:
    """Both benchmarks' scores for the same models. Renamed models are paired by their ranks."""
    if shared := sorted(ours.rows.keys() & theirs.rows.keys()):
        return [ours.scores(shared), theirs.scores(shared)]

    def ranked(target: TargetBenchmark) -> Floats:
        models = list(target.rows)
        return target.scores(models)[np.argsort(target.totals(models), kind="stable")]

    return [ranked(ours), ranked(theirs)]


def _patterns(scores: Floats) -> list[bytes]:
    return [column.tobytes() for column in np.nan_to_num(scores, nan=-1).round(6).T]
