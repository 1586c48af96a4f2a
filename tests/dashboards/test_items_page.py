import csv
from collections import Counter

from playwright.sync_api import expect

from tests.dashboards.answered import HOSTILE, ask, figures, markdown
from tests.dashboards.ledgers import record
from tests.dashboards.pages import open_page
from tests.dashboards.series import record_series
from tests.support import traffic


def grid(app):
    return "".join(each.proto.body for each in app.get("html") if "item-grid" in each.proto.body)


def test_a_step_is_a_block_whose_cells_open_their_answers_and_the_download_is_whole(visitor, store):
    pictures = {f"lost-{n}": "." * 28 + "xxxx" for n in range(45)} | {
        HOSTILE: ".x" * 16,
        "=steady": "." * 32,
        "slow": "." * 31 + "!",
    }
    runs = record_series(store, pictures, days=[*range(10), *range(12, 34)])
    main = visitor.open("items")
    expect(main.get_by_role("heading", level=3)).to_have_text(
        ["Broke on Mar 31: 45 items", "Only errors: 1 item", "Flaky: 1 item"]
    )
    expect(main).to_contain_text("1 steady item of 48 left out: 1 always right in these runs.")
    expect(main).to_contain_text("has no score for 1 item")
    expect(main.get_by_text("2 missed").first).to_be_visible()
    expect(main.locator(".name").last).to_contain_text(HOSTILE)
    assert not main.locator(".item-grid :is(img, b)").count()
    signs = main.locator(".legend .cell:not(.gap, .reused, .revised)").evaluate_all(
        "cells => cells.map(cell => getComputedStyle(cell, '::before').content)"
    )
    assert len(set(signs) - {"none"}) == len(signs) == 7

    with visitor.page.expect_download() as download:
        main.get_by_role("button", name="Download").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert len(rows) == 48 * 32
    assert Counter(row["Item"] for row in rows)["'=steady"] == 32
    last = {row["Item"]: row for row in rows}
    assert (last["lost-44"]["Pattern"], last["lost-44"]["Since run"]) == ("broken", runs[28].run)
    assert (last["slow"]["Outcome"], last["slow"]["Score"]) == ("error", "")

    main.get_by_text("and 5 more").click()  # A search by role would name each of 1,200 links.
    expect(main.locator(".name")).to_have_count(45)
    main.get_by_title("Mar 31: wrong").last.click()
    expect(main.get_by_text("Answer to lost-44 on day 30").first).to_be_visible()
    expect(main.get_by_text("Item lost-44", exact=True)).to_be_in_viewport()


def test_earlier_runs_and_every_row_of_a_large_group_can_be_reached(store):
    runs = record_series(store, {"old": "." * 8 + "x" * 38, "never": "x" * 46})
    app = open_page("items")
    assert figures(app)["Broken"] == "1"
    assert f'run={runs[29].run}">2025-03-09</a> old' in grid(app)
    assert "1 always wrong" in markdown(app)
    assert "Broke on Mar 09" in grid(app.selectbox("run").set_value(runs[30].run).run())

    record_series(store, {f"q{n}": ".x" for n in range(130)}, benchmark="many")
    app = open_page("items", benchmark="many")
    assert "and 90 more" in grid(app)
    app.selectbox("state").select_index(1).run().selectbox("page").set_value("2").run()
    assert grid(app).count('class="name"') == 10


def test_a_change_of_model_is_named_beside_the_step(store):
    record(store, 0, 40)
    record(store, 1, 10, id="openai/other")
    app = open_page("items")
    assert figures(app)["Broken"] == "30"
    assert "The model changed." in grid(app)


def test_without_two_scores_no_count_of_zero_is_shown(store):
    assert "No runs yet" in markdown(open_page("items"))
    record_series(store, {"a": ".!", "b": "x!"})
    app = open_page("items")
    assert "none can be seen to change" in markdown(app)
    assert figures(app) == {}
    assert "Only errors: 2 items" in grid(app)


def test_runs_without_a_scorer_are_not_drawn_as_right(cli, server):
    ask(cli, server, "right", "--scorer", "none")
    app = open_page("items")
    assert "have no scores" in markdown(app)
    assert not grid(app)


def test_samples_of_traffic_have_no_grid(store):
    for day in (0, 1):
        traffic.record_day(store, day, traffic.rows(18, 20))
    app = open_page("items")
    assert "samples of traffic" in markdown(app)
    assert not grid(app)
