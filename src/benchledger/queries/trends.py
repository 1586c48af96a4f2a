"""Reads a benchmark's runs over time, with what changed, and the series that a trend can follow."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from benchledger.domain.decisions import Comparison
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.hashing import short
from benchledger.domain.measures import COST_PER_ANSWER, MEASURES, Unit, run_figure
from benchledger.domain.runs import Run, RunPart, is_usable
from benchledger.domain.values import FrozenModel, Interval
from benchledger.queries.answer_costs import with_answer_costs
from benchledger.queries.linking import LinkedScore, link_series
from benchledger.queries.liveness import noting_death
from benchledger.queries.run_parts import cut_to_category
from benchledger.queries.samples import unpaired_samples
from benchledger.queries.score_matrix import ScoreMatrix
from benchledger.queries.scorer_changes import describe_scorer_change
from benchledger.queries.versions import diff_versions, model_changes
from benchledger.storage.decisions import current_baselines, latest_verdicts
from benchledger.storage.runs import find_run, list_runs, list_series
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_model

# A user's metric of one of these names is followed as `metrics.NAME`. One that shares the name of
# any other measure keeps that name, so that a new measure changes no trend that users already read.
# That measure is then followed as `measures.NAME`.
_RESERVED = {"score", "linked", "cost", "latency", "errors", "truncated", "steps", "tool_calls"}
_RESERVED |= {"input_tokens", "output_tokens"}
FAULT_COUNTS = ("errors", "truncated", "filtered")
"""The measures that count answers, and so compare between runs as a share of all answers."""
UNPAIRED_POINTS = (
    "The points are unpaired samples: each has its own items, so none is linked to another. A "
    "change may come from the traffic as well as from the model."
)


class Point(LinkedScore, Run):
    """One run in a trend, with its linked score, its gate verdict and what changed.

    Changes are from the previous run under the same model name.
    """

    model_id: str
    model_changes: tuple[str, ...]
    benchmark_changes: tuple[str, ...]
    segment: int
    """A number that rises with each change of benchmark version. Raw scores compare within one.

    Between unpaired samples, only a change of scorer counts.
    """
    unpaired: bool
    """Whether it is a sample of traffic with its own items, whose score is not linked."""
    is_baseline: bool
    gate: Comparison | None
    """The last comparison in which this run was the candidate."""


class CategoryPoint(Point, RunPart):
    """A point of a trend that follows one category. The verdict is on the whole run."""


class Trend(FrozenModel):
    points: tuple[Point, ...]
    """The runs, oldest first, without trials or rescorings. Stopped and running ones are here."""
    baselines: dict[str, tuple[Run, ...]]
    """The runs that each model name is gated against now."""


def read_trend(
    source: Reader,
    benchmark: str,
    models: Collection[str] = (),
    borrowed: Mapping[str, str] | None = None,
) -> Trend:
    """Read the trend of `models` on a benchmark, or of all its models.

    `borrowed` maps a model's name to the name of the model whose baseline it uses.
    """
    runs = [noting_death(source, run) for run in history_of(source, benchmark, models)]
    promoted = current_baselines(source)
    pools = {
        run.model: promoted.get((benchmark, (borrowed or {}).get(run.model, run.model)), ())
        for run in runs
    }
    baselines = {
        model: tuple(find_run(source, run) for run in pool) for model, pool in pools.items() if pool
    }
    in_use = {run for pool in pools.values() for run in pool}
    points = _points(source, runs, in_use, latest_verdicts(source, benchmark))
    return Trend(points=points, baselines=baselines)


def prepare_trend(
    source: Reader, trend: Trend, series: "Series", category: str | None, matrix: ScoreMatrix
) -> Trend:
    """Give a trend's points the values of `series`, on one category's items or on all.

    A category's trend leaves out the runs on versions that lack it. `matrix` is of the series'
    metric, if it has one, and keeps what is read for the search that follows.
    """
    points = trend.points
    if category is not None:
        _check_category(points, series, category)
        parts = cut_to_category(source, points, category, matrix)
        promoted = {point.run for point in points if point.is_baseline}
        verdicts = {point.run: point.gate for point in points if point.gate}
        return Trend(points=_points(source, parts, promoted, verdicts), baselines={})
    if series.measure == COST_PER_ANSWER:
        return trend.model_copy(update={"points": tuple(with_answer_costs(source, points))})
    return trend


def _check_category(points: Sequence[Point], series: "Series", category: str) -> None:
    if category not in (known := categories_of(points)):
        hint = suggestion(category, known) if known else "Their items have no categories."
        raise InputError(f"These runs have no score in the category {category}. {hint}")
    if not series.has_categories:
        raise InputError(
            f"{series.name} is known only for a whole run, and not by category. Leave out the "
            "category, or follow the score or a metric of each answer."
        )


def version_grid(points: Sequence[Point]) -> list[Point]:
    """The latest complete run of each model name and version on each benchmark version.

    Unpaired samples are left out, since each has a version of its own.
    """
    shown = (p for p in points if is_usable(p) and not p.unpaired)
    cells = {(p.model, p.model_version, p.benchmark_version): p for p in shown}
    return list(cells.values())


def history_of(source: Reader, benchmark: str, models: Collection[str] = ()) -> list[Run]:
    """List the runs of `models`, or of all, oldest first and without trials or rescorings."""
    only = next(iter(models)) if len(models) == 1 else None
    return [
        run
        for run in list_runs(source, benchmark, only)
        if not (run.trial or run.derived_from) and (not models or run.model in models)
    ]


def check_history(source: Reader, benchmark: str, models: Collection[str] = ()) -> None:
    """Raise `InputError` if the benchmark or one of the models has no run, trials aside."""
    series = list_series(source)
    known = [model for name, model in series if name == benchmark]
    if not known:
        hint = suggestion(benchmark, {name for name, _ in series})
        raise InputError(f"There is no run on {benchmark}, trials aside. {hint}".strip())
    for model in models:
        if model not in known:
            raise InputError(
                f"There is no run of {model} on {benchmark}, trials aside. "
                + suggestion(model, known)
            )


def _points(
    source: Reader, runs: Sequence[Run], baselines: set[str], verdicts: Mapping[str, Comparison]
) -> tuple[Point, ...]:
    definition = cache(partial(read_model, source))
    changes_between = cache(partial(benchmark_changes, source))
    matrix = ScoreMatrix(source)
    linked, samples = {}, dict[str, str]()
    for name in {run.model for run in runs}:
        own = [run for run in runs if run.model == name]
        samples |= unpaired_samples(source, own)
        linked[name] = link_series(matrix, own, samples)
    latest: dict[str, Run] = {}
    segments: dict[str, int] = defaultdict(int)
    points = []
    for run in runs:
        previous = latest.get(run.model, run)
        latest[run.model] = run
        old, new = (samples.get(each.run, each.benchmark_version) for each in (previous, run))
        segments[run.model] += old != new
        versions = previous.benchmark_version, run.benchmark_version
        are_samples = previous.run in samples and run.run in samples
        model = definition(run.model_version)
        points.append(
            (CategoryPoint if isinstance(run, RunPart) else Point)(
                **vars(run),
                **vars(next(linked[run.model])),
                model_id=model.id,
                model_changes=model_changes(definition(previous.model_version), model),
                benchmark_changes=changes_between(run.benchmark, *versions, items=not are_samples)
                if old != new
                else (),
                unpaired=run.run in samples,
                segment=segments[run.model],
                is_baseline=run.run in baselines,
                gate=verdicts.get(run.run),
            )
        )
    return tuple(points)


def benchmark_changes(
    source: Reader, benchmark: str, old: str, new: str, *, items: bool = True
) -> tuple[str, ...]:
    """Describe what differs between two versions of a benchmark, in a phrase for each change.

    Without `items`, other items are no change, as between samples of traffic.
    """
    if old == new:
        return ()
    before, after = (get_version(source, benchmark, each) for each in (old, new))
    changes = []
    if items:
        diff = diff_versions(source, before, after)
        edits = {"added": diff.added, "removed": diff.removed, "changed": diff.changed}
        changes += [
            f"{len(some)} {'item' if len(some) == 1 else 'items'} {how}"
            for how, some in edits.items()
            if some
        ]
    if before.prompt != after.prompt:
        changes.append("prompt changed")
    if scorer := describe_scorer_change(before.scorer, after.scorer):
        changes.append(scorer)
    return tuple(changes) if changes or not items else (f"version: {short(old)} → {short(new)}",)


class Series(NamedTuple):
    """A quantity that a trend can follow: a score, a metric, or one of `MEASURES`."""

    name: str
    title: str
    unit: Unit
    value: Callable[[Point], float | None]
    interval: Callable[[Point], Interval | None] = lambda _: None
    metric: str | None = None
    """Its key in a run's `metrics`, if it is a metric."""
    measure: str | None = None
    """Its key in `MEASURES`, if it is a measure."""
    of_whole_run: bool = False
    """Whether it is a metric that no single answer has, such as `macro_f1`."""
    less_is_better: bool = False
    """True of a measure, and of a metric that the gate's policy gives only a maximum."""

    @property
    def is_score(self) -> bool:
        return not (self.metric or self.measure)

    @property
    def has_categories(self) -> bool:
        """Whether it can be followed on one category's items."""
        return not (self.measure or self.of_whole_run)

    def is_worse(self, change: float) -> bool:
        return change > 0 if self.less_is_better else change < 0

    def errors(self, run: Run) -> int:
        """Count the answers that failed, and for a metric those that its scorer failed on."""
        return run.errors + (run.errors_of(self.metric) if self.metric else 0)

    def values_of(self, point: Point) -> dict[str, Any]:
        """Return the keys that a point gains in a trend of this series."""
        value, interval = self.value(point), self.interval(point)
        return {"value": value, "value_interval": interval, "value_errors": self.errors(point)}


SCORE = Series("score", "Raw score", "share", lambda p: p.score, lambda p: p.interval)
LINKED = Series(
    "linked", "Linked score", "share", lambda p: p.linked_score, lambda p: p.linked_interval
)


def series_of(runs: Sequence[Run]) -> dict[str, Series]:
    """Return every measure and each of these runs' metrics, by the name that a user gives.

    Where a metric has a measure's name, the one that gives way has a prefix: see `_RESERVED`.
    """
    whole = {key for run in runs for key in run.run_metrics}
    keys = {key for run in runs for key in run.metrics | run.metric_errors}
    metrics = {f"metrics.{key}" if key in _RESERVED else key: key for key in sorted(keys)}
    measures = {f"measures.{key}" if key in metrics else key: key for key in MEASURES}
    return {name: _measure_series(name, key) for name, key in measures.items()} | {
        name: _metric_series(name, key, key in whole) for name, key in metrics.items()
    }


def find_series(runs: Sequence[Run], name: str) -> Series:
    """Find a metric or a measure by its name, or as `metrics.NAME` or `measures.NAME`."""
    known = series_of(runs)
    prefixed = {
        f"metrics.{each.metric}" if each.metric else f"measures.{each.measure}": each
        for each in known.values()
    }
    if found := known.get(name) or prefixed.get(name):
        return found
    hint = suggestion(name, [SCORE.name, *known])
    raise InputError(f"These runs have no metric or measure {name}. {hint}")


def measures_of(points: Sequence[Point]) -> dict[str, Series]:
    """Return the series that these runs have, by name: both scores, then measures and metrics.

    A measure that has two names is here once. Unpaired samples have no linked score.
    """
    present: dict[object, Series] = {}
    for each in series_of(points).values():
        if _is_known(each, points):
            present.setdefault(MEASURES[each.measure] if each.measure else each.name, each)
    scores = [SCORE] if points and all(point.unpaired for point in points) else [SCORE, LINKED]
    return {each.name: each for each in (*scores, *present.values())}


def find_measure(points: Sequence[Point], name: str) -> Series:
    """Find the series that a trend is to follow, and raise `InputError` if no run has it."""
    found = {SCORE.name: SCORE, LINKED.name: LINKED}.get(name) or find_series(points, name)
    if found.measure and not _is_known(found, points):
        raise InputError(f"These runs have no {name}. {MEASURES[found.measure].hint}".strip())
    return found


def _is_known(series: Series, points: Sequence[Point]) -> bool:
    if series.measure == COST_PER_ANSWER and any(point.cost_usd for point in points):
        return True  # `prepare_trend` reads it for the runs that did not record it.
    return any(series.value(point) is not None for point in points)


def categories_of(points: Sequence[Point]) -> list[str]:
    return sorted({each.category for point in points for each in point.categories})


def _metric_series(name: str, key: str, of_whole_run: bool) -> Series:
    return Series(
        name,
        f"{key} of the run" if of_whole_run else f"Mean {key}",
        "share",
        lambda point: point.metrics.get(key),
        lambda point: point.metric_intervals.get(key),
        metric=key,
        of_whole_run=of_whole_run,
    )


def _measure_series(name: str, key: str) -> Series:
    return Series(
        name,
        MEASURES[key].title,
        MEASURES[key].unit,
        partial(run_figure, key),
        lambda point: point.measure_intervals.get(key),
        measure=key,
        less_is_better=True,
    )
