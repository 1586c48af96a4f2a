"""Reads when the gate decided on a run, and what the ledger has recorded since an event."""

from collections.abc import Collection
from datetime import datetime
from json import loads
from typing import NamedTuple

from sqlalchemy import or_, select

from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Comparison, Decision
from benchledger.domain.events import GateDecided
from benchledger.domain.runs import RunHeader, Status
from benchledger.storage.store import Reader
from benchledger.storage.tables import audits, baselines, events, run_states, runs, verdicts


class StoredVerdict(NamedTuple):
    seq: int
    time: datetime
    comparison: Comparison


def stored_verdicts(source: Reader, candidate: str) -> list[StoredVerdict]:
    """Read every comparison in which this run was the candidate, oldest first."""
    query = select(verdicts.c.seq, events.c.time, verdicts.c.comparison).where(
        verdicts.c.candidate == candidate, events.c.seq == verdicts.c.seq
    )
    return [
        StoredVerdict(seq, datetime.fromisoformat(time), Comparison.model_validate_json(stored))
        for seq, time, stored in source.rows(query.order_by(verdicts.c.seq))
    ]


def decision_at(source: Reader, seq: int) -> Decision:
    query = select(*events.c["seq", "schema_version", "payload"]).filter_by(seq=seq)
    return GateDecided.from_stored(*source.rows(query)[0]).decision


def status_changes(source: Reader, run: str) -> list[tuple[int, Status]]:
    """Read each status that a run has had, with the `seq` of its event, oldest first."""
    query = select(*run_states.c["seq", "status"]).filter_by(run=run)
    return [(seq, status) for seq, status in source.rows(query.order_by(run_states.c.seq))]


def runs_since(source: Reader, seq: int, benchmark: str, about: Collection[str]) -> list[RunHeader]:
    """Read the later runs whose header names one of the runs in `about`, oldest first."""
    query = select(runs.c.header).where(
        runs.c.benchmark == benchmark,
        runs.c.seq > seq,
        or_(*(runs.c.header.contains(run, autoescape=True) for run in about)),
    )
    rows = source.rows(query.order_by(runs.c.seq))
    return [RunHeader.model_validate_json(row.header) for row in rows]


def promotion_since(source: Reader, seq: int, benchmark: str, model: str) -> tuple[str, ...]:
    """Read the runs of the current baseline, if that was promoted after event `seq`."""
    query = select(baselines.c.runs).filter_by(benchmark=benchmark, model=model)
    rows = source.rows(query.where(baselines.c.seq > seq).order_by(baselines.c.seq.desc()).limit(1))
    return tuple(loads(rows[0].runs)) if rows else ()


def audits_around(
    source: Reader, seq: int, benchmark: str, version: str
) -> tuple[Audit | None, Audit | None]:
    """Read a version's last audit before event `seq`, and its last one after."""
    query = select(audits.c.audit).filter_by(benchmark=benchmark, version=version)
    query = query.order_by(audits.c.seq.desc()).limit(1)
    sides = (source.rows(query.where(side)) for side in (audits.c.seq < seq, audits.c.seq > seq))
    before, after = (Audit.model_validate_json(rows[0].audit) if rows else None for rows in sides)
    return before, after
