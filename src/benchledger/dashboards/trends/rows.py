"""A trend's points in words, for the table and the chart's tooltips."""

from collections.abc import Sequence

import pandas as pd

from benchledger.domain.hashing import short
from benchledger.domain.values import Interval
from benchledger.queries.change_points import ChangePoint
from benchledger.queries.trends import Point, Series


def describe(points: Sequence[Point], measure: Series) -> pd.DataFrame:
    """A row for each point, in their order. Columns are named for people."""
    return pd.DataFrame(
        {
            "Time (UTC)": f"{point.time:%Y-%m-%d %H:%M}",
            "Model": point.model,
            heading(measure): _figure(point, measure),
            "95% interval": in_points(measure.interval(point)),
            "Gate": _gate(point),
            "Status": _status(point),
            "What changed": _changes(point),
            "Items": point.items,
            "Errors": point.errors + point.errors_of(measure.name.removeprefix("metrics.")),
            "Run": point.run,
            "Model id": point.model_id,
            "Benchmark version": short(point.benchmark_version),
        }
        for point in points
    )


def describe_steps(steps: Sequence[ChangePoint]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Time (UTC)": f"{step.time:%Y-%m-%d %H:%M}",
            "Model": step.model,
            "Change (points)": 100 * step.delta,
            "What changed then": step.causes,
            "Run before": step.previous_run,
            "Run": step.run,
        }
        for step in steps
    )


def heading(measure: Series) -> str:
    """Of the measure's column. A heading holds no name that a user chose."""
    return "Score" if measure.unit == "share" else measure.title


def in_points(interval: Interval | None) -> str:
    return " to ".join(f"{100 * end:.1f}" for end in interval or ())


def signed(delta: float) -> str:
    return f"{100 * delta:+.1f}"


def _figure(point: Point, measure: Series) -> float | None:
    value = measure.value(point)
    return 100 * value if value is not None and measure.unit == "share" else value


def _gate(point: Point) -> str:
    parts = ["baseline"] if point.is_baseline else []
    # A first run is gated before it is promoted, and that verdict only says "no baseline".
    if (gate := point.gate) and (gate.baseline or not point.is_baseline):
        change = "" if gate.delta is None else f" ({signed(gate.delta)} points)"
        parts.append(gate.verdict + change)
    return ", ".join(parts)


def _status(point: Point) -> str:
    if point.status == "complete":
        return "complete"
    reason = f" ({point.stop_reason})" if point.stop_reason else ""
    results = point.scored + point.errors + point.pending
    return f"{point.status}{reason}, {point.scored} of {results} scored"


def _changes(point: Point) -> str:
    parts = {"benchmark": point.benchmark_changes, "model": point.model_changes}
    return "; ".join(f"{part} ({', '.join(each)})" for part, each in parts.items() if each)
