"""Decides when a model's failures mean that no further call to it is worth making."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from benchledger.domain.items import Message
from benchledger.domain.responses import Request, Response
from benchledger.domain.values import JsonObject
from benchledger.llm.base import CallError, Model, StopReason, StopRequested
from benchledger.llm.chat import ModelTurn

LONGEST_RETRY_AFTER_S = 600
_ATTEMPTS_TO_CONNECT = 3
_OUTAGE_CALLS = 25
_REJECTIONS_TO_PROBE = 6
# It says "JSON" because OpenAI's JSON mode refuses a prompt that does not.
_PROBE_TEXT = "Reply with the JSON object {} and nothing else."
_PROBE_TOOL = {
    "name": "get_time",
    "description": "Tells the time in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}


@dataclass
class _Rejections:
    """The requests of one kind that were rejected since the last was answered."""

    in_a_row: int = 0
    limit: int = _REJECTIONS_TO_PROBE
    any_answered: bool = False


class StopRule:
    """Follows how one model's attempts end, and says when to stop calling it."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._has_answered = False
        self._answered_variables: JsonObject = {}
        self._failures_in_a_row = 0
        # A server may take the first step of every episode, and reject every second one.
        self._openings, self._later_steps = _Rejections(), _Rejections()
        self._probing = asyncio.Lock()
        self._is_usable: bool | None = None
        self._rejects_all: StopReason | None = None

    def note_answer(self, request: Request) -> None:
        self._has_answered, self._failures_in_a_row = True, 0
        self._answered_variables = request.variables
        rejections = self._rejections_like(request)
        rejections.in_a_row, rejections.any_answered = 0, True

    async def attribute(
        self, request: Request, error: CallError, send: Callable[[Request], Awaitable[Response]]
    ) -> CallError:
        """Return the error, or the item's own error if a probe shows that the model can be used.

        One probe is enough. If the account fails later, `check_rejection` finds that out.
        """
        if error.as_item_error is None:
            return error
        async with self._probing:
            if self._is_usable is None:
                try:
                    await send(self._shortened(request))
                    self._is_usable = True
                except CallError:
                    self._is_usable = False
        return error.as_item_error if self._is_usable else error

    async def check_rejection(
        self, request: Request, error: CallError, send: Callable[[Request], Awaitable[Response]]
    ) -> None:
        """Note a request that failed for good. Raises `StopRequested` if every other would too.

        Neither a 400 nor a count of them says whether the items or the settings are at fault: long
        items may come first, be rejected sooner than others are answered, or be all that a resumed
        run has left. So after a few in a row, `send` gets a probe: a short request with the same
        settings. Callers that are rejected meanwhile wait for its result.
        """
        # A request with a schema is sent again without it, and counts then.
        if error.kind != "rejected" or error.status is None or request.reply_schema:
            return
        rejections = self._rejections_like(request)
        rejections.in_a_row += 1
        async with self._probing:
            if not self._rejects_all and rejections.in_a_row >= rejections.limit:
                await self._probe(request, send)
        if self._rejects_all:
            raise StopRequested(self._rejects_all) from error

    def after_failure(self, error: CallError, attempt: int, *, final: bool) -> StopReason | None:
        """Note a failed attempt, and return the reason to stop, if there is one."""
        if error.fatal:
            return StopReason(error.kind, str(error), needs_user=True)
        if (error.retry_after or 0) > LONGEST_RETRY_AFTER_S:
            minutes = (error.retry_after or 0) / 60
            return StopReason("rate_limit", f"{error} It asks us to wait {minutes:.0f} minutes.")
        # A user's own server was found when the model was opened. A provider's was not tried.
        untried = not (self._has_answered or self._model.spec.access.address)
        if error.kind == "connection" and untried and attempt >= _ATTEMPTS_TO_CONNECT:
            return StopReason("unreachable", str(error), needs_user=True)
        self._failures_in_a_row += final and error.transient
        if self._failures_in_a_row >= _OUTAGE_CALLS:
            return StopReason("outage", f"{_OUTAGE_CALLS} items in a row failed. The last: {error}")
        return None

    def _rejections_like(self, request: Request) -> _Rejections:
        is_later = any(isinstance(turn, ModelTurn) for turn in request.messages)
        return self._later_steps if is_later else self._openings

    async def _probe(
        self, rejected: Request, send: Callable[[Request], Awaitable[Response]]
    ) -> None:
        rejections = self._rejections_like(rejected)
        rejections.limit *= 4
        try:
            await send(self._shortened(rejected))
        except CallError as error:
            if error.fatal:
                self._rejects_all = StopReason(error.kind, str(error), needs_user=True)
            elif error.kind == "rejected" and rejections.in_a_row:  # No answer came meanwhile.
                sent = (
                    "body and headers" if self._model.spec.is_http else "parameters and its account"
                )
                message = (
                    f"{error} It rejected several requests in a row, and then a short test request "
                    f"too, so the items are not the cause. Check its {sent}."
                )
                self._rejects_all = StopReason("rejected", message, needs_user=True)
            else:
                rejections.limit //= 2  # That showed nothing.

    def _shortened(self, request: Request) -> Request:
        """Return a request of the same form, without the texts and tools of its item.

        A model may need variables. It gets those of an item that was answered, if there is one.
        """
        variables = self._answered_variables or request.variables
        return self._short_messages(request).model_copy(update={"variables": variables})

    def _short_messages(self, request: Request) -> Request:
        spec, question = self._model.spec, Message(role="user", content=_PROBE_TEXT)
        messages = [Message(role="system", content="Be brief.")] if spec.system else []
        messages.append(question)
        turn = next((turn for turn in request.messages if isinstance(turn, ModelTurn)), None)
        if turn and not self._later_steps.any_answered:
            results = [Message(role="tool", content="OK")] * len(turn.tool_calls)
            return Request(
                messages=(*messages, turn, *(results or [question])), tools=request.tools
            )
        if "tool_choice" in spec.parameters:  # It needs tools, and may name one.
            return Request(messages=tuple(messages), tools=request.tools)
        # Once an item was answered, a model without tools is worth asking the others.
        offers_tools = request.tools and not self._has_answered
        return Request(messages=tuple(messages), tools=(_PROBE_TOOL,) if offers_tools else ())
