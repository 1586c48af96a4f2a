import json
import re
from pathlib import Path

import numpy as np
import pytest

from perf.analysis_accuracy import World, simulated
from tests.support.cli import write_rows
from tests.support.server import Reply


@pytest.fixture
def imported(cli):
    """Four models on `exam`, where category c0 works against m0."""
    table = simulated(World(models=4, planted="bias", effect=4), np.random.default_rng(2))
    rows = [
        {"model": model, "item_id": entry.id, "category": entry.category, "score": score}
        for model, scores in zip(table.models, table.scores, strict=True)
        for entry, score in zip(table.entries, scores, strict=True)
    ]
    return cli("import", write_rows("exam.jsonl", rows), "--json").json


@pytest.fixture
def narrated(cli, server, imported):
    where = ("--model", "endpoint/analyst", "--api-base", server.url)
    return lambda *more: cli("analyze", "exam", *where, *more)


def of_kind(report, kind):
    return [fact for fact in report["facts"] if fact["kind"] == kind]


def test_without_a_model_it_gives_the_runs_own_scores_and_the_bias(cli, imported):
    report = cli("analyze", "exam", "--json").json
    scores = {f["models"][0]: [n["value"] for n in f["figures"]] for f in of_kind(report, "score")}
    assert scores == {r["model"]: pytest.approx([r["score"], *r["interval"]]) for r in imported}
    bias = of_kind(report, "bias")[0]
    assert (bias["models"], bias["categories"], bias["direction"]) == (["m0"], ["c0"], "lower")
    assert any(bias["id"] in proposal["facts"] for proposal in report["proposals"])
    assert report["narrative"] is None
    shown = cli("analyze", "exam")
    assert shown.code == 0
    assert "`c0` works against `m0`" in shown.out


def test_it_names_what_it_sought_in_vain_and_only_that(cli, imported):
    assert "No clear sign of: uneven categories; bias" in cli("analyze", "exam:m1", "exam:m2").out
    assert "No clear sign of: uneven categories.\n" in cli("analyze", "exam:m1").out


def test_a_run_named_twice_counts_once(cli, imported):
    twice = cli("analyze", "exam", imported[0]["run"][:8], "--json").json
    assert twice == cli("analyze", "exam", "--json").json


def test_the_projects_difficulty_target_holds(cli, imported):
    Path("benchledger.yaml").write_text("quality: {difficulty: {at_least: 0.95, at_most: 1}}")
    assert "below the target of 95% to 100%" in cli("analyze", "exam").out


def test_a_guard_is_not_too_easy_unless_the_project_says_so(cli):
    rows = [{"model": "bot", "item_id": f"q{n}", "score": int(n > 1)} for n in range(20)]
    cli("import", write_rows("support.jsonl", rows))

    def actions():
        return {each["action"] for each in cli("analyze", "support", "--json").json["proposals"]}

    assert actions() == {"measure"}
    Path("benchledger.yaml").write_text("quality: {difficulty: {at_most: 0.8}}")
    assert actions() == {"measure", "harder", "replace"}


def test_live_runs_show_failure_modes_and_leave_errors_unscored(cli, server, run, imported):
    add_up = server.script

    def script(body):
        first = int(re.search(r"What is (\d+)", body["messages"][-1]["content"])[1])
        if first < 14:
            return Reply("No.", status=400)
        return Reply("Let me", finish_reason="length") if first < 24 else add_up(body)

    server.script = script
    ran = run("acc100").json
    report = cli("analyze", ran["run"], "exam", "--json").json
    assert {each["benchmark"] for each in report["proposals"]} == {"sums", "exam"}
    assert len({fact["id"] for fact in report["facts"]}) == len(report["facts"])
    [unscored], [mode] = of_kind(report, "unscored"), of_kind(report, "failure_mode")
    assert unscored["figures"][0]["value"] == 3
    assert sorted(mode["items"]) == [f"sum-{n:04d}" for n in range(3, 13)]
    assert of_kind(report, "score")[0]["figures"][0]["value"] == pytest.approx(87 / 97)


def test_two_versions_of_one_model_are_told_apart(cli, run):
    report = cli("analyze", run("acc90").json["run"], run("acc40").json["run"], "--json").json
    names = {fact["models"][0] for fact in of_kind(report, "score")}
    assert len(names) == 2
    assert all(name.startswith("prod@") for name in names)


def test_a_run_without_scores_is_refused_alone_and_noted_among_others(cli, server, run, imported):
    server.script = lambda body: Reply("No.", status=400)
    run("acc100")
    [empty] = [r["run"] for r in cli("runs", "--json").json if r["benchmark"] == "sums"]
    alone = cli("analyze", empty)
    assert (alone.code, "None of these runs has a score" in alone.err) == (2, True)
    assert "`prod` has no score for 100" in cli("analyze", empty, "exam").out


def test_the_analysts_words_stay_text(server, narrated):
    text = "See <img src=x> and [this](http://localhost/).\x1b[m"
    server.script = lambda body: json.dumps({"proposals": [{"facts": ["F1"], "text": text}]})
    shown = narrated("--markdown", "report.md")
    assert "<img src=x>" in shown.out
    assert "\x1b" not in shown.out
    written = Path("report.md").read_text()
    assert "next: ` See <img src=x> and [this](http://localhost/)." in written
    assert "\x1b" not in written


@pytest.mark.parametrize(
    ("reply", "more", "code", "calls", "why"),
    [
        ('{"findings": [{"text": "It is 99.8%.", "facts": ["F1"]}]}', (), 3, 3, "no usable reply"),
        ("{}", ("--budget-tokens", 50), 3, 0, "budget of 50 tokens"),
        (Reply("Bad key", status=401), (), 2, 1, "key"),
    ],
)
def test_the_facts_are_reported_when_the_model_fails(
    server, narrated, reply, more, code, calls, why
):
    server.script = lambda body: reply
    outcome = narrated("--json", *more)
    assert (outcome.code, len(server.requests)) == (code, calls)
    assert why in outcome.err
    assert outcome.json["narrative"] is None
    assert of_kind(outcome.json, "bias")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["exma"], "exma"),
        (["exam", "--budget", 1], "Name one with --model"),
        (["exam", "--markdown", "no/such.md"], "Cannot write a report"),
        (["exam", "--model", "nobody"], "There is no model nobody"),
    ],
)
def test_bad_usage_says_what_is_wrong(cli, imported, arguments, message):
    outcome = cli("analyze", *arguments)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


@pytest.mark.filterwarnings("ignore:Item.*ReadOnly")
def test_a_retired_model_is_warned_of(cli, server, imported):
    server.script = lambda body: '{"findings": []}'
    done = cli("analyze", "exam", "--model", "openai/gpt-4", "--api-base", server.url)
    assert (done.code, done.err.count("openai/gpt-4 was due to retire on")) == (0, 1)
