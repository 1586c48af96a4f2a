"""The compare page on a metric, a measure, a classifier's classes and a judge's preference."""

from dataclasses import replace
from pathlib import Path

import pytest

import benchledger
from benchledger.config.project import Project
from benchledger.domain.ranges import format_level
from benchledger.gating.gate import gate
from benchledger.gating.hypotheses import check_level, run_tests
from benchledger.gating.review import ComparisonReview
from tests.dashboards.answered import blocks, figures, markdown, table, texts
from tests.dashboards.compared import headings, old_decisions, prose
from tests.dashboards.ledgers import sums
from tests.dashboards.pages import open_page
from tests.support.cli import write_rows
from tests.support.preferences import contest, fair, shown  # noqa: F401
from tests.support.recorded_answers import record_answers


def two_runs(store, metric="recall"):
    """The score stays. The odd items lose the metric, and the even ones get slower."""
    items = (
        item.model_copy(update={"category": ("even", "odd")[n % 2] if n else "alone"})
        for n, item in enumerate(sums().items)
    )
    benchmark = replace(sums(), items=tuple(items))

    def answer(n, is_new):
        metrics = {metric: 0.25 if is_new and n % 2 else 1}
        return {"metrics": metrics, "latency_s": 3 if is_new and not n % 2 else 1, "cost_usd": 0.5}

    return [
        record_answers(store, day, lambda n, day=day: answer(n, day), benchmark=benchmark)
        for day in (0, 1)
    ]


def test_figures_categories_and_items_follow_the_measure(store, cli):
    old, new = two_runs(store)
    app = open_page("compare")
    assert (app.query_params["measure"], "0 lost, 0 gained" in headings(app)) == ("score", True)

    app.selectbox(key="measure").select("recall").run()
    assert app.query_params["measure"] == "recall"
    assert figures(app)["Change (points)"] == "-37.5"
    assert "odd 20 items 100.0% → 25.0%: -75.0 points" in prose(app)
    lost = cli("compare", old.run, new.run, "--metric", "recall", "--json").json["lost_items"]
    assert list(table(app, "Item")["Item"]) == [each["item"] for each in lost]
    assert "recall: 0.25" in texts(app)

    app = open_page("compare", measure="latency_p95")
    assert (figures(app)["Candidate"], figures(app)["Change"]) == ("3 s", "+2 s")
    assert "even 19 items 1 s → 3 s: +2 s" in prose(app)
    assert list(table(app, "Item")["Item"]) == [str(n) for n in range(0, 40, 2)]
    assert "+2 s Too few items for an interval" in prose(app)
    assert "Less is better" in markdown(app)
    assert "not here: speed" in texts(open_page("compare", measure="speed"))


@pytest.mark.parametrize(("metric", "name"), [("recall", "recall"), ("score", "metrics.score")])
def test_an_alerts_link_opens_on_the_metric_that_failed(store, metric, name):
    Path("benchledger.yaml").write_text(f"gate: {{metrics: [{metric}]}}")
    old, new = two_runs(store, metric)
    [gated] = gate(store, Project.find(), [new.run], [old.run]).comparisons
    app = open_page("compare", baseline=old.run, candidate=new.run)
    assert app.selectbox(key="measure").value == name
    assert "20 lost, 0 gained" in headings(app)

    review = ComparisonReview(store, Project.find(), old, new)
    level = 1 - 2 * run_tests(review.case, review.policy.alpha, 1).measure_alpha
    [failed] = [check for check in gated.checks if check.status == "failed"]
    assert check_level(gated, failed) == pytest.approx(level)
    interval = figures(app)[f"{format_level(level)} interval"]
    assert (
        f"failed {name} 100.0% → 62.5% -37.5 points ({format_level(level)} interval {interval})"
        in (prose(app))
    )


def test_a_linked_item_is_shown_though_it_did_not_move(store):
    two_runs(store)
    app = open_page("compare", measure="recall", item="2")
    assert "Item 2: unchanged" in texts(app)
    assert "not here" not in texts(app)


def test_answers_without_a_score_are_never_called_unchanged(store):
    for day in (0, 1):
        record_answers(
            store, day, lambda _, day=day: {"text": day * "new"}, benchmark=sums(scorer="none")
        )
    app = open_page("compare", item="2")
    assert ("Answers" in headings(app), blocks(app)[-1]) == (True, "new")
    assert "unchanged" not in texts(app)


def test_a_classifiers_confusions_are_compared(cli, server):
    labels = ["tea", "milk", "cake"]
    write_rows("menu.jsonl", ({"input": f"No {n}", "target": labels[n % 3]} for n in range(12)))
    for wrong in ({0: "cake"}, {1: "tea", 4: "tea"}):
        server.script = lambda body, wrong=wrong: next(
            wrong.get(n, labels[n % 3]) for n in range(12) if f"No {n}'" in str(body)
        )
        model = "--model", "endpoint/m", "--api-base", server.url
        cli("run", "menu.jsonl", *model, "--scorer", "label")
    app = open_page("compare", measure="macro_f1")
    assert "Confused more often Expected Given Items milk tea 0 → 2" in prose(app)
    assert "Confused less often Expected Given Items tea cake 1 → 0" in prose(app)
    assert "milk 4 100% → 50%" in prose(app)
    assert "2 lost, 1 gained" in headings(app)
    assert prose(app.toggle[0].set_value(True).run()).count("Expected ↓") == 2


def test_a_judge_that_was_asked_by_hand_is_found_and_decides_nothing(contest, cli):  # noqa: F811
    contest.run()
    runs = {"baseline": "tips:old", "candidate": "tips:new"}
    assert "Preference" not in headings(open_page("compare", **runs))
    judge = "--judge", "endpoint/referee", "--api-base", contest.server.url, "--rubric", "Be kind."
    cli("compare", *runs.values(), *judge)
    asked = len(contest.asked)

    app = open_page("compare", **runs, item="t3")
    assert (figures(app)["Win rate"], figures(app)["Lost"]) == ("0.0%", "8")
    assert "prefers the baseline" in prose(app)
    assert "the answer shown first wins 50.0%" in prose(app)
    assert "has no part in the verdict" in markdown(app)
    assert blocks(app)[-3:] == ["good 3", "poor 3", "I liked good 3"]
    swapped = open_page("compare", baseline="tips:new", candidate="tips:old")
    assert (figures(swapped)["Win rate"], len(contest.asked)) == ("100.0%", asked)
    assert cli("verify").code == 0


def test_a_judges_choices_outlast_its_function_and_its_rubric(contest):  # noqa: F811
    def referee(prompt):
        return fair(*shown({"messages": [{"content": prompt}]}))

    contest.answers["new"] = lambda n: f"poor {n}" if n else "good enough"
    contest.run("--repeats", 2)
    runs = {"baseline": "tips:old", "candidate": "tips:new"}
    Path("rubric.txt").write_text("Be kind.")
    with benchledger.open() as ledger:
        ledger.compare(*runs.values(), judge=referee, rubric={"file": "rubric.txt"})
    Path("rubric.txt").write_text("Be short.")
    app = open_page("compare", **runs, item="t0")
    assert (figures(app)["Lost"], figures(app)["Tied"]) == ("14", "2")
    assert list(table(app, "Item")["Lost"]) == [*[2] * 7, 0]
    assert blocks(app)[-2:] == ["good 0", "good enough"]
    assert "not here" not in texts(app)


def test_a_decision_that_lacked_the_judges_choices_is_old_once_they_are_made(contest, store):  # noqa: F811
    contest.configure(gate={"preference": "strict"})
    contest.run()
    gate(store, Project.find(), ["tips:new"], ["tips:old"])
    app = open_page("compare", candidate="tips:new")
    assert "Win rate" not in figures(app)
    assert "gives no verdict" in prose(app)
    contest.compare()
    app = open_page("compare", candidate="tips:new")
    assert "Regression" in app.error[0].value
    assert "further choices" in old_decisions(app)[0]
