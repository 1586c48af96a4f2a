"""The coverage and width of intervals for graded scores, and false passes under a tolerance."""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

from benchledger.stats.means import estimate_score
from benchledger.stats.paired import PairedTest
from perf import graded_scores
from perf.graded_scores import SHAPES, replaced

SIZES = (30, 60, 200, 1000)
TOLERANCE = 0.02
rng = np.random.default_rng(1)


def interval(sample, level, weights, clusters):
    """The interval of a run's score, or of the change if the sample has two columns."""
    if sample.shape[1] == 1:
        return estimate_score(sample[:, 0], weights, clusters, level)[1]
    test = PairedTest(sample[:, :1].tolist(), sample[:, 1:].tolist(), weights, clusters)
    return test.interval((1 - level) / 2)


def values(rows):
    return rows[:, 0] if rows.shape[1] == 1 else rows[:, 1] - rows[:, 0]


def measure(populations, size, level, trials, weighted=False, group=1):
    """Return the coverage, a t interval's coverage, and the ratio of their mean widths.

    A group is one item several times over, which is the worst case of dependence.
    """
    truths = [values(each).mean() for each in populations]
    clusters, t = np.arange(size).repeat(group).tolist(), stats.t.ppf((1 + level) / 2, size - 1)
    found = []
    for chosen in rng.integers(len(populations), size=trials):
        rows, truth = populations[chosen], truths[chosen]
        sample = rows[rng.integers(len(rows), size=size)]
        weights = rng.lognormal(0, 0.7, size) if weighted else np.ones(size)
        low, high = interval(sample.repeat(group, 0), level, weights.repeat(group), clusters)
        shares = weights / weights.sum()
        mean = shares @ values(sample)
        margin = t * np.linalg.norm(shares * (values(sample) - mean)) * np.sqrt(size / (size - 1))
        found.append((low <= truth <= high, abs(mean - truth) <= margin, high - low, 2 * margin))
    covered, by_t, width, t_width = np.mean(found, axis=0)
    return covered, by_t, width / t_width


def print_head(title):
    print(f"\n{title}\n\n| Scores | " + " | ".join(f"{n} items" for n in SIZES) + " |")
    print("|---" * (1 + len(SIZES)) + "|")


def print_row(name, cells):
    print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


def coverage(title, kinds, level, trials, **design):
    print_head(f"{title}, at {level:.1%}: coverage (a t interval's), and width over a t interval's")
    for name, populations in kinds.items():
        found = (measure(populations, size, level, trials, **design) for size in SIZES)
        print_row(name, (f"{ours:.1%} ({t:.1%}) {ratio:.2f}" for ours, t, ratio in found))


def passes(rows, size, trials):
    """How often the interval rules out a drop beyond the tolerance, with alpha at 5%."""
    samples = (rows[rng.integers(len(rows), size=size)] for _ in range(trials))
    return np.mean([interval(s, 0.9, [1] * size, range(size))[0] >= -TOLERANCE for s in samples])


def tolerance(trials):
    tight, wide, five = (SHAPES[name]() for name in ("Tight", "Wide", "Five points"))
    identical = {name: SHAPES[name]() for name in ("Tight", "Uniform", "Recall", "95% ones")}
    pairs = {f"{name}, identical": (each, each) for name, each in identical.items()}
    pairs |= {
        "Tight, drawn anew and lower": (tight, SHAPES["Tight"]() - 0.0205),
        "Wide, drawn anew and lower": (wide, 0.955 * SHAPES["Wide"]()),
        "Wide, 21% drawn anew and lower": (wide, replaced(wide, 0.21, graded_scores.beta(2, 3))),
        "Five points, 9% lose one": (five, replaced(five, 0.09, (five - 0.25).clip(0))),
    }
    for share in (0.026, 0.05, 0.1):
        pairs[f"Tight, {share:.1%} fall to 0"] = tight, replaced(tight, share, 0)
    print_head(f"Passes under a tolerance of {TOLERANCE}, which are false if the drop is larger")
    for name, pair in pairs.items():
        rows = np.column_stack(pair)
        cells = (f"{passes(rows, size, trials):.1%}" for size in SIZES)
        print_row(f"{name} (drop {abs(values(rows).mean()):.3f})", cells)


def main():
    parts = ("runs", "changes", "designs", "tolerance")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds answers/, judges/ and results/")
    parser.add_argument("--trials", type=int, default=2000, help="for each cell")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    runs, changes = graded_scores.simulated()
    if options.data:
        real_runs, real_changes = graded_scores.real(options.data)
        runs, changes = real_runs | runs, real_changes | changes
    if "runs" in options.only:
        coverage("A run's score", runs, 0.95, options.trials)
    if "changes" in options.only:
        coverage("A change", changes, 0.9, options.trials)
    if "designs" in options.only:
        few = ("WMT23 chrF", "Skewed to the left", "Skewed to the left, drawn anew")
        for title, kinds in (("A run's score", runs), ("A change", changes)):
            some = {name: kinds[name] for name in few if name in kinds}
            coverage(f"{title} with weights", some, 0.95, options.trials, weighted=True)
            coverage(f"{title} on so many groups of 3", some, 0.95, options.trials, group=3)
            coverage(title, some, 0.998, options.trials)
    if "tolerance" in options.only:
        tolerance(options.trials)


if __name__ == "__main__":
    main()
