"""What a check of a ledger can find."""

from collections import Counter
from typing import Literal

from benchledger.domain.errors import BenchledgerError
from benchledger.domain.events import Event, RunStarted
from benchledger.domain.values import FrozenModel, Text

TableCode = Literal["missing_table", "missing_row", "changed_row", "extra_rows"]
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
    code: Code
    message: Text
    seq: int | None = None
    event: Text | None = None
    run: Text | None = None
    item: Text | None = None
    text: Text | None = None
    table: str | None = None


class DamageError(BenchledgerError):
    """Stops work that needs an intact ledger."""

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
    ok: bool
    head: Text | None = None
    events: int = 0
    texts: int = 0
    redacted: int = 0
    first_bad_event: int | None = None
    problems: tuple[LedgerProblem, ...]
    """The first few of each code."""
    counts: dict[Code, int]
    rebuild_mends: bool = False
    warnings: tuple[str, ...] = ()


def run_of(event: Event) -> str | None:
    return event.header.run if isinstance(event, RunStarted) else getattr(event, "run", None)
