"""Reads what bisections, by a night or by hand, have found of one run's drop."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import islice, takewhile
from typing import Literal, NamedTuple

from benchledger.bisecting.answers import read_answer_changes
from benchledger.domain.bisections import (
    BISECTION_TAG,
    AnswerChange,
    BisectionEnded,
    BisectionEndsChosen,
    BisectionOutcome,
    BisectionStarted,
    ProbeScored,
)
from benchledger.domain.decisions import Comparison, Decision
from benchledger.domain.nights import NightBisection, RegressionBisected, pair_subject
from benchledger.domain.runs import Run
from benchledger.queries.answers import REDACTED
from benchledger.storage.event_index import StoredEvent, read_indexed_events
from benchledger.storage.leases import live_holder
from benchledger.storage.runs import find_run, list_runs, run_starts
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import read_entries
from benchledger.tracking.alerts.regressions import has_stood_since

_MOST_FINDINGS = 5
_MOST_EARLIER = 3
"""So many of the last runs that were bisected are tested for having the same regression."""


class BisectionRecord(NamedTuple):
    """One search as the ledger has it, or a night's reason for making none."""

    time: datetime
    outcome: BisectionOutcome | Literal["running", "unfinished"]
    """An `unfinished` search lost its process before it could say anything."""
    message: str | None = None
    culprit: str | None = None
    confidence: float | None = None
    calls: int = 0
    can_go_on: bool = False
    """Whether more answers could settle it."""
    answers: Sequence[AnswerChange] = ()
    ends: tuple[Run, Run] | None = None
    """The last run at the good end and at the bad end, once the search has chosen them."""
    by_night: bool = False


class _NightFinding(NamedTuple):
    time: datetime
    run: str
    found: NightBisection


def read_bisections(source: Reader, decision: Decision, c: Comparison) -> list[BisectionRecord]:
    """Return the last few searches for the cause of a candidate's drop, newest first.

    A search counts if it had the candidate at its bad end, or began while that was the model's last
    run. So does one of an earlier run, if the same regression has stood since.
    """
    nights, starts = _night_findings(source, c), _last_starts(source, c)
    if not (nights or starts):
        return []
    candidate = find_run(source, c.candidate)
    series = _series(source, candidate)
    by_night = {each.found.bisection: each.run for each in nights}
    about = {
        bisection: by_night.get(bisection) or _last_before(series, start.seq)
        for bisection, start in starts.items()
    }
    alike = {candidate.run, candidate.original}
    if c.verdict == "regression":
        searched = {*about.values(), *(each.run for each in nights)}
        earlier = [run for run in takewhile(lambda r: r not in alike, series) if run in searched]
        alike |= {r for r in earlier[-_MOST_EARLIER:] if has_stood_since(source, r, decision, c)}

    def is_about_it(bisection: str) -> bool:
        ends = _chosen_ends(source, bisection)
        if ends and not alike.isdisjoint(ends.bad):
            return True
        # By hand, the drop of any stored run can be searched at any time.
        bad = find_run(source, ends.bad[-1]) if ends and bisection not in by_night else None
        return about[bisection] in alike and (bad is None or BISECTION_TAG in bad.tags)

    own = list(islice(filter(is_about_it, reversed(starts)), _MOST_FINDINGS))
    records = [_read_record(source, starts[each], by_night=each in by_night) for each in own]
    for time, _, found in [each for each in nights if each.run in alike][-1:]:
        if found.bisection is None:  # No search of the night's came to an end.
            records.append(BisectionRecord(time, found.outcome, found.message, by_night=True))
    return sorted(records, key=lambda each: each.time, reverse=True)


def _night_findings(source: Reader, c: Comparison) -> list[_NightFinding]:
    stored = read_indexed_events(source, RegressionBisected, pair_subject(c.benchmark, c.model))
    texts = read_texts(source, (each.finding for *_, each in stored))
    return [
        _NightFinding(time, each.run, NightBisection.model_validate_json(texts[each.finding]))
        for _, time, each in stored
        if each.finding in texts
    ]


def _last_starts(source: Reader, c: Comparison) -> dict[str, StoredEvent[BisectionStarted]]:
    """Return the start of each search's last attempt, by the search's id, oldest first."""
    last = {
        start.event.bisection: start
        for start in read_indexed_events(source, BisectionStarted)
        if (start.event.benchmark, start.event.model) == (c.benchmark, c.model)
    }
    return dict(sorted(last.items(), key=lambda each: each[1].seq))


def _series(source: Reader, candidate: Run) -> dict[str, int]:
    """Map the candidate and its model's tracked runs to their starts' `seq`, in that order."""
    runs = list_runs(source, candidate.benchmark, candidate.model)
    own = {candidate.original, *(run.run for run in runs if not (run.trial or run.derived_from))}
    return {run: seq for run, seq in run_starts(source, candidate.model).items() if run in own}


def _last_before(series: Mapping[str, int], seq: int) -> str | None:
    return max((run for run in series if series[run] < seq), key=series.__getitem__, default=None)


def _chosen_ends(source: Reader, bisection: str) -> BisectionEndsChosen | None:
    stored = read_indexed_events(source, BisectionEndsChosen, bisection)
    return stored[-1].event if stored else None


def _read_record(
    source: Reader, start: StoredEvent[BisectionStarted], *, by_night: bool
) -> BisectionRecord:
    """Read how the attempt that began with `start` ended, if it did."""
    bisection = start.event.bisection
    chosen = _chosen_ends(source, bisection)
    ends = (find_run(source, chosen.good[-1]), find_run(source, chosen.bad[-1])) if chosen else None
    ended = [e for e in read_indexed_events(source, BisectionEnded, bisection) if e.seq > start.seq]
    if not ended:
        probes = read_indexed_events(source, ProbeScored, bisection)
        return BisectionRecord(
            start.time,
            "running" if live_holder(source, f"bisection {bisection}") else "unfinished",
            calls=len({(each.version, each.item, each.repeat) for *_, each in probes}),
            can_go_on=True,
            ends=ends,
            by_night=by_night,
        )
    _, time, end = ended[-1]
    texts, version = read_texts(source, (end.message, end.culprit)), end.benchmark_version
    entries = read_entries(source, start.event.benchmark, version) if version else []
    return BisectionRecord(
        time,
        end.outcome,
        message=texts.get(end.message, REDACTED),
        culprit=end.culprit and texts.get(end.culprit, REDACTED),
        confidence=end.confidence,
        calls=end.calls,
        can_go_on=not end.is_final,
        answers=list(read_answer_changes(source, entries, end.answers)),
        ends=ends,
        by_night=by_night,
    )
