"""Reads the tokens and the cost that a server reports, under any of their usual names."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from benchledger.domain.models import Price
from benchledger.domain.spending import Billed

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
