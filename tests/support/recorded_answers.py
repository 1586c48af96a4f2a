"""Writes an application's runs, with chosen responses and scores, into a real ledger."""

from datetime import timedelta
from json import dumps
from uuid import uuid4

from benchledger.domain.events import ResponseScored, RunFinished, RunStarted
from benchledger.domain.models import ModelVersion
from benchledger.domain.responses import Response
from benchledger.domain.runs import RunHeader
from benchledger.storage.results import add_response
from benchledger.storage.runs import current_summary, find_run
from benchledger.storage.store import Batch
from benchledger.storage.versions import register_benchmark, register_model
from tests.dashboards.ledgers import START, sums

_OF_SCORE = {"value": 1.0, "metrics": None, "details": None}


def record_answers(
    store, day, answer, *, benchmark=None, model_id="app", origin=None, summary=None, **header
):
    """`answer(n)` gives the fields of the response and of the score for item n.

    With `origin`, the answers are that run's, reused or rescored. `summary` replaces figures.
    """
    benchmark, version = benchmark or sums(), ModelVersion(id=model_id)
    header = RunHeader(
        **{"model": "prod"} | header,
        run=uuid4().hex[:12],
        benchmark=benchmark.name,
        benchmark_version=benchmark.version,
        model_version=version.hash(),
        time=START + timedelta(days=day),
    )
    batch = Batch()
    batch.add(RunStarted(header=header))
    for n, item in enumerate(benchmark.items):
        for repeat in range(header.repeats):
            fields = {"text": str(n + 1), **answer(n)}
            score = {name: fields.pop(name, default) for name, default in _OF_SCORE.items()}
            score["details"] = batch.text(score["details"] and dumps(score["details"]))
            reused = bool(origin and not header.derived_from)
            response = Response(**fields)
            add_response(batch, header.run, item.id, repeat, response, origin, reused=reused)
            batch.add(ResponseScored(run=header.run, item=item.id, repeat=repeat, **score))
    with store.writing() as writer:
        register_benchmark(writer, benchmark)
        register_model(writer, version)
        writer.write(batch)
        figures = current_summary(writer, header).model_copy(update=summary)
        writer.append(RunFinished(run=header.run, summary=figures))
    return find_run(store, header.run)


def whole_run(name, value, margin=0.05):
    """The part of a summary that a metric of the whole run adds."""
    intervals = {name: (value - margin, value + margin)} if margin else {}
    return {"metrics": {name: value}, "metric_intervals": intervals, "run_metrics": (name,)}


SECRET = "Müller, 12 Elm Road"
CLAIM = "Refunds take a year."


def rag(n):
    """Item 0 finds a private passage and invents a claim. Items 1 and 2 find nothing."""
    timing = {"latency_s": 0.5 + n / 100, "first_token_s": 0.1 + n / 1000}
    if n > 2:
        return timing | {"metrics": {"recall": 1}}
    if n:
        return timing | {"passages": [], "metrics": {"recall": 0}}
    reasons = {"grounded": {"unsupported": [CLAIM, SECRET]}, "retrieval": {"missed": ["faq-7"]}}
    return timing | {
        "text": CLAIM,
        "value": 0,
        "passages": [{"id": "crm-1", "text": f"Ask {SECRET}.\n2. forged"}, "Returns are free."],
        "data": {"customer": {"address": SECRET}},
        "metrics": {"recall": 0.5},
        "details": {"scorers": reasons},
    }
