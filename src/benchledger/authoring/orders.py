"""What to ask the generator for next, and when to give up."""

from collections import Counter
from math import ceil, floor

from benchledger.authoring.candidates import LEVELS, Order, Orders, Plan
from benchledger.authoring.desk import AuthoringContext
from benchledger.authoring.record import AuthoringState
from benchledger.domain.events import CandidatesOrdered
from benchledger.storage.store import Batch
from benchledger.storage.usage import spent

_FIRST_BATCH, _LARGEST_BATCH = 12, 40
"""Small, so that a limit leaves few candidates that are paid for and undecided."""
_FRUITLESS = 8
"""After this many orders in a row without a survivor, a round's plan is given up."""
_SURVIVAL = 0.7
_SHOWN_AS_WRITTEN = 6


def place_orders(desk: AuthoringContext, number: int) -> bool:
    """Whether any were placed."""
    record, plan = desk.record, desk.record.plans[number]
    missing = desk.spec.size - len(desk.commission.anchors) - len(record.accepted_items())
    if plan is None or missing <= 0 or _fruitless(record, number) >= _FRUITLESS:
        return False
    count = min(_batch_size(desk, number, plan, missing), _affordable(desk))
    orders = _orders(desk, number, plan, count)
    batch = Batch()
    text = batch.text(Orders(orders=orders).model_dump_json())
    batch.add(CandidatesOrdered(work=desk.work, round=number, count=len(orders), orders=text))
    desk.commit(batch)
    return True


def _ordered(record: AuthoringState, number: int) -> int:
    return sum(event.count for event, _ in record.batches if event.round == number)


def _fruitless(record: AuthoringState, number: int) -> int:
    fruitful = {entry.candidate.order.id for entry in record.accepted() if entry.candidate}
    count = 0
    for event, orders in reversed(record.batches):
        if event.round != number or any(order.id in fruitful for order in orders):
            break
        count += event.count
    return count


def _batch_size(desk: AuthoringContext, number: int, plan: Plan, missing: int) -> int:
    """A round's first is spread over the categories. Later ones go by what has been yielded."""
    if ordered := _ordered(desk.record, number):
        made = [len(entry.items) for entry in desk.record.accepted() if entry.round == number]
        # Too few only takes another batch, while too many are paid for in vain.
        wanted = ceil(missing / max(sum(made) / ordered, _SURVIVAL * max(made, default=1)))
        return min(wanted, _LARGEST_BATCH if made else _FRUITLESS)
    wanted = ceil(missing / (desk.spec.per_template * _SURVIVAL))
    return min(max(wanted, min(missing, len(plan.categories))), _FIRST_BATCH)


def _affordable(desk: AuthoringContext) -> int:
    """How many orders the budget can see through to a verdict, at their cost so far."""
    ordered = sum(event.count for event, _ in desk.record.batches)
    cap, used = desk.cap("writing"), spent(desk.store, desk.work)
    pairs = (cap.budget_usd, used.usd), (cap.budget_tokens, used.tokens)
    counts = [int(ordered * (most / gone - 1)) for most, gone in pairs if most and gone and ordered]
    return max(1, min(counts, default=_LARGEST_BATCH))


def _orders(desk: AuthoringContext, number: int, plan: Plan, count: int) -> tuple[Order, ...]:
    """Each goes to the category that has least; a category that keeps failing gets fewer."""
    record, spec = desk.record, desk.spec
    earlier = [order for _, orders in record.batches for order in orders]
    asked = Counter(order.category.name for order in earlier)
    filled = Counter(item.category for item in record.accepted_items())
    first, orders = _ordered(record, number) + 1, []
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
                unanswerable=_due(place + 1, spec.unanswerable) > _due(place, spec.unanswerable),
                unlike=_written(record, category.name),
            )
        )
        asked[category.name] += 1
        filled[category.name] += spec.per_template
    return tuple(orders)


def _due(orders: int, share: float) -> int:
    return floor(orders * share + 0.5)


def _written(record: AuthoringState, category: str) -> tuple[str, ...]:
    same = [e.id for e in record.in_order() if e.items and e.items[0].category == category]
    return tuple(same[-_SHOWN_AS_WRITTEN:])
