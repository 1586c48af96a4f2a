"""Words the overview's row for each benchmark and model.

Each colour comes with a sign and a word, so that nothing is shown by colour alone.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import pandas as pd

from benchledger.dashboards.navigation import in_words
from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Comparison
from benchledger.domain.errors import excerpt, format_count, format_list
from benchledger.domain.hashing import short
from benchledger.domain.markup import Page, page_url
from benchledger.domain.measures import dollars
from benchledger.domain.ranges import format_range
from benchledger.domain.runs import Run
from benchledger.queries.nights import Ending
from benchledger.queries.standings import PairStatus, Quality, State
from benchledger.services.bisection_history import BisectionRecord
from benchledger.services.overview import ProjectState
from benchledger.services.run_notes import metric_error_notes

Tone = Literal["bad", "doubt", "good", "plain"]

_STATES: dict[State, tuple[str, str, Tone]] = {
    "regression": ("✕", "Regression", "bad"),
    "failed_audit": ("✕", "Failed audit", "bad"),
    "died": ("✕", "Died", "bad"),
    "not_run": ("✕", "Not run", "bad"),
    "stopped": ("!", "Stopped", "doubt"),
    "errors": ("!", "Too many errors", "doubt"),
    "inconclusive": ("?", "Inconclusive", "doubt"),
    "outdated": ("?", "Old verdict", "doubt"),
    "stale": ("!", "Overdue", "doubt"),
    "overridden": ("!", "Overridden", "doubt"),
    "running": ("…", "Running", "plain"),
    "waiting": ("…", "Waiting", "plain"),
    "never_run": ("–", "Never run", "plain"),
    "pass": ("✓", "Pass", "good"),
    "ungated": ("–", "Not gated", "plain"),
    "baseline": ("★", "Baseline", "plain"),
}
"""The sign, the words and the tone of each state."""

_TALLIED: dict[State, str] = {
    "regression": "regressed",
    "failed_audit": "with a failed audit",
    "errors": "with too many errors",
    "outdated": "with an old verdict",
    "pass": "passed",
    "baseline": "promoted",
}
_QUALITY: dict[Quality | None, str] = {
    "fail": "Audit failed",
    "warn": "Audit warns",
    "pass": "Audit passed",
    None: "Not audited",
}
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
_MOST_UNFOLDED = 30
_SKIPPED = "It is not checked"
"""How the message begins of a check that only points to another one."""


class Link(NamedTuple):
    text: str
    url: str


class Note(NamedTuple):
    """A remark under a row, which may end in a command to copy or in a link."""

    text: str
    command: str | None = None
    link: Link | None = None
    tone: Tone = "plain"


class Row(NamedTuple):
    standing: PairStatus
    state: str
    tone: Tone
    url: str | None
    """Opens the view of the run that the row describes."""
    score: str | None
    errors: Link | None
    change: str | None
    change_interval: str | None
    outline: str | None
    """The recent scores, as the corners of a CSS polygon."""
    facts: list[str]
    notes: list[Note]


def make_rows(state: ProjectState, now: datetime) -> list[Row]:
    return [_make_row(each, state, now) for each in state.overview.standings]


def fold_rows(rows: Sequence[Row]) -> tuple[list[Row], dict[str, list[Row]]]:
    """Return the rows to list, and those to fold away, by the title of their fold.

    In a large project, rows that need no attention are folded by benchmark.
    """
    active = [row for row in rows if not row.standing.is_retired]
    listed, quiet = [], defaultdict(list)
    for row in active:
        is_quiet = row.standing.is_settled or row.standing.state == "waiting"
        has_remarks = row.notes or row.errors
        if len(active) > _MOST_UNFOLDED and is_quiet and not has_remarks:
            quiet[row.standing.benchmark].append(row)
        else:
            listed.append(row)
    folds = {
        f"{name}: {tally(row.standing for row in quiet[name])}": quiet[name]
        for name in sorted(quiet)
    }
    if retired := [row for row in rows if row.standing.is_retired]:
        folds[f"No longer in benchledger.yaml, and not counted: {len(retired):,}"] = retired
    return listed, folds


def tally(standings: Iterable[PairStatus]) -> str:
    """Count the states, worst first, as in "2 not run, 1 passed"."""
    counts = Counter(each.state for each in standings)
    return ", ".join(
        f"{counts[state]:,} {_TALLIED.get(state, words.lower())}"
        for state, (_, words, _) in _STATES.items()
        if state in counts
    )


def as_table(rows: Sequence[Row]) -> pd.DataFrame:
    """Return the rows' figures as numbers, and their notes as text."""
    return pd.DataFrame(map(_cells, rows))


def audit_url(audit: Audit) -> str:
    return _url("benchmark", benchmark=audit.benchmark, version=short(audit.benchmark_version))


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


def _make_row(standing: PairStatus, state: ProjectState, now: datetime) -> Row:
    sign, words, tone = _STATES[standing.state]
    if standing.is_retired:
        tone = "plain"
    elif standing.state == "ungated" and not standing.is_settled:
        sign, tone = "?", "doubt"
    run, gate = standing.latest, standing.gate
    notes = [
        *_on_state(standing, state.overview.messages),
        *(_on_verdict(gate, state.causes.get(gate.candidate)) if gate else ()),
        *_on_drift(standing),
        *_on_earlier_runs(standing, now),
    ]
    change = gate.delta if gate else None
    return Row(
        standing,
        state=f"{sign} {words}",
        tone=tone,
        url=_view_url(gate) if gate else _url("run", run=run.run) if run else None,
        score=_format_score(run) if run else None,
        errors=_errors_link(run) if run and run.errors else None,
        change=None if change is None else f"{100 * change:+.1f} points",
        change_interval=_format_change_interval(gate),
        outline=_outline(standing.scores),
        facts=list(_facts(standing, run, now)) if run else [],
        notes=notes,
    )


def _url(page: Page, **parameters: str) -> str:
    return page_url(".", page, **parameters)


def _view_url(c: Comparison) -> str:
    if c.baseline:
        return _url("compare", baseline=c.baseline, candidate=c.candidate)
    return _url("run", run=c.candidate)


def _format_score(run: Run) -> str:
    if run.score is None:
        return "no score"
    return f"{run.score:.1%}" + " so far" * (run.status != "complete")


def _errors_link(run: Run) -> Link:
    text = f"{format_count(run.errors, 'error')} in {run.scored + run.errors + run.pending:,}"
    return Link(text, _url("run", run=run.run, outcome="error"))


def _format_change_interval(c: Comparison | None) -> str | None:
    return " to ".join(f"{100 * end:+.1f}" for end in c.interval) if c and c.interval else None


def _outline(scores: Sequence[float]) -> str | None:
    if len(scores) < 2:
        return None
    step = 100 / len(scores)
    corners = (
        f"{step * edge:.3g}% {100 - 100 * score:.3g}%"
        for n, score in enumerate(scores)
        for edge in (n, n + 1)
    )
    return ",".join(["0 100%", *corners, "100% 100%"])


def _facts(standing: PairStatus, run: Run, now: datetime) -> Iterator[str]:
    yield format_time(run.time, now)
    if run.sampled:
        yield f"Sample of {format_count(run.items, 'item')}"
    if run.partial:
        yield "Cut by --limit"
    if run.derived_from:
        yield "Rescored"
    if standing.audit or not run.sampled:
        yield _QUALITY[standing.quality]
    if standing.spend_usd:
        yield f"{dollars(standing.spend_usd)} spent"


def _on_state(standing: PairStatus, messages: Mapping[str, str]) -> Iterator[Note]:
    """Say why the row is in its state, and what to do about it."""
    run, night, state = standing.latest, standing.night, standing.state
    if standing.audit and not standing.audit.passed:
        failed = format_list(c.name for c in standing.audit.checks if c.status == "fail")
        link = Link("See the audit", audit_url(standing.audit))
        yield Note(f"The benchmark failed its audit: {failed}.", link=link)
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
        link = Link("See the run", _url("run", run=run.run))
        yield Note(f"Further scorers failed: {format_list(failures)}.", link=link, tone="doubt")


def _on_verdict(c: Comparison, cause: BisectionRecord | None) -> Iterator[Note]:
    if c.override:
        reason = excerpt(c.override, _LONGEST_NOTE)
        yield Note(f"The verdict was: {c.verdict}. It was let through: {reason}")
    unmet = sorted((k for k in c.checks if k.status != "held"), key=lambda k: k.status != "failed")
    told = [each for each in unmet if not each.message.startswith(_SKIPPED)][:_MOST_CHECKS]
    for check in told:
        yield Note(f"Check {check.name} {check.status}: {excerpt(check.message, _LONGEST_NOTE)}")
    if rest := [each for each in unmet if each not in told]:
        yield Note(f"Also: {format_list(f'{each.name} {each.status}' for each in rest)}.")
    if judged := c.preference:
        rate = "no win rate" if judged.win_rate is None else f"win rate {judged.win_rate:.1%}"
        if judged.interval:
            rate += f" ({judged.level:.0%} interval {format_range(judged.interval, 'share')})"
        yield Note(f"Judged preference: {judged.verdict}, {rate}; {judged.counts}.")
    if cause:
        link = Link("See the bisection", _view_url(c))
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
    link = Link("See the trend", _url("trends", benchmark=standing.benchmark, model=standing.model))
    confirmed = " A fresh run confirmed it." if is_confirmed else ""
    yield Note(f"Drift: {what}{confirmed}", link=link, tone="doubt")


def _on_earlier_runs(standing: PairStatus, now: datetime) -> Iterator[Note]:
    earlier, c = standing.earlier, standing.unanswered
    if c:
        text = "An earlier run was a regression, and none has passed since."
        yield Note(text, link=Link("See the regression", _view_url(c)), tone="bad")
    if earlier and not (c and c.candidate == earlier.run):
        link = Link("See that run", _url("run", run=earlier.run))
        yield Note(f"Last run: {format_time(earlier.time, now)}.", link=link)


def _cells(row: Row) -> dict[str, Any]:
    standing = row.standing
    run, gate = standing.latest, standing.gate
    notes = ["No longer in benchledger.yaml."] * standing.is_retired
    notes += (" ".join(filter(None, (note.text, note.command))) for note in row.notes)
    return {
        "Verdict": _STATES[standing.state][1],
        "Benchmark": standing.benchmark,
        "Model": standing.model,
        "Run": run and run.run,
        "Sample": format_count(run.items, "item") if run and run.sampled else None,
        "Score": _points(run.score) if run else None,
        "95% interval": format_range(run.interval, "share") if run and run.interval else None,
        "Errors": run and str(run.errors),
        "Change": _points(gate.delta) if gate else None,
        "Its interval": row.change_interval,
        "Recent scores": list(map(_points, standing.scores)) or None,
        "Quality": _QUALITY[standing.quality],
        "Spend": standing.spend_usd,
        "Last run (UTC)": run and run.time,
        "Notes": " ".join(notes),
    }


def _points(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 1)
