"""Reads the events that have no table of their own."""

from datetime import datetime
from typing import Generic, NamedTuple, TypeVar

from sqlalchemy import select

from benchledger.domain.event_base import IndexedEvent
from benchledger.storage.store import Reader
from benchledger.storage.tables import events, filings

_Event = TypeVar("_Event", bound=IndexedEvent)


class StoredEvent(NamedTuple, Generic[_Event]):
    seq: int
    time: datetime
    event: _Event


def read_indexed_events(
    source: Reader, kind: type[_Event], subject: str | None = None
) -> list[StoredEvent[_Event]]:
    """Read the events of one kind, oldest first, and optionally only those about `subject`."""
    query = select(filings.c.seq, *events.c["time", "schema_version", "payload"]).where(
        filings.c.name == kind.name, events.c.seq == filings.c.seq
    )
    if subject is not None:
        query = query.where(filings.c.subject == subject)
    return [
        StoredEvent(seq, datetime.fromisoformat(time), kind.from_stored(seq, version, payload))
        for seq, time, version, payload in source.rows(query.order_by(filings.c.seq))
    ]
