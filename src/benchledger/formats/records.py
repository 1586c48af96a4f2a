"""A table from the objects of a JSON or YAML file."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchledger.domain.errors import InputError, format_list
from benchledger.formats.cells import is_blank, quoted
from benchledger.formats.files import check_shape
from benchledger.formats.tables import Required, Table, fit

WRAPPER_DEPTH = 3
_ROWS_BETWEEN_CHECKS = 1000


def unwrapped(path: Path, document: Any, required: Required) -> list[Any]:
    """The rows of a file's one value: a list, an object around a list, or a single row."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or fit(document, required) == len(required):
        return [document]
    lists = dict(_lists_of_objects(document, WRAPPER_DEPTH))
    fits = {name: fit(rows[0], required) for name, rows in lists.items()}
    best = max(fits.values(), default=0)
    likeliest = [name for name in lists if fits[name] == best]
    if len(likeliest) > 1:
        raise InputError(
            f"{path} has several lists of rows ({format_list(map(quoted, likeliest))}). "
            "Save the one that you mean as a file of its own."
        )
    if likeliest and best >= fit(document, required):
        return lists[likeliest[0]]
    return [] if [] in document.values() and not fit(document, required) else [document]


def _lists_of_objects(wrapper: dict[Any, Any], depth: int) -> Iterator[tuple[str, list[Any]]]:
    for key, value in wrapper.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield str(key), value
        elif isinstance(value, dict) and depth > 1:
            for name, rows in _lists_of_objects(value, depth - 1):
                yield f"{key}.{name}", rows


def from_records(path: Path, records: Iterable[tuple[int, Any]], unit: str) -> Table:
    """From records with their numbers. Keys become columns, whatever their letter case in a row."""
    table = Table(path, [], [], kept := [], unit, json_in_text=False)
    columns: dict[Any, int] = {}
    by_lower_case: dict[str, int] = {}
    for count, (number, record) in enumerate(records, 1):
        if count % _ROWS_BETWEEN_CHECKS == 0:
            check_shape(path, count, len(table.header))
        if all(map(is_blank, record.values())) if isinstance(record, dict) else is_blank(record):
            continue
        kept.append(number)
        if not isinstance(record, dict):
            raise table.error("a row should be an object, with a name for each value", -1)
        for key in record:
            if key not in columns:
                name = str(key).strip()
                twin = by_lower_case.get(name.lower())
                if twin is None or any(columns.get(other) == twin for other in record):
                    twin = by_lower_case[name.lower()] = len(table.header)
                    table.header.append(name)
                    check_shape(path, count, len(table.header))
                columns[key] = twin
        row = [None] * len(table.header)
        for key, value in record.items():
            if row[columns[key]] is not None:
                raise table.error("it is given twice. Keep one", -1, column=columns[key])
            row[columns[key]] = value
        table.rows.append(row)
    check_shape(path, len(table.rows), len(table.header))
    for row in table.rows:
        row += [None] * (len(table.header) - len(row))
    return table
