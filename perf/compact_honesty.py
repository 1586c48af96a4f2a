"""Measures whether `compact` reports what its frozen pick then does for wholly new models.

`few` varies the number of models. `versions` gives each model several versions, in simulation and
in public results, and compares the figures with and without grouping them. `researcher` counts how
often a revised pick displaces the automatic one, what that gains, and the regret: what always using
the better of the two would have gained beyond that.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from numpy.random import Generator, default_rng
from scipy.special import expit

from benchledger.compact.contest import judge_picks
from benchledger.compact.families import ModelFamilies, ModelIdentity
from benchledger.compact.rank_agreement import agreement, interval, pairwise
from benchledger.compact.subset_choice import (
    Limit,
    choose,
    cross_validate,
    random_subsets,
    scores_on,
    train_test_split,
)
from benchledger.compact.subsets import Pool, Subset

ITEMS, NEW_MODELS, LIMIT = 300, 150, Limit(30)

Case = tuple[Pool, Pool]
"""The models that `compact` is given, and new ones."""


def pool_of(scores: np.ndarray, families: np.ndarray | None = None) -> Pool:
    items = scores.shape[1]
    every = np.ones(items, dtype=bool)
    return Pool(scores, every / items, np.zeros(items, dtype=int), every, family_labels=families)


def simulate(random: Generator, models: int, versions: int = 1) -> Case:
    """Draw 2PL results. A version has its model's luck on nine items in ten, and a like skill."""
    total = models + NEW_MODELS
    families = np.r_[np.repeat(np.arange(models), versions), np.arange(models, total)]
    skills = 0.6 * random.normal(size=total)[families] + 0.1 * random.normal(size=len(families))
    slopes, hardness = random.lognormal(0, 0.6, ITEMS), random.normal(size=ITEMS)
    own, shared = random.random((len(families), ITEMS)), random.random((total, ITEMS))[families]
    luck = np.where(random.random(own.shape) < 0.9, shared, own)
    pool = pool_of((luck < expit(slopes * (skills[:, None] - hardness))).astype(float), families)
    return divide(pool, np.arange(models))


def divide(pool: Pool, given: np.ndarray) -> Case:
    is_given = np.isin(pool.families, given)
    return pool.of_models(np.flatnonzero(is_given)), pool.of_models(np.flatnonzero(~is_given))


def on_new(new: Pool, subset: Subset) -> float:
    return pairwise(scores_on(new, subset), new.targets, new.families)


def reported_and_true(pool: Pool, new: Pool, random: Generator) -> list[float]:
    """The agreement and the gain over random, as reported and on new models, and two rates."""
    everyone = np.arange(len(pool.scores))
    method, subset, _ = choose(pool, LIMIT, random)
    folds = cross_validate(pool, LIMIT, method, everyone, everyone, random)
    drawn = [scores_on(pool, each) for each in random_subsets(pool, LIMIT.size, random, 40)]
    ours = [(rows, [scores_on(pool, each)[rows]]) for rows, each in folds]
    said = agreement(ours, pool.targets, pool.families)
    chance = agreement([(everyone, drawn)], pool.targets, pool.families)
    if said is None or chance is None:
        return [np.nan] * 5
    truth = on_new(new, subset)
    gain = truth - np.mean([on_new(new, s) for s in random_subsets(new, LIMIT.size, random, 20)])
    span = interval(said.credits - chance.credits, lowest=-1)
    covered = span[0] <= gain <= span[1] if span else np.nan
    return [said.pairwise, truth, said.pairwise - chance.pairwise, gain, covered]


def print_row(title: str, figures: Iterable[list[float]]) -> None:
    table = pd.DataFrame(figures, dtype=float) * 100
    cells = (f"{m:.1f} ± {e:.1f}" for m, e in zip(table.mean(), table.sem(), strict=True))
    print(f"| {title} | {' | '.join(cells)} |".replace("nan ± nan", ""), flush=True)


HEADER = "| Models | Reported | On new models | Gain reported | Gain on new | Interval covers it |"


def few(given: argparse.Namespace, random: Generator) -> None:
    print(HEADER)
    for models in (4, 5, 6, 7, 8, 10, 12):
        cases = (simulate(random, models) for _ in range(given.trials))
        print_row(str(models), [reported_and_true(*each, random) for each in cases])


def public(*files: Path) -> Pool:
    """Read result tables into one pool, and group its rows as `compact` does."""
    tables = (pd.read_csv(file).pivot_table("score", "model", "item_id") for file in files)
    table = pd.concat(tables)
    identities = [ModelIdentity((name,), name) for name in table.index]
    return pool_of(table.to_numpy(), ModelFamilies.of(identities, table.to_numpy()).labels)


def version_cases(
    folder: Path | None, random: Generator
) -> Iterator[tuple[str, Callable[[], Case]]]:
    yield "Simulated, 8 models in 3 versions", lambda: simulate(random, 8, 3)
    if folder is None:
        return
    crux = public(*sorted(folder.glob("cruxeval_output_t*")))
    swe = public(folder / "swebench_verified.csv.gz")

    def some_with_versions(pool: Pool, count: int) -> Case:
        several = np.flatnonzero(np.bincount(pool.families) > 1)
        both, _ = divide(pool, several)
        return divide(both, random.choice(several, count, replace=False))

    yield "CRUXEval, 12 models at two temperatures", lambda: some_with_versions(crux, 12)
    yield "SWE-bench, 8 systems with several dates", lambda: some_with_versions(swe, 8)


def versions(given: argparse.Namespace, random: Generator) -> None:
    print(HEADER)
    for title, draw in version_cases(given.folder, random):
        cases = [draw() for _ in range(given.trials)]
        apart = [(replace(pool, family_labels=None), new) for pool, new in cases]
        print_row(f"{title}, apart", [reported_and_true(*each, random) for each in apart])
        print_row(f"{title}, grouped", [reported_and_true(*each, random) for each in cases])


def revisions(start: Subset, new: Pool, random: Generator) -> dict[str, Subset]:
    """What four researchers make of a pick. All but the first know the new models' results."""

    def swapped(items: np.ndarray) -> Subset:
        added = np.setdiff1d(items, start.items)
        kept = random.permutation(len(start.items))[len(added) :]
        weights = np.r_[start.weights[kept], np.ones(len(added))]
        return Subset(np.r_[start.items[kept], added], weights)

    best = choose(new, LIMIT, random, "item_response").subset
    separation = (new.targets - new.targets.mean()) @ new.imputed_scores
    return {
        "Swaps in 12 of the worst items": swapped(np.argsort(separation)[:12]),
        "Swaps 5 at random": swapped(random.choice(new.candidates, 5, replace=False)),
        "Swaps in 12 of the best items": swapped(best.items[:12]),
        "Knows the best pick": best,
    }


def researcher(given: argparse.Namespace, random: Generator) -> None:
    print("| Models | Researcher | Its true lead | Used | Gain | Regret |")
    for models in (12, 30):
        figures: dict[str, list[list[float]]] = {}
        for _ in range(given.trials):
            pool, new = simulate(random, models)
            seen, _ = train_test_split(pool, np.arange(models), 1 / 3, (), random)
            shown, hidden = train_test_split(pool, seen, 1 / 3, (), random)
            automatic = choose(pool.of_models(seen), LIMIT, random)
            start = choose(pool.of_models(shown), LIMIT, random, automatic.method).subset
            problem = SimpleNamespace(
                table=SimpleNamespace(pool=pool), limit=LIMIT, checks=lambda *_: ()
            )
            for name, revised in revisions(start, new, random).items():
                picks = automatic, start, revised
                kept = judge_picks(None, problem, *picks, seen, hidden, random).kept
                lead = on_new(new, revised) - on_new(new, automatic.subset)
                row = [lead, kept, kept * lead, max(lead, 0) - kept * lead]
                figures.setdefault(name, []).append(row)
        for name, rows in figures.items():
            print_row(f"{models} | {name}", rows)


if __name__ == "__main__":
    studies = {each.__name__: each for each in (few, versions, researcher)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("folder", type=Path, nargs="?", help="with result tables, as NAME.csv.gz")
    parser.add_argument("--trials", type=int, default=60)
    arguments = parser.parse_args()
    studies[arguments.study](arguments, default_rng(0))
