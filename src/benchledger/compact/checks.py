"""Truncation, budget and dominance of a subset, by the audit's thresholds."""

from collections.abc import Sequence

import numpy as np

from benchledger.compact.expenses import Expenses
from benchledger.compact.rank_agreement import LEAST_TO_COMPARE
from benchledger.compact.subsets import Subset
from benchledger.compact.targets import TargetTable
from benchledger.domain.audits import Check, Measurement
from benchledger.domain.errors import format_list
from benchledger.domain.thresholds import Threshold, decide
from benchledger.quality.checks.runs import effective, stopped_by_budget
from benchledger.quality.context import ITEMS_NAMED, runs_on, skipped
from benchledger.stats.linking import Integers
from benchledger.storage.store import Reader


def check_subset(
    source: Reader,
    table: TargetTable,
    expenses: Expenses,
    seen: Integers,
    subset: Subset,
    limits: Sequence[Threshold],
) -> tuple[Check, ...]:
    """On the models of the selection, so that acting on a check cannot spoil the held-out ones."""
    measured = [
        _truncation(table, expenses, seen, subset),
        _budget(source, table),
        _dominance(table, seen, subset),
    ]
    return decide(measured, limits)


def _truncation(
    table: TargetTable, expenses: Expenses, seen: Integers, subset: Subset
) -> Measurement:
    cut_off = expenses.cut_off[np.ix_(seen, subset.items)]
    if np.isnan(cut_off).all():
        return skipped("truncation", "No run says how its answers ended.")
    shares = np.nan_to_num(cut_off).mean(axis=1)
    worst = int(shares.argmax())
    ids = tuple(table.columns[item].id for item in subset.items[cut_off[worst] > 0])
    model = table.name_of(table.models[seen[worst]])
    finding = f"Answers of {model} are cut off: {format_list(ids, ITEMS_NAMED)}."
    return Measurement(
        name="truncation",
        value=float(shares[worst]),
        finding=finding if ids else "No answer is cut off.",
        items=ids,
    )


def _budget(source: Reader, table: TargetTable) -> Measurement:
    """A model that a budget stopped is missing from the table, or there with an older run."""
    runs = (runs_on(source, each.name, each.version.version) for each in table.sources)
    found = filter(None, map(stopped_by_budget, runs))
    nothing = skipped("budget", "The results were imported, so no budget stopped them.")
    return max(found, key=lambda each: each.value or 0, default=nothing)


def _dominance(table: TargetTable, seen: Integers, subset: Subset) -> Measurement:
    ids = [table.columns[item].id for item in subset.items]
    count = effective(dict(zip(ids, subset.weights.tolist(), strict=True)))
    parts = {"evenness": count / len(ids)}
    finding = f"By weight, the {len(ids)} items count as {count:.1f}."
    variances = subset.weights**2 * table.pool.of_models(seen).filled[:, subset.items].var(axis=0)
    if len(seen) >= LEAST_TO_COMPARE and variances.any():
        parts["by_variance"] = effective(dict(zip(ids, variances.tolist(), strict=True)))
        finding += f" The differences between models rest on {parts['by_variance']:.1f}, in effect."
    return Measurement(name="dominance", value=count, finding=finding, parts=parts)
