"""A scorer at work, with its judges open."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Protocol

from benchledger.domain.items import Item
from benchledger.domain.responses import Request, Response, Score
from benchledger.llm.base import CallError, Model
from benchledger.llm.budget import Budget
from benchledger.llm.client import CallObserver, ModelClient
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.scoring.failure_modes import with_failure_mode


class JudgeObserver(CallObserver, Protocol):
    def judged(self, model: str, reply: Response) -> None:
        """A judge replied, whether or not the reply is of any use."""


@asynccontextmanager
async def judges_open(scorer: Scorer) -> AsyncIterator[None]:
    """Raises `InputError` for a judge that cannot be reached, before anything is spent."""
    async with AsyncExitStack() as stack:
        for model, _ in scorer.judges:
            stack.push_async_callback(model.close)
            await model.open()
        yield


class Grader:
    def __init__(self, scorer: Scorer, budget: Budget) -> None:
        self._scorer = scorer
        self._callers = {
            id(model): ModelClient(model, manners, budget, judge=True)
            for model, manners in scorer.judges
        }

    @property
    def concurrency(self) -> int:
        """How many answers are worth grading at once."""
        return max((caller.concurrency for caller in self._callers.values()), default=1)

    async def grade(self, item: Item, response: Response, witness: JudgeObserver) -> Score:
        """Raises `ScoringError`, or `Halt` when no judge can be called any more."""

        async def ask(judge: Model, request: Request) -> Response:
            reply = await self._callers[id(judge)].call(request, witness)
            witness.judged(judge.spec.id, reply)
            return reply

        try:
            return with_failure_mode(await self._scorer.grade(item, response, ask), response)
        except CallError as error:
            raise ScoringError(f"The judge gave no verdict. {error}") from error
