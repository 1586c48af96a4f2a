"""Starts, resumes and rescores runs, and decides how each of them ended."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from math import ceil
from typing import TYPE_CHECKING, Any, Literal

from benchledger.config.project import Project
from benchledger.config.scorers import resolve_pairwise_judge
from benchledger.domain.corrections import CorrectedScore
from benchledger.domain.decisions import Decision
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.runs import Run
from benchledger.domain.spending import BudgetLimit, Usage
from benchledger.domain.values import drop_none
from benchledger.gating.inputs import CERTAIN_REGRESSION
from benchledger.gating.policy import configured_policy
from benchledger.llm.base import Model, StopReason
from benchledger.llm.budget import remaining, require_prices
from benchledger.llm.catalog import model_warnings
from benchledger.llm.event_loop import wait_for
from benchledger.quality.label_correction import correct_run
from benchledger.quality.run_warnings import run_warnings
from benchledger.queries.answers import Answer, read_answers
from benchledger.running.controls import require_controls
from benchledger.running.job import Job, check_policy, prepare_named
from benchledger.running.paraphrasing import generate_paraphrases
from benchledger.running.runner import INTERRUPTED, RunResult, run_job
from benchledger.scoring.judge.pairwise import PairwiseJudge
from benchledger.scoring.registry import score_answer as score_answer
from benchledger.services.outcomes import Notify, Outcome, ignore, worst_outcome
from benchledger.services.preview import is_new_version, preview, reading_warnings
from benchledger.services.reports import ReportFiles
from benchledger.storage.runs import find_run
from benchledger.storage.store import Reader
from benchledger.storage.usage import spent
from benchledger.variants.build import VariantSet
from benchledger.variants.kinds import origins
from benchledger.variants.report import Effect, variant_effects

if TYPE_CHECKING:
    from benchledger.running.estimates import Estimate as Estimate

RunOutcome = Literal["bad_input", "incomplete", "done"]


@dataclass(frozen=True)
class RunRequest:
    """Which models to run on a benchmark. A setting that is not None overrides the project file."""

    benchmark: str
    models: Sequence[str]
    benchmark_settings: Mapping[str, Any] = field(default_factory=dict)
    model_settings: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    gated: bool = False
    """The runs will be gated, so a policy that they could never meet is an error."""


@dataclass(frozen=True)
class RunReport:
    """One run that was made, with what its user should know of it."""

    run: Run
    outcome: RunOutcome
    stop: StopReason | None
    """Why it is unfinished. A run that stopped because its regression was certain has none."""
    effects: Sequence[Effect]
    doubts: Sequence[str]
    """Signs that the score may mislead."""
    answers: Sequence[Answer]
    """Read only for a finished run with errors, to say what they were."""
    corrected: Sequence[CorrectedScore] = ()
    """What labels already say of it, as after rescoring or where the answers are unchanged."""

    @property
    def interrupted(self) -> bool:
        return self.stop == INTERRUPTED


@dataclass(frozen=True)
class RunsResult:
    """The runs of one request, and the decision on them as one release if they were gated."""

    reports: Sequence[RunReport]
    decision: Decision | None

    @property
    def outcome(self) -> Outcome:
        outcomes: list[Outcome] = [report.outcome for report in self.reports]
        if self.decision:
            outcomes.append(self.decision.outcome)
        return worst_outcome(outcomes)


def run(
    project: Project,
    request: RunRequest,
    notify: Notify = ignore,
    files: ReportFiles | None = None,
) -> RunsResult:
    """Run each model of the request in turn. `files` receive the gate's decision."""
    jobs = prepare_jobs(project, request, notify)
    if request.gated:
        check_judge(project, jobs[0])
    results = _run_each(project, jobs, notify)
    if not request.benchmark_settings.get("scorer"):
        notify(f"Scored with {jobs[0].benchmark.scorer.label}.", "progress")
    return _conclude(
        project, results, gated=request.gated, files=files, cap=jobs[0].options, notify=notify
    )


def estimate(project: Project, request: RunRequest, notify: Notify = ignore) -> list["Estimate"]:
    """Estimate the calls and the cost of each run of the request, and run nothing."""
    from benchledger.running import estimates

    jobs = prepare_jobs(project, request, notify, dry_run=True)
    note_gaps_in_estimate(jobs[0], notify)
    judge = policy_judge(project, jobs[0]) if request.gated else None
    return [estimates.estimate(project, job, judge) for job in jobs]


def policy_judge(project: Project, job: Job) -> PairwiseJudge | None:
    """Return the judge that gating the job's run would ask, if its policy has one."""
    rule = configured_policy(project, job.benchmark.name).preference
    return resolve_pairwise_judge(project, rule) if rule else None


def check_judge(project: Project, job: Job) -> None:
    """Raise `InputError` if the policy's judge could not be asked, before answers are bought."""
    if judge := policy_judge(project, job):
        require_prices(job.options, [judge.member.model])
        wait_for(reach_servers([judge.member.model]))


async def reach_servers(models: Sequence[Model]) -> None:
    for model in (each for each in models if each.server):
        try:
            await model.open()
        finally:
            await model.close()


def left_for_judge(
    source: Reader, cap: BudgetLimit, groups: Sequence[Sequence[Run]]
) -> BudgetLimit:
    """Return what is left in all, where each group of runs had a budget of `cap`."""
    used = reduce(Usage.plus, (spent(source, run.run) for runs in groups for run in runs))
    mean = Usage(used.usd / len(groups), ceil(used.tokens / len(groups)))
    return remaining(cap, mean, share=len(groups))


def note_gaps_in_estimate(job: Job, notify: Notify) -> None:
    if (variants := job.variants) and (lacking := len(variants.unwritten)):
        notify(f"The estimate leaves out {lacking:,} paraphrases: writing and asking them.", "info")
    if job.scorer.is_paid:
        notify(
            "The estimate leaves out the paid scorer, which gets a call for each answer.", "info"
        )
    _report_skipped_variants(variants, notify)


def resume(
    project: Project,
    reference: str,
    *,
    model_settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    gated: bool = False,
    notify: Notify = ignore,
) -> RunsResult:
    """Ask for what a run lacks or failed to get. What is given replaces the run's own settings."""
    from benchledger.running import commits
    from benchledger.running import resume as resuming

    with project.open(create=False) as store:
        run = find_run(store, reference)
        has_work = (run.status != "complete" or run.errors) and not (
            run.imported or run.derived_from
        )
        at_commit = commits.commit_arguments(store, run) if has_work else None
    if at_commit:
        given = drop_none(model_settings), drop_none(options)
        result = commits.resume_at_commit(project, run, at_commit, *given)
    else:
        result = resuming.resume(project, reference, model_settings=model_settings, options=options)
    budget = {name: (options or {}).get(name) for name in BudgetLimit.model_fields}
    return _conclude(project, [result], gated=gated, cap=BudgetLimit(**budget), notify=notify)


def rescore(
    project: Project,
    reference: str,
    *,
    to: str | None = None,
    scorer: str | Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> RunsResult:
    """Score a run's stored answers under another benchmark version, as a new run."""
    from benchledger.running import rescoring

    result = rescoring.rescore(project, reference, to=to, scorer=scorer, options=options)
    return _conclude(project, [result], gated=False)


def prepare_jobs(
    project: Project,
    request: RunRequest,
    notify: Notify = ignore,
    *,
    night_cap: BudgetLimit | None = None,
    dry_run: bool = False,
) -> list[Job]:
    """Make a job for each model, and find what is wrong with any before one spends anything.

    With `night_cap` they are a night's jobs, and the scorer's controls are not run here. A night
    runs them itself, and records a failed audit where a single run would be refused.
    """
    jobs = load_jobs(project, request)
    if night_cap is None:
        check_reading(project, jobs, notify, dry_run=dry_run)
    else:
        require_prices(night_cap, [model for job in jobs for model in job.models])
    try:
        for job in jobs:
            check_policy(project, job)
    except InputError as error:
        if request.gated:
            raise
        notify(f"Warning. {error}", "warning")
    return [replace(job, night_cap=night_cap) for job in jobs]


def load_jobs(project: Project, request: RunRequest) -> list[Job]:
    for model in request.models:
        project.settings.refuse_matrix(model)
    jobs = [
        prepare_named(
            project,
            request.benchmark,
            model,
            benchmark_settings=request.benchmark_settings,
            model_settings=request.model_settings,
            options=request.options,
        )
        for model in dict.fromkeys(request.models)
    ]
    name = request.model_settings.get("name")
    if len(jobs) > 1 and (name or request.options.get("stop_early")):
        flag = "--as" if name else "--stop-early"
        raise InputError(f"{flag} is for one model, and {len(jobs)} are given. Run each alone.")
    if jobs[0].options.stop_early and not jobs[0].benchmark.scorer.gives_score:
        raise InputError("--stop-early watches the score, and this benchmark has none. Use --gate.")
    return jobs


def check_reading(project: Project, jobs: Sequence[Job], notify: Notify, *, dry_run: bool) -> None:
    """Show how the benchmark and models were understood, and apply the scorer's controls."""
    if dry_run or is_new_version(project, jobs[0]):
        notify(preview(jobs[0]), "info")
    for warning in reading_warnings(jobs[0]):
        notify(f"Warning. {warning}", "warning")
    for warning in model_warnings(model.spec for job in jobs for model in job.models):
        notify(f"Warning. {warning}", "warning")
    for warning in require_controls(project, jobs[0], remember=not dry_run):
        notify(f"Warning, {warning}", "warning")


def outcome_of_run(project: Project, result: RunResult) -> RunOutcome:
    """Whether a run is done, is incomplete, or was stopped by a setting that needs mending."""
    if stop := _unwanted_stop(result):
        return "bad_input" if stop.needs_user else "incomplete"
    return "done" if _has_enough_results(project, result.run) else "incomplete"


def _has_enough_results(project: Project, run: Run) -> bool:
    """Whether the run has results, and no more errors than its benchmark's policy allows."""
    limit = configured_policy(project, run.benchmark).max_error_rate
    return run.scored > 0 and run.error_rate <= limit


def _run_each(project: Project, jobs: Sequence[Job], notify: Notify) -> list[RunResult]:
    results: list[RunResult] = []
    for job in jobs:
        if results and results[-1].stop == INTERRUPTED:
            notify(f"{job.model.spec.name} was not run.", "warning")
            continue
        if job.variants and job.variants.unwritten and not results:
            notify(f"Having {len(job.variants.unwritten):,} paraphrases written.", "progress")
        try:
            ready = generate_paraphrases(project, job)
            if not results:
                _report_skipped_variants(ready.variants, notify)
            results.append(run_job(project, ready))
        except InputError as error:
            if made := format_list(result.run.run for result in results):
                raise InputError(f"{error} The runs before it are stored: {made}.") from error
            raise
    return results


def _report_skipped_variants(variants: VariantSet | None, notify: Notify) -> None:
    if not variants or not variants.left_out:
        return
    made = Counter(kind for _, kind in origins(variants.benchmark.items).values())
    for kind, reasons in variants.left_out.items():
        if why := ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common()):
            message = f"{kind}: {made[kind]:,} made. Left out: {why}."
            notify(message, "progress" if made[kind] else "warning")


def _conclude(
    project: Project,
    results: Sequence[RunResult],
    *,
    gated: bool,
    files: ReportFiles | None = None,
    cap: BudgetLimit | None = None,
    notify: Notify = ignore,
) -> RunsResult:
    """Report on the runs, and gate them if asked to. A judge gets what each has left of `cap`."""
    require_a_score(results)
    with project.open() as store:
        decision = None
        if gated:
            from benchledger.services.gating import gate

            runs = [run for run, _ in results]
            decision = gate(
                project,
                store,
                [run.run for run in runs],
                files=files,
                cap=cap and left_for_judge(store, cap, [[run] for run in runs]),
                asks_judge=all(stop != INTERRUPTED for _, stop in results),
                notify=notify,
            )
        return RunsResult([report_on(project, store, result) for result in results], decision)


def require_a_score(results: Sequence[RunResult]) -> None:
    """Raise `InputError` if faulty settings kept every run from getting any score."""
    refusals = [
        # With a judge at fault, the answers that were bought are worth keeping.
        stop.message + f" To go on: benchledger resume {run.run}" * bool(run.tokens)
        for run, stop in results
        if stop and stop.needs_user and not run.scored
    ]
    if len(refusals) == len(results):
        raise InputError("\n".join(dict.fromkeys(refusals)))


def report_on(project: Project, source: Reader, result: RunResult) -> RunReport:
    run, stop = result
    has_errors = (run.errors or run.metric_errors) and not stop
    return RunReport(
        run=run,
        outcome=outcome_of_run(project, result),
        stop=_unwanted_stop(result),
        effects=variant_effects(source, run),
        doubts=run_warnings(source, run),
        answers=read_answers(source, run) if has_errors else (),
        corrected=[each for each in correct_run(source, run) if each.score is not None],
    )


def _unwanted_stop(result: RunResult) -> StopReason | None:
    """Return why the run stopped, unless it was the certain regression that --stop-early awaits."""
    return result.stop if result.stop and result.stop.reason != CERTAIN_REGRESSION else None
