"""A server of nights and the processes that it starts end together, whichever way it ends."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker

import psutil

from benchledger.processes.lifetime import limit_exit

_GRACE_S = 10


@contextmanager
def ending_descendants() -> Iterator[None]:
    """Prefect's runner can leave a night behind. Processes from before the block are spared."""
    spared = _descendants()
    resource_tracker.ensure_running()
    tracker = _descendants() - spared
    try:
        yield
    finally:
        left = _end(_descendants() - spared - tracker, signal.SIGTERM)
        _end(left | tracker, signal.SIGKILL)  # multiprocessing's tracker ignores SIGTERM.


def _descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def _end(processes: set[psutil.Process], number: int) -> set[psutil.Process]:
    """Returns those that live on."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
    return set(psutil.wait_procs(processes, timeout=_GRACE_S)[1])


def end_with_parent() -> None:
    """For a night in a process of its own: it must not go on spending after a kill -9.

    Nor may a thread of users' code keep it from exiting, since the next night waits for that.
    """
    parent = multiprocessing.parent_process()
    if parent is None:
        return

    def watch() -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_GRACE_S)  # For the answers in hand. Prefect's server may be gone too.
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    # Unlike atexit's handlers, these run before Python waits for the threads.
    threading._register_atexit(limit_exit)  # type: ignore[attr-defined]
