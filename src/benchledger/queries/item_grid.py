"""Reads one model's runs on a benchmark as a grid of runs by items.

Unlike a `ScoreMatrix`, the grid follows an item through its edits, and marks them. An item is
known by its content under any id, or else by its id.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cache
from itertools import pairwise
from statistics import median
from typing import Literal, NamedTuple

import numpy as np

from benchledger.domain.benchmarks import benchmark_hash
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Run
from benchledger.queries.item_patterns import Flags, Patterns, find_patterns
from benchledger.queries.score_matrix import FULL_MARKS
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats
from benchledger.storage.failures import count_errors
from benchledger.storage.results import read_scores
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_entries

GRID_RUNS = 30
"""How many runs are shown at a time."""
Outcome = Literal["absent", "unscored", "error", "right", "wrong", "mixed", "partial"]
"""An item is `absent` from a version that lacks it, and `mixed` if only some repeats are right."""


class ItemGrid(NamedTuple):
    """Each array is of runs by items."""

    runs: Sequence[Run]
    entries: list[ItemEntry]
    """Each item as it last was, in the order of the latest version. Removed items follow."""
    ids: list[dict[int, str]]
    """For each run, the id that each of its items had then."""
    scores: Floats
    """The mean of the scored repeats, or NaN where there is none."""
    passes: Integers
    repeats: Integers
    """How many repeats have a score."""
    errors: Integers
    reused: Flags
    """Whether all the scored answers were taken from another run."""
    revised: Flags
    """Whether the item, the prompt or the scorer has changed since the item was last asked."""
    present: Flags

    def outcomes(self) -> np.ndarray:
        rules: dict[Outcome, Flags] = {
            "absent": ~self.present,
            "error": (self.repeats == 0) & (self.errors > 0),
            "unscored": self.repeats == 0,
            "right": self.passes == self.repeats,
            "wrong": self.scores == 0,
            "mixed": np.isclose(self.scores * self.repeats, self.passes),
        }
        return np.select(list(rules.values()), list(rules), "partial")

    def patterns(self, items: Integers | slice = slice(None)) -> Patterns:
        # A revision that met an error shows in the next score.
        revised, waiting = np.zeros_like(self.revised), np.zeros(len(self.entries), dtype=bool)
        for run, scored in enumerate(self.repeats > 0):
            waiting |= self.revised[run]
            revised[run], waiting = waiting & scored, waiting & ~scored
        arrays: tuple[np.ndarray, ...] = (
            self.scores,
            self.passes,
            self.repeats,
            self.reused,
            revised,
        )
        return find_patterns(*(each[:, items] for each in arrays))

    def always_wrong(self) -> Flags:
        """Mark the items that have scores, all of which are zero."""
        return np.asarray(self.repeats.any(axis=0) & (np.nansum(self.scores, axis=0) == 0))

    def latest(self, runs: int) -> "ItemGrid":
        """Return the grid of the last `runs`. Their items come first, and so keep their places."""
        items = int(self.present[-runs:].any(axis=0).sum())
        arrays = {
            name: each[-runs:, :items]
            for name, each in self._asdict().items()
            if isinstance(each, np.ndarray)
        }
        lists = {
            "runs": self.runs[-runs:],
            "ids": self.ids[-runs:],
            "entries": self.entries[:items],
        }
        return ItemGrid(**lists | arrays)  # type: ignore[arg-type]


class _Layout(NamedTuple):
    """Where a version's items are in the grid."""

    places: dict[str, int]
    contents: Integers
    """A number for each, equal across versions where the content, prompt and scorer are."""


def read_grid(source: Reader, runs: Sequence[Run]) -> ItemGrid:
    """Read the grid of one benchmark's `runs`, which are given oldest first."""
    entries, layouts = _lay_out(source, runs)
    shape = len(runs), len(entries)
    sums, (passes, repeats, fresh, errors) = np.zeros(shape), np.zeros((4, *shape), dtype=np.int64)
    numbers = {run.run: n for n, run in enumerate(runs)}
    places = {run.run: layouts[run.benchmark_version].places for run in runs}

    @cache  # Most runs of a version list the same ids.
    def locate(version: str, ids: str) -> Integers:
        return np.array([layouts[version].places[item] for item in ids.split("\n")])

    def read(wanted: list[Run], only_fresh: bool) -> Iterator[tuple[int, Integers, Floats]]:
        names = [run.run for run in wanted if not run.is_unscored]
        for run, ids, values in read_scores(source, names, fresh=only_fresh):
            yield numbers[run], locate(runs[numbers[run]].benchmark_version, ids), values

    for n, items, values in read(list(runs), only_fresh=False):
        sums[n] = np.bincount(items, values, len(entries))
        passes[n] = np.bincount(items[values > FULL_MARKS], minlength=len(entries))
        repeats[n] = np.bincount(items, minlength=len(entries))
        fresh[n] = not runs[n].reused
    for n, items, _ in read([run for run in runs if run.reused > 0], only_fresh=True):
        fresh[n, items] = 1
    for run, item, count in count_errors(source, [run.run for run in runs if run.errors]):
        errors[numbers[run], places[run][item]] = count

    revised, present = np.zeros((2, *shape), dtype=bool)
    last = np.full(len(entries), -1)
    for n, layout in enumerate(layouts[run.benchmark_version] for run in runs):
        own = np.fromiter(layout.places.values(), np.int64)
        revised[n, own] = (last[own] >= 0) & (last[own] != layout.contents)
        present[n, own], last[own] = True, layout.contents
    ids = {name: {at: item for item, at in each.places.items()} for name, each in layouts.items()}
    return ItemGrid(
        runs=runs,
        entries=entries,
        ids=[ids[run.benchmark_version] for run in runs],
        scores=sums / np.where(repeats, repeats, np.nan),
        passes=passes,
        repeats=repeats,
        errors=errors,
        reused=(repeats > 0) & (fresh == 0),
        revised=revised,
        present=present,
    )


def _lay_out(source: Reader, runs: Sequence[Run]) -> tuple[list[ItemEntry], dict[str, _Layout]]:
    """Give each item of each version its place, from the latest version back."""
    items: list[ItemEntry] = []
    layouts: dict[str, _Layout] = {}
    by_both: dict[object, int] = {}
    by_content: dict[object, int] = {}
    by_id: dict[object, int] = {}
    contents: dict[tuple[str, str], int] = {}
    for name in dict.fromkeys(run.benchmark_version for run in reversed(runs)):
        version = get_version(source, runs[0].benchmark, name)
        entries = read_entries(source, version.benchmark, name)
        # Copies of an item share their content, so each first looks for its own id as well.
        matches: list[tuple[dict[object, int], Sequence[object]]] = [
            (by_both, [(entry.id, entry.hash) for entry in entries]),
            (by_content, [entry.hash for entry in entries]),
            (by_id, [entry.id for entry in entries]),
        ]
        found: dict[str, int] = {}
        taken: set[int] = set()
        for known, keys in matches:
            for entry, key in zip(entries, keys, strict=True):
                if key in known and entry.id not in found and known[key] not in taken:
                    found[entry.id] = known[key]
                    taken.add(known[key])
        for entry in entries:
            if entry.id not in found:
                found[entry.id] = len(items)
                items.append(entry)
        places = {entry.id: found[entry.id] for entry in entries}
        for known, keys in matches:
            known.update(zip(keys, places.values(), strict=True))
        method = benchmark_hash((), version.prompt, version.scorer)
        numbers = [contents.setdefault((method, entry.hash), len(contents)) for entry in entries]
        layouts[name] = _Layout(places, np.array(numbers))
    return items, layouts


def runs_around(history: Sequence[Run], run: str) -> dict[str, str]:
    """Return the parameter of the Items page that puts a run of `history` well inside the grid."""
    at = [each.run for each in history].index(run)
    shown = history[: max(at + GRID_RUNS // 2, GRID_RUNS)]
    return {"run": shown[-1].run} if len(shown) < len(history) else {}


def nights_missed(runs: Sequence[Run]) -> list[int]:
    """For each run, how many runs are missing before it, at the usual interval or one a day."""
    day = timedelta(days=1)
    intervals = [(later.time - earlier.time) / day for earlier, later in pairwise(runs)]
    usual = max(1, median(intervals or [1]))
    return [0, *(max(0, int(interval / usual + 0.25) - 1) for interval in intervals)]


def earlier_breaks(whole: ItemGrid, shown: ItemGrid) -> dict[int, Run]:
    """Find the items that are wrong throughout `shown`, the end of `whole`, since they broke.

    Each has the run at which it broke.
    """
    wrong = np.flatnonzero(shown.always_wrong() & ~whole.always_wrong()[: len(shown.entries)])
    if not len(wrong):
        return {}
    kinds, since = whole.patterns(wrong)
    fell = (kinds == "broken") & (since <= len(whole.runs) - len(shown.runs))
    return {at: whole.runs[n] for at, n in zip(wrong[fell].tolist(), since[fell], strict=True)}


class ItemGroup(NamedTuple):
    """Items of one pattern, in an order that puts like rows together."""

    kind: str
    """A `Kind`, `broken_earlier`, or `errors` for items that would else be steady or unknown."""
    since: int | None
    """The first run after the step, where all have it in common."""
    items: list[int]


_ORDER = "broken", "perhaps_broken", "broken_earlier", "revised", "mended", "perhaps_mended"
_DATED = "broken", "revised", "mended"


def group_items(grid: ItemGrid, earlier: Mapping[int, Run]) -> list[ItemGroup]:
    """Group all items: the worst kind first, and within a kind the latest step first.

    `earlier` has the `earlier_breaks`.
    """
    found = grid.patterns()
    quiet = np.isin(found.kinds, ["steady", "unknown"])
    kinds = np.where(quiet & grid.errors.any(axis=0), "errors", found.kinds)
    kinds = np.where(np.isin(np.arange(len(kinds)), list(earlier)), "broken_earlier", kinds)
    # Each row reads as a number, whose most significant digit is its latest run.
    failures = np.where(grid.errors > 0, 2, 1 - np.nan_to_num(grid.scores, nan=1))
    order = np.lexsort([*-failures, -found.since])
    flakiest = np.argsort(-np.nanvar(1 - failures.clip(max=1), axis=0), kind="stable")
    latest_first = np.array(sorted(earlier, key=lambda at: earlier[at].time, reverse=True), int)
    groups = []
    for kind in (*_ORDER, "errors", "flaky", "steady", "unknown"):
        among = {"flaky": flakiest, "broken_earlier": latest_first}.get(kind, order)
        own = among[kinds[among] == kind]
        if kind in _DATED:
            for since in dict.fromkeys(found.since[own].tolist()):
                groups.append(ItemGroup(kind, since, own[found.since[own] == since].tolist()))
        elif len(own):
            groups.append(ItemGroup(kind, None, own.tolist()))
    return groups
