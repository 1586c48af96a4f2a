from pathlib import Path

import pytest

import benchledger
from benchledger.config.project import Project
from benchledger.dashboards.trend_chart import trend_chart
from benchledger.gating.baselines import promote
from benchledger.gating.gate import gate
from benchledger.queries.change_points import read_changes
from benchledger.queries.trends import LINKED, SCORE, read_trend
from tests.dashboards.answered import ask, table
from tests.dashboards.ledgers import record, sums
from tests.dashboards.pages import open_page
from tests.support import server as chat
from tests.support.cli import write_rows
from tests.support.recorded_answers import record_answers


def visit(**query):
    return open_page("trends", **query)


def runs(app):
    return table(app, "Status")


def drawn(store, mark, measure=SCORE):
    """The rows of the chart's one layer with this kind of mark."""
    chart = trend_chart(read_trend(store, "sums"), measure, read_changes(store, "sums"))
    layers = chart.layer[0].layer
    [rows] = [layer.data for layer in layers if layer.to_dict()["mark"]["type"] == mark]
    return rows


def test_without_a_ledger_the_page_names_the_commands_and_creates_nothing(tmp_path):
    assert "benchledger run" in visit().code[0].value
    assert not list(tmp_path.iterdir())


def test_a_ledger_of_trials_is_empty_too(store):
    record(store, 0, trial=True)
    assert visit().subheader[0].value == "No runs yet"


def test_a_project_file_that_breaks_while_serving_is_one_message():
    Path("benchledger.yaml").write_text("modles: {}")
    assert "Did you mean models?" in visit().text[0].value


def test_the_page_shows_scores_verdicts_and_changes_newest_first(store):
    promote(store, [record(store, 0)])
    gate(store, Project.find(), [record(store, 1, 5, id="openai/tiny").run])
    record(store, 2, 10, id="openai/tiny", status="stopped")
    app = visit()
    assert len(app.get("vega_lite_chart")) == 2
    assert list(runs(app)["Score"]) == [100, 12.5, 75]
    assert list(runs(app)["Gate"]) == ["", "regression (-62.5 points)", "baseline"]
    assert runs(app)["Status"][0] == "stopped (interrupted), 10 of 40 scored"
    changes = app.dataframe[1].value["What changed"]
    assert list(changes) == ["model (id: openai/small → openai/tiny)"]
    assert not app.info


def test_drift_is_marked_on_the_chart_and_listed(cli):
    rows = [
        {"model": "m", "date": f"2025-01-0{day}", "item_id": n, "score": (n + (day > 4)) % 2}
        for day in range(1, 8)
        for n in range(20)
    ]
    ids = [run["run"] for run in cli("import", write_rows("b.jsonl", rows), "--json").json]
    app = visit()
    listed = table(app, "Confirmed")
    assert (list(listed["Run"]), list(listed["Confirmed"])) == ([ids[4]], ["yes"])
    assert '"shape": "diamond"' in app.get("vega_lite_chart")[0].proto.spec


def test_a_line_joins_only_complete_runs_of_one_benchmark_version(store):
    for day, items in enumerate([40, 40, 50, 50]):
        record(store, day, benchmark=sums(items))
    record(store, 4, benchmark=sums(50), status="running")
    assert list(drawn(store, "line").groupby("line")["Items"].agg(list)) == [[40, 40], [50, 50]]
    assert "not comparable" in visit().info[0].value


def test_a_linked_line_crosses_a_harder_version_without_a_drop(store):
    record(store, 0), record(store, 1, benchmark=sums(60))
    assert list(runs(visit())["Score"]) == [50, 75]
    app = visit(measure="linked")
    assert list(runs(app)["Score"]) == [75, 75]
    assert not app.info
    assert drawn(store, "line", LINKED)["line"].nunique() == 1


def test_a_lasting_step_is_listed_with_what_changed_then(store):
    before = [record(store, day) for day in range(4)]
    after = [record(store, day, 10, id="openai/tiny") for day in range(4, 8)]
    [step] = table(visit(), "Run before").to_dict("records")
    assert (step["Run before"], step["Run"]) == (before[-1].run, after[0].run)
    assert step["Change (points)"] == -50
    assert "openai/tiny" in step["What changed then"]


def test_a_category_and_every_other_measure_can_be_followed(cli, server):
    rows = [row | {"category": "ab"[n % 2]} for n, row in enumerate(chat.sums(4))]
    server.script = lambda _: f"ANSWER: {rows[0]['target']}"
    ask(cli, server, "good", "--price", "1000,1000", rows=rows)
    assert [runs(visit(category=name))["Score"][0] for name in "ab"] == [50, 0]
    [run] = cli("runs", "--json").json
    for measure, column, key in (
        ("cost", "Cost of the run", "cost_usd"),
        ("latency", "Median latency", "latency_s"),
        ("errors", "Errors", "errors"),
        ("truncated", "Truncated answers", "truncated"),
    ):
        assert runs(visit(measure=measure))[column][0] == run[key]


def test_runs_without_any_score_are_listed_but_not_drawn(store):
    record(store, 0, 0, status="running")
    app = visit()
    assert not app.get("vega_lite_chart")
    assert list(runs(app)["Status"]) == ["running, 0 of 40 scored"]


def test_the_selection_comes_from_the_url_and_goes_back_to_it(store):
    record(store, 0, benchmark=sums(name="adding"))
    for name in ("a", "b", "c"):
        record(store, 0, name=name)
    app = visit(benchmark="sums", model=["a", "c"])
    assert set(runs(app)["Model"]) == {"a", "c"}
    app.multiselect[0].select("b").run()
    assert app.query_params["model"] == ["a", "c", "b"]
    app.selectbox[0].select("adding").run()
    assert set(app.query_params) == {"benchmark", "measure"}
    assert list(runs(app)["Model"]) == ["prod"]


def test_a_link_to_an_unknown_benchmark_says_so(store):
    record(store, 0)
    assert visit(benchmark="gone").text[0].value.endswith("not here: gone")


def test_among_many_models_those_with_a_history_keep_a_colour(store):
    for day, name in enumerate(["prod", *"abcdefg", "prod"]):
        record(store, day, name=name)
    assert set(drawn(store, "point")["series"]) == {"prod", "Other models "}


@pytest.mark.realdata
@pytest.mark.parametrize(("name", "models"), [(None, 134), ("one-name", 1)])
def test_a_whole_leaderboard_fits(real_data, name, models):
    with benchledger.open() as ledger:
        ledger.import_results(real_data / "results" / "swebench_verified.csv.gz", name=name)
    table = runs(visit())
    assert (len(table), table["Model"].nunique()) == (134, models)


def test_change_points_are_those_of_the_chosen_series(store):
    for day in range(8):
        timing = {"latency_s": 1 if day < 4 else 3}
        record_answers(store, day, lambda _, timing=timing: timing)
    assert not any("Run before" in each.value for each in visit().dataframe)
    app = visit(measure="latency")
    assert list(table(app, "Run before")["Change"]) == ["+2 s"]
    assert runs(app)["95% interval"][0] == "3.000 to 3.000 s"
    assert app.selectbox(key="measure").options.count("Median latency") == 1
