import re
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from benchledger.config.project import Project
from tests.dashboards.ledgers import record, sums
from tests.dashboards.releases import MARKUP as ANSWER
from tests.dashboards.releases import release
from tests.support.browser import free_port, running

pytestmark = pytest.mark.slow

MARKUP = "![x](/loaded.png) <img src=/loaded.png> **bold** '\"]}"


def command():
    return [sys.executable, "-P", "-m", "benchledger", "dashboard", "--port", str(free_port())]


def handshake(url, **headers):
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        headers |= upgrade | {"Sec-WebSocket-Key": "A" * 22 + "=="}
        connection.request("GET", "/_stcore/stream", headers=headers)
        return connection.getresponse().status


def test_a_visitor_sees_new_runs_arrive_and_names_stay_text(page, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHLEDGER_LEDGER", f"sqlite:///{tmp_path}/team.db")
    requests = []
    page.on("request", lambda request: requests.append(request.url.removeprefix("blob:")))
    with running(command()) as (process, url):
        page.goto(f"{url}/trends")
        expect(page.get_by_text("No runs yet")).to_be_visible()
        assert not (tmp_path / "team.db").exists()

        with Project.find().open() as store:
            record(store, 0, 30, name=MARKUP, benchmark=sums(name=MARKUP))
            last = record(store, 1, 5, name=MARKUP, benchmark=sums(name=MARKUP), id=MARKUP)
        targets = page.locator(".mark-symbol.role-mark [aria-roledescription=circle]")
        expect(targets).to_have_count(2)
        targets.last.hover()
        tooltip = page.locator("#vg-tooltip-element")
        expect(tooltip).to_contain_text("12.5%")
        expect(tooltip).to_contain_text(f"openai/small → {MARKUP}")

        page.get_by_test_id("stMultiSelect").get_by_role("combobox").click()
        page.get_by_role("option", name=MARKUP).click()
        page.wait_for_url("**model=*")
        assert parse_qs(urlsplit(page.url).query) == {
            "benchmark": [MARKUP],
            "model": [MARKUP],
            "measure": ["score"],
        }
        page.reload()
        expect(page.get_by_test_id("stMultiSelect")).to_contain_text(MARKUP)
        expect(page.get_by_text("Deploy")).to_have_count(0)
        targets.last.click()
        page.wait_for_url(f"**/run?*run={last.run}*")

        [server] = psutil.Process(process.pid).children(recursive=True)
        assert "team.db" not in " ".join(server.cmdline())
    assert process.returncode == 0
    assert not server.is_running()
    assert all(each.startswith(url) for each in requests)
    assert f"{url}/loaded.png" not in requests


def test_one_click_on_a_red_row_shows_a_lost_items_two_answers_as_text(visitor, cli):
    page, url = visitor.page, visitor.url
    release(cli)
    cli("promote", "sums:prod")
    report = release(cli, "--gate", broken=10)
    assert report.code == 1
    requests = []
    page.on("request", lambda request: requests.append(request.url.removeprefix("blob:")))
    page.on("websocket", lambda socket: requests.append(socket.url.replace("ws:", "http:")))
    page.goto(url)
    row = page.locator(".standings li")
    expect(row).to_contain_text("✕ Regression")
    row.get_by_role("link", name="sums:prod").click()
    answers = page.get_by_test_id("stCode")
    expect(answers.filter(has_text="It makes 100").first).to_be_visible()
    expect(answers.filter(has_text=ANSWER).first).to_be_visible()
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()
    assert not page.locator("img[src*=loaded], a[href*=followed], b:text('bold')").count()

    link = urlsplit(re.search(r"Dashboard: (\S+)", report.out)[1])
    assert page.url.startswith(f"{url}{link.path}?{link.query}")
    assert {urlsplit(each).netloc for each in requests} == {urlsplit(url).netloc}
    assert not [each for each in requests if "loaded" in each or "followed" in each]


def test_only_the_dashboards_own_page_may_connect_and_the_users_modules_stay_out():
    Path("streamlit.py").write_text("raise SystemExit(1)")
    with running(command()) as (_, url):
        assert handshake(url, Origin=url) == 101
        assert handshake(url, Origin="http://localhost:1") == 403
        assert handshake(url, Host="other.test") == 403


def test_in_a_container_it_still_answers_only_to_its_own_names():
    with running([*command(), "--host=0.0.0.0", "--in-container"]) as (process, url):
        assert (handshake(url), handshake(url, Host="other.test")) == (101, 403)
        process.terminate()
        assert "no login" not in process.stderr.read()


@pytest.mark.parametrize(
    ("file", "message"),
    [("benchledger.yaml", "unknown key modles"), ("ledger.db", "is not a ledger")],
)
def test_a_bad_project_file_or_ledger_is_one_message_and_no_server(file, message, monkeypatch):
    monkeypatch.setenv("BENCHLEDGER_LEDGER", "ledger.db")
    Path(file).write_text("modles: {}\n")
    done = subprocess.run(command(), capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert message in line
