"""Our default temperature goes only to a model that takes one, and a user's own always does."""

import json
import logging
from pathlib import Path

import pytest

from benchledger.authoring.resolved_spec import ResolvedSpec
from benchledger.authoring.spec import Spec
from benchledger.config.project import Project
from benchledger.config.scorers import resolve_scorer
from benchledger.config.settings import Settings
from benchledger.domain.benchmarks import ScorerSettings
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import content_hash
from benchledger.llm.catalog import load_litellm
from benchledger.llm.registry import build_model
from benchledger.scoring.registry import rebuild_scorer
from benchledger.sessions.agents import make_agent
from tests.llm.support import ask, ask_all, failure
from tests.support.cli import finish, start, write_rows
from tests.support.server import Reply, add_up, sums

pytestmark = pytest.mark.filterwarnings("ignore:Item.*ReadOnly")

REFUSAL = Reply(
    "Unsupported value: 'temperature' does not support 0 with this model.",
    status=400,
    message={"type": "invalid_request_error", "param": "temperature", "code": "unsupported_value"},
)
CLAUDES_REPLY = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "claude",
    "content": [{"type": "text", "text": "5"}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 9, "output_tokens": 1},
}
THINKING = {"parameters": {"thinking": {"type": "enabled", "budget_tokens": 1024}}}


@pytest.fixture(autouse=True)
def _keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-a-real-key")


def project(**settings):
    return Project(Path.cwd(), Settings.model_validate(settings), "unused")


def judge_spec(model, home=None, **settings):
    given = ScorerSettings.model_validate({"name": "judge", "model": model, **settings})
    return resolve_scorer(home or project(), given)


def judge(model, home=None, **settings):
    """The judge's model, rebuilt from what the ledger stores of it."""
    return rebuild_scorer(judge_spec(model, home, **settings)).judges[0][0]


def refuses_temperature(body):
    return REFUSAL if "temperature" in body else add_up(body)


def temperatures(server):
    return [request.get("temperature") for request in server.requests]


@pytest.mark.slow
def test_a_run_goes_on_without_a_refused_default_and_says_so(server):
    def script(body):
        if body["model"] == "adder":
            return add_up(body)
        return REFUSAL if "temperature" in body else '{"reason": "Same.", "verdict": "correct"}'

    server.script = script
    write_rows("sums.jsonl", sums(20))
    model = ["-m", "endpoint/adder", "--api-base", server.url]
    grader = ["--scorer-arg=model=endpoint/grader", f"--scorer-arg=api_base={server.url}"]
    done = finish(start("run", "sums.jsonl", *model, "--scorer=judge", *grader, "--json"))
    assert (done.code, done.json["score"], done.json["errors"]) == (0, 1, 0)
    assert done.err.count("refused the default temperature") == 1


@pytest.mark.parametrize(
    ("model_id", "settings", "sent"),
    [
        ("openai/gpt-5.4-mini", {}, 0),
        ("openai/gpt-5.4-mini", {"reasoning_effort": "low"}, None),
        ("openai/gpt-6-luna", {}, None),
        ("openai/gpt-6-luna", {"reasoning_effort": "none"}, 0),
        ("openai/gpt-6-luna", {"temperature": 1}, 1),
        ("anthropic/claude-haiku-5-5", {}, None),
        ("anthropic/claude-haiku-4-5", {}, 0),
        ("anthropic/claude-haiku-4-5", THINKING, None),
        ("anthropic/claude-haiku-4-5", {"parameters": {"thinking": {"type": "disabled"}}}, 0),
        ("anthropic/claude-haiku-4-5", {"top_p": 0.9}, None),
        ("anthropic/claude-sonnet-4-6", {"reasoning_effort": "low"}, None),
        ("endpoint/gpt-6-luna", {}, 0),
    ],
)
def test_the_default_is_sent_where_the_model_takes_it(server, model_id, settings, sent):
    address = server.url
    if model_id.startswith("anthropic/"):
        address = address.removesuffix("/v1")
        server.script = lambda body: Reply(raw=json.dumps(CLAUDES_REPLY).encode())
    assert ask(judge(model_id, api_base=address, **settings)).text.endswith("5")
    assert temperatures(server) == [sent]


@pytest.mark.slow
def test_no_listed_chat_model_of_openai_or_anthropic_is_refused():
    ids = [
        f"{entry['litellm_provider']}/{name}"
        for name, entry in load_litellm().model_cost.items()
        if entry.get("litellm_provider") in ("openai", "anthropic")
        and entry.get("mode") in ("chat", "responses")
    ]
    assert len(ids) > 80
    for model_id in ids:
        assert judge(model_id).version.parameters == {"temperature": 0}


@pytest.mark.parametrize("own", [{"temperature": 0}, {"parameters": {"temperature": 0}}])
def test_a_users_own_temperature_that_is_refused_is_an_error(server, own):
    with pytest.raises(InputError, match="temperature"):
        judge("openai/gpt-6-luna", **own)
    server.script = refuses_temperature
    assert "temperature" in str(failure(judge("endpoint/new", api_base=server.url, **own)))
    assert temperatures(server) == [0]


@pytest.mark.parametrize("model_id", ["endpoint/unlisted", "openai/unlisted"])
def test_a_refused_default_is_left_out_from_then_on(server, model_id, caplog):
    server.script = refuses_temperature
    model = judge(model_id, api_base=server.url)
    assert [each.text for each in ask_all(model, ["What is 2 + 3?"] * 3)] == ["ANSWER: 5"] * 3
    server.requests.clear()
    ask(model)
    assert temperatures(server) == [None]
    assert caplog.text.count(f"{model_id} at {server.url} refused the default temperature") == 1


def test_it_is_said_where_logging_is_silenced_as_in_a_flow(server, monkeypatch, capsys):
    server.script = refuses_temperature
    with monkeypatch.context() as patch:
        patch.setattr(logging.getLogger(), "handlers", [logging.NullHandler(logging.CRITICAL)])
        ask(judge("endpoint/at-night", api_base=server.url))
    assert "refused the default temperature" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model_id", "reply"),
    [
        ("endpoint/low-temperature", Reply("The prompt is too long.", status=400)),
        ("endpoint/hot", Reply("The GPU's temperature is too high.", status=503)),
    ],
)
def test_another_failure_is_not_sent_again(server, model_id, reply):
    server.script = lambda body: reply
    failure(judge(model_id, api_base=server.url))
    assert temperatures(server) == [0]


def test_a_refusal_that_only_quotes_the_word_does_not_change_the_judge(server, caplog):
    quoting = Reply("Cannot process: What is the temperature?", status=400)
    model = judge("endpoint/steady", api_base=server.url)
    for _ in range(2):
        server.script = lambda body: quoting
        failure(model)
        server.script = add_up
        ask(model)
    assert temperatures(server) == [0, None, 0, 0, 0]
    assert "default temperature" not in caplog.text


def test_null_under_models_sends_none(server):
    named = {"id": "endpoint/m", "api_base": server.url, "temperature": None}
    home = project(models={"bot": named})
    ask(judge("bot", home))
    ask(build_model(make_agent(home, "analyst", "bot").spec))
    ask(judge("bot", home, temperature=0.5))
    assert temperatures(server) == [None, None, 0.5]


@pytest.mark.parametrize(
    ("model_id", "sent"), [("openai/gpt-5.4", [0.8, 0]), ("openai/gpt-6-luna", [None, None])]
)
def test_the_generators_higher_temperature_is_a_default_too(server, model_id, sent):
    models = {name: {"id": f"endpoint/{name}", "api_base": server.url} for name in "abc"}
    models["writer"] = {"id": model_id, "api_base": server.url}
    spec = authoring_spec("writer", models)
    agents = ResolvedSpec.of(project(), spec).agents
    for role in ("generator", "validator"):
        ask(build_model(agents[role].spec))
    assert temperatures(server) == sent


def authoring_spec(writer, models):
    return Spec(
        name="sums",
        capability="Adding.",
        success="The sum.",
        failure="Another number.",
        size=24,
        models=models,
        roles={"default": writer},
        pilot={"models": ["a", "b"], "held_out": "c"},
        limits={"budget_tokens": 1000},
    )


@pytest.mark.parametrize(
    ("model_id", "earlier"),
    [("openai/gpt-4o", "9314471e278f"), ("openai/gpt-6-luna", "c22911b85e11")],
)
def test_a_judge_keeps_its_earlier_hash_without_litellm_or_a_key(monkeypatch, model_id, earlier):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setattr("benchledger.llm.catalog.load_litellm", pytest.fail)
    assert content_hash("scorer", judge_spec(model_id).identity() | {"revision": 1})[:12] == earlier


def test_an_authoring_keeps_its_earlier_keys():
    models = {name: {"id": f"openai/{name}"} for name in "abc"}
    resolved = ResolvedSpec.of(project(), authoring_spec("openai/gpt-4o", models))
    assert resolved.work_id(None) == "author-f534447dd21f"
    assert build_model(resolved.agents["generator"].spec).version.hash()[:12] == "7006840f095c"
