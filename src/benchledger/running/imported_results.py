"""Writes an imported run's answers, scores and errors to the ledger."""

from collections.abc import Sequence

from benchledger.domain.events import (
    AttemptFailed,
    ResponseScored,
    RunFinished,
    RunStarted,
    ScoresImported,
)
from benchledger.domain.imports import ImportedAnswer, ImportedRun, ImportedScore
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Result, RunHeader
from benchledger.llm.keys import quotable
from benchledger.storage.results import add_response, read_results, summarize
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Batch, Reader, Writer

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
