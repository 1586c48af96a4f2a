"""Measures how each item behaves over the models that ran it, and finds probable label errors.

Repeats are averaged, partial credit counts as a fraction, and a missing score is left out. Item
weights play no part. Difficulty and discrimination come from a two-parameter logistic model, whose
prior holds discrimination near 1, so with few models it is stable but says little.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from shlex import quote
from statistics import mode
from typing import NamedTuple

import numpy as np

from benchledger.domain.audits import NO_SCORE, ItemSummary, SuspectItem
from benchledger.domain.runs import Run, is_usable, latest_by_model_version
from benchledger.quality.context import runs_on
from benchledger.queries.score_matrix import FULL_MARKS, ItemIndex, ScoreMatrix
from benchledger.scoring.phrases import normalize_answer
from benchledger.stats.item_response import fit_item_response, reliability
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats
from benchledger.storage.results import read_wrong_answers
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries

FEWEST_MODELS = 3
_RUNS_AS_REPEATS = 5

_SUSPECTS_EXPLAINED = 10
_LONGEST_ANSWER = 200
"""Longer answers are not compared, since they differ in wording even where they agree."""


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


def summarise_items(
    source: Reader, benchmark: str, version: str
) -> tuple[ItemSummary, tuple[str, ...]]:
    """Return the summary of item analysis that an audit stores, and the suspect items' ids."""
    analysis = analyse_items(source, benchmark, version)
    if analysis.summary.skipped:
        return analysis.summary, ()
    found, from_answers = find_suspects(source, analysis)
    basis = "answers" if from_answers else "scores"
    update = {"suspects_from": basis, "suspicions": tuple(found[:_SUSPECTS_EXPLAINED])}
    return analysis.summary.model_copy(update=update), tuple(each.item for each in found)


def find_suspects(source: Reader, analysis: ItemAnalysis) -> tuple[list[SuspectItem], bool]:
    """Find the items whose target is more likely wrong than right, the likeliest first.

    Also returns whether the models' wrong answers were used, as they are when most of them are
    stored and short. Otherwise only the scores are. The chances treat models as independent, so
    they run high when models are related.
    """
    from benchledger.stats.dawid_skene import (
        label_error_chances_from_answers,
        label_error_chances_from_scores,
    )

    scores, items = analysis.scores, analysis.items
    abilities = np.array([model.ability for model in analysis.models])
    categories = np.unique([item.category or "" for item in items], return_inverse=True)[1]
    answers = _wrong_answers(source, analysis)
    from_answers = bool(2 * (answers >= 0).sum() > (scores < 0.5).sum())
    if from_answers:
        chances = label_error_chances_from_answers(scores, abilities, categories, answers)
    else:
        chances = label_error_chances_from_scores(scores, abilities, categories)
    found = [
        SuspectItem(
            item=item.id,
            chance=chance,
            reason=_explain_suspicion(scores[:, n], answers[:, n], abilities),
        )
        for n, (item, chance) in enumerate(zip(items, chances.tolist(), strict=True))
        if chance > 0.5 and item.models >= FEWEST_MODELS
    ]
    return sorted(found, key=lambda each: (-round(each.chance, 12), each.item)), from_answers


def _wrong_answers(source: Reader, analysis: ItemAnalysis) -> Integers:
    """Return a matrix of models by items: a code for the most frequent wrong answer, or -1."""
    places = {item.id: n for n, item in enumerate(analysis.items)}
    numbers: dict[str, int] = {}
    answers = np.full(analysis.scores.shape, -1)
    for row, model in zip(answers, analysis.models, strict=True):
        given = defaultdict(list)
        for item, text in read_wrong_answers(source, model.run.run, _LONGEST_ANSWER):
            if answer := normalize_answer(text):
                given[item].append(numbers.setdefault(answer, len(numbers)))
        for item, repeats in given.items():
            row[places[item]] = mode(repeats)
    return np.where(analysis.scores < 0.5, answers, -1)


def _explain_suspicion(scores: Floats, answers: Integers, abilities: Floats) -> str:
    ranked = [n for n in np.argsort(-abilities) if not np.isnan(scores[n])]
    right = scores[ranked] >= 0.5
    agreeing = max(Counter(answers[answers >= 0].tolist()).values(), default=0)
    if agreeing > 1:
        return f"{agreeing} of {len(ranked)} models give the same other answer; {right.sum()} score"
    if not right.any():
        return f"all {len(ranked)} models fail, more than its category explains"
    strong, weak = np.array_split(right, 2)
    return (
        f"{strong.sum()} of the {len(strong)} stronger models score, "
        f"and {weak.sum()} of the {len(weak)} weaker"
    )
