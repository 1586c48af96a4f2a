"""Results that are imported under a compact benchmark's name go to its frozen version."""

from dataclasses import replace

from benchledger.domain.errors import InputError, format_list
from benchledger.domain.events import BenchmarkCompacted
from benchledger.domain.imports import ImportedRun
from benchledger.domain.items import ItemEntry
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_entries

_LEAST_COVERAGE = 0.5


class FrozenVersions:
    """A file of scores knows nothing of weights, so on its own it would make another version."""

    def __init__(self, source: Reader, benchmark: str) -> None:
        filed = read_indexed_events(source, BenchmarkCompacted, benchmark)
        self._benchmark = benchmark
        self._versions = [
            (get_version(source, benchmark, each), tuple(read_entries(source, benchmark, each)))
            for each in dict.fromkeys(filing.event.version for filing in reversed(filed))
        ]

    def match(self, run: ImportedRun) -> tuple[ImportedRun, str, tuple[ItemEntry, ...]] | None:
        """The run cut to the version that it covers best, and of equals the newest.

        None for a benchmark that is not compact. Bare scores are taken to be of its scorer.
        """
        if not self._versions:
            return None
        alike = [
            (version, entries)
            for version, entries in self._versions
            if run.scorer in (None, version.scorer)
            and all(
                run.content[e.id].entry().hash == e.hash for e in entries if e.id in run.content
            )
        ]
        if not alike:
            raise InputError(
                f"{self._benchmark} is a compact benchmark, and {run.file} has another scorer, or "
                "other questions under its ids. Import the file under another name."
            )
        present = {score.item for score in run.scores}

        def coverage(entries: tuple[ItemEntry, ...]) -> float:
            return sum(entry.id in present for entry in entries) / len(entries)

        version, entries = max(alike, key=lambda each: coverage(each[1]))
        if coverage(entries) < _LEAST_COVERAGE:
            lacking = format_list(entry.id for entry in entries if entry.id not in present)
            raise InputError(
                f"{self._benchmark} is a compact benchmark, and {run.file} has no score of "
                f"{run.model} for most of its items: {lacking}. Use these ids, or import the file "
                "under another name."
            )
        ids = {entry.id for entry in entries}
        cut = replace(run, scores=[score for score in run.scores if score.item in ids])
        return cut, version.version, entries
