"""Measures how well a selection ranks unseen models, and writes the notes of the report."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from numpy.random import Generator

from benchledger.compact.rank_agreement import Agreement, agreement, interval
from benchledger.compact.report import Fit, TargetComparison
from benchledger.compact.subset_choice import (
    FALLBACK,
    LEAST_TO_TEST,
    LEAST_TO_VALIDATE,
    RANDOM_DRAWS,
    Fold,
    SubsetChoice,
    random_subsets,
    scores_on,
)
from benchledger.compact.subsets import Subset
from benchledger.compact.targets import LEAST_COVERAGE, TargetBenchmark, TargetTable
from benchledger.domain.errors import format_list
from benchledger.stats.means import Floats

ALL_SOURCES = "all sources"
_DRAWS_PER_FOLD = 40


def compare(
    table: TargetTable,
    folds: Sequence[Fold],
    pick: Subset | None,
    sealed: Sequence[TargetBenchmark],
    random: Generator,
) -> list[TargetComparison]:
    """Compare the selection, random samples and the user's pick with each target.

    The first row is for the sources together. Every figure of a row is computed on the same pairs
    of unseen models.
    """
    pool = table.pool
    totals = {each.name: each.totals(table.models) for each in (*table.sources, *sealed)}
    ours = [[scores_on(pool, fold.subset)] for fold in folds]
    picked = [[scores_on(pool, pick)] if pick else []] * len(folds)
    draws = _DRAWS_PER_FOLD if len(folds) * _DRAWS_PER_FOLD >= RANDOM_DRAWS else RANDOM_DRAWS
    drawn = [
        [scores_on(pool, s) for s in random_subsets(pool, len(fold.subset.items), random, draws)]
        for fold in folds
    ]
    tested = np.array(sorted({row for fold in folds for row in fold.unseen}), dtype=np.int64)

    def against(target: Floats, by_fold: Sequence[Sequence[Floats]]) -> Agreement | None:
        pairs = zip((fold.unseen for fold in folds), by_fold, strict=True)
        scores = [(rows, [each[rows] for each in vectors]) for rows, vectors in pairs]
        return agreement(scores, target, pool.families)

    def fit(found: Agreement | None) -> Fit | None:
        if found is None:
            return None
        span = interval(found.credits)
        return Fit(pairwise=found.pairwise, interval=span, correlation=found.correlation)

    def row(
        name: str, kind: Literal["source", "sources", "sealed"], target: Floats
    ) -> TargetComparison:
        is_whole = kind == "sources" or (kind == "source" and len(table.sources) == 1)
        others = [scores for other, scores in totals.items() if other != name]
        compact, chance = against(target, ours), against(target, drawn)
        gains = compact.credits - chance.credits if compact and chance else None
        return TargetComparison(
            target=name,
            kind=kind,
            models=pool.count_models(tested[np.isfinite(target[tested])]),
            compact=fit(compact),
            random=fit(chance),
            pick=fit(against(target, picked)),
            all_items=None if is_whole else fit(against(target, [[pool.targets]] * len(folds))),
            ceiling=None if kind == "sources" else fit(against(target, [others] * len(folds))),
            gain=None if gains is None else float(np.nanmean(gains)),
            gain_interval=None if gains is None else interval(gains, lowest=-1),
        )

    return [
        *([row(ALL_SOURCES, "sources", pool.targets)] if len(table.sources) > 1 else []),
        *(row(each.name, "source", totals[each.name]) for each in table.sources),
        *(row(each.name, "sealed", totals[each.name]) for each in sealed),
    ]


def beats_random(method: str, whole: TargetComparison) -> bool | None:
    """Whether a method other than sampling clearly beat random samples. None if that is unknown."""
    if whole.gain is None:
        return None
    return method != FALLBACK and whole.gain_interval is not None and whole.gain_interval[0] > 0


def selection_notes(
    table: TargetTable, choice: SubsetChoice, seen: int, whole: TargetComparison
) -> Iterator[str]:
    """Yield notes on whether selection helped, and on whether enough models back the figures."""
    if len(choice.subset.items) == len(table.pool.candidates):
        yield "Every item fits within the limit, so there was nothing to select."
    elif choice.method == FALLBACK and choice.validation:
        yield "Selection adds nothing: no method beat a stratified sample, so this is one."
    elif choice.method == FALLBACK:
        few = f" To choose a method takes {LEAST_TO_VALIDATE} models, and there are {seen}."
        yield "This is a stratified sample." + few * (seen < LEAST_TO_VALIDATE)
    elif whole.gain is not None and whole.gain <= 0:
        yield (
            "Selection adds nothing: on unseen models it did no better than a random sample. "
            f"Consider --method {FALLBACK}."
        )
    elif beats_random(choice.method, whole) is False:
        yield "Selection may add nothing: its lead over a random sample could be chance."
    if whole.compact is None:
        yield (
            f"Nothing shows that it ranks models as the whole does. That takes {LEAST_TO_TEST} "
            "models with different scores."
        )
    elif whole.compact.interval is None:
        yield f"The figures rest on only {whole.models} models, too few for an interval."


def excluded_model_notes(table: TargetTable) -> Iterator[str]:
    """Yield notes on the models that were left out for lack of results."""
    for each in table.sources:
        if each.excluded_models:
            yield (
                f"Left out, for want of a complete run on {LEAST_COVERAGE:.0%} of the items of "
                f"{each.version}: {format_list(each.excluded_models)}."
            )
    partial = {model for each in table.sources for model in each.rows} - set(table.models)
    if partial:
        yield f"{len(partial)} model versions lack results on some source, and are left out."


def sealed_target_notes(rows: Sequence[TargetComparison]) -> Iterator[str]:
    """Yield notes on sealed targets that show no gain."""
    for row in (row for row in rows if row.kind == "sealed"):
        name = row.target
        if row.gain is None:
            yield f"Too few unseen models have different results on {name} to compare with it."
        elif row.gain <= 0:
            yield f"On {name}, selection adds nothing: a random sample does at least as well."
