import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

from markdown_it import MarkdownIt

from tests.gating.conftest import first

HOSTILE = "<img src=x> | ![a](http://x) `\ufffe"


def events(name):
    with closing(sqlite3.connect(".benchledger/ledger.db")) as ledger:
        query = "SELECT payload FROM events WHERE name = ?"
        return [json.loads(payload) for (payload,) in ledger.execute(query, [name])]


def test_reports_carry_the_verdict_and_the_head_and_keep_text_as_text(gate):
    files = ["--junit", "gate.xml", "--markdown", "gate.md"]
    outcome = gate([1] * 40, [0] * 20 + [1] * 20, *files, category=[HOSTILE] * 20 + ["b"] * 20)
    suite = ElementTree.parse("gate.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("1", "1")
    assert "<img src=x>" in suite.find("testcase/failure").text
    page = MarkdownIt().enable("table").render(Path("gate.md").read_text(encoding="utf-8"))
    assert "<img" not in page
    assert "<td>❌ regression</td>" in page
    assert suite.find("properties/property").get("value") == outcome.json["head"]
    assert outcome.json["head"] in page


def test_every_report_shows_every_check_with_both_values(gate, cli):
    policy, files = (
        "{min_score: 0.99, must_pass: [39, gone]}",
        ["--junit", "g.xml", "--markdown", "g.md"],
    )
    outcome = gate([1] * 40, [0] + [1] * 39, *files, policy=policy, category=["a", "b"] * 20)
    assert [
        (c["name"], c["status"], c["baseline"], c["candidate"]) for c in first(outcome)["checks"]
    ] == [
        ("score", "held", 1, 0.975),
        ("coverage", "held", 1, 1),
        ("categories", "held", 1, 0.95),
        ("min_score", "failed", 1, 0.975),
        ("must_pass", "undecided", 0.5, 0.5),
    ]
    terminal = cli("gate", "b:new", "--baseline", "b:old").out
    compared = cli("compare", "b:old", "b:new").out
    junit = ElementTree.parse("g.xml").find("testsuite/testcase/failure").text
    page = MarkdownIt().enable("table").render(Path("g.md").read_text(encoding="utf-8"))
    for check in first(outcome)["checks"]:
        assert list(check) == ["name", "status", "baseline", "candidate", "interval", "message"]
        words = [
            check["status"],
            check["name"],
            f"{check['baseline']:.1%}",
            f"{check['candidate']:.1%}",
        ]
        for report in (terminal, compared, junit, page):
            assert re.search("[^%]*".join(words), re.sub("<[^>]*>", "", report)), words


def test_every_report_links_to_the_comparison_at_the_teams_address(gate, cli):
    Path("benchledger.yaml").write_text("dashboard: {url: 'https://evals.example/team/'}")
    pair = first(gate([1] * 9, [0] * 9, "--junit", "gate.xml", "--markdown", "gate.md"))
    start = "https://evals.example/team"
    url = f"{start}/compare?baseline={pair['baseline']}&candidate={pair['candidate']}"
    assert url in cli("gate", "b:new", "--baseline", "b:old").out
    assert url in ElementTree.parse("gate.xml").find("testsuite/testcase/failure").text
    page = MarkdownIt().render(Path("gate.md").read_text(encoding="utf-8"))
    assert f'<a href="{url.replace("&", "&amp;")}">' in page
    assert f"{start}/run?run={pair['candidate']}" in cli("gate", "b:new").out


def test_a_report_that_cannot_be_written_is_found_before_deciding(gate):
    assert (gate([1], [1], "--junit", "absent/gate.xml").code, events("gate_decided")) == (2, [])


def test_a_decision_is_an_event_with_its_policy_inputs_and_head(gate):
    outcome = gate([1] * 9, [1] * 9, "--alpha", 0.1)
    [stored] = [event["decision"] for event in events("gate_decided")]
    assert (stored["policy"], stored["head"]) == ({"alpha": 0.1}, outcome.json["head"])
    assert stored["comparisons"][0]["baselines"] == first(outcome)["baselines"]


def test_an_override_needs_a_reason_is_recorded_and_holds_for_that_pair_alone(gate, cli):
    assert gate([1] * 9, [0] * 9, "--override", " ").code == 2
    outcome = gate([1] * 9, [0] * 9, "--override", "Agreed for the launch")
    assert (outcome.code, outcome.json["verdict"], outcome.json["overridden"]) == (
        0,
        "regression",
        True,
    )
    assert [event["reason"] for event in events("gate_overridden")] == ["Agreed for the launch"]
    again = cli("gate", "b:new", "--baseline", "b:old")
    assert (again.code, "Overridden: Agreed" in again.out) == (0, True)
    assert gate([1] * 10, [0] * 10).code == 1
