"""Reads the passages and the data that an application returns beside its answer.

Each function raises `ValueError` with a phrase that says what is wrong with the value.
"""

import json
from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Real
from typing import Any
from uuid import UUID

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from benchledger.domain.errors import format_list
from benchledger.domain.responses import Passage

LARGEST_REPLY = 16 * 2**20
MOST_LEVELS = 50
MOST_PASSAGES = 10_000
TOO_DEEP = f"it is nested more than {MOST_LEVELS} levels deep"
TOO_LARGE = f"it is over {LARGEST_REPLY >> 20} MB"
# Ours, then those of LangChain, LlamaIndex and Haystack.
_ID_NAMES = ("id", "doc_id", "node_id")
_TEXT_NAMES = ("text", "page_content", "content")


def plain_json(value: Any) -> JsonValue:
    """Convert a value to JSON's own types. A number that is not finite becomes null."""
    try:
        encoded = json.dumps(to_jsonable_python(value, fallback=_from_array), ensure_ascii=False)
    except ValueError as error:
        is_deep = "Circular reference" in str(error)  # Pydantic says so of any great depth.
        raise ValueError(TOO_DEEP if is_deep else str(error)) from None
    if len(encoded) > LARGEST_REPLY:
        raise ValueError(TOO_LARGE)
    plain: JsonValue = json.loads(encoded, parse_constant=lambda _: None)
    check_depth(plain)
    return plain


def _from_array(value: Any) -> Any:
    """Convert NumPy's arrays and numbers, and any mapping that is not a dict."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise ValueError(f"JSON cannot hold a {type(value).__name__}")


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MOST_LEVELS + 1):
        if not (nested := [each for each in level if isinstance(each, dict | list)]):
            return
        level = [v for each in nested for v in (each.values() if isinstance(each, dict) else each)]
    raise ValueError(TOO_DEEP)


def as_text(value: JsonValue) -> str:
    """Return a text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def read_passages(given: Any) -> tuple[Passage, ...] | None:
    """Read one passage or several: texts, ids that are numbers, mappings or documents."""
    if given is None:
        return None
    if isinstance(given, set | frozenset):
        raise ValueError("a set has no order, and passages come best first")
    is_one = isinstance(given, str | bytes | Mapping) or _first(given, _TEXT_NAMES) is not None
    listed = [given] if is_one or not isinstance(given, Iterable) else given
    passages = tuple(map(_read_passage, islice(listed, MOST_PASSAGES + 1)))
    if len(passages) > MOST_PASSAGES:
        raise ValueError(f"there are over {MOST_PASSAGES:,}")
    if sum(len(each.text or "") + len(each.id or "") for each in passages) > LARGEST_REPLY:
        raise ValueError(TOO_LARGE)
    return passages


def _read_passage(given: Any) -> Passage:
    match given:
        case (document, float()):  # A search often gives each hit with its score.
            given = document
    if isinstance(given, str):
        return Passage(text=given)
    if isinstance(given, Real | UUID):
        return Passage(id=_id_text(given))
    name, text = _first(given, _ID_NAMES), _first(given, _TEXT_NAMES)
    if name is None:
        name = _first(_first(given, ["metadata"]), _ID_NAMES)
    if name is None and text is None:
        found = f"is a {type(given).__name__}"
        if isinstance(given, Mapping):
            has = format_list(str(key) for key, value in given.items() if value is not None)
            found = f"has only {has}" if has else "has neither"
        raise ValueError(f"a passage needs an id or a text, and one {found}")
    if not isinstance(text, str | None):
        raise ValueError(f"the text of a passage is a {type(text).__name__}")
    return Passage(id=None if name is None else _id_text(name), text=text)


def _first(holder: Any, names: Iterable[str]) -> Any:
    """Return the first of these keys or attributes that has a value."""
    values = (
        holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
        for name in names
    )
    return next((value for value in values if value is not None), None)


def _id_text(given: Any) -> str:
    if isinstance(given, bool) or not isinstance(given, str | Real | UUID):
        raise ValueError(f"the id of a passage is a {type(given).__name__}")
    return str(int(given) if isinstance(given, float) and given.is_integer() else given)
