"""Models of graded skill, as a table of results or behind the test server."""

import re
import zlib
from pathlib import Path

import numpy as np
import yaml

from benchledger.config.project import Project
from benchledger.storage.event_index import read_indexed_events
from tests.support.cli import write_rows
from tests.support.server import Reply, sums


def results(models=12, items=60, seed=0, prefix="q"):
    """Rows to import. A higher number is a stronger model, and only even items show it."""
    random = np.random.default_rng(seed)
    skill, hardness = np.linspace(-2, 2, models)[:, None], random.uniform(-2, 2, items)
    odds = np.where(np.arange(items) % 2, 0, 4 * (skill - hardness))
    scores = random.logistic(size=odds.shape) < odds
    return [
        {"model": f"m{model:02d}", "item_id": f"{prefix}{item}", "score": int(score)}
        for (model, item), score in np.ndenumerate(scores)
    ]


def load(cli, name, rows):
    done = cli("import", write_rows(f"{name}.jsonl", rows), "--json")
    assert done.code == 0, done.err
    return done.json


def filed(kind):
    with Project.find().open() as store:
        return read_indexed_events(store, kind)


def answer(body):
    """skillN gets N% of the sums right, and the same ones as any weaker model."""
    text = body["messages"][-1]["content"]
    skill = int(body["model"].removeprefix("skill"))
    if found := re.search(r"has (\d+) crates of (\d+)", text):
        right = int(found[1]) * int(found[2])
    else:
        found = re.search(r"What is (\d+) \+ (\d+)", text)
        right = int(found[1]) + int(found[2])
    if "at length" in text:
        return Reply("Let me think", finish_reason="length")
    return f"ANSWER: {right + (zlib.crc32(found[0].encode()) % 100 >= skill)}"


def live(cli, server, benchmarks=None, skills=(20, 45, 70, 90), rows=None, **settings):
    """Runs each model on each benchmark of a new project."""
    server.script = answer
    write_rows("sums.jsonl", rows or sums(30))
    reach = {"api_base": server.url, "price": {"input": 1000, "output": 1000}, "max_tokens": 10}
    models = {f"skill{n}": {"id": f"endpoint/skill{n}", **reach} for n in skills}
    benchmarks = benchmarks or {"sums": {"dataset": "sums.jsonl", "scorer": "numeric"}}
    project = {"models": models, "benchmarks": benchmarks, **settings}
    Path("benchledger.yaml").write_text(yaml.safe_dump(project))
    for benchmark in benchmarks:
        for model in models:
            done = cli("run", benchmark, "--model", model)
            assert done.code == 0, done.err


def ids(report):
    return [item["id"] for item in report["items"]]


def check(report, name):
    return next(each for each in report["checks"] if each["name"] == name)
