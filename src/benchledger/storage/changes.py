"""Tells a follower of the ledger which runs have changed since the event that it saw last.

No query here parses a run, so each stays cheap on a long history.
"""

from collections.abc import Collection
from datetime import datetime
from json import loads
from typing import NamedTuple

from sqlalchemy import or_, select

from benchledger.domain.audits import Audit
from benchledger.storage.leases import leased_work, live_holder
from benchledger.storage.runs import recorded_status
from benchledger.storage.store import Reader, split_into_chunks
from benchledger.storage.tables import (
    audits,
    baselines,
    events,
    failures,
    items,
    responses,
    run_states,
    runs,
    scores,
    verdicts,
)

_TEXT_COLUMNS = {
    responses: ("answer", "reasoning", "tool_calls", "trace", "passages", "data"),
    scores: ("extracted", "details"),
    failures: ("message",),
}
_TEXTS_PER_QUERY = 200


class RunStart(NamedTuple):
    time: str
    """The run's date, as text that sorts chronologically."""
    seq: int
    run: str
    benchmark: str


def list_run_starts(source: Reader, until: int) -> list[RunStart]:
    """List the runs that the ledger held at the event `until`, in the order of their events."""
    query = select(*runs.c[*RunStart._fields]).where(runs.c.seq <= until).order_by(runs.c.seq)
    return [RunStart(*row) for row in source.rows(query)]


def event_hash(source: Reader, seq: int) -> str | None:
    rows = source.rows(select(events.c.hash).filter_by(seq=seq))
    return rows[0].hash if rows else None


def event_time(source: Reader, seq: int) -> datetime:
    [row] = source.rows(select(events.c.time).filter_by(seq=seq))
    return datetime.fromisoformat(row.time)


def runs_under_way(source: Reader) -> set[str]:
    """Return the ids of the runs that a live process is working on."""
    leased = (work.removeprefix("run ") for work in leased_work(source) if work.startswith("run "))
    return {run for run in leased if is_under_way(source, run)}


def is_under_way(source: Reader, run: str) -> bool:
    return bool(live_holder(source, f"run {run}")) and recorded_status(source, run) == "running"


def runs_changed_since(source: Reader, seq: int) -> set[str]:
    """Return the ids of the runs whose status, verdict or part in a baseline has changed."""
    states = select(run_states.c.run).where(run_states.c.seq > seq)
    gated = select(verdicts.c.candidate).where(verdicts.c.seq > seq)
    changed = {run for query in (states, gated) for (run,) in source.rows(query)}
    pools: dict[tuple[str, str], str] = {}
    for row in source.rows(select(baselines).order_by(baselines.c.seq)):
        series = row.benchmark, row.model
        if row.seq > seq:
            changed |= set(loads(row.runs)) ^ set(loads(pools.get(series, "[]")))
        pools[series] = row.runs
    return changed


def audits_since(source: Reader, benchmark: str, seq: int) -> dict[str, list[Audit | None]]:
    """Map each version audited after `seq` to its audit until then, if any, and the later ones."""
    of_benchmark = select(audits.c.version, audits.c.audit).filter_by(benchmark=benchmark)
    found: dict[str, list[Audit | None]] = {}
    for version, audit in source.rows(of_benchmark.where(audits.c.seq > seq)):
        if version not in found:
            earlier = of_benchmark.filter_by(version=version).where(audits.c.seq <= seq)
            rows = source.rows(earlier.order_by(audits.c.seq.desc()).limit(1))
            found[version] = [Audit.model_validate_json(rows[0].audit) if rows else None]
        found[version].append(Audit.model_validate_json(audit))
    return found


def runs_of_version(source: Reader, benchmark: str, version: str) -> set[str]:
    query = select(runs.c.run, runs.c.header).filter_by(benchmark=benchmark)
    return {
        run for run, header in source.rows(query) if loads(header)["benchmark_version"] == version
    }


def runs_with_texts(source: Reader, benchmark: str, hashes: Collection[str]) -> set[str]:
    """Return the ids of a benchmark's runs whose items or results have one of these texts."""
    found: set[str] = set()
    versions: set[str] = set()
    of_benchmark = select(runs.c.run).filter_by(benchmark=benchmark)
    for chunk in split_into_chunks(hashes, _TEXTS_PER_QUERY):
        for table, columns in _TEXT_COLUMNS.items():
            holds = or_(*(table.c[column].in_(chunk) for column in columns))
            query = select(table.c.run).where(table.c.run.in_(of_benchmark), holds).distinct()
            found |= {run for (run,) in source.rows(query)}
        query = select(items.c.version).filter_by(benchmark=benchmark).distinct()
        versions |= {version for (version,) in source.rows(query.where(items.c.text.in_(chunk)))}
    return found.union(*(runs_of_version(source, benchmark, version) for version in versions))
