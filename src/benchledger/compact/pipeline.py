"""From stored results to a frozen compact benchmark, and an honest account of it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator, default_rng

from benchledger.compact import evaluation
from benchledger.compact.evaluation import compare, unseal, with_looks
from benchledger.compact.freezing import Draft, assemble, freeze, require_mixable
from benchledger.compact.new_items import ItemCommissioner, ResearchBudget
from benchledger.compact.problem import (
    CompactRequest,
    ResearcherConfig,
    SelectionProblem,
    name_of,
    own_pick,
    versions_of,
)
from benchledger.compact.report import ChosenItem, Compaction, Research
from benchledger.compact.researcher import METHOD, Researcher
from benchledger.compact.subset_choice import (
    Fold,
    SubsetChoice,
    cross_validate,
    hold_out,
    train_test_split,
)
from benchledger.compact.targets import TargetTable, read_target
from benchledger.config.project import Project
from benchledger.domain.events import BenchmarkCompacted
from benchledger.domain.hashing import short
from benchledger.domain.thresholds import thresholds
from benchledger.queries.versions import find_version
from benchledger.stats.linking import Integers
from benchledger.storage.store import Reader, Store

_THIRD = 1 / 3


@dataclass(frozen=True)
class _Selection:
    bench: SelectionProblem
    """With what the researcher commissioned, if its pick was kept."""
    choice: SubsetChoice
    seen: Integers
    folds: list[Fold]
    research: Research | None = None


def compact(
    project: Project,
    store: Store,
    order: CompactRequest,
    engagement: ResearcherConfig | None = None,
) -> Compaction:
    """Until the version is frozen, nothing is known of a sealed target but its name."""
    order.check()
    if engagement:
        engagement.check(order)
    with store.reading() as source:
        sources, seals = versions_of(source, order)
        name = name_of(source, project, order, [each.benchmark for each in sources])
        require_mixable({each.benchmark: each.scorer for each in sources})
        table = TargetTable.of([read_target(source, each) for each in sources])
        limits = thresholds(project.quality(name), judged=False, strict=order.strict)
        bench = SelectionProblem.of(source, order, table, limits)
    pick = own_pick(table, order.pick) if order.pick is not None else None

    choosing, comparing = default_rng(order.seed).spawn(2)
    if engagement:
        selection = _researched(project, store, bench, engagement, choosing)
    else:
        selection = _automatic(bench, choosing)
    bench, choice, seen = selection.bench, selection.choice, selection.seen
    table, subset = bench.table, choice.subset

    checks = bench.checks(store, seen, subset)
    draft = assemble(store, table, subset, name)
    frozen = all(check.status != "fail" for check in checks)
    if frozen:
        freeze(store, table, subset, draft, _event(selection, draft))
    sealed = [unseal(store, each, name, draft.version) for each in seals if frozen]

    compared = compare(table, selection.folds, pick, sealed, comparing)
    rows = [with_looks(store, row) for row in compared]
    unseen = np.setdiff1d(np.arange(len(table.models)), seen)
    return Compaction(
        benchmark=name,
        benchmark_version=draft.version,
        frozen=frozen,
        runnable=draft.benchmark is not None,
        items=tuple(_items(selection)),
        method=choice.method,
        validation=choice.validation,
        selection_helps=evaluation.helps(choice.method, rows[0]),
        selection_models=table.names(seen),
        held_out_models=table.names(unseen),
        tested_on="held_out" if len(unseen) else "folds" if selection.folds else None,
        targets=tuple(rows),
        cost_usd=bench.expenses.per_run(subset.items),
        pick_cost_usd=bench.expenses.per_run(pick.items) if pick else None,
        full_cost_usd=bench.expenses.per_run(np.flatnonzero(table.pool.shares)),
        checks=checks,
        researcher=selection.research,
        notes=(
            *evaluation.on_selection(table, choice, len(seen), rows[0]),
            *evaluation.on_seals(store, table, sealed, rows),
            *evaluation.on_models(table),
            *(_on_name(store, draft) if frozen else ()),
        ),
    )


def _automatic(bench: SelectionProblem, random: Generator) -> _Selection:
    """Without --hold-out every model informs the choice, and rehearsals give the figures."""
    order, models = bench.order, len(bench.table.models)
    if order.hold_out:
        seen, unseen = hold_out(models, order.hold_out, (), random)
        choice = bench.choose(seen, random)
        return _Selection(bench, choice, seen, [Fold(unseen, choice.subset)])
    everyone = np.arange(models)
    choice = bench.choose(everyone, random)
    folds = cross_validate(bench.table.pool, bench.limit, order.method, random)
    return _Selection(bench, choice, everyone, folds)


def _researched(
    project: Project,
    store: Store,
    bench: SelectionProblem,
    engagement: ResearcherConfig,
    random: Generator,
) -> _Selection:
    """A researcher cannot be rehearsed, so some models are held out from it altogether."""
    purse = ResearchBudget(store, bench, engagement)
    spec = engagement.spec
    commissions = ItemCommissioner(project, store, bench.table, spec, purse) if spec else None
    known = commissions.pilot_rows if commissions else []
    share = bench.order.hold_out or _THIRD
    seen, unseen = hold_out(len(bench.table.models), share, known, random)
    shown, hidden = train_test_split(seen, _THIRD, known, random)
    researcher = Researcher(store, bench, shown, bench.choose(shown, random), purse)
    ending = researcher.work(engagement.agent, commissions)
    research = researcher.judged(ending, seen, hidden if len(hidden) else shown, random)
    if research.kept:
        bench, choice = researcher.bench, SubsetChoice(METHOD, researcher.subset.settled(), {})
    else:
        choice = bench.choose(seen, random)
    return _Selection(bench, choice, seen, [Fold(unseen, choice.subset)], research)


def _event(selection: _Selection, draft: Draft) -> BenchmarkCompacted:
    table = selection.bench.table
    models = [table.models[row] for row in selection.seen]
    return BenchmarkCompacted(
        benchmark=draft.name,
        version=draft.version,
        sources={part.name: part.version.version for part in table.parts},
        method=selection.choice.method,
        seed=selection.bench.order.seed,
        selection_runs=tuple(part.runs[model].run for part in table.parts for model in models),
    )


def _items(selection: _Selection) -> Iterator[ChosenItem]:
    items, weights = selection.choice.subset
    for item, weight in zip(items, weights.tolist(), strict=True):
        target, entry, _, compact_id = selection.bench.table.columns[item]
        yield ChosenItem(benchmark=target.name, id=entry.id, weight=weight, compact_id=compact_id)


def _on_name(source: Reader, draft: Draft) -> Iterator[str]:
    if find_version(source, draft.name).version != draft.version:
        yield (
            f"{draft.name} alone still means the version of its latest run. Call this one "
            f"{draft.name}@{short(draft.version)}."
        )
