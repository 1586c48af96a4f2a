"""Resumes a run, by rebuilding its job from the ledger and the project as it is now."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchledger.config.project import Project
from benchledger.config.stored_benchmarks import with_scorer_access
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.runs import Run
from benchledger.domain.values import drop_none
from benchledger.queries.versions import model_changes
from benchledger.running.job import Job, RunArguments, prepare
from benchledger.running.rescoring import score_again
from benchledger.running.runner import RunResult, run_job
from benchledger.storage.runs import find_run, latest_run_arguments, list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_benchmark, read_model


def resume(
    project: Project,
    reference: str,
    *,
    model_settings: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> RunResult:
    """Ask for what is missing or failed. What is given here replaces what the run was given."""
    with project.open(create=False) as store:
        run = find_run(store, reference)
        if run.status == "complete" and not run.errors:
            return RunResult(run, None)
        version = get_version(store, run.benchmark, run.benchmark_version)
        if run.imported and (not version.scorer or version.scorer.is_foreign):
            raise InputError(f"Run {run.run} was imported, so there is no model to ask.")
        for later in list_runs(store, run.benchmark, with_replaced=True) if run.imported else ():
            if later.replaces == run.run:
                raise InputError(f"Run {later.run} has replaced {run.run}. Resume that one.")
        benchmark = read_benchmark(store, version)
        if run.derived_from or run.imported:
            return score_again(
                project, store, run, with_scorer_access(project, benchmark), drop_none(options)
            )
        job = rebuild_job(
            project, store, run, benchmark, drop_none(model_settings), drop_none(options)
        )
    return run_job(project, job, resumed=run)


def rebuild_job(
    project: Project,
    source: Reader,
    run: Run,
    benchmark: Benchmark,
    model_settings: dict[str, Any],
    options: dict[str, Any],
) -> Job:
    """Rebuild a run's job from its stored arguments, with these settings and options on top.

    Raises `InputError` if the model's version has changed since the run began.
    """
    stored = latest_run_arguments(source, run.run)
    if stored is None:
        raise InputError(
            f"The ledger no longer says how run {run.run} was started. Start a new run; with "
            "--reuse, it takes over the answers."
        )
    old = RunArguments.model_validate_json(stored)
    home = _project_of_run(project, Path(old.folder))
    arguments = RunArguments(
        folder=str(home.folder),
        model=old.model,
        model_settings=old.model_settings | model_settings,
        options=old.options | options,
        scorer_access=old.scorer_access,
    )
    job = prepare(
        home, with_scorer_access(home, benchmark, old.scorer_access), arguments, run.benchmark
    )
    if job.model.version.hash() != run.model_version:
        changes = format_list(
            model_changes(read_model(source, run.model_version), job.model.version)
        )
        raise InputError(
            f"{run.model} is no longer the model version that run {run.run} began with "
            f"({changes}). One run cannot mix two versions: undo the change, or start a new run."
        )
    return job


def _project_of_run(project: Project, started_in: Path) -> Project:
    """Find the run's own project. It is this one if that has gone, or came here with its ledger."""
    if Path(project.ledger).parent == project.workspace or not started_in.is_dir():
        return project
    return Project.find(started_in, project.ledger)
