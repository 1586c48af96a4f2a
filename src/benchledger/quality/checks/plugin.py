"""Runs the checks that other packages add through the entry-point group `benchledger.checks`.

Such a check is a function that asks by name for `items`, `results` or both, which are DataFrames.
It returns the ids of the items at fault, or the rows at fault, or a mapping as in `_Report`.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from importlib.metadata import EntryPoint
from inspect import signature
from pathlib import Path
from traceback import extract_tb
from typing import Any

import pandas as pd
from pydantic import StrictStr

from benchledger import plugins
from benchledger.config.project import PROJECT_FILE
from benchledger.config.settings import CHECK_NAME
from benchledger.domain.audits import Check, Measurement
from benchledger.domain.errors import InputError, format_count, format_list
from benchledger.domain.thresholds import (
    Expectation,
    Limits,
    Threshold,
    apply_thresholds,
    not_measured,
)
from benchledger.domain.values import FrozenModel, validate_as
from benchledger.quality.context import ITEMS_NAMED, skipped
from benchledger.quality.expectations import ROWS_NAMED
from benchledger.quality.tables import KEYS, Tables, as_evidence


class _Report(FrozenModel):
    """The mapping that a check may return. Limits in the project file override its own."""

    value: float
    message: StrictStr = ""
    items: tuple[StrictStr, ...] = ()
    at_least: float | None = None
    at_most: float | None = None


def run_plugin_checks(
    tables: Tables, settings: Mapping[str, Limits], *, strict: bool
) -> list[Check]:
    """Run the checks of other packages. One that fails only warns, unless it is set to block."""
    checks = []
    for name in plugins.names("checks"):
        if name in plugins.built_in("checks"):
            continue
        limits = settings.get(name, Limits())
        if isinstance(limits, Expectation):
            raise InputError(
                f"{PROJECT_FILE}: an installed package has a check {name} already. Give your "
                "expectation another name."
            )
        blocks = strict or bool(limits.blocks)
        try:
            if entry := plugins.find("checks", name):
                checks.append(_run(entry, tables, limits, blocks=blocks))
        except InputError as error:
            checks.append(not_measured(name, str(error), blocks=blocks))
    return checks


def _run(entry: EntryPoint, tables: Tables, limits: Limits, *, blocks: bool) -> Check:
    name, source = entry.name, f"{entry.name} of the package {plugins.package_of(entry)}"
    if not CHECK_NAME.fullmatch(name):
        raise InputError(f"{source} needs a name of up to 64 letters, digits, _ and -.")
    function = plugins.load(entry)
    parameters = signature(function).parameters if callable(function) else {}
    wanted = [table for table in KEYS if table in parameters]
    if not wanted:
        raise InputError(f"{source} should be a function that takes `items`, `results` or both.")
    if why_empty := next(filter(None, map(tables.explain_empty, wanted)), None):
        return apply_thresholds([skipped(name, why_empty)], ())[0]
    returned = _call(function, {each: tables.get(each).copy() for each in wanted}, source)
    report, rows = _parse_returned(returned, {each.id for each in tables.context.entries}, source)
    finding = [report.message, *map(tables.caveat, wanted)]
    measured = Measurement(
        name=name,
        value=report.value,
        finding=" ".join(filter(None, finding)),
        items=report.items,
        evidence=() if rows is None else _result_keys(rows, tables),
    )
    default = Threshold(
        name,
        f"This is {source}.",
        at_least=report.at_least,
        at_most=report.at_most,
        blocks=blocks,
        unit="number" if isinstance(returned, Mapping) else "share",
    )
    threshold = replace(default, **limits.model_dump(exclude_unset=True, exclude={"blocks"}))
    if threshold.at_least is None and threshold.at_most is None:
        advice = f"It has no limit to meet. Set at_least or at_most for it in {PROJECT_FILE}."
        return Check(**dict(measured), status="skipped", detail=f"{measured.finding} {advice}")
    return apply_thresholds([measured], [threshold])[0]


def _call(function: Any, arguments: Mapping[str, pd.DataFrame], source: str) -> Any:
    """Call a plugin's check, and turn anything that it raises into an `InputError`."""
    try:
        returned = function(**arguments)
        return list(returned) if isinstance(returned, Iterator) else returned
    except (Exception, SystemExit) as error:
        # Its message may quote an item or an answer, which an audit must not store.
        frames = extract_tb(error.__traceback__)[1:2]
        where = "".join(f" at {Path(each.filename).name}, line {each.lineno}" for each in frames)
        raise InputError(f"{source} raised {type(error).__name__}{where}.") from error


def _parse_returned(
    returned: Any, known: set[str], source: str
) -> tuple[_Report, pd.DataFrame | None]:
    """Convert what a check returned to a report, and to rows of the result table if it gave any."""
    rows = None
    if isinstance(returned, Mapping):
        report = validate_as(_Report, dict(returned), f"What {source} returned")
        _validate_ids(report.items, known, source)
        named = f"At fault: {format_list(report.items, ITEMS_NAMED)}." if report.items else ""
        sentences = filter(None, [report.message, f"The value is {report.value:g}.", named])
        return report.model_copy(update={"message": " ".join(sentences)}), None
    if isinstance(returned, pd.DataFrame) and {"id", "item"} & set(returned.columns):
        rows = returned if set(KEYS["results"]) <= set(returned.columns) else None
        returned = returned["item" if "item" in returned else "id"]
    if isinstance(returned, str | bytes | pd.DataFrame) or not isinstance(returned, Iterable):
        raise InputError(
            f"{source} returned {type(returned).__name__}. It should return the ids of the items "
            "at fault, or their rows, or a mapping with a `value`."
        )
    ids = _validate_ids(returned, known, source)
    named = f": {format_list(ids, ITEMS_NAMED)}" if ids else ""
    message = f"At fault are {len(ids):,} of {format_count(len(known), 'item')}{named}."
    return _Report(value=len(ids) / len(known), message=message, items=ids, at_most=0), rows


def _validate_ids(returned: Iterable[Any], known: set[str], source: str) -> tuple[str, ...]:
    """Return the distinct ids that a check returned. Raises `InputError` if one is no item's."""
    ids = list(returned)
    if not all(isinstance(each, str) and each in known for each in ids):
        raise InputError(
            f"{source} returned something that is not the id of an item. "
            "For a mask, return the rows that it selects."
        )
    return tuple(dict.fromkeys(map(str, ids)))


def _result_keys(rows: pd.DataFrame, tables: Tables) -> tuple[dict[str, Any], ...]:
    """The keys of the results that a check returned, as the audit's own table has them."""
    keys = tables.results_without_texts[KEYS["results"]]
    returned = pd.MultiIndex.from_frame(rows[KEYS["results"]].head(ROWS_NAMED).astype(str))
    return as_evidence(keys[pd.MultiIndex.from_frame(keys.astype(str)).isin(returned)])
