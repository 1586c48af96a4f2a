"""The commands that make runs."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchledger.cli import run_options as opt
from benchledger.cli.options import Json, Junit, Markdown, RunArgument, key_values, typed_key_values
from benchledger.cli.run_reports import report_runs
from benchledger.domain.errors import InputError, listing

if TYPE_CHECKING:
    from benchledger.project.project import Project
    from benchledger.running.job import Job
    from benchledger.running.sitting import Ending


def run(
    benchmark: Annotated[
        str,
        Argument(help="A name from benchledger.yaml, a dataset file, a suite, or NAME@VERSION."),
    ],
    model: opt.ModelNames,
    api_base: opt.ApiBase = None,
    name: opt.Alias = None,
    system: opt.System = None,
    system_file: opt.SystemFile = None,
    param: opt.Parameters = None,
    price: opt.PricePair = None,
    scorer: opt.ScorerName = None,
    scorer_arg: opt.ScorerArguments = None,
    column: opt.Columns = None,
    limit: opt.Limit = None,
    size: opt.Size = None,
    seed: opt.Seed = None,
    difficulty: opt.Difficulty = None,
    variants: opt.Variants = None,
    reason: opt.Reason = None,
    budget: opt.Dollars = None,
    budget_tokens: opt.Tokens = None,
    concurrency: opt.Concurrency = None,
    rpm: opt.PerMinute = None,
    max_attempts: opt.Attempts = None,
    timeout: opt.Timeout = None,
    repeats: Annotated[int | None, Option(metavar="K", help="Ask each item this often.")] = None,
    reuse: Annotated[
        bool, Option("--reuse", help="Take stored answers for items that have not changed.")
    ] = False,
    trial: Annotated[
        bool, Option("--trial", help="Keep the run out of trends, as for a pull request.")
    ] = False,
    tag: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A label to store with the run.")
    ] = None,
    gate: opt.Gate = False,
    stop_early: Annotated[
        bool, Option("--stop-early", help="Gate it as it runs, and stop once a drop is certain.")
    ] = False,
    junit: Junit = None,
    markdown: Markdown = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Estimate calls and cost, and run nothing.")
    ] = False,
    json: Json = False,
) -> None:
    """Run a model on a benchmark, and record every answer."""
    from benchledger.cli.output import note
    from benchledger.cli.report_files import ReportFiles
    from benchledger.project.project import Project
    from benchledger.running.job import prepare_named

    gated = gate or stop_early or bool(junit or markdown)
    project, files = Project.find(), ReportFiles(junit, markdown)
    # What a python: model prints is no part of our result.
    with redirect_stdout(sys.stderr):
        prepare = partial(
            prepare_named,
            project,
            benchmark,
            benchmark_settings={
                "scorer": opt.scorer_settings(scorer, scorer_arg),
                "columns": key_values("--column", column),
                "limit": limit,
                "size": size,
                "seed": seed,
                "difficulty": difficulty,
                "variants": variants,
                "reason": reason,
            },
            model_settings={
                "name": name,
                "api_base": api_base,
                "system": opt.system_settings(system, system_file),
                "parameters": typed_key_values("--param", param),
                "price": opt.price_settings(price),
                "timeout": timeout,
            },
            options={
                "repeats": repeats,
                "concurrency": concurrency,
                "requests_per_minute": rpm,
                "max_attempts": max_attempts,
                "budget_usd": budget,
                "budget_tokens": budget_tokens,
                "reuse": reuse,
                "stop_early": stop_early,
                "trial": trial,
                "tags": key_values("--tag", tag),
                "progress": True,
            },
        )
        jobs = [prepare(each) for each in dict.fromkeys(model)]
        if len(jobs) > 1 and (name or stop_early):
            flag = "--as" if name else "--stop-early"
            raise InputError(f"{flag} is for one model, and {len(jobs)} are given. Run each alone.")
        _check(project, jobs, gated=gated)
        endings = [] if dry_run else _run_each(project, jobs)
    if dry_run:
        return _print_estimates(project, jobs, json=json)
    if not scorer:
        note(f"Scored with {jobs[0].benchmark.scorer.label}.", "dim")
    raise report_runs(project, endings, gated=gated, json=json, files=files, listed=len(jobs) > 1)


def resume(
    run: RunArgument,
    api_base: opt.ApiBase = None,
    price: opt.PricePair = None,
    budget: opt.Dollars = None,
    budget_tokens: opt.Tokens = None,
    concurrency: opt.Concurrency = None,
    rpm: opt.PerMinute = None,
    max_attempts: opt.Attempts = None,
    timeout: opt.Timeout = None,
    gate: opt.Gate = False,
    json: Json = False,
) -> None:
    """Go on with a run: ask only for what is missing or failed."""
    from benchledger.project.project import Project
    from benchledger.running import resuming

    project = Project.find()
    with redirect_stdout(sys.stderr):
        ending = resuming.resume(
            project,
            run,
            model_settings={
                "api_base": api_base,
                "price": opt.price_settings(price),
                "timeout": timeout,
            },
            options={
                "concurrency": concurrency,
                "requests_per_minute": rpm,
                "max_attempts": max_attempts,
                "budget_usd": budget,
                "budget_tokens": budget_tokens,
                "progress": True,
            },
        )
    raise report_runs(project, [ending], gated=gate, json=json)


def rescore(
    run: RunArgument,
    to: Annotated[
        str | None,
        Option(
            metavar="BENCHMARK",
            help="A name, a dataset file or NAME@VERSION. By default, its benchmark as it is now.",
        ),
    ] = None,
    scorer: opt.ScorerName = None,
    scorer_arg: opt.ScorerArguments = None,
    budget: opt.Dollars = None,
    budget_tokens: opt.Tokens = None,
    json: Json = False,
) -> None:
    """Score a run's stored answers with another scorer or corrected references."""
    from benchledger.project.project import Project
    from benchledger.running import rescoring

    project = Project.find()
    with redirect_stdout(sys.stderr):
        chosen = opt.scorer_settings(scorer, scorer_arg)
        options = {"budget_usd": budget, "budget_tokens": budget_tokens, "progress": True}
        ending = rescoring.rescore(project, run, to=to, scorer=chosen, options=options)
    raise report_runs(project, [ending], gated=False, json=json)


def _check(project: "Project", jobs: Sequence["Job"], *, gated: bool) -> None:
    """Find what is wrong with any of the jobs before one of them spends anything."""
    from benchledger.cli.output import note
    from benchledger.running.job import check_controls, check_policy

    for warning in check_controls(project, jobs[0]):
        note(f"Warning, {warning}", "yellow")
    try:
        for job in jobs:
            check_policy(project, job)
    except InputError as error:
        if gated:
            raise
        note(f"Warning. {error}", "yellow")


def _run_each(project: "Project", jobs: Sequence["Job"]) -> list["Ending"]:
    from benchledger.cli.output import note
    from benchledger.cli.views.variants import note_variants
    from benchledger.running.paraphrasing import paraphrased
    from benchledger.running.runner import run_job
    from benchledger.running.sitting import INTERRUPTED

    endings: list[Ending] = []
    for job in jobs:
        if endings and endings[-1].stop == INTERRUPTED:
            note(f"{job.model.spec.name} was not run.", "yellow")
            continue
        if job.varied and job.varied.unwritten and not endings:
            note(f"Having {len(job.varied.unwritten):,} paraphrases written.", "dim")
        ready = paraphrased(project, job)
        if not endings:
            note_variants(ready.varied)
        try:
            endings.append(run_job(project, ready))
        except InputError as error:
            if made := listing(ending.run.run for ending in endings):
                raise InputError(f"{error} The runs before it are stored: {made}.") from error
            raise
    return endings


def _print_estimates(project: "Project", jobs: Sequence["Job"], *, json: bool) -> None:
    from benchledger.cli.output import note, print_json
    from benchledger.cli.views.estimates import print_estimate
    from benchledger.cli.views.variants import note_variants
    from benchledger.running.estimates import estimate

    if (varied := jobs[0].varied) and (lacking := len(varied.unwritten)):
        note(f"The estimate leaves out {lacking:,} paraphrases: writing and asking them.")
    note_variants(varied)
    estimates = [estimate(project, job) for job in jobs]
    if json:
        print_json({"runs": estimates} if len(jobs) > 1 else estimates[0])
    else:
        for each in estimates:
            print_estimate(each)
