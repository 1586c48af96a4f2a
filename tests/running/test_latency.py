"""Time that benchledger itself spends is no latency of the model's, and causes no time-out."""

import asyncio
import threading
import time

from benchledger.llm.event_loop import Stopwatch, wait_for
from benchledger.storage.results import read_results
from benchledger.storage.store import Store
from tests.support.server import Reply, add_up
from tests.support.waiting import wait_until

LEDGER = ".benchledger/ledger.db"
WAIT_S = 2


def test_a_locked_ledger_holds_back_new_calls_and_not_those_in_flight(run, server):
    asked_meanwhile = []

    def hold_the_lock():
        wait_until(lambda: len(server.requests) > 20)
        with Store(LEDGER) as store, store.writing():
            before = len(server.requests)
            time.sleep(WAIT_S)
            asked_meanwhile.append(len(server.requests) - before)

    server.script = lambda body: Reply(add_up(body), delay=0.04)
    (holder := threading.Thread(target=hold_the_lock)).start()
    found = run("m", "--concurrency", 4, "--timeout", WAIT_S * 0.9, "--max-attempts", 1).json
    holder.join()
    assert (found["scored"], found["errors"]) == (100, 0)
    assert asked_meanwhile[0] < 40
    with Store(LEDGER) as store:
        latencies = [result.latency_s for result in read_results(store, found["run"])]
    assert max(filter(None, latencies)) < WAIT_S


def test_a_blocked_loop_leaves_a_latency_unknown_and_times_nothing_out():
    async def call():
        stopwatch = Stopwatch()
        async with asyncio.timeout(0.6):
            asyncio.get_running_loop().call_soon(time.sleep, 0.7)
            await asyncio.sleep(0.01)
            await asyncio.sleep(0.01)
        return stopwatch.read()

    assert wait_for(call()) is None
