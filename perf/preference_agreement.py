"""`compare --judge` on LLMBar's stored verdicts, and its error rates on simulated judges.

python -m perf.preference_agreement --data FOLDER

LLMBar's output 1 is the baseline's answer, and output 2 the candidate's. `swapped` says that output
2 was shown first. `winner` names an output, whichever place it had, and is empty where the judge
gave no verdict.
"""

import argparse
import json
import logging
import sys
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

import benchledger
from benchledger.domain.preferences import Preference
from benchledger.stats.win_rates import WinRate

ALPHA = 0.025
_JUDGE = """
import json, pathlib, re

WINNERS = json.loads(pathlib.Path(__file__).with_name("winners.json").read_text())


def replay(prompt):
    rubric, item, first = (
        re.search(rf"<{part}-\\w+>\\n(.*)", prompt)[1] for part in ("rubric", "task", "answer_a")
    )
    winner = WINNERS[f"{rubric} {item} {int(first == 'Output 2')}"]
    if not winner:
        return "I cannot say."
    return json.dumps({"reason": "", "verdict": "A" if first == f"Output {winner}" else "B"})
"""


class Counts(NamedTuple):
    wins: int
    losses: int
    ties: int
    unjudged: int
    first: float
    """The share of the choices on whole pairs that went to the answer shown first."""

    @classmethod
    def in_file(cls, rows: pd.DataFrame) -> "Counts":
        both = rows.pivot(index="item_id", columns="swapped", values="winner")
        whole = both[(both != "").all(axis=1)]
        wins, losses = (int((whole == output).all(axis=1).sum()) for output in "21")
        first = ((whole["0"] == "1").mean() + (whole["1"] == "2").mean()) / 2
        return cls(
            wins, losses, len(whole) - wins - losses, len(both) - len(whole), round(first, 9)
        )

    @classmethod
    def of(cls, found: Preference) -> "Counts":
        first = round(found.position.rate, 9) if found.position else np.nan
        return cls(found.wins, found.losses, found.ties, sum(found.unjudged.values()), first)


def read_verdicts(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / "judges/llmbar_verdicts.csv.gz", dtype=str, keep_default_na=False)


def replay(verdicts: pd.DataFrame) -> Iterator[tuple[str, Preference, Counts]]:
    """Compare two runs under each judge and prompt, in a ledger in the current folder.

    The rubric tells the scripted judge whose verdicts to give.
    """
    winners = {
        f"{row.judge}, {row.prompt} {row.item_id} {row.swapped}": row.winner
        for row in verdicts.itertuples()
    }
    Path("winners.json").write_text(json.dumps(winners))
    Path("llmbar_judge.py").write_text(_JUDGE)
    runs = {}
    with benchledger.open("ledger.db") as ledger:
        for (judge, prompt), rows in verdicts.groupby(["judge", "prompt"]):
            if (items := tuple(sorted(set(rows.item_id)))) not in runs:
                dataset = [{"id": item, "input": item} for item in items]
                runs[items] = [
                    ledger.run(dataset, benchmark_name="llmbar", scorer="none", model=each)
                    for each in (_output_1, _output_2)
                ]
            name = f"{judge}, {prompt}"
            found = ledger.compare(*runs[items], judge="python:llmbar_judge:replay", rubric=name)
            assert found.preference
            yield name, found.preference, Counts.in_file(rows)


def _output_1(prompt: str) -> str:
    return "Output 1"


def _output_2(prompt: str) -> str:
    return "Output 2"


class Design(NamedTuple):
    """Simulated pairs. Those of one cluster have the same outcome 80% of the time."""

    name: str
    clusters: int
    size: int
    win: float
    loss: float


class Rates(NamedTuple):
    worse: float
    better: float
    covered: float


DESIGNS = (
    Design("20 items, even", 20, 1, 0.4, 0.4),
    Design("200 items, even", 200, 1, 0.3, 0.3),
    Design("200 items, even, 90% ties", 200, 1, 0.05, 0.05),
    Design("40 items x 5 repeats, even", 40, 5, 0.35, 0.35),
    Design("10 groups of 20, even", 10, 20, 0.4, 0.4),
    Design("100 items, win rate 40%", 100, 1, 0.25, 0.45),
    Design("200 items, win rate 40%", 200, 1, 0.25, 0.45),
    Design("40 items x 5 repeats, win rate 40%", 40, 5, 0.25, 0.45),
)


def simulate(design: Design, trials: int, *, clustered: bool = True) -> Rates:
    """Measure how often each verdict is given, and how often the interval holds the true rate."""
    random, shape = np.random.default_rng(0), (trials, design.clusters, design.size)
    chances = [design.loss, 1 - design.win - design.loss, design.win]
    shared, own = (random.choice([-1, 0, 1], each, p=chances) for each in ((*shape[:2], 1), shape))
    outcomes = np.where(random.random(shape) < 0.8, shared, own).reshape(trials, -1)
    pairs = np.arange(outcomes.shape[1])
    clusters = (pairs // design.size if clustered else pairs).tolist()
    low, high = np.transpose(
        [WinRate(each, np.ones(len(pairs)), clusters).interval(ALPHA) for each in outcomes]
    )
    truth = (1 + design.win - design.loss) / 2
    return Rates(np.mean(high < 0.5), np.mean(low > 0.5), np.mean((low <= truth) & (truth <= high)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--trials", type=int, default=2000)
    arguments = parser.parse_args()
    logging.getLogger("benchledger").setLevel(logging.ERROR)  # The table has the warnings.
    verdicts, faults = read_verdicts(arguments.data), 0
    print("| Judge | Won | Lost | Tied | Not judged | As in the file | First wins | Verdict |")
    with TemporaryDirectory() as folder, chdir(folder):
        for name, found, expected in replay(verdicts):
            ours, position = Counts.of(found), found.position
            assert position
            faults += ours != expected
            leaning = "{:.1%} ({:.1%} to {:.1%})".format(position.rate, *position.interval)
            warned = ", warned" * any("sees" in each for each in found.warnings)
            cells = name, *ours[:4], ours == expected, leaning + warned, found.verdict
            print("|", " | ".join(map(str, cells)), "|", flush=True)
    print("\n| Simulated | Worse | Better | The 95% interval holds the truth |")
    for design in DESIGNS:
        rates = simulate(design, arguments.trials)
        limit = ALPHA + 3 * np.sqrt(ALPHA / arguments.trials)
        faults += design.win == design.loss and max(rates.worse, rates.better) > limit
        print(f"| {design.name} |", " | ".join(f"{each:.1%}" for each in rates), "|", flush=True)
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
