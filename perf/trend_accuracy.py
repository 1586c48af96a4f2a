"""How right trends are: python -m perf.trend_accuracy --data FOLDER"""

import argparse
import csv
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from functools import partial
from itertools import pairwise, permutations
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

import benchledger
from benchledger.queries.leaderboard import read_leaderboard
from benchledger.queries.trends import read_trend
from benchledger.stats.change_points import Shift, find_shifts
from benchledger.stats.linking import ItemScores
from benchledger.stats.panels import AmountPanel, FigurePanel, LatencyPanel, NightFigure, Panel
from benchledger.stats.quantiles import quantile, quantile_interval
from benchledger.storage.store import Store

NIGHTS, SERIES, UNEVEN_SERIES, PAIRS = 60, 400, 100, 200


class Shape(NamedTuple):
    """A series of nights of a high and a low model, of which `night` is moved up or down."""

    nights: str
    night: int | None = None
    excesses: int = 0
    steps: int = 0


_DROP, _RISE = "h" * 15 + "l" * 15, "l" * 15 + "h" * 15
_SHAPES = {
    "an even drop": Shape(_DROP),
    "a drop whose first night is its worst": Shape(_DROP, 15, -1),
    "a rise whose first night is its best": Shape(_RISE, 15, 1),
    "a dip whose last night is its worst": Shape("h" * 10 + "l" * 10 + "h" * 10, 19, -1),
    "a drop of the last two nights, the first worse": Shape("h" * 28 + "ll", 28, -1),
    "a drop of the last two nights, the last worse": Shape("h" * 28 + "ll", 29, -1),
    "a bad night just before a drop": Shape(_DROP, 14, -1, -1),
    "a bad night two nights before a drop": Shape(_DROP, 13, -1, -1),
    "a good night just before a drop": Shape(_DROP, 14, 1),
    "a bad second night of a drop": Shape(_DROP, 16, -1),
    "a good second night of a drop": Shape(_DROP, 16, 1, 1),
}


class Figure(NamedTuple):
    measure: str
    measured: str
    target: str = ""
    met: bool | None = None


def linking(results: Path, scratch: Path) -> Iterator[Figure]:
    """One model runs 350 items, then another runs them with 100 swapped for harder ones.

    The truth is the second model's score on the first 350. All of it goes through a ledger.
    """
    table = pd.read_csv(results / "swebench_verified.csv.gz")
    scores = table.pivot(index="model", columns="item_id", values="score").to_numpy()
    random, truths = np.random.default_rng(0), {}
    easiest_first = np.argsort(-scores.mean(axis=0))
    with (scratch / "swaps.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["benchmark", "model", "date", "item_id", "score"])
        for pair in range(PAIRS):
            harder = random.choice(easiest_first[-200:], 100, replace=False)
            first = random.permutation(np.setdiff1d(easiest_first, harder))[:350]
            old, new = scores[random.choice(len(scores), 2, replace=False)]
            truths[f"swap-{pair}"] = new[first].mean()
            for day, (model, items) in enumerate([(old, first), (new, [*first[100:], *harder])]):
                key = f"swap-{pair}", "line", date(2025, 1, 1) + timedelta(day)
                rows.writerows((*key, item, model[item]) for item in items)
    with _imported(scratch / "swaps.csv", scratch) as store:
        ends = [(read_trend(store, name).points[-1], truth) for name, truth in truths.items()]
    raw = 100 * np.mean([abs(point.score - truth) for point, truth in ends])
    linked = 100 * np.mean([abs(point.linked_score - truth) for point, truth in ends])
    held = np.mean([p.linked_interval[0] <= truth <= p.linked_interval[1] for p, truth in ends])
    yield Figure("Mean error in a model's change, raw", f"{raw:.1f} points")
    yield Figure("The same, linked", f"{linked:.2f} points", "at most 1.5", linked <= 1.5)
    yield Figure("Linked intervals that hold the true score", f"{held:.1%}")


def change_points(results: Path, temperature: str) -> Iterator[Figure]:
    """A night draws one real repeat of each item. A step is a switch to another real model.

    These series go straight to the detector: as ledgers they would hold 77 million results.
    """
    rates = _item_rates(results, temperature)
    pairs = [(a, b) for a, b in permutations(rates, 2) if 0.035 <= a.mean() - b.mean() <= 0.045]
    random = np.random.default_rng(0)
    placed = alone = false = 0
    for n in range(SERIES):
        night = random.integers(5, NIGHTS - 4)
        before, after = pairs[n % len(pairs)]
        found = _shifts(random, [before] * night + [after] * (NIGHTS - night))
        hit = any(abs(shift.after - night) <= 1 and shift.delta < 0 for shift in found)
        placed += hit / SERIES
        alone += (hit and len(found) == 1) / SERIES
        false += bool(_shifts(random, [rates[n % len(rates)]] * NIGHTS)) / SERIES
    at = f"temperature {temperature}"
    yield Figure(f"4-point step placed within a night, {at}", f"{placed:.1%}", "90%", placed >= 0.9)
    yield Figure("The same, and no other change reported", f"{alone:.1%}")
    yield Figure(f"Flat series given a change, {at}", f"{false:.1%}", "at most 5%", false <= 0.05)


def uneven_steps(results: Path) -> Iterator[Figure]:
    """A switch between real models on night 15 of 30, at or near which one night stands out.

    On that night, a random share of the model's right answers is wrong, or the reverse.
    """
    rates = _item_rates(results, "0.2")
    for items, step, excess in (
        (800, 4, 5),
        (800, 10, 5),
        (200, 10, 5),
        (200, 20, 15),
        (50, 20, 15),
    ):
        pairs = [p for p in permutations(rates, 2) if abs(100 * np.mean(p[0] - p[1]) - step) < 0.5]
        for name, shape in _SHAPES.items():
            random, dated = np.random.default_rng(0), 0
            truth = [n for n, (old, new) in enumerate(pairwise(shape.nights), 1) if old != new]
            for _ in range(UNEVEN_SERIES):
                chosen = random.choice(rates.shape[1], items, replace=False)
                high, low = (each[chosen] for each in pairs[random.integers(len(pairs))])
                nights = [{"h": high, "l": low}[letter] for letter in shape.nights]
                if shape.night is not None:
                    points = shape.steps * step + shape.excesses * excess
                    nights[shape.night] = _moved(nights[shape.night], points / 100)
                dated += [shift.after for shift in _shifts(random, nights)] == truth
            label = f"Dated exactly, {items} items, step {step}, excess {excess}: {name}"
            yield Figure(label, f"{dated / UNEVEN_SERIES:.0%}")


def lone_outliers(results: Path) -> Iterator[Figure]:
    """Flat series of 30 nights of a real model, of which one is 15 points worse."""
    rates = _item_rates(results, "0.2")
    for items in (800, 200):
        random, false, marked = np.random.default_rng(0), 0, 0
        for n in range(SERIES):
            nights, bad = [random.permutation(rates[n % len(rates)])[:items]] * 30, n % 30
            nights[bad] = _moved(nights[bad], -0.15)
            shifts, outliers = _search(random, nights)
            false += bool(shifts) / SERIES
            marked += (outliers == [bad]) / SERIES
        label = f"One bad night given a change, {items} items"
        yield Figure(label, f"{false:.1%}", "at most 5%", false <= 0.05)
        yield Figure("The same, marked as the only outlier", f"{marked:.1%}")


def _moved(rates: np.ndarray, change: float) -> np.ndarray:
    """Move the items' mean rate by `change`, each item in proportion to its room."""
    room = rates if change < 0 else 1 - rates
    return rates + room * change / max(room.mean(), abs(change))


def whole_run_series() -> Iterator[Figure]:
    """Simulates the figures that a night has only as a whole, flat and with one step.

    Each case gives the nights' panel from a mask of the nights after the step.
    """
    cases = {
        "median latency, 15% shared noise; step x2": partial(_latencies, 0.5, 0),
        "the same, correlated 0.5 between nights": partial(_latencies, 0.5, 0.5),
        "the same, correlated 0.7": partial(_latencies, 0.5, 0.7),
        "p95 latency, 15% shared noise; step x2": partial(_latencies, 0.95, 0),
        "cost of 100 answers; step x1.2": _costs,
        "macro F1, 500 items, 30% unsteady; a class of 20 lost": partial(_macro_f1, 0.3),
        "the same, 1% unsteady": partial(_macro_f1, 0.01),
    }
    for name, case in cases.items():
        random = np.random.default_rng(0)
        for nights in (8, NIGHTS):
            false, found = _rates(partial(case, random), random, nights)
            label = f"Flat series of {nights} nights given a change: {name}"
            yield Figure(label, f"{false:.1%}", "at most 5%", false <= 0.05)
            yield Figure("The step, placed within two nights", f"{found:.1%}")


def _rates(
    panel_of: Callable[[np.ndarray], Panel], random: np.random.Generator, nights: int
) -> tuple[float, float]:
    false = found = 0
    for _ in range(SERIES):
        false += bool(find_shifts(panel_of(np.zeros(nights, bool)))[0])
        step = random.integers(nights // 4, nights - nights // 4 + 1)
        shifts = find_shifts(panel_of(np.arange(nights) >= step))[0]
        found += any(abs(shift.after - step) <= 2 for shift in shifts)
    return false / SERIES, found / SERIES


def _latencies(
    share: float, correlation: float, random: np.random.Generator, after: np.ndarray
) -> Panel:
    """100 items of different lengths. The load of a night has heavy tails, and moves them all."""
    load = 0.15 * random.standard_t(5, len(after)) / np.sqrt(5 / 3)
    for night in range(1, len(load)):
        load[night] = correlation * load[night - 1] + np.sqrt(1 - correlation**2) * load[night]
    own = random.normal(0, 0.5, 100) + random.normal(0, 0.3, (len(after), 100))
    times = np.exp(own + (load + np.log(2) * after)[:, None])
    errors = [np.ptp(quantile_interval(night, share)) / 3.92 for night in times]
    figures = zip((quantile(night, share) for night in times), errors, strict=True)
    return LatencyPanel([NightFigure(*each, 100, "") for each in figures], 0.05)


def _costs(random: np.random.Generator, after: np.ndarray) -> Panel:
    own = random.normal(0, 0.7, 100) + random.normal(0, 0.4, (len(after), 100))
    costs = 0.001 * np.exp(own) * np.where(after, 1.2, 1)[:, None]
    return AmountPanel([NightFigure(each.mean(), each.std() / 10, 100, "") for each in costs])


def _macro_f1(unsteady: float, random: np.random.Generator, after: np.ndarray) -> Panel:
    """Classes of very different sizes. An unsteady item is right on half of the nights."""
    truth = np.concatenate(
        [np.arange(20), random.choice(20, 480, p=(p := 1 / np.arange(1, 21)) / p.sum())]
    )
    chances = np.where(random.random(500) < unsteady, 0.5, random.random(500) < 0.9)
    right = (random.random((len(after), 500)) < chances) & ~(after[:, None] & (truth == 10))
    given = np.where(right, truth, (truth + random.integers(1, 20, 500)) % 20)

    def macro_f1(predicted: np.ndarray, weights: np.ndarray) -> float:
        hits = np.bincount(truth, weights * (predicted == truth), 20)
        sizes = np.bincount(truth, weights, 20) + np.bincount(predicted, weights, 20)
        return float(np.mean(2 * hits[sizes > 0] / sizes[sizes > 0]))

    error = np.std([macro_f1(given[0], each) for each in random.poisson(1, (30, 500))])
    return FigurePanel([NightFigure(macro_f1(g, np.ones(500)), error, 500, "") for g in given])


def passes(results: Path, scratch: Path) -> Iterator[Figure]:
    with _imported(results / "taubench_airline_repeats.csv.gz", scratch, "tau") as store:
        [standing] = read_leaderboard(store, "tau").models
    for k, published in ((1, 0.42), (4, 0.20)):
        value = standing.passes[k - 1].pass_hat_k
        met = round(value, 2) == published
        yield Figure(f"tau-bench pass^{k}", f"{value:.3f}", f"{published:.2f}", met)


def _item_rates(results: Path, temperature: str) -> np.ndarray:
    """Each CRUXEval model's share of right repeats on each item."""
    table = pd.read_csv(results / f"cruxeval_output_t{temperature}_repeats.csv.gz")
    items = table.groupby(["model", "item_id"]).score.agg(["mean", "size"])
    repeated = items["size"].groupby("model").min() > 1
    return items["mean"].unstack()[repeated].dropna().to_numpy()


def _shifts(random: np.random.Generator, rates: list[np.ndarray]) -> list[Shift]:
    return _search(random, rates)[0]


def _search(
    random: np.random.Generator, rates: Sequence[np.ndarray]
) -> tuple[list[Shift], list[int]]:
    scores = (random.random(np.shape(rates)) < rates).astype(float)
    items = np.arange(scores.shape[1])
    nights = [ItemScores(items, night, np.ones(len(items)), items) for night in scores]
    return find_shifts(Panel(nights, [1] * len(nights)))


def _imported(path: Path, scratch: Path, benchmark: str | None = None) -> Store:
    with benchledger.open(scratch / "ledger.db") as ledger:
        ledger.import_results(path, benchmark=benchmark)
    return Store(scratch / "ledger.db")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds results/")
    data = parser.parse_args().data
    results = data / "results" if (data / "results").is_dir() else data
    with TemporaryDirectory() as scratch:
        figures = [
            *linking(results, Path(scratch)),
            *change_points(results, "0.2"),
            *change_points(results, "0.8"),
            *uneven_steps(results),
            *lone_outliers(results),
            *whole_run_series(),
            *passes(results, Path(scratch)),
        ]
    print("| Measure | Measured | Target | Met |\n|---|---:|---|---|")
    for measure, measured, target, met in figures:
        verdict = "" if met is None else "yes" if met else "**no**"
        print(f"| {measure} | {measured} | {target} | {verdict} |")
    sys.exit(not all(figure.met for figure in figures if figure.target))


if __name__ == "__main__":
    main()
