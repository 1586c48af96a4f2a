"""The trend page: one benchmark's scores over time, and the runs behind them."""

from collections.abc import Mapping, Sequence

import altair as alt
import pandas as pd
import streamlit as st

from benchledger.config.project import Project
from benchledger.dashboards.charts import (
    COLOURS,
    clickable,
    loading_charts,
    scrolling_container,
    show_runs_chart,
    show_runs_table,
)
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.navigation import choose, choose_benchmark, choose_models, go_to_page
from benchledger.dashboards.tables import show_download_button, show_table
from benchledger.dashboards.trend_chart import trend_chart
from benchledger.dashboards.trend_rows import (
    change_point_rows,
    column_heading,
    drift_rows,
    point_rows,
)
from benchledger.domain.hashing import short
from benchledger.domain.measures import MEASURES
from benchledger.queries.change_points import Changes, read_changes
from benchledger.queries.trends import (
    LINKED,
    SCORE,
    UNPAIRED_POINTS,
    Point,
    Series,
    Trend,
    categories_of,
    in_category,
    measures_of,
    version_grid,
)
from benchledger.services.trends import TrendReport, report_trend
from benchledger.storage.runs import list_series
from benchledger.storage.store import Reader, head

_GRID_COLUMNS = [
    "Model",
    "Model id",
    "Benchmark version",
    "Score",
    "95% interval",
    "Time (UTC)",
    "Run",
]
_MOST_LABELLED = 12
_CHANGE_COLUMNS = ["Time (UTC)", "Model", "What changed", "Run"]
_FORMATS = {"share": "%.1f%%", "dollars": "$%.4f", "seconds": "%.3f s", "count": "localized"}


def show() -> None:
    with open_snapshot() as (project, source):
        series = list_series(source)
        if not series:
            show_empty_ledger()
            return
        choices = st.columns([3, 4, 3, 3])
        with choices[0]:
            benchmark = choose_benchmark(sorted({name for name, _ in series}))
        with choices[1]:
            models = choose_models([model for name, model in series if name == benchmark])
        state = head(source).hash, project.baseline_names()
        with loading_charts():
            trend, changes, _ = _cached_trend(project, source, state, benchmark, models)
    if not trend.points:
        st.info("There are only rescored runs here. `benchledger run` adds one of their own.")
        return
    with choices[2]:
        measure = _choose_measure(trend.points)
    with choices[3]:
        measure = _choose_category(trend.points) if measure is SCORE else measure
    if not measure.is_score:
        own = _cached_changes(measure, state[0], benchmark, models, measure.name)
        changes = own.model_copy(update={"drifts": changes.drifts})
    _show_chart(trend, measure, changes)
    _show_change_points(changes, measure, unpaired=all(point.unpaired for point in trend.points))
    _show_drifts(changes)
    _show_runs(trend.points, measure)
    _show_grid(version_grid(trend.points))


def grid_rows(cells: Sequence[Point]) -> pd.DataFrame:
    rows = point_rows(cells, SCORE)[_GRID_COLUMNS]
    return rows.assign(**{"Model version": [_model_version_label(cell) for cell in cells]})


def grid_chart(rows: pd.DataFrame) -> alt.LayerChart:
    """Chart raw scores as a heat map of model versions by benchmark versions.

    Versions are in the order of their first runs, and those of one model name stay together.
    """
    versions = list(dict.fromkeys(rows["Benchmark version"]))
    models = list(dict.fromkeys(rows.sort_values("Model", kind="stable")["Model version"]))
    # Dark enough throughout for white figures, on either theme.
    shades = alt.Scale(range=["#64748b", "#1f6fae", "#0b3d7a"], interpolate="lab")
    base = alt.Chart(rows).encode(
        alt.X("Benchmark version:N", scale=alt.Scale(domain=versions)).axis(
            orient="top", labelAngle=0 if len(versions) <= _MOST_LABELLED else -45
        ),
        alt.Y("Model version:N", scale=alt.Scale(domain=models)).axis(
            labelLimit=520, maxExtent=540, labelOverlap=False, labelFlush=False
        ),
        tooltip=[
            alt.Tooltip("Score:Q", title="Score (%)", format=".1f"),
            *(alt.Tooltip(f"{column}:N") for column in _GRID_COLUMNS if column != "Score"),
        ],
    )
    tiles = base.mark_rect(cornerRadius=3, cursor="pointer").encode(
        alt.Color("Score:Q", title="Raw score (%)", scale=shades).legend(gradientLength=80)
    )
    figures = base.mark_text(color="white", fontSize=13, cursor="pointer").encode(
        text=alt.Text("Score:Q", format=".1f" if len(versions) <= _MOST_LABELLED else ".0f")
    )
    chart: alt.LayerChart = (
        alt.layer(clickable(tiles), figures)
        .properties(height=alt.Step(28))
        .configure_scale(bandPaddingInner=0.06, rectBandPaddingInner=0.06)
    )
    return chart


def _model_version_label(cell: Point) -> str:
    model = "" if cell.model_id.endswith(cell.model) else f" · {cell.model_id}"
    return f"{cell.model}{model} @{short(cell.model_version)}"


@st.cache_resource(max_entries=8, show_spinner="Looking for change points")
def _cached_trend(
    _project: Project,
    _source: Reader,
    state: tuple[str, Mapping[str, str]],
    benchmark: str,
    models: list[str],
) -> TrendReport:
    """Read the trend, which is cached because it reads every score.

    `state` is the ledger's head together with the project's mapping of models to baseline names.
    """
    return report_trend(_project, _source, benchmark, models)


@st.cache_resource(max_entries=8, show_spinner="Looking for change points")
def _cached_changes(
    _series: Series, state: str, benchmark: str, models: list[str], name: str
) -> Changes:
    """Search the series of this `name`, which is cached by the ledger's head, `state`."""
    with open_snapshot() as (_, source):
        return read_changes(source, benchmark, models, _series)


def _choose_measure(points: Sequence[Point]) -> Series:
    measures = measures_of(points)
    titles = {name: each.title for name, each in measures.items()}
    return measures[
        choose("measure", "Measure", list(titles), describe=titles.__getitem__, clears=["category"])
    ]


def _choose_category(points: Sequence[Point]) -> Series:
    names = [name for name in categories_of(points) if name]
    if not names:
        return SCORE
    name = choose("category", "Category", ["", *names], describe=lambda c: c or "All categories")
    return in_category(points, name) if name else SCORE


def _show_chart(trend: Trend, measure: Series, changes: Changes) -> None:
    points = trend.points
    if all(measure.value(point) is None for point in points):
        st.info("These runs have no scores. `benchledger show RUN` says why.")
        return
    show_runs_chart(trend_chart(trend, measure, changes), "trend")
    notes = ["Click a run to open it."]
    if any(map(measure.interval, points)):
        notes.append("Bars and bands are 95% intervals.")
    if any(point.status != "complete" for point in points):
        notes.append("A stopped or running run has only partial figures, and is on no line.")
    if len({point.model for point in points}) > len(COLOURS):
        notes.append(f"Choose up to {len(COLOURS)} models to give each its own colour.")
    st.caption(" ".join(notes))
    if any(point.unpaired for point in points):
        _explain_samples(points, measure)
    paired = [point for point in points if not point.unpaired]
    if measure is LINKED:
        _explain_links(paired)
    elif (versions := len({point.benchmark_version for point in paired})) > 1:
        st.info(
            f"These runs are on {versions} versions of the benchmark, which are not comparable, "
            "so a raw line breaks at each."
            + " The linked score bridges them through shared items."
            * measure.is_score
        )


def _explain_links(points: Sequence[Point]) -> None:
    st.caption("A linked score leaves out what revisions of the benchmark did to the raw score.")
    if len({point.linked_to for point in points} - {None}) > 1:
        st.info("These lines start on different versions, so not all of their scores compare.")
    _show_breaks(points)


def _explain_samples(points: Sequence[Point], measure: Series) -> None:
    samples = [point for point in points if point.unpaired]
    among = f"{len(samples)} of these runs are samples of traffic. " * (len(samples) < len(points))
    is_total = measure.measure is not None and MEASURES[measure.measure].is_total
    total = " A total follows the sample's size, so steps are sought per answer." * is_total
    st.info(among + UNPAIRED_POINTS + total)
    _show_breaks(samples)


def _show_breaks(points: Sequence[Point]) -> None:
    for point in points:
        if point.line_break:
            st.text(f"The line of {point.model} breaks at run {point.run}: {point.line_break}.")


def _show_change_points(changes: Changes, measure: Series, *, unpaired: bool) -> None:
    st.subheader("Change points", anchor=False)
    steps, subject = changes.change_points[::-1], "the score" if measure.is_score else "this series"
    if changes.not_compared and (unpaired or not measure.is_score):
        command = "trend" if measure.is_score else "trend --metric"
        st.caption(
            "Runs that could not be compared with an earlier one, where a step would be missed: "
            f"{len(changes.not_compared)}. `benchledger {command}` lists them."
        )
    if not steps:
        st.caption(
            f"No lasting step in {subject} was found. One needs at least two runs on either side, "
            f"which `benchledger {'import' if unpaired else 'nightly'}` adds."
        )
        return
    st.caption(f"Lasting steps in {subject}. Click one to compare the runs on either side.")
    columns = {"Change (points)": st.column_config.NumberColumn(format="%+.1f")}
    rows = change_point_rows(steps, measure.unit)
    row = show_table(rows, "change-points", columns, selectable=True)
    if row is not None:
        go_to_page("compare", baseline=steps[row].previous_run, candidate=steps[row].run)


def _show_drifts(changes: Changes) -> None:
    if not (marks := changes.drifts[::-1]):
        return
    st.subheader("Drift", anchor=False)
    st.caption(
        "The answers or their scores began to differ here, though the model's version stayed the "
        "same. Click one to compare the runs on either side."
    )
    row = show_table(drift_rows(marks), "drift", {}, selectable=True)
    if row is not None:
        go_to_page("compare", baseline=marks[row].reference[-1], candidate=marks[row].run)


def _show_runs(points: Sequence[Point], measure: Series) -> None:
    rows = point_rows(points[::-1], measure)
    unfinished = any(point.status != "complete" for point in points)
    aliased = any(point.model_id != point.model for point in points)
    columns = {
        column_heading(measure): st.column_config.NumberColumn(format=_FORMATS[measure.unit]),
        # Streamlit sizes a column by its usual cell, and cuts the rare one that matters.
        "Gate": st.column_config.Column(width=175) if any(rows["Gate"]) else None,
        "Status": st.column_config.Column(width=260 if unfinished else None),
        "What changed": st.column_config.Column(width=750),
        **({} if any(rows["95% interval"]) else {"95% interval": None}),
        **({} if aliased else {"Model id": None}),
    }
    tables = {
        "Runs": rows.drop(columns="What changed"),
        "Version changes": rows.loc[rows["What changed"] != "", _CHANGE_COLUMNS],
    }
    for title, table in tables.items():
        if not table.empty:
            st.subheader(title, anchor=False)
            show_runs_table(table, title.lower().replace(" ", "-"), columns)


def _show_grid(cells: Sequence[Point]) -> None:
    if not cells:
        return
    rows = grid_rows(cells)
    st.subheader("Model versions by benchmark versions", anchor=False)
    st.caption("Each pair's latest complete run. Scores compare down a column, not along a row.")
    with scrolling_container(rows["Model version"].nunique()):
        show_runs_chart(grid_chart(rows), "grid")
    show_download_button(rows, "version-grid")
