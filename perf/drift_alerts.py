"""How often nights alert on drift: python -m perf.drift_alerts --data FOLDER

CRUXEval has ten answers of a model to each item. To make a year of them, each run takes one of the
ten for each item, at random and with replacement. Nights thus have real decoding noise, and no
drift from day to day. Only the runs are written here: the night's own code screens, gates, confirms
and decides what to send.
"""

import argparse
import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pandas as pd

from benchledger.config.project import Project
from benchledger.domain.alerts import AlertRaised
from benchledger.domain.events import RunFinished, RunStarted, ScoresImported
from benchledger.domain.runs import CONFIRMS, Run, RunHeader
from benchledger.gating.baselines import promote
from benchledger.running.job import prepare_named
from benchledger.services.nightly.release import Release
from benchledger.services.nightly.summary import NightLog
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.runs import current_summary, find_run
from benchledger.storage.store import Store
from benchledger.storage.versions import register_benchmark, register_model
from benchledger.tracking.alerts.findings import AlertCollector
from benchledger.tracking.alerts.outbox import record_findings

ITEMS, REPEATS, EARLIER, AFTER_SWAP = 200, 10, 7, 7
TEAM = SimpleNamespace(fingerprint="team")


class Series:
    """The nights of one benchmark and model, in a ledger of their own."""

    def __init__(self, project: Project, store: Store, random: np.random.Generator) -> None:
        self.project, self.store, self._random = project, store, random
        self._job = prepare_named(project, "crux", "model")
        with store.writing() as writer:
            register_benchmark(writer, self._job.benchmark)
            register_model(writer, self._job.model.version, ())

    def run(self, repeats: np.ndarray, **tags: str) -> Run:
        benchmark, run = self._job.benchmark, secrets.token_hex(6)
        header = RunHeader(
            run=run,
            benchmark=benchmark.name,
            benchmark_version=benchmark.version,
            model="model",
            model_version=self._job.model.version.hash(),
            time=datetime.now(UTC),
            trial=bool(tags),
            tags=tags,
        )
        drawn = repeats[np.arange(ITEMS), self._random.integers(REPEATS, size=ITEMS)]
        scores = tuple((f"i{n}", 0, float(each)) for n, each in enumerate(drawn))
        self.store.append(RunStarted(header=header), ScoresImported(run=run, scores=scores))
        summary = current_summary(self.store, header, benchmark.entries)
        self.store.append(RunFinished(run=run, summary=summary))
        return find_run(self.store, run)

    def nights(self, repeats: np.ndarray, count: int) -> Counter[str]:
        """Count the fresh runs made for drift, and the alerts that tell of drift."""
        counts, before = Counter[str](), self._swaps_told()
        for _ in range(count):
            log = NightLog(self.project, runs=[self.run(repeats)])
            release = Release(log, "night", print)
            release.screen()
            for run in log.confirmations:
                log.confirmations[run] = self.run(repeats, **{CONFIRMS: run}).run
            release.gate()
            assert not log.warnings, log.warnings
            collector = AlertCollector("night", "")
            collector.read_decision(log.decision, log.drift)
            record_findings(self.store, TEAM, collector.findings)
            counts["fresh runs"] += len(log.only_drifted)
        counts["alerts"] = self._swaps_told() - before
        return counts

    def _swaps_told(self) -> int:
        """A regression's alert tells of a swap in place of an alert of its own."""
        alerts = [each.event.alert for each in read_indexed_events(self.store, AlertRaised)]
        return sum(
            each.topic.kind == "drift" or any(mark.startswith("drift ") for mark in each.marks)
            for each in alerts
        )


@contextmanager
def series_of(repeats: np.ndarray, random: np.random.Generator, gated: bool) -> Iterator[Series]:
    """Begin a series with a week of runs. If it is gated, the last of them is the baseline."""
    with TemporaryDirectory() as folder, chdir(folder):
        rows = (f"i{n},Question {n},yes\n" for n in range(ITEMS))
        Path("crux.csv").write_text("id,input,target\n" + "".join(rows))
        Path("benchledger.yaml").write_text(
            "models: {model: {id: endpoint/m, api_base: 'http://127.0.0.1:9'}}\n"
            "benchmarks: {crux: {dataset: crux.csv, scorer: exact}}"
        )
        project = Project.find()
        with project.open() as store:
            series = Series(project, store, random)
            week = [series.run(repeats) for _ in range(EARLIER)]
            if gated:
                promote(store, week[-1:])
            yield series


def close_pairs(
    data: Path, temperature: str, random: np.random.Generator
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield a model's name and scores, and those of another within 1 point, on random items."""
    table = pd.read_csv(data / "results" / f"cruxeval_output_t{temperature}_repeats.csv.gz")
    models = {
        str(name): rows.pivot(index="item_id", columns="repeat", values="score").to_numpy(float)
        for name, rows in table.groupby("model")
    }
    whole = {n: m for n, m in models.items() if m.shape[1] == REPEATS and not np.isnan(m).any()}
    while True:
        for name in random.permutation(list(whole)):
            old = whole[name]
            near = [
                m for m in whole.values() if m is not old and abs(m.mean() - old.mean()) <= 0.01
            ]
            if near:
                items = random.choice(len(old), ITEMS, replace=False)
                yield name, old[items], near[random.integers(len(near))][items]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--years", type=int, default=4, help="for each temperature")
    parser.add_argument("--swaps", type=int, default=20, help="for each temperature and kind")
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    pairs = {each: close_pairs(arguments.data, each, random) for each in ("0.2", "0.8")}
    kinds = {False: "without a baseline", True: "with a baseline"}
    for year in range(arguments.years):
        for temperature, models in pairs.items():
            (name, old, _), gated = next(models), year % 2 == 1
            with series_of(old, random, gated) as series:
                counts = series.nights(old, 365)
            print(
                f"Temperature {temperature}, {name}, {kinds[gated]}, 365 nights: "
                f"{counts['alerts']} false alerts (at most 1), {counts['fresh runs']} fresh runs",
                flush=True,
            )
    for temperature, models in pairs.items():
        for gated, kind in kinds.items():
            told, fresh = Counter[int](), 0
            for _ in range(arguments.swaps):
                _, old, new = next(models)
                with series_of(old, random, gated) as series:
                    counts = series.nights(new, AFTER_SWAP)
                told[counts["alerts"]] += 1
                fresh += counts["fresh runs"]
            print(
                f"Temperature {temperature}, {kind}, {AFTER_SWAP} nights after a swap: series by "
                f"number of alerts {sorted(told.items())}, {fresh} fresh runs in all",
                flush=True,
            )


if __name__ == "__main__":
    main()
