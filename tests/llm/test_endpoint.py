import asyncio
import subprocess
import sys

import pytest

from benchledger.domain.errors import InputError
from benchledger.llm.endpoint import LARGEST_REPLY
from benchledger.llm.network import proxy_for
from tests.llm.support import ask, ask_all, build, failure
from tests.support.server import ChatServer, Reply, sums


@pytest.fixture
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def test_it_needs_an_address():
    with pytest.raises(InputError, match="--api-base"):
        build("endpoint/adder")


@pytest.mark.parametrize("ending", ["/", "/chat/completions"])
def test_the_address_may_be_pasted_whole(server, ending):
    assert ask(build("endpoint/adder", api_base=server.url + ending)).text == "ANSWER: 5"


def test_an_address_without_v1_is_explained(server):
    error = failure(build("endpoint/adder", api_base=server.url.removesuffix("/v1")))
    assert error.fatal
    assert "/v1" in str(error)


def test_only_a_key_meant_for_it_is_sent(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-alone")
    ask(build("endpoint/adder", api_base=server.url))
    monkeypatch.setenv("BENCHLEDGER_API_KEY", "for-our-server")
    ask(build("endpoint/adder", api_base=server.url))
    assert [sent.get("Authorization") for sent in server.headers] == [None, "Bearer for-our-server"]


def test_a_key_in_place_of_its_variable_is_not_repeated(server):
    with pytest.raises(InputError, match="not a key") as raised:
        build("endpoint/adder", api_base=server.url, api_key_env="sk-0123456789abcdef")
    assert "0123456789" not in str(raised.value)


def test_a_redirect_is_not_followed(server):
    with ChatServer() as elsewhere:
        location = {"Location": f"{elsewhere.url}/chat/completions"}
        server.script = lambda body: Reply(status=307, headers=location)
        error = failure(build("endpoint/adder", api_base=server.url))
    assert error.fatal
    assert elsewhere.url in str(error)
    assert elsewhere.requests == []


def test_a_long_answer_is_read_and_an_endless_one_is_not(server):
    model = build("endpoint/adder", api_base=server.url)
    server.script = lambda body: "x" * 2**20
    assert len(ask(model).text) == 2**20
    server.script = lambda body: "x" * LARGEST_REPLY
    assert "over 16 MB" in str(failure(model))


def test_content_may_come_in_parts(server):
    parts = [{"type": "text", "text": "It is "}, {"type": "text", "text": "5"}]
    server.script = lambda body: Reply(message={"content": parts})
    assert ask(build("endpoint/adder", api_base=server.url)).text == "It is 5"


def test_nonsense_usage_does_not_lose_the_answer(server):
    server.script = lambda body: Reply("5", usage={"prompt_tokens": -1, "completion_tokens": "a"})
    response = ask(build("endpoint/adder", api_base=server.url))
    assert (response.text, response.input_tokens, response.output_tokens) == ("5", None, None)


def test_a_server_behind_a_proxy_is_reached_through_it(server, monkeypatch, no_proxies):
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))
    assert ask(build("endpoint/adder", api_base="http://models.invalid/v1")).text == "ANSWER: 5"


def test_a_stopped_proxy_is_named(monkeypatch, no_proxies):
    with ChatServer() as stopped:
        monkeypatch.setenv("http_proxy", stopped.url.replace("//", "//me:hunter2@"))
    with pytest.raises(InputError, match="through the proxy") as raised:
        asyncio.run(build("endpoint/adder", api_base="http://models.invalid/v1").open())
    assert "hunter2" not in str(raised.value)


def test_loopback_and_no_proxy_go_direct(monkeypatch, no_proxies):
    monkeypatch.setenv("http_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", "inside.invalid")
    assert proxy_for("http://outside.invalid/v1") == "http://127.0.0.1:3128"
    assert proxy_for("http://inside.invalid/v1") is None
    assert proxy_for("http://localhost:8000/v1") is None


def test_a_worse_test_model_fails_a_superset(server):
    rows = sums(300)

    def wrong(name):
        model = build(f"endpoint/{name}", api_base=server.url)
        answers = ask_all(model, [row["input"] for row in rows])
        pairs = zip(rows, answers, strict=True)
        return {row["id"] for row, said in pairs if said.text != f"ANSWER: {row['target']}"}

    assert set() == wrong("acc100") < wrong("acc90") < wrong("acc70")
    assert len(wrong("acc70")) == pytest.approx(90, abs=20)


def test_it_loads_no_library_that_it_does_not_need(server):
    script = f"""
import sys
from benchledger.domain.models import ModelSpec
from benchledger.llm.prompts import PromptBuilder
from benchledger.llm.registry import build_model
spec = ModelSpec(name="a", id="endpoint/a", access={{"api_base": "{server.url}"}})
PromptBuilder(None, build_model(spec).spec)
print(*{{"aiohttp", "litellm", "jinja2", "mistralrs", "huggingface_hub"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "aiohttp\n"
