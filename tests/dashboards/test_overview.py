"""The overview page in a browser. tests/queries/test_overview.py has the variations."""

import asyncio
import csv
import re
import subprocess
import sys
import threading
from pathlib import Path

from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from benchledger.config.project import Project
from benchledger.services.nightly.night import Night
from benchledger.services.nightly.plan import Selection
from tests.dashboards.ledgers import record
from tests.dashboards.pages import open_page
from tests.dashboards.releases import MARKUP
from tests.dashboards.visitor import WIDTHS
from tests.flows.support import a_night, configure, promoted_night, served
from tests.queries.overviews import again
from tests.support.server import Reply, add_up
from tests.support.waiting import wait_until

LONG = "meta-llama-Llama-3.3-70B-Instruct-Turbo-finetuned-for-customer-support"


def row(main, name):
    return main.locator(".standings li").filter(has_text=name)


def figure(main, label):
    return main.get_by_test_id("stMetric").filter(has_text=label).get_by_test_id("stMetricValue")


def test_the_page_leads_with_what_the_night_left_undone(server, visitor, monkeypatch):
    monkeypatch.setenv("VENDOR_KEY", "set")
    Path("mine.py").write_text("def score(answer, target):\n    return target in answer.split()\n")
    models = {"ours": "acc90", "vendor": served(server, "acc90", api_key_env="VENDOR_KEY")}
    own = {"dataset": "sums.jsonl", "scorer": "python:mine:score", "models": ["ours"]}
    benchmarks = {"sums": {"dataset": "sums.jsonl", "scorer": "numeric"}, "refunds": own}
    configure(server, models, benchmarks, items=10)
    promoted_night()
    a_night()
    main = visitor.open("overview")
    expect(main.locator(".notices [data-tone=good]")).to_contain_text("The last night passed")
    expect(main.locator("li[data-tone=good]")).to_have_count(3)

    monkeypatch.delenv("VENDOR_KEY")
    Path("lax.py").write_text("def score(answer, target):\n    return True\n")
    own["scorer"] = "python:lax:score"
    configure(server, models, benchmarks, items=10)
    with Night(Project.find(), Selection()) as night:
        for step in night.steps():
            if step.kind in ("run", "gate") or step.subject == "refunds":
                night.run_step(step)
    [failed] = night.summary().audits
    configure(server, models, benchmarks | {"new": own}, items=10)
    main = visitor.open("overview")
    night, audit = (main.locator(".notices section").nth(n) for n in (0, 1))
    expect(night).to_contain_text("The last night ended: bad input")
    expect(night).to_contain_text("It set out to run 3 pairs: 2 not run, 1 passed.")
    expect(night).to_contain_text("VENDOR_KEY")
    expect(row(main, "sums:vendor")).to_contain_text(re.compile("Not run.*VENDOR_KEY", re.S))
    expect(row(main, "refunds:ours")).to_contain_text(re.compile("Not run.*its audit", re.S))
    expect(row(main, "new:ours")).to_contain_text("Never run")
    expect(main.locator("[data-tone=good]")).to_have_count(1)
    expect(figure(main, "Failed audits")).to_have_text("1")
    expect(audit).to_contain_text(next(c.detail for c in failed.checks if c.status == "fail"))
    link = audit.get_by_role("link", name="See the audit")
    expect(link).to_have_attribute("href", re.compile(f"version={failed.benchmark_version[:8]}"))


def test_a_row_describes_one_run_on_a_phone_too(server, visitor, cli, store):
    models = {"prod": "acc90", LONG: served(server, "flaky", max_attempts=1), MARKUP: "acc90"}
    configure(server, models, items=60)
    cli("promote", record(store, 0, 36).run)
    assert cli("gate", record(store, 1, 36).run).code == 0
    worse = record(store, 2, 13)
    server.script = lambda body: (
        Reply("Overloaded", status=500)
        if int(re.search(r"What is (\d+)", str(body))[1]) % 3 == 0
        else add_up(body)
    )
    cli("run", "sums", "--model", LONG)

    main = visitor.open("overview")
    expect(row(main, "sums:prod")).to_contain_text("32.5%")
    expect(row(main, "sums:prod")).to_contain_text("Not gated")
    expect(row(main, "sums:prod")).not_to_contain_text("points")
    expect(main.locator("[data-tone=good], img[src*=loaded], a[href*=followed]")).to_have_count(0)
    expect(main.get_by_role("link", name="sums:prod")).to_have_attribute(
        "href", f"./run?run={worse.run}"
    )
    expect(row(main, MARKUP)).to_have_count(1)
    score = row(main, LONG).locator(".score")
    expect(score).to_contain_text(re.compile(r"100\.0%\s+20 errors in 60"))
    visitor.expect_readable()
    for width in reversed(WIDTHS):
        visitor.resize(width, 2000)
        expect(score.get_by_role("link")).to_be_in_viewport(ratio=1)
        expect(row(main, LONG).locator(".name a")).to_be_in_viewport(ratio=1)

    with visitor.page.expect_download() as download:
        main.get_by_role("button", name="Download CSV").click()
    with Path(download.value.path()).open(encoding="utf-8-sig") as file:
        first = next(csv.DictReader(file))
    assert (first["Model"], first["Verdict"], first["Errors"]) == (LONG, "Too many errors", "20")

    score.get_by_role("link").click()
    expect(main.get_by_text("Overloaded").locator("visible=true").first).to_be_visible()


def test_a_killed_night_and_its_run_are_seen_to_die(server, visitor, cli):
    configure(server, {"first": served(server, "acc90", concurrency=1)}, items=5)
    killed = threading.Event()

    async def hang_at_the_third(body):
        if len(server.requests) > 2:
            await asyncio.to_thread(killed.wait)
        return add_up(body)

    server.script = hang_at_the_third
    root = str(Path(__file__).parents[2])
    night = f"import sys; sys.path += [{root!r}]; from tests.flows.support import *; a_night()"
    process = subprocess.Popen([sys.executable, "-c", night])
    try:
        wait_until(lambda: len(server.requests) > 2)
        main = visitor.open("overview")
        expect(main.locator(".notices")).to_contain_text("The last night is still going")
        expect(row(main, "sums:first")).to_contain_text("Running")
    finally:
        process.kill()
        process.wait()
        killed.set()
    # No event follows, and the page notices all the same.
    expect(main.locator(".notices")).to_contain_text("The last night never finished")
    [run] = cli("runs", "--json").json
    expect(row(main, "sums:first")).to_contain_text("Died")
    expect(row(main, "sums:first")).to_contain_text(f"benchledger resume {run['run']}")
    assert (run["status"], run["stop_reason"]) == ("running", "died")
    assert "died" in cli("runs").out
    assert f"has died. To go on: benchledger resume {run['run']}" in cli("show", run["run"]).out
    assert "has died, so it cannot be a baseline" in cli("promote", run["run"]).err


def test_a_page_that_is_left_open_is_drawn_again_though_nothing_happens():
    def page(minutes):
        from datetime import UTC, datetime, timedelta

        import streamlit as st

        from benchledger.dashboards.overview import _redraw_when_old

        st.session_state["draws"] = draws = st.session_state.get("draws", 0) + 1
        _redraw_when_old(datetime.now(UTC) - timedelta(minutes=minutes * (draws == 1)))

    apps = [AppTest.from_function(page, args=(m,), default_timeout=120).run() for m in (0, 6)]
    assert [app.session_state["draws"] for app in apps] == [1, 2]


def test_an_empty_overview_names_the_commands_that_fill_it():
    assert "benchledger run" in open_page("overview").code[0].value


def test_a_project_whose_nights_have_stopped_is_warned(store):
    again(store, record(store, 0), "nightly", night="2025-03-01-abcdef")
    assert "7 of the last 7" in open_page("overview").warning[0].value
    Path("benchledger.yaml").write_text("nightly: {cron: at two}")
    app = open_page("overview")
    assert "Cannot read the schedule" in app.text[0].value
    assert {each.label: each.value for each in app.metric}["Not gated"] == "1"
