"""The compare page: is the candidate worse, where, why, and on which answers."""

import pandas as pd
import streamlit as st

from benchledger.dashboards.compare.chart import change_chart, change_rows
from benchledger.dashboards.compare.flips import show_flips
from benchledger.dashboards.compare.verdict import show_verdict
from benchledger.dashboards.differences import show_changes
from benchledger.dashboards.ledger import reading
from benchledger.dashboards.notices import show_empty_ledger
from benchledger.dashboards.picking import asked_run, choose_run
from benchledger.dashboards.tables import download, show_table
from benchledger.gating.compare import (
    RecordedVerdict,
    SideBySide,
    recorded_verdict,
    usual_baseline,
    verdict_alone,
)
from benchledger.services.gating import compare_runs
from benchledger.services.results import list_runs

_MOST_ROWS = 14
"""A chart of more categories scrolls, so that the answers stay near."""


def show() -> None:
    with reading() as (project, source):
        if not (runs := list_runs(source).runs):
            show_empty_ledger()
            return
        left, right = st.columns(2)
        with right:
            candidate = choose_run(source, "candidate", runs, clears=["baseline", "item"])
        asked = asked_run(source, "baseline")
        usual = usual_baseline(source, candidate, runs, project.baseline_names())
        others = [
            run
            for run in runs
            if run.run in (asked, usual)
            or (run.benchmark == candidate.benchmark and run is not candidate)
        ]
        if not others:
            st.info("This benchmark has one run. `benchledger run` makes one to compare it with.")
            return
        with left:
            baseline = choose_run(source, "baseline", others, default=usual, clears=["item"])
        sides, policy = compare_runs(project, source, baseline.run, candidate.run)
        recorded = recorded_verdict(source, candidate.run)
        alone = verdict_alone(source, sides, policy)
    shown = show_verdict(alone, recorded)
    left, right = st.columns([3, 2], gap="large")
    with left:
        _show_categories(shown)
    with right:
        _show_causes(sides)
    show_flips(sides, pooled=len(shown.comparison.baselines) > 1)


def _show_categories(ruling: RecordedVerdict) -> None:
    st.subheader("Change by category", anchor=False)
    if ruling.comparison.interval is None:
        st.caption("These runs have no scored item in common, so there is no change to measure.")
        return
    dropped = any(reason.code == "significant_drop" for reason in ruling.reasons)
    rows = change_rows(ruling.comparison, dropped)
    with st.container(height=480 if len(rows) > _MOST_ROWS else "content", border=False):
        st.altair_chart(change_chart(rows), width="stretch")
    download(rows, "change-by-category")


def _show_causes(sides: SideBySide) -> None:
    st.subheader("What differs", anchor=False)
    show_changes(sides.settings)
    if not sides.settings:
        st.caption("The settings are the same.")
    if sides.split:
        model, benchmark = st.columns(2)
        model.metric(
            "Due to the model (points)",
            f"{100 * sides.split.model:+.1f}",
            help="The change on the items that both runs share, scored alike.",
        )
        benchmark.metric(
            "Due to the benchmark",
            f"{100 * sides.split.benchmark:+.1f}",
            help="The rest of the raw change: other items, weights, references or scorer.",
        )
    if sides.failure_modes:
        counts = [(mode.replace("_", " "), *n) for mode, n in sides.failure_modes.items()]
        rows = pd.DataFrame(counts, columns=["Failure mode", "Baseline", "Candidate"])
        show_table(rows, "failure-modes")
