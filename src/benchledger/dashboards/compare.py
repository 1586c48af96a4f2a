"""The compare page: whether the candidate is worse, where, why, and on which answers."""

import streamlit as st

from benchledger.config.project import Project
from benchledger.dashboards.compare_causes import show_causes, show_differences, show_drift
from benchledger.dashboards.compare_changes import (
    show_categories,
    show_change_figures,
    show_classes,
    show_failure_modes,
)
from benchledger.dashboards.compare_items import show_moved_items
from benchledger.dashboards.compare_preference import (
    show_judged_items,
    show_preference,
    show_preference_figures,
)
from benchledger.dashboards.compare_verdict import show_checks, show_runs, show_verdict
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.navigation import choose, choose_run, run_id_from_url
from benchledger.gating.compare import default_baseline
from benchledger.gating.measure_views import PREFERENCE, MeasureView, measure_names
from benchledger.gating.review import ComparisonReview
from benchledger.services.results import list_runs
from benchledger.storage.store import Reader


def show() -> None:
    with open_snapshot() as (project, source):
        if review := _choose_runs(project, source):
            _show_review(review)


def _choose_runs(project: Project, source: Reader) -> ComparisonReview | None:
    if not (runs := list_runs(source).runs):
        show_empty_ledger()
        return None
    left, right = st.columns(2)
    with right:
        candidate = choose_run(source, "candidate", runs, clears=["baseline", "measure", "item"])
    asked = run_id_from_url(source, "baseline")
    usual = default_baseline(source, candidate, runs, project.baseline_names())
    others = [
        run
        for run in runs
        if run.run in (asked, usual)
        or (run.benchmark == candidate.benchmark and run is not candidate)
    ]
    if not others:
        st.info("This benchmark has one run. `benchledger run` makes one to compare it with.")
        return None
    with left:
        baseline = choose_run(source, "baseline", others, default=usual, clears=["measure", "item"])
    return ComparisonReview(source, project, baseline, candidate)


def _show_review(review: ComparisonReview) -> None:
    show_verdict(review)
    names = measure_names(review)
    with st.container(width=340):
        chosen = choose("measure", "Measure", list(names), clears=["item"])
    view, judging = MeasureView(review, names[chosen]), review.judging
    if judging and chosen == PREFERENCE:
        show_preference_figures(judging.preference)
    else:
        show_change_figures(view)
    show_runs(review)
    show_checks(review)
    show_causes(review)
    show_differences(review)
    # The answers are what an alert's reader came for, so the breakdowns follow them.
    if judging and chosen == PREFERENCE:
        show_preference(review, judging, is_chosen=True)
        show_judged_items(view, judging)
    else:
        show_moved_items(view)
        show_categories(view)
        show_classes(review)
        show_failure_modes(review)
        if judging:
            show_preference(review, judging, is_chosen=False)
    show_drift(review)
