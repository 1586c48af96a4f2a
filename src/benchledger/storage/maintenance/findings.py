"""Defines the problems that verifying a ledger can find, and the report that lists them."""

from collections import Counter
from typing import Literal

from benchledger.domain.errors import BenchledgerError
from benchledger.domain.events import Event, RunStarted
from benchledger.domain.values import FrozenModel, Text

TableCode = Literal["missing_table", "missing_row", "changed_row", "extra_rows"]
"""The problems in which a read table differs from the events. `rebuild` mends these."""
Code = Literal[
    "unreadable",
    "bad_event",
    "missing_event",
    "head_not_found",
    "missing_text",
    "corrupted_text",
    "unredacted_text",
    "bad_version",
    TableCode,
]
_LISTED_PER_CODE = 10


class LedgerProblem(FrozenModel):
    """One piece of damage, and where it is."""

    code: Code
    message: Text
    seq: int | None = None
    event: Text | None = None
    run: Text | None = None
    item: Text | None = None
    text: Text | None = None
    table: str | None = None


class DamageError(BenchledgerError):
    """The ledger is damaged, and the work in hand needs an intact one."""

    def __init__(self, problem: LedgerProblem) -> None:
        super().__init__(problem.message)
        self.problem = problem


class ProblemLog:
    """Counts every problem, and keeps the first few of each kind."""

    def __init__(self) -> None:
        self.counts: Counter[Code] = Counter()
        self.listed: list[LedgerProblem] = []

    def add(self, problem: LedgerProblem) -> None:
        self.counts[problem.code] += 1
        if self.counts[problem.code] <= _LISTED_PER_CODE:
            self.listed.append(problem)


class Verification(FrozenModel):
    """The result of verifying a ledger, as `benchledger verify --json` prints it."""

    ok: bool
    head: Text | None = None
    events: int = 0
    texts: int = 0
    redacted: int = 0
    first_bad_event: int | None = None
    problems: tuple[LedgerProblem, ...]
    """The first few problems of each code. `counts` counts them all."""
    counts: dict[Code, int]
    rebuild_mends: bool = False
    warnings: tuple[str, ...] = ()


def run_of(event: Event) -> str | None:
    """Return the id of the run that an event belongs to, if any."""
    return event.header.run if isinstance(event, RunStarted) else getattr(event, "run", None)
