"""Takes a spec to a frozen benchmark. Each stage does only what the ledger shows is left to do.

From a spec to a frozen benchmark. Each stage does only what the ledger shows to be undone.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import ceil, floor

from benchledger.authoring import pilots
from benchledger.authoring.adversary import attack
from benchledger.authoring.analyst import RoundFeedback, analyse, feedback_after
from benchledger.authoring.card import card
from benchledger.authoring.context import AuthoringContext, ResolvedSpec, anchors_of
from benchledger.authoring.designer import design
from benchledger.authoring.drafts import Piloted, all_piloted, best, piloted
from benchledger.authoring.generator import generate, strengthen
from benchledger.authoring.result import Authored
from benchledger.authoring.spec import Spec, SpecLimits
from benchledger.authoring.state import LEVELS, AuthoringState, Order, Orders, Plan
from benchledger.authoring.summary import ROUNDS_USED, summarise
from benchledger.authoring.validator import validate
from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError
from benchledger.domain.events import (
    AuthoringEnded,
    AuthoringStarted,
    CandidatesOrdered,
    RoundPiloted,
    RoundPlanned,
)
from benchledger.llm.base import StopReason, StopRequested
from benchledger.llm.event_loop import wait_for
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.leases import acquire_lease, holding_leases
from benchledger.storage.store import Batch, Reader, Store
from benchledger.storage.usage import last_payment, spent
from benchledger.storage.versions import (
    get_version,
    list_versions,
    read_benchmark,
    register_benchmark,
)
from benchledger.suites.sampling import SUITES


def resumed(source: Reader, commission: ResolvedSpec) -> ResolvedSpec:
    """The commission as it was first given. Raises `InputError` if it cannot be carried out."""
    starts = [
        filing.event for filing in read_indexed_events(source, AuthoringStarted, commission.name)
    ]
    if commission.base:
        commission = _with_first_base(source, commission, starts)
    elif not starts:
        _check_name_is_free(source, commission)
    if not read_indexed_events(source, RoundPlanned, _work(commission)):
        wait_for(commission.reach())
    return commission


def announce(store: Store, commission: ResolvedSpec) -> tuple[str, float]:
    """The work's id, and the seconds that earlier processes spent on it."""
    work, base, batch = _work(commission), commission.base, Batch()
    elapsed_s = _elapsed_s(store, commission.name, work)
    batch.add(
        AuthoringStarted(
            benchmark=commission.name,
            work=work,
            spec=batch.text(commission.spec.model_dump_json(exclude_defaults=True)),
            revises=base.version if base else None,
            elapsed_s=elapsed_s,
        )
    )
    with store.writing() as writer:
        if base:
            register_benchmark(writer, base)
        writer.write(batch)
    return work, elapsed_s


def _work(commission: ResolvedSpec) -> str:
    return commission.work(commission.base.version if commission.base else None)


def _with_first_base(
    source: Reader, commission: ResolvedSpec, starts: list[AuthoringStarted]
) -> ResolvedSpec:
    """Once a revision is frozen the name stands for it, but the same command must not revise it."""
    assert commission.base is not None
    for start in starts:
        if start.revises and start.work == commission.work(start.revises):
            made = {
                each.event.version for each in read_indexed_events(source, RoundPiloted, start.work)
            }
            if commission.base.version in made:
                first = read_benchmark(source, get_version(source, commission.name, start.revises))
                return replace(commission, base=first, anchors=anchors_of(first, commission.spec))
    return commission


def _check_name_is_free(source: Reader, commission: ResolvedSpec) -> None:
    name = commission.name
    if name in (*SUITES, *commission.project.settings.benchmarks) or list_versions(source, name):
        raise InputError(
            f"There is a benchmark {name} already. Give the spec another `name`, or revise that "
            f"one with --from {name}."
        )


def _elapsed_s(source: Reader, name: str, work: str) -> float:
    """A process that was killed counts until the last reply of a role."""
    starts = [
        f for f in read_indexed_events(source, AuthoringStarted, name) if f.event.work == work
    ]
    if not starts:
        return 0.0
    began = starts[-1].time
    endings = [filing.time for filing in read_indexed_events(source, AuthoringEnded, work)]
    ended = max(began, last_payment(source, work) or began, *endings)
    return starts[-1].event.elapsed_s + (ended - began).total_seconds()


_FIRST_BATCH, _LARGEST_BATCH = 12, 40
"""Small, so that a limit leaves few candidates that are paid for and undecided."""
_FRUITLESS = 8
"""After this many orders in a row without a survivor, a round's plan is given up."""
_SURVIVAL = 0.7
_SHOWN_AS_WRITTEN = 6


def place_orders(desk: AuthoringContext, number: int) -> bool:
    """Whether any were placed."""
    record, plan = desk.record, desk.record.plans[number]
    missing = desk.spec.size - len(desk.commission.anchors) - len(record.accepted_items())
    if plan is None or missing <= 0 or _fruitless(record, number) >= _FRUITLESS:
        return False
    count = min(_batch_size(desk, number, plan, missing), _affordable(desk))
    orders = _orders(desk, number, plan, count)
    batch = Batch()
    text = batch.text(Orders(orders=orders).model_dump_json())
    batch.add(CandidatesOrdered(work=desk.work, round=number, count=len(orders), orders=text))
    desk.commit(batch)
    return True


def _ordered(record: AuthoringState, number: int) -> int:
    return sum(event.count for event, _ in record.batches if event.round == number)


def _fruitless(record: AuthoringState, number: int) -> int:
    fruitful = {entry.candidate.order.id for entry in record.accepted() if entry.candidate}
    count = 0
    for event, orders in reversed(record.batches):
        if event.round != number or any(order.id in fruitful for order in orders):
            break
        count += event.count
    return count


def _batch_size(desk: AuthoringContext, number: int, plan: Plan, missing: int) -> int:
    """A round's first is spread over the categories. Later ones go by what has been yielded."""
    if ordered := _ordered(desk.record, number):
        made = [len(entry.items) for entry in desk.record.accepted() if entry.round == number]
        # Too few only takes another batch, while too many are paid for in vain.
        wanted = ceil(missing / max(sum(made) / ordered, _SURVIVAL * max(made, default=1)))
        return min(wanted, _LARGEST_BATCH if made else _FRUITLESS)
    wanted = ceil(missing / (desk.spec.per_template * _SURVIVAL))
    return min(max(wanted, min(missing, len(plan.categories))), _FIRST_BATCH)


def _affordable(desk: AuthoringContext) -> int:
    """How many orders the budget can see through to a verdict, at their cost so far."""
    ordered = sum(event.count for event, _ in desk.record.batches)
    cap, used = desk.cap("writing"), spent(desk.store, desk.work)
    pairs = (cap.budget_usd, used.usd), (cap.budget_tokens, used.tokens)
    counts = [int(ordered * (most / gone - 1)) for most, gone in pairs if most and gone and ordered]
    return max(1, min(counts, default=_LARGEST_BATCH))


def _orders(desk: AuthoringContext, number: int, plan: Plan, count: int) -> tuple[Order, ...]:
    """Each goes to the category that has least; a category that keeps failing gets fewer."""
    record, spec = desk.record, desk.spec
    earlier = [order for _, orders in record.batches for order in orders]
    asked = Counter(order.category.name for order in earlier)
    filled = Counter(item.category for item in record.accepted_items())
    first, orders = _ordered(record, number) + 1, []
    for n in range(count):
        category = min(plan.categories, key=lambda c: filled[c.name] + asked[c.name] / 2)
        turn, variations = asked[category.name], category.variations
        place = len(earlier) + n
        orders.append(
            Order(
                id=f"r{number}-{first + n:04d}",
                category=category,
                variation=variations[turn % len(variations)] if variations else None,
                level=LEVELS[plan.level],
                guidance=plan.guidance,
                unanswerable=_due(place + 1, spec.unanswerable) > _due(place, spec.unanswerable),
                unlike=_written(record, category.name),
            )
        )
        asked[category.name] += 1
        filled[category.name] += spec.per_template
    return tuple(orders)


def _due(orders: int, share: float) -> int:
    return floor(orders * share + 0.5)


def _written(record: AuthoringState, category: str) -> tuple[str, ...]:
    same = [e.id for e in record.in_order() if e.items and e.items[0].category == category]
    return tuple(same[-_SHOWN_AS_WRITTEN:])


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
