"""Keys are refused in settings, read from the environment, and scrubbed from replies."""

import gzip
import json
from pathlib import Path

import pytest

import benchledger
from benchledger.domain.errors import InputError
from benchledger.domain.models import ModelSpec
from benchledger.importing.log_common import generation_settings
from benchledger.llm.keys import Scrubber, refuse_keys
from tests.cli.conftest import run  # noqa: F401
from tests.llm.support import ask, build, failure
from tests.support.cli import write_rows
from tests.support.server import Reply, sums

SHAPED = "sk-proj-4fT9xQ2mZr7LkP0aB8cD"
OPAQUE = "zebra/0123456789+crossing"


@pytest.fixture(params=["endpoint", "openai"])
def model(request, server):
    def built(parameters=None, **access):
        return build(f"{request.param}/adder", parameters, api_base=server.url, **access)

    return built


@pytest.mark.parametrize(
    ("parameters", "key"),
    [
        ({"extra_headers": {"Helicone-Auth": f"Bearer {SHAPED}"}}, SHAPED),
        ({"extra_headers": {"Helicone-Auth": "open-sesame"}}, "open-sesame"),
        ({"extra_headers": {"X-Portkey-Virtual-Key": OPAQUE}}, OPAQUE),
        ({"extra_headers": {"Cookie": f"a=${{PATH}}; b={OPAQUE}"}}, OPAQUE),
        ({"extra_headers": f"{{X-Api-Key: {OPAQUE}}}"}, OPAQUE),
        ({"hf_token": "hunter2"}, "hunter2"),
        ({"botToken": "123:open-sesame"}, "open-sesame"),
        ({"extra_body": {"a": [{"b": {"api_key": "hunter2"}}]}}, "hunter2"),
        ({"extra_body": {"password": 987654}}, "987654"),
        ({"extra_body": {"credentials": {"login": OPAQUE}}}, OPAQUE),
        ({"extra_body": {"headers": [{"name": "X-Api-Key", "value": "hunter2"}]}}, "hunter2"),
        ({"extra_body": {SHAPED: {SHAPED: 1}}}, SHAPED),
        ({"user": [f"mine is {SHAPED}."]}, SHAPED),
        ({"user": "AKIA" + "Q7" * 8}, "AKIA"),
        ({"database": "postgresql://me:hunter2@db/shop"}, "hunter2"),
        ({"callback": f"https://example.org/?token={OPAQUE}"}, OPAQUE),
        ({"user": "in the environment: tiger-9876543210"}, "tiger"),
    ],
)
def test_a_key_is_refused_by_its_name_or_value_at_any_depth(parameters, key, server, monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", "tiger-9876543210")
    with pytest.raises(InputError, match=r"looks like a key.*\$\{NAME\}") as raised:
        build("endpoint/m", parameters, api_base=server.url)
    assert key not in str(raised.value)


def test_ordinary_settings_are_no_keys(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "lm-studio")
    schema = {"properties": {"password": {"type": "string"}, "api_key": {"default": "none"}}}
    parameters = {
        "max_tokens": 5000,
        "eos_token": "<|reserved_special_token_123456|>",
        "pad_token": "end-of-text",
        "answer_token": "FINAL_ANSWER",
        "stop_token_ids": [128001, 128009],
        "tokenizer": "meta-llama/Llama-3.1-8B-Instruct",
        "prompt_cache_key": "3f2504e0-4f89-11d3-9a0c-0305e82c3301",
        "sort_key": "created-at.2024",
        "use_auth_token": True,
        "response_format": schema,
        "fallbacks": ["pplx-70b-online", "xai-grok-2-1212", "hf_transformers", "lm-studio/qwen"],
    }
    system = (
        "Explain Bearer authentication, sk-learn-pipelines, api_key=YOUR_API_KEY, ${HOME} and "
        "postgresql://user:password@localhost. The password: swordfish."
    )
    ask(build("endpoint/pplx-7b-chat", parameters, system, api_base=server.url))
    assert server.requests[0].items() >= parameters.items()
    assert server.requests[0]["messages"][0]["content"] == system


@pytest.mark.parametrize(
    "arguments",
    [
        ["--param", f"user={SHAPED}"],
        ["--system", f"Call the API with {SHAPED}"],
        ["--tag", f"note={SHAPED}"],
        ["--tag", "api_key=hunter2"],
        ["--reason", SHAPED],
        ["--as", SHAPED],
        ["--scorer", "regex", "--scorer-arg", f"pattern={SHAPED}"],
        ["--scorer", "python:own:grade", "--scorer-arg", f'a=[{{"b": "{SHAPED}"}}]'],
        *(
            ["--scorer", "judge", "--scorer-arg", "model=endpoint/j", "--scorer-arg", argument]
            for argument in (f'parameters={{"a": {{"b": "{SHAPED}"}}}}', f"rubric={SHAPED}")
        ),
    ],
)
def test_a_key_on_the_command_line_stores_nothing(run, arguments):  # noqa: F811
    outcome = run("m", *arguments)
    assert (outcome.code, Path(".benchledger").exists()) == (2, False)
    assert "looks like a key" in outcome.err
    assert SHAPED not in outcome.err


def test_a_key_given_in_python_is_refused(server):
    dataset = write_rows("sums.jsonl", sums(2))
    with benchledger.open() as ledger, pytest.raises(InputError, match="hf_token of the model"):
        ledger.run(dataset, model="endpoint/m", api_base=server.url, parameters={"hf_token": "x"})


def test_a_variable_is_sent_and_is_in_no_version(model, server, monkeypatch):
    parameters = {
        "extra_headers": {"authorization": "Bearer ${MINE}", "X-Number": 7},
        "extra_body": {"a": [{"b": "${MINE}/${MINE}, $${MINE}, $5 and ${"}]},
    }
    monkeypatch.setenv("MINE", f"{OPAQUE}\n")
    monkeypatch.setenv("BENCHLEDGER_API_KEY", "another-key")
    built = model(parameters)
    ask(built)
    assert server.headers[0].getall("Authorization") == [f"Bearer {OPAQUE}"]
    assert server.headers[0]["X-Number"] == "7"
    assert server.requests[0]["a"] == [{"b": f"{OPAQUE}/{OPAQUE}, ${{MINE}}, $5 and ${{"}]
    assert "extra_headers" not in server.requests[0]
    written = ModelSpec(name="bot", id=built.spec.id, parameters=parameters)
    assert (built.spec.parameters, built.version) == (parameters, written.version({}))


def test_a_providers_key_may_be_a_parameter(server, monkeypatch):
    server.key = OPAQUE
    monkeypatch.setenv("MINE", OPAQUE)
    assert ask(build("openai/m", {"api_key": "${MINE}"}, api_base=server.url)).text == "ANSWER: 5"


def test_an_unset_variable_stops_the_run_before_it_spends(run, server):  # noqa: F811
    judge = ["model=endpoint/j", f"api_base={server.url}", 'parameters={"user": "${UNSET}"}']
    outcome = run("m", "--scorer", "judge", *(f"--scorer-arg={each}" for each in judge))
    assert (outcome.code, server.requests, Path(".benchledger").exists()) == (2, [], False)
    assert "${UNSET}, and that environment variable is not set" in outcome.err


@pytest.mark.parametrize(
    "headers",
    [{"X-A": "${MINE}"}, {"X-A": "a\nb"}, {"X-A: b\r\nX-B": "c"}, {"Content-Length": 1}, ["a"]],
)
def test_a_header_cannot_add_another(model, monkeypatch, headers):
    monkeypatch.setenv("MINE", f"{OPAQUE}\r\nX-Admin: yes")
    with pytest.raises(InputError, match="header") as raised:
        model({"extra_headers": headers})
    assert OPAQUE not in str(raised.value)


@pytest.mark.parametrize("variable", ["MINE", "IN_A_HEADER", "SEARCH_TOKEN"])
def test_every_field_of_a_reply_loses_the_keys(model, server, monkeypatch, variable):
    monkeypatch.setenv("MINE", "some-key")
    monkeypatch.setenv("IN_A_HEADER", "some-value")
    monkeypatch.setenv(variable, OPAQUE)
    arguments = json.dumps({"a": OPAQUE}).replace("/", "\\/")
    call = {"id": "1", "type": "function", "function": {"name": OPAQUE, "arguments": arguments}}
    message = {"reasoning_content": OPAQUE, "tool_calls": [call]}
    server.script = lambda body: Reply(f"x{OPAQUE}x", OPAQUE, served_model=OPAQUE, message=message)
    response = ask(model({"extra_headers": {"X-A": "${IN_A_HEADER}"}}, api_key_env="MINE"))
    assert (response.text, response.tool_calls[0].arguments) == ("x[key]x", '{"a": "[key]"}')
    assert "0123456789" not in response.model_dump_json()


def test_an_error_loses_a_variables_value_even_where_it_is_cut(model, server, monkeypatch):
    monkeypatch.setenv("MINE", f"Basic {OPAQUE}")
    server.script = lambda body: Reply("." * 290 + OPAQUE, status=400)
    assert ".[key])" in str(failure(model({"extra_headers": {"X-A": "${MINE}"}})))


def test_an_answer_is_not_scrubbed_of_what_is_no_key(server, monkeypatch):
    ordinary = {
        "BENCHLEDGER_API_KEY": "placeholder",
        "SORT_KEY": "Switzerland",
        "MAX_TOKENS": "12345678",
        "SSH_KEY": "/home/me/.ssh/id_ed25519",
        "TLS_PRIVATE_KEY": "certs/server2024.pem",
        "TOKEN_MODEL": "gpt-4o-mini-2024-07-18",
        "GREETING_TOKEN": "good morning",
    }
    for name, value in ordinary.items():
        monkeypatch.setenv(name, value)
    answer = " ".join([*ordinary.values(), SHAPED])
    server.script = lambda body: answer
    assert ask(build("endpoint/m", api_base=server.url)).text == answer


APP = """
def answer(prompt, token):
    return {"text": token, "trace": [{"role": "tool", "content": token}]}

def grade(answer, token):
    return {"value": answer == "[key]" and "0123" in token, "reason": token}

class World:
    tools = []
    def __init__(self, token): self.token = token
    def call(self, name, arguments): ...
    def score(self): return {"value": "0123" in self.token, "reason": self.token}
"""


@pytest.mark.parametrize(
    "scoring",
    [
        'scorer: {name: "python:app:grade", token: "${MINE}"}',
        'environment: {name: "python:app:World", token: "${MINE}"}',
    ],
)
def test_what_users_code_reads_from_a_variable_reaches_no_export(cli, monkeypatch, scoring):
    monkeypatch.setenv("MINE", OPAQUE)
    write_rows("sums.jsonl", sums(3))
    Path("app.py").write_text(APP)
    unchecked = "{blocks: false}"
    Path("benchledger.yaml").write_text(
        'models: {bot: {id: "python:app:answer", parameters: {token: "${MINE}"}}}\n'
        f"benchmarks: {{sums: {{dataset: sums.jsonl, {scoring}}}}}\n"
        f"quality: {{reference_answer: {unchecked}, blank_answer: {unchecked}}}"
    )
    outcome = cli("run", "sums", "-m", "bot", "--json")
    assert outcome.json["score"] == 1
    assert cli("export", "all.jsonl.gz").code == 0
    exported = gzip.decompress(Path("all.jsonl.gz").read_bytes()).decode()
    assert ("${MINE}" in exported, "0123456789" in exported + outcome.err) == (True, False)


def test_an_import_keeps_no_key_in_its_settings():
    extra = {"a": [{"note": f"use {SHAPED}", "bot_token": OPAQUE, "api_key": "x", "top_k": 5}]}
    kept = {"a": [{"note": "use [key]", "bot_token": "[key]", "top_k": 5}]}
    assert generation_settings({"extra_body": extra}) == {"extra_body": kept}


@pytest.mark.parametrize(
    "system",
    [
        "Set OPENAI_API_KEY=sk-" + "x" * 24,
        "An access key looks like AKIA" + "IOSFODNN7EXAMPLE",
        "For the guest network, use password=Welcome2024",
    ],
)
def test_a_prompt_may_hold_a_placeholder_and_a_key_in_it_is_found_by_its_line(system):
    refuse_keys({"system": system}, "the model")
    with pytest.raises(InputError, match="system of the model, line 2,"):
        refuse_keys({"system": f"{system}\nCall it with {SHAPED}"}, "the model")


def test_a_key_is_scrubbed_from_json_within_json(monkeypatch):
    monkeypatch.setenv("DEEP_API_KEY", key := 'ZZQd91x7Kq7"w2Lp0==')
    assert "ZZQd" not in Scrubber().text(json.dumps(json.dumps({"echo": key})))
