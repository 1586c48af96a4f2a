"""Reads stored texts by their hashes."""

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import Select, select

from benchledger.storage.store import Reader, select_in_chunks
from benchledger.storage.tables import texts


def read_texts(source: Reader, hashes: Iterable[str | None]) -> dict[str | None, str]:
    """Read the text of each hash, omitting those that are missing or redacted.

    None is skipped, so that callers can pass optional hashes and look them up with `.get`.
    """
    query = select(texts.c.hash, texts.c.content).where(texts.c.content.is_not(None))
    return dict(_select_by_hash(source, query, hashes))


def stored_hashes(source: Reader, hashes: Iterable[str | None]) -> set[str]:
    """Return those of `hashes` that have a row, whether or not the text was redacted."""
    return {digest for (digest,) in _select_by_hash(source, select(texts.c.hash), hashes)}


def _select_by_hash(
    source: Reader, query: Select[*tuple[Any, ...]], hashes: Iterable[str | None]
) -> Iterator[Any]:
    wanted = sorted({digest for digest in hashes if digest})
    return select_in_chunks(source, query, texts.c.hash, wanted)
