"""Reads the cost per answer of the runs that were stored without it."""

from collections.abc import Iterable
from statistics import fmean
from typing import TypeVar

from benchledger.domain.measures import COST_PER_ANSWER
from benchledger.domain.runs import Run
from benchledger.storage.results import read_costs_and_latencies, read_results
from benchledger.storage.store import Reader

_Run = TypeVar("_Run", bound=Run)


def with_answer_costs(source: Reader, runs: Iterable[_Run]) -> list[_Run]:
    """Fill in `cost_per_answer` where a run's totals cannot give it but its answers can.

    That reads all results of such a run, which is an old one that has errors or was rescored.
    """
    return [_with_answer_cost(source, run) if _may_have_cost(run) else run for run in runs]


def _may_have_cost(run: Run) -> bool:
    was_priced = run.cost_usd is not None or run.judge_cost_usd is None
    return run.cost_per_answer is None and was_priced and run.scored + run.errors > run.reused


def _with_answer_cost(source: Reader, run: _Run) -> _Run:
    if run.reused:
        fresh = [each.cost_usd for each in read_results(source, run.run) if not each.reused]
    else:  # Three columns are much quicker to read.
        fresh = [cost for _, cost, _ in read_costs_and_latencies(source, run.run)]
    if not (costs := [cost for cost in fresh if cost is not None]):
        return run
    return run.model_copy(update={"measures": run.measures | {COST_PER_ANSWER: fmean(costs)}})
