"""Days of traffic have other items each, and are gated as two independent samples."""

from itertools import count
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import fisher_exact
from statsmodels.stats.proportion import confint_proportions_2indep

from benchledger.config.project import Project
from benchledger.domain.decisions import Policy
from benchledger.gating.compare import compare
from benchledger.gating.gate import evaluate_gate
from tests.support.cli import write_rows
from tests.support.logs import chat, traffic
from tests.support.traffic import record_day, rows


@pytest.fixture
def ledger():
    with Project.find().open() as opened:
        yield opened


@pytest.fixture
def decide(ledger):
    """`decide(old, new, **policy)` gates a day against another. A list of rows is a new day."""
    days = count()

    def call(*sides, **rules):
        *old, new = (
            record_day(ledger, next(days), side) if isinstance(side, list) else side
            for side in sides
        )
        return evaluate_gate(ledger, Project.find(), [new.run], [run.run for run in old], rules)

    return call


def codes(decision):
    return {reason.code for reason in decision.reasons}


def statuses(decision):
    return {check.name: check.status for check in decision.comparisons[0].checks}


def test_a_drop_from_a_pooled_week_is_a_regression_that_says_how_it_was_found(cli, ledger):
    for day in range(7):
        record_day(ledger, day, rows(27, 30))
    assert cli("promote", "live:bot", "--last", 7).code == 0
    record_day(ledger, 7, rows(35, 50))

    outcome = cli("gate", "live:bot", "--json")

    [found] = outcome.json["comparisons"]
    assert (outcome.code, found["shared_items"], found["left_out"]) == (1, 0, {})
    assert found["delta"] == pytest.approx(-0.2)
    newcombe = confint_proportions_2indep(35, 50, 189, 210, method="newcomb", alpha=0.1)
    assert found["interval"] == pytest.approx(newcombe)
    assert found["p_value"] == pytest.approx(fisher_exact([[35, 15], [189, 21]], "less").pvalue)
    [note] = [each["message"] for each in outcome.json["reasons"] if each["code"] == "unpaired"]
    assert "210 items of 7 runs before, and 50 now" in note
    assert "from the traffic as well as from the model" in cli("gate", "live:bot").out


@pytest.mark.parametrize(
    ("right", "tolerance", "verdict"),
    [
        (176, None, "pass"),
        (160, None, "regression"),
        (178, 0.02, "inconclusive"),
        (160, 0.2, "pass"),
    ],
)
def test_a_pass_must_rule_out_a_drop_beyond_the_tolerance(decide, right, tolerance, verdict):
    decision = decide(rows(180, 200), rows(right, 200), tolerance=tolerance)
    assert decision.verdict == verdict
    assert ("items on each side" in str(decision.reasons)) == (verdict == "inconclusive")


def test_popular_questions_that_recur_are_not_all_that_is_tested(decide, ledger):
    popular = [{"score": 1.0, "input": f"popular {n % 6}"} for n in range(30)]
    old = record_day(ledger, 0, popular + rows(90, 100))
    new = record_day(ledger, 1, popular + rows(50, 100))

    sides = compare(ledger, Project.find(), old, new, Policy())

    assert (sides.verdict, sides.shared_items, sides.split) == ("regression", 6, None)
    assert (sides.baseline_score, sides.candidate_score) == (old.score, new.score)


def test_a_popular_question_neither_drowns_a_drop_nor_makes_one(decide):
    right, wrong = (rows(n, 40, input="Hello") for n in (40, 0))
    assert decide(right + rows(180, 200), right + rows(160, 200)).verdict == "regression"
    assert decide(right + rows(180, 200), wrong + rows(180, 200)).verdict == "pass"


def test_samples_of_nearly_the_same_items_are_paired(decide):
    def day(right, first):
        return [{"score": float(n < right), "input": f"q{n}"} for n in range(first, first + 100)]

    decision = decide(day(60, 0), day(54, 2))
    assert decision.verdict == "regression"
    assert "unpaired" not in codes(decision)
    assert decide(rows(60, 100), rows(52, 100)).verdict == "pass"


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ({"sampled": False}, {"sampled": False}, "few_shared_items"),
        ({"sampled": False}, {}, "few_shared_items"),
        ({}, {"sampled": False}, "few_shared_items"),
        ({"scorer": "contains"}, {}, "scorer_changed"),
    ],
)
def test_only_samples_that_were_scored_alike_are_compared(decide, ledger, old, new, code):
    decision = decide(
        record_day(ledger, 0, rows(45, 50), **old), record_day(ledger, 1, rows(45, 50), **new)
    )
    assert (decision.verdict, decision.comparisons[0].delta) == ("inconclusive", None)
    assert code in codes(decision) - {"unpaired"} == codes(decision)


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize("score", [0.0, 1.0])
def test_a_tiny_day_on_either_side_decides_nothing(decide, size, score):
    tiny, usual = [score] * size, rows(95, 100)
    for decision in (decide(usual, tiny, min_score=0.5, tolerance=0.9), decide(tiny, usual)):
        assert decision.verdict == "inconclusive"
        assert "too_few_items" in codes(decision)


def test_equal_scores_do_not_make_a_small_difference_certain(decide):
    assert decide([0.8] * 30, [0.78] * 30).verdict == "pass"
    assert decide([1.0] * 30, [1.0] * 30, tolerance=0.02).verdict == "inconclusive"
    assert decide([0.0] * 30, [0.0] * 30).verdict == "inconclusive"
    assert decide([1.0] * 30, [0.0] * 30).verdict == "regression"


@pytest.mark.parametrize("alike", [{"group": "one session"}, {"input": "Where is my order?"}])
def test_failures_of_one_group_or_one_question_count_as_one(decide, alike):
    assert decide(rows(95, 100), rows(95, 100) + rows(0, 18)).verdict == "regression"
    assert decide(rows(95, 100), rows(95, 100) + rows(0, 18, **alike)).verdict == "pass"


def test_rows_count_by_their_weight_on_whichever_day_of_a_pool(decide):
    same = {"input": "Hello", "score": 0.0, "weight": 2}
    decision = decide([same, *rows(18, 18)], [same, same, *rows(16, 16)], rows(20, 20))
    assert decision.comparisons[0].baseline_score == pytest.approx(34 / 40)


def test_an_unfinished_day_is_no_pass_on_either_side(decide, ledger):
    whole, unfinished = (record_day(ledger, n, rows(50, 50), pending=n) for n in (0, 10))
    assert "incomplete" in codes(decide(whole, unfinished))
    assert compare(ledger, Project.find(), whole, unfinished, Policy()).verdict == "inconclusive"
    assert compare(ledger, Project.find(), unfinished, whole, Policy()).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ([], [None] * 5, "errors"),
        ([None] * 5, [], "left_out"),
        ([], rows(0, 4, finish_reason="content_filter"), "filtered"),
        ([], rows(40, 40, reused=True), "reused_answers"),
    ],
)
def test_gaps_in_either_sample_leave_coverage_undecided(decide, old, new, code):
    decision = decide(rows(70, 100) + old, rows(70, 100) + new)
    assert (decision.verdict, statuses(decision)["coverage"]) == ("inconclusive", "undecided")
    assert code in codes(decision)


def test_a_baseline_of_filtered_answers_hides_no_drop(decide):
    decision = decide(rows(70, 70) + rows(0, 30, finish_reason="content_filter"), rows(70, 100))
    assert decision.verdict == "inconclusive"
    assert "filtered_baseline" in codes(decision)


def test_categories_are_compared_as_samples_too(decide):
    def day(refunds, size):
        return rows(refunds, size, category="refunds") + rows(130, 150, category="other")

    dropped = decide(
        day(29, 30), rows(15, 30, category="refunds") + rows(145, 150, category="other")
    )
    assert (statuses(dropped)["score"], statuses(dropped)["categories"]) == ("held", "failed")
    collapsed = decide(day(29, 30), day(0, 4))
    assert statuses(collapsed)["categories"] == "undecided"
    assert "category_collapse" in codes(collapsed)
    stray = decide(day(2, 3) + rows(9, 9, category="gone"), day(0, 1))
    assert stray.verdict == "pass"
    assert 'only one sample has them: "gone"' in stray.comparisons[0].checks[2].message
    assert statuses(decide(rows(130, 150), day(9, 10)))["categories"] == "undecided"


def test_fixed_limits_are_checked_or_undecided(decide):
    decision = decide(rows(40, 50), rows(40, 50), min_score=0.9, must_pass=["not in the sample"])
    assert statuses(decision) == {
        "score": "held",
        "coverage": "held",
        "min_score": "failed",
        "must_pass": "undecided",
    }


def test_a_day_that_grew_is_not_compared_with_its_own_first_part(cli):
    Path("polite.py").write_text("def score(answer):\n    return 'Sorry' not in answer\n")
    scored = "chats.jsonl", "--scorer", "python:polite:score", "--json"
    write_rows("chats.jsonl", traffic(20, days=(1, 2)))
    first, morning = (run["run"] for run in cli("import", *scored).json)
    for size in (30, 60):
        write_rows("chats.jsonl", [chat(n, 2) for n in range(size)])
        assert cli("import", *scored).code == 0

    own = cli("gate", "chats:bot-1", "--baseline", morning, "--json")
    pooled = cli("gate", "chats:bot-1", "--baseline", morning, "--baseline", first, "--json")

    assert (own.code, own.json["reasons"][0]["code"]) == (3, "own_baseline")
    assert (pooled.code, pooled.json["comparisons"][0]["baselines"]) == (0, [first])


def test_a_metric_of_the_whole_run_is_compared_by_each_sides_own_interval(cli):
    def day(number, missed):
        labels = ["billing"] * 60 + ["refund"] * 20
        return [
            chat(n, number, target=label, response="billing" if n >= 80 - missed else label)
            for n, label in enumerate(labels)
        ]

    write_rows("chats.jsonl", day(1, 1) + day(2, 2) + day(3, 17))
    labels = "--scorer", "label", "--scorer-arg", 'labels=["billing", "refund"]'
    runs = cli("import", "chats.jsonl", *labels, "--json").json
    Path("benchledger.yaml").write_text("gate: {metrics: [macro_f1]}")
    assert cli("promote", runs[0]["run"]).code == 0

    for run, status in ((runs[1], "held"), (runs[2], "failed")):
        check = cli("gate", run["run"], "--json").json["comparisons"][0]["checks"][-1]
        assert (check["name"], check["status"]) == ("macro_f1", status)
        assert check["candidate"] == pytest.approx(run["metrics"]["macro_f1"])


def measured(tone=0.8, latency=1.0, cost=0.01, size=80, seed=0, with_tone=None):
    random = np.random.default_rng(seed)
    return [
        {
            "score": 1.0,
            "metrics": {"tone": tone + random.uniform(-0.1, 0.1)}
            if n < (with_tone or size)
            else {},
            "latency_s": latency and latency * random.lognormal(0, 0.2),
            "cost_usd": cost and cost * random.lognormal(0, 0.3),
        }
        for n in range(size)
    ]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, {}),
        ({"tone": 0.74}, {"tone": "failed"}),
        ({"with_tone": 4}, {"tone": "undecided"}),
        ({"latency": 2}, {"latency_p50": "failed"}),
        ({"latency": None}, {"latency_p50": "undecided"}),
        ({"cost": 0.02}, {"cost": "failed"}),
        ({"cost": None}, {"cost": "undecided"}),
    ],
)
def test_metrics_and_measures_are_compared_as_samples_too(decide, change, expected):
    policy = {"metrics": ["tone", "latency_p50"], "max_growth": {"cost": 0.2}}
    decision = decide(measured(), measured(seed=1, **change), **policy)
    held = dict.fromkeys(["score", "coverage", "tone", "latency_p50", "cost"], "held")
    assert statuses(decision) == held | expected


def test_a_metric_with_only_a_maximum_fails_by_rising(decide):
    policy = {"metrics": {"tone": {"max": 0.95}}}
    assert decide(measured(0.3), measured(0.4), **policy).verdict == "regression"
    assert decide(measured(0.4), measured(0.3), **policy).verdict == "pass"


def test_one_slow_session_is_no_rise_in_latency(decide):
    slow = [{"score": 1.0, "latency_s": 9.0}] * 20
    policy = {"metrics": ["latency_p95"]}
    assert decide(measured(), measured(seed=1) + slow, **policy).verdict == "regression"
    session = [row | {"group": "session"} for row in slow]
    assert decide(measured(), measured(seed=1) + session, **policy).verdict == "inconclusive"


def test_a_pool_of_days_does_not_reach_back_past_another_scorer(cli, ledger):
    days = [
        record_day(ledger, day, rows(15, 20), scorer="exact" if day else "contains").run
        for day in range(3)
    ]
    assert cli("promote", "live:bot", "--last", "7", "--json").json[0]["runs"] == days[1:]
