"""Finds the importer that reads a file, among the built-in ones and other packages'.

The importers of the `benchledger.importers` group: the built-in ones, and other packages'.

Another package's entry point names a function that takes a file's path. It returns None if the
file is not its own, and otherwise rows in the long layout of a result table.

Results that were measured elsewhere. A file's content tells which tool wrote it.
"""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from importlib.metadata import EntryPoint
from itertools import islice
from pathlib import Path
from typing import Any

from benchledger import plugins
from benchledger.domain import keys
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.imports import ImportedRun
from benchledger.formats.files import MEGABYTE, most_rows, read_bytes, require_file, split_name
from benchledger.formats.json_files import json_text, plain_json, plain_rows
from benchledger.formats.tables import from_records
from benchledger.importing.inspect_logs import is_inspect_log, read_inspect_log
from benchledger.importing.lm_eval import (
    Json,
    evaluations,
    is_lm_eval_results,
    is_lm_eval_sample,
    read_evaluation,
)
from benchledger.importing.log_common import Reading
from benchledger.importing.promptfoo import (
    is_promptfoo_log,
    is_promptfoo_result,
    read_promptfoo_log,
    read_promptfoo_rows,
)
from benchledger.importing.result_tables import read_result_table, runs_of_table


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


_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*(?P<list>\[\s*)?\{\s*"')
_LOG_NAME = re.compile(r"[^.].*\.(eval|jsonl?)(\.gz)?", re.IGNORECASE)


def read_result_files(*paths: Path, reading: Reading | None = None) -> list[ImportedRun]:
    """The runs in these files. Of a folder, only what an importer knows as its own is read."""
    reading = reading or Reading()
    entries = plugins.built_in("importers")
    ours: dict[str, Importer] = {name: plugins.load(e)(reading) for name, e in entries.items()}
    others = [PluginImporter(entry, reading) for entry in plugins.installed("importers")]
    runs: list[ImportedRun] = []
    for given in paths:
        files = _files_in(given)
        if files is None:
            require_file(given)
            found = _read_file(given, ours, others, is_log=True)
            runs += ours["table"].read(given, {}) if found is None else found
            continue
        read = [
            _read_file(path, ours, () if _is_hidden(path, given) else others, is_log=_is_log(path))
            for path in files
        ]
        if all(found is None for found in read):
            tools = ["Inspect", "lm-eval", "promptfoo", *(other.name for other in others)]
            raise InputError(
                f"{given} is a folder with no log of {', '.join(tools[:-1])} or {tools[-1]}. "
                "Name a file."
            )
        runs += [run for found in read for run in found or ()]
    return [*runs, *(run for importer in ours.values() for run in importer.finish())]


def _read_file(
    path: Path, ours: dict[str, Importer], others: Sequence[PluginImporter], *, is_log: bool
) -> list[ImportedRun] | None:
    """Have the one importer that claims the file read it. None if none does.

    Every importer is asked, so that the outcome never depends on their order.
    """
    claims = [(other, rows) for other in others if (rows := other.rows(path)) is not None]
    try:
        document = _first_object(path) if is_log else {}
    except InputError:
        if not claims:
            raise
        document = {}  # A plugin's format may look like JSON without being it.
    own = [name for name, importer in ours.items() if importer.recognises(document)]
    if len(own) + len(claims) > 1:
        titles = [*(f"the built-in {name}" for name in own), *(each.title for each, _ in claims)]
        raise InputError(
            f"Several importers claim {path}: {format_list(titles)}. Uninstall the package whose file "
            "it is not, or have its importer return None for it."
        )
    if claims:
        [(other, rows)] = claims
        return other.read(path, rows)
    return ours[own[0]].read(path, document) if own else None


def _files_in(path: Path) -> list[Path] | None:
    """A folder's files, at any depth. None for anything else."""
    try:
        return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else None
    except OSError:
        return None  # Reading it as a file names the cause.


def _is_log(path: Path) -> bool:
    return bool(_LOG_NAME.fullmatch(path.name))


def _is_hidden(path: Path, folder: Path) -> bool:
    return any(part.startswith(".") for part in path.relative_to(folder).parts)


def _first_object(path: Path) -> dict[str, Any]:
    """Alone, or at the head of a list. Empty for a file that starts with anything else."""
    content, ending = read_bytes(path), split_name(path.name)[1]
    if content.startswith(b"PK") and ending != ".xlsx" and content[2:3] == b"\x03":
        from benchledger.importing.inspect_logs import read_archive

        return read_archive(path, content) or {}
    if not (start := _JSON_OBJECT.match(content[:MEGABYTE])):
        return {}
    if start["list"]:
        content = content.replace(b"[", b" ", 1)
    try:
        return dict(plain_json(path, json_text(path, content)))
    except InputError:
        if ending in (".yaml", ".yml") or start["list"]:
            return {}
        raise
