"""Writes the CSV sheet on which a person grades answers, and reads labels in any table format."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from benchledger.domain.errors import InputError
from benchledger.domain.markup import spreadsheet_safe
from benchledger.domain.values import FrozenModel
from benchledger.formats.cells import number, quoted, text
from benchledger.formats.conversations.members import LOG_FIELDS
from benchledger.formats.reading import read_table
from benchledger.formats.tables import Field, Table, find_columns, missing_column_error, name_key

_FIELDS = (
    Field("id", "the answers' ids"),
    Field("label", "the labels", "labels human_label grade verdict", "score correct rating"),
)
_ANSWER_ID = re.compile(r"ans-[0-9a-f]+", re.IGNORECASE)
# In a team's own table, a column such as `score` or `verdict` may well be the judge's.
_OWN_LABEL = Field("human_label", "people's labels", "human", "label labels")
_OWN_FIELDS = {
    "id": Field("item", "the item's id", "item_id", "id request_id"),
    "question": LOG_FIELDS["input"],
    "repeat": Field("repeat", "the repeat"),
    "answer": LOG_FIELDS["output"],
    "model": LOG_FIELDS["model"],
}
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


class LabelledRow(NamedTuple):
    """A row of a table of labels, with what it says of the answer that it is for."""

    place: int
    label: float | None
    names: dict[str, str]
    """Its filled cells, by `_OWN_FIELDS`. A sheet's row has only an "answer id"."""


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


def read_label_table(path: Path) -> Table:
    items = _OWN_FIELDS["id"].keys() | _OWN_FIELDS["question"].keys()
    return read_table(path, [items, _FIELDS[1].keys() | _OWN_LABEL.keys()])


def is_sheet(table: Table) -> bool:
    """Whether a table has the ids of a sheet that `write_sheet` wrote."""
    columns = (index for index, name in enumerate(table.header) if name_key(name) == "id")
    return any(_ANSWER_ID.fullmatch(str(c).strip()) for n in columns for c in table.cells(n))


def read_rows(table: Table) -> list[LabelledRow]:
    """Reads a sheet, or a team's own table, whose columns are named as in one of answers."""
    if is_sheet(table):
        pairs = enumerate(zip(*_sheet_columns(table), strict=True))
        return [LabelledRow(row, label, {"answer id": key}) for row, (key, label) in pairs]
    found = find_columns(table, [_OWN_LABEL, *_OWN_FIELDS.values()], _rename)
    if _OWN_LABEL.name not in found:
        raise missing_column_error(table, _OWN_LABEL, "Name that column 'label'.")
    cells = {name: table.column(found.get(f.name), text) for name, f in _OWN_FIELDS.items()}
    rows = []
    for row, label in enumerate(table.column(found[_OWN_LABEL.name], label_value)):
        names = {name: column[row] for name, column in cells.items() if column[row]}
        if label is not None and not names.keys() & {"id", "question"}:
            raise table.error("the row names no item. Give its 'id' or its 'question'", row)
        rows.append(LabelledRow(row, label, names))
    return rows


def _rename(*_: object) -> str:
    return "Rename all but one."


def _sheet_columns(table: Table) -> tuple[list[str], list[float | None]]:
    columns = find_columns(table, _FIELDS, _rename)
    if "label" not in columns:
        raise missing_column_error(table, _FIELDS[1], "Keep the sample's column 'label'.")
    ids = table.column(columns["id"], lambda cell: text(cell).lower())
    return ids, table.column(columns["label"], label_value)


def read_sheet(table: Table, is_known: Callable[[str], bool]) -> dict[str, float]:
    """Reads the labels by answer id, skipping the rows that were left blank."""
    ids, values = _sheet_columns(table)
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
