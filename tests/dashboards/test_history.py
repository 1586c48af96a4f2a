"""Back, Forward and the place at which a link opens, in a real browser."""

import re
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from benchledger.domain.events import RunStarted
from benchledger.domain.runs import RunHeader
from tests.dashboards.pages import open_page
from tests.dashboards.series import record_series

PICTURES = {"kept": "....", "lost": "...x", "shaky": ".x.x"} | {f"q{n}": "...." for n in range(12)}


def two_benchmarks(store):
    """Return the runs of the second benchmark in the list, which is not the latest either."""
    runs = record_series(store, PICTURES, benchmark="sums")
    record_series(store, PICTURES, benchmark="adding", days=range(4, 8))
    return runs


def view(visitor, title, **parameters):
    """Wait until the page is drawn with these parameters among its own, and return its URL."""

    def matches(url):
        return parameters.items() <= dict(parse_qsl(urlsplit(url).query)).items()

    visitor.page.wait_for_url(matches)
    expect(visitor.main.get_by_role("heading", level=2)).to_have_text(title)
    visitor.drawn()
    return visitor.page.url


def test_one_press_of_back_undoes_one_step_of_any_kind(visitor, store):
    runs, page, main = two_benchmarks(store), visitor.page, visitor.main
    visitor.open("trends")
    entries = page.evaluate("history.length")
    assert entries == 2  # The tab's blank page is the first.
    trail = []

    def arrived(title, **parameters):
        trail.append((title, view(visitor, title, **parameters)))
        assert page.evaluate("history.length") == entries + len(trail) - 1, trail

    arrived("Trends", benchmark="adding", measure="score")
    visitor.choose("Benchmark", "sums")
    arrived("Trends", benchmark="sums", measure="score")
    main.locator(".mark-symbol.role-mark [aria-roledescription=circle]").last.click()
    arrived("Run", run=runs[-1].run)
    expect(main.get_by_text("Item lost", exact=True)).to_be_visible()
    assert "item" not in page.url  # A copy of this address opens at the verdict.
    visitor.click_row(main.get_by_test_id("stDataFrame").first, 1)
    arrived("Run", run=runs[-1].run, item="shaky")
    visitor.click_row(main.get_by_test_id("stDataFrame").last, 1)
    arrived("Run", run=runs[-2].run, item="shaky")
    main.get_by_role("link", name="Trend").click()
    arrived("Trends", benchmark="sums", model="prod", measure="score")
    page.get_by_test_id("stTopNavLink").filter(has_text="Items").click()
    arrived("Items", benchmark="sums", model="prod")
    main.get_by_title("Mar 04: wrong").first.click()
    arrived("Run", run=runs[-1].run, item="lost")

    steps = [(page.go_back, *each) for each in trail[-2::-1]]
    for press, title, url in steps + [(page.go_forward, *each) for each in trail[1:3]]:
        press()
        parameters = dict(parse_qsl(urlsplit(url).query))
        if title == "Run":
            item = parameters.get("item", "lost")
            expect(main.get_by_text(f"Item {item}", exact=True)).to_be_visible()
        else:
            box = main.get_by_role("combobox", name="Benchmark", exact=True)
            expect(box).to_have_value(parameters["benchmark"])
        assert view(visitor, title, **parameters) == url
    assert page.evaluate("history.length") == entries + len(trail) - 1


def test_a_clicked_row_is_forgotten_after_back_and_can_be_clicked_again(visitor, store):
    run, main = two_benchmarks(store)[-1].run, visitor.main
    visitor.open("run", run=run)
    for _ in range(2):
        visitor.click_row(main.get_by_test_id("stDataFrame").first, 1)
        view(visitor, "Run", item="shaky")
        visitor.page.go_back()
        expect(main.get_by_text("Item lost", exact=True)).to_be_visible()
    record_series(store, {"lost": "x"}, days=[9])
    expect(main.get_by_text("of 5 runs")).to_be_visible()
    expect(main.get_by_text("Item lost", exact=True)).to_be_visible()


def test_a_link_opens_at_its_item_once_and_a_phones_menu_keeps_the_benchmark(visitor, store):
    run, page, main = two_benchmarks(store)[-1].run, visitor.page, visitor.main
    visitor.resize(390, 700)
    visitor.open("run", run=run, item="kept")
    item, heading = main.get_by_text("Item kept", exact=True), main.get_by_role("heading").first
    expect(main.locator("svg.marks").last).to_be_attached()
    expect(item).to_be_in_viewport()
    main.evaluate("main => main.scrollTo(0, 0)")
    record_series(store, {"kept": "."}, days=[9])
    expect(main.get_by_text("of 5 runs")).to_be_visible()
    visitor.drawn()
    expect(heading).to_be_in_viewport()

    item.scroll_into_view_if_needed()
    page.get_by_test_id("stExpandSidebarButton").click()
    link = page.get_by_test_id("stSidebarNavLink").filter(has_text="Items")
    link.click()
    view(visitor, "Items", benchmark="sums")
    expect(link).not_to_be_in_viewport()
    expect(heading).to_be_in_viewport()
    page.go_back()
    expect(item).to_be_in_viewport()

    visitor.resize(820)
    page.get_by_role("button", name=re.compile(r"\d more")).click()
    page.get_by_role("menuitem", name="Leaderboard").click()
    view(visitor, "Leaderboard", benchmark="sums")
    page.go_back()
    view(visitor, "Run", run=run, item="kept")


def test_back_from_a_comparisons_item_returns_to_its_answers_and_then_its_verdict(visitor, store):
    runs, page = two_benchmarks(store), visitor.page
    visitor.resize(390, 700)
    main = visitor.open("compare", baseline=runs[0].run, candidate=runs[-1].run)
    assert "item" not in page.url
    jump = main.get_by_role("link", name="Go to the answers")
    jump.click()
    expect(main.get_by_role("heading", name="2 lost")).to_be_in_viewport()
    link = main.get_by_role("link", name="Whole prompt").last
    link.click()
    view(visitor, "Run", run=runs[-1].run, item="lost")
    page.go_back()
    view(visitor, "Compare", baseline=runs[0].run, candidate=runs[-1].run)
    expect(link).to_be_in_viewport()
    page.go_back()
    expect(jump).to_be_in_viewport()


def test_a_redraw_keeps_a_default_item_that_is_not_in_the_url():
    def script():
        import streamlit as st

        from benchledger.dashboards.navigation import choose

        choose("item", "Item", st.session_state.get("items", ["b"]), is_place=True)

    app = AppTest.from_function(script, default_timeout=120).run()
    app.session_state["items"] = ["a", "b"]
    assert (app.run().selectbox("item").value, app.query_params) == ("b", {})


def test_a_page_is_drawn_where_the_dashboards_own_scripts_are_blocked(visitor):
    visitor.page.route("**/benchledger.*.js", lambda route: route.abort())
    expect(visitor.open("overview").get_by_text("No runs yet")).to_be_visible()


def test_a_run_that_died_is_not_offered_as_running(store):
    [run] = record_series(store, {"a": "."})
    header = run.model_dump(include=set(RunHeader.model_fields)) | {"run": "deadbeef0000"}
    store.append(RunStarted(header=RunHeader(**header)))
    [died] = [title for title in open_page("run").selectbox("run").options if "deadbeef" in title]
    assert " · died · " in died


def test_a_page_of_runs_starts_at_the_benchmark_that_was_last_seen(store):
    runs = two_benchmarks(store)
    app = open_page("run")
    assert app.selectbox("run").value != runs[-1].run
    app.session_state["last benchmark"] = "sums"
    app.query_params.clear()
    assert app.run().selectbox("run").value == runs[-1].run
