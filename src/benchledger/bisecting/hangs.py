"""Gives up on a commit that hangs, long before a run would, since a search can do without it."""

import asyncio
from collections.abc import Iterable

from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Request, Response
from benchledger.llm.base import CallError, Model
from benchledger.llm.settings import ModelSettings

_LEAST_PATIENCE_S = 60.0
_TIMES_THE_SLOWEST = 10
_TIME_OUTS_TO_GIVE_UP = 2


def patience_s(today: ModelSpec, seconds_at_ends: Iterable[float | None]) -> float:
    """Return how long to wait for what took these times at the two ends.

    A `timeout` that the user has set takes the place of the least wait.
    """
    timeout = today.access.timeout
    is_set = timeout != ModelSettings.model_fields["timeout"].default
    slowest = max(filter(None, seconds_at_ends), default=0)
    return max(timeout if is_set else _LEAST_PATIENCE_S, _TIMES_THE_SLOWEST * slowest)


class ImpatientModel:
    """A model that cannot be used once two of its calls have run out of time.

    It keeps the time itself, since a commit's process may be too stuck to time out its calls.
    """

    server: str | None = None
    """A client would otherwise time out a server's calls first, and try them again and again."""

    def __init__(self, model: Model, seconds: float) -> None:
        self._model, self._seconds, self._time_outs = model, seconds, 0
        self.spec, self.version, self.price = model.spec, model.version, model.price
        self.concurrency, self.exclusive = model.concurrency, model.exclusive

    async def open(self) -> None:
        await self._model.open()

    async def complete(self, request: Request) -> Response:
        try:
            async with asyncio.timeout(self._seconds):
                return await self._model.complete(request)
        except TimeoutError:
            seconds = self._seconds
        except CallError as error:
            if error.kind != "timeout":
                raise
            seconds = self.spec.access.timeout
        self._time_outs += 1
        raise CallError(
            "timeout",
            f"It gave no answer in {seconds:.3g} s. If it is only slow, set a longer `timeout`.",
            fatal=self._time_outs >= _TIME_OUTS_TO_GIVE_UP,
        )

    async def close(self) -> None:
        await self._model.close()
