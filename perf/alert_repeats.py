"""How often one lasting drop is announced, when every night is noisy. The aim is once.

python -m perf.alert_repeats
"""

import csv
from collections import Counter, defaultdict
from contextlib import chdir
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import benchledger
from benchledger.config.project import Project
from benchledger.tracking.alerts.findings import AlertCollector
from benchledger.tracking.alerts.repeats import new_notices, recoveries

SERIES, ITEMS, CATEGORIES, BEFORE, AFTER = 20, 200, 5, 10, 20


def write_night(number, scores):
    day = date(2025, 1, 1) + timedelta(number)
    with Path("night.csv").open("w") as file:
        rows = (("m", n, f"c{n % CATEGORIES}", int(score), day) for n, score in enumerate(scores))
        csv.writer(file).writerows([("model", "item", "category", "score", "date"), *rows])


def alerts_after(drop, random):
    """The number of each kind, over the nights after the drop."""
    chances = random.beta(2, 0.5, ITEMS)
    heard, told, runs = defaultdict(list), Counter(), []
    with TemporaryDirectory() as folder, chdir(folder), benchledger.open() as ledger:
        for night in range(BEFORE + AFTER):
            share = 1 if night < BEFORE else 1 - drop / chances.mean()
            write_night(night, random.random(ITEMS) < chances * share)
            runs += ledger.import_results("night.csv", benchmark="b")
            if night < BEFORE:
                continue
            finder = AlertCollector(None, "")
            finder.read_decision(ledger.gate(runs[-1], baseline=runs[0]))
            with Project.find().open() as store:
                finder.read_trends(store, "b", ["m"])
            for topic in recoveries(finder.findings, heard):
                del heard[topic]
            for notice in list(new_notices(finder.findings, heard)):
                heard[notice.alert.topic].append(notice.alert)
                told[notice.alert.topic.kind] += 1
    return told


if __name__ == "__main__":
    for drop in (0.2, 0.08):
        series = [alerts_after(drop, np.random.default_rng(seed)) for seed in range(SERIES)]
        for kind in ("regression", "change_point"):
            counts = Counter(told[kind] for told in series)
            print(f"{drop:.0%} {kind}: series by number of alerts {sorted(counts.items())}")
