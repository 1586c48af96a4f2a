"""The events of `author`. `work` is the id of one spec's authoring, across resumptions."""

from typing import Literal

from benchledger.domain.event_base import IndexedEvent

AUTHORING_TAG = "authoring"
"""On the runs of an authoring, with its `work`. They have that as their `night` too."""


class _OfWork(IndexedEvent):
    work: str

    @property
    def subject(self) -> str:
        return self.work


class AuthoringStarted(IndexedEvent):
    """One for each process that works on a spec, so a second one is a resumption."""

    name = "authoring_started"
    text_fields = ("spec",)
    benchmark: str
    work: str
    spec: str
    revises: str | None = None
    """The version that `--from` named."""
    elapsed_s: float = 0
    """How long earlier processes worked on it."""

    @property
    def subject(self) -> str:
        return self.benchmark


class RoundPlanned(_OfWork):
    name = "round_planned"
    text_fields = ("plan",)
    round: int
    plan: str


class CandidatesOrdered(_OfWork):
    """A batch for the generator. A process that resumes it asks for just the same."""

    name = "candidates_ordered"
    text_fields = ("orders",)
    round: int
    count: int
    orders: str


class CandidateProposed(_OfWork):
    name = "candidate_proposed"
    text_fields = ("content",)
    candidate: str
    round: int
    revises: str | None = None
    """The candidate that was sent back, and that this one replaces."""
    content: str


class CandidateJudged(_OfWork):
    name = "candidate_judged"
    text_fields = ("reason",)
    candidate: str
    role: Literal["generator", "validator", "adversary", "analyst"]
    verdict: Literal["passed", "returned", "rejected"]
    code: str | None = None
    reason: str | None = None
    without: tuple[str, ...] = ()
    """Items that are dropped from a candidate that passed."""


class RoundPiloted(_OfWork):
    """A round that a limit cut short is piloted again once it is completed."""

    name = "round_piloted"
    round: int
    version: str
    runs: tuple[str, ...]


class RoundAnalysed(_OfWork):
    """Closes a round."""

    name = "round_analysed"
    text_fields = ("report",)
    round: int
    report: str


class AuthoringEnded(_OfWork):
    name = "authoring_ended"
    text_fields = ("card",)
    outcome: str
    version: str | None = None
    """The version that was frozen, unless nothing survived."""
    card: str
