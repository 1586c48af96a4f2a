"""The verdict on a candidate: the gate's own where there is one, so that no page contradicts it."""

from typing import Literal

import streamlit as st

from benchledger.dashboards.navigation import link
from benchledger.domain.decisions import Comparison
from benchledger.gating.compare import RecordedVerdict
from benchledger.gating.report import check_values, details, gravest_first

_BANNERS = {
    "regression": (st.error, ":material/trending_down:"),
    "inconclusive": (st.warning, ":material/help:"),
    "pass": (st.success, ":material/check_circle:"),
}
_BADGES: dict[str, Literal["red", "orange", "green"]] = {
    "failed": "red",
    "undecided": "orange",
    "held": "green",
}


def show_verdict(alone: RecordedVerdict, recorded: RecordedVerdict | None) -> RecordedVerdict:
    """Returns the one that was shown."""
    shown = alone
    origin = "These two runs alone, by today's policy. The gate has not recorded this verdict."
    if recorded and alone.comparison.baseline in recorded.comparison.baselines:
        shown, origin = recorded, _origin(recorded, alone.comparison)
    banner, icon = _BANNERS[shown.comparison.verdict]
    banner(f"**{shown.comparison.verdict.title()}.** {origin}", icon=icon)
    if recorded and shown is alone:
        _mention(recorded.comparison)
    _show_figures(shown.comparison)
    _show_checks(shown.comparison)
    if lines := details(*shown):
        st.text("\n".join(lines))
    return shown


def _origin(recorded: RecordedVerdict, alone: Comparison) -> str:
    pool, release = len(recorded.comparison.baselines), len(recorded.decision.comparisons)
    words = "As the gate recorded it"
    if pool > 1:
        words += f", against a pool of {pool} runs"
    if release > 1:
        words += f", as one of {release} candidates that share the chance of a false alarm"
    if alone.verdict != recorded.comparison.verdict:
        words += f". These two runs alone, by today's policy, would give: {alone.verdict}"
    return f"{words}."


def _mention(gated: Comparison) -> None:
    if gated.baseline in (None, gated.candidate):
        st.caption(f"The gate had no other run as a baseline, and recorded: {gated.verdict}.")
    else:
        label = f"Against another baseline, the gate recorded: **{gated.verdict}**"
        link(label, "compare", baseline=gated.baseline or "", candidate=gated.candidate)


def _show_checks(comparison: Comparison) -> None:
    with st.container(gap=None):
        for check in gravest_first(comparison):
            status, name, values, message = st.columns([2, 3, 4, 13])
            status.badge(check.status, color=_BADGES[check.status])
            name.text(check.name)
            values.text(" → ".join(check_values(check)))
            message.text(check.message)


def _show_figures(c: Comparison) -> None:
    if c.delta is None or c.interval is None or c.level is None:
        return
    figures = {
        "Baseline": f"{c.baseline_score:.1%}",
        "Candidate": f"{c.candidate_score:.1%}",
        "Change (points)": f"{100 * c.delta:+.1f}",
        f"{100 * c.level:.4g}% interval": " to ".join(f"{100 * end:+.1f}" for end in c.interval),
        "Shared items": f"{c.shared_items:,}",
    }
    for column, figure in zip(st.columns([2, 2, 2, 3, 2]), figures.items(), strict=True):
        column.metric(*figure, border=True)
