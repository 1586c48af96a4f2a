"""Reads the columns that a benchmark lists under `variables` and `references`, as JSON values."""

from datetime import date, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from pydantic import JsonValue

from benchledger.domain.values import JsonObject
from benchledger.formats import cells
from benchledger.formats.columns import DatasetColumn, Layout, display_name
from benchledger.formats.printed import parse_structure

_EXACT_INTEGERS = 2**53
"""A hash holds numbers as floats, so a larger integer, such as a long id, is kept as text."""
_SHOWN_FIELDS = ("input", "context", "choices", "instruction", "system", "tools")


def read_declared(layout: Layout, columns: dict[str, DatasetColumn]) -> list[JsonObject]:
    """Returns each row's values of these columns, by name. An empty cell is None."""
    read = partial(_value, json_in_text=layout.table.json_in_text)
    values = {name: _with_flags(layout.read(column, read)) for name, column in columns.items()}
    rows = range(len(layout.table.rows))
    return [{name: each[row] for name, each in values.items()} for row in rows]


def _with_flags(values: list[JsonValue]) -> list[JsonValue]:
    """Reads a column of TRUE and FALSE as booleans, since to a template the text FALSE is true."""
    words = [each.lower() if isinstance(each, str) else each for each in values]
    if any(word not in ("true", "false", None) for word in words):
        return values
    return [None if word is None else word == "true" for word in words]


def _value(cell: Any, json_in_text: bool) -> JsonValue:
    if json_in_text and isinstance(cell, str):
        if cells.is_blank(cell):
            return None
        cell = parse_structure(cell, of_numbers=True)
    if isinstance(cell, dict) and isinstance(cell.get("bytes"), bytes):
        return cells.text(cell)  # Refuses the image.
    if type(cell) is str or isinstance(cell, bytes | date | time | timedelta):
        return cells.text(cell)
    return _hashable(cells.to_plain_json(float(cell) if isinstance(cell, Decimal) else cell))


def _hashable(value: JsonValue) -> JsonValue:
    if isinstance(value, dict):
        return {key: _hashable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_hashable, value))
    return str(value) if isinstance(value, int) and abs(value) >= _EXACT_INTEGERS else value


def warn_of_declared(layout: Layout) -> list[str]:
    """Warns of a listed column that is empty, and of settings that show the model an answer."""
    warnings = [
        f"The column {display_name(column)} is empty in every row. Fill it in, or do not list it."
        for column in dict.fromkeys(layout.listed)
        if not column.filled
    ]
    given = set(layout.model_variables.values())
    shown = given | {layout.fields[name] for name in _SHOWN_FIELDS if name in layout.fields}
    warnings += [
        f"{display_name(column)} is a reference, but the benchmark's settings also give it to the "
        "model. If it gives the answer away, remove it from `variables` or `columns`."
        for column in layout.references.values()
        if column in shown
    ]
    if (target := layout.fields.get("target")) and target in given:
        warnings.append(
            f"{display_name(target)} is the expected answer, but `variables` gives it to the "
            "model. Remove it there, unless that is meant."
        )
    return warnings
