"""Projects whose models are the scripted server's."""

import socket
from pathlib import Path

import yaml

from benchledger.config.project import Project
from benchledger.gating.baselines import promote
from benchledger.services.nightly.night import Night
from benchledger.services.nightly.plan import Selection
from tests.support.cli import write_rows
from tests.support.server import Reply, sums


def configure(server, models, benchmarks=None, items=40, **sections):
    """A model is given as the name that the server knows, or as its settings."""
    write_rows("sums.jsonl", sums(items))
    settings = {
        "models": {
            name: served(server, model) if isinstance(model, str) else model
            for name, model in models.items()
        },
        "benchmarks": benchmarks or {"sums": {"dataset": "sums.jsonl", "scorer": "numeric"}},
    }
    Path("benchledger.yaml").write_text(yaml.safe_dump(settings | sections, sort_keys=False))


def served(server, name, **settings):
    return {"id": f"endpoint/{name}", "api_base": server.url, **settings}


def costly_after(server, calls, script):
    """A script whose replies use up any budget, once the server has had so many calls."""
    usage = {"prompt_tokens": 1, "completion_tokens": 10**7}
    return lambda b: Reply(script(b), usage=usage) if len(server.requests) > calls else script(b)


def closed_url():
    with socket.create_server(("127.0.0.1", 0)) as ours:
        return f"http://127.0.0.1:{ours.getsockname()[1]}/v1"


def whole_night(occasion=None):
    """Every step but the slow audit and mirror."""
    return a_night("judge", "screen", "confirm", "bisect", "alert", occasion=occasion)


def a_night(*kinds, occasion=None):
    with Night(Project.find(), Selection(), trigger=occasion) as night:
        for step in night.steps():
            if step.kind in ("run", "gate", *kinds):
                night.run_step(step)
    return night.summary()


def promoted_night():
    summary = a_night()
    with Project.find().open() as store:
        promote(store, summary.runs)
    return summary
