"""Measures how well a selection ranks unseen models, and writes the notes of the report."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from numpy.random import Generator

from benchledger.compact.rank_agreement import LEAST_TO_COMPARE, Agreement, agreement, interval
from benchledger.compact.report import Fit, TargetComparison
from benchledger.compact.subset_choice import (
    FALLBACK,
    LEAST_TO_VALIDATE,
    Fold,
    SubsetChoice,
    random_subsets,
    scores_on,
)
from benchledger.compact.subsets import Subset
from benchledger.compact.targets import LEAST_COVERAGE, TargetBenchmark, TargetTable, read_target
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.errors import format_list
from benchledger.domain.events import BenchmarkCompacted, SealedTargetRead
from benchledger.stats.means import Floats
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Reader, Store

ALL_SOURCES = "all sources"


def read_sealed_target(
    store: Store, version: BenchmarkVersion, compact: str, compact_version: str
) -> TargetBenchmark:
    """Record in the ledger that a sealed target is being read, and then read its scores.

    The event is committed first, so that no interruption can hide the reading.
    """
    look = SealedTargetRead(
        benchmark=version.benchmark,
        version=version.version,
        compact=compact,
        compact_version=compact_version,
    )
    with store.writing() as writer:
        writer.append(look)
    with store.reading() as source:
        return read_target(source, version)


def with_looks(source: Reader, row: TargetComparison) -> TargetComparison:
    """Add to a sealed target's row how often it has been read, and for how many versions."""
    if row.kind != "sealed":
        return row
    looks = [
        f.event.compact_version for f in read_indexed_events(source, SealedTargetRead, row.target)
    ]
    return row.model_copy(update={"looks": len(looks), "versions_tried": len(set(looks))})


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
    drawn = [
        [scores_on(pool, each) for each in random_subsets(pool, len(fold.subset.items), random)]
        for fold in folds
    ]
    tested = sorted({row for fold in folds for row in fold.unseen})

    def against(target: Floats, by_fold: Sequence[Sequence[Floats]]) -> Agreement | None:
        pairs = zip((fold.unseen for fold in folds), by_fold, strict=True)
        return agreement([(rows, [s[rows] for s in draws]) for rows, draws in pairs], target)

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
            models=int(np.isfinite(target[tested]).sum()),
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
            f"Nothing shows that it ranks models as the whole does. That takes {LEAST_TO_COMPARE} "
            "models with different scores, and one more to learn from."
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


def sealed_target_notes(
    source: Reader,
    table: TargetTable,
    sealed: Sequence[TargetBenchmark],
    rows: Sequence[TargetComparison],
) -> Iterator[str]:
    """Yield notes on sealed targets that are no longer independent, or that show no gain."""
    by_name = {row.target: row for row in rows if row.kind == "sealed"}
    learnt_from = {
        n for f in read_indexed_events(source, BenchmarkCompacted) for n in f.event.sources
    }
    ours = {column.entry.hash for column in table.columns}
    for target in sealed:
        name, row = target.name, by_name[target.name]
        if (row.versions_tried or 0) > 1:
            yield (
                f"{name} has now been read {row.looks} times, for {row.versions_tried} different "
                "versions. If you choose among them by it, it is no longer a sealed test."
            )
        if name in learnt_from:
            yield f"{name} was a source of an earlier compact benchmark, so it has been seen."
        if shared := sum(entry.hash in ours for entry in target.entries):
            yield f"{name} shares {shared} items with the sources, so it is not wholly sealed."
        if row.gain is None:
            yield f"Too few unseen models have different results on {name} to compare with it."
        elif row.gain <= 0:
            yield f"On {name}, selection adds nothing: a random sample does at least as well."
