"""Reads JSON and JSON Lines within limits of size, from a file or from a cell."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from benchledger.domain.errors import InputError
from benchledger.formats.cells import Number, quoted
from benchledger.formats.files import (
    MEGABYTE,
    TOO_DEEP,
    check_cells,
    check_nested,
    check_shape,
    check_text,
    decode_text,
    read_bytes,
    split_name,
    too_large,
)
from benchledger.formats.tables import Required, Table, from_records, unwrap_rows

MAX_KEYS = 20_000_000
MAX_KEYS_IN_AN_OBJECT = 1_000_000
_ALL_BUT_PUNCTUATION = bytes(set(range(256)) - set(b'"[{}:,'))

_CONTENT = re.compile(r"\S")


def check_json(path: Path, content: bytes, *, long_texts: bool = False) -> None:
    """Refuses JSON that holds too many values or too long a text, before any of it is parsed.

    Three bytes of JSON, such as `{},`, take some 70 bytes of memory once they are parsed. This
    counts the punctuation outside strings, in a small share of the time that parsing takes.
    """
    members = in_object = nested = rows = string_bytes = start = 0
    in_string = False
    while chunk := content[start : start + MEGABYTE]:
        start += MEGABYTE
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
            start += chunk.endswith(b"\\")  # The byte that it escapes.
        string_bytes = string_bytes + len(chunk) if in_string and b'"' not in chunk else 0
        check_text(path, 0 if long_texts else string_bytes)
        pieces = chunk.translate(None, _ALL_BUT_PUNCTUATION).replace(b'""', b"").split(b'"')
        outside = b"".join(pieces[in_string::2])
        in_string ^= len(pieces) % 2 == 0
        keys = outside.count(b":")
        members, in_object = members + keys, 0 if b"}" in outside else in_object + keys
        if members > MAX_KEYS or in_object > MAX_KEYS_IN_AN_OBJECT:
            raise too_large(path, f"{MAX_KEYS:,} keys, or {MAX_KEYS_IN_AN_OBJECT:,} in one object")
        rows += outside.count(b"}{") + outside.count(b"},{")
        # Each list and object, and each element of a list but for the objects among them.
        nested += outside.count(b"[") + outside.count(b"{") + outside.count(b",")
        nested -= outside.count(b",:") + outside.count(b",{")
        check_shape(path, rows)
        check_cells(path, members)
        check_nested(path, nested)


def _object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {quoted(key)} twice. Keep one")
    return members


# Equal numbers share one object, which takes over 100 bytes.
_number = lru_cache(maxsize=2**14)(Number)
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object_with_unique_keys,
    parse_int=_number,
    parse_float=_number,
    # Python writes a data frame's missing value as NaN.
    parse_constant=lambda name: None if name == "NaN" else name,
    strict=False,
)
_PLAIN = json.JSONDecoder(strict=False)


def read_json(path: Path, required: Required) -> Table:
    """Reads a table from JSON Lines, a list of objects, or an object around such a list."""
    values = _parse_values(path, json_text(path, read_bytes(path)), _DECODER)
    first = list(islice(values, 2))
    if len(first) == 1 and (rows := unwrap_rows(path, first[0][1], required)) != [first[0][1]]:
        return from_records(path, enumerate(rows, 1), "row")
    return from_records(path, chain(first, values), "line")


def json_text(path: Path, content: bytes) -> str:
    """Decodes the content of a JSON file, after checking that it is within the limits."""
    check_json(path, content)
    return decode_text(path, content)


def parse_json_cell(cell: Any) -> Any:
    """Parses a text cell that holds a JSON list or object. Any other cell is returned as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        try:
            return _DECODER.decode(cell.strip())
        except (ValueError, RecursionError):
            return cell
    return cell


def parse_first_value(path: Path, text: str) -> Any:
    """Parses the first value in `text` with JSON's ordinary types. None if there is none."""
    return next((value for _, value in _parse_values(path, text, _PLAIN)), None)


def read_json_rows(path: Path) -> list[tuple[str, Any]]:
    """Reads a file's JSON lines, or the elements of its one list, each with its place."""
    values = list(_parse_values(path, json_text(path, read_bytes(path)), _PLAIN))
    if len(values) == 1 and isinstance(rows := values[0][1], list):
        return [(f"row {number}", row) for number, row in enumerate(rows, 1)]
    return [(f"line {line}", value) for line, value in values]


def _parse_values(path: Path, text: str, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """Yields each top-level value, with the line at which it starts."""
    line, start, end = 1, 0, 0
    while content := _CONTENT.search(text, end):
        line += text.count("\n", start, content.start())
        start = content.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _syntax_error(path, line, error) from error
        except RecursionError as error:
            raise InputError(f"{path}, line {line}: {TOO_DEEP}.") from error
        except ValueError as error:
            raise InputError(f"{path}, from line {line}: {error}.") from error
        yield line, value


def _syntax_error(path: Path, first_line: int, error: json.JSONDecodeError) -> InputError:
    # A line that is cut short only shows as wrong on the next one.
    line = error.lineno if split_name(path.name)[1] == ".json" else first_line
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    column = f" at column {error.colno}" if line == error.lineno else ""
    return InputError(
        f"{path}, line {line}: this is not valid JSON ({cause}{column}). "
        "Look for a comment, a stray comma or a file that is cut short."
    )
