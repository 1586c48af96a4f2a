"""Shows how far a measure moved: on all items, in each category, and for each class."""

from collections.abc import Sequence
from math import isfinite, nan
from typing import NamedTuple

import pandas as pd
import streamlit as st

from benchledger.dashboards.confusions import show_confusions
from benchledger.dashboards.layout import show_figures, show_template
from benchledger.dashboards.navigation import in_words
from benchledger.dashboards.tables import show_download_button, show_table
from benchledger.domain.errors import format_count
from benchledger.domain.measures import MEASURES, Unit, format_amount
from benchledger.domain.ranges import format_level
from benchledger.gating.measure_views import MeasuredChange, MeasureView
from benchledger.gating.report import format_change, format_change_interval
from benchledger.gating.review import ComparisonReview
from benchledger.queries.classes import class_changes, grown_confusions
from benchledger.queries.confusions import read_confusions
from benchledger.queries.pairing import Pair

_IN_VIEW, _MOST_CATEGORIES = 12, 200
_MOST_CONFUSIONS = 8
_FINDINGS = {True: "Dropped beyond chance", False: "No drop shown", None: "No verdict"}


def show_change_figures(view: MeasureView) -> None:
    """Show both values with their runs' errors, and the change with its interval."""
    if (change := view.overall) is None or change.interval is None:
        st.caption("These runs have no scored item in common, so there is no change to measure.")
        return
    review, unit, figures = view.review, view.unit, {}
    runs = {"Baseline": review.baseline, "Candidate": review.candidate}
    errors = {title: r.errors + r.errors_of(view.name or "") for title, r in runs.items()}
    for title, value in zip(runs, (change.baseline, change.candidate), strict=True):
        figures[title] = format_amount(value, unit)
        if any(errors.values()):
            figures[f"{title}'s errors"] = f"{errors[title]:,}"
    figures["Change (points)" if unit == "share" else "Change"] = format_change(change.delta, unit)
    figures[f"{format_level(change.level)} interval"] = format_change_interval(
        change.interval, unit
    )
    if review.case.unpaired:
        figures["Samples"] = "Unpaired"
    else:
        figures["Shared items"] = f"{change.items:,}"
    # Markdown would read what stands between two dollar signs as a formula.
    show_figures({label: value.replace("$", r"\$") for label, value in figures.items()})
    if meaning := _describe_measure(view):
        st.caption(meaning)


def _describe_measure(view: MeasureView) -> str:
    sentences = []
    if view.name and view.review.case.is_measure(view.name):
        share = MEASURES[view.name].quantile
        figure = f"{100 * share:.0f}th percentile" if share else "mean"
        sentences.append(f"The {figure} over the fresh answers.")
    if view.per_answer.less_is_better:
        sentences.append("Less is better.")
    if view.is_of_whole_run:
        sentences.append(
            "Only a whole run has this metric, so categories and items go by its scorer's score."
        )
    return " ".join(sentences)


def describe_basis(review: ComparisonReview) -> str:
    """Say that what follows is of the two chosen runs, where the verdict's figures are not."""
    if review.rests_on_fresh_run:
        return "These are the first run's answers, and the verdict rests on the fresh run too."
    if review.rests_on_other_runs:
        return "Against the chosen run of the pool. Choose another above to see its answers."
    return ""


class _Bar(NamedTuple):
    """A change and its interval, with their places on the axis in percent."""

    change: MeasuredChange
    low: float
    middle: float
    high: float


def show_categories(view: MeasureView) -> None:
    if not (changes := view.categories):
        return
    st.subheader("Change by category", anchor=False)
    unit: Unit = "share" if view.is_of_whole_run else view.unit
    if view.per_answer.name:
        untested = "The gate tests categories on the score only, so each interval stands alone."
        st.caption(f"{untested} {describe_basis(view.review)}")
    whole = [view.overall] if view.overall and not view.is_of_whole_run else []
    bars, zero = _place([*whole, *changes[:_MOST_CATEGORIES]])
    formats = {"amount": format_amount, "step": format_change, "span": format_change_interval}
    show_template(
        "compare_categories",
        bars=bars,
        zero=zero,
        unit=unit,
        in_view=_IN_VIEW,
        count=format_count,
        level=format_level,
        **formats,
    )
    if len(changes) > _MOST_CATEGORIES:
        st.caption(f"The worst {_MOST_CATEGORIES} of {len(changes):,}. The download has all.")
    show_download_button(_category_rows([*whole, *changes], unit), "change-by-category")


def _place(changes: Sequence[MeasuredChange]) -> tuple[list[_Bar], float]:
    """Place the changes on one axis, and return the place of zero too."""
    ends = [0.0, *filter(isfinite, (end for c in changes for end in _span(c)))]
    least, span = min(ends), max(ends) - min(ends)

    def place(value: float) -> float:
        return round(min(max(100 * (value - least) / span, 0), 100), 1) if span else 50

    bars = [_Bar(c, *map(place, _span(c))) for c in changes]
    return bars, place(0)


def _span(change: MeasuredChange) -> tuple[float, float, float]:
    low, high = change.interval or (change.delta, change.delta)
    return low, change.delta, high


def _category_rows(changes: Sequence[MeasuredChange], unit: Unit) -> pd.DataFrame:
    scale, suffix = (100, " (%)") if unit == "share" else (1, "")
    rows = (
        (
            "All items" if c.category is None else c.category,
            c.items,
            *(round(scale * n, 9) for n in (c.baseline, c.candidate, c.delta)),
            *(round(scale * end, 9) for end in c.interval or (nan, nan)),
            c.level,
            _FINDINGS[c.regressed],
        )
        for c in changes
    )
    figures = [f"Baseline{suffix}", f"Candidate{suffix}", "Change", "Low", "High", "Level"]
    return pd.DataFrame(rows, columns=["Category", "Items", *figures, "Finding"])


def show_failure_modes(review: ComparisonReview) -> None:
    runs = review.baseline, review.candidate
    if modes := review.candidate.failure_modes | review.baseline.failure_modes:
        counts = [(in_words(m), *(run.failure_modes.get(m, 0) for run in runs)) for m in modes]
        rows = pd.DataFrame(counts, columns=["Failure mode", "Baseline", "Candidate"])
        answers = " and ".join(f"{run.scored:,}" for run in runs)
        st.subheader("Failure modes", anchor=False)
        st.caption(f"Among {answers} answers, as each run scored its own.")
        with st.container(width=560):
            show_table(rows, "failure-modes")


def show_classes(review: ComparisonReview) -> None:
    """Show how a classifier's confusions changed on the shared items, and both runs' matrices."""
    if not (classes := class_changes(pairs := review.case.classified)):
        return
    st.subheader("Confusions", anchor=False)
    grown, shrunk = grown_confusions(pairs), grown_confusions([Pair(b, a) for a, b in pairs])
    show_template(
        "compare_confusions",
        grown=grown,
        shrunk=shrunk,
        fallen=[each for each in classes if each.fall > 0],
        most=_MOST_CONFUSIONS,
        runs={"baseline": review.baseline.run, "candidate": review.candidate.run},
    )
    rows = [(c.expected, c.given, c.before, c.after) for c in grown]
    rows += ((c.expected, c.given, c.after, c.before) for c in shrunk)
    with st.container(horizontal=True):
        changed = pd.DataFrame(rows, columns=["Expected", "Given", "Baseline", "Candidate"])
        show_download_button(changed, "changed-confusions", "Confusions as CSV")
        show_download_button(pd.DataFrame(map(dict, classes)), "classes", "Classes as CSV")
    if st.toggle("Show each run's confusion matrix"):
        _show_matrices(review)


def _show_matrices(review: ComparisonReview) -> None:
    runs = {"Baseline": review.baseline, "Candidate": review.candidate}
    if review.baseline.benchmark_version != review.candidate.benchmark_version:
        st.caption("Each matrix is of its own run's items and references, which differ.")
    for column, (title, run) in zip(st.columns(2), runs.items(), strict=True):
        with column:
            st.markdown(f"**{title}**")
            if matrix := read_confusions(review.source, run):
                show_confusions(matrix, f"confusions-of-{title.lower()}")
            else:
                st.caption("Its own scorer has no classes.")
