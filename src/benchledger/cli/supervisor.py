"""Protects a command's exit code and standard output from the users' code that it runs.

The process that the user started forks. The child is the worker, which runs the command and so
users' code. The parent is the supervisor: it exits with the code that the worker reports over a
pipe, whatever the worker's own exit status is, and it kills a worker that does not end.

Standard output is reserved for the command's result. All else written there goes to standard error.
"""

import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from typing import Any, NoReturn, TextIO

from benchledger.cli.exits import Exit
from benchledger.processes.lifetime import on_parent_exit, supervisors

GRACE_S = 20
"""How long the worker may take to end, after a signal or its report, before it is killed."""

_SAME_SIGNAL_S = 0.2
"""A signal that reaches both processes within this time was sent once, to their group."""
_REPORT = 0x80
"""Marks a byte in the pipe as four bits of the exit code. Any other byte is a signal's number."""
_PR_SET_PDEATHSIG = 1
_HOW_TO_RESUME = (
    "What was stored is kept. `benchledger runs` lists an unfinished run, and "
    "`benchledger resume RUN` goes on with it."
)
_STDOUT_PATHS = ("/dev/stdout", "/dev/fd/1")


def supervise() -> Callable[[int], None]:
    """Fork a worker, and return in it a function that reports its exit code to the supervisor.

    The call never returns in the supervisor. On Windows nothing is forked.
    """
    if sys.platform == "win32":
        return lambda _: None
    stops = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    handled = {number for number in stops if signal.getsignal(number) != signal.SIG_IGN}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it is ignored, no exit status is kept.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*stops, signal.SIGCHLD})
    supervisor, (reading, writing) = os.getpid(), os.pipe()
    if worker := os.fork():
        os.close(writing)
        _Supervisor(worker, reading).run(handled)
    os.close(reading)
    _die_with(supervisor)
    supervisors[os.getpid()] = supervisor
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def report(code: int) -> None:
        if os.getpid() in supervisors:
            with suppress(OSError):  # Users' code has closed the pipe, which reads as a crash.
                os.write(writing, bytes([_REPORT | code >> 4, _REPORT | code & 0xF]))

    return report


def _die_with(supervisor: int) -> None:
    """Have this process killed when the supervisor dies.

    After a kill -9 of the supervisor, the worker must neither spend money nor write to the ledger.
    """

    def wait() -> None:
        while os.getppid() == supervisor:
            time.sleep(0.05)

    if sys.platform == "linux":
        import ctypes

        armed = ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)) == 0
        if armed and os.getppid() == supervisor:
            return
    on_parent_exit(lambda: os.kill(os.getpid(), signal.SIGKILL), wait)


class _Supervisor:
    """Waits for the worker, forwards signals to it, and exits with the code that it reports."""

    def __init__(self, worker: int, pipe: int) -> None:
        self._worker, self._pipe = worker, pipe
        self._report: list[int] = []
        self._received: set[int] = set()
        self._to_forward: dict[int, float] = {}
        self._worker_signalled_at: dict[int, float] = {}
        self._kill_at = inf
        self._killed = False

    def run(self, handled: set[signal.Signals]) -> NoReturn:
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for number in (*handled, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {*handled, signal.SIGCHLD})
        self._readers = {signals: self._on_signals, self._pipe: self._on_message}
        while not (ended := os.waitpid(self._worker, os.WNOHANG))[0]:
            self._listen(min([self._kill_at, *self._to_forward.values()]) - time.monotonic())
            self._send_due_signals()
        self._listen(0)
        self._exit(os.waitstatus_to_exitcode(ended[1]))

    def _listen(self, seconds: float) -> None:
        timeout = None if seconds == inf else max(seconds, 0)
        for ready in select.select(list(self._readers), [], [], timeout)[0]:
            self._readers[ready](os.read(ready, 2**16))

    def _on_signals(self, numbers: bytes) -> None:
        for number in set(numbers) - {signal.SIGCHLD}:
            self._received.add(number)
            self._to_forward.setdefault(number, time.monotonic() + _SAME_SIGNAL_S)
            self._start_grace()

    def _on_message(self, message: bytes) -> None:
        for byte in message:
            if byte & _REPORT:
                self._report.append(byte & 0xF)
            else:
                self._worker_signalled_at[byte] = time.monotonic()
        if not message:  # The worker has ended, or has become another program.
            del self._readers[self._pipe]
        if self._report or not message:
            self._start_grace()

    def _start_grace(self) -> None:
        self._kill_at = min(self._kill_at, time.monotonic() + GRACE_S)

    def _send_due_signals(self) -> None:
        """Forward signals that the worker has not had, and kill it after its grace period."""
        now = time.monotonic()
        for number, due in list(self._to_forward.items()):
            if now >= due:
                del self._to_forward[number]
                # Ctrl-C and a signal to the process group have reached the worker already.
                if self._worker_signalled_at.get(number, -inf) < due - 2 * _SAME_SIGNAL_S:
                    os.kill(self._worker, number)
        if now >= self._kill_at:
            os.kill(self._worker, signal.SIGKILL)
            self._killed, self._kill_at = True, inf

    def _exit(self, status: int) -> NoReturn:
        if len(self._report) == 2:
            os._exit(self._report[0] << 4 | self._report[1])
        if -status in self._received:  # The command leaves this signal to its default action.
            signal.signal(-status, signal.SIG_DFL)
            signal.raise_signal(-status)
        with suppress(OSError):
            # A progress bar leaves its line open and the cursor hidden.
            tidy = "\x1b[?25h\n" if os.isatty(2) else ""
            os.write(2, f"{tidy}Error: {self._explain_exit(status)} {_HOW_TO_RESUME}\n".encode())
        os._exit(Exit.UNEXPECTED)

    def _explain_exit(self, status: int) -> str:
        if self._killed and self._received:
            return f"The command had not stopped {GRACE_S} s after the signal, so it was killed."
        if status < 0 and not self._killed:
            name = signal.strsignal(-status)
            return (
                f"The command was ended by signal {-status} ({name}) before it had a result. A "
                "native library may have crashed, or memory may have run out."
            )
        return (
            "The process was ended or replaced before the command had a result. Look for "
            "os._exit, os.exec or an exit in native code in your model, scorer or environment."
        )


class _MainThreadStdout:
    """A stream that writes to `result` on the main thread, and to `other` on any other thread.

    Commands print on the main thread, and users' code runs on others.
    """

    def __init__(self, result: TextIO, other: TextIO) -> None:
        self._result, self._other = result, other

    def __getattr__(self, name: str) -> Any:
        is_main = threading.current_thread() is threading.main_thread()
        return getattr(self._result if is_main else self._other, name)


@contextmanager
def reserve_stdout(arguments: list[str]) -> Iterator[list[str]]:
    """Reserve standard output for what the main thread prints within this block.

    File descriptor 1 is pointed at standard error for the rest of the process, and `sys.stdout` at
    a private copy of the original. The block gets `arguments` with /dev/stdout replaced by the path
    of that copy, so that it still names the real standard output.
    """
    if sys.stdout is None or sys.stderr is None:  # One of them was closed by the caller.
        yield arguments
        return
    private = os.dup(1)
    os.dup2(2, 1)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=lambda: os.dup2(2, private, inheritable=False))
    result = os.fdopen(private, "w", 1, sys.stdout.encoding, sys.stdout.errors, closefd=False)
    stderr = sys.stderr
    sys.stdout = _MainThreadStdout(result, stderr)
    try:
        yield [_replace_stdout_path(argument, f"/dev/fd/{private}") for argument in arguments]
    finally:
        with suppress(OSError, ValueError):  # Nobody reads any more.
            result.flush()
        os.dup2(2, private, inheritable=False)
        sys.stdout = stderr


def _replace_stdout_path(argument: str, path: str) -> str:
    flag, equals, value = argument.partition("=") if argument[:2] == "--" else ("", "", argument)
    return flag + equals + path if value in _STDOUT_PATHS else argument
