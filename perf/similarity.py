"""Measures how often distinct items are taken for repeats and repeats are missed, and how fast.

Run it as `python -m perf.similarity --data FOLDER`. The distinct items are banking77's customer
messages, alone or under one long policy, and GSM8K's problems. The repeats are made from them.
"""

import argparse
import csv
import gzip
import json
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

from benchledger.authoring.similarity import PublicSets, near_duplicates
from benchledger.domain.items import Item
from benchledger.quality.checks.items import duplicates
from tests.support.policy import LAYOUTS

ALONE = "alone"
PLANTED = 200
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")
_OTHER_NAMES = ["Ottoline", "Barnaby", "Xiomara", "Leopold", "Thandeka", "Ingrid", "Kwabena"]

Labelled = tuple[str, str]
"""A text and its answer."""


def other_numbers(text: str, random: Random) -> str:
    return re.sub(r"\d+", lambda found: str(int(found[0]) + random.randint(1, 9)), text)


def other_names(text: str, random: Random) -> str:
    names = dict.fromkeys(_NAME.findall(text))
    for name, other in zip(names, random.sample(_OTHER_NAMES, 7), strict=False):
        text = re.sub(rf"\b{name}\b", other, text)
    return text


def one_word_in_ten(text: str, random: Random) -> str:
    """Replaces a tenth of the words, in a text that has ten."""
    words = text.split()
    plain = [place for place, word in enumerate(words) if word.isalpha()]
    for place in random.sample(plain, min(len(plain), len(words) // 10)):
        words[place] = "".join(random.choices("bdgklmaeiou", k=6))
    return " ".join(words)


def a_word_added(text: str, random: Random) -> str:
    words = text.split()
    words.insert(random.randrange(len(words)), "please")
    return " ".join(words) if len(words) > 10 else text


CHANGES = other_numbers, other_names, one_word_in_ten, a_word_added


def build(layout: str, rows: Sequence[Labelled], prefix: str = "i") -> list[Item]:
    fields = LAYOUTS.get(layout, lambda text, _: {"input": text})
    return [
        Item(id=f"{prefix}{n}", target=(answer,), **fields(text, f"{prefix}{n}"))
        for n, (text, answer) in enumerate(rows)
    ]


def repeats(rows: Sequence[Labelled], change: Callable[[str, Random], str]) -> list[Labelled]:
    random = Random(0)
    changed = ((change(text, random), text, answer) for text, answer in rows)
    return [(new, answer) for new, text, answer in changed if new.split() != text.split()][:PLANTED]


def measure(name: str, layout: str, rows: list[Labelled], others: list[Labelled]) -> None:
    """Prints the error rates on `rows`. `others` serve as new candidates."""
    items = build(layout, rows)
    dropped = len(near_duplicates(items))
    pairs = [build(layout, rows[n : n + 2]) for n in range(0, 2 * PLANTED, 2)]
    in_pairs = sum(bool(near_duplicates(pair)) for pair in pairs) / len(pairs)
    print(f"{name}, {layout}, {len(items):,} items")
    print(f"  taken for repeats: {dropped / len(items):.1%}; in sets of two: {in_pairs:.1%}")
    # Different answers tell items apart, and yes-or-no or judged items may not have them.
    alike = build(layout, [(text, "yes") for text, _ in rows])
    dropped, copies = len(near_duplicates(alike)), len(duplicates(alike).items)
    print(f"  with one answer for all: {dropped / len(items):.1%}")
    print(f"  taken for copies by the audit: {copies / len(items):.1%}")
    for change in CHANGES:
        planted = build(layout, repeats(rows, change), "p")
        found = {each.item for each in near_duplicates(items + planted)}
        line = f"  missed, {change.__name__}: {sum(i.id not in found for i in planted)}"
        if change is a_word_added:
            found = set(duplicates(items + planted).items)
            line += f" (by the audit {sum(i.id not in found for i in planted)})"
        couples = (build(layout, [row, *repeats([row], change)]) for row in rows[:PLANTED])
        misses = [not near_duplicates(couple) for couple in couples if len(couple) == 2]
        print(f"{line} of {len(planted)}; in sets of two: {sum(misses)} of {len(misses)}")
    new, copied = build(layout, others[:PLANTED], "n"), build(layout, rows[:PLANTED], "c")
    for how, public in (("so laid out", items), ("alone", build(ALONE, rows))):
        found = {each.item for each in PublicSets({"public": public}).overlaps(new + copied)}
        wrong, missed = sum(i.id in found for i in new), sum(i.id not in found for i in copied)
        print(f"  public set {how}: {wrong} of {PLANTED} new flagged, {missed} copies missed")


def timed(work: str, search: Callable[[], object]) -> None:
    started = time.process_time()
    search()
    print(f"{work}: {time.process_time() - started:.1f} s of CPU")


def time_searches(layout: str, rows: list[Labelled]) -> None:
    items = build(layout, rows)
    timed(f"{len(items):,} items, {layout}, repeats", lambda: near_duplicates(items))
    timed("  the audit", lambda: duplicates(items))
    timed("  as a public set", lambda: PublicSets({"public": items}).overlaps(items[:40]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds datasets/")
    parser.add_argument("--items", type=int, default=500, help="for the error rates")
    parser.add_argument("--timed", type=int, default=5000, help="items for the times; 0 for none")
    parser.add_argument("--layout", action="append", choices=[ALONE, *LAYOUTS])
    given = parser.parse_args()
    with gzip.open(given.data / "datasets/banking77_train.csv.gz", "rt") as file:
        messages = [(row["text"].strip(), row["category"]) for row in csv.DictReader(file)]
    with gzip.open(given.data / "datasets/gsm8k_test.jsonl.gz", "rt") as file:
        problems = [(row["question"], row["answer"].split()[-1]) for row in map(json.loads, file)]
    Random(0).shuffle(messages)
    for layout in given.layout or [ALONE, *LAYOUTS]:
        measure("banking77", layout, messages[: given.items], messages[-PLANTED:])
        if layout in (ALONE, "policy pasted before"):
            measure("GSM8K", layout, problems[: given.items], problems[-PLANTED:])
        if given.timed:
            time_searches(layout, messages[: given.timed])


if __name__ == "__main__":
    main()
