"""Counts which class a run gave to the items of each class, where `label` is among its scorers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Result, Run
from benchledger.queries.classes import class_metric
from benchledger.queries.metric_rows import NoRow, ScoredAnswer, read_statistics, stored_statistics
from benchledger.scoring.base import ScoringError
from benchledger.scoring.run_metrics import RunMetric, run_metrics
from benchledger.storage.results import read_results
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_entries


class MatrixCell(NamedTuple):
    expected: str
    given: str | None
    """None stands for answers that give no class."""

    def __str__(self) -> str:
        """Name the cell as a link does. No class is blank, so none is taken for a missing one."""
        return f"{self.expected} → {self.given or ''}".rstrip()


class ConfusionMatrix(NamedTuple):
    """Every count is of answers, so an item's repeats may fall in several cells."""

    run: str
    items: Mapping[MatrixCell, Sequence[str]]
    """The item's id for each answer in a cell. A cell without answers is left out."""
    unscored: int
    """The answers that are in no cell because they failed or are still to come."""
    unknown: int
    """The scored answers that are in no cell because their classes were not recorded."""

    @property
    def classes(self) -> list[str]:
        return sorted({name for cell in self.items for name in cell if name is not None})

    def expected_totals(self) -> Counter[str]:
        return Counter(cell.expected for cell, ids in self.items.items() for _ in ids)

    def mistakes(self) -> list[MatrixCell]:
        """List the cells off the diagonal, the fullest first."""
        wrong = (cell for cell in self.items if cell.given != cell.expected)
        return sorted(wrong, key=lambda cell: (-len(self.items[cell]), str(cell)))


def read_confusions(source: Reader, run: Run) -> ConfusionMatrix | None:
    """Return a run's confusion matrix, or None if its scorer has no classes."""
    if _class_metric(source, run) is None:
        return None
    entries = {e.id: e for e in read_entries(source, run.benchmark, run.benchmark_version)}
    results = ((entries[each.item], each) for each in read_results(source, run.run))
    return count_confusions(source, run, results)


def count_confusions(
    source: Reader, run: Run, results: Iterable[tuple[ItemEntry, Result]]
) -> ConfusionMatrix | None:
    """Do as `read_confusions` does, with the run's results at hand."""
    if (metric := _class_metric(source, run)) is None:
        return None
    answers = [ScoredAnswer(entry, each) for entry, each in results if each.score is not None]
    try:
        rows = read_statistics(source, metric, answers)
    except ScoringError:
        rows = [stored_statistics(each.result).get(metric.name, NoRow.LOST) for each in answers]
    items = defaultdict(list)
    for answer, row in zip(answers, rows, strict=True):
        if not isinstance(row, NoRow):
            items[MatrixCell(*row)].append(answer.entry.id)
    unknown = sum(row is NoRow.LOST for row in rows)
    return ConfusionMatrix(run.run, dict(items), run.errors + run.pending, unknown)


def _class_metric(source: Reader, run: Run) -> RunMetric | None:
    spec = get_version(source, run.benchmark, run.benchmark_version).scorer
    metrics = run_metrics(spec) if spec else {}
    name = class_metric(name for name, each in metrics.items() if each.summed)
    return None if name is None else metrics[name]
