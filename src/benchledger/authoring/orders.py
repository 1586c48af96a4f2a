"""Decides how many candidates a round orders from the generator, and what each should be.

What the draft lacks is ordered first: an edge case of the spec, or a category of any round.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from math import ceil, floor

from benchledger.authoring.context import AuthoringContext
from benchledger.authoring.coverage import (
    Gap,
    find_gaps,
    free_places,
    has_no_passage_left,
    open_passages,
    ordered_items,
)
from benchledger.authoring.drafts import usable_items
from benchledger.authoring.generator_requests import EDGE_CASE_MISSED
from benchledger.authoring.passage_choice import PassageChooser
from benchledger.authoring.state import LEVELS, AuthoringState, Category, Order, Orders, Plan
from benchledger.domain.events import CandidatesOrdered
from benchledger.domain.passages import DocumentPassage
from benchledger.storage.store import Batch
from benchledger.storage.usage import spent

_FIRST_BATCH, _FIRST_BATCH_OF_PASSAGES, _LARGEST_BATCH = 12, 24, 40
"""Batches are small, so that reaching a limit leaves few candidates paid for but undecided."""
_MOST_PER_PASSAGE = 4
"""The candidates of one batch cannot see each other, so more from one passage would repeat."""
_MOST_FAILED_ORDERS = 8
"""After this many orders in a row without an accepted candidate, a round stops ordering."""
MOST_TRIES = 5
"""After this many failed orders for a category or an edge case, it is reported as missing."""
_ASSUMED_ACCEPTANCE = 0.7
"""The share of candidates that is assumed to be accepted, when sizing a batch."""
_EARLIER_SHOWN = 6
"""How many earlier candidates the generator is shown, so as not to repeat them."""
_LEAD_BY_FIT = 4
"""How many items a category may be ahead of the others, and still get a passage that it suits."""


def place_orders(context: AuthoringContext, number: int) -> bool:
    """Records the next batch of orders if the round needs more. Returns whether it did."""
    state, plan = context.state, context.state.plans[number]
    if plan is None or _count_failed_orders(state, number) >= _MOST_FAILED_ORDERS:
        return False
    missing = context.spec.size - len(context.resolved.anchors) - len(usable_items(context)[1])
    aims = list(_aims(state, open_gaps(context)))
    count = max(len(aims), _batch_size(context, number, missing) if missing > 0 else 0)
    count = min(count, _LARGEST_BATCH, _affordable_orders(context))
    if context.resolved.passages:
        count = min(count, _MOST_PER_PASSAGE * len(open_passages(context)))
    if not count:
        return False
    orders = _OrderBuilder(context, number, plan).build(aims[:count], count)
    batch = Batch()
    text = batch.text(Orders(orders=orders).model_dump_json())
    batch.add(CandidatesOrdered(work=context.work, round=number, count=len(orders), orders=text))
    context.commit(batch)
    return True


def open_gaps(context: AuthoringContext) -> list[Gap]:
    """Lists what the accepted items lack, if it is still worth ordering and would have a place.

    A category is left out if one of its edge cases is listed, which will cover it too.
    """
    if has_no_passage_left(context):
        return []
    new = ordered_items(context.state.accepted(), usable_items(context)[1])
    gaps = [
        g for g in find_gaps(context, new) if len(_failed_orders(context.state, g)) < MOST_TRIES
    ]
    homes = {gap.category for gap in gaps if gap.edge_case}
    own = [gap for gap in gaps if gap.edge_case or gap.category not in homes]
    return own[: free_places(context, new)]


def _all_orders(state: AuthoringState) -> list[Order]:
    return [order for _, orders in state.batches for order in orders]


def _failed_orders(state: AuthoringState, gap: Gap) -> list[Order]:
    """Lists the orders for `gap` that gave no sound candidate. A retired one was sound."""
    retired = [entry for entry in state.entries.values() if entry.retired_as]
    sound = {entry.candidate.order.id for entry in (*state.accepted(), *retired) if entry.candidate}
    return [order for order in _all_orders(state) if gap.is_aim_of(order) and order.id not in sound]


def _aims(state: AuthoringState, gaps: Sequence[Gap]) -> Iterator[Gap]:
    """Yields each gap once for every order that it gets: two after a failure, to spare a batch."""
    for gap in gaps:
        failures = len(_failed_orders(state, gap))
        yield from [gap] * min(1 + bool(failures), MOST_TRIES - failures)


def _count_orders(state: AuthoringState, number: int) -> int:
    return sum(event.count for event, _ in state.batches if event.round == number)


def _count_failed_orders(state: AuthoringState, number: int) -> int:
    """Counts the orders in the round's latest batches that gave no accepted candidate."""
    accepted = {entry.candidate.order.id for entry in state.accepted() if entry.candidate}
    count = 0
    for event, orders in reversed(state.batches):
        if event.round != number or any(order.id in accepted for order in orders):
            break
        count += event.count
    return count


def _batch_size(context: AuthoringContext, number: int, missing: int) -> int:
    """Returns how many candidates to order so as to get the `missing` items.

    A round's later batches follow its yield so far. A spare template adds a scenario to the draft,
    but a passage gives one item, and a spare one is paid for in vain.
    """
    if ordered := _count_orders(context.state, number):
        made = [len(entry.items) for entry in context.state.accepted() if entry.round == number]
        usual = sum(made) / len(made) if made else 1
        wanted = ceil(missing / max(sum(made) / ordered, _ASSUMED_ACCEPTANCE * usual))
        return wanted if made else min(wanted, _MOST_FAILED_ORDERS)
    if context.resolved.passages:
        return min(missing, _FIRST_BATCH_OF_PASSAGES)
    return min(ceil(missing / (context.spec.per_template * _ASSUMED_ACCEPTANCE)), _FIRST_BATCH)


def _affordable_orders(context: AuthoringContext) -> int:
    """Estimates how many more orders the budget can pay for, at the mean cost of those so far."""
    ordered = sum(event.count for event, _ in context.state.batches)
    cap, used = context.cap("writing"), spent(context.store, context.work)
    pairs = (cap.budget_usd, used.usd), (cap.budget_tokens, used.tokens)
    counts = [
        int(ordered * (limit / cost - 1)) for limit, cost in pairs if limit and cost and ordered
    ]
    return max(1, min(counts, default=_LARGEST_BATCH))


class _OrderBuilder:
    """Builds one batch of orders, keeping the categories even and the passages spread."""

    def __init__(self, context: AuthoringContext, number: int, plan: Plan) -> None:
        state = context.state
        self._state, self._spec = state, context.spec
        self._number, self._plan = number, plan
        self._orders = _all_orders(state)
        self._asked = Counter(order.category.name for order in self._orders)
        self._filled = Counter(item.category for item in state.accepted_items())
        sound = [entry.candidate.order for entry in state.accepted() if entry.candidate]
        accepted, self._proven = {o.id for o in sound}, {o.edge_case for o in sound}
        # A passage that has failed is tried again before one that has an item gets a second.
        used = ((o.passage or "", 1 if o.id in accepted else 0.5) for o in self._orders)
        self._chooser = PassageChooser(open_passages(context), used)
        self._suited = cache(self._find_suited)
        self._items_each = 1 if self._chooser.passages else self._spec.per_template

    def build(self, aims: Sequence[Gap], count: int) -> tuple[Order, ...]:
        """Builds an order for each of `aims`, and further ones up to `count`."""
        first = _count_orders(self._state, self._number) + 1
        wanted = [*aims, *[Gap(None)] * (count - len(aims))]
        passages = self._choose_passages(wanted) if self._chooser.passages else [None] * count
        for n, (aim, passage) in enumerate(zip(wanted, passages, strict=True), first):
            self._add(f"r{self._number}-{n:04d}", aim, passage)
        return tuple(self._orders[-count:])

    def _choose_passages(self, wanted: Sequence[Gap]) -> Sequence[DocumentPassage | None]:
        """Gives an aim the passage that is most about it. The others are spread over the rest."""
        unfit = {aim: self._unfit_passages(aim) for aim in set(wanted)}
        chosen = []
        for aim in wanted:
            if aim.edge_case:
                best = self._chooser.nearest(aim.edge_case, unfit[aim])
                unfit[aim].add(best.id if best else None)
            else:
                best = self._chooser.least_used(self._suited(aim.category) if aim.category else ())
            chosen.append(best)
        spread = iter(self._chooser.spread(chosen.count(None)))
        return [each or next(spread) for each in chosen]

    def _unfit_passages(self, aim: Gap) -> set[str | None]:
        """Returns the passages that have proved not to be about the aim's edge case."""
        return {
            entry.candidate.order.passage
            for entry in self._state.entries.values()
            if entry.candidate and aim.is_aim_of(entry.candidate.order)
            if any(verdict.code == EDGE_CASE_MISSED for verdict in entry.verdicts)
        }

    def _find_suited(self, category: Category) -> list[DocumentPassage]:
        """Finds a category's share of the passages, among those that have a word of its name."""
        share = ceil(len(self._chooser.passages) / len(self._plan.categories))
        return self._chooser.search.nearest(category.name, share)

    def _add(self, name: str, aim: Gap, passage: DocumentPassage | None) -> None:
        category = aim.category or self._choose_category(passage)
        variation, edge_case = None, aim.edge_case
        if not edge_case:
            # An edge case that has given an item takes turns with the variations, but not with
            # documents, where it needs a passage that is about it.
            cases = [] if passage else [c for c in category.edge_cases if c in self._proven]
            turns = [
                *((v, None) for v in category.variations or [None]),
                *((None, c) for c in cases),
            ]
            variation, edge_case = turns[self._asked[category.name] % len(turns)]
        order = Order(
            id=name,
            category=category,
            variation=variation,
            level=LEVELS[self._plan.level],
            guidance=self._plan.guidance,
            unanswerable=self._is_unanswerable(aim, edge_case),
            unlike=_recent_candidates(self._state, category, passage),
            edge_case=edge_case,
            passage=passage.id if passage else None,
        )
        self._orders.append(order)
        self._asked[category.name] += 1
        self._filled[category.name] += self._items_each

    def _choose_category(self, passage: DocumentPassage | None) -> Category:
        """Chooses the category that has the fewest items, unless the passage is about another.

        Earlier orders count against a category too, so one that keeps failing gets fewer. So do its
        orders from the same passage, which another would be likely to repeat.
        """
        categories = self._plan.categories
        load = {c: self._filled[c.name] + self._asked[c.name] / 2 for c in categories}
        if passage:
            same = Counter(o.category.name for o in self._orders if o.passage == passage.id)
            for each in categories:
                load[each] += same[each.name] - _LEAD_BY_FIT * (passage in self._suited(each))
        return min(categories, key=load.__getitem__)

    def _is_unanswerable(self, aim: Gap, edge_case: str | None) -> bool:
        """Whether the next order is to be unanswerable, which keeps their share at the spec's.

        An edge case is ordered with an answer. Since it may be about a missing fact, every other
        try after a failure is unanswerable, if the spec wants such items at all.
        """
        share = self._spec.unanswerable
        if aim.edge_case and share and _failed_orders(self._state, aim):
            return sum(map(aim.is_aim_of, self._orders)) % 2 == 1
        quota = floor((len(self._orders) + 1) * share + 0.5)
        return not edge_case and sum(order.unanswerable for order in self._orders) < quota


def _recent_candidates(
    state: AuthoringState, category: Category, passage: DocumentPassage | None
) -> tuple[str, ...]:
    """Returns the ids of the latest candidates from the passage, or else in the category."""
    same = [
        entry.id
        for entry in state.in_order()
        if entry.items and entry.candidate and (order := entry.candidate.order)
        if (order.passage == passage.id if passage else order.category.name == category.name)
    ]
    return tuple(same[-_EARLIER_SHOWN:])
