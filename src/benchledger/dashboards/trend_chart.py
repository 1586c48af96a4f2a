"""Builds the chart of a measure over time.

Nothing in the chart is shown by colour alone. Up to six models get a colour and a shape each, and
the others are named in their tooltips. More than twelve version changes of one kind shrink to ticks
above the chart.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import altair as alt
import pandas as pd

from benchledger.dashboards.charts import COLOURS, GREY, clickable
from benchledger.dashboards.trend_rows import (
    BASELINE,
    DRIFT,
    NEW_BENCHMARK,
    NEW_MODEL,
    OTHERS,
    ROOM_FOR_LABEL,
    UNCONFIRMED_DRIFT,
    baseline_levels,
    changes_to_label,
    chart_rows,
    coloured_models,
    has_distinct_times,
    version_changes,
)
from benchledger.domain.measures import Unit
from benchledger.queries.change_points import Changes
from benchledger.queries.trends import LINKED, SCORE, Series, Trend

_YChannel = Callable[[str], alt.Y]
"""The vertical channel for a column."""
_CHANGE_POINT_COLOUR = "#a463f2"
_DRIFT_COLOURS = {DRIFT: "#d55e00", UNCONFIRMED_DRIFT: GREY}
_SHAPES = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross")
_STAR = "M0-1L.24-.33L.95-.31L.38.12L.59.81L0 .4L-.59.81L-.38.12L-.95-.31L-.24-.33Z"
_QUESTION_MARK = "M-.5-.5C-.5-1.2.6-1.2.55-.5C.5-.1 0-.1 0 .35M0 .8V1"
_MARKS = {
    "Baseline": (_STAR, GREY),
    "Pass": ("M-.8 0L-.25.6L.8-.7", "#009e73"),
    "Regression": ("M-.8-.8L.8.8M-.8.8L.8-.8", "#e5484d"),
    "Inconclusive": (_QUESTION_MARK, "#c98a00"),
    "Stopped or running": ("M-.4-.8V.8M.4-.8V.8", GREY),
}
_DASHES = {NEW_MODEL: [2, 3], NEW_BENCHMARK: [1, 0], BASELINE: [7, 4]}
_DETAILS = "95% interval", "Gate", "Status", "What changed", "Errors", "Run", "Model id"
_FORMATS = {"share": "~%", "dollars": "$,~f", "seconds": ",~f", "count": ",~f"}
_UNITS = {"dollars": " (USD)", "seconds": " (seconds)"}
_HEADROOM_PX = 24
_FEW = 12
"""Up to this many, each run or change is drawn in full. More would hide the line."""


def trend_chart(trend: Trend, measure: Series, found: Changes) -> alt.LayerChart:
    rows = chart_rows(trend.points, measure, found)
    known = rows[rows["value"].notna()]
    x, y = _x_axis(rows, timed=has_distinct_times(trend.points)), partial(_y_axis, measure, known)
    colour, shape = _model_channels(coloured_models(trend.points), rows)
    levels = baseline_levels(trend, rows if measure is SCORE else rows[:0])
    changes = version_changes(rows)
    dash = _dash({*changes["kind"], *levels["kind"]})
    runs = _layer_nonempty(
        *_change_rules(changes, x, dash),
        _change_labels(changes_to_label(rows), x),
        _baselines(levels, x, colour, dash).encode(y("value")),
        *_lines(known[known["complete"]], x, y, colour),
        _dots(known, x, colour, shape).encode(y("value")),
    )
    # A category has no search of its own.
    is_searched = measure in (SCORE, LINKED) or not measure.is_score
    steps = known[known["step"] != ""] if is_searched else known[:0]
    signs = _layer_nonempty(
        _gate_marks(known[known["mark"] != ""], x).encode(y("high")),
        *_change_point_marks(steps, x, y, measure.unit),
        *_drift_marks(known[known["drift"] != ""], x, y),
        _click_targets(known, x, measure).encode(y("value")),
    )
    # In one call, since each of Altair's chained methods copies every layer.
    return alt.LayerChart(
        layer=[runs, signs],
        resolve=alt.Resolve(scale={"color": "independent", "shape": "independent"}),
        height=460,
        config=alt.Config(legend={"orient": "right", "labelLimit": 260, "labelFontSize": 13}),
    )


def _layer_nonempty(*charts: alt.Chart) -> alt.LayerChart | alt.FacetChart:
    """Layer the charts that have rows, because an empty layer would still add a legend."""
    return alt.layer(*(chart for chart in charts if len(chart.data)))


def _tooltips(*columns: str) -> list[alt.Tooltip]:
    """Return a tooltip for each column. Altair would take 10 ms to convert each plain string."""
    return [alt.Tooltip(f"{column}:N") for column in columns]


def _x_axis(rows: pd.DataFrame, *, timed: bool) -> alt.X:
    if len(rows) == 1:  # A time scale has no tick for one moment alone.
        return alt.X("Time (UTC):N", axis=alt.Axis(labelAngle=0, labelFlush=False))
    if not timed:
        scale = alt.Scale(domain=[0.5, len(rows) + 0.5], nice=False)
        ticks = list(range(1, len(rows) + 1, 1 + len(rows) // 20))
        return alt.X("x:Q", title="Run, in order", scale=scale).axis(format="d", values=ticks)
    days = (rows["x"].max() - rows["x"].min()) / 86_400_000
    spans = {0.01: "%b %d %H:%M:%S", 7: "%b %d %H:%M", 270: "%b %d", float("inf"): "%b %Y"}
    pattern = next(pattern for most, pattern in spans.items() if days < most)
    axis = alt.Axis(format=pattern, tickCount=6, labelSeparation=12)
    scale = alt.Scale(type="utc", padding=30)
    return alt.X("x:T", title="Time (UTC)", scale=scale, axis=axis)


def _y_axis(measure: Series, rows: pd.DataFrame, field: str) -> alt.Y:
    # The padding makes room for marks and labels, but no value lies there.
    share = measure.unit == "share"
    label = f"datum.value < 0 {'|| datum.value > 1' if share else ''} ? '' : datum.label"
    whole = measure.unit == "count" and (rows["value"] % 1 == 0).all()
    axis = alt.Axis(
        format=_FORMATS[measure.unit], labelExpr=label, tickCount=6, tickMinStep=int(whole)
    )
    scale = alt.Scale(zero=not share, nice=False, padding=_HEADROOM_PX)
    if not rows["high"].any():  # A scale from zero to zero has no height.
        scale = alt.Scale(domain=[0, 1], nice=False, padding=_HEADROOM_PX)
    title = measure.title + _UNITS.get(measure.unit, "")
    return alt.Y(f"{field}:Q", title=title, scale=scale, axis=axis)


def _model_channels(models: list[str], rows: pd.DataFrame) -> tuple[alt.Color, alt.Shape]:
    others = [OTHERS] if (rows["series"] == OTHERS).any() else []
    colours = [*COLOURS[: len(models)], GREY if models else COLOURS[0]]
    shapes = [*_SHAPES[: len(models)], "circle"]
    legend = alt.Legend(title="Model", symbolOpacity=1, symbolSize=100) if models else None
    return (
        alt.Color("series:N", legend=legend).scale(domain=models + others, range=colours),
        alt.Shape("series:N", legend=legend).scale(domain=models + others, range=shapes),
    )


def _lines(rows: pd.DataFrame, x: alt.X, y: _YChannel, colour: alt.Color) -> list[alt.Chart]:
    """Draw the lines and their intervals: a band along a long line, and bars on a short one."""
    long = rows.groupby("line")["x"].transform("size") > _FEW
    spread = x, y("low"), alt.Y2("high"), colour
    crowded = (~long).sum() > 3 * _FEW
    bars = alt.Chart(rows[~long]).mark_rule(strokeWidth=2, opacity=0.4 if crowded else 0.7)
    return [
        alt.Chart(rows[long]).mark_area(opacity=0.16).encode(*spread, detail="line:N"),
        bars.encode(*spread),
        alt.Chart(rows).mark_line().encode(x, y("value"), colour, detail="line:N"),
    ]


def _dots(rows: pd.DataFrame, x: alt.X, colour: alt.Color, shape: alt.Shape) -> alt.Chart:
    dots = alt.Chart(rows).mark_point(filled=True, size=110 if len(rows) <= _FEW else 45)
    faint = alt.when("datum.complete").then(alt.value(1)).otherwise(alt.value(0.35))
    chart: alt.Chart = dots.encode(x, colour, shape, opacity=faint)
    return chart


def _change_point_marks(rows: pd.DataFrame, x: alt.X, y: _YChannel, unit: Unit) -> list[alt.Chart]:
    """Draw a ring around the first run after each change point, and the step's size below it."""
    # Vega-Lite would merge this legend with that of the lines, were both of one field.
    base = alt.Chart(rows.assign(ring="Change point" + " (points)" * (unit == "share")))
    legend = alt.Legend(title="Lasting changes", symbolSize=200, symbolStrokeWidth=2)
    stroke = alt.Stroke("ring:N", legend=legend).scale(range=[_CHANGE_POINT_COLOUR])
    sizes = base.mark_text(dy=14, fontSize=13, fontWeight="bold", color=_CHANGE_POINT_COLOUR)
    return [
        base.mark_point(size=420, strokeWidth=2, opacity=1).encode(x, y("value"), stroke),
        sizes.encode(x, y("low"), text="step:N"),
    ]


def _drift_marks(rows: pd.DataFrame, x: alt.X, y: _YChannel) -> Iterator[alt.Chart]:
    """Draw a diamond around the first run after each swap, and name it below any step's size."""
    for kind, marked in rows.groupby("drift"):
        base, colour = alt.Chart(marked), _DRIFT_COLOURS[str(kind)]
        diamonds = base.mark_point(
            shape="diamond", size=900, strokeWidth=2, opacity=1, color=colour
        )
        yield diamonds.encode(x, y("value"))
        # The newest run is at the chart's right edge.
        align: Literal["center", "right"] = "center" if kind == DRIFT else "right"
        labels = base.mark_text(
            dy=alt.expr("datum.step ? 28 : 14"),
            align=align,
            fontSize=13,
            fontWeight="bold",
            color=colour,
        )
        yield labels.encode(x, y("low"), text="drift:N")


def _click_targets(rows: pd.DataFrame, x: alt.X, measure: Series) -> alt.Chart:
    """Draw invisible circles larger than the dots, so that a tooltip or click needs no fine aim."""
    title = "Score's trend" if measure.is_score else "Trend"
    tooltip = [
        *_tooltips("Model", "Time (UTC)"),
        alt.Tooltip("written:N", title=measure.title),
        *([alt.Tooltip("finding:N", title=title)] if rows["finding"].any() else []),
        *_tooltips(*(column for column in _DETAILS if rows[column].any())),
    ]
    targets = alt.Chart(rows).mark_circle(size=300, opacity=0, cursor="pointer")
    return clickable(targets.encode(x, tooltip=tooltip))


def _baselines(rows: pd.DataFrame, x: alt.X, colour: alt.Color, dash: alt.StrokeDash) -> alt.Chart:
    rules: alt.Chart = alt.Chart(rows).mark_rule(strokeWidth=1.5)
    return rules.encode(x, alt.X2("end"), colour, dash)


def _change_rules(changes: pd.DataFrame, x: alt.X, dash: alt.StrokeDash) -> Iterator[alt.Chart]:
    for _, rows in changes.groupby("kind"):
        end = alt.expr("height") if rows["x"].nunique() <= _FEW else 0
        rules = alt.Chart(rows).mark_rule(color=GREY, strokeWidth=1.5, y=-18, y2=end)
        yield rules.encode(x, dash, tooltip=_tooltips("Model", "What changed"))


def _change_labels(rows: pd.DataFrame, x: alt.X) -> alt.Chart:
    width = alt.expr(f"width * {0.92 * ROOM_FOR_LABEL}")
    labels: alt.Chart = alt.Chart(rows).mark_text(
        align="right", dx=-6, y=-11, limit=width, color=GREY, fontSize=13
    )
    return labels.encode(x, text=alt.Text("label:N"), tooltip=_tooltips("Model", "What changed"))


def _dash(kinds: set[str]) -> alt.StrokeDash:
    shown = {kind: dash for kind, dash in _DASHES.items() if kind in kinds}
    legend = alt.Legend(
        title="Lines", symbolStrokeColor=GREY, symbolStrokeWidth=1.5, symbolSize=300
    )
    scale = alt.Scale(domain=list(shown), range=list(shown.values()))
    return alt.StrokeDash("kind:N", scale=scale, legend=legend)


def _gate_marks(rows: pd.DataFrame, x: alt.X) -> alt.Chart:
    """Draw a sign above a run's interval for its verdict, or for a baseline or unfinished run."""
    names = [name for name in _MARKS if (rows["mark"] == name).any()]
    shapes, colours = ([_MARKS[name][part] for name in names] for part in (0, 1))
    legend = alt.Legend(title="Gate", symbolStrokeWidth=2)
    signs: alt.Chart = alt.Chart(rows).mark_point(yOffset=-12, strokeWidth=2, opacity=1)
    # Passes are the usual case, and must not drown the one regression among them.
    quiet = "datum.mark == 'Pass'" if len(rows) > _FEW else "false"
    return signs.encode(
        x,
        alt.Shape("mark:N", legend=legend).scale(domain=names, range=shapes),
        alt.Color("mark:N", legend=legend).scale(domain=names, range=colours),
        size=alt.when(quiet).then(alt.value(55)).otherwise(alt.value(130)),
        tooltip=_tooltips("Model", "Gate", "Status", "Run"),
    )
