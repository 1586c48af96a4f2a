"""The chat completion format that servers, LiteLLM and mistralrs share: parameters and replies."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import count
from typing import Any

from benchledger.domain.errors import InputError
from benchledger.domain.items import Message, ToolCall
from benchledger.domain.models import ModelSpec, Price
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


_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_SET_BY_US = {
    "model": "The id names the model.",
    "messages": "The benchmark's items are the messages.",
    "stream": "Answers are read whole.",
    "n": "Use --repeats for several answers to an item.",
    "base_url": "It is called api_base.",
    "max_retries": "benchledger makes and records each attempt itself.",
    "num_retries": "benchledger makes and records each attempt itself.",
}
# Those of OpenAI's API, then those that vLLM, SGLang and llama.cpp add, then our own settings.
_USUAL = """
    frequency_penalty logit_bias logprobs max_completion_tokens max_tokens parallel_tool_calls
    presence_penalty reasoning reasoning_effort response_format seed stop temperature tool_choice
    tools top_logprobs top_p verbosity
    chat_template_kwargs extra_body min_p min_tokens repeat_penalty repetition_penalty top_a top_k
    api_base api_key_env extra_headers prompt system timeout
""".split()  # noqa: SIM905


def check_chat_parameters(spec: ModelSpec, known: Collection[str] = ()) -> None:
    """Servers ignore names that they don't know, so a typing slip would silently change nothing.

    They also have parameters of their own: only a near miss of a usual name can be called wrong.
    """
    for name in spec.parameters:
        if name in _SET_BY_US:
            raise InputError(f"{spec.name} cannot have the parameter {name}. {_SET_BY_US[name]}")
        if name in _USUAL or name in known:
            continue
        if nearest := get_close_matches(name.lower().replace("-", "_"), _USUAL, 1, cutoff=0.82):
            raise InputError(
                f"{spec.name} has an unknown parameter, {name}. Did you mean {nearest[0]}? "
                "To send it as it is, put it under extra_body."
            )
    if not isinstance(spec.parameters.get("extra_body", {}), dict):
        raise InputError(f"extra_body of {spec.name} must be a mapping of names to values.")


def extra_headers(spec: ModelSpec) -> dict[str, str]:
    """The HTTP headers among the parameters. An error repeats no value, which may be a key."""
    given = spec.parameters.get("extra_headers") or {}
    if not isinstance(given, dict):
        raise InputError(
            f'extra_headers of {spec.name} must be a mapping, such as {{"X-Team": "search"}}.'
        )
    for name, value in given.items():
        if not _HEADER_NAME.fullmatch(name) or name.lower() in _FRAMING_HEADERS:
            raise InputError(f"{spec.name} cannot send a header named {name!r}. Correct its name.")
        if type(value) not in (str, int, float) or not re.fullmatch("[ -~]*", str(value)):
            raise InputError(
                f"The header {name} of {spec.name} must be one line of ASCII text. Correct it, or "
                "the environment variable that it reads."
            )
    return {name: str(value).strip() for name, value in given.items()}


# Names are matched in lower case, without underscores.
_INPUT = ("prompttokens", "inputtokens", "prompttokencount", "promptevalcount")
_OUTPUT = ("completiontokens", "outputtokens", "candidatestokencount", "evalcount")
_TOTAL = ("totaltokens", "totaltokencount")
_REASONING = ("reasoningtokens", "thinkingtokens", "thoughtstokencount")
_CACHED = ("cachereadinputtokens", "cachecreationinputtokens")
_DETAILS = ("completiontokensdetails", "outputtokensdetails")
_COST = ("cost", "totalcost", "costusd", "estimatedcost")
_COST_HEADER = "x-litellm-response-cost"
_USAGE = re.compile(r'"usage(?:_?[mM]etadata)?"\s*:\s*(?=\{)')
_MOST_SEARCHED = 20
_DECODER = json.JSONDecoder(strict=False)


def read_usage(body: Any, price: Price | None, headers: Mapping[str, str] | None = None) -> Billed:
    """What a parsed reply was billed. A cost that the server reports wins over `price`."""
    fields = _fields(body)
    usage = _fields(fields.get("usage") or fields.get("usagemetadata")) or fields
    asked, said = _tokens(usage)
    places = usage, _fields(usage.get("cost")), fields
    given = [(headers or {}).get(_COST_HEADER), *(at.get(name) for at in places for name in _COST)]
    reported = max((each for each in map(_amount, given) if each is not None), default=None)
    priced = cost(price, asked, said)
    return Billed(asked, said, priced if not reported and priced is not None else reported)


def find_usage(text: str, price: Price | None, headers: Mapping[str, str] | None = None) -> Billed:
    """What a reply of any form was billed: an error, a stream, or JSON that is cut short."""
    with suppress(ValueError, RecursionError):
        if (billed := read_usage(_DECODER.decode(text), price, headers)).usage.tokens:
            return billed
    bodies: list[Any] = [None]
    for found in list(_USAGE.finditer(text))[-_MOST_SEARCHED:]:
        with suppress(ValueError, RecursionError):
            bodies.append({"usage": _DECODER.raw_decode(text, found.end())[0]})
    readings = (read_usage(body, price, headers) for body in bodies)
    return max(readings, key=lambda billed: (billed.usage.tokens, billed.usage.usd))


def cost(price: Price | None, input_tokens: int | None, output_tokens: int | None) -> float | None:
    if price is None or input_tokens is None or output_tokens is None:
        return None
    return price.of(input_tokens, output_tokens)


def _tokens(usage: dict[str, Any]) -> tuple[int | None, int | None]:
    """Input and output. All that the total holds beyond the input is output, as reasoning is."""
    asked, said, total = (_count(usage, *names) for names in (_INPUT, _OUTPUT, _TOTAL))
    if asked is not None and "prompttokens" not in usage:
        # Anthropic's input_tokens leaves out what its cache read or wrote.
        asked += sum(_count(usage, name) or 0 for name in _CACHED)
    apart = _count(usage, *_REASONING) or 0
    within = max(_count(_fields(usage.get(name)), *_REASONING) or 0 for name in _DETAILS)
    # Reasoning is part of the output, unless it is more than that, or no total says so.
    if (reasoning := max(apart, within)) > (said or 0) or (apart and not total):
        said = (said or 0) + reasoning
    if total:
        asked = asked or (max(total - said, 0) if said else 0)
        said = max(said or 0, total - asked)
    elif not asked:
        # No prompt is empty: zeros mean that nobody counted.
        asked, said = None, said or None
    return _storable(asked), _storable(said)


def _count(fields: dict[str, Any], *names: str) -> int | None:
    amounts = (_amount(fields[name]) for name in names if name in fields)
    counts = (int(amount) for amount in amounts if amount is not None and amount.is_integer())
    return _storable(max(counts, default=None))


def _storable(count: int | None) -> int | None:
    """A paid answer is kept even where its counts are nonsense."""
    return count if count is not None and count < 2**31 else None


def _amount(value: Any) -> float | None:
    if type(value) in (int, float, str):
        with suppress(ValueError, OverflowError):
            return amount if 0 <= (amount := float(value)) < math.inf else None
    return None


def _fields(value: Any) -> dict[str, Any]:
    named = value.items() if isinstance(value, dict) else ()
    return {name.replace("_", "").lower(): inner for name, inner in named}
