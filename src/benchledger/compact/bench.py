"""What a selection works on: the scores, their costs, and the limits that a pick must keep."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from numpy.random import Generator

from benchledger.compact.checks import check_subset
from benchledger.compact.expenses import Expenses, read_expenses
from benchledger.compact.order import CompactRequest, limit_of
from benchledger.compact.rank_agreement import pairwise
from benchledger.compact.subset_choice import Limit, SubsetChoice, choose, scores_on
from benchledger.compact.subsets import Subset
from benchledger.compact.targets import TargetBenchmark, TargetTable
from benchledger.domain.audits import Check
from benchledger.domain.thresholds import Threshold
from benchledger.stats.linking import Integers
from benchledger.storage.store import Reader


@dataclass(frozen=True)
class SelectionProblem:
    order: CompactRequest
    table: TargetTable
    expenses: Expenses
    limit: Limit
    thresholds: Sequence[Threshold]

    @classmethod
    def of(
        cls, source: Reader, order: CompactRequest, table: TargetTable, limits: Sequence[Threshold]
    ) -> Self:
        expenses = read_expenses(source, table)
        return cls(order, table, expenses, limit_of(order, table, expenses), limits)

    def with_extra(self, source: Reader, extra: TargetBenchmark) -> Self:
        """The columns that there were keep their numbers."""
        table = replace(self.table, extras=[*self.table.extras, extra])
        return self.of(source, self.order, table, self.thresholds)

    def choose(self, models: Integers, random: Generator) -> SubsetChoice:
        found = choose(self.table.pool.of_models(models), self.limit, random, self.order.method)
        return found._replace(subset=found.subset.settled())

    def checks(self, source: Reader, models: Integers, subset: Subset) -> tuple[Check, ...]:
        return check_subset(source, self.table, self.expenses, models, subset, self.thresholds)

    def agreement(self, models: Integers, subset: Subset) -> float:
        """With the sources together. NaN if these models all tie on them."""
        pool = self.table.pool
        return pairwise(scores_on(pool, subset)[models], pool.targets[models])
