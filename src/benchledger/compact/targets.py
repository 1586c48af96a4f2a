"""Reads the stored scores and costs of the target benchmarks, as one table of models by items."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchledger.compact.families import ModelFamilies, ModelIdentity
from benchledger.compact.report import Cost
from benchledger.compact.subsets import Pool, observed_means
from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.errors import InputError
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Run, latest_by_model_version
from benchledger.queries.score_matrix import ScoreMatrix
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats
from benchledger.storage.results import read_results
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries, read_model

LEAST_COVERAGE = 0.8
_LONGEST_ID = 200


@dataclass(frozen=True)
class TargetBenchmark:
    """The stored scores of each model on one benchmark version.

    Models are keyed by their version's hash, which is the same on every benchmark.
    """

    version: BenchmarkVersion
    entries: list[ItemEntry]
    """The distinct items. A copy's scores count as repeats, and its weight is added."""
    shares: Floats
    runs: dict[str, Run]
    rows: dict[str, Floats]
    places: dict[str, dict[str, int]]
    """For this version and the others that were run: the place in `entries` of each shared id."""
    excluded_models: list[str]
    """The names of models that were run, but have no complete run on enough of the items."""

    @property
    def name(self) -> str:
        return self.version.benchmark

    def scores(self, models: Sequence[str]) -> Floats:
        absent = np.full(len(self.entries), np.nan)
        return np.array([self.rows.get(model, absent) for model in models]).reshape(-1, len(absent))

    def totals(self, models: Sequence[str]) -> Floats:
        return observed_means(self.scores(models), self.shares)


def read_target(source: Reader, version: BenchmarkVersion) -> TargetBenchmark:
    """Read the latest complete run of each model version that has a score for most items.

    A run on another version counts where its items, prompt and scorer are the same.
    """
    matrix = ScoreMatrix(source)
    index = matrix.version_index(version.benchmark, version.version)
    stored = read_entries(source, version.benchmark, version.version)
    entries = list({index.positions[entry.id]: entry for entry in stored}.values())
    every = [run for run in list_runs(source, version.benchmark) if not run.trial]
    least = LEAST_COVERAGE * len(entries)
    large = [run for run in every if run.scored >= least]
    places = {
        each: matrix.shared_positions(matrix.version_index(version.benchmark, each), index)
        for each in {version.version, *(run.benchmark_version for run in large)}
    }
    runs = latest_by_model_version([r for r in large if len(places[r.benchmark_version]) >= least])
    rows = {
        run.model_version: row
        for run, row in zip(runs, matrix.dense(runs, index).means, strict=True)
        if np.isfinite(row).sum() >= least
    }
    kept = {run.model_version: run for run in runs if run.model_version in rows}
    lacking = {run.model for run in every} - {run.model for run in kept.values()}
    shares = index.weights / index.weights.sum()
    return TargetBenchmark(version, entries, shares, kept, rows, places, sorted(lacking))


class Column(NamedTuple):
    """One item of a `TargetTable`, with the benchmark that it comes from."""

    target: TargetBenchmark
    entry: ItemEntry
    place: int
    id: str
    """Its id in the compact benchmark: its own, or BENCHMARK/ID where sources share an id."""


@dataclass(frozen=True)
class TargetTable:
    """The scores of all sources side by side, for the models that have results on every one.

    Each source has the same total weight, whatever its size.
    """

    sources: Sequence[TargetBenchmark]
    models: list[str]
    families: ModelFamilies
    ungrouped: bool = False
    """Whether each version counts as a model of its own, whatever its family."""
    extras: Sequence[TargetBenchmark] = ()
    """Commissioned benchmarks. Their items can be picked, and are no part of the target."""

    @classmethod
    def of(
        cls, source: Reader, sources: Sequence[TargetBenchmark], *, ungrouped: bool = False
    ) -> "TargetTable":
        for each in sources:
            if not each.rows:
                raise InputError(
                    f"{each.version} has no complete run with scores for {LEAST_COVERAGE:.0%} of "
                    "its items. Run some models on it, or import their results."
                )
        models = sorted(set.intersection(*(set(each.rows) for each in sources)))
        if not models:
            raise InputError(
                "No model version has results on all of these benchmarks. Run the same models, "
                "with the same settings, on each; or compact them one at a time."
            )
        identities = [
            ModelIdentity(tuple(each.runs[m].model for each in sources), read_model(source, m).id)
            for m in models
        ]
        scores = np.hstack([each.scores(models) for each in sources])
        return cls(sources, models, ModelFamilies.of(identities, scores), ungrouped)

    @property
    def parts(self) -> list[TargetBenchmark]:
        return [*self.sources, *self.extras]

    @cached_property
    def columns(self) -> list[Column]:
        columns = [
            Column(part, entry, place, entry.id)
            for part in self.parts
            for place, entry in enumerate(part.entries)
        ]
        if len({column.id for column in columns}) == len(columns):
            return columns
        columns = [each._replace(id=f"{each.target.name}/{each.id}") for each in columns]
        ids = {column.id for column in columns}
        if len(ids) < len(columns) or max(map(len, ids)) > _LONGEST_ID:
            raise InputError(
                "These benchmarks share ids, and BENCHMARK/ID does not give each item an id of its "
                f"own within {_LONGEST_ID} characters. Use shorter names, without a slash."
            )
        return columns

    @cached_property
    def pool(self) -> Pool:
        """The table as a pool to select from.

        Commissioned items are not eligible, and an item that several sources have is eligible once.
        """
        shares = [each.shares / len(self.sources) for each in self.sources]
        shares += [np.zeros(len(each.entries)) for each in self.extras]
        joined = np.concatenate(shares)
        keys = [(column.target.name, column.entry.category or "") for column in self.columns]
        strata = {key: number for number, key in enumerate(sorted(set(keys)))}
        first = np.unique([column.entry.hash for column in self.columns], return_index=True)[1]
        return Pool(
            scores=np.hstack([part.scores(self.models) for part in self.parts]),
            shares=joined,
            strata=np.array([strata[key] for key in keys]),
            eligible=np.isin(np.arange(len(keys)), first) & (joined > 0),
            family_labels=None if self.ungrouped else self.families.labels,
        )

    def name_of(self, model: str) -> str:
        return self.sources[0].runs[model].model

    def names(self, rows: Iterable[int]) -> tuple[str, ...]:
        return tuple(sorted(self.name_of(self.models[row]) for row in rows))


@dataclass(frozen=True)
class Expenses:
    """What each answer cost, and the share that was cut off, as matrices of models by items.

    The figures are for one repeat. NaN means unknown.
    """

    costs: Floats
    cut_off: Floats

    @property
    def max_costs(self) -> Floats | None:
        """Each item's highest cost, so that a limit on their sum holds for every model.

        It is None if the cost of some item is unknown.
        """
        most: Floats = np.fmax.reduce(self.costs, axis=0)
        return None if np.isnan(most).any() else most

    def per_run(self, items: Integers) -> Cost | None:
        totals = self.costs[:, items].sum(axis=1)
        known = totals[~np.isnan(totals)]
        if not len(known):
            return None
        return Cost(mean=float(known.mean()), most=float(known.max()), models=len(known))


def read_expenses(source: Reader, table: TargetTable) -> Expenses:
    parts = [
        np.array([_read_run_expenses(source, part, part.runs.get(model)) for model in table.models])
        for part in table.parts
    ]
    joined = np.concatenate(parts, axis=2)
    return Expenses(joined[:, 0], joined[:, 1])


def _read_run_expenses(source: Reader, target: TargetBenchmark, run: Run | None) -> Floats:
    """Read a run's cost and share of cut-off answers for each item, as two rows.

    An item without a cost of its own gets the run's mean. Judges' costs are spread evenly.
    """
    length = len(target.entries)
    if run is None or (run.imported and not (run.truncated or run.cost_usd)):
        return np.full((2, length), np.nan)
    answered = [result for result in read_results(source, run.run) if result.answer is not None]
    priced = {n: each.cost_usd for n, each in enumerate(answered) if each.cost_usd is not None}
    places, ids = target.places[run.benchmark_version], [each.item for each in answered]
    costs = _mean_per_item(places, (ids[n] for n in priced), list(priced.values()), length)
    if priced:
        costs = np.nan_to_num(costs, nan=fmean(priced.values()))
    costs += np.nan if run.judge_cost_usd is None else run.judge_cost_usd / run.scored
    cut_off = _mean_per_item(places, ids, [each.truncated for each in answered], length)
    return np.array([costs, cut_off])


def _mean_per_item(
    places: Mapping[str, int], ids: Iterable[str], values: Sequence[float], length: int
) -> Floats:
    """Average the values by item, with NaN for none. Ids that are not in `places` are left out."""
    at = np.array([places.get(item, length) for item in ids], dtype=np.int64)
    counts = np.bincount(at, minlength=length + 1)
    sums = np.bincount(at, np.asarray(values, dtype=float), length + 1)
    return (sums / np.where(counts, counts, np.nan))[:length]
