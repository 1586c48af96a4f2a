"""Starts a project, and verifies, rebuilds, exports, restores and redacts its ledger."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchledger.config.project import Project
from benchledger.config.starter import write_starter
from benchledger.domain.errors import InputError
from benchledger.domain.preferences import ChoiceRecorded
from benchledger.services.outcomes import DamagedLedgerError, ServiceResult
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.maintenance import read_tables, redaction
from benchledger.storage.maintenance.archive import open_archive
from benchledger.storage.maintenance.bundles import export_baselines, restore_baselines
from benchledger.storage.maintenance.export_restore import (
    RestoreResult,
    TransferResult,
    export_ledger,
    restore_ledger,
)
from benchledger.storage.maintenance.findings import DamageError, Verification
from benchledger.storage.maintenance.redaction import Redaction
from benchledger.storage.maintenance.verify import verify as verify_ledger
from benchledger.storage.store import Head, Store

__all__ = [
    "Redaction",
    "RestoreResult",
    "TransferResult",
    "Verification",
    "export",
    "rebuild",
    "redact",
    "restore",
    "verify",
    "write_starter",
]


def verify(project: Project, head: str | None = None) -> ServiceResult[Verification]:
    """Check the whole ledger. `head` is one noted earlier, which must still be in the chain."""
    found = verify_ledger(lambda: project.open(create=False), head)
    return ServiceResult(found, "done" if found.ok else "damaged")


def rebuild(project: Project) -> Head:
    """Recreate the read tables from the events."""
    with _intact_ledger(project, "rebuilt") as store:
        return read_tables.rebuild(store)


def export(
    project: Project,
    file: Path,
    *,
    baselines: bool = False,
    benchmark: str | None = None,
    model: str | None = None,
) -> TransferResult:
    """Write the whole ledger to a file, or only the `baselines` of a benchmark and a model."""
    if not baselines and (benchmark is not None or model is not None):
        raise InputError("--benchmark and --model choose among baselines. Add --baseline.")
    with _intact_ledger(project, "exported") as store:
        if not baselines:
            return export_ledger(store, file)
        owner = project.baseline_names().get(model or "", model)
        return export_baselines(store, file, benchmark, owner)


def restore(project: Project, file: Path) -> RestoreResult:
    """Restore an exported ledger, or add a bundle of baselines, whichever the file holds."""
    with open_archive(file) as archive, project.open() as store:
        whole = archive.header.format == "benchledger-ledger"
        return (restore_ledger if whole else restore_baselines)(store, archive)


def redact(
    project: Project,
    hashes: Sequence[str] = (),
    *,
    containing: str | None = None,
    run: str | None = None,
    item: str | None = None,
    reason: str = "",
    confirmed: bool = False,
) -> Redaction:
    """Find every use of the chosen texts, and remove the texts for good if `confirmed`."""
    choice = redaction.RedactionRequest(hashes, containing, run, item)
    with _intact_ledger(project, "removed") as store:
        choice = _with_judges_replies(store, choice)
        if confirmed:
            return redaction.redact(store, choice, reason)
        return redaction.preview(store, choice)


def _with_judges_replies(
    store: Store, request: redaction.RedactionRequest
) -> redaction.RedactionRequest:
    """Add what a judge said in comparing any of the chosen texts, since it may quote them."""
    replies = defaultdict(set)
    for stored in read_indexed_events(store, ChoiceRecorded):
        for shown in stored.event.about:
            replies[shown].add(stored.event.reply)
    chosen = redaction.preview(store, request).texts if replies else ()
    quoting = {reply for text in chosen for reply in replies[text.hash]}
    return replace(request, hashes=(*request.hashes, *quoting))


@contextmanager
def _intact_ledger(project: Project, verb: str) -> Iterator[Store]:
    """Open the ledger, and report damage that the block meets as a `DamagedLedgerError`."""
    try:
        with project.open(create=False) as store:
            yield store
    except DamageError as error:
        raise DamagedLedgerError(
            f"The ledger is damaged, so nothing was {verb}. {error} See: benchledger verify"
        ) from error
