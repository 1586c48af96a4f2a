"""Builds requests and reads replies and their usage, in the OpenAI chat completion format.

Servers, LiteLLM and mistralrs all share that format.
"""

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
from benchledger.domain.spending import BilledUsage
from benchledger.llm.base import CallError

_OPENING = re.compile(r"\s*<(think|thinking)>")
_NOT_IN_A_NAME = re.compile(r"[^\w.-]", re.ASCII)
_CUT_OFF = {"max_tokens", "model_length", "MAX_TOKENS"}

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
_USUAL_PARAMETERS = """
    frequency_penalty logit_bias logprobs max_completion_tokens max_tokens parallel_tool_calls
    presence_penalty reasoning reasoning_effort response_format seed stop temperature tool_choice
    tools top_logprobs top_p verbosity
    chat_template_kwargs extra_body min_p min_tokens repeat_penalty repetition_penalty top_a top_k
    api_base api_key_env extra_headers prompt system timeout
""".split()  # noqa: SIM905

# The names of usage fields, which are matched in lower case and without underscores.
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


def chat_fields(request: Request) -> dict[str, Any]:
    """Build the part of a request's body that differs from item to item."""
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
    """Convert messages to the chat format, with ids that tie each tool's result to its call.

    The ids have nine letters and digits, as Mistral requires.
    """
    ids = (f"call{number:05d}" for number in count(1))
    messages: list[dict[str, Any]] = []
    waiting: list[str] = []
    for turn in turns:
        message: dict[str, Any] = {"role": turn.role, "content": turn.content}
        if turn.tool_calls:
            message["tool_calls"] = [_format_call(call, next(ids)) for call in turn.tool_calls]
            waiting = [call["id"] for call in message["tool_calls"]]
        elif turn.role == "tool" and waiting:
            message["tool_call_id"] = waiting.pop(0)
        messages.append(message)
    return messages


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


def parse_completion(completion: Any, billed: BilledUsage) -> Response:
    """Make a response of a chat completion.

    Raises `ValueError` for anything else, and `CallError` if the server aborted its answer.
    """
    try:
        return _read_response(completion, billed)
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("not a chat completion") from error


def _read_response(completion: Any, billed: BilledUsage) -> Response:
    choice = completion["choices"][0]
    message = choice["message"]
    finish_reason = choice.get("finish_reason")
    # LiteLLM turns a reason that it doesn't know into "stop", and keeps the real one here.
    native = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
    if {finish_reason, native} & {"error", "abort"}:
        raise CallError("server", "The server failed in the middle of its answer.")
    text, thought = split_reasoning(
        _content_text(message.get("content")) or message.get("refusal") or ""
    )
    reasonings = (message.get("reasoning_content"), message.get("reasoning"), thought)
    return Response(
        text=text,
        reasoning=next((r for r in reasonings if r and isinstance(r, str)), None),
        tool_calls=tuple(map(parse_tool_call, message.get("tool_calls") or ())),
        finish_reason="length" if finish_reason in _CUT_OFF else finish_reason,
        served_model=completion.get("model") or None,
        **billed._asdict(),
    )


def split_reasoning(text: str) -> tuple[str, str | None]:
    """Split a text into the answer and its `<think>` block. A cut-off block leaves no answer."""
    if opening := _OPENING.match(text):
        thought, _, answer = text[opening.end() :].partition(f"</{opening[1]}>")
    elif "</think>" in text and "<think>" not in text:
        # Some chat templates put the opening tag into the prompt.
        thought, _, answer = text.partition("</think>")
    else:
        return text, None
    return answer.lstrip(), thought.strip() or None


def parse_tool_call(call: Any) -> ToolCall:
    function = call.get("function", call)
    arguments = function.get("arguments", "")
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(name=function["name"], arguments=written)


def _content_text(content: Any) -> str | None:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    if content is None or isinstance(content, str):
        return content
    raise TypeError("The content is not text.")


def check_chat_parameters(spec: ModelSpec, known: Collection[str] = ()) -> None:
    """Raise `InputError` for a parameter that benchledger sets itself, or that looks misspelt.

    Servers ignore names that they don't know, so a typing slip would silently change nothing. They
    also have parameters of their own: only a near miss of a usual name can be called wrong.
    """
    for name in spec.parameters:
        if name in _SET_BY_US:
            raise InputError(f"{spec.name} cannot have the parameter {name}. {_SET_BY_US[name]}")
        if name in _USUAL_PARAMETERS or name in known:
            continue
        if nearest := get_close_matches(
            name.lower().replace("-", "_"), _USUAL_PARAMETERS, 1, cutoff=0.82
        ):
            raise InputError(
                f"{spec.name} has an unknown parameter, {name}. Did you mean {nearest[0]}? "
                "To send it as it is, put it under extra_body."
            )
    if not isinstance(spec.parameters.get("extra_body", {}), dict):
        raise InputError(f"extra_body of {spec.name} must be a mapping of names to values.")


def extra_headers(spec: ModelSpec) -> dict[str, str]:
    """Check and return the model's extra HTTP headers. Errors quote no value: it may be a key."""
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


def read_usage(
    body: Any, price: Price | None, headers: Mapping[str, str] | None = None
) -> BilledUsage:
    """Read the tokens and the cost from a parsed reply.

    Tokens are found under the names of OpenAI, Anthropic, Gemini, Bedrock and Ollama. A cost that
    the server reports, in the body or in a LiteLLM proxy's header, wins over `price`.
    """
    fields = _normalized_fields(body)
    usage = _normalized_fields(fields.get("usage") or fields.get("usagemetadata")) or fields
    tokens_in, tokens_out = _read_tokens(usage)
    places = usage, _normalized_fields(usage.get("cost")), fields
    given = [(headers or {}).get(_COST_HEADER), *(at.get(name) for at in places for name in _COST)]
    reported = max((each for each in map(_read_amount, given) if each is not None), default=None)
    priced = cost(price, tokens_in, tokens_out)
    return BilledUsage(
        tokens_in, tokens_out, priced if not reported and priced is not None else reported
    )


def find_usage(
    text: str, price: Price | None, headers: Mapping[str, str] | None = None
) -> BilledUsage:
    """Find the usage in a reply of any form: an error, a stream, or JSON that is cut short."""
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


def _read_tokens(usage: dict[str, Any]) -> tuple[int | None, int | None]:
    """Read the input and output tokens. Reasoning, and any rest of the total, count as output."""
    tokens_in, tokens_out, total = (
        _read_count(usage, *names) for names in (_INPUT, _OUTPUT, _TOTAL)
    )
    if tokens_in is not None and "prompttokens" not in usage:
        # Anthropic's input_tokens leaves out what its cache read or wrote.
        tokens_in += sum(_read_count(usage, name) or 0 for name in _CACHED)
    apart = _read_count(usage, *_REASONING) or 0
    within = max(
        _read_count(_normalized_fields(usage.get(name)), *_REASONING) or 0 for name in _DETAILS
    )
    # Reasoning is part of the output, unless it is more than that, or no total says so.
    if (reasoning := max(apart, within)) > (tokens_out or 0) or (apart and not total):
        tokens_out = (tokens_out or 0) + reasoning
    if total:
        tokens_in = tokens_in or (max(total - tokens_out, 0) if tokens_out else 0)
        tokens_out = max(tokens_out or 0, total - tokens_in)
    elif not tokens_in:
        # No prompt is empty: zeros mean that nobody counted.
        tokens_in, tokens_out = None, tokens_out or None
    return _storable(tokens_in), _storable(tokens_out)


def _read_count(fields: dict[str, Any], *names: str) -> int | None:
    amounts = (_read_amount(fields[name]) for name in names if name in fields)
    counts = (int(amount) for amount in amounts if amount is not None and amount.is_integer())
    return _storable(max(counts, default=None))


def _storable(count: int | None) -> int | None:
    """Drop a count that is too large to store, so that the paid answer can still be kept."""
    return count if count is not None and count < 2**31 else None


def _read_amount(value: Any) -> float | None:
    if type(value) in (int, float, str):
        with suppress(ValueError, OverflowError):
            return amount if 0 <= (amount := float(value)) < math.inf else None
    return None


def _normalized_fields(value: Any) -> dict[str, Any]:
    named = value.items() if isinstance(value, dict) else ()
    return {name.replace("_", "").lower(): inner for name, inner in named}
