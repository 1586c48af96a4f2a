"""Summarises a run's results: its score, metrics, measures, counts and costs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from json import loads
from math import fsum
from statistics import fmean, median

from benchledger.domain.items import ItemEntry
from benchledger.domain.measures import MEASURES, run_figure
from benchledger.domain.responses import total
from benchledger.domain.runs import TOOL_CALLS, CategoryScore, Result, Summary
from benchledger.domain.values import Interval
from benchledger.stats.graded import graded_share_of_repeats
from benchledger.stats.means import estimate_score, mean_interval
from benchledger.stats.quantiles import quantile, quantile_interval
from benchledger.storage.results import scores_by_item
from benchledger.storage.usage import StoredCall


def summarize(
    entries: Sequence[ItemEntry],
    results: Sequence[Result],
    expected: int,
    judge_calls: Sequence[StoredCall] = (),
    step_calls: Sequence[StoredCall] = (),
) -> Summary:
    """Compute a run's score, counts and costs from its results and its recorded calls.

    `expected` is the number of results that a complete run would have. `step_calls` holds the steps
    of episodes, which are paid for whether or not they led to an answer. In a run of any kind, it
    also holds the model's failed attempts that were billed.
    """
    by_item = scores_by_item(results)
    scored = [entry for entry in entries if entry.id in by_item]
    score, interval = _estimate_from_items(scored, by_item) if scored else (None, None)
    answered = [result for result in results if result.answer is not None]
    paid: list[StoredCall | Result] = list(step_calls)
    if not any(call.purpose == "step" for call in step_calls):
        paid += (result for result in answered if result.origin is None)
    has_calls = bool(answered or step_calls)
    latencies = [r.latency_s for r in answered if r.latency_s is not None and not r.reused]
    judge_costs = [call.cost_usd for call in judge_calls]
    steps = [result.steps for result in answered if result.steps is not None]
    metrics, metric_errors = _estimate_metrics(entries, results)
    tool_calls, _ = metrics.pop(TOOL_CALLS, (None, None))
    measures = _estimate_measures([result for result in answered if not result.reused])
    score_count = sum(map(len, by_item.values()))
    errors = sum(result.error_kind is not None for result in results)
    summary = Summary(
        score=score,
        interval=interval,
        items=len(entries),
        scored=score_count,
        errors=errors,
        pending=expected - score_count - errors,
        truncated=sum(result.truncated for result in answered),
        filtered=sum(result.filtered for result in answered),
        unreadable=sum(result.unreadable for result in results),
        reused=sum(bool(result.reused) for result in answered),
        cost_usd=total([each.cost_usd for each in paid] + judge_costs) if has_calls else None,
        input_tokens=total([result.input_tokens for result in paid]) if has_calls else None,
        output_tokens=total([result.output_tokens for result in paid]) if has_calls else None,
        latency_s=median(latencies) if latencies else None,
        served_models=tuple(sorted({r.served_model for r in answered if r.served_model})),
        served_judges=tuple(
            sorted({call.served_model for call in judge_calls if call.served_model})
        ),
        judge_cost_usd=total(judge_costs),
        steps=fmean(steps) if steps else None,
        tool_calls=tool_calls,
        measures={n: each for n, (each, _) in measures.items() if not MEASURES[n].attribute},
        metrics={name: mean for name, (mean, _) in metrics.items()},
        metric_intervals={name: each for name, (_, each) in metrics.items() if each},
        metric_errors=metric_errors,
        failure_modes=dict(
            Counter(filter(None, (r.effective_failure_mode for r in results))).most_common()
        ),
        categories=_score_categories(scored, by_item),
    )
    return summary.model_copy(update={"measure_intervals": dict(_fit_intervals(measures, summary))})


def _fit_intervals(
    estimates: dict[str, tuple[float, Interval]], summary: Summary
) -> Iterator[tuple[str, Interval]]:
    """Scale each interval to the run's figure, which for a cost includes the judges' calls."""
    for name, (estimate, (low, high)) in estimates.items():
        figure = run_figure(name, summary)
        if figure is not None and (estimate or not figure) and summary.scored > 1:
            scale = figure / estimate if estimate else 1
            yield name, (scale * low, scale * high)


def _estimate_measures(fresh: Sequence[Result]) -> dict[str, tuple[float, Interval]]:
    """Estimate each measure that some of these answers have: a quantile, a mean or a total."""
    estimates = {}
    for name, measure in MEASURES.items():
        known = [value for value in map(measure.value_of, fresh) if value is not None]
        if known and (share := measure.quantile):
            estimates[name] = quantile(known, share), quantile_interval(known, share)
        elif known:
            scale, (low, high) = len(known) if measure.is_total else 1, mean_interval(known)
            estimates[name] = scale * fmean(known), (scale * max(low, 0), scale * high)
    return estimates


def _estimate_metrics(
    entries: Sequence[ItemEntry], results: Sequence[Result]
) -> tuple[dict[str, tuple[float, Interval | None]], dict[str, int]]:
    """Estimate each metric as the score is estimated, and count each secondary scorer's errors."""
    errors: Counter[str] = Counter()
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        for name, value in loads(result.metrics).items() if result.metrics else ():
            if value is None:
                errors[name] += 1
            else:
                values[name][result.item].append(value)
    estimates: dict[str, tuple[float, Interval | None]] = {}
    for name, by_item in sorted(values.items()):
        having = [entry for entry in entries if entry.id in by_item]
        if name == TOOL_CALLS:
            means = [fmean(by_item[entry.id]) for entry in having]
            estimates[name] = fmean(means, [entry.weight for entry in having]), None
        else:
            estimates[name] = _estimate_from_items(having, by_item)
    return estimates, dict(sorted(errors.items()))


def _estimate_from_items(
    entries: Sequence[ItemEntry], by_item: dict[str, list[float]]
) -> tuple[float, Interval]:
    repeats, weights = [by_item[e.id] for e in entries], [e.weight for e in entries]
    return estimate_score(
        [fsum(scores) / len(scores) for scores in repeats],
        weights,
        [entry.cluster for entry in entries],
        graded=graded_share_of_repeats(repeats, weights),
    )


def _score_categories(
    entries: Sequence[ItemEntry], by_item: dict[str, list[float]]
) -> tuple[CategoryScore, ...]:
    members = defaultdict(list)
    for entry in entries:
        if entry.category is not None:
            members[entry.category].append(entry)
    estimates = {name: _estimate_from_items(members[name], by_item) for name in sorted(members)}
    return tuple(
        CategoryScore(category=name, items=len(members[name]), score=score, interval=interval)
        for name, (score, interval) in estimates.items()
    )
