"""Whatever a model, scorer or environment raises or blocks, a run accounts for every item."""

import json
from pathlib import Path

import pytest

from benchledger.domain.events import RunFinished
from benchledger.llm import threads
from benchledger.storage.runs import current_summary, find_run
from benchledger.storage.store import Store
from tests.scoring.episodes.support import QUIET
from tests.support.cli import write_rows
from tests.support.server import sums

LEDGER = ".benchledger/ledger.db"
APP = """
import asyncio, os, sys, time

async def leave():
    sys.exit(0)

async def trouble():
    if os.path.exists("armed"):
        {trouble}
        await asyncio.sleep(0.01)

async def ask(q, **_):
    if {role!r} == "model":
        await trouble()
    return "13"

async def grade(answer):
    if {role!r} == "scorer" and answer == "13" and os.path.exists({ledger!r}):
        await trouble()
    return answer == "13"

class World:
    tools = []
    def call(self, name, arguments): ...
    async def reply(self, text):
        if text == "13" and os.path.exists({ledger!r}):
            await trouble()
    def score(self): return False
"""


@pytest.fixture
def troubled(cli):
    """Runs three items, on each of which the code in `role` does `trouble` while it is armed."""

    def run(role, trouble, *arguments, timeout=30):
        write_rows("sums.jsonl", sums(3))
        Path("armed").touch()
        Path("app.py").write_text(APP.format(role=role, trouble=trouble, ledger=LEDGER))
        benchmark = {"dataset": "sums.jsonl", "quality": QUIET}
        if role != "model":
            name = "python:app:grade" if role == "scorer" else "python:app:World"
            benchmark[role] = {"name": name, "timeout": timeout}
        model = {"id": "python:app:ask", "timeout": timeout if role == "model" else 30}
        project = {"models": {"bot": model}, "benchmarks": {"sums": benchmark}}
        Path("benchledger.yaml").write_text(json.dumps(project))
        outcome = cli("run", "sums", "--model", "bot", "--json", *arguments)
        Path("armed").unlink()
        return outcome

    return run


def resumed(cli):
    run = cli("resume", "sums:bot", "--json").json
    return run["status"], run["scored"]


@pytest.mark.parametrize(
    ("role", "trouble"),
    [
        ("model", "raise asyncio.CancelledError"),
        ("model", "raise KeyboardInterrupt"),
        ("model", "raise GeneratorExit"),
        ("model", "raise BaseExceptionGroup('', [SystemExit(0)])"),
        ("model", "await asyncio.create_task(leave())"),
        ("model", "[task.cancel() for task in asyncio.all_tasks()]"),
        ("scorer", "asyncio.current_task().cancel()"),
        ("environment", "await asyncio.create_task(leave())"),
    ],
)
def test_whatever_is_raised_is_an_item_error(troubled, cli, role, trouble):
    outcome = troubled(role, trouble)
    assert (outcome.code, outcome.json["errors"], outcome.json["pending"]) == (3, 3, 0)
    assert resumed(cli) == ("complete", 3)


@pytest.mark.parametrize("role", ["model", "scorer", "environment"])
def test_code_that_blocks_its_loop_for_good_stops_the_run(troubled, cli, monkeypatch, role):
    monkeypatch.setattr(threads, "_BLOCKED_GRACE_S", 0.2)
    outcome = troubled(role, "time.sleep(600)", timeout=0.5)
    assert (outcome.code, outcome.json["stop_reason"]) == (3, "blocked")
    assert "blocked its event loop for over 0.7 s (app.py, line 9)" in outcome.err
    assert resumed(cli) == ("complete", 3)


def test_an_answer_that_was_redacted_before_it_was_scored_is_an_error(troubled, cli, monkeypatch):
    monkeypatch.setattr(threads, "_BLOCKED_GRACE_S", 0)
    stopped = troubled("scorer", "time.sleep(600)", timeout=0.3).json
    assert stopped["pending"] == 2
    place = ["--run", stopped["run"], "--item", "sum-0001"]
    assert cli("redact", *place, "--yes", "--reason", "Private").code == 0
    run = cli("resume", stopped["run"], "--json").json
    assert (run["status"], run["errors"], run["pending"]) == ("complete", 3, 0)


def test_waiting_for_a_turn_on_the_loop_is_no_time_out(cli):
    write_rows("sums.jsonl", sums(8))
    Path("app.py").write_text("import time\nasync def ask(q):\n    time.sleep(0.2)\n    return ''")
    limits = ["--timeout", 1, "--max-attempts", 1]
    assert cli("run", "sums.jsonl", "-m", "python:app:ask", "--json", *limits).json["scored"] == 8


def test_a_model_can_terminate_a_process_that_it_forked(cli):
    write_rows("sums.jsonl", sums(1))
    Path("app.py").write_text("""
import multiprocessing, time
def wait(started):
    started.set()
    for _ in range(100):
        time.sleep(0.1)
def ask(q):
    context = multiprocessing.get_context("fork")
    (child := context.Process(target=wait, args=[started := context.Event()])).start()
    started.wait()
    child.terminate()
    child.join()
    return "13" if child.exitcode == -15 else "0"
""")
    assert cli("run", "sums.jsonl", "-m", "python:app:ask", "--json").json["score"] == 1


def test_a_run_that_was_recorded_as_finished_with_unasked_items_is_resumed(run, cli):
    stopped = run("m", "--budget-tokens", 400, "--concurrency", 1).json
    with Store(LEDGER) as store:
        summary = current_summary(store, find_run(store, stopped["run"]))
        store.append(RunFinished(run=stopped["run"], summary=summary))
    shown = cli("show", stopped["run"], "--json").json
    assert (shown["status"], shown["stop_reason"]) == ("stopped", "incomplete")
    assert cli("promote", stopped["run"]).code == 2
    after = cli("resume", stopped["run"], "--budget-tokens", 10**6, "--json").json
    assert (after["status"], after["scored"]) == ("complete", 100)
    assert cli("verify").code == 0


@pytest.mark.parametrize(
    "setup",
    [
        "db = sqlite3.connect(':memory:')",
        "asyncio.run(asyncio.sleep(0)); db = sqlite3.connect(':memory:')",
        "signal.signal(2, signal.getsignal(2))\n"
        "db = sqlite3.connect(':memory:', check_same_thread=False)",
    ],
)
def test_an_async_model_may_use_what_its_module_made_at_import(cli, setup):
    Path("app.py").write_text(
        f"import asyncio, signal, sqlite3\n{setup}\n"
        "async def ask(q):\n    return str(db.execute('SELECT ' + q[8:-1]).fetchone()[0])"
    )
    outcome = cli("run", write_rows("sums.jsonl", sums(8)), "-m", "python:app:ask", "--json")
    assert (outcome.code, outcome.json["score"]) == (0, 1)
