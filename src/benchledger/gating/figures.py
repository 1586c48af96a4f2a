"""Describes the change in every metric and measure of a candidate, whether or not it is gated."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean

from benchledger.domain.decisions import FigureChange, GateCheck
from benchledger.domain.measures import MEASURES, format_amount
from benchledger.domain.runs import Result
from benchledger.gating.inputs import GateInput
from benchledger.gating.rules.outcome import UNDECIDED_ALPHA, check_name

FIGURE_LEVEL = 1 - 2 * UNDECIDED_ALPHA
"""The level of a figure's interval, unless that is its check's."""
_ALWAYS_SHOWN = ("latency_p50", "latency_p95", "time_to_first_token", "cost")


def figure_changes(case: GateInput, checks: Mapping[str, GateCheck]) -> Iterator[FigureChange]:
    """Yield a change for each figure that both runs have. A gated one has its check's interval."""
    run, gated = case.candidate, case.rules.metrics
    for name in dict.fromkeys([*gated, *sorted(run.metrics), *_ALWAYS_SHOWN]):
        check = checks.get(check_name(name, case.rules)) if name in gated else None
        if change := figure_change(case, name, check):
            yield change


def figure_change(
    case: GateInput, name: str, check: GateCheck | None = None
) -> FigureChange | None:
    """Return the change in one metric or measure, or None if no item has it in both runs."""
    if case.is_measure(name) and (amounts := case.of_measure(name)):
        unit, (before, after) = MEASURES[name].unit, amounts.figures
        interval = amounts.interval(UNDECIDED_ALPHA)
    elif not case.is_measure(name) and (test := case.metric_test(name)):
        unit, limits = "share", case.rules.limits_of(name)
        before, after, interval = limits.restore(test, test.interval(UNDECIDED_ALPHA))
    else:
        return None
    deltas = [pair.delta for pair in case.moved_pairs(name)]
    return FigureChange(
        name=name,
        unit=unit,
        baseline=before,
        candidate=after,
        interval=check.interval if check and check.interval else interval,
        lost=None if case.unpaired else sum(delta < 0 for delta in deltas),
        gained=None if case.unpaired else sum(delta > 0 for delta in deltas),
        errors=case.candidate.errors_of(name),
        status=check.status if check else None,
    )


class AnswerFigure:
    """The score, a metric or a measure, as each answer has it."""

    def __init__(self, case: GateInput, name: str | None) -> None:
        name = case.run_metrics[name].per_item if name in case.run_metrics else name
        self.name = None if name and case.is_score(name) else name
        self.measure = MEASURES[name] if name and case.is_measure(name) else None
        self.less_is_better = bool(self.measure) or case.rules.limits_of(name or "").less_is_better
        self._sign = -1 if self.less_is_better else 1

    def values(self, results: Iterable[Result]) -> list[float]:
        return [value for value in map(self.value, results) if value is not None]

    def value(self, result: Result) -> float | None:
        if self.measure:
            return self.measure.value_of(result)
        return result.metric(self.name) if self.name else result.score

    def merit(self, *results: Result) -> float:
        """Return a number that is higher for better results, and highest without any value."""
        values = self.values(results)
        return self._sign * fmean(values) if values else float("inf")

    def falls_short(self, results: Sequence[Result]) -> bool:
        return self.merit(*results) < (1 if self._sign > 0 else 0)

    def describe(self, before: Sequence[Result], after: Sequence[Result]) -> str:
        sides = (self.values(side) for side in (before, after) if side)
        return f"{self.name or 'score'} {' → '.join(map(self._format, sides))}"

    def _format(self, values: Sequence[float]) -> str:
        if not values:
            return "none"
        mean = fmean(values)
        amount = format_amount(mean, self.measure.unit) if self.measure else f"{mean:.3g}"
        return f"{amount} (mean of {len(values)})" if len(values) > 1 else amount
