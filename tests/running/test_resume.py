import random
import shutil
import time
from pathlib import Path

import pytest

from benchledger.domain.errors import LedgerError
from benchledger.storage import leases, tables
from benchledger.storage.store import Store
from tests.support.cli import finish, start, write_rows
from tests.support.server import Reply, add_up, sums
from tests.support.waiting import wait_until


def stored(cli):
    return sum(run["scored"] for run in cli("runs", "--json").json)


@pytest.fixture
def hanging(server, cli):
    """A process whose run has stored ten answers, and waits for the eleventh."""
    write_rows("sums.jsonl", sums(30))
    server.script = lambda body: Reply(add_up(body), delay=600 * (len(server.requests) == 11))
    model = ["--model", "endpoint/acc70", "--api-base", server.url, "--as", "prod"]
    options = ["--system", "Add.", "--price", "1,1", "--concurrency", 1]
    with start("run", "sums.jsonl", *model, *options) as process:
        wait_until(lambda: len(server.requests) == 11 and stored(cli) == 10)
        yield process
        process.kill()


def test_a_live_run_is_refused_and_a_dead_one_is_taken_at_once(ledger, hanging, cli, server):
    refused = cli("resume", "sums:prod")
    assert (refused.code, len(server.requests)) == (2, 11)
    assert f"process {hanging.pid}" in refused.err
    hanging.kill()
    hanging.stderr.read()
    Path("sums.jsonl").unlink()
    found = wait_until(lambda: (o := cli("resume", "sums:prod", "--json")).code == 0 and o, 20).json
    assert (found["status"], found["scored"], len(server.requests)) == ("complete", 30, 31)
    assert server.requests[-1]["messages"][0]["content"] == "Add."
    assert found["cost_usd"] == pytest.approx(30 * 8e-6)


def test_kills_at_random_moments_lose_no_stored_answer(ledger, run, cli, server):
    whole = run("acc70", "--repeats", 3).json
    server.script = lambda body: Reply(add_up(body), delay=0.02)
    model = ["--model", "endpoint/acc70", "--api-base", server.url, "--as", "killed"]
    command = ["run", "sums.jsonl", *model, "--repeats", 3, "--concurrency", 4]
    chance = random.Random(3)
    for _ in range(3):
        moment = len(server.requests) + chance.randrange(10, 60)
        process = start(*command)
        wait_until(lambda moment=moment: len(server.requests) >= moment)
        process.kill()
        finish(process)
        assert cli("verify").code == 0
        command = ["resume", "sums:killed"]
    missing, asked = 600 - stored(cli), len(server.requests)
    found = cli("resume", "sums:killed", "--json").json
    assert len(server.requests) - asked == missing < 300
    assert (found["categories"], found["scored"]) == (whole["categories"], 300)


def test_an_answer_is_stored_while_the_next_call_blocks_the_loop(cli):
    write_rows("sums.jsonl", sums(2))
    Path("app.py").write_text(
        "import time\nasync def ask(q):\n    time.sleep(0 if '11' in q else 600)\n    return '13'\n"
    )
    with start("run", "sums.jsonl", "--model", "python:app:ask", "--concurrency", 1) as process:
        try:
            assert wait_until(lambda: stored(cli)) == 1
        finally:
            process.kill()


def test_only_failed_items_are_asked_again(run, cli, server):
    server.script = lambda b: Reply("no", status=400) if len(server.requests) <= 5 else add_up(b)
    assert run("m").json["errors"] == 5
    for _ in range(2):
        outcome = cli("resume", "sums:prod", "--json")
        assert (outcome.code, outcome.json["errors"], len(server.requests)) == (0, 0, 105)


@pytest.fixture
def stopped(cli):
    write_rows("sums.jsonl", sums(20))
    Path("app.py").write_text("def ask(q, system=None):\n    return '13'\n")
    Path("s.txt").write_text("Add.")
    Path("benchledger.yaml").write_text(
        "models: {prod: {id: 'python:app:ask', system: {file: s.txt}}}"
    )
    return cli("run", "sums.jsonl", "--model", "prod", "--budget-tokens", 400, "--json").json


@pytest.mark.parametrize(("file", "named"), [("app.py", "app.py"), ("s.txt", "system prompt")])
def test_a_changed_model_is_refused(cli, stopped, file, named):
    with Path(file).open("a") as edited:
        edited.write("x = 1\n")
    outcome = cli("resume", stopped["run"], "--budget-tokens", 9999)
    assert (outcome.code, stored(cli)) == (2, stopped["scored"])
    assert f"{named} changed" in outcome.err


def test_a_run_resumes_from_another_folder(cli, stopped, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("BENCHLEDGER_LEDGER", str(Path(".benchledger/ledger.db").absolute()))
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert cli("resume", stopped["run"], "--budget-tokens", 9999, "--json").json["scored"] == 20


def test_a_copied_project_resumes_with_its_own_files(cli, stopped, tmp_path_factory, monkeypatch):
    copy = shutil.copytree(Path.cwd(), tmp_path_factory.mktemp("copy") / "project")
    Path("s.txt").write_text("Changed in the original only.")
    monkeypatch.chdir(copy)
    assert cli("resume", stopped["run"], "--budget-tokens", 9999).code == 0


def test_a_claim_from_another_machine_holds_until_it_expires(ledger):
    elsewhere = '{"host": "other", "namespace": "", "pid": 1, "started": 0}'
    with Store(ledger) as store, store.writing() as writer:
        first = leases.acquire_lease(writer, "run 1")
        writer.connection.execute(tables.claims.update().values(holder=elsewhere))
        with pytest.raises(leases.LeaseHeldError, match="process 1 on other"):
            leases.acquire_lease(writer, "run 1")
        writer.connection.execute(tables.claims.update().values(expires=time.time() - 1))
        second = leases.acquire_lease(writer, "run 1")
        with pytest.raises(LedgerError, match="took over"):
            first.renew(writer)
        second.renew(writer)
