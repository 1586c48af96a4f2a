"""Expands an entry of `models` that has lists into one named model for each combination.

A model's name decides which baseline it is gated against. So each part of a name depends only on
its own value, and never on the value's place in the list, on its neighbours or on a file's content.
"""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from posixpath import splitext
from typing import Any, NamedTuple

from benchledger.domain.hashing import text_hash
from benchledger.llm.settings import Sampling

MAX_MEMBERS = 100
_EACH = "each"
_JOINT = "--"
_LONGEST_NAME = 200
_DEEPEST_PARAMETER = 5
_SINGLE_VALUED = Sampling.model_fields.keys() - {"stop"}
"""The request parameters for which no provider takes a list."""
_PLAIN_VALUE = re.compile(r"[\w./:-]{1,40}")
_TEMPLATE_TAG = re.compile(r"\{[{%#][^{}]*\}\}?")


class Expansion(NamedTuple):
    models: dict[Any, Any]
    """The entries of `models`, with each matrix replaced by its members."""
    matrices: dict[str, tuple[str, ...]]
    """The names of each matrix's members."""


class _Axis(NamedTuple):
    path: tuple[str, ...]
    values: list[Any]


def expand_matrices(models: Mapping[Any, Any]) -> Expansion:
    """Expands entries that are not validated yet. Raises `ValueError` for a faulty matrix."""
    expansion = Expansion({}, {})
    for name, written in models.items():
        entry = {"id": written} if isinstance(written, list) else written
        axes = list(_axes(entry)) if isinstance(name, str) and isinstance(entry, Mapping) else []
        if not axes:
            expansion.models[name] = written
            continue
        members = []
        for member, settings in _members(name, entry, axes):
            if member in models or member in expansion.models:
                raise ValueError(
                    f"the matrix {name} would make a second model named {member}. Remove the "
                    "repeated value, rename a file, or give one of them an entry of its own"
                )
            expansion.models[member] = settings
            members.append(member)
        expansion.matrices[name] = tuple(members)
    return expansion


def _axes(entry: Mapping[Any, Any]) -> Iterator[_Axis]:
    """Yields the settings that vary, in an order that does not depend on the file's."""
    for key in ("id", "prompt", "system", *sorted(Sampling.model_fields)):
        value = entry.get(key)
        if _is_each(value):
            yield _Axis((key,), entry[key][_EACH])
        elif isinstance(value, list) and not _is_one_value(key, value):
            yield _Axis((key,), value)
    if isinstance(parameters := entry.get("parameters"), Mapping):
        # A function's parameters are its own, so any of them may take a list.
        is_function = str(entry.get("id")).startswith("python:")
        for key in sorted(parameters, key=str):
            if key in _SINGLE_VALUED and isinstance(parameters[key], list) and not is_function:
                yield _Axis(("parameters", key), parameters[key])
            else:
                yield from _marked_axes(("parameters", key), parameters[key])


def _marked_axes(path: tuple[str, ...], value: Any) -> Iterator[_Axis]:
    if _is_each(value):
        yield _Axis(path, value[_EACH])
    elif isinstance(value, Mapping) and len(path) < _DEEPEST_PARAMETER:
        for key in sorted(value, key=str):
            yield from _marked_axes((*path, key), value[key])


def _is_each(value: Any) -> bool:
    return isinstance(value, Mapping) and set(value) == {_EACH} and isinstance(value[_EACH], list)


def _is_one_value(key: str, listed: list[Any]) -> bool:
    """Whether a list is a setting's one value: the stop sequences, or the messages of a chat."""
    if key == "stop":
        return not any(isinstance(each, list) for each in listed)
    return key == "prompt" and any(
        isinstance(each, Mapping) and each.keys() & {"role", "content"} for each in listed
    )


def _members(
    name: str, entry: Mapping[Any, Any], axes: list[_Axis]
) -> Iterator[tuple[str, dict[Any, Any]]]:
    for path, listed in axes:
        if not listed:
            raise ValueError(f"{name} has an empty list for {path[-1]}. Add a value, or remove it")
    if (size := prod(len(axis.values) for axis in axes)) > MAX_MEMBERS:
        raise ValueError(
            f"the lists of {name} make {size:,} models, which is past the limit of {MAX_MEMBERS} "
            "in one matrix. Shorten them"
        )
    for values in product(*(axis.values for axis in axes)):
        settings, parts = dict(entry), [_slug(name)]
        for axis, value in zip(axes, values, strict=True):
            settings = _with_value(settings, axis.path, value)
            parts.append(_label(axis.path, value))
        if len(member := _JOINT.join(filter(None, parts))) > _LONGEST_NAME:
            raise ValueError(
                f"the matrix {name} would make a name of over {_LONGEST_NAME} characters. Use "
                "fewer lists, or shorter paths"
            )
        if settings.get("baseline") == member:  # The others are gated against this one.
            del settings["baseline"]
        yield member, settings


def _with_value(settings: Mapping[Any, Any], path: tuple[str, ...], value: Any) -> dict[Any, Any]:
    key, rest = path[0], path[1:]
    return {**settings, key: _with_value(settings[key], rest, value) if rest else value}


def _label(path: tuple[str, ...], value: Any) -> str:
    """Returns the part of a member's name that stands for one value."""
    key, is_text = _slug(str(path[-1])), path in (("prompt",), ("system",))
    if path == ("id",):
        return _slug(value.removeprefix("python:")) if isinstance(value, str) else key
    if value is None or isinstance(value, bool):
        return f"{key}-{str(value).lower()}"
    if isinstance(value, int | float):
        return f"{key}-{re.sub('^-', 'minus', str(value).removesuffix('.0')).replace('+', '')}"
    if is_text and isinstance(value, Mapping) and isinstance(value.get("file"), str):
        label = _slug(splitext(value["file"])[0])
    elif not is_text and isinstance(value, str) and _PLAIN_VALUE.fullmatch(value):
        label = _slug(value)
    else:
        label = _abbreviation(value, with_words=is_text)
    return label if path == ("prompt",) else f"{key}-{label}"


def _abbreviation(value: Any, with_words: bool) -> str:
    """Names a value by a hash, after its first words if it is a prompt. Others may hold a key."""
    try:
        whole = json.dumps(value, sort_keys=True, default=str)
    except TypeError:  # Its keys are not all text, which validation reports.
        whole = str(value)
    first = value[0] if isinstance(value, list) and value else value
    text = first.get("content") if isinstance(first, Mapping) else first
    shown = _TEMPLATE_TAG.sub(" ", text[:500]) if with_words and isinstance(text, str) else ""
    words = "-".join(re.findall(r"[a-z0-9]+", shown.lower())[:3])[:24]
    return _slug(f"{words}-{text_hash(whole)[:6]}")


def _slug(text: str) -> str:
    """Leaves only the characters that a shell takes without quotes."""
    return re.sub(r"[^\w.]+", "-", text).strip("-.")
