"""What the roles hand each other: plans, candidates and verdicts."""

from typing import Literal, NamedTuple

from benchledger.domain.items import Item
from benchledger.domain.values import FrozenModel, Name, Text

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


class Verdict(NamedTuple):
    role: Judge
    verdict: Literal["passed", "returned", "rejected"]
    code: str | None = None
    reason: str | None = None
    without: tuple[str, ...] = ()


def shown(item: Item) -> str:
    """As a model sees it."""
    return "\n\n".join(filter(None, [item.context, item.question]))
