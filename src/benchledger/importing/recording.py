"""Writes an imported run's answers, scores and errors to the ledger, under the right version."""

from collections.abc import Sequence
from dataclasses import replace

from benchledger.domain.errors import InputError, format_list
from benchledger.domain.events import (
    AttemptFailed,
    BenchmarkCompacted,
    ResponseScored,
    RunFinished,
    RunStarted,
    ScoresImported,
)
from benchledger.domain.imports import ImportedAnswer, ImportedRun, ImportedScore
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Result, RunHeader
from benchledger.llm.keys import quotable
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.results import add_response, read_results, summarize
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Batch, Reader, Writer
from benchledger.storage.versions import get_version, read_entries

_SCORES_PER_EVENT = 2000
_UNKNOWN_ORIGIN = "cache"
"""For a cached answer whose first asking the ledger does not have."""

Origins = dict[tuple[str, str | None], str]
"""The run that asked for an answer, by its item and the answer's hash."""


def record(
    writer: Writer, header: RunHeader, run: ImportedRun, entries: Sequence[ItemEntry]
) -> None:
    present = {score.item for score in run.scores}
    absent = (ImportedScore(entry.id, 0, None) for entry in entries if entry.id not in present)
    scores = [*run.scores, *absent]
    origins = _origins(writer, header) if any(a.cached for a in run.answers.values()) else {}
    batch, bare = Batch(), []
    batch.add(RunStarted(header=header))
    for score in scores:
        answer = run.answers.get(score[:2])
        if not (answer and _add_answer(batch, header.run, score, answer, origins)):
            bare.append(score)
    for start in range(0, len(bare), _SCORES_PER_EVENT):
        batch.add(ScoresImported(run=header.run, scores=bare[start : start + _SCORES_PER_EVENT]))
    writer.write(batch)
    results = read_results(writer, header.run) if run.answers else list(map(_result, scores))
    writer.append(RunFinished(run=header.run, summary=summarize(entries, results, len(results))))


def _result(score: ImportedScore) -> Result:
    return Result(*score, error_kind="missing" if score.value is None else None)


def _add_answer(
    batch: Batch, run: str, score: ImportedScore, answer: ImportedAnswer, origins: Origins
) -> bool:
    """Returns whether the outcome went in too. A bare score shares an event with many others."""
    item, repeat, value = score
    if response := answer.response:
        key = item, batch.text(response.text)
        origin = origins.get(key, _UNKNOWN_ORIGIN) if answer.cached else None
        add_response(batch, run, item, repeat, response, origin, reused=answer.cached)
    if answer.error:
        batch.add(
            AttemptFailed(
                run=run,
                item=item,
                repeat=repeat,
                attempt=1,
                kind=answer.error_kind,
                message=batch.text(quotable(answer.error)),
                final=True,
            )
        )
    elif answer.extracted and value is not None:
        extracted = batch.text(answer.extracted)
        batch.add(
            ResponseScored(run=run, item=item, repeat=repeat, value=value, extracted=extracted)
        )
    else:
        return False
    return True


def _origins(source: Reader, header: RunHeader) -> Origins:
    """So that a pool counts an answer and its replays once."""
    return {
        (result.item, result.answer): run.run
        for run in list_runs(source, header.benchmark, header.model)
        if run.imported
        and run.model_version == header.model_version
        and run.time <= header.time
        and run.reused < run.scored
        for result in read_results(source, run.run)
        if result.origin is None
    }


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
