"""Reads where audits, versions and runs stand in the ledger, to tell which came after which."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import func, select

from benchledger.domain.events import BundleRestored, QualityChecked
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.store import Reader
from benchledger.storage.tables import audits, benchmark_versions, events, run_states, runs


class AuditPosition(NamedTuple):
    seq: int
    time: datetime
    version: str
    restored: bool
    """Whether a baseline bundle brought it. `time` is then when it arrived."""


class RunPosition(NamedTuple):
    """The `seq` of a run's start, and that of the last change in its status."""

    start: int
    end: int


def audit_positions(source: Reader, benchmark: str) -> Iterator[AuditPosition]:
    """Yield the position of each of a benchmark's audits, newest first."""
    restore_times = {restore.time for restore in read_indexed_events(source, BundleRestored)}
    query = select(audits.c.seq, events.c.time, audits.c.version).where(
        audits.c.benchmark == benchmark, events.c.seq == audits.c.seq
    )
    for seq, stored, version in source.rows(query.order_by(audits.c.seq.desc())):
        time = datetime.fromisoformat(stored)
        yield AuditPosition(seq, time, version, time in restore_times)


def read_audit_event(source: Reader, seq: int) -> QualityChecked:
    [row] = source.rows(select(*events.c["seq", "schema_version", "payload"]).filter_by(seq=seq))
    return QualityChecked.from_stored(*row)


def run_positions(source: Reader, benchmark: str) -> dict[str, RunPosition]:
    """Map the id of each of a benchmark's runs to its position."""
    query = select(runs.c.run, runs.c.seq, func.max(run_states.c.seq)).where(
        runs.c.benchmark == benchmark, run_states.c.run == runs.c.run
    )
    rows = source.rows(query.group_by(runs.c.run, runs.c.seq))
    return {run: RunPosition(start, end) for run, start, end in rows}


def version_positions(source: Reader, benchmark: str) -> dict[str, int]:
    """Map each of a benchmark's versions to the `seq` of its registration."""
    query = select(*benchmark_versions.c["version", "seq"]).filter_by(benchmark=benchmark)
    return dict(source.rows(query))
