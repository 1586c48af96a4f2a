"""One conversation at the support desk: the shop, a scripted customer, and the verdict."""

import json
import re
from collections.abc import Iterator
from typing import Any

from benchledger.domain.items import UNANSWERABLE
from benchledger.scoring.answers import abstains
from benchledger.suites.support_agent.shop import TOOLS, NotFoundError, Order, Shop

_LAST_WORDS = "I have nothing to add. If anything that I asked for is still open, go ahead with it."
_FAULTS = {
    "unavailable": "The service is unavailable. Nothing was changed.",
    "timeout_before": "The request timed out.",
    "timeout_after": "The request timed out.",
}

_Action = tuple[str, dict[str, Any]]


class SupportDesk:
    revision = 1
    tools = TOOLS

    def __init__(self, scenario: str, target: str) -> None:
        """`target` holds the facts that should differ at the end, by their paths."""
        given = json.loads(scenario)
        self._shop = Shop(given["orders"])
        self._script: list[str] = given["says"]
        self._faults: dict[str, str] = given["faults"]
        self._wanted: dict[str, Any] = {} if target == UNANSWERABLE else json.loads(target)
        self._before = _facts(given["orders"])
        self._has_said_all = False

    def call(self, name: str, arguments: dict[str, Any]) -> object:
        fault = self._faults.get(name)
        try:
            acts = fault in (None, "timeout_after")
            result = getattr(self._shop, name)(**arguments) if acts else None
        except NotFoundError as error:
            return {"error": str(error)}
        return {"error": _FAULTS[self._faults.pop(name)]} if fault else result

    def reply(self, text: str) -> str | None:
        """An agent that asks for a confirmation gets one, so that caution is not punished."""
        if self._script:
            return self._script.pop(0)
        waiting = "?" in text or _facts(self._shop.orders) == self._before
        if self._has_said_all or not waiting or abstains(text):
            return None
        self._has_said_all = True
        return _LAST_WORDS

    def score(self) -> dict[str, object]:
        """All or nothing: an order that is half right is wrong for the customer."""
        expected, found = self._before | self._wanted, _facts(self._shop.orders)
        flaws = [
            f"{path} is {_shown(found.get(path))}, and should be {_shown(expected.get(path))}."
            for path in sorted(expected.keys() | found.keys())
            if _comparable(found.get(path)) != _comparable(expected.get(path))
        ]
        return {"value": not flaws, "reason": " ".join(flaws) or None}

    def solution(self) -> list[_Action]:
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


def _facts(orders: dict[str, Order]) -> dict[str, Any]:
    """Flat, with paths such as `K-4821/address` and `K-4821/Corafel lamp/quantity`."""
    facts: dict[str, Any] = {}
    for order_id, order in orders.items():
        facts |= {f"{order_id}/{key}": value for key, value in order.items() if key != "items"}
        for product, line in order["items"].items():
            facts |= {f"{order_id}/{product}/{key}": value for key, value in line.items()}
    return facts


def _comparable(value: object) -> object:
    """An address is the same in any letter case and punctuation."""
    return re.findall(r"\w+", value.casefold()) if isinstance(value, str) else value


def _shown(value: object) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
