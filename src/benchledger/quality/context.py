"""Holds the benchmark version under audit, and the helpers that the checks share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from benchledger.domain.audits import Measurement
from benchledger.domain.benchmarks import draft_name
from benchledger.domain.hashing import text_hash
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.responses import Response, Score
from benchledger.domain.runs import Run, latest_by_model_version
from benchledger.domain.thresholds import Expectation
from benchledger.quality.grades import GradeSource
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.storage.runs import list_runs, oldest_first
from benchledger.storage.store import Reader

Grade = Callable[[Sequence[tuple[Item, Response]]], list[Score | ScoringError]]
"""Scores answers as a run would. A judge's calls are paid for and recorded."""

ITEMS_NAMED = 10
NO_CONTENT = (
    "The ledger has only these items' scores. Audit the dataset file, or import a full log."
)


class RowMeasurement(Measurement):
    """A measurement over a table's rows, with the expectation that finds the rows at fault."""

    expectation: Expectation
    columns: dict[str, list[Any]] | None = None
    """The rows that were measured: their keys, and the columns that the check adds to the table.

    None where the table has all that the expectation reads.
    """


def with_item_column(
    measured: Measurement, column: str, values: Mapping[str, Any], kind: str, **arguments: Any
) -> RowMeasurement:
    """Add a column of the item table to a measurement, and what is expected of its values."""
    expectation = Expectation(table="items", type=kind, arguments={"column": column, **arguments})
    columns = {"id": list(values), column: list(values.values())}
    return RowMeasurement(**dict(measured), expectation=expectation, columns=columns)


@dataclass
class AuditContext:
    """A benchmark version under audit, with its items, its scorer and its stored runs."""

    source: Reader
    name: str
    version: str
    entries: Sequence[ItemEntry]
    items: dict[str, Item]
    """By id. Imported results may have none, and a redacted item is absent."""
    prompt: str | None
    scorer: Scorer | None
    """None for results that were scored elsewhere."""
    grade: Grade
    graded: GradeSource
    """Which scorer `scorer` is: the primary one, or a secondary judge."""

    @cached_property
    def runs(self) -> list[Run]:
        return runs_on(self.source, self.name, self.version)

    @cached_property
    def latest_runs(self) -> list[Run]:
        """The latest complete run of each model version, oldest first."""
        return latest_by_model_version(self.runs)


def runs_on(source: Reader, benchmark: str, version: str) -> list[Run]:
    """List the runs on a version, oldest first. Trials are left out, except authoring's pilots."""
    pilots = [run for run in list_runs(source, draft_name(benchmark)) if run.trial]
    others = [run for run in list_runs(source, benchmark) if not run.trial]
    every = oldest_first(source, [*pilots, *others])
    return [run for run in every if run.benchmark_version == version]


def skipped(name: str, how_to_supply: str) -> Measurement:
    """Make the measurement of a check that lacks its data, with advice on how to supply it."""
    return Measurement(name=name, value=None, finding=how_to_supply)


def sample(items: Sequence[Item], most: int) -> list[Item]:
    """Take up to `most` items. They are the same every time, whatever the dataset's order."""
    if len(items) <= most:
        return list(items)
    return sorted(items, key=lambda item: text_hash(item.id))[:most]
