"""Gives each class's precision and recall under `label`, and the confusions between classes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from benchledger.domain.classes import ClassChange, ClassScore, Confusion
from benchledger.queries.metric_rows import stored_statistics
from benchledger.queries.pairing import Pair
from benchledger.scoring.summed_metrics import MACRO_F1

_Cell = tuple[str, str | None]
"""An expected class, and the one that was given, if any."""


class _SharedItem(NamedTuple):
    id: str
    weight: float
    baseline: list[_Cell]
    candidate: list[_Cell]


def class_scores(items: Iterable[tuple[float, Sequence[_Cell]]]) -> list[ClassScore]:
    """Score each class that is expected or given, from each item's weight and its repeats."""
    hits, expected, given, support = (defaultdict[str, float](float) for _ in range(4))
    for weight, repeats in items:
        for wanted, said in repeats:
            support[wanted] += 1 / len(repeats)
            expected[wanted] += weight / len(repeats)
            if said is not None:
                given[said] += weight / len(repeats)
                hits[said] += weight / len(repeats) * (said == wanted)
    return [
        ClassScore(
            label=name,
            precision=hits[name] / given[name] if name in given else None,
            recall=hits[name] / expected[name] if name in expected else None,
            support=round(support[name]),
        )
        for name in sorted({*expected, *given})
    ]


def class_changes(pairs: Sequence[Pair]) -> list[ClassChange]:
    """Compare each class on the shared items, the largest fall in recall first."""
    items = _shared_items(pairs)
    before = {s.label: s for s in class_scores((each.weight, each.baseline) for each in items)}
    after = {s.label: s for s in class_scores((each.weight, each.candidate) for each in items)}
    absent = ClassScore(label="", precision=None, recall=None, support=0)
    changes = [
        ClassChange(
            label=name,
            support=after.get(name, absent).support,
            baseline_precision=before.get(name, absent).precision,
            candidate_precision=after.get(name, absent).precision,
            baseline_recall=before.get(name, absent).recall,
            candidate_recall=after.get(name, absent).recall,
        )
        for name in sorted({*before, *after})
    ]
    return sorted(changes, key=lambda change: -change.fall)


def grown_confusions(pairs: Sequence[Pair]) -> list[Confusion]:
    """List the confusions that the candidate makes more often, the largest growth first."""
    before, after = defaultdict[_Cell, float](float), defaultdict[_Cell, float](float)
    ids = defaultdict(list)
    for item in _shared_items(pairs):
        for cell in {each for each in (*item.baseline, *item.candidate) if each[0] != each[1]}:
            old, new = (side.count(cell) / len(side) for side in (item.baseline, item.candidate))
            before[cell] += old
            after[cell] += new
            if new > old:
                ids[cell].append(item.id)
    confusions = (
        Confusion(
            expected=cell[0],
            given=cell[1],
            before=round(before[cell], 9),
            after=round(after[cell], 9),
            items=tuple(members),
        )
        for cell, members in ids.items()
    )
    grown = [each for each in confusions if each.after > each.before]
    return sorted(grown, key=lambda c: (c.before - c.after, c.expected, c.given or ""))


def class_metric(names: Iterable[str]) -> str | None:
    """Choose the metric whose classes are reported, where several scorers are `label`."""
    named = (name for name in names if name.rpartition(".")[2] == MACRO_F1.name)
    return min(named, key=lambda name: (name != MACRO_F1.name, name), default=None)


def _shared_items(pairs: Sequence[Pair]) -> list[_SharedItem]:
    """Return the items that have classes on both sides."""
    parsed = [[list(map(stored_statistics, side.results)) for side in pair] for pair in pairs]
    name = class_metric({key for _, new in parsed for each in new for key in each})
    if name is None:
        return []
    items = []
    for (_, outcome), sides in zip(pairs, parsed, strict=True):
        old, new = ([tuple(each[name]) for each in side if name in each] for side in sides)
        if old and new:
            items.append(_SharedItem(outcome.entry.id, outcome.weight, old, new))
    return items
