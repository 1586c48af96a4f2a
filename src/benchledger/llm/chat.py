"""Builds requests in the OpenAI chat completion format, which LiteLLM and mistralrs share."""

import json
import re
from collections.abc import Collection, Sequence
from itertools import count, groupby
from typing import Any, Self

from pydantic import Field

from benchledger.domain.items import Message, ToolCall
from benchledger.domain.responses import Request, Response
from benchledger.domain.values import make_storable

INSTRUCTIONS = ("system", "developer")
"""The roles whose messages make up the system prompt."""

_NOT_IN_A_NAME = re.compile(r"[^\w.-]", re.ASCII)
# A model needs these back to go on with its reasoning. A server gets only those that it sent, under
# its own names, since strict ones refuse a field that they do not know.
_REASONING_FIELDS = (
    "reasoning_content",  # DeepSeek, xAI, llama.cpp
    "reasoning",  # vLLM, Groq, Ollama
    "reasoning_details",  # OpenRouter
    "extra_content",  # Gemini's thought signatures on its OpenAI-compatible route
    "thinking_blocks",  # Anthropic and Bedrock, in LiteLLM's format
    "reasoning_items",  # OpenAI's Responses route, in LiteLLM's format
    "provider_specific_fields",  # Gemini's thought signatures, in LiteLLM's format
)
_THINKING_BLOCKS = ("thinking", "redacted_thinking")


class ModelTurn(Message):
    """An earlier turn of the model that is being asked, with its message as the provider sent it.

    It lives only in a request, so that no signature or call id reaches a hash or the ledger.
    """

    sent: Any = Field(exclude=True, repr=False)

    @classmethod
    def of(cls, step: Response) -> Self:
        sent = step.provider_message if isinstance(step.provider_message, dict) else {}
        return cls(role="assistant", content=step.text, tool_calls=step.tool_calls, sent=sent)


def split_question(messages: Sequence[Message]) -> tuple[str, str | None]:
    """Return a chat's system prompt and its last user message, if it has one.

    A chat of nothing but instructions has those as its question.
    """
    system = "\n\n".join(each.content for each in messages if each.role in INSTRUCTIONS)
    if all(each.role in INSTRUCTIONS for each in messages):
        return "", system
    return system, next((each.content for each in reversed(messages) if each.role == "user"), None)


def chat_fields(request: Request, refused: Collection[str] = ()) -> dict[str, Any]:
    """Build the part of a request's body that differs from item to item."""
    fields: dict[str, Any] = {"messages": chat_messages(request.messages, refused)}
    if request.tools:
        fields["tools"] = [
            tool if "type" in tool else {"type": "function", "function": tool}
            for tool in request.tools
        ]
    if request.reply_schema:
        schema = {"name": "reply", "strict": True, "schema": request.reply_schema}
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    return fields


def chat_messages(turns: Sequence[Message], refused: Collection[str] = ()) -> list[dict[str, Any]]:
    """Convert messages to the chat format, with ids that tie each tool's result to its call.

    The model's own turns keep their ids and their reasoning, but for the fields in `refused`. Other
    ids have nine letters and digits, as Mistral requires.
    """
    ids = (f"call{number:05d}" for number in count(1))
    messages: list[dict[str, Any]] = []
    waiting: list[str] = []
    for turn in turns:
        message: dict[str, Any] = {"role": turn.role, "content": turn.content}
        if turn.tool_calls:
            message["tool_calls"] = [_format_call(call, next(ids)) for call in turn.tool_calls]
        sent = make_storable(turn.sent) if isinstance(turn, ModelTurn) else {}
        if sent:
            _restore(message, sent, refused)
        if turn.tool_calls:
            waiting = [call["id"] for call in message["tool_calls"]]
        elif turn.role == "tool" and waiting:
            message["tool_call_id"] = waiting.pop(0)
        messages += _in_order(message, sent.get("content_blocks", ()))
    return messages


def restore_output_items(items: list[Any], request: Request) -> list[Any]:
    """Put the model's own output items in place of LiteLLM's, in a Responses request's input.

    OpenAI refuses a reasoning item unless the item that followed it comes back with its id, and
    LiteLLM leaves those ids out.
    """
    turns = (turn for turn in request.messages if isinstance(turn, ModelTurn))
    outputs = [make_storable(turn.sent.get("output_items", [])) for turn in turns]
    restored: list[Any] = []
    for _, group in groupby(items, _is_from_model):
        run = list(group)
        start = _first_reasoning(run)
        if start is not None and (output := _take_output(outputs, run[start].get("id"))):
            # An item's own messages may end with one of the assistant.
            earlier = run[: max(start - (_first_reasoning(output) or 0), 0)]
            run = earlier + _as_input(output, run)
        restored += run
    return restored


def _is_from_model(item: dict[str, Any]) -> bool:
    return item.get("role") == "assistant" or item.get("type") in ("reasoning", "function_call")


def _first_reasoning(items: list[Any]) -> int | None:
    return next((n for n, item in enumerate(items) if item.get("type") == "reasoning"), None)


def _take_output(outputs: list[list[Any]], item_id: object) -> list[Any]:
    """Remove and return the first output that holds an item. Some servers repeat their ids."""
    for number, output in enumerate(outputs):
        if any(item.get("id") == item_id for item in output):
            return outputs.pop(number)
    return []


def _as_input(output: list[Any], formatted: list[Any]) -> list[Any]:
    """Return a reply's items, with its calls as `_format_call` has repaired them."""
    calls = (item for item in formatted if item.get("type") == "function_call")
    items = [
        {name: value for name, value in item.items() if value is not None}
        | (next(calls, {}) if item.get("type") == "function_call" else {})
        for item in output
    ]
    while items and items[-1].get("type") == "reasoning":  # Nothing follows it, so it is refused.
        items.pop()
    return items


def _in_order(message: dict[str, Any], blocks: Sequence[Any]) -> list[dict[str, Any]]:
    """Split a message of Claude's so that its blocks go back in order, as Anthropic requires.

    LiteLLM puts a message's thinking first and its calls last, but joins consecutive messages as
    they come. It orders a turn with other blocks, such as those of a web search, by itself.
    """
    kinds, calls = [block.get("type") for block in blocks], list(message.get("tool_calls", ()))
    if (
        "thinking_blocks" not in message
        or not kinds
        or not set(kinds) <= {*_THINKING_BLOCKS, "text", "tool_use"}
        or kinds.count("tool_use") != len(calls)
    ):
        return [message]
    parts: list[dict[str, Any]] = []
    for block, kind in zip(blocks, kinds, strict=True):
        if not parts or (kind != "tool_use" and "tool_calls" in parts[-1]):
            parts.append({"role": "assistant", "content": []})
        if kind == "tool_use":
            parts[-1].setdefault("tool_calls", []).append(calls.pop(0))
        else:
            parts[-1]["content"].append(block)
        if kind in _THINKING_BLOCKS:
            parts[-1].setdefault("thinking_blocks", []).append(block)
    return parts


def reasoning_fields(request: Request) -> set[str]:
    """Name the fields in which a request carries the model's earlier reasoning."""
    sent = [turn.sent for turn in request.messages if isinstance(turn, ModelTurn)]
    parts = [*sent, *(call for message in sent for call in message.get("tool_calls") or ())]
    return {name for part in parts for name in _reasoning_of(part, ())}


def _restore(message: dict[str, Any], sent: dict[str, Any], refused: Collection[str]) -> None:
    """Give a formatted message the content, reasoning and call ids that its provider sent."""
    message |= _reasoning_of(sent, refused)
    calls, sent_calls = message.get("tool_calls", ()), sent.get("tool_calls") or ()
    if len(calls) != len(sent_calls):  # LiteLLM found the call in the text.
        return
    # The content may hold reasoning too, in a <think> block or in Mistral's parts.
    if calls or sent.get("content"):
        message["content"] = sent.get("content")
    taken = set()
    for call, sent_call in zip(calls, sent_calls, strict=True):
        call.update(_reasoning_of(sent_call, refused))
        if isinstance(own := sent_call.get("id"), str) and own and own not in taken:
            call["id"] = own
            taken.add(own)


def _reasoning_of(sent: dict[str, Any], refused: Collection[str]) -> dict[str, Any]:
    names = (name for name in _REASONING_FIELDS if name not in refused)
    return {name: sent[name] for name in names if sent.get(name) not in (None, [], {})}


def call_arguments(call: ToolCall) -> dict[str, Any] | None:
    """Parse a tool call's arguments. None unless they are a JSON object.

    Empty text counts as `{}`, since some servers write nothing for no arguments.
    """
    try:
        arguments = json.loads(call.arguments.strip() or "{}")
        json.dumps(arguments, allow_nan=False)
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def _format_call(call: ToolCall, call_id: str) -> dict[str, Any]:
    """Format an earlier tool call for sending back, with a malformed name or arguments replaced.

    Servers refuse a history with a malformed call in it. The call's result quotes what was written.
    """
    name = _NOT_IN_A_NAME.sub("_", call.name)[:64] or "_"
    function = {"name": name, "arguments": call.arguments if call_arguments(call) else "{}"}
    return {"id": call_id, "type": "function", "function": function}
