"""Shared chart colours and helpers that open a clicked run, and the run page's charts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import altair as alt
import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from benchledger.dashboards.history import current_visit
from benchledger.dashboards.navigation import go_to_page
from benchledger.dashboards.tables import show_table

# Okabe and Ito's colours for the colour-blind, less yellow and black, which each fail on one theme.
COLOURS = ("#1f83c4", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
GREY = "#7d8594"  # Legible on both themes, which a viewer can switch without a rerun.
_MOST_ROWS = 13
_ROW_HEIGHT = alt.Step(38)
# A name stands above its row, since beside it a long one would leave a phone no room for the plot.
_NAME_AXIS = alt.Axis(
    title=None,
    labelAlign="left",
    labelPadding=0,
    labelOffset=-15,
    labelLimit=alt.ExprRef("width"),
    labelExpr="truncate(datum.label, floor(width / 6), 'center')",  # Names often differ at the end.
    labelOverlap=False,
    grid=True,
)
_OUTCOMES = {
    "right": (COLOURS[0], "circle"),
    "partial": (COLOURS[1], "diamond"),
    "wrong": (COLOURS[5], "triangle-down"),
    "no score": (GREY, "cross"),
}


def clickable(marks: alt.Chart) -> alt.Chart:
    """Make the marks of one layer of a chart selectable. Its rows need a column `Run`."""
    chart: alt.Chart = marks.add_params(alt.selection_point("picked", fields=["Run"]))
    return chart


@contextmanager
def loading_charts() -> Iterator[None]:
    """Show a blank chart during the block, so that the browser loads its chart code meanwhile."""
    placeholder = st.empty()
    placeholder.vega_lite_chart({"mark": "point", "data": {"values": []}}, height=1)
    yield
    placeholder.empty()


def show_runs_chart(chart: Any, name: str) -> None:
    """Show a `clickable` chart or a Vega-Lite specification like it, and open a clicked run.

    `name` is unique on its page.
    """
    # A chart's selection cannot be cleared, and on a later visit it would open the run again.
    key = f"chart {name} {current_visit().number}"
    draw: Any = st.vega_lite_chart if isinstance(chart, dict) else st.altair_chart
    state = draw(chart, width="stretch", key=key, on_select="rerun")
    if (picked := state.selection.get("picked")) and picked[0]["Run"]:
        go_to_page("run", run=picked[0]["Run"])


def show_runs_table(
    rows: pd.DataFrame, name: str, columns: Mapping[str, Any] | None = None
) -> None:
    """Show a table with a column `Run`, and open the run of a clicked row."""
    if (row := show_table(rows, name, columns, selectable=True)) is not None:
        go_to_page("run", run=rows["Run"].iloc[row])


def scrolling_container(rows: int) -> DeltaGenerator:
    """Return a container for a chart of `rows` rows, which scrolls if there are many."""
    return st.container(height=560 if rows > _MOST_ROWS else "content", border=True)


def category_chart(rows: pd.DataFrame) -> alt.LayerChart | alt.FacetChart:
    title = "Score (%), with its 95% interval"
    order = alt.Scale(domain=list(rows["Category"]))
    base = alt.Chart(rows).encode(
        alt.Y("Category:N", scale=order, axis=_NAME_AXIS), tooltip=list(rows.columns)
    )
    x = (
        alt.X("Low:Q", title=title)
        .scale(domain=[0, 100])
        .axis(orient="top", tickCount=5, grid=True)
    )
    bars = base.mark_rule(color=COLOURS[0], opacity=0.45, strokeWidth=5, strokeCap="round")
    dots = base.mark_circle(size=110, opacity=1, color=COLOURS[0])
    layers = bars.encode(x, alt.X2("High")), dots.encode(alt.X("Score (%):Q", title=title))
    return alt.layer(*layers, height=_ROW_HEIGHT)


def failure_chart(rows: pd.DataFrame) -> alt.LayerChart | alt.FacetChart:
    x = alt.X("Answers:Q", title="Answers without full marks")
    base = alt.Chart(rows).encode(
        x.scale(domainMax=1.12 * rows["Answers"].max()).axis(
            orient="top", tickMinStep=1, tickCount=5
        ),
        alt.Y("Failure mode:N", axis=_NAME_AXIS).scale(domain=list(rows["Failure mode"])),
        tooltip=list(rows.columns),
    )
    counts = base.mark_text(align="left", dx=5, color=GREY, fontSize=13).encode(text="Answers:Q")
    return alt.layer(base.mark_bar(color=COLOURS[5], size=12), counts, height=_ROW_HEIGHT)


def history_chart(
    rows: pd.DataFrame, run: str, models: list[str]
) -> alt.LayerChart | alt.FacetChart:
    """Chart one item's outcomes over time, in a row for each model, with a ring around `run`."""
    colours, shapes = zip(*_OUTCOMES.values(), strict=True)
    legend = alt.Legend(title=None, orient="top", columnPadding=6)
    tooltip = [column for column in rows.columns if column != "time"]
    span = rows["time"].max() - rows["time"].min()
    time_format = (
        "%Y-%m-%d" if span.days > 7 else "%b %d %H:%M" + ":%S" * (span < pd.Timedelta("10min"))
    )
    base = alt.Chart(rows).encode(
        alt.X("time:T", title="Time of the run (UTC)")
        .scale(type="utc", padding=20)
        .axis(orient="top", tickCount=alt.ExprRef("width / 140"), format=time_format),
        alt.Y("Model:N", axis=_NAME_AXIS).scale(domain=models),
        tooltip=tooltip,
    )
    marks = base.mark_point(filled=True, size=110, opacity=1, cursor="pointer").encode(
        alt.Color("Outcome:N", legend=legend).scale(domain=list(_OUTCOMES), range=colours),
        alt.Shape("Outcome:N", legend=legend).scale(domain=list(_OUTCOMES), range=shapes),
    )
    ring = base.mark_point(size=300, color=GREY, strokeWidth=2).transform_filter(
        alt.datum.Run == run
    )
    return alt.layer(ring, clickable(marks), height=_ROW_HEIGHT)
