"""Runs a bisection in a process of its own, since only that can be ended wherever it hangs."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from benchledger.config.project import Project
from benchledger.domain.bisections import Bisection
from benchledger.processes.lifetime import GRACE_S, on_parent_exit
from benchledger.services.nightly.summary import error_message

Wait = Callable[[float], Bisection | str | None]
"""Waits so many seconds for a finding, or for why there is none. None means that time ran out."""

_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import _serve; _serve()"
_CRASHED = "Its process ended without a finding. Look for os._exit or a crash in native code."


@contextmanager
def bisecting(project: Project, arguments: Mapping[str, Any]) -> Iterator[Wait]:
    """Begin a bisection, which ends when this is left or this process dies."""
    from benchledger.processes.process_tree import end_process_group

    ours, theirs = Pipe()
    with theirs:
        # Unlike a process of multiprocessing, this one does not run the user's main script again.
        child = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-c",
                _START,
                str(theirs.fileno()),
                *map(os.path.abspath, sys.path),
            ],
            stdin=subprocess.DEVNULL,
            stdout=2,  # What the user's code prints must stay out of the night's JSON.
            pass_fds=[theirs.fileno()],
            cwd=project.folder,
            start_new_session=True,
        )

    def wait(seconds: float) -> Bisection | str | None:
        try:
            return ours.recv() if ours.poll(max(seconds, 0)) else None
        except (EOFError, ConnectionError):
            return _CRASHED

    with ours:
        try:
            with suppress(ConnectionError):
                ours.send((project, arguments))
            yield wait
        finally:
            end_process_group(child)


def _serve() -> None:
    """Be the child. Nothing follows the arguments, so more input is the end of the parent."""
    parent: Connection[Any, Any] = Connection(int(sys.argv[1]))
    os.set_inheritable(parent.fileno(), False)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        project, arguments = parent.recv()
        on_parent_exit(_stop, lambda: parent.poll(None))
        found = _bisect(project, arguments)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        parent.send(found)


def _bisect(project: Project, arguments: Mapping[str, Any]) -> Bisection | str:
    from benchledger.llm.notices import collecting_warnings
    from benchledger.services.bisecting import bisect

    try:
        with collecting_warnings(lambda _: None):  # The night has given them.
            return bisect(project, **arguments)
    except Exception as error:
        return error_message(error)


def _stop() -> None:
    os.kill(os.getpid(), signal.SIGTERM)
    # Meanwhile it stores the answers in hand, and ends a commit's process that hangs.
    time.sleep(2 * GRACE_S)
    os.kill(os.getpid(), signal.SIGKILL)
