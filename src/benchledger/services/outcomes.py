"""Defines how a service reports its progress and its outcome. This module loads no library."""

from collections.abc import Callable, Iterable
from typing import Generic, Literal, NamedTuple, TypeVar, get_args

from benchledger.domain.errors import BenchledgerError, InputError

Outcome = Literal[
    "error",
    "bad_input",
    "regression",
    "failed_audit",
    "damaged",
    "incomplete",
    "inconclusive",
    "stopped",
    "empty",
    "pass",
    "ungated",
    "done",
]
"""How a service ended, worst first. It includes a gate's verdicts and a night's outcomes."""

Level = Literal["progress", "info", "warning"]
Notify = Callable[[str, Level], None]
"""Receives each message for the user as it arises, while a service is still at work."""

_Value = TypeVar("_Value")
_Outcome = TypeVar("_Outcome", bound=Outcome)


class ServiceResult(NamedTuple, Generic[_Value]):
    """A service's result, for a value that has no `outcome` of its own."""

    value: _Value
    outcome: Outcome


class DamagedLedgerError(BenchledgerError):
    """Raised when work that needs an intact ledger finds it damaged."""


def worst_outcome(outcomes: Iterable[_Outcome]) -> _Outcome:
    """Return the worst of the outcomes, which is the outcome of the whole."""
    return min(outcomes, key=get_args(Outcome).index)


def outcome_of_error(error: BaseException) -> Outcome:
    """The outcome of a service that raised `error`."""
    if isinstance(error, DamagedLedgerError):
        return "damaged"
    return "bad_input" if isinstance(error, InputError) else "error"


def ignore(message: str, level: Level) -> None:
    """The `Notify` of a caller that wants no messages."""
