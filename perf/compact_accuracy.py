"""Measures how well `compact` ranks models that it never saw, on public results.

Each split gives half of a file's models, with all their versions, to the selection, and scores the
other half. For speed the splits call the command's own selection in this process. The first of each
file also goes through `import` and `compact`, which must give the same items and weights.
"""

import argparse
import csv
import gzip
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.random import default_rng

from benchledger.compact.families import count_families
from benchledger.compact.problem import CompactRequest, SelectionProblem
from benchledger.compact.rank_agreement import pairwise
from benchledger.compact.subset_choice import random_subsets, scores_on, split
from benchledger.compact.subsets import Subset
from benchledger.compact.targets import TargetBenchmark, TargetTable, read_target
from benchledger.queries.versions import find_version
from benchledger.stats.linking import Integers
from benchledger.storage.store import Store
from perf.measuring import BENCHLEDGER, check, measure

TARGETS = {"swebench_verified": 95, "cruxeval_output_t": 93}
MOST_BELOW_RANDOM = 0.5
SEALED = ("open_ds1000", "open_gpqa_cot")
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def name_of(file: Path) -> str:
    return file.name.removesuffix(".csv.gz")


def load(
    files: Sequence[Path], order: CompactRequest, folder: Path
) -> tuple[SelectionProblem, list[TargetBenchmark]]:
    """The sources of `order`, and the other files as targets."""
    measure([BENCHLEDGER, "import", *files], folder)
    with Store(folder / ".benchledger/ledger.db") as store:
        read = [read_target(store, find_version(store, name_of(file))) for file in files]
        table = TargetTable.of(store, [each for each in read if each.name in order.benchmarks])
        others = [each for each in read if each.name not in order.benchmarks]
        return SelectionProblem.of(store, order, table, []), others


def confirm(
    files: Sequence[Path], bench: SelectionProblem, seen: Integers, subset: Subset, folder: Path
) -> float:
    """The command's time, in a ledger that holds nothing of the other models."""
    folder.mkdir()
    names = set(bench.table.names(seen))
    for file in files:
        with gzip.open(file, "rt", encoding="utf-8", newline="") as whole:
            header, *rows = csv.reader(whole)
        with (folder / f"{name_of(file)}.csv").open("w", encoding="utf-8", newline="") as half:
            kept = (row for row in rows if row[header.index("model")] in names)
            csv.writer(half).writerows([header, *kept])
    measure([BENCHLEDGER, "import", *folder.glob("*.csv")], folder)
    command = [
        BENCHLEDGER,
        "compact",
        *bench.request.benchmarks,
        "--size",
        bench.request.size,
        "--json",
    ]
    done = measure(command, folder, ONE_THREAD)
    ids = (bench.table.columns[item].id for item in subset.items)
    frozen = {item["compact_id"]: item["weight"] for item in done.json()["items"]}
    same = frozen == dict(zip(ids, subset.weights.tolist(), strict=True))
    check(same, f"The command chose other items of {bench.request.benchmarks}.")
    return done.cpu_seconds


def study(files: Sequence[Path], sealed: Sequence[str], given: argparse.Namespace) -> list[bool]:
    """Prints a row for each target, and returns whether it is met."""
    sources = tuple(name_of(file) for file in files if name_of(file) not in sealed)
    random = default_rng(given.seed)
    with TemporaryDirectory() as scratch:
        bench, others = load(
            files, CompactRequest(benchmarks=sources, size=given.size), Path(scratch)
        )
        pool = bench.table.pool
        models = count_families(pool.families)
        title = sources[0] if len(sources) == 1 else f"{len(sources)} open_* sources together"
        if models < 4:
            print(f"| {title} | {models} | too few models to split | | | | | |")
            return []
        targets = {title: pool.targets}
        targets |= {f"{each.name}, sealed": each.totals(bench.table.models) for each in others}
        figures, methods = {name: [] for name in targets}, Counter[str]()
        for number in range(given.splits):
            halves = split(models, models // 2, random)
            seen, unseen = (np.flatnonzero(np.isin(pool.families, each)) for each in halves)
            # Each split has its own --seed, so that no lucky or unlucky sample is in all of them.
            method, subset, _ = bench.choose(seen, default_rng(number).spawn(2)[0])
            if number == 0:
                seconds = confirm(files, bench, seen, subset, Path(scratch) / "half")
            methods[method] += 1
            half = pool.of_models(unseen)
            chance = [scores_on(half, each) for each in random_subsets(half, given.size, random)]
            series = [scores_on(half, subset)], chance, [half.targets]
            for name, target in targets.items():
                agree = partial(pairwise, targets=target[unseen], families=half.families)
                figures[name].append([np.mean(list(map(agree, draws))) for draws in series])
    how = ", ".join(f"{method} {count}" for method, count in methods.most_common())
    return [row(name, models, each, f"{how} | {seconds:.1f} s") for name, each in figures.items()]


def row(name: str, models: int, figures: list[list[float]], rest: str) -> bool:
    ours, chance, whole = 100 * np.nanmean(figures, axis=0)
    goal = max([0, *(least for start, least in TARGETS.items() if name.startswith(start))])
    met = bool(ours >= max(goal, chance - MOST_BELOW_RANDOM))
    error = 100 * np.nanstd(figures, axis=0, ddof=1)[0] / np.sqrt(len(figures))
    cells = f"{ours:.2f} ± {error:.2f} | {chance:.2f} | {whole:.1f} | {rest}"
    print(f"| {name} | {models} | {cells} | {'yes' if met else '**no**'} |", flush=True)
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with result tables, as NAME.csv.gz")
    parser.add_argument("--size", type=int, default=50)
    parser.add_argument("--splits", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the splits")
    parser.add_argument("--only", nargs="+", default=[""], help="starts of names, or `across`")
    given = parser.parse_args()
    every = sorted(given.folder.absolute().glob("*.csv.gz"))
    check(bool(every), f"{given.folder} has no .csv.gz file.")
    studies = {name_of(file): ([file], ()) for file in every}
    if set(SEALED) <= studies.keys():
        studies["across"] = [file for file in every if file.name.startswith("open_")], SEALED
    print("| Target | Models | Compact | Random | All items | Methods | Command's CPU | Met |")
    print("|---|---:|---:|---:|---:|---|---:|---|", flush=True)
    wanted = (each for name, each in studies.items() if name.startswith(tuple(given.only)))
    met = [one for each in wanted for one in study(*each, given)]
    sys.exit(not all(met))
