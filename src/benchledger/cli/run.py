"""The commands that add runs to the ledger: run, resume and rescore."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchledger.cli import options as opt
from benchledger.cli.exits import exit_for
from benchledger.cli.gate import print_decision
from benchledger.cli.options import Json, Junit, Markdown, RunArgument, key_values, typed_key_values
from benchledger.cli.output import divert_stdout, note, notify, print_json, say
from benchledger.domain.errors import format_count
from benchledger.domain.measures import dollars

if TYPE_CHECKING:
    from benchledger.services.runs import Estimate, RunsResult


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
    against: Annotated[
        str | None,
        Option(metavar="REF", help="Gate it against the model as it is at this git ref."),
    ] = None,
    stop_early: Annotated[
        bool, Option("--stop-early", help="Gate it as it runs, and stop once a drop is certain.")
    ] = False,
    junit: Junit = None,
    markdown: Markdown = None,
    html: opt.Html = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Estimate calls and cost, and run nothing.")
    ] = False,
    json: Json = False,
) -> None:
    """Run a model on a benchmark, and record every answer."""
    from benchledger.config.project import Project
    from benchledger.services import runs
    from benchledger.services.reports import ReportFiles

    files = ReportFiles(junit, markdown, html, system_file)
    project = Project.find()
    models = project.settings.with_members(model)
    has_matrix = not set(models).issuperset(model)
    if has_matrix:
        notify(f"Each of these has a run, and any budget, of its own: {', '.join(models)}.", "info")
    as_list = has_matrix or len(models) > 1
    request = runs.RunRequest(
        benchmark,
        models,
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
        gated=gate or stop_early or bool(junit or markdown or html),
    )
    if against is not None:
        from benchledger.services.against import course
    if dry_run:
        with divert_stdout():
            if against is None:
                estimates = runs.estimate(project, request, notify)
            else:
                estimates, as_list = (
                    course.estimate_against(project, request, against, notify),
                    True,
                )
        if json:
            print_json({"runs": estimates} if as_list else estimates[0])
        else:
            for each in estimates:
                _print_estimate(each)
        return
    with divert_stdout():
        if against is None:
            result = runs.run(project, request, notify, files)
        else:
            result = course.run_against(project, request, against, notify, files)
    _print_result(result, project.settings.dashboard.url, json=json, as_list=as_list)
    raise exit_for(result.outcome)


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
    from benchledger.config.project import Project
    from benchledger.services import runs

    project = Project.find()
    model_settings = {"api_base": api_base, "price": opt.price_settings(price), "timeout": timeout}
    options = {
        "concurrency": concurrency,
        "requests_per_minute": rpm,
        "max_attempts": max_attempts,
        "budget_usd": budget,
        "budget_tokens": budget_tokens,
        "progress": True,
    }
    with divert_stdout():
        result = runs.resume(
            project, run, model_settings=model_settings, options=options, gated=gate, notify=notify
        )
    _print_result(result, project.settings.dashboard.url, json=json)
    raise exit_for(result.outcome)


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
    from benchledger.config.project import Project
    from benchledger.services import runs

    project, chosen = Project.find(), opt.scorer_settings(scorer, scorer_arg)
    options = {"budget_usd": budget, "budget_tokens": budget_tokens, "progress": True}
    with divert_stdout():
        result = runs.rescore(project, run, to=to, scorer=chosen, options=options)
    _print_result(result, project.settings.dashboard.url, json=json)
    raise exit_for(result.outcome)


def _print_result(
    result: "RunsResult", dashboard: str, *, json: bool, as_list: bool = False
) -> None:
    """Print the runs and the gate's decision, and then any warnings to standard error.

    With `as_list`, the JSON holds the runs under the key `runs`. Otherwise it is the one run.
    """
    from benchledger.cli.run_views import (
        print_corrected,
        print_effects,
        print_metrics,
        print_run,
        run_json,
    )
    from benchledger.services.run_notes import report_warnings

    if json:
        runs = [run_json(each.run, each.effects, each.corrected) for each in result.reports]
        print_json(({"runs": runs} if as_list else runs[0]) | dict(result.decision or {}))
    else:
        for n, report in enumerate(result.reports):
            if n and result.reports[n - 1].run.metrics:
                say()
            print_run(report.run)
            print_corrected(report.corrected)
            print_metrics(report.run)
            print_effects(report.effects)
        if result.decision:
            print_decision(result.decision, dashboard)
    see, resume = "benchledger show {} --items", "benchledger resume {}"
    for report in result.reports:
        for line in report_warnings(
            report, see=see, resume=resume, budget="--budget or --budget-tokens"
        ):
            note(line, "yellow")


def _print_estimate(estimate: "Estimate") -> None:
    e = estimate
    reused = f", {format_count(e.reused, 'answer')} reused" if e.reused else ""
    calls, items = format_count(e.calls, "call"), format_count(e.items, "item")
    say(f"{e.benchmark}:{e.model}  {calls} for {items}{reused}", "bold")
    basis = f"as in run {e.based_on}" if e.based_on else "a guess, since it has not run before"
    say(f"About {format_count(e.input_tokens, 'token')} in and {e.output_tokens:,} out ({basis}).")
    if e.judge_calls:
        judge_calls = format_count(e.judge_calls, "call")
        say(f"Also up to {judge_calls} to judges or extractors.")
    if e.judge_cost_usd is None:
        say("The cost is unknown. Give each judge a `price`.")
    elif e.cost_usd is None:
        say("The cost is unknown. Give the model a price with --price, or in benchledger.yaml.")
    else:
        most = "" if e.max_cost_usd is None else f", and at most {dollars(e.max_cost_usd)}"
        say(f"About {dollars(e.cost_usd)}{most}.")
