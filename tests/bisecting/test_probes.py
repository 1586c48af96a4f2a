import json
import signal
from datetime import timedelta

import pytest

from benchledger.bisecting import commits
from benchledger.config.project import Project
from benchledger.domain.spending import BudgetLimit
from benchledger.llm.endpoint import EndpointModel
from benchledger.services.bisecting import bisect
from benchledger.storage.usage import spent
from tests.bisecting.histories import ITEMS, script
from tests.support.cli import finish, start
from tests.support.server import Reply
from tests.support.support_solver import solve_support
from tests.support.waiting import wait_until


def tokens_of(history):
    def tokens(body):
        reply = history.server.script(body)
        sent = (Reply(reply) if isinstance(reply, str) else reply).body(body)
        return json.loads(sent)["usage"]["total_tokens"]

    return sum(map(tokens, history.server.requests))


def test_a_budget_or_a_cap_on_calls_stops_it_and_it_goes_on_without_paying_twice(history):
    culprit = history.prompts("Add up.", "Add!", "Be sloppy.", "Be sloppy!")[2]
    stopped = history.bisect("--budget-tokens", 350)
    assert (stopped.code, stopped.json["calls"]) == (3, 0)
    assert "larger --budget" in stopped.json["message"]
    assert ITEMS < len(history.asked()) < 2 * ITEMS
    assert tokens_of(history) <= 350

    capped = history.bisect("--max-calls", 6).json
    assert (capped["outcome"], capped["bisection"]) == ("undecided", stopped.json["bisection"])
    assert 0 < capped["calls"] <= 6
    assert "larger --max-calls" in capped["message"]

    found = history.bisect().json
    assert (found["culprit"], found["bisection"]) == (culprit, capped["bisection"])
    assert len(history.asked()) == 2 * ITEMS + found["calls"]
    assert found["calls"] == history.bisect().json["calls"]


@pytest.mark.parametrize("during", ["_read_candidates", "score_ends", "find_step"])
def test_a_signal_between_calls_ends_it_with_a_message(history, monkeypatch, during):
    history.prompts("Be sloppy.")
    step = getattr(commits, during)

    def signalled(*arguments, **options):
        assert callable(signal.getsignal(signal.SIGTERM))
        signal.raise_signal(signal.SIGTERM)
        return step(*arguments, **options)

    monkeypatch.setattr(commits, during, signalled)
    stopped = history.bisect()
    assert (stopped.code, "It was interrupted" in stopped.out + stopped.err) == (3, True)
    assert len(history.asked()) == 2 * ITEMS * (during == "find_step")


def test_an_old_unfinished_bisection_starts_anew(history, monkeypatch):
    history.prompts("Be sloppy.")
    first = history.bisect("--max-calls", 1).json
    monkeypatch.setattr("benchledger.bisecting.probes.MAX_AGE", timedelta(0))
    again = history.bisect()
    assert again.json["bisection"] != first["bisection"]
    assert "starts anew" in again.err


def test_a_night_pays_for_the_ends_and_the_calls_within_its_cap(history):
    _, culprit = history.prompts("Add up.", "Be sloppy.")

    def in_night(night, tokens):
        cap = BudgetLimit(budget_tokens=tokens)
        found = bisect(Project.find(), "sums", "bot", good=history.good, night=night, night_cap=cap)
        with Project.find().open() as store:
            return found, spent(store, night).tokens

    found, first = in_night("one", 560)
    assert (found.outcome, first) == ("undecided", tokens_of(history))
    assert found.calls > 0
    assert first <= 560
    found, second = in_night("two", 10_000)
    assert (found.culprit, first + second) == (culprit, tokens_of(history))
    assert len(history.asked()) == 2 * ITEMS + found.calls


def test_a_second_process_is_refused_and_a_killed_one_is_taken_up(history):
    history.run(promote=True)
    _, culprit = history.prompts("Add up.", "Be sloppy.")
    history.run()
    history.server.script = lambda b: Reply(delay=60) if "Add up." in str(b) else script(b)
    process = start("bisect", "sums", "--model", "bot")
    try:
        wait_until(lambda: "Add up." in history.asked() or process.poll() is not None)
        second = history.bisect()
        assert (second.code, "is in progress in process" in second.err) == (2, True)
    finally:
        process.kill()
        finish(process)
    lost = history.asked().count("Add up.")
    history.server.script = script
    found = history.bisect().json
    assert found["culprit"] == culprit
    assert len(history.asked()) == 2 * ITEMS + found["calls"] + lost


def test_its_events_can_be_redacted_verified_exported_and_rebuilt(history, cli, monkeypatch):
    history.prompts("Be sloppy.")
    history.bisect("--max-calls", 6)
    assert cli("redact", "--containing", "ANSWER: 0", "--reason", "Private.", "--yes").code == 0
    found = history.bisect().json
    assert {each["after"] for each in found["answers"]} == {"[redacted]"}
    redaction = cli("redact", "--containing", "(A, 20", "--reason", "A name.", "--yes", "--json")
    assert redaction.json["removed"] >= 1
    assert redaction.json["warnings"] == []
    assert cli("rebuild").code == cli("export", "../all.jsonl").code == 0
    head = cli("verify", "--json").json["head"]
    monkeypatch.setenv("BENCHLEDGER_LEDGER", "../copy.db")
    assert cli("restore", "../all.jsonl").code == 0
    verified = cli("verify", "--json").json
    assert (verified["ok"], verified["head"]) == (True, head)


def test_a_judge_scores_the_calls_and_is_paid_from_the_same_budget(history, repo):
    def with_judge(body):
        if body["model"] == "m":
            return script(body)
        verdict = "incorrect" if "ANSWER: 0" in str(body["messages"]) else "correct"
        return json.dumps({"reason": "So.", "verdict": verdict})

    history.server.script = with_judge
    settings = json.loads(history.project({"scorer": {"name": "judge", "model": "referee"}}))
    settings["judges"] = {"referee": {"id": "endpoint/j", "api_base": history.server.url}}
    culprit = repo.commit({"benchledger.yaml": json.dumps(settings), "prompt.txt": "Be sloppy."})
    found = history.bisect().json
    assert found["culprit"] == culprit
    assert len(history.asked()) == 2 * (2 * ITEMS + found["calls"])


def test_an_episode_is_one_call_and_its_steps_are_paid_for_once(history):
    history.server.script = lambda b: "No." if "sloppy" in str(b) else solve_support(b)
    [culprit] = history.prompts("Be sloppy.")
    suite = {"suite": "support_agent", "size": 8}
    settings = json.loads(history.project()) | {"benchmarks": {"sums": suite}}
    history.repo.write({"benchledger.yaml": json.dumps(settings)})
    cap = BudgetLimit(budget_tokens=10**8)
    found = bisect(Project.find(), "sums", "bot", good=history.good, night="n", night_cap=cap)
    assert found.culprit == culprit
    assert len(history.asked()) > 2 * 8 + found.calls
    with Project.find().open() as store:
        assert spent(store, "n").tokens == tokens_of(history)


def test_a_model_is_opened_once_for_all_rounds_that_ask_it(history, monkeypatch):
    history.run(promote=True)
    history.repo.write({"prompt.txt": "Add.\nBe brief.\nBe sloppy.\nBe kind."})
    history.run()
    sessions, open_model = [], EndpointModel.open

    async def noting(model):
        await open_model(model)
        sessions.append(model._session)

    monkeypatch.setattr(EndpointModel, "open", noting)
    assert history.bisect("--prompt", good=None).json["culprit"] == "Be sloppy."
    assert [session.closed for session in sessions] == [True]
