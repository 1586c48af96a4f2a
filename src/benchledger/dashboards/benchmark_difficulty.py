"""Shows how hard a benchmark version's items are, against the models that ran it."""

from collections import Counter

import altair as alt
import numpy as np
import pandas as pd
import streamlit as st

from benchledger.dashboards.charts import COLOURS, GREY, clickable, show_runs_chart
from benchledger.dashboards.layout import show_figures
from benchledger.dashboards.tables import show_table
from benchledger.domain.audits import ItemSummary, Purpose
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.hashing import short
from benchledger.quality.item_analysis import Ability, ItemAnalysis, analyse_items
from benchledger.storage.store import Reader, head

_BINS = 30
_MOST_NAMED = 10
"""Of more models, only the strongest and the weakest are named."""
# Equal margins line the two charts up.
_COUNT_AXIS = alt.Axis(minExtent=44, maxExtent=44, tickMinStep=1, tickCount=5, format="d")
_SHARE = st.column_config.NumberColumn(format="percent")
_FITTED = st.column_config.NumberColumn(format="%.2f")


def read_item_analysis(source: Reader, version: BenchmarkVersion) -> ItemAnalysis:
    return _cached_analysis(source, head(source).hash, version.benchmark, version.version)


@st.cache_resource(max_entries=4, show_spinner="Analysing the items")
def _cached_analysis(_source: Reader, state: str, benchmark: str, version: str) -> ItemAnalysis:
    """Analyse the items, cached by ledger `state` because it fits a model to every score."""
    return analyse_items(_source, benchmark, version)


def difficulty_charts(analysis: ItemAnalysis) -> tuple[alt.LayerChart | alt.FacetChart, alt.Chart]:
    """Return a chart of the models' abilities and a histogram of item difficulty, on one scale.

    If no item response model was fitted, both show raw scores instead.
    """
    if analysis.summary.skipped:
        titles = "Score of the model (%)", "Marks lost on the item (%)"
        items = [100 * (1 - item.score) for item in analysis.items if item.score is not None]
        positions = [100 * (model.run.score or 0) for model in analysis.models]
        low, high = 0.0, 100.0
    else:
        titles = "Ability of the model (log-odds)", "Difficulty of the item (log-odds)"
        items = [item.difficulty for item in analysis.items if item.difficulty is not None]
        positions = [model.ability or 0 for model in analysis.models]
        low, high = min(*items, *positions) - 0.1, max(*items, *positions) + 0.1
    scale = alt.Scale(domain=[low, high], nice=False, zero=False, padding=12)
    ability = alt.X("place:Q", title=titles[0], scale=scale).axis(
        orient="top", tickCount=10, grid=True
    )
    difficulty = alt.X("From:Q", title=titles[1], scale=scale).axis(tickCount=10, grid=True)
    models = _model_chart(_model_rows(analysis.models, positions), ability, (low + high) / 2)
    # Counted here, so that the chart's size does not grow with the benchmark's.
    counts, edges = np.histogram(items, _BINS, (low, high))
    bins = pd.DataFrame({"From": edges[:-1], "To": edges[1:], "Items": counts}).round(2)
    bars = alt.Chart(bins[bins["Items"] > 0], height=240).mark_rect(
        color=COLOURS[0], xOffset=0.5, x2Offset=-0.5
    )
    y = alt.Y("Items:Q", axis=_COUNT_AXIS).scale(zero=True)
    return models, bars.encode(
        difficulty, alt.X2("To"), y, alt.Y2(datum=0), tooltip=list(bins.columns)
    )


def _model_rows(models: list[Ability], positions: list[float]) -> pd.DataFrame:
    versions = Counter(model.run.model for model in models)
    ranked = sorted(zip(positions, (m.run for m in models), strict=True), key=lambda pair: -pair[0])
    return pd.DataFrame(
        {
            "Model": run.model + f"@{short(run.model_version)}" * (versions[run.model] > 1),
            "Score": f"{run.score:.1%}",
            "Rank": rank,
            "Run": run.run,
            "place": place,
        }
        for rank, (place, run) in enumerate(ranked, 1)
    )


def _model_chart(rows: pd.DataFrame, x: alt.X, middle: float) -> alt.LayerChart | alt.FacetChart:
    crowded = len(rows) > _MOST_NAMED
    scale = alt.Scale(domain=[len(rows), 1], nice=False, zero=False, padding=24)
    ranks = _COUNT_AXIS.copy()
    ranks["values"] = list(range(1, len(rows) + 1, 1 + len(rows) // 6))
    base = alt.Chart(rows).encode(
        x, alt.Y("Rank:Q", scale=scale, axis=ranks), tooltip=["Model", "Score", "Rank", "Run"]
    )
    left = "scale('x', datum.place)"  # A name is cut to the room that is beside its dot.
    names = base.mark_text(
        color=GREY,
        fontSize=13,
        align=alt.ExprRef(f"datum.place > {middle} ? 'right' : 'left'"),
        dx=0 if crowded else alt.ExprRef(f"datum.place > {middle} ? -12 : 12"),
        dy=-15 if crowded else 0,
        limit=alt.ExprRef(f"(datum.place > {middle} ? {left} : width - {left}) - 12"),
    ).encode(text="Model:N")
    if crowded:
        names = names.transform_filter(alt.FieldOneOfPredicate(field="Rank", oneOf=[1, len(rows)]))
    dots = base.mark_point(
        shape="diamond", filled=True, size=120, opacity=0.9, color=COLOURS[1], cursor="pointer"
    )
    return alt.layer(names, clickable(dots), height=120 + 18 * min(len(rows), _MOST_NAMED))


def show_difficulty(source: Reader, version: BenchmarkVersion, purpose: Purpose) -> None:
    st.subheader("Difficulty against the models", anchor=False)
    analysis = read_item_analysis(source, version)
    if skipped := analysis.summary.skipped:
        st.text(f"No difficulties are fitted yet. {skipped}")
    else:
        _show_figures(analysis.summary, purpose)
    if not analysis.models:
        return
    models, items = difficulty_charts(analysis)
    with st.container(gap=None):
        show_runs_chart(models, "abilities")
        st.altair_chart(items, width="stretch")
    caption = (
        "Bars count the items by how often they are failed, and each model stands at its score."
        if skipped
        else "A model tends to pass the items to its left, and to fail those to its right."
    )
    if purpose == "rank" and not skipped:
        caption += " Items far from every model tell none apart."
    st.caption(f"{caption} Click a model to open its run.")
    with st.expander("Every item"):
        names = ["Item", "Category", "Models", "Score", "Difficulty", "Discrimination", "Flakiness"]
        rows = pd.DataFrame(analysis.items, columns=names).dropna(axis="columns", how="all")
        formats = dict(zip(names[3:], (_SHARE, _FITTED, _FITTED, _SHARE), strict=True))
        show_table(rows, "item-analysis", formats)


def _show_figures(found: ItemSummary, purpose: Purpose) -> None:
    interval = " to ".join(f"{end:.2f}" for end in found.reliability_interval or ())
    figures = (
        ("Model versions", f"{found.models:,}", "The latest complete run of each counts."),
        (
            f"Reliability ({interval})" if interval else "Reliability",
            "-" if found.reliability is None else f"{found.reliability:.2f}",
            "How well the items agree on the order of the models, with its 95% interval.",
        ),
        ("Dead items", f"{len(found.dead):,}", "No model scores."),
        (
            "Saturated items" if purpose == "rank" else "Items all pass",
            f"{len(found.saturated):,}",
            "Every model gets full marks.",
        ),
        (
            "Flaky items",
            "-" if found.flaky is None else f"{len(found.flaky):,}",
            "A model's repeats disagree. `benchledger run --repeats 3` finds them.",
        ),
    )
    show_figures(
        {label: value for label, value, _ in figures},
        {label: meaning for label, _, meaning in figures},
    )
