"""Shows a trend's series as a grid of model versions by benchmark versions."""

from typing import NamedTuple

import pandas as pd
import streamlit as st

from benchledger.dashboards.layout import show_template
from benchledger.dashboards.tables import show_download_button
from benchledger.dashboards.trend_rows import format_time
from benchledger.domain.hashing import short
from benchledger.domain.measures import format_value
from benchledger.queries.trend_notes import remarks_on_answers
from benchledger.queries.trends import Point, version_grid
from benchledger.services.trends import TrendReport

_PALEST, _DARKEST = 12, 60


class _Cell(NamedTuple):
    run: str
    time: str
    written: str
    notes: list[str]
    shade: int


def show_grid(report: TrendReport, table: pd.DataFrame) -> None:
    """Show the grid, and as its download those of the `point_rows` in `table` that it holds.

    Versions are in the order of their first runs, and those of one model name stay together.
    """
    series = report.series
    points = version_grid([p for p in report.trend.points if series.value(p) is not None])
    if not points:
        return
    values = {point.run: series.value(point) or 0 for point in points}
    least, span = min(values.values()), max(values.values()) - min(values.values())
    rows: dict[str, dict[str, _Cell]] = {}
    for point in sorted(points, key=lambda point: point.model):
        value = values[point.run]
        rows.setdefault(_model_version(point), {})[short(point.benchmark_version)] = _Cell(
            point.run,
            format_time(point.time),
            format_value(value, series.unit),
            list(remarks_on_answers(point, series)),
            round(_PALEST + (_DARKEST - _PALEST) * ((value - least) / span if span else 0.5)),
        )
    versions = list(dict.fromkeys(short(point.benchmark_version) for point in points))
    st.subheader("Model versions by benchmark versions", anchor=False)
    st.caption("Each pair's latest complete run. Values compare down a column, not along a row.")
    show_template("trend_grid", title=report.title, versions=versions, rows=rows)
    labels = table["Run"].map({point.run: _model_version(point) for point in points})
    show_download_button(table.assign(**{"Model version": labels})[labels.notna()], "version-grid")


def _model_version(point: Point) -> str:
    model = "" if point.model_id.endswith(point.model) else f" · {point.model_id}"
    return f"{point.model}{model} @{short(point.model_version)}"
