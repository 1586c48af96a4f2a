"""Where a trend's points go in the chart, and how each is labelled."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from benchledger.dashboards.run_charts import COLOURS
from benchledger.dashboards.trends.rows import describe, signed
from benchledger.domain.measures import format_value
from benchledger.queries.change_points import Changes
from benchledger.queries.trends import LINKED, SCORE, Point, Series, Trend

# The last space keeps it apart from any model's name.
OTHERS = "Other models "
NEW_MODEL, NEW_BENCHMARK, BASELINE = "New model version", "New benchmark version", "Baseline score"
ROOM_FOR_LABEL = 0.2
"""As a share of the chart's width."""


def is_timed(points: Sequence[Point]) -> bool:
    """Results imported without dates share one moment, and are spread out by their order."""
    return points[0].time != points[-1].time


def coloured_models(points: Sequence[Point]) -> list[str]:
    """All of them or, where there are more than colours, those with the longest histories."""
    runs = Counter(point.model for point in points)
    if len(runs) <= len(COLOURS):
        return sorted(runs)
    return sorted(model for model, count in runs.most_common(len(COLOURS)) if count > 1)


def place(points: Sequence[Point], measure: Series, changes: Changes) -> pd.DataFrame:
    """The described points, with the lower-case columns that the chart draws."""
    timed, coloured = is_timed(points), coloured_models(points)
    steps = {each.run: each for each in changes.change_points}
    findings = dict.fromkeys(changes.outliers, "outlier") | {
        run: f"change point, {signed(step.delta)} points: {step.causes}"
        for run, step in steps.items()
    }
    drawn = pd.DataFrame(
        {
            "x": 1000 * point.time.timestamp() if timed else number,
            "value": measure.value(point),
            "written": format_value(measure.value(point), measure.unit),
            "low": (measure.interval(point) or [measure.value(point)])[0],
            "high": (measure.interval(point) or [measure.value(point)])[-1],
            "finding": findings.get(point.run, ""),
            "step": signed(steps[point.run].delta) if point.run in steps else "",
            "series": point.model if point.model in coloured else OTHERS,
            "line": f"{point.linked_to if measure is LINKED else point.segment} {point.model}",
            "version": point.benchmark_version,
            "complete": point.status == "complete",
            "mark": _mark(point, gated=measure in (SCORE, LINKED)),
            "new_model": bool(point.model_changes),
            "new_benchmark": bool(point.benchmark_changes),
            "label": _label(point),
        }
        for number, point in enumerate(points, 1)
    )
    return pd.concat([describe(points, measure), drawn], axis="columns")


def version_changes(rows: pd.DataFrame) -> pd.DataFrame:
    kinds = {NEW_MODEL: rows["new_model"], NEW_BENCHMARK: rows["new_benchmark"]}
    return pd.concat(rows[changed].assign(kind=kind) for kind, changed in kinds.items())


def with_room(rows: pd.DataFrame) -> pd.DataFrame:
    """The version changes that share their place with no other, and have room for a label."""
    changes = rows[rows["label"] != ""].drop_duplicates(["x", "label"])
    start, end = rows["x"].min(), rows["x"].max()
    gaps = changes["x"] - changes["x"].shift(fill_value=start)
    alone = ~changes["x"].duplicated(keep=False)
    roomy: pd.Series[bool] = gaps >= ROOM_FOR_LABEL * (end - start)
    return changes[alone & roomy]


def baseline_levels(trend: Trend, rows: pd.DataFrame) -> pd.DataFrame:
    """Each baseline's score, across only those lines that are on its benchmark version."""
    lines = rows.groupby(["line", "Model", "series", "version"])["x"].agg(["min", "max"])
    levels = [
        (line["min"], line["max"], run.score, line["series"], BASELINE)
        for line in lines.reset_index().to_dict("records")
        for run in trend.baselines.get(line["Model"], ())
        if run.benchmark_version == line["version"] and line["min"] < line["max"]
    ]
    return pd.DataFrame(levels, columns=["x", "end", "value", "series", "kind"])


def _mark(point: Point, *, gated: bool) -> str:
    if point.status != "complete":
        return "Stopped or running"
    if not gated:
        return ""
    if point.is_baseline:
        return "Baseline"
    return point.gate.verdict.capitalize() if point.gate else ""


def _label(point: Point) -> str:
    if point.benchmark_changes:
        return ", ".join(point.benchmark_changes)
    if point.model_changes and point.model_changes[0].startswith("id: "):
        return point.model_id.rpartition("/")[2]
    return ", ".join(point.model_changes)
