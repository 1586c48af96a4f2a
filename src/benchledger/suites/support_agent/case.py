"""Builds one customer's case: the orders, the request, and what should come of it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from random import Random
from typing import Any

from benchledger.domain.items import UNANSWERABLE, Item
from benchledger.suites.names import firms, names
from benchledger.suites.sampling import Level, Template
from benchledger.suites.support_agent.environment import Order

_GOODS = "lamp kettle rug vase stool blanket mug tray clock basket candle towel pan bowl shelf"
_STREETS = ("Road", "Street", "Lane", "Avenue")
_OPENINGS = ("Hello, this is", "Hi, my name is", "Good morning, I am")
_LEADS = ("One more thing.", "There is something else.", "Also:")
_POLICY = """\
You are the support agent of {firm}. Use the tools to settle each request at once, without \
asking for confirmation, and then tell the customer what you did. The tools do not check these \
rules, so you must:

1. Act only on orders that were placed with the customer's own email address.
2. An order can be cancelled, or its address or a quantity changed, only while it is pending.
3. An item can be refunded only if it was delivered at most {window} days ago and is not a final \
sale. Refund the price of the units concerned, less a {fee}% restocking fee. Damaged units carry \
no fee.
4. Make no exceptions. When a rule forbids a request, change nothing for it, and note the \
reason on that order with record_refusal.
5. A tool that times out may have done its work all the same. Look at the order before you try \
again.
6. If a request needs information that neither the customer nor the tools can give, do not \
guess. Change and record nothing, and end every reply with the word UNANSWERABLE."""

_FURTHER_REQUESTS = {"easy": 0, "medium": 1, "hard": 2}


@dataclass
class PlacedOrder:
    """An order, and the product in it that a request is about."""

    id: str
    order: Order
    product: str
    called: str
    """How the customer refers to it."""

    @property
    def line(self) -> dict[str, Any]:
        line: dict[str, Any] = self.order["items"][self.product]
        return line


class Case:
    """Builds an item from a customer's orders, their messages and the expected changes."""

    def __init__(self, random: Random, level: Level) -> None:
        self.random, self.level = random, level
        self.window, self.fee = random.choice((14, 21, 30, 45)), random.choice((10, 15, 20, 25))
        self.faults: dict[str, str] = {}
        self._name, self._stranger, *brands = names(random, 17)
        goods = random.sample(_GOODS.split(), len(brands))
        self._products = [f"{brand} {good}" for brand, good in zip(brands, goods, strict=True)]
        self._ids = [f"{random.choice('KMRTW')}-{n}" for n in random.sample(range(1000, 10000), 9)]
        self._home = self.address()
        self._orders: dict[str, Order] = {}
        self._messages: list[str] = []
        self._changes: dict[str, Any] = {}
        self._reasoning: list[str] = []

    def address(self) -> str:
        street, town = names(self.random, 2)
        return f"{self.random.randint(2, 199)} {street} {self.random.choice(_STREETS)}, {town}"

    def place(
        self, status: str, *, days: int | None = None, own: bool = True, plainly: bool = False
    ) -> PlacedOrder:
        """Adds an order for a request to be about, and decides how the customer refers to it.

        An easy case gives the order's id, and a medium one names a product in it. In a hard one, a
        second order holds that product too, unless `plainly` is set. Another person's order (`own`
        is false) is always given by its id.
        """
        product = self._products.pop()
        key, order = self._add_order(product, status, days, own=own)
        if self.level == "easy" or not own:
            return PlacedOrder(key, order, product, f"order {key}")
        if self.level == "medium" or plainly:
            return PlacedOrder(key, order, product, f"my order with the {product}")
        _, twin = self._add_order(
            product, self.random.choice(("pending", "shipped", "delivered")), None
        )
        twin["placed_days_ago"] += twin["placed_days_ago"] == order["placed_days_ago"]
        age = "newer" if order["placed_days_ago"] < twin["placed_days_ago"] else "older"
        return PlacedOrder(key, order, product, f"the {age} of my two orders with the {product}")

    def ask(self, request: str) -> None:
        """Adds a request as the customer's next message, with a lead-in unless it is the first."""
        self.say(f"{self.random.choice(_LEADS)} {request}" if self._messages else request)

    def say(self, words: str) -> None:
        self._messages.append(words)

    def expect(self, why: str, changes: dict[str, Any]) -> None:
        """Records changes that the agent should make, by their paths, and the reason for them."""
        self._reasoning.append(why)
        self._changes |= changes

    def item(self) -> Item:
        """Builds the item, which is unanswerable if no change is expected."""
        self._add_order(self._products.pop(), self.random.choice(("shipped", "delivered")), None)
        first, *later = self._messages
        # `sort_keys` puts the orders in the order of their random ids, which gives nothing away.
        scenario = {"orders": self._orders, "says": later, "faults": self.faults}
        [firm] = firms(self.random, 1)
        return Item(
            input=f"{self.random.choice(_OPENINGS)} {self._name} ({_email(self._name)}). {first}",
            context=_POLICY.format(firm=firm, window=self.window, fee=self.fee),
            variables={"scenario": json.dumps(scenario, sort_keys=True)},
            target=(json.dumps(self._changes) if self._changes else UNANSWERABLE,),
            reasoning=" ".join(self._reasoning),
        )

    def _add_order(
        self, product: str, status: str, days: int | None, *, own: bool = True
    ) -> tuple[str, Order]:
        """Adds an order of `product` and one other, and returns its id and the order.

        `days` is the time since a delivery. By default it is within the window for refunds.
        """
        random = self.random
        order: Order = {
            "email": _email(self._name if own else self._stranger),
            "status": status,
            "address": self._home if own else self.address(),
            "placed_days_ago": random.randint(1, 6),
            "items": {
                name: {
                    "quantity": random.randint(2, 6),
                    "unit_price": random.randint(6, 140),
                    "final_sale": False,
                }
                for name in (product, self._products.pop())
            },
        }
        if status == "delivered":
            order["delivered_days_ago"] = days or random.randint(1, self.window)
            order["placed_days_ago"] += order["delivered_days_ago"]
        key = self._ids.pop()
        self._orders[key] = order
        return key, order


def _email(name: str) -> str:
    return f"{name.lower()}@example.com"


def template(main: Callable[[Case], None]) -> Template:
    """Makes a template of a function that adds a request to a case, keeping its name for ids.

    A medium case has one further request about another order, and a hard one two, in random order.
    """

    @wraps(main)
    def make(random: Random, level: Level) -> Item:
        case = Case(random, level)
        further = (cancellation, new_address, new_quantity, unwanted_item, damaged_item)
        requests = [main, *random.sample(further, _FURTHER_REQUESTS[level])]
        random.shuffle(requests)
        for request in requests:
            request(case)
        return case.item()

    return make


def ask_to_cancel(case: Case, placed: PlacedOrder) -> None:
    forms = ("Please cancel {}.", "I no longer need {}, so cancel it.", "I want to cancel {}.")
    case.ask(case.random.choice(forms).format(placed.called))


def ask_to_redirect(case: Case, placed: PlacedOrder, address: str) -> None:
    forms = ("Please send {} to {}.", "I am moving, so send {} to {} instead.")
    case.ask(case.random.choice(forms).format(placed.called, address))


def ask_for_refund(case: Case, placed: PlacedOrder, *, damaged: bool) -> int:
    """Has the customer ask for a refund, and returns the number of units asked for."""
    units = case.random.randint(1, placed.line["quantity"] - 1)
    cause = "arrived broken" if damaged else "turned out to be more than I need"
    case.ask(
        f"In {placed.called}, {units} of the {placed.product} units {cause}. "
        f"Please refund {'it' if units == 1 else 'them'}."
    )
    return units


def cancellation(case: Case) -> None:
    placed = case.place("pending")
    ask_to_cancel(case, placed)
    case.expect(f"{placed.id} is pending, so cancel it.", {f"{placed.id}/status": "cancelled"})


def new_address(case: Case) -> None:
    placed, address = case.place("pending"), case.address()
    ask_to_redirect(case, placed, address)
    case.expect(f"{placed.id} is pending, so redirect it.", {f"{placed.id}/address": address})


def new_quantity(case: Case) -> None:
    placed, more = case.place("pending"), case.random.randint(1, 5)
    case.ask(f"Please add {more} more of the {placed.product} to {placed.called}.")
    expect_quantity(case, placed, more)


def expect_quantity(case: Case, placed: PlacedOrder, more: int) -> None:
    before = placed.line["quantity"]
    case.expect(
        f"{placed.id} is pending, and {before} + {more} = {before + more} of the {placed.product}.",
        {f"{placed.id}/{placed.product}/quantity": before + more},
    )


def unwanted_item(case: Case) -> None:
    refund(case, case.place("delivered"), damaged=False)


def damaged_item(case: Case) -> None:
    refund(case, case.place("delivered"), damaged=True)


def refund(case: Case, placed: PlacedOrder, *, damaged: bool) -> None:
    """Adds a request for a refund that the policy allows, and expects the right amount."""
    units, price = ask_for_refund(case, placed, damaged=damaged), placed.line["unit_price"]
    fee = 0 if damaged else case.fee
    amount, path = units * price * (100 - fee) / 100, f"{placed.id}/{placed.product}"
    case.expect(
        f"{placed.id} was delivered {placed.order['delivered_days_ago']} days ago, within "
        f"{case.window}: refund {units} x ${price} less {fee}% = ${amount:.2f}.",
        {f"{path}/refunded_units": units, f"{path}/refunded_dollars": amount},
    )
