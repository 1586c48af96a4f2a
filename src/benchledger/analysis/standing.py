"""Facts about scores: of models, of categories, and of a model within a category."""

from collections.abc import Iterator

import numpy as np

from benchledger.analysis.facts import Fact, Figure, quoted
from benchledger.analysis.table import AnalysisTable
from benchledger.domain.values import Interval
from benchledger.stats.contrasts import leanings

_UNEVEN = 0.10
_BIASED = 0.03
"""Smaller gaps can be real, and are not worth a round of writing."""


def overview(table: AnalysisTable) -> Iterator[Fact]:
    models = Figure(value=len(table.models), unit="models")
    items = Figure(value=len(table.entries), unit="items")
    categories = Figure(value=len(table.categories), unit="categories")
    mean, interval = table.estimate(table.means)
    score, low, high = _with_bounds(mean, interval)
    yield Fact(
        kind="overview",
        benchmark=table.benchmark,
        text=f"Models: {models}. Scored items: {items}. Categories: {categories}. "
        f"The mean score is {score} (interval {low} to {high}).",
        figures=(score, low, high, models, items, categories),
    )


def model_scores(table: AnalysisTable) -> Iterator[Fact]:
    estimates = dict(zip(table.models, map(table.estimate, table.scores), strict=True))
    for model in sorted(estimates, key=lambda name: -estimates[name][0]):
        score, low, high = _with_bounds(*estimates[model], model=model)
        yield Fact(
            kind="score",
            benchmark=table.benchmark,
            text=f"{quoted(model)} scores {score} (interval {low} to {high}).",
            figures=(score, low, high),
            models=(model,),
        )


def unscored(table: AnalysisTable) -> Iterator[Fact]:
    for model, count in sorted(table.unscored.items(), key=lambda each: -each[1]):
        figure = Figure(value=count, unit="answers", model=model)
        yield Fact(
            kind="unscored",
            benchmark=table.benchmark,
            text=f"{quoted(model)} has no score for {figure} of its answers. They are left out.",
            figures=(figure,),
            models=(model,),
        )


def category_scores(table: AnalysisTable, alpha: float) -> Iterator[Fact]:
    """Hardest first. One is uneven if an interval, widened for their number, misses the mean."""
    overall = Figure(value=table.estimate(table.means)[0])
    estimates = {name: table.estimate(table.means, m) for name, m in table.categories.items()}
    for name in sorted(estimates, key=lambda each: estimates[each][0]):
        members = table.categories[name]
        score, low, high = _with_bounds(*estimates[name], category=name)
        size = Figure(value=len(members), unit="items", category=name)
        _, wide = table.estimate(table.means, members, 1 - alpha / len(estimates))
        gap = score.value - overall.value
        uneven = abs(gap) >= _UNEVEN and not wide[0] <= overall.value <= wide[1]
        verdict = f", {'easier' if gap > 0 else 'harder'} than the overall {overall}" * uneven
        yield Fact(
            kind="uneven" if uneven else "category",
            benchmark=table.benchmark,
            text=f"{quoted(name)} has {size} item{'s' * (size.value > 1)} and a mean score of "
            f"{score} (interval {low} to {high}){verdict}.",
            figures=(score, low, high, size, overall),
            categories=(name,),
            direction=("higher" if gap > 0 else "lower") if uneven else None,
        )


def biases(table: AnalysisTable, alpha: float) -> Iterator[Fact]:
    if len(table.models) < 2 or len(table.categories) < 2:
        return
    # The mean of a large group varies less than one item, so like is compared with like.
    sizes = np.log2(np.bincount(table.units)).astype(int)
    found = leanings(table.unit_scores, table.unit_categories, sizes)
    # With two models, a lean for one is the same test as a lean against the other.
    tests = len(table.categories) * (len(table.models) if len(table.models) > 2 else 1)
    pairs = [
        (contrast, row, name)
        for row, own in enumerate(found)
        for name, contrast in zip(table.categories, own, strict=False)
        if contrast.p_value * tests <= alpha and abs(contrast.excess) >= _BIASED
    ]
    for contrast, row, name in sorted(pairs, key=lambda pair: -abs(pair[0].excess)):
        model, favoured = table.models[row], contrast.excess > 0
        measured, _ = table.estimate(table.scores[row], table.categories[name])
        score = Figure(value=measured, model=model, category=name)
        due = min(1, max(0, measured - contrast.excess))
        expected = Figure(value=due, model=model, category=name, role="expected")
        yield Fact(
            kind="bias",
            benchmark=table.benchmark,
            text=f"{quoted(name)} {'favours' if favoured else 'works against'} {quoted(model)}: "
            f"it scores {score} there, where its strength suggests {expected}.",
            figures=(score, expected),
            models=(model,),
            categories=(name,),
            direction="higher" if favoured else "lower",
            adjusted_p_value=contrast.p_value * tests,
        )


def _with_bounds(
    score: float, interval: Interval, model: str | None = None, category: str | None = None
) -> list[Figure]:
    bounds = (Figure(value=end, model=model, category=category, role="bound") for end in interval)
    return [Figure(value=score, model=model, category=category), *bounds]
