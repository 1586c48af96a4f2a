"""Reads CSV and TSV files, and detects their separator."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from benchledger.domain.errors import InputError
from benchledger.formats.files import (
    MAX_CELL_BYTES,
    MEGABYTE,
    check_cells,
    check_shape,
    check_text,
    decode_text,
    read_bytes,
    row_limit,
    too_large,
)
from benchledger.formats.tables import (
    HEADER_SEARCH_ROWS,
    Line,
    Required,
    Table,
    best_required_count,
    from_grid,
    usual_width,
)

SEPARATORS = ",\t;|"
SAMPLE_CHARACTERS = 50_000
_EXCEL_HINT = re.compile(r'"?sep=([^\n"])"?[,;\t]*(?=\n)', re.IGNORECASE)


class _BrokenQuoteError(Exception):
    """A row could not be parsed. The argument is the line at which the row starts."""


def read_delimited(path: Path, required: Required) -> Table:
    """Reads a delimited file, by the separator in Excel's `sep=` line or the one that fits best."""
    text = _read_text(path)
    csv.field_size_limit(MAX_CELL_BYTES)
    if hint := _EXCEL_HINT.match(text):
        separator, text = hint[1], text[hint.end() :]
    else:
        separator = max(SEPARATORS, key=lambda each: _separator_fit(text, each, required))
    check_cells(path, text.count(separator))
    try:
        lines = _parse_all_lines(path, text, separator, strict=True)
    except _BrokenQuoteError as error:
        lines = (
            _parse_all_lines(path, text, "\t", quoting=csv.QUOTE_NONE) if separator == "\t" else []
        )
        # Plain TSV has no quoting, so there a value may well start with a quotation mark.
        if len({len(cells) for _, cells in lines}) != 1:
            raise InputError(
                f"{path}, line {error}: a quoted value is not closed, or text follows its closing "
                'quote. Close it, and write a quote inside it as "". Is the file cut short?'
            ) from error
    return from_grid(path, lines, required, "line")


def _read_text(path: Path) -> str:
    """Reads the file as text.

    A line that is too long is refused before it is decoded, which can quadruple its size.
    """
    content, line_bytes = read_bytes(path), 0
    for start in range(0, len(content), MEGABYTE):
        chunk = content[start : start + MEGABYTE]
        line_bytes = 0 if b"\n" in chunk or b"\r" in chunk else line_bytes + len(chunk)
        check_text(path, line_bytes)
    return decode_text(path, content)


def _separator_fit(text: str, separator: str, required: Required) -> tuple[int, int]:
    """Ranks a separator by the required columns that it reveals, then by the width of the rows."""
    sample = list(islice(_parse_lines(text[:SAMPLE_CHARACTERS], separator), HEADER_SEARCH_ROWS))
    return best_required_count(sample, required), usual_width(sample)


def _parse_all_lines(path: Path, text: str, separator: str, **dialect: Any) -> list[Line]:
    try:
        lines = list(islice(_parse_lines(text, separator, **dialect), row_limit(path) + 1))
    except _BrokenQuoteError as error:
        if "field limit" in str(error.__cause__):
            limit = f"{MAX_CELL_BYTES // MEGABYTE} MB in one text, from line {error} on"
            raise too_large(path, limit) from error
        raise
    check_shape(path, len(lines))
    return lines


def _parse_lines(text: str, separator: str, **dialect: Any) -> Iterator[Line]:
    """Yields the cells of each row that is not blank, with the line at which the row starts."""
    # Not StringIO, which takes four bytes for each character.
    stream = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="\n")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, **dialect)
    start = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise _BrokenQuoteError(start) from error
