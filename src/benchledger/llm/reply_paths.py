"""Evaluates JMESPath on a reply, and tells a path that is wrong from a value that is empty."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.parser import ParsedResult

from benchledger.domain.errors import InputError
from benchledger.llm.keys import sanitize_message


def compile_path(field: str, path: str, model: str) -> ParsedResult:
    try:
        compiled = jmespath.compile(path)
        with suppress(JMESPathTypeError):
            compiled.search({})  # Only this finds a function that does not exist.
    except (JMESPathError, RecursionError) as error:
        cause = str(error).partition("\n")[0].removesuffix(", for expression:").rstrip(":")
        raise InputError(
            f"reply.{field} of {model} is not a JMESPath expression ({sanitize_message(cause)}). "
            'Write it like choices[0].message.content, without a $, and put "odd-names" in quotes.'
        ) from None
    return compiled


def evaluate(path: ParsedResult, document: Any) -> Any:
    """Evaluate a path. Where it only builds an empty shell around nothing, the result is None."""
    try:
        found = path.search(document)
        # `hits[].txt` gives an empty list too if there are hits, and none of them has that key.
        if found == [] and (listed := _projected(path.parsed)):
            return None if ParsedResult("", listed).search(document) else found
    except (JMESPathError, ValueError, TypeError):  # A function was given null or another type.
        return None
    is_shell = _last_step(path.parsed)["type"] == "multi_select_dict" and isinstance(found, dict)
    return None if is_shell and all(each is None for each in found.values()) else found


def _last_step(node: Any) -> Any:
    return _last_step(node["children"][-1]) if node["type"] == "subexpression" else node


def _projected(node: Any) -> Any:
    """Return the syntax tree of the list over which an expression is projected, if it is."""
    if node["type"] == "subexpression" and (last := _projected(node["children"][-1])):
        return node | {"children": [*node["children"][:-1], last]}
    return node["children"][0] if node["type"] == "projection" else None


def leads_to_null(path: ParsedResult, document: Any) -> bool:
    """Whether a path that found nothing names a key that is there. JMESPath gives null for both."""
    return bool(evaluate(path, _without_nulls(document)) == "")


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(each) for name, each in value.items()}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value or ""


def paths_in(value: Any, path: str = "") -> Iterator[str]:
    """Yield the path of each value in a document, and in the first element of each list."""
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            step = name if name.isascii() and name.isidentifier() else json.dumps(name)
            yield from paths_in(inner, f"{path}.{step}" if path else step)
    elif isinstance(value, list) and value:
        yield from paths_in(value[0], f"{path}[0]")
    elif path:
        yield path
