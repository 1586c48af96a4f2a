"""Times the dashboard's pages on a million results, from a click until Chromium has drawn them.

Each page is visited once on a new server, so none of its queries is cached. CPU time and memory
are the server's, and the memory is what it holds once the page is drawn.
"""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psutil
from playwright.sync_api import Page, sync_playwright

from perf import ledgers
from perf.measuring import BENCHLEDGER, Measured, Row, check, command_line, report, typical

TARGET_S = 2
# What shows that a page has done its work, and not stopped at an empty state.
_CHART, _TABLE = "[data-testid=stVegaLiteChart] .marks", "[data-testid=stDataFrame] canvas"
PROOFS = {
    "overview": ".standings summary, .standings li",
    "trends": _CHART,
    "items": ".item-grid a.cell",
    "compare": "[data-testid=stCode]",
    "run": _TABLE,
    "benchmark": _TABLE,
    "leaderboard": _CHART,
    "label": "[data-testid=stTextInput]",
}
_GRADING, _GRADE = "label, grading an answer", ".st-key-grades button"
_READY = """([title, proof]) => document.querySelector("h2")?.textContent == title
    && document.querySelector(proof)
    && document.querySelector("[data-test-script-state=notRunning]")
    && !document.querySelector("[data-testid=stSkeleton], [data-stale=true]")"""


@contextmanager
def serving(ledger: Path) -> Iterator[tuple[str, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [BENCHLEDGER, "dashboard", "--allow-writes", f"--port={port}"]
    with TemporaryDirectory() as folder:
        variables = os.environ | {"BENCHLEDGER_LEDGER": str(ledger), "HOME": folder}
        options = {"cwd": folder, "env": variables, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, **options) as process:
            try:
                check(bool(process.stdout.readline()), "The dashboard did not start.")
                yield f"http://127.0.0.1:{port}", psutil.Process(process.pid).children()[0]
            finally:
                process.terminate()


def _wait(tab: Page, name: str, proof: str) -> None:
    tab.wait_for_function(_READY, arg=[name.title(), proof], polling=25, timeout=120_000)
    check(not tab.get_by_test_id("stException").count(), f"The {name} page failed.")


def _timed(server: psutil.Process, click: Callable[[], None], wait: Callable[[], None]) -> Measured:
    started, used = time.perf_counter(), sum(server.cpu_times()[:2])
    click()
    wait()
    seconds, cpu = time.perf_counter() - started, sum(server.cpu_times()[:2]) - used
    return Measured(seconds, cpu, server.memory_info().rss / 1e6, "")


def _tour(tab: Page, ledger: Path, names: Sequence[str]) -> Iterator[tuple[str, Measured]]:
    with serving(ledger) as (url, server):
        tab.context.clear_cookies()  # They hold the last labeller's name.
        # The browser loads Streamlit on the page that reads least.
        start = "overview" if names[0] == "label" else "label"
        tab.goto(f"{url}/{start}".removesuffix("overview"))
        _wait(tab, start, PROOFS[start])
        for name in names:
            link = tab.get_by_test_id("stTopNavLink").filter(has_text=name)
            yield name, _timed(server, link.click, partial(_wait, tab, name, PROOFS[name]))
            if name == "label":
                tab.get_by_label("Your name").fill(uuid4().hex)  # A new person has graded none.
                tab.keyboard.press("Enter")
                _wait(tab, name, _GRADE)
                saved = tab.get_by_text("You have graded 1 answer").wait_for
                yield _GRADING, _timed(server, tab.locator(_GRADE).first.click, saved)


def main() -> None:
    parser = command_line(__doc__, list(PROOFS))
    parser.add_argument("--nights", type=int, default=100, help="each has 10,000 results")
    given = parser.parse_args()
    chromium = shutil.which("chromium")
    check(chromium is not None, "Put chromium on the PATH.")
    ledger = ledgers.cached("live", given.scratch, given.nights)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        tab = browser.new_page(viewport={"width": 1400, "height": 900})
        tours = [dict(_tour(tab, ledger, given.only)) for _ in range(given.times)]
    rows = []
    for name in tours[0]:
        measured = typical(tour[name] for tour in tours)
        work, seconds = name.capitalize(), measured.seconds
        rows.append(
            Row(work, measured, f"under {TARGET_S} s", f"{seconds:.2f} s", seconds < TARGET_S)
        )
    report(rows)


if __name__ == "__main__":
    main()
