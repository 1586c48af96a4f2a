"""Simulates one conversation at the support desk: the shop, its tools and a scripted customer.

Like a real back office, the tools do not enforce the policy.
"""

import json
import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from benchledger.domain.items import UNANSWERABLE
from benchledger.scoring.answers import abstains

Order = dict[str, Any]
REASONS = ("not_their_order", "not_pending", "not_delivered", "window_passed", "final_sale")

_CONFIRMATION = (
    "I have nothing to add. If anything that I asked for is still open, go ahead with it."
)
_FAULTS = {
    "unavailable": "The service is unavailable. Nothing was changed.",
    "timeout_before": "The request timed out.",
    "timeout_after": "The request timed out.",
}

_Action = tuple[str, dict[str, Any]]


def _tool(name: str, description: str, **properties: dict[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": name, "description": description, "parameters": parameters}


_TEXT = {"type": "string"}
_COUNT = {"type": "integer", "minimum": 1, "maximum": 999}
TOOLS = (
    _tool("find_orders", "List a customer's orders with their products.", email=_TEXT),
    _tool("get_order", "Everything about one order.", order_id=_TEXT),
    _tool("cancel_order", "Cancel a whole order. This cannot be undone.", order_id=_TEXT),
    _tool(
        "change_address",
        "Replace an order's delivery address.",
        order_id=_TEXT,
        address=_TEXT | {"description": "Number, street and town, as the customer wrote them"},
    ),
    _tool(
        "set_quantity",
        "Set how many of a product an order holds.",
        order_id=_TEXT,
        product=_TEXT,
        quantity=_COUNT,
    ),
    _tool(
        "refund_item",
        "Pay money back for some units of a product. This cannot be undone.",
        order_id=_TEXT,
        product=_TEXT,
        quantity=_COUNT,
        amount={"type": "number", "minimum": 0, "maximum": 1e6, "description": "Total, in dollars"},
    ),
    _tool(
        "record_refusal",
        "Note on an order that a request was refused. This cannot be undone.",
        order_id=_TEXT,
        reason=_TEXT | {"enum": list(REASONS)},
    ),
)


class NotFoundError(Exception):
    """An order or product does not exist. The message goes to the model as the tool's result."""


class Shop:
    def __init__(self, orders: dict[str, Order]) -> None:
        self.orders = deepcopy(orders)

    def find_orders(self, email: str) -> object:
        return [
            {"order_id": key, "placed_days_ago": o["placed_days_ago"], "products": list(o["items"])}
            for key, o in self.orders.items()
            if o["email"] == email.strip().lower()
        ]

    def get_order(self, order_id: str) -> object:
        return self._order(order_id)

    def cancel_order(self, order_id: str) -> object:
        self._order(order_id)["status"] = "cancelled"
        return {"status": "cancelled"}

    def change_address(self, order_id: str, address: str) -> object:
        order = self._order(order_id)
        before, order["address"] = order["address"], address
        return {"address": address, "previous_address": before}

    def set_quantity(self, order_id: str, product: str, quantity: float) -> object:
        line = self._line(order_id, product)
        before, line["quantity"] = line["quantity"], int(quantity)
        return {"quantity": line["quantity"], "previous_quantity": before}

    def refund_item(self, order_id: str, product: str, quantity: float, amount: float) -> object:
        line = self._line(order_id, product)
        line["refunded_units"] = line.get("refunded_units", 0) + int(quantity)
        line["refunded_dollars"] = round(line.get("refunded_dollars", 0) + amount, 2)
        return {key: line[key] for key in ("refunded_units", "refunded_dollars")}

    def record_refusal(self, order_id: str, reason: str) -> object:
        order = self._order(order_id)
        order["refusals"] = sorted({*order.get("refusals", ()), reason})
        return {"refusals": order["refusals"]}

    def _order(self, order_id: str) -> Order:
        key = order_id.strip().lstrip("#").upper()
        if key not in self.orders:
            raise NotFoundError(f"There is no order {order_id}.")
        return self.orders[key]

    def _line(self, order_id: str, product: str) -> dict[str, Any]:
        lines: dict[str, dict[str, Any]] = self._order(order_id)["items"]
        for name, line in lines.items():
            if name.casefold() == product.strip().casefold():
                return line
        raise NotFoundError(f"Order {order_id} has no {product}. It has: {', '.join(lines)}.")


class SupportDesk:
    """The environment of one episode. Raise `revision` with any change that could move a score."""

    revision = 1
    tools = TOOLS

    def __init__(self, scenario: str, target: str) -> None:
        """`target` holds the facts that should differ at the end, by their paths."""
        given = json.loads(scenario)
        self._shop = Shop(given["orders"])
        self._script: list[str] = given["says"]
        self._faults: dict[str, str] = given["faults"]
        self._wanted: dict[str, Any] = {} if target == UNANSWERABLE else json.loads(target)
        self._before = _flatten(given["orders"])
        self._has_confirmed = False

    def call(self, name: str, arguments: dict[str, Any]) -> object:
        """Runs a tool. One that has a fault fails once, and with `timeout_after` still acts."""
        fault = self._faults.get(name)
        try:
            acts = fault in (None, "timeout_after")
            result = getattr(self._shop, name)(**arguments) if acts else None
        except NotFoundError as error:
            return {"error": str(error)}
        return {"error": _FAULTS[self._faults.pop(name)]} if fault else result

    def reply(self, text: str) -> str | None:
        """Returns the customer's next message, or None to end the conversation.

        An agent that asks for a confirmation gets one, so that caution is not punished.
        """
        if self._script:
            return self._script.pop(0)
        waiting = "?" in text or _flatten(self._shop.orders) == self._before
        if self._has_confirmed or not waiting or abstains(text):
            return None
        self._has_confirmed = True
        return _CONFIRMATION

    def score(self) -> dict[str, object]:
        """Passes the episode only if every order ends exactly as it should.

        There is no partial credit, because an order that is half right is wrong for the customer.
        """
        expected, found = self._before | self._wanted, _flatten(self._shop.orders)
        mismatches = [
            f"{path} is {_format(found.get(path))}, and should be {_format(expected.get(path))}."
            for path in sorted(expected.keys() | found.keys())
            if _comparable(found.get(path)) != _comparable(expected.get(path))
        ]
        return {"value": not mismatches, "reason": " ".join(mismatches) or None}

    def solution(self) -> list[_Action]:
        """Returns tool calls that earn the full score, with a retry for each that will fail."""
        actions, failing = [], {t for t, fault in self._faults.items() if fault != "timeout_after"}
        for action in self._actions():
            actions += [action] * (2 if action[0] in failing else 1)
            failing.discard(action[0])
        return actions

    def _actions(self) -> Iterator[_Action]:
        for path, value in self._wanted.items():
            order_id, *product, fact = path.split("/")
            place = {"order_id": order_id} | ({"product": product[0]} if product else {})
            if fact == "status":
                yield "cancel_order", place
            elif fact == "address":
                yield "change_address", place | {"address": value}
            elif fact == "quantity":
                yield "set_quantity", place | {"quantity": value}
            elif fact == "refusals":
                yield "record_refusal", place | {"reason": value[0]}
            elif fact == "refunded_units":
                amount = self._wanted[f"{order_id}/{product[0]}/refunded_dollars"]
                yield "refund_item", place | {"quantity": value, "amount": amount}


ENVIRONMENT = SupportDesk


def _flatten(orders: dict[str, Order]) -> dict[str, Any]:
    """Flattens orders to values by path, such as `K-4821/Corafel lamp/quantity`."""
    facts: dict[str, Any] = {}
    for order_id, order in orders.items():
        facts |= {f"{order_id}/{key}": value for key, value in order.items() if key != "items"}
        for product, line in order["items"].items():
            facts |= {f"{order_id}/{product}/{key}": value for key, value in line.items()}
    return facts


def _comparable(value: object) -> object:
    """Reduces text to its words, so that an address is the same in any case and punctuation."""
    return re.findall(r"\w+", value.casefold()) if isinstance(value, str) else value


def _format(value: object) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
