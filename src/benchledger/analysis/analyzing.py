"""From runs to numbered facts and proposals, with no model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from benchledger.analysis import clusters, standing
from benchledger.analysis.facts import Analysis, Fact, Kind, Proposal
from benchledger.analysis.proposals import propose
from benchledger.analysis.table import AnalysisTable, read_tables
from benchledger.domain.errors import InputError
from benchledger.domain.runs import Run, latest_by_model_name, without_partial
from benchledger.domain.thresholds import Limits, thresholds
from benchledger.domain.values import Interval
from benchledger.storage.runs import find_run, list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import list_versions

ALPHA = 0.05
"""The chance of any false find of one kind on one benchmark."""


def analyze(
    source: Reader,
    runs: Sequence[Run],
    target: Interval = (0.4, 0.6),
    own_targets: Mapping[str, Interval] | None = None,
) -> Analysis:
    """Each benchmark version on its own.

    `target` is where the best model should score, unless `own_targets` names the benchmark.
    """
    runs = list({run.run: run for run in runs}.values())
    if not any(run.scored for run in runs):
        raise InputError("None of these runs has a score. See why with `benchledger show RUN`.")
    facts: list[Fact] = []
    proposals: list[Proposal] = []
    for table in read_tables(source, runs):
        found = sorted(find_facts(table), key=lambda fact: get_args(Kind).index(fact.kind))
        own = [f.model_copy(update={"id": f"F{n}"}) for n, f in enumerate(found, len(facts) + 1)]
        facts += own
        proposals += propose(own, (own_targets or {}).get(table.benchmark.split("@")[0], target))
    return Analysis(runs=tuple(r.run for r in runs), facts=tuple(facts), proposals=tuple(proposals))


def difficulty_target(limits: Mapping[str, Limits]) -> Interval:
    """The range that `audit` asks of the best model, given a user's changes to its thresholds."""
    own = [each for each in thresholds(limits, judged=False) if each.measure == "difficulty"]
    lows, highs = [each.at_least or 0 for each in own], [each.at_most or 1 for each in own]
    return max(lows, default=0), min(highs, default=1)


def find_runs(source: Reader, reference: str) -> list[Run]:
    """One run; or for a benchmark's name, each model's latest complete run on its last version."""
    if not list_versions(source, reference):
        return [find_run(source, reference)]
    runs = [r for r in list_runs(source, reference) if r.status == "complete" and not r.trial]
    if not runs:
        raise InputError(f"{reference} has no complete run. Name a run from `benchledger runs`.")
    used = {run.benchmark_version for run in without_partial(runs)}
    version = [v.version for v in list_versions(source, reference) if v.version in used][-1]
    return latest_by_model_name(run for run in runs if run.benchmark_version == version)


def find_facts(table: AnalysisTable) -> Iterator[Fact]:
    yield from standing.unscored(table)
    if table.models:
        yield from standing.overview(table)
        yield from standing.model_scores(table)
        yield from standing.category_scores(table, ALPHA)
        yield from standing.biases(table, ALPHA)
        yield from clusters.failure_modes(table)
        yield from clusters.failed_together(table, ALPHA)
        yield from clusters.wording(table, ALPHA)
        yield from clusters.extremes(table)
