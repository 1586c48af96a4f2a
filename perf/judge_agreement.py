"""Our agreement figures beside those of scikit-learn and the krippendorff package.

python -m perf.judge_agreement --data FOLDER
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import krippendorff
import pandas as pd
from sklearn.metrics import cohen_kappa_score

from benchledger.stats.agreement import AgreementEstimate, alpha, kappa

TOLERANCE = 1e-9


class Figure(NamedTuple):
    measure: str
    ours: AgreementEstimate
    theirs: float

    @property
    def gap(self) -> float:
        return abs(self.ours.value - self.theirs)


def llmbar(folder: Path) -> Iterator[Figure]:
    """Each judge against the label, over all its prompts and both orders of the two answers."""
    verdicts = pd.read_csv(folder / "judges/llmbar_verdicts.csv.gz").dropna(subset="winner")
    for judge, rows in verdicts.groupby("judge"):
        ours = kappa(rows[["winner", "human_label"]], list(rows.item_id))
        theirs = cohen_kappa_score(rows.winner, rows.human_label)
        yield Figure(f"LLMBar, {judge} and people: kappa", ours, theirs)


def summeval(folder: Path) -> Iterator[Figure]:
    """Grades from 1 to 5, read as partial credit. The summaries of one article are a cluster."""
    ratings = pd.read_csv(folder / "judges/alttest_summeval.csv.gz")
    table = ratings.pivot(index="item_id", columns="rater", values="label")
    articles = [item.partition("__")[0] for item in table.index]
    raters = ratings.groupby("rater_type").rater.unique()
    for kind, who in (("human", "the experts"), ("llm", "the judges")):
        grades = table[raters[kind]]
        theirs = krippendorff.alpha(grades.T.to_numpy(), level_of_measurement="interval")
        yield Figure(f"SummEval, among {who}: alpha", alpha((grades - 1) / 4, articles), theirs)
    for judge in raters["llm"]:
        pairs = table.melt(id_vars=judge, value_vars=raters["human"])[[judge, "value"]]
        ours = kappa((pairs - 1) / 4, articles * len(raters["human"]))
        scale = range(pairs.min(axis=None), pairs.max(axis=None) + 1)
        theirs = cohen_kappa_score(pairs[judge], pairs.value, labels=scale, weights="quadratic")
        yield Figure(f"SummEval, {judge} and the experts: weighted kappa", ours, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    folder = parser.parse_args().data
    figures = [*llmbar(folder), *summeval(folder)]
    print("| Figure | Ours | 95% interval | Theirs |\n|---|---|---|---|")
    for measure, (value, (low, high)), theirs in figures:
        print(f"| {measure} | {value:.4f} | {low:.2f} to {high:.2f} | {theirs:.4f} |")
    gap = max(figure.gap for figure in figures)
    print(f"\nThe largest difference is {gap:.0e}.")
    sys.exit(int(gap > TOLERANCE))


if __name__ == "__main__":
    main()
