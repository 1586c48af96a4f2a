"""Runs a bisection in a process of its own, since only that can be ended wherever it hangs.

The child reads one pickle of arguments, and writes one of its finding or of an error's message. It
stops when its input ends, and so when its parent does.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from benchledger.config.project import Project
from benchledger.domain.bisections import Bisection
from benchledger.processes.lifetime import GRACE_S, limit_exit, on_parent_exit
from benchledger.services.nightly.summary import error_message

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import _serve; _serve()"
_CRASHED = "Its process ended without a finding. Look for os._exit or a crash in native code."


@contextmanager
def bisecting(project: Project, arguments: Mapping[str, Any]) -> Iterator[Future[Bisection | str]]:
    """Begin a bisection, and yield its future finding, or why it has none. Leaving ends it."""
    from benchledger.processes.process_tree import end_process_group

    found = Future[Bisection | str]()
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", _START, *(os.path.abspath(each) for each in sys.path)],  # noqa: PTH100
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=project.folder,
        start_new_session=True,
    )
    requests, replies = child.stdin, child.stdout
    assert requests
    assert replies

    def read() -> None:
        try:
            with replies:
                found.set_result(pickle.load(replies))
        except (EOFError, pickle.UnpicklingError):
            found.set_result(_CRASHED)

    try:
        threading.Thread(target=read, daemon=True).start()
        with suppress(BrokenPipeError):
            requests.write(pickle.dumps((project, arguments)))
            requests.flush()
        yield found
    finally:
        end_process_group(child)
        with suppress(OSError):
            requests.close()


def _serve() -> None:
    """Be the child. What the user's code prints goes to standard error, and it has no input."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, EOFError, BrokenPipeError):
        project, arguments = pickle.load(requests)
        on_parent_exit(_stop, lambda: os.read(requests.fileno(), 1))
        found = _bisect(project, arguments)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        with replies:
            pickle.dump(found, replies)
    limit_exit()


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
    threading.Event().wait(GRACE_S)  # The answers in hand get stored.
    os.kill(os.getpid(), signal.SIGKILL)
