"""Calls models outside a run: on a budget, and with every call recorded."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from benchledger.calling.budget import Allowance, Budget
from benchledger.calling.caller import Caller
from benchledger.calling.loop import wait_for
from benchledger.domain.items import Item
from benchledger.domain.models import Manners
from benchledger.domain.responses import Request, Response, Score
from benchledger.domain.spending import Billed, Capped, Usage
from benchledger.models.base import CallError, Model
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.scoring.episodes.playing import Actor
from benchledger.scoring.grading import Grader, judges_open
from benchledger.storage.calls import add_assumed, add_call, add_failed
from benchledger.storage.spending import largest_call, spent
from benchledger.storage.store import Batch, Store

_In = TypeVar("_In")
_Out = TypeVar("_Out")

Talk = Callable[[Actor], Awaitable[Response]]
"""Gets one answer from a model, with as many calls as that takes."""


class Account:
    """Its methods raise `Halt` when the budget is reached, or a model cannot be used at all."""

    def __init__(self, store: Store, work: str, cap: Capped, owner: str = "audit") -> None:
        """`work` is the id under which the calls are recorded. A night's joins its budget."""
        self._store, self._work, self._cap, self._owner = store, work, cap, owner
        self._batch = Batch()
        self.served_judges: set[str] = set()

    def grade(
        self, scorer: Scorer, answers: Sequence[tuple[Item, Response]]
    ) -> list[Score | ScoringError]:
        return (
            wait_for(self._grade(scorer, answers))
            if scorer.judges
            else score_freely(scorer, answers)
        )

    def ask(
        self, model: Model, manners: Manners, requests: Sequence[Request]
    ) -> list[Response | None]:
        """None for a request that got no answer."""
        return self.converse(model, manners, [partial(_once, request) for request in requests])

    def converse(
        self, model: Model, manners: Manners, talks: Sequence[Talk]
    ) -> list[Response | None]:
        """None for a talk in which the model or an environment failed."""
        return wait_for(self._converse(model, manners, talks))

    def failed(self, attempt: int, error: CallError, *, final: bool) -> None:
        """There is no result to record it against. The check reports what was left unscored."""

    def billed(self, model: str, billed: Billed, *, judge: bool) -> None:
        add_failed(self._batch, billed, judge=judge, run=self._work, model=model)

    def assumed(self, model: str, usage: Usage) -> None:
        add_assumed(self._batch, usage, run=self._work, model=model)

    def judged(self, model: str, reply: Response) -> None:
        self.served_judges.update(filter(None, [reply.served_model]))
        add_call(self._batch, reply, run=self._work, purpose="judge", model=model)

    async def _grade(
        self, scorer: Scorer, answers: Sequence[tuple[Item, Response]]
    ) -> list[Score | ScoringError]:
        grader = Grader(scorer, self._budget())

        async def one(answer: tuple[Item, Response]) -> Score | ScoringError:
            try:
                return await grader.grade(*answer, self)
            except ScoringError as error:
                return error

        async with judges_open(scorer):
            return await self._each(one, answers)

    async def _converse(
        self, model: Model, manners: Manners, talks: Sequence[Talk]
    ) -> list[Response | None]:
        caller = Caller(model, manners, self._budget())
        room = asyncio.Semaphore(caller.concurrency)

        async def act(request: Request) -> Response:
            reply = await caller.call(request, self)
            add_call(self._batch, reply, run=self._work, purpose="agent", model=model.spec.id)
            return reply

        async def one(talk: Talk) -> Response | None:
            try:
                async with room:
                    return await talk(act)
            except (CallError, ScoringError):
                return None

        try:
            await model.open()
            return await self._each(one, talks)
        finally:
            await model.close()

    async def _each(
        self, work: Callable[[_In], Awaitable[_Out]], inputs: Iterable[_In]
    ) -> list[_Out]:
        tasks = [asyncio.ensure_future(work(each)) for each in inputs]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            batch, self._batch = self._batch, Batch()
            with self._store.writing() as writer:
                writer.write(batch)

    def _budget(self) -> Budget:
        so_far = spent(self._store, self._work), largest_call(self._store, self._work)
        return Budget([Allowance(self._owner, self._cap, *so_far)])


async def _once(request: Request, act: Actor) -> Response:
    return await act(request)


def score_freely(
    scorer: Scorer, answers: Sequence[tuple[Item, Response]]
) -> list[Score | ScoringError]:
    scores: list[Score | ScoringError] = []
    for item, response in answers:
        try:
            scores.append(scorer.score(item, response))
        except ScoringError as error:
            scores.append(error)
    return scores
