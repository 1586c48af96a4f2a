"""Writes a model's nights into a real ledger, from a picture of each item's outcomes."""

from datetime import timedelta
from uuid import uuid4

from benchledger.domain.benchmarks import Benchmark, ScorerSpec
from benchledger.domain.events import (
    AttemptFailed,
    ResponseRecorded,
    ResponseScored,
    RunFinished,
    RunStarted,
    RunStopped,
)
from benchledger.domain.items import Item
from benchledger.domain.models import ModelVersion
from benchledger.domain.runs import RunHeader
from benchledger.storage.runs import current_summary, find_run
from benchledger.storage.store import Batch
from benchledger.storage.versions import register_benchmark, register_model
from tests.dashboards.ledgers import START

_SCORES = {".": 1, "x": 0, "u": 0, "U": 1} | {str(n): n / 10 for n in range(10)}


def record_series(store, pictures, *, days=None, benchmark="sums", model="prod", edits=None):
    """Record a run for each character of the pictures, which are keyed by item id.

    `.` is right, `x` wrong, a digit tenths of a score, `!` an error, `?` no answer and a space not
    in the version. `U` and `u` are right and wrong answers that were used again. A list of pictures
    gives an item's repeats. `edits` maps an id to the run from which its reference is another.
    """
    repeats = {id: [each] if isinstance(each, str) else each for id, each in pictures.items()}
    [nights] = {len(picture) for each in repeats.values() for picture in each}
    runs = []
    with store.writing() as writer:
        for night, day in enumerate(days or range(nights)):
            marks = {id: [p[night] for p in each] for id, each in repeats.items()}
            marks = {id: each for id, each in marks.items() if each[0] != " "}
            items = tuple(
                Item(
                    id=id,
                    input=f"What does the policy say about {id}?",
                    target="new" if night >= (edits or {}).get(id, nights) else "old",
                    category=f"Questions on refunds, returns and exchanges, part {len(id) % 3}",
                )
                for id in marks
            )
            version = Benchmark(benchmark, items, ScorerSpec(name="exact", revision=1))
            runs.append(_record(writer, version, model, day, marks))
    return [find_run(store, run) for run in runs]


def _record(writer, benchmark, name, day, marks):
    model = ModelVersion(id=f"openai/{name}")
    register_benchmark(writer, benchmark)
    register_model(writer, model)
    header = RunHeader(
        run=uuid4().hex[:12],
        benchmark=benchmark.name,
        benchmark_version=benchmark.version,
        model=name,
        model_version=model.hash(),
        time=START + timedelta(days=day),
        repeats=max(map(len, marks.values())),
    )
    batch = Batch()
    batch.add(RunStarted(header=header))
    for item, each in marks.items():
        for repeat, mark in enumerate(each):
            slot = {"run": header.run, "item": item, "repeat": repeat}
            if mark == "!":
                cause = {"kind": "timeout", "message": batch.text("No reply in 60 s")}
                batch.add(AttemptFailed(**slot, **cause, attempt=1, final=True))
            elif mark != "?":
                answer = batch.text(f"Answer to {item} on day {day}")
                batch.add(ResponseRecorded(**slot, answer=answer, reused=mark in "uU"))
                batch.add(ResponseScored(**slot, value=_SCORES[mark]))
    writer.write(batch)
    summary = current_summary(writer, header)
    stopped = RunStopped(run=header.run, reason="interrupted", summary=summary)
    writer.append(stopped if summary.pending else RunFinished(run=header.run, summary=summary))
    return header.run
