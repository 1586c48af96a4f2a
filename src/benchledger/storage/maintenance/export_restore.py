"""Exports a whole ledger, and restores it with the same events and hashes."""

from pathlib import Path
from typing import Literal

from sqlalchemy import select

from benchledger.domain.errors import InputError
from benchledger.domain.events import ContentRedacted
from benchledger.domain.hashing import short
from benchledger.domain.values import FrozenModel
from benchledger.storage import tables
from benchledger.storage.maintenance.archive import (
    VERSION,
    Archive,
    ArchivedEvent,
    ArchiveHeader,
    StoredText,
    write_archive,
)
from benchledger.storage.maintenance.chain import ChainLink, read_links, stream
from benchledger.storage.maintenance.findings import DamageError
from benchledger.storage.maintenance.read_tables import RowBuffer
from benchledger.storage.maintenance.redaction import erase_text, scrub
from benchledger.storage.maintenance.verify import check, missing_hashes
from benchledger.storage.store import Snapshot, Store, Writer, head

_TEXTS_PER_BATCH = 2000
_CHARACTERS_PER_BATCH = 2**24


class TransferResult(FrozenModel):
    """What an export or a restore transferred."""

    kind: Literal["ledger", "baselines"]
    events: int
    """How many events were written to the file, or added to the ledger."""
    source_head: str
    baselines: tuple[str, ...] = ()
    """The baselines in a bundle, each as BENCHMARK:MODEL."""


class RestoreResult(TransferResult):
    warnings: tuple[str, ...] = ()
    """Where a text that the archive has redacted may still be found."""


def export_ledger(store: Store, path: Path) -> TransferResult:
    """Verify the ledger, and write all of its texts and events to an archive."""
    with store.reading() as snapshot:
        check_destination(snapshot, path)
        found = check(snapshot)
        # A backup that `restore` would refuse is worse than none. Read tables are not in it.
        if not found.ok and not found.rebuild_mends:
            raise DamageError(found.problems[0])
        seq, digest = head(snapshot)
        header = ArchiveHeader(
            format="benchledger-ledger", version=VERSION, head=digest, events=seq
        )
        texts = stream(snapshot, select(*tables.texts.c[*StoredText._fields]))
        write_archive(path, header, texts, read_links(snapshot))
    return TransferResult(kind="ledger", events=seq, source_head=digest)


def check_destination(snapshot: Snapshot, path: Path) -> None:
    """Refuse a path that is the ledger's own SQLite file, or one of its journal files."""
    url = snapshot.connection.engine.url
    if url.get_backend_name() == "sqlite":
        ledger = Path(url.database or "").resolve()
        if str(path.resolve()) in (f"{ledger}{end}" for end in ("", "-wal", "-shm", "-journal")):
            raise InputError(f"{path} is the ledger itself. Name another file.")


def restore_ledger(store: Store, archive: Archive) -> RestoreResult:
    """Copy an archive's events and texts into the ledger, all or nothing.

    The ledger must be empty, or hold an earlier or later state of the same history. An earlier copy
    is brought up to date, redactions included.
    """
    with store.writing() as writer:
        before = head(writer)
        redacted = _copy_new_records(writer, archive)
        found = check(writer)
        if not found.ok:
            fault = found.problems[0].message
            if before.seq:
                raise InputError(f"{fault} Nothing was restored. Try an empty ledger.")
            raise archive.damaged(fault)
    return RestoreResult(
        kind="ledger",
        events=found.events - before.seq,
        source_head=archive.header.head,
        warnings=tuple(scrub(store) if redacted and before.seq else ()),
    )


class TextBuffer:
    """Stores the texts that the ledger lacks, a batch at a time."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._texts: dict[str, str | None] = {}
        self._size = 0

    def add(self, text: StoredText) -> None:
        self._texts[text.hash] = text.content
        self._size += len(text.content or "")
        if len(self._texts) >= _TEXTS_PER_BATCH or self._size >= _CHARACTERS_PER_BATCH:
            self.flush()

    def flush(self) -> None:
        if self._texts and (new := missing_hashes(self._writer, self._texts)):
            rows = [{"hash": digest, "content": self._texts[digest]} for digest in sorted(new)]
            self._writer.insert(tables.texts, rows)
        self._texts, self._size = {}, 0


def _copy_new_records(writer: Writer, archive: Archive) -> bool:
    """Copy what the ledger lacks from the archive, and return whether that included a redaction."""
    known = head(writer).seq
    last_shared = min(known, archive.header.events)
    texts, projected, redacted = TextBuffer(writer), RowBuffer(), False
    for record in archive.records():
        if not isinstance(record, ArchivedEvent):
            texts.add(record)
            continue
        texts.flush()
        link, event = record
        if link.seq == last_shared:
            _check_same_history(writer, archive, link)
        if link.seq > known:
            projected.put(tables.events, link._asdict())
            if projected.add(event, link.seq, link.time):
                projected.insert(writer)
            if isinstance(event, ContentRedacted):
                erase_text(writer, event.text)
                redacted = True
    texts.flush()
    projected.insert(writer)
    return redacted


def _check_same_history(writer: Writer, archive: Archive, link: ChainLink) -> None:
    if not writer.rows(select(tables.events.c.seq).filter_by(seq=link.seq, hash=link.hash)):
        raise InputError(
            f"The ledger (head {short(head(writer).hash)}) has another history than "
            f"{archive.path}, and two histories cannot be merged. Set BENCHLEDGER_LEDGER to a new "
            "file or an empty database."
        )
