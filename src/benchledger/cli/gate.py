"""The commands that compare a run with a baseline: promote, gate and compare."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from benchledger.cli.exits import exit_for
from benchledger.cli.options import RUN_HELP, Html, Json, Junit, Markdown, price_settings
from benchledger.cli.output import (
    STYLES,
    divert_stdout,
    excerpt,
    notify,
    percent,
    print_json,
    print_table,
    say,
)
from benchledger.cli.show import print_change
from benchledger.domain.errors import InputError, format_list

if TYPE_CHECKING:
    from benchledger.domain.decisions import Decision
    from benchledger.services.gating import Flip, SideBySide

_POLICY_PANEL = "Policy, in place of benchledger.yaml's"
_LONGEST_REASON = 300


def _judge_option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="A judge")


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
    from benchledger.config.project import Project
    from benchledger.services import gating

    with Project.find().open(create=False) as store:
        promotions = gating.promote(store, runs, last=last, name=name, force=force, notify=notify)
    if json:
        print_json(promotions)
    else:
        for each in promotions:
            say(f"The baseline of {each.benchmark}:{each.model} is now {', '.join(each.runs)}.")


def gate(
    candidates: Annotated[list[str], Argument(metavar="CANDIDATE...", help=RUN_HELP)],
    baseline: Annotated[
        list[str] | None,
        Option(metavar="RUN", help="Compare with this run, not the promoted one. Repeat to pool."),
    ] = None,
    alpha: Annotated[
        float | None, Option(help="The chance of any false alarm.", rich_help_panel=_POLICY_PANEL)
    ] = None,
    tolerance: Annotated[
        float | None,
        Option(help="An acceptable drop, such as 0.02.", rich_help_panel=_POLICY_PANEL),
    ] = None,
    min_score: Annotated[
        float | None, Option(help="The lowest score, from 0 to 1.", rich_help_panel=_POLICY_PANEL)
    ] = None,
    must_pass: Annotated[
        list[str] | None,
        Option(
            metavar="ID", help="An item that must get full marks.", rich_help_panel=_POLICY_PANEL
        ),
    ] = None,
    categories: Annotated[
        bool | None, Option(help="Test each category too.", rich_help_panel=_POLICY_PANEL)
    ] = None,
    override: Annotated[
        str | None, Option(metavar="REASON", help="Let the release through, and record why.")
    ] = None,
    junit: Junit = None,
    markdown: Markdown = None,
    html: Html = None,
    json: Json = False,
) -> None:
    """Decide whether runs are really worse. Exits 0 (pass), 1 (regression) or 3 (inconclusive)."""
    from benchledger.config.project import Project
    from benchledger.services import gating
    from benchledger.services.reports import ReportFiles

    files, project = ReportFiles(junit, markdown, html), Project.find()
    rules = {
        "alpha": alpha,
        "tolerance": tolerance,
        "min_score": min_score,
        "must_pass": must_pass or None,
        "categories": categories,
    }
    with project.open(create=False) as store, divert_stdout():
        decision = gating.gate(
            project,
            store,
            candidates,
            baseline or (),
            rules=rules,
            override=override,
            files=files,
            notify=notify,
        )
    if json:
        print_json(decision)
    else:
        print_decision(decision, project.settings.dashboard.url)
    raise exit_for(decision.outcome)


def compare(
    baseline: Annotated[str, Argument(help=RUN_HELP)],
    candidate: Annotated[str, Argument(help="The run to compare with it.")],
    limit: Annotated[int, Option(min=0, help="How many lost and gained items to show.")] = 5,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Show the items lost and gained on this metric.")
    ] = None,
    judge: Annotated[
        str | None, _judge_option("MODEL", "Have this name or id choose the better answers.")
    ] = None,
    rubric: Annotated[str | None, _judge_option("TEXT", "What makes an answer better.")] = None,
    rubric_file: Annotated[Path | None, _judge_option("FILE", "A file with the rubric.")] = None,
    api_base: Annotated[str | None, _judge_option("URL", "Its server's address.")] = None,
    price: Annotated[
        str | None, _judge_option("IN,OUT", "Dollars per million input and output tokens.")
    ] = None,
    budget: Annotated[float | None, _judge_option("USD", "Stop before it costs more.")] = None,
    budget_tokens: Annotated[
        int | None, _judge_option("N", "Stop before it uses more tokens.")
    ] = None,
    json: Json = False,
) -> None:
    """Show what changed between two runs: settings, metrics, categories and answers."""
    from benchledger.config.project import Project
    from benchledger.services.gating import compare_runs

    project, stop = Project.find(), None
    if judge is None and {rubric, rubric_file, api_base, price, budget, budget_tokens} != {None}:
        raise InputError("A rubric, an address, a price and a budget are a judge's. Add --judge.")
    if rubric is not None and rubric_file:
        raise InputError("Give the rubric with --rubric or with --rubric-file, not both.")
    with project.open(create=False) as store, divert_stdout():
        if judge is None:
            with store.reading() as snapshot:
                sides = compare_runs(project, snapshot, baseline, candidate, metric).sides
        else:
            from benchledger.services.judging import compare_with_judge

            sides, stop = compare_with_judge(
                project,
                store,
                baseline,
                candidate,
                judge,
                metric=metric,
                rubric={"file": str(rubric_file.absolute())} if rubric_file else rubric,
                access={"api_base": api_base, "price": price_settings(price)},
                budget={"budget_usd": budget, "budget_tokens": budget_tokens},
                notify=notify,
            )
    if json:
        print_json(sides)
    else:
        _print_side_by_side(sides, limit)
    if stop:
        raise exit_for("incomplete")


def print_decision(decision: "Decision", dashboard: str) -> None:
    """Print each candidate's verdict and reasons, with a link under the URL `dashboard`."""
    from benchledger.services.gating import describe, link_line, provenance, view_url

    for comparison in decision.comparisons:
        first, *rest = describe(decision, comparison)
        say(first, STYLES[comparison.verdict])
        for line in (*rest, link_line(view_url(dashboard, comparison))):
            say(f"  {line}")
    say(provenance(decision), "dim")


def _print_side_by_side(sides: "SideBySide", limit: int) -> None:
    from benchledger.services.gating import (
        CATEGORY_COLUMNS,
        category_cells,
        check_lines,
        headline,
        preference_details,
        preference_headline,
    )

    say(headline(sides, sides.reasons), STYLES[sides.verdict])
    notes = (reason.message for reason in sides.reasons if reason.effect == "note")
    for line in (*check_lines(sides), *notes):
        say(f"  {line}")
    if sides.split and sides.split.benchmark:
        model, benchmark = 100 * sides.split.model, 100 * sides.split.benchmark
        say(
            f"  Of the raw change, {model:+.1f} points are the model's and "
            f"{benchmark:+.1f} the benchmark's."
        )
    if sides.preference:
        say(f"\n{preference_headline(sides.preference)}", "bold")
        for line in preference_details(sides.preference):
            say(f"  {line}")
    say("\nWhat differs" if sides.settings else "\nThe settings are the same.", "bold")
    for change in sides.settings:
        print_change(change, "  ")
    _print_figures(sides, limit)
    _print_classes(sides, limit)
    if sides.categories:
        say()
        print_table(
            ["category", *(f">{title}" for title in CATEGORY_COLUMNS)],
            ([each.category, *category_cells(each)] for each in sides.categories),
        )
    if sides.failure_modes:
        say()
        rows = (
            [mode.replace("_", " "), *map(str, counts)]
            for mode, counts in sides.failure_modes.items()
        )
        print_table(["failure mode", ">baseline", ">candidate"], rows)
    on = f" on {sides.metric}" if sides.metric else ""
    _print_flips(f"lost{on}", sides.lost_items, limit)
    _print_flips(f"gained{on}", sides.gained_items, limit)
    _print_judged(sides, limit)


def _print_judged(sides: "SideBySide", limit: int) -> None:
    """Print the first `limit` pairs that the candidate lost, and won, with the judge's reasons."""
    for winner, direction in (("baseline", "lost"), ("candidate", "won")):
        if pairs := [each for each in sides.judged_items if each.winner == winner]:
            say(f"\n{len(pairs)} {direction} before the judge{_first(pairs, limit)}", "bold")
        for pair in pairs[:limit]:
            say(f"  {pair.item}  {excerpt(pair.input)}")
            say(f"      baseline (A)   {excerpt(pair.baseline)}")
            say(f"      candidate (B)  {excerpt(pair.candidate)}")
            if pair.reason:
                say(f"      judge          {excerpt(pair.reason, _LONGEST_REASON)}")


def _print_figures(sides: "SideBySide", limit: int) -> None:
    """Print the change in each metric and measure, and the items that each metric lost."""
    from benchledger.services.gating import FIGURE_COLUMNS, figure_cells

    if sides.figures:
        say()
        print_table(
            ["metric", *(f">{title}" for title in FIGURE_COLUMNS)],
            ([each.name, *figure_cells(each)] for each in sides.figures),
        )
    for figure in sides.figures if limit and not sides.metric else ():
        if figure.lost and (figure.unit == "share" or figure.status == "failed"):
            items = format_list(sides.lost_by_metric[figure.name], limit)
            say(f"Lost on {figure.name}: {items}. For their answers, add --metric {figure.name}")


def _print_classes(sides: "SideBySide", limit: int) -> None:
    """Print the classes that changed most, and the confusions that grew most."""
    rows = [
        [
            each.label,
            f"{percent(each.baseline_recall)} -> {percent(each.candidate_recall)}",
            f"{percent(each.baseline_precision)} -> {percent(each.candidate_precision)}",
            str(each.support),
        ]
        for each in sides.classes
        if (each.baseline_recall, each.baseline_precision)
        != (each.candidate_recall, each.candidate_precision)
    ]
    if rows and limit:
        say(f"\nClasses that changed{_first(rows, 2 * limit)}", "bold")
        print_table(["class", ">recall", ">precision", ">items"], rows[: 2 * limit])
    if sides.confusions and limit:
        say(f"\nConfusions that grew{_first(sides.confusions, 2 * limit)}", "bold")
        for each in sides.confusions[: 2 * limit]:
            say(f"  {each}: {format_list(each.items, 3)}")


def _first(rows: Sequence[object], limit: int) -> str:
    return f" (the first {limit}; --limit shows more)" if len(rows) > limit else ""


def _print_flips(direction: str, flips: "Sequence[Flip]", limit: int) -> None:
    """Print the first `limit` items that were lost or gained, each with both runs' answers."""
    if not flips:
        return
    say(f"\n{len(flips)} {direction}{_first(flips, limit)}", "bold")
    for flip in flips[:limit]:
        old, new = flip.baseline, flip.candidate
        scores = f"{flip.baseline_score:.2g} -> {flip.candidate_score:.2g}"
        say(f"  {flip.item}  {scores}  {excerpt(new.input)}".rstrip())
        if new.answer is not None:
            say(f"      target     {excerpt(' | '.join(new.target), end=True)}")
            say(f"      baseline   {excerpt(old.answer, end=True)}")
            say(f"      candidate  {excerpt(new.answer, end=True)}")
