"""Errors, and items without a baseline, cannot hide a drop."""

import shlex
from pathlib import Path

import pytest

from tests.gating.conftest import checks, codes, first, statuses
from tests.support.cli import write_rows
from tests.support.server import Reply, add_up, sums

ERROR = None


def number(body):
    return int(body["messages"][-1]["content"].split("What is ")[1].split()[0]) - 11


def failing(which, reply="0"):
    return lambda body: reply if number(body) in which else add_up(body)


def test_errors_count_within_each_category(gate):
    names = ["refunds"] * 20 + ["rest"] * 980
    outcome = gate([1] * 1000, [ERROR] * 20 + [1] * 980, category=names)
    assert (outcome.code, statuses(outcome)["coverage"]) == (3, "undecided")
    assert '"refunds" (20 of 20)' in checks(outcome)["coverage"]["message"]


@pytest.mark.parametrize("size", [2, 20])
def test_a_stray_error_in_a_small_category_is_within_the_limit(gate, size):
    names = ["refunds"] * size + ["rest"] * (200 - size)
    assert gate([1] * 200, [ERROR] + [1] * 199, category=names).code == 0


def test_errors_count_by_weight(gate):
    outcome = gate([1] * 200, [ERROR] * 4 + [1] * 196, weight=[5] * 4 + [1] * 196)
    assert (outcome.code, codes(outcome)) == (3, ["errors"])
    assert "9.3% by weight" in checks(outcome)["coverage"]["message"]


def test_a_lax_limit_on_errors_does_not_allow_a_large_drop(gate):
    outcome = gate([1] * 40, [ERROR] * 10 + [1] * 30, policy="{max_error_rate: 0.5}")
    assert (outcome.code, codes(outcome)) == (3, ["large_drop"])


@pytest.mark.parametrize("policy", ["min_score: 0.99", "must_pass: [0]"])
def test_an_error_does_not_meet_a_line_of_the_policy(gate, policy):
    outcome = gate([1] * 50, [ERROR] + [1] * 49, policy=f"{{{policy}}}")
    assert (outcome.code, statuses(outcome)[policy.partition(":")[0]]) == (3, "undecided")


@pytest.mark.parametrize(("errors", "scored", "code"), [(50, 0, 3), (60, 0, 3), (50, 1, 0)])
def test_the_baselines_errors_hide_nothing(gate, errors, scored, code):
    rest = [1] * (100 - errors)
    outcome = gate([ERROR] * errors + rest, [scored] * errors + rest)
    assert outcome.code == code
    assert f"scores {scored:.1%} on the {errors} items" in checks(outcome)["coverage"]["message"]


@pytest.mark.parametrize("reworded", [50, 10])
def test_reworded_items_that_fail_are_named_with_their_score(run, cli, server, reworded):
    cli("promote", run("m").json["run"])
    rows = sums(100)
    for row in rows[:reworded]:
        row["input"] = f"Tell me: {row['input']}"
    write_rows("sums.jsonl", rows)
    assert run("m", "--gate").code == 0
    server.script = failing(range(reworded))
    outcome = run("m", "--gate")
    assert (outcome.code, statuses(outcome)["coverage"]) == (3, "undecided")
    assert f"scores 0.0% on the {reworded} items" in checks(outcome)["coverage"]["message"]


def test_a_small_category_that_is_reworded_and_fails_is_named(run, cli, server):
    rows = [row | {"category": "rest" if n > 2 else "refunds"} for n, row in enumerate(sums(200))]
    write_rows("sums.jsonl", rows)
    cli("promote", run("m").json["run"])
    write_rows("sums.jsonl", [r | {"input": f"So: {r['input']}"} for r in rows[:3]] + rows[3:])
    server.script = failing(range(3))
    assert 'could hide a drop in "refunds"' in checks(run("m", "--gate"))["coverage"]["message"]


def test_new_items_pass_unless_they_fail_and_then_one_command_accepts_them(run, cli, server):
    cli("promote", run("acc80").json["run"])
    write_rows("sums.jsonl", sums(130))
    assert run("acc80", "--gate").code == 0
    server.script = failing(range(100, 130))
    outcome = run("acc80", "--gate")
    assert (outcome.code, codes(outcome)) == (3, ["left_out"])
    advice = checks(outcome)["coverage"]["message"].rpartition("benchledger ")[2]
    assert cli(*shlex.split(advice)).code == 0
    assert run("acc80", "--gate").code == 0


def test_reused_answers_that_are_wrong_are_no_pass(run, cli, server):
    cli("promote", run("m").json["run"])
    server.script = failing(range(40))
    run("other", "--limit", 40)
    outcome = run("other", "--reuse", "--gate")
    assert (outcome.code, codes(outcome)) == (3, ["left_out"])
    assert (
        "0.0% on the 40 items whose answers were reused" in checks(outcome)["coverage"]["message"]
    )


def test_a_partial_run_is_promoted_only_by_force_and_then_vouches_for_little(run, cli, server):
    smoke = run("m", "--limit", 5).json
    refused = cli("promote", "sums:prod")
    assert (smoke["partial"], refused.code, "--force" in refused.err) == (True, 2, True)
    assert cli("promote", "sums:prod", "--force").code == 0
    server.script = failing(range(6, 100))
    outcome = run("m", "--gate")
    assert (outcome.code, codes(outcome), first(outcome)["shared_items"]) == (3, ["left_out"], 5)


def test_a_partial_run_does_not_pass_for_the_whole(run, cli):
    cli("promote", run("m").json["run"])
    assert codes(run("m", "--limit", 90, "--gate")) == ["partial"]


def test_a_limit_that_cuts_nothing_or_defines_the_benchmark_is_not_partial(run):
    assert not run("m", "--limit", 100).json["partial"]
    Path("benchledger.yaml").write_text("benchmarks: {sums: {dataset: sums.jsonl, limit: 20}}")
    assert [run("m", *more).json["partial"] for more in ([], ["--limit", 10])] == [False, True]


def test_the_advice_never_has_the_candidate_fill_in_its_own_baseline(run, cli, server):
    server.script = failing(range(30), Reply("no", status=400))
    assert "30 errors" in cli("promote", run("m").json["run"]).err
    server.script = failing(range(30))
    assert "resume" not in checks(run("m", "--gate"))["coverage"]["message"]


@pytest.mark.parametrize("ids", [True, False])
def test_a_few_reworded_items_of_many_that_all_fail_are_no_pass(run, cli, server, ids):
    rows = [row if ids else {"input": row["input"], "target": row["target"]} for row in sums(400)]
    write_rows("sums.jsonl", rows)
    cli("promote", run("m").json["run"])
    write_rows("sums.jsonl", [r | {"input": f"So: {r['input']}"} for r in rows[:6]] + rows[6:])
    server.script = failing(range(6))
    assert codes(run("m", "--gate")) == ["left_out"]


@pytest.mark.parametrize(("before", "after"), [(40, 90), (30, 31)])
def test_a_benchmark_may_grow_with_a_model_that_misses_its_usual_share(
    run, cli, server, before, after
):
    server.script = failing(range(0, 100, 5))
    write_rows("sums.jsonl", sums(before))
    cli("promote", run("m").json["run"])
    write_rows("sums.jsonl", sums(after))
    assert run("m", "--gate").code == 0


@pytest.mark.parametrize(
    ("kept", "categories", "code"), [(110, False, 3), (170, True, 3), (170, False, 0)]
)
def test_an_import_that_shrank_or_lost_a_category_is_no_pass(cli, kept, categories, code):
    for model, count in (("old", 200), ("new", kept)):
        rows = [{"model": model, "item_id": n, "score": 1} for n in range(count)]
        for row in rows * categories:
            row["category"] = "rest" if row["item_id"] < 170 else "refunds"
        cli("import", write_rows("b.jsonl", rows))
    outcome = cli("gate", "b:new", "--baseline", "b:old", "--json")
    assert (outcome.code, codes(outcome)) == (code, ["items_removed"] * bool(code))
    assert ('"refunds"' in checks(outcome)["coverage"]["message"]) == categories
