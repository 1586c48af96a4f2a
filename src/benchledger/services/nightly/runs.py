"""Makes the runs of a night side by side, each once, however often the night is attempted."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Protocol

from benchledger.domain.errors import format_count
from benchledger.domain.runs import CONFIRMS, Run
from benchledger.quality.run_warnings import run_warnings
from benchledger.running.job import Job
from benchledger.running.runner import RunResult
from benchledger.running.scheduler import ScheduledRun, Scheduler
from benchledger.services.nightly.summary import NightLog, NightProblem
from benchledger.services.runs import outcome_of_run
from benchledger.storage.runs import runs_of_night
from benchledger.storage.store import Reader

if TYPE_CHECKING:
    from benchledger.running.sharding import Shard


class Workers(Protocol):
    """The workers of a cluster, which answer the shards of a night's runs."""

    def threads(self) -> int:
        """How many shards can run at once."""

    def execute_shards(self, shards: Sequence["Shard"]) -> list[str]:
        """Have the shards answered, and return what went wrong."""


Connect = Callable[[str], AbstractContextManager[Workers]]
"""Connects to the workers of the scheduler at an address."""


Track = Callable[[str, str, Callable[[], str | None]], None]
"""Is told of each run as it begins: its kind, its pair, and a function that waits for its end.

That function says what went wrong, if anything did, and any thread may call it.
"""


def pair_name(job: Job) -> str:
    return f"{job.benchmark.name}:{job.model.spec.name}"


class NightRuns:
    """Has the runs made that earlier attempts at a night have not, and notes all in its log."""

    def __init__(self, source: Reader, night: str, log: NightLog) -> None:
        self._project, self._night, self._log = log.project, night, log
        self._earlier_ids = {run.run for run in runs_of_night(source, night)}
        self._just_tried: set[str] = set()
        self._runs: list[ScheduledRun] = []
        self._done_before: list[ScheduledRun] = []
        self._scheduler: Scheduler | None = None
        self._is_stopped = False

    def begin(self, jobs: Sequence[Job], say: Callable[[str], None] = lambda _: None) -> None:
        """Start or resume the jobs' runs in the background, and `say` which share limits."""
        self._runs = list(map(ScheduledRun, jobs, self._find_earlier_runs(jobs)))
        self._done_before = []
        for run in self._runs:
            if run.resumed and self._is_done(run.resumed):
                run.result.set_result(RunResult(run.resumed, None))
                self._done_before.append(run)
        scheduler = Scheduler(self._project, [run for run in self._runs if not run.result.done()])
        self._scheduler = scheduler
        if self._is_stopped:
            scheduler.stop()
        for line in scheduler.sharing():
            say(line)
        scheduler.start()

    def complete(self, track: Callable[[str, Callable[[], str | None]], None]) -> None:
        """Tell `track` of each run that begins, wait for them all, and note how they ended."""
        try:
            for run in chain(self._done_before, self._scheduler.run() if self._scheduler else ()):
                track(pair_name(run.job), partial(self._await_problem, run))
        except Exception as error:  # The runs matter more than whatever tracks them.
            self._log.problems.append(NightProblem.of("night", error))
        self.collect()

    def stop(self) -> None:
        """Interrupt the open runs, and begin no more. A signal handler may call this."""
        self._is_stopped = True
        if self._scheduler:
            self._scheduler.stop()

    def collect(self) -> None:
        """Wait for the runs that were begun, and note them in the order of their jobs."""
        if not self._scheduler:
            return
        try:
            self._scheduler.wait()
        finally:
            self._scheduler = None
            for run in self._runs:
                if run.result.done():
                    self._note(run)

    def make_on_cluster(self, connect: Connect, address: str, jobs: Sequence[Job]) -> list[str]:
        """Run the jobs on the cluster, and return its errors. What it leaves is run here."""
        from benchledger.running.sharding import run_in_shards

        found = zip(jobs, self._find_earlier_runs(jobs), strict=True)
        work = [(job, run) for job, run in found if not (run and self._is_done(run))]
        if not work:
            return []
        with (
            connect(address) as cluster,
            self._project.open() as store,
            run_in_shards(store, work, max(1, cluster.threads())) as shards,
        ):
            errors = cluster.execute_shards(shards)
        if not errors:
            self._just_tried |= {shard.run for shard in shards}
        return errors

    def _note(self, scheduled: ScheduledRun) -> None:
        job, has_run = scheduled.job, not scheduled.result.exception()
        if has_run and CONFIRMS in job.options.tags:  # What is wrong with it is the gate's to say.
            self._log.confirmations[job.options.tags[CONFIRMS]] = scheduled.result.result().run.run
            return
        problem = self._find_problem(scheduled)
        if problem and job.options.tags.get(CONFIRMS) in self._log.only_drifted:
            self._log.warn_once(f"{problem.subject}: Drift was not confirmed. {problem.message}")
        elif problem:
            self._log.problems.append(problem)
        if not has_run:
            return
        self._log.runs.append(run := scheduled.result.result().run)
        if run.run in self._earlier_ids:
            self._log.earlier[run.run] = (
                f"Run {run.run} is the earlier attempt's, made at {run.time:%Y-%m-%d %H:%M} UTC. "
                "What it had answered was not asked again."
            )
        with self._project.open() as store:
            doubts = run_warnings(store, run)
        self._log.warnings += [f"{pair_name(job)}: {each}" for each in doubts]

    def _await_problem(self, run: ScheduledRun) -> str | None:
        problem = self._find_problem(run)
        return problem.message if problem else None

    def _find_problem(self, scheduled: ScheduledRun) -> NightProblem | None:
        """Wait for the run to end, and return what went wrong with it, if anything did."""
        pair = pair_name(scheduled.job)
        try:
            run, stop = result = scheduled.result.result()
        except Exception as error:
            return NightProblem.of(pair, error)
        if (outcome := outcome_of_run(self._project, result)) == "done":
            return None
        message = (
            f"{stop.message} To go on: benchledger resume {run.run}"
            if stop
            else f"The run has {format_count(run.errors, 'error')} ({run.error_rate:.1%}). "
            f"See: benchledger show {run.run}"
        )
        return NightProblem(subject=pair, fault=outcome, message=message)

    def _is_done(self, run: Run) -> bool:
        """Whether the run needs no more work. Its errors are retried once in each attempt."""
        return run.status == "complete" and (not run.errors or run.run in self._just_tried)

    def _find_earlier_runs(self, jobs: Sequence[Job]) -> list[Run | None]:
        """Find each job's run in this night, if any. A changed model or benchmark has none."""
        with self._project.open() as store:
            runs = [run for run in runs_of_night(store, self._night) if not run.derived_from]
        return [next((run for run in reversed(runs) if _is_run_of(run, job)), None) for job in jobs]


def _is_run_of(run: Run, job: Job) -> bool:
    return (
        (run.benchmark, run.benchmark_version) == (job.benchmark.name, job.benchmark.version)
        and (run.model, run.model_version) == (job.model.spec.name, job.model.version.hash())
        and (run.repeats, run.tags) == (job.options.repeats, job.options.tags)
    )
