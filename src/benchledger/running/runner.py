"""Starts a run or takes one up again, and works on it until it ends or stops."""

import asyncio
import secrets
import subprocess
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from benchledger.config.project import Project
from benchledger.domain.errors import InputError, LedgerError
from benchledger.domain.events import RunFinished, RunResumed, RunStarted, RunStopped
from benchledger.domain.runs import INCOMPLETE, Result, Run, RunHeader
from benchledger.domain.values import Text, storable
from benchledger.git import Repository
from benchledger.llm.base import OUT_OF_TIME, StopReason
from benchledger.llm.budget import BudgetAccount
from benchledger.llm.event_loop import on_interrupt, wait_for
from benchledger.llm.registry import is_function
from benchledger.llm.shared_limits import SharedLimits
from benchledger.llm.threads import in_thread
from benchledger.queries.run_metrics import with_run_metrics
from benchledger.running.executor import (
    EventBuffer,
    RunExecutor,
    Sample,
    SampleRecorder,
    pending_samples,
)
from benchledger.running.job import Job, RunArguments, ScoringJob
from benchledger.running.progress import ProgressDisplay, progress_title
from benchledger.running.response_cache import ResponseCache
from benchledger.scoring.grading import open_judges
from benchledger.sessions.accounting import BudgetScope, read_account, read_budget
from benchledger.storage.leases import Lease, acquire_lease, heartbeat
from benchledger.storage.results import has_work_left, read_results
from benchledger.storage.runs import current_summary, find_run
from benchledger.storage.store import Batch, Reader, Store, Writer
from benchledger.storage.versions import register_benchmark, register_model

if TYPE_CHECKING:
    from benchledger.running.early_stopping import EarlyStopper

INTERRUPTED = StopReason("interrupted", "The run was interrupted.")
_MOST_UNCOMMITTED = 200


class RunResult(NamedTuple):
    """A run as it now stands, and why it stopped if it is not complete."""

    run: Run
    stop: StopReason | None


class CommitArguments(RunArguments):
    """The arguments of a run from a checkout of `commit`, for a command that was typed in `start`.

    `RunArguments` refuses to read them, so nothing can resume that run with the working tree.
    """

    commit: str
    start: Text


def acquire_run_lease(writer: Writer, run: str) -> Lease:
    return acquire_lease(writer, f"run {run}")


@dataclass(frozen=True)
class RunContext:
    """What a run shares with the others on its event loop. By default it is alone."""

    limits: SharedLimits = field(default_factory=SharedLimits)
    night: BudgetAccount | None = None
    progress: ProgressDisplay | None = None
    on_start: Callable[[RunExecutor], None] = lambda _: None
    """Is given the run's executor, before any call is made."""
    baseline: Run | None = None
    """The run to stop early against, in place of the promoted baseline."""


async def execute_run(
    store: Store,
    job: ScoringJob,
    header: RunHeader,
    lease: Lease,
    context: RunContext,
    stopper: "EarlyStopper | None" = None,
) -> RunResult:
    """Answer and score the run's pending samples, record how it ended, and release the lease.

    The ledger is read and written on threads, so that other runs' calls can end meanwhile.
    """
    try:
        with EventBuffer(store, lease) as buffer:
            night = context.night or read_night_account(store, job, header.night)
            budget = read_budget(store, BudgetScope("run", job.options, header.run), night)
            executor = RunExecutor(job, header.run, buffer, budget, context.limits)
            context.on_start(executor)
            if job.seconds is not None:
                asyncio.get_running_loop().call_later(job.seconds, executor.stop, OUT_OF_TIME)
            with on_interrupt(lambda: executor.stop(INTERRUPTED)):
                samples = await in_thread(partial(_read_samples, store, job, header, buffer))
                await _execute_pending(store, job, header, executor, samples, context, stopper)
        return await in_thread(partial(_conclude, store, job, header, lease, executor.stopped))
    except LedgerError as error:
        raise LedgerError(
            f"{error} What was stored is kept. To go on: benchledger resume {header.run}"
        ) from error
    except Exception as error:
        end_run(store, job, header, lease, StopReason("crashed", str(error)))
        raise


def read_night_account(source: Reader, job: ScoringJob, night: str | None) -> BudgetAccount | None:
    return read_account(source, BudgetScope("night", job.night_cap, night))


def _read_samples(
    store: Store, work: ScoringJob, header: RunHeader, buffer: EventBuffer
) -> list[Sample]:
    results = read_results(store, header.run)
    samples = pending_samples(store, results, work.benchmark.items, header.repeats)
    _fail_redacted(results, header.run, buffer, samples)
    return samples if isinstance(work, Job) else [each for each in samples if each.response]


async def _execute_pending(
    store: Store,
    work: ScoringJob,
    header: RunHeader,
    executor: RunExecutor,
    samples: list[Sample],
    context: RunContext,
    stopper: "EarlyStopper | None",
) -> None:
    if stopper:
        samples = stopper.shuffled(samples)
        executor.listeners.append(partial(stopper.on_score, executor.stop))
    title = progress_title(header.benchmark, header.model)
    with ExitStack() as stack:
        if work.options.progress:
            display = context.progress or stack.enter_context(ProgressDisplay([title]))
            advance = stack.enter_context(
                display.track(title, len(samples), has_score=work.benchmark.scorer.gives_score)
            )
            executor.listeners.append(lambda _, score: advance(score))
        if isinstance(work, Job) and work.options.reuse:
            samples = await _ask_uncached(store, work, header, executor, samples)
        await executor.ask(samples)


def _fail_redacted(
    results: list[Result], run: str, buffer: EventBuffer, samples: list[Sample]
) -> None:
    """Record an error for each answer redacted before scoring, so that none stays pending."""
    still_open = {(sample.item.id, sample.repeat) for sample in samples}
    for result in results:
        if result.awaits_score and result[:2] not in still_open:
            recorder = SampleRecorder(buffer, run, result.item, result.repeat)
            recorder.scoring_failed("The answer was redacted before it was scored.")


async def _ask_uncached(
    store: Store, job: Job, header: RunHeader, executor: RunExecutor, samples: list[Sample]
) -> list[Sample]:
    """Ask the samples that have no stored answer, and return the others with their answers.

    The new ones go first to show which model is served now, and only its answers are reused.
    """
    cache = ResponseCache(store, job, before=header.run)
    offered = list(zip(samples, cache.attach_answers(samples), strict=True))
    await executor.ask([sample for sample, offer in offered if not offer.reused_from])
    fresh = [r for r in read_results(store, header.run) if r.answer and not r.reused]
    rest = [sample for sample, offer in offered if offer.reused_from]
    return cache.attach_answers(rest, {result.served_model for result in fresh})


def _conclude(
    store: Store, job: ScoringJob, header: RunHeader, lease: Lease, stop: StopReason | None
) -> RunResult:
    stop = end_run(store, job, header, lease, stop)
    return RunResult(find_run(store, header.run), stop)


def end_run(
    store: Store, job: ScoringJob, header: RunHeader, lease: Lease, stop: StopReason | None
) -> StopReason | None:
    """Record how the run ended, and release its lease. Returns why it stopped, or None."""
    summary = current_summary(store, header, job.benchmark.entries)
    with heartbeat(store, [lease]):  # A user's function of all results may outlast the lease.
        summary = with_run_metrics(store, header.run, job.benchmark, job.scorer, summary)
    if stop is None and has_work_left(store, header, summary):
        stop = StopReason(
            INCOMPLETE, f"The run ended with {summary.pending:,} results still to come."
        )
    with store.writing() as writer:
        lease.renew(writer)
        writer.append(
            RunStopped(run=header.run, reason=stop.reason, summary=summary)
            if stop
            else RunFinished(run=header.run, summary=summary)
        )
        lease.release(writer)
    return stop


def run_job(
    project: Project, job: Job, resumed: RunHeader | None = None, *, baseline: Run | None = None
) -> RunResult:
    """Start a run of the job, or continue `resumed`. Nothing is stored if the model cannot open."""
    return wait_for(make_run(project, job, resumed, RunContext(baseline=baseline), project.open))


async def make_run(
    project: Project,
    job: Job,
    resumed: RunHeader | None,
    context: RunContext,
    open_store: Callable[[], AbstractContextManager[Store]],
) -> RunResult:
    """Do what `run_job` does, on an event loop that other runs may share."""
    stop_early = job.options.stop_early and resumed is None
    try:
        await job.model.open()
        async with open_judges(job.scorer):
            with open_store() as store:
                if stop_early:
                    # Only such a run needs the gate's rules.
                    from benchledger.running.early_stopping import EarlyStopper, require_baseline

                    if not context.baseline:
                        require_baseline(store, project, job)
                header, lease = await in_thread(partial(open_run, store, job, resumed))
                stopper = (
                    EarlyStopper(store, project, header, context.baseline) if stop_early else None
                )
                return await execute_run(store, job, header, lease, context, stopper)
    finally:
        await job.model.close()


def open_run(store: Store, job: Job, resumed: RunHeader | None) -> tuple[RunHeader, Lease]:
    """Acquire the run's lease, and record that the run starts or resumes."""
    header = resumed or _new_header(job)
    edited = None if resumed or not header.git_commit else _uncommitted_files(job)
    with store.writing() as writer:
        lease = acquire_run_lease(writer, header.run)
        _record_start(writer, job, header, edited, is_new=resumed is None)
    return header, lease


def _record_start(
    writer: Writer, job: Job, header: RunHeader, edited: tuple[str, ...] | None, *, is_new: bool
) -> None:
    spec, batch = job.model.spec, Batch()
    recipe = batch.text(job.recipe.model_dump_json(exclude_defaults=True))
    if is_new:
        register_benchmark(writer, job.benchmark)
        register_model(writer, job.model.version, (spec.system, spec.prompt))
        batch.add(RunStarted(header=header, access=spec.access, recipe=recipe, uncommitted=edited))
    else:
        batch.add(RunResumed(run=header.run, access=spec.access, recipe=recipe))
    writer.write(batch)


def _new_header(job: Job) -> RunHeader:
    spec, options = job.model.spec, job.options
    commit = job.recipe.commit if isinstance(job.recipe, CommitArguments) else None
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
        git_commit=commit or _git_commit(spec.access.folder),
        tags=options.tags,
    )


def _uncommitted_files(job: Job) -> tuple[str, ...] | None:
    """List the edits with which a function runs. Its version may not show them."""
    if not is_function(job.model.spec.id):
        return None
    if isinstance(job.recipe, CommitArguments):
        return ()
    try:
        names = Repository(Path(job.model.spec.access.folder)).uncommitted_files()
    except InputError:
        return None
    return tuple(map(storable, names)) if len(names) <= _MOST_UNCOMMITTED else None


def _git_commit(folder: str) -> str | None:
    try:
        found = subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True, timeout=5
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return found.stdout.strip() if found.returncode == 0 else None
