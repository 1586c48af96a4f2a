"""Logged answers that a lenient rule scores, and a person who knows better."""

import csv
import io
import json
from pathlib import Path

import pytest

from benchledger.config.project import Project
from benchledger.quality.checks.judges import looks_like_a_model
from benchledger.quality.label_correction import correct_models, correct_run
from benchledger.quality.labels import draw_sample, record_labels
from benchledger.storage.runs import find_run
from tests.dashboards.pages import open_page
from tests.dashboards.test_label import count, page_for, press
from tests.support.cli import write_rows

BOTS = """
def bot(prompt):
    n = int(prompt.strip("?"))
    return [f"{n}", f"{n}", f"{n}", f"{n} or so", "no idea"][n % 5]

def other(prompt):
    return "It is " + prompt
"""


@pytest.fixture
def store(cli):
    """The scorer gives `bot` 80%, and people would give it 60%."""
    Path("bots.py").write_text(BOTS)
    write_rows("n.jsonl", [{"id": n, "input": f"{n}?", "target": str(n)} for n in range(100)])
    settings = {
        "models": {name: f"python:bots:{name}" for name in ("bot", "other")},
        "benchmarks": {"n": {"dataset": "n.jsonl", "scorer": "contains"}},
    }
    Path("benchledger.yaml").write_text(json.dumps(settings))
    assert cli("run", "n", "-m", "bot").code == 0
    with Project.find().open() as opened:
        yield opened


def label(store, answers, by="ann"):
    record_labels(store, "n", {each.id: each.answer == each.reference for each in answers}, by)


def corrected(store):
    [found] = correct_run(store, find_run(store, "n:bot"))
    return found


def test_a_labelled_sheet_corrects_the_score_wherever_the_run_is_shown(cli, store):
    assert "corrected" not in cli("show", "n:bot", "--json").json
    rows = csv.DictReader(io.StringIO(cli("label", "n", "--size", 60).out))
    write_rows("l.jsonl", [{"id": r["id"], "label": r["answer"] == r["reference"]} for r in rows])
    [found] = cli("label", "n", "--from", "l.jsonl", "--by", "ann", "--json").json["corrected"]
    assert (found["labels"], found["by"], found["notes"]) == (60, ["ann"], [])
    assert found["interval"][0] < 0.6 < found["interval"][1] < 0.8
    assert cli("show", "n:bot", "--json").json["corrected"] == [found]
    headline = f"Corrected score: {found['score']:.1%}"
    assert headline in cli("show", "n:bot").out
    assert any(headline in each.value for each in open_page("run").text)

    rescored = cli("rescore", "n:bot", "--scorer", "exact", "--json").json
    [again] = rescored["corrected"]
    assert again["score"] == pytest.approx(0.6)
    assert "newer than 60 of the labels" in again["notes"][0]


@pytest.mark.slow
def test_the_audit_reports_it(cli, store):
    label(store, draw_sample(store, "n", 30))
    assert corrected(store).with_its_run in " ".join(cli("audit", "n").out.split())


def test_labels_that_are_few_chosen_or_a_models_correct_nothing(store):
    order = draw_sample(store, "n", 100)
    label(store, order, "Bot")
    assert corrected(store).score is None
    assert "the labels by Bot, a model or judge" in str(corrected(store))
    label(store, [each for each in order if each.answer != each.reference])
    assert corrected(store).score is None
    assert "came from another sample" in str(corrected(store))

    label(store, order[:10], "bo")
    assert "of the 20 labels that it takes" in str(corrected(store))
    label(store, draw_sample(store, "n:bot", 20, "gpt-5"), "gpt-5")
    assert corrected(store).by == ("ann", "bo", "gpt-5")
    assert "If gpt-5 is a model" in str(corrected(store))
    assert not any(map(looks_like_a_model, ["Claude", "reviewer-2", "gemma2@example.com"]))


def test_a_skipped_answer_is_named_and_drawn_first(store):
    first, *rest = draw_sample(store, "n", 50)
    label(store, rest)
    wide = corrected(store)
    assert "any label on 1 skipped answer" in str(wide)
    assert draw_sample(store, wide.run, 1, "bo") == [first]
    label(store, [first], "bo")
    assert corrected(store).notes == ()
    assert wide.interval != corrected(store).interval


def test_labels_correct_only_the_run_that_gave_the_answers(cli, store):
    cli("run", "n", "-m", "other")
    assert "spread over 2 models" in cli("label", "n").err
    label(store, draw_sample(store, "n:bot", 30))
    assert correct_run(store, find_run(store, "n:other")) == []
    first = corrected(store)

    Path("bots.py").write_text(BOTS.replace('f"{n}",', 'f"{n}.",'))
    cli("run", "n", "-m", "bot")
    assert corrected(store).score is None
    assert correct_models(store, "n", find_run(store, "n:bot").benchmark_version) == [first]


def test_repeats_weights_and_the_judges_errors_count_as_in_a_score(cli, server, store):
    def judge(body):
        return "?" if "no idea" in body["messages"][-1]["content"] else '{"verdict": "correct"}'

    server.script = judge
    rows = [{"id": n, "input": f"{n}?", "target": str(n), "weight": n - 1} for n in (2, 3, 4)]
    write_rows("n.jsonl", rows)
    settings = json.loads(Path("benchledger.yaml").read_text())
    scorer = {"name": "judge", "model": "endpoint/j", "api_base": server.url, "ratings": False}
    settings["benchmarks"]["n"]["scorer"] = scorer
    Path("benchledger.yaml").write_text(json.dumps(settings))
    run = cli("run", "n", "-m", "bot", "--repeats", 2, "--json").json
    assert (run["score"], run["errors"], run["metrics"]) == (1, 2, {})
    assert list(server.requests[0]["response_format"]["json_schema"]["schema"]["properties"]) == [
        "reason",
        "verdict",
    ]
    label(store, draw_sample(store, "n:bot", 9))
    assert corrected(store).score == pytest.approx(1 / 6)
    assert "takes in 2 answers that the scorer did not grade" in str(corrected(store))

    settings["benchmarks"]["n"]["gate"] = {"metrics": ["safety"]}
    Path("benchledger.yaml").write_text(json.dumps(settings))
    refused = cli("run", "n", "-m", "bot", "--gate")
    assert (refused.code, "safety" in refused.err) == (2, True)


def test_the_label_page_keeps_to_a_run_and_hides_the_score_until_asked(store):
    label(store, draw_sample(store, "n", 19), "bo")
    app = page_for("ann", run="n:bot")
    assert "19 of the 20" in count(app)
    assert "has 20 labels" in count(press(app, "Pass"))
    assert app.get("progress")[0].proto.value == 100
    assert not any("Corrected" in each.value for each in app.text)
    assert corrected(store).headline in app.toggle[0].set_value(True).run().text[-1].value


def test_the_order_never_changes_since_stored_samples_depend_on_it(store):
    assert [int(each.reference) for each in draw_sample(store, "n", 5)] == [63, 12, 16, 34, 93]
