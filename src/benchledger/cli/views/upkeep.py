"""Verifications, exports and redactions, for a terminal."""

from benchledger.cli.output import STYLES, note, print_table, say
from benchledger.domain.errors import listing
from benchledger.upkeep.findings import Verification
from benchledger.upkeep.moving import Moved
from benchledger.upkeep.redaction import Redaction


def print_verification(found: Verification) -> None:
    if found.ok:
        redacted = f" ({found.redacted:,} redacted)" if found.redacted else ""
        say(f"OK  {found.events:,} events and {found.texts:,} texts{redacted}", STYLES["pass"])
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


def print_export(moved: Moved) -> None:
    say(f"Exported {_contents(moved)}: {moved.events:,} events. Head: {moved.source_head}")


def print_restoration(moved: Moved) -> None:
    added = f"{moved.events:,} events added" if moved.events else "nothing was new"
    say(f"Restored {_contents(moved)}: {added}. Source head: {moved.source_head}")


def print_uses(redaction: Redaction) -> None:
    for text in redaction.texts:
        size = "no content" if text.characters is None else f"{text.characters:,} characters"
        say(f"{text.hash}  {size}", "bold")
        rows = (
            (str(use.seq), use.role, use.item or "-", " ".join(use.runs) or "-")
            for use in text.uses
        )
        print_table(("Event", "Role", "Item", "Runs"), rows)
        say()


def advise_on_redaction(redaction: Redaction, *, confirmed: bool) -> None:
    if not redaction.texts:
        note("No stored text matches.")
    elif confirmed:
        note(
            f"Removed {redaction.removed} texts. Run `benchledger mlflow sync` to rewrite MLflow's "
            "copies. Earlier exports, backups and reports still hold them."
        )
    else:
        note("Nothing was removed. To remove these for good, add --yes and --reason TEXT.")
    for warning in redaction.warnings:
        note(warning, STYLES["warn"])


def _remedy(found: Verification) -> str:
    if not found.rebuild_mends:
        return (
            "Rebuilding cannot mend this. Keep this ledger, and restore an export into a new one."
        )
    remedy = "Only read tables are affected. To mend them: benchledger rebuild"
    if "extra_rows" in found.counts:
        return f"Extra rows also remain when events are cut off: first try --head HASH.\n{remedy}"
    return remedy


def _contents(moved: Moved) -> str:
    return f"the baselines of {listing(moved.baselines)}" if moved.baselines else "the ledger"
