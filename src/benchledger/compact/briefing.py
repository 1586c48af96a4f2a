"""What the researcher is shown. Every figure is of the shown models alone."""

import json
from collections.abc import Iterable, Sequence
from math import isfinite

import numpy as np

from benchledger.compact.bench import SelectionProblem
from benchledger.compact.subsets import Subset
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_items

_MOST_PICKED, _MOST_OFFERED, _MOST_NEW = 100, 60, 60
_QUESTION_LENGTH = 200


def briefing(
    source: Reader, bench: SelectionProblem, shown: Integers, subset: Subset, steps: Sequence[str]
) -> dict[str, str]:
    pool = bench.table.pool.of_models(shown)
    separation = _separation(pool.filled, pool.targets)
    cut_off = np.nan_to_num(bench.expenses.cut_off[shown]).mean(axis=0)
    costs = bench.limit.costs

    def listed(items: Iterable[int]) -> str:
        columns = {item: bench.table.columns[item] for item in items}
        lines = []
        for item, column in columns.items():
            content = read_items(source, [column.entry]).get(column.entry.id)
            facts = {
                "id": f"{column.target.name}/{column.entry.id}",
                "category": column.entry.category,
                "mean": round(float(pool.filled[:, item].mean()), 2),
                "separation": round(float(separation[item]), 2),
                "cut_off": round(float(cut_off[item]), 2) or None,
                "cost_usd": None if costs is None else float(f"{costs[item]:.3g}"),
                "question": content and content.question[:_QUESTION_LENGTH],
            }
            given = {key: value for key, value in facts.items() if value is not None}
            lines.append(json.dumps(given, ensure_ascii=False))
        return "\n".join(lines) or "(none)"

    def best_first(items: Integers) -> list[int]:
        return sorted(items.tolist(), key=lambda item: (cut_off[item], -separation[item]))

    others = np.setdiff1d(pool.candidates, subset.items)
    new = np.setdiff1d(np.flatnonzero(pool.shares == 0), subset.items)
    return {
        "pick": listed(best_first(subset.items)[::-1][:_MOST_PICKED]),
        "candidates": listed(best_first(new)[:_MOST_NEW] + best_first(others)[:_MOST_OFFERED]),
        "pilot": _pilot(source, bench, shown, subset),
        "history": "\n".join(steps) or "(none)",
    }


def _pilot(source: Reader, bench: SelectionProblem, shown: Integers, subset: Subset) -> str:
    agreement = bench.agreement(shown, subset)
    figure = f"{agreement:.1%}" if isfinite(agreement) else "unknown"
    lines = [f"{len(subset.items)} items. Pairwise agreement on {len(shown)} models: {figure}."]
    lines += [f"{c.name}: {c.status}. {c.detail}" for c in bench.checks(source, shown, subset)]
    return "\n".join(lines)


def _separation(scores: Floats, targets: Floats) -> Floats:
    """Each item's correlation with the target, and 0 where either does not vary."""
    spread = scores.std(axis=0) * targets.std()
    covariance = (targets - targets.mean()) @ (scores - scores.mean(axis=0)) / len(targets)
    correlations: Floats = covariance / np.where(spread > 1e-12, spread, np.inf)
    return correlations
