"""Finds categories that lost most of their score, however small they are for a test."""

from collections.abc import Iterable
from math import fsum

from benchledger.domain.errors import counted, format_list
from benchledger.gating.cases import GateInput
from benchledger.gating.checks import MOST_NAMED, exceeds, is_large, reaches
from benchledger.queries.pairing import Pair
from benchledger.stats.binomial import at_least

# A category that loses three quarters of the scale has collapsed, given this much evidence.
_NEARLY_ALL, _LOST_ITEMS, _LOST_ANSWERS = 0.75, 3, 6
# With less, its losses must be this unlikely at the rate at which the run loses items.
_UNLIKELY = 0.01


def fallen_categories(case: GateInput) -> dict[str, GateInput]:
    """Those with a large drop that is over half of their score, with errors as wrong."""
    return {
        name: part
        for name, part in case.categories.items()
        if is_large(part.drop, case.rules) and exceeds(part.drop, part.baseline_score / 2)
    }


def collapsed_categories(case: GateInput) -> list[str]:
    """The fallen categories that stray flips do not explain, alone or taken together."""
    if not (fallen := fallen_categories(case)):
        return []
    count = len(case.categories)
    elsewhere = _loss_rate(p for p in case.asked_pairs if p.candidate.entry.category not in fallen)
    found = {
        name
        for name, part in fallen.items()
        if _is_plain(part) or _chance(part, elsewhere) * count <= _UNLIKELY
    }
    # Leaving several categories out would understate the rate, so here they stay in.
    overall = _loss_rate(case.asked_pairs)
    ranked = sorted((_chance(part, overall), name) for name, part in fallen.items())
    for rank, (chance, _) in enumerate(ranked, 1):
        if at_least(rank, count, chance) <= _UNLIKELY:
            found |= {name for _, name in ranked[:rank]}
    return [name for name in fallen if name in found]


def categories_in_words(case: GateInput, names: Iterable[str]) -> str:
    parts = ((name, case.categories[name]) for name in names)
    each = (
        f'"{name}" ({part.baseline_score:.0%} -> {abs(part.baseline_score - part.drop):.0%}, '
        f"{counted(len(part.asked_pairs), 'item')})"
        for name, part in parts
    )
    return format_list(each, MOST_NAMED)


def _is_lost(pair: Pair) -> bool:
    return pair.candidate.strict_score < pair.baseline.score / 2


def _loss_rate(pairs: Iterable[Pair]) -> float:
    """By Laplace's rule, so that it is never zero."""
    lost = [_is_lost(pair) for pair in pairs]
    return (sum(lost) + 1) / (len(lost) + 2)


def _losses(category: GateInput) -> int:
    """The lost items, or as many as their weight stands for."""
    pairs = category.asked_pairs
    return max(sum(map(_is_lost, pairs)), round(category.drop * len(pairs)))


def _is_plain(category: GateInput) -> bool:
    pairs = category.asked_pairs
    answers = fsum((o.score - n.strict_score) * min(len(o.scores), n.asked) for o, n in pairs)
    has_evidence = _losses(category) >= _LOST_ITEMS or reaches(answers, _LOST_ANSWERS)
    return has_evidence and reaches(category.drop, _NEARLY_ALL)


def _chance(category: GateInput, rate: float) -> float:
    return at_least(_losses(category), len(category.asked_pairs), rate)
