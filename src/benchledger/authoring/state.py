"""The plans, candidates and verdicts of one authoring, as the ledger holds them.

One authoring as the ledger has it. The flow keeps no other state, so any process can go on.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from benchledger.domain.event_base import Event, IndexedEvent
from benchledger.domain.events import (
    AuthoringEnded,
    CandidateJudged,
    CandidateProposed,
    CandidatesOrdered,
    RoundAnalysed,
    RoundPiloted,
    RoundPlanned,
)
from benchledger.domain.items import Item
from benchledger.domain.values import FrozenModel, Name, Text
from benchledger.storage.event_index import StoredEvent, read_indexed_events
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts

Judge = Literal["generator", "validator", "adversary", "analyst"]
LEVELS = ("very easy", "easy", "medium", "hard", "very hard", "as hard as you can make it")
"""Stored plans hold an index of these, so their order is for good."""
_SAMPLE = 3


class Category(FrozenModel):
    name: Name
    description: Text
    variations: tuple[Text, ...] = ()


class Order(FrozenModel):
    """What the generator is asked for in one call."""

    id: str
    category: Category
    variation: Text | None = None
    level: Text
    guidance: Text = ""
    unanswerable: bool = False
    unlike: tuple[str, ...] = ()
    """Earlier candidates, which it should not repeat."""


class Orders(FrozenModel):
    orders: tuple[Order, ...]


class Plan(FrozenModel):
    categories: tuple[Category, ...]
    level: int
    """An index of LEVELS."""
    guidance: Text = ""
    note: Text | None = None
    """What was done instead, if the role gave no usable plan."""


class Candidate(FrozenModel):
    """One item, or the instances of one template."""

    order: Order
    written: Text
    """The generator's own words."""
    items: tuple[Item, ...] = ()
    """None if what it wrote was of no use."""
    computed: Text | None = None
    """What a single item's computation gives, which may not be what the generator claims."""

    @property
    def sample(self) -> tuple[Item, ...]:
        """The items that are put to models. The rest differ from them only in their values."""
        return self.items[:_SAMPLE]


class Review(NamedTuple):
    role: Judge
    verdict: Literal["passed", "returned", "rejected"]
    code: str | None = None
    reason: str | None = None
    without: tuple[str, ...] = ()


def shown(item: Item) -> str:
    """As a model sees it."""
    return "\n\n".join(filter(None, [item.context, item.question]))


REDACTED = "(redacted)"
_KINDS: tuple[type[IndexedEvent], ...] = (
    RoundPlanned,
    CandidatesOrdered,
    CandidateProposed,
    CandidateJudged,
    RoundPiloted,
    RoundAnalysed,
    AuthoringEnded,
)


@dataclass
class Entry:
    """A candidate, and what has become of it."""

    id: str
    round: int
    revises: str | None
    candidate: Candidate | None
    """None once it is redacted."""
    verdicts: list[Review] = field(default_factory=list)
    revised: bool = False

    @property
    def awaits(self) -> Judge | None:
        if self.candidate is None or self.revised:
            return None
        if not self.verdicts:
            return "validator"
        last = self.verdicts[-1]
        if last.verdict == "returned":
            return "generator"
        return "adversary" if last[:2] == ("validator", "passed") else None

    @property
    def is_accepted(self) -> bool:
        return bool(self.verdicts) and self.verdicts[-1].verdict == "passed" and not self.awaits

    @property
    def items(self) -> list[Item]:
        """Without those that were dropped one by one."""
        dropped = {item for verdict in self.verdicts for item in verdict.without}
        every = self.candidate.items if self.candidate else ()
        return [item for item in every if item.id not in dropped]


class AuthoringState:
    def __init__(self, source: Reader, work: str) -> None:
        self.work = work
        self.plans: dict[int, Plan | None] = {}
        """By round. None once it is redacted."""
        self.batches: list[tuple[CandidatesOrdered, tuple[Order, ...]]] = []
        self.entries: dict[str, Entry] = {}
        self.pilots: dict[int, RoundPiloted] = {}
        self.reports: dict[int, str | None] = {}
        self.endings: list[AuthoringEnded] = []
        filings: list[StoredEvent[IndexedEvent]] = []
        for kind in _KINDS:
            filings += read_indexed_events(source, kind, work)
        events = [filing.event for filing in sorted(filings, key=lambda filing: filing.seq)]
        self.apply(events, read_texts(source, (d for event in events for _, d in event.texts())))

    def apply(self, events: Iterable[Event], texts: Mapping[Any, str]) -> None:
        for event in events:
            match event:
                case RoundPlanned():
                    plan = texts.get(event.plan)
                    self.plans[event.round] = Plan.model_validate_json(plan) if plan else None
                case CandidatesOrdered():
                    given = texts.get(event.orders)
                    orders = Orders.model_validate_json(given).orders if given else ()
                    self.batches.append((event, orders))
                case CandidateProposed():
                    self._proposed(event, texts.get(event.content))
                case CandidateJudged():
                    reason = event.reason and texts.get(event.reason, REDACTED)
                    verdict = Review(event.role, event.verdict, event.code, reason, event.without)
                    self.entries[event.candidate].verdicts.append(verdict)
                case RoundPiloted():
                    self.pilots[event.round] = event
                case RoundAnalysed():
                    self.reports[event.round] = texts.get(event.report)
                case AuthoringEnded():
                    self.endings.append(event)

    def in_order(self) -> list[Entry]:
        """By id, since the order in which they were written depends on the model's speed."""
        return sorted(self.entries.values(), key=lambda entry: (entry.round, entry.id))

    def open_orders(self) -> list[Order]:
        return [o for _, orders in self.batches for o in orders if o.id not in self.entries]

    def awaiting(self, role: Judge) -> list[tuple[Entry, Candidate]]:
        return [(e, e.candidate) for e in self.in_order() if e.candidate and e.awaits == role]

    def accepted(self) -> list[Entry]:
        return [entry for entry in self.in_order() if entry.is_accepted and entry.items]

    def accepted_items(self) -> list[Item]:
        return [item for entry in self.accepted() for item in entry.items]

    def _proposed(self, event: CandidateProposed, content: str | None) -> None:
        candidate = Candidate.model_validate_json(content) if content else None
        self.entries[event.candidate] = Entry(
            event.candidate, event.round, event.revises, candidate
        )
        if event.revises:
            self.entries[event.revises].revised = True
