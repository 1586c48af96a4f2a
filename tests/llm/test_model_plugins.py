import json
import sys
from pathlib import Path

import pytest

from benchledger.domain.models import ModelSpec
from benchledger.llm import client
from benchledger.llm.registry import build_model
from tests.support.cli import write_rows
from tests.support.distributions import install  # noqa: F401

ECHO = """
calls = []

def offered(prompt, model, temperature=1.0):
    calls.append((prompt, model, temperature))
    return {"text": "yes", "input_tokens": 100, "output_tokens": 10}
"""


@pytest.fixture
def run(cli, install, monkeypatch):  # noqa: F811
    """Installs a plugin named acme, and runs one of its models on three items."""
    monkeypatch.setattr(client, "_FIRST_PAUSE_S", 0.001)
    write_rows("q.jsonl", [{"id": f"q{n}", "input": f"Is {n}?", "target": "yes"} for n in range(3)])

    def call(source, *flags, version="1.0", name="acme", **settings):
        install("models", name, source, version)
        model = {"id": f"{name}/big/v2", "concurrency": 1, **settings}
        Path("benchledger.yaml").write_text(json.dumps({"models": {"m": model}}))
        return cli("run", "q.jsonl", "-m", "m", "--json", *flags)

    return call


def calls():
    return sys.modules["acme_plugin"].calls


def stored():
    return b"".join(path.read_bytes() for path in Path(".benchledger").glob("ledger.db*"))


def test_a_plugin_gets_the_models_name_and_its_parameters(run):
    done = run(ECHO, temperature=0.5, price={"input": 1000, "output": 0}).json
    assert (done["score"], done["cost_usd"]) == (1, pytest.approx(0.3))
    assert calls() == [(f"Is {n}?", "big/v2", 0.5) for n in range(3)]


def test_the_packages_version_is_part_of_the_models(run):
    first, same, newer = (run(ECHO, version=v).json["model_version"] for v in ("1.0", "1.0", "1.1"))
    assert first == same != newer
    version = build_model(ModelSpec(name="m", id="acme/x")).version
    assert version.content == {"package acme-plugin": "1.1"}


def test_a_budget_stops_it(run):
    done = run(ECHO, "--budget-tokens", 250)
    assert ("budget of 250 tokens" in done.err, len(calls())) == (True, 2)


def test_it_gets_its_key_and_address_and_the_key_is_never_stored(run, monkeypatch):
    monkeypatch.setenv("ACME_TOKEN", "zq81-k3v9-x7p2-m4n6")
    source = """
    async def offered(messages, api_key, api_base):
        if "2" in messages[0]["content"]:
            raise RuntimeError(f"no luck with {api_key}")
        return f"asked {api_base} with {api_key}"
    """
    done = run(source, api_key_env="ACME_TOKEN", api_base="http://127.0.0.1:1/v1")
    assert done.json["errors"] == 1
    assert b"asked http://127.0.0.1:1/v1 with [key]" in stored()
    assert b"acme-plugin 1.0: acme/big/v2 raised RuntimeError: no luck with [key]" in stored()
    assert b"k3v9" not in stored() + (done.out + done.err).encode()


FAILING = """
import asyncio
calls = []

class Refusal(Exception):
    def __init__(self, status_code):
        self.status_code = status_code

class Wrapped(Exception):
    response = Refusal(503)

async def offered(prompt):
    calls.append(prompt)
    if len(calls) == 1:
        {failure}
    return "yes"
"""


@pytest.mark.parametrize(
    ("failure", "attempts", "errors"),
    [
        ("raise ConnectionResetError", 4, 0),
        ("raise TimeoutError", 4, 0),
        ("await asyncio.sleep(600)", 4, 0),
        ("raise Refusal(429)", 4, 0),
        ("raise Wrapped", 4, 0),
        ("raise Refusal(400)", 3, 1),
        ("raise SystemExit", 3, 1),
        ("return 7", 3, 1),
    ],
)
def test_only_what_may_pass_is_retried(run, failure, attempts, errors):
    done = run(FAILING.format(failure=failure), timeout=1)
    assert (len(calls()), done.json["errors"]) == (attempts, errors)


def test_a_refused_key_stops_the_run(run):
    done = run(FAILING.format(failure="raise Refusal(401)"))
    assert (done.code, len(calls()), "was refused" in done.err) == (2, 1, True)


@pytest.mark.parametrize(
    ("source", "settings", "told"),
    [
        ("import absent_library", {}, "cannot be loaded: ModuleNotFoundError"),
        ("offered = 3", {}, "is not a function"),
        ("def offered(): ...", {}, "must take the prompt"),
        ("def offered(prompt, api_key): ...", {}, "set api_key_env"),
        (ECHO, {"max_tokens": 5}, "does not take the parameter max_tokens"),
        (ECHO, {"api_base": "http://127.0.0.1:1"}, "takes no api_base"),
        (ECHO, {"name": "groq"}, "could be a model of LiteLLM's"),
    ],
)
def test_an_unusable_plugin_is_refused_by_its_packages_name(run, source, settings, told):
    done = run(source, **settings)
    assert (done.code, told in done.err, "-plugin 1.0" in done.err) == (2, True, True)
    assert not stored()


def test_a_built_in_kind_cannot_be_replaced(run, server):
    done = run(ECHO, name="endpoint", api_base=server.url)
    assert (done.code, server.requests) == (2, [])
    assert "endpoint-plugin 1.0 adds endpoint to the models" in done.err


def test_a_misspelt_plugin_is_suggested(run):
    assert "Did you mean acme?" in run(ECHO, id="acmee/big").err


def test_as_a_judge_it_needs_no_temperature_and_versions_the_benchmark(cli, run, install):  # noqa: F811
    judge = """
    def offered(prompt, model):
        return '{"reasoning": "Fine.", "verdict": "correct"}' if model == "judge" else "indeed"
    """
    benchmarks = {"q": {"dataset": "q.jsonl", "scorer": {"name": "judge", "model": "acme/judge"}}}
    Path("benchledger.yaml").write_text(json.dumps({"benchmarks": benchmarks}))
    runs = []
    for version in ("1.0", "1.1"):
        install("models", "acme", judge, version)
        runs.append(cli("run", "q", "-m", "acme/m", "--json").json)
    assert [each["score"] for each in runs] == [1, 1]
    assert runs[0]["benchmark_version"] != runs[1]["benchmark_version"]
