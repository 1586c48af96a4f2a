"""Reads what was decided about runs and benchmarks: baselines, gate decisions and audits."""

from json import loads

from sqlalchemy import func, select

from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Comparison, Decision
from benchledger.domain.events import GateDecided
from benchledger.storage.store import Reader
from benchledger.storage.tables import audits, baselines, events, runs, verdicts


def latest_decision(source: Reader, candidate: str) -> Decision | None:
    """Return the last gate decision in which this run was one of the candidates."""
    query = select(*events.c["seq", "schema_version", "payload"]).where(
        verdicts.c.candidate == candidate, events.c.seq == verdicts.c.seq
    )
    rows = source.rows(query.order_by(verdicts.c.seq.desc()).limit(1))
    return GateDecided.from_stored(*rows[0]).decision if rows else None


def current_baselines(source: Reader) -> dict[tuple[str, str], tuple[str, ...]]:
    """Return the ids of the runs last promoted, by benchmark and model name."""
    rows = source.rows(select(baselines).order_by(baselines.c.seq))
    return {(row.benchmark, row.model): tuple(loads(row.runs)) for row in rows}


def latest_verdicts(source: Reader, benchmark: str | None = None) -> dict[str, Comparison]:
    """Return the last comparison in which each run was the candidate, by the run's id."""
    query = select(verdicts.c.candidate, verdicts.c.comparison).order_by(verdicts.c.seq)
    if benchmark is not None:
        query = query.join(runs, runs.c.run == verdicts.c.candidate)
        query = query.where(runs.c.benchmark == benchmark)
    latest = dict(source.rows(query))
    return {run: Comparison.model_validate_json(stored) for run, stored in latest.items()}


def gated_runs(source: Reader) -> set[str]:
    """Return the ids of the runs that have been a candidate."""
    return {run for (run,) in source.rows(select(verdicts.c.candidate).distinct())}


def latest_verdict(source: Reader, candidate: str) -> Comparison | None:
    """Return the last comparison in which this run was the candidate."""
    query = select(verdicts.c.comparison).filter_by(candidate=candidate)
    rows = source.rows(query.order_by(verdicts.c.seq.desc(), verdicts.c.position.desc()).limit(1))
    return Comparison.model_validate_json(rows[0].comparison) if rows else None


def latest_audit(source: Reader, benchmark: str, version: str) -> Audit | None:
    query = select(audits.c.audit).filter_by(benchmark=benchmark, version=version)
    rows = source.rows(query.order_by(audits.c.seq.desc()).limit(1))
    return Audit.model_validate_json(rows[0].audit) if rows else None


def benchmarks_with_failed_audits(source: Reader) -> set[str]:
    """Return the names of the benchmarks with a version whose last audit failed."""
    last = select(func.max(audits.c.seq)).group_by(*audits.c["benchmark", "version"])
    rows = source.rows(select(*audits.c["benchmark", "audit"]).where(audits.c.seq.in_(last)))
    return {name for name, audit in rows if not loads(audit)["passed"]}
