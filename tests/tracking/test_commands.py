import re
import signal
import socket
import sys
from pathlib import Path

import psutil
from playwright.sync_api import expect

from tests.support.browser import free_port, running
from tests.support.cli import finish, start


def test_sync_prints_its_json_and_no_library_noise(run):
    run("acc50")
    outcome = finish(start("mlflow", "sync", "--json"))
    assert (outcome.code, outcome.err) == (0, "")
    assert outcome.json["runs"] == 1
    assert outcome.json["location"] == str(Path(".benchledger/mlflow").absolute())


def test_without_a_ledger_nothing_is_created(cli):
    outcome = cli("mlflow", "sync")
    assert outcome.code == 2
    assert "There is no ledger" in outcome.err
    assert not list(Path().iterdir())


def test_a_taken_port_is_named(cli, ledger):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        outcome = cli("mlflow", "ui", "--port", port)
    assert (outcome.code, outcome.out) == (2, "")
    assert f"Port {port} is in use" in outcome.err


def test_the_ui_shows_the_runs_takes_syncs_and_stops_cleanly(run, cli, page, monkeypatch):
    run("acc50")
    port = free_port()
    command = [sys.executable, "-m", "benchledger", "mlflow", "ui", "--port", str(port)]
    with running(command) as (process, url):
        family = psutil.Process(process.pid).children(recursive=True)
        sockets = [each for child in family for each in child.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        # MLflow's assistant would look for model servers on this machine.
        page.route("**/mlflow/assistant/**", lambda route: route.abort())
        page.goto(url)
        page.get_by_role("link", name="endpoint/acc50").click(timeout=90_000)
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("items.json").click()
        expect(page.get_by_text("sum-0000")).to_be_visible()

        run("acc90", "other")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        remote = cli("mlflow", "ui")
        assert remote.err == f"Mirrored 1 run to MLflow at http://127.0.0.1:{port}.\n"
        assert remote.out.count("\n") == 1
        assert cli("mlflow", "sync", "--json").json["runs"] == 0
        page.goto(re.search(r"http\S+", remote.out)[0])
        for model in ("endpoint/acc90", "endpoint/acc50"):
            expect(page.get_by_role("link", name=model)).to_be_visible()

        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 0
    assert not [child for child in family if child.is_running() and child.status() != "zombie"]
    assert {path.name for path in Path().iterdir()} == {".benchledger", "sums.jsonl", "other.jsonl"}
