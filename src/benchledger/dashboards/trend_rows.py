"""Makes the rows that the trend page's tables and chart show."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import pandas as pd

from benchledger.dashboards.charts import COLOURS
from benchledger.domain.hashing import short
from benchledger.domain.measures import Unit, format_value
from benchledger.domain.ranges import format_range, format_step
from benchledger.domain.values import Interval
from benchledger.queries.change_points import ChangePoint, Changes
from benchledger.queries.drift_marks import DriftMark
from benchledger.queries.trends import LINKED, SCORE, Point, Series, Trend

# The trailing space keeps it distinct from any model's name.
OTHERS = "Other models "
NEW_MODEL, NEW_BENCHMARK, BASELINE = "New model version", "New benchmark version", "Baseline score"
DRIFT, UNCONFIRMED_DRIFT = "Drift", "Drift, unconfirmed"
ROOM_FOR_LABEL = 0.2
"""The gap that a version change needs for its label, as a share of the chart's width."""


def point_rows(points: Sequence[Point], measure: Series) -> pd.DataFrame:
    """Return a table row for each point, in order, with column names that are fit to display."""
    return pd.DataFrame(
        {
            "Time (UTC)": f"{point.time:%Y-%m-%d %H:%M}",
            "Model": point.model,
            column_heading(measure): _table_value(point, measure),
            "95% interval": _format_ends(measure.interval(point), measure.unit),
            "Gate": _describe_gate(point),
            "Status": _describe_status(point),
            "What changed": _describe_changes(point),
            "Items": point.items,
            "Errors": measure.errors(point),
            "Run": point.run,
            "Model id": point.model_id,
            "Benchmark version": short(point.benchmark_version),
        }
        for point in points
    )


def change_point_rows(steps: Sequence[ChangePoint], unit: Unit = "share") -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Time (UTC)": f"{step.time:%Y-%m-%d %H:%M}",
            "Model": step.model,
            **(
                {"Change (points)": 100 * step.delta}
                if unit == "share"
                else {"Change": format_step(step.delta, unit)}
            ),
            "What changed then": step.causes,
            "Run before": step.previous_run,
            "Run": step.run,
        }
        for step in steps
    )


def drift_rows(marks: Sequence[DriftMark]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Time (UTC)": f"{mark.time:%Y-%m-%d %H:%M}",
            "Model": mark.model,
            "Items that disagree": _describe_drift(mark),
            "Confirmed": "yes" if mark.confirmed else "not yet",
            "Among them": ", ".join(mark.examples),
            "Run": mark.run,
        }
        for mark in marks
    )


def _describe_drift(mark: DriftMark) -> str:
    return f"{mark.disagreeing:,} of {mark.items:,}, where about {round(mark.usual):,} are usual"


def column_heading(measure: Series) -> str:
    """Return the heading of the measure's column, which never holds a name that a user chose."""
    return "Score" if measure.unit == "share" else measure.title


def format_interval(interval: Interval | None) -> str:
    """Format an interval of shares in percentage points, or return "" for None."""
    return _format_ends(interval, "share")


def format_change(delta: float) -> str:
    return f"{100 * delta:+.1f}"


def _format_ends(interval: Interval | None, unit: Unit) -> str:
    return format_range(interval, unit) if interval else ""


def _table_value(point: Point, measure: Series) -> float | None:
    value = measure.value(point)
    return 100 * value if value is not None and measure.unit == "share" else value


def _describe_gate(point: Point) -> str:
    parts = ["baseline"] if point.is_baseline else []
    # A first run is gated before it is promoted, and that verdict only says "no baseline".
    if (gate := point.gate) and (gate.baseline or not point.is_baseline):
        change = "" if gate.delta is None else f" ({format_change(gate.delta)} points)"
        parts.append(gate.verdict + change)
    return ", ".join(parts)


def _describe_status(point: Point) -> str:
    if point.status == "complete":
        return "complete"
    reason = f" ({point.stop_reason})" if point.stop_reason else ""
    results = point.scored + point.errors + point.pending
    return f"{point.status}{reason}, {point.scored} of {results} scored"


def _describe_changes(point: Point) -> str:
    parts = {"benchmark": point.benchmark_changes, "model": point.model_changes}
    return "; ".join(f"{part} ({', '.join(each)})" for part, each in parts.items() if each)


def has_distinct_times(points: Sequence[Point]) -> bool:
    """Return whether the points differ in time.

    Results that were imported without dates share one time, and are drawn in their order instead.
    """
    return points[0].time != points[-1].time


def coloured_models(points: Sequence[Point]) -> list[str]:
    """Return the models that get a colour: all, or if there are too many, those with most runs."""
    runs = Counter(point.model for point in points)
    if len(runs) <= len(COLOURS):
        return sorted(runs)
    return sorted(model for model, count in runs.most_common(len(COLOURS)) if count > 1)


def chart_rows(points: Sequence[Point], measure: Series, changes: Changes) -> pd.DataFrame:
    """Return `point_rows` with further, lower-case columns for the chart to draw."""
    timed, coloured = has_distinct_times(points), coloured_models(points)
    steps = {each.run: each for each in changes.change_points}
    sizes = {run: format_step(step.delta, measure.unit) for run, step in steps.items()}
    findings = dict.fromkeys(changes.outliers, "outlier") | {
        run: f"change point, {sizes[run]}: {step.causes}" for run, step in steps.items()
    }
    drifts = {mark.run: DRIFT if mark.confirmed else UNCONFIRMED_DRIFT for mark in changes.drifts}
    for mark in changes.drifts:
        finding = f"{drifts[mark.run].lower()}: {_describe_drift(mark)}"
        findings[mark.run] = "; ".join(filter(None, [findings.get(mark.run), finding]))
    drawn = pd.DataFrame(
        {
            "x": 1000 * point.time.timestamp() if timed else number,
            "value": measure.value(point),
            "written": format_value(measure.value(point), measure.unit),
            "low": (measure.interval(point) or [measure.value(point)])[0],
            "high": (measure.interval(point) or [measure.value(point)])[-1],
            "finding": findings.get(point.run, ""),
            "step": sizes.get(point.run, "").removesuffix(" points"),
            "drift": drifts.get(point.run, ""),
            "series": point.model if point.model in coloured else OTHERS,
            "line": f"{point.linked_to if measure is LINKED else point.segment} {point.model}",
            "version": point.linked_to if point.unpaired else point.benchmark_version,
            "complete": point.status == "complete",
            "mark": _mark_name(point, gated=measure in (SCORE, LINKED)),
            "new_model": bool(point.model_changes),
            "new_benchmark": bool(point.benchmark_changes),
            "label": _change_label(point),
        }
        for number, point in enumerate(points, 1)
    )
    return pd.concat([point_rows(points, measure), drawn], axis="columns")


def version_changes(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each new model version and each new benchmark version, with its `kind`."""
    kinds = {NEW_MODEL: rows["new_model"], NEW_BENCHMARK: rows["new_benchmark"]}
    return pd.concat(rows[changed].assign(kind=kind) for kind, changed in kinds.items())


def changes_to_label(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the version changes that have room for a label and share their time with no other."""
    changes = rows[rows["label"] != ""].drop_duplicates(["x", "label"])
    start, end = rows["x"].min(), rows["x"].max()
    gaps = changes["x"] - changes["x"].shift(fill_value=start)
    alone = ~changes["x"].duplicated(keep=False)
    roomy: pd.Series[bool] = gaps >= ROOM_FOR_LABEL * (end - start)
    return changes[alone & roomy]


def baseline_levels(trend: Trend, rows: pd.DataFrame) -> pd.DataFrame:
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
    levels = [
        (line["min"], line["max"], score, line["series"], BASELINE)
        for line in lines.reset_index().to_dict("records")
        for score in scores(line["Model"], line["version"])
        if line["min"] < line["max"]
    ]
    return pd.DataFrame(levels, columns=["x", "end", "value", "series", "kind"])


def _mark_name(point: Point, *, gated: bool) -> str:
    if point.status != "complete":
        return "Stopped or running"
    if not gated:
        return ""
    if point.is_baseline:
        return "Baseline"
    return point.gate.verdict.capitalize() if point.gate else ""


def _change_label(point: Point) -> str:
    if point.benchmark_changes:
        return ", ".join(point.benchmark_changes)
    if point.model_changes and point.model_changes[0].startswith("id: "):
        return point.model_id.rpartition("/")[2]
    return ", ".join(point.model_changes)
