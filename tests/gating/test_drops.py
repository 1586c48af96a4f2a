"""A drop that the test cannot tell from chance is no pass."""

import pytest

from tests.gating.conftest import checks, codes, first, statuses
from tests.support.cli import write_rows


@pytest.mark.parametrize(
    ("old", "new", "groups", "code", "advice"),
    [
        ([1] * 4, [0] * 4, None, "large_drop", "About 7 items would decide it."),
        ([1] * 400, [0] * 400, 4, "large_drop", "About 700 items in 7 groups would decide it."),
        ([1] * 20, [0] * 4 + [1] * 16, None, "large_drop", "About 56 items would decide it."),
        ([1] * 4, [1] * 4, None, "too_few_items", "at least 5 independent items"),
        ([1] * 3 + [0] * 17, [1] + [0] * 19, None, "too_few_items", "only 3 of 20 items"),
        ([0] * 50, [0] * 50, None, "too_few_items", "only 0 of 50 items"),
    ],
)
def test_it_is_undecided_and_says_what_would_decide_it(gate, old, new, groups, code, advice):
    columns = {"group": [f"g{n % groups}" for n in range(len(old))]} if groups else {}
    outcome = gate(old, new, **columns)
    assert (outcome.code, codes(outcome), statuses(outcome)["score"]) == (3, [code], "undecided")
    assert advice in checks(outcome)["score"]["message"]


@pytest.mark.parametrize(
    ("old", "new"), [([1] * 5, [1] * 5), ([1] * 20, [0] * 3 + [1] * 17), ([0] * 9, [1] * 9)]
)
def test_a_test_that_could_have_found_a_drop_may_pass(gate, old, new):
    assert statuses(gate(old, new)) == {"score": "held", "coverage": "held"}


def test_a_tolerance_can_allow_a_large_drop_and_a_small_benchmark(gate):
    assert gate([1] * 100, [0] * 25 + [1] * 75, "--tolerance", 0.4).code == 0
    assert gate([1] * 4, [1] * 4, "--tolerance", 0.5).code == 0


def test_a_night_of_many_pairs_cannot_thin_a_test_into_a_pass(cli):
    rows = [
        {"benchmark": f"b{b}", "model": model, "item_id": n, "score": int(model == "old" or b > 0)}
        for b in range(30)
        for model in ("old", "new")
        for n in range(9)
    ]
    cli("import", write_rows("all.jsonl", rows))
    cli("promote", *(f"b{b}:old" for b in range(30)), "--as", "new")
    outcome = cli("gate", *(f"b{b}:new" for b in range(30)), "--json")
    assert (outcome.code, codes(outcome)[:2]) == (3, ["large_drop", "too_few_items"])
    assert "About 15 items" in checks(outcome)["score"]["message"]


def test_a_run_is_not_tested_against_itself(gate, cli):
    gate([1] * 20, [1] * 20)
    cli("promote", "b:new")
    outcome = cli("gate", "b:new", "--json")
    assert (outcome.code, codes(outcome)) == (3, ["own_baseline"])


def test_nor_are_the_baselines_answers_once_they_are_rescored(run, cli):
    cli("promote", run("m").json["run"])
    cli("rescore", "sums:prod", "--scorer", "contains")
    assert codes(cli("gate", "sums:prod", "--json")) == ["own_baseline"]


@pytest.mark.parametrize("size", [2, 3, 5])
def test_categories_that_collapse_are_named_though_the_score_is_level(gate, size):
    fallen = 6 * size
    names = [f"c{n // size}" for n in range(fallen)] + ["rest"] * 170
    old, new = [1] * fallen + [0] * fallen, [0] * fallen + [1] * fallen
    rest = [1] * (170 - fallen)
    outcome = gate(old + rest, new + rest, category=names)
    assert (outcome.code, codes(outcome), first(outcome)["delta"]) == (3, ["category_collapse"], 0)
    check = checks(outcome)["categories"]
    assert (check["baseline"], check["candidate"]) == (1, 0)
    assert all(f'"c{n}" (100% -> 0%, {size} items)' in check["message"] for n in range(6))


@pytest.mark.parametrize(
    ("count", "old", "new", "weights"),
    [
        (6, [0.7] * 4, [0] * 4, [1] * 4),
        (6, [1] * 2, [0] * 2, [1] * 2),
        (3, [1, 1, 1, 0, 0], [0] * 5, [1] * 5),
        (1, [1] * 6, [0, 0, 1, 1, 1, 1], [10, 10, 1, 1, 1, 1]),
    ],
)
def test_a_collapse_is_seen_among_noise_partial_credit_and_weights(gate, count, old, new, weights):
    names = [f"c{n}" for n in range(count) for _ in old] + ["rest"] * 200
    rest_old, rest_new = [1] * 150 + [0] * 50, [0] * 13 + [1] * 170 + [0] * 17
    columns = {"category": names, "weight": weights * count + [1] * 200}
    outcome = gate(old * count + rest_old, new * count + rest_new, **columns)
    assert codes(outcome) == ["category_collapse"]
    assert all(f'"c{n}"' in checks(outcome)["categories"]["message"] for n in range(count))


def test_a_stray_flip_in_a_tiny_category_is_no_collapse(gate):
    outcome = gate([1] * 20, [0] + [1] * 19, category=[f"c{n}" for n in range(20)])
    assert (outcome.code, '"c0" (100% -> 0%' in checks(outcome)["categories"]["message"]) == (
        0,
        True,
    )


def test_a_policy_without_categories_still_mentions_a_collapse(gate):
    names = ["small"] * 4 + ["rest"] * 96
    outcome = gate([1] * 100, [0] * 4 + [1] * 96, "--no-categories", category=names)
    assert (outcome.code, codes(outcome, notes=True)) == (0, ["category_collapse"])
    assert "categories" not in checks(outcome)
