"""Reads results, responses and scores, and records responses."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import compress
from json import dumps, loads
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import BigInteger, Select, String, and_, case, cast, exists, func, or_, select

from benchledger.domain.events import ResponseRecorded
from benchledger.domain.items import ItemEntry
from benchledger.domain.responses import (
    FILTERED,
    MALFORMED,
    Response,
    failed_scorers,
    read_trace,
)
from benchledger.domain.runs import Result, RunHeader, Summary
from benchledger.stats.means import Floats
from benchledger.storage.store import Batch, Reader, select_in_chunks
from benchledger.storage.tables import failures, items, responses, scores, texts
from benchledger.storage.texts import read_texts

_RESPONSE_FIELDS = Result._fields[Result._fields.index("answer") : -2]
_SCORE_FIELDS = Result._fields[Result._fields.index("unreadable") : Result._fields.index("answer")]
_NO_SCORE = Result("", 0)[2 : 3 + len(_SCORE_FIELDS)]
_NO_RESPONSE = (None,) * len(_RESPONSE_FIELDS)
_NO_ERROR = (None, None)

_SAME_RESULT = and_(*(responses.c[key] == scores.c[key] for key in ("run", "item", "repeat")))
_NOT_REUSED = ~exists().where(_SAME_RESULT, responses.c.reused)
_ANSWER_TEXT = texts.c.hash == func.coalesce(
    scores.c.extracted, responses.c.tool_calls, responses.c.answer
)

# The fields of a response that its event holds directly, rather than as the hash of a text.
_INLINE_FIELDS = (
    "finish_reason",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "latency_s",
    "first_token_s",
    "served_model",
)

# `read_scores` fetches scores as whole multiples of 1 / `_UNITS`. Databases print whole numbers
# faster than fractions, and all in the same way.
_UNITS = 1e15
_RUNS_PER_QUERY = 500  # Each row holds a whole run, so this bounds the memory.
_RUNS_OF_METRICS = 50


def read_results(source: Reader, run: str, only: Collection[str] | None = None) -> list[Result]:
    """Read every repeat of every item of a run that has a response, a score or a final failure.

    `only` limits them to these item ids.
    """

    def read(query: Select[*tuple[Any, ...]]) -> Iterable[Any]:
        if only is None:
            return source.rows(query)
        return select_in_chunks(source, query, query.selected_columns.item, only)

    score_columns = scores.c["item", "repeat", "value", *_SCORE_FIELDS]
    response_columns = responses.c["item", "repeat", *_RESPONSE_FIELDS]
    failure_columns = failures.c["item", "repeat", "kind", "message"]
    scored, answered, failed = (
        {row[:2]: row[2:] for row in read(query.filter_by(run=run))}
        for query in (
            select(*score_columns),
            select(*response_columns),
            select(*failure_columns).filter_by(final=True).order_by(failures.c.seq),
        )
    )
    return [
        Result._make(
            key
            + scored.get(key, _NO_SCORE)
            + answered.get(key, _NO_RESPONSE)
            + (_NO_ERROR if key in scored else failed.get(key, _NO_ERROR))
        )
        for key in sorted(scored.keys() | answered.keys() | failed.keys())
    ]


def read_metric_names(source: Reader, run: str) -> set[str]:
    """Read the names of the metrics that any result of a run has."""
    query = select(scores.c.metrics).filter_by(run=run).where(scores.c.metrics.is_not(None))
    return {name for (stored,) in source.rows(query.distinct()) for name in loads(stored)}


def longest_prompt(source: Reader, run: str) -> int:
    """Read the most input tokens that an answer of a run took, leaving out episodes."""
    query = select(func.max(responses.c.input_tokens)).filter_by(run=run, trace=None)
    return source.rows(query)[0][0] or 0


def count_retried_timeouts(source: Reader, run: str) -> int:
    """Count a run's answers that came only after an attempt had timed out."""
    timed_out = and_(*(failures.c[key] == responses.c[key] for key in ("run", "item", "repeat")))
    query = select(func.count()).select_from(responses).filter_by(run=run)
    return int(
        source.rows(query.where(exists().where(timed_out, failures.c.kind == "timeout")))[0][0]
    )


def with_metric_errors(source: Reader, results: Sequence[Result]) -> list[Result]:
    """Return the results with a null among the metrics for each secondary scorer that failed."""
    details = read_texts(source, (result.details for result in results))
    failed = {digest: failed_scorers(loads(text)) for digest, text in details.items()}
    return [
        result._replace(metrics=dumps(dict.fromkeys(names) | loads(result.metrics or "{}")))
        if (names := failed.get(result.details))
        else result
        for result in results
    ]


def has_work_left(source: Reader, header: RunHeader, summary: Summary) -> bool:
    """Whether `resume` could add a result. It calls no model for an imported or rescored run."""
    if not summary.pending:
        return False
    has_model = not (header.imported or header.derived_from)
    return has_model or any(result.awaits_score for result in read_results(source, header.run))


def scores_by_item(results: Iterable[Result]) -> dict[str, list[float]]:
    """Group the scores by item id, omitting items that have none."""
    by_item = defaultdict(list)
    for result in results:
        if result.score is not None:
            by_item[result.item].append(result.score)
    return dict(by_item)


def add_response(
    batch: Batch,
    run: str,
    item: str,
    repeat: int,
    response: Response,
    origin: str | None = None,
    *,
    reused: bool = False,
) -> None:
    """Add a `ResponseRecorded` event, and the texts that it refers to, to the batch."""
    batch.add(
        ResponseRecorded(
            run=run,
            item=item,
            repeat=repeat,
            **add_response_texts(batch, response),
            steps=response.steps if response.trace else None,
            origin=origin,
            reused=reused,
            **{name: getattr(response, name) for name in _INLINE_FIELDS},
        )
    )


def add_response_texts(batch: Batch, response: Response) -> dict[str, Any]:
    """Add a response's texts to the batch, and return their hashes by the names of their fields."""
    return {
        "answer": batch.text(response.text),
        "reasoning": batch.text(response.reasoning),
        "tool_calls": batch.text(response.tool_calls_json()),
        "trace": batch.text(response.trace_json()),
        "passages": batch.text(response.passages_json()),
        "data": batch.text(response.data_json()),
    }


def read_responses(source: Reader, results: Sequence[Result]) -> list[Response | None]:
    """Rebuild the response of each result. It is None if there is no answer, or it was redacted."""
    texts = read_texts(source, (h for r in results for h in (r.reasoning, *_scored_texts(r))))
    return [
        Response(
            text=texts[result.answer],
            reasoning=texts.get(result.reasoning),
            tool_calls=loads(texts.get(result.tool_calls, "[]")),
            passages=loads(texts.get(result.passages, "null")),
            data=loads(texts.get(result.data, "null")),
            **read_trace(texts.get(result.trace)),
            **{name: getattr(result, name) for name in _INLINE_FIELDS},
        )
        if _scored_texts(result) <= texts.keys()
        else None
        for result in results
    ]


def _scored_texts(result: Result) -> set[str | None]:
    """The hashes of the texts without which an answer could be scored differently."""
    optional = result.tool_calls, result.trace, result.passages, result.data
    return {result.answer, *filter(None, optional)}


def read_item_scores(
    source: Reader, runs: Collection[str], items: Collection[str]
) -> dict[tuple[str, str], list[float]]:
    """Read the scores of these items in these runs, keyed by run id and item id."""
    found = defaultdict(list)
    query = select(*scores.c["run", "item", "value"]).where(scores.c.run.in_(runs))
    for run, item, value in select_in_chunks(source, query, scores.c.item, items):
        found[run, item].append(value)
    return dict(found)


class ItemAnswer(NamedTuple):
    run: str
    item: str
    score: float
    answer: str | None
    """The extracted value, or else the tool calls or the answer. None if no such text is stored."""


def read_matching_items(source: Reader, benchmark: str, entry: ItemEntry) -> list[Any]:
    """Find the items, in any version, that have the same id, hash or request as `entry`.

    Each row has the item's version, id, hash and request.
    """
    keys = {"id": entry.id, "hash": entry.hash, "request": entry.request}
    query = select(*items.c["version", *keys]).filter_by(benchmark=benchmark)
    related = or_(*(items.c[key] == value for key, value in keys.items() if value))
    return list(source.rows(query.where(related)))


def read_item_answers(
    source: Reader, runs: Collection[str], ids: Collection[str], longest: int
) -> Iterator[ItemAnswer]:
    """Read each scored repeat of these items, with the first `longest` characters of its answer."""
    query = (
        select(*scores.c["run", "item", "value"], func.substr(texts.c.content, 1, longest))
        .select_from(scores.outerjoin(responses, _SAME_RESULT).outerjoin(texts, _ANSWER_TEXT))
        .where(scores.c.item.in_(ids))
        .order_by(*scores.c["run", "item", "repeat"])
    )
    return map(ItemAnswer._make, select_in_chunks(source, query, scores.c.run, runs))


def read_wrong_answers(source: Reader, run: str, longest: int) -> Sequence[Any]:
    """Read each result that scored below 0.5: its item, its answer and whether that is readable.

    The answer is the extracted value unless that was shortened, or else the tool calls or the text.
    It is not readable if the scorer said so, or if it was cut off or withheld. Answers that are
    redacted or over `longest` characters are left out.
    """
    extracted = texts.alias()
    is_whole = ~extracted.c.content.endswith("…")
    answer = func.coalesce(
        case((is_whole, extracted.c.hash)), responses.c.tool_calls, responses.c.answer
    )
    ended = func.coalesce(responses.c.finish_reason, "").not_in(("length", FILTERED, MALFORMED))
    query = (
        select(scores.c.item, texts.c.content, ended & ~scores.c.unreadable)
        .select_from(
            scores.join(responses, _SAME_RESULT)
            .outerjoin(extracted, extracted.c.hash == scores.c.extracted)
            .join(texts, texts.c.hash == answer)
        )
        .where(scores.c.run == run, scores.c.value < 0.5, func.length(texts.c.content) <= longest)
    )
    return source.rows(query.order_by(scores.c.item, scores.c.repeat))


def read_some_answers(source: Reader, run: str, most: int) -> list[str]:
    """Read a run's first answer to each of up to `most` items."""
    query = (
        select(texts.c.content)
        .select_from(responses.join(texts, texts.c.hash == responses.c.answer))
        .where(responses.c.run == run, responses.c.repeat == 0)
    )
    return [text for (text,) in source.rows(query.order_by(responses.c.item).limit(most))]


class RunScores(NamedTuple):
    """All the scores of one run, in a compact form for reading many runs at once."""

    run: str
    items: str
    """The item's id for each value, one a line. An id holds no line break."""
    values: Floats


def read_scores(source: Reader, runs: Collection[str], *, fresh: bool) -> Iterator[RunScores]:
    """Read the scores of each run that has any. With `fresh`, reused answers are left out."""
    units = cast(cast(scores.c.value * _UNITS, BigInteger), String)
    query = select(
        scores.c.run,
        func.aggregate_strings(scores.c.item, "\n"),
        func.aggregate_strings(units, " "),
    ).group_by(scores.c.run)
    query = query.where(_NOT_REUSED) if fresh else query
    for run, ids, values in select_in_chunks(source, query, scores.c.run, runs, _RUNS_PER_QUERY):
        yield RunScores(run, ids, np.fromstring(values, np.int64, sep=" ") / _UNITS)


def read_metric(
    source: Reader, runs: Collection[str], name: str, *, fresh: bool
) -> Iterator[RunScores]:
    """Read a metric's values as `read_scores` reads scores. An answer without one is left out."""
    query = select(
        scores.c.run,
        func.aggregate_strings(scores.c.item, "\n"),
        func.aggregate_strings(scores.c.metrics, ","),
    ).group_by(scores.c.run)
    query = query.where(scores.c.metrics.is_not(None), *[_NOT_REUSED] * fresh)
    for run, ids, stored in select_in_chunks(source, query, scores.c.run, runs, _RUNS_OF_METRICS):
        values = np.array([each.get(name) for each in loads(f"[{stored}]")], dtype=float)
        known = ~np.isnan(values)
        yield RunScores(run, "\n".join(compress(ids.split("\n"), known)), values[known])


def read_costs_and_latencies(source: Reader, run: str) -> Sequence[Any]:
    """Read each answer's item id, cost and latency. A reused answer has those of its origin."""
    return source.rows(select(*responses.c["item", "cost_usd", "latency_s"]).filter_by(run=run))
