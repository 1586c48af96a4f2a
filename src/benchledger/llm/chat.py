"""The chat completion format, which servers, LiteLLM and mistralrs all speak."""

import json
import re
from collections.abc import Sequence
from itertools import count
from typing import Any

from benchledger.domain.items import Message, ToolCall
from benchledger.domain.responses import Request, Response
from benchledger.domain.spending import Billed
from benchledger.llm.base import CallError

_OPENING = re.compile(r"\s*<(think|thinking)>")
_NOT_IN_A_NAME = re.compile(r"[^\w.-]", re.ASCII)
_CUT_OFF = {"max_tokens", "model_length", "MAX_TOKENS"}


def chat_fields(request: Request) -> dict[str, Any]:
    """The part of a request's body that differs from item to item."""
    fields: dict[str, Any] = {"messages": chat_messages(request.messages)}
    if request.tools:
        fields["tools"] = [
            tool if "type" in tool else {"type": "function", "function": tool}
            for tool in request.tools
        ]
    if request.reply_schema:
        schema = {"name": "reply", "strict": True, "schema": request.reply_schema}
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    return fields


def chat_messages(turns: Sequence[Message]) -> list[dict[str, Any]]:
    """With ids that tie each tool's result to its call: nine letters and digits, for Mistral."""
    ids = (f"call{number:05d}" for number in count(1))
    messages: list[dict[str, Any]] = []
    waiting: list[str] = []
    for turn in turns:
        message: dict[str, Any] = {"role": turn.role, "content": turn.content}
        if turn.tool_calls:
            message["tool_calls"] = [_sent(call, next(ids)) for call in turn.tool_calls]
            waiting = [call["id"] for call in message["tool_calls"]]
        elif turn.role == "tool" and waiting:
            message["tool_call_id"] = waiting.pop(0)
        messages.append(message)
    return messages


def call_arguments(call: ToolCall) -> dict[str, Any] | None:
    """None unless they are a JSON object. Some servers write nothing for no arguments."""
    try:
        arguments = json.loads(call.arguments.strip() or "{}")
        json.dumps(arguments, allow_nan=False)
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def _sent(call: ToolCall, call_id: str) -> dict[str, Any]:
    """Servers refuse a history with a malformed call in it. Its result quotes what was written."""
    name = _NOT_IN_A_NAME.sub("_", call.name)[:64] or "_"
    function = {"name": name, "arguments": call.arguments if call_arguments(call) else "{}"}
    return {"id": call_id, "type": "function", "function": function}


def parse_completion(completion: Any, billed: Billed) -> Response:
    """Raises `ValueError` for anything but a chat completion."""
    try:
        return _response(completion, billed)
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("not a chat completion") from error


def _response(completion: Any, billed: Billed) -> Response:
    choice = completion["choices"][0]
    message = choice["message"]
    finish_reason = choice.get("finish_reason")
    # LiteLLM turns a reason that it doesn't know into "stop", and keeps the real one here.
    native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
    if {finish_reason, native} & {"error", "abort"}:
        raise CallError("server", "The server failed in the middle of its answer.")
    text, thought = split_reasoning(_text(message.get("content")) or message.get("refusal") or "")
    reasonings = (message.get("reasoning_content"), message.get("reasoning"), thought)
    return Response(
        text=text,
        reasoning=next((r for r in reasonings if r and isinstance(r, str)), None),
        tool_calls=tuple(map(tool_call, message.get("tool_calls") or ())),
        finish_reason="length" if finish_reason in _CUT_OFF else finish_reason,
        served_model=completion.get("model") or None,
        **billed._asdict(),
    )


def split_reasoning(text: str) -> tuple[str, str | None]:
    """The answer, and what the model thought before it. A cut-off thought leaves no answer."""
    if opening := _OPENING.match(text):
        thought, _, answer = text[opening.end() :].partition(f"</{opening[1]}>")
    elif "</think>" in text and "<think>" not in text:
        # Some chat templates put the opening tag into the prompt.
        thought, _, answer = text.partition("</think>")
    else:
        return text, None
    return answer.lstrip(), thought.strip() or None


def tool_call(call: Any) -> ToolCall:
    function = call.get("function", call)
    arguments = function.get("arguments", "")
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(name=function["name"], arguments=written)


def _text(content: Any) -> str | None:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    if content is None or isinstance(content, str):
        return content
    raise TypeError("The content is not text.")
