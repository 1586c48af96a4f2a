"""The commands that list and show what the ledger holds: runs, show, benchmarks and diff."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchledger.cli.options import Json, RunArgument
from benchledger.cli.output import excerpt, format_time, note, print_json, print_table, say
from benchledger.domain.errors import MissingLedgerError, format_list

if TYPE_CHECKING:
    from benchledger.services.results import Change, ListedVersion, VersionDiff

_HOW_TO_START = "Start with `benchledger run` or `benchledger import`."
_ITEMS_SHOWN = 20


def runs(
    benchmark: Annotated[str | None, Option(metavar="NAME", help="Only this benchmark.")] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="Only this model.")] = None,
    last: Annotated[int | None, Option(min=1, help="Only this many of the newest.")] = None,
    json: Json = False,
) -> None:
    """List runs, oldest first."""
    from benchledger.cli.run_views import print_runs
    from benchledger.config.project import Project
    from benchledger.services.results import RunList, list_runs

    found = RunList([], ())
    with suppress(MissingLedgerError), Project.find().open(create=False) as store:
        found = list_runs(store, benchmark, model, last)
    if json:
        print_json(found.runs)
    elif found.runs:
        print_runs(found.runs, found.baselines)
    else:
        note("No run matches." if benchmark or model else f"There are no runs yet. {_HOW_TO_START}")


def show(
    run: RunArgument,
    items: Annotated[bool, Option("--items", help="List every result.")] = False,
    item: Annotated[
        str | None, Option(metavar="ID", help="Show all that is stored about this item.")
    ] = None,
    json: Json = False,
) -> None:
    """Show a run: its score, its categories, and the answers that went wrong."""
    from benchledger.cli import run_views as view
    from benchledger.config.project import Project
    from benchledger.services.results import read_run

    overview = not (items or item or json)
    with Project.find().open(create=False) as store, store.reading() as snapshot:
        found, effects, answers, doubts, corrected = read_run(
            snapshot, run, item=item, with_answers=items or overview, with_doubts=overview
        )
    if json:
        results = {"results": answers} if items or item else {}
        print_json(view.run_json(found, effects, corrected) | results)
        return
    view.print_run(found)
    if item:
        for answer in answers:
            view.print_answer(answer)
    elif items:
        say()
        view.print_answers(answers)
    else:
        view.print_corrected(corrected)
        view.print_run_details(found)
        view.print_effects(effects)
        view.print_misses(found, answers)
        for doubt in doubts:
            say(doubt, "yellow")


def benchmarks(json: Json = False) -> None:
    """List the versions of every benchmark in the ledger."""
    from benchledger.config.project import Project
    from benchledger.services.results import list_versions

    versions = []
    with suppress(MissingLedgerError), Project.find().open(create=False) as store:
        versions = list_versions(store)
    if json:
        print_json([dict(version) | {"runs": runs} for version, runs in versions])
    elif versions:
        _print_versions(versions)
    else:
        note(f"There are no benchmarks yet. {_HOW_TO_START}")


def diff(
    before: Annotated[str, Argument(metavar="BENCHMARK@A", help="The earlier version.")],
    after: Annotated[
        str, Argument(metavar="BENCHMARK@B", help="The later one. A name alone means the latest.")
    ],
    json: Json = False,
) -> None:
    """Show the items, prompt and scorer that differ between two benchmark versions."""
    from benchledger.config.project import Project
    from benchledger.services.results import diff_versions

    project = Project.find()
    with project.open(create=False) as store:
        found = diff_versions(store, before, after)
    if json:
        print_json(found)
    else:
        _print_diff(found, found.settings(project.folder))


def _print_versions(versions: Sequence["ListedVersion"]) -> None:
    print_table(
        ["version", "registered (UTC)", ">items", "scorer", ">runs", "reason"],
        (
            [
                str(each),
                format_time(each.time),
                str(each.items),
                each.scorer.label if each.scorer else "(imported)",
                str(runs),
                excerpt(each.reason),
            ]
            for each, runs in versions
        ),
    )
    for each, _ in versions:
        if each.source:
            say(f"{each} was read from {each.source}")


def _print_diff(diff: "VersionDiff", settings: Sequence["Change"]) -> None:
    say(
        f"{diff.before} -> {diff.after}: {len(diff.added)} added, {len(diff.removed)} removed, "
        f"{len(diff.changed)} changed, {diff.unchanged} unchanged",
        "bold",
    )
    if str(diff.before) == str(diff.after):
        note("Both are the same version. `benchledger benchmarks` lists the others.")
    for change in settings:
        print_change(change)
    old, new = diff.before.scorer, diff.after.scorer
    if old and new and (edited := old.edited_code(new)):
        say(f"  edited: {format_list(edited)}")
    groups = (("+", "green", diff.added), ("-", "red", diff.removed), ("~", "", diff.changed))
    for sign, style, items in groups:
        for item in items[:_ITEMS_SHOWN]:
            say(f"{sign} {item.id}  {excerpt(item.input)}", style)
            for change in item.changes:
                print_change(change, "    ")
        if len(items) > _ITEMS_SHOWN:
            say(f"{sign} and {len(items) - _ITEMS_SHOWN} more; --json lists all", style)


def print_change(change: "Change", indent: str = "") -> None:
    """Print a changed field as `before -> after`, or as a diff if it is long or has line breaks."""
    from benchledger.domain.diffs import diff_lines, fits_one_line

    before, after = change.before or "", change.after or ""
    if fits_one_line(before, after):
        say(f"{indent}{change.field}: {before or '(none)'} -> {after or '(none)'}")
        return
    say(f"{indent}{change.field}:")
    for line in diff_lines(before, after):
        text = "  …" if line == "@@" else f"{line[0]} {line[1:]}"
        say(f"{indent}  {text}", {"+": "green", "-": "red"}.get(line[0], "dim"))
