"""Sound and broken judges on a loopback server, through real runs and labels."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from random import Random
from zlib import crc32

import pytest

from benchledger.config.project import Project
from benchledger.domain.spending import BudgetLimit
from benchledger.quality.audit import audit_benchmark, find_target
from benchledger.quality.checks.judges import vendor
from benchledger.quality.labels import draw_sample, record_labels
from tests.support.cli import write_rows
from tests.support.server import add_up, sums

UNTRUSTED = "This judge cannot be trusted"


def is_right(answer, reference):
    return re.findall(r"\d+", answer)[:1] == [reference]


def coin(text):
    return crc32(text.encode()) % 2 == 0


RANDOM = Random(0)
JUDGES = {
    "fair": is_right,
    "just": is_right,
    "true": is_right,
    "moody": lambda *_: RANDOM.random() < 0.5,
    "kind": lambda *_: True,
    "mute": lambda *_: None,
    "patchy": lambda answer, reference: is_right(answer, reference) if coin(reference) else None,
    "odd": lambda answer, reference: coin(answer + reference),
    "acme": lambda answer, reference: is_right(answer, reference) or "Yours" in answer,
}


def script(body):
    name, prompt = body["model"], body["messages"][-1]["content"]
    if name not in JUDGES:
        return add_up(body) + (". Yours faithfully" if name.startswith("acme") else "")
    parts = dict(re.findall(r"<(answer|reference)-\w+>\n(.*?)\n</", prompt, re.S))
    verdict = {True: "correct", False: "incorrect"}.get(
        JUDGES[name](parts["answer"], parts["reference"])
    )
    return json.dumps({"reason": "Compared.", "verdict": verdict})


@dataclass
class Team:
    cli: object
    url: str

    def use(self, *judges, **options):
        models = [{"id": f"endpoint/{name}", "api_base": self.url} for name in judges]
        scorer = {"name": "judge", "models": list(judges), **options} if judges else "exact"
        settings = {
            "judges": dict(zip(judges, models, strict=True)),
            "benchmarks": {"sums": {"dataset": "sums.jsonl", "scorer": scorer}},
        }
        Path("benchledger.yaml").write_text(json.dumps(settings))
        return self

    def run(self, *models):
        for model in models:
            ran = self.cli("run", "sums", "--model", f"endpoint/{model}", "--api-base", self.url)
            assert ran.code == 0, ran.err
        return self

    def label(self, size=100):
        with Project.find().open() as store:
            sample = draw_sample(store, "sums", size)
            record_labels(store, "sums", {a.id: is_right(a.answer, a.reference) for a in sample})
        return self

    def audit(self, cap=None):
        project = Project.find()
        with project.open() as store:
            checks = audit_benchmark(store, project, find_target(project, "sums"), cap=cap).checks
        return [check for check in checks if check.name.startswith("judge_")]


@pytest.fixture
def team(cli, server):
    server.script = script
    write_rows("sums.jsonl", sums(40))
    return Team(cli, server.url)


def biased(check):
    rows = (row for row in check.evidence if not row["interval"][0] <= 0 <= row["interval"][1])
    return {(row["judge"].removeprefix("endpoint/"), row["measure"]) for row in rows}


@pytest.mark.parametrize("judge", ["moody", "kind", "mute", "patchy"])
def test_a_judge_that_wavers_passes_everything_or_gives_no_verdict_is_not_trusted(team, judge):
    consistency, *_ = team.use(judge).audit()
    assert consistency.status == "fail"
    assert UNTRUSTED in consistency.detail


def test_a_failure_stands_when_no_budget_is_left_to_check_it_again(team):
    team.use("kind").audit()
    assert team.audit(BudgetLimit(budget_tokens=1))[0].status == "fail"


def test_a_sound_judge_of_a_perfect_model_does_not_fail(team):
    consistency, agreement, _ = team.use("fair").run("acc100").label().audit()
    assert (consistency.status, consistency.value) == ("pass", 1)
    assert agreement.status == "skipped"
    assert "one grade" in agreement.detail


def test_too_few_labels_skip_the_checks_with_how_to_supply_them(team):
    _, *checks = team.use("fair").run("acc50").label(5).audit()
    assert all(c.status == "skipped" and "benchledger label sums" in c.detail for c in checks)


def test_a_sound_judge_passes_and_its_labels_expose_the_next_judge(team):
    checks = team.use("fair").run("acc50").label().audit()
    assert [(check.status, check.value) for check in checks] == [("pass", 1)] * 2 + [("pass", 0)]
    consistency, agreement, _ = team.use("odd").run("acc50").audit()
    assert (consistency.status, agreement.status) == ("pass", "warn")
    assert agreement.interval[0] < agreement.value < agreement.interval[1] < 0.6
    assert agreement.items


def test_labels_check_a_rule_scorer_too(team, server):
    server.script = lambda body: add_up(body).removeprefix("ANSWER: ") + " is my guess"
    checks = team.use().run("acc50").label().audit()
    assert [check.status for check in checks] == ["skipped", "warn", "skipped"]


def test_a_judge_that_favours_its_vendors_long_answers_is_reported_without_a_warning(team):
    *_, bias = team.use("acme").run("acme-acc30", "other-acc60").label().audit()
    assert bias.status == "pass"
    assert biased(bias) == {("acme", m) for m in ("leniency", "own_vendor", "longer_answers")}
    assert "exclude zero: endpoint/acme, leniency" in bias.detail


def test_a_sound_panel_agrees_and_better_long_answers_are_no_bias(team):
    team.use("fair", "just", "true", panel="tiebreak").run("acme-acc90", "other-acc30")
    _, agreement, bias = team.audit()
    assert (agreement.status, agreement.value) == ("pass", 1)
    assert {row["measure"] for row in bias.evidence} == {"leniency", "longer_answers"}
    assert not biased(bias)


def test_a_lenient_member_splits_a_panel(team):
    _, agreement, bias = team.use("fair", "just", "kind").run("acc50").audit()
    assert agreement.status == "warn"
    worst = max(bias.evidence, key=lambda row: row["value"])
    assert (worst["judge"], worst["measure"]) == ("endpoint/kind", "leniency")


def test_a_vendor_is_the_maker_and_not_the_host():
    assert vendor("azure/gpt-4o") == vendor("openai/o3-mini") != vendor("openai/Qwen/Qwen3-8B")
    assert vendor("bedrock/us.anthropic.claude-3") == vendor("anthropic/claude-sonnet-4")
