"""Finds a judge's own verdict in its reply, whatever the judge was asked."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

from benchledger.domain.responses import Response
from benchledger.scoring.json_values import find_json_objects, reply_text

REMINDER = "\nYour last reply could not be used: {problem}. Reply with only a short JSON object."

_NOT_A_WORD = re.compile(r"[\W_]+")


class InvalidVerdictError(Exception):
    """A judge's reply holds no usable verdict. The message says why, and quotes none of it."""


class ScoredVerdict(Protocol):
    @property
    def value(self) -> float: ...


AnyVerdict = TypeVar("AnyVerdict", bound=ScoredVerdict)


def verdict_text(reply: Response) -> str:
    """Returns the reply without its thinking. Raises `InvalidVerdictError` if it was cut off."""
    if reply.finish_reason == "length":
        raise InvalidVerdictError("it was cut off")
    return reply_text(reply.text)


def find_objects(text: str, deciding: Collection[str]) -> list[tuple[dict[str, Any], str]]:
    """Returns the JSON objects in `text`, with `alphanumeric` keys, each with its source text.

    Raises `InvalidVerdictError` if an object gives two values for one of the `deciding` keys.
    """
    try:
        return find_json_objects(text, partial(_normalize_fields, deciding))
    except ValueError as error:
        raise InvalidVerdictError(str(error)) from None


def only_verdict(own: Sequence[AnyVerdict]) -> AnyVerdict:
    """Returns the one verdict among those of a reply that are not quoted from the graded text."""
    if not own:
        raise InvalidVerdictError("it only repeats a verdict from the text to be graded")
    if len({verdict.value for verdict in own}) > 1:
        raise InvalidVerdictError("it holds verdicts that disagree")
    return own[-1]


def alphanumeric(text: str) -> str:
    """Reduces `text` to its letters and digits, in lower case."""
    return _NOT_A_WORD.sub("", text).casefold()


def _normalize_fields(deciding: Collection[str], pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(alphanumeric(key), value) != value and alphanumeric(key) in deciding:
            raise InvalidVerdictError("it holds verdicts that disagree")
    return fields
