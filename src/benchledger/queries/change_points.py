"""Finds the runs at which a score, metric or measure took a lasting step, and what else changed."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import compress, pairwise
from math import sqrt
from typing import Literal

import numpy as np
from pydantic import Field

from benchledger.domain.hashing import short
from benchledger.domain.measures import MEASURES, run_figure
from benchledger.domain.runs import Run, is_usable
from benchledger.domain.values import FrozenModel
from benchledger.queries.drift_marks import DriftMark
from benchledger.queries.samples import unpaired_samples
from benchledger.queries.score_matrix import ScoreMatrix, ScoreVector
from benchledger.queries.trends import FAULT_COUNTS, SCORE, Series, benchmark_changes, history_of
from benchledger.queries.versions import model_changes
from benchledger.stats.change_points import find_shifts
from benchledger.stats.linking import ItemScores
from benchledger.stats.panels import AmountPanel, FigurePanel, LatencyPanel, NightFigure, Panel
from benchledger.stats.unpaired import FEWEST_UNITS
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_model

_MOST_MISSING = 0.1
"""The share of a run's answers that a figure of the whole run may lack, and still be compared."""
_WIDTH_IN_ERRORS = 3.92  # of a 95% interval


class Cause(FrozenModel):
    """Something that changed at the same run as the score. It is a lead, and no proof of cause."""

    kind: Literal["model_version", "benchmark_version", "git_commit", "served_model"]
    detail: str


class ChangePoint(FrozenModel):
    """A lasting step in one model's series."""

    model: str
    run: str
    """The first run after the change."""
    previous_run: str
    time: datetime
    delta: float
    """The change between the levels on either side, in the series' own unit."""
    p_value: float
    changed: tuple[Cause, ...]
    """What else changed at this run. It is empty if the ledger shows nothing."""
    unpaired: bool = False
    """Whether it is a step between samples of traffic, which may itself have changed."""

    @property
    def causes(self) -> str:
        return describe_causes(self.changed) + ". The traffic may have changed" * self.unpaired


def describe_causes(causes: Sequence[Cause]) -> str:
    if [cause.kind for cause in causes] == ["served_model"]:
        return f"only what the provider served ({causes[0].detail})"
    each = (f"{cause.kind.replace('_', ' ')} ({cause.detail})" for cause in causes)
    return "; ".join(each) or "nothing visible"


class Changes(FrozenModel):
    """The change points and outliers in a benchmark's history."""

    change_points: tuple[ChangePoint, ...]
    """Oldest first."""
    outliers: tuple[str, ...]
    """The ids of single runs far from the level around them.

    A step at the latest run is an outlier until another run confirms it.
    """
    series: str = SCORE.name
    """The name of the score, metric or measure that all of this is about."""
    outlier_causes: dict[str, tuple[Cause, ...]] = Field(default_factory=dict)
    """What else changed at each outlier."""
    not_compared: tuple[str, ...] = ()
    """The complete runs that could be compared with no earlier one, so that a step would be missed.

    A model's first run is not listed, and neither are those of a model with under three.
    """
    drifts: tuple[DriftMark, ...] = ()
    """The first run after each swap of the model, oldest first. `report_trend` looks for these."""


def read_changes(
    source: Reader, benchmark: str, models: Collection[str] = (), series: Series = SCORE
) -> Changes:
    """Find the change points and outliers in a series of `models` on a benchmark, or of all."""
    return find_changes(
        source, history_of(source, benchmark, models), series, ScoreMatrix(source, series.metric)
    )


def find_changes(
    source: Reader, history: Iterable[Run], series: Series, matrix: ScoreMatrix
) -> Changes:
    """Search runs that are at hand, oldest first. `matrix` is of the series' metric, if it has one.

    Only complete runs count, and reused answers are left out.
    """
    by_model: dict[str, list[Run]] = defaultdict(list)
    for run in filter(is_usable, history):
        by_model[run.model].append(run)
    found = []
    for runs in by_model.values():
        samples = unpaired_samples(source, runs)
        paired, unpaired = (
            [r for r in runs if (r.run in samples) == kind] for kind in (False, True)
        )
        if len(paired) > 2:
            found.append(_model_changes(source, matrix, paired, series, {}))
        if len(unpaired) > 2:
            found.append(_model_changes(source, matrix, unpaired, series, samples))
    points = (point for each in found for point in each.change_points)
    return Changes(
        series=SCORE.name if series.is_score else series.name,
        change_points=tuple(sorted(points, key=lambda point: point.time)),
        outliers=tuple(run for each in found for run in each.outliers),
        outlier_causes={run: why for each in found for run, why in each.outlier_causes.items()},
        not_compared=tuple(run for each in found for run in each.not_compared),
    )


def _model_changes(
    source: Reader,
    matrix: ScoreMatrix,
    history: list[Run],
    series: Series,
    samples: Mapping[str, str],
) -> Changes:
    """Search one model's runs. Of unpaired samples, `samples` has the scoring methods."""
    by_items = not (series.measure or series.of_whole_run or samples)
    runs = list(_with_fresh_scores(matrix, history) if by_items else _with_figure(series, history))
    runs = [run for run in runs if not samples or run.scored >= FEWEST_UNITS]
    if not runs:
        return Changes(change_points=(), outliers=(), not_compared=[r.run for r in history[1:]])
    panel = (
        _build_panel(matrix, runs)
        if by_items
        else build_figure_panel(matrix, runs, series, samples)
    )
    expected = [
        n
        for n, (old, new) in enumerate(pairwise(runs), 1)
        if (old.model_version, old.served_models) != (new.model_version, new.served_models)
    ]
    shifts, outliers = find_shifts(panel, expected)
    points = (
        ChangePoint(
            model=runs[after].model,
            run=runs[after].run,
            previous_run=runs[before].run,
            time=runs[after].time,
            delta=round(delta * _divisor(series, runs[after]), 12),
            p_value=p_value,
            changed=tuple(_causes(source, runs[before], runs[after], bool(samples))),
            unpaired=bool(samples),
        )
        for before, after, delta, p_value in shifts
    )
    compared = {runs[n].run for rows in panel.connected_components() for n in rows[1:]}
    causes = {
        runs[n].run: tuple(_causes(source, runs[max(n - 1, 0)], runs[n], bool(samples)))
        for n in outliers
    }
    return Changes(
        change_points=tuple(points),
        outliers=tuple(causes),
        outlier_causes=causes,
        not_compared=[run.run for run in history[1:] if run.run not in compared],
    )


def _with_fresh_scores(matrix: ScoreMatrix, runs: Sequence[Run]) -> Iterable[Run]:
    return compress(runs, (len(row.repeats) for row in matrix.rows(runs, fresh=True)))


def _with_figure(series: Series, runs: Sequence[Run]) -> Iterator[Run]:
    """Yield the runs whose figure is known, and rests on fresh answers to nearly all items."""
    for run in runs:
        missing = run.reused + (0 if series.measure == "errors" else series.errors(run))
        if _value(series, run) is not None and missing <= _MOST_MISSING * _answers(run):
            yield run


def build_figure_panel(
    matrix: ScoreMatrix, runs: Sequence[Run], series: Series, samples: Mapping[str, str]
) -> Panel:
    """Arrange a figure that each run has as a whole. A total is divided by its answers."""
    figures = []
    for run in runs:
        intervals = run.measure_intervals if series.measure else run.metric_intervals
        interval = intervals.get(series.measure or series.metric or "")
        low, high = (run.interval if series.is_score else interval) or (0, 0)
        divisor = _divisor(series, run)
        value, error = (
            (_value(series, run) or 0) / divisor,
            (high - low) / _WIDTH_IN_ERRORS / divisor,
        )
        if not samples:
            setting = _setting(matrix, series, run)
        else:
            setting = None if series.unit == "seconds" else samples[run.run]
            if series.measure in FAULT_COUNTS:  # A count has no stored interval.
                error = sqrt(max(value * (1 - value), 0) / divisor)
        figures.append(NightFigure(value, error, run.items, setting, is_sample=bool(samples)))
    if not series.measure or series.measure in FAULT_COUNTS:
        return FigurePanel(figures)
    kind = LatencyPanel if series.unit == "seconds" else AmountPanel
    return kind(figures, MEASURES[series.measure or ""].negligible)


def _value(series: Series, run: Run) -> float | None:
    if series.measure:
        return run_figure(series.measure, run)
    return run.metrics.get(series.metric) if series.metric else run.score


def _answers(run: Run) -> int:
    return run.items * run.repeats


def _divisor(series: Series, run: Run) -> int:
    """The number of answers that the run's figure is a total of, or else 1."""
    if not (series.measure and MEASURES[series.measure].is_total):
        return 1
    return _answers(run) if series.measure == "errors" else max(run.scored - run.reused, 1)


def _setting(matrix: ScoreMatrix, series: Series, run: Run) -> Hashable:
    """What must be equal for two runs' figures to compare.

    Other items move any figure, and more repeats move any but a mean. No scorer moves a time.
    """
    if series.unit == "seconds":
        return np.sort(matrix.index(run).questions).tobytes(), run.repeats
    return run.benchmark_version, run.repeats if series.metric else None


def _build_panel(matrix: ScoreMatrix, runs: Sequence[Run]) -> Panel:
    """Arrange the runs' scores as a panel of runs by items.

    The last run on a benchmark version is also scored under the next version, so that the runs on
    either side of a changed scorer or reference still have items in common.
    """
    rows = matrix.rows(runs, fresh=True)
    nights = [row.scored for row in rows]
    for n, (old, new) in enumerate(pairwise(runs)):
        if old.benchmark_version != new.benchmark_version:
            nights[n] = _add_rescored(nights[n], matrix.rescored_row(old, new, fresh=True))
    return Panel(nights, [float(row.repeats.mean()) for row in rows])


def _add_rescored(own: ItemScores, rescored: ScoreVector) -> ItemScores:
    """Add to a run's own scores those of the items that only its rescored row has."""
    new = ~np.isin(rescored.scored.items, own.items)
    columns = zip(own, rescored.scored, strict=True)
    return ItemScores._make(np.concatenate([kept, added[new]]) for kept, added in columns)


def _causes(source: Reader, old: Run, new: Run, unpaired: bool) -> Iterator[Cause]:
    if old.model_version != new.model_version:
        edits = model_changes(*(read_model(source, run.model_version) for run in (old, new)))
        yield Cause(kind="model_version", detail=", ".join(edits))
    if edits := benchmark_changes(
        source, new.benchmark, old.benchmark_version, new.benchmark_version, items=not unpaired
    ):
        yield Cause(kind="benchmark_version", detail=", ".join(edits))
    if old.git_commit and new.git_commit and old.git_commit != new.git_commit:
        yield Cause(kind="git_commit", detail=f"{short(old.git_commit)} → {short(new.git_commit)}")
    if old.served_models and new.served_models and old.served_models != new.served_models:
        served = " → ".join(", ".join(run.served_models) for run in (old, new))
        yield Cause(kind="served_model", detail=served)
