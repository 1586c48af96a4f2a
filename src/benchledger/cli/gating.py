"""The commands that compare runs."""

from typing import Annotated

from typer import Argument, Option

from benchledger.cli.exits import OF_VERDICT, leave
from benchledger.cli.options import RUN_HELP, Json, Junit, Markdown

_POLICY = "Policy, in place of benchledger.yaml's"


def promote(
    runs: Annotated[list[str], Argument(metavar="RUN...", help=RUN_HELP)],
    last: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Pool the N runs of its model that end with RUN."),
    ] = None,
    name: Annotated[
        str | None,
        Option("--as", metavar="NAME", help="Make it the baseline of this model name instead."),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Promote it even if --limit left items out.")
    ] = False,
    json: Json = False,
) -> None:
    """Make a run, or several pooled, the baseline that its model's later runs are gated against."""
    from benchledger.cli.output import note, print_json, say
    from benchledger.gating import baselines
    from benchledger.project.project import Project
    from benchledger.storage.runs import find_run

    with Project.find().open(create=False) as store:
        promotions = baselines.promote_named(store, runs, last=last, name=name, force=force)
        promoted = [find_run(store, run) for each in promotions for run in each.runs]
    for run in promoted:
        if run.errors:
            retry = "" if run.imported else f" To try them again: benchledger resume {run.run}"
            note(f"{run.errors} results of run {run.run} are errors, and give no baseline.{retry}")
    for each in promotions:
        if len(each.runs) < (last or 0):
            note(f"Only {len(each.runs)} complete runs in a row were served and framed alike.")
        if not json:
            say(f"The baseline of {each.benchmark}:{each.model} is now {', '.join(each.runs)}.")
    if json:
        print_json(promotions)


def gate(
    candidates: Annotated[list[str], Argument(metavar="CANDIDATE...", help=RUN_HELP)],
    baseline: Annotated[
        list[str] | None,
        Option(metavar="RUN", help="Compare with this run, not the promoted one. Repeat to pool."),
    ] = None,
    alpha: Annotated[
        float | None, Option(help="The chance of any false alarm.", rich_help_panel=_POLICY)
    ] = None,
    tolerance: Annotated[
        float | None, Option(help="An acceptable drop, such as 0.02.", rich_help_panel=_POLICY)
    ] = None,
    min_score: Annotated[
        float | None, Option(help="The lowest score, from 0 to 1.", rich_help_panel=_POLICY)
    ] = None,
    must_pass: Annotated[
        list[str] | None,
        Option(metavar="ID", help="An item that must get full marks.", rich_help_panel=_POLICY),
    ] = None,
    categories: Annotated[
        bool | None, Option(help="Test each category too.", rich_help_panel=_POLICY)
    ] = None,
    override: Annotated[
        str | None, Option(metavar="REASON", help="Let the release through, and record why.")
    ] = None,
    junit: Junit = None,
    markdown: Markdown = None,
    json: Json = False,
) -> None:
    """Decide whether runs are really worse. Exits 0 (pass), 1 (regression) or 3 (inconclusive)."""
    from benchledger.cli.output import print_json
    from benchledger.cli.report_files import ReportFiles
    from benchledger.cli.views.decisions import print_decision
    from benchledger.gating.gate import gate
    from benchledger.project.project import Project

    project, files = Project.find(), ReportFiles(junit, markdown)
    rules = {
        "alpha": alpha,
        "tolerance": tolerance,
        "min_score": min_score,
        "must_pass": must_pass or None,
        "categories": categories,
    }
    with project.open(create=False) as store:
        decision = gate(store, project, candidates, baseline or (), rules=rules, override=override)
    files.write(decision, project.settings.dashboard.url)
    if json:
        print_json(decision)
    else:
        print_decision(decision, project.settings.dashboard.url)
    raise leave([OF_VERDICT[decision.outcome]])


def compare(
    baseline: Annotated[str, Argument(help=RUN_HELP)],
    candidate: Annotated[str, Argument(help="The run to compare with it.")],
    limit: Annotated[int, Option(min=0, help="How many lost and gained items to show.")] = 5,
    json: Json = False,
) -> None:
    """Show what changed between two runs: settings, categories and answers."""
    from benchledger.cli.output import print_json
    from benchledger.cli.views.decisions import print_side_by_side
    from benchledger.gating.compare import compare
    from benchledger.gating.policies import policy_for
    from benchledger.project.project import Project
    from benchledger.storage.runs import find_run

    project = Project.find()
    with project.open(create=False) as store, store.reading() as snapshot:
        old, new = find_run(snapshot, baseline), find_run(snapshot, candidate)
        sides = compare(snapshot, old, new, policy_for(snapshot, project, new.benchmark, {}))
    if json:
        print_json(sides)
    else:
        print_side_by_side(sides, limit)
