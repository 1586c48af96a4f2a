"""Refuses JSON that holds too many values or too long a text, before any of it is built.

Three bytes of JSON, such as `{},`, take some 70 bytes of memory once they are parsed.
"""

from pathlib import Path

from benchledger.formats.files import (
    MEGABYTE,
    check_cells,
    check_nested,
    check_shape,
    check_text,
    too_large,
)

MAX_KEYS = 20_000_000
MAX_KEYS_IN_AN_OBJECT = 1_000_000
_ALL_BUT_PUNCTUATION = bytes(set(range(256)) - set(b'"[{}:,'))


def check_json(path: Path, content: bytes, *, long_texts: bool = False) -> None:
    """Counts the punctuation outside strings, in a small share of the time that parsing takes."""
    members = in_object = nested = rows = string_bytes = start = 0
    in_string = False
    while chunk := content[start : start + MEGABYTE]:
        start += MEGABYTE
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"").replace(b'\\"', b"")
            start += chunk.endswith(b"\\")  # The byte that it escapes.
        string_bytes = string_bytes + len(chunk) if in_string and b'"' not in chunk else 0
        check_text(path, 0 if long_texts else string_bytes)
        pieces = chunk.translate(None, _ALL_BUT_PUNCTUATION).replace(b'""', b"").split(b'"')
        outside = b"".join(pieces[in_string::2])
        in_string ^= len(pieces) % 2 == 0
        keys = outside.count(b":")
        members, in_object = members + keys, 0 if b"}" in outside else in_object + keys
        if members > MAX_KEYS or in_object > MAX_KEYS_IN_AN_OBJECT:
            raise too_large(path, f"{MAX_KEYS:,} keys, or {MAX_KEYS_IN_AN_OBJECT:,} in one object")
        rows += outside.count(b"}{") + outside.count(b"},{")
        # Each list and object, and each element of a list but for the objects among them.
        nested += outside.count(b"[") + outside.count(b"{") + outside.count(b",")
        nested -= outside.count(b",:") + outside.count(b",{")
        check_shape(path, rows)
        check_cells(path, members)
        check_nested(path, nested)
