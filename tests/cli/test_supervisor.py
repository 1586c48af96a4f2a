"""Users' code can neither choose the exit code, nor write into the result, nor prevent the end."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.cli import finish, write_rows
from tests.support.server import sums
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

IMPORTS = "import atexit, ctypes, os, signal, subprocess, sys, threading, time\n"
ANSWER = "def ask(q):\n    return '13'\n"
IMPATIENT = """
from benchledger.cli import main, supervisor
from benchledger.processes import lifetime
lifetime.THREADS_S = lifetime.EXIT_HANDLERS_S = 0.5
supervisor.GRACE_S = {grace}
main.main()
"""


def run(source, *arguments, grace=60, **options):
    """`benchledger run` as a process, with short time limits."""
    Path("app.py").write_text(IMPORTS + source)
    write_rows("sums.jsonl", sums(2))
    command = [sys.executable, "-c", IMPATIENT.format(grace=grace), "run", "sums.jsonl"]
    command += ["--model", "python:app:ask", "--as", "bot", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes | options)


def test_a_model_that_ends_the_process_exits_4_and_can_be_resumed(cli):
    Path("armed").touch()
    outcome = finish(run("def ask(q):\n    return os._exit(0) if os.path.exists('armed') else ''"))
    assert (outcome.code, outcome.out) == (4, "")
    assert "os._exit" in outcome.err
    assert "benchledger resume" in outcome.err
    Path("armed").unlink()
    assert cli("resume", "sums:bot", "--json").json["scored"] == 2


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("os.execvp('sleep', ['sleep', '600'])", "ended or replaced"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "signal 9"),
        (
            "class Odd(Exception):\n    def __str__(self): sys.exit(1)\ndef ask(q): raise Odd",
            "Unexpected SystemExit",
        ),
    ],
)
def test_no_other_way_out_reads_as_a_verdict(source, said):
    outcome = finish(run(source, grace=0.5))
    assert outcome.code == 4
    assert said in outcome.err


def test_only_the_result_reaches_standard_output_and_an_exit_handler_changes_no_code():
    source = """
def chatter():
    while True:
        print('thread')
        time.sleep(0.001)
threading.Thread(target=chatter, daemon=True).start()
atexit.register(os._exit, 1)
atexit.register(print, 'handler', flush=True)
def ask(q):
    subprocess.run(['echo', 'child'])
    os.write(1, b'descriptor')
    print('original', file=sys.__stdout__, flush=True)
    return '13'
"""
    outcome = finish(run(source, "--json"))
    assert (outcome.code, outcome.json["scored"]) == (0, 2)
    for word in ("thread", "handler", "child", "descriptor", "original"):
        assert word in outcome.err


def test_threads_and_exit_handlers_are_given_up_and_files_and_reports_still_written():
    source = """
log = open('log.txt', 'w')
log.write('kept')
threading.Thread(target=lambda: time.sleep(600)).start()
atexit.register(time.sleep, 600)
"""
    outcome = finish(run(source + ANSWER, "--junit=/dev/stdout"))
    assert Path("log.txt").read_text() == "kept"
    assert "<testsuite" in outcome.out
    assert "a non-daemon thread" in outcome.err
    assert "an exit handler" in outcome.err
    assert "Traceback" not in outcome.err


def test_a_process_that_cannot_heed_sigterm_is_killed():
    # PyDLL keeps the interpreter's lock, so no signal handler can run.
    source = "def ask(q):\n    open('asked', 'w')\n    ctypes.PyDLL(None).sleep(600)"
    process = run(source, grace=0.5)
    wait_until(Path("asked").exists)
    process.terminate()
    outcome = finish(process)
    assert outcome.code == 4
    assert "after the signal, so it was killed" in outcome.err


def test_each_signal_arrives_once_and_the_worker_dies_with_the_supervisor():
    source = """
def note(number, _):
    with open('signals', 'a') as file:
        file.write(signal.Signals(number).name + ' ')
signal.signal(signal.SIGINT, note)
signal.signal(signal.SIGTERM, note)
open('signals', 'w')
time.sleep(600)
"""
    process, noted = run(source, start_new_session=True), Path("signals")
    try:
        wait_until(noted.exists)
        [worker] = psutil.Process(process.pid).children()
        os.killpg(process.pid, signal.SIGINT)
        wait_until(noted.read_text)
        process.terminate()  # Signals are forwarded in order, so a second SIGINT would come first.
        wait_until(lambda: "SIGTERM" in noted.read_text())
    finally:
        process.kill()
    finish(process)  # The pipes close only when the worker has died too.
    assert noted.read_text() == "SIGINT SIGTERM "
    assert wait_until(lambda: has_ended(worker))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
