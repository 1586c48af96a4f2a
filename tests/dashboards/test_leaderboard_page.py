import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import benchledger
from benchledger.dashboards.leaderboard_charts import axis_ticks
from benchledger.domain.measures import format_amount
from tests.dashboards.answered import HOSTILE, ask, markdown, table
from tests.dashboards.ledgers import record, sums
from tests.dashboards.pages import open_page
from tests.dashboards.visitor import WIDTHS
from tests.support import server as chat
from tests.support.recorded_answers import record_answers


def test_with_nothing_to_rank_the_page_names_the_command(store):
    assert "benchledger run" in open_page("leaderboard").code[0].value
    record(store, 0, status="stopped")
    assert "benchledger run" in open_page("leaderboard").info[0].value


def test_scores_and_rank_intervals_are_those_of_the_command(store, cli):
    for name, right in (("weak", 5), ("good", 30), ("best", 31)):
        record(store, 0, right, name=name)
    app = open_page("leaderboard")
    rows = table(app, "Rank")
    assert list(rows["Model"]) == ["best", "good", "weak"]
    assert rows[["Best rank", "Worst rank"]].to_numpy().tolist() == [[1, 2], [1, 2], [3, 3]]
    listed = cli("leaderboard", "sums", "--json").json["models"]
    assert list(rows["Score"]) == [100 * each["score"] for each in listed]
    assert list(rows["Score, low"]) == [100 * each["interval"][0] for each in listed]
    assert "cost is unknown" in markdown(app)


def test_a_link_chooses_the_version(store):
    old = record(store, 0)
    record(store, 1, benchmark=sums(60))
    app = open_page("leaderboard", version=old.benchmark_version[:8])
    assert list(table(app, "Rank")["Run"]) == [old.run]


def test_priced_runs_with_repeats_add_costs_and_tries(cli, server):
    ask(cli, server, "good", "--price", "1000,1000", "--repeats", 2, rows=chat.sums(4))
    paid = cli("runs", "--json").json[0]["cost_usd"]
    app = open_page("leaderboard")
    assert len(app.get("vega_lite_chart")) == 1
    assert table(app, "Rank")["Cost per answer"][0] == pytest.approx(paid / 8)
    assert table(app, "pass^k")[["k", "pass^k"]].to_numpy().tolist() == [[2, 100]]


@pytest.mark.realdata
def test_a_public_leaderboard_fits(real_data):
    with benchledger.open() as ledger:
        ledger.import_results(real_data / "results" / "swebench_verified.csv.gz")
    assert len(table(open_page("leaderboard"), "Rank")) == 134


def test_latency_and_the_unbeaten_are_those_of_the_command(store):
    for model, cost in (("cheap", 0.01), ("dear", 0.02), ("unpriced", None)):
        usage = {"cost_usd": cost, "latency_s": 2}
        record_answers(store, 0, lambda _, usage=usage: usage, model=model)
    rows = table(open_page("leaderboard"), "Rank")
    assert list(rows["Unbeaten"].fillna("")) == ["yes", "no", ""]
    assert list(rows["Median latency"]) == [2, 2, 2]


def test_a_metric_is_ranked_in_the_direction_that_the_policy_has_now(store):
    for model, rude in (("blunt", 30), ("polite", 2)):
        record_answers(store, 0, lambda n, k=rude: {"metrics": {"rude": float(n < k)}}, model=model)
    rows = table(open_page("leaderboard", measure="rude"), "Rank")
    assert rows[["Model", "Value"]].to_numpy().tolist() == [["blunt", 75], ["polite", 5]]
    assert list(rows["Value, low"] < rows["Value"]) == [True, True]
    Path("benchledger.yaml").write_text("gate: {metrics: {rude: {max: 0.1}}}")
    rows = table(open_page("leaderboard", measure="rude"), "Rank")
    assert list(rows["Model"]) == ["polite", "blunt"]


@pytest.mark.parametrize("name", ["cost", "cost_per_answer"])
def test_each_known_figure_is_offered_once_under_any_of_its_names(store, name):
    record_answers(store, 0, lambda _: {"cost_usd": 0.01, "metrics": {"recall": 1}})
    box = open_page("leaderboard", measure=name).selectbox(key="measure")
    assert (box.value, box.options) == (name, ["Score", "recall", "Cost per answer"])


@pytest.mark.parametrize(
    ("low", "high", "unit"),
    [
        (0, 1, "share"),
        (0.001, 0.825, "share"),
        (1, 1, "share"),
        (0, 0, "share"),
        (0, 0, "dollars"),
        (6e-7, 0.0136, "dollars"),
        (2, 2, "seconds"),
        (1001, 1002, "count"),
    ],
)
def test_an_axis_spans_its_values_with_a_few_distinct_labels(low, high, unit):
    ticks = axis_ticks(low, high, unit)
    assert 2 <= len({format_amount(tick, unit) for tick in ticks}) == len(ticks) <= 6
    assert 0 <= ticks[0] <= low <= high <= ticks[-1] + 1e-12
    assert unit != "share" or ticks[-1] <= 1 + 1e-12


def test_a_long_board_is_read_at_any_width_and_leads_to_the_missing(visitor, store):
    def answers(right):
        return lambda n: {"value": float(n < right), "cost_usd": 0.002, "latency_s": right / 10}

    names = [f"{'a_very_long_name_' * 4}{n}" for n in range(22)]
    for n, name in enumerate(names):
        record_answers(store, 0, answers(n), model=name)
    paid = record_answers(store, 0, answers(39), model=HOSTILE)
    record_answers(store, 1, answers(39), model=HOSTILE, origin=paid.run)
    flaky = record_answers(store, 1, answers(40), model="prod", summary={"errors": 20})
    record_answers(store, 2, answers(30), model="prod", benchmark=sums(prompt="Say {{ input }}"))

    main = visitor.open("leaderboard")
    rows = main.locator(".ranking .row")
    expect(rows).to_have_text([re.compile(r"prod.*75\.0%", re.S)])
    expect(main.get_by_role("note")).to_contain_text("23 models left out")
    main.get_by_role("link", name="Rank on version").click()
    expect(rows).to_have_count(24)
    expect(main).to_contain_text("2 models are tied at the top")
    expect(main.locator(".ranking .tied")).to_have_count(2)
    expect(rows.nth(1)).to_contain_text(HOSTILE)
    expect(rows.nth(1)).to_contain_text("$0.002 an answer")

    main.get_by_text("4 more models").click()
    errors = rows.first.get_by_role("link", name="20 errors")
    expect(errors).to_have_attribute("href", f"./run?run={flaky.run}&outcome=error")
    for width in WIDTHS:
        visitor.resize(width, 600)
        errors.scroll_into_view_if_needed()
        expect(errors).to_be_in_viewport(ratio=0.99)
        rows.nth(21).scroll_into_view_if_needed()
        expect(rows.first).not_to_be_in_viewport()
        expect(main.locator(".ranking .tick").last).to_be_in_viewport(ratio=0.99)
        assert rows.nth(21).locator(".plot").bounding_box()["width"] > 200

    visitor.choose("Rank by", "Median latency")
    expect(rows.first).to_contain_text(names[0])
    expect(main).to_contain_text("Less is better")
    visitor.drawn()
    visitor.page.go_back()
    expect(rows.first).to_contain_text("20 errors")
