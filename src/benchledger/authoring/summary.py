"""Builds the result of an authoring from what the ledger holds of it."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from benchledger.analysis import Analysis
from benchledger.authoring.analyst import rule_based_analysis, stored_analysis
from benchledger.authoring.context import AuthoringContext
from benchledger.authoring.drafts import PilotedDraft, read_piloted_drafts
from benchledger.authoring.pilots import has_usable_score, run_of
from benchledger.authoring.result import (
    AuthoringResult,
    Outcome,
    PilotScore,
    RoundResult,
    Spending,
    funnel_of,
)
from benchledger.authoring.usage import project_settings
from benchledger.domain.audits import Audit
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import format_list
from benchledger.domain.events import AgentReplied
from benchledger.domain.runs import Run
from benchledger.domain.spending import Usage
from benchledger.llm.base import StopReason
from benchledger.quality.checks.runner import is_cut_short
from benchledger.quality.predictions import grade_predictions
from benchledger.storage.decisions import latest_audit
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.results import read_results, scores_by_item
from benchledger.storage.runs import runs_of_night
from benchledger.storage.usage import spent

ROUNDS_USED = StopReason(
    "rounds", "All rounds are used. To go on, raise limits.rounds and run it again."
)
_JUDGE_UNAUDITED = StopReason(
    "audit", "The budget or the time ran out before the judge was audited."
)
_SCORER_UNAUDITED = StopReason(
    "audit", "The scorer costs money, so it was not audited. Run `audit` with --budget."
)
_ADVICE = {
    "budget": "The budget is reached. To go on without paying again, raise it and run it again.",
    "time": "The time limit is reached. To go on without paying again, run it again.",
}


def summarise(
    context: AuthoringContext,
    chosen: PilotedDraft | None,
    frozen: Benchmark | None,
    stop: StopReason | None,
    seconds: float,
) -> AuthoringResult:
    """Builds the result. `frozen` is the draft `chosen`, stored under the benchmark's name."""
    resolved, spec = context.resolved, context.spec
    items = frozen.items if frozen else ()
    kept = {item.id for item in resolved.anchors}
    audit = latest_audit(context.store, frozen.name, frozen.version) if frozen else None
    held_out = run_of(context, frozen, resolved.held_out) if frozen else None
    held_out = held_out if held_out and has_usable_score(held_out) else None
    outcome: Outcome = "empty" if stop == ROUNDS_USED else "stopped"
    if chosen and audit:
        why = _SCORER_UNAUDITED if resolved.scorer and resolved.scorer.is_paid else _JUDGE_UNAUDITED
        unchecked = why if is_cut_short(audit) else None
        stop = stop or unchecked
        outcome = "done" if chosen.is_complete and held_out and not unchecked else "incomplete"
        outcome = outcome if audit.passed else "failed_audit"
    total = _spending(context, "all", spent(context.store, context.work))
    replies = (
        stored.event for stored in read_indexed_events(context.store, AgentReplied, context.work)
    )
    analysis = _analysis(context, chosen) if chosen else None
    return AuthoringResult(
        work=context.work,
        outcome=outcome,
        benchmark=resolved.name,
        benchmark_version=frozen.version if frozen else None,
        items=len(items),
        size=spec.size,
        categories=dict(Counter(item.category or "(none)" for item in items).most_common()),
        computed=sum(bool(item.metadata.get("computed")) for item in items if item.id not in kept),
        scorer=str(frozen.scorer) if frozen else None,
        settings=project_settings(resolved, frozen) if frozen else None,
        revises=resolved.base.version if resolved.base else None,
        kept=sum(item.id in kept for item in items),
        target=(spec.difficulty.low, spec.difficulty.high),
        target_met=bool(chosen and not chosen.miss),
        limit=stop.reason if stop else None,
        funnel=funnel_of(context.state, {item.id for item in items}),
        rounds=tuple(_round_result(context, each) for each in read_piloted_drafts(context)),
        held_out=_pilot_score(context, held_out) if held_out else None,
        analysis=analysis,
        audit=audit,
        roles={role: agent.spec.id for role, agent in resolved.agents.items()},
        unusable_replies=dict(Counter(reply.role for reply in replies if reply.problem)),
        cost_usd=total.cost_usd,
        tokens=total.tokens,
        spending=tuple(_spending_by_part(context)),
        minutes=round(seconds / 60, 2),
        notes=tuple(_notes(context, stop, analysis, audit)),
    )


def _analysis(context: AuthoringContext, chosen: PilotedDraft) -> Analysis:
    return stored_analysis(context, chosen.round) or rule_based_analysis(context, chosen)


def _round_result(context: AuthoringContext, piloted: PilotedDraft) -> RoundResult:
    return RoundResult(
        round=piloted.round,
        benchmark_version=piloted.draft.version,
        items=len(piloted.draft.items),
        pilots=tuple(_pilot_score(context, run) for run in piloted.runs),
    )


def _pilot_score(context: AuthoringContext, run: Run) -> PilotScore:
    twice = [s for s in scores_by_item(read_results(context.store, run.run)).values() if len(s) > 1]
    predictions = grade_predictions(context.store, run.benchmark, run.benchmark_version)
    return PilotScore(
        model=run.model,
        run=run.run,
        score=run.score,
        interval=run.interval,
        errors=run.errors,
        repeatable=fmean(len(set(each)) == 1 for each in twice) if twice else None,
        prediction=next((each for each in predictions if each.model == run.model), None),
    )


def _spending_by_part(context: AuthoringContext) -> Iterator[Spending]:
    """Splits the spending between the roles and audits, the pilots, and the held-out run."""
    parts = {"pilots": Usage(), "held out": Usage()}
    rest = spent(context.store, context.work)
    for run in runs_of_night(context.store, context.work):
        part, usage = "pilots" if run.trial else "held out", spent(context.store, run.run)
        parts[part], rest = parts[part].plus(usage), rest.minus(usage)
    return (_spending(context, *each) for each in ({"roles and audits": rest} | parts).items())


def _spending(context: AuthoringContext, part: str, usage: Usage) -> Spending:
    priced = all(model.price is not None for model in context.resolved.called_models)
    cost = abs(round(usage.usd, 10)) if priced else None
    return Spending(part=part, tokens=usage.tokens, cost_usd=cost)


def _notes(
    context: AuthoringContext,
    stop: StopReason | None,
    analysis: Analysis | None,
    audit: Audit | None,
) -> Iterator[str]:
    """Yields the advice and caveats that the user should read with the result."""
    resolved = context.resolved
    if stop == ROUNDS_USED and not context.state.pilots:
        yield "The dashboard shows each rejection. Try stronger models, or a clearer spec."
    elif stop:
        yield _ADVICE.get(stop.reason, stop.message)
        if stop.reason not in (*_ADVICE, ROUNDS_USED.reason):
            yield "To go on without paying again, run it again."
    if audit and audit.suspects:
        yield f"The audit suspects the answers of {format_list(audit.suspects)}. Check them."
    yield from (plan.note for plan in context.state.plans.values() if plan and plan.note)
    if analysis and not analysis.narrative:
        yield "The analyst's model gave no account, so the analysis is by rule alone."
    if resolved.agents["validator"].spec.id == resolved.agents["generator"].spec.id:
        yield "One model wrote and validated the items, so its own mistakes may have passed."
    if not resolved.is_held_out_unseen:
        yield f"{resolved.held_out.spec.name} has a role too, so it was held out of pilots only."
