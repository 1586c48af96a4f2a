"""Starts a run or takes one up again, and works on it until it ends or stops."""

import asyncio
import secrets
import subprocess
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.domain.errors import LedgerError
from benchledger.domain.events import RunFinished, RunResumed, RunStarted, RunStopped
from benchledger.domain.runs import INCOMPLETE, Result, Run, RunHeader
from benchledger.llm.base import OUT_OF_TIME, StopReason
from benchledger.llm.budget import Budget
from benchledger.llm.event_loop import on_interrupt, wait_for
from benchledger.running.early_stopping import EarlyStopper, require_baseline
from benchledger.running.executor import (
    EventBuffer,
    RunExecutor,
    Sample,
    SampleRecorder,
    pending_samples,
)
from benchledger.running.job import Job, ScoringJob
from benchledger.running.progress import progress_bar
from benchledger.running.response_cache import ResponseCache
from benchledger.scoring.grading import judges_open
from benchledger.sessions.accounting import BudgetScope, read_budget
from benchledger.storage.leases import Lease, acquire_lease
from benchledger.storage.results import has_work_left, read_results
from benchledger.storage.runs import current_summary, find_run
from benchledger.storage.store import Batch, Store, Writer
from benchledger.storage.versions import register_benchmark, register_model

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


def run_job(project: Project, job: Job, resumed: RunHeader | None = None) -> RunResult:
    """Nothing is stored unless the model can be opened."""
    return wait_for(_run(project, job, resumed))


async def _run(project: Project, job: Job, resumed: RunHeader | None) -> RunResult:
    try:
        await job.model.open()
        async with judges_open(job.scorer):
            with project.open() as store:
                return await _begin(project, store, job, resumed)
    finally:
        await job.model.close()


async def _begin(project: Project, store: Store, job: Job, resumed: RunHeader | None) -> RunResult:
    watched = job.options.stop_early and resumed is None
    if watched:
        require_baseline(store, project, job)
    header, claim = open_run(store, job, resumed)
    return await execute_run(
        store, job, header, claim, EarlyStopper(store, project, header) if watched else None
    )


def open_run(store: Store, job: Job, resumed: RunHeader | None) -> tuple[RunHeader, Lease]:
    """Claim the run, and record that it starts or goes on."""
    header = resumed or _new_header(job)
    with store.writing() as writer:
        claim = claim_run(writer, header.run)
        _announce(writer, job, header, is_new=resumed is None)
    return header, claim


def _announce(writer: Writer, job: Job, header: RunHeader, *, is_new: bool) -> None:
    spec, batch = job.model.spec, Batch()
    recipe = batch.text(job.recipe.model_dump_json(exclude_defaults=True))
    if is_new:
        register_benchmark(writer, job.benchmark)
        register_model(writer, job.model.version, (spec.system, spec.prompt))
        batch.add(RunStarted(header=header, access=spec.access, recipe=recipe))
    else:
        batch.add(RunResumed(run=header.run, access=spec.access, recipe=recipe))
    writer.write(batch)


def _new_header(job: Job) -> RunHeader:
    spec, options = job.model.spec, job.options
    return RunHeader(
        run=secrets.token_hex(6),
        benchmark=job.benchmark.name,
        benchmark_version=job.benchmark.version,
        model=spec.name,
        model_version=job.model.version.hash(),
        time=datetime.now(UTC),
        repeats=options.repeats,
        trial=options.trial,
        partial=job.benchmark.partial,
        stop_early=options.stop_early,
        night=options.night,
        git_commit=_git_commit(spec.access.folder),
        tags=options.tags,
    )


def _git_commit(folder: str) -> str | None:
    try:
        found = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True, timeout=5
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return found.stdout.strip() if found.returncode == 0 else None
