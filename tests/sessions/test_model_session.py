import asyncio
import json
from pathlib import Path

import pytest

from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item, Message
from benchledger.domain.models import CallLimits, ModelAccess, ModelSpec
from benchledger.domain.responses import Request, Response
from benchledger.domain.spending import BudgetLimit, Usage
from benchledger.llm.base import Deadline, StopRequested
from benchledger.llm.budget import is_used_up, raise_cap_by, remaining, tightest
from benchledger.llm.registry import build_model
from benchledger.scoring.registry import load_scorer
from benchledger.sessions.model_session import ModelSession
from benchledger.storage.store import Store
from benchledger.storage.usage import read_calls, spent
from tests.support.cli import write_rows
from tests.support.server import Reply, sums

ONE_AT_A_TIME = CallLimits(concurrency=1, max_attempts=1)
ANSWERS = [(Item(input="What is 1 + 1?", target="2"), Response(text="2"))]


@pytest.fixture
def store():
    with Store("ledger.db") as opened:
        yield opened


@pytest.fixture
def model(server):
    server.script = lambda _: "two words"
    access = ModelAccess(api_base=server.url)
    return build_model(
        ModelSpec(name="m", id="endpoint/m", parameters={"max_tokens": 5}, access=access)
    )


@pytest.fixture
def judge(server):
    write_rows("sums.jsonl", sums(1))
    scorer = {"name": "judge", "model": {"id": "endpoint/j", "api_base": server.url}}
    benchmarks = {"sums": {"dataset": "sums.jsonl", "scorer": scorer}}
    Path("benchledger.yaml").write_text(json.dumps({"benchmarks": benchmarks}))
    project = Project.find()
    return load_scorer(resolve_benchmark(project, "sums").scorer, project.folder)


def session(store, deadline=None, **cap):
    return ModelSession(store, "w", BudgetLimit(**cap), "test", deadline)


def requests(*texts):
    return [Request(messages=(Message(role="user", content=text),)) for text in texts]


def test_a_call_is_committed_before_the_next_so_that_a_crash_loses_none(server, store, model):
    server.script = lambda _: str(len(read_calls(store, "w", "agent")))
    replies = session(store).ask(model, ONE_AT_A_TIME, requests(*"abc"))
    assert [reply.text for reply in replies] == ["0", "1", "2"]


def test_a_failed_request_has_no_reply_and_its_bill_is_recorded(server, store, model):
    bill = json.dumps({"error": "no", "usage": {"prompt_tokens": 40, "completion_tokens": 2}})
    replies = iter([Reply(status=400, raw=bill.encode()), "two words"])
    server.script = lambda _: next(replies)
    failed, answered = session(store).ask(model, ONE_AT_A_TIME, requests("a", "b"))
    assert (failed, answered.text, spent(store, "w").tokens) == (None, "two words", 42 + 3)


def test_the_budget_counts_what_the_work_has_spent_elsewhere_meanwhile(server, store, model):
    ours = session(store, budget_tokens=200)
    assert ours.ask(model, ONE_AT_A_TIME, requests("a"))[0].text == "two words"
    session(store).ask(model, ONE_AT_A_TIME, requests("word " * 190))
    with pytest.raises(
        StopRequested, match="test's budget of 200 tokens is reached: it has used 195,"
    ):
        ours.ask(model, ONE_AT_A_TIME, requests("b"))
    assert len(server.requests) == 2


def test_dollars_cannot_be_capped_for_a_model_or_judge_without_a_price(server, store, model, judge):
    capped = session(store, budget_usd=1)
    with pytest.raises(InputError, match="needs the price of m,"):
        capped.ask(model, ONE_AT_A_TIME, requests("a"))
    with pytest.raises(InputError, match="needs the price of endpoint/j,"):
        capped.grade(judge, ANSWERS)
    assert not server.requests


def test_a_call_that_the_deadline_ends_is_charged_since_it_may_be_billed(server, store, model):
    server.script = lambda _: Reply("late", delay=600)
    with pytest.raises(StopRequested, match="time limit"):
        session(store, Deadline(1), budget_tokens=999).ask(model, ONE_AT_A_TIME, requests("a", "b"))
    assert len(read_calls(store, "w", "assumed")) == 1


def test_the_deadline_holds_for_judges_too(server, store, judge):
    server.script = lambda _: Reply("late", delay=600)
    with pytest.raises(StopRequested, match="time limit"):
        session(store, Deadline(0)).grade(judge, ANSWERS)
    assert not server.requests
    with pytest.raises(StopRequested, match="time limit"):
        session(store, Deadline(0.2)).grade(judge, ANSWERS)


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [
        (Reply(status=429, headers={"Retry-After": "3600"}), "rate_limit"),
        (Reply(status=401), "authentication"),
    ],
)
def test_a_model_that_cannot_be_used_ends_its_other_calls(server, store, model, refusal, reason):
    server.script = lambda _: refusal

    async def call_all():
        async with session(store, Deadline(30)) as entered:
            calls = (entered.call(model, ONE_AT_A_TIME, each) for each in requests(*"abcdef"))
            return await asyncio.gather(*calls, return_exceptions=True)

    assert [halt.stop.reason for halt in asyncio.run(call_all())] == [reason] * 6
    assert len(server.requests) <= 2


def test_a_budget_that_is_used_up_stays_a_cap_in_which_no_call_fits(server, store, model):
    cap, used = BudgetLimit(budget_tokens=100), Usage(0.5, 100)
    left = remaining(remaining(cap, used), Usage(), 1 / 3)
    assert (is_used_up(cap, used), is_used_up(cap, Usage(9, 99))) == (True, False)
    with pytest.raises(StopRequested, match="budget"):
        session(store, **dict(left)).ask(model, ONE_AT_A_TIME, requests("a"))
    assert not server.requests


def test_dollars_and_tokens_are_shared_out_each_on_their_own():
    run, night = BudgetLimit(budget_usd=4), BudgetLimit(budget_usd=9, budget_tokens=1000)
    share = tightest(remaining(run, Usage(1, 5000), 0.5), remaining(night, Usage(1, 200), 0.25))
    assert raise_cap_by(share, Usage(0.25, 7)) == BudgetLimit(budget_usd=1.75, budget_tokens=207)
