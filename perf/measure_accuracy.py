"""Simulates the gate's checks of latency and cost: false alarms, and what they find.

Each item has its own typical amount, and each answer varies around it, both log-normally. The check
has a quarter of an alpha of 5%, which is the most that a decision gives it.
"""

import argparse

import numpy as np

from benchledger.domain.decisions import Policy
from benchledger.domain.runs import Result
from benchledger.gating.rules.measures import gated_measure_check
from perf.simulated import case, entries

SIZES = (10, 30, 100, 500)
CHANGES = {
    "unchanged": lambda amounts, random: amounts,
    "all 1.5 times": lambda amounts, random: 1.5 * amounts,
    "a fifth 5 times": lambda amounts, random: (
        amounts * (1 + 4 * (random.random(len(amounts)) < 0.2))
    ),
}


def status(name, before, after, alpha):
    scores = np.ones((len(before), 1))
    each = case(entries(len(before)), scores, scores)
    each.rules = Policy(metrics=[name])
    for side, amounts in ((each.before, before), (each.after, after)):
        for outcome, amount in zip(side.values(), amounts.tolist(), strict=True):
            outcome.results = [Result("", 0, 1, latency_s=amount, cost_usd=amount)]
    return gated_measure_check(each, name, alpha, run_is_sound=True).check.status


def rates(name, size, change, options):
    random, found = np.random.default_rng(size), []
    for _ in range(options.trials):
        typical = random.lognormal(1, 0.3, size)
        before, after = typical * random.lognormal(0, 0.4, (2, size))
        found.append(status(name, before, change(after, random), options.alpha))
    return " / ".join(f"{found.count(each) / len(found):.1%}" for each in ("failed", "undecided"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--alpha", type=float, default=0.0125)
    options = parser.parse_args()
    print(f"Failed / undecided, at {', '.join(map(str, SIZES))} items")
    for name in ("latency_p50", "latency_p95", "cost"):
        for title, change in CHANGES.items():
            cells = (rates(name, size, change, options).rjust(14) for size in SIZES)
            print(f"{name:12} {title:16}", *cells, flush=True)


if __name__ == "__main__":
    main()
