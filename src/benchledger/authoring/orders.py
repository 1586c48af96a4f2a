"""Decides how many candidates a round orders from the generator, and what each should be."""

from collections import Counter
from math import ceil, floor

from benchledger.authoring.context import AuthoringContext
from benchledger.authoring.drafts import (
    usable_items,
)
from benchledger.authoring.state import LEVELS, AuthoringState, Order, Orders, Plan
from benchledger.domain.events import (
    CandidatesOrdered,
)
from benchledger.storage.store import Batch
from benchledger.storage.usage import spent

_FIRST_BATCH, _LARGEST_BATCH = 12, 40
"""Batches are small, so that reaching a limit leaves few candidates paid for but undecided."""
_MOST_FAILED_ORDERS = 8
"""After this many orders in a row without an accepted candidate, a round stops ordering."""
_ASSUMED_ACCEPTANCE = 0.7
"""The share of candidates that is assumed to be accepted, when sizing a batch."""
_EARLIER_SHOWN = 6
"""How many earlier candidates of a category the generator is shown, so as not to repeat them."""


def place_orders(context: AuthoringContext, number: int) -> bool:
    """Records the next batch of orders if the round needs more. Returns whether it did."""
    state, plan = context.state, context.state.plans[number]
    missing = context.spec.size - len(context.resolved.anchors) - len(usable_items(context)[1])
    if plan is None or missing <= 0 or _count_failed_orders(state, number) >= _MOST_FAILED_ORDERS:
        return False
    count = min(_batch_size(context, number, plan, missing), _affordable_orders(context))
    orders = _build_orders(context, number, plan, count)
    batch = Batch()
    text = batch.text(Orders(orders=orders).model_dump_json())
    batch.add(CandidatesOrdered(work=context.work, round=number, count=len(orders), orders=text))
    context.commit(batch)
    return True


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


def _batch_size(context: AuthoringContext, number: int, plan: Plan, missing: int) -> int:
    """Returns how many candidates to order so as to get the `missing` items.

    A round's first batch tries to cover the categories. Later ones follow the yield so far.
    """
    if ordered := _count_orders(context.state, number):
        made = [len(entry.items) for entry in context.state.accepted() if entry.round == number]
        # Too few only takes another batch, while too many are paid for in vain.
        wanted = ceil(
            missing / max(sum(made) / ordered, _ASSUMED_ACCEPTANCE * max(made, default=1))
        )
        return min(wanted, _LARGEST_BATCH if made else _MOST_FAILED_ORDERS)
    wanted = ceil(missing / (context.spec.per_template * _ASSUMED_ACCEPTANCE))
    return min(max(wanted, min(missing, len(plan.categories))), _FIRST_BATCH)


def _affordable_orders(context: AuthoringContext) -> int:
    """Estimates how many more orders the budget can pay for, at the mean cost of those so far."""
    ordered = sum(event.count for event, _ in context.state.batches)
    cap, used = context.cap("writing"), spent(context.store, context.work)
    pairs = (cap.budget_usd, used.usd), (cap.budget_tokens, used.tokens)
    counts = [
        int(ordered * (limit / cost - 1)) for limit, cost in pairs if limit and cost and ordered
    ]
    return max(1, min(counts, default=_LARGEST_BATCH))


def _build_orders(
    context: AuthoringContext, number: int, plan: Plan, count: int
) -> tuple[Order, ...]:
    """Builds `count` orders, each for the category that has the fewest items.

    Earlier orders count against a category too, so one that keeps failing gets fewer.
    """
    state, spec = context.state, context.spec
    earlier = [order for _, orders in state.batches for order in orders]
    asked = Counter(order.category.name for order in earlier)
    filled = Counter(item.category for item in state.accepted_items())
    first, orders = _count_orders(state, number) + 1, []
    for n in range(count):
        category = min(plan.categories, key=lambda c: filled[c.name] + asked[c.name] / 2)
        turn, variations = asked[category.name], category.variations
        place = len(earlier) + n
        orders.append(
            Order(
                id=f"r{number}-{first + n:04d}",
                category=category,
                variation=variations[turn % len(variations)] if variations else None,
                level=LEVELS[plan.level],
                guidance=plan.guidance,
                unanswerable=_unanswerable_quota(place + 1, spec.unanswerable)
                > _unanswerable_quota(place, spec.unanswerable),
                unlike=_recent_candidates(state, category.name),
            )
        )
        asked[category.name] += 1
        filled[category.name] += spec.per_template
    return tuple(orders)


def _unanswerable_quota(orders: int, share: float) -> int:
    """Returns how many of the first `orders` orders should be unanswerable."""
    return floor(orders * share + 0.5)


def _recent_candidates(state: AuthoringState, category: str) -> tuple[str, ...]:
    """Returns the ids of the latest candidates in a category."""
    same = [e.id for e in state.in_order() if e.items and e.items[0].category == category]
    return tuple(same[-_EARLIER_SHOWN:])
