"""Reads a benchmark's runs over time, with what changed, and the series that a trend can follow."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from benchledger.domain.decisions import Comparison
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.hashing import short
from benchledger.domain.measures import MEASURES, Unit, run_figure
from benchledger.domain.runs import Run, is_usable
from benchledger.domain.values import FrozenModel, Interval
from benchledger.queries.linking import LinkedScore, link_series
from benchledger.queries.score_matrix import ScoreMatrix
from benchledger.queries.versions import diff_versions, model_changes
from benchledger.storage.decisions import current_baselines, latest_verdicts
from benchledger.storage.runs import find_run, list_runs, list_series
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_model

# A user's metric of one of these names is followed as `metrics.NAME`. One that shares the name of
# any other measure keeps that name, so that a new measure changes no trend that users already read.
_RESERVED = {"score", "linked", "cost", "latency", "errors", "truncated", "steps", "tool_calls"}
_RESERVED |= {"input_tokens", "output_tokens"}


class Point(LinkedScore, Run):
    """One run in a trend, with its linked score, its gate verdict and what changed.

    Changes are from the previous run under the same model name.
    """

    model_id: str
    model_changes: tuple[str, ...]
    benchmark_changes: tuple[str, ...]
    segment: int
    """A number that rises with each change of benchmark version. Raw scores compare within one."""
    is_baseline: bool
    gate: Comparison | None
    """The last comparison in which this run was the candidate."""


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
    runs = history_of(source, benchmark, models)
    promoted = current_baselines(source)
    pools = {
        run.model: promoted.get((benchmark, (borrowed or {}).get(run.model, run.model)), ())
        for run in runs
    }
    baselines = {
        model: tuple(find_run(source, run) for run in pool) for model, pool in pools.items() if pool
    }
    in_use = {run for pool in pools.values() for run in pool}
    return Trend(points=_points(source, benchmark, runs, in_use), baselines=baselines)


def version_grid(points: Sequence[Point]) -> list[Point]:
    """The latest complete run of each model name and version on each benchmark version."""
    cells = {(p.model, p.model_version, p.benchmark_version): p for p in points if is_usable(p)}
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
    source: Reader, benchmark: str, runs: list[Run], baselines: set[str]
) -> tuple[Point, ...]:
    verdicts = latest_verdicts(source, benchmark)
    definition = cache(partial(read_model, source))
    changes_between = cache(partial(benchmark_changes, source, benchmark))
    matrix = ScoreMatrix(source)
    linked = {
        model: link_series(matrix, [run for run in runs if run.model == model])
        for model in {run.model for run in runs}
    }
    latest: dict[str, Run] = {}
    segments: dict[str, int] = defaultdict(int)
    points = []
    for run in runs:
        previous = latest.get(run.model, run)
        latest[run.model] = run
        segments[run.model] += run.benchmark_version != previous.benchmark_version
        model = definition(run.model_version)
        points.append(
            Point(
                **vars(run),
                **vars(next(linked[run.model])),
                model_id=model.id,
                model_changes=model_changes(definition(previous.model_version), model),
                benchmark_changes=changes_between(
                    previous.benchmark_version, run.benchmark_version
                ),
                segment=segments[run.model],
                is_baseline=run.run in baselines,
                gate=verdicts.get(run.run),
            )
        )
    return tuple(points)


def benchmark_changes(source: Reader, benchmark: str, old: str, new: str) -> tuple[str, ...]:
    """Describe what differs between two versions of a benchmark, in a phrase for each change."""
    if old == new:
        return ()
    diff = diff_versions(source, *(get_version(source, benchmark, each) for each in (old, new)))
    items = {"added": diff.added, "removed": diff.removed, "changed": diff.changed}
    changes = [
        f"{len(some)} {'item' if len(some) == 1 else 'items'} {how}"
        for how, some in items.items()
        if some
    ]
    if diff.prompt:
        changes.append("prompt changed")
    if diff.scorer:
        changes.append(f"scorer: {diff.scorer.before or 'unset'} → {diff.scorer.after or 'unset'}")
    return tuple(changes) or (f"version: {short(old)} → {short(new)}",)


class Series(NamedTuple):
    """A quantity that a trend can follow: a score, a metric, or one of `MEASURES`."""

    name: str
    title: str
    unit: Unit
    value: Callable[[Point], float | None]
    interval: Callable[[Point], Interval | None] = lambda _: None


SCORE = Series("score", "Raw score", "share", lambda p: p.score, lambda p: p.interval)
LINKED = Series(
    "linked", "Linked score", "share", lambda p: p.linked_score, lambda p: p.linked_interval
)


def measures_of(points: Sequence[Point]) -> dict[str, Series]:
    """Return the series that these runs have, by name: both scores, then measures and metrics."""
    figures = [
        Series(name, each.title, each.unit, partial(run_figure, name))
        for name, each in MEASURES.items()
    ]
    metrics = [
        _metric_series(f"metrics.{key}" if key in _RESERVED else key, key)
        for key in sorted({key for point in points for key in point.metrics})
    ]
    present = [each for each in figures if any(each.value(p) is not None for p in points)]
    return {each.name: each for each in (SCORE, LINKED, *present, *metrics)}


def find_measure(points: Sequence[Point], name: str) -> Series:
    known = measures_of(points)
    if name not in known:
        raise InputError(f"These runs have no measure {name}. {suggestion(name, known)}")
    return known[name]


def categories_of(points: Sequence[Point]) -> list[str]:
    return sorted({each.category for point in points for each in point.categories})


def in_category(points: Sequence[Point], category: str) -> Series:
    """Return the series of the raw score on one category's items."""
    found = {p.run: each for p in points for each in p.categories if each.category == category}
    return Series(
        category,
        f"Raw score in {category}",
        "share",
        lambda p: found[p.run].score if p.run in found else None,
        lambda p: found[p.run].interval if p.run in found else None,
    )


def _metric_series(name: str, key: str) -> Series:
    return Series(name, f"Mean {key}", "share", lambda point: point.metrics.get(key))
