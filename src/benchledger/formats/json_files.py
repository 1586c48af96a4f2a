"""JSON and JSON Lines, whichever of the two endings the file has, and JSON inside a cell."""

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
from benchledger.formats.files import TOO_DEEP, decoded, read_bytes, split_name
from benchledger.formats.json_limits import check_json
from benchledger.formats.records import from_records, unwrapped
from benchledger.formats.tables import Required, Table

_CONTENT = re.compile(r"\S")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {quoted(key)} twice. Keep one")
    return members


# Equal numbers share one object, which takes over 100 bytes.
_number = lru_cache(maxsize=2**14)(Number)
_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=_number,
    parse_float=_number,
    # Python writes a data frame's missing value as NaN.
    parse_constant=lambda name: None if name == "NaN" else name,
    strict=False,
)
_PLAIN = json.JSONDecoder(strict=False)


def read_json(path: Path, required: Required) -> Table:
    values = _values(path, json_text(path, read_bytes(path)), _DECODER)
    first = list(islice(values, 2))
    if len(first) == 1 and (rows := unwrapped(path, first[0][1], required)) != [first[0][1]]:
        return from_records(path, enumerate(rows, 1), "row")
    return from_records(path, chain(first, values), "line")


def json_text(path: Path, content: bytes) -> str:
    """The text of a JSON file that is within the limits."""
    check_json(path, content)
    return decoded(path, content)


def json_in(cell: Any) -> Any:
    """The list or object that a text cell spells in JSON, or else the cell as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        try:
            return _DECODER.decode(cell.strip())
        except (ValueError, RecursionError):
            return cell
    return cell


def plain_json(path: Path, text: str) -> Any:
    """The first value, with JSON's ordinary types. None if there is none."""
    return next((value for _, value in _values(path, text, _PLAIN)), None)


def plain_rows(path: Path) -> list[tuple[str, Any]]:
    """The lines of a file, or the elements of its one list, each with its place."""
    values = list(_values(path, json_text(path, read_bytes(path)), _PLAIN))
    if len(values) == 1 and isinstance(rows := values[0][1], list):
        return [(f"row {number}", row) for number, row in enumerate(rows, 1)]
    return [(f"line {line}", value) for line, value in values]


def _values(path: Path, text: str, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the line at which it starts."""
    line, start, end = 1, 0, 0
    while content := _CONTENT.search(text, end):
        line += text.count("\n", start, content.start())
        start = content.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _invalid(path, line, error) from error
        except RecursionError as error:
            raise InputError(f"{path}, line {line}: {TOO_DEEP}.") from error
        except ValueError as error:
            raise InputError(f"{path}, from line {line}: {error}.") from error
        yield line, value


def _invalid(path: Path, first_line: int, error: json.JSONDecodeError) -> InputError:
    # A line that is cut short only shows as wrong on the next one.
    line = error.lineno if split_name(path.name)[1] == ".json" else first_line
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    column = f" at column {error.colno}" if line == error.lineno else ""
    return InputError(
        f"{path}, line {line}: this is not valid JSON ({cause}{column}). "
        "Look for a comment, a stray comma or a file that is cut short."
    )
