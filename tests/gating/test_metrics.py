"""Gated metrics and measures are checked, or the gate says that they could not be."""

import re
from pathlib import Path

import pytest

from tests.gating.conftest import checks, codes, statuses
from tests.support.cli import write_rows
from tests.support.server import Reply, add_up, sums

SCORERS = """
def precision(answer):
    if "oops" in answer:
        raise ValueError("no parse")
    return "sloppy" not in answer

def own(answer, target):
    metrics = {} if "oops" in answer else {"recall": 1}
    return {"value": target in answer, "metrics": metrics}
"""
BOTH = "[numeric, python:marks:precision]"


def configure(gate, scorers=BOTH, more=""):
    Path("marks.py").write_text(SCORERS)
    Path("benchledger.yaml").write_text(
        f"gate: {gate}\nbenchmarks: {{sums: {{dataset: sums.jsonl, scorers: {scorers}}}}}\n{more}"
    )


def saying(word, count, delay=0):
    def script(body):
        is_struck = int(body["messages"][-1]["content"].split()[2]) - 11 < count
        return Reply(f"{word} {add_up(body)}", delay=delay) if is_struck else add_up(body)

    return script


@pytest.mark.parametrize("also_in_the_baseline", [False, True])
def test_a_metric_that_errs_is_undecided_and_its_errors_are_shown(
    run, cli, server, also_in_the_baseline
):
    configure("{metrics: [precision]}")
    server.script = saying("oops", 60 * also_in_the_baseline)
    cli("promote", run("m").json["run"])
    server.script = saying("oops", 60)
    outcome = run("m", "--gate")
    assert (outcome.code, codes(outcome)) == (3, ["metric_errors"])
    assert "60 of 100 results gave no value" in checks(outcome)["precision"]["message"]
    assert outcome.json["metric_errors"] == {"precision": 60}
    assert "ValueError: no parse" in outcome.err
    assert re.search(r"precision +100.0% .* 60\n", cli("show", "sums:prod").out)
    assert "60 errors" in cli("trend", "sums", "--measure", "precision").out


def test_a_judge_that_errs_is_undecided(run, cli, server):
    judge = f"{{name: judge, model: endpoint/judge, api_base: '{server.url}'}}"
    configure("{metrics: [judge, judge.safety]}", f"[numeric, {judge}]")
    write_rows("sums.jsonl", sums(20))
    verdict = '{"verdict": "correct", "dimensions": {"safety": 1}}'

    def script(body):
        if body["model"] != "judge":
            return saying("oops", 15 * (body["model"] == "new"))(body)
        return Reply("no", status=400) if "oops" in str(body) else verdict

    server.script = script
    cli("promote", run("old").json["run"])
    assert run("old", "--gate").code == 0
    found = statuses(run("new", "--gate"))
    assert [found[name] for name in ("score", "judge", "judge.safety")] == [
        "held",
        "undecided",
        "undecided",
    ]


def test_a_metric_that_a_scorer_stops_returning_is_undecided(run, cli, server):
    configure("{metrics: [recall]}", "[python:marks:own]")
    cli("promote", run("m").json["run"])
    for count in (30, 100):
        server.script = saying("oops", count)
        assert statuses(run("m", "--gate"))["recall"] == "undecided"


def test_a_metric_that_comes_and_goes_by_chance_is_held(run, cli, server):
    configure("{metrics: [recall]}", "[python:marks:own]")
    server.script = saying("oops", 3)
    cli("promote", run("m").json["run"])
    server.script = lambda body: add_up(body) + " oops" * ("is 20 +" in str(body))
    assert statuses(run("m", "--gate"))["recall"] == "held"


def test_a_metric_that_most_repeats_lack_is_undecided(run, cli, server):
    write_rows("sums.jsonl", sums(10))
    configure("{metrics: [recall]}", "[python:marks:own]")
    cli("promote", run("m", "--repeats", 3).json["run"])
    server.script = lambda body: add_up(body) + " oops" * (server.requests.count(body) > 4)
    assert codes(run("m", "--gate", "--repeats", 3, "--concurrency", 1)) == ["not_measured"]


def test_a_metric_may_not_collapse_in_a_category(run, cli, server):
    rows = [row | {"category": "rest" if n > 3 else "refunds"} for n, row in enumerate(sums(60))]
    write_rows("sums.jsonl", rows)
    configure("{metrics: [precision]}")
    cli("promote", run("m").json["run"])
    server.script = saying("sloppy", 4)
    assert 'collapsed in "refunds"' in checks(run("m", "--gate"))["precision"]["message"]


def test_a_limit_on_what_the_baseline_did_not_record_costs_no_call(run, cli, server):
    cli("promote", run("m").json["run"])
    Path("benchledger.yaml").write_text("gate: {max_growth: {cost: 0.2}}")
    server.requests.clear()
    outcome = run("m", "--gate")
    assert (outcome.code, "needs a price" in outcome.err, server.requests) == (2, True, [])


def test_items_that_a_scorer_does_not_suit_are_no_errors(run, cli):
    rows = sums(40)
    write_rows("sums.jsonl", [row | {"target": "ANSWER"} for row in rows[:20]] + rows[20:])
    configure("{metrics: [numeric]}\nquality: {}", "[contains, numeric]")
    cli("promote", run("m").json["run"])
    outcome = run("m", "--gate")
    assert (outcome.code, outcome.json["metric_errors"]) == (0, {})


@pytest.mark.parametrize(
    ("gate", "hint"),
    [
        ("{metrics: [precison]}", "Did you mean precision?"),
        ("{metrics: [constraints_kept]}", "do not give"),
        ("{max_growth: {steps: 0.1}}", "Only episodes"),
        ("{max_growth: {tool_calls: 0.1}}", "no tools"),
    ],
)
def test_a_policy_that_cannot_be_checked_is_refused_before_any_call(run, cli, server, gate, hint):
    configure(gate, more=f"models: {{prod: {{id: endpoint/m, api_base: '{server.url}'}}}}")
    for outcome in (run("m", "--gate"), cli("nightly")):
        assert (outcome.code, hint in outcome.err, server.requests) == (2, True, [])
    ungated = run("m")
    assert (ungated.code, hint in ungated.err) == (0, True)
    cli("promote", "sums:prod")
    later = cli("gate", run("m").json["run"], "--json")
    assert (later.code, codes(later)) == (3, ["not_measured"])


def test_the_baseline_shows_which_metrics_a_users_scorer_gives(run, cli, server):
    configure("{metrics: [recal]}", "[python:marks:own]")
    cli("promote", run("m").json["run"])
    server.requests.clear()
    outcome = run("m", "--gate")
    assert (outcome.code, "Did you mean recall?" in outcome.err, server.requests) == (2, True, [])


def test_a_metric_that_is_added_is_scored_for_the_baseline_too(run, cli, server):
    cli("promote", run("m").json["run"])
    configure("{metrics: [precision]}")
    assert statuses(run("m", "--gate"))["precision"] == "held"
    server.script = saying("sloppy", 30)
    assert codes(run("m", "--gate")) == ["metric_drop"]


def test_a_large_drop_of_a_metric_is_no_pass(run, cli, server):
    write_rows("sums.jsonl", sums(12))
    configure("{metrics: [precision]}")
    cli("promote", run("m").json["run"])
    server.script = saying("sloppy", 3)
    assert codes(run("m", "--gate")) == ["large_drop"]


@pytest.mark.parametrize("gate", ["{}", "{metrics: [precision], max_growth: {latency: 0.5}}"])
def test_changes_that_are_not_significant_are_in_the_report(run, cli, server, gate):
    write_rows("sums.jsonl", sums(33))
    configure(gate)
    cli("promote", run("m").json["run"])
    server.script = saying("sloppy", 3, delay=1.5)
    text = cli("gate", run("m").json["run"]).out
    assert "precision 100.0% -> 90.9%" in " ".join(text.split())
    assert "The mean latency of an answer went from" in text
    assert "and p95 from" in text


@pytest.mark.parametrize(("words", "verdict"), [(60, "pass"), (2000, "inconclusive")])
def test_a_few_answers_may_not_take_a_measure_far_beyond_its_limit(
    run, cli, server, words, verdict
):
    configure("{max_growth: {tokens: 0.1}}")
    cli("promote", run("m").json["run"])
    server.script = saying("um " * words, 2)
    outcome = run("m", "--gate")
    assert outcome.json["verdict"] == verdict
    assert "the limit of +10%" in checks(outcome)["tokens"]["message"]
