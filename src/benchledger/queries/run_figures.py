"""Lists every figure of a run beside its score: its metrics, then the measures of an answer."""

from collections.abc import Iterator
from typing import NamedTuple

from benchledger.domain.errors import format_count
from benchledger.domain.measures import MEASURES, Unit, run_figure
from benchledger.domain.runs import Run
from benchledger.domain.values import Interval


class RunFigure(NamedTuple):
    title: str
    unit: Unit
    value: float | None
    interval: Interval | None
    note: str | None = None
    """What the value leaves out, or why it or its interval is missing."""


def run_figures(run: Run) -> list[RunFigure]:
    """A metric that could not be computed is listed too, without a value."""
    return [*_metrics(run), *{each.title: each for each in _measures(run)}.values()]


def _metrics(run: Run) -> Iterator[RunFigure]:
    for name in sorted({*run.metrics, *run.metric_errors, *run.run_metrics}):
        note = run.run_metric_errors.get(name)
        if not note and (errors := run.errors_of(name)):
            note = f"Its scorer failed on {format_count(errors, 'answer')}, which it leaves out."
        yield RunFigure(name, "share", run.metrics.get(name), run.metric_intervals.get(name), note)


def _measures(run: Run) -> Iterator[RunFigure]:
    for name, measure in MEASURES.items():
        if not measure.is_total and (value := run_figure(name, run)) is not None:
            yield RunFigure(measure.title, measure.unit, value, run.measure_intervals.get(name))
