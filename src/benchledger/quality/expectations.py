"""Runs expectations on the item and result tables with Great Expectations.

Only counts and the keys of rows are taken from its results. The values that it reports, and the
messages of its exceptions, may be texts that `redact` has to be able to remove.
"""

import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from threading import Lock
from typing import Any

import pandas as pd
from great_expectations.compatibility.pydantic import ValidationError
from great_expectations.core.batch import Batch
from great_expectations.exceptions.exceptions import GreatExpectationsError
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.expectations import expectation as gx_expectation
from great_expectations.expectations.registry import (
    get_expectation_impl,
    list_registered_expectation_implementations,
)
from great_expectations.validator.validator import Validator

from benchledger.config.project import PROJECT_FILE
from benchledger.domain.audits import Check, Measurement
from benchledger.domain.errors import (
    BenchledgerError,
    InputError,
    format_count,
    format_list,
    suggestion,
)
from benchledger.domain.thresholds import Expectation, Limits, apply_thresholds, not_measured
from benchledger.quality.context import ITEMS_NAMED, RowMeasurement, skipped
from benchledger.quality.tables import KEYS, PREFIXES, Tables, as_evidence, item_ids

ROWS_NAMED = 50

# The settings of pandas and of warnings belong to the whole process.
_ONE_AT_A_TIME = Lock()
_FOR_SQL = re.compile("query|unexpected_rows|like_pattern|other_table")
# pandas evaluates a row condition as an expression, which can call any function.
_CONDITIONS = {"row_condition", "condition_parser"}
_NOT_ARGUMENTS = {*gx_expectation.Expectation.__fields__, "batch_id", "library_metadata"}
_ABOUT_NULLS = re.compile("null|to_exist")


@dataclass(frozen=True)
class ExpectationOutcome:
    """What Great Expectations found, without any value of a row."""

    expectation: Expectation
    success: bool
    rows: int
    """How many rows it looked at. Most expectations pass over nulls."""
    unexpected: pd.DataFrame | None
    """The keys of the rows at fault. None for an expectation of a whole column or table."""
    observed: float | None


class _ExpectationRaised(BenchledgerError):
    """Great Expectations could not evaluate an expectation."""


class TableValidator:
    """Validates the tables of one audit, and keeps the outcomes for its Data Docs."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.outcomes: dict[str, ExpectationOutcome] = {}

    def add_failing_rows(self, measured: Measurement, check: Check) -> Check:
        """Add the rows at fault to a built-in check's evidence, if it is a check of rows."""
        if not isinstance(measured, RowMeasurement):
            return check
        own = measured.columns
        table = self._tables.results_without_texts if own is None else pd.DataFrame(own)
        outcome = self.outcomes[check.name] = _validate(measured.expectation, table)
        if check.evidence or outcome.unexpected is None:
            return check
        rows = outcome.unexpected.head(ROWS_NAMED)
        # The columns that a check adds hold scores and ids, so they may be stored.
        shown = rows if own is None else table.loc[rows.index]
        return check.model_copy(update={"evidence": as_evidence(shown)})

    def check_expectations(self, settings: Mapping[str, Limits], *, strict: bool) -> list[Check]:
        """Run a team's own expectations. One that is wrongly written raises `InputError`."""
        return [
            self._check(name, each, blocks=strict or each.blocks)
            for name, each in settings.items()
            if isinstance(each, Expectation)
        ]

    def _check(self, name: str, expectation: Expectation, *, blocks: bool) -> Check:
        _require_valid(name, expectation)
        table, why_empty = (
            self._tables.get(expectation.table),
            self._tables.explain_empty(expectation.table),
        )
        columns = _columns(expectation)
        for column in (each for each in columns if each not in table):
            unknown = (
                f"The {expectation.table} have no column {column}. "
                f"{suggestion(column, table.columns)}"
            )
            if not column.startswith(PREFIXES[expectation.table]):
                raise _invalid(name, unknown)
            # This column depends on the data, so the fault may be the benchmark's.
            return (
                _skipped(name, why_empty)
                if why_empty
                else not_measured(name, unknown, blocks=blocks)
            )
        if table.empty or (why_empty and table[columns].isna().all(axis=None) and columns):
            return _skipped(name, why_empty or "There are no rows.")
        no_values = f"No row has a value in {format_list(columns)}, so there is nothing to check."
        reads_values = columns and not _ABOUT_NULLS.search(expectation.type)
        if reads_values and table[columns].isna().all(axis=None):
            return _skipped(name, no_values)
        try:
            outcome = _validate(expectation, table)
        except _ExpectationRaised as error:
            kinds = format_list(f"{each} ({table[each].dtype})" for each in columns)
            advice = f"Check that its type and arguments suit {kinds or 'the table'}."
            return not_measured(name, f"{error} {advice}", blocks=blocks)
        if not outcome.rows:
            return _skipped(name, no_values)
        self.outcomes[name] = outcome
        return _as_check(name, outcome, self._tables.caveat(expectation.table), blocks=blocks)


def describe(expectation: Expectation) -> str:
    """Describe an expectation in one line, without its text arguments, which may be secret."""
    numbers = [
        f"{name} {value}"
        for name, value in expectation.arguments.items()
        if isinstance(value, int | float)
    ]
    return f"{expectation.type}({', '.join([*_columns(expectation), *numbers])})"


def _build(expectation: Expectation) -> gx_expectation.Expectation:
    """Convert an expectation to Great Expectations' own object."""
    arguments: dict[str, Any] = expectation.arguments
    return get_expectation_impl(expectation.type)(**arguments)


def _validate(expectation: Expectation, table: pd.DataFrame) -> ExpectationOutcome:
    # A data context would hash the whole table, and write out its configuration three times.
    batch = Batch(data=table)  # type: ignore[arg-type]
    validator = Validator(PandasExecutionEngine(), batches=[batch])
    validator.metrics_calculator.show_progress_bars = False
    options = {"result_format": "COMPLETE", "catch_exceptions": False}
    try:
        # With Arrow's strings a pattern would be read by RE2, whose \w matches only ASCII.
        python_strings = pd.option_context("mode.string_storage", "python")
        with _ONE_AT_A_TIME, python_strings, warnings.catch_warnings(action="ignore"):
            [result] = validator.graph_validate([_build(expectation).configuration], options)
    except Exception as error:
        cause = type(error.__cause__ or error).__name__
        raise _ExpectationRaised(f"{expectation.type} raised {cause}.") from None
    raised = result.exception_info or {}
    if raised.get("raised_exception", bool(raised)):
        raise _ExpectationRaised(f"{expectation.type} raised an exception.")
    found = result.result
    places, observed = found.get("unexpected_index_list"), found.get("observed_value")
    return ExpectationOutcome(
        expectation=expectation,
        success=bool(result.success),
        rows=len(table) - (found.get("missing_count") or 0),
        unexpected=None if places is None else table.loc[places, KEYS[expectation.table]],
        observed=float(observed) if isinstance(observed, Real) and isfinite(observed) else None,
    )


def _as_check(name: str, outcome: ExpectationOutcome, caveat: str, *, blocks: bool) -> Check:
    """Convert an expectation's outcome to a check.

    Its value is the share of rows at fault, or the figure observed, or else 1 for a failure.
    """
    expectation, rows = outcome.expectation, outcome.unexpected
    sentences = [f"{describe(expectation)} {'holds' if outcome.success else 'does not hold'}."]
    value, ids = float(not outcome.success), () if rows is None else item_ids(rows)
    if rows is not None:
        value = len(rows) / outcome.rows
        named = f": {format_list(ids, ITEMS_NAMED)}" if ids else ""
        whole = format_count(outcome.rows, expectation.table.removesuffix("s"))
        sentences.append(f"At fault are {len(rows):,} of {whole}{named}.")
    elif outcome.observed is not None:
        value = outcome.observed
        sentences.append(f"Observed: {value:g}.")
    finding = " ".join([*sentences, caveat]).strip()
    remedy = f"Correct the {expectation.table}, or change quality.{name} in {PROJECT_FILE}."
    return Check(
        name=name,
        value=value,
        finding=finding,
        items=ids,
        evidence=() if rows is None else as_evidence(rows.head(ROWS_NAMED)),
        status="pass" if outcome.success else "fail" if blocks else "warn",
        detail=finding if outcome.success else f"{finding} {remedy}",
    )


def _skipped(name: str, why: str) -> Check:
    return apply_thresholds([skipped(name, why)], ())[0]


def _columns(expectation: Expectation) -> list[str]:
    """The columns whose values an expectation reads."""
    if expectation.type.startswith("expect_table_"):
        return []
    arguments: dict[str, Any] = expectation.arguments
    named = [arguments[key] for key in ("column", "column_A", "column_B") if key in arguments]
    return [*named, *arguments.get("column_list", ())]


def _require_valid(name: str, expectation: Expectation) -> None:
    """Refuse what Great Expectations does not know, and what would have it run code or SQL."""
    kind, arguments = expectation.type, expectation.arguments
    every = list_registered_expectation_implementations()
    if kind not in every:
        offered = (each for each in every if not _FOR_SQL.search(each))
        raise _invalid(name, f"There is no expectation {kind}. {suggestion(kind, offered)}")
    if _FOR_SQL.search(kind):
        raise _invalid(name, f"{kind} needs SQL, which an audit does not run. Use another type.")
    allowed = get_expectation_impl(kind).__fields__.keys() - _NOT_ARGUMENTS - _CONDITIONS
    for key in (each for each in arguments if each not in allowed):
        if key in _CONDITIONS:
            advice = "To check some rows only, write a check in Python (benchledger.checks)."
            raise _invalid(name, f"{key} could run code, so it is not offered. {advice}")
        raise _invalid(name, f"{kind} has no argument {key}. {suggestion(key, allowed)}")
    if reference := next(_references(arguments), None):
        raise _invalid(name, f"{reference} refers outside the project file. Write the value out.")
    bounds = allowed & {"min_value", "max_value"} if kind.endswith("_between") else ()
    if bounds and all(arguments.get(each) is None for each in bounds):
        raise _invalid(name, "Without a min_value or a max_value it could never fail. Give one.")
    try:
        _build(expectation)
    except ValidationError as error:
        problem = error.errors()[0]
        where = f"{problem['loc'][0]}: ".removeprefix("__root__: ")
        raise _invalid(name, f"{where}{problem['msg'].rstrip('.')}.") from None
    except (GreatExpectationsError, TypeError, ValueError) as error:
        raise _invalid(name, f"{str(error).rstrip('.')}.") from None
    if not all(isinstance(column, str) for column in _columns(expectation)):
        raise _invalid(name, "A column's name must be text.")


def _references(value: Any) -> Iterator[str]:
    """Yield the keys that refer to a value elsewhere, such as a `$ref` that would be downloaded."""
    if isinstance(value, dict):
        for key, inner in value.items():
            is_link = key in ("$ref", "$dynamicRef") and not str(inner).startswith("#")
            if is_link or key == "$PARAMETER":
                yield key
            yield from _references(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _references(inner)


def _invalid(name: str, problem: str) -> InputError:
    return InputError(f"{PROJECT_FILE}: quality.{name} is not valid. {problem}")
