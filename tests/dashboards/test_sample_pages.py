"""What the pages say of daily samples of traffic."""

from benchledger.config.project import Project
from benchledger.dashboards.trend_rows import baseline_levels, chart_rows, point_rows
from benchledger.gating.baselines import promote
from benchledger.services.trends import report_trend
from tests.dashboards.answered import figures, markdown
from tests.dashboards.pages import open_page
from tests.support.traffic import record_day, rows


def test_the_trend_is_one_line_that_breaks_only_at_another_scorer(store):
    runs = [record_day(store, n, rows(18, 20), scorer="exact" if n < 3 else "f1") for n in range(5)]
    promote(store, runs[:1])
    report = report_trend(Project.find(), store, "live")

    drawn = chart_rows(report, point_rows(report), 0.02)
    app = open_page("trends")

    assert list(drawn.groupby("line").size()) == [3, 2]
    assert list(drawn.query("new_benchmark != ''")["Run"]) == [runs[3].run]
    assert [level["end"] for level in baseline_levels(report.trend, drawn)] == [drawn["x"][2]]
    assert "The points are unpaired samples" in markdown(app)
    assert "versions of the benchmark" not in markdown(app)
    assert "Linked score" not in app.selectbox[1].options
    assert any("breaks here: the scorer or judge differs" in h.proto.body for h in app.get("html"))


def test_the_other_pages_say_that_these_are_samples(store):
    record_day(store, 0, rows(45, 50))
    record_day(store, 1, rows(20, 40))

    compared = open_page("compare")
    assert figures(compared)["Samples"] == "Unpaired"
    assert "**Regression.**" in markdown(compared)
    assert "0 lost" not in markdown(compared)
    assert "Sample of 40 items" in open_page("overview").main.get("html")[-1].proto.body
    assert "its own latest sample" in markdown(open_page("leaderboard"))
    assert "sampled on 2025-03-02" in markdown(open_page("benchmark"))
    assert "sample of live traffic" in markdown(open_page("run"))
