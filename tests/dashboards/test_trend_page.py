import csv
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import benchledger
from benchledger.config.project import Project
from benchledger.dashboards.trend_rows import change_labels, chart_rows, point_rows
from benchledger.gating.baselines import promote
from benchledger.gating.gate import gate
from tests.dashboards.answered import HOSTILE, ask, markdown, table, texts
from tests.dashboards.ledgers import record, sums
from tests.dashboards.pages import open_page
from tests.support import server as chat
from tests.support.cli import write_rows
from tests.support.recorded_answers import record_answers, whole_run
from tests.support.trends import halves, night, record_bisection, record_night, report

_OVERLAPPING_TAGS = """() => {
    const tags = [...document.querySelectorAll(".mark-text text[font-weight=bold]")];
    const boxes = tags.map((tag) => tag.getBoundingClientRect());
    return boxes.some((a, n) => boxes.slice(n + 1).some((b) =>
        a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom));
}"""


def visit(**query):
    return open_page("trends", **query)


def runs(app):
    return table(app, "Status")


def html(app, part):
    """The page's HTML that holds `part`."""
    return "".join(each.proto.body for each in app.get("html") if part in each.proto.body)


def cards(app, kind):
    return html(app, f'data-list="{kind}"')


def drawn(store, measure=None):
    found = report(store, measure)
    return chart_rows(found, point_rows(found), 0.02)


def downloaded(visitor, n):
    with visitor.page.expect_download() as download:
        visitor.main.get_by_role("button", name="Download CSV").nth(n).click()
    return list(csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines()))


def month(store):
    """Odd items break on day 8, when items are added. Other nights go wrong in other ways."""
    names, made = ("even", HOSTILE + "\\"), []
    for day in range(20):
        items, prompt = 80 if day < 8 else 100, "Add: {{ input }}" if day >= 18 else None
        right = 20 if day == 3 else 64
        made.append(
            night(
                store,
                day,
                lambda n, day=day, right=right: n < (24 if n % 2 and day >= 8 else right),
                halves(items, names=names, prompt=prompt),
                each=lambda _: {"cost_usd": 0.00002},
                git_commit="abcdef"[day >= 8] * 40,
                repeats=3 if day == 13 else 1,
                origin=made[-1].run if day == 15 else None,
                summary={"errors": 30, "scored": 70} if day in (11, 12) else None,
            )
        )
    record_bisection(store, made[7], made[8], f"Commit {HOSTILE} caused the drop.", "b" * 40)
    record_night(store, "keyless", "OPENAI_API_KEY is not set.")
    return made, names[1]


def test_a_visitor_reads_why_the_score_fell_on_any_screen(visitor, store):
    made, _ = month(store)
    main = visitor.open("trends", benchmark="sums")
    step = main.locator("[data-list=change-points] article")
    expect(step).to_contain_text("benchmark version (20 items added); git commit (aaaaaaaa → bbb")
    expect(step).to_contain_text("model -25.0, benchmark -11.0 points (80 shared items)")
    expect(step).to_contain_text(f"Culprit: Commit {HOSTILE} caused the drop.")
    expect(main.get_by_test_id("stAlert")).to_contain_text("bridges 1 of the 2 changes")
    expect(main.get_by_test_id("stAlert")).to_contain_text("no bridge where the benchmark's prompt")
    expect(main.locator("[data-list=missed-nights]")).to_contain_text("OPENAI_API_KEY is not set.")
    chart, legend = main.get_by_test_id("stVegaLiteChart"), main.locator(".trend-legend")
    for tag in ("Outlier", "30 errors", "-25.0"):
        expect(chart).to_contain_text(tag)
    for name in ("prod", "New benchmark version", "Change point", "Outlier", "Nothing measured"):
        image = legend.locator("span", has_text=name).locator("img")
        expect(image).to_be_visible()
        assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0

    *measured, missed = (
        each.bounding_box()["y"] for each in chart.locator("[aria-roledescription=circle]").all()
    )
    assert missed > max(measured) + 30

    visitor.expect_readable()
    visitor.resize(390)
    plot = "document.querySelector('.role-frame > g > .background').getBoundingClientRect().width"
    visitor.page.wait_for_function(f"{plot} > 280 && {plot} < 390")
    assert step.evaluate("card => card.scrollWidth <= card.clientWidth")
    visitor.page.wait_for_function(f"!({_OVERLAPPING_TAGS})()")
    expect(step.get_by_role("link", name="See which items")).to_have_attribute(
        "href", "./items?benchmark=sums&model=prod"
    )
    step.get_by_role("link", name="Compare").click()
    visitor.page.wait_for_url(f"**/compare?baseline={made[7].run}&candidate={made[8].run}*")


def test_a_visitors_choice_moves_the_heading_the_steps_and_the_download(visitor, store):
    _, odd = month(store)
    main = visitor.open("trends", benchmark="sums", category=odd)
    [step] = report(store, category=odd).changes.change_points
    expect(main.locator(".trend-title")).to_have_text(f"Raw score in {odd}")
    expect(main.locator("[data-list=change-points] b").first).to_have_text("-50.0 points")
    expect(main.get_by_test_id("stVegaLiteChart")).to_contain_text("-50.0")
    [listed], latest = downloaded(visitor, 0), downloaded(visitor, -2)[0]
    assert (listed["Run"], float(listed["Change (points)"])) == (step.run, 100 * step.delta)
    assert (float(latest[f"Raw score in {odd}"]), latest["Items"]) == (24, "50")

    visitor.choose("Measure", "Cost per answer")
    expect(main.locator(".trend-title")).to_have_text("Cost per answer")
    visitor.drawn()
    expect(main.locator("[data-list=change-points]")).to_have_count(0)
    expect(main.get_by_test_id("stAlert")).not_to_contain_text(re.compile("linked|total"))
    costs = [row["Cost per answer"] for row in downloaded(visitor, -2)][::-1]
    assert (costs[15], float(costs[13]), float(costs[0])) == ("", pytest.approx(2e-5), 2e-5)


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
    assert list(runs(app)["Score"]) == [100, 12.5, 75]
    assert list(runs(app)["Gate"]) == ["", "regression (-62.5 points)", "baseline"]
    assert runs(app)["Status"][0] == "stopped (interrupted), 10 of 40 scored"
    assert "Model: id: openai/small → openai/tiny." in cards(app, "version-changes")
    assert not app.info


def test_a_verdict_that_no_longer_stands_is_no_tick(store):
    promote(store, [record(store, 0)])
    for day in (1, 2):
        gate(store, Project.find(), [record(store, day).run])
    assert list(drawn(store)["verdict"]) == ["Baseline", "Pass", "Pass"]
    promote(store, [record(store, 3, 40)])
    assert list(drawn(store)["verdict"]) == ["", "Pass", "Old verdict", "Baseline"]
    assert runs(visit())["Gate"][1] == "old verdict: pass"


def test_drift_is_marked_on_the_chart_and_listed(cli):
    rows = [
        {"model": "m", "date": f"2025-01-0{day}", "item_id": n, "score": (n + (day > 4)) % 2}
        for day in range(1, 8)
        for n in range(20)
    ]
    ids = [run["run"] for run in cli("import", write_rows("b.jsonl", rows), "--json").json]
    app = visit()
    assert f"baseline={ids[3]}&amp;candidate={ids[4]}" in cards(app, "drift")
    assert "20 of 20 items disagree" in cards(app, "drift")
    assert "datum.drift == 'confirmed'" in app.get("vega_lite_chart")[0].proto.spec
    assert ">Drift<" in html(app, "trend-legend")


def test_a_line_joins_only_complete_runs_of_one_benchmark_version(store):
    for day, items in enumerate([40, 40, 50, 50]):
        record(store, day, benchmark=sums(items))
    record(store, 4, benchmark=sums(50), status="running")
    assert list(drawn(store).query("doubt == ''").groupby("stretch").size()) == [2, 2]
    assert runs(visit())["Status"][0] == "died, 30 of 50 scored"
    assert "not comparable" in visit().info[0].value


def test_a_linked_line_crosses_a_harder_version_without_a_drop(store):
    record(store, 0), record(store, 1, benchmark=sums(60))
    assert list(runs(visit())["Score"]) == [50, 75]
    app = visit(measure="linked")
    assert list(runs(app)["Linked score"]) == [75, 75]
    assert not app.info
    assert drawn(store, "linked")["stretch"].nunique() == 1


def test_a_lasting_step_is_listed_with_what_changed_then(store):
    before = [record(store, day) for day in range(4)]
    after = [record(store, day, 10, id="openai/tiny") for day in range(4, 8)]
    step = cards(visit(), "change-points")
    assert f"baseline={before[-1].run}&amp;candidate={after[0].run}" in step
    assert "-50.0 points" in step
    assert "openai/tiny" in step


def test_a_night_that_was_not_measured_whole_is_no_ordinary_point(store):
    nothing = {"score": None, "interval": None, "scored": 0, "errors": 80, "categories": ()}
    for day, summary in enumerate([None, {"errors": 1}, {"errors": 2}, None, nothing, None]):
        night(store, day, summary=summary)
    rows = drawn(store)
    assert list(rows["doubt"]) == ["", "", "errors", "", "unmeasured", ""]
    assert list(rows.query("doubt == ''").groupby("stretch").size()) == [2, 1, 1]
    assert not drawn(store, "errors")["doubt"].any()
    assert runs(visit())["Status"][1] == "nothing scored"
    assert "Too many errors" in html(visit(), "trend-legend")
    Path("benchledger.yaml").write_text("gate: {max_error_rate: 0.1}")
    assert "Too many errors" not in html(visit(), "trend-legend")


def test_a_night_on_which_both_versions_change_names_both(store):
    record(store, 0), record(store, 1, benchmark=sums(50), id="openai/tiny")
    [label] = change_labels(drawn(store))
    assert (label["whole"], label["brief"]) == ("10 items added; tiny", "benchmark + model")
    assert "model +0.0, benchmark -15.0 points" in cards(visit(), "version-changes")


def test_a_metric_of_each_answer_or_of_the_whole_run_can_be_followed(store):
    for day in range(8):
        night(store, day, summary=whole_run("macro_f1", 0.8 if day < 4 else 0.5))
    app = visit(measure="macro_f1", category="odd")
    assert runs(app)["macro_f1 of the run"][0] == 50
    assert "-30.0 points" in cards(app, "change-points")
    assert "measure=macro_f1" in cards(app, "change-points")
    assert (app.selectbox[-1].value, app.selectbox[-1].disabled) == ("Only for whole runs", True)

    night(store, 8, each=lambda n: {"metrics": {HOSTILE: n % 2}})
    app = visit(measure=HOSTILE, category="odd")
    assert runs(app)[f"Mean {HOSTILE} in odd"][0] == 100
    assert "hostile" not in markdown(app) + app.get("vega_lite_chart")[0].proto.spec
    assert "<b>**hostile" not in html(app, "hostile")


def test_a_rise_is_no_improvement_in_a_metric_that_the_policy_caps(store):
    for day in range(8):
        night(store, day, summary=whole_run("rude", 0.1 if day < 4 else 0.5))
    assert '<article class="better">' in cards(visit(measure="rude"), "change-points")
    Path("benchledger.yaml").write_text("gate: {metrics: {rude: {max: 0.2}}}")
    assert '<article class="worse">' in cards(visit(measure="rude"), "change-points")


def test_a_link_to_an_unknown_category_says_so(store):
    record(store, 0)
    assert texts(visit(category="gone")).endswith("not here: gone")


def test_a_category_and_every_other_measure_can_be_followed(cli, server):
    rows = [row | {"category": "ab"[n % 2]} for n, row in enumerate(chat.sums(4))]
    server.script = lambda _: f"ANSWER: {rows[0]['target']}"
    ask(cli, server, "good", "--price", "1000,1000", rows=rows)
    assert [runs(visit(category=c))[f"Raw score in {c}"][0] for c in "ab"] == [50, 0]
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
    assert list(runs(app)["Status"]) == ["died, 0 of 40 scored"]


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
    assert set(drawn(store)["series"]) == {"prod", "Other models "}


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
    assert not cards(visit(), "change-points")
    app = visit(measure="latency")
    assert "<b>+2 s</b>" in cards(app, "change-points")
    assert runs(app)["95% interval"][0] == "3.000 to 3.000 s"
    assert app.selectbox(key="measure").options.count("Median latency") == 1
