"""The steps of a night, as plain calls. What goes wrong in one is kept, and stops no other."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol, Self

from benchledger.config.project import Project
from benchledger.domain.errors import BenchledgerError
from benchledger.domain.events import NightEnded
from benchledger.domain.runs import Run
from benchledger.gating.baselines import baseline_of
from benchledger.gating.gate import evaluate_gate, gate
from benchledger.quality.checks.scorer import preflight
from benchledger.quality.format_sensitivity import spelling_doubts
from benchledger.running.job import Job
from benchledger.running.paraphrasing import generate_paraphrases
from benchledger.running.runner import INTERRUPTED, RunResult, run_job
from benchledger.services.nightly.alerts import Alerter
from benchledger.services.nightly.plan import Selection, Trigger, attempt, plan, scheduler_address
from benchledger.services.nightly.summary import NightLog, NightProblem, NightSummary, error_message
from benchledger.services.runs import outcome_of_run
from benchledger.services.tracking import sync_mlflow
from benchledger.storage.runs import runs_of_night
from benchledger.storage.store import Reader

if TYPE_CHECKING:
    from benchledger.running.sharding import Shard


class Workers(Protocol):
    """The workers of a cluster, which answer the shards of a night's runs."""

    def threads(self) -> int:
        """How many shards can run at once."""

    def fill(self, shards: Sequence["Shard"]) -> list[str]:
        """Have the shards answered, and return what went wrong."""


Connect = Callable[[str], AbstractContextManager[Workers]]
"""Connects to the workers of the scheduler at an address."""


@dataclass(frozen=True)
class Step:
    kind: str
    subject: str
    work: Callable[[], None]
    submits: bool = False
    """It makes Prefect tasks of its own."""


class Night:
    """Its steps can be taken within a `with` block, which holds the night against any other."""

    def __init__(
        self,
        project: Project,
        selection: Selection,
        tell: Callable[[str], None] | None = None,
        occasion: Trigger | None = None,
    ) -> None:
        """Raises `InputError` if nothing can be run. `tell` hears of the progress."""
        self.project = project
        self.selection = selection
        self.id = ""
        self.interrupted = False
        self._tell = tell or (lambda _: None)
        self._alerter = Alerter(project, self._tell)
        with self._alerter.starting():
            planned = plan(project, selection, progress=tell is not None)
            self._scheduler = scheduler_address(project, selection)
        self._pairs, self._jobs = planned.pairs, planned.jobs
        self._occasion = occasion or Trigger()
        self._alerted: tuple[int, bool] | None = None
        self._confirmations: dict[str, str | None] = {}
        self._of_earlier_attempts: set[str] = set()
        self._log = NightLog(project, problems=list(planned.refused))
        for problem in planned.refused:
            self._tell(f"Leaving out {problem.subject}. {problem.message}")

    def __enter__(self) -> Self:
        with self._alerter.starting(), ExitStack() as stack:
            store = stack.enter_context(self.project.open())
            self.id, again = stack.enter_context(attempt(store, self._pairs, self._occasion))
            self._log.warnings += self._alerter.night_began(store, self.id)
            self._of_earlier_attempts = {run.run for run in runs_of_night(store, self.id)}
            self._held = stack.pop_all()
        if again:
            self._tell(f"Going on with night {self.id}. For a new one: benchledger nightly --fresh")
        self._jobs = [_with_options(job, night=self.id) for job in self._jobs]
        self._making = NightRuns(self.project, self.id)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with self._held:
            if isinstance(error, Exception):
                self.failed("night", error)
            elif error:
                self.interrupted = True
            known = len(self._log.warnings)
            self.alert()
            for warning in self._log.warnings[known:]:  # No summary is left to carry them.
                self._tell(warning)

    def steps(self, connect: Connect | None = None) -> Iterator[Step]:
        """Take each before asking for the next: what follows depends on what came of it.

        Runs go to the project's cluster through `connect`. Without it, all are made here.
        """
        for step in self._all_steps(connect):
            if self.interrupted:
                return
            yield step
        if not self.interrupted:
            self._record_the_end()

    def take(self, step: Step) -> str | None:
        """Carry out a step, and say what went wrong, if anything did."""
        known = len(self._log.problems)
        try:
            step.work()
        except Exception as error:
            self.failed(step.subject, error)
        return " ".join(problem.message for problem in self._log.problems[known:]) or None

    def failed(self, subject: str, error: Exception) -> None:
        self._log.problems.append(NightProblem.of(subject, error))

    def alert(self) -> None:
        """A step, and the last act of a night that is cut short. Again, it tells only of more."""
        state = len(self._log.problems), self.interrupted
        if self._alerter.destinations and state != self._alerted:
            self._log.warnings += self._alerter.night_ended(self.summary())
            self._alerted = state

    def summary(self) -> NightSummary:
        return self._log.summary(self.id, map(_pair, self._jobs), interrupted=self.interrupted)

    def _all_steps(self, connect: Connect | None) -> Iterator[Step]:
        first_jobs = {job.benchmark.name: job for job in reversed(self._jobs)}
        unsound = [name for name, job in first_jobs.items() if self._fails_its_controls(job)]
        yield from self._spreading(connect, lambda: map(self._ready, self._runnable(unsound)))
        for job in self._runnable(unsound):
            yield Step("run", _pair(job), partial(self._run, job))
        # By now the jobs have their paraphrases, and so the versions that were run.
        first_jobs = {job.benchmark.name: job for job in reversed(self._jobs)}
        for name in dict.fromkeys([*(run.benchmark for run in self._log.runs), *unsound]):
            yield Step("audit", name, partial(self._audit, first_jobs[name]))
        if self._log.runs:
            if self.project.settings.nightly.confirm:
                yield Step("screen", "release", self._screen)
            jobs = {_pair(job): job for job in self._jobs}
            trials = {
                run.run: _with_options(
                    jobs[f"{run.benchmark}:{run.model}"], trial=True, tags={"confirms": run.run}
                )
                for run in self._log.runs
                if run.run in self._confirmations
            }
            if trials:
                yield from self._spreading(connect, trials.values)
            for run_id, job in trials.items():
                yield Step("confirm", _pair(job), partial(self._confirm, run_id, job))
            yield Step("gate", "release", self._gate)
        yield Step("mirror", "MLflow", self._mirror)
        if self._alerter.destinations:
            yield Step("alert", "team", self.alert)

    def _runnable(self, unsound: Collection[str]) -> list[Job]:
        return [job for job in self._jobs if job.benchmark.name not in unsound]

    def _ready(self, job: Job) -> Job:
        ready = generate_paraphrases(self.project, job)
        self._jobs = [ready if each is job else each for each in self._jobs]
        return ready

    def _spreading(
        self, connect: Connect | None, jobs: Callable[[], Iterable[Job]]
    ) -> Iterator[Step]:
        if connect and self._scheduler:
            work = partial(self._spread, connect, self._scheduler, jobs)
            yield Step("spread", "Dask", work, submits=True)

    def _spread(self, connect: Connect, address: str, jobs: Callable[[], Iterable[Job]]) -> None:
        self._tell(f"Running on the workers of {address}")
        try:
            troubles = self._making.make_on_cluster(connect, address, list(jobs()))
        except Exception as error:  # A cluster that is down must not cost the team its night.
            troubles = [error_message(error)]
        self._log.warnings += [f"{each} What the workers left was run here." for each in troubles]

    def _run(self, job: Job) -> None:
        run, stop = ending = self._making.make(self._ready(job))
        self._log.runs.append(run)
        if run.run in self._of_earlier_attempts:
            self._log.earlier[run.run] = (
                f"Run {run.run} is the earlier attempt's, made at {run.time:%Y-%m-%d %H:%M} UTC. "
                "What it had answered was not asked again."
            )
        with self.project.open() as store:
            self._log.warnings += [f"{_pair(job)}: {each}" for each in spelling_doubts(store, run)]
        self.interrupted = stop == INTERRUPTED
        if (outcome := outcome_of_run(self.project, ending)) != "done":
            message = (
                f"{stop.message} To go on: benchledger resume {run.run}"
                if stop
                else f"{run.errors} results ({run.error_rate:.1%}) are errors. "
                f"See: benchledger show {run.run}"
            )
            self._log.problems.append(
                NightProblem(subject=_pair(job), fault=outcome, message=message)
            )

    def _fails_its_controls(self, job: Job) -> bool:
        checks = preflight(job.benchmark, job.scorer, self.project.quality(job.benchmark.name))
        return any(check.status == "fail" for check in checks)

    def _audit(self, job: Job) -> None:
        self._tell(f"Auditing {job.benchmark.name}")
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

    def _screen(self) -> None:
        """Find the regressions that need confirming. Nothing is recorded yet."""
        with self.project.open() as store, store.reading() as snapshot:
            first_look = evaluate_gate(snapshot, self.project, self._with_baselines(snapshot))
        self._confirmations = {
            each.candidate: None for each in first_look.comparisons if each.verdict == "regression"
        }

    def _confirm(self, run: str, job: Job) -> None:
        self._tell(f"Confirming the regression of {_pair(job)} with a fresh run")
        trial, stop = self._making.make(job)
        self._confirmations[run] = trial.run
        self.interrupted = stop == INTERRUPTED

    def _gate(self) -> None:
        with self.project.open() as store:
            gated = self._with_baselines(store)
            self._log.ungated = [run for run in self._log.runs if run.run not in gated]
            if gated:
                self._log.decision = gate(
                    store,
                    self.project,
                    gated,
                    confirmations=self._confirmations,
                    earlier=self._log.earlier,
                )

    def _with_baselines(self, source: Reader) -> list[str]:
        borrowed = self.project.baseline_names()
        return [
            r.run for r in self._log.runs if baseline_of(source, r.benchmark, r.model, borrowed)
        ]

    def _mirror(self) -> None:
        self._tell("Mirroring to MLflow")
        try:
            self._log.mlflow = sync_mlflow(self.project).location
        except Exception as error:  # The ledger is the record, and the mirror can catch up.
            self._log.warnings.append(
                f"MLflow was not updated. {error_message(error)} To catch up: benchledger mlflow sync"
            )

    def _record_the_end(self) -> None:
        summary = self.summary()
        ended = NightEnded(night=self.id, outcome=summary.outcome, problems=len(summary.problems))
        try:
            with self.project.open() as store:
                store.append(ended)
        except BenchledgerError as error:
            self.failed("ledger", error)


def _with_options(job: Job, **options: object) -> Job:
    return replace(job, options=job.options.model_copy(update=options))


def _pair(job: Job) -> str:
    return f"{job.benchmark.name}:{job.model.spec.name}"


class NightRuns:
    """Makes the runs of one night, each once, however often the night is attempted."""

    def __init__(self, project: Project, night: str) -> None:
        self._project, self._night = project, night
        self._just_tried: set[str] = set()

    def make(self, job: Job) -> RunResult:
        """Start the job's run, resume it, or find that it is done."""
        earlier = self._earlier([job])[0]
        if earlier and self._is_done(earlier):
            return RunResult(earlier, None)
        return run_job(self._project, job, earlier)

    def make_on_cluster(self, connect: Connect, address: str, jobs: Sequence[Job]) -> list[str]:
        """Returns what went wrong. `make` completes whatever the workers left."""
        from benchledger.running.sharding import run_in_shards

        found = zip(jobs, self._earlier(jobs), strict=True)
        work = [(job, run) for job, run in found if not (run and self._is_done(run))]
        if not work:
            return []
        with (
            connect(address) as cluster,
            self._project.open() as store,
            run_in_shards(store, work, max(1, cluster.threads())) as shards,
        ):
            troubles = cluster.fill(shards)
        if not troubles:
            self._just_tried |= {shard.run for shard in shards}
        return troubles

    def _is_done(self, run: Run) -> bool:
        """Errors get new attempts in a later attempt at the night, and not twice in this one."""
        return run.status == "complete" and (not run.errors or run.run in self._just_tried)

    def _earlier(self, jobs: Sequence[Job]) -> list[Run | None]:
        """A model or benchmark that has changed since gets a new run."""
        with self._project.open() as store:
            runs = [run for run in runs_of_night(store, self._night) if not run.derived_from]
        return [next((run for run in reversed(runs) if _is_of(run, job)), None) for job in jobs]


def _is_of(run: Run, job: Job) -> bool:
    return (
        (run.benchmark, run.benchmark_version) == (job.benchmark.name, job.benchmark.version)
        and (run.model, run.model_version) == (job.model.spec.name, job.model.version.hash())
        and (run.repeats, run.tags) == (job.options.repeats, job.options.tags)
    )
