"""Prepares both sides of each model, and finds what is wrong with any before one spends."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchledger.config.commits import project_at
from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError, MissingLedgerError
from benchledger.domain.responses import Request
from benchledger.domain.runs import Run
from benchledger.gating.policy import require_checkable
from benchledger.gating.rules.outcome import GateFinding
from benchledger.llm.commit_process import NewModelError
from benchledger.llm.event_loop import wait_for
from benchledger.llm.prompts import PromptBuilder
from benchledger.running.commits import job_at
from benchledger.running.job import Job
from benchledger.running.runner import CommitArguments
from benchledger.running.stored_baselines import stored_baseline, why_no_run_serves
from benchledger.services.against.terms import RefTerms
from benchledger.services.outcomes import Notify
from benchledger.services.runs import (
    RunRequest,
    check_judge,
    check_reading,
    load_jobs,
    reach_servers,
)


@dataclass(frozen=True)
class ModelSides:
    """One model as it is now and as it is at the ref."""

    new: Job
    old: Job | NewModelError
    stored: Run | None = None
    """A run that stands for `old`."""
    doubts: list[GateFinding] = field(default_factory=list)


@contextmanager
def prepare_sides(
    project: Project, request: RunRequest, ref: str, notify: Notify, *, dry_run: bool = False
) -> Iterator[tuple[RefTerms, list[ModelSides]]]:
    """Check out `ref`, and prepare jobs that can be run within the block. All are trials."""
    if request.options.get("reuse"):
        raise InputError("Reused answers are no evidence, so --against cannot go with --reuse.")
    with project_at(project, ref, Path.cwd()) as past, ExitStack() as stack:
        jobs = load_jobs(project, replace(request, options={**request.options, "trial": True}))
        terms = RefTerms.read(past, request, jobs[0])
        try:
            check_reading(terms.project, jobs, notify, dry_run=dry_run)
            require_checkable(terms.project, jobs[0].benchmark, jobs[0].scorer, None)
            if not dry_run:
                check_judge(terms.project, jobs[0])
        except InputError as error:
            raise InputError(f"{error} The policy is the one at {past.ref}.") from error
        models = [_prepare_model(terms, terms.with_repeats(job), stack) for job in jobs]
        for sides in () if dry_run else models:
            wait_for(reach_servers(sides.new.models))
            if isinstance(sides.old, Job) and not sides.stored:
                with past.errors():
                    wait_for(reach_servers(sides.old.models))
        yield terms, models


def requests_of(benchmark: Benchmark, job: Job) -> dict[str, Request]:
    """Render what the job's model would be sent for another benchmark."""
    prompts = PromptBuilder(benchmark.prompt, job.model.spec)
    return {item.id: prompts.request(item) for item in benchmark.items}


def _prepare_model(terms: RefTerms, new: Job, stack: ExitStack) -> ModelSides:
    past, benchmark, doubts = terms.past, new.benchmark, [terms.doubt] if terms.doubt else []
    if terms.edit and terms.edit.old.prompt != benchmark.prompt:
        reworded = replace(benchmark, prompt=terms.edit.old.prompt, reason=None)
        try:
            requests_of(reworded, new)
            benchmark = reworded
        except InputError as error:
            message = (
                f"The benchmark's prompt at {past.ref} does not fit today's items, so its edit is "
                f"not tested. {error}"
            )
            doubts.append(GateFinding("prompt_changed", message))
    alike = new.options.model_dump(include={"repeats", "budget_usd", "budget_tokens"})
    own = {
        "commit": past.checkout.commit,
        "start": str(past.start),
        "options": new.recipe.options | alike | {"stop_early": False},
    }
    try:
        with past.errors():
            arguments = CommitArguments.model_validate(dict(new.recipe) | own)
            old = stack.enter_context(job_at(past, benchmark, arguments))
    except NewModelError as error:
        return ModelSides(new, error, None, doubts)
    stored = None
    with suppress(MissingLedgerError), past.today.open(create=False) as store:
        stored = stored_baseline(store, old, new, terms.policy.max_error_rate)
    if old.model.spec.is_http and not stored:
        raise InputError(
            f"{new.model.spec.name} is an http model, and benchledger cannot start its service as "
            f"it is at {past.ref}. {why_no_run_serves(old, new)} Promote a run that was made while "
            "the old service was up, and use --gate in place of --against. Or call the application "
            "as a python: model, which can be run at any commit."
        )
    return ModelSides(new, old, stored, doubts)
