"""Measures how well `grounded` agrees with the people who labelled BEGIN's Wizard of Wikipedia.

python -m perf.grounded_agreement --data FOLDER --judge ID [--api-base URL]

A score of 1 stands for "Fully attributable", and any other for "Not fully attributable". Replies
labelled "Generic" make no claim, so they are neither: they are judged, and reported apart.
"""

import argparse
import gzip
import json
import sys
from collections import Counter
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from scipy.stats import binomtest

from benchledger.config.project import Project
from benchledger.config.scorers import resolve_scorer
from benchledger.config.settings import Settings
from benchledger.domain.benchmarks import ScorerSettings
from benchledger.domain.errors import BenchledgerError
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, Score
from benchledger.domain.spending import BudgetLimit
from benchledger.llm.base import StopRequested
from benchledger.scoring.base import ScoringError
from benchledger.scoring.registry import load_scorer
from benchledger.sessions.model_session import ModelSession
from benchledger.stats.agreement import kappa

ATTRIBUTABLE, GENERIC = "Fully attributable", "Generic"

Row = dict[str, str]


def draw(folder: Path, count: int, seed: int) -> list[Row]:
    with gzip.open(folder / "answers/begin_wow.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    return Random(seed).sample(rows, min(count, len(rows)))


def judge(rows: list[Row], settings: dict[str, object]) -> list[Score | ScoringError]:
    """Grade each reply as a run would, with a ledger that is thrown away."""
    answers = [
        (Item(input=row["message"], context=row["knowledge"]), Response(text=row["response"]))
        for row in rows
    ]
    with TemporaryDirectory() as folder:
        project = Project(Path(folder), Settings(), f"{folder}/ledger.db")
        spec = resolve_scorer(project, ScorerSettings.of("grounded", settings))
        with project.open() as store:
            session = ModelSession(store, "agreement", BudgetLimit(), "audit")
            return session.grade(load_scorer(spec, project.folder), answers)


def share(hits: list[bool]) -> str:
    """Format a share with its Wilson interval."""
    if not hits:
        return "none"
    low, high = binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    return f"{sum(hits)} of {len(hits)}, {sum(hits) / len(hits):.1%} ({low:.1%} to {high:.1%})"


def report(judged: list[tuple[Row, Score]]) -> None:
    compared = [(row, score) for row, score in judged if row["begin_label"] != GENERIC]
    pairs = [(score.value == 1, row["begin_label"] == ATTRIBUTABLE) for row, score in compared]
    generic = [score.value == 1 for row, score in judged if row["begin_label"] == GENERIC]
    # Several systems replied to each message.
    estimate = pairs and kappa(pairs, [row["message"] for row, _ in compared])
    figures = {
        "Agreement": share([ours == theirs for ours, theirs in pairs]),
        "Kappa": estimate or "undefined",
        "Attributable replies accepted": share([ours for ours, theirs in pairs if theirs]),
        "Other replies caught": share([not ours for ours, theirs in pairs if not theirs]),
        "Replies in which it found no claim": share([not s.metrics["answered"] for _, s in judged]),
        "Generic replies accepted, left out of the first four": share(generic),
    }
    print("| Figure | Value (95% interval) |\n|---|---|")
    for name, value in figures.items():
        print(f"| {name} | {value} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--judge", required=True, metavar="ID")
    parser.add_argument("--api-base", metavar="URL")
    parser.add_argument("--max-tokens", type=int)
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    settings = {"model": given.judge, "api_base": given.api_base, "max_tokens": given.max_tokens}
    rows = draw(given.data, given.rows, given.seed)
    try:
        scores = judge(rows, {name: value for name, value in settings.items() if value})
    except (BenchledgerError, StopRequested) as error:
        sys.exit(str(error))
    judged = [(row, s) for row, s in zip(rows, scores, strict=True) if isinstance(s, Score)]
    print(
        f"{given.judge} gave a verdict on {len(judged)} of {len(rows)} rows (seed {given.seed}).\n"
    )
    report(judged)
    errors = Counter(str(each) for each in scores if isinstance(each, ScoringError))
    for message, count in errors.most_common():
        print(f"\nLeft out, {count}: {message}")
    sys.exit(int(bool(errors)))


if __name__ == "__main__":
    main()
