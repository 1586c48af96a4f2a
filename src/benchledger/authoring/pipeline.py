"""Runs the rounds that take a spec to a frozen benchmark. Start reading at `author`.

Each stage does only what the ledger shows is left to do, so the same call resumes interrupted work,
and only the model calls that were in flight are paid for again.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benchledger.authoring import pilots
from benchledger.authoring.adversary import attack
from benchledger.authoring.analyst import RoundFeedback, analyse, feedback_after
from benchledger.authoring.card import render_card
from benchledger.authoring.context import AuthoringContext
from benchledger.authoring.coverage import has_no_passage_left
from benchledger.authoring.designer import design
from benchledger.authoring.drafts import (
    PilotedDraft,
    best_draft,
    read_piloted_draft,
    read_piloted_drafts,
)
from benchledger.authoring.generator import generate, strengthen
from benchledger.authoring.orders import open_gaps, place_orders
from benchledger.authoring.resolved_spec import ResolvedSpec, anchor_items
from benchledger.authoring.result import AuthoringResult
from benchledger.authoring.spec import Spec, SpecLimits
from benchledger.authoring.summary import NO_PASSAGE_LEFT, ROUNDS_USED, summarise
from benchledger.authoring.validator import validate
from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError
from benchledger.domain.events import (
    AuthoringEnded,
    AuthoringStarted,
    RoundPiloted,
    RoundPlanned,
)
from benchledger.llm.base import StopReason, StopRequested
from benchledger.llm.event_loop import wait_for
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.leases import acquire_lease, hold_leases
from benchledger.storage.store import Batch, Reader, Store
from benchledger.storage.usage import last_call_time
from benchledger.storage.versions import (
    get_version,
    list_versions,
    read_benchmark,
    register_benchmark,
)
from benchledger.suites.sampling import SUITES

StageRunner = Callable[[str, str, Callable[[], None]], None]
"""Runs a stage, given its kind and its subject. The Prefect flow makes a task of each."""

_LIMIT_REASONS = ("budget", "time")


def prepare_authoring(source: Reader, resolved: ResolvedSpec) -> ResolvedSpec:
    """Checks that the authoring can start or resume, and returns the spec to continue with.

    A resumed revision gets back the base that it started from. Raises `InputError` if the name is
    taken, or if new work has a model that cannot be reached.
    """
    starts = [
        stored.event for stored in read_indexed_events(source, AuthoringStarted, resolved.name)
    ]
    if resolved.base:
        resolved = _with_first_base(source, resolved, starts)
    elif not starts:
        _check_name_is_free(source, resolved)
    if not read_indexed_events(source, RoundPlanned, _work_id(resolved)):
        wait_for(resolved.check_models_reachable())
    return resolved


def record_start(store: Store, resolved: ResolvedSpec) -> tuple[str, float]:
    """Records the start of an attempt. Returns the work id and the seconds of earlier attempts."""
    work, base, batch = _work_id(resolved), resolved.base, Batch()
    elapsed_s = _elapsed_s(store, resolved.name, work)
    batch.add(
        AuthoringStarted(
            benchmark=resolved.name,
            work=work,
            spec=batch.text(resolved.spec.model_dump_json(exclude_defaults=True)),
            revises=base.version if base else None,
            elapsed_s=elapsed_s,
            purpose="rank" if resolved.spec.target else "guard",
        )
    )
    with store.writing() as writer:
        if base:
            register_benchmark(writer, base)
        writer.write(batch)
    return work, elapsed_s


def _work_id(resolved: ResolvedSpec) -> str:
    return resolved.work_id(resolved.base.version if resolved.base else None)


def _with_first_base(
    source: Reader, resolved: ResolvedSpec, starts: list[AuthoringStarted]
) -> ResolvedSpec:
    """Restores the original base, if the current base is a version that this authoring made.

    Once a revision is frozen, the benchmark's name refers to it, and repeating the command must not
    revise it again.
    """
    assert resolved.base is not None
    for start in starts:
        if start.revises and start.work == resolved.work_id(start.revises):
            made = {
                each.event.version for each in read_indexed_events(source, RoundPiloted, start.work)
            }
            if resolved.base.version in made:
                first = read_benchmark(source, get_version(source, resolved.name, start.revises))
                return replace(resolved, base=first, anchors=anchor_items(first, resolved.spec))
    return resolved


def _check_name_is_free(source: Reader, resolved: ResolvedSpec) -> None:
    name = resolved.name
    if name in (*SUITES, *resolved.project.settings.benchmarks) or list_versions(source, name):
        raise InputError(
            f"There is a benchmark {name} already. Give the spec another `name`, or revise that "
            f"one with --from {name}."
        )


def _elapsed_s(source: Reader, name: str, work: str) -> float:
    """Returns the seconds that earlier attempts spent on the work.

    An attempt that was killed counts until its last recorded model call.
    """
    starts = [
        f for f in read_indexed_events(source, AuthoringStarted, name) if f.event.work == work
    ]
    if not starts:
        return 0.0
    began = starts[-1].time
    endings = [stored.time for stored in read_indexed_events(source, AuthoringEnded, work)]
    ended = max(began, last_call_time(source, work) or began, *endings)
    return starts[-1].event.elapsed_s + (ended - began).total_seconds()


def author(
    project: Project,
    store: Store,
    spec: Spec,
    limits: SpecLimits | None = None,
    *,
    base: Benchmark | None = None,
) -> AuthoringResult:
    """Writes a benchmark from `spec` and stores it in the ledger. It writes no file.

    `limits` replace the spec's, and `base` is the benchmark to revise. The same spec resumes where
    it stopped, and the reported cost then includes the earlier attempts.
    """
    spec = spec.model_copy(update={"limits": limits or spec.limits})
    resolved = prepare_authoring(store, ResolvedSpec.of(project, spec, base))
    return execute_authoring(store, resolved, lambda _kind, _subject, stage: stage())


def execute_authoring(
    store: Store, resolved: ResolvedSpec, run_stage: StageRunner
) -> AuthoringResult:
    """Runs the rounds, freezes the best draft, tests it on the held-out model and audits it.

    `resolved` must come from `prepare_authoring`. A lease keeps two authorings of one name from
    running at once.
    """
    with store.writing() as writer:
        lease = acquire_lease(writer, f"authoring of {resolved.name}")
    with hold_leases(store, [lease]):
        work, earlier_s = record_start(store, resolved)
        context = AuthoringContext(resolved, store, work, lease)
        stop = _run_until_stopped(partial(_run_rounds, context, run_stage))
        drafts = read_piloted_drafts(context)
        # After an outage the work can go on as it is, so nothing half done is frozen.
        can_freeze = (
            stop is None or stop in (ROUNDS_USED, NO_PASSAGE_LEFT) or stop.reason in _LIMIT_REASONS
        )
        chosen = best_draft(drafts) if drafts and can_freeze else None
        frozen = _freeze(context, chosen) if chosen else None
        if frozen:
            run_held_out_model = partial(pilots.run_held_out, context, frozen)
            stop = (
                _run_until_stopped(partial(run_stage, "hold out", frozen.name, run_held_out_model))
                or stop
            )
            run_stage("audit", frozen.name, partial(pilots.audit, context, frozen, "ending"))
        result = summarise(context, chosen, frozen, stop, earlier_s + context.elapsed_s)
        _record_end(context, result)
    return result


def _run_until_stopped(work: Callable[[], StopReason | None]) -> StopReason | None:
    """Runs `work` and returns why it stopped, if it did.

    A stop that only the user can resolve is raised as `InputError`.
    """
    try:
        return work()
    except StopRequested as error:
        if error.stop.needs_user:
            raise InputError(f"{error.stop.message} What was paid for is kept.") from None
        return error.stop


def _run_rounds(context: AuthoringContext, run_stage: StageRunner) -> StopReason | None:
    """Runs the rounds. Returns why they stopped, or None if a draft is final."""
    for number in range(1, context.spec.limits.rounds + 1):
        if number not in context.state.reports and (stop := _run_round(context, number, run_stage)):
            return stop
        if number + 1 not in context.state.plans:
            if _is_final(context, number):
                return None
            if has_no_passage_left(context):
                return NO_PASSAGE_LEFT
    return ROUNDS_USED


def _run_round(context: AuthoringContext, number: int, run_stage: StageRunner) -> StopReason | None:
    """Writes, pilots and analyses one round. Returns the reason if writing stopped early.

    What was accepted before a limit is still piloted, and the round stays open to be resumed.
    """

    def stage(kind: str, work: Callable[..., None], *arguments: object) -> None:
        run_stage(kind, f"round {number}", partial(work, context, *arguments))

    stop = _run_until_stopped(partial(_write_candidates, context, number, stage))
    has_new_items = any(entry.round == number for entry in context.state.accepted())
    if (stop.reason in _LIMIT_REASONS and has_new_items) if stop else context.state.accepted():
        stage("pilot", pilots.pilot, number)
    if not stop:
        stage("analyse", analyse, number)
    return stop


def _write_candidates(context: AuthoringContext, number: int, stage: Callable[..., None]) -> None:
    """Plans the round if need be, then orders and reviews candidates until none is pending."""
    state = context.state
    if not state.plans.get(number):
        is_new = number > 1 and number not in state.plans
        stage(
            "design",
            design,
            number,
            feedback_after(context, number - 1) if is_new else RoundFeedback(),
        )
    while True:
        if state.open_orders():
            stage("generate", generate)
        elif state.awaiting("validator"):
            stage("validate", validate)
        elif state.awaiting("adversary"):
            stage("attack", attack)
        elif state.awaiting("generator"):
            stage("strengthen", strengthen)
        elif not place_orders(context, number):
            return


def _is_final(context: AuthoringContext, number: int) -> bool:
    """Whether the round has a draft that no further round could improve."""
    if not (draft := read_piloted_draft(context, number)):
        return False
    is_off = draft.standing.shortfall or draft.standing.harder or open_gaps(context)
    return not (is_off or feedback_after(context, number).retire)


def _freeze(context: AuthoringContext, chosen: PilotedDraft) -> Benchmark:
    """Stores the chosen draft as a version of the benchmark, under the benchmark's own name."""
    resolved = context.resolved
    reason = f"Written by models ({context.work}, round {chosen.round})."
    if resolved.base:
        reason += f" It revises {resolved.base.version[:8]}, and keeps items to link the trend."
    # The spec's scorer has the judges' current addresses, which the stored draft's may not.
    own = resolved.scorer.for_items(chosen.draft.items).spec if resolved.scorer else None
    scorer = own or chosen.draft.scorer
    frozen = replace(chosen.draft, name=resolved.name, scorer=scorer, reason=reason)
    with context.store.writing() as writer:
        register_benchmark(writer, frozen)
    return frozen


def _record_end(context: AuthoringContext, result: AuthoringResult) -> None:
    """Records the outcome, the card, and the result from which the dashboard shows the work."""
    batch, rest = Batch(), result.model_copy(update={"audit": None, "analysis": None})
    batch.add(
        AuthoringEnded(
            work=context.work,
            outcome=result.outcome,
            version=result.benchmark_version,
            card=batch.text(render_card(context.spec, result)),
            result=batch.text(rest.model_dump_json()),
        )
    )
    context.commit(batch)
