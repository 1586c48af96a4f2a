import json
from pathlib import Path

import pytest

from benchledger.storage.results import read_results
from benchledger.storage.store import Store
from tests.support.cli import write_rows

LOGS = Path(__file__).parents[1] / "importing/logs"


def results(model, scores, **more):
    return [{"model": model, "item_id": n, "score": s, **more} for n, s in enumerate(scores)]


def test_dated_models_become_one_line_oldest_first(cli):
    rows = results("b", [1, 1], date="2024-06-01") + results("a", [1, 0], date="2024-01-01")
    found = cli("import", write_rows("r.jsonl", rows), "--as", "prod", "--json").json
    assert [(r["model"], r["time"][:10], r["score"]) for r in found] == [
        ("prod", "2024-01-01", 0.5),
        ("prod", "2024-06-01", 1.0),
    ]
    assert found[0]["model_version"] != found[1]["model_version"]


def test_importing_twice_adds_nothing(cli):
    first = cli("import", write_rows("r.jsonl", results("a", [1, 0, 1])), "--json").json
    write_rows("r.jsonl", results("a", [1, 0, 1])[::-1])
    assert cli("import", "r.jsonl", "--json").json == first == cli("runs", "--json").json


def test_a_missing_result_is_an_error_and_never_a_zero(cli):
    rows = results("full", [1] * 20) + results("gaps", [1] * 18 + [None])
    full, gaps = cli("import", write_rows("r.jsonl", rows), "--json").json
    assert (gaps["score"], gaps["items"], gaps["errors"]) == (1, 20, 2)
    assert gaps["benchmark_version"] == full["benchmark_version"]
    assert "2 failed (missing)" in cli("show", "r:gaps").out


def test_runs_on_other_items_are_on_another_version(cli):
    rows = results("small", [1] * 10) + results("large", [1] * 20)
    small, large = cli("import", write_rows("r.jsonl", rows), "--json").json
    assert (small["errors"], small["items"], large["items"]) == (0, 10, 20)


def test_one_bad_file_imports_nothing(cli):
    good = write_rows("good.jsonl", results("a", [1]))
    outcome = cli("import", good, write_rows("bad.jsonl", results("a", [1, 7])))
    assert outcome.code == 2
    assert "line 2" in outcome.err
    assert not Path(".benchledger").exists()


def test_imported_scores_cannot_be_run(cli):
    cli("import", write_rows("r.jsonl", results("a", [1])))
    outcome = cli("run", "r", "--model", "python:app:ask")
    assert outcome.code == 2
    assert "Run its dataset file instead" in outcome.err


def stored():
    return b"".join(path.read_bytes() for path in Path(".benchledger").glob("ledger.db*"))


def test_logs_import_once_verify_and_bring_no_key(cli):
    first = cli("import", LOGS, "--json").json
    assert len(first) == 11
    assert cli("import", LOGS, "--json").json == first == cli("runs", "--json").json
    assert cli("verify").code == 0
    assert b"What is 1000 + 100?" in stored()
    assert b"sk-secret" not in stored()


def test_a_key_in_a_providers_address_settings_or_error_is_not_stored(cli):
    provider = {"id": "http://u:hunter22@127.0.0.1/chat?code=hunter22"}
    row = {"prompt": {"raw": "q"}, "vars": {"q": "q", "apiKey": "hunter22"}, "success": False}
    row |= {"provider": provider, "failureReason": 2, "error": "Refused: opensesame"}
    config = {"headers": {"X-Own": "opensesame"}, "body": {"code": "hunter22"}}
    log = {"results": {"version": 3, "stats": {}, "results": [row]}}
    log["config"] = {"providers": [provider | {"config": config}]}
    Path("out.json").write_text(json.dumps(log))
    assert cli("import", "out.json", "--json").json[0]["errors"] == 1
    assert b"Refused: [key]" in stored()
    assert b"hunter22" not in stored()


@pytest.mark.parametrize("log", ["inspect.eval", "lm_eval", "promptfoo.json"])
def test_imported_answers_can_be_scored_again(cli, log):
    run = cli("import", LOGS / log, "--json").json[0]
    again = cli("rescore", run["run"], "--scorer", "numeric", "--json").json
    assert (again["derived_from"], again["time"]) == (run["run"], run["time"])
    assert 0 < again["score"] == run["score"] < 1


def test_runs_scored_by_different_metrics_are_not_gated_as_alike(cli):
    outcome = cli("import", LOGS / "inspect.eval", "--json")
    assert "Scored by 'match'. --metric can also be 'includes'" in outcome.err
    [other] = cli("import", LOGS / "inspect.eval", "--metric", "includes", "--json").json
    decision = cli("gate", other["run"], "--baseline", outcome.json[0]["run"], "--json").json
    assert decision["verdict"] == "inconclusive"
    assert any("scorer" in reason["code"] for reason in decision["reasons"])


def test_a_cached_answer_belongs_to_the_run_that_asked_for_it(cli):
    runs = cli("import", LOGS / "promptfoo_cached.json", LOGS / "promptfoo.json", "--json").json
    fresh, cached = (run for run in runs if run["model"] == runs[0]["model"])
    assert (fresh["reused"], cached["reused"], cached["score"]) == (0, 3, fresh["score"])
    with Store(".benchledger/ledger.db") as store:
        assert {result.origin for result in read_results(store, cached["run"])} == {fresh["run"]}


def test_tasks_under_one_benchmark_name_are_its_categories(cli):
    [run] = cli("import", LOGS / "lm_eval", "--benchmark", "all", "--json").json
    assert [(c["category"], c["items"]) for c in run["categories"]] == [
        ("sums", 6),
        ("sums_brief", 6),
    ]


def test_scores_outside_0_to_1_need_a_scale(cli):
    table = write_rows("r.jsonl", results("a", [1, 4]))
    assert "--scale" in cli("import", table).err
    assert "not a scale" in cli("import", table, "--scale", "5..1").err
    assert "4 is not a score from 1 to 3" in cli("import", table, "--scale", "1..3").err
    assert cli("import", table, "--scale", "1..5", "--json").json[0]["score"] == 0.375


def test_another_column_can_be_the_score(cli):
    table = write_rows("r.jsonl", results("a", [1, 1], f1=0.5))
    [usual], [f1] = (cli("import", table, *m, "--json").json for m in ([], ["--metric", "f1"]))
    assert (usual["score"], f1["score"]) == (1, 0.5)
    assert usual["benchmark_version"] != f1["benchmark_version"]


def test_a_table_keeps_its_questions_answers_and_errors(cli):
    rows = results("a", [0, 0], question="What is 2 + 2?", target="4")
    rows[0]["response"], rows[1]["error"] = "It is 4.", "The server fell over"
    [run] = cli("import", write_rows("r.jsonl", rows), "--json").json
    assert (run["score"], run["errors"]) == (0, 1)
    assert b"The server fell over" in stored()
    assert cli("rescore", run["run"], "--scorer", "numeric", "--json").json["score"] == 1
