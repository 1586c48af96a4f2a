"""Measures what a set of items covers: categories, edge cases and the documents' sections.

An item covers what its candidate was ordered for, which the validator has confirmed.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from benchledger.authoring.citations import section_of
from benchledger.authoring.context import AuthoringContext
from benchledger.authoring.generator_requests import NOTHING_TO_ASK
from benchledger.authoring.state import AuthoringState, Category, Entry, Order
from benchledger.domain.errors import format_count
from benchledger.domain.items import Item
from benchledger.domain.passages import DocumentPassage
from benchledger.domain.values import FrozenModel

_LONGEST_NAME = 200


class SectionCoverage(FrozenModel):
    """A section of the spec's documents, and how many items were written from it."""

    document: str
    section: str
    items: int
    nothing_to_ask: bool
    """Whether it has no item because the generator declined each of its passages."""


class Coverage(FrozenModel):
    """What a draft covers of its spec, and what it lacks."""

    scenarios: int
    """How many distinct situations the items have. A template's items share one."""
    missing_categories: tuple[str, ...]
    """The categories, of any round's plan, that have no item."""
    missing_edge_cases: tuple[str, ...]
    sections: tuple[SectionCoverage, ...]

    def describe(self, quote: Callable[[str], str] = str) -> Iterator[str]:
        """Yields a sentence on the scenarios, one on each thing missing, and one on the sections.

        `quote` is applied to the words of a user or a model.
        """
        yield f"The items have {format_count(self.scenarios, 'distinct scenario')}."
        missing = {"category": self.missing_categories, "edge case": self.missing_edge_cases}
        for kind, names in missing.items():
            yield from (f"Missing {kind}: {quote(_shorten(name))}" for name in names)
        if not any(missing.values()):
            yield "No category or edge case is missing."
        if self.sections:
            covered = sum(bool(each.items) for each in self.sections)
            declined = sum(each.nothing_to_ask for each in self.sections)
            yield f"Sections with an item: {covered:,} of {len(self.sections):,}." + (
                f" The generator found nothing to ask in {declined:,} of the others."
                if declined
                else ""
            )


def _shorten(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}…"


class OrderedItem(NamedTuple):
    """A new item, with the order for which it was written."""

    item: Item
    order: Order


class Gap(NamedTuple):
    """A category or an edge case that has no item."""

    category: Category | None
    """For an edge case, the category in which the designer put it, if any."""
    edge_case: str | None = None

    def is_aim_of(self, order: Order) -> bool:
        """Whether `order` was for this gap. One for an edge case was not for its category."""
        if self.category and not (self.edge_case or order.edge_case):
            return order.category.name.casefold() == self.category.name.casefold()
        return bool(self.edge_case) and order.edge_case == self.edge_case


def ordered_items(
    entries: Iterable[Entry], ids: Collection[str] | None = None
) -> list[OrderedItem]:
    """Lists the entries' items with their orders: those in `ids`, if that is given."""
    return [
        OrderedItem(item, entry.candidate.order)
        for entry in entries
        if entry.candidate
        for item in entry.items
        if ids is None or item.id in ids
    ]


def all_categories(state: AuthoringState) -> list[Category]:
    """Lists the categories of every round, each as it was last described.

    A designer that drops a category to change the difficulty has not made it matter less.
    """
    plans = filter(None, (state.plans[number] for number in sorted(state.plans)))
    return list({c.name.casefold(): c for plan in plans for c in plan.categories}.values())


def find_gaps(context: AuthoringContext, new: Sequence[OrderedItem]) -> list[Gap]:
    """Lists the edge cases, and then the categories, that `new` and the kept items lack."""
    categories = all_categories(context.state)
    homes = {case: category for category in categories for case in category.edge_cases}
    cases = {each.order.edge_case for each in new}
    items = (*context.resolved.anchors, *(each.item for each in new))
    names = {item.category.casefold() for item in items if item.category}
    return [
        *(Gap(homes.get(c), c) for c in dict.fromkeys(context.spec.edge_cases) if c not in cases),
        *(Gap(category) for category in categories if category.name.casefold() not in names),
    ]


def covering_items(offered: Sequence[OrderedItem]) -> list[OrderedItem]:
    """Picks the first item of each edge case, and then the first of each further category."""
    cases: dict[str, OrderedItem] = {}
    for each in offered:
        if each.order.edge_case:
            cases.setdefault(each.order.edge_case, each)
    covered = {each.order.category.name.casefold() for each in cases.values()}
    categories: dict[str, OrderedItem] = {}
    for each in offered:
        if (name := each.order.category.name.casefold()) not in covered:
            categories.setdefault(name, each)
    return [*cases.values(), *categories.values()]


def free_places(context: AuthoringContext, new: Sequence[OrderedItem]) -> int:
    """Counts the places that the spec's size leaves for items that cover something more."""
    return max(0, context.spec.size - len(context.resolved.anchors) - len(covering_items(new)))


def declined_passages(state: AuthoringState) -> set[str]:
    """Returns the ids of the passages in which the generator found nothing to ask."""
    return {
        entry.candidate.order.passage
        for entry in state.entries.values()
        if entry.candidate and entry.candidate.order.passage
        if any(verdict.code == NOTHING_TO_ASK for verdict in entry.verdicts)
    }


def open_passages(context: AuthoringContext) -> list[DocumentPassage]:
    """Lists the passages that can still be ordered, in reading order."""
    declined = declined_passages(context.state)
    return [passage for passage in context.resolved.passages if passage.id not in declined]


def has_no_passage_left(context: AuthoringContext) -> bool:
    return bool(context.resolved.passages) and not open_passages(context)


def measure_coverage(context: AuthoringContext, new: Sequence[OrderedItem]) -> Coverage:
    """Measures the coverage of a draft that consists of `new` and the kept items."""
    gaps, declined = find_gaps(context, new), declined_passages(context.state)
    items = (*context.resolved.anchors, *(each.item for each in new))
    passages = {passage.id: passage.section for passage in context.resolved.passages}
    counts = Counter(passages.get(each.order.passage or "") for each in new)
    counts.update(section_of(item) for item in context.resolved.anchors)
    sections: dict[tuple[str, str], list[str]] = {}
    for passage in context.resolved.passages:
        sections.setdefault((passage.document, passage.section), []).append(passage.id)
    return Coverage(
        scenarios=len({item.group or item.id for item in items}),
        missing_categories=tuple(g.category.name for g in gaps if g.category and not g.edge_case),
        missing_edge_cases=tuple(gap.edge_case for gap in gaps if gap.edge_case),
        sections=tuple(
            SectionCoverage(
                document=document,
                section=section,
                items=counts[section],
                nothing_to_ask=declined.issuperset(ids) and not counts[section],
            )
            for (document, section), ids in sections.items()
        ),
    )
