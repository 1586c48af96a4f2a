"""Large ledgers to measure on: 2 benchmarks of 1,000 items and 5 models, night after night.

In each, `sums:model-0` is the last night's run, and the first night's are the baselines.
"""

import csv
import json
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, product
from pathlib import Path
from random import Random
from string import ascii_lowercase
from tempfile import TemporaryDirectory

import benchledger
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.events import ResponseRecorded, ResponseScored, RunFinished, RunStarted
from benchledger.domain.items import Item
from benchledger.domain.models import ModelVersion
from benchledger.domain.runs import RunHeader
from benchledger.scoring.registry import build_scorer
from benchledger.storage.results import read_results
from benchledger.storage.store import Batch, Store, Writer
from benchledger.storage.summaries import summarize
from benchledger.storage.versions import register_benchmark, register_model
from perf.endpoint import sums

BENCHMARKS = ("sums", "more-sums")
MODELS = tuple(f"model-{n}" for n in range(5))
ITEMS = tuple(Item(**row, category=f"topic-{n % 8}") for n, row in enumerate(sums(1000)))
RESULTS_A_NIGHT = len(BENCHMARKS) * len(MODELS) * len(ITEMS)
_FIRST_NIGHT = datetime(2025, 1, 1, 2, tzinfo=UTC)


def cached(kind: str, scratch: Path, nights: int = 100) -> Path:
    """A SQLite ledger of a kind in BUILDERS, built the first time that it is asked for."""
    path = scratch / "ledgers" / f"{kind}-{nights}.db"
    if not path.exists():
        print(f"Building {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as folder:
            unfinished = Path(folder, path.name)
            BUILDERS[kind](unfinished, nights)
            promote_first_night(unfinished)
            unfinished.rename(path)
    return path


def promote_first_night(location: Path | str) -> None:
    with benchledger.open(location) as ledger:
        ledger.promote(*(run for run in ledger.runs() if run.time == _FIRST_NIGHT))


def write_table(path: Path, nights: int) -> None:
    """The results as a CSV file for `import`."""
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["date", "benchmark", "model", "item_id", "category", "score"])
        for time, benchmark, model in _runs(nights):
            key = time.isoformat(), benchmark, model
            scores = _scores(time, benchmark, model)
            table.writerows((*key, item.id, item.category, score) for item, score in scores)


def write_text_table(path: Path, models: int, items: int) -> None:
    """Shuffled results with some 650 characters of text each, as CSV or JSON Lines for `import`."""
    draw = Random(0)
    words = ["".join(draw.choices(ascii_lowercase, k=draw.randint(2, 9))) for _ in range(5000)]
    prose = " ".join(draw.choices(words, k=200_000))

    def row(number: int) -> dict[str, object]:
        model, item = divmod(number, items)
        question, answer = item * 7 % 1_000_000, draw.randrange(1_000_000)
        return {
            "model": f"model-{model}",
            "item_id": f"item-{item}",
            "score": draw.randint(0, 1),
            "input": f"Question {item}: {prose[question : question + 200]}?",
            "target": prose[question + 200 : question + 300],
            "answer": f'{prose[answer : answer + 300]},\nand so "{number}".',
        }

    rows = map(row, draw.sample(range(models * items), models * items))
    with path.open("w", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(f"{json.dumps(each)}\n" for each in rows)
        else:
            table = csv.DictWriter(file, list(row(0)))
            table.writeheader()
            table.writerows(rows)


def _build_imported(path: Path, nights: int) -> None:
    write_table(path.with_suffix(".csv"), nights)
    with benchledger.open(path) as ledger:
        ledger.import_results(path.with_suffix(".csv"))


def _build_live(path: Path, nights: int) -> None:
    """The events of real runs, with an answer text of its own for every result."""
    scorer = build_scorer("numeric", {}).spec
    benchmarks = {name: Benchmark(name, ITEMS, scorer) for name in BENCHMARKS}
    with Store(path) as store:
        for number, (time, benchmark, model) in enumerate(_runs(nights)):
            version = ModelVersion(id=f"endpoint/{model}")
            header = RunHeader(
                run=Random(number).randbytes(6).hex(),
                benchmark=benchmark,
                benchmark_version=benchmarks[benchmark].version,
                model=model,
                model_version=version.hash(),
                time=time,
            )
            with store.writing() as writer:
                register_model(writer, version)
                write_run(writer, benchmarks[benchmark], header)


def write_run(writer: Writer, benchmark: Benchmark, header: RunHeader) -> None:
    register_benchmark(writer, benchmark)
    batch, draw = Batch(), Random(header.run)
    batch.add(RunStarted(header=header))
    scores = _scores(header.time, header.benchmark, header.model)
    for item, score in islice(scores, len(benchmark.entries)):
        slot = {"run": header.run, "item": item.id, "repeat": 0}
        number = str(int(item.target[0]) + 1 - score)
        answer = f"Working {header.run}-{item.id}: add the units, then carry.\nANSWER: {number}"
        usage = {"input_tokens": 12, "output_tokens": draw.randint(15, 40), "cost_usd": 2e-5}
        served = {"latency_s": draw.lognormvariate(0, 0.4), "served_model": header.model}
        text = batch.text(answer)
        batch.add(ResponseRecorded(**slot, answer=text, finish_reason="stop", **usage, **served))
        batch.add(ResponseScored(**slot, value=score, extracted=batch.text(number)))
    writer.write(batch)
    summary = summarize(benchmark.entries, read_results(writer, header.run), len(benchmark.entries))
    writer.append(RunFinished(run=header.run, summary=summary))


def _runs(nights: int) -> Iterator[tuple[datetime, str, str]]:
    times = (_FIRST_NIGHT + timedelta(days=night) for night in range(nights))
    return product(times, BENCHMARKS, MODELS)


def _scores(time: datetime, benchmark: str, model: str) -> Iterator[tuple[Item, int]]:
    """Items keep their difficulty and models their ability, and each night adds noise."""
    difficulty, noise = Random(benchmark), Random(f"{time} {benchmark} {model}")
    ability = 0.6 + 0.06 * MODELS.index(model)
    return ((item, int(difficulty.random() + noise.gauss(0, 0.1) < ability)) for item in ITEMS)


BUILDERS: dict[str, Callable[[Path, int], None]] = {
    "imported": _build_imported,
    "live": _build_live,
}
