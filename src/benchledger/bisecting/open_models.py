"""Keeps a model and the judges open between a search's rounds, since loading one can be slow."""

from collections.abc import Coroutine
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, TypeVar

from benchledger.llm.base import Model
from benchledger.llm.event_loop import lasting_loop
from benchledger.running.job import Job
from benchledger.scoring.base import Scorer
from benchledger.scoring.grading import open_judges

_Result = TypeVar("_Result")


class OpenModels:
    """Holds one model at a time, since two may not fit in memory, and their event loop."""

    def __init__(self) -> None:
        self._loop = lasting_loop()
        self._model: Model | None = None
        self._scorer: Scorer | None = None
        self._judges = AsyncExitStack()

    def wait_for(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        return self._loop.run(work)

    async def with_model(self, job: Job) -> Job:
        """Return the job with its model open. Raises `InputError` if it cannot be opened."""
        if self._model is None or not _is_same(self._model, job.model):
            await self._close_model()
            try:
                await job.model.open()
            except BaseException:
                await job.model.close()
                raise
            self._model = job.model
        return replace(job, model=self._model)

    async def with_judges(self, job: Job) -> Job:
        """Return the job with its judges open. All jobs of a search have today's scorer."""
        if self._scorer is None:
            await self._judges.enter_async_context(open_judges(job.scorer))
            self._scorer = job.scorer
        return replace(job, scorer=self._scorer)

    def close(self) -> None:
        if self._model or self._scorer:
            self._judges.push_async_callback(self._close_model)
            self._loop.run(self._judges.aclose())
        self._loop.close()

    async def _close_model(self) -> None:
        model, self._model = self._model, None
        if model:
            await model.close()


def _is_same(one: Model, other: Model) -> bool:
    """Whether one can answer for the other. Local weights see their prompts only in requests."""
    if not one.spec.id.startswith("local/"):
        return one is other
    first, second = (
        each.version.model_copy(update={"system": None, "prompt": None}) for each in (one, other)
    )
    return first == second
