"""Projects each event into rows of the read tables. The rows depend on that event alone."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from json import dumps
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Table

from benchledger.domain import events
from benchledger.domain.event_base import IndexedEvent
from benchledger.storage import tables

Row = dict[str, Any]
Rows = Iterable[tuple[Table, Row]]


def project(event: events.Event, seq: int, time: str) -> Rows:
    """Return the rows that an event adds to the read tables, each with its table."""
    return _PROJECTIONS.get(type(event), _index_rows)(event, seq, time)


def timestamp(moment: datetime) -> str:
    """Format a time as UTC text of a fixed width, which sorts chronologically."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds")


def _to_json(value: BaseModel | None) -> str | None:
    # Without defaults, a row stays the same when a later release adds a field.
    return value.model_dump_json(exclude_defaults=True) if value else None


def _index_rows(event: IndexedEvent, seq: int, time: str) -> Rows:
    return [(tables.filings, {"seq": seq, "name": event.name, "subject": event.subject})]


def _benchmark_rows(event: events.BenchmarkRegistered, seq: int, time: str) -> Rows:
    key = {"benchmark": event.benchmark, "version": event.version}
    settings = {"prompt": event.prompt, "scorer": _to_json(event.scorer)}
    version = {"seq": seq, "time": time, "items": len(event.items), **key, **settings}
    yield tables.benchmark_versions, version
    for position, entry in enumerate(event.items):
        yield tables.items, {**key, "position": position, **vars(entry)}


def _model_rows(event: events.ModelRegistered, seq: int, time: str) -> Rows:
    row = {"version": event.version, "definition": _to_json(event.definition)}
    return [(tables.model_versions, row)]


def _start_rows(event: events.RunStarted, seq: int, time: str) -> Rows:
    header = event.header
    row = {
        "seq": seq,
        "run": header.run,
        "benchmark": header.benchmark,
        "model": header.model,
        "time": timestamp(header.time),
        "trial": header.trial,
        "night": header.night,
        "model_version": header.model_version,
        "header": _to_json(header),
        "access": _to_json(event.access),
    }
    return [(tables.runs, row), *_state_rows(header.run, seq, time, "running", recipe=event.recipe)]


def _resume_rows(event: events.RunResumed, seq: int, time: str) -> Rows:
    return _state_rows(event.run, seq, time, "running", recipe=event.recipe)


def _finish_rows(event: events.RunFinished, seq: int, time: str) -> Rows:
    return _state_rows(event.run, seq, time, "complete", _to_json(event.summary))


def _stop_rows(event: events.RunStopped, seq: int, time: str) -> Rows:
    return _state_rows(event.run, seq, time, "stopped", _to_json(event.summary), event.reason)


def _state_rows(
    run: str,
    seq: int,
    time: str,
    status: str,
    summary: str | None = None,
    reason: str | None = None,
    recipe: str | None = None,
) -> Rows:
    row = {"run": run, "status": status, "reason": reason, "summary": summary, "recipe": recipe}
    return [(tables.run_states, {"seq": seq, "time": time, **row})]


def _score_rows(event: events.ResponseScored, seq: int, time: str) -> Rows:
    metrics, statistics = (
        None if each is None else dumps(each) for each in (event.metrics, event.statistics)
    )
    return [(tables.scores, vars(event) | {"metrics": metrics, "statistics": statistics})]


def _imported_score_rows(event: events.ScoresImported, seq: int, time: str) -> Rows:
    absent = dict.fromkeys(("extracted", "details", "metrics", "failure_mode", "statistics"))
    scored = {"run": event.run, "unreadable": False, **absent}
    missing = {"run": event.run, "attempt": 1, "kind": "missing", "message": None, "final": True}
    return [
        (tables.failures, {"seq": seq, "item": item, "repeat": repeat, **missing})
        if value is None
        else (tables.scores, {"item": item, "repeat": repeat, "value": value, **scored})
        for item, repeat, value in event.scores
    ]


def _audit_rows(event: events.QualityChecked, seq: int, time: str) -> Rows:
    key = {"benchmark": event.audit.benchmark, "version": event.audit.benchmark_version}
    return [(tables.audits, {"seq": seq, **key, "audit": _to_json(event.audit)})]


def _baseline_rows(event: events.BaselinePromoted, seq: int, time: str) -> Rows:
    return [(tables.baselines, {"seq": seq, **vars(event), "runs": dumps(event.runs)})]


def _decision_rows(event: events.GateDecided, seq: int, time: str) -> Rows:
    return [
        (
            tables.verdicts,
            {"seq": seq, "position": n, "candidate": each.candidate, "comparison": _to_json(each)},
        )
        for n, each in enumerate(event.decision.comparisons)
    ]


_PROJECTIONS: dict[type[events.Event], Callable[[Any, int, str], Rows]] = {
    events.BenchmarkRegistered: _benchmark_rows,
    events.ModelRegistered: _model_rows,
    events.RunStarted: _start_rows,
    events.RunResumed: _resume_rows,
    events.CallRecorded: lambda event, seq, time: [(tables.calls, {"seq": seq, **vars(event)})],
    events.ResponseRecorded: lambda event, seq, time: [(tables.responses, vars(event))],
    events.ResponseScored: _score_rows,
    events.AttemptFailed: lambda event, seq, time: [(tables.failures, {"seq": seq, **vars(event)})],
    events.ScoresImported: _imported_score_rows,
    events.RunFinished: _finish_rows,
    events.RunStopped: _stop_rows,
    events.QualityChecked: _audit_rows,
    events.BaselinePromoted: _baseline_rows,
    events.GateDecided: _decision_rows,
}
