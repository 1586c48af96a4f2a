"""The `http` model's streamed replies."""

import pytest

from benchledger.domain.items import ToolCall
from benchledger.llm.event_stream import EventParser
from tests.llm.support import ask, failure
from tests.llm.test_http_model import SECRET, http_model, read, refusal
from tests.support.service import Raw, events

STREAM = (
    "\ufeffdata: é\ndata\ndata:  二\u2028🙂\n\n: ping\n\nid: 3\nretry: 9\nevent: hits\ndata:[1]\n\n"
    "event: message\ndata: a: b\n\ndata: [DONE]\n\ndata: late\n\n"
)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_events_are_the_same_wherever_the_chunks_end(line_end):
    sent = STREAM.replace("\n", line_end).encode()
    for size in range(1, len(sent) + 1):
        parser = EventParser()
        for start in range(0, len(sent), size):
            parser.feed(sent[start : start + size], None)
        assert not parser.finish(None)
        found = [event[:2] for event in parser.events]
        assert found == [("", "é\n\n 二\u2028🙂"), ("hits", "[1]"), ("", "a: b"), ("", "[DONE]")]


def delta(reason=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": reason}]}


@pytest.mark.parametrize(
    ("stream", "path", "text"),
    [
        (events({"t": "Pa"}, {"n": 1}, {"t": "ris"}, "[DONE]"), "t", "Paris"),
        (events({"t": "Pa"}, {"t": "ris"}, kind="text/plain"), "t", "Paris"),
        (events({"t": "Pa"}, {"t": "ris"}, b"data: [DONE]", ending="close"), "t", "Paris"),
        (
            events("It", " is", " ", "4", "2.0", " ", "[1]", '"x"', "true"),
            None,
            'It is 42.0 [1]"x"true',
        ),
        (events('"Pa"', '"ris\\n"', "[DONE]"), None, "Paris\n"),
        (
            events(("token", "Pa"), ("status", "busy"), ("token", "ris"), ("end", "")),
            "token",
            "Paris",
        ),
        (events(("d", {"t": "Pa"}), ("d", {"t": "ris"}), ("done", {"t": "Paris"})), "d.t", "Paris"),
        (events({"t": "Pa"}, {"t": "ris"}, {"t": "Paris", "done": True}), "!done && t", "Paris"),
        (events(delta(content="Paris"), delta("stop")), "choices[0].delta.content", "Paris"),
        (Raw([b'{"t": "Pa"}\n{"t"', b': "ris"}'], "application/x-ndjson"), "t", "Paris"),
    ],
)
def test_the_text_is_joined_over_the_events(service, stream, path, text):
    assert read(service, stream, **{"text": path} if path else {}).text == text


def test_passages_and_usage_may_be_in_any_event(service):
    stream = events(
        ("sources", [{"id": 1}]),
        {"t": "5", "usage": {"out": 1}},
        ("sources", [{"id": 1}, {"id": 2}]),
        ("sources", [{"id": 3}]),
        {"usage": {"out": 2, "usd": 0.1}},
    )
    paths = {"passages": "sources", "output_tokens": "usage.out", "cost": "usage.usd"}
    response = read(service, stream, text="t", **paths)
    assert [each.id for each in response.passages] == ["1", "2", "3"]
    assert (response.output_tokens, response.cost_usd) == (2, 0.1)


def test_a_tool_call_is_joined_from_its_pieces(service):
    def piece(index, **function):
        return delta(tool_calls=[{"index": index, "function": function}])

    stream = events(
        piece(0, name="f", arguments=""),
        piece(0, arguments='{"a"'),
        piece(1, name="g", arguments="{}"),
        piece(0, arguments=": 1}"),
        "[DONE]",
    )
    response = read(service, stream, text="x", tool_calls="choices[0].delta.tool_calls")
    assert response.tool_calls == (
        ToolCall(name="f", arguments='{"a": 1}'),
        ToolCall(name="g", arguments="{}"),
    )


def test_the_first_token_is_the_first_text_and_not_the_first_event(service):
    stream = events(b": open\n\n", {"t": ""}, 0.05, {"t": "a"}, {"t": "b"})
    assert read(service, stream, text="t").first_token_s >= 0.05
    assert read(service, {"t": "a"}, text="t").first_token_s is None


def test_nothing_after_done_is_waited_for(service):
    assert read(service, events({"t": "a"}, "[DONE]", ending="cut"), text="t").text == "a"


@pytest.mark.parametrize(
    ("stream", "reply"),
    [
        (events({"t": "Pa"}, ending="cut"), {}),
        (events({"t": "Pa"}, b'data: {"t": "r', ending="close"), {}),
        (events({"t": "Pa"}, b"da"), {}),
        (events(delta(content="Pa")), {"text": "choices[0].delta.content"}),
        (events({"t": "Pa", "done": False}), {}),
        (events({"t": "Pa"}), {"done": "usage"}),
        (events(b": ping\n\n"), {}),
        (Raw([b'{"t": "Pa"}\n{"t"'], "application/x-ndjson"), {}),
    ],
)
def test_a_stream_that_breaks_off_is_a_failure_and_not_a_short_answer(service, stream, reply):
    error = refusal(service, stream, **{"text": "t"} | reply)
    assert error.transient
    assert "broke off" in str(error)


def test_once_a_stream_has_marked_its_end_every_stream_must(service, caplog):
    model = http_model(service.url, reply="t")
    service.script = lambda call: events({"t": "Pa"}, ending="close")
    assert ask(model).text == "Pa"
    assert "cannot be told from a short answer" in caplog.text
    service.script = lambda call: events({"t": "Paris"}, ("done", ""), ending="close")
    assert ask(model).text == "Paris"
    service.script = lambda call: events({"t": "Pa"}, ending="close")
    assert "broke off" in str(failure(model))


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        (("error", "Overloaded"), "server"),
        ({"type": "error", "message": "Overloaded"}, "server"),
        ({"error": {"code": 429, "message": "Overloaded"}}, "rate_limit"),
    ],
)
def test_an_error_event_fails_the_call_and_keeps_its_cost(service, event, kind):
    error = refusal(service, events({"t": "Pa", "usd": 1}, event, "[DONE]"), text="t", cost="usd")
    assert (error.kind, error.billed.cost_usd) == (kind, 1)
    assert "Overloaded" in str(error)


@pytest.mark.parametrize("reply", [{}, {"text": "txt"}])
def test_a_stream_in_which_no_text_is_found_shows_its_keys(service, reply):
    error = refusal(service, events({"t": "Pa"}, ("tick", "1"), "[DONE]"), **reply)
    assert "It has t, the event tick" in str(error)


def test_a_secret_that_is_split_over_events_is_scrubbed(service, monkeypatch):
    monkeypatch.setenv("PLAIN", SECRET)
    service.script = lambda call: events({"t": SECRET[:5]}, {"t": SECRET[5:]})
    assert ask(http_model(service.url, reply="t", headers={"X-A": "${PLAIN}"})).text == "[key]"
