"""The order of runs, which no wrong clock can change."""

from collections.abc import Iterable
from datetime import UTC, datetime
from json import loads
from typing import TypeVar

from sqlalchemy import or_, select

from benchledger.domain.events import BundleRestored
from benchledger.domain.runs import RunHeader
from benchledger.storage.filings import read_indexed_events
from benchledger.storage.store import Reader
from benchledger.storage.tables import model_versions, run_states, runs

_Header = TypeVar("_Header", bound=RunHeader)


def oldest_first(source: Reader, headers: Iterable[_Header]) -> list[_Header]:
    """Sort runs. A live run follows all that the ledger held when it began, whatever its date.

    A run that was imported, or restored from a bundle, goes by its date. A rescored run follows its
    original.
    """
    given = list(headers)
    if len(given) < 2:
        return given
    query = select(runs.c.run, runs.c.seq, run_states.c.time).where(
        runs.c.seq == run_states.c.seq, runs.c.benchmark.in_({each.benchmark for each in given})
    )
    starts = {run: (seq, datetime.fromisoformat(time)) for run, seq, time in source.rows(query)}
    restorings = {filing.time for filing in read_indexed_events(source, BundleRestored)}
    now, newest = datetime.now(UTC), datetime.min.replace(tzinfo=UTC)
    places: dict[str | None, tuple[datetime, int]] = {}
    for header in sorted(given, key=lambda each: starts[each.run]):
        seq, stored = starts[header.run]
        if header.imported or header.derived_from or stored in restorings:
            time = min(header.time, stored, now)
        else:
            time = max(header.time, newest) if header.time <= now else newest
        places[header.run] = places.get(header.derived_from, (time, seq))
        newest = max(newest, places[header.run][0])
    return sorted(given, key=lambda each: (places[each.run], starts[each.run]))


def run_starts(source: Reader, model: str) -> dict[str, int]:
    """The seq at which each run of this name or id started, in order, on any benchmark.

    That includes the runs of the same model versions under other names.
    """
    definitions = source.rows(select(*model_versions.c["version", "definition"]))
    by_id = [version for version, definition in definitions if loads(definition)["id"] == model]
    by_name = select(runs.c.model_version).filter_by(model=model).correlate(None)
    query = select(runs.c.run, runs.c.seq).where(
        or_(runs.c.model_version.in_(by_name), runs.c.model_version.in_(by_id))
    )
    return dict(source.rows(query.order_by(runs.c.seq)))
