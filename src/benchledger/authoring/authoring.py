"""From a spec to a frozen benchmark. Each stage does only what the ledger shows to be undone."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benchledger.authoring import pilots
from benchledger.authoring.adversary import attack
from benchledger.authoring.analyst import RoundFeedback, analyse, feedback_after
from benchledger.authoring.card import card
from benchledger.authoring.commission import ResolvedSpec
from benchledger.authoring.designer import design
from benchledger.authoring.desk import AuthoringContext
from benchledger.authoring.drafts import Piloted, all_piloted, best, piloted
from benchledger.authoring.generator import generate, strengthen
from benchledger.authoring.orders import place_orders
from benchledger.authoring.result import Authored
from benchledger.authoring.spec import Spec, SpecLimits
from benchledger.authoring.starting import announce, resumed
from benchledger.authoring.summary import ROUNDS_USED, summarise
from benchledger.authoring.validator import validate
from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError
from benchledger.domain.events import AuthoringEnded
from benchledger.llm.base import StopReason, StopRequested
from benchledger.storage.leases import acquire_lease, holding_leases
from benchledger.storage.store import Batch, Store
from benchledger.storage.versions import register_benchmark

Take = Callable[[str, str, Callable[[], None]], None]
"""Carries out a stage, given its kind and what it works on."""

_LIMITS = ("budget", "time")


def author(
    project: Project,
    store: Store,
    spec: Spec,
    limits: SpecLimits | None = None,
    *,
    base: Benchmark | None = None,
) -> Authored:
    """`limits` replace the spec's. `base` is the benchmark to revise. No file is written.

    The same spec again goes on where it stopped, and its cost then includes the earlier cost.
    """
    spec = spec.model_copy(update={"limits": limits or spec.limits})
    commission = resumed(store, ResolvedSpec.of(project, spec, base))
    return carry_out(store, commission, lambda _kind, _subject, stage: stage())


def carry_out(store: Store, commission: ResolvedSpec, take: Take) -> Authored:
    """`commission` has been through `resumed`."""
    with store.writing() as writer:
        claim = acquire_lease(writer, f"authoring of {commission.name}")
    with holding_leases(store, [claim]):
        work, earlier_s = announce(store, commission)
        desk = AuthoringContext(commission, store, work, claim)
        stop = _until_halted(partial(_rounds, desk, take))
        drafts = all_piloted(desk)
        # After an outage the work can go on as it is, so nothing half done is frozen.
        can_freeze = stop is None or stop == ROUNDS_USED or stop.reason in _LIMITS
        chosen = best(drafts) if drafts and can_freeze else None
        frozen = _freeze(desk, chosen) if chosen else None
        if frozen:
            testing = partial(pilots.hold_out, desk, frozen)
            stop = _until_halted(partial(take, "hold out", frozen.name, testing)) or stop
            take("audit", frozen.name, partial(pilots.audit, desk, frozen, "ending"))
        result = summarise(desk, chosen, frozen, stop, earlier_s + desk.elapsed_s)
        _end(desk, result)
    return result


def _until_halted(work: Callable[[], StopReason | None]) -> StopReason | None:
    try:
        return work()
    except StopRequested as halt:
        if halt.stop.needs_user:
            raise InputError(f"{halt.stop.message} What was paid for is kept.") from None
        return halt.stop


def _rounds(desk: AuthoringContext, take: Take) -> StopReason | None:
    """None if no further round is called for."""
    for number in range(1, desk.spec.limits.rounds + 1):
        if number not in desk.record.reports and (stop := _round(desk, number, take)):
            return stop
        if number + 1 not in desk.record.plans and _is_settled(desk, number):
            return None
    return ROUNDS_USED


def _round(desk: AuthoringContext, number: int, take: Take) -> StopReason | None:
    """What was written before a limit is still piloted. The round stays open, to be resumed."""

    def stage(kind: str, work: Callable[..., None], *arguments: object) -> None:
        take(kind, f"round {number}", partial(work, desk, *arguments))

    stop = _until_halted(partial(_write, desk, number, stage))
    has_news = any(entry.round == number for entry in desk.record.accepted())
    if (stop.reason in _LIMITS and has_news) if stop else desk.record.accepted():
        stage("pilot", pilots.pilot, number)
    if not stop:
        stage("analyse", analyse, number)
    return stop


def _write(desk: AuthoringContext, number: int, stage: Callable[..., None]) -> None:
    record = desk.record
    if not record.plans.get(number):
        is_new = number > 1 and number not in record.plans
        stage(
            "design",
            design,
            number,
            feedback_after(desk, number - 1) if is_new else RoundFeedback(),
        )
    while True:
        if record.open_orders():
            stage("generate", generate)
        elif record.awaiting("validator"):
            stage("validate", validate)
        elif record.awaiting("adversary"):
            stage("attack", attack)
        elif record.awaiting("generator"):
            stage("strengthen", strengthen)
        elif not place_orders(desk, number):
            return


def _is_settled(desk: AuthoringContext, number: int) -> bool:
    """Its draft is complete, and holds no item that the audit objects to."""
    draft = piloted(desk, number)
    return bool(draft and draft.is_complete and not feedback_after(desk, number).retire)


def _freeze(desk: AuthoringContext, chosen: Piloted) -> Benchmark:
    commission = desk.commission
    reason = f"Written by models ({desk.work}, round {chosen.round})."
    if commission.base:
        reason += f" It revises {commission.base.version[:8]}, and keeps items to link the trend."
    scorer = commission.scorer.spec if commission.scorer else chosen.draft.scorer
    frozen = replace(chosen.draft, name=commission.name, scorer=scorer, reason=reason)
    with desk.store.writing() as writer:
        register_benchmark(writer, frozen)
    return frozen


def _end(desk: AuthoringContext, result: Authored) -> None:
    batch = Batch()
    ending = {"outcome": result.outcome, "version": result.benchmark_version}
    batch.add(AuthoringEnded(work=desk.work, **ending, card=batch.text(card(desk.spec, result))))
    desk.commit(batch)
