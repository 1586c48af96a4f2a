"""Reads the gate's verdicts on a run, each with its date and whatever has put it out of date."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from benchledger.domain.decisions import Comparison, Verdict
from benchledger.domain.errors import format_list
from benchledger.domain.runs import CONFIRMS, RunHeader
from benchledger.storage.choices import last_choice_between
from benchledger.storage.decision_history import (
    StoredVerdict,
    audits_around,
    promotion_since,
    runs_since,
    status_changes,
    stored_verdicts,
)
from benchledger.storage.store import Reader


class DatedVerdict(NamedTuple):
    """The gate's comparison of one candidate, as it was recorded."""

    seq: int
    time: datetime
    comparison: Comparison
    outdated: tuple[str, ...]
    """A sentence on each thing that has happened since. The verdict stands if there is none.

    They name runs by their ids and hold no user's text, so they can be shown as Markdown.
    """

    @property
    def state(self) -> Literal[Verdict, "overridden"]:
        return "overridden" if self.comparison.override else self.comparison.verdict


def last_verdict(
    source: Reader, run: RunHeader, borrowed: Mapping[str, str]
) -> DatedVerdict | None:
    """Return the gate's last verdict on a run, or None if it was never gated.

    `borrowed` is the project's `baseline_names()`.
    """
    stored = stored_verdicts(source, run.run)
    return _dated(source, run, stored[-1], borrowed) if stored else None


def verdict_history(
    source: Reader, run: RunHeader, borrowed: Mapping[str, str]
) -> list[DatedVerdict]:
    """Return all of the gate's verdicts on a run, newest first. Only the first can stand."""
    history = [_dated(source, run, each, borrowed) for each in stored_verdicts(source, run.run)]
    again = "The gate has decided on this run again."
    return [*history[-1:], *(v._replace(outdated=(*v.outdated, again)) for v in history[-2::-1])]


def _dated(
    source: Reader, run: RunHeader, stored: StoredVerdict, borrowed: Mapping[str, str]
) -> DatedVerdict:
    seq, _, comparison = stored
    outdated = (
        *_further_results(source, seq, comparison),
        *_later_runs(source, seq, run, comparison),
        *_promotion(source, seq, comparison, borrowed.get(run.model, run.model)),
        *_audit(source, seq, run),
        *_further_choices(source, seq, run, comparison),
    )
    return DatedVerdict(*stored, tuple(dict.fromkeys(outdated)))


def _further_results(source: Reader, seq: int, c: Comparison) -> Iterator[str]:
    """Say which of the runs that the verdict rests on have gone on since."""
    names = {run: f"baseline run {run}" for run in c.baselines} | {c.candidate: "the run"}
    names |= {c.confirmation: f"the confirming run {c.confirmation}"} if c.confirmation else {}
    for run, name in names.items():
        changes = status_changes(source, run)
        then = next((status for at, status in reversed(changes) if at < seq), None)
        if then == "running":
            yield f"{name.capitalize()} had not ended when it was gated."
        elif then and changes[-1][0] > seq:
            how = "resumed" if then == "stopped" else "resumed, to try its errors again"
            yield f"{name.capitalize()} has been {how}."


def _later_runs(source: Reader, seq: int, run: RunHeader, c: Comparison) -> Iterator[str]:
    for later in runs_since(source, seq, run.benchmark, {run.original, run.run, *c.baselines}):
        if later.derived_from in (run.original, run.run):
            yield f"The run's answers have been scored anew, as run {later.run}."
        elif later.derived_from in c.baselines and later.benchmark_version == run.benchmark_version:
            yield f"The baseline's answers have been scored anew, as run {later.run}."
        elif later.replaces == run.original:
            yield f"A later import, run {later.run}, has replaced the run."
        elif later.tags.get(CONFIRMS) == run.run:
            yield f"A fresh run, {later.run}, has been made to confirm it."


def _promotion(source: Reader, seq: int, c: Comparison, model: str) -> Iterator[str]:
    pool = promotion_since(source, seq, c.benchmark, model)
    if c.candidate in pool:
        yield "The run has been promoted to the baseline."
    elif pool and set(pool) != set(c.baselines):
        yield f"Another baseline has been promoted: {format_list(pool)}."


def _audit(source: Reader, seq: int, run: RunHeader) -> Iterator[str]:
    """Say so if an audit's outcome has changed, since a failed one keeps every run from passing."""
    before, after = audits_around(source, seq, run.benchmark, run.benchmark_version)
    if after and after.passed != (before is None or before.passed):
        yield f"The benchmark has {'passed' if after.passed else 'failed'} a later audit."


def _further_choices(source: Reader, seq: int, run: RunHeader, c: Comparison) -> Iterator[str]:
    lacks_choices = c.preference and "not_judged" in c.preference.unjudged
    if (
        lacks_choices
        and c.baseline
        and last_choice_between(source, [c.baseline, run.original], seq)
    ):
        yield "A judge has made further choices between the answers."
