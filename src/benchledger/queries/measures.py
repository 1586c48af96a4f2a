"""What a trend can follow: the scores, the metrics and the table of measures."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.measures import MEASURES, Unit, run_figure
from benchledger.domain.values import Interval
from benchledger.queries.trends import Point


class Series(NamedTuple):
    """One line of a trend: a score, a metric, or an entry of the table of measures."""

    name: str
    title: str
    unit: Unit
    value: Callable[[Point], float | None]
    interval: Callable[[Point], Interval | None] = lambda _: None


SCORE = Series("score", "Raw score", "share", lambda p: p.score, lambda p: p.interval)
LINKED = Series(
    "linked", "Linked score", "share", lambda p: p.linked_score, lambda p: p.linked_interval
)

# A user's metric of one of these names is followed as `metrics.NAME`. One that shares the name of
# any other measure keeps that name, so that a new measure changes no trend that users already read.
_RESERVED = {"score", "linked", "cost", "latency", "errors", "truncated", "steps", "tool_calls"}
_RESERVED |= {"input_tokens", "output_tokens"}


def measures_of(points: Sequence[Point]) -> dict[str, Series]:
    """By name: the scores, and whatever else some of the runs have."""
    figures = [
        Series(name, each.title, each.unit, partial(run_figure, name))
        for name, each in MEASURES.items()
    ]
    metrics = [
        _metric(f"metrics.{key}" if key in _RESERVED else key, key)
        for key in sorted({key for point in points for key in point.metrics})
    ]
    present = [each for each in figures if any(each.value(p) is not None for p in points)]
    return {each.name: each for each in (SCORE, LINKED, *present, *metrics)}


def find_measure(points: Sequence[Point], name: str) -> Series:
    known = measures_of(points)
    if name not in known:
        raise InputError(f"These runs have no measure {name}. {suggestion(name, known)}")
    return known[name]


def categories_of(points: Sequence[Point]) -> list[str]:
    return sorted({each.category for point in points for each in point.categories})


def in_category(points: Sequence[Point], category: str) -> Series:
    """The raw score on one category's items."""
    found = {p.run: each for p in points for each in p.categories if each.category == category}
    return Series(
        category,
        f"Raw score in {category}",
        "share",
        lambda p: found[p.run].score if p.run in found else None,
        lambda p: found[p.run].interval if p.run in found else None,
    )


def _metric(name: str, key: str) -> Series:
    return Series(name, f"Mean {key}", "share", lambda point: point.metrics.get(key))
