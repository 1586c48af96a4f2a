from pathlib import Path

import pytest

from tests.gating.conftest import codes, first
from tests.support.server import Reply, add_up


def losing(lost, of):
    return [0] * lost + [1] * (of - lost)


def test_a_drop_in_one_category_is_not_hidden_by_a_gain_in_another(gate, cli):
    old, new = [1] * 30 + [0] * 30, [0] * 12 + [1] * 30 + [0] * 18
    outcome = gate(old, new, category=["refunds"] * 30 + ["billing"] * 30)
    assert (outcome.code, codes(outcome), first(outcome)["delta"]) == (1, ["category_drop"], 0)
    assert first(outcome)["categories"][0]["interval"][1] < 0
    assert 'b:new in "refunds"' in cli("gate", "b:new", "--baseline", "b:old").out


@pytest.mark.parametrize(("size", "level"), [(40, 0.9), (2, 0.9), (20, 0.94)])
def test_only_categories_that_could_be_significant_spend_alpha(gate, size, level):
    outcome = gate([1] * 40, [1] * 40, category=[f"c{n // size}" for n in range(40)])
    assert first(outcome)["level"] == level


def test_a_candidate_that_cannot_be_tested_spends_no_alpha(gate, cli):
    gate([1] * 40, losing(5, 40))
    cli("promote", "b:old", "--as", "new")
    outcome = cli("gate", "b:new", "b:old", "--json")
    assert [c["verdict"] for c in outcome.json["comparisons"]] == ["regression", "inconclusive"]


def test_the_items_of_a_group_are_one_observation(gate):
    assert gate([1] * 80, losing(10, 80), group=[f"g{n // 10}" for n in range(80)]).code == 0


def test_weights_and_partial_credit_count(gate):
    outcome = gate([1] * 20, [0.5] * 10 + [1] * 10, weight=[3] * 10 + [1] * 10)
    assert (outcome.code, first(outcome)["delta"]) == (1, pytest.approx(-0.375))


@pytest.mark.parametrize(
    ("lost", "items", "verdict"),
    [(8, 1000, "pass"), (0, 400, "pass"), (8, 100, "regression"), (1, 40, "inconclusive")],
)
def test_a_tolerance_asks_for_proof_both_ways(gate, lost, items, verdict):
    outcome = gate([1] * items, losing(lost, items), "--tolerance", 0.03)
    assert outcome.json["verdict"] == verdict
    assert (first(outcome)["interval"][0] >= -0.03) == (verdict == "pass")


def test_a_pass_says_what_it_could_not_see(gate, cli):
    seen = first(gate([1] * 20, [1] * 20))
    assert seen["sensitivity"]["drop_not_ruled_out"] == -seen["interval"][0] > 0.1
    assert seen["sensitivity"]["items_needed"] > 40
    text = cli("gate", "b:new", "--baseline", "b:old").out
    assert "is not ruled out. To detect one of" in text


@pytest.mark.parametrize(
    ("policy", "code", "reasons"),
    [
        ("{min_score: 0.95}", 0, []),
        ("{min_score: 0.96}", 1, ["min_score"]),
        ("{must_pass: [7]}", 0, []),
        ("{must_pass: [0, 7]}", 1, ["must_pass"]),
        ("{must_pass: gone}", 3, ["must_pass_missing"]),
    ],
)
def test_the_policy_draws_hard_lines(gate, policy, code, reasons):
    outcome = gate([1] * 20, losing(1, 20), policy=policy)
    assert (outcome.code, codes(outcome)) == (code, reasons)


def test_a_benchmark_has_its_own_rules_and_is_not_bound_by_anothers_items(gate, run, cli):
    gate([1] * 20, [1] * 20)
    Path("benchledger.yaml").write_text(
        "gate: {must_pass: [7]}\nbenchmarks: {sums: {dataset: sums.jsonl, gate: {min_score: 0.9}}}"
    )
    outcome = run("acc50", "--gate")
    assert (outcome.code, codes(outcome)) == (1, ["min_score", "no_baseline"])
    assert first(outcome)["rules"]["min_score"] == 0.9


@pytest.mark.parametrize("policy", ["{tolerance: 2}", "{max_growth: {costs: 1}}", "{alpha: 5}"])
def test_a_wrong_policy_is_refused(gate, policy):
    assert gate([1], [1], policy=policy).code == 2


@pytest.mark.parametrize(("price", "reasons"), [("1.1,1.1", []), ("1.5,1.5", ["cost_growth"])])
def test_cost_may_grow_up_to_its_limit(run, cli, price, reasons):
    cli("promote", run("m", "--price", "1,1").json["run"])
    Path("benchledger.yaml").write_text("gate: {max_growth: {cost: 0.2}}")
    assert codes(run("m", "--gate", "--price", price)) == reasons
    unpriced = run("m", "--gate")
    assert (unpriced.code, codes(unpriced)) == (3, ["not_measured"])


def test_latency_beyond_its_limit_is_a_regression(run, cli, server):
    cli("promote", run("m", "--limit", 16).json["run"], "--force")
    Path("benchledger.yaml").write_text("gate: {max_growth: {latency: 0.5}}")
    server.script = lambda body: Reply(add_up(body), delay=1.5)
    assert codes(run("m", "--limit", 16, "--gate")) == ["latency_growth"]


def test_errors_and_cut_off_answers_are_accounted_for(run, cli, server):
    cli("promote", run("m").json["run"])
    replies = {101: Reply("no", status=400)} | dict.fromkeys(range(102, 111), Reply("", "length"))
    server.script = lambda body: replies.get(len(server.requests), add_up(body))
    seen = first(run("m", "--gate", "--concurrency", 1))
    assert (seen["verdict"], seen["left_out"]) == ("regression", {"error": ["sum-0000"]})
    assert (seen["score_without_errors"], seen["score_with_errors_as_wrong"]) == (90 / 99, 0.9)
    assert seen["truncated_delta"] == pytest.approx(seen["delta"])


def test_broken_items_are_told_from_flaky_ones(run, cli, server):
    def night(*wrong):
        server.script = lambda b: (
            "0" if any(f"is {n + 11} +" in str(b) for n in wrong) else add_up(b)
        )
        return run("m", "--limit", 10).json["run"]

    night(1)
    cli("promote", night(), "--force")
    night(2)
    worse = night(1, 2, 3)
    seen, text = first(cli("gate", worse, "--json")), cli("gate", worse).out
    assert "Passed in the baseline run, and not in this one: sum-0002, sum-0003." in text
    assert (seen["broken"], seen["flaky"]) == (["sum-0002", "sum-0003"], ["sum-0001"])
