"""The items and answers that are read for each kind of check."""

import json
from pathlib import Path

from benchledger.config.project import Project
from benchledger.quality.evidence import items_at_fault, read_exhibits
from benchledger.queries.answers import REDACTED
from benchledger.queries.versions import find_current_version
from benchledger.storage.decisions import latest_audit
from tests.quality.test_judge_checks import script, team  # noqa: F401
from tests.support.cli import write_rows
from tests.support.server import Reply, sums


def exhibits(name):
    with Project.find().open() as store:
        version = find_current_version(store, "sums")
        checks = latest_audit(store, "sums", version.version).checks
        [check] = (check for check in checks if check.name == name)
        return read_exhibits(store, version, check, items_at_fault(check))


def test_a_copy_stands_beside_its_original_and_a_result_has_its_answer(team, server):  # noqa: F811
    rows = sums(6)
    write_rows("sums.jsonl", [*rows, rows[0] | {"id": "copy", "input": rows[0]["input"].upper()}])
    cut = Reply("Let me", finish_reason="length")
    server.script = lambda body: cut if rows[2]["input"] in str(body) else script(body)
    team.use().run("acc100").audit()
    [copy] = exhibits("duplicates")
    assert (copy.item, copy.texts["original"]) == ("copy", rows[0]["input"])
    [result] = exhibits("truncation")
    assert (result.texts["question"], result.texts["answer"]) == (rows[2]["input"], "Let me")
    assert (
        team.cli("redact", "--containing", rows[2]["input"], "--reason", "Private", "--yes").code
        == 0
    )
    assert exhibits("truncation")[0].texts["question"] == REDACTED


def test_a_secondary_panel_s_disputes_have_each_judge_s_verdict(team):  # noqa: F811
    team.use("fair", "just", "odd")
    settings = json.loads(Path("benchledger.yaml").read_text())
    own = settings["benchmarks"]["sums"]
    own["scorers"] = ["numeric", own.pop("scorer")]
    Path("benchledger.yaml").write_text(json.dumps(settings))
    team.run("acc50").audit()
    disputes = exhibits("judge.judge_agreement")
    assert len(disputes) > 5
    for each in disputes:
        assert each.facts["verdict of endpoint/fair"] != each.facts["verdict of endpoint/odd"]
        assert each.texts["answer"].startswith("ANSWER")


def test_a_wavering_judge_s_two_verdicts_stand_beside_the_answer(team):  # noqa: F811
    consistency, *_ = team.use("moody").run("acc100").audit()
    assert "ANSWER" not in consistency.model_dump_json()
    disputes = exhibits("judge_consistency")
    assert {each.item for each in disputes} == set(consistency.items)
    assert all(each.facts["first_verdict"] + each.facts["second_verdict"] == 1 for each in disputes)
    stored = [each for each in disputes if "made_up_answer" not in each.facts]
    assert stored
    assert all(each.texts["answer"].endswith(each.texts["reference"]) for each in stored)
