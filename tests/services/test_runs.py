"""The command line, the Python interface and a night start and judge a run alike."""

import logging

import pytest

import benchledger
from benchledger.config.project import Project
from benchledger.services import runs
from tests.flows.support import a_night, configure
from tests.support.cli import write_rows
from tests.support.server import Reply, add_up


def refusing(start):
    def script(body):
        refused = body["messages"][-1]["content"].startswith(start)
        return Reply("too long", status=400) if refused else add_up(body)

    return script


@pytest.mark.parametrize(
    ("refused", "limit", "outcome", "code", "night"),
    [
        ("What is 1", 0.02, "incomplete", 3, "incomplete"),
        ("What is 1", 1, "done", 0, "ungated"),
        ("What is", 1, "incomplete", 3, "incomplete"),
    ],
    ids=["over the error limit", "within it", "within it, but without any score"],
)
def test_a_run_is_done_only_with_a_score_and_few_enough_errors(
    cli, server, refused, limit, outcome, code, night
):
    configure(server, {"prod": "m"}, gate={"max_error_rate": limit})
    write_rows("sums.jsonl", [{"input": f"What is {n} + 2?", "target": n + 2} for n in (1, 2, 3)])
    server.script = refusing(refused)
    assert runs.run(Project.find(), runs.RunRequest("sums", ["prod"])).outcome == outcome
    assert cli("run", "sums", "--model", "prod").code == code
    assert a_night().outcome == night


def test_python_is_warned_of_a_policy_that_the_run_could_never_meet(cli, server, caplog):
    configure(server, {"prod": "m"}, gate={"metrics": ["recall"]})
    with benchledger.open() as ledger:
        assert ledger.run("sums", model="prod").score == 1
    [record] = [each for each in caplog.records if each.name == "benchledger"]
    assert record.levelno == logging.WARNING
    assert record.message.startswith("The gate's policy for sums names the metric recall")
    assert f"Warning. {record.message}" in cli("run", "sums", "--model", "prod").err


def test_python_is_warned_of_answers_that_were_marked_by_their_spelling(server, caplog):
    server.script = lambda body: Reply("It costs 19.50")
    dataset = write_rows("prices.jsonl", [{"input": "What does it cost?", "target": "19.5"}])
    with benchledger.open() as ledger:
        ledger.run(dataset, model="endpoint/m", api_base=server.url, scorer="contains")
    assert "may be marked wrong by mistake" in caplog.text
