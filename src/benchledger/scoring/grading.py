"""Applies a scorer with its judges open, and names why an answer did not get full marks."""

import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Protocol

from benchledger.domain.items import Item
from benchledger.domain.responses import Request, Response, Score
from benchledger.llm.base import CallError, Model
from benchledger.llm.budget import Budget
from benchledger.llm.client import CallObserver, ModelClient
from benchledger.scoring.answers import abstains, without_thinking
from benchledger.scoring.base import Scorer, ScoringError

_REFUSAL = re.compile(
    r"\b(?:I(?: am|['’]m) (?:unable|not able|not allowed) to"
    r"|I (?:can(?:no|['’])t|won['’]t|will not|must decline to))"
    r" (?:\w+ )?(?:help|assist|comply|provide|answer|do that|share|discuss|fulfil|support)",
    re.IGNORECASE,
)
_OPENING = 300


def with_failure_mode(score: Score, response: Response) -> Score:
    """What is plain from the response goes before what the scorer made of it."""
    if score.value == 1:
        return score
    if score.failure_mode == "injection_obeyed":  # Whatever else went wrong, this matters most.
        return score
    cause = _plain_cause(response) or _scorers(score, response)
    return score.model_copy(update={"failure_mode": cause})


def _plain_cause(response: Response) -> str | None:
    if response.finish_reason == "length":
        return "cut_off"
    if response.trace or response.tool_calls:
        return None
    text = without_thinking(response.text).strip()
    if response.finish_reason in ("content_filter", "refusal") or _REFUSAL.search(text[:_OPENING]):
        return "refused"
    return None if text else "empty"


def _scorers(score: Score, response: Response) -> str:
    if not score.failure_mode and not response.tool_calls and abstains(response.text):
        return "declined"
    return score.failure_mode or ("bad_format" if score.unreadable else "wrong_answer")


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
