"""Simulates how often `analyze` finds a pattern that is not there, and one that is.

With --claims, it simulates an analyst who claims the largest gaps that it sees.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from benchledger.analysis.claims import TypedClaim, verify
from benchledger.analysis.findings import (
    ALPHA,
    biases,
    category_scores,
    find_facts,
    find_runs,
)
from benchledger.analysis.report import Claim, Fact
from benchledger.analysis.tables import AnalysisTable, read_tables
from benchledger.config.project import Project
from benchledger.domain.items import ItemEntry

KINDS = ("uneven", "bias", "failed_together", "wording")
_WORDS = [a + b for a in "bcdfghjklm" for b in ("an", "en", "in", "on", "un", "ar", "or", "ur")]
_CLUSTER = 0.1
"""The share of items with the planted word, and the share that two models are made to fail."""


@dataclass(frozen=True)
class World:
    """Scores follow a logistic model. Effects are in log-odds."""

    models: int = 6
    items: int = 300
    categories: int = 5
    ease: float = 0.0
    group: int = 1
    repeats: int = 1
    missing: float = 0.0
    discrimination_spread: float = 0.0
    category_spread: float = 0.0
    ability_spread: float = 0.8
    planted: str | None = None
    effect: float = 1.5


def simulated(world: World, random: np.random.Generator) -> AnalysisTable:
    """Whatever is planted concerns category c0, the first models, or the word "except"."""
    groups = np.arange(world.items) // world.group
    count = groups[-1] + 1
    categories = groups % world.categories
    marked = (random.random(count) < _CLUSTER)[groups]
    difficulty = random.normal(-world.ease, 1.2, count)[groups]
    difficulty += random.normal(0, world.category_spread, world.categories)[categories]
    slopes = random.lognormal(0, world.discrimination_spread, count)[groups]
    odds = slopes * (random.normal(0, world.ability_spread, (world.models, 1)) - difficulty)
    if world.group > 1:  # A model knows a template, or doesn't.
        odds += random.normal(0, 1, (world.models, count))[:, groups]
    match world.planted:
        case "uneven":
            odds[:, categories == 0] -= world.effect
        case "bias":
            odds[0, categories == 0] -= world.effect
        case "weak_model":
            odds[0] -= world.effect
        case "wording":
            odds[:, marked] -= world.effect
        case "failed_together":
            odds[:2, marked], odds[2:, marked] = -3, 3
    scores = random.binomial(world.repeats, 1 / (1 + np.exp(-odds))) / world.repeats
    scores[1:][random.random(scores[1:].shape) < world.missing] = np.nan
    texts = [" ".join(words) for words in random.choice(_WORDS, (count, 12))]
    entries = [
        ItemEntry(id=f"i{n}", hash=str(n), category=f"c{categories[n]}", group=f"g{groups[n]}")
        for n in range(world.items)
    ]
    questions = {f"i{n}": texts[g] + " except" * int(marked[n]) for n, g in enumerate(groups)}
    models = [f"m{n}" for n in range(world.models)]
    return AnalysisTable("simulated", models, entries, scores, {}, {}, questions)


def rates(world: World, trials: int, seed: int = 0) -> dict[str, float]:
    """By kind, the share of reports with such a finding. Under "planted", with the planted one."""
    random, reports = np.random.default_rng(seed), Counter[str]()
    for _ in range(trials):
        facts = list(find_facts(simulated(world, random)))
        reports.update({fact.kind for fact in facts})
        reports["planted"] += any(f.kind == world.planted and _is_planted(f) for f in facts)
    return {kind: reports[kind] / trials for kind in (*KINDS, "planted")}


def _is_planted(fact: Fact) -> bool:
    return {
        "uneven": (fact.categories, fact.direction) == (("c0",), "lower"),
        "bias": (fact.models, fact.categories, fact.direction) == (("m0",), ("c0",), "lower"),
        "failed_together": fact.models == ("m0", "m1"),
        "wording": "`except`" in fact.text,
    }[fact.kind]


NOTHING_THERE = {
    "6 models, 300 items, 5 categories": World(),
    "2 models, 60 items": World(models=2, items=60),
    "30 models, 1,000 items, 20 categories": World(models=30, items=1000, categories=20),
    "Scores near 90%": World(ease=2.7),
    "Groups of 5 related items": World(group=5),
    "5 repeats, 10% of scores missing": World(repeats=5, missing=0.1),
    "Items differ in discrimination": World(discrimination_spread=0.4),
    "The same, with 3,000 items": World(items=3000, discrimination_spread=0.4),
    "Categories differ in difficulty": World(category_spread=1),
}


def print_simulations(trials: int) -> None:
    print(f"| Reports with a finding | {' | '.join(KINDS)} |\n|---|{'---:|' * len(KINDS)}")
    for name, world in NOTHING_THERE.items():
        found = rates(world, trials)
        print(f"| {name} | {' | '.join(f'{found[kind]:.1%}' for kind in KINDS)} |", flush=True)
    for items in (100, 300, 1000):
        power = (rates(World(items=items, planted=kind), trials // 5)["planted"] for kind in KINDS)
        print(f"| Planted, {items:,} items | {' | '.join(f'{each:.0%}' for each in power)} |")


PICKS = ("pair", "pair in a category", "category", "a model's category")


def largest_gaps(table: AnalysisTable) -> Iterator[TypedClaim]:
    """For each of `PICKS`, the claim of the largest gap that the scores show."""
    names, models = list(table.categories), table.models

    def better(scores: np.ndarray, category: str | None = None) -> TypedClaim:
        worst, *_, best = (models[row] for row in np.argsort(scores))
        return TypedClaim(kind="better", model=best, other_model=worst, category=category)

    def differs(gaps: np.ndarray, model: str | None = None) -> TypedClaim:
        place = np.abs(gaps).argmax()
        kind = "stronger" if gaps[place] > 0 else "weaker"
        return TypedClaim(kind=kind, model=model, category=names[place])

    overall = np.nanmean(table.scores, axis=1)
    cells = np.array([np.nanmean(table.scores[:, m], axis=1) for m in table.categories.values()])
    widest, gaps = np.ptp(cells, axis=1).argmax(), cells - overall
    row = np.abs(gaps).max(axis=0).argmax()
    yield better(overall)
    yield better(cells[widest], names[widest])
    yield differs(gaps.mean(axis=1))
    yield differs(gaps[:, row], models[row])


def kept_rates(tables: Iterator[AnalysisTable]) -> list[float]:
    """How often each of `PICKS` is kept, and then how often any of them is."""
    kept = [
        [isinstance(verify(c, [table]), Claim) for c in largest_gaps(table)] for table in tables
    ]
    return [*np.mean(kept, axis=0), np.any(kept, axis=1).mean()]


def worlds(world: World, trials: int) -> Iterator[AnalysisTable]:
    random = np.random.default_rng(0)
    return (simulated(world, random) for _ in range(trials))


EQUAL = World(ability_spread=0)
NO_DIFFERENCE = {
    "6 equal models, 300 items, 5 categories": EQUAL,
    "2 models, 60 items": replace(EQUAL, models=2, items=60),
    "30 models, 1,000 items, 20 categories": replace(EQUAL, models=30, items=1000, categories=20),
    "Scores near 90%": replace(EQUAL, ease=2.7),
    "Groups of 5 related items": replace(EQUAL, group=5),
    "5 repeats": replace(EQUAL, repeats=5),
}


def _print_rates(name: str, found: list[float]) -> None:
    print(f"| {name} | {' | '.join(f'{each:.1%}' for each in found)} |", flush=True)


def print_claims(trials: int) -> None:
    print(f"| Largest gap kept | {' | '.join(PICKS)} | any |\n|---|{'---:|' * (len(PICKS) + 1)}")
    for name, world in NO_DIFFERENCE.items():
        _print_rates(name, kept_rates(worlds(world, trials)))
    for items in (100, 300, 1000):
        weak = replace(EQUAL, items=items, planted="weak_model", effect=0.55)
        _print_rates(
            f"One model is 10 points worse, {items:,} items", kept_rates(worlds(weak, 100))
        )


def print_shuffled_claims(benchmark: str, trials: int) -> None:
    """Six real models, with each item's scores dealt to them anew and the categories shuffled."""
    with Project.find().open(create=False) as store:
        [table] = read_tables(store, find_runs(store, benchmark))
    random = np.random.default_rng(0)

    def shuffled() -> AnalysisTable:
        scores = random.permuted(random.permutation(table.scores)[:6], axis=0)
        entries = [table.entries[n] for n in random.permutation(len(table.entries))]
        models = table.models[:6]
        return replace(table, models=models, scores=scores, entries=entries, unscored={})

    _print_rates(f"{benchmark}, shuffled", kept_rates(shuffled() for _ in range(trials)))


def print_shuffled(benchmark: str, trials: int) -> None:
    """Real scores under shuffled categories, where every finding about a category is false."""
    with Project.find().open(create=False) as store:
        [table] = read_tables(store, find_runs(store, benchmark))
    random, uneven, biased = np.random.default_rng(0), 0, 0
    for _ in range(trials):
        entries = [table.entries[n] for n in random.permutation(len(table.entries))]
        shuffled = replace(table, entries=entries)
        uneven += any(fact.kind == "uneven" for fact in category_scores(shuffled, ALPHA))
        biased += any(biases(shuffled, ALPHA))
    print(f"| {benchmark}, shuffled | {uneven / trials:.1%} | {biased / trials:.1%} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument(
        "--shuffle", nargs="+", default=[], metavar="BENCHMARK", help="of the ledger"
    )
    parser.add_argument("--claims", action="store_true", help="of an analyst, in place of facts")
    given = parser.parse_args()
    for name in given.shuffle:
        (print_shuffled_claims if given.claims else print_shuffled)(name, given.trials)
    if not given.shuffle:
        (print_claims if given.claims else print_simulations)(given.trials)
