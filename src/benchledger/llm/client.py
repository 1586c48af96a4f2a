"""Calls a model with retries, time-outs and a rate limit, within a budget."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Protocol

from benchledger.domain.models import CallLimits
from benchledger.domain.responses import Request, Response
from benchledger.domain.spending import BilledUsage, Usage
from benchledger.llm.base import CallError, Model, StopReason, StopRequested
from benchledger.llm.budget import Budget, CostMeter, reported_usage
from benchledger.llm.event_loop import Stopwatch
from benchledger.llm.failures import CallErrorFactory
from benchledger.llm.limiter import SILENCE_S, HeadStart, Turn
from benchledger.llm.shared_limits import SharedLimits
from benchledger.llm.stopping import LONGEST_RETRY_AFTER_S, StopRule
from benchledger.llm.usage import cost

_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 20
_FEWEST_TIME_OUTS = 3
_MAY_BE_BILLED = ("timeout", "invalid_reply")


class CallObserver(Protocol):
    """Is told of each failed attempt, and of spending that the answer itself does not show."""

    def failed(self, attempt: int, error: CallError, *, final: bool) -> None: ...

    def billed(self, model: str, billed: BilledUsage, *, judge: bool) -> None:
        """Note the usage that the provider reported for an attempt that failed."""

    def assumed(self, model: str, usage: Usage) -> None:
        """Note usage that was charged to the budget beyond what the provider reported."""


class ModelClient:
    """Calls one model with retries and a rate limit, within a budget."""

    def __init__(
        self,
        model: Model,
        limits: CallLimits,
        budget: Budget,
        shared: SharedLimits,
        *,
        judge: bool = False,
    ) -> None:
        self.model = model
        self._is_judge = judge
        self.concurrency = limits.concurrency or model.concurrency
        self._max_attempts = limits.max_attempts
        self._budget = budget
        self._limiters = shared.join(model, limits)
        self._head_start = HeadStart(is_over=bool(self._limiters.key.answers))
        self._meter = CostMeter(model)
        self._stop_rule = StopRule(model)

    async def call(self, request: Request, observer: CallObserver) -> Response:
        """Get an answer, retrying transient failures.

        Raises the last `CallError` if this request fails, or `StopRequested` if other requests
        would do no better.
        """
        try:
            return await self._call(request, observer)
        except StopRequested as error:
            if not (self._is_judge and error.stop.needs_user):
                raise
            stop = replace(error.stop, message=f"The judge cannot be used. {error}")
            raise StopRequested(stop) from error

    async def _call(self, request: Request, observer: CallObserver) -> Response:
        attempt, time_outs, probe = 0, 0, partial(self._probe, observer)
        while True:
            attempt += 1
            try:
                async with self._head_start.waiting():
                    response = await self._attempt_within_budget(
                        request, attempt, time_outs, observer
                    )
            except CallError as raised:
                if any(raised.billed):
                    observer.billed(
                        self.model.spec.id, self._billed_for(raised), judge=self._is_judge
                    )
                error = await self._stop_rule.attribute(request, raised, probe)
                time_outs += error.kind == "timeout"
                final = not error.transient or self._has_tried_enough(attempt, time_outs)
                observer.failed(attempt, error, final=final)
                if stop := self._stop_rule.after_failure(error, attempt, final=final):
                    raise StopRequested(stop) from error
                if final:
                    await self._stop_rule.check_rejection(request, error, probe)
                    raise error from None
                await asyncio.sleep(error.retry_after or _backoff(attempt))
            else:
                self._stop_rule.note_answer(request)
                return response

    def _has_tried_enough(self, attempts: int, time_outs: int) -> bool:
        waited_s = time_outs * self.model.spec.access.timeout
        return attempts == self._max_attempts or (
            time_outs >= _FEWEST_TIME_OUTS and waited_s >= SILENCE_S
        )

    async def _probe(self, observer: CallObserver, request: Request) -> Response:
        """Make one attempt that belongs to no item, and record only what it cost."""
        record = partial(observer.billed, self.model.spec.id, judge=self._is_judge)
        try:
            response = await self._attempt_within_budget(request, 1, 0, observer)
        except CallError as error:
            if any(error.billed):
                record(self._billed_for(error))
            raise
        record(reported_usage(response))
        return response

    async def _attempt_within_budget(
        self, request: Request, attempt: int, time_outs: int, observer: CallObserver
    ) -> Response:
        if not self._budget.is_capped:
            async with self._turn():
                return await self._attempt(request, attempt, time_outs)
        reserved = await self._budget.reserve(self._meter, request)
        charged = known = Usage()
        try:
            async with self._turn():
                charged = reserved.worst_case  # A call that is given up on may still be billed.
                response = await self._attempt(request, attempt, time_outs)
            charged, known = self._meter.charge(request, response), reported_usage(response).usage
            return response
        except CallError as error:
            if any(error.billed):
                charged = self._meter.charge_attempt(request, error.billed)
                known = self._billed_for(error).usage
            elif error.kind not in _MAY_BE_BILLED:
                charged = Usage()
            raise
        finally:
            self._budget.settle(self._meter, reserved, charged)
            if charged != known:
                observer.assumed(self.model.spec.id, charged.minus(known))

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Wait until the limiters allow a call."""
        own, key, server = self._limiters
        async with own, key, server:
            if own.is_silent:
                raise StopRequested(self._silence())
            await own.keep_rate()
            with self._head_start.sending():
                yield

    async def _attempt(self, request: Request, attempt: int, time_outs: int) -> Response:
        own, key, server = self._limiters
        stopwatch, own_turn, turn = Stopwatch(), own.note_call(), server.note_call()
        try:
            response = await self._complete_in_time(request, turn)
        except CallError as error:
            if error.kind == "rate_limit":
                pause_s = error.retry_after or _backoff(attempt)
                for limiter in self._limiters:
                    # A longer wait stops this model's run, and must not hold up the others'.
                    limiter.note_rate_limit(pause_s if pause_s <= LONGEST_RETRY_AFTER_S else 0)
            elif error.kind == "timeout":
                own.note_time_out(own_turn, is_first=not time_outs)
                server.note_time_out(turn, is_first=not time_outs)
            raise
        # A model that answers on another thread is timed there.
        latency = stopwatch.read() if response.latency_s is None else response.latency_s
        own.note_answer(own_turn, None)
        key.note_answer(turn, None)
        server.note_answer(turn, latency)
        return response.model_copy(update={"latency_s": latency and round(latency, 4)})

    async def _complete_in_time(self, request: Request, turn: Turn) -> Response:
        if self.model.server is None:
            return await self.model.complete(request)
        try:
            async with asyncio.timeout(None) as timeout:
                with self._limiters.server.timing_out(
                    turn, timeout, self.model.spec.access.timeout
                ):
                    return await self.model.complete(request)
        except TimeoutError:
            raise CallErrorFactory(self.model.spec).timed_out() from None

    def _silence(self) -> StopReason:
        return StopReason(
            "outage",
            f"{self.model.spec.title} has answered nothing for {SILENCE_S // 60} minutes. Check "
            "its server, or raise its timeout.",
        )

    def _billed_for(self, error: CallError) -> BilledUsage:
        """Return what a failed attempt was billed, taking a count that it omits as zero."""
        tokens_in, tokens_out = error.billed.input_tokens or 0, error.billed.output_tokens or 0
        return BilledUsage(
            tokens_in,
            tokens_out,
            error.billed.cost_usd or cost(self.model.price, tokens_in, tokens_out),
        )


def _backoff(attempt: int) -> float:
    """Return a pause that doubles with each attempt. Jitter spreads calls that failed together."""
    return min(_LONGEST_PAUSE_S, _FIRST_PAUSE_S * 2.0 ** (attempt - 1)) * random.uniform(0.5, 1)
