"""Follows a benchmark's scores over time, and ranks the models that ran it."""

from collections.abc import Collection
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.domain.decisions import Policy
from benchledger.domain.errors import InputError
from benchledger.gating.policy import configured_policy
from benchledger.queries.change_points import ChangePoint, Changes, find_changes
from benchledger.queries.drift_marks import DriftMark, read_drift_marks
from benchledger.queries.leaderboard import (
    Leaderboard,
    LeaderboardRow,
    ranked_elsewhere,
    read_leaderboard,
)
from benchledger.queries.missed_nights import MissedNight, read_missed_nights
from benchledger.queries.score_matrix import ScoreMatrix
from benchledger.queries.trend_findings import Finding, explain_changes
from benchledger.queries.trend_notes import describe_samples, describe_total, remarks_on
from benchledger.queries.trend_verdicts import find_old_verdicts
from benchledger.queries.trends import (
    SCORE,
    Point,
    Series,
    Trend,
    check_history,
    find_measure,
    prepare_trend,
    read_trend,
)
from benchledger.storage.runs import list_series
from benchledger.storage.store import Reader

__all__ = [
    "SCORE",
    "ChangePoint",
    "Changes",
    "Finding",
    "Leaderboard",
    "LeaderboardRow",
    "Point",
    "Series",
    "TrendReport",
    "describe_samples",
    "describe_total",
    "ranked_elsewhere",
    "remarks_on",
    "report_leaderboard",
    "report_trend",
]


class TrendHistory(NamedTuple):
    """The part of a trend that is the same whichever series or category is followed."""

    trend: Trend
    drifts: tuple[DriftMark, ...]
    missed: tuple[MissedNight, ...]
    old_verdicts: frozenset[str]
    policy: Policy


class TrendReport(NamedTuple):
    trend: Trend
    changes: Changes
    measure: Series | None
    """The metric or measure that was asked for in place of the score, if any."""
    category: str | None
    findings: tuple[Finding, ...]
    """The change points and outliers of `changes`, each with what explains it."""
    missed: tuple[MissedNight, ...]
    old_verdicts: frozenset[str]
    """The runs whose verdict could be taken for today's, and is out of date."""

    @property
    def series(self) -> Series:
        return self.measure or SCORE

    @property
    def title(self) -> str:
        return self.series.title + (f" in {self.category}" if self.category is not None else "")

    def marks(self) -> dict[str, list[str]]:
        """Name what was found at each run, by its id."""
        marks = {step.run: ["change point"] for step in self.changes.change_points}
        for run in self.changes.outliers:
            marks.setdefault(run, []).append("outlier")
        for drift in self.changes.drifts:
            word = "drift" if drift.confirmed else "drift, unconfirmed"
            marks.setdefault(drift.run, []).append(word)
        return marks


def report_leaderboard(
    project: Project, source: Reader, reference: str, metric: str | None = None
) -> Leaderboard:
    """Rank a benchmark's models by the score or by `metric`, whose direction the policy gives."""
    policy = configured_policy(project, reference.partition("@")[0])
    limits = policy.limits_of((metric or "").removeprefix("metrics."))
    return read_leaderboard(source, reference, metric, least_first=limits.less_is_better)


def report_trend(
    project: Project,
    source: Reader,
    benchmark: str,
    models: Collection[str] = (),
    measure: str | None = None,
    category: str | None = None,
) -> TrendReport:
    """Read the trend of `models`, or of all, across a benchmark's versions, with its changes."""
    return follow_trend(source, read_history(project, source, benchmark, models), measure, category)


def read_history(
    project: Project, source: Reader, benchmark: str, models: Collection[str] = ()
) -> TrendHistory:
    if "@" in benchmark:
        raise InputError(f"A trend spans all versions. Give {benchmark.partition('@')[0]} alone.")
    # Of a matrix, the members that have run. Its own name may have runs from before it was one.
    ran = {model for name, model in list_series(source) if name == benchmark}
    models = [
        model
        for name in models
        for model in sorted(ran & {name, *project.settings.with_members([name])}) or [name]
    ]
    check_history(source, benchmark, models)
    trend = read_trend(source, benchmark, models, project.baseline_names())
    missed = tuple(read_missed_nights(source, trend.points))
    drifts = read_drift_marks(source, trend.points)
    old = find_old_verdicts(source, trend.points, project.baseline_names())
    return TrendHistory(trend, drifts, missed, old, configured_policy(project, benchmark))


def follow_trend(
    source: Reader, history: TrendHistory, measure: str | None, category: str | None
) -> TrendReport:
    """Follow the score or `measure` through a history, on one category's items or on all."""
    followed = None if measure is None else find_measure(history.trend.points, measure)
    if followed and followed.metric and history.policy.limits_of(followed.metric).less_is_better:
        followed = followed._replace(less_is_better=True)
    series = followed or SCORE
    matrix = ScoreMatrix(source, series.metric)
    trend = prepare_trend(source, history.trend, series, category, matrix)
    shown = {point.run for point in trend.points}
    drifts = tuple(mark for mark in history.drifts if mark.run in shown)
    changes = find_changes(source, trend.points, series, matrix)
    changes = changes.model_copy(update={"drifts": drifts})
    findings = explain_changes(source, trend.points, changes, series)
    models = {point.model for point in trend.points}
    missed = tuple(night for night in history.missed if night.model in models)
    return TrendReport(trend, changes, followed, category, findings, missed, history.old_verdicts)
