"""Parses lists and objects that pandas and NumPy have printed into a text cell."""

import json
import re
import warnings
from ast import literal_eval
from typing import Any

from benchledger.formats.json_files import parse_json_cell

_TOKEN = re.compile(
    r"""(?P<string>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
    r"|(?P<number>-?\d++(?:\.\d++)?(?:e[-+]?\d++)?)\.?"
    r"|(?P<word>True|False|None|nan)"
    r"|(?P<mark>[][{}:])"
    r"|[\s,)]++|(?:array|list|np\.\w{1,12})\(|dtype=[\w'<>|]++"
)
_RUN_TOGETHER = re.compile(r"\d[-:,)]\d|\.\d++\.")
"""Digits as in `[10-12]` and `[1.2.3]`, which Python does not print for a list of numbers."""
_WORDS = {"True": "true", "False": "false", "None": "null", "nan": "null"}


def parse_structure(cell: Any, *, of_numbers: bool = False) -> Any:
    """Parses a text cell that holds a list or object, as JSON or as Python prints it.

    That includes `['a', 'b']`, an array's `['a' 'b']`, and `{'text': array(['a'], dtype=object)}`.
    With `of_numbers`, so are those without any text, such as `[1 2]` and `[True, None]`. Any other
    cell is returned as it is.
    """
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")):
        return cell
    if (value := parse_json_cell(cell)) is not cell:
        return value
    if "'" not in cell and '"' not in cell and (not of_numbers or _RUN_TOGETHER.search(cell)):
        return cell
    as_json = _as_json(cell.strip())
    return cell if (value := parse_json_cell(as_json)) is as_json else value


def _as_json(printed: str) -> str:
    """Rewrites a printed value as JSON, or returns "" if it holds anything but plain values."""
    pieces: list[str] = []
    position = 0
    while position < len(printed):
        if not (token := _TOKEN.match(printed, position)):
            return ""
        position = token.end()
        if token["string"]:
            try:
                piece = json.dumps(_unquote(token["string"]))
            except (SyntaxError, ValueError):
                return ""
        elif not (piece := token["number"] or token["mark"] or _WORDS.get(token["word"], "")):
            continue
        # NumPy prints no commas, so all are left out above and put in here.
        if pieces and pieces[-1] not in ("[", "{", ":") and piece not in ("]", "}", ":"):
            pieces.append(",")
        pieces.append(piece)
    return "".join(pieces)


def _unquote(string: str) -> str:
    if "\\" not in string:
        return string[1:-1]
    with warnings.catch_warnings(action="error"):  # An unknown escape is then a SyntaxError.
        return str(literal_eval(string))
