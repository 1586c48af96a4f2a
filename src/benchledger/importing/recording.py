"""Writes an imported run's answers, scores and errors to the ledger, under the right version."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from json import loads
from typing import Any

from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.events import (
    AttemptFailed,
    BenchmarkCompacted,
    Event,
    ResponseScored,
    RunFinished,
    RunStarted,
    ScoresImported,
)
from benchledger.domain.imports import ImportedAnswer, ImportedRun, ImportedScore
from benchledger.domain.items import ItemEntry
from benchledger.domain.responses import FailureKind
from benchledger.domain.runs import Result, RunHeader
from benchledger.importing.days import NewDay
from benchledger.llm.keys import sanitize_message
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.results import add_response, read_results
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Batch, Reader, Writer, split_into_chunks
from benchledger.storage.summaries import summarize
from benchledger.storage.versions import (
    get_version,
    read_entries,
    register_benchmark,
    register_model,
)

_SCORES_PER_EVENT = 2000
_TEXTS_PER_WRITE = 5000
_CHARACTERS_PER_WRITE = 4_000_000
_UNKNOWN_ORIGIN = "cache"
"""The origin of a cached answer if the run that first asked for it is not in the ledger."""

Origins = dict[tuple[str, str | None], str]
"""The run that asked for an answer, by its item and the answer's hash."""

_MIN_COVERAGE = 0.5
_RESULT_DEFAULTS = Result("", 0)


class _BoundedBatch(Batch):
    """A batch that is written in parts, so that a run's texts are never all in memory."""

    def __init__(self, writer: Writer) -> None:
        super().__init__()
        self._writer = writer
        self._texts_added = self._characters = 0

    def text(self, content: Any) -> Any:
        if content is None:
            return None
        self._texts_added += 1
        self._characters += len(content)
        return super().text(content)

    def write_if_full(self) -> None:
        if self._texts_added >= _TEXTS_PER_WRITE or self._characters >= _CHARACTERS_PER_WRITE:
            self.write()

    def write(self) -> None:
        self._writer.write(self)
        self.events, self.texts = [], {}
        self._texts_added = self._characters = 0


def record_texts(writer: Writer, texts: Iterable[str]) -> None:
    batch = _BoundedBatch(writer)
    for text in texts:
        batch.text(text)
        batch.write_if_full()
    batch.write()


def record_imported_run(
    writer: Writer, header: RunHeader, run: ImportedRun, entries: Sequence[ItemEntry]
) -> None:
    """Writes a run's events. An item of `entries` that the run lacks is recorded as missing."""
    present = {score.item for score in run.scores}
    absent = (ImportedScore(entry.id, 0, None) for entry in entries if entry.id not in present)
    origins = cache(partial(_find_origins, writer, header))
    batch, bare, results = _BoundedBatch(writer), [], []
    batch.add(RunStarted(header=header))
    for score in chain(run.scores, absent):
        if answer := run.answers.get(score[:2]):
            earlier = len(batch.events)
            if not _add_answer(batch, header.run, score, answer, origins):
                bare.append(score)
            results.append(_result_of_events(score, batch.events[earlier:]))
            batch.write_if_full()
        else:
            bare.append(score)
            results.append(_result(score))
    for scores in split_into_chunks(bare, _SCORES_PER_EVENT):
        batch.add(ScoresImported(run=header.run, scores=scores))
        batch.write()
    batch.write()
    results.sort()
    writer.append(RunFinished(run=header.run, summary=summarize(entries, results, len(results))))


def record_day(writer: Writer, day: NewDay) -> None:
    """Starts a run with its logged answers and errors, and the scores that are known already."""
    run, batch = day.header.run, _BoundedBatch(writer)
    register_benchmark(writer, day.benchmark)
    register_model(writer, day.model.version({}), [day.model.system])
    batch.add(RunStarted(header=day.header, recipe=batch.text(day.index.model_dump_json())))
    for item, row in zip(day.benchmark.items, day.rows, strict=True):
        if row.response:
            add_response(batch, run, item.id, 0, row.response)
        else:
            batch.add(_failure(batch, run, item.id, 0, "exception", str(row.error)))
        if known := day.scores.get(row.key):
            batch.add(_copy_of_score(known, run, item.id))
        batch.write_if_full()
    batch.write()


def _copy_of_score(result: Result, run: str, item: str) -> ResponseScored:
    fields = {name: getattr(result, name) for name in ("unreadable", "extracted", "details")}
    as_json = {name: loads(getattr(result, name) or "null") for name in ("metrics", "statistics")}
    own = {"run": run, "item": item, "repeat": 0, "value": result.score}
    return ResponseScored.model_validate(
        own | fields | as_json | {"failure_mode": result.failure_mode}
    )


def _failure(
    batch: Batch, run: str, item: str, repeat: int, kind: FailureKind, message: str
) -> AttemptFailed:
    text = batch.text(message)
    return AttemptFailed(
        run=run, item=item, repeat=repeat, attempt=1, kind=kind, message=text, final=True
    )


def _result(score: ImportedScore) -> Result:
    return Result(*score, error_kind="missing" if score.value is None else None)


def _result_of_events(score: ImportedScore, events: Iterable[Event]) -> Result:
    """Returns what `read_results` would, which needs twice the memory and much of the time."""
    fields: dict[str, Any] = {"item": score.item, "repeat": score.repeat, "score": score.value}
    if score.value is None:
        fields["error_kind"] = "missing"
    for event in events:
        if isinstance(event, AttemptFailed):
            fields |= {"score": None, "error_kind": event.kind, "error": event.message}
        else:
            fields |= vars(event)
    return Result._make(map(fields.get, Result._fields, _RESULT_DEFAULTS))


def _add_answer(
    batch: Batch,
    run: str,
    score: ImportedScore,
    answer: ImportedAnswer,
    origins: Callable[[], Origins],
) -> bool:
    """Adds an answer's events to the batch, and returns whether they include its score or error.

    If not, the caller records the bare score, in an event that it shares with many others.
    """
    item, repeat, value = score
    if response := answer.response:
        origin = None
        if answer.cached:
            origin = origins().get((item, batch.text(response.text)), _UNKNOWN_ORIGIN)
        add_response(batch, run, item, repeat, response, origin, reused=answer.cached)
    if answer.error:
        message = sanitize_message(answer.error)
        batch.add(_failure(batch, run, item, repeat, answer.error_kind, message))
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
        and run.run != header.run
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

    def __init__(self, source: Reader, benchmark: str, stored: str | None) -> None:
        """`stored` is the NAME or NAME@VERSION that the project file runs as `benchmark`."""
        name, _, pin = (stored or benchmark).partition("@")
        events = read_indexed_events(source, BenchmarkCompacted, name)
        made = list(dict.fromkeys(indexed.event.version for indexed in reversed(events)))
        made.sort(key=lambda version: not version.startswith(pin.lower()))
        self._benchmark = benchmark
        self._versions = [
            (get_version(source, name, each), tuple(read_entries(source, name, each)))
            for each in made
        ]

    def match(
        self, run: ImportedRun
    ) -> tuple[ImportedRun, BenchmarkVersion, tuple[ItemEntry, ...]] | None:
        """Returns the run restricted to the version it covers best, that version and its entries.

        Of versions that are covered equally, a pinned one wins, and then the newest. A run that
        names no scorer is taken to have the version's. Returns None for a benchmark that is not
        compact.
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
        return restricted, version, entries
