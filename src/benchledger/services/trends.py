"""Follows a benchmark's scores over time, and ranks the models that ran it."""

from collections.abc import Collection
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.gating.policy import configured_policy
from benchledger.queries.change_points import (
    ChangePoint,
    Changes,
    describe_causes,
    find_changes,
)
from benchledger.queries.drift_marks import read_drift_marks
from benchledger.queries.leaderboard import Leaderboard, LeaderboardRow, read_leaderboard
from benchledger.queries.trends import (
    SCORE,
    UNPAIRED_POINTS,
    Point,
    Series,
    Trend,
    check_history,
    find_measure,
    read_trend,
)
from benchledger.storage.runs import list_series
from benchledger.storage.store import Reader

__all__ = [
    "SCORE",
    "UNPAIRED_POINTS",
    "ChangePoint",
    "Changes",
    "Leaderboard",
    "LeaderboardRow",
    "Point",
    "Series",
    "TrendReport",
    "describe_causes",
    "read_leaderboard",
    "report_leaderboard",
    "report_trend",
]


class TrendReport(NamedTuple):
    trend: Trend
    changes: Changes
    measure: Series | None
    """The metric or measure that was asked for in place of the score, if any."""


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
) -> TrendReport:
    """Read the trend of `models`, or of all, across a benchmark's versions, with its changes."""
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
    followed = None if measure is None else find_measure(trend.points, measure)
    changes = find_changes(source, trend.points, followed or SCORE)
    drifts = read_drift_marks(source, trend.points)
    return TrendReport(trend, changes.model_copy(update={"drifts": drifts}), followed)
