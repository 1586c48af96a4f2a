"""Measures how each item behaves over the models that ran it.

Repeats are averaged, partial credit counts as a fraction, and a missing score is left out. Item
weights play no part. Difficulty and discrimination come from a two-parameter logistic model, whose
prior holds discrimination near 1, so with few models it is stable but says little.
"""

from collections import defaultdict
from collections.abc import Sequence
from shlex import quote
from typing import NamedTuple

import numpy as np

from benchledger.domain.audits import NO_SCORE, ItemSummary
from benchledger.domain.runs import Run, is_usable, latest_by_model_version
from benchledger.quality.context import runs_on
from benchledger.queries.score_matrix import FULL_MARKS, ItemIndex, ScoreMatrix
from benchledger.stats.item_response import fit_item_response, reliability
from benchledger.stats.means import Floats
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries

FEWEST_MODELS = 3
_RUNS_AS_REPEATS = 5


class ItemStatistics(NamedTuple):
    id: str
    category: str | None
    models: int
    """How many models have a score for the item."""
    score: float | None
    """The mean of those models' scores."""
    difficulty: float | None
    """The log-odds that a model of average ability fails it."""
    discrimination: float | None
    """1 is typical. Near 0 it tells nothing, and below 0 weaker models do better."""
    flakiness: float | None
    """Of the models that answered it twice or more, the share that both passed and failed."""


class Ability(NamedTuple):
    run: Run
    ability: float | None
    """In log-odds, around a mean of 0."""


class ItemAnalysis(NamedTuple):
    summary: ItemSummary
    items: list[ItemStatistics]
    """In the order of the dataset."""
    models: list[Ability]
    """The latest complete run of each model version."""
    scores: Floats
    """Models by items: the mean of the repeats, or NaN."""


def analyse_items(source: Reader, benchmark: str, version: str) -> ItemAnalysis:
    """Compute each item's statistics and each model's ability. `version` is the whole hash.

    With too few models, the summary says so and the fitted values are None.
    """
    every = runs_on(source, benchmark, version)
    if not (runs := list(filter(is_usable, every))):
        has_no_score = any(run.is_unscored for run in every)
        why = NO_SCORE if has_no_score else _explain_too_few_models(benchmark, 0)
        return ItemAnalysis(ItemSummary(skipped=why), [], [], np.empty((0, 0)))
    latest, entries = latest_by_model_version(runs), read_entries(source, benchmark, version)
    matrix = ScoreMatrix(source)
    index = matrix.index(runs[0])
    places = [index.positions[entry.id] for entry in entries]
    distinct = matrix.dense(latest, index).means
    flakiness = _share_with_mixed_results(matrix, runs, index)[places]
    ids, scores = np.array([entry.id for entry in entries], dtype=object), distinct[:, places]
    counts = (~np.isnan(scores)).sum(axis=0)
    means = _share(np.nansum(scores, axis=0), counts)
    flaky = None if np.isnan(flakiness).all() else tuple(ids[flakiness >= 0.5])
    abilities, fitted = np.full(len(latest), np.nan), np.full((2, len(ids)), np.nan)
    if len(latest) < FEWEST_MODELS:
        skipped = _explain_too_few_models(benchmark, len(latest))
        summary = ItemSummary(models=len(latest), skipped=skipped, flaky=flaky)
    else:
        abilities, *parameters = fit_item_response(distinct)
        fitted = np.where(counts > 0, np.array(parameters)[:, places], np.nan)
        alpha, interval = reliability(distinct) or (None, None)
        summary = ItemSummary(
            models=len(latest),
            reliability=alpha,
            reliability_interval=interval,
            flaky=flaky,
            dead=tuple(ids[(counts >= FEWEST_MODELS) & (means == 0)]),
            saturated=tuple(ids[(counts >= FEWEST_MODELS) & (means > FULL_MARKS)]),
        )
    figures = map(_nan_to_none, (means, *fitted, flakiness))
    rows = map(
        ItemStatistics, ids, (entry.category for entry in entries), counts.tolist(), *figures
    )
    return ItemAnalysis(
        summary, list(rows), list(map(Ability, latest, _nan_to_none(abilities))), scores
    )


def _share_with_mixed_results(matrix: ScoreMatrix, runs: Sequence[Run], index: ItemIndex) -> Floats:
    """For each item, the share of the models with repeats that both passed and failed it.

    A model version's last few runs count as further repeats, without their reused answers.
    """
    by_model = defaultdict(list)
    for run in runs:
        by_model[run.model_version].append(run)
    repeated, mixed = np.zeros((2, len(index.items)))
    for own in by_model.values():
        recent = matrix.dense(own[-_RUNS_AS_REPEATS:], index, fresh=True)
        repeats, passes = recent.repeats.sum(axis=0), recent.passes.sum(axis=0)
        repeated += repeats > 1
        mixed += (passes > 0) & (passes < repeats)
    return _share(mixed, repeated)


def _share(parts: Floats, wholes: Floats) -> Floats:
    return parts / np.where(wholes > 0, wholes, np.nan)


def _nan_to_none(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]


def _explain_too_few_models(benchmark: str, models: int) -> str:
    return (
        f"It takes complete runs of {FEWEST_MODELS} model versions, and this version has {models}. "
        f"Import results, or run more: benchledger run {quote(benchmark)} --model MODEL"
    )
