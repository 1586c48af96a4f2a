"""Whole runs of an `http` model: retries, stops, budgets, resuming and reuse."""

import json
from itertools import count
from pathlib import Path

import pytest
import yaml

from tests.llm.test_http_model import SECRET
from tests.scoring.episodes.support import COUNTER
from tests.support.browser import free_port
from tests.support.cli import write_rows
from tests.support.service import Service, events, failing


def answer(call, **more):
    return {"answer": f"{call.body['tenant']}-{call.body['q']}", "hits": [7], **more}


@pytest.fixture
def configure(service, monkeypatch):
    monkeypatch.setenv("BOT", SECRET)
    service.script = answer
    rows = [
        {"input": f"q{n}", "tenant": f"t{n % 3}", "target": f"t{n % 3}-q{n}"} for n in range(30)
    ]
    write_rows("set.jsonl", rows)

    def write(reply=None, benchmark=None, others=None, **settings):
        bot = {
            "id": "http",
            "url": f"{service.url}/ask",
            "headers": {"Authorization": "Bearer ${BOT}"},
            "body": {"q": "{{ input }}", "tenant": "{{ tenant }}"},
            "reply": {"text": "answer", "passages": "hits", **(reply or {})},
            **settings,
        }
        usual = {"dataset": "set.jsonl", "variables": ["tenant"], "scorer": "exact"}
        models = {"bot": bot} | {name: bot | own for name, own in (others or {}).items()}
        project = {"models": models, "benchmarks": {"set": usual | (benchmark or {})}}
        Path("benchledger.yaml").write_text(yaml.safe_dump(project))

    write()
    return write


@pytest.fixture
def run(cli, configure):
    return lambda *flags, model="bot": cli("run", "set", "-m", model, "--json", *flags)


def test_a_run_stores_its_answers_and_no_secret(run, cli, service):
    service.script = lambda call: answer(call, hits=[call.headers["authorization"]])
    assert run().json["score"] == 1
    stored = b"".join(file.read_bytes() for file in Path(".benchledger").glob("ledger*"))
    assert b"Bearer [key]" in stored
    assert SECRET.encode() not in stored
    assert cli("verify").code == 0


def test_a_column_that_is_not_passed_is_named_before_any_call(run, configure, service):
    configure(benchmark={"variables": []})
    outcome = run()
    assert (outcome.code, service.calls) == (2, [])
    assert "add `variables: [tenant]`" in outcome.err


def test_passing_faults_are_retried(run, service):
    faults = [failing(429, **{"Retry-After": "0.01"}), events({"answer": "t"}, ending="cut")]
    service.script = lambda call: faults.pop() if faults else answer(call)
    found = run().json
    assert (found["score"], found["errors"], len(service.calls)) == (1, 0, 32)


def test_a_slow_service_times_out(run, configure, service):
    configure(timeout=0.05, max_attempts=1, benchmark={"limit": 1})
    service.script = lambda call: events({"answer": "t"}, 1.0)
    assert run().json["errors"] == 1


def test_a_bad_key_stops_the_run_which_can_be_resumed(run, cli, service):
    service.script = lambda call: failing(401)
    stopped = run()
    assert (stopped.code, "Check BOT." in stopped.err) == (2, True)
    assert len(service.calls) <= 8
    service.script = answer
    assert cli("resume", "set:bot", "--json").json["score"] == 1


def test_one_forbidden_item_does_not_stop_the_run(run, configure, service):
    configure(concurrency=1)
    service.script = lambda call: failing(403) if call.body["tenant"] == "t1" else answer(call)
    found = run().json
    assert (found["status"], found["errors"], found["score"]) == ("complete", 10, 1)


def test_a_dead_server_is_found_before_the_run(run, cli, configure, monkeypatch):
    monkeypatch.setenv("WHERE", f"http://127.0.0.1:{free_port()}")
    configure(url="${WHERE}/ask")
    for outcome in (run(), cli("nightly")):
        assert outcome.code == 2
        assert "Cannot reach ${WHERE} (connection refused). Start the server, or" in outcome.err


def test_a_wrong_path_stops_the_run_early(run, configure, service):
    configure(reply={"text": "result.answer"}, concurrency=1)
    outcome = run()
    assert (outcome.code, len(service.calls)) == (2, 3)
    assert "(result.answer) matches nothing in the reply. It has answer, hits[0]." in outcome.err


@pytest.mark.parametrize("odd", [{"answer": None}, {}])
def test_a_few_replies_without_an_answer_are_errors_of_their_items(run, configure, service, odd):
    configure(concurrency=1)
    first = count(-5 if odd else -2)
    service.script = lambda call: odd if not 0 <= next(first) < 20 else answer(call)
    found = run().json
    assert (found["status"], found["scored"], found["score"]) == ("complete", 20, 1)


def test_a_budget_in_dollars_needs_only_the_reported_cost(run, cli, configure, service):
    assert "reply.cost" in run("--budget", 0.1).err
    configure(reply={"cost": "usd"})
    service.script = lambda call: answer(call, usd=0.01)
    stopped = run("--budget", 0.1).json
    assert stopped["cost_usd"] == pytest.approx(0.01 * len(service.calls))
    for _ in range(3):
        cli("resume", stopped["run"])
    assert len(service.calls) == 10
    assert run("--dry-run").json["cost_usd"] == pytest.approx(0.3)


def test_a_budget_is_not_spent_blindly_if_no_cost_is_reported(run, configure, service):
    configure(reply={"cost": "usd"})
    outcome = run("--budget", 0.1)
    assert (outcome.code, len(service.calls)) == (2, 1)
    assert "a budget in dollars cannot be kept" in outcome.err


def test_answers_are_reused_but_never_another_services(run, configure, service):
    with Service() as other:
        other.script = lambda call: {"answer": "No.", "hits": []}
        configure(others={"staging": {"url": f"{other.url}/ask"}})
        run()
        assert (run("--reuse").json["score"], len(service.calls)) == (1, 30)
        assert (run("--reuse", model="staging").json["score"], len(other.calls)) == (0, 30)


def test_a_service_can_judge(run, configure, service):
    verdict = {"answer": json.dumps({"reasoning": "It is.", "verdict": "correct"})}
    service.script = lambda call: answer(call) if call.path == "/ask" else verdict
    judge = {"url": f"{service.url}/judge", "body": {"m": "{{ messages }}"}, "reply": "answer"}
    scorer = {"name": "judge", "model": "strict"}
    configure(others={"strict": judge}, benchmark={"scorer": scorer, "limit": 2})
    assert run().json["score"] == 1


def test_each_step_of_an_episode_has_the_variables(run, cli, configure, service):
    Path("counter.py").write_text(COUNTER)
    write_rows("set.jsonl", [{"input": "Add 2.", "start": 0, "target": 2, "tenant": "t"}])
    body = {name: f"{{{{ {name} }}}}" for name in ("messages", "tools", "tenant")}
    benchmark = {"environment": "python:counter:Counter", "scorer": None}
    configure(reply={"tool_calls": "calls"}, body=body, benchmark=benchmark)
    steps = [
        {"answer": "Done."},
        {"hits": ["Sums"], "calls": [{"name": "add", "arguments": {"amount": 2}}]},
    ]
    service.script = lambda call: steps.pop()
    assert run().json["score"] == 1
    assert [call.body["tenant"] for call in service.calls] == ["t", "t"]
    [result] = cli("show", "set:bot", "--items", "--json").json["results"]
    assert result["passages"][0]["text"] == "Sums"


def test_a_tenant_that_is_not_found_is_only_that_items_error(run, service):
    service.script = lambda call: failing(404) if call.body["q"] in ("q0", "q9") else answer(call)
    outcome = run("--concurrency", 1).json
    assert (outcome["status"], outcome["errors"]) == ("complete", 2)


def test_a_text_that_is_json_or_holds_a_secret_gets_a_warning(run, service, caplog):
    service.script = lambda call: {"answer": {"said": call.headers["authorization"]}}
    said = run().err + caplog.text
    assert "gives JSON and not a text" in said
    assert "masked before it is scored" in said


def test_a_spreadsheets_false_reaches_the_service_as_false(run, configure, service):
    Path("set.csv").write_text("input,tenant,target\na,TRUE,x\nb,FALSE,y\nc,,z\n")
    configure(benchmark={"dataset": "set.csv"})
    run("--concurrency", 1)
    assert [call.body["tenant"] for call in service.calls] == [True, False, None]
