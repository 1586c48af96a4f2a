"""Rebuilds the plans, candidates and reviews of one authoring from the ledger's events.

The pipeline keeps no other state, so any process can resume the work.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from benchledger.authoring.spec import Shortcut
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

ReviewingRole = Literal["generator", "validator", "adversary", "analyst"]
LEVELS = ("very easy", "easy", "medium", "hard", "very hard", "as hard as you can make it")
"""The levels of difficulty. Stored plans hold an index into these, so never reorder them."""
_SAMPLE_SIZE = 3

REDACTED = "(redacted)"
_EVENT_TYPES: tuple[type[IndexedEvent], ...] = (
    RoundPlanned,
    CandidatesOrdered,
    CandidateProposed,
    CandidateJudged,
    RoundPiloted,
    RoundAnalysed,
    AuthoringEnded,
)


class Category(FrozenModel):
    name: Name
    description: Text
    variations: tuple[Text, ...] = ()
    edge_cases: tuple[Text, ...] = ()
    """The spec's edge cases that the designer put in this category, in the spec's words."""


class Order(FrozenModel):
    """A request to the generator for one candidate."""

    id: str
    category: Category
    variation: Text | None = None
    level: Text
    guidance: Text = ""
    unanswerable: bool = False
    unlike: tuple[str, ...] = ()
    """The ids of earlier candidates, which the new one should not repeat."""
    edge_case: Text | None = None
    """The edge case of the spec that the candidate must exercise."""
    passage: Text | None = None
    """The id of the passage that the candidate is written from."""


class Orders(FrozenModel):
    orders: tuple[Order, ...]


class Plan(FrozenModel):
    """The designer's plan for one round: categories, difficulty and guidance for the generator."""

    categories: tuple[Category, ...]
    level: int
    """An index of LEVELS."""
    guidance: Text = ""
    shortcuts: tuple[Shortcut, ...] | None = None
    """The shortcuts that the designer chose, or None if it chose none. The spec's come first."""
    note: Text | None = None
    """What was done instead, if the designer gave no usable plan."""


class Candidate(FrozenModel):
    """What the generator wrote for one order: a single item, or the instances of a template."""

    order: Order
    written: Text
    """The generator's reply, as JSON."""
    items: tuple[Item, ...] = ()
    """Empty if the generator gave no usable reply."""
    computed: Text | None = None
    """What a single item's computation gives, which may not be what the generator claims."""

    @property
    def sample(self) -> tuple[Item, ...]:
        """The first few items, which models review. The rest differ only in their values."""
        return self.items[:_SAMPLE_SIZE]


class Review(NamedTuple):
    """One role's verdict on a candidate. `returned` sends it back to the generator."""

    role: ReviewingRole
    verdict: Literal["passed", "returned", "rejected"]
    code: str | None = None
    reason: str | None = None
    without: tuple[str, ...] = ()
    """The ids of items that are dropped from a candidate that otherwise passes."""


def item_text(item: Item) -> str:
    """Returns an item's context and question as one text, as a model sees them."""
    return "\n\n".join(filter(None, [item.context, item.question]))


@dataclass
class Entry:
    """A candidate, with its reviews so far and whether a revision has replaced it."""

    id: str
    round: int
    revises: str | None
    candidate: Candidate | None
    """None once it is redacted."""
    verdicts: list[Review] = field(default_factory=list)
    revised: bool = False

    @property
    def awaits(self) -> ReviewingRole | None:
        """The role that must act on the candidate next, or None if none has to."""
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
    def retired_as(self) -> str | None:
        """The code under which the analyst had it replaced after a pilot, if it did."""
        return next((each.code for each in self.verdicts if each.role == "analyst"), None)

    @property
    def items(self) -> list[Item]:
        """The candidate's items, except those that a review dropped."""
        dropped = {item for verdict in self.verdicts for item in verdict.without}
        every = self.candidate.items if self.candidate else ()
        return [item for item in every if item.id not in dropped]


class AuthoringState:
    """The progress of one authoring, read from the ledger and kept current with `apply`."""

    def __init__(self, source: Reader, work: str) -> None:
        self.work = work
        self.plans: dict[int, Plan | None] = {}
        """By round. None once it is redacted."""
        self.batches: list[tuple[CandidatesOrdered, tuple[Order, ...]]] = []
        self.entries: dict[str, Entry] = {}
        self.pilots: dict[int, RoundPiloted] = {}
        self.reports: dict[int, str | None] = {}
        self.endings: list[AuthoringEnded] = []
        stored_events: list[StoredEvent[IndexedEvent]] = []
        for kind in _EVENT_TYPES:
            stored_events += read_indexed_events(source, kind, work)
        events = [stored.event for stored in sorted(stored_events, key=lambda stored: stored.seq)]
        self.apply(events, read_texts(source, (d for event in events for _, d in event.texts())))

    def apply(self, events: Iterable[Event], texts: Mapping[Any, str]) -> None:
        """Updates the state with `events`. `texts` holds their texts by hash, unless redacted."""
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
                    self._add_candidate(event, texts.get(event.content))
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
        """Returns the entries by round and id, which a model's speed cannot affect."""
        return sorted(self.entries.values(), key=lambda entry: (entry.round, entry.id))

    def open_orders(self) -> list[Order]:
        """Returns the orders for which the generator has not yet written a candidate."""
        return [o for _, orders in self.batches for o in orders if o.id not in self.entries]

    def awaiting(self, role: ReviewingRole) -> list[tuple[Entry, Candidate]]:
        return [(e, e.candidate) for e in self.in_order() if e.candidate and e.awaits == role]

    def accepted(self) -> list[Entry]:
        return [entry for entry in self.in_order() if entry.is_accepted and entry.items]

    def accepted_items(self) -> list[Item]:
        return [item for entry in self.accepted() for item in entry.items]

    def _add_candidate(self, event: CandidateProposed, content: str | None) -> None:
        candidate = Candidate.model_validate_json(content) if content else None
        self.entries[event.candidate] = Entry(
            event.candidate, event.round, event.revises, candidate
        )
        if event.revises:
            self.entries[event.revises].revised = True
