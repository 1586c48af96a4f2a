"""Each model's runs over time, and its change points."""

from collections.abc import Iterator, Sequence

from benchledger.cli.output import moment, percent, print_table, say, span
from benchledger.domain.hashing import short
from benchledger.domain.measures import format_value
from benchledger.history.change_points import ChangePoint, Changes
from benchledger.history.measures import Measure
from benchledger.history.trends import Point


def print_trend(points: Sequence[Point], changes: Changes) -> None:
    if not points:
        say("There are only rescored runs here, and a rescored run is no night of its own.")
    models = dict.fromkeys(point.model for point in points)
    for n, model in enumerate(models):
        if n:
            say()
        _print_series([point for point in points if point.model == model], changes)
    if len(models) > 1 and len({point.linked_to for point in points} - {None}) > 1:
        say(
            "\nLinked scores of two models compare only where they are on the same version's scale."
        )


def print_measure(points: Sequence[Point], measure: Measure) -> None:
    say(measure.title, "bold")
    print_table(
        ["run", "time (UTC)", "model", "version", f">{measure.name}", "notes"],
        (
            [
                point.run,
                moment(point.time),
                point.model,
                short(point.benchmark_version),
                format_value(measure.value(point), measure.unit),
                "; ".join(_notes(point)),
            ]
            for point in sorted(points, key=lambda point: point.model)
        ),
    )


def _print_series(points: Sequence[Point], changes: Changes) -> None:
    found = {each.run: each for each in changes.change_points if each.model == points[0].model}
    marks = dict.fromkeys(changes.outliers, "outlier") | dict.fromkeys(found, "change point")
    scales = ", then ".join(dict.fromkeys(short(p.linked_to) for p in points if p.linked_to))
    say(f"{points[0].benchmark}:{points[0].model}  on the scale of version {scales}", "bold")
    print_table(
        ["run", "time (UTC)", "version", ">raw", ">linked", ">95% interval", "notes"],
        (
            [
                point.run,
                moment(point.time),
                short(point.benchmark_version),
                percent(point.score),
                percent(point.linked_score),
                span(point.linked_interval),
                "; ".join(filter(None, [marks.get(point.run), *_notes(point)])),
            ]
            for point in points
        ),
    )
    for point in points:
        if point.line_break:
            say(
                f"The line breaks at run {point.run}: {point.line_break}. Scores before and after "
                "are not comparable.",
                "yellow",
            )
    for change in found.values():
        say(_sentence(change), "bold red" if change.delta < 0 else "green")
    if len(points) > 1 and not found:
        say("No change point found.")


def _notes(point: Point) -> Iterator[str]:
    if point.status != "complete":
        yield f"{point.status}, so a partial score"
    if point.partial:
        yield "cut by --limit"
    if point.line_break:
        yield "line breaks"
    yield from point.model_changes
    yield from point.benchmark_changes
    if (split := point.split) and (point.benchmark_changes or split.benchmark):
        yield (
            f"model {100 * split.model:+.1f}, benchmark {100 * split.benchmark:+.1f} points "
            f"({split.shared_items} shared items)"
        )
    counts = {"error" if point.errors == 1 else "errors": point.errors, "reused": point.reused}
    counts |= {f"error{'s' * (n != 1)} of {name}": n for name, n in point.metric_errors.items()}
    yield from (f"{count} {name}" for name, count in counts.items() if count)


def _sentence(change: ChangePoint) -> str:
    return (
        f"Change point at run {change.run} ({moment(change.time)}): {100 * change.delta:+.1f} "
        f"points. What changed then: {change.causes}."
    )
