"""Plants wrong references among real answers, and counts those that `audit` finds.

Each trial imports the answers with `--scorer` and audits them. A tenth of the items get a wrong
key: another item's, or a near miss, which is a changed number or what some system wrongly answered.
The rules were developed on the even rows, so the odd rows are the test.
"""

import argparse
import gzip
import json
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

SYSTEMS = ("fid", "gpt35", "chatgpt", "gpt4", "newbing")
SOLVERS = ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification")
KINDS = ("another key", "near miss")


class Question(NamedTuple):
    text: str
    keys: list[str]
    answers: dict[str, str]
    mistakes: list[str]
    """Short answers that people marked wrong."""


def read(path: Path) -> list[dict[str, Any]]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return list(map(json.loads, file))


def evouna(data: Path, half: int) -> Iterator[Question]:
    for row in read(data / "answers/evouna_tq.jsonl.gz")[half::2]:
        if not row["improper"]:
            answers = {name: str(row[f"answer_{name}"] or "") for name in SYSTEMS}
            wrong = [a for n, a in answers.items() if row[f"judge_{n}"] is False]
            keys = [key for key in str(row["golden_answer"]).split("/") if key.strip()]
            short = [each.strip(" .") for each in wrong if 0 < len(each.split()) <= 3]
            yield Question(row["question"], keys, answers, short)


def gsm8k(data: Path, half: int) -> Iterator[Question]:
    for row in read(data / "answers/gsm8k_model_solutions.jsonl.gz")[half::2]:
        key = row["ground_truth"].rpartition("A: ")[2]
        yield Question(row["question"], [key], {n: row[n]["solution"] for n in SOLVERS}, [])


def near_miss(own: Question, every: Sequence[Question], random: Random) -> list[str]:
    """A number that is a little off, a real mistake, or the key of the most similar question."""
    if number := re.search(r"\d+", own.keys[0]):
        changed = str(int(number[0]) + random.choice((1, 2, 10)))
        return [own.keys[0].replace(number[0], changed, 1)]
    if own.mistakes:
        return [random.choice(own.mistakes)]
    words = set(own.text.lower().split())

    def likeness(other: Question) -> float:
        theirs = set(other.text.lower().split())
        return len(words & theirs) / len(words | theirs)

    return max((q for q in every if set(q.keys).isdisjoint(own.keys)), key=likeness).keys


def plant(questions: Sequence[Question], share: float, seed: int) -> dict[int, tuple[str, Any]]:
    random, planted = Random(seed), {}
    for n, at in enumerate(random.sample(range(len(questions)), round(share * len(questions)))):
        own = questions[at]
        others = [q for q in questions if set(q.keys).isdisjoint(own.keys)]
        keys = near_miss(own, questions, random) if n % 2 else random.choice(others).keys
        planted[at] = KINDS[n % 2], keys
    return planted


def audit(
    questions: Sequence[Question], systems: Sequence[str], keys: Any, scorer: str, folder: Path
) -> Any:
    rows = (
        {"model": name, "item_id": str(n), "input": q.text, "target": keys(n), "output": answer}
        for n, q in enumerate(questions)
        for name, answer in q.answers.items()
        if name in systems
    )
    (folder / "quiz.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for words in (["import", "quiz.jsonl", "--scorer", scorer], ["audit", "quiz", "--json"]):
        command = [sys.executable, "-m", "benchledger", *words]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode > (words[0] == "audit"):
            sys.exit(done.stderr)
    return json.loads(done.stdout)


def count(found: Any, planted: dict[int, tuple[str, Any]], items: int) -> list[tuple[int, int]]:
    """For each column of the table, how many items were found, and of how many."""
    suspects = set(map(int, found["suspects"]))
    failed = found["item_analysis"].get("failed_by_all", [])
    listed = suspects | {int(each["item"]) for each in failed}
    kinds = [{n for n, (kind, _) in planted.items() if kind == each} for each in KINDS]
    sound = set(range(items)) - set(planted)
    cells = [(suspects, each) for each in (set(planted), *kinds, sound)]
    cells += [(listed, set(planted)), (listed, sound)]
    return [(len(some & of), len(of)) for some, of in cells]


def trial(
    questions: Sequence[Question], systems: Sequence[str], scorer: str, share: float, seed: int
) -> list[tuple[int, int]]:
    planted = plant(questions, share, seed)
    with TemporaryDirectory() as folder:
        found = audit(
            questions,
            systems,
            lambda n: planted[n][1] if n in planted else questions[n].keys,
            scorer,
            Path(folder),
        )
    return count(found, planted, len(questions))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds answers/")
    parser.add_argument("--half", type=int, choices=(0, 1), default=1)
    parser.add_argument("--share", type=float, default=0.1, help="of the keys that are wrong")
    parser.add_argument("--plantings", type=int, default=16)
    given = parser.parse_args()
    trivia, sums = (list(each(given.data, given.half)) for each in (evouna, gsm8k))
    print("| Answers | Suspected | Another key | Near miss | Of sound | Or listed | Of sound |")
    print("|---|---|---|---|---|---|---|")
    for name, *arguments in (
        ("EVOUNA, 5 systems", trivia, SYSTEMS, "short_answer"),
        ("EVOUNA, 3 systems", trivia, ("fid", "chatgpt", "newbing"), "short_answer"),
        ("EVOUNA, 2 systems", trivia, ("gpt35", "newbing"), "short_answer"),
        ("GSM8K, 4 weak models", sums, SOLVERS, "numeric"),
    ):
        found, of = np.sum([trial(*arguments, given.share, n) for n in range(given.plantings)], 0).T
        print(f"| {name} |", *(f"{share:.1%} |" for share in found / of), flush=True)
