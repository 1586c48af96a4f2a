"""Prepares a job for a model as it was at a commit, with today's items and scorer."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from json import loads
from pathlib import Path
from typing import Any

from benchledger.config.commits import CommitProject, project_at
from benchledger.config.models import configured_limits
from benchledger.config.project import Project
from benchledger.config.stored_benchmarks import with_scorer_access
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.models import ModelSpec
from benchledger.domain.runs import Run
from benchledger.domain.values import validate_as
from benchledger.llm.base import Model
from benchledger.llm.budget import require_prices
from benchledger.llm.commit_process import CommitModel
from benchledger.llm.prompts import PromptBuilder
from benchledger.llm.registry import build_model, is_function
from benchledger.queries.versions import model_changes
from benchledger.running.job import Job, RunOptions, load_checked_scorer
from benchledger.running.runner import CommitArguments, RunResult, run_job
from benchledger.storage.runs import latest_run_arguments
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_benchmark, read_model


@contextmanager
def job_at(
    past: CommitProject,
    benchmark: Benchmark,
    arguments: CommitArguments,
    load_s: float | None = None,
) -> Iterator[Job]:
    """Prepare a job for the commit's model, which can be run within the block.

    Raises `NewModelError` if the commit does not have the model. `load_s` limits the time that a
    Python function may take to load.
    """
    spec, _ = past.model(arguments.model, arguments.model_settings)
    variables = {name for item in benchmark.items for name in item.model_variables}
    spec = spec.model_copy(update={"variables": tuple(sorted(variables))})
    limits = configured_limits(past.project, arguments.model).model_dump()
    options = validate_as(RunOptions, limits | arguments.options, "The run")
    prompts = PromptBuilder(benchmark.prompt, spec)
    with ExitStack() as stack:
        job = Job(
            benchmark=benchmark,
            scorer=load_checked_scorer(past.today, benchmark),
            options=options,
            requests={item.id: prompts.request(item) for item in benchmark.items},
            model=_build_model(past, spec, stack, load_s),
            recipe=arguments,
        )
        require_prices(options, job.models)
        yield job


def _build_model(
    past: CommitProject, spec: ModelSpec, stack: ExitStack, load_s: float | None
) -> Model:
    model: Model
    if is_function(spec.id):
        model = child = CommitModel(spec, past.place, load_s)
        stack.callback(child.end)
    else:
        model = build_model(spec)
    if spec.access.sources:
        # A source that is linked in has the name that it has for the working tree's model.
        folder, content = past.project.folder.resolve(), {}
        for name, digest in model.version.content.items():
            file = Path(os.path.normpath(folder / name))
            is_linked = not file.is_relative_to(past.checkout.folder)
            content[os.path.relpath(file, past.folder.resolve()) if is_linked else name] = digest
        model.version = model.version.model_copy(update={"content": content})
    return model


def commit_arguments(source: Reader, run: Run) -> CommitArguments | None:
    """Return the arguments of a run that was made from a checkout, and None for any other."""
    stored = loads(latest_run_arguments(source, run.run) or "{}")
    return CommitArguments.model_validate(stored) if "commit" in stored else None


def resume_at_commit(
    project: Project,
    run: Run,
    old: CommitArguments,
    model_settings: Mapping[str, Any],
    options: Mapping[str, Any],
) -> RunResult:
    """Go on with a run of a commit's model, from a new checkout of that commit."""
    changes = {
        "model_settings": old.model_settings | dict(model_settings),
        "options": old.options | dict(options),
    }
    start = Path(old.start) if Path(old.start).is_dir() else Path.cwd()
    home = Project.find(start, project.ledger)
    with project.open(create=False) as store:
        stored = read_benchmark(store, get_version(store, run.benchmark, run.benchmark_version))
        version = read_model(store, run.model_version)
    benchmark = with_scorer_access(home, stored, old.scorer_access)
    with project_at(home, old.commit, start) as past, ExitStack() as stack:
        with past.errors():
            job = stack.enter_context(job_at(past, benchmark, old.model_copy(update=changes)))
        if differences := model_changes(version, job.model.version):
            raise InputError(
                f"{run.model} at {past.ref} is no longer the model version that run "
                f"{run.run} began with ({format_list(differences)}), since a file that git does "
                "not track has changed. Start a new run."
            )
        return run_job(project, job, resumed=run)
