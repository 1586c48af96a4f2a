"""Writes runs with chosen dates, versions and scores into a real ledger."""

from datetime import UTC, datetime, timedelta
from uuid import uuid4

from benchledger.domain.benchmarks import Benchmark, ScorerSpec
from benchledger.domain.events import RunFinished, RunStarted, RunStopped, ScoresImported
from benchledger.domain.items import Item
from benchledger.domain.models import ModelVersion
from benchledger.domain.runs import RunHeader
from benchledger.storage.runs import current_summary, find_run
from benchledger.storage.versions import register_benchmark, register_model

START = datetime(2025, 3, 1, 2, tzinfo=UTC)


def sums(items=40, name="sums", scorer="exact", prompt=None):
    questions = tuple(Item(id=str(n), input=f"{n} + 1?", target=str(n + 1)) for n in range(items))
    return Benchmark(name, questions, ScorerSpec(name=scorer, revision=1), prompt)


def record(
    store,
    day,
    right=30,
    *,
    name="prod",
    benchmark=None,
    status="complete",
    trial=False,
    imported=False,
    **model,
):
    """A run with the first `right` items right. Unless complete, it has scored only those."""
    benchmark = benchmark or sums()
    version = ModelVersion(**{"id": "openai/small"} | model)
    header = RunHeader(
        run=uuid4().hex[:12],
        benchmark=benchmark.name,
        benchmark_version=benchmark.version,
        model=name,
        model_version=version.hash(),
        time=START + timedelta(days=day),
        trial=trial,
        imported=imported,
    )
    scores = [(item.id, 0, float(n < right)) for n, item in enumerate(benchmark.items)]
    with store.writing() as writer:
        register_benchmark(writer, benchmark)
        register_model(writer, version)
        writer.append(
            RunStarted(header=header),
            ScoresImported(
                run=header.run, scores=scores[: None if status == "complete" else right]
            ),
        )
        summary = current_summary(writer, header)
        if status == "complete":
            writer.append(RunFinished(run=header.run, summary=summary))
        elif status == "stopped":
            writer.append(RunStopped(run=header.run, reason="interrupted", summary=summary))
    return find_run(store, header.run)
