"""Gets an answer and a score for each slot of a run, many at a time."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from benchledger.domain.responses import Request, Response
from benchledger.llm.base import CallError, StopReason, StopRequested
from benchledger.llm.budget import Budget
from benchledger.llm.client import ModelClient
from benchledger.llm.threads import BlockedError
from benchledger.running.job import Job, ScoringJob
from benchledger.running.journal import EventBuffer
from benchledger.running.slots import Sample, SampleRecorder
from benchledger.scoring.base import ScoringError
from benchledger.scoring.episodes.rollout import EnvironmentFailedError
from benchledger.scoring.grading import Grader
from benchledger.scoring.item_rules import environment_of

Listener = Callable[[Sample, float | None], None]
"""Hears of each slot's score, or of None for an error."""


class RunExecutor:
    def __init__(self, work: ScoringJob, run: str, journal: EventBuffer, budget: Budget) -> None:
        """Unless `work` is a `Job`, each slot must bring its answer."""
        self.listeners: list[Listener] = []
        self.stopped: StopReason | None = None
        self._work = work
        self._run = run
        self._journal = journal
        self._caller = (
            ModelClient(work.model, work.options, budget) if isinstance(work, Job) else None
        )
        self._grader = Grader(work.scorer, budget)
        self._environment = environment_of(work.scorer)
        self._tasks: list[asyncio.Task[None]] = []

    async def ask(self, slots: Sequence[Sample]) -> None:
        queue = iter(slots)
        workers = min((self._caller or self._grader).concurrency, len(slots))
        self._tasks = [asyncio.create_task(self._take_from(queue)) for _ in range(workers)]
        committing = asyncio.create_task(self._journal.watch())
        working: asyncio.Future[Any] = asyncio.gather(*self._tasks)
        try:
            await asyncio.wait([working, committing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            everything = [*self._tasks, committing]
            for task in everything:
                task.cancel()
            endings = await asyncio.gather(*everything, working, return_exceptions=True)
            self._journal.commit()
        for ending in endings:
            if isinstance(ending, Exception):
                raise ending

    def stop(self, stop: StopReason) -> None:
        """Give up the calls in flight, and start no more."""
        self.stopped = self.stopped or stop
        for task in self._tasks:
            task.cancel()

    async def _take_from(self, queue: Iterator[Sample]) -> None:
        for slot in queue:
            if self.stopped:
                return
            try:
                score = await self._fill(slot)
            except StopRequested as halt:
                self.stop(halt.stop)
                return
            except BlockedError as error:
                self.stop(StopReason("blocked", str(error)))
                return
            for listener in self.listeners:
                listener(slot, score)
            await self._journal.caught_up()
            await asyncio.sleep(0)  # A model that never waits must not keep signals out.

    async def _fill(self, slot: Sample) -> float | None:
        recorder = SampleRecorder(self._journal, self._run, slot.item.id, slot.repeat)
        try:
            response = await self._answer(slot, recorder)
            score = await self._grader.grade(slot.item, response, recorder)
        except CallError:
            return None
        except EnvironmentFailedError as error:
            recorder.abandoned(str(error))
            return None
        except ScoringError as error:
            recorder.left_unscored(str(error))
            return None
        recorder.scored(score)
        return score.value

    async def _answer(self, slot: Sample, recorder: SampleRecorder) -> Response:
        if slot.response is not None:
            if slot.reused_from:
                recorder.answered(slot.response, slot.reused_from)
            return slot.response
        assert self._caller is not None
        assert isinstance(self._work, Job)
        request = self._work.requests[slot.item.id]
        if self._environment:
            step = partial(_step, self._caller, recorder)
            response = await self._environment.play(slot.item, request, step)
        else:
            response = await self._caller.call(request, recorder)
        recorder.answered(response)
        return response


async def _step(caller: ModelClient, recorder: SampleRecorder, request: Request) -> Response:
    """Recorded on its own, since it is paid for even if its episode never ends."""
    await recorder.journal.caught_up()
    reply = await caller.call(request, recorder)
    recorder.replied("step", caller.model.spec.id, reply)
    return reply
