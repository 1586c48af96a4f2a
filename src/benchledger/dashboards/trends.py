"""The trend page: one benchmark's scores over time, and the runs behind them."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
import streamlit as st

from benchledger.config.project import Project
from benchledger.dashboards.charts import COLOURS, loading_charts, show_runs_chart, show_runs_table
from benchledger.dashboards.layout import show_template
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.navigation import choose, choose_benchmark, choose_models
from benchledger.dashboards.trend_chart import TrendChart
from benchledger.dashboards.trend_findings import show_findings, show_version_changes
from benchledger.dashboards.trend_grid import show_grid
from benchledger.dashboards.trend_legend import show_legend
from benchledger.dashboards.trend_rows import chart_rows, column_heading, point_rows
from benchledger.domain.measures import COST_PER_ANSWER, dollar_decimals
from benchledger.queries.liveness import work_under_way
from benchledger.queries.trend_notes import describe_samples, describe_total, describe_versions
from benchledger.queries.trends import LINKED, Point, Series, categories_of, measures_of
from benchledger.services.trends import TrendHistory, TrendReport, follow_trend, read_history
from benchledger.storage.runs import list_series
from benchledger.storage.store import Reader, head

_FORMATS = {"share": "%.1f%%", "seconds": "%.3f s", "count": "localized"}


class _Subject(NamedTuple):
    """All that a history depends on, by which it is cached."""

    head: str
    under_way: list[str]
    """A run's death adds no event."""
    settings: str
    benchmark: str
    models: list[str]


def show() -> None:
    with open_snapshot() as (project, source):
        pairs = list_series(source)
        if not pairs:
            show_empty_ledger()
            return
        choices = st.columns([3, 4, 3, 3])
        with choices[0]:
            benchmark = choose_benchmark(sorted({name for name, _ in pairs}))
        with choices[1]:
            models = choose_models([model for name, model in pairs if name == benchmark])
        state = head(source).hash, sorted(work_under_way(source))
        subject = _Subject(*state, repr(project.settings), benchmark, models)
        with loading_charts():
            history = _cached_history(project, source, subject)
            if not (points := history.trend.points):
                st.info("There are only rescored runs here. `benchledger run` adds a new one.")
                return
            with choices[2]:
                series = _choose_series(points)
            with choices[3]:
                category = _choose_category(points, series)
            report = _cached_report(source, history, subject, series.name, category)
    table = point_rows(report)
    _show_chart(report, table, history.policy.max_error_rate)
    show_findings(report)
    show_version_changes(report)
    _show_runs(report, table)
    show_grid(report, table)


@st.cache_resource(max_entries=8, show_spinner="Reading the runs")
def _cached_history(_project: Project, _source: Reader, subject: _Subject) -> TrendHistory:
    return read_history(_project, _source, subject.benchmark, subject.models)


@st.cache_resource(max_entries=16, show_spinner="Looking for change points")
def _cached_report(
    _source: Reader, _history: TrendHistory, subject: _Subject, measure: str, category: str | None
) -> TrendReport:
    return follow_trend(_source, _history, measure, category)


def _choose_series(points: Sequence[Point]) -> Series:
    known = measures_of(points)
    titles = {name: each.title for name, each in known.items()}
    return known[choose("measure", "Measure", list(titles), describe=titles.__getitem__)]


def _choose_category(points: Sequence[Point], series: Series) -> str | None:
    names = [name for name in categories_of(points) if name]
    if not (names or "category" in st.query_params):
        return None
    if not series.has_categories:
        st.selectbox("Category", ["Only for whole runs"], disabled=True)
        return None
    chosen = choose("category", "Category", ["", *names], describe=lambda c: c or "All categories")
    return chosen or None


def _show_chart(report: TrendReport, table: pd.DataFrame, max_error_rate: float) -> None:
    points, series = report.trend.points, report.series
    show_template("trend_title", title=report.title)
    if all(series.value(point) is None for point in points):
        st.info("These runs have no values here. `benchledger show RUN` says why.")
        return
    chart = TrendChart(report, chart_rows(report, table, max_error_rate))
    show_runs_chart(chart.spec, "trend")
    show_legend(chart.models, chart.signs)
    doubts = set(chart.rows["doubt"]) - {""}
    verdicts = set(chart.rows["verdict"]) - {"", "Baseline"}
    notes = {
        "Click a run to open it.": True,
        "A verdict is against the baseline of its day.": verdicts,
        "An old verdict no longer stands: the run's comparison says why.": "Old verdict"
        in verdicts,
        "Bars and bands are 95% intervals.": any(map(series.interval, points)),
        "A linked score leaves out what the benchmark's revisions did.": series is LINKED,
        "Only fresh answers count, without their judges.": series.measure == COST_PER_ANSWER,
        "The solid line joins only runs that were measured whole and afresh.": doubts,
        f"The gate allows errors in {100 * max_error_rate:g}% of answers.": "errors" in doubts,
        f"Choose up to {len(COLOURS)} models to give each its own colour.": (
            len({point.model for point in points}) > len(COLOURS)
        ),
    }
    st.caption(" ".join(note for note, applies in notes.items() if applies))
    warnings = [
        describe_samples(points),
        describe_versions(points, series),
        describe_total(points, series),
    ]
    if any(warnings):
        st.info("\n\n".join(filter(None, warnings)))


def _show_runs(report: TrendReport, table: pd.DataFrame) -> None:
    points, unit, heading = report.trend.points, report.series.unit, column_heading(report)
    decimals = max((dollar_decimals(report.series.value(p) or 0) for p in points), default=2)
    unfinished = (table["Status"] != "complete").any()
    columns = {
        heading: st.column_config.NumberColumn(format=_FORMATS.get(unit, f"$%.{decimals}f")),
        # Streamlit sizes a column by its usual cell, and cuts the rare one that matters.
        "Gate": st.column_config.Column(width=200) if any(table["Gate"]) else None,
        "Status": st.column_config.Column(width=230) if unfinished else None,
        "Notes": st.column_config.Column(width=600) if any(table["Notes"]) else None,
        **({} if any(table["95% interval"]) else {"95% interval": None}),
        **({} if any(point.model_id != point.model for point in points) else {"Model id": None}),
    }
    st.subheader("Runs", anchor=False)
    show_runs_table(table[::-1].reset_index(drop=True), "runs", columns)
