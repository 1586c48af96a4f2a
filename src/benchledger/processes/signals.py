"""Replaces or blocks this process's signal handlers for the length of a block."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

Handler = Callable[[int, FrameType | None], object]

_stops: list[Callable[[], object]] = []
"""What `relaying_ctrl_c` calls: the `stop` of each open `stopping_on_signal`, on any thread."""
_relayed = threading.Event()


@contextmanager
def signal_handlers(handlers: Mapping[signal.Signals, Handler]) -> Iterator[None]:
    """Install these handlers, and put the earlier ones back afterwards.

    An ignored SIGHUP stays ignored, so that a command under nohup outlives its terminal. Only
    the main thread can install handlers, so on any other this does nothing.
    """
    if threading.current_thread() is not threading.main_thread():
        handlers = {}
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


def raising_on_signal() -> AbstractContextManager[None]:
    """Within this block, SIGTERM raises `KeyboardInterrupt`, as Ctrl-C does."""
    stops = signal.SIGINT, signal.SIGTERM
    return signal_handlers(dict.fromkeys(stops, signal.default_int_handler))


@contextmanager
def stopping_on_signal(stop: Callable[[], object]) -> Iterator[None]:
    """Within this block, Ctrl-C and SIGTERM call `stop`, and only a second Ctrl-C raises."""
    pid = os.getpid()

    def interrupted(number: int, _: object) -> None:
        if os.getpid() != pid:  # A process that users' code forked, and now wants to end.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop()

    _stops.append(stop)
    try:
        if _relayed.is_set():
            stop()
        with signal_handlers({signal.SIGINT: interrupted, signal.SIGTERM: interrupted}):
            yield
    finally:
        _stops.remove(stop)


@contextmanager
def relaying_ctrl_c() -> Iterator[None]:
    """Within this block, Ctrl-C reaches a `stopping_on_signal` of another thread too.

    It is for a main thread that waits while another works. Work that has yet to come to such a
    block stops once it does. `KeyboardInterrupt` is raised when this block ends, or at once if
    there is nothing to stop or Ctrl-C is pressed again.
    """

    def interrupted(*_: object) -> None:
        stops = [] if _relayed.is_set() else list(_stops)
        _relayed.set()
        for stop in stops:
            stop()
        if not stops:
            raise KeyboardInterrupt

    try:
        with signal_handlers({signal.SIGINT: interrupted}):
            yield
        if _relayed.is_set():
            raise KeyboardInterrupt
    finally:
        _relayed.clear()


@contextmanager
def noting_stop_signals(note: Callable[[], None]) -> Iterator[None]:
    """Call `note` on Ctrl-C or SIGTERM, before the handler that is installed already.

    That handler raises wherever the program is, and a library there may swallow the exception.
    So does Python in a finaliser, where it would also print a traceback.
    """
    raised: list[BaseException] = []
    report = sys.unraisablehook

    def report_others(unraisable: "sys.UnraisableHookArgs") -> None:
        if unraisable.exc_value not in raised:
            report(unraisable)

    def preceded(handler: Handler) -> Handler:
        def handle(number: int, frame: FrameType | None) -> None:
            note()
            try:
                handler(number, frame)
            except BaseException as error:
                raised.append(error)
                raise

        return handle

    installed = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    with signal_handlers({n: preceded(each) for n, each in installed.items() if callable(each)}):
        sys.unraisablehook = report_others
        try:
            yield
        finally:
            sys.unraisablehook = report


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
