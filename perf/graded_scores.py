"""Populations of graded scores, real and simulated, from which `graded_intervals` draws runs.

A population is an array with a row for each item. It has one column for a single run, and two, the
baseline's and the candidate's, for a change. Each kind of score has a list of them.
"""

import gzip
import json
from itertools import pairwise

import numpy as np
import pandas as pd

ITEMS = 100_000
rng = np.random.default_rng(0)


def translations(data):
    """Each item's chrF, BLEU and ROUGE-L, as a table of items by systems."""
    from rouge_score.rouge_scorer import RougeScorer
    from sacrebleu import sentence_bleu, sentence_chrf

    rouge = RougeScorer(["rougeL"])
    metrics = {
        "chrF": lambda text, target: sentence_chrf(text, [target]).score / 100,
        "BLEU": lambda text, target: min(1.0, sentence_bleu(text, [target]).score / 100),
        "ROUGE-L": lambda text, target: rouge.score(target, text)["rougeL"].fmeasure,
    }
    with gzip.open(data / "answers/wmt23_en_de.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    for name, metric in metrics.items():
        scores = [
            {system: metric(text, row["reference"]) for system, text in row["outputs"].items()}
            for row in rows
        ]
        yield f"WMT23 {name}", [pd.DataFrame(scores)]


def ratings(data):
    """SummEval's five-point ratings, as a table of items by raters for each aspect."""
    rows = pd.read_csv(data / "judges/alttest_summeval.csv.gz")
    rows["score"] = (rows.label.clip(1, 5) - 1) / 4
    for aspect, some in rows.groupby(rows.item_id.str.rsplit("__", n=1).str[1]):
        yield f"SummEval {aspect}", [some.pivot(index="item_id", columns="rater", values="score")]


def trial_means(data):
    """The means of many right-or-wrong trials, as a table of items by models for each benchmark."""
    files = map(pd.read_csv, sorted(data.glob("results/open_*")))
    yield (
        "Means of trials",
        [f.pivot(index="item_id", columns="model", values="score") for f in files],
    )


def real(data):
    """Return the real populations of runs, and of changes between neighbours in rank."""
    runs, changes = {}, {}
    for name, tables in (*translations(data), *ratings(data), *trial_means(data)):
        ranked = [(table, table.mean().sort_values().index) for table in tables]
        runs[name] = [t[[each]].dropna().to_numpy() for t, order in ranked for each in order]
        changes[name] = [
            t[list(pair)].dropna().to_numpy() for t, order in ranked for pair in pairwise(order)
        ]
    return runs, changes


def beta(a, b):
    return rng.beta(a, b, ITEMS)


def five_points(*chances):
    return rng.choice(5, ITEMS, p=chances) / 4


def replaced(scores, share, others):
    """The scores, with a random share of them replaced by `others`."""
    return np.where(rng.random(ITEMS) < share, others, scores)


def recall(chance):
    relevant = rng.integers(1, 6, ITEMS)
    return rng.binomial(relevant, chance) / relevant


SHAPES = {
    "Tight": lambda: beta(160, 35),
    "Wide": lambda: beta(2, 2),
    "Uniform": lambda: beta(1, 1),
    "Skewed to the left": lambda: beta(8, 1),
    "Skewed to the right": lambda: beta(0.7, 6),
    "Bimodal": lambda: replaced(beta(18, 3), 0.25, beta(3, 12)),
    "Five points": lambda: five_points(0.05, 0.1, 0.25, 0.35, 0.25),
    "Five points, 60% at the top": lambda: five_points(0.02, 0.03, 0.1, 0.25, 0.6),
    "Five points, 80% at the top": lambda: five_points(0.01, 0.02, 0.04, 0.13, 0.8),
    "Recall": lambda: recall(0.75),
    "Tight, 10% zeros": lambda: replaced(beta(160, 35), 0.1, 0),
    "Tight, 5% zeros": lambda: replaced(beta(160, 35), 0.05, 0),
    "Tight, 2% zeros": lambda: replaced(beta(160, 35), 0.02, 0),
    "Tight, 1% zeros": lambda: replaced(beta(160, 35), 0.01, 0),
    "95% ones": lambda: replaced(1.0, 0.05, beta(1, 1)),
}


def simulated():
    """Return the simulated populations of runs, and of changes."""
    runs = {name: [draw()[:, None]] for name, draw in SHAPES.items()}
    pairs = {f"{name}, drawn anew": (draw(), draw()) for name, draw in SHAPES.items()}
    wide, five = SHAPES["Wide"](), SHAPES["Five points"]()
    for spread in (0.005, 0.05):
        noisy = (wide + rng.normal(-spread / 2, spread, ITEMS)).clip(0, 1)
        pairs[f"Wide, noise of {spread}"] = wide, noisy
    for share in (0.3, 0.1):
        pairs[f"Wide, {share:.0%} drawn anew"] = wide, replaced(wide, share, beta(2, 3))
        lower = replaced(five, share, (five - 0.25).clip(0))
        pairs[f"Five points, {share:.0%} lose one"] = five, lower
    for share in (0.1, 0.05, 0.02):
        pairs[f"Wide, {share:.0%} fall to 0"] = wide, replaced(wide, share, 0)
    return runs, {name: [np.column_stack(pair)] for name, pair in pairs.items()}
