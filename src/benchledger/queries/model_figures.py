"""Reads the cost, the latency and the other measures that a leaderboard shows of a run."""

from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from benchledger.domain.measures import COST_PER_ANSWER, MEASURES, Unit
from benchledger.domain.responses import total
from benchledger.domain.runs import Result, Run
from benchledger.domain.values import Interval
from benchledger.queries.score_matrix import ItemIndex
from benchledger.queries.trends import FAULT_COUNTS
from benchledger.stats.linking import Integers
from benchledger.stats.means import estimate_score, mean_interval
from benchledger.stats.quantiles import quantile, quantile_interval
from benchledger.storage.results import read_costs_and_latencies, read_results
from benchledger.storage.store import Reader


class ModelFigure(NamedTuple):
    """A model's value of a metric or a measure."""

    value: float
    interval: Interval | None


class AnswersOnBoard:
    """A run's answers to a leaderboard's questions.

    Figures are per answer and without judges. The cost is that of the fresh answers, as in a trend.
    For other measures, and for the cost of a run without any, a reused answer counts with what it
    took when it was asked.
    """

    def __init__(self, source: Reader, run: Run, index: ItemIndex, questions: Integers) -> None:
        self._source, self._run = source, run
        self._places, self._counts = index.positions, np.isin(index.questions, questions).tolist()

    def cost_and_latency(self) -> tuple[float | None, float | None]:
        """The mean cost of a fresh answer, unless any is unknown, and the median latency."""
        rows = read_costs_and_latencies(self._source, self._run.run)
        kept = [row for row in rows if self._counts[self._places[row[0]]]]
        latencies = [latency for *_, latency in kept if latency is not None]
        latency = median(latencies) if latencies else None
        if self._run.reused:  # Only whole results, which are slower to read, say which are fresh.
            fresh = self.estimate(COST_PER_ANSWER)
            return fresh.value if fresh else None, latency
        cost = total([cost for _, cost, _ in kept]) if kept else None
        return cost and cost / len(kept), latency

    def estimate(self, name: str) -> ModelFigure | None:
        """Estimate a measure, or return None if it is unknown."""
        measure, results = MEASURES[name], read_results(self._source, self._run.run)
        kept = [
            result
            for result in results
            if self._counts[self._places[result.item]] and (result.answer or name == "errors")
        ]
        if is_cost := measure.unit == "dollars":
            kept = [result for result in kept if not result.reused] or kept
        values = [_value_of(name, result) for result in kept]
        known = [value for value in values if value is not None]
        # A part of a total would pass for the whole.
        if not known or ((measure.is_total or is_cost) and len(known) < len(values)):
            return None
        if share := measure.quantile:
            return ModelFigure(quantile(known, share), quantile_interval(known, share))
        if name in FAULT_COUNTS:
            return ModelFigure(*estimate_score(known, np.ones(len(kept)), [r.item for r in kept]))
        means = _item_means(kept, values)
        low, high = mean_interval(means)
        return ModelFigure(fmean(means), (max(low, 0), high))


def unit_per_answer(name: str) -> Unit:
    """The unit of a measure on a leaderboard, where a count of faults is a share of the answers."""
    return "share" if name in FAULT_COUNTS else MEASURES[name].unit


def _value_of(name: str, result: Result) -> float | None:
    if name == "errors":
        return result.error_kind is not None
    measure = MEASURES[name]
    return measure.value_of(result) if measure.of_answer else getattr(result, name, None)


def _item_means(results: Sequence[Result], values: Sequence[float | None]) -> list[float]:
    """Average each item's repeats, which are not independent of each other."""
    by_item: dict[str, list[float]] = {}
    for result, value in zip(results, values, strict=True):
        if value is not None:
            by_item.setdefault(result.item, []).append(value)
    return [fmean(each) for each in by_item.values()]
