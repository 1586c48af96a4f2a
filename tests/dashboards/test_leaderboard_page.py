import pytest

import benchledger
from tests.dashboards.answered import ask, markdown, table
from tests.dashboards.ledgers import record, sums
from tests.dashboards.pages import open_page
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
    assert list(rows["95% ranks"]) == ["1 to 2", "1 to 2", "3"]
    listed = cli("leaderboard", "sums", "--json").json["models"]
    assert list(rows["Score"]) == [100 * each["score"] for each in listed]
    assert len(app.get("vega_lite_chart")) == 2
    assert "cost is unknown" in markdown(app)


def test_a_link_chooses_the_version(store):
    old = record(store, 0)
    record(store, 1, benchmark=sums(60))
    app = open_page("leaderboard", version=old.benchmark_version[:8])
    assert list(table(app, "Rank")["Run"]) == [old.run]


def test_priced_runs_with_repeats_add_costs_and_tries(cli, server):
    ask(cli, server, "good", "--price", "1000,1000", "--repeats", 2, rows=chat.sums(4))
    app = open_page("leaderboard")
    assert len(app.get("vega_lite_chart")) == 3
    assert table(app, "Rank")["Cost"][0] == pytest.approx(cli("runs", "--json").json[0]["cost_usd"])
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
    assert list(rows["Unbeaten"]) == ["yes", "no", ""]
    assert list(rows["Median latency"]) == [2, 2, 2]
