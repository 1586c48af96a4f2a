"""Exports promoted baselines as a bundle, and restores a bundle into any ledger as new events.

A bundle leaves out run arguments, server addresses, folders and error messages. A model's id stays,
even if it is `local/FOLDER`. The hashes reveal damage but not forgery: whoever can replace the file
chooses the baseline.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sqlalchemy import Table, func, select

from benchledger.domain import events
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.events import Event
from benchledger.domain.hashing import GENESIS, event_hash, text_hash
from benchledger.domain.runs import INCOMPLETE
from benchledger.storage import tables
from benchledger.storage.decisions import current_baselines, latest_audit
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.maintenance.archive import (
    VERSION,
    Archive,
    ArchivedEvent,
    ArchiveHeader,
    StoredText,
    write_archive,
)
from benchledger.storage.maintenance.chain import ChainLink, parse_event, read_links
from benchledger.storage.maintenance.export_restore import (
    RestoreResult,
    TextBuffer,
    TransferResult,
    check_destination,
)
from benchledger.storage.maintenance.findings import DamageError, run_of
from benchledger.storage.maintenance.verify import check, missing_hashes, version_faults
from benchledger.storage.runs import find_run, get_run
from benchledger.storage.store import Snapshot, Store, Writer, head
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import is_registered

_TimedEvent = tuple[str, Event]
_Pools = dict[tuple[str, str], tuple[str, ...]]

_RUN_EVENTS = (
    events.RunStarted,
    events.ResponseRecorded,
    events.CallRecorded,
    events.AttemptFailed,
    events.ResponseScored,
    events.ScoresImported,
    events.RunFinished,
)
_OMITTED_MESSAGE = "The message is in the ledger that this baseline came from."


def export_baselines(
    store: Store, path: Path, benchmark: str | None, model: str | None
) -> TransferResult:
    """Write the current baselines, with their versions, texts and latest audits, to a bundle."""
    with store.reading() as snapshot:
        check_destination(snapshot, path)
        # The bundle gets new hashes, under which damage would pass for the truth.
        if problems := check(snapshot).problems:
            raise DamageError(problems[0])
        pools = _select_baselines(current_baselines(snapshot), benchmark, model)
        bundled = list(_collect_events(snapshot, pools))
        bundled += _read_redactions(snapshot, _referenced_texts(event for _, event in bundled))
        used = _referenced_texts(event for _, event in bundled)
        stored = read_texts(snapshot, used) | {text_hash(_OMITTED_MESSAGE): _OMITTED_MESSAGE}
        source = head(snapshot).hash
    header = ArchiveHeader(
        format="benchledger-baselines", version=VERSION, head=source, events=len(bundled)
    )
    texts = (StoredText(digest, stored.get(digest)) for digest in sorted(used))
    write_archive(path, header, texts, _build_chain(bundled))
    names = tuple(map(":".join, pools))
    return TransferResult(
        kind="baselines", events=len(bundled), source_head=source, baselines=names
    )


def restore_baselines(store: Store, archive: Archive) -> RestoreResult:
    """Add what the ledger lacks from a bundle, and make its baselines and audits the current ones.

    Restoring it again adds nothing. Runs keep their ids and `time`, but `finished` becomes the time
    of the restore.
    """
    source = archive.header.head
    with store.writing() as writer:
        bundled = _load_bundle(writer, archive)
        runs = {
            run for event in bundled if isinstance(event, _RUN_EVENTS) and (run := run_of(event))
        }
        known = {run for run in runs if get_run(writer, run)}
        new = [e for e in bundled if run_of(e) not in known and not _is_applied(writer, e)]
        if new:
            new.append(events.BundleRestored(source_head=source))
            writer.append(*new)
        promotions = [event for event in bundled if isinstance(event, events.BaselinePromoted)]
        _check_complete(writer, archive, (run for each in promotions for run in each.runs))
    names = tuple(f"{each.benchmark}:{each.model}" for each in promotions)
    return RestoreResult(kind="baselines", events=len(new), source_head=source, baselines=names)


def _select_baselines(pools: _Pools, benchmark: str | None, model: str | None) -> _Pools:
    chosen = {
        key: runs
        for key, runs in pools.items()
        if benchmark in (None, key[0]) and model in (None, key[1])
    }
    if not pools:
        raise InputError("There is no baseline to export. Choose one with `benchledger promote`.")
    if not chosen:
        wanted = f"{benchmark or '*'}:{model or '*'}"
        raise InputError(f"No baseline fits {wanted}. {suggestion(wanted, map(':'.join, pools))}")
    return chosen


def _collect_events(snapshot: Snapshot, pools: _Pools) -> Iterator[_TimedEvent]:
    """Yield the events of a bundle in order: versions and audits, then runs, then promotions."""
    ids = dict.fromkeys(run for pool in pools.values() for run in pool)
    runs = [find_run(snapshot, run) for run in ids]
    for version in dict.fromkeys(run.model_version for run in runs):
        for time, event in _read_events_containing(snapshot, version, [events.ModelRegistered]):
            if isinstance(event, events.ModelRegistered) and event.version == version:
                yield time, event
    for name, version in dict.fromkeys((run.benchmark, run.benchmark_version) for run in runs):
        for table in (tables.benchmark_versions, tables.audits):
            yield from _read_latest_event(snapshot, table, benchmark=name, version=version)
    for run in ids:
        for time, event in _read_events_containing(snapshot, run, _RUN_EVENTS):
            if run_of(event) == run and getattr(event, "final", True):
                yield time, _without_local_details(event)
    for name, model in pools:
        yield from _read_latest_event(snapshot, tables.baselines, benchmark=name, model=model)


def _without_local_details(event: Event) -> Event:
    """Remove run arguments, access settings and error messages, which name folders and hosts."""
    if isinstance(event, events.RunStarted):
        return events.RunStarted(header=event.header)
    if isinstance(event, events.AttemptFailed):
        return event.model_copy(update={"message": text_hash(_OMITTED_MESSAGE)})
    return event


def _read_redactions(snapshot: Snapshot, used: set[str]) -> list[_TimedEvent]:
    """Return the events that redacted any of the used texts, or those redactions' reasons."""
    found = []
    for redaction in read_indexed_events(snapshot, events.ContentRedacted):
        if redaction.event.text in used:
            used = used | {redaction.event.reason}
            found += _read_events(snapshot, tables.events.c.seq == redaction.seq)
    return found


def _read_events_containing(
    snapshot: Snapshot, word: str, kinds: Sequence[type[Event]]
) -> list[_TimedEvent]:
    names = tables.events.c.name.in_([kind.name for kind in kinds])
    return _read_events(snapshot, names, tables.events.c.payload.contains(word, autoescape=True))


def _read_latest_event(snapshot: Snapshot, table: Table, **key: str) -> list[_TimedEvent]:
    seq = select(func.max(table.c.seq)).filter_by(**key).scalar_subquery()
    return _read_events(snapshot, tables.events.c.seq == seq)


def _read_events(snapshot: Snapshot, *conditions: object) -> list[_TimedEvent]:
    return [
        (link.time, parse_event(link.seq, link.name, link.schema_version, link.payload))
        for link in read_links(snapshot, *conditions)
    ]


def _referenced_texts(bundled: Iterable[Event]) -> set[str]:
    return {digest for event in bundled for _, digest in event.texts()}


def _build_chain(bundled: Iterable[_TimedEvent]) -> Iterator[ChainLink]:
    """Link the events into a new hash chain of their own."""
    digest = GENESIS
    for seq, (time, event) in enumerate(bundled, 1):
        payload = event.model_dump_json(exclude_defaults=True)
        fields = seq, time, event.name, event.schema_version, payload
        digest = event_hash(digest, *fields)
        yield ChainLink(*fields, digest)


def _load_bundle(writer: Writer, archive: Archive) -> list[Event]:
    """Store the bundle's texts, and return its events after checking them against those texts."""
    texts, bundled, emptied = TextBuffer(writer), [], set()
    for record in archive.records():
        if isinstance(record, ArchivedEvent):
            bundled.append(record.event)
        else:
            texts.add(record)
            if record.content is None:
                emptied.add(record.hash)
    texts.flush()
    redacted = {event.text for event in bundled if isinstance(event, events.ContentRedacted)}
    if emptied != redacted or missing_hashes(writer, _referenced_texts(bundled)):
        raise archive.damaged("A text is missing.")
    for event in bundled:
        for fault in version_faults(writer, event):
            raise archive.damaged(fault)
    return bundled


def _is_applied(writer: Writer, event: Event) -> bool:
    """Whether the ledger already reflects this event, so that restoring it would add nothing."""
    match event:
        case events.BenchmarkRegistered():
            return is_registered(writer, event.benchmark, event.version)
        case events.ModelRegistered():
            return bool(writer.rows(select(tables.model_versions).filter_by(version=event.version)))
        case events.QualityChecked(audit=audit):
            return latest_audit(writer, audit.benchmark, audit.benchmark_version) == audit
        case events.BaselinePromoted():
            return current_baselines(writer).get((event.benchmark, event.model)) == event.runs
        case events.ContentRedacted(text=digest):
            # A bundle removes nothing: a ledger that holds the text keeps it.
            return bool(
                read_texts(writer, [digest]) or read_indexed_events(writer, type(event), digest)
            )
    return False


def _check_complete(writer: Writer, archive: Archive, baselines: Iterable[str]) -> None:
    for run_id in baselines:
        run = get_run(writer, run_id)
        if run is None:
            raise archive.damaged(f"It lacks the run {run_id}.")
        if run.status != "complete" and run.stop_reason != INCOMPLETE:
            raise InputError(
                f"The ledger has an unfinished copy of the run {run_id}, so nothing was restored. "
                "Restore the bundle into a new ledger."
            )
