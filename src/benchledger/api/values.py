"""Defines what a `Ledger` returns: the commands' results, with a display and tables of their own.

Each class adds only methods to the result that it extends, so its attributes are the JSON's keys.
"""

from collections.abc import Iterable
from logging import getLogger
from typing import TYPE_CHECKING, Self, cast, get_args

from pydantic import BaseModel, ConfigDict, SerializeAsAny

from benchledger.api import display
from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Decision
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.measures import Unit
from benchledger.domain.runs import Run, RunPart
from benchledger.domain.values import FrozenModel, Interval
from benchledger.services.comparisons import SideBySide
from benchledger.services.reports import decision_html
from benchledger.services.trends import Changes, Leaderboard, Point, Series, TrendReport

if TYPE_CHECKING:
    from pandas import DataFrame


class _Public(FrozenModel):
    @classmethod
    def _of(cls, result: BaseModel) -> Self:
        return cast(Self, cls.model_construct(result.model_fields_set, **dict(result)))

    def __str__(self) -> str:
        return repr(self)

    def _frame(self, table: str) -> "DataFrame":
        """Return an attribute that is a sequence of records as a DataFrame."""
        kinds = {
            name: inner[0]
            for name, field in type(self).model_fields.items()
            if (inner := get_args(field.annotation))[1:] == (...,)
            and hasattr(inner[0], "model_fields")
        }
        if table not in kinds:
            raise InputError(f"There is no table {table}. {suggestion(str(table), kinds)}")
        return _as_frame(getattr(self, table), kinds[table].model_fields)


def _as_frame(records: Iterable[BaseModel], columns: Iterable[str]) -> "DataFrame":
    """Make a row of each record, with nested keys as columns such as `metrics.recall`."""
    import pandas as pd

    rows = [record.model_dump() for record in records]
    return pd.json_normalize(rows) if rows else pd.DataFrame(columns=list(columns))


class PublicRun(Run, _Public):
    """A run with its score. The attributes are the keys of `benchledger show --json`."""

    model_config = ConfigDict(title="Run")

    def to_frame(self, table: str = "categories") -> "DataFrame":
        """Return `categories` or `classes` as a DataFrame. `Ledger.results` has the answers."""
        return self._frame(table)

    def __repr__(self) -> str:
        return display.run_line(self)

    def _repr_html_(self) -> str:
        return display.run_html(self)


class PublicRuns(list[PublicRun]):
    """A list of runs, oldest first."""

    def to_frame(self) -> "DataFrame":
        """Return a DataFrame with a row for each run."""
        return _as_frame(self, Run.model_fields)

    def _repr_html_(self) -> str:
        return display.runs_html(self)


class PublicDecision(Decision, _Public):
    """The gate's verdict. The attributes are the keys of `benchledger gate --json`.

    It is true if the release may go ahead, as when the command exits with 0.
    """

    model_config = ConfigDict(title="Decision")

    def assert_passed(self) -> None:
        """Raise `AssertionError` with the gate's report, unless it passed or was overridden."""
        __tracebackhide__ = True
        if self.outcome != "pass":
            raise AssertionError(str(self))

    def to_frame(self, table: str = "comparisons") -> "DataFrame":
        """Return `comparisons` or `reasons` as a DataFrame."""
        return self._frame(table)

    def __bool__(self) -> bool:
        if self.outcome != "pass":
            # A program may mean to ask whether it has a decision, and must not go astray unseen.
            getLogger("benchledger").warning(
                f"The decision is false, since its verdict is {self.outcome}. To ask only whether "
                "there is a decision, write `is not None`."
            )
        return self.outcome == "pass"

    def __repr__(self) -> str:
        return display.decision_line(self)

    def __str__(self) -> str:
        return display.decision_text(self)

    def _repr_html_(self) -> str:
        return decision_html(self)


class PublicComparison(SideBySide, _Public):
    """Two runs side by side. The attributes are the keys of `benchledger compare --json`.

    It is true if its verdict is a pass.
    """

    def to_frame(self, table: str = "lost_items") -> "DataFrame":
        """Return `lost_items`, `gained_items`, `categories` or another table as a DataFrame."""
        return self._frame(table)

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return display.comparison_line(self)

    def _repr_html_(self) -> str:
        return display.comparison_html(self)


class _FollowedPoint(Point):
    """A point of a trend that was asked to follow a metric or a measure."""

    value: float | None
    value_interval: Interval | None
    value_errors: int


class _FollowedPart(_FollowedPoint, RunPart):
    """Such a point of a trend that follows one category."""


class PublicTrend(Changes, _Public):
    """A benchmark's runs over time. The attributes are the keys of `benchledger trend --json`."""

    points: tuple[SerializeAsAny[Point], ...]
    _unit: Unit = "share"

    @classmethod
    def _of_report(cls, report: TrendReport) -> "PublicTrend":
        points, series = report.trend.points, report.measure
        if series:
            points = tuple(_follow(point, series) for point in points)
        trend = cls.model_construct(points=points, **dict(report.changes))
        trend._unit = series.unit if series else "share"
        return trend

    def to_frame(self, table: str = "points") -> "DataFrame":
        """Return `points` or `change_points` as a DataFrame."""
        return self._frame(table)

    def __repr__(self) -> str:
        return display.trend_line(self.points, self)

    def _repr_html_(self) -> str:
        return display.trend_html(self.points, self, self._unit)


def _follow(point: Point, series: Series) -> Point:
    kind = _FollowedPart if isinstance(point, RunPart) else _FollowedPoint
    return kind.model_construct(**dict(point), **series.values_of(point))


class PublicLeaderboard(Leaderboard, _Public):
    """The models, ranked. The attributes are the keys of `benchledger leaderboard --json`."""

    def to_frame(self, table: str = "models") -> "DataFrame":
        """Return `models` or `left_out` as a DataFrame."""
        return self._frame(table)

    def __repr__(self) -> str:
        return display.leaderboard_line(self)

    def _repr_html_(self) -> str:
        return display.leaderboard_html(self)


class PublicAudit(Audit, _Public):
    """A benchmark's audit. The attributes are the keys of `benchledger audit --json`.

    It is true if it passed.
    """

    def to_frame(self, table: str = "checks") -> "DataFrame":
        """Return `checks`, `predictions` or `history` as a DataFrame."""
        return self._frame(table)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return display.audit_line(self)

    def _repr_html_(self) -> str:
        return display.audit_html(self)
