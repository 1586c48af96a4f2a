"""How often the corrected score's interval covers people's score, and how wide it is.

python -m perf.corrected_score --data FOLDER

The answers and labels are EVOUNA's. Rule scorers and simulated judges stand in for models. "Alone"
is the same interval from the same labels without a judge, which is Wilson's. Each trial draws its
run anew from a system's answers, so the interval has to allow for the choice of items too.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from benchledger.domain.responses import Response
from benchledger.scoring.registry import build_scorer
from benchledger.stats.prediction_powered import (
    arrival_times,
    corrected_mean,
    sample_size,
    sample_weights,
)
from perf.scorer_accuracy import SYSTEMS, evouna

LEAST_COVERAGE = 0.93
ANSWERS = 1000
HEAD = "| Covered | Covered alone | Width | Width alone | Bias |"


def simulated(labels, false_passes, false_fails, random):
    chance = random.random(len(labels))
    return np.where(labels == 1, chance >= false_fails, chance < false_passes).astype(float)


def trials(labels, grades, size, times, random, *, weights=None, group=1, skips=0.0, count=None):
    """Return the coverage with the judge and without, the two mean widths, and the bias."""
    weights = np.ones(len(labels)) if weights is None else weights
    truth, found = np.average(labels, weights=weights), []
    for _ in range(times):
        groups = random.integers(len(labels) // group, size=(count or len(labels)) // group)
        run = (groups[:, None] * group + np.arange(group)).ravel()
        arrivals = arrival_times(random.random(len(run)), weights[run])
        order = arrivals.argsort()
        run, given = run[order], labels[run[order]][:size]
        given[(given < 1) & (random.random(size) < skips)] = np.nan
        if (taken := sample_size(~np.isnan(given))) < 20:
            continue
        sample = given[:taken], sample_weights(weights[run], arrivals[order], taken)
        both = (grades[run], np.zeros(len(run)))
        ours, alone = (corrected_mean(g, weights[run], order // group, *sample) for g in both)
        found.append([*ours.interval, *alone.interval, ours.value])
    low, high, least, most, value = np.array(found).T
    covered, alone = (((a <= truth) & (truth <= b)).mean() for a, b in ((low, high), (least, most)))
    return covered, alone, (high - low).mean(), (most - least).mean(), value.mean() - truth


def print_row(names, figures):
    covered, alone, *widths, bias = figures
    cells = [*names, f"{covered:.1%}", f"{alone:.1%}", *(f"{100 * w:.1f}" for w in widths)]
    print("|", " | ".join(map(str, cells)), f"| {100 * bias:+.1f} |", flush=True)


def real_answers(data, times, random):
    """Print a row for each system, judge and number of labels. Return the least coverage at 100."""
    questions, least = evouna(data), 1.0
    print(f"| System | People | Judge | Its score | Labels {HEAD}\n" + "|---" * 10 + "|")
    for place, system in enumerate(SYSTEMS):
        known = [(item, *each[place]) for item, each in questions if each[place][1] is not None]
        labels = np.array([label for *_, label in known], float)
        judges = {"wrong on 3%": simulated(labels, 0.03, 0.03, random)}
        for name in ("contains", "exact"):
            scorer = build_scorer(name)
            judges[name] = np.array([scorer.score(i, Response(text=a)).value for i, a, _ in known])
        judges["lenient"] = simulated(labels, 0.5, 0.02, random)
        judges["a coin"] = simulated(labels, 0.5, 0.5, random)
        for name, grades in judges.items():
            for size in (30, 100, 300):
                figures = trials(labels, grades, size, times, random)
                names = system, f"{labels.mean():.1%}", name, f"{grades.mean():.1%}", size
                print_row(names, figures)
                least = min(least, figures[0]) if size == 100 else least
    return least


def hard_cases(times, random):
    print(f"\n| Simulated, {ANSWERS} answers | Labels {HEAD}\n" + "|---" * 7 + "|")
    many = 100_000

    def passes(share):
        return (random.random(many) < share).astype(float)

    cases = {}
    for share in (0.95, 0.98, 0.995):
        labels = passes(share)
        cases[f"{share:.1%}, a perfect judge"] = labels, labels, {}
        cases[f"{share:.1%}, a lenient judge"] = labels, simulated(labels, 0.5, 0.01, random), {}
    labels = passes(0.8)
    good = simulated(labels, 0.1, 0.03, random)
    cases["The judge fails on half the wrong answers"] = (
        labels,
        np.where((labels == 0) & (passes(0.5) == 1), np.nan, good),
        {},
    )
    cases["People skip a fifth of the wrong answers"] = labels, good, {"skips": 0.2}
    cases["Wrong answers weigh five times as much"] = labels, good, {"weights": 5 - 4 * labels}
    cases["Log-normal weights"] = labels, good, {"weights": random.lognormal(0, 1, many)}
    alike = np.repeat(labels[: many // 10], 10)
    grades = np.repeat(good[: many // 10], 10)
    cases["Groups of ten alike answers"] = alike, grades, {"group": 10}
    partial = random.choice([0, 0.5, 1], many, p=[0.1, 0.3, 0.6])
    noisy = np.clip(partial + random.normal(0, 0.2, many), 0, 1)
    cases["Partial credit"] = partial, noisy, {}
    for name, (labels, grades, options) in cases.items():
        for size in (30, 100, 300):
            figures = trials(labels, grades, size, times, random, count=ANSWERS, **options)
            print_row((name, size), figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--trials", type=int, default=2000)
    given, random = parser.parse_args(), np.random.default_rng(0)
    least = real_answers(given.data, given.trials, random)
    hard_cases(given.trials, random)
    print(f"\nOn EVOUNA with 100 labels, the least coverage is {least:.1%}.")
    sys.exit(int(least < LEAST_COVERAGE))


if __name__ == "__main__":
    main()
