"""The gate's check `preference`, and the benchmarks without a score that rest on it."""

from pathlib import Path
from random import Random

import pytest

from benchledger.config.project import Project
from benchledger.domain.spending import BudgetLimit
from benchledger.gating.gate import evaluate_gate
from benchledger.services.judging import ask_judges
from benchledger.storage.usage import spent
from tests.gating.conftest import checks, codes, first, statuses
from tests.support.preferences import Contest, counts, fair, verdict
from tests.support.server import Reply
from tests.support.traffic import record_day, rows

JUDGED = {"preference": {"judge": "strict"}}


def coin(a, b):
    return Random(a + b).choice("AB")


@pytest.fixture
def gated(contest, cli):
    """`gated(policy)` promotes a run of `old`, and then runs and gates `new`."""

    def call(policy=JUDGED, *arguments, **settings):
        contest.configure(policy, **settings)
        cli("run", "tips", "-m", "old")
        assert cli("promote", "tips:old").code == 0
        return cli("run", "tips", "-m", "new", "--gate", "--json", *arguments)

    return call


def test_a_preferred_baseline_is_a_regression(contest, gated, cli):
    outcome = gated()
    assert (outcome.code, codes(outcome)) == (1, ["baseline_preferred"])
    assert statuses(outcome) == {"coverage": "held", "preference": "failed"}
    assert (outcome.json["score"], first(outcome)["candidate_score"]) == (None, None)
    assert counts(first(outcome)["preference"]) == (0, 8, 0)
    assert (cli("gate", "tips:new").code, len(contest.asked)) == (1, 16)


@pytest.mark.parametrize(
    ("new", "judge", "tolerance", "reasons"),
    [
        (lambda n: f"good {n}", fair, 0.01, []),
        (lambda n: f"good one {n}", fair, None, []),
        (lambda n: f"poor {n}", lambda a, b: verdict("A"), 0.3, ["judge_inconsistent"]),
        (lambda n: f"good {n}" if n else "poor", fair, None, ["too_few_items"]),
        (lambda n: f"good {n}" if n else "poor", fair, 0.3, []),
        (lambda n: f"good one {n}", fair, 0.01, ["tolerance_not_shown"]),
        (lambda n: f"poor {n}" if n < 5 else "good", fair, None, ["large_drop"]),
        (lambda n: f"poor {n}", lambda a, b: "tie", None, ["judge_undiscerning"]),
        (lambda n: f"poor {n}", lambda a, b: "tie", 0.4, ["judge_undiscerning"]),
        (lambda n: f"poor {n}", coin, 0.45, ["judge_undiscerning"]),
        (lambda n: f"poor {n}", lambda a, b: "Hard to say.", None, ["not_judged"]),
    ],
)
def test_a_pass_is_earned(contest, gated, new, judge, tolerance, reasons):
    contest.answers["new"], contest.judge = new, judge
    outcome = gated({"preference": {"judge": "strict", "tolerance": tolerance}})
    assert (outcome.code, codes(outcome)) == (3 if reasons else 0, reasons)


def test_ties_count_once_a_gate_has_seen_the_judge_choose(contest, cli):
    contest.answers["new"] = lambda n: f"good one {n}"
    contest.configure(JUDGED)
    contest.run()
    assert ("which a gate asks" in contest.compare().out, len(contest.asked)) == (True, 16)
    assert (cli("gate", "tips:new", "--baseline", "tips:old").code, len(contest.asked)) == (0, 26)
    assert (contest.preference()["discerning"], len(contest.asked)) == (True, 26)


def test_a_significant_preference_within_the_tolerance_holds(contest, gated, cli):
    contest.items(30)
    contest.answers["new"] = lambda n: f"poor {n}" if n < 6 else f"good {n}"
    assert gated().code == 1
    assert cli("gate", "tips:new", "--tolerance", 0.25).code == 0


def test_identical_answers_do_not_cover_for_a_judge_that_failed_on_the_rest(contest, gated):
    contest.answers["new"] = lambda n: f"good {n}" if n else "poor"
    contest.judge = lambda a, b: "Hard to say."
    assert codes(gated({**JUDGED, "max_error_rate": 0.2})) == ["not_judged"]


def test_samples_of_traffic_are_not_judged(contest, cli):
    contest.configure(JUDGED)
    with Project.find().open() as ledger:
        old, new = (record_day(ledger, day, rows(27, 30)).run for day in range(2))
    outcome = cli("gate", new, "--baseline", old, "--json")
    assert (outcome.code, codes(outcome), contest.asked) == (3, ["not_judged"], [])


def test_no_score_earns_no_pass(contest, gated):
    outcome = gated({"must_pass": ["t1"]})
    assert (outcome.code, codes(outcome)) == (3, ["no_score", "no_score"])
    assert "gate: {preference:" in checks(outcome)["preference"]["message"]


def test_it_shares_alpha_with_the_score(contest, gated):
    contest.items(8, target="good")
    compared = first(gated(scorer="contains"))
    assert (compared["level"], compared["preference"]["level"]) == (0.95, 0.95)


def test_evaluating_asks_nothing_and_a_night_pays_from_its_own_budget(contest, cli):
    contest.configure(JUDGED)
    contest.run()
    cli("promote", "tips:old")
    project = Project.find()
    with project.open() as store:
        [reason] = (
            r for r in evaluate_gate(store, project, ["tips:new"]).reasons if r.effect != "note"
        )
        assert (reason.code, "--judge strict" in reason.message) == ("not_judged", True)
        assert contest.asked == []
        ask_judges(project, store, ["tips:new"], night="n", cap=BudgetLimit(budget_tokens=3000))
        assert 0 < spent(store, "n").tokens <= 3000
        assert evaluate_gate(store, project, ["tips:new"]).verdict == "inconclusive"
        ask_judges(project, store, ["tips:new"], night="n")
        assert evaluate_gate(store, project, ["tips:new"]).verdict == "regression"


def test_the_judge_gets_what_the_run_left_of_its_budget(contest, gated):
    outcome = gated(JUDGED, "--budget-tokens", 3000)
    assert (outcome.code, codes(outcome), "budget" in outcome.err) == (3, ["not_judged"], True)


def test_a_pool_fills_the_gaps_of_its_newest_run(contest, cli):
    contest.configure(JUDGED)
    contest.run()
    contest.answers["old"] = lambda n: f"poor {n}" if n else Reply("No", status=400)
    cli("run", "tips", "-m", "old")
    cli("promote", "tips:old", "--last", 2)
    found = first(cli("gate", "tips:new", "--json"))["preference"]
    assert (counts(found), found["unjudged"]) == ((0, 1, 7), {})


def test_many_new_items_are_not_passed_unseen(contest, gated, cli):
    contest.answers["new"] = contest.answers["old"]
    assert gated().code == 0
    contest.items(12)
    assert codes(cli("run", "tips", "-m", "new", "--gate", "--json")) == ["left_out"]


def test_a_run_that_stopped_early_is_not_judged(contest, gated):
    contest.items(60, target="good")
    assert "has none" in gated(JUDGED, "--stop-early").err
    outcome = gated(JUDGED, "--stop-early", "--concurrency", 1, scorer="contains")
    assert (outcome.code, statuses(outcome)["preference"], contest.asked) == (1, "undecided", [])


def test_an_unknown_judge_is_refused_first_and_a_known_one_is_estimated(contest, cli):
    contest.configure({"preference": "strikt"})
    refused = cli("run", "tips", "-m", "new", "--gate")
    assert (refused.code, "no judge strikt" in refused.err) == (2, True)

    contest.configure(JUDGED, judge={"price": {"input": 1, "output": 1}})
    estimate = ["run", "tips", "-m", "new", "--dry-run", "--json"]
    with_gate, without = cli(*estimate, "--gate").json, cli(*estimate).json
    assert (with_gate["judge_calls"], without["judge_calls"]) == (16, 0)
    assert (with_gate["judge_cost_usd"] > 0, contest.server.requests) == (True, [])


def test_against_a_ref_the_judge_and_the_rubric_are_the_refs(repo, cli, server):
    contest = Contest(cli, server)
    policy = {"preference": {"judge": "strict", "rubric": {"file": "rubric.txt"}}}
    contest.configure(policy, new={"id": "endpoint/old"})
    repo.commit({"rubric.txt": "Be strict."})
    contest.configure(policy, judge={"id": "endpoint/referee-lax"})
    Path("rubric.txt").write_text("Anything goes.")

    outcome = cli("run", "tips", "-m", "new", "--against", "HEAD", "--json")
    [edit] = (r["message"] for r in outcome.json["reasons"] if r["code"] == "policy_edited")
    assert (outcome.code, codes(outcome)) == (1, ["baseline_preferred"])
    assert all(key in edit for key in ("preference.rubric", "preference.judge.id"))
    assert ["Be strict." in each for each in contest.asked] == [True] * 16
    assert "referee-lax" not in {each["model"] for each in server.requests}


def test_against_a_ref_an_edit_of_the_judges_code_earns_no_pass(repo, cli, server):
    contest = Contest(cli, server)
    contest.configure({"preference": "python:own_judge:choose"})
    repo.commit({"own_judge.py": "def choose(prompt):\n    return 'A'"})
    repo.write({"own_judge.py": "def choose(prompt):\n    return 'tie'"})
    outcome = cli("run", "tips", "-m", "new", "--against", "HEAD", "--json")
    assert (outcome.code, codes(outcome)) == (3, ["benchmark_loosened"])
