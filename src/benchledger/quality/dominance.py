"""Whether a few items decide the score, or a category's."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

import numpy as np

from benchledger.domain.audits import Measurement
from benchledger.domain.errors import format_list
from benchledger.quality.subject import ITEMS_NAMED, AuditContext
from benchledger.storage.results import read_results, scores_by_item

_LEAST_MODELS, _MOST_MODELS = 3, 30


def dominance(subject: AuditContext) -> Measurement:
    """The value is Kish's effective item count by weight."""
    weights = {entry.id: entry.weight for entry in subject.entries}
    sets: dict[str, dict[str, float]] = defaultdict(dict, {"the benchmark": weights})
    for entry in subject.entries:
        if entry.category is not None:
            sets[f'"{entry.category}"'][entry.id] = entry.weight
    name, least_even = min(sets.items(), key=lambda each: effective(each[1]) / len(each[1]))
    parts = {"evenness": effective(least_even) / len(least_even)}
    finding = (
        f"By weight, the {len(least_even)} items of {name} count as {effective(least_even):.1f}."
    )
    heavy = _heaviest(least_even)
    if variances := _variances(subject, weights):
        parts["by_variance"] = effective(variances)
        finding += (
            f" The differences between models rest on {effective(variances):.1f} items, in effect."
        )
        heavy = heavy or _heaviest(variances)
    return Measurement(
        name="dominance",
        value=effective(weights),
        finding=f"{finding} Most on: {format_list(heavy, ITEMS_NAMED)}." if heavy else finding,
        parts=parts,
        items=heavy,
    )


def effective(shares: Mapping[str, float]) -> float:
    return sum(shares.values()) ** 2 / sum(share**2 for share in shares.values())


def _heaviest(shares: Mapping[str, float]) -> tuple[str, ...]:
    """Those with over twice their even share."""
    limit = 2 * fmean(shares.values())
    heavy = [item for item, share in shares.items() if share > limit]
    return tuple(sorted(heavy, key=lambda item: -shares[item])[:ITEMS_NAMED])


def _variances(subject: AuditContext, weights: Mapping[str, float]) -> dict[str, float]:
    """Each item's weighted variance across models. Empty unless there are models that differ."""
    runs = subject.standings[-_MOST_MODELS:]
    scores: dict[str, list[float]] = defaultdict(list)
    for run in runs if len(runs) >= _LEAST_MODELS else ():
        for item, repeats in scores_by_item(read_results(subject.source, run.run)).items():
            scores[item].append(fmean(repeats))
    found = {item: weights[item] ** 2 * float(np.var(each)) for item, each in scores.items()}
    return found if any(found.values()) else {}
