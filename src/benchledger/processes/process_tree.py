"""Ends the processes that this one started, with everything that they started in turn."""

import os
import signal
import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker

import psutil

from benchledger.processes.lifetime import GRACE_S

_POLL_S = 0.05
_SERVER_GRACE_S = 5


@contextmanager
def ending_descendants() -> Iterator[None]:
    """End every process that starts within the block, since Prefect's runner can leave some."""
    spared = _descendants()
    resource_tracker.ensure_running()
    tracker = _descendants() - spared
    try:
        yield
    finally:
        started = _descendants() - spared - tracker
        _signal_and_wait(started, signal.SIGTERM, GRACE_S)
        # multiprocessing's resource tracker ignores SIGTERM.
        _signal_and_wait(started | tracker, signal.SIGKILL, GRACE_S)


def end_process_group(leader: subprocess.Popen[bytes]) -> None:
    """End a child that was started in a session of its own, and all that it started.

    The process group holds the orphans, and the tree holds those that left the group.
    """
    tree: list[psutil.Process] = []
    if leader.poll() is None:
        root = psutil.Process(leader.pid)
        tree = [root, *root.children(recursive=True)]
    for number in (signal.SIGTERM, signal.SIGKILL):
        _signal_and_wait(tree, number, _SERVER_GRACE_S, group=leader.pid)
    # It shows as a zombie before its last thread has ended, and can be reaped only then.
    with suppress(subprocess.TimeoutExpired):
        leader.wait(_SERVER_GRACE_S)


def _descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def _signal_and_wait(
    processes: Collection[psutil.Process], number: int, seconds: float, group: int | None = None
) -> None:
    """Send the signal once to each process and member of `group`, and wait for the processes."""
    if group is not None:
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies.
            os.killpg(group, number)
    for process in processes:
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            if os.getpgid(process.pid) != group:
                process.send_signal(number)
    deadline = time.monotonic() + seconds
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(_POLL_S)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
