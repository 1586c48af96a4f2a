"""How hard the items are, on one scale with the models that ran them."""

import pandas as pd
import streamlit as st

from benchledger.dashboards.benchmark.analysis import analysis_of
from benchledger.dashboards.benchmark.charts import difficulty_charts
from benchledger.dashboards.run_charts import show_runs_chart
from benchledger.dashboards.tables import show_table
from benchledger.domain.audits import ItemSummary
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.storage.store import Reader

_SHARE = st.column_config.NumberColumn(format="percent")
_FITTED = st.column_config.NumberColumn(format="%.2f")


def show_difficulty(source: Reader, version: BenchmarkVersion) -> None:
    st.subheader("Difficulty against the models", anchor=False)
    analysis = analysis_of(source, version)
    if skipped := analysis.summary.skipped:
        st.text(f"No difficulties are fitted yet. {skipped}")
    else:
        _show_figures(analysis.summary)
    if not analysis.models:
        return
    models, items = difficulty_charts(analysis)
    with st.container(gap=None):
        show_runs_chart(models, "abilities")
        st.altair_chart(items, width="stretch")
    reading = (
        "Bars count the items by how often they are failed, and each model stands at its score."
        if skipped
        else "A model tends to pass the items to its left, and to fail those to its right. "
        "Items far from every model tell none apart."
    )
    st.caption(f"{reading} Click a model to open its run.")
    with st.expander("Every item"):
        names = ["Item", "Category", "Models", "Score", "Difficulty", "Discrimination", "Flakiness"]
        rows = pd.DataFrame(analysis.items, columns=names).dropna(axis="columns", how="all")
        formats = dict(zip(names[3:], (_SHARE, _FITTED, _FITTED, _SHARE), strict=True))
        show_table(rows, "item-analysis", formats)


def _show_figures(found: ItemSummary) -> None:
    interval = " to ".join(f"{end:.2f}" for end in found.reliability_interval or ())
    figures = (
        ("Model versions", f"{found.models:,}", "The latest complete run of each counts."),
        (
            f"Reliability ({interval})" if interval else "Reliability",
            "-" if found.reliability is None else f"{found.reliability:.2f}",
            "How well the items agree on the order of the models, with its 95% interval.",
        ),
        ("Dead items", f"{len(found.dead):,}", "No model scores."),
        ("Saturated items", f"{len(found.saturated):,}", "Every model gets full marks."),
        (
            "Flaky items",
            "-" if found.flaky is None else f"{len(found.flaky):,}",
            "A model's repeats disagree. `benchledger run --repeats 3` finds them.",
        ),
    )
    for column, (label, value, meaning) in zip(st.columns(len(figures)), figures, strict=True):
        column.metric(label, value, help=meaning, border=True)
