"""The turns of one episode."""

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from benchledger.domain.errors import InputError
from benchledger.domain.items import Message, ToolCall
from benchledger.domain.responses import Request, Response, Score, total
from benchledger.scoring.episodes.instance import EnvironmentInstance
from benchledger.scoring.episodes.tools import BadCallError, Toolbox
from benchledger.scoring.own import returned_score

Actor = Callable[[Request], Awaitable[Response]]
"""Takes one step: it is shown the conversation so far, and speaks or calls tools."""


async def play(
    instance: EnvironmentInstance, opening: Request, act: Actor, max_steps: int
) -> Response:
    """All steps as one response, with its trace and outcome. Raises `EnvironmentFailedError`."""
    toolbox = await _toolbox(instance, opening)
    trace: list[Message] = []
    steps: list[Response] = []
    while len(steps) < max_steps:
        step = await act(Request(messages=(*opening.messages, *trace), tools=toolbox.tools))
        steps.append(step)
        trace.append(Message(role="assistant", content=step.text, tool_calls=step.tool_calls))
        reactions = await _reactions(instance, toolbox, step)
        if not reactions:
            return _as_one(steps, trace, await _outcome(instance))
        trace += reactions
    reason = f"The episode had not ended after {max_steps} steps."
    unfinished = Score(value=0, failure_mode="step_limit", details={"reason": reason})
    return _as_one(steps, trace, unfinished)


def scripted(answer: Response) -> Actor:
    """Takes the steps of a control's answer, and then falls silent."""
    turns = [turn for turn in answer.trace if turn.role == "assistant"]
    steps = [Response(text=turn.content, tool_calls=turn.tool_calls) for turn in turns] or [answer]
    # A user who speaks again is told the same, so that a control's last words are its own.
    last = Response(text=answer.text)
    remaining = iter([*steps, *[last] * 3])

    async def act(_: Request) -> Response:
        return next(remaining, Response(text=""))

    return act


async def _toolbox(instance: EnvironmentInstance, opening: Request) -> Toolbox:
    own = await instance.get("tools") if instance.has("tools") else ()
    try:
        return Toolbox([*opening.tools, *own] if isinstance(own, list | tuple) else own)
    except ValueError as error:
        raise instance.failure(f"has tools that cannot be offered: {error}.") from None


async def _reactions(
    instance: EnvironmentInstance, toolbox: Toolbox, step: Response
) -> list[Message]:
    """The tools' results, or the user's next words. None ends the episode."""
    if step.tool_calls:
        results = [await _result(instance, toolbox, call) for call in step.tool_calls]
        return [Message(role="tool", content=result) for result in results]
    # Providers refuse a conversation with an empty turn in it.
    if not step.text.strip() or step.finish_reason == "length" or not instance.has("reply"):
        return []
    said = await instance.get("reply", step.text)
    if not isinstance(said, str | None):
        raise instance.failure(f"returned {type(said).__name__} from reply. Return a str or None.")
    return [Message(role="user", content=said)] if said and said.strip() else []


async def _result(instance: EnvironmentInstance, toolbox: Toolbox, call: ToolCall) -> str:
    try:
        result = await instance.get("call", call.name, toolbox.arguments(call))
    except BadCallError as error:
        result = {"error": str(error)}
    try:
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise instance.failure(f"gave {call.name} a result that is not JSON: {error}.") from None


async def _outcome(instance: EnvironmentInstance) -> Score:
    try:
        return returned_score(await instance.get("score"), "returned an invalid score")
    except InputError as error:
        raise instance.failure(str(error)) from None


def _as_one(steps: Sequence[Response], trace: Sequence[Message], outcome: Score) -> Response:
    sums: dict[str, Any] = {
        name: total([getattr(step, name) for step in steps])
        for name in ("input_tokens", "output_tokens", "cost_usd", "latency_s")
    }
    sums["latency_s"] = sums["latency_s"] and round(sums["latency_s"], 4)
    return Response(
        text=steps[-1].text,
        reasoning="\n\n".join(filter(None, (step.reasoning for step in steps))) or None,
        finish_reason=steps[-1].finish_reason,
        served_model=steps[-1].served_model,
        trace=tuple(trace),
        outcome=outcome,
        **sums,
    )
