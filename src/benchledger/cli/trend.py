"""The commands that compare many runs: trend and leaderboard."""

from collections.abc import Sequence
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchledger.cli.options import Json
from benchledger.cli.output import (
    format_interval,
    format_time,
    percent,
    print_json,
    print_table,
    say,
)
from benchledger.domain.errors import format_count, format_list
from benchledger.domain.hashing import short
from benchledger.domain.measures import MEASURES, dollars, format_amount, format_value
from benchledger.domain.ranges import format_range, format_step

if TYPE_CHECKING:
    from benchledger.services.trends import (
        Finding,
        Leaderboard,
        LeaderboardRow,
        Point,
        TrendReport,
    )


def trend(
    benchmark: Annotated[str, Argument(metavar="BENCHMARK", help="The benchmark's name.")],
    model: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this model. May be repeated.")
    ] = None,
    measure: Annotated[
        str | None,
        Option(
            "--measure",
            "--metric",
            metavar="NAME",
            help=f"Follow this instead: {', '.join(MEASURES)}, or one of the runs' metrics.",
        ),
    ] = None,
    category: Annotated[
        str | None, Option(metavar="NAME", help="Count only the items of this category.")
    ] = None,
    json: Json = False,
) -> None:
    """Show scores over time, linked across benchmark versions, and when they changed."""
    from benchledger.config.project import Project
    from benchledger.services.trends import report_trend

    project = Project.find()
    with project.open(create=False) as store, store.reading() as snapshot:
        report = report_trend(project, snapshot, benchmark, model or (), measure, category)
    if json:
        points, followed = report.trend.points, report.measure
        rows = [dict(p) | followed.values_of(p) for p in points] if followed else points
        print_json({"points": rows, **dict(report.changes)})
    else:
        _print_trend(report)


def leaderboard(
    benchmark: Annotated[
        str, Argument(metavar="BENCHMARK", help="A name, or NAME@VERSION to rank on that version.")
    ],
    metric: Annotated[
        str | None,
        Option(
            "--metric",
            "--measure",
            metavar="NAME",
            help="Rank by this metric, or by a measure such as cost or latency_p95, lowest first.",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Rank the latest run of each model, with intervals for scores and ranks."""
    from benchledger.config.project import Project
    from benchledger.services.trends import report_leaderboard

    project = Project.find()
    with project.open(create=False) as store, store.reading() as snapshot:
        board = report_leaderboard(project, snapshot, benchmark, metric)
    (print_json if json else _print_leaderboard)(board)


def _print_trend(report: "TrendReport") -> None:
    """Print each model's runs and what was found in them."""
    from benchledger.services.trends import describe_samples, describe_total

    points, is_score = report.trend.points, report.series.is_score
    if not points:
        say("There are only rescored runs here, and a rescored run is no night of its own.")
    marks = {run: "; ".join(words) for run, words in report.marks().items()}
    models = dict.fromkeys(point.model for point in points)
    for n, model in enumerate(models):
        if n:
            say()
        own = [point for point in points if point.model == model]
        if not is_score or all(point.unpaired for point in own):
            _print_values(own, marks, report)
        else:
            _print_scores(own, marks, report)
        if is_score:
            _print_breaks(own)
        _print_findings(own, report)
    for line in filter(None, [describe_samples(points), describe_total(points, report.series)]):
        say(f"\n{line}")
    scales = {point.linked_to for point in points if not point.unpaired} - {None}
    if is_score and len(models) > 1 and len(scales) > 1:
        say(
            "\nLinked scores of two models compare only where they are on the same version's scale."
        )
    if is_score and (metrics := sorted({name for point in points for name in point.metrics})):
        say(f"\nThis is the score alone. --metric follows {format_list(metrics)}, or a measure.")


def _print_values(points: "Sequence[Point]", marks: dict[str, str], report: "TrendReport") -> None:
    """Print one model's own values, without linking. A sample's size says more than its version."""
    from benchledger.services.trends import SCORE

    shown = SCORE if report.series.is_score else report.series
    are_samples = all(point.unpaired for point in points)
    say(f"{points[0].benchmark}:{points[0].model}  {report._replace(measure=shown).title}", "bold")
    third = ">items" if are_samples else "version"
    print_table(
        ["run", "time (UTC)", third, f">{shown.name}", ">95% interval", "notes"],
        (
            [
                point.run,
                format_time(point.time),
                f"{point.items:,}" if are_samples else short(point.benchmark_version),
                format_value(shown.value(point), shown.unit),
                format_range(shown.interval(point), shown.unit),
                _notes(point, marks, report),
            ]
            for point in points
        ),
    )


def _print_scores(points: "Sequence[Point]", marks: dict[str, str], report: "TrendReport") -> None:
    """Print one model's scores in order, raw and linked."""
    scales = ", then ".join(dict.fromkeys(short(p.linked_to) for p in points if p.linked_to))
    part = "" if report.category is None else f"in {report.category}, "
    say(f"{points[0].benchmark}:{points[0].model}  {part}on the scale of version {scales}", "bold")
    print_table(
        ["run", "time (UTC)", "version", ">raw", ">linked", ">95% interval", "notes"],
        (
            [
                point.run,
                format_time(point.time),
                short(point.benchmark_version),
                percent(point.score),
                percent(point.linked_score),
                format_interval(point.linked_interval),
                _notes(point, marks, report),
            ]
            for point in points
        ),
    )


def _print_breaks(points: "Sequence[Point]") -> None:
    for point in points:
        if point.line_break:
            say(
                f"The line breaks at run {point.run}: {point.line_break}. Scores before and after "
                "are not comparable.",
                "yellow",
            )


def _print_findings(points: "Sequence[Point]", report: "TrendReport") -> None:
    """Print one model's change points, drift and outliers, and the runs that had to be skipped."""
    changes, series = report.changes, report.series
    findings = [each for each in report.findings if each.point.model == points[0].model]
    steps = [(each, each.step) for each in findings if each.step]
    for finding, step in steps:
        say(
            f"Change point at run {step.run} ({format_time(step.time)}): "
            f"{format_step(step.delta, series.unit)}. What changed then: {step.causes}.",
            "bold red" if series.is_worse(step.delta) else "green",
        )
        _print_explanations(finding)
    if len(points) > 1 and not steps:
        say("No change point found.")
    for mark in changes.drifts:
        if mark.model == points[0].model:
            doubt = "" if mark.confirmed else ", which no later run has confirmed yet"
            say(
                f"Drift at run {mark.run} ({format_time(mark.time)}){doubt}. {mark.message}",
                "yellow",
            )
    for each in findings:
        if not each.step and (each.causes or each.bisections):
            say(f"Outlier at run {each.point.run}. What changed then: {each.what_changed}.")
            _print_explanations(each)
    if missed := [night for night in report.missed if night.model == points[0].model]:
        say(
            f"{format_count(len(missed), 'night')} made no run, the last at "
            f"{format_time(missed[-1].time)}: {missed[-1].reason}",
            "yellow",
        )
    listed = (point for point in points if point.unpaired or not series.is_score)
    skipped = [point for point in listed if point.run in changes.not_compared]
    if skipped:
        why = "the benchmark or the repeats changed"
        if all(point.unpaired for point in skipped):
            why = "the scorer changed, the sample is tiny"
        say(
            f"A step would be missed at {format_list(p.run for p in skipped)}, which could not be "
            f"compared with an earlier run: {why}, or fresh values are lacking.",
            "yellow",
        )


def _print_explanations(finding: "Finding") -> None:
    for sentence in finding.explanations():
        say(f"  {sentence}")
    for each in finding.bisections:
        say(indent(str(each), "  "))


def _notes(point: "Point", marks: dict[str, str], report: "TrendReport") -> str:
    from benchledger.cli.run_views import metric_error_notes
    from benchledger.services.trends import remarks_on

    notes = [marks.get(point.run), *remarks_on(point, report.series)]
    if report.series.is_score and report.category is None:
        notes += metric_error_notes(point)
    return "; ".join(filter(None, notes))


def _print_leaderboard(board: "Leaderboard") -> None:
    items = format_count(board.items, "item")
    order = f", by {board.metric}" if board.metric != "score" else ""
    version = "" if board.unpaired else f"@{short(board.benchmark_version)}"
    say(f"{board.benchmark}{version}  {items}{' in all' * board.unpaired}{order}", "bold")
    if rows := [_leaderboard_cells(board, entry) for entry in board.models]:
        headings = list(dict.fromkeys(heading for row in rows for heading in row))
        print_table(headings, ([row.get(each, "-") for each in headings] for row in rows))
    for line in board.notes:
        say(line)
    if board.items_left_out:
        more = format_count(board.items_left_out, "more item")
        verb, pronoun = ("does", "it") if board.items_left_out == 1 else ("do", "them")
        say(f"{more} {verb} not count, since not every model ran {pronoun}.")
    for each in board.left_out:
        say(f"Left out: {each.model} (run {each.run}), because {each.reason}.", "yellow")


def _leaderboard_cells(board: "Leaderboard", entry: "LeaderboardRow") -> dict[str, str]:
    """Return a model's cells by heading, without those that no model has a value for."""
    by_score = board.metric == "score"
    cells = {
        ">rank": str(entry.rank),
        ">95% ranks": " to ".join(map(str, dict.fromkeys(entry.rank_interval or "-"))),
        "model": entry.model,
        ">score" if by_score else ">value": format_amount(entry.value, board.unit),
        ">95% interval": format_range(entry.value_interval, board.unit, format_amount),
    }
    if not by_score:
        cells[">score"] = percent(entry.score)
    cells[">items"] = str(entry.items)
    if not by_score and any(each.value_errors for each in board.models):
        cells[">errors"] = str(entry.value_errors)
    if any(each.latency_s is not None for each in board.models):
        cells[">median latency"] = format_value(entry.latency_s, "seconds")
    cells[">cost"] = dollars(entry.cost_usd)
    if any(each.pareto is not None for each in board.models):
        cost = entry.answer_cost_usd
        cells[">cost per answer"] = "unknown" if cost is None else format_amount(cost, "dollars")
        cells["unbeaten"] = {True: "yes", False: "", None: "?"}[entry.pareto]
    if board.unpaired:
        cells["time (UTC)"] = format_time(entry.time)
    cells["run"] = entry.run
    if entry.passes:
        most = entry.passes[-1]
        cells[">k"] = str(most.k)
        cells[">pass@k"], cells[">pass^k"] = percent(most.pass_at_k), percent(most.pass_hat_k)
    return cells
