"""Writes an audit as Data Docs, the HTML report of Great Expectations.

Data Docs take most texts as HTML, and `redact` does not reach them. So they are given only the
checks' findings, counts and the keys of rows, all escaped.
"""

import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import great_expectations as gx
from great_expectations.core.expectation_validation_result import (
    ExpectationSuiteValidationResult,
    ExpectationValidationResult,
)
from great_expectations.core.run_identifier import RunIdentifier
from great_expectations.data_context.data_context.abstract_data_context import AbstractDataContext
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
)
from great_expectations.data_context.types.resource_identifiers import (
    ExpectationSuiteIdentifier,
    ValidationResultIdentifier,
)
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

from benchledger.domain.audits import Check
from benchledger.domain.errors import InputError
from benchledger.quality.expectations import ROWS_NAMED, ExpectationOutcome, describe
from benchledger.quality.tables import as_evidence

# Great Expectations keeps one current context for the whole process.
_ONE_AT_A_TIME = Lock()


def write_data_docs(
    folder: Path, checks: Sequence[Check], outcomes: Mapping[str, ExpectationOutcome]
) -> None:
    """Write the report, with a section for each check that was not skipped, replacing the last."""
    results = [
        _result(each, outcomes.get(each.name)) for each in checks if each.status != "skipped"
    ]
    passed = sum(bool(each.success) for each in results)
    run = RunIdentifier(run_name="audit")
    page = ExpectationSuiteValidationResult(
        success=all(check.status != "fail" for check in checks),
        results=results,
        suite_name=folder.name,
        statistics={
            "evaluated_expectations": len(results),
            "successful_expectations": passed,
            "unsuccessful_expectations": len(results) - passed,
            "success_percent": 100 * passed / len(results),
        },
        meta={
            "run_id": run,
            "expectation_suite_name": folder.name,
            "active_batch_definition": {"data_asset_name": "items and results"},
        },
    )
    key = ValidationResultIdentifier(ExpectationSuiteIdentifier(folder.name), run, "audit")
    try:
        with _ONE_AT_A_TIME:
            context = _context(folder)
            # The page links to that of its suite.
            configs = [each.expectation_config for each in results if each.expectation_config]
            context.suites.add(gx.ExpectationSuite(folder.name, expectations=configs))
            context.validation_results_store.set(key, page)
            context.build_data_docs()
    except OSError as error:
        message = f"Cannot write the audit's report in {folder}: {error.strerror}."
        raise InputError(message) from error


def _context(folder: Path) -> AbstractDataContext:
    site = {
        "class_name": "SiteBuilder",
        "show_how_to_buttons": False,
        "store_backend": {
            "class_name": "TupleFilesystemStoreBackend",
            "base_directory": str(folder.absolute()),
        },
        "site_index_builder": {"class_name": "DefaultSiteIndexBuilder"},
    }
    config = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        data_docs_sites={"audit": site},
        analytics_enabled=False,
    )
    return gx.get_context(project_config=config, mode="ephemeral")


def _result(check: Check, outcome: ExpectationOutcome | None) -> ExpectationValidationResult:
    """Convert a check to a Great Expectations result.

    Its success is taken from the audit, whose thresholds allow for the items' weights.
    """
    description = f"{check.status.upper()}: {check.detail}"
    found: dict[str, Any] = {"observed_value": check.value}
    rows = [f"item {each}" for each in check.items[:ROWS_NAMED]]
    if outcome and outcome.unexpected is not None:
        keys = as_evidence(outcome.unexpected.head(ROWS_NAMED))
        rows = [", ".join(f"{name} {value}" for name, value in row.items()) for row in keys]
        found |= {
            "element_count": outcome.rows,
            "unexpected_count": len(outcome.unexpected),
            "unexpected_percent": 100 * len(outcome.unexpected) / max(1, outcome.rows),
        }
    if outcome and (expected := describe(outcome.expectation)) not in description:
        description += f" Expected of the {outcome.expectation.table}: {expected}."
    found.setdefault("unexpected_count", 0)
    # The type only chooses how a result is drawn. Other types would draw their arguments.
    config = ExpectationConfiguration(
        type="expect_column_values_to_not_be_in_set",
        kwargs={"column": _escape(check.name), "value_set": ["at fault"]},
        description=_escape(description),
    )
    return ExpectationValidationResult(
        success=check.status == "pass",
        expectation_config=config,
        result=found | {"partial_unexpected_list": [_escape(row) for row in rows]},
    )


def _escape(text: str) -> str:
    """Escape HTML, and the signs that Data Docs' own templates replace."""
    return html.escape(text).replace("$", "&#36;").replace("{", "&#123;")
