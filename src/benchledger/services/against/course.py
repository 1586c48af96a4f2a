"""Runs or estimates both sides of each model, and gates the candidates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from benchledger.config.project import Project
from benchledger.domain.errors import format_count
from benchledger.domain.runs import Run, is_answered
from benchledger.domain.spending import BudgetLimit
from benchledger.gating.commits import CommitBaseline, gate_against, read_against
from benchledger.gating.rules.outcome import GateFinding
from benchledger.llm.budget import remaining
from benchledger.queries.answers import read_answers
from benchledger.running.job import Job
from benchledger.running.paraphrasing import generate_paraphrases
from benchledger.running.runner import INTERRUPTED, RunResult, run_job
from benchledger.services import runs
from benchledger.services.against.notes import doubts_of_edit, items_added_with_an_edit, notes_on
from benchledger.services.against.sides import ModelSides, prepare_sides, requests_of
from benchledger.services.against.terms import RefTerms
from benchledger.services.outcomes import Notify, ignore
from benchledger.services.reports import ReportFiles
from benchledger.storage.store import Store
from benchledger.storage.usage import spent

if TYPE_CHECKING:
    from benchledger.running.estimates import Estimate


def run_against(
    project: Project,
    request: runs.RunRequest,
    ref: str,
    notify: Notify = ignore,
    files: ReportFiles | None = None,
) -> runs.RunsResult:
    """Run each model of the request and, if need be, its version at `ref`, and gate them.

    After Ctrl-C there is no decision, and the last report is of the run that it stopped.
    """
    results: list[RunResult] = []
    pairs: list[tuple[Run, CommitBaseline]] = []
    paid: list[list[Run]] = []
    with prepare_sides(project, request, ref, notify) as (terms, models):
        for sides in (_with_paraphrases(project, each) for each in models):
            made = _run_baseline(terms, sides, notify)
            is_stopped = made is not None and made.stop == INTERRUPTED
            results.append(made if made and is_stopped else _run_candidate(terms, sides, made))
            if results[-1].stop == INTERRUPTED:
                pairs.clear()
                break
            paid.append([each.run for each in (made, results[-1]) if each])
            pairs.append((results[-1].run, _baseline(terms, sides, made, results[-1].run)))
    runs.require_a_score(results)
    with project.open() as store:
        if pairs and terms.policy.preference:
            _ask_judge(
                store, terms, pairs, runs.left_for_judge(store, models[0].new.options, paid), notify
            )
        decision = gate_against(store, terms.project, pairs) if pairs else None
        if files and decision:
            files.write(project, store, decision)
        return runs.RunsResult([runs.report_on(terms.project, store, r) for r in results], decision)


def _ask_judge(
    store: Store,
    terms: RefTerms,
    pairs: Sequence[tuple[Run, CommitBaseline]],
    cap: BudgetLimit,
    notify: Notify,
) -> None:
    from benchledger.services.judging import judge_cases

    cases = [read_against(store, terms.project, run, baseline.run) for run, baseline in pairs]
    judge_cases(terms.project, store, cases, cap=cap, notify=notify)


def estimate_against(
    project: Project, request: runs.RunRequest, ref: str, notify: Notify = ignore
) -> list["Estimate"]:
    """Estimate each run that `run_against` would make. A baseline's model is called MODEL@REF."""
    from benchledger.running.estimates import estimate

    found = []
    with prepare_sides(project, request, ref, notify, dry_run=True) as (terms, models):
        runs.note_gaps_in_estimate(models[0].new, notify)
        for sides in models:
            if isinstance(sides.old, Job) and not sides.stored:
                old = estimate(project, sides.old)
                found.append(old.model_copy(update={"model": f"{old.model}@{terms.past.ref}"}))
            found.append(estimate(project, sides.new, runs.policy_judge(terms.project, sides.new)))
            baseline = _baseline(terms, sides, None, None)
            doubts = (each.message for each in baseline.doubts)
            for note in filter(None, (*baseline.notes.values(), baseline.absence, *doubts)):
                notify(note, "info")
    return found


def _with_paraphrases(project: Project, sides: ModelSides) -> ModelSides:
    new, old = generate_paraphrases(project, sides.new), sides.old
    if new is sides.new or not isinstance(old, Job):
        return replace(sides, new=new)
    benchmark = replace(new.benchmark, prompt=old.benchmark.prompt, reason=old.benchmark.reason)
    budget = new.options.model_dump(include={"budget_usd", "budget_tokens"})
    options = old.options.model_copy(update=budget)
    old = replace(old, benchmark=benchmark, requests=requests_of(benchmark, old), options=options)
    # Today's service must never answer for the ref's, so its stored run stands without them.
    return replace(sides, new=new, old=old, stored=sides.stored if old.model.spec.is_http else None)


def _run_baseline(terms: RefTerms, sides: ModelSides, notify: Notify) -> RunResult | None:
    if sides.stored or not isinstance(old := sides.old, Job):
        return None
    shared = " The two sides share one budget." * old.options.has_budget
    notify(f"Running {old.model.spec.name} as it is at {terms.past.title}.{shared}", "info")
    with terms.past.errors():
        result = run_job(terms.past.today, old)
    if (result.stop and result.stop != INTERRUPTED) or result.run.errors:
        notify(f"To go on with the baseline: benchledger resume {result.run.run}", "warning")
    return result


def _run_candidate(terms: RefTerms, sides: ModelSides, made: RunResult | None) -> RunResult:
    """Run the working tree's model, on what the baseline has left of the budget."""
    job, baseline = sides.new, _baseline_run(sides, made)
    options = job.options.model_copy(update={} if baseline else {"stop_early": False})
    if made:
        with terms.project.open() as store:
            options = options.model_copy(
                update=dict(remaining(options, spent(store, made.run.run)))
            )
    return run_job(terms.project, replace(job, options=options), baseline=baseline)


def _baseline_run(sides: ModelSides, made: RunResult | None) -> Run | None:
    return (made.run if is_answered(made.run) else None) if made else sides.stored


def _baseline(
    terms: RefTerms, sides: ModelSides, made: RunResult | None, candidate: Run | None
) -> CommitBaseline:
    run, absence, doubts = _baseline_run(sides, made), "", list(sides.doubts)
    if not isinstance(sides.old, Job):
        absence = (
            f"{sides.new.model.spec.name} is new, so there is nothing to compare it with. "
            f"{sides.old}. Once it is merged, later changes are gated against it."
        )
    elif made and made.stop:
        absence = f"The baseline at {terms.past.ref} is incomplete. {made.stop.message}"
    elif made and not is_answered(made.run, terms.policy.max_error_rate):
        with terms.project.open() as store:
            first = next((each.error for each in read_answers(store, made.run) if each.error), "")
        errors = format_count(made.run.errors, "error")
        absence = f"The baseline at {terms.past.ref} has {errors}. The first: {first}"
        doubts += [GateFinding("baseline_errors", absence)] * bool(run)
    doubts += doubts_of_edit(terms, sides, (run, candidate) if run and candidate else None)
    notes = notes_on(terms, sides, made.run if made else None)
    return CommitBaseline(run, absence, doubts, notes, items_added_with_an_edit(terms, sides))
