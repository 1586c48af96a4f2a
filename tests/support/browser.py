"""A real browser, and servers for it to visit.

One Chromium serves all of a worker's tests, and so keeps Streamlit's scripts compiled. Playwright
connects anew for each test, because its event loop would be in other tests' way.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest

_FLAGS = """
--headless --no-sandbox --no-first-run --no-startup-window --remote-debugging-port=0
--hide-scrollbars --password-store=basic --disable-dev-shm-usage --disable-gpu --disable-extensions
--disable-background-networking --disable-component-update --disable-sync --disable-breakpad
--disable-component-extensions-with-background-pages --disable-field-trial-config
--disable-background-timer-throttling --disable-backgrounding-occluded-windows
--disable-renderer-backgrounding --disable-back-forward-cache --disable-ipc-flooding-protection
--disable-features=MediaRouter,OptimizationHints,PaintHolding,Translate
--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4
"""


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """The address of the Chromium on PATH. CI must have one, so that no test goes unrun."""
    program = shutil.which("chromium")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH")
    command = [program, *_FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('chromium')}"]
    log = tmp_path_factory.mktemp("log") / "chromium"
    with log.open("w") as out, subprocess.Popen(command, stderr=out, process_group=0) as process:
        try:
            while not (address := re.search(r"ws://\S+(?=\n)", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            yield address[0]
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def page(chromium):
    """A new tab. Only the cache of files is left from earlier tests."""
    from playwright.sync_api import Error, expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        [context] = playwright.chromium.connect_over_cdp(chromium).contexts
        context.set_default_timeout(60_000)
        context.clear_cookies()
        tab = context.new_page()
        tab.set_viewport_size({"width": 1400, "height": 1100})
        yield tab
        for each in context.pages:
            with suppress(Error):  # A blank tab has no storage.
                each.evaluate("localStorage.clear()")
            each.close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command):
    """The process of a command that serves, and the URL that it prints."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())
            assert url, process.stderr.read()
            yield process, url[0]
        finally:
            process.terminate()
