"""Finds the answers that people can label, or have labelled."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from sqlalchemy import and_, select

from benchledger.domain.runs import Result, Run
from benchledger.storage.store import Reader, select_in_chunks, split_into_chunks
from benchledger.storage.tables import responses, scores

_RUNS_AT_ONCE = 50
_SAME_RESULT = and_(*(responses.c[key] == scores.c[key] for key in ("run", "item", "repeat")))


def has_answers(source: Reader, run: str) -> bool:
    """Whether a run holds any answer, and not only scores."""
    return bool(source.rows(select(responses.c.item).filter_by(run=run).limit(1)))


def read_answered(
    source: Reader, runs: Sequence[Run], items: Collection[str]
) -> Iterator[tuple[Run, Result]]:
    """Yield these items' answers in the order of `runs`.

    A result has only its grades and the texts that a grader sees.
    """
    texts = responses.c["answer", "tool_calls", "trace", "passages", "data"]
    query = select(
        *responses.c["run", "item", "repeat"], *scores.c["value", "details", "metrics"], *texts
    ).select_from(responses.outerjoin(scores, _SAME_RESULT))
    for chunk in split_into_chunks(runs, _RUNS_AT_ONCE):
        of_runs = query.where(responses.c.run.in_([run.run for run in chunk]))
        found = defaultdict(list)
        for row in select_in_chunks(source, of_runs, responses.c.item, items):
            run, item, repeat, score, details, metrics, answer, calls, trace, passages, data = row
            result = Result(
                item,
                repeat,
                score,
                details=details,
                metrics=metrics,
                answer=answer,
                tool_calls=calls,
                trace=trace,
                passages=passages,
                data=data,
            )
            found[run].append(result)
        yield from ((run, result) for run in chunk for result in run.as_shown(found[run.run]))
