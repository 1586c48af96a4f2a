"""Reads what bisections, by a night or by hand, have found of one run's drop."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache, partial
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
_MOST_EARLIER_RUNS = 3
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


def read_bisections(source: Reader, decision: Decision, c: Comparison) -> list[BisectionRecord]:
    """Return the last few searches for the cause of a candidate's drop, newest first.

    A search counts if it had the candidate at its bad end, or began while that was the model's last
    run. So does one of an earlier run, if the same regression has stood since.
    """
    subject = pair_subject(c.benchmark, c.model)
    nights = read_indexed_events(source, RegressionBisected, subject)
    starts: dict[str, list[StoredEvent[BisectionStarted]]] = {}
    for start in read_indexed_events(source, BisectionStarted):
        if (start.event.benchmark, start.event.model) == (c.benchmark, c.model):
            starts.setdefault(start.event.bisection, []).append(start)
    if not (nights or starts):
        return []
    candidate, texts = (
        find_run(source, c.candidate),
        read_texts(source, (n.event.finding for n in nights)),
    )
    findings = [
        (night, NightBisection.model_validate_json(text) if text else None)
        for night in nights
        for text in [texts.get(night.event.finding)]
    ]
    by_night = {found.bisection: night.event.run for night, found in findings if found}
    series = _Series(source, candidate)
    about = {
        each: by_night.get(each) or series.last_run_at(own[0].seq) for each, own in starts.items()
    }
    earlier = series.earlier({*about.values(), *(night.event.run for night in nights)})
    stood = cache(partial(has_stood_since, source, decision=decision, c=c))
    alike = {candidate.run, candidate.original}
    if c.verdict == "regression":
        alike |= set(filter(stood, earlier[-_MOST_EARLIER_RUNS:]))

    def is_about_it(bisection: str) -> bool:
        ends = _chosen_ends(source, bisection)
        if ends and not alike.isdisjoint(ends.bad):
            return True
        # By hand, any two commits can be searched at any time.
        bad = find_run(source, ends.bad[-1]) if ends and bisection not in by_night else None
        return about[bisection] in alike and (bad is None or BISECTION_TAG in bad.tags)

    own = sorted(filter(is_about_it, starts), key=lambda each: starts[each][-1].seq)
    records = [
        _read_record(source, starts[each][-1], by_night=each in by_night)
        for each in own[-_MOST_FINDINGS:]
    ]
    records += _without_search([each for each in findings if each[0].event.run in alike][-1:])
    return sorted(records, key=lambda each: each.time, reverse=True)


class _Series:
    """The runs of the candidate's model on its benchmark, in the order in which they were stored."""

    def __init__(self, source: Reader, candidate: Run) -> None:
        starts = run_starts(source, candidate.model)
        runs = list_runs(source, candidate.benchmark, candidate.model)
        tracked = {run.run for run in runs if not (run.trial or run.derived_from)}
        self._starts = {run: seq for run, seq in starts.items() if run in tracked}
        self._now = starts[candidate.original]

    def last_run_at(self, seq: int) -> str | None:
        return next((run for run, at in reversed(self._starts.items()) if at < seq), None)

    def earlier(self, runs: set[str | None]) -> list[str]:
        """Return those of `runs` that came before the candidate, oldest first."""
        return [run for run, at in self._starts.items() if run in runs and at < self._now]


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
    entries = (
        read_entries(source, start.event.benchmark, version) if version and end.answers else []
    )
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


def _without_search(
    findings: Sequence[tuple[StoredEvent[RegressionBisected], NightBisection | None]],
) -> Iterator[BisectionRecord]:
    """Yield what a night recorded where no search of its own came to an end."""
    for night, found in findings:
        if found and found.bisection is None:
            yield BisectionRecord(night.time, found.outcome, found.message, by_night=True)
