"""Lists what a trend shows: change points, outliers, drift, missed nights and new versions.

They are cards of wrapped text, since a table's cell would cut a cause off.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import pandas as pd
import streamlit as st

from benchledger.dashboards.layout import show_template
from benchledger.dashboards.tables import show_download_button
from benchledger.dashboards.trend_rows import format_time
from benchledger.domain.errors import format_count
from benchledger.domain.measures import COST_PER_ANSWER, can_be_gated, format_value
from benchledger.domain.ranges import format_step
from benchledger.queries.drift_marks import DriftMark
from benchledger.queries.item_grid import runs_around
from benchledger.queries.missed_nights import MissedNight
from benchledger.queries.trend_findings import Bisected, Finding
from benchledger.queries.trends import Point, Series
from benchledger.services.trends import TrendReport

_SHOWN = 6
"""How many cards of a kind are open at first."""


class _Card(NamedTuple):
    about: Point | MissedNight
    headline: str
    lines: Sequence[str]
    before: str | None
    """The run to compare it with, if any."""
    tone: Literal["worse", "better", "drift", "plain"] = "plain"
    bisections: Sequence[Bisected] = ()
    items: dict[str, str] | None = None
    """The parameters of a link to the Items page."""

    @property
    def run(self) -> str | None:
        return self.about.run if isinstance(self.about, Point) else None

    @property
    def time(self) -> str:
        return format_time(self.about.time)


def show_findings(report: TrendReport) -> None:
    _show_change_points(report)
    _show_outliers(report)
    _show_drifts(report)
    _show_missed_nights(report)


def _show_change_points(report: TrendReport) -> None:
    series, changes = report.series, report.changes
    unpaired = all(point.unpaired for point in report.trend.points)
    st.subheader("Change points", anchor=False)
    steps = [(each, each.step) for each in report.findings if each.step]
    notes = [
        "Lasting steps in this series, each measured between the levels on either side. What "
        "changed at the same run is a lead, and no proof."
        if steps
        else "No lasting step in this series was found. One needs at least two runs on either "
        f"side, which `benchledger {'import' if unpaired else 'nightly'}` adds."
    ]
    if changes.not_compared:
        notes.append(
            f"A step would be missed at {format_count(len(changes.not_compared), 'run')} that "
            "could not be compared with an earlier one. The notes on the runs say which."
        )
    st.caption(" ".join(notes))
    if not steps:
        return
    cards = [
        _finding_card(finding, format_step(step.delta, series.unit))._replace(
            tone="worse" if series.is_worse(step.delta) else "better",
            items=_items_view(report, finding.point),
        )
        for finding, step in steps
    ]
    is_share = series.unit == "share"
    sizes = [100 * step.delta if is_share else step.delta for _, step in steps]
    _show_cards(report, "change-points", cards, {"Change" + " (points)" * is_share: sizes})


def _items_view(report: TrendReport, point: Point) -> dict[str, str] | None:
    """Return the parameters of the Items page that have this run in the middle of the grid."""
    if point.unpaired or not report.series.is_score:
        return None
    own = [each for each in report.trend.points if each.model == point.model]
    return {"benchmark": point.benchmark, "model": point.model, **runs_around(own, point.run)}


def _show_outliers(report: TrendReport) -> None:
    if not (outliers := [each for each in report.findings if not each.step]):
        return

    def written(point: Point) -> str:
        return format_value(report.series.value(point), report.series.unit)

    st.subheader("Outliers", anchor=False)
    st.caption("Single runs that are far from those around them. They count in no change point.")
    cards = [
        _finding_card(f, written(f.point) + (f", after {written(f.before)}" if f.before else ""))
        for f in outliers
    ]
    _show_cards(report, "outliers", cards, {"Value": [card.headline for card in cards]})


def _finding_card(finding: Finding, headline: str) -> _Card:
    lines = [f"What changed then: {finding.what_changed}.", *finding.explanations()]
    before = finding.before.run if finding.before else None
    return _Card(finding.point, headline, lines, before, bisections=finding.bisections)


def _show_drifts(report: TrendReport) -> None:
    if not (marks := report.changes.drifts):
        return
    st.subheader("Drift", anchor=False)
    st.caption(
        "Here a model began to answer differently under the same version, as when a provider swaps "
        "it. The score need not move. All items are searched, whatever the measure or category."
    )
    points = {point.run: point for point in report.trend.points}
    cards = [_drift_card(points[mark.run], mark) for mark in marks]
    confirmed = ["yes" if mark.confirmed else "not yet" for mark in marks]
    _show_cards(report, "drift", cards, {"Confirmed": confirmed})


def _drift_card(point: Point, mark: DriftMark) -> _Card:
    if mark.confirmed:
        return _Card(point, "Drift", [mark.message], mark.reference[-1], "drift")
    lines = [mark.message, "No later run has confirmed it yet."]
    return _Card(point, "Drift, unconfirmed", lines, mark.reference[-1])


def _show_missed_nights(report: TrendReport) -> None:
    if report.missed:
        st.subheader("Nights without a run", anchor=False)
        cards = [_Card(night, "Not run", [night.reason], None) for night in report.missed]
        _show_cards(report, "missed-nights", cards, {})


def show_version_changes(report: TrendReport) -> None:
    cards, previous = [], dict[str, str]()
    for point in report.trend.points:
        kinds = {"benchmark": point.benchmark_changes, "model": point.model_changes}
        if changed := {kind: ", ".join(each) for kind, each in kinds.items() if each}:
            lines = [f"{kind.capitalize()}: {edits}." for kind, edits in changed.items()]
            lines += _attribution(point) if report.series.is_score else ()
            headline = f"New {' and '.join(changed)}"
            cards.append(_Card(point, headline, lines, previous.get(point.model)))
        if point.status == "complete" and point.scored:
            previous[point.model] = point.run
    if cards:
        st.subheader("Version changes", anchor=False)
        _show_cards(report, "version-changes", cards, {})


def _attribution(point: Point) -> Iterator[str]:
    """Say how much of the raw score's change at a run is the model's, if that can be told."""
    if point.line_break:
        yield (
            f"The line breaks here: {point.line_break}. A change in the model cannot be told from "
            "the benchmark's."
        )
    elif point.split and point.benchmark_changes:
        yield f"The raw score's change at this run: {point.split}."


def _show_cards(
    report: TrendReport,
    name: str,
    cards: Sequence[_Card],
    figures: dict[str, Sequence[object]],
) -> None:
    """Show cards, which are given oldest first, and their download with the columns `figures`."""
    show_template(
        "trend_cards",
        kind=name,
        cards=cards[::-1],
        shown=_SHOWN,
        measure=_measure_to_compare(report.series),
    )
    rows = pd.DataFrame(
        {
            "Time (UTC)": [card.time for card in cards],
            "Model": [card.about.model for card in cards],
            "Series": report.title,
            **figures,
            "Details": [" ".join([*card.lines, *map(str, card.bisections)]) for card in cards],
            "Run before": [card.before for card in cards],
            "Run": [card.run for card in cards],
        }
    )
    show_download_button(rows[::-1], name)


def _measure_to_compare(series: Series) -> dict[str, str]:
    """Return the parameter that opens a comparison at this series, if it has one like it."""
    if series.measure and can_be_gated(series.measure):
        per_answer = {COST_PER_ANSWER: "cost", "latency": "latency_p50"}
        return {"measure": per_answer.get(series.measure, series.measure)}
    return {"measure": series.metric} if series.metric else {}
