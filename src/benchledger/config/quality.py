"""The `quality` setting: changes to the checks' thresholds, and a team's own expectations.

An expectation's type, arguments and columns are checked by the audit, because that takes Great
Expectations, and every command reads the project file.
"""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, SerializerFunctionWrapHandler, WrapSerializer

from benchledger import plugins
from benchledger.domain.errors import suggestion
from benchledger.domain.thresholds import DEFAULTS, Expectation, Limits, TableName

CHECK_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
"""A check's name also names a tag in MLflow, and a dot in it would name a part of a check."""


def _entries(given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    return {name: _entry(str(name), entry) for name, entry in given.items()}


def _entry(name: str, entry: Any) -> Any:
    measures = {threshold.measure for threshold in DEFAULTS}
    if isinstance(entry, Mapping) and entry.keys() & {"type", "table", "column"}:
        if name in measures:
            raise ValueError(f"there is a check {name} already. Give your expectation another name")
        return _expectation(name, dict(entry))
    # Reading every package's entry points is slow, so it comes last.
    if name not in measures:
        measures |= {each.name for each in plugins.installed("checks")}
    if name not in measures:
        raise ValueError(f"there is no check {name}. {suggestion(name, measures)}")
    return entry


def _expectation(name: str, entry: dict[Any, Any]) -> Expectation:
    if not CHECK_NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a check. Use up to 64 letters, digits, _ and -")
    table, kind, blocks = (
        entry.pop("table", None),
        entry.pop("type", None),
        entry.pop("blocks", True),
    )
    if table is None:
        raise ValueError(f"{name} needs `table: items` or `table: results`")
    if table not in get_args(TableName):
        hint = suggestion(str(table), get_args(TableName))
        raise ValueError(f"{name} names an unknown table {table}. {hint}")
    if not isinstance(kind, str):
        raise ValueError(f"{name} needs a type, such as `type: expect_column_values_to_be_unique`")
    if "severity" in entry or not isinstance(blocks, bool):
        raise ValueError(
            f"{name} fails an audit with `blocks: true`, and warns with `blocks: false`"
        )
    try:
        arguments = json.loads(json.dumps(entry, allow_nan=False))
    except (TypeError, ValueError):
        raise ValueError(
            f"the arguments of {name} may hold only text, finite numbers, lists and keys. "
            "Put a date in quotes"
        ) from None
    return Expectation(table=table, type=kind, arguments=arguments, blocks=blocks)


def _as_written(entries: Mapping[str, Limits], dump: SerializerFunctionWrapHandler) -> Any:
    """A benchmark's settings are dumped and read again when a command overrides some of them."""
    return dump(entries) | {
        name: each.model_dump(include={"table", "type", "blocks"}) | each.arguments
        for name, each in entries.items()
        if isinstance(each, Expectation)
    }


Quality = Annotated[dict[str, Limits], BeforeValidator(_entries), WrapSerializer(_as_written)]
