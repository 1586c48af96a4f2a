"""The items whose reference is probably wrong."""

from collections import Counter, defaultdict
from statistics import mode

import numpy as np

from benchledger.domain.audits import ItemSummary, Suspicion
from benchledger.quality.item_analysis import FEWEST_MODELS, ItemAnalysis, analyse_items
from benchledger.scoring.answers import bare
from benchledger.stats.linking import Integers
from benchledger.stats.means import Floats
from benchledger.storage.results import read_wrong_answers
from benchledger.storage.store import Reader

_EXPLAINED = 10
_LONGEST_ANSWER = 200
"""Longer answers differ in their wording even where they agree."""


def summarise_items(
    source: Reader, benchmark: str, version: str
) -> tuple[ItemSummary, tuple[str, ...]]:
    """What an audit keeps of item analysis, and the ids of the suspects."""
    analysis = analyse_items(source, benchmark, version)
    if analysis.summary.skipped:
        return analysis.summary, ()
    found, from_answers = find_suspects(source, analysis)
    basis = "answers" if from_answers else "scores"
    update = {"suspects_from": basis, "suspicions": tuple(found[:_EXPLAINED])}
    return analysis.summary.model_copy(update=update), tuple(each.item for each in found)


def find_suspects(source: Reader, analysis: ItemAnalysis) -> tuple[list[Suspicion], bool]:
    """Those more likely wrong than right, the likeliest first, and whether answers were used."""
    from benchledger.stats.dawid_skene import chances_from_answers, chances_from_scores

    scores, items = analysis.scores, analysis.items
    abilities = np.array([model.ability for model in analysis.models])
    categories = np.unique([item.category or "" for item in items], return_inverse=True)[1]
    answers = _wrong_answers(source, analysis)
    from_answers = bool(2 * (answers >= 0).sum() > (scores < 0.5).sum())
    if from_answers:
        chances = chances_from_answers(scores, abilities, categories, answers)
    else:
        chances = chances_from_scores(scores, abilities, categories)
    found = [
        Suspicion(
            item=item.id, chance=chance, reason=_reason(scores[:, n], answers[:, n], abilities)
        )
        for n, (item, chance) in enumerate(zip(items, chances.tolist(), strict=True))
        if chance > 0.5 and item.models >= FEWEST_MODELS
    ]
    return sorted(found, key=lambda each: (-round(each.chance, 12), each.item)), from_answers


def _wrong_answers(source: Reader, analysis: ItemAnalysis) -> Integers:
    """Models by items: a number for the model's most frequent wrong answer, or -1."""
    places = {item.id: n for n, item in enumerate(analysis.items)}
    numbers: dict[str, int] = {}
    answers = np.full(analysis.scores.shape, -1)
    for row, model in zip(answers, analysis.models, strict=True):
        given = defaultdict(list)
        for item, text in read_wrong_answers(source, model.run.run, _LONGEST_ANSWER):
            if answer := bare(text):
                given[item].append(numbers.setdefault(answer, len(numbers)))
        for item, repeats in given.items():
            row[places[item]] = mode(repeats)
    return np.where(analysis.scores < 0.5, answers, -1)


def _reason(scores: Floats, answers: Integers, abilities: Floats) -> str:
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
