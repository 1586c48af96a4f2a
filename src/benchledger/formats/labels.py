"""Writes the CSV sheet on which a person grades answers, and reads it back in any table format."""

import csv
import io
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchledger.domain.errors import InputError
from benchledger.domain.markup import spreadsheet_safe
from benchledger.domain.values import FrozenModel
from benchledger.formats.cells import number, quoted, text
from benchledger.formats.reading import read_table
from benchledger.formats.tables import Field, find_columns, missing_column_error

_FIELDS = (
    Field("id", "the answers' ids"),
    Field("label", "the labels", "labels human_label grade verdict", "score correct rating"),
)
_WORDS = {
    **dict.fromkeys(("yes", "y", "pass", "passed", "true", "correct", "right"), 1.0),
    **dict.fromkeys(("no", "n", "fail", "failed", "false", "incorrect", "wrong"), 0.0),
    "partial": 0.5,
}
# Excel spills a cell of over 32,767 UTF-16 units into further rows.
_LONGEST_CELL_BYTES = 64_000


class BlindAnswer(FrozenModel):
    """An answer with what it takes to grade it, and no sign of its model or its score."""

    id: str
    question: str
    reference: str
    rubric: str
    answer: str


def format_sheet(answers: Iterable[BlindAnswer]) -> str:
    """Formats the answers as CSV, with an empty column for the labels."""
    content = io.StringIO()
    writer = csv.writer(content)
    writer.writerow([*BlindAnswer.model_fields, "label"])
    writer.writerows([*(_safe_cell(value) for _, value in answer), ""] for answer in answers)
    return content.getvalue()


def write_sheet(path: Path, answers: Iterable[BlindAnswer]) -> None:
    """Writes the sheet to a new file. An existing one may hold someone's work, so it is refused."""
    if path.suffix.lower() != ".csv":
        raise InputError(
            f"The sample is written as CSV. Name a file that ends in .csv, not {path}."
        )
    try:
        # Without the byte order mark, Excel takes the file for a legacy encoding.
        with path.open("x", encoding="utf-8-sig", newline="") as file:
            file.write(format_sheet(answers))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name a new file.") from error


def label_value(cell: Any) -> float | None:
    """Parses a label as a score from 0 to 1, or None if blank. Anything else is a ValueError."""
    if not (spelling := text(cell)):
        return None
    value = _WORDS.get(spelling.casefold(), number(spelling))
    if not 0 <= value <= 1:
        raise ValueError(
            f"{quoted(spelling)} is not a label. Write 1 or 0, yes or no, pass or fail, partial, "
            "or a number from 0 to 1"
        )
    return value


def read_sheet(path: Path, is_known: Callable[[str], bool]) -> dict[str, float]:
    """Reads the labels by answer id, skipping the rows that were left blank."""
    table = read_table(path, [field.keys() for field in _FIELDS])
    columns = find_columns(table, _FIELDS, lambda *_: "Rename all but one.")
    for field in _FIELDS:
        if field.name not in columns:
            raise missing_column_error(table, field, f"Keep the sample's column {field.name!r}.")
    ids = table.column(columns["id"], lambda cell: text(cell).lower())
    values = table.column(columns["label"], label_value)
    labels: dict[str, float] = {}
    for row, (answer, value) in enumerate(zip(ids, values, strict=True)):
        if value is None:
            continue
        if not is_known(answer):
            raise table.error(
                f"no answer of this benchmark has the id {quoted(answer)}. Keep the ids as they "
                "were drawn, and name the benchmark that they were drawn from",
                row,
            )
        if labels.setdefault(answer, value) != value:
            raise table.error("one answer has two labels. Keep one", ids.index(answer), row)
    return labels


def _safe_cell(content: str) -> str:
    encoded = content.encode("utf-16-le")
    if len(encoded) > _LONGEST_CELL_BYTES:
        content = encoded[:_LONGEST_CELL_BYTES].decode("utf-16-le", "ignore") + " [cut to fit]"
    return spreadsheet_safe(content)
