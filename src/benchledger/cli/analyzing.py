"""The command that gives the analyst's report."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchledger.cli import run_options as opt
from benchledger.cli.exits import Exit, leave
from benchledger.cli.options import RUN_HELP, Json
from benchledger.domain.errors import InputError

if TYPE_CHECKING:
    from benchledger.authoring.agents import Team
    from benchledger.authoring.analysis import Analysis

_RUNS_HELP = f"{RUN_HELP} A benchmark's name stands for each model's latest."


def analyze(
    runs: Annotated[list[str], Argument(metavar="RUN...", help=_RUNS_HELP)],
    model: Annotated[
        str | None,
        Option("--model", "-m", metavar="MODEL", help="Add its account, with figures checked."),
    ] = None,
    api_base: opt.ApiBase = None,
    price: opt.PricePair = None,
    budget: opt.Dollars = None,
    budget_tokens: opt.Tokens = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Write the report as Markdown.")
    ] = None,
    json: Json = False,
) -> None:
    """Find clusters of failures, uneven or biased categories, and what to change next."""
    from benchledger.authoring.agents import NoReplyError, Team, cast
    from benchledger.authoring.analysis import ROLE, analyzing, report
    from benchledger.calling.halt import Halt
    from benchledger.calling.loop import wait_for
    from benchledger.cli.output import note, print_json, say
    from benchledger.cli.report_files import check_report_path, write_report
    from benchledger.domain.hashing import present, text_hash
    from benchledger.domain.measures import dollars
    from benchledger.domain.spending import Capped
    from benchledger.domain.validation import validated
    from benchledger.project.project import Project
    from benchledger.storage.spending import spent

    check_report_path(markdown)
    cap = validated(Capped, {"budget_usd": budget, "budget_tokens": budget_tokens}, "The analysis")
    if not model and (api_base or price or cap.has_budget):
        raise InputError("--api-base, --price and budgets are for a model. Name one with --model.")
    project, code = Project.find(), Exit.DONE
    settings = present({"api_base": api_base, "price": opt.price_settings(price)})
    with redirect_stdout(sys.stderr), project.open(create=False) as store:
        analyst = cast(project, ROLE, model, **settings) if model else None
        with store.reading() as source:
            chosen = [run for each in runs for run in analyzing.find_runs(source, each)]
            names = {run.benchmark for run in chosen}
            targets = {name: analyzing.difficulty_target(project.quality(name)) for name in names}
            analysis = analyzing.analyze(source, chosen, own_targets=targets)
        if analyst:
            work = f"analysis-{text_hash(analysis.model_dump_json() + analyst.spec.id)[:12]}"
            try:
                team = Team(store, work, cap, [analyst], owner="analysis")
                analysis = wait_for(_narrated(team, analysis))
            except (Halt, NoReplyError) as error:
                note(f"The report has no narrative. {error}", "yellow")
                at_fault = isinstance(error, Halt) and error.stop.needs_user
                code = Exit.BAD_INPUT if at_fault else Exit.INCONCLUSIVE
            if (used := spent(store, work)).tokens:
                cost = f" ({dollars(used.usd)})" if used.usd else ""
                note(f"This analysis has used {used.tokens:,} tokens{cost} in all.")
    if markdown:
        write_report(markdown, report.markdown(analysis))
    if json:
        print_json(analysis)
    else:
        for number, (heading, lines) in enumerate(report.sections(analysis)):
            say("\n" * bool(number) + heading, "bold")
            for line in lines:
                say(f"  {line}")
    raise leave([code])


async def _narrated(team: "Team", analysis: "Analysis") -> "Analysis":
    from benchledger.authoring.analysis import narrate

    async with team:
        return await narrate(team, analysis)
