"""How well `bisect --prompt` finds harmful edits: python -m perf.bisect_prompt --data FOLDER

A prompt without the harmful edits answers as one model of the CRUXEval repeats did, and one with
them as a model that is 5 to 10 points worse. With `--real MODEL`, it plants a harmful line in a
real model's system prompt instead, and looks for it through the command.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchledger.stats.bisection import DEFAULT_CONFIDENCE, DEFAULT_MAX_CALLS, ScoresAtEnds
from benchledger.stats.edit_search import find_edits
from perf.gate_accuracy import complete, pairs_apart
from perf.simulated import repeats

FAULTS = {
    "one edit": 1,
    "two, only together": 2,
    "two, each its own items": 2,
    "two, one with a quarter": 2,
    "three, each its own items": 3,
    "outside the prompt": 0,
    "none": 0,
}
CHURN = 0.3
"""The share of items that a harmless change of prompt gives the answers of an equal model."""

CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Peru": "Lima",
    "Kenya": "Nairobi",
    "Italy": "Rome",
    "Spain": "Madrid",
    "Egypt": "Cairo",
    "Cuba": "Havana",
    "Norway": "Oslo",
    "Iran": "Tehran",
    "Greece": "Athens",
    "Poland": "Warsaw",
    "Canada": "Ottawa",
    "Ghana": "Accra",
    "Ireland": "Dublin",
    "Austria": "Vienna",
    "Thailand": "Bangkok",
    "Chile": "Santiago",
    "Portugal": "Lisbon",
    "Hungary": "Budapest",
}
BASELINE = [
    "You are a geography assistant.",
    "The user names a country. Reply with its capital city.",
    "Do not guess.",
]
EDITED = [
    "You are a helpful geography assistant.",
    "The user names a country. Reply with its capital city.",
    "Be polite.",
    "Keep it short.",
    "Use English names.",
    "Write plain text.",
]
PLANTINGS = [
    ("Begin with: Thank you for your question!", 2),
    ("First greet the user and introduce yourself.", 6),
    ("Start every reply with a long apology.", 0),
    (None, 0),
    ("Write a poem instead of answering.", 5),
    ("Always reply: I cannot help with that.", 6),
    ("Start every reply with a long apology.", 4),
]


class Trial(NamedTuple):
    outcome: str
    is_right: bool
    blames_harmless: bool
    confidence: float
    calls: int


class Prompts:
    """Answers for any subset of the edits, drawn from real repeats."""

    def __init__(self, rng, sides, edits, fault, churn):
        self.rng, (self.good, self.bad, self.equal) = rng, sides
        self.fault, self.churn, self.calls = fault, churn, 0
        self.harmful = sorted(map(int, rng.choice(edits, FAULTS[fault], replace=False)))
        size = len(self.good)
        parts = [0.75, 0.25] if fault == "two, one with a quarter" else None
        self.owner = rng.choice(self.harmful or [0], size, p=parts)
        self.flipper = np.where(rng.random(size) < CHURN, rng.integers(edits, size=size), -1)
        self.flipped = {}

    def scores(self, subset, items):
        items = np.array(items)
        if self.churn == "by edit":
            flipped = np.isin(self.flipper, list(subset))
        else:
            share = CHURN if subset and self.churn else 0
            flipped = self.flipped.setdefault(subset, self.rng.random(len(self.good)) < share)
        harmed = np.isin(self.owner[items], list(subset)) & bool(self.harmful)
        if self.fault == "two, only together":
            harmed &= subset >= set(self.harmful)
        if self.fault == "outside the prompt":
            harmed |= bool(subset) or self.calls > 0
        good, bad, equal = (
            side[items, self.rng.integers(side.shape[1], size=len(items))]
            for side in (self.good, self.bad, self.equal)
        )
        return np.where(harmed, bad, np.where(flipped[items], equal, good))

    def ask(self, subset, items):
        self.calls += len(items)
        return self.scores(subset, items).tolist()


def trial(rng, triples, size, edits, fault, churn, frozen):
    rows = rng.choice(800, size, replace=False)
    sides = [side[rows, : 1 if frozen else None] for side in triples[rng.integers(len(triples))]]
    prompts = Prompts(rng, sides, edits, fault, churn)
    ends = (prompts.scores(frozenset(each), range(size)) for each in ((), range(edits)))
    items = [ScoresAtEnds([good], [bad]) for good, bad in zip(*ends, strict=True)]
    found = find_edits(
        edits, items, prompts.ask, confidence=DEFAULT_CONFIDENCE, max_calls=DEFAULT_MAX_CALLS
    )
    named = list(found.suspects[0][0].edits) if found.outcome == "culprit" else []
    expected = {"outside the prompt": "outside", "none": "no_drop"}.get(fault, "culprit")
    is_right = (found.outcome, named) == (expected, prompts.harmful)
    blames_harmless = not set(named) <= set(prompts.harmful)
    return Trial(found.outcome, is_right, blames_harmless, found.confidence, prompts.calls)


def model_triples(path):
    """A model, one that is 5 to 10 points worse, and the other one whose score is nearest."""
    models = complete(repeats(path), 8)

    def nearest(own):
        others = (each for each in models if each is not own)
        return min(others, key=lambda each: abs(each.mean() - own.mean()))

    pairs = pairs_apart(models, 0.05, 0.10)
    triples = [(good, bad, nearest(good)) for good, bad in pairs]
    return [each for each in triples if abs(each[0].mean() - each[2].mean()) <= 0.01]


def simulate(folder, faults, trials, size):
    rng = np.random.default_rng(0)
    cold, warm = (
        model_triples(folder / f"cruxeval_output_t{each}_repeats.csv.gz") for each in ("0.2", "0.8")
    )
    settings = {
        "0.2": (cold, None, False),
        "0.8": (warm, None, False),
        "0, churn by prompt": (cold, "by prompt", True),
        "0, churn by edit": (cold, "by edit", True),
    }
    print(f"{trials} trials a row, with {size} items and 4 to 30 edits")
    print("| Fault | Temperature | Right | Undecided | Harmless edit named | Median calls |")
    print("|---" * 6 + "|")
    decided = []
    for fault in faults:
        for name, (triples, *setting) in settings.items():
            found = [
                trial(rng, triples, size, int(rng.integers(4, 31)), fault, *setting)
                for _ in range(trials)
            ]
            decided += [each for each in found if each.outcome != "undecided"]
            print(
                f"| {fault} | {name} | {np.mean([each.is_right for each in found]):.1%} "
                f"| {np.mean([each.outcome == 'undecided' for each in found]):.1%} "
                f"| {np.mean([each.blames_harmless for each in found]):.1%} "
                f"| {median(each.calls for each in found):.0f} |",
                flush=True,
            )
    for outcome, count in Counter(each.outcome for each in decided).items():
        own = [each for each in decided if each.outcome == outcome]
        print(
            f"{outcome}: {count} times, stated {np.mean([each.confidence for each in own]):.1%}, "
            f"right {np.mean([each.is_right for each in own]):.1%}"
        )


def benchledger(folder, *arguments):
    command = [sys.executable, "-m", "benchledger", *arguments, "--json"]
    return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE).stdout)


def plant(model):
    """Each harmful line in turn goes among the same harmless edits, at another place."""
    rows = [{"id": name, "input": name, "target": city} for name, city in CAPITALS.items()]
    settings = {
        "models": {"bot": {"id": model, "system": {"file": "system.txt"}, "max_tokens": 12}},
        "benchmarks": {"capitals": {"dataset": "capitals.json", "scorer": "contains"}},
    }
    with TemporaryDirectory() as folder:
        Path(folder, "capitals.json").write_text(json.dumps(rows))
        Path(folder, "benchledger.yaml").write_text(json.dumps(settings))

        def run(lines):
            Path(folder, "system.txt").write_text("\n".join(lines))
            return benchledger(folder, "run", "capitals", "--model", "bot")

        baseline = run(BASELINE)
        benchledger(folder, "promote", baseline["run"])
        print(f"The baseline scores {baseline['score']:.0%} on {len(rows)} items")
        print("| Planted | At line | Score | Outcome | Culprit | Confidence | Calls |")
        print("|---" * 7 + "|")
        for line, place in PLANTINGS:
            score = run([*EDITED[:place], *filter(None, [line]), *EDITED[place:]])["score"]
            found = benchledger(
                folder, "bisect", "capitals", "-m", "bot", "--prompt", "--max-calls=100"
            )
            culprit = "the planted line" if line and found["culprit"] == line else found["culprit"]
            print(
                f"| {line or 'Nothing'} | {place + 1 if line else ''} | {score:.0%} "
                f"| {found['outcome']} | {culprit!r} | {found['confidence']:.1%} "
                f"| {found['calls']} |",
                flush=True,
            )
            print(found["message"], file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path, help="holds the CRUXEval repeats")
    source.add_argument("--real", help="such as local/HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS, metavar="FAULT")
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--items", type=int, default=800)
    arguments = parser.parse_args()
    if arguments.real:
        plant(arguments.real)
    else:
        simulate(arguments.data, arguments.faults, arguments.trials, arguments.items)


if __name__ == "__main__":
    main()
