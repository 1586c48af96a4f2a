"""The commands that set many runs side by side."""

from typing import Annotated

from typer import Argument, Option

from benchledger.cli.options import Json
from benchledger.domain.errors import InputError
from benchledger.domain.measures import MEASURES


def trend(
    benchmark: Annotated[str, Argument(metavar="BENCHMARK", help="The benchmark's name.")],
    model: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this model. May be repeated.")
    ] = None,
    measure: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"Follow this instead: {', '.join(MEASURES)}, or one of the runs' metrics.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Show scores over time, linked across benchmark versions, and when they changed."""
    from benchledger.cli.output import print_json
    from benchledger.cli.views.trends import print_measure, print_trend
    from benchledger.history.change_points import read_changes
    from benchledger.history.measures import find_measure
    from benchledger.history.trends import check_history, read_trend
    from benchledger.project.project import Project

    if "@" in benchmark:
        raise InputError(f"A trend spans all versions. Give {benchmark.partition('@')[0]} alone.")
    project, models = Project.find(), model or ()
    with project.open(create=False) as store, store.reading() as snapshot:
        check_history(snapshot, benchmark, models)
        points = read_trend(snapshot, benchmark, models, project.baseline_names()).points
        followed = None if measure is None else find_measure(points, measure)
        changes = read_changes(snapshot, benchmark, models)
    if json:
        rows = [dict(p) | {"value": followed.value(p)} for p in points] if followed else points
        print_json({"points": rows, **dict(changes)})
    elif followed:
        print_measure(points, followed)
    else:
        print_trend(points, changes)


def leaderboard(
    benchmark: Annotated[
        str, Argument(metavar="BENCHMARK", help="A name, or NAME@VERSION to rank on that version.")
    ],
    json: Json = False,
) -> None:
    """Rank the latest run of each model, with intervals for scores and ranks."""
    from benchledger.cli.output import print_json
    from benchledger.cli.views.leaderboard import print_leaderboard
    from benchledger.history.leaderboard import read_leaderboard
    from benchledger.project.project import Project

    with Project.find().open(create=False) as store, store.reading() as snapshot:
        board = read_leaderboard(snapshot, benchmark)
    if json:
        print_json(board)
    else:
        print_leaderboard(board)
