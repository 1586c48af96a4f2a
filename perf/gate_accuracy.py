"""The gate's false alarms and power, on real repeated runs of CRUXEval."""

import argparse
from itertools import permutations
from pathlib import Path
from statistics import median

import numpy as np

from perf.simulated import calls_to_stop, case, entries, is_regression, repeats, verdict

POOL = 7
rng = np.random.default_rng(0)


def complete(models, least):
    """The models that have at least so many repeats of every item."""
    full = (scores[:, ~np.isnan(scores).any(axis=0)] for scores in models.values())
    return [scores for scores in full if scores.shape[1] >= least and len(scores) == 800]


def drawn(scores, count):
    """So many of each item's repeats, none twice."""
    return rng.permuted(scores, axis=1)[:, :count]


def unchanged(models, size, *, categories=0, group=1, pool=1, again=1, early=False):
    """The verdict on a model against itself."""
    scores = models[rng.integers(len(models))][rng.choice(800, size // group, replace=False)]
    # A group is one real item several times over: the worst case of dependence.
    runs = drawn(scores, pool + again).repeat(group, axis=0)
    fields = {"run": rng.bytes(6).hex(), "stop_early": early}
    each = case(entries(size, categories, group), runs[:, :pool], runs[:, pool:], **fields)
    return "regression" if early and calls_to_stop(each) is not None else verdict(each)


def false_alarms(temperatures, trials):
    settings = {
        "plain": {},
        "20 categories": {"categories": 20},
        "20 categories, 3 repeats": {"categories": 20, "pool": 3, "again": 3},
        f"20 categories, {POOL} runs pooled": {"categories": 20, "pool": POOL},
        "groups of 4": {"group": 4},
        f"{POOL} runs pooled": {"pool": POOL},
        "early stopping": {"early": True},
    }
    sizes = (20, 40, 60, 100, 200, 800)
    models = [scores for each in temperatures for scores in complete(each, POOL + 1)]
    print(f"A regression / anything but a pass, in {trials} trials")
    print("| Setting | " + " | ".join(f"{n} items" for n in sizes) + " |")
    print("|---" * (1 + len(sizes)) + "|")
    for name, setting in settings.items():
        found = (np.array([unchanged(models, n, **setting) for _ in range(trials)]) for n in sizes)
        cells = (f"{np.mean(v == 'regression'):.1%} / {np.mean(v != 'pass'):.1%}" for v in found)
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


def year(scores, items):
    """Alerts without and with confirmation. Every run draws from the item's real repeats."""

    def runs(count):
        return np.take_along_axis(
            scores, rng.integers(scores.shape[1], size=(len(scores), count)), 1
        )

    pool = runs(POOL)
    alarms = sum(is_regression(case(items, pool, runs(1))) for _ in range(365))
    return alarms, sum(is_regression(case(items, pool, runs(1))) for _ in range(alarms))


def pairs_apart(models, low, high):
    return [(a, b) for a, b in permutations(models, 2) if low <= a.mean() - b.mean() <= high]


def power(models, pool, times):
    pairs, items = pairs_apart(complete(models, pool), 0.02, 0.05), entries(800)
    caught = [is_regression(case(items, drawn(a, pool), drawn(b, 1))) for a, b in pairs * times]
    print(
        f"Pairs 2 to 5 points apart caught, with {pool} baseline runs: {np.mean(caught):.1%} of "
        f"{len(caught)}"
    )


def stopping(models, times):
    items, calls = entries(800), []
    for a, b in pairs_apart(complete(models, 1), 0.10, 0.15) * times:
        each = case(items, drawn(a, 1), drawn(b, 1), run=rng.bytes(6).hex())
        calls.append(calls_to_stop(each) or 800)
    print(
        f"Calls to stop on a drop of 10 to 15 points: median {median(calls):g} in {len(calls)} runs"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds the CRUXEval repeats")
    parser.add_argument("--trials", type=int, default=1000, help="for each rate of false alarms")
    parser.add_argument("--years", type=int, default=30)
    options = parser.parse_args()
    cool, warm = (
        repeats(options.data / f"cruxeval_output_t{t}_repeats.csv.gz") for t in (0.2, 0.8)
    )
    power(cool, 1, times=40)
    power(cool, POOL, times=40)
    stopping(cool, times=3)
    false_alarms((cool, warm), options.trials)
    models = [*complete(cool, POOL), *complete(warm, POOL)]
    chosen = rng.integers(len(models), size=options.years)
    years = [year(models[n][rng.choice(800, 200, replace=False)], entries(200)) for n in chosen]
    plain, confirmed = np.mean(years, axis=0)
    print(
        f"False alerts a year on 200 items: {confirmed:.2f} with confirmation, {plain:.1f} without"
    )


if __name__ == "__main__":
    main()
