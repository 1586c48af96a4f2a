"""Finds the runs whose answers people can label."""

from sqlalchemy import select

from benchledger.storage.store import Reader
from benchledger.storage.tables import responses


def has_answers(source: Reader, run: str) -> bool:
    """Whether a run holds any answer, and not only scores."""
    return bool(source.rows(select(responses.c.item).filter_by(run=run).limit(1)))
