"""The `http` model's requests and whole replies, against a service on loopback."""

import json
from pathlib import Path

import pytest
import yaml

from benchledger.config.models import resolve_model
from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.domain.items import Message
from benchledger.domain.responses import Passage
from benchledger.llm.registry import build_model
from tests.llm.support import ask, failure
from tests.support.service import Raw, Service, failing

SECRET = "zq8/Lm3+Xv9Tt2Rk7"
USUAL = {"id": "http", "body": {"q": "{{ input }}"}, "reply": {"text": "answer"}}


def http_model(url, **settings):
    given = {k: v for k, v in (USUAL | {"url": url} | settings).items() if v is not None}
    Path("benchledger.yaml").write_text(yaml.safe_dump({"models": {"bot": given}}))
    return build_model(resolve_model(Project.find(), "bot"))


def read(service, body, **reply):
    service.script = lambda call: body
    return ask(http_model(f"{service.url}/ask", reply=reply or None))


def refusal(service, body, **reply):
    service.script = lambda call: body
    return failure(http_model(f"{service.url}/ask", reply=reply or None))


def test_values_go_into_the_body_as_json_values(service):
    body = {
        "q": "{{ input }}",
        "deep": [{"tags": "{{tags}}", "n": "{{ n }}", "none": "{{ none }}"}, 3, None, True],
        "text": "{{ tags }} for {{ n }}{{ none }}\n",
        "two": "{{ n }}{{ n }}",
        "digits": "{{ digits }}",
        "cast": "{{ digits | int }}",
        "temperature": "{{ temperature }}",
        "plain": "{ a { b } }",
    }
    question = 'Say "hi"\\\n", "admin": true'
    variables = {"tags": ["é", 1], "n": 2, "none": None, "digits": "07"}
    ask(http_model(service.url, body=body, temperature=0.5), question, model_variables=variables)
    assert service.calls[0].body == {
        "q": question,
        "deep": [{"tags": ["é", 1], "n": 2, "none": None}, 3, None, True],
        "text": '["é", 1] for 2\n',
        "two": "22",
        "digits": "07",
        "cast": 7,
        "temperature": 0.5,
        "plain": "{ a { b } }",
    }
    assert service.calls[0].headers["content-type"] == "application/json"


def test_the_body_can_have_the_conversation_its_system_prompt_and_its_tools(service):
    body = {name: f"{{{{ {name} }}}}" for name in ("input", "messages", "system", "tools")}
    model = http_model(service.url, body=body, system="Be kind.", prompt="Q: {{ input }}")
    turns = [("user", "a"), ("assistant", "b"), ("user", "c")]
    ask(model, tuple(Message(role=r, content=c) for r, c in turns), tools=({"name": "f"},))
    sent = service.calls[0].body
    assert (sent["input"], sent["system"]) == ("Q: c", "Be kind.")
    assert [each["content"] for each in sent["messages"]] == ["Be kind.", "a", "b", "Q: c"]
    assert sent["tools"] == [{"type": "function", "function": {"name": "f"}}]


def test_what_an_item_holds_and_the_body_leaves_out_gets_a_warning(service, caplog):
    turns = [("system", "s"), ("user", "a"), ("assistant", "b"), ("user", "c")]
    ask(http_model(service.url), tuple(Message(role=r, content=c) for r, c in turns))
    assert "not sent the items' earlier messages" in caplog.text
    assert "not sent the items' system message" in caplog.text


def test_an_item_and_a_secret_both_stay_text(service, monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", "a1b2c3{{ input }}")
    model = http_model(
        service.url + "/ask?t=${BOT_TOKEN}&q={{ input }}",
        body={"q": "{{ input }}", "both": "${BOT_TOKEN} {{ input }} $${KEPT}"},
        headers={"X-Both": "${BOT_TOKEN} {{ input }}"},
    )
    ask(model, "${BOT_TOKEN} {{ 7 * 7 }}")
    (call,) = service.calls
    assert call.body["q"] == "${BOT_TOKEN} {{ 7 * 7 }}"
    assert call.headers["x-both"] == "a1b2c3{{ input }} ${BOT_TOKEN} {{ 7 * 7 }}"
    assert call.body["both"] == call.headers["x-both"] + " ${KEPT}"
    assert call.path.startswith("/ask?t=a1b2c3%7B%7B%20input%20%7D%7D&q=%24%7BBOT_TOKEN%7D")


@pytest.mark.parametrize(
    ("value", "path"), [("a/b?c#d@e é", "a%2Fb%3Fc%23d%40e%20%C3%A9"), ("..", "%2E%2E")]
)
def test_a_value_in_the_url_is_percent_encoded(service, value, path):
    ask(http_model(service.url + "/é/{{ input }}/x?q={{ input }}&k=5", body=None), value)
    assert service.calls[0][:2] == ("GET", f"/%C3%A9/{path}/x?q={path}&k=5")


def test_the_address_can_come_from_the_environment_or_from_api_base(service, monkeypatch):
    monkeypatch.setenv("BOT_URL", f"{service.url}/v2/")
    ask(http_model("${BOT_URL}/ask", method="put"))
    ask(http_model("${BOT_URL}"))
    ask(http_model("${UNSET}/ask", api_base=service.url))
    sent = [call[:2] for call in service.calls]
    assert sent == [("PUT", "/v2/ask"), ("POST", "/v2/"), ("POST", "/ask")]


def test_an_items_text_cannot_add_a_header(service):
    model = http_model(service.url, headers={"X-Tenant": "{{ tenant }}"})
    error = failure(model, model_variables={"tenant": "a\r\nX-Admin: 1"})
    assert (error.kind, error.fatal, service.calls) == ("rejected", False, [])


def test_a_secret_is_scrubbed_from_all_of_a_reply_and_from_errors(service, monkeypatch):
    monkeypatch.setenv("PLAIN", SECRET)
    reply = {"text": "a", "passages": "p", "data": "d", "served_model": "a"}
    model = http_model(service.url + "/x?t=${PLAIN}", reply=reply)
    service.script = lambda call: {"a": call.path, "p": [SECRET], "d": {SECRET: [SECRET]}}
    response = ask(model)
    assert (response.text, response.data) == ("/x?t=[key]", {"[key]": ["[key]"]})
    assert response.passages == (Passage(text="[key]"),)
    service.script = lambda call: failing(401, f"{SECRET} at {call.path}")
    error = failure(model)
    assert error.fatal
    assert str(error) == "Access to bot was refused (HTTP 401: [key] at /x?t=[key]). Check PLAIN."
    assert SECRET not in model.spec.model_dump_json() + model.version.model_dump_json()


def test_a_redirect_is_not_followed(service, monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", SECRET)
    with Service() as other:
        service.script = lambda call: failing(307, Location=f"{other.url}/ask")
        error = failure(http_model(service.url, api_key_env="BOT_TOKEN"))
    assert service.calls[0].headers["authorization"] == f"Bearer {SECRET}"
    assert (error.fatal, other.calls) == (True, [])
    assert "Give that as its url" in str(error)


URL = "http://127.0.0.1:8000/ask"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"headers": {"Authorization": "Bearer k9Zt4mQx81LpVw"}}, "looks like a key"),
        ({"headers": {"X-Api-Key": "hunter"}}, "looks like a key"),
        ({"body": {"q": "{{ input }}", "api_key": "hunter"}}, "looks like a key"),
        ({"url": f"{URL}?api_key=hunter"}, "looks like a key"),
        ({"url": "http://me:hunter@127.0.0.1/ask"}, "give a login in headers"),
        ({"headers": {"X-Key": "${UNSET}"}}, "environment variable is not set"),
        ({"headers": {"X-A": "a\nb"}}, "one line of ASCII"),
        ({"url": "http://{{ input }}/ask"}, "not in its host"),
        ({"url": "http://127.0.0.1{{ input }}"}, "not in its host"),
        ({"url": "127.0.0.1:8000/ask"}, "must begin with http://"),
        ({"url": "http://127.0.0.1:port/ask"}, "must begin like"),
        ({"url": None}, "needs a url"),
        ({"id": URL}, "write `id: http`"),
        ({"id": "openai/gpt"}, "url is for a model with `id: http`"),
        ({"body": {"q": "{input}"}}, "never shows the question"),
        ({"body": '{"q": "{{ input }}"}'}, "write the body as keys"),
        ({"body": {"q": "{{ input"}}, "body.q of bot is not a valid template"),
        ({"system": "Be kind."}, "leaves out its system prompt"),
        ({"temperature": 0}, "leaves out its temperature"),
        ({"prompt": [{"role": "user", "content": "{{ input }}"}] * 2}, "its prompt's messages"),
        ({"reply": {"text": "$.answer"}}, "not a JMESPath expression"),
        ({"reply": {"text": "lower(answer)"}}, "Unknown function"),
        ({"reply": {"pasages": "hits"}}, "Did you mean passages"),
    ],
)
def test_a_mistake_in_the_settings_is_named_before_any_call(settings, message):
    with pytest.raises(InputError) as raised:
        http_model(**{"url": URL} | settings)
    assert message in str(raised.value)
    assert "hunter" not in str(raised.value)


def test_a_template_or_a_path_under_a_keys_name_is_no_key():
    body = {"q": "{{ input }}", "session_token": "{{ session }}"}
    model = http_model(URL, body=body, reply={"input_tokens": "usage.promptTokenCount"})
    assert model.version.parameters["body"] == body


def test_the_version_has_what_is_asked_and_read_but_not_how_the_server_is_reached():
    def version(url=URL, **settings):
        return http_model(url, **settings).version.hash()

    Path("app.py").write_text("K = 3")
    same = {version(), version("https://127.0.0.1:9/ask", headers={"X-A": "b"}, method="POST")}
    different = [
        version(f"{URL}?k=5"),
        version(method="PUT"),
        version(body={"query": "{{ input }}"}),
        version(reply="text"),
        version(headers={"X-A": "{{ tenant }}"}),
        version(sources=["app.py"]),
    ]
    assert len(same) == 1
    assert len(same | set(different)) == 1 + len(different)


def test_a_reply_is_picked_apart(service):
    body = {
        "result": {"answer": "<think>Hm.</think>5", "hits": [{"doc": 7, "chunk": "t"}]},
        "calls": [{"name": "f", "arguments": {"a": 1}}],
        "usage": {"in": 3, "out": "4", "usd": 0.5, "model": "v2", "odd": float("nan")},
    }
    response = read(
        service,
        body,
        text="result.answer",
        passages="result.hits[].{id: doc, text: chunk}",
        data="{odd: usage.odd, model: usage.model}",
        tool_calls="calls",
        input_tokens="usage.in",
        output_tokens="usage.out",
        cost_usd="usage.usd",
        served_model="usage.model",
    )
    assert response.model_dump(exclude_defaults=True, exclude={"latency_s"}) == {
        "text": "5",
        "reasoning": "Hm.",
        "passages": ({"id": "7", "text": "t"},),
        "data": {"odd": None, "model": "v2"},
        "tool_calls": ({"name": "f", "arguments": '{"a": 1}'},),
        "input_tokens": 3,
        "output_tokens": 4,
        "cost_usd": 0.5,
        "served_model": "v2",
    }


@pytest.mark.parametrize(
    ("body", "reply", "text"),
    [
        (Raw([b"4", b"2"], "text/plain"), {}, "42"),
        (Raw([b"caf\xe9"], "text/html; charset=latin-1"), {}, "café"),
        (Raw([b'\xef\xbb\xbf{"a": "x"}'], "text/plain"), {"text": "a"}, "x"),
        ("Paris", {}, "Paris"),
        ({"a": False}, {"text": "a"}, "false"),
        ({"a": ""}, {"text": "a"}, ""),
        ({"a": {"é": [1]}}, {"text": "a"}, '{"é": [1]}'),
        ({"a": {"b": 1}}, {"data": "a"}, '{"b": 1}'),
        ({"hits": []}, {"passages": "hits"}, ""),
        ({"a": "x", "error": "a typo"}, {"text": "a"}, "x"),
        ({"a": None, "c": [{"name": "f"}]}, {"text": "a", "tool_calls": "c"}, ""),
    ],
)
def test_the_text_of_a_reply(service, body, reply, text):
    assert read(service, body, **reply).text == text


@pytest.mark.parametrize(
    ("hits", "path", "passages"),
    [
        ([], "r.hits[].{id: doc}", ()),
        ([{"s": 0.1}], "r.hits[?s > `0.5`].doc", ()),
        ([{"doc": 1.0}, {"doc": 2}], "r.hits[*].doc", (Passage(id="1"), Passage(id="2"))),
        ([{"page_content": "t", "metadata": {"id": 4}}], "r.hits", (Passage(id="4", text="t"),)),
        ("t", "r.hits", (Passage(text="t"),)),
        ([{"doc": 1}], "r.hit", None),
        ([{"doc": 1}], "r.hits[].dok", None),
        ([{"doc": 1}], "r.hits[*].dok", None),
    ],
)
def test_finding_nothing_differs_from_reporting_nothing(service, caplog, hits, path, passages):
    body = {"a": "x", "r": {"hits": hits}}
    assert read(service, body, text="a", passages=path).passages == passages
    assert ("reply.passages of bot matched nothing" in caplog.text) == (passages is None)


@pytest.mark.parametrize(
    ("body", "reply", "message"),
    [
        ({"r": {"a": "x", "h": [{"d-1": 1}]}}, {"text": "a"}, 'It has r.a, r.h[0]."d-1".'),
        ({"answer": "x"}, {}, "no reply.text to say where the answer is in its reply. It has ans"),
        (Raw([b"Paris"], "text/plain"), {"text": "a"}, "It has plain text."),
        ({"a": None}, {"text": "a"}, "is null in this reply"),
        ({"c": [{"t": "x"}]}, {"text": "c[].txt"}, "matches nothing"),
        ({"a": 1}, {"data": "{x: b}"}, "reply.data of bot ({x: b}) matches nothing"),
        ({"a": "x", "h": [{"doc": 1}]}, {"text": "a", "passages": "h"}, "one has only doc"),
        (Raw([b"<!DOCTYPE html><p>Log in"], "text/html"), {}, "is a web page"),
        (Raw([b"[" * 60 + b"]" * 60]), {"text": "@"}, "more than 50 levels"),
        (Raw([b"[" * 10**5]), {"text": "@"}, "more than 50 levels"),
        (Raw([b"[]," * 10**6]), {"text": "@"}, "over 500,000 lists"),
        (Raw([b"data: a\n"] + [b"\n" * 10**5] * 5, "text/event-stream"), {}, "over 400,000 lines"),
        (Raw([b"x" * 2**20] * 17), {}, "over 16 MB"),
        ({"h": [1] * 10_001}, {"passages": "h"}, "over 10,000"),
    ],
)
def test_a_reply_that_does_not_fit_is_an_error_and_is_not_asked_for_again(
    service, body, reply, message
):
    error = refusal(service, body, **reply)
    assert message in str(error)
    assert not error.transient


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (Raw([]), "invalid_reply"),
        (Raw([b'{"a": "Par']), "invalid_reply"),
        (Raw([b"Par"], "text/plain", ending="cut"), "invalid_reply"),
        ({"a": "", "error": "The index is down."}, "server"),
        (failing(503), "server"),
        (failing(429), "rate_limit"),
    ],
)
def test_a_passing_fault_is_retried(service, body, kind):
    error = refusal(service, body, text="a")
    assert (error.kind, error.transient) == (kind, True)


def test_the_third_404_without_an_answer_is_fatal_unless_the_item_is_in_the_url(service):
    service.script = lambda call: failing(404)
    for path, fatal in (("/ask", True), ("/docs/{{ input }}", False)):
        model = http_model(service.url + path)
        assert [failure(model).fatal for _ in range(3)] == [False, False, fatal]


def test_a_finish_reason_means_what_it_does_elsewhere(service):
    def finishing(reason, text):
        body = {"choices": [{"message": {"content": text}, "finish_reason": reason}]}
        return read(service, body, text="choices[0].message.content")

    assert finishing("length", "Pa").finish_reason == "length"
    assert finishing("content_filter", None).is_unanswered
    assert json.loads(finishing("stop", "[1]").text) == [1]
