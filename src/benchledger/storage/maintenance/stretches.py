"""Cuts a long chain into stretches, which several processes can read at once."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from threading import Thread

import psutil
from sqlalchemy import select

from benchledger.storage.maintenance.chain import START
from benchledger.storage.store import Head, Snapshot, head
from benchledger.storage.tables import events

_EVENTS_PER_STRETCH = 40_000
# A process takes about as long to start as one stretch to read.
_FEWEST_STRETCHES = 4
_MOST_PROCESSES = 4


def cut(snapshot: Snapshot) -> list[Head]:
    """The start, the end of each stretch, and so the head. Nothing, if cutting would not pay."""
    ends, last = [START], head(snapshot)
    if last.seq < _FEWEST_STRETCHES * _EVENTS_PER_STRETCH or _processes() == 1:
        return []
    first = select(events.c.seq, events.c.hash).order_by(events.c.seq).limit(1)
    while (further := ends[-1].seq + _EVENTS_PER_STRETCH) < last.seq:
        ends.append(Head(*snapshot.rows(first.where(events.c.seq >= further))[0]))
    return ends if ends[-1] == last else [*ends, last]


@contextmanager
def workers() -> Iterator[Executor]:
    # Not forked: an open SQLite connection must not be carried into a child.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(_processes(), context, initializer=_end_with_parent)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def holding_ctrl_c() -> Iterator[None]:
    """Workers that start within inherit this, and so print no traceback while they load."""
    if sys.platform == "win32":
        yield
        return
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)


def _processes() -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()
    return min(cores or 1, _MOST_PROCESSES)


def _end_with_parent() -> None:
    """Ctrl-C is the parent's to handle. If that is killed, a worker would wait for ever."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()
