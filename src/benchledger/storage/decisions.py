"""The gate's whole decisions, which hold the reasons that its table of verdicts lacks."""

from sqlalchemy import select

from benchledger.domain.decisions import Decision
from benchledger.domain.events import GateDecided
from benchledger.storage.store import Reader
from benchledger.storage.tables import events, verdicts


def latest_decision(source: Reader, candidate: str) -> Decision | None:
    """The last in which this run was one of the candidates."""
    query = select(*events.c["seq", "schema_version", "payload"]).where(
        verdicts.c.candidate == candidate, events.c.seq == verdicts.c.seq
    )
    rows = source.rows(query.order_by(verdicts.c.seq.desc()).limit(1))
    return GateDecided.from_stored(*rows[0]).decision if rows else None
