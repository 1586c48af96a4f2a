"""When the next call to a model may start."""

import asyncio
from time import monotonic

_HEAD_START_S = 0.25
_ANSWERS_TO_WIDEN = 10


class RateLimiter:
    """`async with pace:` waits for a turn. A rate limit slows every caller, not just its own."""

    def __init__(self, concurrency: int, per_minute: float | None = None) -> None:
        self._concurrency = concurrency
        self._spacing = 60 / per_minute if per_minute else 0.0
        # One call goes ahead, so that a wrong key costs one call and not a burst of them.
        self._places = asyncio.Semaphore(1)
        self._unopened = concurrency - 1
        self._line = asyncio.Lock()
        self._not_before = 0.0
        self._withheld = 0
        self._to_withhold = 0
        self._answers = 0

    async def __aenter__(self) -> None:
        await self._places.acquire()
        if self._unopened:
            asyncio.get_running_loop().call_later(_HEAD_START_S, self._open)
        try:
            async with self._line:
                while (delay := self._not_before - monotonic()) > 0:
                    await asyncio.sleep(delay)
                self._not_before = monotonic() + self._spacing
        except asyncio.CancelledError:
            self._places.release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._open()
        if self._to_withhold:
            self._to_withhold -= 1
        else:
            self._places.release()

    def limited(self, wait_s: float) -> None:
        """Call within a turn. Nobody starts for `wait_s`, and then one fewer at a time."""
        self._not_before = max(self._not_before, monotonic() + wait_s)
        self._answers = 0
        if self._withheld < self._concurrency - 1:
            self._withheld += 1
            self._to_withhold += 1

    def answered(self) -> None:
        self._answers += 1
        if self._withheld and self._answers >= _ANSWERS_TO_WIDEN:
            self._answers = 0
            self._withheld -= 1
            self._places.release()

    def _open(self) -> None:
        for _ in range(self._unopened):
            self._places.release()
        self._unopened = 0
