"""Computes the metrics that a run has only as a whole, and tests their change between runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from json import dumps, loads
from pathlib import Path
from typing import Any, NamedTuple

from benchledger.domain.benchmarks import Benchmark, BenchmarkVersion, ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Result, Summary
from benchledger.queries.classes import class_metric, class_scores
from benchledger.queries.metric_rows import (
    NoRow,
    ScoredAnswer,
    read_statistics,
    read_table_rows,
    stored_statistics,
)
from benchledger.queries.pairing import ItemOutcome, Pair
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.scoring.custom import FunctionScorer
from benchledger.scoring.registry import load_offline_scorer, rebuild_scorer
from benchledger.scoring.results_function import FunctionRows
from benchledger.scoring.run_metrics import RunMetric, function_in, run_metrics
from benchledger.scoring.summed_metrics import SummedRows
from benchledger.stats.resampling import (
    ItemRows,
    ResampledTest,
    ResamplingError,
    RowMetric,
    bootstrap_figure,
    bootstrap_interval,
    metric_value,
    resampled_test,
)
from benchledger.stats.unpaired import UnpairedTest
from benchledger.storage.results import read_results
from benchledger.storage.runs import latest_run_arguments, list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_items


class _ItemResults(NamedTuple):
    entry: ItemEntry
    weight: float
    baseline: Sequence[Result]
    candidate: Sequence[Result]


class _Table:
    """One metric's rows for the answers to some items, on one side or on two.

    An item that is left without a row on a side is left out on both.
    """

    def __init__(
        self,
        source: Reader,
        spec: ScorerSpec,
        metric: RunMetric,
        function: FunctionScorer | None,
        items: Sequence[_ItemResults],
    ) -> None:
        self._metric, self._function = metric, function
        items = [each for each in items if metric.covers(each.entry.id)]
        answers = [ScoredAnswer(i.entry, r) for i in items for r in (*i.baseline, *i.candidate)]
        read = (
            read_table_rows(source, function, spec, answers)
            if function
            else read_statistics(source, metric, answers)
        )
        self.lost = sum(row is NoRow.LOST for row in read)
        self.items: list[ItemRows] = []
        self.rows_by_item: list[list[Any]] = []
        self.lost_items = 0
        waiting = iter(read)
        for entry, weight, *sides in items:
            every = [list(islice(waiting, len(side))) for side in sides]
            old, new = ([row for row in side if not isinstance(row, NoRow)] for side in every)
            if new and (old or not sides[0]):
                self.items.append(ItemRows(len(old), len(new), weight, entry.cluster))
                self.rows_by_item.append(old + new)
            else:
                self.lost_items += any(row is NoRow.LOST for side in every for row in side)

    @contextmanager
    def measuring(self) -> Iterator[RowMetric]:
        """Give the metric of these rows. Whatever keeps it from a value raises `ScoringError`."""
        rows = [row for some in self.rows_by_item for row in some]
        if self._metric.summed:
            yield SummedRows(self._metric.summed, rows)
            return
        assert self._function is not None
        metric = FunctionRows(self._function, rows)
        try:
            yield metric
        except ResamplingError as error:
            raise ScoringError(f"{self._metric.name} {error}. {metric.last_failure}") from None


def with_run_metrics(
    source: Reader, run: str, benchmark: Benchmark, scorer: Scorer, summary: Summary
) -> Summary:
    """Return a run's summary with the metrics of the whole run, over the answers with a score."""
    metrics = run_metrics(benchmark.scorer)
    if not metrics:
        return summary
    scored = defaultdict(list)
    for result in read_results(source, run):
        if result.score is not None:
            scored[result.item].append(result)
    items = [_ItemResults(e, e.weight, (), scored[e.id]) for e in benchmark.entries if scored[e.id]]
    values, intervals = dict(summary.metrics), dict(summary.metric_intervals)
    errors, reasons, classes = dict(summary.metric_errors), {}, summary.classes
    for name, metric in metrics.items():
        try:
            table = _Table(source, benchmark.scorer, metric, function_in(scorer, metric), items)
            if table.lost > summary.errors_of(name):
                errors[name] = table.lost
            if not table.items:
                continue
            if metric.summed and name == class_metric(metrics):
                weights = (each.weight for each in table.items)
                classes = tuple(class_scores(zip(weights, table.rows_by_item, strict=True)))
            with table.measuring() as measured:
                values[name] = metric_value(measured, table.items)
                intervals[name] = bootstrap_interval(measured, table.items, values[name])
        except ScoringError as error:
            reasons[name] = str(error)
            if name not in values:
                errors[name] = summary.scored
    update = {
        "metrics": dict(sorted(values.items())),
        "metric_intervals": dict(sorted(intervals.items())),
        "metric_errors": dict(sorted(errors.items())),
        "run_metrics": tuple(sorted(metrics)),
        "run_metric_errors": reasons,
        "classes": classes,
    }
    return summary.model_copy(update=update)


def run_metric_test(
    source: Reader,
    version: BenchmarkVersion,
    name: str,
    pairs: Sequence[Pair],
    *,
    max_error_rate: float = 0.02,
    folder: Path | None = None,
) -> ResampledTest | None:
    """Test the change in a metric of the whole run, or return None if `name` is not one.

    Raises `ScoringError` if it cannot be computed, or if more than `max_error_rate` of the items
    lack it on a side. `folder` holds a user's function, and by default is the current project's.
    """
    metric = run_metrics(version.scorer).get(name) if version.scorer else None
    if version.scorer is None or metric is None:
        return None
    function = None if metric.summed else _load_function(source, version, metric, folder)
    items = [_ItemResults(new.entry, new.weight, old.results, new.results) for old, new in pairs]
    table = _Table(source, version.scorer, metric, function, items)
    if table.lost_items > max_error_rate * (applicable := table.lost_items + len(table.items)):
        raise ScoringError(
            f"{name} lacks {table.lost_items:,} of {applicable:,} shared items, whose answers "
            "could not be scored or were redacted. Run the model again."
        )
    if not table.items:
        raise ScoringError(f"{name} applies to none of the items that both runs have a score for.")
    with table.measuring() as measured:
        return resampled_test(measured, table.items)


def unpaired_run_metric_test(
    source: Reader,
    version: BenchmarkVersion,
    name: str,
    samples: Sequence[Sequence[ItemOutcome]],
    *,
    max_error_rate: float,
    folder: Path | None,
) -> UnpairedTest:
    """Do as `run_metric_test` does for two samples, the baseline's first."""
    assert version.scorer is not None
    metric, figures = run_metrics(version.scorer)[name], []
    function = None if metric.summed else _load_function(source, version, metric, folder)
    for sample in samples:
        items = [_ItemResults(each.entry, each.weight, (), each.results) for each in sample]
        table = _Table(source, version.scorer, metric, function, items)
        if table.lost_items > max_error_rate * (applicable := table.lost_items + len(table.items)):
            raise ScoringError(
                f"{name} lacks {table.lost_items:,} of one sample's {applicable:,} items, whose "
                "answers could not be scored or were redacted."
            )
        if not table.items:
            raise ScoringError(f"{name} applies to none of the items of one sample.")
        with table.measuring() as measured:
            value = metric_value(measured, table.items)
            figures.append(bootstrap_figure(measured, table.items, value))
    return UnpairedTest(*figures)


def value_with_errors(
    source: Reader, version: BenchmarkVersion, name: str, outcomes: Sequence[ItemOutcome]
) -> float | None:
    """Compute a built-in metric of the whole run with every error as a blank answer.

    Returns None for a user's function, which may need what an error does not have.
    """
    assert version.scorer is not None
    metric = run_metrics(version.scorer)[name]
    if metric.summed is None or (scorer := load_offline_scorer(metric.scorer)) is None:
        return None
    failed = read_items(source, [each.entry for each in outcomes if each.errors])
    items = []
    for each in outcomes:
        results, item = list(each.results), failed.get(each.entry.id)
        if item and (blank := scorer.blank_statistics(item).get(metric.summed.name)):
            results += [Result(item.id, 0, 0, statistics=dumps({name: blank}))] * each.errors
        items.append(_ItemResults(each.entry, each.weight, (), results))
    table = _Table(source, version.scorer, metric, None, items)
    with table.measuring() as measured:
        return metric_value(measured, table.items)


def with_class_statistics(
    source: Reader, version: BenchmarkVersion, pairs: Sequence[Pair]
) -> Sequence[Pair]:
    """Return the pairs with the classes of answers that were stored without them, where it can."""
    metrics = run_metrics(version.scorer) if version.scorer else {}
    name = class_metric(name for name, each in metrics.items() if each.summed)
    results = (result for pair in pairs for side in pair for result in side.results)
    if name is None or all(name in stored_statistics(result) for result in results):
        return pairs
    answers = [ScoredAnswer(p.candidate.entry, r) for p in pairs for s in p for r in s.results]
    with suppress(ScoringError):
        rows = iter(read_statistics(source, metrics[name], answers))

        def filled(result: Result) -> Result:
            if isinstance(row := next(rows), NoRow):
                return result
            return result._replace(statistics=dumps({**stored_statistics(result), name: row}))

        return [
            Pair(*(replace(side, results=list(map(filled, side.results))) for side in pair))
            for pair in pairs
        ]
    return pairs


def _load_function(
    source: Reader, version: BenchmarkVersion, metric: RunMetric, folder: Path | None
) -> FunctionScorer | None:
    """Build a user's function with the `timeout` of the latest run.

    That setting is in no hash, so the version itself keeps the one of its first run.
    """
    spec = metric.scorer
    for run in reversed(list_runs(source, version.benchmark)):
        is_own = run.benchmark_version == version.version and not run.imported
        if is_own and (arguments := latest_run_arguments(source, run.run)):
            access = loads(arguments).get("scorer_access", {}).get("others", {})
            spec = spec.model_copy(update={"access": access.get(metric.name, spec.access)})
            break
    try:
        return function_in(rebuild_scorer(spec, folder), metric)
    except InputError as error:
        raise ScoringError(f"{metric.name} cannot be computed. {error}") from None
