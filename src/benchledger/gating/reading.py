"""Reads from the ledger everything that the gate needs to know about one candidate."""

from collections.abc import Sequence
from pathlib import Path

from benchledger.domain.audits import Audit
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.decisions import GateRules
from benchledger.domain.events import GateOverridden
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Run
from benchledger.gating.inputs import GateInput, RunMetricChange
from benchledger.queries.drift import read_drift_tests
from benchledger.queries.flakiness import find_recovered_items
from benchledger.queries.liveness import has_died
from benchledger.queries.pairing import outcomes_of
from benchledger.queries.rereading import find_rereading
from benchledger.queries.rescoring import (
    ScoredResults,
    earlier_revisions,
    read_stored_results,
    rescore_under,
)
from benchledger.queries.run_metrics import (
    run_metric_test,
    unpaired_run_metric_test,
    value_with_errors,
    with_class_statistics,
)
from benchledger.queries.samples import are_unpaired, row_key, sample_outcomes, scoring_method
from benchledger.scoring.base import ScoringError
from benchledger.scoring.run_metrics import run_metrics
from benchledger.storage.decisions import latest_audit
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.results import count_retried_timeouts, with_metric_errors
from benchledger.storage.runs import get_run, oldest_first
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version


def _standing_audit(
    source: Reader, version: BenchmarkVersion, entries: Sequence[ItemEntry]
) -> Audit | None:
    """Find a version's audit. A failed one outlasts an upgrade, until the next is made."""
    name = version.benchmark
    if (own := latest_audit(source, name, version.version)) or version.scorer is None:
        return own
    earlier = earlier_revisions(source, name, entries, version.prompt, version.scorer)
    audits = (latest_audit(source, name, each) for each in reversed(earlier))
    last = next(filter(None, audits), None)
    return None if last is None or last.passed else last


def _test_run_metric(
    source: Reader,
    version: BenchmarkVersion,
    case: GateInput,
    name: str,
    per_item: str | None,
    folder: Path | None,
) -> RunMetricChange:
    limit = case.rules.max_error_rate
    try:
        test = (
            unpaired_run_metric_test(
                source, version, name, case.sides, max_error_rate=limit, folder=folder
            )
            if case.unpaired
            else run_metric_test(
                source, version, name, case.pairs, max_error_rate=limit, folder=folder
            )
        )
        asked = list(case.after.values())
        strict = value_with_errors(source, version, name, asked) if case.candidate.errors else None
    except ScoringError as error:
        return RunMetricChange(per_item, problem=str(error))
    if test and case.rules.limits_of(name).less_is_better:
        test = test.complement()
    return RunMetricChange(per_item, test, with_errors=strict)


def _earlier_imports(source: Reader, run: Run) -> set[str]:
    """Return the ids of the runs that this one replaces, whose answers are among its own."""
    found, last = set[str](), get_run(source, run.original)
    while last and last.replaces:
        found.add(last.replaces)
        last = get_run(source, last.replaces)
    return found


def _read_sample(source: Reader, run: Run, method: str) -> ScoredResults:
    """Read a baseline's sample. It has no results to compare unless it was scored by `method`."""
    own = read_stored_results(source, run)
    if scoring_method(source, run) == method:
        return own
    return own._replace(results=(), incomparable="scorer")


def read_gate_input(
    source: Reader,
    candidate: Run,
    baseline: Sequence[Run],
    rules: GateRules,
    folder: Path | None = None,
    *,
    resample: bool = True,
) -> GateInput:
    """Read a candidate and its baseline, which is rescored under the candidate's version.

    A candidate that is part of its own pool is compared with the rest of the pool. `folder` is the
    project's, which holds any function that computes a metric of the whole run. Without `resample`,
    neither those nor drift are tested, which is enough to show the answers behind a verdict.
    """
    others = [run for run in baseline if run.original != candidate.original] or baseline
    pool = oldest_first(source, others)
    version = get_version(source, candidate.benchmark, candidate.benchmark_version)
    replaced = _earlier_imports(source, candidate)
    if unpaired := are_unpaired(source, pool, [candidate]):
        pool = [run for run in pool if run.original not in replaced] or pool
        method = scoring_method(source, candidate)
        # A day that is in the pool both as it was scored and rescored counts once.
        days = {run.original: run for run in pool}.values()
        old = [_read_sample(source, run, method) for run in days]
    else:
        old = [rescore_under(source, run, version, metrics=True) for run in reversed(pool)]
    new = read_stored_results(source, candidate)
    if rules.metrics:
        new, *old = (r._replace(results=with_metric_errors(source, r.results)) for r in (new, *old))
    overrides = [
        indexed.event.reason
        for indexed in read_indexed_events(source, GateOverridden, candidate.run)
        if set(indexed.event.baselines) == {run.run for run in pool}
    ]
    outcomes = sample_outcomes if unpaired else outcomes_of
    case = GateInput(
        candidate=candidate,
        baseline=pool,
        before=outcomes(old),
        after=outcomes([new], fresh=True),
        unpaired=unpaired,
        overlaps=unpaired and pool[-1].original in replaced,
        rules=rules,
        hashes={e.id: row_key(new.run, e.id) if unpaired else e.hash for e in new.entries},
        audit=_standing_audit(source, version, new.entries),
        incomparable={run.run: run.incomparable for run in old if run.incomparable},
        rescored=sum(run.rescored for run in old),
        old_verdicts=[run.run for run in old if run.old_verdicts],
        override=overrides[-1] if overrides else None,
        has_died=has_died(source, candidate),
        retried_timeouts=count_retried_timeouts(source, candidate.run) if rules.metrics else 0,
        scorer=version.scorer.primary.metric_name if version.scorer else None,
    )
    if "prompt" in case.incomparable.values():
        prompts = (get_version(source, r.benchmark, r.benchmark_version).prompt for r in pool)
        case.edited_prompt = version.prompt if set(prompts) != {version.prompt} else None
    if case.compared and version.scorer and (metrics := run_metrics(version.scorer)):
        owners = {
            name: other for name, other in version.scorer.others.items() if name not in metrics
        }
        for name, metric in metrics.items():
            owner = next((key for key, other in owners.items() if other == metric.scorer), None)
            case.run_metrics[name] = (
                _test_run_metric(source, version, case, name, owner, folder)
                if resample
                else RunMetricChange(owner)
            )
        case.classified = with_class_statistics(source, version, case.pairs)
    if resample and not unpaired:
        scored = list(zip(pool, reversed(old), strict=True))
        case.drift_tests = read_drift_tests(source, candidate, new, scored)
    if case.removed:
        added = [new.entry for content, new in case.after.items() if content not in case.before]
        case.rereading = find_rereading(source, [old.entry for old in case.removed], added)
    if failed_hashes := {outcome.entry.hash for outcome in case.newly_failed}:
        case.flaky = find_recovered_items(
            source, pool[-1], failed_hashes, excluded_run=candidate.run
        )
    return case
