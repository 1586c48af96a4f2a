"""Works out which policy applies to a benchmark, and checks the policy's fixed limits.

The fixed limits are `min_score` and `must_pass`. They need no baseline and no statistical test.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.decisions import Policy
from benchledger.domain.errors import InputError, MissingLedgerError, format_list, suggestion
from benchledger.domain.measures import MEASURES
from benchledger.domain.runs import Run
from benchledger.domain.values import validate_as
from benchledger.gating.baselines import promoted_baseline
from benchledger.gating.checks import (
    MAX_NAMES_LISTED,
    CheckOutcome,
    CheckValues,
    GateFinding,
    check_from_findings,
    exceeds,
    skipped_check,
)
from benchledger.gating.inputs import GateInput
from benchledger.queries.pairing import ItemOutcome
from benchledger.scoring.base import METRIC_WILDCARD, Scorer
from benchledger.storage.results import read_results
from benchledger.storage.store import Reader
from benchledger.storage.versions import benchmarks_with_items


def general_policy(project: Project, given: Mapping[str, Any]) -> Policy:
    """Return the project file's general gate policy, overridden by the rules in `given`."""
    return validate_as(Policy, project.settings.gate.model_dump() | dict(given), "The gate")


def policy_for(
    source: Reader, project: Project, benchmark: str, given: Mapping[str, Any]
) -> Policy:
    """Return a benchmark's policy: the general one, overridden by its own rules and then `given`.

    The `must_pass` lists are joined. An id in the general list applies to the benchmarks that have
    ever had that item, or to all of them if none has.
    """
    general = general_policy(project, given)
    own = _own_rules(project, benchmark)
    owners = benchmarks_with_items(source, general.must_pass) if general.must_pass else {}
    binding = [item for item in general.must_pass if benchmark in owners.get(item, {benchmark})]
    must_pass = list(dict.fromkeys([*binding, *own.get("must_pass", ())]))
    return Policy(**general.model_dump() | own | dict(given) | {"must_pass": must_pass})


def configured_policy(project: Project, benchmark: str) -> Policy:
    """Return the project file's policy for a benchmark, without reading the ledger.

    Unlike `policy_for`, it does not work out which `must_pass` ids apply.
    """
    return general_policy(project, _own_rules(project, benchmark))


def require_checkable(project: Project, benchmark: Benchmark, scorer: Scorer, model: str) -> None:
    """Raise `InputError` if the policy asks for a figure that this run is sure not to have."""
    policy, baseline = configured_policy(project, benchmark.name), []
    unrecorded = list(policy.max_growth)
    if policy.metrics or policy.max_growth:
        with suppress(MissingLedgerError), project.open(create=False) as store:
            baseline = promoted_baseline(store, benchmark.name, model, project.baseline_names())
            results = [r for run in baseline if unrecorded for r in read_results(store, run.run)]
            unrecorded = [
                n for n in unrecorded if all(MEASURES[n].value_of(r) is None for r in results)
            ]
    whose = f"The gate's policy for {benchmark.name}"
    for problem in _policy_problems(policy, benchmark, scorer, baseline):
        raise InputError(
            f"{whose} {problem} Correct it in benchledger.yaml, or move it into the `gate` of the "
            "benchmarks that have it."
        )
    if baseline and unrecorded:
        sentences = (
            f"{whose} limits {unrecorded[0]}, which the baseline of {model} did not record.",
            MEASURES[unrecorded[0]].hint,
            "Make a run that records it, without the gate, and promote that. Or remove the limit.",
        )
        raise InputError(" ".join(filter(None, sentences)))


def _policy_problems(
    policy: Policy, benchmark: Benchmark, scorer: Scorer, baseline: list[Run]
) -> Iterator[str]:
    """Yield a phrase for each metric or limited measure that this benchmark cannot produce."""
    known = set(scorer.metrics(benchmark.items)) if policy.metrics else set()
    open_ended = tuple(
        name.removesuffix(METRIC_WILDCARD) for name in known if name.endswith(METRIC_WILDCARD)
    )
    # The metrics that a user's scorer returns are known only from a run on this same version.
    seen = [run for run in baseline if run.benchmark_version == benchmark.version]
    names = {n for n in known if not n.endswith(METRIC_WILDCARD)}.union(
        *(run.metrics for run in seen)
    )
    for name in policy.metrics:
        may_come = not seen or any(run.errors_of(name) for run in seen)
        if name not in names and not (name.startswith(open_ended) and may_come):
            hint = suggestion(name, names) or "They give none."
            yield f"names the metric {name}, which its scorers do not give. {hint}"
    for name in policy.max_growth:
        if not MEASURES[name].applies_to(benchmark):
            yield f"limits {name}, which its runs cannot have. {MEASURES[name].hint}".rstrip()


def _own_rules(project: Project, benchmark: str) -> dict[str, Any]:
    settings = project.settings.benchmarks.get(benchmark)
    return settings.gate.model_dump(exclude_unset=True) if settings else {}


def fixed_limit_checks(case: GateInput, *, run_is_sound: bool) -> Iterator[CheckOutcome]:
    """Yield the `min_score` and `must_pass` checks, if the policy has them."""
    if case.rules.min_score is not None:
        yield _min_score_check(case, case.rules.min_score, run_is_sound)
    if case.rules.must_pass:
        yield _must_pass_check(case, run_is_sound)


def _min_score_check(case: GateInput, floor: float, run_is_sound: bool) -> CheckOutcome:
    run, minimum = case.candidate, f"the minimum of {floor:.1%}"
    values = CheckValues(case.baseline[-1].score if case.baseline else None, run.score)
    if not run_is_sound or run.status != "complete" or run.score is None:
        return skipped_check("min_score", values)
    findings, strict_score = [], case.strict_score
    if exceeds(floor, run.score):
        message = f"The score of {run.score:.1%} is below {minimum}."
        findings.append(GateFinding("min_score", message, "failed"))
    elif strict_score is not None and exceeds(floor, strict_score):
        message = f"With its errors as wrong, the run scores {strict_score:.1%}, below {minimum}."
        findings.append(GateFinding("errors", f"{message} {case.how_to_retry}"))
    return check_from_findings("min_score", values, findings, f"The score is not below {minimum}.")


def _must_pass_check(case: GateInput, run_is_sound: bool) -> CheckOutcome:
    """Make the `must_pass` check.

    Its values are the share of the required items that got full marks in every repeat.
    """
    required = case.rules.must_pass
    by_id = {old.entry.id: old for old in case.before.values()}
    before = {i: case.before.get(case.hashes.get(i, ""), by_id.get(i)) for i in required}
    after = {item: case.after.get(case.hashes.get(item, "")) for item in required}
    shares = [sum(map(_passed, side.values())) / len(required) for side in (before, after)]
    values = CheckValues(shares[0] if case.baseline else None, shares[1])
    failed = [item for item, each in after.items() if each and min(each.scores, default=1) < 1]
    missing = [item for item, each in after.items() if item not in failed and not _passed(each)]
    findings = []
    if failed and run_is_sound:
        message = f"These items must pass, and did not: {format_list(failed, MAX_NAMES_LISTED)}."
        findings.append(GateFinding("must_pass", message, "failed"))
    if missing and not case.stopped_early:
        named = format_list(missing, MAX_NAMES_LISTED)
        message = f"These items must pass, and lack a fresh score in this run: {named}."
        findings.append(GateFinding("must_pass_missing", message))
    if not findings and (failed or missing or not run_is_sound):
        return skipped_check("must_pass", values)
    return check_from_findings(
        "must_pass", values, findings, f"{format_list(required, MAX_NAMES_LISTED)} passed."
    )


def _passed(outcome: ItemOutcome | None) -> bool:
    return outcome is not None and not outcome.errors and min(outcome.scores, default=0) == 1
