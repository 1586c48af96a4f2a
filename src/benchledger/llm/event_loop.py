"""Runs asynchronous work from ordinary code, and lets signals end it in good order."""

import asyncio
import selectors
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from benchledger.processes.signals import stopping_on_signal

_Result = TypeVar("_Result")

_LONGEST_TURN_S = 0.25
_MAX_BLOCKED_SHARE = 0.05


class _Selector(selectors.DefaultSelector):
    """Keeps a clock that stands still once a turn of the event loop has taken too long."""

    def __init__(self) -> None:
        super().__init__()
        self._turn_began = monotonic()
        self._blocked_s = 0.0

    def time(self) -> float:
        return min(monotonic(), self._turn_began + _LONGEST_TURN_S) - self._blocked_s

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        self._blocked_s += max(monotonic() - self._turn_began - _LONGEST_TURN_S, 0)
        try:
            return super().select(timeout)
        finally:
            self._turn_began = monotonic()


class _Loop(asyncio.SelectorEventLoop):
    """An event loop whose time-outs pause while our own work blocks it and no reply can be read."""

    def __init__(self) -> None:
        self._clock = _Selector()
        super().__init__(self._clock)

    def time(self) -> float:
        return self._clock.time()


class Stopwatch:
    """Times something that the running event loop waits for."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._started, self._started_on_loop = monotonic(), self._loop.time()

    def read(self) -> float | None:
        """The seconds so far. None if the loop was blocked, since the end then went unnoticed."""
        seconds = monotonic() - self._started
        blocked = seconds - (self._loop.time() - self._started_on_loop)
        return None if blocked > max(seconds, _LONGEST_TURN_S) * _MAX_BLOCKED_SHARE else seconds


def wait_for(work: Coroutine[Any, Any, _Result]) -> _Result:
    """Run a coroutine to its end. Where a loop runs already, as in a notebook, use a thread."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            loop = _Loop()
            try:
                return thread.submit(_run, work, loop).result()
            except KeyboardInterrupt:  # Leaving the block waits for the thread.
                with suppress(RuntimeError):  # The loop may have closed meanwhile.
                    loop.call_soon_threadsafe(_cancel_tasks)
                raise
    return _run(work, _Loop())


def lasting_loop() -> asyncio.Runner:
    """Return a runner of coroutines that share one event loop, and so may share open models."""
    return asyncio.Runner(loop_factory=_Loop)


def _cancel_tasks() -> None:
    for task in asyncio.all_tasks():
        task.cancel()


def _run(work: Coroutine[Any, Any, _Result], loop: _Loop) -> _Result:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(work)


def on_interrupt(stop: Callable[[], None]) -> AbstractContextManager[None]:
    """Within this block, Ctrl-C and SIGTERM call `stop` on the running event loop."""
    return stopping_on_signal(partial(asyncio.get_running_loop().call_soon_threadsafe, stop))
