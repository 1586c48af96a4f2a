import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchledger.domain.errors import InputError
from tests.llm.support import ask, build, failure
from tests.support.server import Reply

# pytest discards the filter that the product sets. The last test checks that one.
pytestmark = pytest.mark.filterwarnings("ignore:Item.*ReadOnly")


@pytest.fixture
def claude(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-a-real-key")
    return build("anthropic/claude-sonnet-4-5", api_base=server.url.removesuffix("/v1"))


@pytest.mark.parametrize(
    ("model_id", "message"),
    [
        ("opnai/gpt-4o-mini", "Did you mean openai"),
        ("endpont/adder", "Did you mean endpoint"),
        ("production", "names no known provider"),
        ("openai/gpt-4o-mini", "OPENAI_API_KEY is not set"),
        ("anthropic/claude-sonnet-4-5", "ANTHROPIC_API_KEY is not set"),
        ("gemini/gemini-2.5-flash", "GEMINI_API_KEY is not set"),
    ],
)
def test_what_is_missing_is_said_before_any_call(model_id, message, capfd):
    with pytest.raises(InputError, match=message):
        build(model_id)
    assert capfd.readouterr() == ("", "")


def test_an_empty_key_is_an_absent_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "")
    with pytest.raises(InputError, match="OPENAI_API_KEY is not set"):
        build("openai/gpt-4o-mini")


def test_a_parameter_that_the_provider_lacks_is_refused(server, claude):
    with pytest.raises(InputError, match="presence_penalty"):
        build(claude.spec.id, {"presence_penalty": 1}, api_base=server.url)


def test_a_listed_model_is_priced_from_the_table(server):
    model = build("openai/gpt-4o-mini", api_base=server.url)
    assert (model.price.input, model.price.output) == pytest.approx((0.15, 0.6))
    assert ask(model).cost_usd == pytest.approx(model.price.of(5, 2))

    server.script = lambda body: Reply("5", usage=None)
    assert ask(model).cost_usd is None


def test_cached_tokens_cost_less(server):
    usage = {"prompt_tokens": 2000, "completion_tokens": 1, "total_tokens": 2001}
    usage["prompt_tokens_details"] = {"cached_tokens": 1500}
    server.script = lambda body: Reply("5", usage=usage)
    model = build("openai/gpt-4o-mini", api_base=server.url)
    assert model.price.of(500, 1) < ask(model).cost_usd < model.price.of(2000, 1)


def test_another_providers_format_is_read(server, claude):
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5-20250929",
        "content": [
            {"type": "thinking", "thinking": "2+3", "signature": "s"},
            {"type": "text", "text": "It is"},
        ],
        "stop_reason": "max_tokens",
        "usage": {"input_tokens": 9, "output_tokens": 4},
    }
    server.script = lambda body: Reply(raw=json.dumps(message).encode())
    response = ask(claude)
    assert (response.text, response.reasoning, response.finish_reason) == ("It is", "2+3", "length")
    assert response.served_model == "claude-sonnet-4-5-20250929"
    assert response.cost_usd == pytest.approx(claude.price.of(9, 4))


@pytest.mark.parametrize(
    ("reply", "kind", "wait"),
    [
        (Reply("Overloaded", status=529), "server", None),
        (Reply("Slow down", status=429, headers={"retry-after": "3"}), "rate_limit", 3),
        (Reply("Your credit balance is too low", status=400), "authentication", None),
        (Reply(raw=b"<html>"), "invalid_reply", None),
        (Reply(drop=True), "connection", None),
    ],
)
def test_another_providers_failures_take_one_attempt(server, claude, reply, kind, wait):
    server.script = lambda body: reply
    error = failure(claude)
    assert (error.kind, error.retry_after, len(server.requests)) == (kind, wait, 1)


@pytest.mark.slow
def test_a_whole_process_prints_nothing(server):
    server.script = lambda body: Reply("no", status=500) if body["model"] != "adder" else "5"
    script = f"""
from tests.llm.support import ask_all, build, failure
for _ in range(2):
    ask_all(build("openai/adder", api_base="{server.url}"), ["2 + 3"] * 30)
    failure(build("openai/broken", api_base="{server.url}"))
failure(build("anthropic/broken", api_base="{server.url}"[:-3], api_key_env="MINE"))
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "MINE": "stand-in"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert len(server.requests) == 63
