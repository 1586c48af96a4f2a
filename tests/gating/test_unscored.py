"""The scorer `none` stores whether there was a reply, which no reader may take for a score."""

import pytest

from benchledger.config.project import Project
from benchledger.storage.runs import current_summary, find_run
from tests.dashboards.pages import open_page
from tests.gating.conftest import checks, first
from tests.support.server import Reply


def test_no_command_shows_a_score(contest, cli):
    contest.items(4, category="tea")
    contest.configure(variants=["distractors"])
    contest.answers["new"] = lambda n: f"poor {n}" if n else ""
    contest.run()
    shown = cli("show", "tips:new", "--items", "--json").json
    assert {each["score"] for each in shown["results"]} == {None}
    assert "empty" in {each["failure_mode"] for each in shown["results"]}
    assert "%" not in cli("show", "tips:new").out.replace("95% interval", "")
    assert "no score to analyze" in cli("analyze", "tips").err
    with Project.find().open() as store:
        live = current_summary(store, find_run(store, "tips:new"))
    assert (live.score, live.categories, live.is_unscored) == (None, (), True)


def test_a_baseline_that_cannot_be_scored_anew_has_no_figure(contest, cli):
    contest.items(2, target="good")
    cli("run", "tips", "-m", "old")
    contest.configure(scorer={"name": "judge", "model": "strict"})
    contest.server.script = lambda body: (
        "good" if body["model"] == "new" else '{"reason": "Fine.", "verdict": "correct"}'
    )
    cli("run", "tips", "-m", "new")
    outcome = cli("gate", "tips:new", "--baseline", "tips:old", "--json")
    assert (outcome.code, first(outcome)["baseline_score"]) == (3, None)
    assert checks(outcome)["score"]["baseline"] is None


def test_it_is_no_metric(contest, cli):
    contest.items(1, target="good")
    contest.configure(scorer={"name": "several", "scorers": ["contains", "none"]})
    assert "none gives no metric" in contest.run().err


@pytest.mark.slow
def test_the_dashboard_shows_the_judges_choices_in_place_of_scores(contest):
    contest.configure({"preference": "strict"})
    old, new = (each["run"] for each in contest.run("--json").json["runs"])
    contest.compare()
    page = open_page("compare", baseline=old, candidate=new)
    assert "8 lost, 0 won before the judge" in [each.value for each in page.subheader]
    assert "I liked good 0" in [each.value for each in page.code]
    tables = [each.value for each in open_page("run", run=new).dataframe]
    assert [set(each["Outcome"]) for each in tables if "Score" not in each] == [{"no score"}] * 2


@pytest.mark.slow
def test_the_audit_skips_the_checks_of_a_score_and_still_finds_cut_off_answers(contest, cli):
    contest.items(2)
    contest.answers["new"] = lambda n: Reply("poor", finish_reason="length")
    contest.run()
    found = {each["name"]: each for each in cli("audit", "tips", "--json").json["checks"]}
    assert found["difficulty"]["finding"] == "The benchmark has no score."
    assert "2 answers of new are cut off" in found["truncation"]["finding"]
