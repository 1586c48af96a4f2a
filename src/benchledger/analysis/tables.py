"""Reads runs into tables of scores, with a row per model and a column per item."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from benchledger.domain.hashing import short
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Run
from benchledger.domain.values import Interval
from benchledger.queries.score_matrix import ScoreMatrix
from benchledger.stats.graded import graded_share
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats, estimate_score
from benchledger.storage.results import read_results
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries, read_items

FAILING = 0.5
"""A model fails an item if its mean score on it is below this."""


@dataclass(frozen=True)
class AnalysisTable:
    """The scores of one benchmark version, with a row per model and a column per item.

    Only models and items that have a score are included. Two versions of one model are separate
    rows, named `NAME@HASH`.
    """

    benchmark: str
    models: list[str]
    entries: list[ItemEntry]
    scores: Floats
    """The mean over a model's runs and repeats, or NaN. Copies of an item share their scores."""
    unscored: dict[str, int]
    """By model, how many answers failed or are still to come."""
    causes: dict[str, list[tuple[str, str]]]
    """By failure mode, the model and item of each answer."""
    questions: dict[str, str]
    graded: float = 1.0
    """The `graded_share` of the single answers, which their means in `scores` do not show."""
    failures: Sequence[tuple[str, str]] = ()
    """The model and item of each answer without full marks, whether or not its cause is known."""
    absent: Sequence[ItemEntry] = ()
    """The items that no model has a score for, which are not among `entries`."""
    runs: Mapping[str, Sequence[Run]] = field(default_factory=dict)
    """The runs of each of `models`."""

    @cached_property
    def means(self) -> Floats:
        """Each item's mean score over the models."""
        means: Floats = np.nanmean(self.scores, axis=0)
        return means

    @cached_property
    def categories(self) -> dict[str, Integers]:
        """The indices of each category's items."""
        members = defaultdict(list)
        for index, entry in enumerate(self.entries):
            if entry.category is not None:
                members[entry.category].append(index)
        return {name: np.array(members[name]) for name in sorted(members)}

    @cached_property
    def units(self) -> Integers:
        """Each item's unit of evidence, as an index. Items of one group and category share one."""
        numbers: dict[object, int] = {}
        keys = ((entry.cluster, entry.category) for entry in self.entries)
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys])

    @cached_property
    def unit_scores(self) -> Floats:
        """Each model's mean score on each unit, or NaN."""
        sums = np.array([np.bincount(self.units, np.nan_to_num(row)) for row in self.scores])
        counts = np.array([np.bincount(self.units, ~np.isnan(row)) for row in self.scores])
        means: Floats = sums / np.where(counts > 0, counts, np.nan)
        return means

    @cached_property
    def unit_categories(self) -> Integers:
        """Each unit's position in `categories`. Units without a category come after the last."""
        places = np.full(self.units.max() + 1, len(self.categories))
        for place, members in enumerate(self.categories.values()):
            places[self.units[members]] = place
        return places

    def estimate(
        self, scores: Floats, indices: Integers | None = None, level: float = 0.95
    ) -> tuple[float, Interval]:
        """Returns the mean and interval of per-item scores, computed as a run's score is.

        `indices` limits it to those items. Items whose score is NaN are left out.
        """
        indices = np.arange(len(scores)) if indices is None else indices
        indices = indices[~np.isnan(scores[indices])]
        entries = [self.entries[index] for index in indices]
        weights, clusters = [e.weight for e in entries], [e.cluster for e in entries]
        return estimate_score(scores[indices], weights, clusters, level, graded=self.graded)

    def ids(self, indices: Integers) -> tuple[str, ...]:
        return tuple(self.entries[index].id for index in indices)


def read_tables(source: Reader, runs: Sequence[Run]) -> Iterator[AnalysisTable]:
    """Yields a table for each benchmark version among `runs`."""
    versions = defaultdict(list)
    for run in runs:
        versions[run.benchmark, run.benchmark_version].append(run)
    repeated = Counter(name for name, _ in versions)
    for (name, version), own in versions.items():
        label = name if repeated[name] == 1 else f"{name}@{short(version)}"
        yield _read_table(source, label, own, read_entries(source, name, version))


def _read_table(
    source: Reader, label: str, runs: Sequence[Run], entries: list[ItemEntry]
) -> AnalysisTable:
    repeated = Counter(name for name, _ in {(run.model, run.model_version) for run in runs})
    by_model = defaultdict(list)
    unscored: Counter[str] = Counter()
    causes = defaultdict(list)
    answers, failures = [], []
    for run in runs:
        model = run.model if repeated[run.model] == 1 else f"{run.model}@{short(run.model_version)}"
        unscored[model] += run.errors + run.pending
        if run.scored:
            by_model[model].append(run)
        for result in read_results(source, run.run):
            if result.score is not None:
                answers.append(result.score)
                if result.score < 1:
                    failures.append((model, result.item))
            if result.effective_failure_mode:
                causes[result.effective_failure_mode].append((model, result.item))
    matrix = ScoreMatrix(source)
    index = matrix.index(runs[0])
    means = [matrix.dense(own, index).pooled_means() for own in by_model.values()]
    scores = np.reshape(means, (-1, len(index.items)))[:, [index.positions[e.id] for e in entries]]
    is_absent = np.isnan(scores).all(axis=0)
    seen, absent = np.flatnonzero(~is_absent), [entries[n] for n in np.flatnonzero(is_absent)]
    entries = [entries[column] for column in seen]
    return AnalysisTable(
        benchmark=label,
        models=list(by_model),
        entries=entries,
        scores=scores[:, seen],
        unscored=dict(+unscored),
        causes=dict(causes),
        questions={id_: item.question for id_, item in read_items(source, entries).items()},
        graded=graded_share(answers, np.ones(len(answers))) if answers else 0.0,
        failures=failures,
        absent=absent,
        runs=dict(by_model),
    )
