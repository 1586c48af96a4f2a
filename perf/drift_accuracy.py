"""How right the test of drift is: python -m perf.drift_accuracy --data FOLDER, or --real FOLDER"""

import argparse
import csv
import gzip
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir
from datetime import date, timedelta
from functools import cache
from itertools import permutations
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import benchledger
from benchledger.queries.drift import DEFAULT_LEVEL, REFERENCE_LEVEL
from benchledger.queries.drift_marks import LASTING_LEVEL
from benchledger.stats.drift import measure_disagreement
from benchledger.stats.swaps import find_periods
from perf.trend_accuracy import Figure

ITEMS, EARLIER, REPEATS = 200, 7, 10
TARGETS = {"0.2": 0.98, "0.8": 0.65}
MOST_FALSE = 0.01

MODEL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"
_CAPITALS = """France Paris, Japan Tokyo, Italy Rome, Spain Madrid, Egypt Cairo, Peru Lima,
Kenya Nairobi, Norway Oslo, Canada Ottawa, Cuba Havana, Greece Athens, Poland Warsaw,
Turkey Ankara, Chile Santiago, Ireland Dublin"""
_OPPOSITES = """hot cold, up down, big small, fast slow, day night, wet dry, young old, open closed,
full empty, rich poor, hard soft, early late, light dark, happy sad, strong weak"""


@cache
def _close_pairs(data: Path, temperature: str) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each ordered pair of CRUXEval models within 1 point, as scores of items by repeats."""
    table = pd.read_csv(data / "results" / f"cruxeval_output_t{temperature}_repeats.csv.gz")
    models = (
        rows.pivot(index="item_id", columns="repeat", values="score").to_numpy(float)
        for _, rows in table.groupby("model")
    )
    whole = [m for m in models if m.shape[1] == REPEATS and not np.isnan(m).any()]
    return [(a, b) for a, b in permutations(whole, 2) if abs(a.mean() - b.mean()) <= 0.01]


def _trials(
    data: Path, temperature: str, count: int, items: int = ITEMS
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield two close models on random items. No real answer is used twice in a trial."""
    random, pairs = np.random.default_rng(1), _close_pairs(data, temperature)
    for n in range(count):
        pair = pairs[n % len(pairs)]
        chosen = random.choice(len(pair[0]), items, replace=False)
        old, new = (random.permuted(model[chosen], axis=1) for model in pair)
        yield old, new


def _drifts(earlier: np.ndarray, candidate: np.ndarray, clusters: np.ndarray | None = None) -> bool:
    """Each column of `earlier` is a run, and those of `candidate` are its repeats."""
    earlier, candidate = (np.reshape(a, (-1, *a.shape[-2:])) for a in (earlier, candidate))
    runs = np.split(earlier, earlier.shape[2], axis=2)
    clusters = np.arange(earlier.shape[1]) if clusters is None else clusters
    reference = [runs[n] for n in find_periods(runs, clusters, REFERENCE_LEVEL)[-1].runs]
    return measure_disagreement(reference, [candidate], clusters).is_drift(DEFAULT_LEVEL)


def _rates(name: str, outcomes: Sequence[Sequence[bool]], target: float = 0) -> Figure:
    """Each outcome says whether a swap was found, and whether one was found in the control."""
    found, false = np.mean(outcomes, axis=0)
    measured = f"{found:.1%} found, {false:.2%} false, of {len(outcomes):,}"
    if not target:
        return Figure(name, measured)
    met = bool(found >= target and false <= MOST_FALSE)
    return Figure(name, measured, f"{target:.0%}, at most {MOST_FALSE:.0%} false", met)


def swaps(data: Path, trials: int) -> Iterator[Figure]:
    for temperature, target in TARGETS.items():
        for runs, repeats in [(EARLIER, 1), (2, 1), (3, 1), (5, 1), (9, 1), (1, 3), (7, 3)]:
            is_main = (runs, repeats) == (EARLIER, 1)
            outcomes = [
                [_drifts(old[:, :runs], each[:, -repeats:]) for each in (new, old)]
                for old, new in _trials(data, temperature, trials if is_main else trials // 5)
            ]
            name = f"Temperature {temperature}, earlier runs: {runs}, repeats: {repeats}"
            yield _rates(name, outcomes, target * is_main)


def gated(data: Path, trials: int) -> Iterator[Figure]:
    """Import dated scores under one model name, promote the last earlier run, and gate the next."""
    for temperature in TARGETS:
        outcomes = []
        for old, new in _trials(data, temperature, trials // 20):
            with TemporaryDirectory() as folder, chdir(folder), benchledger.open() as ledger:
                with Path("nights.csv").open("w", newline="") as file:
                    rows = csv.writer(file)
                    rows.writerow(["model", "date", "item_id", "score"])
                    for name, last in (("swapped", new), ("control", old)):
                        for day, scores in enumerate([*old.T[:EARLIER], last[:, -1]]):
                            key = name, date(2025, 1, 1) + timedelta(day)
                            rows.writerows((*key, *each) for each in enumerate(scores))
                ledger.import_results("nights.csv")
                series = [ledger.runs(model=name) for name in ("swapped", "control")]
                ledger.promote(*(runs[-2] for runs in series))
                drifts = (ledger.gate(runs[-1]).comparisons[0].drift for runs in series)
                outcomes.append([drift.changed for drift in drifts])
        yield _rates(f"Temperature {temperature}, through the ledger and the gate", outcomes)


def answers(data: Path, trials: int) -> Iterator[Figure]:
    """Use real GSM8K answers with simulated noise, since no file has repeats with their texts.

    The model gives a 6B model's answer, but one time in ten one of three other models'. After the
    swap, a 175B model that scores about the same gives the usual answer to 15% of the items.
    """
    names = "6b_verification", "175b_finetuning", "6b_finetuning", "175b_verification"
    with gzip.open(data / "answers" / "gsm8k_model_solutions.jsonl.gz", "rt") as file:
        given = [[row[name] for name in names] for row in map(json.loads, file)]
    scores = np.array([[each["is_correct"] for each in row] for row in given], float)
    finals = [[each["solution"].rpartition("A:")[2].strip() for each in row] for row in given]
    extracted = np.unique(finals, return_inverse=True)[1].reshape(scores.shape)
    random, outcomes = np.random.default_rng(2), []
    for _ in range(trials // 5):
        items = random.choice(len(scores), (ITEMS, 1), replace=False)
        usual = np.zeros((ITEMS, EARLIER + 2), int)
        usual[:, -2] = random.random(ITEMS) < 0.15
        slips = (random.random(usual.shape) < 0.1) * random.integers(1, len(names), usual.shape)
        who = (usual + slips) % len(names)
        stamped = np.arange(who.size).reshape(who.shape)
        kinds = [], [extracted[items, who]], [stamped]
        views = [np.stack([scores[items, who], *more]) for more in kinds]
        outcomes.append([[_drifts(v[..., :-2], v[..., [n]]) for n in (-2, -1)] for v in views])
    names = "scores alone", "with extracted answers", "with texts that always differ"
    for n, name in enumerate(names):
        yield _rates(f"A partial swap on GSM8K, {name}", [each[n] for each in outcomes])


def shared_variation(data: Path, trials: int) -> Iterator[Figure]:
    """Each night moves the log odds of all items at once. Nothing is swapped in the control."""
    random = np.random.default_rng(3)

    def nights(model: np.ndarray, count: int, deviation: float, groups: int) -> np.ndarray:
        chance = (model.sum(axis=1, keepdims=True) + 0.1) / (REPEATS + 0.2)
        shifts = random.normal(0, deviation, (groups, count))[np.arange(len(model)) % groups]
        odds = chance / (1 - chance) * np.exp(shifts)
        return (random.random(odds.shape) < odds / (1 + odds)).astype(float)

    cases = [(ITEMS, each, 1) for each in (0, 0.15, 0.3, 0.6)] + [(800, 0.3, 1), (ITEMS, 1.5, 20)]
    for items, deviation, groups in cases:
        outcomes, spreads = [], []
        clusters = np.arange(items) % groups if groups > 1 else None
        for old, new in _trials(data, "0.8", trials // 2, items):
            earlier, swapped = (nights(*m, deviation, groups) for m in ((old, 8), (new, 1)))
            spreads.append(earlier.mean(axis=0).var(ddof=1))
            candidates = swapped, earlier[:, -1:]
            outcomes.append([_drifts(earlier[:, :-1], each, clusters) for each in candidates])
        where = f"each of {groups} groups" if groups > 1 else "all"
        name = (
            f"Temperature 0.8, {items} items, nights shift {where} by {deviation} in log odds "
            f"(scores vary by {100 * np.sqrt(np.mean(spreads)):.1f} points)"
        )
        yield _rates(name, outcomes)


def uneven_noise(data: Path, trials: int) -> Iterator[Figure]:
    """Each night has its own rate of slips, as under a provider's changing load."""
    random = np.random.default_rng(5)
    for items, deviation in [(ITEMS, 0.25), (800, 0.25), (ITEMS, 0.5)]:
        outcomes = []
        for old, new in _trials(data, "0.2", trials // 2, items):
            nights = np.hstack([old[:, : EARLIER + 1], new[:, :1]])
            rates = 0.03 * random.lognormal(0, deviation, nights.shape[1])
            nights = np.abs(nights - (random.random(nights.shape) < rates))
            outcomes.append([_drifts(nights[:, :-2], nights[:, [n]]) for n in (-1, -2)])
        name = f"Temperature 0.2, {items} items, 3% slips that vary by {deviation:.0%} a night"
        yield _rates(name, outcomes)


def trends(data: Path, trials: int) -> Iterator[Figure]:
    """A night draws one real repeat of each item."""
    random = np.random.default_rng(4)

    def marks(*periods: tuple[np.ndarray, int]) -> list[int]:
        runs = [
            np.take_along_axis(model, random.integers(REPEATS, size=(ITEMS, 1)), axis=1)[None]
            for model, nights in periods
            for _ in range(nights)
        ]
        return [p.runs[0] for p in find_periods(runs, np.arange(ITEMS), LASTING_LEVEL)[1:]]

    for temperature in TARGETS:
        pairs = list(_trials(data, temperature, trials // 20))
        found = [marks((old, 20), (new, 10)) for old, new in pairs]
        once, exact = np.mean([(len(each) == 1, each == [20]) for each in found], axis=0)
        false = np.mean([len(marks((old, 365))) for old, _ in pairs])
        yield Figure(
            f"The trend at temperature {temperature}, ten nights after a swap",
            f"{once:.1%} marked once, {exact:.1%} on its first night, of {len(pairs)}",
        )
        yield Figure("The same without a swap, false marks in 365 nights", f"{false:.3f}")


def _questions(order: int) -> list[dict[str, str]]:
    """mistralrs starts each run from one seed, so only another order gives other draws."""
    lists = ("What is the capital of {}?", _CAPITALS), ("What is the opposite of {}?", _OPPOSITES)
    asked = [
        (question.format(word), answer)
        for question, pairs in lists
        for word, answer in map(str.split, pairs.split(","))
    ]
    asked += [(f"What is {n} + {n % 4 + 2}?", str(n + n % 4 + 2)) for n in range(1, 11)]
    Random(order).shuffle(asked)
    return [{"input": question, "target": answer} for question, answer in asked]


def real(folder: Path) -> Iterator[Figure]:
    """Gate SmolLM2 at Q4_0, and a control at Q8_0, on a baseline at Q8_0. Stored runs are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    with chdir(folder), benchledger.open() as ledger:
        for name, temperature, pooled, swapped in (("greedy", 0, 2, 1), ("sampling", 0.7, 5, 2)):
            kinds = ["Q8_0"] * (pooled + 1) + ["Q4_0"] * swapped
            runs = list(ledger.runs(model=name)) if Path(".benchledger").exists() else []
            runs += (
                ledger.run(
                    _questions(n),
                    benchmark_name="easy",
                    scorer="contains",
                    model=f"{MODEL}:{kind}",
                    name=name,
                    parameters={"temperature": temperature, "max_tokens": 12},
                )
                for n, kind in list(enumerate(kinds))[len(runs) :]
            )
            for kind, run in list(zip(kinds, runs, strict=True))[pooled:]:
                [c] = ledger.gate(run, baseline=runs[:pooled]).comparisons
                yield Figure(
                    f"SmolLM2-135M, {name}, {kind} on a baseline of {pooled} runs at Q8_0",
                    f"{c.verdict}, {c.baseline_score:.1%} to {c.candidate_score:.1%}. "
                    f"p = {c.drift.p_value:.2g}. {c.drift.message}",
                )


PARTS: dict[str, Callable[[Path, int], Iterator[Figure]]] = {
    part.__name__: part for part in (swaps, gated, answers, shared_variation, uneven_noise, trends)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--data", type=Path, help="the folder that holds results/ and answers/")
    mode.add_argument("--real", type=Path, help="run SmolLM2, and keep its ledger in this folder")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--trials", type=int, default=5000, help="slower parts make fewer")
    given = parser.parse_args()
    parts = (
        [real(given.real)]
        if given.real
        else [PARTS[name](given.data.absolute(), given.trials) for name in given.only]
    )
    print("| Measure | Measured | Target | Met |\n|---|---:|---|---|")
    missed = False
    for measure, measured, target, met in (figure for part in parts for figure in part):
        verdict = "" if met is None else "yes" if met else "**no**"
        print(f"| {measure} | {measured} | {target} | {verdict} |", flush=True)
        missed |= met is False
    sys.exit(missed)


if __name__ == "__main__":
    main()
