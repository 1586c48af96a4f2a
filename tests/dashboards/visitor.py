"""A browser's tab on the dashboard of the test's own project."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect

from benchledger.domain.markup import page_url
from tests.support.browser import free_port

WIDTHS = (390, 820, 1280)
_LAYOUT_FAULTS = Path(__file__).with_name("layout_faults.js").read_text()


class Visitor:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.main = page.get_by_test_id("stMain")

    def open(self, name, **parameters):
        """Open a page by its link, and return its main part once that is drawn."""
        self.page.goto(page_url(self.url, name, **parameters))
        return self.drawn()

    def drawn(self):
        expect(self.main.get_by_role("heading").first).to_be_visible()
        expect(self.page.locator("[data-test-script-state=notRunning]")).to_be_attached()
        expect(self.page.get_by_test_id("stSkeleton")).to_have_count(0)
        expect(self.page.get_by_test_id("stException")).to_have_count(0)
        return self.main

    def resize(self, width, height=1100):
        self.page.set_viewport_size({"width": width, "height": height})

    def choose(self, label, option):
        """Choose in a select box. Its list closes on a scroll, which is reported a frame late."""
        box = self.main.get_by_role("combobox", name=label, exact=True)
        box.scroll_into_view_if_needed()
        self.page.evaluate("new Promise(go => requestAnimationFrame(() => setTimeout(go)))")
        box.click()
        self.page.get_by_role("option", name=option).click()

    def click_row(self, table, row, top_row=0):
        """Click in a table, which is a canvas whose heading and rows are 35 pixels high.

        It may miss a click that comes at once after a scroll, and is then clicked again.
        """
        table.scroll_into_view_if_needed()
        cell = table.get_by_test_id(f"glide-cell-0-{row}")
        place = {"x": 30, "y": 52 + 35 * (row - top_row)}
        taken = "([cell, url]) => cell.ariaSelected === 'true' || location.href !== url"
        before = [cell.element_handle(), self.page.url]
        for _ in range(10):
            table.hover(position=place)
            self.page.wait_for_timeout(200)
            if self.page.evaluate(taken, before):
                return
            table.click(position=place, delay=100)
            with suppress(PlaywrightTimeout):
                self.page.wait_for_function(taken, arg=before, timeout=3000)
                return
        pytest.fail(f"Row {row} took no click.")

    def layout_faults(self):
        """Describe each cut figure, narrow plot and part that sticks out at the side."""
        return self.page.evaluate(_LAYOUT_FAULTS)

    def charts_drawn(self):
        self.drawn()
        for chart in self.main.get_by_test_id("stVegaLiteChart").filter(visible=True).all():
            expect(chart.locator("svg.marks")).to_be_attached()

    def expect_readable(self):
        """Check the layout at each width. Charts take a moment to follow a change of it."""
        self.charts_drawn()
        for width in WIDTHS:
            self.resize(width)
            with suppress(PlaywrightTimeout):
                self.page.wait_for_function(f"!({_LAYOUT_FAULTS})().length", timeout=30_000)
            assert self.layout_faults() == [], f"{self.page.url} at {width} px"


@contextmanager
def serving(folder, port):
    """Run `server.py`, which may record labels, and yield a function that gives it an order."""
    script = Path(__file__).with_name("server.py")
    command = [sys.executable, "-P", script, "127.0.0.1", str(port), "127.0.0.1", "write"]
    env = {name: value for name, value in os.environ.items() if name != "BENCHLEDGER_LEDGER"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, env=env, stdin=pipe, stdout=pipe, text=True) as ours:

        def order(*words):
            print(*words, file=ours.stdin, flush=True)
            assert "done\n" in iter(ours.stdout.readline, "")

        while not _is_listening(port):
            assert ours.poll() is None
            time.sleep(0.1)
        yield order


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def shared_dashboard(tmp_path_factory):
    """A server with no login, and its URL."""
    port = free_port()
    with serving(tmp_path_factory.mktemp("dashboard"), port) as order:
        yield order, f"http://127.0.0.1:{port}"


@pytest.fixture
def visitor(shared_dashboard, page, tmp_path):
    order, url = shared_dashboard
    order("move", tmp_path)
    return Visitor(page, url)
