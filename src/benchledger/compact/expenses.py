"""What the items cost each model, and which of its answers were cut off."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from benchledger.compact.report import Cost
from benchledger.compact.targets import TargetBenchmark, TargetTable
from benchledger.domain.runs import Run
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats
from benchledger.storage.results import read_results
from benchledger.storage.store import Reader


@dataclass(frozen=True)
class Expenses:
    """Both are models by items, for one repeat. NaN is unknown."""

    costs: Floats
    cut_off: Floats

    @property
    def dearest(self) -> Floats | None:
        """What each item cost at most, so that a limit on their sum holds for every model."""
        most: Floats = np.fmax.reduce(self.costs, axis=0)
        return None if np.isnan(most).any() else most

    def per_run(self, items: Integers) -> Cost | None:
        totals = self.costs[:, items].sum(axis=1)
        known = totals[~np.isnan(totals)]
        if not len(known):
            return None
        return Cost(mean=float(known.mean()), most=float(known.max()), models=len(known))


def read_expenses(source: Reader, table: TargetTable) -> Expenses:
    parts = [
        np.array([_of_run(source, part, part.runs.get(model)) for model in table.models])
        for part in table.parts
    ]
    joined = np.concatenate(parts, axis=2)
    return Expenses(joined[:, 0], joined[:, 1])


def _of_run(source: Reader, target: TargetBenchmark, run: Run | None) -> Floats:
    """An item without a cost of its own gets the run's mean. Judges' costs are spread evenly."""
    length = len(target.entries)
    if run is None or (run.imported and not (run.truncated or run.cost_usd)):
        return np.full((2, length), np.nan)
    answered = [result for result in read_results(source, run.run) if result.answer is not None]
    priced = {n: each.cost_usd for n, each in enumerate(answered) if each.cost_usd is not None}
    places, ids = target.places[run.benchmark_version], [each.item for each in answered]
    costs = _mean_per_item(places, (ids[n] for n in priced), list(priced.values()), length)
    if priced:
        costs = np.nan_to_num(costs, nan=fmean(priced.values()))
    costs += np.nan if run.judge_cost_usd is None else run.judge_cost_usd / run.scored
    cut_off = _mean_per_item(places, ids, [each.truncated for each in answered], length)
    return np.array([costs, cut_off])


def _mean_per_item(
    places: Mapping[str, int], ids: Iterable[str], values: Sequence[float], length: int
) -> Floats:
    """NaN where there is no value. Ids without a place are left out."""
    at = np.array([places.get(item, length) for item in ids], dtype=np.int64)
    counts = np.bincount(at, minlength=length + 1)
    sums = np.bincount(at, np.asarray(values, dtype=float), length + 1)
    return (sums / np.where(counts, counts, np.nan))[:length]
