"""The process that runs users' code: the id that it is known by, and a limit on its exit."""

import atexit
import os
import signal
import sys
import threading
from typing import Any

THREADS_S = 5
EXIT_HANDLERS_S = 10

supervisors: dict[int, int] = {}
"""By the id of the process that each supervises, so that a fork of that one has none."""


def command_pid() -> int:
    """The id of the process that the user started, which lives and dies with this one."""
    return supervisors.get(os.getpid(), os.getpid())


class _Overdue(SystemExit):
    """Ends a wait in Python's shutdown, which then goes on and flushes open files as usual."""


def limit_exit() -> None:
    """Call as the process begins to exit. Users' threads and exit handlers then get a set time."""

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
