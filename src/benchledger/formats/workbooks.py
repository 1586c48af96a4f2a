"""Reads Excel workbooks (.xlsx).

Calamine reads the values. It does not report number formats, error values or formulas without a
result, so those are read from the workbook's XML.
"""

import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from benchledger.domain.errors import InputError, format_list
from benchledger.formats.cells import quoted, text
from benchledger.formats.files import (
    MEGABYTE,
    check_bytes,
    check_cells,
    check_nested,
    check_shape,
    check_text,
    damaged,
    read_bytes,
)
from benchledger.formats.tables import (
    Line,
    Required,
    Table,
    best_required_count,
    from_grid,
    no_rows,
)

_BUILT_IN_FORMATS = {"2": "0.00", "9": "0%", "10": "0.00%"}
_DIGITS = re.compile(r"(?P<whole>0+)(\.(?P<decimals>0+))?")
_LITERAL = re.compile(r'"[^"]*"|\\.')
_REFERENCE = re.compile(r"([A-Z]{1,9})([0-9]+)")
_DAMAGE_ERRORS = (
    CalamineError,
    BadZipFile,
    zlib.error,
    ElementTree.ParseError,
    LookupError,
    ValueError,
    EOFError,
    RuntimeError,
)

Position = tuple[int, int]
Cells = Iterator[tuple[Position, ElementTree.Element]]


@dataclass
class _Appearance:
    """What a sheet shows beyond its bare values, by row and column counted from 1."""

    number_formats: dict[Position, str] = field(default_factory=dict)
    errors: dict[Position, str] = field(default_factory=dict)
    uncalculated: list[Position] = field(default_factory=list)


def read_workbook(path: Path, required: Required) -> Table:
    """Reads the table of the one visible sheet that has the required columns."""
    content = read_bytes(path)
    if not content:
        raise no_rows(path)
    try:
        sheets = _visible_sheets(path, content)
    except _DAMAGE_ERRORS as error:
        raise damaged(path, "xlsx", error) from error
    fits = {
        name: best_required_count(lines, required) for name, (lines, _) in sheets.items() if lines
    }
    best = [name for name in fits if 0 < fits[name] == max(fits.values())]
    # Questions without answers fit only in part, as a sheet of notes may, but share their header.
    complete = [
        name
        for name in best
        if fits[name] == len(required) or sheets[name][0][0][1] == sheets[best[0]][0][0][1]
    ]
    if len(complete) > 1:
        raise InputError(
            f"{path} has several sheets that could be read ({format_list(map(quoted, complete))}). "
            "Hide the others, or save the one that you mean as a file of its own."
        )
    lines, appearance = sheets[max(fits, key=fits.__getitem__)] if fits else ([], _Appearance())
    if appearance.uncalculated:
        raise InputError(
            f"{path}, row {appearance.uncalculated[0][0]}: a formula has no stored result. "
            "Open the file in a spreadsheet program and save it again."
        )
    return from_grid(path, lines, required, "row")


def _visible_sheets(path: Path, content: bytes) -> dict[str, tuple[list[Line], _Appearance]]:
    with ZipFile(io.BytesIO(content)) as archive:
        check_bytes(path, sum(member.file_size for member in archive.infolist()))
        _check_elements(path, archive)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        parts, formats = _sheet_parts(archive), _number_formats(archive)
        lengths = _shared_string_lengths(archive)
        sheets = {}
        for sheet in workbook.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet:
                # First, as it refuses a sheet whose grid calamine could not allocate.
                cells = _filled_cells(archive, parts[sheet.name])
                appearance = _read_appearance(path, cells, formats, lengths)
                lines = _read_lines(workbook.get_sheet_by_name(sheet.name), appearance)
                sheets[sheet.name] = lines, appearance
    return sheets


def _check_elements(path: Path, archive: ZipFile) -> None:
    """Refuses a workbook with too many XML elements, which it counts without parsing them.

    A sheet is parsed a row at a time and every other part whole, so the elements since the end of
    the last row have a limit of their own.
    """
    elements = rows = 0
    for member in archive.infolist():
        if not member.filename.endswith((".xml", ".rels")):
            continue
        together = text_bytes = 0
        with archive.open(member) as file:
            while chunk := file.read(MEGABYTE):
                opened = chunk.count(b"<") - chunk.count(b"</")
                ended_rows = chunk.count(b"row>") + chunk.count(b"row/>")
                elements, rows = elements + opened, rows + ended_rows
                together = opened + (0 if ended_rows else together)
                text_bytes = 0 if b"<" in chunk else text_bytes + len(chunk)
                check_shape(path, rows)
                check_cells(path, elements)
                check_nested(path, together)
                check_text(path, text_bytes)


def _read_lines(sheet: Any, appearance: _Appearance) -> list[Line]:
    grid = [
        [
            appearance.errors.get((row, column))
            or _format_cell(value, appearance.number_formats.get((row, column), ""))
            for column, value in enumerate(values, 1)
        ]
        for row, values in enumerate(sheet.to_python(skip_empty_area=False), 1)
    ]
    lines = {number: cells for number, cells in enumerate(grid) if any(cells)}
    # A cell merged downwards, such as a category, holds for each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if top in lines and left < len(grid[top]):
            for cells in grid[top + 1 : bottom + 1]:
                cells[left] = grid[top][left]
    return [(number + 1, cells) for number, cells in lines.items()]


def _format_cell(value: Any, number_format: str) -> str:
    """Converts a cell's value to text.

    A number gains its format's zeros and percent sign, but is never rounded to fit the format.
    """
    if isinstance(value, bool) or not isinstance(value, int | float):
        return text(value)
    # A spreadsheet keeps 15 digits; the rest is noise from its binary arithmetic.
    number = Decimal(f"{value:.15g}")
    percent = "%" if "%" in number_format else ""
    whole, _, decimals = f"{abs(number * 100 if percent else number).normalize():f}".partition(".")
    if digits := _DIGITS.fullmatch(number_format.rstrip("% ")):
        whole = whole.zfill(len(digits["whole"]))
        decimals = decimals.ljust(len(digits["decimals"] or ""), "0")
    return f"{'-' if number < 0 else ''}{whole}{'.' if decimals else ''}{decimals}{percent}"


def _sheet_parts(archive: ZipFile) -> dict[str, str]:
    """Maps each sheet's name to its file within the archive."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.attrib["Id"]: link.attrib["Target"] for link in links}
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    return {
        sheet.attrib["name"]: str(PurePosixPath("/xl", targets[link])).lstrip("/")
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        for attribute, link in sheet.items()
        if attribute.endswith("}id")
    }


def _number_formats(archive: ZipFile) -> dict[str, str]:
    """Maps the index of each cell style that has a number format to that format."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = _BUILT_IN_FORMATS | {
        custom.attrib["numFmtId"]: _LITERAL.sub("", custom.attrib["formatCode"]).split(";")[0]
        for custom in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return {
        str(index): code
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (code := codes.get(style.get("numFmtId", "")))
    }


def _shared_string_lengths(archive: ZipFile) -> list[int]:
    """Returns the length of each shared string.

    Such a string is stored once however many cells hold it, so the archive's size does not bound
    the size of the cells.
    """
    if "xl/sharedStrings.xml" not in archive.namelist():
        return []
    strings = ElementTree.fromstring(archive.read("xl/sharedStrings.xml"))
    return [sum(map(len, string.itertext())) for string in strings]


def _read_appearance(
    path: Path, cells: Cells, formats: dict[str, str], lengths: list[int]
) -> _Appearance:
    appearance = _Appearance()
    height = width = characters = 0
    for position, cell in cells:
        height, width = max(height, position[0]), max(width, position[1])
        check_shape(path, height, width)
        if code := formats.get(cell.get("s", "0")):
            appearance.number_formats[position] = code
        if cell.get("t") == "s":
            characters += lengths[int(cell.findtext("{*}v") or 0)]
            check_bytes(path, characters)
        elif cell.get("t") == "e":
            appearance.errors[position] = cell.findtext("{*}v", "")
        elif cell[0].tag.endswith("}f") and cell.get("t") != "str" and not cell.findtext("{*}v"):
            appearance.uncalculated.append(position)
    return appearance


def _filled_cells(archive: ZipFile, part: str) -> Cells:
    row = 0
    with archive.open(part) as file:
        for _, element in ElementTree.iterparse(file):
            if not element.tag.endswith("}row"):
                continue
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                column += 1
                if reference := _REFERENCE.fullmatch(cell.get("r", "").upper()):
                    row, column = int(reference[2]), _column_number(reference[1])
                if len(cell):
                    yield (row, column), cell
            element.clear()


def _column_number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))
