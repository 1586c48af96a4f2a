"""Keeps standard output for the command's result. All else that is written there goes to stderr."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

_NAMES = ("/dev/stdout", "/dev/fd/1")


class _ByThread:
    """Commands print on the main thread, and users' code runs on others."""

    def __init__(self, result: TextIO, rest: TextIO) -> None:
        self._result, self._rest = result, rest

    def __getattr__(self, name: str) -> Any:
        is_ours = threading.current_thread() is threading.main_thread()
        return getattr(self._result if is_ours else self._rest, name)


@contextmanager
def reserved_stdout(arguments: list[str]) -> Iterator[list[str]]:
    """Point descriptor 1 at standard error for good, and `sys.stdout` at a private copy meanwhile.

    Yields the arguments, in which /dev/stdout still names the real standard output.
    """
    if sys.stdout is None or sys.stderr is None:  # One of them was closed by the caller.
        yield arguments
        return
    private = os.dup(1)
    os.dup2(2, 1)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=lambda: os.dup2(2, private, inheritable=False))
    result = os.fdopen(private, "w", 1, sys.stdout.encoding, sys.stdout.errors, closefd=False)
    rest = sys.stderr
    sys.stdout = _ByThread(result, rest)
    try:
        yield [_renamed(argument, f"/dev/fd/{private}") for argument in arguments]
    finally:
        with suppress(OSError, ValueError):  # Nobody reads any more.
            result.flush()
        os.dup2(2, private, inheritable=False)
        sys.stdout = rest


def _renamed(argument: str, path: str) -> str:
    flag, equals, value = argument.partition("=") if argument[:2] == "--" else ("", "", argument)
    return flag + equals + path if value in _NAMES else argument
