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
from benchledger.llm.keys import sanitize_message
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.results import add_response, read_results, summarize
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Batch, Reader, Writer
from benchledger.storage.versions import get_version, read_entries

_SCORES_PER_EVENT = 2000
_UNKNOWN_ORIGIN = "cache"
"""The origin of a cached answer if the run that first asked for it is not in the ledger."""

Origins = dict[tuple[str, str | None], str]
"""The run that asked for an answer, by its item and the answer's hash."""

_MIN_COVERAGE = 0.5


def record_imported_run(
    writer: Writer, header: RunHeader, run: ImportedRun, entries: Sequence[ItemEntry]
) -> None:
    """Writes a run's events. An item of `entries` that the run lacks is recorded as missing."""
    present = {score.item for score in run.scores}
    absent = (ImportedScore(entry.id, 0, None) for entry in entries if entry.id not in present)
    scores = [*run.scores, *absent]
    origins = _find_origins(writer, header) if any(a.cached for a in run.answers.values()) else {}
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
    """Adds an answer's events to the batch, and returns whether they include its score or error.

    If not, the caller records the bare score, in an event that it shares with many others.
    """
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
                message=batch.text(sanitize_message(answer.error)),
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


def _find_origins(source: Reader, header: RunHeader) -> Origins:
    """Finds the earlier imported runs in which this model version gave fresh answers.

    A cached answer is attributed to such a run, so that pooled runs count it only once.
    """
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


class CompactVersionMatcher:
    """Matches imported runs to the stored versions of a compact benchmark.

    A file of scores lacks the items' weights, so on its own it would make another version.
    """

    def __init__(self, source: Reader, benchmark: str) -> None:
        events = read_indexed_events(source, BenchmarkCompacted, benchmark)
        self._benchmark = benchmark
        self._versions = [
            (get_version(source, benchmark, each), tuple(read_entries(source, benchmark, each)))
            for each in dict.fromkeys(indexed.event.version for indexed in reversed(events))
        ]

    def match(self, run: ImportedRun) -> tuple[ImportedRun, str, tuple[ItemEntry, ...]] | None:
        """Returns the run restricted to the version it covers best, that version and its entries.

        Of versions that are covered equally, the newest wins. A run that names no scorer is taken
        to have the version's. Returns None for a benchmark that is not compact.
        """
        if not self._versions:
            return None
        compatible = [
            (version, entries)
            for version, entries in self._versions
            if run.scorer in (None, version.scorer)
            and all(
                run.content[e.id].entry().hash == e.hash for e in entries if e.id in run.content
            )
        ]
        if not compatible:
            raise InputError(
                f"{self._benchmark} is a compact benchmark, and {run.file} has another scorer, or "
                "other questions under its ids. Import the file under another name."
            )
        present = {score.item for score in run.scores}

        def coverage(entries: tuple[ItemEntry, ...]) -> float:
            return sum(entry.id in present for entry in entries) / len(entries)

        version, entries = max(compatible, key=lambda each: coverage(each[1]))
        if coverage(entries) < _MIN_COVERAGE:
            lacking = format_list(entry.id for entry in entries if entry.id not in present)
            raise InputError(
                f"{self._benchmark} is a compact benchmark, and {run.file} has no score of "
                f"{run.model} for most of its items: {lacking}. Use these ids, or import the file "
                "under another name."
            )
        ids = {entry.id for entry in entries}
        restricted = replace(run, scores=[score for score in run.scores if score.item in ids])
        return restricted, version.version, entries
