from pathlib import Path

import pytest

from benchledger.config.models import resolve_model
from benchledger.config.project import Project
from benchledger.domain.spending import BudgetLimit
from benchledger.llm.registry import build_model
from benchledger.quality.audit import build_contexts, find_target
from benchledger.quality.checks.runs import reproducible
from benchledger.quality.checks.scorer import missing_reference
from benchledger.running.job import RunOptions
from benchledger.sessions.model_session import ModelSession
from tests.scoring.episodes.support import configure, count_up, edit, extend
from tests.support.cli import write_rows
from tests.support.server import Reply

CHANGES = {
    "source": lambda server: edit("counter.py", "Add to the", "Raise the"),
    "limit": lambda server: configure(server, max_steps=9),
    "argument": lambda server: configure(
        server, environment={"name": "python:counter:Counter", "start": 10}
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_nothing_carries_over_a_changed_environment(run, cli, server, change):
    first = run().json
    CHANGES[change](server)
    assert "another environment" in cli("rescore", first["run"]).err
    second = run("--reuse").json
    assert (second["reused"], second["score"]) == (0, 1)
    gate = cli("gate", second["run"], "--baseline", first["run"], "--json")
    assert gate.code == 3
    assert "prompt_changed" in [reason["code"] for reason in gate.json["reasons"]]


def test_an_episode_is_reused_only_for_the_very_same_item(run, cli, server):
    first = run().json
    edit("counts.jsonl", '"target": 11', '"target": 99')
    edit("counts.jsonl", '"start": 10, "target": 12', '"start": 5, "target": 12')
    server.requests.clear()
    second = run("--reuse").json
    assert (second["reused"], second["score"], len(server.requests)) == (2, 0.5, 2 + 3)
    assert second["input_tokens"] == 5 * 90
    gate = cli("gate", run().json["run"], "--baseline", first["run"], "--json").json
    assert gate["comparisons"][0]["shared_items"] == 2


def test_stored_episodes_are_never_played_again(run, cli):
    extend("""
    def score(self):
        assert not __import__("os").path.exists("gone")
        return self.value == self.target
    """)
    first = run().json
    Path("gone").touch()
    with Project.find().open() as store:
        assert reproducible(audited(store)[0]).value == 1
    Path("tone.py").write_text("def brief(answer):\n    return answer == 'Done.'\n")
    again = cli("rescore", first["run"], "--scorer", "python:tone:brief", "--json").json
    assert (again["score"], again["errors"], again["metrics"]) == (1, 0, {"brief": 1})
    assert again["cost_usd"] == 0


def test_an_audit_plays_episodes_without_their_context(project, server):
    item = {"input": "Do as the note says.", "start": 0}
    write_rows("counts.jsonl", [item | {"context": f"Add {n}.", "target": n} for n in (1, 2)])
    server.script = lambda b: count_up(b) if "Add" in b["messages"][0]["content"] else Reply("How?")
    model = build_model(resolve_model(Project.find(), "agent"))
    with Project.find().open() as store:
        found = missing_reference(*audited(store), (model, RunOptions()))
    assert (found.value, len(server.requests)) == (0, 2 + 3 + 2)


def audited(store):
    project, account = Project.find(), ModelSession(store, "audit", BudgetLimit(), "audit")
    return next(build_contexts(store, project, find_target(project, "counts"), account)), account
