"""One process's work on a run that it has claimed, until the run ends or stops."""

import asyncio
from functools import partial
from typing import NamedTuple

from benchledger.domain.errors import LedgerError
from benchledger.domain.events import RunFinished, RunStopped
from benchledger.domain.runs import INCOMPLETE, Result, Run, RunHeader
from benchledger.llm.base import OUT_OF_TIME, StopReason
from benchledger.llm.budget import Budget
from benchledger.llm.event_loop import on_interrupt
from benchledger.running.asking import RunExecutor
from benchledger.running.job import Job, ScoringJob
from benchledger.running.journal import EventBuffer
from benchledger.running.progress import progress_bar
from benchledger.running.reuse import ResponseCache
from benchledger.running.slots import Sample, SampleRecorder, pending_samples
from benchledger.running.watching import EarlyStopper
from benchledger.sessions.accounting import BudgetScope, read_budget
from benchledger.storage.leases import Lease, acquire_lease
from benchledger.storage.results import has_work_left, read_results
from benchledger.storage.runs import current_summary, find_run
from benchledger.storage.store import Store, Writer

INTERRUPTED = StopReason("interrupted", "The run was interrupted.")


class RunResult(NamedTuple):
    run: Run
    stop: StopReason | None


def claim_run(writer: Writer, run: str) -> Lease:
    return acquire_lease(writer, f"run {run}")


async def execute_run(
    store: Store,
    work: ScoringJob,
    header: RunHeader,
    claim: Lease,
    watch: EarlyStopper | None = None,
) -> RunResult:
    """Fill the run's open slots, record how it ended, and give up the claim."""
    try:
        with EventBuffer(store, claim) as journal:
            asking = RunExecutor(work, header.run, journal, _budget(store, work, header))
            if work.seconds is not None:
                asyncio.get_running_loop().call_later(work.seconds, asking.stop, OUT_OF_TIME)
            with on_interrupt(lambda: asking.stop(INTERRUPTED)):
                await _fill(store, work, header, journal, asking, watch)
        stop = end_run(store, work, header, claim, asking.stopped)
    except LedgerError as error:
        raise LedgerError(
            f"{error} What was stored is kept. To go on: benchledger resume {header.run}"
        ) from error
    except Exception as error:
        end_run(store, work, header, claim, StopReason("crashed", str(error)))
        raise
    return RunResult(find_run(store, header.run), stop)


async def _fill(
    store: Store,
    work: ScoringJob,
    header: RunHeader,
    journal: EventBuffer,
    asking: RunExecutor,
    watch: EarlyStopper | None,
) -> None:
    results = read_results(store, header.run)
    slots = pending_samples(store, results, work.benchmark.items, header.repeats)
    _fail_redacted(results, header.run, journal, slots)
    if not isinstance(work, Job):
        slots = [slot for slot in slots if slot.response]
    if watch:
        slots = watch.shuffled(slots)
        asking.listeners.append(partial(watch.hear, asking.stop))
    title = f"{header.benchmark} · {header.model}"
    with progress_bar(title, len(slots), shown=work.options.progress) as advance:
        asking.listeners.append(lambda _, score: advance(score))
        if isinstance(work, Job) and work.options.reuse:
            slots = await _ask_what_is_new(store, work, header, asking, slots)
        await asking.ask(slots)


def _fail_redacted(
    results: list[Result], run: str, journal: EventBuffer, slots: list[Sample]
) -> None:
    """An answer that was redacted before it was scored would otherwise be pending for good."""
    still_open = {(slot.item.id, slot.repeat) for slot in slots}
    for result in results:
        if result.awaits_score and result[:2] not in still_open:
            recorder = SampleRecorder(journal, run, result.item, result.repeat)
            recorder.left_unscored("The answer was redacted before it was scored.")


async def _ask_what_is_new(
    store: Store, job: Job, header: RunHeader, asking: RunExecutor, slots: list[Sample]
) -> list[Sample]:
    """New items go first, to learn what is served now. Returns the rest, with what fits that."""
    stock = ResponseCache(store, job, before=header.run)
    offered = list(zip(slots, stock.offer(slots), strict=True))
    await asking.ask([slot for slot, offer in offered if not offer.reused_from])
    fresh = [r for r in read_results(store, header.run) if r.answer and not r.reused]
    rest = [slot for slot, offer in offered if offer.reused_from]
    return stock.offer(rest, {result.served_model for result in fresh})


def _budget(store: Store, work: ScoringJob, header: RunHeader) -> Budget:
    own = BudgetScope("run", work.options, header.run)
    return read_budget(store, own, BudgetScope("night", work.night_cap, header.night))


def end_run(
    store: Store, work: ScoringJob, header: RunHeader, claim: Lease, stop: StopReason | None
) -> StopReason | None:
    """Record how the run ended. Returns why it stopped, or None if it is complete."""
    summary = current_summary(store, header, work.benchmark.entries)
    if stop is None and has_work_left(store, header, summary):
        stop = StopReason(
            INCOMPLETE, f"The run ended with {summary.pending:,} results still to come."
        )
    with store.writing() as writer:
        claim.renew(writer)
        writer.append(
            RunStopped(run=header.run, reason=stop.reason, summary=summary)
            if stop
            else RunFinished(run=header.run, summary=summary)
        )
        claim.release(writer)
    return stop
