"""The importers of the `benchledger.importers` group: the built-in ones, and other packages'.

Another package's entry point names a function that takes a file's path. It returns None if the
file is not its own, and otherwise rows in the long layout of a result table.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from importlib.metadata import EntryPoint
from itertools import islice
from pathlib import Path
from typing import Any

from benchledger import plugins
from benchledger.domain import keys
from benchledger.domain.errors import InputError
from benchledger.domain.imports import ImportedRun
from benchledger.formats.files import most_rows
from benchledger.formats.inspect_logs import is_inspect_log, read_inspect_log
from benchledger.formats.json_files import plain_rows
from benchledger.formats.lm_eval_files import evaluations, is_lm_eval_results
from benchledger.formats.lm_eval_logs import read_evaluation
from benchledger.formats.lm_eval_samples import Json, is_lm_eval_sample
from benchledger.formats.metrics import Reading
from benchledger.formats.promptfoo_logs import (
    is_promptfoo_log,
    is_promptfoo_result,
    read_promptfoo_log,
    read_promptfoo_rows,
)
from benchledger.formats.records import from_records
from benchledger.formats.result_tables import read_result_table, runs_of_table


class Importer(ABC):
    """A built-in importer, made for one import. `document` is a file's first JSON object."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def recognises(self, document: Json) -> bool:
        return False

    @abstractmethod
    def read(self, path: Path, document: Json) -> list[ImportedRun]: ...

    def finish(self) -> list[ImportedRun]:
        """The runs that could not be put together until every file had been read."""
        return []


class InspectImporter(Importer):
    def recognises(self, document: Json) -> bool:
        return is_inspect_log(document)

    def read(self, path: Path, document: Json) -> list[ImportedRun]:
        return [read_inspect_log(path, document, self._reading)]


class PromptfooImporter(Importer):
    def recognises(self, document: Json) -> bool:
        return is_promptfoo_log(document) or is_promptfoo_result(document)

    def read(self, path: Path, document: Json) -> list[ImportedRun]:
        if is_promptfoo_log(document):
            return list(read_promptfoo_log(path, document, self._reading))
        return list(read_promptfoo_rows(path, plain_rows(path), {}, self._reading))


class LmEvalImporter(Importer):
    """lm-eval spreads a run over several files, so they are read together at the end."""

    def __init__(self, reading: Reading) -> None:
        super().__init__(reading)
        self._totals: list[Path] = []
        self._samples: list[Path] = []

    def recognises(self, document: Json) -> bool:
        return is_lm_eval_results(document) or is_lm_eval_sample(document)

    def read(self, path: Path, document: Json) -> list[ImportedRun]:
        (self._totals if is_lm_eval_results(document) else self._samples).append(path)
        return []

    def finish(self) -> list[ImportedRun]:
        found = evaluations(self._totals, self._samples)
        return [run for each in found for run in read_evaluation(each, self._reading)]


class TableImporter(Importer):
    """Claims no file, and reads one that the user named if no other importer claims it."""

    def read(self, path: Path, document: Json) -> list[ImportedRun]:
        return read_result_table(path, self._reading)


class PluginImporter:
    """Another package's function. Its rows are checked as those of a CSV of results are."""

    def __init__(self, entry: EntryPoint, reading: Reading) -> None:
        self.name = entry.name
        self.title = f"{entry.name} of the package {plugins.package_of(entry)}"
        self._reading = reading
        self._function = plugins.load(entry)

    def rows(self, path: Path) -> list[Any] | None:
        """The file's rows, or None if the function says that the file is not its own."""
        try:
            with redirect_stdout(sys.stderr):
                found = self._function(path)
                if found is None:
                    return None
                if isinstance(found, Iterable) and not isinstance(found, str | bytes | Mapping):
                    # One row past the limit is enough to be refused, and ends an endless generator.
                    return [_plain(row) for row in islice(found, most_rows(path) + 1)]
        except (Exception, SystemExit) as error:
            said = keys.mask_shapes(f"{type(error).__name__}: {error}".removesuffix(": "))
            raise InputError(
                f"The importer {self.title} failed on {path} ({said}). Mend the file if it is that "
                "importer's, and otherwise mend or uninstall the package."
            ) from error
        raise self._unusable(path, f"a value of type {type(found).__name__}")

    def read(self, path: Path, rows: list[Any]) -> list[ImportedRun]:
        try:
            table = from_records(path, enumerate(rows, 1), "row")
            runs = runs_of_table(table, self._reading) if table.rows else []
        except (InputError, ValueError, TypeError, ArithmeticError) as error:
            raise InputError(f"In the rows from the importer {self.title}: {error}") from error
        if not runs:
            raise self._unusable(path, "no rows")
        note = f"Read by the importer {self.title}."
        return [replace(run, notes=(note, *run.notes)) for run in runs]

    def _unusable(self, path: Path, what: str) -> InputError:
        return InputError(
            f"The importer {self.title} returned {what} for {path}. It must return a list of rows "
            "with model, item_id and score, or None for a file that is not its own."
        )


def _plain(row: object) -> object:
    """A row as a dict, with NumPy's numbers, which pandas hands out, as Python's own."""
    if not isinstance(row, Mapping):
        return row
    return {key: cell.tolist() if hasattr(cell, "tolist") else cell for key, cell in row.items()}
