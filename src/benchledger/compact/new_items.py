"""Has `author` write new items within the researcher's budget, and pilots them on every model."""

from dataclasses import replace

from benchledger.authoring.pipeline import author
from benchledger.authoring.resolved_spec import ResolvedSpec
from benchledger.authoring.spec import Spec, SpecLimits
from benchledger.compact.freezing import require_mixable
from benchledger.compact.problem import ResearcherConfig, SelectionProblem
from benchledger.compact.targets import TargetBenchmark, TargetTable, read_target
from benchledger.config.benchmarks import with_scorer_access
from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark, BenchmarkVersion, ScorerSpec
from benchledger.domain.errors import BenchledgerError, InputError, format_list
from benchledger.domain.hashing import content_hash
from benchledger.domain.spending import BudgetLimit, Usage
from benchledger.llm.base import Deadline, StopReason, StopRequested
from benchledger.llm.budget import is_used_up, remaining, require_prices, tightest
from benchledger.running.job import Job
from benchledger.running.resume import rebuild_job
from benchledger.running.runner import INTERRUPTED, run_job
from benchledger.storage.runs import runs_of_night
from benchledger.storage.store import Store
from benchledger.storage.usage import spent
from benchledger.storage.versions import get_version, read_benchmark

MOST_COMMISSIONS = 2
_AUTHORING_SHARE = 0.5
"""An authoring's share of the money and time left. The rest is for pilots and further turns."""
_PLAIN_SCORER = ScorerSpec(name="exact", revision=1)
_PILOT_OPTIONS = {"repeats": 1, "reuse": False, "stop_early": False, "progress": False, "tags": {}}


class ResearchBudget:
    """One budget and one deadline for the researcher's turns, its commissions and their pilots."""

    def __init__(self, store: Store, problem: SelectionProblem, config: ResearcherConfig) -> None:
        task = {
            "order": problem.request.model_dump(exclude={"benchmarks", "sealed", "name", "pick"}),
            "runs": sorted(run.run for each in problem.table.sources for run in each.runs.values()),
            "model": config.agent.spec.version({}).hash(),
        }
        self.work_id = f"research-{content_hash('research', task)[:12]}"
        """An id that depends only on the task, so repeating the command pays for nothing twice."""
        self.authorings: set[str] = set()
        """The work ids of the commissioned authorings, whose spending is recorded separately."""
        self.is_priced = True
        self.limits = config.limits
        self.deadline = Deadline(60 * self.limits.minutes)
        self._store = store

    @property
    def used(self) -> Usage:
        return spent(self._store, self.work_id).plus(self._authoring_usage)

    def cap(self) -> BudgetLimit:
        """Return the limit for the turns and pilots: the budget less what authoring has spent.

        What they have spent themselves is not subtracted, since their own account counts it.
        """
        return self._remaining_after(self._authoring_usage, 1)

    def share_of_remaining(self, share: float) -> BudgetLimit:
        """Return a share of what is left of the budget, as the limit for one authoring."""
        return self._remaining_after(self.used, share)

    @property
    def _authoring_usage(self) -> Usage:
        total = Usage()
        for work in self.authorings:
            total = total.plus(spent(self._store, work))
        return total

    def _remaining_after(self, used: Usage, share: float) -> BudgetLimit:
        if is_used_up(self.limits, used):
            raise StopRequested(StopReason("budget", "The researcher's budget is used up."))
        return remaining(self.limits, used, share)


class UnusableCommissionError(BenchledgerError):
    """A commission gave no items that can be picked. The researcher may go on without them."""


class ItemCommissioner:
    """Has new items written on the researcher's request, and runs every model on them."""

    def __init__(
        self, project: Project, store: Store, table: TargetTable, spec: Spec, budget: ResearchBudget
    ) -> None:
        """Raise `InputError`, before anything is spent, if no commission could be used."""
        self._project, self._store, self._table = project, store, table
        self._spec, self._budget = spec, budget
        self._scorers = {each.name: each.version.scorer for each in table.sources}
        self.asked = 0
        planned = ResolvedSpec.of(project, spec.model_copy(update={"name": self._name()}))
        new = planned.scorer.spec if planned.scorer else _PLAIN_SCORER
        require_mixable(self._scorers | {"the spec's items": new})
        called = [*planned.called_models, *(job.model for job in self._build_sample_jobs())]
        require_prices(budget.limits, called)
        budget.is_priced = all(model.price is not None for model in called)
        self.called_models = [model.spec for model in called]
        pilots = {model.version.hash() for model in planned.pilots}
        self.pilot_rows = [row for row, model in enumerate(table.models) if model in pilots]
        """The models that new items are fitted to, which therefore are not unseen."""

    @property
    def max_count(self) -> int:
        """How many items may be asked for now."""
        return self._spec.size if self.asked < MOST_COMMISSIONS else 0

    def commission(self, focus: str, count: int) -> TargetBenchmark:
        """Have `count` items written on `focus`, run every model on them, and return the scores.

        Raises `UnusableCommissionError`, or `StopRequested` at a limit.
        """
        self.asked += 1
        version = self._write_items(focus, count)
        try:
            require_mixable(self._scorers | {version.benchmark: version.scorer})
        except InputError as error:
            raise UnusableCommissionError(str(error)) from error
        benchmark = with_scorer_access(self._project, read_benchmark(self._store, version))
        done = read_target(self._store, version).rows
        for model in self._table.models:
            if model not in done:
                self._pilot(benchmark, model)
        target = read_target(self._store, version)
        if failed := [self._table.name_of(m) for m in self._table.models if m not in target.rows]:
            raise UnusableCommissionError(
                f"Too many answers failed in the pilots of {format_list(failed)}."
            )
        return target

    def _name(self) -> str:
        return f"{self._budget.work_id}-{self.asked}"

    def _write_items(self, focus: str, count: int) -> BenchmarkVersion:
        own, part = self._spec.limits, self._budget.share_of_remaining(_AUTHORING_SHARE)
        limits = SpecLimits(
            **dict(tightest(own, part)),
            minutes=min(own.minutes, _AUTHORING_SHARE * self._budget.deadline.seconds_left() / 60),
            rounds=own.rounds,
        )
        cases = (*self._spec.edge_cases, f"Above all, write items on this: {focus}")
        changes = {"name": self._name(), "size": count, "edge_cases": cases}
        made = author(self._project, self._store, self._spec.model_copy(update=changes), limits)
        self._budget.authorings.add(made.work)
        if made.benchmark_version is None or made.outcome == "failed_audit":
            raise UnusableCommissionError(
                f"The authoring ended as: {made.outcome.replace('_', ' ')}."
            )
        return get_version(self._store, made.benchmark, made.benchmark_version)

    def _pilot(self, benchmark: Benchmark, model: str) -> None:
        """Run one model on the new items, or resume its earlier run.

        Pilots share the researcher's budget in the way that a night's runs share the night's.
        """
        wanted = benchmark.version, model
        begun = runs_of_night(self._store, self._budget.work_id)
        earlier = next((r for r in begun if (r.benchmark_version, r.model_version) == wanted), None)
        job = self._job(benchmark, model)
        job = replace(
            job, night_cap=self._budget.cap(), seconds=self._budget.deadline.seconds_left()
        )
        _, stop = run_job(self._project, job, earlier)
        if stop == INTERRUPTED:
            raise KeyboardInterrupt
        if stop:
            raise StopRequested(stop)

    def _job(self, benchmark: Benchmark, model: str) -> Job:
        run = self._table.sources[0].runs[model]
        options = _PILOT_OPTIONS | {"night": self._budget.work_id}
        return rebuild_job(self._project, self._store, run, benchmark, {}, options)

    def _build_sample_jobs(self) -> list[Job]:
        """Build a job for each model without running it, to find out early if one cannot run."""
        first = self._table.sources[0]
        try:
            if imported := [
                first.runs[m].model for m in self._table.models if first.runs[m].imported
            ]:
                raise InputError(f"The results of {format_list(imported)} were imported.")
            whole, *_ = (read_benchmark(self._store, each.version) for each in self._table.sources)
            sample = replace(whole, items=whole.items[:1])
            return [self._job(sample, model) for model in self._table.models]
        except InputError as error:
            raise InputError(
                "Commissioned items are piloted on every model, and run with the others, which "
                f"cannot be done here. Leave out --spec. {error}"
            ) from error
