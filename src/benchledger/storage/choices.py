"""Reads a judge's stored choices between two answers."""

from collections.abc import Iterable

from sqlalchemy import select

from benchledger.domain.preferences import ChoiceRecorded
from benchledger.storage.store import Reader, select_in_chunks
from benchledger.storage.tables import events, filings


def read_choices(source: Reader, keys: Iterable[str]) -> dict[str, ChoiceRecorded]:
    """Read for each key the first reply that holds a choice, or else the last one that does not."""
    query = (
        select(filings.c.seq, *events.c["schema_version", "payload"])
        .where(filings.c.name == ChoiceRecorded.name, events.c.seq == filings.c.seq)
        .order_by(filings.c.seq)
    )
    found: dict[str, ChoiceRecorded] = {}
    for row in select_in_chunks(source, query, filings.c.subject, set(keys)):
        event = ChoiceRecorded.from_stored(*row)
        if not (event.key in found and found[event.key].choice):
            found[event.key] = event
    return found
