"""Lists the runs and benchmark versions that a ledger holds, and reads one of them in full."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.corrections import CorrectedScore
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.runs import Run
from benchledger.queries import versions
from benchledger.queries.answers import (
    Answer,
    describe_data,
    describe_details,
    describe_passages,
    read_answers,
)
from benchledger.queries.liveness import noting_death
from benchledger.queries.versions import Change, VersionDiff
from benchledger.storage import runs
from benchledger.storage import versions as stored_versions
from benchledger.storage.decisions import current_baselines
from benchledger.storage.store import Reader

if TYPE_CHECKING:
    from benchledger.variants.report import Effect

__all__ = [
    "Answer",
    "Change",
    "Effect",
    "ListedVersion",
    "RunDetails",
    "RunList",
    "VersionDiff",
    "describe_data",
    "describe_details",
    "describe_passages",
    "diff_versions",
    "list_runs",
    "list_versions",
    "read_run",
]


class RunList(NamedTuple):
    runs: list[Run]
    """Oldest first."""
    baselines: Collection[str]
    """The ids of the runs that are part of a baseline."""


class RunDetails(NamedTuple):
    run: Run
    effects: Sequence["Effect"]
    answers: Sequence[Answer]
    doubts: Sequence[str]
    """Signs that the scorer marked answers by their spelling."""
    corrected: Sequence[CorrectedScore]


class ListedVersion(NamedTuple):
    version: BenchmarkVersion
    runs: int


def list_runs(
    source: Reader, benchmark: str | None = None, model: str | None = None, last: int | None = None
) -> RunList:
    """List the runs of a benchmark and a model, or of all. `last` keeps so many of the newest."""
    found = runs.list_runs(source, benchmark, model, with_replaced=True)[-(last or 0) :]
    promoted = {run for pool in current_baselines(source).values() for run in pool}
    return RunList([noting_death(source, run) for run in found], promoted)


def read_run(
    source: Reader,
    reference: str,
    *,
    item: str | None = None,
    with_answers: bool = True,
    with_doubts: bool = True,
) -> RunDetails:
    """Read a run with its answers, or with those to one `item`.

    The answers and the spelling warnings each read many texts, so either can be left out.
    """
    from benchledger.quality.label_correction import correct_run
    from benchledger.quality.run_warnings import run_warnings
    from benchledger.variants.report import variant_effects

    run = noting_death(source, runs.with_intervals(source, runs.find_run(source, reference)))
    answers = read_answers(source, run) if with_answers or item is not None else []
    if item is not None:
        known = {answer.item for answer in answers}
        if item not in known:
            raise InputError(f"Run {run.run} has no result for {item}. {suggestion(item, known)}")
        answers = [answer for answer in answers if answer.item == item]
    doubts = run_warnings(source, run) if with_doubts else []
    return RunDetails(run, variant_effects(source, run), answers, doubts, correct_run(source, run))


def list_versions(source: Reader) -> list[ListedVersion]:
    """List every benchmark version with its number of runs, by name and then oldest first."""
    counts = Counter((run.benchmark, run.benchmark_version) for run in runs.list_runs(source))
    found = sorted(stored_versions.list_versions(source), key=lambda each: each.benchmark)
    return [ListedVersion(each, counts[each.benchmark, each.version]) for each in found]


def diff_versions(source: Reader, before: str, after: str) -> VersionDiff:
    """Find what differs between two versions, each given as NAME@VERSION or by a name alone.

    A name alone is its latest run's version in `before`, and its current one in `after`.
    """
    old, new = versions.find_version(source, before), versions.find_current_version(source, after)
    return versions.diff_versions(source, old, new)
