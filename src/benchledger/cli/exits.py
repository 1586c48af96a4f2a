"""Defines the exit codes, and maps each outcome of a service to one."""

from enum import IntEnum

import typer

from benchledger.services.outcomes import Outcome


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    """A regression, a failed audit or a damaged ledger."""
    BAD_INPUT = 2
    INCONCLUSIVE = 3
    UNEXPECTED = 4
    """A crash. It has a code of its own so that it never reads as a regression."""


EXIT_CODES: dict[Outcome, Exit] = {
    "error": Exit.UNEXPECTED,
    "bad_input": Exit.BAD_INPUT,
    "regression": Exit.FAILED,
    "failed_audit": Exit.FAILED,
    "damaged": Exit.FAILED,
    "incomplete": Exit.INCONCLUSIVE,
    "inconclusive": Exit.INCONCLUSIVE,
    "stopped": Exit.INCONCLUSIVE,
    "empty": Exit.INCONCLUSIVE,
    "pass": Exit.DONE,
    "ungated": Exit.DONE,
    "done": Exit.DONE,
}


def exit_for(outcome: Outcome) -> typer.Exit:
    """Return the exception that ends the command with the exit code for `outcome`."""
    return typer.Exit(EXIT_CODES[outcome])
