"""Facts about sets of items: what failures have in common, and items that tell no models apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from benchledger.analysis.facts import MOST_SHOWN, Fact, Figure, Kind, named, quoted
from benchledger.analysis.table import AnalysisTable
from benchledger.quality.checks.items import tokens
from benchledger.stats.contrasts import contrasts, shared_failures

_FEWEST_WITH_A_PHRASE = 5
_WORDS_READ = 400
_LEAST_EXCESS = 1.5
"""No benchmark follows the Rasch model exactly, and a large one shows every small departure."""


def failure_modes(table: AnalysisTable) -> Iterator[Fact]:
    whole = sum(map(len, table.causes.values()))
    for mode, answers in sorted(table.causes.items(), key=lambda each: -len(each[1])):
        count, share = (
            Figure(value=len(answers), unit="answers"),
            Figure(value=len(answers) / whole),
        )
        items = tuple(item for item, _ in Counter(item for _, item in answers).most_common())
        [(model, own)] = Counter(model for model, _ in answers).most_common(1)
        most = Figure(value=own, unit="answers", model=model)
        where, category, figures = _concentration(table, items)
        yield Fact(
            kind="failure_mode",
            benchmark=table.benchmark,
            text=f"{quoted(mode)} accounts for {share} of the failures ({count} in all), "
            f"{most} of them by {quoted(model)}. Items: {named(items)}.{where}",
            figures=(count, share, most, *figures),
            models=(model,),
            categories=category,
            items=items,
        )


def failed_together(table: AnalysisTable, alpha: float) -> Iterator[Fact]:
    complete = np.flatnonzero(~np.isnan(table.unit_scores).any(axis=0))
    failed = (table.unit_scores[:, complete] < 0.5).astype(float)
    for units, expected in shared_failures(failed, alpha):
        if len(units) < _LEAST_EXCESS * expected:
            continue
        who = failed[:, units[0]] > 0
        members = np.isin(table.units, complete[units]) & ((table.scores.T < 0.5) == who).all(1)
        if not (items := table.ids(np.flatnonzero(members))):
            continue
        failing = bool(who.sum() <= len(who) / 2)
        models = tuple(m for m, fails in zip(table.models, who, strict=True) if fails == failing)
        count = Figure(value=len(items), unit="items")
        where, category, figures = _concentration(table, items)
        yield Fact(
            kind="failed_together",
            benchmark=table.benchmark,
            text=f"{count} items are {'failed' if failing else 'solved'} only by {named(models)}, "
            f"more than the models' strengths explain: {named(items)}.{where}",
            figures=(count, *figures),
            models=models,
            categories=category,
            items=items,
        )


def wording(table: AnalysisTable, alpha: float) -> Iterator[Fact]:
    """Words and pairs of words whose items score lower than the rest of their categories."""
    holders = defaultdict(list)
    for index, entry in enumerate(table.entries):
        words = tokens(table.questions.get(entry.id, ""))[:_WORDS_READ]
        pairs = (f"{a} {b}" for a, b in pairwise(words) if a.isalpha() and b.isalpha())
        for phrase in {*filter(str.isalpha, words), *pairs}:
            holders[phrase].append(index)
    means = np.nanmean(table.unit_scores, axis=0)
    common = (phrase for phrase, held in holders.items() if len(held) >= _FEWEST_WITH_A_PHRASE)
    units = {phrase: np.unique(table.units[holders[phrase]]) for phrase in sorted(common)}
    units = {p: u for p, u in units.items() if _FEWEST_WITH_A_PHRASE <= len(u) < len(means)}
    found = zip(units, contrasts(means, table.unit_categories, units.values()), strict=True)
    lower = [(c, p) for p, c in found if c.excess < 0 and c.p_value * len(units) <= alpha]
    told: list[set[int]] = []
    for contrast, phrase in sorted(lower, key=lambda each: each[0].p_value):
        own = set(holders[phrase])
        if len(told) == MOST_SHOWN or any(2 * len(own & other) > len(own) for other in told):
            continue
        told.append(own)
        members = np.array(holders[phrase])
        count = Figure(value=len(members), unit="items")
        score = Figure(value=table.estimate(table.means, members)[0])
        expected = Figure(value=min(1, score.value - contrast.excess), role="expected")
        yield Fact(
            kind="wording",
            benchmark=table.benchmark,
            text=f"The {count} items that say {quoted(phrase)} score {score}, where their "
            f"categories suggest {expected}: {named(table.ids(members))}.",
            figures=(count, score, expected),
            items=table.ids(members),
            direction="lower",
            adjusted_p_value=contrast.p_value * len(units),
        )


def extremes(table: AnalysisTable) -> Iterator[Fact]:
    enough = (~np.isnan(table.scores)).sum(axis=0) >= min(2, len(table.models))
    kinds: list[tuple[Kind, int, str]] = [
        ("saturated", 1, "Every answer is right"),
        ("impossible", 0, "No answer earns anything"),
    ]
    for kind, value, statement in kinds:
        if items := table.ids(np.flatnonzero(enough & (table.means == value))):
            count = Figure(value=len(items), unit="items")
            share = Figure(value=len(items) / len(table.entries))
            where, category, figures = _concentration(table, items)
            yield Fact(
                kind=kind,
                benchmark=table.benchmark,
                text=f"{statement} on {count} of the items ({share}): {named(items)}.{where}",
                figures=(count, share, *figures),
                categories=category,
                items=items,
            )


def _concentration(
    table: AnalysisTable, items: Iterable[str]
) -> tuple[str, tuple[str, ...], list[Figure]]:
    """A sentence on the category that holds most of `items`, with its name and figure."""
    chosen = set(items)
    counts = Counter(e.category for e in table.entries if e.category and e.id in chosen)
    if len(table.categories) < 2 or max(counts.values(), default=0) < 2:
        return "", (), []
    [(name, count)] = counts.most_common(1)
    figure = Figure(value=count, unit="items", category=name)
    return f" {quoted(name)} has the most, {figure}.", (name,), [figure]
