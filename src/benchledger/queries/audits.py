"""Dates a benchmark version's last audit, and says what has put it out of date."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from benchledger.domain.audits import Audit, Purpose
from benchledger.domain.errors import format_count, format_list
from benchledger.domain.events import LabelRecorded
from benchledger.domain.thresholds import Limits, is_stale
from benchledger.storage.audit_history import audit_positions, read_audit_event, run_positions
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader


class DatedAudit(NamedTuple):
    audit: Audit
    time: datetime
    restored: bool
    """Whether a baseline bundle brought it. `time` is then when it arrived."""
    outdated_by: tuple[str, ...]
    """A sentence for each thing that it did not see. Empty if it is up to date."""


def read_dated_audit(
    source: Reader,
    benchmark: str,
    version: str,
    settings: Mapping[str, Limits],
    purpose: Purpose | None = None,
) -> DatedAudit | None:
    """Read a version's last audit, if it has one.

    `settings` are today's `quality` settings, and `purpose` is what the project file says.
    """
    last = next((a for a in audit_positions(source, benchmark) if a.version == version), None)
    if last is None:
        return None
    audit, positions = read_audit_event(source, last.seq).audit, run_positions(source, benchmark)
    models = [
        run.model
        for run in list_runs(source, benchmark)
        if run.benchmark_version == version
        and not (run.trial or run.status == "running")
        and positions[run.run].end > last.seq
    ]
    labels = read_indexed_events(source, LabelRecorded, benchmark)
    new_labels = sum(label.seq > last.seq for label in labels)
    reasons = (
        models
        and f"It did not see {format_count(len(models), 'later run')}, of "
        f"{format_list(dict.fromkeys(models))}.",
        new_labels and f"It did not see {format_count(new_labels, 'later label')}.",
        is_stale(audit, settings) and "The `quality` settings have changed since.",
        purpose not in (None, audit.purpose) and "The benchmark's `purpose` has changed since.",
    )
    return DatedAudit(audit, last.time, last.restored, tuple(str(r) for r in reasons if r))
