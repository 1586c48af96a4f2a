"""A selection against each target, on the models that it never saw."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.random import Generator

from benchledger.compact.rank_agreement import Agreement, agreement, interval
from benchledger.compact.report import Fit, TargetComparison
from benchledger.compact.selecting import Fold
from benchledger.compact.subset_choice import random_subsets, scores_on
from benchledger.compact.subsets import Subset
from benchledger.compact.targets import TargetBenchmark, TargetTable, read_target
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.events import SealedTargetRead
from benchledger.stats.means import Floats
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Reader, Store

ALL_SOURCES = "all sources"


def unseal(
    store: Store, version: BenchmarkVersion, compact: str, compact_version: str
) -> TargetBenchmark:
    """The look is committed first, so that no interruption can hide it."""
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
    """The first is with the sources together. Every figure of a row is on the same pairs."""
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
