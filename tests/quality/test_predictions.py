from pathlib import Path

import pytest

from benchledger.config.project import Project
from benchledger.quality.predictions import grade_predictions
from benchledger.storage.versions import list_versions
from tests.support.cli import write_rows
from tests.support.server import sums

ROWS = list(sums(10))


@pytest.fixture
def run(cli, server):
    write_rows("sums.jsonl", ROWS)

    def run(model, right, *options, dataset="sums.jsonl"):
        known = {row["input"]: row["target"] for row in ROWS[:right]}
        server.script = lambda body: known.get(body["messages"][-1]["content"], "-1")
        asked = ("--model", f"endpoint/{model}", "--api-base", server.url)
        return cli("run", dataset, *asked, *options, "--json").json["run"]

    return run


@pytest.fixture
def predict(cli):
    def predict(model, low, high, *options, benchmark="sums.jsonl"):
        return cli(
            "predict", benchmark, "-m", model, "--low", low, "--high", high, *options, "--json"
        )

    return predict


def grades(benchmark="sums"):
    with Project.find().open() as store:
        return grade_predictions(store, benchmark, list_versions(store, benchmark)[-1].version)


def test_the_audit_grades_every_prediction_by_the_first_run(cli, run, predict):
    predict("endpoint/a", 0.1, 0.2)
    predict("endpoint/a", "70%", 0.8, "--held-out")
    predict("endpoint/b", 0, 1)
    first = run("a", 8)
    run("a", 2)
    assert "already ran" in predict("endpoint/a", 0.8, 0.8).err
    found = cli("audit", "sums.jsonl", "--json").json["predictions"]
    assert [each["status"] for each in found] == ["miss", "hit", "pending", "late"]
    assert (found[1]["held_out"], found[1]["run"], found[3]["preceded_by"]) == (True, first, first)


def test_ranks_wait_for_every_predicted_model_and_ties_share_places(run, predict):
    for model, rank in (("a", 2), ("b", 1), ("c", 1)):
        predict(f"endpoint/{model}", 0, 1, "--rank", rank)
    run("a", 8)
    run("b", 8)
    assert {each.rank_status for each in grades()} == {"pending"}
    run("c", 3)
    found = [(each.rank_status, each.actual_rank) for each in grades()]
    assert found == [("hit", 1), ("hit", 1), ("miss", 3)]


@pytest.mark.parametrize("options", [["--trial"], ["--as", "other"], ["--scorer", "contains"]])
def test_any_earlier_result_on_the_items_makes_it_late(run, predict, options):
    earlier = run("a", 8, *options)
    assert predict("endpoint/a", 0, 1).json[0]["preceded_by"] == earlier


def test_a_renamed_copy_counts_but_other_items_do_not(run, predict):
    run("a", 0, dataset=write_rows("copy.jsonl", ROWS))
    run("b", 0, dataset=write_rows("other.jsonl", [{"input": "1 - 1?", "target": "0"}]))
    assert [predict(f"endpoint/{m}", 0, 1).json[0]["status"] for m in "ab"] == ["late", "pending"]


def test_rescoring_old_answers_does_not_make_a_hit(cli, run, predict):
    earlier = run("a", 8)
    predict("endpoint/a", 0, 1, "--scorer", "contains")
    cli("rescore", earlier, "--scorer", "contains")
    assert [(each.status, each.score) for each in grades()] == [("late", 0.8)]


def test_imports_are_ordered_by_the_ledger_and_not_by_their_dates(cli, predict, ledger):
    def imported(model, date):
        rows = [{"model": model, "item": n, "score": n % 2, "date": date} for n in range(10)]
        cli("import", write_rows("table.jsonl", rows))

    imported("a", "2024-06-01")
    for model in "ab":
        predict(model, 0.4, 0.6, benchmark="table")
    imported("b", "2020-01-01")
    assert [(each.status, each.imported) for each in grades("table")] == [
        ("late", True),
        ("hit", True),
    ]


def test_a_file_is_recorded_whole_or_not_at_all(cli, run):
    good = "Model;Low;High;Rank;Held out\na;0,4;60%;1;\nb;0,1;0,3;;yes\n"
    Path("bad.csv").write_text(good + "c;0,5;0,4;;\n")
    refused = cli("predict", "sums.jsonl", "--file", "bad.csv")
    assert refused.code == 2
    assert "line 4: low is above high" in refused.err
    Path("good.csv").write_text(good)
    assert "b (held out)" in cli("predict", "sums.jsonl", "--file", "good.csv").out
    assert [(each.low, each.high, each.rank) for each in grades()] == [
        (0.4, 0.6, 1),
        (0.1, 0.3, None),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a", 40, 60), "Write 0.4 or 40%"),
        (("a", "nan", 1), "not a score"),
        (("a", 0, 1, "--rank", 0), "rank is not valid"),
        (("", 0, 1), "model is not valid"),
        (("a", 0, 1, "--file", "x.csv"), "or else --file"),
    ],
)
def test_a_bad_prediction_is_refused(run, predict, arguments, message):
    refused = predict(*arguments)
    assert refused.code == 2
    assert message in refused.err
