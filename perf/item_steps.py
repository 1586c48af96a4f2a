"""How well the Items page tells broken from flaky: python -m perf.item_steps --data FOLDER

CRUXEval has ten real answers of a model to each item, in random order. As ten nights, they are a
series in which nothing changed. For thirty nights, each takes one of the ten at random. A planted
break makes items that mostly passed fail from one night on, and an outage does so for three nights.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchledger.queries.item_patterns import find_patterns

REPEATS, TRIALS = 10, 5
# Nights, items planted, the nights for which they fail, and the nights after those.
PLANTED = [
    (10, 40, 5, 0),
    (10, 40, 1, 0),
    (10, 1, 5, 0),
    (30, 40, 10, 0),
    (30, 40, 1, 0),
    (30, 40, 3, 10),
    (30, 1, 10, 0),
    (30, 1, 3, 0),
    (30, 1, 1, 0),
]


def read_models(data: Path, temperature: str) -> list[np.ndarray]:
    """The scores of each model that has all ten repeats, as repeats by items."""
    table = pd.read_csv(data / "results" / f"cruxeval_output_t{temperature}_repeats.csv.gz")
    models = (
        rows.pivot(index="repeat", columns="item_id", values="score").to_numpy(float)
        for _, rows in table.groupby("model")
    )
    return [each for each in models if len(each) == REPEATS and not np.isnan(each).any()]


def _series(models: list[np.ndarray], nights: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield series of nights by items, and each item's true pass rate."""
    random = np.random.default_rng(19)
    for model in models * TRIALS:
        if nights == REPEATS:
            yield random.permuted(model, axis=0), model.mean(axis=0)
        else:
            drawn = random.integers(REPEATS, size=(nights, model.shape[1]))
            yield np.take_along_axis(model, drawn, axis=0), model.mean(axis=0)


def measure(
    models: list[np.ndarray], nights: int, planted: int = 0, failing: int = 0, after: int = 0
) -> Counter[str]:
    random, counts = np.random.default_rng(20), Counter[str]()
    first = nights - after - failing
    for scores, rates in _series(models, nights):
        chosen = random.choice(np.flatnonzero(rates > 0.5), planted, replace=False)
        scores[first : first + failing, chosen] = 0
        ones = np.ones(scores.shape, dtype=int)
        found = find_patterns(scores, scores.astype(int), ones, ones == 0, ones == 0)
        flaky = np.ptp(scores, axis=0) > 0
        flaky[chosen] = False
        seen = found.kinds[chosen] == ("mended" if after else "broken")
        counts.update(
            series=1,
            flaky=flaky.sum(),
            false=(found.kinds[flaky] == "broken").sum(),
            false_mended=(found.kinds[flaky] == "mended").sum(),
            doubted=(found.kinds[flaky] == "perhaps_broken").sum(),
            planted=planted,
            found=seen.sum(),
            dated=(seen & (found.since[chosen] == (first + failing if after else first))).sum(),
            perhaps=(found.kinds[chosen] == "perhaps_broken").sum(),
        )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds the CRUXEval repeats")
    data = parser.parse_args().data
    for temperature in ("0.2", "0.8"):
        models = read_models(data, temperature)
        print(f"Temperature {temperature}, {len(models)} models of 800 items")
        for nights in (10, 30):
            n = measure(models, nights)
            print(
                f"  {nights} nights, no change: of {n['flaky'] / n['series']:.0f} flaky items a "
                f"series, {n['false'] / n['flaky']:.2%} are called broken, "
                f"{n['false_mended'] / n['flaky']:.2%} mended and "
                f"{n['doubted'] / n['flaky']:.1%} perhaps broken"
            )
        for nights, planted, failing, after in PLANTED:
            n = measure(models, nights, planted, failing, after)
            print(
                f"  {nights} nights, {planted} fail for {failing}{', then pass' * bool(after)}: "
                f"{n['found'] / n['planted']:.1%} found, {n['dated'] / n['planted']:.1%} to the "
                f"night, {n['perhaps'] / n['planted']:.1%} perhaps; "
                f"{n['false'] / n['flaky']:.2%} of the flaky are called broken"
            )


if __name__ == "__main__":
    main()
