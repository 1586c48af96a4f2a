"""Plays one episode: the model's turns, its tool calls and the environment's replies."""

import asyncio
import inspect
import json
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.items import Message, ToolCall
from benchledger.domain.responses import Request, Response, Score, total
from benchledger.llm.chat import ModelTurn, call_arguments
from benchledger.llm.threads import BlockedError, Executor, ThreadCall
from benchledger.scoring.base import ScoringError, shorten
from benchledger.scoring.custom import parse_score
from benchledger.scoring.grading import score_unanswered
from benchledger.scoring.thinking import without_thinking

if TYPE_CHECKING:
    from benchledger.scoring.json_schemas import Schema


_CLOSE_WHEN_STOPPING_S = 5


class EnvironmentFailedError(ScoringError):
    """The environment failed, through no fault of the model, so the episode has no score."""


class EnvironmentInstance:
    """Holds one episode's environment object, and calls its methods within a timeout.

    Its synchronous methods all run on one thread, which an SQLite connection or a browser requires.
    """

    def __init__(
        self,
        name: str,
        describe: Callable[[BaseException], str],
        timeout: float | None,
        executor: Executor,
        tags_named: str = "",
    ) -> None:
        """`timeout` is None for a built-in environment, which never blocks and needs no thread.

        `tags_named` has the tags that its code reads, which are therefore not removed as thinking.
        """
        self.tags_named = tags_named
        self._name, self._describe, self._timeout = name, describe, timeout
        self._executor = executor
        self._object: Any = None
        self._queue: SimpleQueue[ThreadCall | None] = SimpleQueue()

    async def start(self, make: Callable[[], object]) -> None:
        if self._timeout is not None:
            # A daemon, so that exit waits for no hung method.
            threading.Thread(target=self._serve, daemon=True).start()
        self._object = await self._run_guarded("__init__", make)

    def has(self, member: str) -> bool:
        return inspect.getattr_static(self._object, member, None) is not None

    async def get(self, member: str, *arguments: object) -> Any:
        """Returns the value of an attribute, or the result of calling it if it is a method."""

        def read() -> object:
            value = getattr(self._object, member)
            return value(*arguments) if callable(value) else value

        return await self._run_guarded(member, read)

    async def close(self) -> None:
        """Calls the environment's `close`, if it has one, and ends the thread.

        A failure to clean up is ignored, since it changes nothing about what was measured.
        """
        stopping = (task := asyncio.current_task()) and task.cancelling()
        try:
            if self.has("close"):
                with suppress(EnvironmentFailedError, BlockedError, TimeoutError):
                    async with asyncio.timeout(_CLOSE_WHEN_STOPPING_S if stopping else None):
                        await self.get("close")
        finally:
            self._queue.put(None)

    def failure(self, what: str) -> EnvironmentFailedError:
        return EnvironmentFailedError(f"The environment {self._name} {what}")

    async def _run_guarded(self, member: str, work: Callable[[], Any]) -> Any:
        """Runs `work`, and raises `EnvironmentFailedError` if it fails or times out."""
        if self._timeout is None:
            try:
                return work()
            except Exception as raised:
                error: BaseException | None = raised
        else:
            try:
                result, error, _ = await self._executor.call(work, self._timeout, self._queue.put)
            except TimeoutError:
                what = f"took over {self._timeout:g} s in {member}. Raise its timeout."
                raise self.failure(what) from None
        if error is not None:
            raise self.failure(f"failed in {member}: {self._describe(error)}")
        return result

    def _serve(self) -> None:
        for call in iter(self._queue.get, None):
            call.run()


class BadCallError(Exception):
    """The model made an invalid tool call. It gets the message as the result, and may try again."""


class Toolbox:
    """Holds the tools of an episode, and validates the model's calls against their definitions."""

    def __init__(self, tools: object) -> None:
        """Raises `ValueError` for anything but a list of function definitions."""
        if isinstance(tools, str) or not isinstance(tools, Sequence):
            raise ValueError(f"they should be a list, not {type(tools).__name__}")
        try:
            self.tools: tuple[dict[str, Any], ...] = json.loads(json.dumps(tools, allow_nan=False))
            functions = [tool.get("function", tool) for tool in self.tools]
            self._parameters = {each["name"]: each.get("parameters") or {} for each in functions}
        except (AttributeError, KeyError, TypeError):
            raise ValueError("each should be JSON: {name, description, parameters}") from None
        if len(self._parameters) < len(functions):
            raise ValueError("two have the same name")
        self._schemas = {
            name: _compile_schema(json.dumps(each)) for name, each in self._parameters.items()
        }

    def arguments(self, call: ToolCall) -> dict[str, Any]:
        """Returns a call's arguments. Raises `BadCallError` unless they fit a tool's definition."""
        if call.name not in self._parameters:
            hint = suggestion(call.name, self._parameters)
            raise BadCallError(f"There is no tool {shorten(call.name)}. {hint}".strip())
        arguments = call_arguments(call)
        if arguments is None:
            raise BadCallError(f"The arguments are not a JSON object: {shorten(call.arguments)}")
        if violation := self._schemas[call.name].violation(arguments):
            raise BadCallError(f"Invalid arguments for {call.name}. {violation}")
        return arguments


@lru_cache(maxsize=1024)
def _compile_schema(written: str) -> "Schema":
    from benchledger.scoring.json_schemas import Schema

    parameters = json.loads(written)
    if not isinstance(parameters, dict):
        raise ValueError("parameters should be a JSON Schema object")
    # An invented argument would make `method(**arguments)` raise, which is no fault of the user's.
    return Schema({"additionalProperties": False} | parameters)


Actor = Callable[[Request], Awaitable[Response]]
"""Takes one step: it is shown the conversation so far, and speaks or calls tools."""


async def play(
    instance: EnvironmentInstance, opening: Request, act: Actor, max_steps: int
) -> Response:
    """Plays an episode, and returns all its steps as one response with a trace and an outcome.

    A step is one call to `act`. An episode that has not ended after `max_steps` scores 0. Raises
    `EnvironmentFailedError` if the environment fails.
    """
    toolbox = await _load_toolbox(instance, opening)
    trace: list[Message] = []
    conversation = list(opening.messages)
    steps: list[Response] = []
    while len(steps) < max_steps:
        step = await act(
            Request(messages=tuple(conversation), tools=toolbox.tools, variables=opening.variables)
        )
        steps.append(step)
        trace.append(Message(role="assistant", content=step.text, tool_calls=step.tool_calls))
        if step.is_unanswered:
            return _merge_steps(steps, trace, score_unanswered(step))
        replies = await _respond_to_step(instance, toolbox, step)
        if not replies:
            return _merge_steps(steps, trace, await _read_outcome(instance))
        trace += replies
        conversation += [ModelTurn.of(step), *replies]
    reason = f"The episode had not ended after {max_steps} steps."
    unfinished = Score(value=0, failure_mode="step_limit", details={"reason": reason})
    return _merge_steps(steps, trace, unfinished)


def scripted_actor(answer: Response) -> Actor:
    """Returns an actor that replays the turns of a known answer, and then says nothing more."""
    turns = [turn for turn in answer.trace if turn.role == "assistant"]
    steps = [Response(text=turn.content, tool_calls=turn.tool_calls) for turn in turns] or [answer]
    # If the user speaks again, the last text is repeated, so that the episode ends with it.
    last = Response(text=answer.text)
    remaining = iter([*steps, *[last] * 3])

    async def act(_: Request) -> Response:
        return next(remaining, Response(text=""))

    return act


async def _load_toolbox(instance: EnvironmentInstance, opening: Request) -> Toolbox:
    own = await instance.get("tools") if instance.has("tools") else ()
    try:
        return Toolbox([*opening.tools, *own] if isinstance(own, list | tuple) else own)
    except ValueError as error:
        raise instance.failure(f"has tools that cannot be offered: {error}.") from None


async def _respond_to_step(
    instance: EnvironmentInstance, toolbox: Toolbox, step: Response
) -> list[Message]:
    """Returns the tools' results, or the user's next message. An empty list ends the episode."""
    if step.tool_calls:
        results = [await _call_tool(instance, toolbox, call) for call in step.tool_calls]
        return [Message(role="tool", content=result) for result in results]
    said = without_thinking(step.text, wanted=instance.tags_named)
    # Providers refuse a conversation with an empty turn in it.
    if not said.strip() or step.finish_reason == "length" or not instance.has("reply"):
        return []
    reply = await instance.get("reply", said)
    if not isinstance(reply, str | None):
        raise instance.failure(f"returned {type(reply).__name__} from reply. Return a str or None.")
    return [Message(role="user", content=reply)] if reply and reply.strip() else []


async def _call_tool(instance: EnvironmentInstance, toolbox: Toolbox, call: ToolCall) -> str:
    try:
        result = await instance.get("call", call.name, toolbox.arguments(call))
    except BadCallError as error:
        result = {"error": str(error)}
    try:
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise instance.failure(f"gave {call.name} a result that is not JSON: {error}.") from None


async def _read_outcome(instance: EnvironmentInstance) -> Score:
    try:
        return parse_score(await instance.get("score"), "returned an invalid score")
    except InputError as error:
        raise instance.failure(str(error)) from None


def _merge_steps(steps: Sequence[Response], trace: Sequence[Message], outcome: Score) -> Response:
    """Merges an episode's steps into one response, summing their tokens, cost and latency."""
    sums: dict[str, Any] = {
        name: total([getattr(step, name) for step in steps])
        for name in ("input_tokens", "output_tokens", "cost_usd", "latency_s")
    }
    sums["latency_s"] = sums["latency_s"] and round(sums["latency_s"], 4)
    found = [step.passages for step in steps if step.passages is not None]
    return Response(
        text=steps[-1].text,
        reasoning="\n\n".join(filter(None, (step.reasoning for step in steps))) or None,
        finish_reason=steps[-1].finish_reason,
        finish_detail=steps[-1].finish_detail,
        served_model=next(filter(None, (step.served_model for step in reversed(steps))), None),
        first_token_s=steps[0].first_token_s,
        passages=tuple(dict.fromkeys(each for some in found for each in some)) if found else None,
        data=next((step.data for step in reversed(steps) if step.data is not None), None),
        trace=tuple(trace),
        outcome=outcome,
        **sums,
    )
