"""Calls models outside a run, within a budget and a deadline, and records every call.

    session = ModelSession(store, "audit-7f3a", BudgetLimit(budget_usd=1), "audit")
    replies = session.ask(model, limits, requests)

Asynchronous code enters the session, and makes its calls one by one:

    async with session:
        reply = await session.call(model, limits, request)
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Self, TypeVar

from benchledger.domain.items import Item
from benchledger.domain.models import CallLimits
from benchledger.domain.responses import Request, Response, Score
from benchledger.domain.spending import BudgetLimit
from benchledger.llm.base import OUT_OF_TIME, CallError, Deadline, Model, StopReason, StopRequested
from benchledger.llm.budget import Budget, require_prices
from benchledger.llm.client import ModelClient
from benchledger.llm.event_loop import wait_for
from benchledger.llm.shared_limits import SharedLimits
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.scoring.episodes.rollout import Actor
from benchledger.scoring.grading import Grader, open_judges
from benchledger.sessions.accounting import BudgetScope, CallRecorder, ReplyHook, read_budget
from benchledger.storage.store import Batch, Store

_In = TypeVar("_In")
_Out = TypeVar("_Out")

Conversation = Callable[[Actor], Awaitable[Response]]
"""A coroutine function that gets one answer from a model, in as many calls as that takes."""

_UNPAID = StopReason(
    "budget",
    "The scorer costs money, so only an audit that is given --budget calls it, up to 280 "
    "times. The budget cannot count what those calls cost.",
)


class ModelSession(CallRecorder):
    """Calls models for one piece of work, and commits each call as soon as it ends.

    Its methods raise `StopRequested` when the budget or the time runs out, or a model cannot be
    used at all. They raise `InputError` for a model of unknown price if the cap is in dollars.
    """

    def __init__(
        self,
        store: Store,
        work: str,
        cap: BudgetLimit,
        owner: str,
        deadline: Deadline | None = None,
    ) -> None:
        """All spending under the id `work` counts against `cap`. `owner` names it in messages."""
        super().__init__(partial(_committing_batch, store), work)
        self.served_judges: set[str] = set()
        self._store, self._cap, self._owner, self._deadline = store, cap, owner, deadline
        self._scope = BudgetScope(owner, cap, work)
        self._budget: Budget | None = None
        self._limits = SharedLimits()
        self._clients: dict[int, _Client] = {}
        self._closing = AsyncExitStack()

    async def __aenter__(self) -> Self:
        """Reads the budget anew, so that it counts what the work has spent elsewhere."""
        self._budget, self._limits = read_budget(self._store, self._scope), SharedLimits()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._budget, self._clients = None, {}
        await self._closing.aclose()

    async def call(
        self, model: Model, limits: CallLimits, request: Request, keep: ReplyHook | None = None
    ) -> Response:
        """Gets one reply, with retries. Raises the last `CallError` if there is none.

        A model is opened at its first call, so work that is replayed needs no server or weights.
        """
        client = self._client(model, limits)
        async with client.stopper.watching(self._deadline):
            async with client.opening:
                if not client.is_open:
                    await model.open()
                    client.is_open = True
            reply = await client.caller.call(request, self)
        self.replied("agent", model.spec.id, reply, keep)
        return reply

    def ask(
        self,
        model: Model,
        limits: CallLimits,
        requests: Sequence[Request],
        keep: Sequence[ReplyHook | None] = (),
    ) -> list[Response | None]:
        """Gets a reply to each request, or None where it failed. `keep` has a hook for each."""
        calls = [
            partial(self.call, model, limits, request, its_keep)
            for request, its_keep in zip(requests, keep or [None] * len(requests), strict=True)
        ]
        return wait_for(self._answer(model, limits, calls))

    def converse(
        self, model: Model, limits: CallLimits, talks: Sequence[Conversation]
    ) -> list[Response | None]:
        """Runs each conversation to its answer, or None if the model or environment failed."""
        act = partial(self.call, model, limits)
        return wait_for(self._answer(model, limits, [partial(talk, act) for talk in talks]))

    def require_consent(self, scorer: Scorer) -> None:
        """Raises `StopRequested` for a paid function, except in a user's audit with a budget."""
        has_budget = self._cap.budget_usd or self._cap.budget_tokens
        if scorer.is_paid and not (self._owner == "audit" and has_budget):
            raise StopRequested(_UNPAID)

    def grade(
        self, scorer: Scorer, answers: Sequence[tuple[Item, Response]]
    ) -> list[Score | ScoringError]:
        """Scores each answer. A scorer without judges is not subject to budget or deadline."""
        self.require_consent(scorer)
        if not scorer.judges:
            return score_without_judges(scorer, answers)
        require_prices(self._cap, (judge for judge, _ in scorer.judges))
        return wait_for(self._grade(scorer, answers))

    def on_judge_reply(self, model: str, reply: Response) -> None:
        self.served_judges.update(filter(None, [reply.served_model]))
        super().on_judge_reply(model, reply)

    async def _answer(
        self, model: Model, limits: CallLimits, calls: Sequence[Callable[[], Awaitable[Response]]]
    ) -> list[Response | None]:
        async def one(call: Callable[[], Awaitable[Response]]) -> Response | None:
            try:
                return await call()
            except (CallError, ScoringError):
                return None

        async with self:
            return await _map_concurrently(
                one, calls, self._client(model, limits).caller.concurrency
            )

    async def _grade(
        self, scorer: Scorer, answers: Sequence[tuple[Item, Response]]
    ) -> list[Score | ScoringError]:
        grader = Grader(scorer, read_budget(self._store, self._scope), SharedLimits())

        async def one(answer: tuple[Item, Response]) -> Score | ScoringError:
            try:
                return await grader.grade(*answer, self)
            except ScoringError as error:
                return error

        async with _Stopper().watching(self._deadline), open_judges(scorer):
            return await _map_concurrently(one, answers, grader.concurrency)

    def _client(self, model: Model, limits: CallLimits) -> "_Client":
        assert self._budget is not None, "calls are made within `async with session`"
        if id(model) not in self._clients:
            require_prices(self._cap, [model])
            self._clients[id(model)] = _Client(
                ModelClient(model, limits, self._budget, self._limits)
            )
            self._closing.push_async_callback(model.close)
        return self._clients[id(model)]


def score_without_judges(
    scorer: Scorer, answers: Sequence[tuple[Item, Response]]
) -> list[Score | ScoringError]:
    """Scores each answer without asking a judge. A `ScoringError` is returned, not raised."""
    scores: list[Score | ScoringError] = []
    for item, response in answers:
        try:
            scores.append(scorer.score(item, response))
        except ScoringError as error:
            scores.append(error)
    return scores


class _Stopper:
    """Cancels one model's calls at the deadline, or once one of them finds the model unusable.

    Otherwise the other calls would go on with a refused key, or wait out a long rate limit.
    """

    def __init__(self) -> None:
        self._stop: StopReason | None = None
        self._timeouts: set[asyncio.Timeout] = set()

    @asynccontextmanager
    async def watching(self, deadline: Deadline | None) -> AsyncIterator[None]:
        if self._stop:
            raise StopRequested(self._stop)
        timeout = asyncio.timeout(deadline.seconds_left() if deadline else None)
        try:
            async with timeout:
                self._timeouts.add(timeout)
                try:
                    yield
                finally:
                    self._timeouts.remove(timeout)
        except TimeoutError:
            raise StopRequested(self._stop or OUT_OF_TIME) from None
        except StopRequested as error:
            if error.stop.reason != "budget":  # A smaller request may still fit.
                self._stop = self._stop or error.stop
                for other in self._timeouts:
                    if not other.expired():
                        other.reschedule(asyncio.get_running_loop().time())
            raise


@dataclass
class _Client:
    """What a session keeps for one model, for as long as it is entered."""

    caller: ModelClient
    stopper: _Stopper = field(default_factory=_Stopper)
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_open: bool = False


@contextmanager
def _committing_batch(store: Store) -> Iterator[Batch]:
    """Yields a batch and commits it, even if the block raises, since the call is paid for."""
    batch = Batch()
    try:
        yield batch
    finally:
        with store.writing() as writer:
            writer.write(batch)


async def _map_concurrently(
    work: Callable[[_In], Awaitable[_Out]], inputs: Iterable[_In], concurrency: int
) -> list[_Out]:
    """Applies `work` to each input, `concurrency` at a time. The first error cancels the rest."""
    results: dict[int, _Out] = {}
    queue = enumerate(inputs)

    async def worker() -> None:
        for index, each in queue:
            results[index] = await work(each)

    tasks = [asyncio.create_task(worker()) for _ in range(concurrency)]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return [results[index] for index in range(len(results))]
