"""Reads a judge's stored choices between two answers."""

from collections.abc import Collection, Iterable

from sqlalchemy import func, select

from benchledger.domain.preferences import ChoiceRecorded
from benchledger.storage.store import Reader, select_in_chunks
from benchledger.storage.tables import events, filings, runs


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


def last_choice_between(
    source: Reader, compared: Collection[str], since: int = 0
) -> ChoiceRecorded | None:
    """Read the last choice after event `since` that `compare --judge` asked for on these runs."""
    [(start,)] = source.rows(select(func.max(runs.c.seq)).where(runs.c.run.in_(compared)))
    query = select(filings.c.seq, *events.c["schema_version", "payload"]).where(
        filings.c.name == ChoiceRecorded.name,
        filings.c.seq > max(start or 0, since),
        events.c.seq == filings.c.seq,
        *(events.c.payload.contains(f'"{run}"', autoescape=True) for run in compared),
    )
    rows = source.rows(query.order_by(filings.c.seq.desc()).limit(1))
    return ChoiceRecorded.from_stored(*rows[0]) if rows else None
