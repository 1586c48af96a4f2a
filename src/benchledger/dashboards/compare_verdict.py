"""Shows a comparison's verdict: where it comes from, its two runs, and each of its checks."""

from typing import NamedTuple

import streamlit as st

from benchledger.dashboards.layout import show_template
from benchledger.dashboards.navigation import in_words, show_link
from benchledger.domain.decisions import Comparison, GateCheck
from benchledger.domain.errors import format_count, format_list
from benchledger.domain.ranges import format_level
from benchledger.domain.runs import CONFIRMS, Run
from benchledger.gating import report
from benchledger.gating.figures import FIGURE_LEVEL
from benchledger.gating.hypotheses import check_level, checked_category
from benchledger.gating.review import CandidateDecision, ComparisonReview
from benchledger.queries.liveness import has_died
from benchledger.queries.verdicts import DatedVerdict
from benchledger.services.run_notes import metric_error_notes

_BANNERS = {
    "regression": (st.error, ":material/trending_down:"),
    "inconclusive": (st.warning, ":material/help:"),
    "overridden": (st.warning, ":material/gavel:"),
    "pass": (st.success, ":material/check_circle:"),
}
_MOST_OTHER_VERDICTS = 3
_SHOWN_ELSEWHERE = ("bisect", "nothing_changed", "drift", "drift_not_confirmed", "confusions_grew")
_VALUES = {
    "coverage": "of the items",
    "must_pass": "of its items pass",
    "drift": "of the items disagree: usually, and in this run",
    "preference": "win rate: an even one, and the candidate's",
}


def show_verdict(review: ComparisonReview) -> None:
    """Show the verdict that applies today, and then any other that the gate has recorded."""
    c = review.shown.comparison
    banner, icon = _BANNERS["overridden" if c.override else c.verdict]
    title = c.verdict.title() + ", overridden" * bool(c.override)
    banner(f"**{title}.** {_describe_origin(review)}", icon=icon)
    if review.has_drifted:  # It need not fail a check, and an alert of it leads here too.
        st.markdown(":orange-badge[:material/swap_horiz: Drift] [The results changed ↓](#drift)")
    if c.override:
        st.text(f"{review.overrider or 'Someone'} let it through: {c.override}")
    for message in review.shown.messages("confirmed", "not_confirmed", "unconfirmed"):
        st.text(message)
    if c.confirmation:
        runs = {"baseline": review.baseline.run, "candidate": c.confirmation}
        show_link("Compare the fresh run →", "compare", **runs)
    others = [each for each in review.history if each is not review.standing]
    for each in others[:_MOST_OTHER_VERDICTS]:
        if each.outdated:
            _show_old_verdict(review, each)
        else:
            _show_other_verdict(each)
    if older := others[_MOST_OTHER_VERDICTS:]:
        st.caption(f"Not shown: {format_count(len(older), 'older decision')} on this run.")


def _describe_origin(review: ComparisonReview) -> str:
    if review.standing is None:
        words = "These two runs as they are now, by today's policy."
        return f"{words} The gate has not recorded this verdict."
    decision, c = review.shown
    words = f"As the gate recorded it on {_date(review.standing)}"
    if len(c.baselines) > 1:
        words += f", against a pool of {len(c.baselines)} runs"
    if (release := len(decision.comparisons)) > 1:
        words += f", as one of {release} candidates that share the chance of a false alarm"
    if review.other_rules:
        words += f". Today's policy differs in {format_list(f'`{n}`' for n in review.other_rules)}"
    if review.alone.verdict != c.verdict:
        words += f". These two runs alone, by today's policy, would give: {review.alone.verdict}"
    return f"{words}."


def _date(verdict: DatedVerdict) -> str:
    return f"{verdict.time:%Y-%m-%d %H:%M} UTC"


def _show_old_verdict(review: ComparisonReview, old: DatedVerdict) -> None:
    c = old.comparison
    word = c.verdict + ", overridden" * bool(c.override)
    against = " against another baseline" * (review.baseline.run not in c.baselines)
    against = against if c.baselines else " without a baseline"
    label = f"Old decision of {_date(old)}{against}: **{word}**. {' '.join(old.outdated)}"
    with st.expander(label, icon=":material/history:"):
        recorded = review.recorded(old)
        st.text(report.headline(c, recorded.decision.reasons))
        _show_check_list(c)
        st.text("\n".join(report.details(*recorded)))


def _show_other_verdict(gated: DatedVerdict) -> None:
    """Mention the verdict that stands against another baseline, or against none."""
    c = gated.comparison
    if c.baseline is None or c.baseline == c.candidate:
        st.caption(
            f"On {_date(gated)} the gate had no other run as a baseline, and recorded: "
            f"{gated.state}."
        )
    else:
        st.caption(f"On {_date(gated)} the gate decided against another baseline.")
        label = f"Open that decision: **{gated.state}** →"
        show_link(label, "compare", baseline=c.baseline, candidate=c.candidate)


class _Side(NamedTuple):
    title: str
    run: Run
    trouble: str | None
    """Why the run lacks results, if it does."""


def show_runs(review: ComparisonReview) -> None:
    """Show each run's own score with its errors, and whatever kept it from ending."""
    runs = {"Baseline": review.baseline, "Candidate": review.candidate}
    sides = [_Side(title, run, _trouble(review, run)) for title, run in runs.items()]
    show_template(
        "compare_runs",
        metric_errors=metric_error_notes,
        sides=sides,
        newest=review.newest,
        count=format_count,
        confirms=CONFIRMS,
    )


def _trouble(review: ComparisonReview, run: Run) -> str | None:
    to_come = f"with {format_count(run.pending, 'answer')} to come"
    resume = f" To go on: benchledger resume {run.run}" * (not run.imported)
    if has_died(review.source, run):
        return f"Its process died, {to_come}.{resume}"
    if run.status == "stopped":
        return f"Stopped ({in_words(run.stop_reason or '')}), {to_come}.{resume}"
    return f"Still running, {to_come}." if run.status == "running" else None


def show_checks(review: ComparisonReview) -> None:
    st.subheader("Checks", anchor=False)
    c = review.shown.comparison
    if not c.checks:
        st.caption("An earlier release recorded no checks. These are today's, on the two runs.")
    _show_check_list(c if c.checks else review.alone)
    if notes := _notes(review.shown):
        show_template("compare_notes", notes=notes)


def _notes(shown: CandidateDecision) -> list[str]:
    """Return the report's lines that no other part of the page has."""
    said = (*_SHOWN_ELSEWHERE, "confirmed", "not_confirmed", "unconfirmed")
    reasons = tuple(each for each in shown.decision.reasons if each.code not in said)
    rest = shown.comparison.model_copy(update={"preference": None, "override": None})
    return report.details(shown.decision.model_copy(update={"reasons": reasons}), rest)


def _show_check_list(c: Comparison) -> None:
    rows = [
        (check, _describe_values(c, check), _describe_interval(c, check))
        for check in report.checks_worst_first(c)
    ]
    show_template("compare_checks", rows=rows)


def _describe_values(c: Comparison, check: GateCheck) -> str:
    if check.baseline is None and check.candidate is None:
        return ""
    category = checked_category(c, check)
    meaning = f'in "{category.category}"' if category else _VALUES.get(check.name, "")
    return f"{' → '.join(report.check_values(check))} {meaning}".strip()


def _describe_interval(c: Comparison, check: GateCheck) -> str:
    """Give a check's change. One that is of a limit alone borrows its figure's interval."""
    if check.baseline is None or check.candidate is None:
        return ""
    interval, level = check.interval, check_level(c, check)
    if interval is None:
        own = check.name.removeprefix("metrics."), check.baseline, check.candidate
        figures = (f for f in c.figures if (f.name, f.baseline, f.candidate) == own)
        interval, level = next((each.interval for each in figures), None), FIGURE_LEVEL
    if interval is None:
        return ""
    unit = report.check_unit(check)
    change = report.format_change(check.candidate - check.baseline, unit)
    name = f"{format_level(level)} interval" if level else "interval"
    ends = report.format_change_interval(interval, unit)
    return f"{change}{' points' * (unit == 'share')} ({name} {ends})"
