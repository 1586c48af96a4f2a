"""Words the remarks under an overview's row: why it is in its state, and what to do about that."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from benchledger.dashboards.navigation import in_words
from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Comparison
from benchledger.domain.errors import excerpt, format_count, format_list
from benchledger.domain.hashing import short
from benchledger.domain.markup import page_url
from benchledger.domain.ranges import format_level, format_range
from benchledger.domain.runs import Run
from benchledger.gating.report import checks_worst_first
from benchledger.queries.nights import Ending
from benchledger.queries.standings import PairStatus
from benchledger.services.bisection_history import BisectionRecord
from benchledger.services.overview import ProjectState
from benchledger.services.run_notes import metric_error_notes

Tone = Literal["bad", "doubt", "good", "plain"]

_WHY_NOT_RUN: dict[Ending, str] = {
    "died": "The night did not get to it before its process ended.",
    "interrupted": "The night was interrupted before it got to it.",
    "cut_short": "The night failed before it got to it.",
    "could_not_start": "The night could not start.",
    "ended": "The night ended without it.",
}
_SEARCHES = {
    "several_steps": "The bisection found several steps.",
    "outside": "The bisection found that no commit or edit is to blame.",
    "no_drop": "The bisection could not repeat the drop.",
    "undecided": "The bisection was undecided.",
    "running": "A bisection is running.",
    "unfinished": "A bisection was left unfinished.",
}
_LONGEST_NOTE = 200
_MOST_CHECKS = 3


class RowLink(NamedTuple):
    text: str
    url: str


class Note(NamedTuple):
    """A remark under a row, which may end in a command to copy or in a link."""

    text: str
    command: str | None = None
    link: RowLink | None = None
    tone: Tone = "plain"


def make_notes(standing: PairStatus, state: ProjectState, now: datetime) -> list[Note]:
    gate = standing.gate
    return [
        *_on_state(standing, state.overview.messages),
        *(_on_checks(gate, standing) if gate else ()),
        *(_on_verdict(gate, state.causes.get(gate.candidate)) if gate else ()),
        *_on_drift(standing),
        *_on_earlier_runs(standing, now),
    ]


def view_url(c: Comparison) -> str:
    if c.baseline:
        return page_url(".", "compare", baseline=c.baseline, candidate=c.candidate)
    return page_url(".", "run", run=c.candidate)


def audit_link(audit: Audit) -> RowLink:
    version = short(audit.benchmark_version)
    return RowLink(
        "See the audit", page_url(".", "benchmark", benchmark=audit.benchmark, version=version)
    )


def format_time(time: datetime, now: datetime) -> str:
    """Format a time in UTC with its age, which needs no time zone to be understood."""
    minutes = max(int((now - time).total_seconds() // 60), 0)
    count, unit = (
        (minutes // 1440, "day")
        if minutes >= 2880
        else (minutes // 60, "hour")
        if minutes >= 60
        else (minutes, "minute")
    )
    age = f"{format_count(count, unit)} ago" if count else "just now"
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC, {age}"


def _on_state(standing: PairStatus, messages: Mapping[str, str]) -> Iterator[Note]:
    """Say why the row is in its state, and what to do about it."""
    run, night, state = standing.latest, standing.night, standing.state
    if standing.last_audit and not (audit := standing.last_audit.audit).passed:
        failed = format_list(c.name for c in audit.checks if c.status == "fail")
        yield Note(f"The benchmark failed its audit: {failed}.", link=audit_link(audit))
    if run:
        yield from _on_run(standing, run)
    elif state == "never_run":
        yield Note("It is in benchledger.yaml. To run it:", "benchledger nightly")
    elif night and state == "not_run":
        pair = standing.benchmark, standing.model
        own = [messages[each.message] for each in night.problems if pair in each.pairs]
        yield from (Note(excerpt(message, _LONGEST_NOTE)) for message in own)
        if not (own or (standing.quality == "fail" and night.ending == "ended")):
            unknown = " The release that ran it did not record why." * bool(night.untold)
            yield Note(_WHY_NOT_RUN[night.ending] + unknown)


def _on_run(standing: PairStatus, run: Run) -> Iterator[Note]:
    state, verdict, resume = standing.state, standing.verdict, f"benchledger resume {run.run}"
    total = run.scored + run.errors + run.pending
    progress = f"{total - run.pending:,} of {format_count(total, 'result')}"
    if state == "running":
        yield Note(f"It has {progress} so far.")
    elif state == "died":
        yield Note(f"Its process died after {progress}. To go on:", resume)
    elif run.status == "stopped":
        stopped = f"It stopped after {progress} ({in_words(run.stop_reason or '')})."
        yield Note(stopped) if state == "regression" else Note(f"{stopped} To go on:", resume)
    elif state == "errors" and (run.imported or run.derived_from):
        yield Note("The score leaves the errors out.")
    elif state == "errors":
        yield Note("The score leaves the errors out. To try them again:", resume)
    elif state == "stale":
        passed = "This run passed, but a" if standing.gate else "A"
        yield Note(f"{passed} later night was due, and has not run this pair.")
    elif state == "outdated" and verdict:
        said = f"On {verdict.time:%Y-%m-%d} the verdict was: {verdict.state}."
        yield Note(f"{said} {verdict.outdated[0]} For a new one:", f"benchledger gate {run.run}")
    elif state == "ungated" and standing.night and standing.night.ending == "going":
        yield Note("The night gates its runs once all have ended.")
    elif state == "ungated" and standing.has_baseline:
        yield Note("It has a baseline. For a verdict:", f"benchledger gate {run.run}")
    if failures := metric_error_notes(run):
        link = RowLink("See the run", page_url(".", "run", run=run.run))
        yield Note(f"Further scorers failed: {format_list(failures)}.", link=link, tone="doubt")


def _on_checks(c: Comparison, standing: PairStatus) -> Iterator[Note]:
    """Give the first finding of the worst checks that did not hold, and name the others."""
    if standing.state in ("stopped", "errors"):  # The note on the run has given the cause.
        return
    unmet = [each for each in checks_worst_first(c) if each.status != "held"]
    told = [each for each in unmet if not each.is_skipped][:_MOST_CHECKS]
    for check in told:
        first, *others = check.message.split("\n")
        more = f" And {format_count(len(others), 'more finding')}." if others else ""
        yield Note(f"Check {check.name} {check.status}: {excerpt(first, _LONGEST_NOTE)}{more}")
    if rest := [each for each in unmet if each not in told]:
        yield Note(f"Also: {format_list(f'{each.name} {each.status}' for each in rest)}.")


def _on_verdict(c: Comparison, cause: BisectionRecord | None) -> Iterator[Note]:
    if c.override:
        reason = excerpt(c.override, _LONGEST_NOTE)
        yield Note(f"The verdict was: {c.verdict}. It was let through: {reason}")
    if judged := c.preference:
        rate = "no win rate" if judged.win_rate is None else f"win rate {judged.win_rate:.1%}"
        if judged.interval:
            rate += (
                f" ({format_level(judged.level)} interval {format_range(judged.interval, 'share')})"
            )
        yield Note(f"Judged preference: {judged.verdict}, {rate}; {judged.counts}.")
    if cause:
        link = RowLink("See the bisection", view_url(c))
        if cause.outcome == "culprit":
            yield Note("The bisection's culprit:", excerpt(cause.culprit, 80), link)
        else:
            yield Note(_SEARCHES[cause.outcome], link=link)


def _on_drift(standing: PairStatus) -> Iterator[Note]:
    found, seen = standing.gate and standing.gate.drift, standing.drift
    if not standing.has_drifted:
        if found and found.changed:
            count = f"{found.disagreeing:,} of {found.items:,} items"
            yield Note(f"Drift, after a change of the model's version or address: {count} differ.")
        return
    if found and found.changed:
        what = f"{found.disagreeing:,} of {found.items:,} items differ from earlier runs"
        what += f", where {found.usual:.0f} would be usual."
        is_confirmed = found.confirmed
    else:
        what = "its answers differ from those of earlier nights."
        is_confirmed = bool(seen and seen.confirmation)
    link = RowLink(
        "See the trend", page_url(".", "trends", benchmark=standing.benchmark, model=standing.model)
    )
    confirmed = " A fresh run confirmed it." if is_confirmed else ""
    yield Note(f"Drift: {what}{confirmed}", link=link, tone="doubt")


def _on_earlier_runs(standing: PairStatus, now: datetime) -> Iterator[Note]:
    earlier, c = standing.earlier, standing.unanswered
    if c:
        text = "An earlier run was a regression, and none has passed since."
        yield Note(text, link=RowLink("See the regression", view_url(c)), tone="bad")
    if earlier and not (c and c.candidate == earlier.run):
        link = RowLink("See that run", page_url(".", "run", run=earlier.run))
        yield Note(f"Last run: {format_time(earlier.time, now)}.", link=link)
