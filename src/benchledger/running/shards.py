"""A shard: some of a run's items, which another process fills in the shared ledger."""

from dataclasses import replace
from pathlib import Path

from benchledger.config.project import LEDGER_VARIABLE, Project
from benchledger.domain.errors import InputError
from benchledger.domain.runs import Run
from benchledger.domain.spending import BudgetLimit
from benchledger.domain.values import FrozenModel
from benchledger.llm.event_loop import wait_for
from benchledger.running.asking import RunExecutor
from benchledger.running.job import Job
from benchledger.running.journal import EventBuffer
from benchledger.running.resuming import job_of
from benchledger.running.slots import pending_samples
from benchledger.scoring.grading import judges_open
from benchledger.sessions.accounting import BudgetScope, read_budget
from benchledger.storage.leases import Lease, seize_lease
from benchledger.storage.results import read_results
from benchledger.storage.runs import get_run
from benchledger.storage.store import Store
from benchledger.storage.versions import get_version, read_benchmark


class Shard(FrozenModel):
    """All that a worker is sent. It has the ledger's address and the keys itself."""

    folder: str
    run: str
    title: str
    claim: Lease
    """On the whole run. Once that is given up or taken over, the shard can write no more."""
    index: int
    count: int
    cap: BudgetLimit
    """On all that its items have cost, so that it holds when the shard is started again."""
    requests_per_minute: float | None = None


def fill_shard(shard: Shard) -> None:
    """Asks only for what is missing, so it can be repeated after a worker has died."""
    folder = Path(shard.folder)
    project = Project.find(folder if folder.is_dir() else None)
    with project.open(create=False) as store:
        if (run := get_run(store, shard.run)) is None:
            raise InputError(
                f"A worker's ledger, {store.location}, has no run {shard.run}. Give every worker "
                f"the same {LEDGER_VARIABLE} as the night."
            )
        whole = read_benchmark(store, get_version(store, run.benchmark, run.benchmark_version))
        part = replace(whole, items=whole.items[shard.index :: shard.count])
        options = {"requests_per_minute": shard.requests_per_minute}
        wait_for(_fill(store, job_of(project, store, run, part, {}, options), run, shard))


async def _fill(store: Store, job: Job, run: Run, shard: Shard) -> None:
    try:
        await job.model.open()
        async with judges_open(job.scorer):
            with store.writing() as writer:
                # The scheduler hands a shard out again only when it takes its worker for dead.
                claim = seize_lease(writer, f"shard {shard.index} of run {run.run}", shard.claim)
                claim.renew(writer)
            with EventBuffer(store, claim) as journal:
                scope = BudgetScope("shard", shard.cap, run.run, items=job.requests.keys())
                asking = RunExecutor(job, run.run, journal, read_budget(store, scope))
                results = read_results(store, run.run)
                await asking.ask(pending_samples(store, results, job.benchmark.items, run.repeats))
            with store.writing() as writer:
                claim.release(writer)
    finally:
        await job.model.close()
