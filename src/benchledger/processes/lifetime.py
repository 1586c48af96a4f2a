"""Limits this process's life: it ends with its parent, and users' code cannot delay its exit."""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

THREADS_S = 5
EXIT_HANDLERS_S = 10
GRACE_S = 10

supervisors: dict[int, int] = {}
"""The supervisor's id by the id of its worker. A fork of the worker therefore has none."""


def command_pid() -> int:
    """The id of the process that the user started, which lives and dies with this one."""
    return supervisors.get(os.getpid(), os.getpid())


def on_parent_exit(action: Callable[[], object], wait: Callable[[], object] | None = None) -> bool:
    """Call `action` on a thread once the parent has ended. Returns whether there is one to watch.

    `wait` blocks until then. A process that multiprocessing started needs none.
    """
    if wait is None:
        from multiprocessing import parent_process

        if (parent := parent_process()) is None:
            return False
        wait = parent.join

    def watch() -> None:
        wait()
        action()

    threading.Thread(target=watch, daemon=True).start()
    return True


def end_with_parent() -> None:
    """Stop this process if its parent is killed, so that a served night does not go on spending.

    Its exit is limited too, since the next night waits for it.
    """

    def stop() -> None:
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_S)  # The answers in hand get stored. Prefect's server may be gone too.
        os.kill(os.getpid(), signal.SIGKILL)

    if on_parent_exit(stop):
        # Unlike atexit's handlers, these run before Python waits for the threads.
        threading._register_atexit(limit_exit)  # type: ignore[attr-defined]


class _Overdue(SystemExit):
    """Ends a wait in Python's shutdown, which then goes on and flushes open files as usual."""


def limit_exit() -> None:
    """Give users' threads and exit handlers a set time to end. Call it as the exit begins."""

    def allow(seconds: float, what: str) -> None:
        def give_up(*_: object) -> None:
            print(f"Not waiting over {seconds:g} s for {what} of your code.", file=sys.stderr)
            raise _Overdue

        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, seconds, seconds)

    def report(unraisable: Any) -> None:
        if unraisable.exc_type is not _Overdue:
            sys.__unraisablehook__(unraisable)

    if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
        sys.unraisablehook = report
        allow(THREADS_S, "a non-daemon thread")
        atexit.register(allow, EXIT_HANDLERS_S, "an exit handler")  # The last one runs first.
