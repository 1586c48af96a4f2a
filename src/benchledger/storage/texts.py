"""Stored texts, by their hashes."""

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import Select, select

from benchledger.storage.store import Reader, select_in_chunks
from benchledger.storage.tables import texts


def read_texts(source: Reader, hashes: Iterable[str | None]) -> dict[str | None, str]:
    """The content of each hash that has one. None is passed over, so `.get` serves for any."""
    query = select(texts.c.hash, texts.c.content).where(texts.c.content.is_not(None))
    return dict(_rows(source, query, hashes))


def stored_hashes(source: Reader, hashes: Iterable[str | None]) -> set[str]:
    """Those of `hashes` whose text is there, or was redacted."""
    return {digest for (digest,) in _rows(source, select(texts.c.hash), hashes)}


def _rows(
    source: Reader, query: Select[*tuple[Any, ...]], hashes: Iterable[str | None]
) -> Iterator[Any]:
    wanted = sorted({digest for digest in hashes if digest})
    return select_in_chunks(source, query, texts.c.hash, wanted)
