import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import benchledger
from benchledger.config.project import Project
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.quality.audit import audit_benchmark
from benchledger.scoring.registry import build_scorer
from benchledger.storage.decisions import latest_audit
from benchledger.storage.store import Store
from benchledger.storage.versions import list_versions
from tests.support.cli import write_rows
from tests.support.server import Reply, add_up, sums

ROWS = [row | {"category": "abcd"[n % 4]} for n, row in enumerate(sums(25))]
SUMS = Benchmark("sums", tuple(Item(**row) for row in ROWS), build_scorer("numeric").spec)
WORKSPACE = Path(".benchledger")


@pytest.fixture
def store():
    Path("benchledger.yaml").write_text("benchmarks: {sums: {dataset: sums.json, purpose: rank}}")
    with Store("ledger.db") as opened:
        yield opened


@pytest.fixture
def run(server):
    """Runs a model that gets exactly `percent` of the sums right."""

    def run(model, percent, rows=ROWS, **options):
        right = {row["input"]: row["target"] for row in rows[: percent * len(rows) // 100]}
        server.script = lambda body: right.get(body["messages"][-1]["content"], "0")
        Path("sums.json").write_text(json.dumps(rows))
        with benchledger.open("ledger.db") as ledger:
            return ledger.run(
                "sums.json", model=f"endpoint/{model}", api_base=server.url, **options
            )

    return run


def data_docs():
    [page] = (WORKSPACE / "quality").glob("*/validations/**/*.html")
    return page.read_text()


def checks(store):
    return {check.name: check for check in audit_benchmark(store, Project.find(), SUMS).checks}


def test_a_sound_benchmark_passes_every_check_at_its_limits(store, run):
    run("strong", 60)
    run("weak", 40)
    found = checks(store)
    assert (found["difficulty"].value, found["spread"].value) == (0.6, pytest.approx(0.2))
    unpassed = {name: check.status for name, check in found.items() if check.status != "pass"}
    lacking = ["missing_reference", "judge_consistency", "judge_agreement", "judge_bias"]
    assert unpassed == dict.fromkeys(lacking, "skipped")


def test_before_any_run_it_registers_the_benchmark_and_skips_calibration(store, capfd):
    audit = audit_benchmark(store, Project.find(), SUMS)
    assert audit.passed
    assert [version.version for version in list_versions(store)] == [SUMS.version]
    assert latest_audit(store, "sums", SUMS.version) == audit
    of_runs = ("reproducible", "truncation", "budget", "difficulty", "spread")
    for check in map({check.name: check for check in audit.checks}.get, of_runs):
        assert (check.status, check.value) == ("skipped", None)
        assert "benchledger run sums" in check.detail
    assert capfd.readouterr() == ("", "")


def test_a_pattern_that_cannot_match_a_target_fails_the_audit(store):
    scorer = build_scorer("regex", {"pattern": r"ANSWER: (\d\d)"}).spec
    audit = audit_benchmark(store, Project.find(), replace(SUMS, scorer=scorer))
    three_digits = [row["id"] for row in ROWS if len(row["target"]) == 3]
    [failed] = [check for check in audit.checks if check.status == "fail"]
    assert not audit.passed
    assert failed.name == "reference_answer"
    assert [row["id"] for row in ROWS if row["id"] in failed.detail] == three_digits
    assert "Correct these items' targets" in failed.detail
    assert failed.evidence == tuple({"item": i, "reference_answer_score": 0} for i in three_digits)


@pytest.mark.parametrize(
    ("percent", "advice"),
    [(4, "likely broken"), (36, "Add easier"), (64, "60%. Add harder"), (92, "saturated")],
)
def test_difficulty_outside_its_range_warns(store, run, percent, advice):
    run("only", percent)
    audit = audit_benchmark(store, Project.find(), SUMS)
    difficulty, spread = (c for c in audit.checks if c.name in ("difficulty", "spread"))
    assert (audit.passed, difficulty.status, spread.status) == (True, "warn", "skipped")
    assert advice in difficulty.detail


def test_models_that_score_alike_warn(store, run):
    run("one", 56)
    run("other", 40)
    spread = checks(store)["spread"]
    assert (spread.status, spread.value) == ("warn", pytest.approx(0.16))
    assert "endpoint/one" in spread.detail
    assert "endpoint/other" in spread.detail


def test_only_each_model_versions_latest_complete_run_on_this_version_counts(store, run, server):
    run("one", 100)
    run("one", 52, name="renamed")
    run("tried", 100, trial=True)
    run("elsewhere", 100, rows=sums(30))
    run("stopping", 20)
    answers = iter(row["target"] for row in ROWS[:3])
    server.script = lambda body: next(answers, Reply("No.", status=401))
    with benchledger.open("ledger.db") as ledger, pytest.raises(InputError):
        ledger.run("sums.json", model="endpoint/stopping", api_base=server.url, concurrency=1)
    found = checks(store)
    assert (found["difficulty"].value, found["spread"].value) == pytest.approx((0.52, 0.32))


def test_data_docs_stay_in_the_workspace_whatever_the_benchmarks_name(store, tmp_path):
    audit_benchmark(store, Project.find(), replace(SUMS, name="../../<b>sums"))
    [report] = (WORKSPACE / "quality").glob("*/validations/**/*.html")
    assert "reference_answer" in report.read_text()
    assert "<b>sums" not in report.read_text()
    [suite] = (WORKSPACE / "quality").glob("*/expectations/*.html")
    assert f"expectations/{suite.name}" in report.read_text()
    assert [path.parent.parent for path in tmp_path.rglob("index.html")] == [
        tmp_path / WORKSPACE / "quality"
    ]


def test_a_workspace_that_cannot_be_written_is_a_clear_error_and_records_nothing(store):
    WORKSPACE.mkdir()
    (WORKSPACE / "quality").write_text("a file")
    with pytest.raises(InputError, match="Cannot write the audit's report"):
        audit_benchmark(store, Project.find(), SUMS)
    assert list_versions(store) == []


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("UPDATE scores SET value = 0 WHERE item = 'sum-0003'", "Scored differently"),
        ("DELETE FROM responses WHERE item = 'sum-0003'", "Without their response"),
    ],
)
def test_scores_that_cannot_be_reproduced_block(store, run, damage, cause):
    made = run("one", 60)
    with closing(sqlite3.connect("ledger.db")) as ledger, ledger:
        ledger.execute(damage)
    found = checks(store)["reproducible"]
    assert (found.status, found.items) == ("fail", ("sum-0003",))
    assert cause in found.detail
    [row] = found.evidence
    assert (row["run"], row["item"], row["repeat"]) == (made.run, "sum-0003", 0)
    assert row["score"] != row["score_again"]
    assert f"run {made.run}, model endpoint/one, item sum-0003, repeat 0" in data_docs()


def test_cut_off_answers_and_a_budget_stop_warn(store, run, server):
    run("poor", 60, budget_tokens=150)
    server.script = lambda body: Reply("ANSWER", "length" if "is 12 " in str(body) else "stop")
    with benchledger.open("ledger.db") as ledger:
        ledger.run("sums.json", model="endpoint/wordy", api_base=server.url)
    found = checks(store)
    assert (found["truncation"].status, found["truncation"].items) == ("warn", ("sum-0001",))
    cut_off = [(row["model"], row["item"]) for row in found["truncation"].evidence]
    assert cut_off == [("endpoint/wordy", "sum-0001")]
    assert (found["budget"].status, "endpoint/poor" in found["budget"].detail) == ("warn", True)


def test_few_items_that_tell_the_models_apart_warn(store, run):
    for percent in (48, 52, 56):
        run(f"at-{percent}", percent)
    found = checks(store)["dominance"]
    assert (found.status, found.parts["by_variance"]) == ("warn", pytest.approx(2))
    assert set(found.items) == {"sum-0012", "sum-0013"}


def audited(cli, rows, *arguments):
    outcome = cli("audit", write_rows("b.jsonl", rows), "--json", *arguments)
    return outcome, {check["name"]: check for check in outcome.json["checks"]}


def test_flawed_items_warn_and_block_only_when_strict(cli):
    rows = [
        *sums(10),
        {"id": "heavy", "input": "What is 1 + 5?", "target": "6", "weight": 30},
        {"id": "copy", "input": "what is 11+2", "target": "13"},
        {"id": "leak", "input": "What is 2 + 2? The answer is 4.", "target": "4"},
    ]
    outcome, found = audited(cli, rows)
    warned = {name: check["items"] for name, check in found.items() if check["status"] == "warn"}
    assert outcome.code == 0
    assert warned == {
        "dominance": ["heavy"],
        "coverage": [],
        "detectable_drop": [],
        "duplicates": ["copy"],
        "leakage": ["leak"],
    }
    assert found["duplicates"]["evidence"] == [{"item": "copy", "duplicate_of": "sum-0000"}]
    assert found["leakage"]["evidence"] == [{"item": "leak", "holds_answer": True}]
    assert all(f"item {name}<" in data_docs() for name in ("heavy", "copy", "leak"))
    outcome, found = audited(cli, rows, "--strict")
    assert (outcome.code, {found[name]["status"] for name in warned}) == (1, {"fail"})
    assert "FAIL: 1 item is a copy" in data_docs()


def test_a_benchmark_sets_its_own_thresholds(cli):
    Path("benchledger.yaml").write_text(
        "benchmarks:\n  b:\n    dataset: b.jsonl\n    quality:\n"
        "      coverage: {at_least: 100, blocks: true}\n      coverage.categories: {at_least: 2}\n"
    )
    outcome, found = audited(cli, sums(30))
    assert (outcome.code, found["coverage"]["status"]) == (1, "fail")
    assert audited(cli, sums(100))[1]["coverage"]["status"] == "pass"
    Path("benchledger.yaml").write_text("quality: {coverge: {at_least: 1}}")
    assert "Did you mean coverage?" in cli("audit", "b.jsonl").err


@pytest.mark.parametrize(("needed", "status"), [(True, "pass"), (False, "warn")])
def test_a_context_that_is_not_needed_warns(cli, server, needed, status):
    rows = [row | {"context": "Use base ten."} for row in sums(10)]
    server.script = lambda body: "0" if needed and "base ten" not in str(body) else add_up(body)
    assert audited(cli, rows)[1]["missing_reference"]["status"] == "skipped"
    for arguments in (["--model", "endpoint/m", "--api-base", server.url], []):
        assert audited(cli, rows, *arguments)[1]["missing_reference"]["status"] == status
    assert len(server.requests) == 20


def test_failed_calls_are_not_taken_for_wrong_answers(cli, server):
    rows = [row | {"context": "Use base ten."} for row in sums(10)]
    server.script = lambda body: (
        Reply(status=400)
        if "What is" in str(body) and "base ten" not in str(body)
        else add_up(body)
    )
    model = ["--model", "endpoint/m", "--api-base", server.url]
    check = audited(cli, rows, *model)[1]["missing_reference"]
    assert (check["status"], "only 0 of 10 items" in check["detail"]) == ("skipped", True)


def test_the_history_gives_each_versions_reason_and_difficulty(cli, server):
    model = ["--model", "endpoint/m", "--api-base", server.url]
    cli("run", write_rows("b.jsonl", sums(10)), *model)
    harder = [*sums(10), {"input": "What is 3 times 7?", "target": "21"}]
    cli("run", write_rows("b.jsonl", harder), *model, "--reason", "Too easy")
    history = audited(cli, harder)[0].json["history"]
    assert [(v["reason"], v["strongest"]) for v in history] == [(None, 1), ("Too easy", 10 / 11)]


def test_imported_scores_are_audited_as_far_as_they_go(cli):
    rows = [
        {"model": f"m{k}", "item_id": n, "score": int(n < k)} for k in (5, 15) for n in range(30)
    ]
    cli("import", write_rows("old.jsonl", rows))
    found = {
        check["name"]: check["status"] for check in cli("audit", "old", "--json").json["checks"]
    }
    assert (found["difficulty"], found["spread"], found["blank_answer"]) == (
        "pass",
        "pass",
        "skipped",
    )


def test_a_run_spends_nothing_on_a_broken_scorer_and_the_gate_reads_the_audit(cli, server):
    model = ["--model", "endpoint/m", "--api-base", server.url]
    broken = [
        write_rows("b.jsonl", sums(30)),
        "--scorer",
        "regex",
        "--scorer-arg",
        r"pattern=: (\d\d)",
    ]
    refused = cli("run", *broken, *model)
    assert (refused.code, server.requests, "reference_answer" in refused.err) == (2, [], True)
    Path("benchledger.yaml").write_text("quality: {reference_answer: {blocks: false}}")
    made = cli("run", *broken, *model, "--json").json["run"]
    Path("benchledger.yaml").unlink()
    assert cli("audit", "b").code == 1
    assert "quality" in [r["code"] for r in cli("gate", made, "--json").json["reasons"]]
