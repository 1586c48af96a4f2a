"""Shows why two runs differ: what bisections found, drift, and the settings that changed."""

import re

import streamlit as st

from benchledger.bisecting.findings import format_confidence
from benchledger.dashboards.answers import show_text
from benchledger.dashboards.changes import show_changes
from benchledger.dashboards.layout import show_figures, show_template
from benchledger.domain.errors import format_count
from benchledger.domain.hashing import short
from benchledger.domain.runs import Run
from benchledger.gating.causes import lost_on_score
from benchledger.gating.compare import setting_changes
from benchledger.gating.report import split_command
from benchledger.gating.review import ComparisonReview
from benchledger.queries.linking import split_change
from benchledger.services.bisection_history import BisectionRecord, read_bisections

_OUTCOMES = {
    "culprit": "A bisection found the culprit",
    "several_steps": "A bisection found that the drop came in several steps",
    "outside": "The cause is outside your commits and prompts",
    "no_drop": "A bisection found no drop between its two ends",
    "undecided": "The bisection is undecided, and names no culprit",
    "running": "A bisection is under way",
    "unfinished": "A bisection was cut short, and has found nothing yet",
}
_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_NO_COMMAND = (
    "No bisection has looked for the cause. One needs commits or edits of the prompt between the "
    "two runs, and a model that it can ask again."
)


def show_causes(review: ComparisonReview) -> None:
    """Show what bisections found, or else the command that starts one."""
    shown = review.shown
    records = read_bisections(review.source, *shown)
    if shown.comparison.verdict == "pass":
        # With another baseline there may be no drop left to explain.
        records = [
            each for each in records if each.ends and _is_like(each.ends[0], review.baseline)
        ]
    is_searchable = lost_on_score(*shown)
    unchanged, commands = shown.messages("nothing_changed"), shown.messages("bisect")
    if not (records or unchanged or is_searchable):
        return
    st.subheader("Cause", anchor=False)
    found = next((each for each in records if each.outcome == "culprit"), None)
    first = found or next(iter(records), None)
    if first:
        _show_bisection(review, first)
    for other in (each for each in records if each is not first):
        with st.expander(
            f"Also, on {other.time:%Y-%m-%d %H:%M} UTC: {_OUTCOMES[other.outcome].lower()}"
        ):
            _show_bisection(review, other)
    if first and first.outcome not in ("undecided", "unfinished", "no_drop"):
        return
    for message in unchanged:
        st.text(message)
    for words, command in map(split_command, commands):
        st.text(words)
        st.code(command, language=None, wrap_lines=True)
    if not (first or unchanged or commands):
        st.caption(_NO_COMMAND)


def _is_like(end: Run, run: Run) -> bool:
    return end.model_version == run.model_version


def _show_bisection(review: ComparisonReview, record: BisectionRecord) -> None:
    st.markdown(f"**{_OUTCOMES[record.outcome]}.**")
    if record.message:
        st.text(record.message)
    elif record.outcome == "unfinished":
        st.text("Its process ended early. Within a day, the same command goes on with its answers.")
    if record.culprit and _COMMIT.fullmatch(record.culprit):
        show_text("To see the commit", f"git show {record.culprit}")
    else:
        show_text("The edit: its new text, or else the text that was removed", record.culprit)
    facts = [
        f"{'By the night' if record.by_night else 'By hand'}, {record.time:%Y-%m-%d %H:%M} UTC"
    ]
    if record.confidence and record.outcome != "undecided":
        facts.append(f"{format_confidence(record.confidence)} confidence")
    facts.append(format_count(record.calls, "call"))
    st.caption(" · ".join(facts))
    if ends := _describe_ends(review, record):
        st.text(ends)
    if record.answers:
        titles = ("Before", "After") if record.outcome != "outside" else ("Then", "Now")
        show_template("compare_bisection", changes=record.answers, titles=titles)


def _describe_ends(review: ComparisonReview, record: BisectionRecord) -> str:
    """Name the runs at a search's ends, unless they are the two that are compared."""
    ends = [run.run for run in record.ends or ()]
    if ends in ([], [review.baseline.original, review.candidate.original]):
        return ""
    good, bad = (
        f"run {run.run}"
        + (f" at {short(run.git_commit)}" if run.git_commit and not run.trial else "")
        for run in record.ends or ()
    )
    return f"It searched from {good} to {bad}, and not between exactly these two."


def show_drift(review: ComparisonReview) -> None:
    """Show drift that no change of the user's explains, and otherwise a line on its test."""
    drift = review.drift
    if drift is None:
        if not review.case.unpaired:
            st.caption("Drift was not tested: too few answers show how much the model varies.")
        return
    if review.has_drifted:
        how = "A fresh run confirmed it" if drift.confirmed else "No fresh run has confirmed it"
        st.subheader("Drift", anchor="drift")
        st.markdown(f"**The results changed under the same model version.** {how}.")
    st.text(drift.message)
    if drift.examples:
        runs = {"baseline": review.baseline.run, "candidate": review.candidate.run}
        show_template("compare_item_links", items=drift.examples, runs=runs)


def show_differences(review: ComparisonReview) -> None:
    st.subheader("What differs", anchor=False)
    runs = review.baseline, review.candidate
    settings = setting_changes(review.source, *runs)
    show_changes(settings)
    if not settings:
        st.caption("The settings are the same.")
    is_one_version = review.baseline.benchmark_version == review.candidate.benchmark_version
    if not is_one_version and (split := split_change(review.source, *runs)):
        model, benchmark = "Due to the model (points)", "Due to the benchmark"
        show_figures(
            {model: f"{100 * split.model:+.1f}", benchmark: f"{100 * split.benchmark:+.1f}"},
            {
                model: "The change in score on the items that both runs share, scored alike.",
                benchmark: "The rest of the change: other items, weights, references or scorer.",
            },
        )
