"""Reads results and responses: of one run, of one item over many runs, or in bulk."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from json import dumps, loads
from math import fsum
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import BigInteger, String, and_, cast, exists, func, or_, select

from benchledger.domain.events import ResponseRecorded
from benchledger.domain.items import ItemEntry
from benchledger.domain.measures import average_measures
from benchledger.domain.responses import Response, failed_scorers, read_trace, total
from benchledger.domain.runs import TOOL_CALLS, CategoryScore, Result, RunHeader, Summary
from benchledger.domain.values import Interval
from benchledger.stats.means import Floats, estimate_score
from benchledger.storage.store import Batch, Reader, select_in_chunks
from benchledger.storage.tables import failures, items, responses, scores, texts
from benchledger.storage.texts import read_texts
from benchledger.storage.usage import StoredCall

_RESPONSE_FIELDS = Result._fields[Result._fields.index("answer") : -2]
_SCORE_FIELDS = Result._fields[Result._fields.index("unreadable") : Result._fields.index("answer")]
_NO_SCORE = Result("", 0)[2 : 3 + len(_SCORE_FIELDS)]
_NO_RESPONSE = (None,) * len(_RESPONSE_FIELDS)
_NO_ERROR = (None, None)


def read_results(source: Reader, run: str) -> list[Result]:
    """Every repeat of every item that has a response, a score or a final failure."""
    score_columns = scores.c["item", "repeat", "value", *_SCORE_FIELDS]
    response_columns = responses.c["item", "repeat", *_RESPONSE_FIELDS]
    failure_columns = failures.c["item", "repeat", "kind", "message"]
    scored, answered, failed = (
        {row[:2]: row[2:] for row in source.rows(query.filter_by(run=run))}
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


def with_metric_errors(source: Reader, results: Sequence[Result]) -> list[Result]:
    """The results, with a null among the metrics for each further scorer that failed."""
    details = read_texts(source, (result.details for result in results))
    failed = {digest: failed_scorers(loads(text)) for digest, text in details.items()}
    return [
        result._replace(metrics=dumps(dict.fromkeys(names) | loads(result.metrics or "{}")))
        if (names := failed.get(result.details))
        else result
        for result in results
    ]


def has_work_left(source: Reader, header: RunHeader, summary: Summary) -> bool:
    """Whether `resume` could add a result. It asks no model for an imported or rescored run."""
    if not summary.pending or header.imported:
        return False
    return not header.derived_from or any(r.awaits_score for r in read_results(source, header.run))


def scores_by_item(results: Iterable[Result]) -> dict[str, list[float]]:
    """The scores of each item that has any."""
    by_item = defaultdict(list)
    for result in results:
        if result.score is not None:
            by_item[result.item].append(result.score)
    return dict(by_item)


def summarize(
    entries: Sequence[ItemEntry],
    results: Sequence[Result],
    expected: int,
    judging: Sequence[StoredCall] = (),
    stepping: Sequence[StoredCall] = (),
) -> Summary:
    """`expected` counts the results that a complete run would have.

    A run of episodes has paid for its steps, whether or not they led to an answer. `stepping` also
    has the model's failed attempts that were billed, in a run of any kind.
    """
    by_item = scores_by_item(results)
    scored = [entry for entry in entries if entry.id in by_item]
    score, interval = _estimate(scored, by_item) if scored else (None, None)
    answered = [result for result in results if result.answer is not None]
    paid: list[StoredCall | Result] = list(stepping)
    if not any(call.purpose == "step" for call in stepping):
        paid += (result for result in answered if result.origin is None)
    began = bool(answered or stepping)
    latencies = [r.latency_s for r in answered if r.latency_s is not None and not r.reused]
    judge_costs = [call.cost_usd for call in judging]
    steps = [result.steps for result in answered if result.steps is not None]
    metrics, metric_errors = _metrics(entries, results)
    score_count = sum(map(len, by_item.values()))
    errors = sum(result.error_kind is not None for result in results)
    return Summary(
        score=score,
        interval=interval,
        items=len(entries),
        scored=score_count,
        errors=errors,
        pending=expected - score_count - errors,
        truncated=sum(result.truncated for result in answered),
        unreadable=sum(result.unreadable for result in results),
        reused=sum(bool(result.reused) for result in answered),
        cost_usd=total([each.cost_usd for each in paid] + judge_costs) if began else None,
        input_tokens=total([result.input_tokens for result in paid]) if began else None,
        output_tokens=total([result.output_tokens for result in paid]) if began else None,
        latency_s=median(latencies) if latencies else None,
        served_models=tuple(sorted({r.served_model for r in answered if r.served_model})),
        served_judges=tuple(sorted({call.served_model for call in judging if call.served_model})),
        judge_cost_usd=total(judge_costs),
        steps=fmean(steps) if steps else None,
        tool_calls=metrics.pop(TOOL_CALLS, None),
        measures=average_measures(answered),
        metrics=metrics,
        metric_errors=metric_errors,
        failure_modes=dict(Counter(filter(None, (r.cause for r in results))).most_common()),
        categories=_categories(scored, by_item),
    )


def _metrics(
    entries: Sequence[ItemEntry], results: Sequence[Result]
) -> tuple[dict[str, float], dict[str, int]]:
    """Each metric's mean, and its errors."""
    errors: Counter[str] = Counter()
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for name, value in loads(result.metrics).items() if result.metrics else ():
            if value is None:
                errors[name] += 1
            else:
                values[name][result.item].append(value)
    weights = {entry.id: entry.weight for entry in entries}
    means = {
        name: fmean(map(fmean, by_item.values()), [weights[item] for item in by_item])
        for name, by_item in sorted(values.items())
    }
    return means, dict(sorted(errors.items()))


def _estimate(
    entries: Sequence[ItemEntry], by_item: dict[str, list[float]]
) -> tuple[float, Interval]:
    return estimate_score(
        [fsum(by_item[entry.id]) / len(by_item[entry.id]) for entry in entries],
        [entry.weight for entry in entries],
        [entry.cluster for entry in entries],
    )


def _categories(
    entries: Sequence[ItemEntry], by_item: dict[str, list[float]]
) -> tuple[CategoryScore, ...]:
    members = defaultdict(list)
    for entry in entries:
        if entry.category is not None:
            members[entry.category].append(entry)
    estimates = {name: _estimate(members[name], by_item) for name in sorted(members)}
    return tuple(
        CategoryScore(category=name, items=len(members[name]), score=score, interval=interval)
        for name, (score, interval) in estimates.items()
    )


_AS_THEY_ARE = (
    "finish_reason",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "latency_s",
    "served_model",
)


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
    batch.add(
        ResponseRecorded(
            run=run,
            item=item,
            repeat=repeat,
            answer=batch.text(response.text),
            reasoning=batch.text(response.reasoning),
            tool_calls=batch.text(response.tool_calls_json()),
            trace=batch.text(response.trace_json()),
            steps=response.steps if response.trace else None,
            origin=origin,
            reused=reused,
            **{name: getattr(response, name) for name in _AS_THEY_ARE},
        )
    )


def read_responses(source: Reader, results: Sequence[Result]) -> list[Response | None]:
    """One for each result. None where it has no answer, or the answer was redacted."""
    texts = read_texts(
        source, (h for r in results for h in (r.answer, r.reasoning, r.tool_calls, r.trace))
    )
    return [
        Response(
            text=texts[result.answer],
            reasoning=texts.get(result.reasoning),
            tool_calls=loads(texts.get(result.tool_calls, "[]")),
            **read_trace(texts.get(result.trace)),
            **{name: getattr(result, name) for name in _AS_THEY_ARE},
        )
        if {result.answer, *filter(None, (result.tool_calls, result.trace))} <= texts.keys()
        else None
        for result in results
    ]


def read_item_scores(
    source: Reader, runs: Collection[str], items: Collection[str]
) -> dict[tuple[str, str], list[float]]:
    """By run and item id."""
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
    """What was extracted, or else the tool calls or the answer. None if imported or redacted."""


def read_matching_items(source: Reader, benchmark: str, entry: ItemEntry) -> list[Any]:
    """The version, id, hash and request of each item that shares any of the last three."""
    keys = {"id": entry.id, "hash": entry.hash, "request": entry.request}
    query = select(*items.c["version", *keys]).filter_by(benchmark=benchmark)
    related = or_(*(items.c[key] == value for key, value in keys.items() if value))
    return list(source.rows(query.where(related)))


def read_item_answers(
    source: Reader, runs: Collection[str], ids: Collection[str], longest: int
) -> Iterator[ItemAnswer]:
    """Each scored repeat, with the first `longest` characters of its answer."""
    same = and_(*(responses.c[key] == scores.c[key] for key in ("run", "item", "repeat")))
    given = func.coalesce(scores.c.extracted, responses.c.tool_calls, responses.c.answer)
    query = (
        select(*scores.c["run", "item", "value"], func.substr(texts.c.content, 1, longest))
        .select_from(scores.outerjoin(responses, same).outerjoin(texts, texts.c.hash == given))
        .where(scores.c.item.in_(ids))
        .order_by(*scores.c["run", "item", "repeat"])
    )
    return map(ItemAnswer._make, select_in_chunks(source, query, scores.c.run, runs))


def read_wrong_answers(source: Reader, run: str, longest: int) -> Sequence[Any]:
    """Each item with the value that was extracted, or else the tool calls or the answer.

    Answers that are unreadable, cut off, redacted or over `longest` characters are left out.
    """
    same = and_(*(responses.c[key] == scores.c[key] for key in ("run", "item", "repeat")))
    given = func.coalesce(scores.c.extracted, responses.c.tool_calls, responses.c.answer)
    query = (
        select(scores.c.item, texts.c.content)
        .select_from(scores.join(responses, same).join(texts, texts.c.hash == given))
        .where(scores.c.run == run, scores.c.value < 0.5, ~scores.c.unreadable)
        .where(responses.c.finish_reason.is_distinct_from("length"))
        .where(func.length(texts.c.content) <= longest)
    )
    return source.rows(query.order_by(scores.c.item, scores.c.repeat))


_UNITS = 1e15  # Databases print whole numbers faster than fractions, and all in the same way.
_RUNS_PER_QUERY = 500  # Each row holds a whole run, so this bounds the memory.


class RunScores(NamedTuple):
    run: str
    items: str
    """The item's id for each value, one a line. An id holds no line break."""
    values: Floats


def read_scores(source: Reader, runs: Collection[str], *, fresh: bool) -> Iterator[RunScores]:
    """For each of the runs that has any. With `fresh`, those of reused answers are left out."""
    units = cast(cast(scores.c.value * _UNITS, BigInteger), String)
    query = select(
        scores.c.run,
        func.aggregate_strings(scores.c.item, "\n"),
        func.aggregate_strings(units, " "),
    ).group_by(scores.c.run)
    if fresh:
        same = (responses.c[key] == scores.c[key] for key in ("run", "item", "repeat"))
        query = query.where(~exists().where(*same, responses.c.reused))
    for run, ids, values in select_in_chunks(source, query, scores.c.run, runs, _RUNS_PER_QUERY):
        yield RunScores(run, ids, np.fromstring(values, np.int64, sep=" ") / _UNITS)
