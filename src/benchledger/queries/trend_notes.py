"""Says what a reader must know of a trend's points, and of the benchmark's versions among them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

from benchledger.domain.errors import format_count
from benchledger.domain.measures import COST_PER_ANSWER, MEASURES
from benchledger.domain.runs import DIED, is_usable
from benchledger.queries.trends import FAULT_COUNTS, LINKED, UNPAIRED_POINTS, Point, Series

Doubt = Literal["unmeasured", "unfinished", "errors", "reused"]


def doubt_about(point: Point, series: Series, max_error_rate: float) -> Doubt | None:
    """Say why a point is no ordinary measurement of its night, if it is not."""
    if series.value(point) is None:
        return "unmeasured"
    if point.status != "complete":
        return "unfinished"
    if series.measure == "errors":
        return None
    if series.errors(point) > max_error_rate * point.items * point.repeats:
        return "errors"
    return "reused" if point.reused else None


def remarks_on(point: Point, series: Series) -> Iterator[str]:
    """Yield the remarks on a run. Those on linking are about the score, and not for any other."""
    if point.status != "complete":
        state = DIED if point.stop_reason == DIED else point.status
        yield f"{state}, so {'no' if point.score is None else 'a partial'} score"
    if point.partial:
        yield "cut by --limit"
    if point.line_break and series.is_score:
        yield "line breaks"
    yield from point.model_changes
    yield from point.benchmark_changes
    if series.is_score and (split := point.split) and (point.benchmark_changes or split.benchmark):
        yield str(split)
    yield from remarks_on_answers(point, series)


def remarks_on_answers(point: Point, series: Series) -> Iterator[str]:
    """Count the repeats, errors and reused answers that bear on a run's value."""
    if not series.is_score and point.repeats > 1:
        yield f"{point.repeats} repeats"
    if errors := series.errors(point):
        yield format_count(errors, "error")
    if point.reused:
        yield f"{point.reused} reused"


def describe_samples(points: Sequence[Point]) -> str | None:
    """Say so if some of the points are unpaired samples."""
    if not (samples := sum(point.unpaired for point in points)):
        return None
    among = f"{samples} of these runs are samples of traffic. " * (samples < len(points))
    return among + UNPAIRED_POINTS


def describe_total(points: Sequence[Point], series: Series) -> str | None:
    """Say so if the series is a total, and these runs have different numbers of fresh answers."""
    if not (series.measure and MEASURES[series.measure].is_total):
        return None
    reasons = {
        "the number of items": len({point.items for point in points}) > 1,
        "repeats": len({point.repeats for point in points}) > 1,
        "reused answers": series.measure not in FAULT_COUNTS and any(p.reused for p in points),
    }
    if not (moving := [reason for reason, differs in reasons.items() if differs]):
        return None
    other = f" {MEASURES[COST_PER_ANSWER].title} does not." * (series.measure == "cost")
    return (
        f"This is a total, so it also follows what differs here: {', '.join(moving)}.{other} "
        "Steps are sought per answer."
    )


def describe_versions(points: Sequence[Point], series: Series) -> str | None:
    """Say which values a change of the benchmark keeps apart, and what the linked score bridges.

    The sentences hold no user's text.
    """
    paired = [point for point in points if not point.unpaired]
    if (versions := len({point.benchmark_version for point in paired})) < 2:
        return None
    apart = (
        f"These runs are on {versions} versions of the benchmark, whose "
        f"{'raw scores' if series.is_score else 'values'} are not comparable."
    )
    if not series.is_score:
        return apart
    crossings = list(_crossings(paired))
    breaks = [after.line_break for _, after in crossings if after.line_break]
    changes = {(a.benchmark_version, b.benchmark_version) for a, b in crossings}
    broken = {(a.benchmark_version, b.benchmark_version) for a, b in crossings if b.line_break}
    bridged, sentences = len(changes - broken), []
    if series is not LINKED:
        sentences.append(apart)
    if bridged and (breaks or series is not LINKED):
        which = f"{bridged} of the {len(changes)} changes" if breaks else "each change"
        sentences.append(f"The linked score bridges {which} along a line, by shared items.")
    if breaks:
        reasons = ", or where ".join(dict.fromkeys(breaks))
        subject = "It" if bridged else "The linked score"
        sentences.append(f"{subject} makes no bridge where {reasons}, and starts anew there.")
    if _start_apart(paired):
        sentences.append(
            "The models' lines start on different versions, so not all linked scores compare."
        )
    return " ".join(sentences) or None


def _crossings(points: Sequence[Point]) -> Iterator[tuple[Point, Point]]:
    """Yield each two successive complete runs of a model that are on different versions."""
    for model in dict.fromkeys(point.model for point in points):
        own = (point for point in points if point.model == model and is_usable(point))
        yield from ((a, b) for a, b in pairwise(own) if a.benchmark_version != b.benchmark_version)


def _start_apart(points: Sequence[Point]) -> bool:
    firsts = {point.model: point.linked_to for point in reversed(points) if point.linked_to}
    return len(set(firsts.values())) > 1
