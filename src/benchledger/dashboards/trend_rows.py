"""Makes the rows that the trend page's table and chart show."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from statistics import fmean
from typing import Any

import pandas as pd

from benchledger.dashboards.charts import COLOURS
from benchledger.domain.errors import format_count
from benchledger.domain.hashing import short
from benchledger.domain.measures import Unit, format_value
from benchledger.domain.ranges import format_range, format_step
from benchledger.domain.runs import DIED
from benchledger.domain.values import Interval
from benchledger.queries.missed_nights import MissedNight
from benchledger.queries.trend_notes import doubt_about, remarks_on
from benchledger.queries.trends import LINKED, SCORE, Point, Series, Trend
from benchledger.services.trends import TrendReport

# The trailing space keeps it distinct from any model's name.
OTHERS = "Other models "
DETAILS = "95% interval", "Gate", "Status", "Notes", "Errors", "Run", "Model id"
"""The columns of the table that a point's tooltip repeats."""


def point_rows(report: TrendReport) -> pd.DataFrame:
    """Return a table row for each point, oldest first."""
    series, heading, marks = report.series, column_heading(report), report.marks()
    for run in report.changes.not_compared:
        marks.setdefault(run, []).append("not compared")
    return pd.DataFrame(
        {
            "Time (UTC)": format_time(point.time),
            heading: _table_value(point, series),
            "Errors": series.errors(point),
            "Model": point.model,
            "95% interval": _format_ends(series.interval(point), series.unit),
            "Gate": _describe_gate(point, is_old=point.run in report.old_verdicts),
            "Status": _describe_status(point),
            "Notes": "; ".join([*marks.get(point.run, ()), *remarks_on(point, series)]),
            "Items": point.items,
            "Run": point.run,
            "Model id": point.model_id,
            "Benchmark version": short(point.benchmark_version),
        }
        for point in report.trend.points
    )


def column_heading(report: TrendReport) -> str:
    return "Score" if report.series is SCORE and report.category is None else report.title


def format_time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def _format_ends(interval: Interval | None, unit: Unit) -> str:
    return format_range(interval, unit) if interval else ""


def _table_value(point: Point, series: Series) -> float | None:
    value = series.value(point)
    return 100 * value if value is not None and series.unit == "share" else value


def _describe_gate(point: Point, *, is_old: bool) -> str:
    parts = ["baseline"] if point.is_baseline else []
    # A first run is gated before it is promoted, and that verdict only says "no baseline".
    if (gate := point.gate) and (gate.baseline or not point.is_baseline):
        change = "" if gate.delta is None else f" ({format_step(gate.delta, 'share')})"
        parts.append(f"old verdict: {gate.verdict}" if is_old else gate.verdict + change)
    return ", ".join(parts)


def _describe_status(point: Point) -> str:
    if point.status == "complete":
        return "complete" if point.scored else "nothing scored"
    reason = f" ({point.stop_reason})" if point.stop_reason else ""
    state = DIED if point.stop_reason == DIED else point.status + reason
    results = point.scored + point.errors + point.pending
    return f"{state}, {point.scored} of {results} scored"


def is_timed(points: Sequence[Point]) -> bool:
    """Return whether the points can be drawn by their times.

    Results that were imported without dates share one time, and are drawn in their order instead.
    """
    return len(points) == 1 or points[0].time != points[-1].time


def coloured_models(points: Sequence[Point]) -> list[str]:
    """Return the models that get a colour: all, or if there are too many, those with most runs."""
    runs = Counter(point.model for point in points)
    if len(runs) <= len(COLOURS):
        return sorted(runs)
    return sorted(model for model, count in runs.most_common(len(COLOURS)) if count > 1)


def chart_rows(report: TrendReport, table: pd.DataFrame, max_error_rate: float) -> pd.DataFrame:
    """Return the details from the `point_rows` in `table`, and lower-case columns to draw.

    No column's name is a user's, since Vega would read it as code.
    """
    points, series = report.trend.points, report.series
    timed, coloured = is_timed(points), coloured_models(points)
    steps = {s.run: format_step(s.delta, series.unit) for s in report.changes.change_points}
    drifts = {m.run: "confirmed" if m.confirmed else "unconfirmed" for m in report.changes.drifts}
    # A verdict is on the score of the whole run.
    gated = series.is_score and report.category is None
    drawn = pd.DataFrame(
        {
            "x": 1000 * point.time.timestamp() if timed else number,
            **_value_columns(point, series),
            "doubt": doubt_about(point, series, max_error_rate) or "",
            "failed": format_count(series.errors(point), "error"),
            "repeats": point.repeats,
            "step": steps.get(point.run, "").removesuffix(" points"),
            "outlier": point.run in report.changes.outliers,
            "drift": drifts.get(point.run, ""),
            "line": f"{point.linked_to if series is LINKED else point.segment} {point.model}",
            "version": point.linked_to if point.unpaired else point.benchmark_version,
            "verdict": _verdict(point, report) if gated else "",
            "new_model": _name_model_change(point),
            "new_benchmark": ", ".join(point.benchmark_changes),
        }
        for number, point in enumerate(points, 1)
    ).astype(dict.fromkeys(["value", "low", "high"], float))
    rows = pd.concat([table[["Model", "Time (UTC)", *DETAILS]], drawn], axis="columns")
    rows = _with_missed(rows, report.missed) if timed and report.missed else rows
    doubts_so_far = (rows["doubt"] != "").groupby(rows["line"]).cumsum()
    return rows.assign(
        series=rows["Model"].where(rows["Model"].isin(coloured), OTHERS),
        stretch=doubts_so_far.astype(str) + " " + rows["line"],
    )


def _with_missed(rows: pd.DataFrame, missed: Sequence[MissedNight]) -> pd.DataFrame:
    """Add a row without a value for each night that made no run, on the line that it interrupts."""
    blank = dict.fromkeys([*DETAILS, "step", "drift", "verdict", "new_model", "new_benchmark"], "")
    blank |= {"Status": "not run", "doubt": "unmeasured", "written": "none"}
    added = pd.DataFrame(
        blank
        | {"Model": night.model, "Time (UTC)": format_time(night.time), "Notes": night.reason}
        | {"x": 1000 * night.time.timestamp(), "Errors": 0, "outlier": False}
        for night in missed
    )
    rows = pd.concat([rows, added]).sort_values("x", kind="stable", ignore_index=True)
    return rows.assign(line=rows.groupby("Model")["line"].ffill().fillna(""))


def _value_columns(point: Point, series: Series) -> dict[str, Any]:
    value = series.value(point)
    low, high = series.interval(point) or (value, value)
    written = "none" if value is None else format_value(value, series.unit)
    return {"value": value, "written": written, "low": low, "high": high}


def _verdict(point: Point, report: TrendReport) -> str:
    if point.status != "complete":
        return ""
    if point.is_baseline:
        return "Baseline"
    if point.run in report.old_verdicts:
        return "Old verdict"
    return point.gate.verdict.capitalize() if point.gate else ""


def _name_model_change(point: Point) -> str:
    if point.model_changes and point.model_changes[0].startswith("id: "):
        return point.model_id.rpartition("/")[2]
    return ", ".join(point.model_changes)


def change_labels(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a label for each time at which versions changed, in full and in brief.

    Its `room` is the gap to the change before, as a share of the chart's width.
    """
    changed = rows[(rows["new_model"] != "") | (rows["new_benchmark"] != "")]
    by_time: dict[float, dict[str, list[str]]] = {}
    for x, benchmark, model in changed[["x", "new_benchmark", "new_model"]].to_numpy():
        parts = by_time.setdefault(x, {"benchmark": [], "model": []})
        parts["benchmark"] += [benchmark] * bool(benchmark)
        parts["model"] += [model] * bool(model)
    labels, start, span = [], rows["x"].min(), rows["x"].max() - rows["x"].min()
    for x, parts in sorted(by_time.items()):
        whole = "; ".join(dict.fromkeys(parts["benchmark"] + parts["model"]))
        brief = " + ".join(kind for kind, texts in parts.items() if texts)
        labels.append({"x": x, "whole": whole, "brief": brief, "room": float((x - start) / span)})
        start = x
    return labels


def baseline_levels(trend: Trend, rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a segment at each baseline's score, across lines on its benchmark version.

    Unpaired samples get one segment for their pool, across the samples that were scored alike.
    """
    samples = {point.run: point.linked_to for point in trend.points if point.unpaired}

    def scores(model: str, scale: str) -> list[float]:
        pool = trend.baselines.get(model, ())
        if days := [run for run in pool if samples.get(run.run) == scale]:
            return [fmean([run.score or 0 for run in days], [run.scored for run in days])]
        return [run.score or 0 for run in pool if run.benchmark_version == scale]

    lines = rows.groupby(["line", "Model", "series", "version"])["x"].agg(["min", "max"])
    return [
        {"x": line["min"], "end": line["max"], "value": score, "series": line["series"]}
        for line in lines.reset_index().to_dict("records")
        for score in scores(line["Model"], line["version"])
        if line["min"] < line["max"]
    ]
