"""Runs the release gate: reads the candidates and baselines, decides, and records the decision."""

import getpass
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from benchledger.config.project import Project
from benchledger.domain.decisions import Decision, Policy
from benchledger.domain.errors import InputError
from benchledger.domain.events import GateDecided, GateOverridden
from benchledger.domain.runs import Run
from benchledger.domain.thresholds import is_stale
from benchledger.domain.values import drop_none
from benchledger.gating.baselines import assign_baselines, promoted_baseline
from benchledger.gating.causes import with_causes
from benchledger.gating.confirmation import apply_confirmation
from benchledger.gating.decision import (
    combine_verdicts,
    share_of_alpha,
)
from benchledger.gating.policy import general_policy, policy_for
from benchledger.gating.preferences import evaluate_with_choices
from benchledger.gating.reading import read_gate_input
from benchledger.queries.liveness import noting_death
from benchledger.storage.runs import find_run, list_runs
from benchledger.storage.store import Reader, Store, head


def gate(
    store: Store,
    project: Project,
    candidates: Sequence[str],
    baselines: Sequence[str] = (),
    *,
    rules: Mapping[str, Any] | None = None,
    override: str | None = None,
    confirmations: Mapping[str, str | None] | None = None,
    earlier: Mapping[str, str] | None = None,
) -> Decision:
    """Decide on the candidates as one release, and record the decision.

    `override` is a reason to let through whatever does not pass. The verdict stays as it is, and
    the override holds for that candidate and baseline whenever the gate is asked again. The other
    arguments are those of `evaluate_gate`.
    """
    require_reason(override)
    with store.reading() as snapshot:
        decision = evaluate_gate(
            snapshot, project, candidates, baselines, rules, override, confirmations, earlier
        )
    overrides = [
        GateOverridden(
            candidate=each.candidate, baselines=each.baselines, reason=override, by=_user()
        )
        for each in decision.comparisons
        if override and each.override
    ]
    store.append(GateDecided(decision=decision), *overrides)
    return decision


def require_reason(override: str | None) -> None:
    if override is not None and not override.strip():
        raise InputError('An override needs a reason, as in --override "Accepted for the launch".')


def evaluate_gate(
    source: Reader,
    project: Project,
    candidates: Sequence[str],
    baselines: Sequence[str] = (),
    rules: Mapping[str, Any] | None = None,
    override: str | None = None,
    confirmations: Mapping[str, str | None] | None = None,
    earlier: Mapping[str, str] | None = None,
) -> Decision:
    """Decide on the candidates as one release, without recording the decision.

    A candidate for which no baseline is given is compared with its promoted one. `rules` override
    the project file's policy. `confirmations` maps a candidate to the fresh run that was made to
    check its regression, or to None where none could be made. `earlier` maps each candidate that
    was not run just now to a note that says so.
    """
    policy = general_policy(project, drop_none(rules))
    contenders = find_contenders(source, project, candidates, baselines, rules)
    cases = [read_gate_input(source, *each, project.folder) for each in contenders]
    for case in cases:
        run = case.candidate
        case.override = override or case.override
        case.audit_is_stale = is_stale(case.audit, project.quality(run.benchmark))
        case.earlier = (earlier or {}).get(run.run) or _newer_partial_note(source, run, candidates)
    share, verdicts = share_of_alpha(cases), []
    for case in cases:
        first = evaluate_with_choices(source, project, case, policy, share)
        if confirmations and case.candidate.run in confirmations:
            second = None
            if trial := confirmations[case.candidate.run]:
                trial_case = read_gate_input(
                    source, find_run(source, trial), case.baseline, case.rules, project.folder
                )
                trial_case.earlier = case.earlier
                second = evaluate_with_choices(source, project, trial_case, policy, share)
            first = apply_confirmation(first, second)
        verdicts.append(first)
    return with_causes(source, project, combine_verdicts(verdicts, policy, head(source).hash))


class Contender(NamedTuple):
    candidate: Run
    baseline: Sequence[Run]
    policy: Policy


def find_contenders(
    source: Reader,
    project: Project,
    candidates: Sequence[str],
    baselines: Sequence[str] = (),
    rules: Mapping[str, Any] | None = None,
) -> Iterator[Contender]:
    """Yield each candidate with its policy, and with its given or else its promoted baseline."""
    runs, pools = (
        _find_distinct_runs(source, references) for references in (candidates, baselines)
    )
    pools = [noting_death(source, run) for run in pools]
    assigned, borrowed = assign_baselines(runs, pools), project.baseline_names()
    for run in runs:
        pool = assigned[run.run] or promoted_baseline(source, run.benchmark, run.model, borrowed)
        yield Contender(run, pool, policy_for(source, project, run.benchmark, drop_none(rules)))


def _newer_partial_note(source: Reader, run: Run, references: Sequence[str]) -> str | None:
    """Return a note if BENCHMARK:MODEL led to this run because the newest one is partial."""
    if f"{run.benchmark}:{run.model}" in references:
        series = list_runs(source, run.benchmark, run.model)
        newest = [each for each in series if not each.trial][-1]
        if newest.run != run.run:
            return (
                f"This is run {run.run} of {run.time:%Y-%m-%d %H:%M} UTC. The newer {newest.run} "
                "is partial, and is gated only by its id."
            )
    return None


def _find_distinct_runs(source: Reader, references: Iterable[str]) -> list[Run]:
    runs = (find_run(source, reference) for reference in references)
    return list({run.run: run for run in runs}.values())


def _user() -> str:
    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getpass.getuser()
    return "unknown"
