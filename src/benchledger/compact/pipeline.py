"""Runs `compact`: selects items from stored results, freezes them, and reports on the selection."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator, default_rng

from benchledger.compact import evaluation
from benchledger.compact.contest import judge_picks
from benchledger.compact.evaluation import compare
from benchledger.compact.freezing import (
    Draft,
    assemble,
    freeze,
    obstacle_to_running,
    require_mixable,
)
from benchledger.compact.new_items import ItemCommissioner, ResearchBudget
from benchledger.compact.problem import (
    CompactRequest,
    ResearcherConfig,
    SelectionProblem,
    choose_name,
    find_target_versions,
    read_user_pick,
)
from benchledger.compact.rank_agreement import LEAST_TO_COMPARE
from benchledger.compact.report import ChosenItem, Compaction, Research
from benchledger.compact.researcher import METHOD, Researcher
from benchledger.compact.seal import inspect_seals, read_sealed_target
from benchledger.compact.subset_choice import Fold, SubsetChoice, cross_validate, train_test_split
from benchledger.compact.targets import TargetTable, read_target
from benchledger.config.project import Project
from benchledger.domain.events import BenchmarkCompacted
from benchledger.domain.hashing import short
from benchledger.domain.thresholds import thresholds
from benchledger.queries.versions import find_version
from benchledger.stats.linking import Integers
from benchledger.storage.store import Reader, Store

_THIRD = 1 / 3
_NONE_HELD_OUT = (
    f"No model was held out. That takes {LEAST_TO_COMPARE} models to hold out and as many to learn "
    "from, and the versions of one model stay together."
)


@dataclass(frozen=True)
class _Selection:
    problem: SelectionProblem
    """It includes the items that the researcher commissioned, if its pick was kept."""
    choice: SubsetChoice
    seen: Integers
    folds: list[Fold]
    research: Research | None = None
    notes: tuple[str, ...] = ()


def compact(
    project: Project,
    store: Store,
    request: CompactRequest,
    config: ResearcherConfig | None = None,
) -> Compaction:
    """Select a compact benchmark, freeze it unless a check fails, and compare it with its targets.

    A sealed target's items and scores are not read until the version is frozen.
    """
    request.check()
    if config:
        config.check(request)
    with store.reading() as source:
        sources, sealed_versions = find_target_versions(source, request)
        name = choose_name(source, project, request, [each.benchmark for each in sources])
        require_mixable({each.benchmark: each.scorer for each in sources})
        results = [read_target(source, each) for each in sources]
        table = TargetTable.of(source, results, ungrouped=request.ungrouped)
        limits = thresholds(project.quality(name), judged=False, strict=request.strict)
        problem = SelectionProblem.of(source, request, table, limits)
    pick = read_user_pick(table, request.pick) if request.pick is not None else None

    selection_random, comparison_random = default_rng(request.seed).spawn(2)
    if config:
        selection = _select_with_researcher(project, store, problem, config, selection_random)
    else:
        selection = _select_automatically(problem, selection_random)
    problem, choice, seen = selection.problem, selection.choice, selection.seen
    table, subset = problem.table, choice.subset

    checks = problem.checks(store, seen, subset)
    draft = assemble(store, table, subset, name)
    obstacle = obstacle_to_running(project, draft)
    frozen = all(check.status != "fail" for check in checks)
    if frozen:
        freeze(store, table, subset, draft, _event(selection, draft))
    sealed = [
        read_sealed_target(store, each, (name, draft.version), problem, pick)
        for each in sealed_versions
        if frozen
    ]
    with store.reading() as source:
        seals = inspect_seals(source, sealed, table.parts)

    compared = compare(table, selection.folds, pick, sealed, comparison_random)
    rows = [seals[row.target].added_to(row) if row.kind == "sealed" else row for row in compared]
    unseen = np.setdiff1d(np.arange(len(table.models)), seen)
    return Compaction(
        benchmark=name,
        benchmark_version=draft.version,
        frozen=frozen,
        runnable=obstacle is None,
        items=tuple(_items(selection)),
        method=choice.method,
        validation=choice.validation,
        selection_helps=evaluation.beats_random(choice.method, rows[0]),
        selection_models=table.names(seen),
        held_out_models=table.names(unseen),
        tested_on="held_out" if len(unseen) else "folds" if selection.folds else None,
        targets=tuple(rows),
        cost_usd=problem.expenses.per_run(subset.items),
        pick_cost_usd=problem.expenses.per_run(pick.items) if pick else None,
        full_cost_usd=problem.expenses.per_run(np.flatnonzero(table.pool.shares)),
        checks=checks,
        researcher=selection.research,
        notes=(
            *evaluation.selection_notes(table, choice, table.pool.count_models(seen), rows[0]),
            *([_NONE_HELD_OUT] if (config or request.hold_out) and not len(unseen) else ()),
            *selection.notes,
            *(note for seal in seals.values() for note in seal.notes()),
            *evaluation.sealed_target_notes(rows),
            *table.families.notes(ungrouped=request.ungrouped),
            *evaluation.excluded_model_notes(table),
            *(_name_notes(store, draft) if frozen else ()),
            *([f"It cannot be run here. {obstacle}"] if obstacle else ()),
        ),
    )


def _select_automatically(problem: SelectionProblem, random: Generator) -> _Selection:
    """Select items without a researcher.

    Unless models are held out, every model informs the choice, and the figures come from
    cross-validating the method that was chosen.
    """
    everyone = np.arange(len(problem.table.models))
    share = problem.request.hold_out
    seen, unseen = problem.hold_out(share, (), random) if share else (everyone, everyone[:0])
    choice = problem.choose(seen, random)
    return _Selection(problem, choice, seen, _folds(problem, choice, seen, unseen, random))


def _folds(
    problem: SelectionProblem,
    choice: SubsetChoice,
    seen: Integers,
    unseen: Integers,
    random: Generator,
) -> list[Fold]:
    """Return the folds that the report's figures come from. An agent cannot be cross-validated."""
    if len(unseen):
        return [Fold(unseen, choice.subset)]
    if choice.method == METHOD:
        return []
    return cross_validate(problem.table.pool, problem.limit, choice.method, seen, seen, random)


def _select_with_researcher(
    project: Project,
    store: Store,
    problem: SelectionProblem,
    config: ResearcherConfig,
    random: Generator,
) -> _Selection:
    """Let the researcher agent revise an automatic selection, and keep the better of the two.

    A selection made by the agent cannot be cross-validated, so some models are held out from it
    altogether. The automatic selection is the one that --hold-out gives without a researcher.
    """
    budget = ResearchBudget(store, problem, config)
    spec = config.spec
    commissioner = ItemCommissioner(project, store, problem.table, spec, budget) if spec else None
    others = commissioner.called_models if commissioner else []
    config.warn_of_models([config.agent.spec, *others])
    known = commissioner.pilot_rows if commissioner else []
    share = problem.request.hold_out or _THIRD
    seen, unseen = problem.hold_out(share, known, random)
    automatic = problem.choose(seen, random)
    shown, hidden = train_test_split(problem.table.pool, seen, _THIRD, known, random)
    start = automatic
    if len(hidden):
        # The automatic pick would give away the hidden models' scores, so its method picks again.
        start = problem.choose(shown, random, automatic.method)
    researcher = Researcher(store, problem, shown, start.subset, budget, is_tested=len(hidden) > 0)
    ending = researcher.run_turns(config.agent, commissioner)
    revised = researcher.problem
    verdict = judge_picks(
        store, revised, automatic, start.subset, researcher.subset, seen, hidden, random
    )
    research = Research(
        kept=verdict.kept,
        steps=tuple(researcher.steps),
        ending=ending,
        validation=verdict.validation,
        to_beat=verdict.to_beat,
        commissioned=tuple(str(extra.version) for extra in revised.table.extras),
        cost_usd=budget.used.usd if budget.is_priced else None,
        tokens=budget.used.tokens,
    )
    choice = automatic
    if verdict.kept:
        problem, choice = revised, SubsetChoice(METHOD, researcher.subset.normalised(), {})
    folds = _folds(problem, choice, seen, unseen, random)
    return _Selection(problem, choice, seen, folds, research, (verdict.note,))


def _event(selection: _Selection, draft: Draft) -> BenchmarkCompacted:
    table = selection.problem.table
    models = [table.models[row] for row in selection.seen]
    return BenchmarkCompacted(
        benchmark=draft.name,
        version=draft.version,
        sources={part.name: part.version.version for part in table.parts},
        method=selection.choice.method,
        seed=selection.problem.request.seed,
        selection_runs=tuple(part.runs[model].run for part in table.parts for model in models),
    )


def _items(selection: _Selection) -> Iterator[ChosenItem]:
    items, weights = selection.choice.subset
    for item, weight in zip(items, weights.tolist(), strict=True):
        target, entry, _, compact_id = selection.problem.table.columns[item]
        yield ChosenItem(benchmark=target.name, id=entry.id, weight=weight, compact_id=compact_id)


def _name_notes(source: Reader, draft: Draft) -> Iterator[str]:
    """Yield a note if the benchmark's bare name still refers to another version."""
    if find_version(source, draft.name).version != draft.version:
        yield (
            f"{draft.name} alone still means the version of its latest run. Call this one "
            f"{draft.name}@{short(draft.version)}."
        )
