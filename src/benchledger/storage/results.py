"""A run's results, item by item and in figures."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from json import dumps, loads
from math import fsum
from statistics import fmean, median

from sqlalchemy import select

from benchledger.domain.items import ItemEntry
from benchledger.domain.measures import average_measures
from benchledger.domain.responses import failed_scorers, total
from benchledger.domain.runs import TOOL_CALLS, CategoryScore, Result, RunHeader, Summary
from benchledger.domain.values import Interval
from benchledger.stats.means import estimate_score
from benchledger.storage.calls import StoredCall
from benchledger.storage.store import Reader
from benchledger.storage.tables import failures, responses, scores
from benchledger.storage.texts import read_texts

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
