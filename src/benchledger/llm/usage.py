"""Reads the tokens and the cost of a call from its reply, in any provider's spelling."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from benchledger.domain.models import Price
from benchledger.domain.spending import BilledUsage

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
    given = [at[name] for at in places for name in _COST if name in at]
    given.append((headers or {}).get(_COST_HEADER))
    reported = max((each for each in map(read_amount, given) if each is not None), default=None)
    return with_price(BilledUsage(tokens_in, tokens_out, reported), price)


def with_price(billed: BilledUsage, price: Price | None) -> BilledUsage:
    """Price the tokens, unless the server has reported a cost."""
    priced = cost(price, billed.input_tokens, billed.output_tokens)
    return billed if billed.cost_usd or priced is None else billed._replace(cost_usd=priced)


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
    tokens_in, tokens_out = read_count(usage, *_INPUT), read_count(usage, *_OUTPUT)
    total = read_count(usage, *_TOTAL)
    if tokens_in is not None and "prompttokens" not in usage:
        # Anthropic's input_tokens leaves out what its cache read or wrote.
        tokens_in += sum(read_count(usage, name) or 0 for name in _CACHED)
    apart = read_count(usage, *_REASONING) or 0
    details = [_normalized_fields(usage[name]) for name in _DETAILS if name in usage]
    within = [read_count(each, *_REASONING) or 0 for each in details]
    # Reasoning is part of the output, unless it is more than that, or no total says so.
    if (reasoning := max([apart, *within])) > (tokens_out or 0) or (apart and not total):
        tokens_out = (tokens_out or 0) + reasoning
    if total:
        tokens_in = tokens_in or (max(total - tokens_out, 0) if tokens_out else 0)
        tokens_out = max(tokens_out or 0, total - tokens_in)
    elif not tokens_in:
        # No prompt is empty: zeros mean that nobody counted.
        tokens_in, tokens_out = None, tokens_out or None
    return _storable(tokens_in), _storable(tokens_out)


def read_count(fields: dict[str, Any], *names: str) -> int | None:
    counts = [
        int(amount)
        for name in names
        if name in fields and (amount := read_amount(fields[name])) is not None
        if amount.is_integer()
    ]
    return _storable(max(counts)) if counts else None


def _storable(count: int | None) -> int | None:
    """Drop a count that is too large to store, so that the paid answer can still be kept."""
    return count if count is not None and count < 2**31 else None


def read_amount(value: Any) -> float | None:
    if type(value) not in (int, float, str):
        return None
    try:
        return amount if 0 <= (amount := float(value)) < math.inf else None
    except (ValueError, OverflowError):
        return None


def _normalized_fields(value: Any) -> dict[str, Any]:
    named = value.items() if isinstance(value, dict) else ()
    return {name.replace("_", "").lower(): inner for name, inner in named}
