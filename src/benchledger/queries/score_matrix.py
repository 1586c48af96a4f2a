"""Reads the scores of many runs as a matrix of runs by items, aligned by the items' content.

Two items share a column where their content, the benchmark's prompt and its scorer are the same,
whatever their ids and versions. So copies of an item count as its repeats, and an id whose content
was edited gets a new column. An error or a missing answer leaves its cell empty, never zero.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchledger.domain.benchmarks import BenchmarkVersion, benchmark_hash
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Run, RunPart
from benchledger.queries.rescoring import rescore_under
from benchledger.stats.linking import Integers, ItemScores
from benchledger.stats.means import Floats
from benchledger.storage.results import read_metric, read_scores
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_entries

FULL_MARKS = 1 - 1e-9
"""A score above this is a pass."""


class ItemIndex(NamedTuple):
    """The distinct items of a benchmark version, in the order of its dataset."""

    version: BenchmarkVersion
    items: Integers
    """A number for each item, equal across versions where content, prompt and scorer are."""
    weights: Floats
    """Each item's weight, summed over its copies."""
    clusters: Integers
    positions: dict[str, int]
    """Each id's place in the arrays."""
    questions: Integers
    """A number for each item, equal where the same was asked, whatever the reference or scorer."""


class ScoreVector(NamedTuple):
    """One run's row, with an element for each item that has a score."""

    scored: ItemScores
    repeats: Integers
    passes: Integers
    """How many of the repeats got full marks."""


class DenseScores(NamedTuple):
    """The scores of some runs on the items of one `ItemIndex`, as arrays of runs by items."""

    means: Floats
    """The mean of the scored repeats, or NaN where there is none."""
    repeats: Integers
    """How many repeats have a score."""
    passes: Integers

    def pooled_means(self) -> Floats:
        """Each item's mean over the repeats of all these runs, or NaN where there is none."""
        counts = self.repeats.sum(axis=0)
        sums: Floats = np.nansum(self.means * self.repeats, axis=0)
        return sums / np.where(counts > 0, counts, np.nan)


class ScoreMatrix:
    """All runs of a ledger by all items. A row is read when it is first asked for.

    `rows` suits series that span versions, and `dense` suits statistics on one version's items.
    With `metric`, that metric's values take the place of the scores. The index and the row of a
    `RunPart` have only its category's items.
    """

    def __init__(self, source: Reader, metric: str | None = None) -> None:
        self._source, self.metric = source, metric
        self._numbers: dict[Hashable, int] = {}
        self._indexes: dict[tuple[str, str | None], ItemIndex] = {}
        self._positions: dict[tuple[str, str | None, str], Integers] = {}
        self._rows: dict[tuple[str, str | None, bool], ScoreVector] = {}
        self._rescored: dict[Hashable, ScoreVector] = {}

    def index(self, run: Run) -> ItemIndex:
        """The items of the run's benchmark version."""
        return self.version_index(run.benchmark, run.benchmark_version, _category(run))

    def version_index(self, benchmark: str, version: str, category: str | None = None) -> ItemIndex:
        """The items of a benchmark version, which is given by its whole hash."""
        if (key := (version, category)) not in self._indexes:
            where = self._source, benchmark, version
            entries = _within(read_entries(*where), category)
            self._indexes[key] = self._build_index(entries, get_version(*where))
        return self._indexes[key]

    def rows(self, runs: Sequence[Run], *, fresh: bool = False) -> list[ScoreVector]:
        """Return each run's scores, and cache them. `fresh` leaves reused answers out."""
        keys = {run.run: (run.run, _category(run), fresh and run.reused > 0) for run in runs}
        unread = [run for run in runs if keys[run.run] not in self._rows]
        self._rows.update((keys[name], row) for name, row in self._read(unread, fresh))
        return [self._rows[keys[run.run]] for run in runs]

    def rescored_row(self, run: Run, other: Run, *, fresh: bool = False) -> ScoreVector:
        """Return `run`'s scores under `other`'s version, or its own where it cannot be rescored."""
        own, target = self.index(run), self.index(other)
        if (np.isin(target.questions, own.questions) & ~np.isin(target.items, own.items)).any():
            return self.row_under(run, target.version, fresh=fresh)
        return self.rows([run], fresh=fresh)[0]

    def row_under(self, run: Run, version: BenchmarkVersion, *, fresh: bool = False) -> ScoreVector:
        """Return `run`'s scores under `version`, or its own where it cannot be rescored."""
        method = benchmark_hash((), version.prompt, version.scorer)
        if (key := (run.run, _category(run), fresh, version.version, method)) not in self._rescored:
            self._rescored[key] = self._rescore(run, version, fresh)
        return self._rescored[key]

    def _rescore(self, run: Run, version: BenchmarkVersion, fresh: bool) -> ScoreVector:
        scored = rescore_under(self._source, run, version, metrics=self.metric is not None)
        if not (scored.rescored or scored.old_verdicts):
            return self.rows([run], fresh=fresh)[0]
        index = self._build_index(_within(scored.entries, _category(run)), version)
        kept = [r for r in scored.results if r.score is not None and not (fresh and r.reused)]
        positions = np.array([index.positions.get(r.item, -1) for r in kept], dtype=np.int64)
        values = np.array([r.metric(self.metric) if self.metric else r.score for r in kept], float)
        return _vector(index, positions[~np.isnan(values)], values[~np.isnan(values)])

    def dense(self, runs: Sequence[Run], index: ItemIndex, *, fresh: bool = False) -> DenseScores:
        """The runs' scores on the items of `index`. A run may be on any version that has some."""
        shape = len(runs), len(index.items)
        means, (repeats, passes) = np.full(shape, np.nan), np.zeros((2, *shape), dtype=np.int64)
        names = np.array([run.run for run in runs])
        for name, row in self._read(runs, fresh):
            columns = self._columns(row.scored.items, index)
            shared = columns >= 0
            cells = np.ix_(names == name, columns[shared])
            means[cells] = row.scored.scores[shared]
            repeats[cells], passes[cells] = row.repeats[shared], row.passes[shared]
        return DenseScores(means, repeats, passes)

    def shared_positions(self, own: ItemIndex, other: ItemIndex) -> dict[str, int]:
        """For each id of `own` whose item `other` has too, the item's place in `other`."""
        columns = self._columns(own.items, other).tolist()
        return {item: columns[at] for item, at in own.positions.items() if columns[at] >= 0}

    def overlap(self, run: Run, other: Run) -> int:
        """How many questions of one run's version the other's asks too, with the same prompt."""
        return int(np.isin(self.index(run).questions, self.index(other).questions).sum())

    def why_incomparable(self, run: Run, other: Run) -> str:
        """Explain why two runs have no item to be compared on."""
        one, two = self.index(run).version, self.index(other).version
        if one.prompt != two.prompt:
            return "the benchmark's prompt differs"
        if one.prompt_context != two.prompt_context:
            return "the benchmark's environment differs"
        if not self.overlap(run, other):
            return "no item is shared"
        if one.scorer != two.scorer:
            return "the scorer differs, and no answer is rescored (see `benchledger rescore`)"
        return "no shared item has a score on both sides"

    def _read(self, runs: Sequence[Run], fresh: bool) -> Iterator[tuple[str, ScoreVector]]:
        """Yield each run's id and row, in any order."""
        # Leaving reused answers out takes a slower query, which most runs do not need.
        for filtered in (False, True):
            wanted = {run.run: run for run in runs if (fresh and run.reused > 0) == filtered}
            for name, ids, values in (
                read_metric(self._source, list(wanted), self.metric, fresh=filtered)
                if self.metric
                else read_scores(self._source, list(wanted), fresh=filtered)
            ):
                run = wanted.pop(name)
                yield name, _vector(self.index(run), self._locate(run, ids), values)
            for name, run in wanted.items():
                yield name, _vector(self.index(run), self._locate(run, ""), np.empty(0))

    def _build_index(self, entries: Sequence[ItemEntry], version: BenchmarkVersion) -> ItemIndex:
        method = benchmark_hash((), version.prompt, version.scorer)
        distinct = {entry.hash: entry for entry in entries}
        places = {content: n for n, content in enumerate(distinct)}
        positions = {entry.id: places[entry.hash] for entry in entries}
        numbers = np.array(list(positions.values()), dtype=np.int64)
        weights = np.bincount(numbers, [entry.weight for entry in entries])
        setting = version.prompt_context
        asked = (setting.reuse_key(entry) or entry.hash for entry in distinct.values())
        return ItemIndex(
            version=version,
            items=self._number((method, content) for content in distinct),
            questions=self._number((setting, each) for each in asked),
            weights=weights.astype(float),
            clusters=self._number(entry.cluster for entry in distinct.values()),
            positions=positions,
        )

    def _number(self, keys: Iterable[Hashable]) -> Integers:
        """Give each key a number, which stays the same for the life of this matrix."""
        numbers = self._numbers
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)

    def _columns(self, items: Integers, index: ItemIndex) -> Integers:
        """Each item's place in `index`, or -1."""
        places = np.full(len(self._numbers), -1, dtype=np.int64)
        places[index.items] = np.arange(len(index.items))
        return places[items]

    def _locate(self, run: Run, ids: str) -> Integers:
        """Return the places in the run's index of item ids, which are given one a line, or -1.

        Most runs of a version list the same ids, so the result is cached.
        """
        key = run.benchmark_version, _category(run), ids
        if key not in self._positions:
            places = self.index(run).positions
            found = [places.get(item, -1) for item in ids.split("\n") if item]
            self._positions[key] = np.array(found, dtype=np.int64)
        return self._positions[key]


def _category(run: Run) -> str | None:
    return run.category if isinstance(run, RunPart) else None


def _within(entries: Sequence[ItemEntry], category: str | None) -> Sequence[ItemEntry]:
    return entries if category is None else [e for e in entries if e.category == category]


def _vector(index: ItemIndex, positions: Integers, values: Floats) -> ScoreVector:
    """Build a row from each result's place in `index` and its score, averaging the repeats."""
    positions, values = positions[positions >= 0], values[positions >= 0]
    repeats = np.bincount(positions, minlength=len(index.items))
    # A slice copies nothing, so the rows of complete runs share the index's arrays.
    has = slice(None) if repeats.all() else np.flatnonzero(repeats)
    means = np.bincount(positions, values, len(repeats))[has] / repeats[has]
    passes = np.bincount(positions[values > FULL_MARKS], minlength=len(repeats))
    scored = ItemScores(index.items[has], means, index.weights[has], index.clusters[has])
    return ScoreVector(scored, repeats[has], passes[has])
