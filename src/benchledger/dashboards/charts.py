"""Charts and tables that several pages share. A mark or row that stands for a run opens it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import altair as alt
import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from benchledger.dashboards.navigation import go
from benchledger.dashboards.tables import show_table

# Okabe and Ito's colours for the colour-blind, less yellow and black, which each fail on one theme.
COLOURS = ("#1f83c4", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
GREY = "#7d8594"  # Legible on both themes, which a viewer can switch without our knowing.
_MOST_ROWS = 18


def clickable(marks: alt.Chart) -> alt.Chart:
    """For one layer of a chart. Its rows need a column `Run`."""
    chart: alt.Chart = marks.add_params(alt.selection_point("picked", fields=["Run"]))
    return chart


@contextmanager
def loading_charts() -> Iterator[None]:
    """A blank chart has the browser load its charting code while the server is busy."""
    place = st.empty()
    place.vega_lite_chart({"mark": "point", "data": {"values": []}}, height=1)
    yield
    place.empty()


def show_runs_chart(chart: Any, name: str) -> None:
    """`name` is unique on its page."""
    state = st.altair_chart(chart, width="stretch", key=f"chart {name}", on_select="rerun")
    if picked := state.selection.get("picked"):
        go("run", run=picked[0]["Run"])


def show_runs_table(
    rows: pd.DataFrame, name: str, columns: Mapping[str, Any] | None = None
) -> None:
    if (row := show_table(rows, name, columns, selectable=True)) is not None:
        go("run", run=rows["Run"].iloc[row])


def scrolling(rows: int) -> DeltaGenerator:
    """Holds a chart with a line for each of `rows`, so that a long one hides nothing below it."""
    return st.container(height=560 if rows > _MOST_ROWS else "content", border=True)


_ROW = alt.Step(26)
_NAMES = alt.Axis(labelLimit=320, maxExtent=340, labelOverlap=False, grid=True, titlePadding=12)
_OUTCOMES = {
    "right": (COLOURS[0], "circle"),
    "partial": (COLOURS[1], "diamond"),
    "wrong": (COLOURS[5], "triangle-down"),
    "no score": (GREY, "cross"),
}


def category_chart(rows: pd.DataFrame) -> alt.LayerChart | alt.FacetChart:
    title = "Score (%), with its 95% interval"
    order = alt.Scale(domain=list(rows["Category"]))
    base = alt.Chart(rows).encode(
        alt.Y("Category:N", scale=order, axis=_NAMES), tooltip=list(rows.columns)
    )
    x = (
        alt.X("Low:Q", title=title)
        .scale(domain=[0, 100])
        .axis(orient="top", tickCount=5, grid=True)
    )
    bars = base.mark_rule(color=COLOURS[0], opacity=0.45, strokeWidth=5, strokeCap="round")
    dots = base.mark_circle(size=110, opacity=1, color=COLOURS[0])
    layers = bars.encode(x, alt.X2("High")), dots.encode(alt.X("Score (%):Q", title=title))
    return alt.layer(*layers, height=_ROW)


def failure_chart(rows: pd.DataFrame) -> alt.LayerChart | alt.FacetChart:
    x = alt.X("Answers:Q", title="Answers without full marks")
    base = alt.Chart(rows).encode(
        x.scale(domainMax=1.12 * rows["Answers"].max()).axis(
            orient="top", tickMinStep=1, tickCount=5
        ),
        alt.Y("Failure mode:N", axis=_NAMES).scale(domain=list(rows["Failure mode"])),
        tooltip=list(rows.columns),
    )
    counts = base.mark_text(align="left", dx=5, color=GREY, fontSize=13).encode(text="Answers:Q")
    return alt.layer(base.mark_bar(color=COLOURS[5], size=16), counts, height=_ROW)


def history_chart(
    rows: pd.DataFrame, run: str, models: list[str]
) -> alt.LayerChart | alt.FacetChart:
    """A line of marks for each of `models`, with a ring around the mark of `run`."""
    colours, shapes = zip(*_OUTCOMES.values(), strict=True)
    legend = alt.Legend(title=None, orient="top")
    tooltip = [column for column in rows.columns if column != "time"]
    span = rows["time"].max() - rows["time"].min()
    written = (
        "%Y-%m-%d" if span.days > 7 else "%b %d %H:%M" + ":%S" * (span < pd.Timedelta("10min"))
    )
    base = alt.Chart(rows).encode(
        alt.X("time:T", title="Time of the run (UTC)")
        .scale(type="utc", padding=20)
        .axis(orient="top", tickCount=6, format=written),
        alt.Y("Model:N", axis=_NAMES).scale(domain=models),
        tooltip=tooltip,
    )
    marks = base.mark_point(filled=True, size=110, opacity=1, cursor="pointer").encode(
        alt.Color("Outcome:N", legend=legend).scale(domain=list(_OUTCOMES), range=colours),
        alt.Shape("Outcome:N", legend=legend).scale(domain=list(_OUTCOMES), range=shapes),
    )
    ring = base.mark_point(size=480, color=GREY, strokeWidth=2).transform_filter(
        alt.datum.Run == run
    )
    return alt.layer(ring, clickable(marks), height=_ROW)
