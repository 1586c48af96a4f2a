"""The metrics of a whole run are gated, and a classifier's report names classes and confusions."""

from pathlib import Path

import pytest
from sklearn.metrics import f1_score

from tests.gating.conftest import checks, codes, first, statuses
from tests.support.cli import write_rows

SMALL = ["fraud", "refund", "closure"]
TARGETS = ["billing"] * 100 + ["login"] * 100 + SMALL * 6
BOT = """
from pathlib import Path

def classify(prompt):
    given = Path("given.txt").read_text().split()[int(prompt.split()[-1])]
    assert given != "error"
    return given
"""
SHARE = """
def billing_share(results):
    return sum(row.answer == "billing" for row in results.itertuples()) / len(results)

def broken(results):
    raise ValueError("no such column")
"""
# It loses the small classes, and gets as many of the others right that it used to get wrong.
BEFORE = ["login"] * 18 + TARGETS[18:]
AFTER = TARGETS[:200] + ["billing"] * 18


@pytest.fixture
def classify(cli):
    """`classify(metrics, after)` gates the classes in `after` against those in `BEFORE`."""
    write_rows("t.jsonl", [{"input": f"Ticket {n}", "target": t} for n, t in enumerate(TARGETS)])
    Path("bot.py").write_text(BOT)
    Path("own.py").write_text(SHARE)

    def call(metrics, after, scorers="[label]"):
        Path("benchledger.yaml").write_text(
            "models: {bot: python:bot:classify}\n"
            f"benchmarks: {{t: {{dataset: t.jsonl, scorers: {scorers}}}}}\n"
            f"gate:\n  metrics: {metrics}"
        )
        Path("given.txt").write_text(" ".join(BEFORE))
        cli("promote", cli("run", "t", "--model", "bot", "--json").json["run"])
        Path("given.txt").write_text(" ".join(after))
        return cli("run", "t", "--model", "bot", "--gate", "--json")

    return call


@pytest.mark.parametrize("scorers", ["[label]", "[exact, label]"])
def test_losing_small_classes_is_blocked_where_accuracy_holds(classify, cli, scorers):
    outcome = classify("[macro_f1]", AFTER, scorers)
    check = checks(outcome)["macro_f1"]
    assert (outcome.code, statuses(outcome)["score"], check["status"]) == (1, "held", "failed")
    expected = [f1_score(TARGETS, each, average="macro") for each in (BEFORE, AFTER)]
    assert [check["baseline"], check["candidate"]] == pytest.approx(expected)
    assert '"fraud" (100% -> 0%)' in check["message"]
    assert "confusions_grew" in codes(outcome, notes=True)
    runs = first(outcome)["baseline"], first(outcome)["candidate"]
    compared = cli("compare", *runs, "--json").json
    assert {each["label"] for each in compared["classes"][:3]} == set(SMALL)
    assert len(compared["lost_by_metric"]["macro_f1"]) == 18
    assert '"fraud" as "billing" (0 -> 6)' in cli("compare", *runs).out


@pytest.mark.parametrize(
    ("limits", "expected"), [("{tolerance: 0.1}", []), ("{min: 0.99}", ["metric_min"])]
)
def test_an_unchanged_run_meets_only_its_limits(classify, limits, expected):
    assert codes(classify(f"{{macro_f1: {limits}}}", BEFORE)) == expected


def test_a_class_that_is_lost_to_a_few_errors_is_no_pass(classify):
    after = ["error" if each == "fraud" else each for each in BEFORE]
    outcome = classify("[macro_f1]\n  max_error_rate: 0.05", after)
    assert (outcome.code, codes(outcome)) == (3, ["metric_errors"])


def test_a_class_that_is_lost_on_too_few_items_for_the_test_is_no_pass(classify):
    outcome = classify("[macro_f1]", ["login" if each == "fraud" else each for each in BEFORE])
    assert checks(outcome)["macro_f1"]["message"].startswith('Recall collapsed in "fraud"')


def test_a_users_function_may_be_one_that_must_not_rise(classify):
    scorers = "[label, python:own:billing_share]"
    outcome = classify("{billing_share: {max: 0.9}}", AFTER, scorers)
    check = checks(outcome)["billing_share"]
    assert (check["baseline"], check["candidate"]) == pytest.approx((82 / 218, 118 / 218))
    assert (check["status"], check["interval"][0] > 0) == ("failed", True)


def test_a_function_that_fails_is_no_pass(classify):
    outcome = classify("[broken]", BEFORE, "[label, python:own:broken]")
    assert outcome.code == 3
    assert "no such column" in checks(outcome)["broken"]["message"]
