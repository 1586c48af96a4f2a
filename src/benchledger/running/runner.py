"""Starts a live run, or takes one up again."""

import secrets
import subprocess
from datetime import UTC, datetime

from benchledger.config.project import Project
from benchledger.domain.events import RunResumed, RunStarted
from benchledger.domain.runs import RunHeader
from benchledger.llm.event_loop import wait_for
from benchledger.running.job import Job
from benchledger.running.sitting import RunResult, claim_run, execute_run
from benchledger.running.watching import EarlyStopper, require_baseline
from benchledger.scoring.grading import judges_open
from benchledger.storage.leases import Lease
from benchledger.storage.store import Batch, Store, Writer
from benchledger.storage.versions import register_benchmark, register_model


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
