"""Breaks a run's score down by metric, category, failure mode, class and variant."""

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from benchledger.dashboards.charts import category_chart, failure_chart
from benchledger.dashboards.confusions import show_confusions
from benchledger.dashboards.layout import show_template
from benchledger.dashboards.navigation import in_words
from benchledger.dashboards.tables import show_download_button, show_table
from benchledger.domain.measures import format_value
from benchledger.domain.runs import Run
from benchledger.queries.confusions import ConfusionMatrix
from benchledger.queries.run_figures import run_figures
from benchledger.storage.store import Reader
from benchledger.variants.report import Effect, variant_effects

_MOST_ROWS = 12
"""A chart of more rows scrolls, so that the items stay near."""
_PART_WIDTH = 540
"""Two parts fit side by side on a laptop. Columns would squeeze their charts on a tablet."""
_PERCENT = st.column_config.NumberColumn(format="%.1f")


def show_breakdown(source: Reader, run: Run, matrix: ConfusionMatrix | None) -> None:
    parts = [
        (_show_metrics, run_figures(run)),
        (_show_categories, run.categories),
        (_show_failure_modes, run.failure_modes),
        (_show_classes, run.classes),
    ]
    with st.container(horizontal=True, gap="medium"):
        for show_part in (show_part for show_part, data in parts if data):
            with st.container(width=_PART_WIDTH):
                show_part(run)
    if matrix:
        st.subheader("Confusion matrix", anchor=False)
        show_confusions(matrix)
    _show_variants(source, run)


def _show_metrics(run: Run) -> None:
    figures = run_figures(run)
    st.subheader("Metrics", anchor=False)
    show_template("metrics", rows=figures, format=format_value)
    rows = [
        (each.title, each.unit, each.value, *(each.interval or (None, None)), each.note)
        for each in figures
    ]
    columns = ["Metric", "Unit", "Value", "Low", "High", "Note"]
    show_download_button(pd.DataFrame(rows, columns=columns), "metrics")


def _show_classes(run: Run) -> None:
    st.subheader("Precision and recall by class", anchor=False)
    rows = pd.DataFrame(
        [(each.label, each.recall, each.precision, each.support) for each in run.classes],
        columns=["Class", "Recall (%)", "Precision (%)", "Items"],
    )
    shares = list(rows.columns[1:3])
    rows[shares] = 100 * rows[shares].astype(float)
    show_table(rows.sort_values(shares), "classes", dict.fromkeys(shares, _PERCENT))


def _show_categories(run: Run) -> None:
    st.subheader("Score by category", anchor=False)
    rows = pd.DataFrame(
        [
            (each.category, each.items, *(round(100 * n, 1) for n in (each.score, *each.interval)))
            for each in sorted(run.categories, key=lambda each: each.score)
        ],
        columns=["Category", "Items", "Score (%)", "Low", "High"],
    )
    with _chart_container(rows):
        st.altair_chart(category_chart(rows), width="stretch")
    show_download_button(rows, "categories")


def _show_failure_modes(run: Run) -> None:
    st.subheader("Failure modes", anchor=False)
    counts = [(in_words(mode), count) for mode, count in run.failure_modes.items()]
    rows = pd.DataFrame(counts, columns=["Failure mode", "Answers"])
    with _chart_container(rows):
        st.altair_chart(failure_chart(rows), width="stretch")
    show_download_button(rows, "failure-modes")


def _chart_container(rows: pd.DataFrame) -> DeltaGenerator:
    scrolls = len(rows) > _MOST_ROWS
    return st.container(height=400 if scrolls else "content", border=scrolls)


def _show_variants(source: Reader, run: Run) -> None:
    if not (effects := variant_effects(source, run)):
        return
    st.subheader("Robustness", anchor=False)
    st.caption(
        "Each variant against its original, in points. The interval is at 90%, or at 95% for a "
        "swap, where a change either way is a bias. An answer has flipped if its score differs."
    )
    show_table(pd.DataFrame(map(_effect_row, effects)), "robustness")


def _effect_row(effect: Effect) -> dict[str, object]:
    low, high = effect.interval or (None, None)
    shares = {
        "Original (%)": effect.original_score,
        "Varied (%)": effect.variant_score,
        "Change": effect.delta,
        "Low": low,
        "High": high,
        "Flipped (%)": effect.flip_rate,
    }
    return {
        "Variant": in_words(effect.kind),
        "Finding": ("differs" if effect.counterfactual else "drops") * effect.is_clear,
        "Pairs": effect.pairs,
        **{name: None if n is None else round(100 * n, 1) for name, n in shares.items()},
        "Unscored": effect.unscored,
        "Left out": effect.left_out,
    }
