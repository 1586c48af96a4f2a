"""Replaces or blocks this process's signal handlers for the length of a block."""

import signal
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType

Handler = Callable[[int, FrameType | None], object]


@contextmanager
def signal_handlers(handlers: Mapping[signal.Signals, Handler]) -> Iterator[None]:
    """Install these handlers, and put the earlier ones back afterwards.

    An ignored SIGHUP stays ignored, so that a command under nohup outlives its terminal.
    """
    before = {
        number: signal.signal(number, handler)
        for number, handler in handlers.items()
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def ctrl_c_blocked() -> Iterator[None]:
    """Defer Ctrl-C until the block ends. Child processes that start within never receive it."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
