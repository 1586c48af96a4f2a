"""Finds the items of two versions that come from one row, which is read differently in each.

Columns that are not shown to the model are kept as metadata or references. So two items with the
same words, in what is shown and in those together, come from the same row.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic import JsonValue

from benchledger.domain.errors import format_count, format_list
from benchledger.domain.items import Item, ItemEntry
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_items

_WORD = re.compile(r"\w{2,}|\d")
"""Leaves out the letters that options are listed with."""
_LETTERED_TWICE = re.compile(r"^([A-Z])\. \W?\1\W", re.MULTILINE | re.IGNORECASE)


class Rereading(NamedTuple):
    items: int
    shown: Sequence[str]
    """The columns that only the newer version shows."""
    hidden: Sequence[str]
    """The columns that only the older version shows."""

    def __str__(self) -> str:
        sides = {"now also shown": self.shown, "no longer shown": self.hidden}
        changes = [f"{how} {format_list(columns)}" for how, columns in sides.items() if columns]
        change = " and ".join(changes) or "shown each option's letter once, and not twice"
        return f"in {format_count(self.items, 'item')}, the model is {change}"


def find_rereading(
    source: Reader, removed: Sequence[ItemEntry], added: Sequence[ItemEntry]
) -> Rereading | None:
    """Find the `added` items that are `removed` ones, read with other columns or letters."""
    if not (removed and added):
        return None
    by_words = {_words(item): item for item in read_items(source, removed).values()}
    items, shown, hidden = 0, set[str](), set[str]()
    for new in read_items(source, added).values():
        old = by_words.get(_words(new))
        if old is None or old.request_hash() == new.request_hash():
            continue
        before, now = ({*each.metadata, *each.references} for each in (old, new))
        if before != now or _LETTERED_TWICE.search(old.question):
            items += 1
            shown |= before - now
            hidden |= now - before
    return Rereading(items, sorted(shown), sorted(hidden)) if items else None


def _words(item: Item) -> frozenset[str]:
    turns = [item.input] if isinstance(item.input, str) else [each.content for each in item.input]
    columns: JsonValue = [item.metadata, item.model_variables, item.references]
    texts = [*turns, item.context or "", *item.variables.values(), *_values(columns)]
    return frozenset(_WORD.findall(" ".join(texts)))


def _values(value: JsonValue) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values(each)
    elif value is not None:
        yield str(value)
