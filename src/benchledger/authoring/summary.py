"""Builds the result of an authoring from what the ledger holds of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from shlex import quote
from statistics import fmean

from benchledger.analysis import Analysis
from benchledger.authoring.analyst import is_worth_narrating, rule_based_analysis, stored_analysis
from benchledger.authoring.citations import quote_of, section_of
from benchledger.authoring.context import AuthoringContext
from benchledger.authoring.drafts import (
    PilotedDraft,
    Weakness,
    new_items,
    read_piloted_drafts,
    weakness_of,
)
from benchledger.authoring.orders import MOST_TRIES
from benchledger.authoring.pilots import as_answered, has_usable_score, run_of
from benchledger.authoring.resolved_spec import interleave
from benchledger.authoring.result import (
    ANY_SCORE,
    AuthoringResult,
    Outcome,
    PilotScore,
    RoundResult,
    SampleItem,
    Spending,
    funnel_of,
)
from benchledger.authoring.shortcuts import chosen_shortcuts
from benchledger.authoring.usage import project_settings
from benchledger.domain.audits import Audit
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import format_list
from benchledger.domain.events import AgentReplied
from benchledger.domain.items import Item
from benchledger.domain.runs import Run
from benchledger.domain.spending import Usage
from benchledger.domain.values import JsonObject
from benchledger.llm.base import StopReason
from benchledger.quality.checks.runner import is_cut_short
from benchledger.quality.excerpts import excerpts
from benchledger.quality.predictions import grade_predictions
from benchledger.storage.decisions import latest_audit
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.results import read_results, scores_by_item
from benchledger.storage.runs import runs_of_night
from benchledger.storage.usage import count_calls, spent

ROUNDS_USED = StopReason(
    "rounds", "All rounds are used. To go on, raise limits.rounds and run it again."
)
NO_PASSAGE_LEFT = StopReason(
    "documents",
    "The generator found nothing more to ask in the documents. Add documents that are about the "
    "spec's capability, or lower `size`.",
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
_WEAKNESSES: dict[Weakness, tuple[str, str]] = {
    "guessing": ("none scored clearly above zero or chance", "name stronger pilot.models"),
    "cut_off": ("most answers were cut off", "raise the pilots' max_tokens"),
    "unreadable": ("most answers were unreadable", "name pilot.models that keep to a format"),
}
"""What each weakness of the pilots is, and its remedy."""
_SAMPLES, _SAMPLE_LENGTH = 5, 800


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
    held_out = run_of(context, as_answered(frozen), resolved.held_out) if frozen else None
    held_out = held_out if held_out and has_usable_score(held_out) else None
    target, new = spec.target, sum(item.id not in kept for item in items)
    outcome: Outcome = "empty" if stop in (ROUNDS_USED, NO_PASSAGE_LEFT) else "stopped"
    lack = _lack(context, chosen, held_out) if chosen else None
    if chosen and audit:
        why = _SCORER_UNAUDITED if resolved.scorer and resolved.scorer.is_paid else _JUDGE_UNAUDITED
        unchecked = why if is_cut_short(audit) else None
        stop = stop or unchecked
        is_whole = chosen.standing.is_complete and held_out and not (unchecked or lack)
        outcome = "done" if is_whole else "incomplete"
        outcome = outcome if audit.passed else "failed_audit"
    calls, choice = count_calls(context.store, context.work), chosen_shortcuts(context)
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
        coverage=chosen.standing.coverage if chosen else None,
        samples=tuple(_samples(context, frozen)) if frozen else (),
        computed=sum(bool(item.metadata.get("computed")) for item in items if item.id not in kept),
        scorer=str(frozen.scorer) if frozen else None,
        settings=_settings(context, frozen) if frozen else None,
        revises=resolved.base.version if resolved.base else None,
        kept=sum(item.id in kept for item in items),
        target=(target.low, target.high) if target else ANY_SCORE,
        target_met=bool(chosen and not chosen.standing.miss),
        limit=stop.reason if stop else lack,
        shortcuts=choice.shortcuts,
        shortcuts_chosen_by=choice.chosen_by,
        funnel=funnel_of(context.state, {item.id for item in items}),
        rounds=tuple(_round_result(context, each) for each in read_piloted_drafts(context)),
        held_out=_pilot_score(context, held_out) if held_out else None,
        analysis=analysis,
        audit=audit,
        roles={role: agent.spec.id for role, agent in resolved.agents.items()},
        unusable_replies=dict(Counter(reply.role for reply in replies if reply.problem)),
        cost_usd=total.cost_usd,
        tokens=total.tokens,
        tokens_per_item=round(total.tokens / new) if new else None,
        calls_per_item=round(calls / new, 1) if new else None,
        spending=tuple(_spending_by_part(context)),
        minutes=round(seconds / 60, 2),
        notes=tuple(_notes(context, stop, chosen, held_out, audit)),
    )


def _lack(context: AuthoringContext, chosen: PilotedDraft, held_out: Run | None) -> str | None:
    """Names what keeps the work from being done although no limit was reached, if anything does.

    Without a target any score will do, but some model must have shown that the items can be
    answered.
    """
    standing = chosen.standing
    is_unproven = not (held_out and not weakness_of([held_out], chosen.draft.items))
    if standing.weakness and (standing.miss if context.spec.target else is_unproven):
        return "pilots"
    return "coverage" if standing.gaps else None


def _settings(context: AuthoringContext, frozen: Benchmark) -> JsonObject:
    settings = project_settings(context.resolved, frozen)
    return settings if context.spec.target else settings | {"purpose": "guard"}


def _samples(context: AuthoringContext, frozen: Benchmark) -> Iterator[SampleItem]:
    """Yields a few new items, from different categories and candidates."""
    categories: dict[str | None, dict[str, Item]] = defaultdict(dict)
    for item, order in new_items(context, frozen):
        categories[item.category].setdefault(order.id, item)
    # A citation says more than an excerpt of the passage would.
    bare = (i.model_copy(update={"context": None}) if section_of(i) else i for i in frozen.items)
    texts = excerpts(bare, _SAMPLE_LENGTH)
    for item in interleave(list(each.values()) for each in categories.values())[:_SAMPLES]:
        yield SampleItem(
            id=item.id,
            category=item.category,
            question=texts[item.id],
            answer=item.target[0],
            section=section_of(item),
            quote=quote_of(item) or None,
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
        is_pilot = any(run.model == model.spec.name for model in context.resolved.pilots)
        part, usage = "pilots" if is_pilot else "held out", spent(context.store, run.run)
        parts[part], rest = parts[part].plus(usage), rest.minus(usage)
    return (_spending(context, *each) for each in ({"roles and audits": rest} | parts).items())


def _spending(context: AuthoringContext, part: str, usage: Usage) -> Spending:
    priced = all(model.price is not None for model in context.resolved.called_models)
    cost = abs(round(usage.usd, 10)) if priced else None
    return Spending(part=part, tokens=usage.tokens, cost_usd=cost)


def _notes(
    context: AuthoringContext,
    stop: StopReason | None,
    chosen: PilotedDraft | None,
    held_out: Run | None,
    audit: Audit | None,
) -> Iterator[str]:
    """Yields the advice and caveats that the user should read with the result."""
    resolved = context.resolved
    if stop == ROUNDS_USED and not context.state.pilots:
        yield "The dashboard shows each rejection. Try stronger models, or a clearer spec."
    elif stop:
        yield _ADVICE.get(stop.reason, stop.message)
        if stop.reason not in (*_ADVICE, ROUNDS_USED.reason, NO_PASSAGE_LEFT.reason):
            yield "To go on without paying again, run it again."
    if chosen and chosen.standing.weakness:
        yield _weak_pilots_note(context, chosen, chosen.standing.weakness, held_out)
    if chosen and chosen.standing.gaps and not stop:
        yield (
            f"What is missing failed {MOST_TRIES} orders, or has no place within the size. The "
            "dashboard shows each rejection. Write those items yourself, or change the spec, which "
            "starts over."
        )
    elif chosen and chosen.standing.coverage.missing_categories and not chosen.standing.gaps:
        yield "The spec's size has no place for every category."
    # The runs on closed-book items are of their open-book form, which has an audit of its own.
    if suspects := chosen and audit and (audit.suspects or chosen.audit_of_runs.suspects):
        yield f"The audit suspects the answers of {format_list(suspects)}. Check them."
    yield from resolved.document_notes
    yield from (plan.note for plan in context.state.plans.values() if plan and plan.note)
    if chosen and is_worth_narrating(chosen) and not _analysis(context, chosen).narrative:
        yield "The analyst's model gave no account, so the analysis is by rule alone."
    if resolved.agents["validator"].spec.id == resolved.agents["generator"].spec.id:
        yield "One model wrote and validated the items, so its own mistakes may have passed."
    if not resolved.is_held_out_unseen:
        yield f"{resolved.held_out.spec.name} has a role too, so it was held out of pilots only."


def _weak_pilots_note(
    context: AuthoringContext, chosen: PilotedDraft, weakness: Weakness, held_out: Run | None
) -> str:
    """Says that the pilots' scores are no evidence, and how to get some."""
    what, remedy = _WEAKNESSES[weakness]
    if held_out and not weakness_of([held_out], chosen.draft.items):
        check = f"{held_out.model} scored {held_out.score:.0%}, so the items can be answered."
    else:
        check = (
            f"The answers or the scorer may also be wrong, so read some (benchledger show "
            f"{chosen.strongest.run}), and try a capable model or your service: benchledger run "
            f"{quote(context.resolved.name)} --model MODEL."
        )
    return (
        f"The pilots are too weak to tell anything: {what}. No item was replaced as too hard. "
        f"{check} To measure the difficulty, {remedy}, which starts over."
    )
