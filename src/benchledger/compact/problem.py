"""Defines the selection problem: the request, the scores, and the limits and checks on a subset."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.random import Generator
from pydantic import Field

from benchledger.authoring.spec import Spec
from benchledger.compact.rank_agreement import LEAST_TO_COMPARE, pairwise
from benchledger.compact.subset_choice import (
    METHODS,
    Limit,
    SubsetChoice,
    choose,
    scores_on,
    train_test_split,
)
from benchledger.compact.subsets import Subset
from benchledger.compact.targets import Expenses, TargetBenchmark, TargetTable, read_expenses
from benchledger.config.project import Project
from benchledger.domain.audits import Check, Measurement
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.errors import InputError, format_list, suggestion
from benchledger.domain.events import BenchmarkCompacted
from benchledger.domain.models import ModelSpec
from benchledger.domain.spending import BudgetLimit
from benchledger.domain.thresholds import Threshold, apply_thresholds
from benchledger.domain.values import FrozenModel, validate_benchmark_name
from benchledger.formats.datasets import dataset_name, is_dataset_file
from benchledger.formats.files import read_text, split_name
from benchledger.formats.reading import read_table
from benchledger.formats.tables import name_key
from benchledger.quality.checks.runs import effective_count, stopped_by_budget
from benchledger.quality.context import ITEMS_NAMED, runs_on, skipped
from benchledger.queries.versions import find_version
from benchledger.sessions.agents import Agent
from benchledger.stats.linking import Integers
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Reader
from benchledger.storage.versions import list_versions
from benchledger.suites.sampling import SUITES

_ID_COLUMNS = ("compactid", "id", "itemid", "item")


class CompactRequest(FrozenModel):
    benchmarks: tuple[str, ...] = Field(min_length=1)
    size: int | None = Field(default=None, ge=1)
    max_cost: float | None = Field(default=None, gt=0)
    sealed: tuple[str, ...] = ()
    name: str | None = None
    pick: str | None = None
    hold_out: float | None = Field(default=None, gt=0, lt=1)
    ungrouped: bool = False
    method: str | None = None
    strict: bool = False
    seed: int = Field(default=0, ge=0, lt=2**31)

    def check(self) -> None:
        if self.size is None and self.max_cost is None:
            raise InputError("Say how small it should be: --size N, --max-cost USD, or both.")
        if self.method is not None and self.method not in METHODS:
            hint = suggestion(self.method, METHODS)
            raise InputError(f"There is no method {self.method}. {hint}")


class ResearchLimits(BudgetLimit):
    minutes: float = Field(default=30, gt=0, le=100_000)


@dataclass(frozen=True)
class ResearcherConfig:
    """The researcher agent, its limits, and the spec by which it may commission items."""

    agent: Agent
    limits: ResearchLimits
    spec: Spec | None
    """Without one, it cannot commission items."""
    warn_of_models: Callable[[list[ModelSpec]], None]
    """Is given every model that may be called, before the first call."""

    def check(self, request: CompactRequest) -> None:
        public = self.spec.public_sets if self.spec else ()
        read = {
            name for each in public for name in (each.partition("@")[0], dataset_name(Path(each)))
        }
        for name in read & {each.partition("@")[0] for each in request.sealed}:
            raise InputError(
                f"{name} is sealed, but the authors would read it. Remove it from the spec's "
                "public_sets."
            )


def find_target_versions(
    source: Reader, request: CompactRequest
) -> tuple[list[BenchmarkVersion], list[BenchmarkVersion]]:
    """Find the versions of the sources and of the sealed targets.

    Each list is sorted by name, so that the order of the arguments changes nothing.
    """
    sources, sealed = (
        sorted({str(v): v for v in (find_version(source, each) for each in given)}.items())
        for given in (request.benchmarks, request.sealed)
    )
    names = [version.benchmark for _, version in (*sources, *sealed)]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"{format_list(twice)} is named twice. Give one version of each benchmark, either as a "
            "source or as a sealed target: what the selection reads is not sealed."
        )
    return [version for _, version in sources], [version for _, version in sealed]


def choose_name(
    source: Reader, project: Project, request: CompactRequest, sources: Sequence[str]
) -> str:
    """Choose the compact benchmark's name, and refuse one that would shadow another benchmark.

    The name of an earlier compact benchmark may be used again, and then gets a new version.
    """
    usual = f"{sources[0]}-compact" if len(sources) == 1 else "compact"
    name = validate_benchmark_name(usual if request.name is None else request.name)
    targets = (each.partition("@")[0] for each in request.sealed)
    is_other = list_versions(source, name) and not read_indexed_events(
        source, BenchmarkCompacted, name
    )
    own = project.settings.benchmarks.get(name)
    is_taken = own and own.stored_name != name
    if is_other or is_taken or name in (*sources, *targets, *SUITES):
        raise InputError(f"There is a benchmark {name} already. Choose another --name.")
    if is_dataset_file(name):
        raise InputError(f"{name} would be taken for a dataset file. Choose another --name.")
    return name


def build_limit(request: CompactRequest, table: TargetTable, expenses: Expenses) -> Limit:
    limit = Limit(request.size or len(table.columns), expenses.max_costs, request.max_cost)
    if request.max_cost is None:
        return limit
    if limit.costs is None:
        raise InputError(
            "--max-cost needs to know what the items cost, and the stored runs don't say. Run a "
            "model with a known price on each benchmark, or use --size alone."
        )
    if not len(limit.affordable(table.pool).candidates):
        cheapest = limit.costs[table.pool.candidates].min()
        raise InputError(f"The cheapest item costs ${cheapest:.4g}. Raise --max-cost.")
    return limit


def check_subset(
    source: Reader,
    table: TargetTable,
    expenses: Expenses,
    seen: Integers,
    subset: Subset,
    limits: Sequence[Threshold],
) -> tuple[Check, ...]:
    """Apply the audit's truncation, budget and dominance checks to a subset.

    Scores and cut-off answers are those of the `seen` models, so that acting on a check cannot
    spoil the held-out ones.
    """
    measured = [
        _truncation(table, expenses, seen, subset),
        _budget(source, table),
        _dominance(table, seen, subset),
    ]
    return apply_thresholds(measured, limits)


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
    """Measure whether a budget stopped runs on the sources, and return the worst source's figure.

    A model that a budget stopped is missing from the table, or is there with an older run.
    """
    runs = (runs_on(source, each.name, each.version.version) for each in table.sources)
    found = filter(None, map(stopped_by_budget, runs))
    nothing = skipped("budget", "The results were imported, so no budget stopped them.")
    return max(found, key=lambda each: each.value or 0, default=nothing)


def _dominance(table: TargetTable, seen: Integers, subset: Subset) -> Measurement:
    ids = [table.columns[item].id for item in subset.items]
    count = effective_count(dict(zip(ids, subset.weights.tolist(), strict=True)))
    parts = {"evenness": count / len(ids)}
    finding = f"By weight, the {len(ids)} items count as {count:.1f}."
    scores = table.pool.of_models(seen).by_family().imputed_scores[:, subset.items]
    variances = subset.weights**2 * scores.var(axis=0)
    if len(scores) >= LEAST_TO_COMPARE and variances.any():
        parts["by_variance"] = effective_count(dict(zip(ids, variances.tolist(), strict=True)))
        finding += f" The differences between models rest on {parts['by_variance']:.1f}, in effect."
    return Measurement(name="dominance", value=count, finding=finding, parts=parts)


@dataclass(frozen=True)
class SelectionProblem:
    """Everything that a subset is chosen from and checked against."""

    request: CompactRequest
    table: TargetTable
    expenses: Expenses
    limit: Limit
    thresholds: Sequence[Threshold]

    @classmethod
    def of(
        cls,
        source: Reader,
        request: CompactRequest,
        table: TargetTable,
        limits: Sequence[Threshold],
    ) -> Self:
        expenses = read_expenses(source, table)
        return cls(request, table, expenses, build_limit(request, table, expenses), limits)

    def with_extra(self, source: Reader, extra: TargetBenchmark) -> Self:
        """Add a commissioned benchmark's items. The existing columns keep their numbers."""
        table = replace(self.table, extras=[*self.table.extras, extra])
        return self.of(source, self.request, table, self.thresholds)

    def hold_out(
        self, share: float, known: Collection[int], random: Generator
    ) -> tuple[Integers, Integers]:
        """Split the models into seen and held-out ones.

        None are held out if there are enough versions, but of too few models. Raises `InputError`
        if even the versions are too few.
        """
        pool, everyone = self.table.pool, np.arange(len(self.table.models))
        seen, unseen = train_test_split(pool, everyone, share, known, random)
        if (
            min(len(everyone) - LEAST_TO_COMPARE, len(everyone) - len(set(known)))
            >= LEAST_TO_COMPARE
        ):
            return seen, unseen
        pilots = ", and the spec's pilot models cannot be held out" if known else ""
        raise InputError(
            f"--hold-out and a researcher need {LEAST_TO_COMPARE} models to hold out and as many "
            f"to learn from. There are {len(everyone)} with results{pilots}. Run more models, or "
            "do without these options."
        )

    def choose(
        self, models: Integers, random: Generator, method: str | None = None
    ) -> SubsetChoice:
        pool = self.table.pool.of_models(models)
        found = choose(pool, self.limit, random, method or self.request.method)
        return found._replace(subset=found.subset.normalised())

    def checks(self, source: Reader, models: Integers, subset: Subset) -> tuple[Check, ...]:
        return check_subset(source, self.table, self.expenses, models, subset, self.thresholds)

    def agreement(self, models: Integers, subset: Subset) -> float:
        """The subset's pairwise agreement with the sources together. NaN if all `models` tie."""
        pool = self.table.pool
        return pairwise(
            scores_on(pool, subset)[models], pool.targets[models], pool.families[models]
        )


def read_user_pick(table: TargetTable, given: str) -> Subset:
    """Read `--pick`: a table with an id column, a .txt file of ids, or ids separated by commas."""
    ids = [each.strip() for each in _read_ids(given) if each.strip()]
    if not ids:
        raise InputError("--pick names no item. Give ids with commas between them, or a file.")
    try:
        items = find_item_columns(table, ids)
    except ValueError as error:
        raise InputError(f"In --pick, {error}.") from error
    weights = np.array([table.columns[item].entry.weight for item in items])
    return Subset(items, weights)


def find_item_columns(table: TargetTable, ids: Iterable[str]) -> Integers:
    """Find the columns of items that are named by id or by BENCHMARK/ID, without duplicates.

    Raises `ValueError` for an id that is unknown or ambiguous.
    """
    known: dict[str, set[int]] = defaultdict(set)
    start = 0
    for part in table.parts:
        for item, place in part.places[part.version.version].items():
            for name in (item, f"{part.name}/{item}"):
                known[name].add(start + place)
        start += len(part.entries)
    ids = list(ids)
    if unknown := [each[:80] for each in ids if each not in known]:
        raise ValueError(f"the benchmarks have no item {format_list(unknown)}")
    if several := [each for each in ids if len(known[each]) > 1]:
        raise ValueError(f"several benchmarks have {format_list(several)}: write BENCHMARK/ID")
    return np.array(list(dict.fromkeys(min(known[each]) for each in ids)), dtype=np.int64)


def _read_ids(given: str) -> list[str]:
    path = Path(given)
    if given.lower().endswith(".txt"):
        return read_text(path).split("\n")
    if not split_name(path.name)[1]:
        return given.split(",")
    table = read_table(path, [_ID_COLUMNS])
    keys = [name_key(name) for name in table.header]
    column = next((keys.index(key) for key in _ID_COLUMNS if key in keys), None)
    if column is None:
        raise InputError(f"{path} has no column of ids ({table.describe_header()}). Name it id.")
    return table.column(column, lambda cell: "" if cell is None else str(cell))
