"""One instance of an environment, whose methods may be plain or async, and may raise or hang."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from benchledger.llm.threads import BlockedError, Executor, ThreadCall
from benchledger.scoring.base import ScoringError

_CLOSE_WHEN_STOPPING_S = 5


class EnvironmentFailedError(ScoringError):
    """The environment's fault, so the episode has no score."""


class EnvironmentInstance:
    """Plain methods all run on one thread, which an SQLite connection or a browser insists on."""

    def __init__(
        self,
        name: str,
        describe: Callable[[BaseException], str],
        timeout: float | None,
        executor: Executor,
    ) -> None:
        """Without a `timeout`, the code is ours: it is plain, never blocks, and gets no thread."""
        self._name, self._describe, self._timeout = name, describe, timeout
        self._executor = executor
        self._object: Any = None
        self._queue: SimpleQueue[ThreadCall | None] = SimpleQueue()

    async def start(self, make: Callable[[], object]) -> None:
        if self._timeout is not None:
            # A daemon, so that exit waits for no hung method.
            threading.Thread(target=self._serve, daemon=True).start()
        self._object = await self._guarded("__init__", make)

    def has(self, member: str) -> bool:
        return inspect.getattr_static(self._object, member, None) is not None

    async def get(self, member: str, *arguments: object) -> Any:
        """An attribute's value, or what a method returns."""

        def read() -> object:
            value = getattr(self._object, member)
            return value(*arguments) if callable(value) else value

        return await self._guarded(member, read)

    async def close(self) -> None:
        """A failure to clean up changes nothing about what was measured."""
        stopping = (task := asyncio.current_task()) and task.cancelling()
        try:
            if self.has("close"):
                with suppress(EnvironmentFailedError, BlockedError, TimeoutError):
                    async with asyncio.timeout(_CLOSE_WHEN_STOPPING_S if stopping else None):
                        await self.get("close")
        finally:
            self._queue.put(None)

    def failure(self, what: str) -> EnvironmentFailedError:
        return EnvironmentFailedError(f"The environment {self._name} {what}")

    async def _guarded(self, member: str, work: Callable[[], Any]) -> Any:
        if self._timeout is None:
            try:
                return work()
            except Exception as raised:
                error: BaseException | None = raised
        else:
            try:
                result, error, _ = await self._executor.call(work, self._timeout, self._queue.put)
            except TimeoutError:
                what = f"took over {self._timeout:g} s in {member}. Raise its timeout."
                raise self.failure(what) from None
        if error is not None:
            raise self.failure(f"failed in {member}: {self._describe(error)}")
        return result

    def _serve(self) -> None:
        for call in iter(self._queue.get, None):
            call.run()
