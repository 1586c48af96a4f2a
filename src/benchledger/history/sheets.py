"""Runs as arrays of item scores, lined up by content, for statistics over many runs."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from benchledger.domain.benchmarks import BenchmarkVersion, benchmark_hash
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Run
from benchledger.history.bridging import bridged
from benchledger.stats.linking import Integers, ItemScores
from benchledger.stats.means import Floats
from benchledger.storage.benchmarks import get_version, read_entries
from benchledger.storage.bulk_scores import read_scores
from benchledger.storage.store import Source


class Layout(NamedTuple):
    """The distinct items of a version. Copies of an item under other ids count as its repeats."""

    version: BenchmarkVersion
    items: Integers
    """Numbers that are equal where content, prompt and scorer are."""
    weights: Floats
    clusters: Integers
    positions: dict[str, int]
    """Each id's place in the arrays."""
    questions: Integers
    """Numbers that are equal where the same was asked, whatever the reference and the scorer."""


class Sheet(NamedTuple):
    """One run, with an element for each item that has a score."""

    scored: ItemScores
    repeats: Integers
    passes: Integers
    """How many of the repeats got full marks."""


class Sheets:
    """Reads runs, and remembers what it has read."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._numbers: dict[Hashable, int] = {}
        self._layouts: dict[str, Layout] = {}
        self._positions: dict[tuple[str, str], Integers] = {}
        self._read: dict[tuple[str, bool], Sheet] = {}

    def of(self, runs: Sequence[Run], *, fresh: bool = False) -> list[Sheet]:
        """With `fresh`, reused answers are left out."""
        keyed = [((run.run, fresh and run.reused > 0), run) for run in runs]
        for sifted in (False, True):
            wanted = {r.run: r for key, r in keyed if key[1] == sifted and key not in self._read}
            found = {each.run: each for each in read_scores(self._source, wanted, fresh=sifted)}
            for name, run in wanted.items():
                _, ids, values = found.get(name, (name, "", np.empty(0)))
                self._read[name, sifted] = _sheet(self.layout(run), self._places(run, ids), values)
        return [self._read[key] for key, _ in keyed]

    def under(self, run: Run, other: Run, *, fresh: bool = False) -> Sheet:
        """The run as the other's version would have scored it, as far as it can be scored anew."""
        own, target = self.layout(run), self.layout(other)
        if (np.isin(target.questions, own.questions) & ~np.isin(target.items, own.items)).any():
            scored = bridged(self._source, run, target.version)
            if scored.rescored or scored.old_verdicts:
                layout = self._lay_out(scored.entries, target.version)
                kept = [
                    r for r in scored.results if r.score is not None and not (fresh and r.reused)
                ]
                positions = np.array([layout.positions[r.item] for r in kept], dtype=np.int64)
                return _sheet(layout, positions, np.array([r.score for r in kept], dtype=float))
        return self.of([run], fresh=fresh)[0]

    def layout(self, run: Run) -> Layout:
        if run.benchmark_version not in self._layouts:
            where = self._source, run.benchmark, run.benchmark_version
            self._layouts[where[2]] = self._lay_out(read_entries(*where), get_version(*where))
        return self._layouts[run.benchmark_version]

    def overlap(self, run: Run, other: Run) -> int:
        """How many questions of one run's version the other's asks too, with the same prompt."""
        return int(np.isin(self.layout(run).questions, self.layout(other).questions).sum())

    def obstacle(self, run: Run, other: Run) -> str:
        """Why these two have no item to be compared on."""
        one, two = self.layout(run).version, self.layout(other).version
        if one.prompt != two.prompt:
            return "the benchmark's prompt differs"
        if one.setting != two.setting:
            return "the benchmark's environment differs"
        if not self.overlap(run, other):
            return "no item is shared"
        if one.scorer != two.scorer:
            return "the scorer differs, and no answer is rescored (see `benchledger rescore`)"
        return "no shared item has a score on both sides"

    def _lay_out(self, entries: Sequence[ItemEntry], version: BenchmarkVersion) -> Layout:
        method = benchmark_hash((), version.prompt, version.scorer)
        distinct = {entry.hash: entry for entry in entries}
        places = {content: n for n, content in enumerate(distinct)}
        positions = {entry.id: places[entry.hash] for entry in entries}
        weights = np.bincount(list(positions.values()), [entry.weight for entry in entries])
        setting = version.setting
        asked = (setting.asked(entry) or entry.hash for entry in distinct.values())
        return Layout(
            version=version,
            items=self._numbered((method, content) for content in distinct),
            questions=self._numbered((setting, each) for each in asked),
            weights=weights.astype(float),
            clusters=self._numbered(entry.cluster for entry in distinct.values()),
            positions=positions,
        )

    def _numbered(self, keys: Iterable[Hashable]) -> Integers:
        numbers = self._numbers
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)

    def _places(self, run: Run, ids: str) -> Integers:
        """Most runs of a version list the same ids, so these are looked up once."""
        key = run.benchmark_version, ids
        if key not in self._positions:
            positions = self.layout(run).positions
            found = [positions[item] for item in ids.split("\n") if item]
            self._positions[key] = np.array(found, dtype=np.int64)
        return self._positions[key]


def is_measured(run: Run) -> bool:
    return run.status == "complete" and run.score is not None


def _sheet(layout: Layout, positions: Integers, values: Floats) -> Sheet:
    repeats = np.bincount(positions, minlength=len(layout.items))
    has = np.flatnonzero(repeats)
    means = np.bincount(positions, values, len(repeats))[has] / repeats[has]
    passes = np.bincount(positions[values > 1 - 1e-9], minlength=len(repeats))
    scored = ItemScores(layout.items[has], means, layout.weights[has], layout.clusters[has])
    return Sheet(scored, repeats[has], passes[has])
