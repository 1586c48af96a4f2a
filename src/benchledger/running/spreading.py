"""Divides runs, their budgets and their rate limits into shards, and ends the runs afterwards."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import NamedTuple

from benchledger.domain.runs import RunHeader
from benchledger.llm.base import StopReason
from benchledger.llm.budget import on_top_of, remaining, tightest
from benchledger.running.job import Job
from benchledger.running.runner import open_run
from benchledger.running.shards import Shard
from benchledger.running.sitting import INTERRUPTED, end_run
from benchledger.running.slots import pending_samples
from benchledger.storage.leases import Lease, holding_leases, seize_lease
from benchledger.storage.results import read_results
from benchledger.storage.runs import current_summary
from benchledger.storage.store import Reader, Store
from benchledger.storage.usage import spent, spent_by_item, spent_on

SMALLEST_SHARD = 100
"""Results. A shard costs a fraction of a second to start."""

_LEFT_OVER = StopReason("workers", "The workers left some of it undone.")


class _Open(NamedTuple):
    job: Job
    header: RunHeader
    claim: Lease
    slots: int


@contextmanager
def run_in_shards(
    store: Store, work: Sequence[tuple[Job, RunHeader | None]], workers: int
) -> Iterator[list[Shard]]:
    """`work` is each job with the run that it resumes. Have the shards filled within the block.

    A run that is not whole afterwards is recorded as stopped, and can be resumed.
    """
    runs = []
    for job, resumed in work:
        header, claim = open_run(store, job, resumed)
        results = read_results(store, header.run)
        slots = pending_samples(store, results, job.benchmark.items, header.repeats)
        runs.append(_Open(job, header, claim, len(slots)))
    stop = INTERRUPTED
    with holding_leases(store, [run.claim for run in runs]):
        try:
            yield list(_shards(store, [run for run in runs if run.slots], workers))
            stop = _LEFT_OVER
        finally:
            for run in runs:
                _end(store, run, stop)


def _end(store: Store, run: _Open, stop: StopReason) -> None:
    with store.writing() as writer:
        run.claim.renew(writer)
        claim = seize_lease(writer, run.claim.work)  # From here on, no straggler can write.
    pending = current_summary(store, run.header, run.job.benchmark.entries).pending
    end_run(store, run.job, run.header, claim, stop if pending else None)


def _shards(source: Reader, runs: Sequence[_Open], workers: int) -> Iterator[Shard]:
    counts = [
        min(workers, ceil(run.slots / SMALLEST_SHARD), len(run.job.benchmark.items)) for run in runs
    ]
    of_model: Counter[str] = Counter()
    for run, count in zip(runs, counts, strict=True):
        of_model[run.header.model] += count
    everything = sum(run.slots for run in runs)
    for run, count in zip(runs, counts, strict=True):
        job, header = run.job, run.header
        share = remaining(job.options, spent(source, header.run), 1 / count)
        if job.night_cap and header.night:
            part = run.slots / everything / count
            share = tightest(share, remaining(job.night_cap, spent(source, header.night), part))
        by_item = spent_by_item(source, header.run)
        rate, at_once = job.options.requests_per_minute, min(workers, of_model[header.model])
        for index in range(count):
            items = [item.id for item in job.benchmark.items[index::count]]
            yield Shard(
                folder=job.recipe.folder,
                run=header.run,
                title=f"{header.benchmark}:{header.model} {index + 1}/{count}",
                claim=run.claim,
                index=index,
                count=count,
                cap=on_top_of(share, spent_on(items, by_item)),
                requests_per_minute=rate / at_once if rate else None,
            )
