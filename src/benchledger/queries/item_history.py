"""What became of one item in each run that had it."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Run
from benchledger.storage.results import read_item_answers, read_matching_items
from benchledger.storage.store import Reader

_LONGEST_ANSWER = 400
_DIFFERENCES = (None, "another reference", "another question")


class Appearance(NamedTuple):
    run: Run
    item: str
    """Its id in that run's version."""
    differs: str | None
    """How the item differs there, if it does."""
    score: float | None
    """The mean of the repeats. None after an error, or if the run has not reached it."""
    answer: str | None
    """The start of the worst repeat's."""


def item_history(source: Reader, entry: ItemEntry, runs: Sequence[Run]) -> list[Appearance]:
    """In the order of `runs`, which are of one benchmark.

    Content goes before ids, which may be row numbers.
    """
    if not runs:
        return []
    candidates = defaultdict(list)
    for other in read_matching_items(source, runs[0].benchmark, entry):
        asks_the_same = entry.request is not None and other.request == entry.request
        distance = 0 if other.hash == entry.hash else 1 if asks_the_same else 2
        candidates[other.version].append((distance, other.id != entry.id, other.id))
    nearest = {version: min(found) for version, found in candidates.items()}
    having = [run for run in runs if run.benchmark_version in nearest]
    ids, repeats = {item for *_, item in nearest.values()}, defaultdict(list)
    for given in read_item_answers(source, [run.run for run in having], ids, _LONGEST_ANSWER):
        repeats[given.run, given.item].append(given)
    history = []
    for run in having:
        distance, _, item = nearest[run.benchmark_version]
        own = repeats[run.run, item]
        score = fmean(each.score for each in own) if own else None
        answer = min(own, key=lambda each: each.score).answer if own else None
        history.append(Appearance(run, item, _DIFFERENCES[distance], score, answer))
    return history
