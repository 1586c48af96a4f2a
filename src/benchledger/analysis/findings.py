"""Finds numbered facts about runs, without a model.

Four kinds of fact are statistical tests: `uneven`, `bias`, `failed_together` and `wording`. Each is
Bonferroni-corrected for all that it looks at, and items of one group count as one observation.
docs/measurements.md gives their simulated error rates and power.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import get_args

import numpy as np

from benchledger.analysis.proposals import propose
from benchledger.analysis.report import (
    MOST_SHOWN,
    Analysis,
    Fact,
    Figure,
    Kind,
    Proposal,
    format_names,
    quote_name,
)
from benchledger.analysis.tables import FAILING, AnalysisTable, read_tables
from benchledger.domain.audits import Purpose
from benchledger.domain.errors import InputError
from benchledger.domain.runs import Run, latest_by_model_name, without_partial
from benchledger.domain.thresholds import Limits, thresholds
from benchledger.domain.values import Interval
from benchledger.quality.checks.items import tokens
from benchledger.stats.contrasts import category_biases, contrasts, shared_failures
from benchledger.storage.runs import find_run, list_runs
from benchledger.storage.store import Reader
from benchledger.storage.versions import list_versions

_UNEVEN = 0.10
_BIASED = 0.03
"""The smallest gaps in score that are reported as `uneven` and as `bias`.

Smaller gaps can be real, but are not worth a round of writing.
"""

_FEWEST_WITH_A_PHRASE = 5
_WORDS_READ = 400
_LEAST_EXCESS = 1.5
"""A pattern of failures is reported only if it is this many times as common as expected.

No benchmark follows the Rasch model exactly, and a large one shows every small departure.
"""

ALPHA = 0.05
"""The chance of any false finding of one kind on one benchmark."""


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
            text=f"{quote_name(model)} scores {score} (interval {low} to {high}).",
            figures=(score, low, high),
            models=(model,),
        )


def unscored(table: AnalysisTable) -> Iterator[Fact]:
    """Yields a fact for each model that has answers without a score."""
    for model, count in sorted(table.unscored.items(), key=lambda each: -each[1]):
        figure = Figure(value=count, unit="answers", model=model)
        yield Fact(
            kind="unscored",
            benchmark=table.benchmark,
            text=f"{quote_name(model)} has no score for {figure} of its answers. "
            "They are left out.",
            figures=(figure,),
            models=(model,),
        )


def category_scores(table: AnalysisTable, alpha: float) -> Iterator[Fact]:
    """Yields a fact for each category, the hardest first.

    A category is `uneven` if it is at least `_UNEVEN` from the overall mean, and its interval,
    widened for the number of categories, excludes that mean.
    """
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
            text=f"{quote_name(name)} has {size} item{'s' * (size.value > 1)} and a mean score of "
            f"{score} (interval {low} to {high}){verdict}.",
            figures=(score, low, high, size, overall),
            categories=(name,),
            direction=("higher" if gap > 0 else "lower") if uneven else None,
        )


def biases(table: AnalysisTable, alpha: float) -> Iterator[Fact]:
    """Yields a fact for each category in which a model does better or worse than expected.

    A stratified permutation test compares items that equally many models solved. A bias is
    relative: with few models, a lean against one shows as a lean for the others.
    """
    if len(table.models) < 2 or len(table.categories) < 2:
        return
    # The mean of a large group varies less than one item, so like is compared with like.
    sizes = np.log2(np.bincount(table.units)).astype(int)
    found = category_biases(table.unit_scores, table.unit_categories, sizes)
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
        expected_score = min(1, max(0, measured - contrast.excess))
        expected = Figure(value=expected_score, model=model, category=name, role="expected")
        yield Fact(
            kind="bias",
            benchmark=table.benchmark,
            text=f"{quote_name(name)} {'favours' if favoured else 'works against'} "
            f"{quote_name(model)}: it scores {score} there, "
            f"where its strength suggests {expected}.",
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


def failure_modes(table: AnalysisTable) -> Iterator[Fact]:
    """Yields a fact for each recorded cause of failure, the commonest first."""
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
            text=f"{quote_name(mode)} accounts for {share} of the failures ({count} in all), "
            f"{most} of them by {quote_name(model)}. Items: {format_names(items)}.{where}",
            figures=(count, share, most, *figures),
            models=(model,),
            categories=category,
            items=items,
        )


def failed_together(table: AnalysisTable, alpha: float) -> Iterator[Fact]:
    """Yields a fact for each set of items that the same models fail more often than expected.

    The expectation comes from a Rasch model, and only items that every model has a score for count.
    """
    complete = np.flatnonzero(~np.isnan(table.unit_scores).any(axis=0))
    failed = (table.unit_scores[:, complete] < FAILING).astype(float)
    for units, expected in shared_failures(failed, alpha):
        if len(units) < _LEAST_EXCESS * expected:
            continue
        who = failed[:, units[0]] > 0
        members = np.isin(table.units, complete[units]) & ((table.scores.T < FAILING) == who).all(1)
        if not (items := table.ids(np.flatnonzero(members))):
            continue
        failing = bool(who.sum() <= len(who) / 2)
        models = tuple(m for m, fails in zip(table.models, who, strict=True) if fails == failing)
        count = Figure(value=len(items), unit="items")
        where, category, figures = _concentration(table, items)
        yield Fact(
            kind="failed_together",
            benchmark=table.benchmark,
            text=f"{count} items are {'failed' if failing else 'solved'} only by "
            f"{format_names(models)}, more than the models' strengths explain: "
            f"{format_names(items)}.{where}",
            figures=(count, *figures),
            models=models,
            categories=category,
            items=items,
        )


def wording(table: AnalysisTable, alpha: float) -> Iterator[Fact]:
    """Yields a fact for each word or word pair whose items score below their categories.

    The test is a permutation test, stratified by category. A phrase is skipped if most of its items
    belong to one that is already reported.
    """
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
    reported: list[set[int]] = []
    for contrast, phrase in sorted(lower, key=lambda each: each[0].p_value):
        own = set(holders[phrase])
        if len(reported) == MOST_SHOWN or any(
            2 * len(own & other) > len(own) for other in reported
        ):
            continue
        reported.append(own)
        members = np.array(holders[phrase])
        count = Figure(value=len(members), unit="items")
        score = Figure(value=table.estimate(table.means, members)[0])
        expected = Figure(value=min(1, score.value - contrast.excess), role="expected")
        yield Fact(
            kind="wording",
            benchmark=table.benchmark,
            text=f"The {count} items that say {quote_name(phrase)} score {score}, where their "
            f"categories suggest {expected}: {format_names(table.ids(members))}.",
            figures=(count, score, expected),
            items=table.ids(members),
            direction="lower",
            adjusted_p_value=contrast.p_value * len(units),
        )


def extremes(table: AnalysisTable) -> Iterator[Fact]:
    """Yields a fact on the items that every answer gets right, and one on those that all fail."""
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
                text=f"{statement} on {count} of the items ({share}): "
                f"{format_names(items)}.{where}",
                figures=(count, share, *figures),
                categories=category,
                items=items,
            )


def _concentration(
    table: AnalysisTable, items: Iterable[str]
) -> tuple[str, tuple[str, ...], list[Figure]]:
    """Returns a sentence on the category that holds most of `items`, its name and its figure."""
    chosen = set(items)
    counts = Counter(e.category for e in table.entries if e.category and e.id in chosen)
    if len(table.categories) < 2 or max(counts.values(), default=0) < 2:
        return "", (), []
    [(name, count)] = counts.most_common(1)
    figure = Figure(value=count, unit="items", category=name)
    return f" {quote_name(name)} has the most, {figure}.", (name,), [figure]


def analyze(
    source: Reader,
    runs: Sequence[Run],
    target: Interval = (0.4, 0.6),
    own_targets: Mapping[str, Interval] | None = None,
) -> Analysis:
    """Finds the facts and proposals for `runs`, taking each benchmark version on its own.

    `target` is where the best model should score, unless `own_targets` names the benchmark.
    """
    runs = list({run.run: run for run in runs}.values())
    if names := [f"{run.benchmark}:{run.model}" for run in runs if run.is_unscored]:
        raise InputError(
            f"{names[0]} has no score to analyze, since its scorer is none. To have a judge "
            "choose between two runs: benchledger compare BASELINE CANDIDATE --judge MODEL"
        )
    if not any(run.scored for run in runs):
        raise InputError("None of these runs has a score. See why with `benchledger show RUN`.")
    facts: list[Fact] = []
    proposals: list[Proposal] = []
    for table in read_tables(source, runs):
        found = sorted(find_facts(table), key=lambda fact: get_args(Kind).index(fact.kind))
        own = [f.model_copy(update={"id": f"F{n}"}) for n, f in enumerate(found, len(facts) + 1)]
        facts += own
        proposals += propose(own, (own_targets or {}).get(table.benchmark.split("@")[0], target))
    return Analysis(runs=tuple(r.run for r in runs), facts=tuple(facts), proposals=tuple(proposals))


def difficulty_target(limits: Mapping[str, Limits], purpose: Purpose) -> Interval:
    """Returns the score range that `audit` asks of the best model, given a user's `limits`."""
    every = thresholds(limits, judged=False, purpose=purpose)
    own = [each for each in every if each.measure == "difficulty"]
    lows = [each.at_least for each in own if each.at_least is not None]
    highs = [each.at_most for each in own if each.at_most is not None]
    return max(lows, default=0), min(highs, default=1)


def find_runs(source: Reader, reference: str) -> list[Run]:
    """Returns the runs that `reference` names, which is a run or a benchmark.

    A benchmark stands for each model's latest complete run, trials aside, on its newest version
    that has one.
    """
    if not list_versions(source, reference):
        return [find_run(source, reference)]
    runs = [r for r in list_runs(source, reference) if r.status == "complete" and not r.trial]
    if not runs:
        raise InputError(f"{reference} has no complete run. Name a run from `benchledger runs`.")
    used = {run.benchmark_version for run in without_partial(runs)}
    version = [v.version for v in list_versions(source, reference) if v.version in used][-1]
    return latest_by_model_name(run for run in runs if run.benchmark_version == version)


def find_facts(table: AnalysisTable) -> Iterator[Fact]:
    yield from unscored(table)
    if table.models:
        yield from overview(table)
        yield from model_scores(table)
        yield from category_scores(table, ALPHA)
        yield from biases(table, ALPHA)
        yield from failure_modes(table)
        yield from failed_together(table, ALPHA)
        yield from wording(table, ALPHA)
        yield from extremes(table)
