"""Gets each item's scores at the two ends of a bisection, from stored runs or from new ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchledger.bisecting.probes import Probes
from benchledger.domain.bisections import BisectionEndsChosen
from benchledger.domain.errors import InputError, format_count
from benchledger.domain.runs import Result, Run
from benchledger.queries.answers import read_answers
from benchledger.queries.pairing import outcomes_of
from benchledger.queries.rescoring import rescore_under
from benchledger.running.job import Job
from benchledger.stats.bisection import ScoresAtEnds
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.runs import find_run
from benchledger.storage.store import Batch
from benchledger.storage.versions import get_version, is_registered, register_benchmark

_LEAST_COVERAGE = 0.9
"""Stored runs stand for an end if they have a score for this share of today's items."""


class End(NamedTuple):
    """The good or the bad version."""

    title: str
    job: Job
    runs: Sequence[Run]
    """The stored runs that may stand for it, under any version of the benchmark."""


@dataclass(frozen=True)
class EndScores:
    """The results of the items that both ends scored, by today's ids."""

    good: dict[str, list[Result]]
    bad: dict[str, list[Result]]
    notes: Sequence[str]
    runs: tuple[Run, Run]
    """The last run at the good end, and that at the bad end."""

    @property
    def ids(self) -> list[str]:
        return list(self.good)

    @property
    def items(self) -> list[ScoresAtEnds]:
        """What a search starts from, in the order of `ids`."""
        return [
            ScoresAtEnds(*([r.score or 0.0 for r in side[item]] for side in (self.good, self.bad)))
            for item in self.good
        ]


def score_ends(probes: Probes, good: End, bad: End, also_read: tuple[str, ...] = ()) -> EndScores:
    """Read both ends' scores, after running an end whose stored runs do not cover today's items.

    Raises `OutOfBudgetError` if such a run stops.
    """
    ends = good, bad
    if (chosen := last_choice(probes)) and chosen.also_read == also_read:
        runs = [[find_run(probes.store, run) for run in side] for side in (chosen.good, chosen.bad)]
    else:
        runs = [_runs_of(probes, end) for end in ends]
        batch, ids = Batch(), [tuple(run.run for run in side) for side in runs]
        batch.add(
            BisectionEndsChosen(bisection=probes.id, good=ids[0], bad=ids[1], also_read=also_read)
        )
        probes.record(batch)
    before, after = (_results(probes, end.job, side) for end, side in zip(ends, runs, strict=True))
    shared = [item.id for item in probes.task.job.benchmark.items if item.id in before]
    shared = [item for item in shared if item in after]
    if not shared:
        raise InputError("No item has a score at both ends, so there is nothing to search by.")
    notes = []
    if lacking := len(_ids(probes.task.job)) - len(shared):
        notes.append(
            f"Left out, for want of a score at both ends: {format_count(lacking, 'item')}. Errors "
            "are not taken as wrong answers, so a commit or an edit that causes them is not found."
        )
    before, after = ({item: side[item] for item in shared} for side in (before, after))
    return EndScores(before, after, notes, (runs[0][-1], runs[1][-1]))


def last_choice(probes: Probes) -> BisectionEndsChosen | None:
    """Return the runs that this bisection last took for its ends, in any attempt."""
    stored = read_indexed_events(probes.store, BisectionEndsChosen, probes.id)
    return stored[-1].event if stored else None


def _runs_of(probes: Probes, end: End) -> list[Run]:
    runs = [run for run in end.runs if _results(probes, end.job, [run])]
    if len(_results(probes, end.job, runs)) >= _LEAST_COVERAGE * len(_ids(end.job)):
        more = f" and {format_count(len(runs) - 1, 'other')}" * (len(runs) > 1)
        probes.task.notify(f"For {end.title}, taking the run {runs[-1].run}{more}.", "progress")
        return runs
    probes.task.notify(f"Running the whole benchmark for {end.title}, as a trial.", "info")
    try:
        made = probes.run(end.job)
    except InputError as error:
        raise InputError(f"The model cannot be run for {end.title}. {error}") from error
    if not made.scored:
        first = next((each.error for each in read_answers(probes.store, made) if each.error), "")
        raise InputError(f"Every call failed for {end.title}. The first: {first}")
    return [*(run for run in runs if run.run != made.run), made]


def _results(probes: Probes, job: Job, runs: Sequence[Run]) -> dict[str, list[Result]]:
    """Pool the runs' fresh results for today's items, as today's scorer scores them, by id."""
    if not runs:
        return {}
    store, benchmark = probes.store, job.benchmark
    if not is_registered(store, benchmark.name, benchmark.version):
        with store.writing() as writer:
            register_benchmark(writer, benchmark)
    target = get_version(store, benchmark.name, benchmark.version)
    scored = (rescore_under(store, run, target) for run in runs)
    outcomes = outcomes_of((each for each in scored if not each.incomparable), fresh=True)
    return {
        item: [result._replace(item=item) for result in outcomes[content].results]
        for content, item in _ids(job).items()
        if content in outcomes and outcomes[content].scores
    }


def _ids(job: Job) -> dict[str, str]:
    """Map each item's hash to its id. Copies of an item are asked under the first one's."""
    return {entry.hash: entry.id for entry in reversed(job.benchmark.entries)}
