"""Runs the steps of a night as plain calls. A step's failure is recorded, and stops no other."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from benchledger.config.project import Project
from benchledger.domain.decisions import Comparison, Decision
from benchledger.domain.errors import BenchledgerError
from benchledger.domain.nights import Pair, pair_subject
from benchledger.domain.runs import CONFIRMS, Run
from benchledger.llm.catalog import model_warnings
from benchledger.llm.notices import collecting_warnings
from benchledger.processes.signals import noting_stop_signals, stopping_on_signal
from benchledger.running.controls import run_controls
from benchledger.running.job import Job
from benchledger.running.paraphrasing import generate_paraphrases
from benchledger.services.nightly.alerts import Alerter
from benchledger.services.nightly.plan import (
    Selection,
    Trigger,
    attempt_night,
    pairs,
    plan,
    schedule_warnings,
    scheduler_address,
)
from benchledger.services.nightly.records import record_attempt, recording_failed_start
from benchledger.services.nightly.release import Release
from benchledger.services.nightly.runs import Connect, NightRuns, Track, pair_name
from benchledger.services.nightly.summary import (
    NightLog,
    NightProblem,
    NightSummary,
    error_message,
)
from benchledger.services.preview import is_new_version, preview, reading_warnings
from benchledger.services.tracking import sync_mlflow

_BACKLOG_S = 30
"""How long a night spends on mirroring older runs that MLflow lacks."""


@dataclass(frozen=True)
class Step:
    """One stage of a night, such as its runs or an audit, which a flow makes a task of."""

    kind: str
    subject: str
    work: Callable[[], None]
    submits: bool = False
    """Whether it submits Prefect tasks of its own, and so is not wrapped in one."""


class Night:
    """One attempt at a night: its plan, its steps and what they have found.

    Run the steps within a `with` block, whose leases keep other nights off its benchmarks.
    """

    def __init__(
        self,
        project: Project,
        selection: Selection,
        on_progress: Callable[[str], None] | None = None,
        trigger: Trigger | None = None,
    ) -> None:
        """Plan the night. Raises `InputError` if nothing can be run."""
        self.project = project
        self.selection = selection
        self.id = ""
        self.interrupted = False
        self._on_progress = on_progress or (lambda _: None)
        self._alerter = Alerter(project, self._on_progress)
        chosen: list[Pair] = []
        with self._alerter.starting(), recording_failed_start(project, chosen):
            chosen += pairs(project, selection)
            planned = plan(project, selection, progress=on_progress is not None)
            self._cluster = scheduler_address(project, selection)
        self._plan, self._jobs = planned, planned.jobs
        self._trigger = trigger or Trigger()
        self._alerted: tuple[int, int, bool] | None = None
        self._failing: list[str] = []
        self._ready: list[Job] | None = None
        self._has_started = self._has_ended = False
        self._log = NightLog(project, problems=list(planned.refused))
        self._log.warnings += model_warnings(m.spec for job in self._jobs for m in job.models)
        self._log.warnings += schedule_warnings(project)
        for problem in planned.refused:
            self._on_progress(f"Leaving out {problem.subject}. {problem.message}")

    def __enter__(self) -> Self:
        with self._alerter.starting(), ExitStack() as stack:
            stack.enter_context(collecting_warnings(self._log.warn_once))
            store = stack.enter_context(self.project.open())
            self.id, is_resumed = stack.enter_context(
                attempt_night(store, self._plan, self._trigger)
            )
            self._log.warnings += self._alerter.night_began(store, self.id)
            self._runs = NightRuns(store, self.id, self._log)
            self._resources = stack.pop_all()
        if is_resumed:
            self._on_progress(
                f"Going on with night {self.id}. For a new one: benchledger nightly --fresh"
            )
        self._jobs = [_with_options(job, night=self.id) for job in self._jobs]
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with self._resources:
            if isinstance(error, Exception):
                self.record_error("night", error)
            elif error:
                self.interrupted = True
            self.stop_runs()
            if not self._has_ended:
                with suppress(BenchledgerError):  # The ledger may be what cut the night short.
                    self._record(has_ended=False)
            known = len(self._log.warnings)
            self.alert()
            for warning in self._log.warnings[known:]:  # No summary is left to carry them.
                self._on_progress(warning)

    def start(self) -> None:
        """Begin the calls to servers in the background, so that libraries can load meanwhile.

        This is optional. Where a cluster makes the runs, it does nothing.
        """
        if not self._cluster:
            self.run_step(Step("start", "night", self._start_runs))

    def steps(self, connect: Connect | None = None, track: Track | None = None) -> Iterator[Step]:
        """Yield the steps in order. Run each before asking for the next, which depends on it.

        Runs go to the project's cluster through `connect`. Without it, all are made here.
        """
        for step in self._all_steps(connect, track or (lambda *_: None)):
            if self.interrupted:
                return
            yield step
        if not self.interrupted:
            self._record_end()

    def run_step(self, step: Step) -> str | None:
        """Carry out a step, and say what went wrong, if anything did."""
        known = len(self._log.problems)
        try:
            with noting_stop_signals(self.interrupt):
                step.work()
        except Exception as error:
            self.record_error(step.subject, error)
        return " ".join(problem.message for problem in self._log.problems[known:]) or None

    def record_error(self, subject: str, error: Exception) -> None:
        """Record an error as one of the night's problems."""
        self._log.problems.append(NightProblem.of(subject, error))

    def alert(self) -> None:
        """Send the night's alerts, unless it has done so and nothing more was found since.

        This is a step, and is also called when a night is cut short or a bisection takes long.
        """
        state = len(self._log.problems), len(self._log.bisections), self.interrupted
        if self._alerter.destinations and state != self._alerted:
            searching = () if self.interrupted else self._log.searching
            for warning in self._alerter.night_ended(self.summary(), searching):
                self._log.warn_once(warning)
            self._alerted = state

    def summary(self) -> NightSummary:
        return self._log.summary(self.id, map(pair_name, self._jobs), interrupted=self.interrupted)

    def interrupt(self) -> None:
        """Stop the runs, and take no further step. A signal handler may call this."""
        self.interrupted = True
        self._runs.stop()

    def stop_runs(self) -> None:
        """Stop any runs that no step has waited for, note how far they got, and begin no more."""
        self._runs.stop()
        self.run_step(Step("stop", "night", self._runs.collect))

    def _all_steps(self, connect: Connect | None, track: Track) -> Iterator[Step]:
        yield from self._cluster_steps(connect, self._prepare_jobs)
        yield Step("run", "night", partial(self._run_all, track), submits=True)
        # By now the jobs have their paraphrases, and so the versions that were run.
        first_jobs = {job.benchmark.name: job for job in reversed(self._jobs)}
        for name in dict.fromkeys([*(run.benchmark for run in self._log.runs), *self._failing]):
            yield Step("audit", name, partial(self._audit, first_jobs[name]))
        if self._log.runs:
            yield from self._release_steps(connect, track)
        if self.project.settings.nightly.bisect and self._log.decision:
            yield from self._bisection_steps(self._log.decision)
        if self._alerter.destinations:
            yield Step("alert", "team", self.alert)
        yield Step("mirror", "MLflow", self._mirror)

    def _release_steps(self, connect: Connect | None, track: Track) -> Iterator[Step]:
        log, release = self._log, Release(self._log, self.id, self._on_progress)
        judged = list(filter(release.has_judge, log.runs))
        for run in judged:
            yield Step("judge", _pair_of(run), partial(release.judge, run.run))
        if self.project.settings.nightly.confirm:
            yield Step("screen", "release", release.screen)
        regressed = log.confirmations.keys() - log.only_drifted
        yield from self._confirmation_steps(regressed, "regression", connect, track)
        for run in (each for each in judged if each.run in regressed):
            yield Step("judge", _pair_of(run), partial(release.judge, log.confirmations[run.run]))
        # These come last, so that they take no budget from what decides the verdict.
        yield from self._confirmation_steps(log.only_drifted, "drift", connect, track)
        yield Step("gate", "release", release.gate)

    def _confirmation_steps(
        self, runs: Collection[str], what: str, connect: Connect | None, track: Track
    ) -> Iterator[Step]:
        jobs = {pair_name(job): job for job in self._jobs}
        trials = [
            _with_options(jobs[_pair_of(run)], trial=True, tags={CONFIRMS: run.run})
            for run in self._log.runs
            if run.run in runs
        ]
        if trials:
            yield from self._cluster_steps(connect, lambda: trials)
            yield Step("confirm", what, partial(self._confirm, trials, what, track), submits=True)

    def _bisection_steps(self, decision: Decision) -> Iterator[Step]:
        from benchledger.services.nightly.bisections import Bisector

        bisector = Bisector(self._log, self.id, decision, self._on_progress, self.alert)
        for each in bisector.unexplained():
            yield Step("bisect", _pair_of(each), partial(bisector.bisect, each))

    def _prepare_jobs(self) -> list[Job]:
        """Return the jobs whose scorer passes its controls, with their paraphrases written."""
        if self._ready is None:
            self._ready = []
            fails: dict[str, bool] = {}
            for index, job in enumerate(self._jobs):
                try:
                    if (name := job.benchmark.name) not in fails:
                        self._report_reading(job)
                        fails[name] = self._fails_its_controls(job)
                    if not fails[name]:
                        self._jobs[index] = generate_paraphrases(self.project, job)
                        self._ready.append(self._jobs[index])
                except Exception as error:
                    self.record_error(pair_name(job), error)
            self._failing = [name for name in fails if fails[name]]
        return self._ready

    def _cluster_steps(
        self, connect: Connect | None, jobs: Callable[[], Sequence[Job]]
    ) -> Iterator[Step]:
        """Yield a step that runs the jobs on the cluster, if there is one."""
        if connect and self._cluster:
            work = partial(self._run_on_cluster, connect, self._cluster, jobs)
            yield Step("spread", "Dask", work, submits=True)

    def _run_on_cluster(
        self, connect: Connect, address: str, jobs: Callable[[], Sequence[Job]]
    ) -> None:
        self._on_progress(f"Running on the workers of {address}")
        try:
            errors = self._runs.make_on_cluster(connect, address, jobs())
        except Exception as error:  # A cluster that is down must not cost the team its night.
            errors = [error_message(error)]
        self._log.warnings += [f"{each} What the workers left was run here." for each in errors]

    def _start_runs(self) -> None:
        if not self._has_started:
            self._has_started = True
            self._runs.begin(self._prepare_jobs(), self._on_progress)

    def _run_all(self, track: Track) -> None:
        self._start_runs()
        with stopping_on_signal(self.interrupt):
            self._runs.complete(partial(track, "run"))

    def _report_reading(self, job: Job) -> None:
        if is_new_version(self.project, job):
            self._on_progress(preview(job))
        self._log.warnings += reading_warnings(job)

    def _fails_its_controls(self, job: Job) -> bool:
        return any(check.status == "fail" for check in run_controls(self.project, job))

    def _audit(self, job: Job) -> None:
        self._on_progress(f"Auditing {job.benchmark.name}")
        from benchledger.quality.audit import audit_benchmark

        with self.project.open() as store:
            self._log.audits.append(
                audit_benchmark(
                    store,
                    self.project,
                    job.benchmark,
                    model=(job.model, job.options),
                    cap=job.night_cap,
                    night=self.id,
                )
            )

    def _confirm(self, trials: Sequence[Job], what: str, track: Track) -> None:
        """Repeat runs as trials, by which the gate will check what they seemed to show."""
        for job in trials:
            self._on_progress(f"Confirming the {what} of {pair_name(job)} with a fresh run")
        self._runs.begin(trials)
        with stopping_on_signal(self.interrupt):
            self._runs.complete(partial(track, "confirm"))

    def _mirror(self) -> None:
        self._on_progress("Mirroring to MLflow")
        try:
            tonight = [run.run for run in self._log.runs]
            tonight += filter(None, self._log.confirmations.values())
            mirrored = sync_mlflow(self.project, first=tonight, backlog_seconds=_BACKLOG_S)
            self._log.mlflow = mirrored.location
            self._log.warnings += mirrored.problems
            if mirrored.pending:
                self._log.warnings.append(
                    f"{mirrored.pending:,} older runs are not in MLflow yet. Each night adds some. "
                    "To add them all: benchledger mlflow sync"
                )
        except Exception as error:  # The ledger is the record, and the mirror can catch up.
            self._log.warnings.append(
                f"MLflow was not updated. {error_message(error)} "
                "To catch up: benchledger mlflow sync"
            )

    def _record_end(self) -> None:
        try:
            self._record(has_ended=True)
        except BenchledgerError as error:
            self.record_error("ledger", error)

    def _record(self, *, has_ended: bool) -> None:
        plan = self._plan
        record_attempt(self.project, self.summary(), plan.pairs, plan.refused, has_ended=has_ended)
        self._has_ended = has_ended


def _pair_of(subject: Run | Comparison) -> str:
    return pair_subject(subject.benchmark, subject.model)


def _with_options(job: Job, **options: object) -> Job:
    return replace(job, options=job.options.model_copy(update=options))
