"""A small RAG application under a rule and secondary judges, through real runs and audits."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchledger.config.project import Project
from benchledger.domain.spending import BudgetLimit
from benchledger.domain.thresholds import Limits
from benchledger.quality.audit import audit_benchmark, find_target
from benchledger.quality.labels import draw_sample, record_labels
from benchledger.services.labels import corrected_scores
from tests.support.cli import write_rows

ROWS = [{"id": f"q{n}", "input": f"Where is box {n}?", "target": f"shelf {n}"} for n in range(24)]
APP = """
import re

def answer(prompt, retriever="sound", generator="sound"):
    n = int(re.search(r"box (\\d+)", prompt)[1])
    fact = f"Box {n} is on shelf {n}."
    passages = {"sound": [fact], "broken": ["The yard is shut."] * (n % 2)}.get(retriever)
    text = fact if passages == [fact] and generator != "shy" else "I don't know."
    if generator == "inventive" and n % 2:
        text += " It is made of gold."
    return {"text": text + " Thank you!", "passages": passages}
"""


def parts(body):
    return dict(re.findall(r"<(\w+)-\w+>\n(.*?)\n</", body["messages"][-1]["content"], re.S))


def script(body):
    name, case = body["model"], parts(body)
    if "rubric" in case:
        is_polite = name == "kind" or (name != "harsh" and "Thank you" in case["answer"])
        return json.dumps({"reason": "Read.", "verdict": "correct" if is_polite else "incorrect"})
    claims = [
        {
            "claim": each,
            "supported": name == "kind" or (name != "harsh" and each in case["passages"]),
        }
        for each in re.findall(r"\w[^.!]*\.", case["answer"])
        if each != "I don't know."
    ]
    return json.dumps({"claims": claims, "answerable": "shelf" in case["passages"]})


@dataclass
class Team:
    cli: object
    url: str

    def use(self, *scorers, rows=ROWS, **benchmark):
        write_rows("boxes.jsonl", rows)
        Path("app.py").write_text(APP)
        faults = {"sound": {}} | {each: {"retriever": each} for each in ("broken", "absent")}
        faults |= {each: {"generator": each} for each in ("shy", "inventive")}
        judges = {
            n: {"id": f"endpoint/{n}", "api_base": self.url} for n in ("fair", "kind", "harsh")
        }
        settings = {
            "judges": judges,
            "models": {n: {"id": "python:app:answer", "parameters": p} for n, p in faults.items()},
            "benchmarks": {"boxes": {"dataset": "boxes.jsonl", "scorers": scorers, **benchmark}},
        }
        Path("benchledger.yaml").write_text(json.dumps(settings))
        return self

    def run(self, model):
        ran = self.cli("run", "boxes", "--model", model, "--json")
        assert ran.code == 0, ran.err
        return ran.json

    def audit(self, **options):
        project = Project.find()
        with project.open() as store:
            audit = audit_benchmark(store, project, find_target(project, "boxes"), **options)
        return {check.name: check for check in audit.checks}


@pytest.fixture
def team(cli, server):
    server.script = script
    return Team(cli, server.url)


def grounded(judge="fair"):
    return {"name": "grounded", "model": judge}


def tone(judge="fair", **more):
    return {"name": "judge", "model": judge, "rubric": "Is polite.", "as": "tone", **more}


def failed(checks):
    return {name for name, check in checks.items() if check.status == "fail"}


def test_only_a_broken_generator_lowers_groundedness(team):
    team.use("contains", grounded())
    found = {name: team.run(name)["metrics"] for name in ("sound", "broken", "shy", "inventive")}
    assert {name: (m["grounded"], m["grounded.answered"]) for name, m in found.items()} == {
        "sound": (1, 1),
        "broken": (1, 0),
        "shy": (0, 0),
        "inventive": (0.75, 1),
    }


def test_a_run_without_passages_stops_early_and_pays_no_judge(team, server):
    ran = team.use(grounded()).cli("run", "boxes", "--model", "absent")
    assert ran.code != 0
    assert "reply.passages" in ran.out + ran.err
    assert not server.requests


def test_a_broken_secondary_judge_fails_the_audit_and_so_stops_a_pass(team):
    team.use("contains", grounded("kind"))
    assert team.cli("promote", team.run("sound")["run"]).code == 0
    gate = ("gate", team.run("sound")["run"], "--tolerance", "0.3")
    assert team.cli(*gate).code == 0
    assert failed(team.audit()) == {"grounded.wrong_answer", "grounded.judge_consistency"}
    stopped = team.cli(*gate)
    assert stopped.code != 0
    assert "grounded.wrong_answer" in stopped.out


@pytest.mark.parametrize(
    ("judge", "expected"), [("fair", set()), ("harsh", {"reference_answer", "judge_consistency"})]
)
def test_groundedness_is_audited_without_targets_and_before_any_run(team, judge, expected):
    rows = [{"input": row["input"]} for row in ROWS[:6]]
    checks = team.use(grounded(judge), rows=rows).audit()
    assert failed(checks) == expected
    assert "6 items are made up" in checks["reference_answer"].detail


def test_labels_count_only_for_their_metric(team):
    team.use("contains", grounded("kind"), tone()).run("inventive")
    with Project.find().open() as store:
        sample = draw_sample(store, "boxes", 50, metric="grounded")
        assert all("Passages:\n[1] Box" in each.question for each in sample)
        record_labels(store, "boxes", {each.id: "gold" not in each.answer for each in sample})
        assert len(draw_sample(store, "boxes", 50)) == 24
        [corrected] = corrected_scores(store, "boxes")
        assert (corrected.metric, corrected.score) == ("grounded", pytest.approx(0.5))
    checks = team.audit()
    agreement, bias = checks["grounded.judge_agreement"], checks["grounded.judge_bias"]
    assert (agreement.status, agreement.value, bias.evidence[0]["value"]) == ("warn", 0, 0.5)
    assert checks["judge_agreement"].status == "skipped"
    assert "benchledger label boxes --metric tone" in checks["tone.judge_agreement"].detail
    assert "Did you mean" in team.cli("label", "boxes", "--metric", "grounde").err


def test_a_label_of_groundedness_belongs_to_the_passages_too(team):
    team.use(grounded())
    for model in ("broken", "shy"):  # They give the same words.
        team.run(model)
    assert len(team.cli("label", "boxes", "--size", "99", "--json").json) == 48


@pytest.mark.parametrize(("judge", "expected"), [("fair", set()), ("harsh", {"judge_consistency"})])
def test_a_judge_of_tone_may_reject_the_bare_targets_but_not_everything(team, judge, expected):
    team.use("contains", tone(judge, show=["passages"]), rows=ROWS[:6])
    assert team.audit()["tone.judge_consistency"].status == "skipped"
    team.run("sound")
    checks = team.audit()
    assert failed(checks) == {f"tone.{name}" for name in expected}
    assert checks["tone.reference_answer"].status == "warn"


def test_a_night_pays_once_for_a_secondary_judge_and_a_failure_outlasts_the_budget(team, server):
    team.use("contains", grounded(), tone("kind"), rows=ROWS[:6]).run("sound")
    first = failed(team.audit(night="first"))
    assert first == {"tone.blank_answer", "tone.judge_consistency"}
    server.requests.clear()
    assert failed(team.audit(night="second")) == first
    assert {each["model"] for each in server.requests} == {"kind"}
    server.requests.clear()
    checks = team.audit(cap=BudgetLimit(budget_tokens=1))
    assert (failed(checks), checks["grounded.wrong_answer"].status) == (first, "skipped")
    assert not server.requests


def test_one_judges_limits_can_be_changed_alone(team, monkeypatch):
    own = {"tone.judge_consistency": Limits(blocks=False), "blank_answer": Limits(at_most=1)}
    monkeypatch.setattr(Project, "quality", lambda *_: own)
    checks = team.use("contains", grounded("kind"), tone("kind"), rows=ROWS[:6]).audit()
    assert failed(checks) == {"grounded.wrong_answer", "grounded.judge_consistency"}


def test_a_judge_sees_the_prompt_passages_and_references_only_when_told_to(team, server):
    rows = [{"input": "Where is box 1?", "tenant": "acme", "aisle": "north"}]
    settings = {"prompt": "Be brief. {{ input }}", "variables": ["tenant"], "references": ["aisle"]}
    team.use(tone(), rows=rows, **settings).run("sound")
    assert parts(server.requests[-1]).keys() == {"task", "rubric", "answer"}
    assert parts(server.requests[-1])["task"] == "tenant: acme\n\nWhere is box 1?"
    show = ["prompt", "passages", "references", "data"]
    team.use(tone(show=show), rows=rows, **settings).run("sound")
    case = parts(server.requests[-1])
    assert case["task"] == "tenant: acme\n\nBe brief. Where is box 1?"
    assert (case["passages"], case["data"]) == ("[1] Box 1 is on shelf 1.", "null")
    assert "north" in case["facts"]
    team.audit()
    assert all("Be brief." in parts(each)["task"] for each in server.requests[1:])
    assert "references: [COLUMN]" in team.use(tone(show=show)).cli("audit", "boxes").err
