import asyncio
import json
from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.domain.events import AgentReplied
from benchledger.domain.spending import BudgetLimit
from benchledger.llm.base import Deadline, StopRequested
from benchledger.sessions.agents import (
    TRIES,
    AgentSession,
    NoReplyError,
    agent_prompt,
    make_agent,
    read_reply,
)
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Store
from benchledger.storage.usage import spent
from tests.support.server import Reply

GOOD = '{"answer": 7}'


class Answer(BaseModel):
    answer: int = Field(ge=0)


@pytest.fixture
def ask(server):
    """Opens the ledger, asks all questions at once, and gives each one's answer or error."""
    server.script = lambda body: GOOD

    def call(*questions, cap=None, seconds=None, settings=None, **options):
        given = {"api_base": server.url} | (settings or {})
        agent = make_agent(Project.find(), "analyst", "endpoint/m", **given)

        async def work(store):
            deadline = None if seconds is None else Deadline(seconds)
            async with AgentSession(
                store, "w", BudgetLimit(**cap or {}), [agent], deadline=deadline
            ) as team:
                asked = (team.ask("analyst", Answer, {"q": q}, **options) for q in questions)
                return await asyncio.gather(*asked, return_exceptions=True)

        with Store("ledger.db") as store:
            return [getattr(each, "answer", each) for each in asyncio.run(work(store))]

    return call


def in_turn(*replies):
    left = iter(replies)
    return lambda body: next(left)


def prompts(server):
    return [request["messages"][-1]["content"] for request in server.requests]


def used():
    with Store("ledger.db") as store:
        return spent(store, "w")


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        ('{"answer": ', "not valid JSON"),
        ('{"result": 7}', "keys answer"),
        ('{"answer": -1}', "answer: Input should be greater"),
        (Reply(GOOD, finish_reason="length"), "cut off"),
        (Reply(None), "not valid JSON"),
    ],
)
def test_an_unusable_reply_is_recorded_and_sent_back_with_its_fault(server, ask, bad, told):
    server.script = in_turn(bad, GOOD)
    assert ask("a") == [7]
    assert [told in prompt for prompt in prompts(server)] == [False, True]
    with Store("ledger.db") as store:
        events = [filing.event for filing in read_indexed_events(store, AgentReplied, "w")]
    assert [bool(event.problem) for event in events] == [True, False]


def test_a_failed_check_is_sent_back_too(server, ask):
    def even(reply):
        if reply.answer % 2:
            raise ValueError("it must be even")

    server.script = in_turn(GOOD, '{"answer": 8}')
    assert ask("a", check=even) == [8]
    assert "it must be even" in prompts(server)[1]


def test_a_check_that_crashes_costs_neither_the_reply_nor_its_record(server, ask):
    [crash] = ask("a", check=lambda _: 1 / 0)
    assert isinstance(crash, ZeroDivisionError)
    assert used().tokens > 0
    assert (ask("a"), len(server.requests)) == ([7], 1)


def test_one_hopeless_request_ends_alone_and_is_not_paid_for_again(server, ask):
    server.script = lambda body: "No." if "hopeless" in str(body) else GOOD
    for _ in range(2):
        assert [type(each) for each in ask("hopeless", "fine")] == [NoReplyError, int]
    assert len(server.requests) == TRIES + 1


def test_nothing_is_paid_twice_at_once_or_after_reopening(server, ask):
    assert ask("a", "a", "b") == [7, 7, 7]
    before = used()
    assert ask("b", "a", cap={"budget_tokens": 1}) == [7, 7]
    assert (len(server.requests), used()) == (2, before)
    assert before.tokens == sum(len(f"{prompt} {GOOD}".split()) for prompt in prompts(server))


def test_another_draw_or_model_version_is_asked_anew(server, ask):
    ask("a")
    ask("a", draw="again")
    ask("a", settings={"temperature": 1})
    assert [request["temperature"] for request in server.requests] == [0, 0, 1]


def test_the_budget_holds_over_parallel_calls_and_reopening(server, ask):
    server.script = lambda body: Reply(GOOD, delay=0.005)
    limits = {"cap": {"budget_usd": 0.005}, "settings": {"price": {"input": 1, "output": 2}}}
    first = ask(*map(str, range(40)), **limits)
    assert {each.stop.reason for each in first if each != 7} == {"budget"}
    assert 0.0025 < used().usd <= 0.005
    assert all(isinstance(each, StopRequested) for each in ask("new", "newer", **limits))
    assert len(server.requests) == first.count(7)


def test_failed_attempts_that_are_billed_count_for_the_budget(server, ask):
    body = {"error": "no", "usage": {"prompt_tokens": 500, "completion_tokens": 1500}}
    server.script = lambda _: Reply(status=400, raw=json.dumps(body).encode())
    outcomes = ask(*"abcdef", cap={"budget_tokens": 9000})
    assert any(isinstance(each, StopRequested) for each in outcomes)
    assert used().tokens == 2000 * len(server.requests) <= 9000


def test_dollars_cannot_be_capped_without_a_price(ask):
    with pytest.raises(InputError, match="needs the price"):
        ask("a", cap={"budget_usd": 1})


def test_the_deadline_ends_a_call_in_flight_and_starts_no_other(server, ask):
    server.script = lambda body: Reply(GOOD, delay=60)
    assert ask("a", seconds=0.2)[0].stop.reason == "time"
    assert ask("never sent", seconds=0)[0].stop.reason == "time"
    assert not any("never sent" in prompt for prompt in prompts(server))


def test_a_server_that_refuses_schemas_is_asked_without(server, ask):
    server.script = lambda body: Reply("No", status=400) if "response_format" in body else GOOD
    assert ask("a") == [7]
    assert ["response_format" in request for request in server.requests] == [True, False]


def test_a_filtered_reply_is_not_asked_for_again(server, ask):
    server.script = lambda body: Reply(GOOD, "content_filter")
    for _ in ("asked", "replayed"):
        assert "a content filter refused it" in str(ask("a")[0])
    assert len(server.requests) == 1


def test_the_key_is_sent_and_never_stored_or_shown(server, ask, monkeypatch):
    server.key, settings = "sk-right-0123456789", {"api_key_env": "TEAM_KEY"}
    monkeypatch.setenv("TEAM_KEY", "sk-wrong-0123456789")
    [refused] = ask("a", settings=settings)
    assert refused.stop.needs_user
    assert "0123456789" not in str(refused)
    monkeypatch.setenv("TEAM_KEY", server.key)
    assert ask("a", settings=settings) == [7]
    stored = b"".join(path.read_bytes() for path in Path().glob("ledger.db*"))
    assert b"endpoint/m" in stored
    assert b"0123456789" not in stored


@pytest.mark.parametrize(
    "text",
    [
        f"Here:\n```json\n{GOOD}\n```",
        f'<think>{{"answer": 1}}</think>{GOOD}',
        '{"answer": "7", "note": "<think>"}',
    ],
)
def test_a_reply_is_read_whatever_surrounds_it(text):
    assert read_reply(text, Answer).answer == 7


def test_a_deeply_nested_reply_is_only_invalid():
    with pytest.raises(ValueError, match="it is not"):
        read_reply('{"answer":' * 100_000, Answer)


def test_material_cannot_close_its_own_fence():
    def closing_tag(material):
        prompt = agent_prompt("analyst", "", {"q": material}, Answer)
        return [line for line in prompt.splitlines() if line.startswith("</q-")][-1]

    assert closing_tag(closing_tag("a")) != closing_tag("a")
