"""Gives every result of some runs as a DataFrame, as a file or as text."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from benchledger.config.project import Project
from benchledger.domain.errors import InputError, format_count
from benchledger.domain.runs import Run
from benchledger.domain.values import FrozenModel
from benchledger.formats.result_files import (
    EXCEL_CELL_LIMIT,
    ResultWriter,
    TextFormat,
    format_of,
    holds_results,
    make_frame,
)
from benchledger.formats.writing import write_atomically
from benchledger.queries.liveness import noting_death
from benchledger.queries.result_rows import ResultRows
from benchledger.services.outcomes import Notify, ignore
from benchledger.storage.maintenance.export_restore import check_destination
from benchledger.storage.runs import find_run
from benchledger.storage.store import Snapshot

if TYPE_CHECKING:
    from pandas import DataFrame


class WrittenResults(FrozenModel):
    """What `results --out FILE --json` prints."""

    file: str
    runs: tuple[str, ...]
    results: int


def results_frame(
    snapshot: Snapshot, references: Sequence[str], notify: Notify = ignore
) -> "DataFrame":
    return make_frame(_find_rows(snapshot, references, notify))


def results_text(
    snapshot: Snapshot, references: Sequence[str], kind: TextFormat, notify: Notify = ignore
) -> Iterator[str]:
    """Yield the results' text in pieces, so that it need never be in memory at once."""
    writer = ResultWriter(_find_rows(snapshot, references, notify))
    yield from writer.text(kind)
    _warn_of_long_cells(writer, notify)


def write_results(
    project: Project,
    snapshot: Snapshot,
    references: Sequence[str],
    path: Path,
    notify: Notify = ignore,
) -> WrittenResults:
    """Write the results in the format of the path's extension, all of them or none."""
    rows = _find_rows(snapshot, references, notify)
    writer = ResultWriter(rows)
    try:
        check_destination(snapshot, path)
        kind = format_of(path)
        _refuse_dataset(project, rows.runs, path)
        with write_atomically(path) as file:
            writer.write(file, kind)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    _warn_of_long_cells(writer, notify)
    runs = tuple(run.run for run in rows.runs)
    return WrittenResults(file=str(path), runs=runs, results=writer.rows)


def _find_rows(snapshot: Snapshot, references: Sequence[str], notify: Notify) -> ResultRows:
    if not references:
        raise InputError("Name at least one run.")
    found = (noting_death(snapshot, find_run(snapshot, reference)) for reference in references)
    runs = list({run.run: run for run in found}.values())
    for run in runs:
        if run.pending or run.status != "complete":
            state = "lacks some results" if run.status == "complete" else "is unfinished"
            why = f" ({run.stop_reason or run.status})" * (run.status != "complete")
            total = format_count(run.scored + run.errors + run.pending, "result")
            notify(
                f"Run {run.run} {state}{why}. The rows of {run.pending:,} of its {total} have the "
                "status pending, and no score.",
                "warning",
            )
    return ResultRows(snapshot, runs)


def _refuse_dataset(project: Project, runs: Sequence[Run], path: Path) -> None:
    """Refuse to replace a dataset, whose name comes to mind first for its benchmark's results."""
    datasets = (each.dataset for each in project.settings.benchmarks.values())
    configured = {(project.folder / each).resolve() for each in datasets if isinstance(each, str)}
    is_named_so = path.resolve() in configured or path.stem in {run.benchmark for run in runs}
    if is_named_so and path.is_file() and not holds_results(path):
        raise InputError(
            f"{path} looks like a benchmark's dataset, so it is not replaced. Name another file, "
            f"such as {path.stem}-results{path.suffix}."
        )


def _warn_of_long_cells(writer: ResultWriter, notify: Notify) -> None:
    if writer.long_cells:
        notify(
            f"The table has {format_count(writer.long_cells, 'cell')} of over "
            f"{EXCEL_CELL_LIMIT:,} characters. All is written, but Excel spills such a cell into "
            "further rows, where it may run the rest as a formula. Open it in another program.",
            "warning",
        )
