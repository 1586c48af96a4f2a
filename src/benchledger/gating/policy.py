"""Works out which policy applies to a benchmark, and whether a run could be checked against it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.decisions import Policy
from benchledger.domain.errors import InputError, MissingLedgerError, suggestion
from benchledger.domain.measures import MEASURES, can_be_gated
from benchledger.domain.runs import Run
from benchledger.domain.values import validate_as
from benchledger.gating.baselines import promoted_baseline
from benchledger.gating.rules.measures import is_compared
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


def has_judge(project: Project, given: Mapping[str, Any] | None = None) -> bool:
    """Whether the rules in `given`, or any policy of the project file, ask for a preference."""
    policies = [project.settings.gate, *(b.gate for b in project.settings.benchmarks.values())]
    return bool((given or {}).get("preference")) or any(each.preference for each in policies)


def require_checkable(
    project: Project, benchmark: Benchmark, scorer: Scorer, model: str | None
) -> None:
    """Raise `InputError` if the policy asks for a figure that this run is sure not to have.

    `model` is the one whose promoted baseline the run is gated against, if it is.
    """
    policy, baseline = configured_policy(project, benchmark.name), []
    if policy.preference:
        from benchledger.config.scorers import resolve_pairwise_judge

        resolve_pairwise_judge(project, policy.preference)
    compared = (n for n in policy.metrics if can_be_gated(n) and is_compared(policy.limits_of(n)))
    unrecorded = [*policy.max_growth, *compared]
    if model and (policy.metrics or policy.max_growth):
        with suppress(MissingLedgerError), project.open(create=False) as store:
            baseline = promoted_baseline(store, benchmark.name, model, project.baseline_names())
            results = [r for run in baseline if unrecorded for r in read_results(store, run.run)]
            unrecorded = [
                name
                for name in unrecorded
                if all(MEASURES[name].value_of(each) is None for each in results)
                and not any(name in run.metrics for run in baseline)
            ]
    whose = f"The gate's policy for {benchmark.name}"
    if policy.min_score and not benchmark.scorer.gives_score:
        raise InputError(
            f"{whose} has a `min_score`, and the benchmark has no score. Move it into the `gate` "
            "of the benchmarks that have one."
        )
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
    measures = [name for name in policy.metrics if can_be_gated(name) and name not in names]
    for name in policy.metrics:
        if name in (benchmark.scorer.primary.metric_name, *measures):
            continue
        may_come = not seen or any(run.errors_of(name) for run in seen)
        if name not in names and not (name.startswith(open_ended) and may_come):
            close = get_close_matches(name, ("latency_p50", "latency_p95", "time_to_first_token"))
            hint = suggestion(name, [*names, *close]) or "They give none."
            yield f"names the metric {name}, which its scorers do not give. {hint}"
    for name in (*policy.max_growth, *measures):
        if not MEASURES[name].applies_to(benchmark):
            yield f"limits {name}, which its runs cannot have. {MEASURES[name].hint}".rstrip()


def _own_rules(project: Project, benchmark: str) -> dict[str, Any]:
    settings = project.settings.benchmarks.get(benchmark)
    return settings.gate.model_dump(exclude_unset=True) if settings else {}
