"""Words the overview's row for each benchmark and model.

Each colour comes with a sign and a word, so that nothing is shown by colour alone.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import pandas as pd

from benchledger.dashboards.overview_notes import (
    Note,
    RowLink,
    Tone,
    format_time,
    make_notes,
    view_url,
)
from benchledger.domain.decisions import Comparison
from benchledger.domain.errors import format_count
from benchledger.domain.markup import page_url
from benchledger.domain.measures import dollars
from benchledger.domain.ranges import format_range, format_step
from benchledger.domain.runs import Run
from benchledger.queries.standings import PairStatus, Quality, State
from benchledger.services.overview import ProjectState

_STATES: dict[State, tuple[str, str, Tone]] = {
    "regression": ("✕", "Regression", "bad"),
    "failed_audit": ("✕", "Failed audit", "bad"),
    "died": ("✕", "Died", "bad"),
    "not_run": ("✕", "Not run", "bad"),
    "stopped": ("✕", "Stopped", "bad"),
    "errors": ("✕", "Too many errors", "bad"),
    "inconclusive": ("?", "Inconclusive", "doubt"),
    "outdated": ("?", "Old verdict", "doubt"),
    "stale": ("!", "Overdue", "doubt"),
    "never_run": ("!", "Never run", "doubt"),
    "overridden": ("!", "Overridden", "doubt"),
    "running": ("…", "Running", "plain"),
    "waiting": ("…", "Waiting", "plain"),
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
    "outdated": "Audit out of date",
    "warn": "Audit warns",
    "unmeasured": "Audit incomplete",
    "pass": "Audit passed",
    None: "Not audited",
}
_MOST_UNFOLDED = 30


class Row(NamedTuple):
    standing: PairStatus
    state: str
    tone: Tone
    url: str | None
    """Opens the view of the run that the row describes."""
    score: str | None
    errors: RowLink | None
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


def _make_row(standing: PairStatus, state: ProjectState, now: datetime) -> Row:
    sign, words, tone = _STATES[standing.state]
    if standing.is_retired:
        tone = "plain"
    elif standing.state == "ungated" and not standing.is_settled:
        sign, tone = "?", "doubt"
    run, gate = standing.latest, standing.gate
    change = gate.delta if gate else None
    return Row(
        standing,
        state=f"{sign} {words}",
        tone=tone,
        url=view_url(gate) if gate else page_url(".", "run", run=run.run) if run else None,
        score=_format_score(run) if run else None,
        errors=_errors_link(run) if run and run.errors else None,
        change=None if change is None else format_step(change, "share"),
        change_interval=_format_change_interval(gate),
        outline=_outline(standing.scores),
        facts=list(_facts(standing, run, now)) if run else [],
        notes=make_notes(standing, state, now),
    )


def _format_score(run: Run) -> str:
    if run.score is None:
        return "no score"
    return f"{run.score:.1%}" + " so far" * (run.status != "complete")


def _errors_link(run: Run) -> RowLink:
    text = f"{format_count(run.errors, 'error')} in {run.scored + run.errors + run.pending:,}"
    return RowLink(text, page_url(".", "run", run=run.run, outcome="error"))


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
    if standing.last_audit or not run.sampled:
        yield _QUALITY[standing.quality]
    if standing.spend_usd:
        yield f"{dollars(standing.spend_usd)} spent"


def _cells(row: Row) -> dict[str, Any]:
    standing = row.standing
    run, gate = standing.latest, standing.gate
    notes = ["No longer in benchledger.yaml."] * standing.is_retired
    notes += (" ".join(filter(None, (note.text, note.command))) for note in row.notes)
    return {
        "Verdict": _STATES[standing.state][1],
        "Benchmark": standing.benchmark,
        "Model": standing.model,
        "Sample": format_count(run.items, "item") if run and run.sampled else None,
        "Score": _points(run.score) if run else None,
        "95% interval": format_range(run.interval, "share") if run and run.interval else None,
        "Change": _points(gate.delta) if gate else None,
        "Its interval": row.change_interval,
        "Recent scores": list(map(_points, standing.scores)) or None,
        "Quality": _QUALITY[standing.quality],
        "Spend": standing.spend_usd,
        "Last run (UTC)": run and run.time,
        "Unfinished": "died" if standing.state == "died" else _unfinished(run),
        "Errors": run and str(run.errors),
        "Run": run and run.run,
        "Notes": " ".join(notes),
    }


def _unfinished(run: Run | None) -> str | None:
    return run.status if run and run.status != "complete" else None


def _points(share: float | None) -> float | None:
    return None if share is None else round(100 * share, 1)
