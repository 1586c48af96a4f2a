"""The commands that look after a whole ledger: verify, rebuild, export, restore and redact."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from benchledger.cli.exits import exit_for
from benchledger.cli.options import RUN_HELP, Json
from benchledger.cli.output import STYLES, note, print_json, print_table, say
from benchledger.domain.errors import format_count, format_list

if TYPE_CHECKING:
    from benchledger.services.maintenance import (
        Redaction,
        RestoreResult,
        TransferResult,
        Verification,
    )


def verify(
    head: Annotated[
        str | None, Option(metavar="HASH", help="A head noted earlier, which must still be there.")
    ] = None,
    json: Json = False,
) -> None:
    """Check the ledger's chain, texts, versions and read tables."""
    from benchledger.config.project import Project
    from benchledger.services import maintenance

    found, outcome = maintenance.verify(Project.find(), head)
    (print_json if json else _print_verification)(found)
    raise exit_for(outcome)


def rebuild(json: Json = False) -> None:
    """Recreate the read tables from the events."""
    from benchledger.config.project import Project
    from benchledger.services import maintenance

    head = maintenance.rebuild(Project.find())
    if json:
        print_json({"events": head.seq, "head": head.hash})
    else:
        say(f"Rebuilt the read tables from {format_count(head.seq, 'event')}. Head: {head.hash}")


def export(
    file: Annotated[Path, Argument(metavar="FILE", help="Such as ledger.jsonl.gz.")],
    baseline: Annotated[
        bool, Option("--baseline", help="Only the promoted baselines, as a bundle for CI.")
    ] = False,
    benchmark: Annotated[
        str | None, Option(metavar="NAME", help="With --baseline: only this benchmark's.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="With --baseline: only this model's.")
    ] = None,
    json: Json = False,
) -> None:
    """Write the whole ledger, or its baselines, to a file."""
    from benchledger.config.project import Project
    from benchledger.services import maintenance

    transfer = maintenance.export(
        Project.find(), file, baselines=baseline, benchmark=benchmark, model=model
    )
    (print_json if json else _print_export)(transfer)


def restore(
    file: Annotated[Path, Argument(metavar="FILE", help="A file that `export` wrote.")],
    json: Json = False,
) -> None:
    """Restore an exported ledger, or add a bundle of baselines."""
    from benchledger.config.project import Project
    from benchledger.services import maintenance

    (print_json if json else _print_restoration)(maintenance.restore(Project.find(), file))


def redact(
    hashes: Annotated[
        list[str] | None, Argument(metavar="[HASH]...", help="Texts, by 8 or more characters.")
    ] = None,
    containing: Annotated[
        str | None, Option(metavar="TEXT", help="Every text that holds exactly this.")
    ] = None,
    run: Annotated[str | None, Option("--run", metavar="RUN", help=RUN_HELP)] = None,
    item: Annotated[
        str | None, Option(metavar="ID", help="With --run: all that it stored about this item.")
    ] = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Why. It is recorded.")] = "",
    yes: Annotated[bool, Option("--yes", help="Remove the texts for good.")] = False,
    json: Json = False,
) -> None:
    """Show every use of stored texts, and with --yes remove them."""
    from benchledger.config.project import Project
    from benchledger.services import maintenance

    done = maintenance.redact(
        Project.find(),
        hashes or (),
        containing=containing,
        run=run,
        item=item,
        reason=reason,
        confirmed=yes,
    )
    (print_json if json else _print_uses)(done)
    _advise_on_redaction(done, confirmed=yes)


def _print_verification(found: "Verification") -> None:
    if found.ok:
        redacted = f" ({found.redacted:,} redacted)" if found.redacted else ""
        events, texts = format_count(found.events, "event"), format_count(found.texts, "text")
        say(f"OK  {events} and {texts}{redacted}", STYLES["pass"])
        say(f"Head: {found.head}")
    else:
        first, *others = found.problems
        say(f"DAMAGED  {first.message}", STYLES["fail"])
        for problem in others:
            say(problem.message)
        if unlisted := sum(found.counts.values()) - len(found.problems):
            say(f"And {unlisted:,} more.")
        for line in _remedy(found).splitlines():
            say(line)
    for warning in found.warnings:
        note(warning, STYLES["warn"])


def _print_export(transfer: "TransferResult") -> None:
    events = format_count(transfer.events, "event")
    say(f"Exported {_contents(transfer)}: {events}. Head: {transfer.source_head}")


def _print_restoration(transfer: "RestoreResult") -> None:
    added = (
        f"{format_count(transfer.events, 'event')} added" if transfer.events else "nothing was new"
    )
    say(f"Restored {_contents(transfer)}: {added}. Source head: {transfer.source_head}")
    for warning in transfer.warnings:
        note(warning, STYLES["warn"])


def _print_uses(redaction: "Redaction") -> None:
    for text in redaction.texts:
        size = (
            "no content" if text.characters is None else format_count(text.characters, "character")
        )
        say(f"{text.hash}  {size}", "bold")
        rows = (
            (str(use.seq), use.role, use.item or "-", " ".join(use.runs) or "-")
            for use in text.uses
        )
        print_table(("Event", "Role", "Item", "Runs"), rows)
        say()


def _advise_on_redaction(redaction: "Redaction", *, confirmed: bool) -> None:
    if not redaction.texts:
        note("No stored text matches.")
    elif confirmed:
        note(
            f"Removed {format_count(redaction.removed, 'text')}. Run `benchledger mlflow sync` to "
            "rewrite MLflow's copies. Earlier exports, backups and reports still hold them."
        )
    else:
        note("Nothing was removed. To remove these for good, add --yes and --reason TEXT.")
    for warning in redaction.warnings:
        note(warning, STYLES["warn"])


def _remedy(found: "Verification") -> str:
    if not found.rebuild_mends:
        return (
            "Rebuilding cannot mend this. Keep this ledger, and restore an export into a new one."
        )
    remedy = "Only read tables are affected. To mend them: benchledger rebuild"
    if "extra_rows" in found.counts:
        return f"Extra rows also remain when events are cut off: first try --head HASH.\n{remedy}"
    return remedy


def _contents(transfer: "TransferResult") -> str:
    return (
        f"the baselines of {format_list(transfer.baselines)}"
        if transfer.baselines
        else "the ledger"
    )
