"""The compare page: whether the candidate is worse, where, why, and on which answers."""

from collections.abc import Sequence
from typing import Literal

import altair as alt
import pandas as pd
import streamlit as st

from benchledger.dashboards.answers import show_answer, show_reference, show_text
from benchledger.dashboards.changes import show_changes
from benchledger.dashboards.ledger import open_snapshot, show_empty_ledger
from benchledger.dashboards.navigation import (
    choose_item,
    choose_run,
    excerpt,
    in_words,
    run_id_from_url,
    show_link,
)
from benchledger.dashboards.tables import show_download_button, show_table
from benchledger.domain.decisions import CategoryChange, Comparison
from benchledger.domain.preferences import JudgedItem
from benchledger.gating.compare import (
    Flip,
    RecordedVerdict,
    SideBySide,
    default_baseline,
    recorded_verdict,
    unrecorded_verdict,
)
from benchledger.gating.report import check_values, checks_worst_first, details
from benchledger.services.gating import compare_runs
from benchledger.services.results import list_runs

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
_ROW_HEIGHT = 26
# The trailing space keeps it distinct from any category's name.
_ALL = "All items "
_FINDINGS = {"Dropped beyond chance": "#d55e00", "No drop shown": "#1f83c4"}
_SCORE = st.column_config.NumberColumn(format="%.2f")
_MOST_ROWS = 14
"""A chart of more categories scrolls, so that the answers stay near."""


def show() -> None:
    with open_snapshot() as (project, source):
        if not (runs := list_runs(source).runs):
            show_empty_ledger()
            return
        left, right = st.columns(2)
        with right:
            candidate = choose_run(source, "candidate", runs, clears=["baseline", "item"])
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
            return
        with left:
            baseline = choose_run(source, "baseline", others, default=usual, clears=["item"])
        sides, policy = compare_runs(project, source, baseline.run, candidate.run)
        recorded = recorded_verdict(source, candidate.run)
        alone = unrecorded_verdict(source, sides, policy)
    shown = show_verdict(alone, recorded)
    left, right = st.columns([3, 2], gap="large")
    if not candidate.is_unscored:
        with left:
            _show_categories(shown, candidate.scored if _is_unpaired(shown) else None)
    with left if candidate.is_unscored else right:
        _show_differences(sides)
    _show_judged(sides.judged_items)
    if _is_unpaired(alone):
        st.subheader("Answers", anchor=False)
        st.caption("Unpaired samples have no lost or gained items. Each run lists its worst first.")
        with st.container(horizontal=True):
            show_link("The baseline's answers →", "run", run=baseline.run)
            show_link("The candidate's answers →", "run", run=candidate.run)
    elif not candidate.is_unscored:
        show_flips(sides, pooled=len(shown.comparison.baselines) > 1)


def _show_judged(pairs: Sequence[JudgedItem]) -> None:
    """Show the pairs that a judge decided, the lost ones first, and the answers of a chosen one."""
    if not pairs:
        return
    lost = sum(each.winner == "baseline" for each in pairs)
    st.subheader(f"{lost:,} lost, {len(pairs) - lost:,} won before the judge", anchor=False)
    pairs = sorted(pairs, key=lambda each: each.winner)
    rows = pd.DataFrame(
        {"Item": each.item, "Winner": each.winner, "Question": excerpt(each.input)}
        for each in pairs
    )
    pair = pairs[show_table(rows, "judged-items", selectable=True) or 0]
    show_text("Question", pair.input)
    left, right = st.columns(2, border=True)
    with left:
        show_text("Baseline's answer (A)", pair.baseline)
    with right:
        show_text("Candidate's answer (B)", pair.candidate)
    show_text("The judge's reason", pair.reason or None)


def _is_unpaired(verdict: RecordedVerdict) -> bool:
    return any(reason.code == "unpaired" for reason in verdict.reasons)


def show_verdict(alone: RecordedVerdict, recorded: RecordedVerdict | None) -> RecordedVerdict:
    """Show a verdict with its figures and checks, and return it.

    It is the gate's `recorded` verdict if the chosen baseline was among those that the gate used.
    Otherwise it is `alone`, the verdict on just these two runs by the current policy.
    """
    shown = alone
    origin = "These two runs alone, by today's policy. The gate has not recorded this verdict."
    if recorded and alone.comparison.baseline in recorded.comparison.baselines:
        shown, origin = recorded, _describe_origin(recorded, alone.comparison)
    banner, icon = _BANNERS[shown.comparison.verdict]
    banner(f"**{shown.comparison.verdict.title()}.** {origin}", icon=icon)
    if recorded and shown is alone:
        _show_other_verdict(recorded.comparison)
    _show_figures(shown.comparison, unpaired=_is_unpaired(shown))
    _show_checks(shown.comparison)
    if lines := details(*shown):
        st.text("\n".join(lines))
    return shown


def _describe_origin(recorded: RecordedVerdict, alone: Comparison) -> str:
    pool, release = len(recorded.comparison.baselines), len(recorded.decision.comparisons)
    words = "As the gate recorded it"
    if pool > 1:
        words += f", against a pool of {pool} runs"
    if release > 1:
        words += f", as one of {release} candidates that share the chance of a false alarm"
    if alone.verdict != recorded.comparison.verdict:
        words += f". These two runs alone, by today's policy, would give: {alone.verdict}"
    return f"{words}."


def _show_other_verdict(gated: Comparison) -> None:
    """Mention the verdict that the gate recorded against another baseline, or against none."""
    if gated.baseline in (None, gated.candidate):
        st.caption(f"The gate had no other run as a baseline, and recorded: {gated.verdict}.")
    else:
        label = f"Against another baseline, the gate recorded: **{gated.verdict}**"
        show_link(label, "compare", baseline=gated.baseline or "", candidate=gated.candidate)


def _show_checks(comparison: Comparison) -> None:
    with st.container(gap=None):
        for check in checks_worst_first(comparison):
            status, name, values, message = st.columns([2, 3, 4, 13])
            status.badge(check.status, color=_BADGES[check.status])
            name.text(check.name)
            values.text(" → ".join(check_values(check)))
            message.text(check.message)


def _show_figures(c: Comparison, *, unpaired: bool) -> None:
    if c.delta is None or c.interval is None or c.level is None:
        return
    figures = {
        "Baseline": f"{c.baseline_score:.1%}",
        "Candidate": f"{c.candidate_score:.1%}",
        "Change (points)": f"{100 * c.delta:+.1f}",
        f"{100 * c.level:.4g}% interval": " to ".join(f"{100 * end:+.1f}" for end in c.interval),
        **({"Samples": "Unpaired"} if unpaired else {"Shared items": f"{c.shared_items:,}"}),
    }
    for column, figure in zip(st.columns([2, 2, 2, 3, 2]), figures.items(), strict=True):
        column.metric(*figure, border=True)


def change_rows(comparison: Comparison, dropped: bool, items: int | None = None) -> pd.DataFrame:
    """Return a row for the change on all items, then one for each category, largest drop first.

    `dropped` says whether the drop on all items is significant. `items` is their number, if they
    are not the shared ones.
    """
    c = comparison
    parts: list[tuple[str, int, bool, Comparison | CategoryChange]] = [
        (_ALL, items or c.shared_items, dropped, c),
        *((each.category, each.items, each.regressed, each) for each in c.categories),
    ]
    rows = []
    for name, count, regressed, each in parts:
        scores = (each.baseline_score, each.candidate_score, each.delta, *(each.interval or ()))
        points = (round(100 * (score or 0), 1) for score in scores)
        rows.append((name, count, *points, each.level, list(_FINDINGS)[not regressed]))
    figures = ["Baseline (%)", "Candidate (%)", "Change", "Low", "High", "Level"]
    return pd.DataFrame(rows, columns=["Category", "Items", *figures, "Finding"])


def change_chart(rows: pd.DataFrame) -> alt.LayerChart | alt.FacetChart:
    title = "Change in score (points)"
    legend = alt.Legend(title=None, orient="top")
    findings = list(_FINDINGS)
    axis = alt.Axis(labelLimit=220, labelOverlap=False, grid=True, titlePadding=12)
    base = alt.Chart(rows).encode(
        y=alt.Y("Category:N", sort=None, title="Category", axis=axis),
        color=alt.Color("Finding:N", legend=legend).scale(
            domain=findings, range=list(_FINDINGS.values())
        ),
        tooltip=list(rows.columns),
    )
    intervals = base.mark_rule(strokeWidth=2).encode(x=alt.X("Low:Q", title=title), x2="High:Q")
    points = base.mark_point(filled=True, size=110, opacity=1).encode(
        x=alt.X("Change:Q", title=title, axis=alt.Axis(format="+~f", tickCount=8)),
        shape=alt.Shape("Finding:N", legend=legend).scale(
            domain=findings, range=["triangle-down", "circle"]
        ),
    )
    zero = alt.Chart().mark_rule(color="#888", strokeDash=[4, 3]).encode(x=alt.datum(0))
    return alt.layer(intervals, points, zero, height=110 + _ROW_HEIGHT * len(rows))


def show_flips(sides: SideBySide, pooled: bool) -> None:
    """Show the items that were lost or gained, and both runs' answers to the chosen one."""
    lost, gained = sides.lost_items, sides.gained_items
    st.subheader(f"{len(lost):,} lost, {len(gained):,} gained", anchor=False)
    if pooled:
        st.caption("Against the chosen run of the pool. Choose another above to see its answers.")
    flips = {flip.item: flip for flip in (*lost, *gained)}
    if not flips:
        st.caption("No shared item's score moved.")
        return
    rows = pd.DataFrame(map(_flip_row, flips.values())).dropna(axis="columns", how="all")
    flip = flips[choose_item(rows, "flipped-items", {"Baseline": _SCORE, "Candidate": _SCORE})]
    question, reference = st.columns([2, 1])
    with question:
        show_text("Question", flip.candidate.input)
    with reference:
        show_reference(flip.candidate.target)
    for column, title, run, answer, score in zip(
        st.columns(2, border=True),
        ("Baseline", "Candidate"),
        (sides.baseline or "", sides.candidate),
        (flip.baseline, flip.candidate),
        (flip.baseline_score, flip.candidate_score),
        strict=True,
    ):
        with column:
            st.markdown(f"**{title}'s answer**")
            if answer.score not in (None, score):
                st.caption(f"Over its repeats, by today's reference, the item scores {score:.2g}.")
            show_answer(answer)
            show_link("Whole prompt and history →", "run", run=run, item=answer.item)


def _flip_row(flip: Flip) -> dict[str, object]:
    return {
        "Item": flip.item,
        "Change": "▼ lost" if flip.candidate_score < flip.baseline_score else "▲ gained",
        "Category": flip.candidate.category,
        "Baseline": flip.baseline_score,
        "Candidate": flip.candidate_score,
        "Failure mode": in_words(flip.candidate.failure_mode or "") or None,
        "Question": excerpt(flip.candidate.input),
    }


def _show_categories(verdict: RecordedVerdict, items: int | None) -> None:
    st.subheader("Change by category", anchor=False)
    if verdict.comparison.interval is None:
        st.caption("These runs have no scored item in common, so there is no change to measure.")
        return
    dropped = any(reason.code == "significant_drop" for reason in verdict.reasons)
    rows = change_rows(verdict.comparison, dropped, items)
    with st.container(height=480 if len(rows) > _MOST_ROWS else "content", border=False):
        st.altair_chart(change_chart(rows), width="stretch")
    show_download_button(rows, "change-by-category")


def _show_differences(sides: SideBySide) -> None:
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
        counts = [(in_words(mode), *n) for mode, n in sides.failure_modes.items()]
        rows = pd.DataFrame(counts, columns=["Failure mode", "Baseline", "Candidate"])
        show_table(rows, "failure-modes")
