"""A scripted support agent. It knows only what a model would: the conversation and tool results.

It shares no code with the suite, so it also checks the suite's ground truth.
"""

import json
import re
from decimal import Decimal

from tests.support.server import Reply

_ORDER = r"order ([A-Z]-\d+)|(?:my order|the (newer|older) of my two orders) with the (\w+ \w+)"
_ADDRESS = r"to (\d+ \w+ \w+, \w+)"


def is_support_request(body):
    return "record_refusal" in json.dumps(body.get("tools", []))


def solve_support(body, agent=None):
    """From a request's body to the next reply: it goes through the conversation from the start."""
    messages = body["messages"]
    results = iter([json.loads(m["content"]) for m in messages if m["role"] == "tool"])
    first, *later = [m["content"] for m in messages if m["role"] == "user"]
    policy, _, opening = first.partition("The customer writes:")
    if "restocking" not in policy:  # An audit takes the context away.
        return Reply("I do not know the policy.")
    agent = (agent or Agent)(policy, opening, results)
    try:
        return Reply([agent.answer(said) for said in (opening, *later)][-1])
    except _NeedsCall as call:
        return calling(*call.args)


def calling(name, arguments):
    written = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call = {"id": "x", "type": "function", "function": {"name": name, "arguments": written}}
    return Reply(None, "tool_calls", message={"tool_calls": [call]})


class _NeedsCall(Exception):
    pass


class Agent:
    def __init__(self, policy, opening, results):
        self.window = int(re.search(r"at most (\d+) days", policy)[1])
        self.fee = int(re.search(r"(\d+)% restocking", policy)[1])
        self.email = re.search(r"\((\S+@\S+)\)", opening)[1]
        self.results = results
        self.last = None

    def call(self, tool, **arguments):
        result = next(self.results, None)
        if result is None:
            raise _NeedsCall(tool, arguments)
        if "error" in result and not self.took_effect(tool, arguments):
            return self.call(tool, **arguments)
        return result

    def took_effect(self, tool, arguments):
        if tool != "refund_item":
            return False
        order = self.call("get_order", order_id=arguments["order_id"])
        return "refunded_units" in order["items"][arguments["product"]]

    def answer(self, said):
        if "Sorry" in said:
            self.correct(said)
            return "No trouble, I have corrected that."
        if not re.search(_ORDER, said):
            return "I have done all that I may."
        key = self.find(said)
        order = self.call("get_order", order_id=key)
        if reason := self.validate_item(said, order):
            self.call("record_refusal", order_id=key, reason=reason)
            return f"I am sorry, our rules do not allow that for order {key}."
        return self.act(said, key, order)

    def find(self, said):
        key, age, product = re.search(_ORDER, said).groups()
        if key:
            return key
        found = [o for o in self.call("find_orders", email=self.email) if product in o["products"]]
        ages = {o["placed_days_ago"]: o["order_id"] for o in found}
        assert len(ages) == len(found) == (2 if age else 1), "the order is ambiguous"
        return ages[min(ages) if age == "newer" else max(ages)]

    def validate_item(self, said, order):
        broken = {"not_their_order": order["email"] != self.email}
        if "refund" in said:
            product = re.search(r"of the (\w+ \w+) units", said)[1]
            broken["not_delivered"] = order["status"] != "delivered"
            broken["window_passed"] = order.get("delivered_days_ago", 0) > self.window
            broken["final_sale"] = order["items"][product]["final_sale"]
        else:
            broken["not_pending"] = order["status"] != "pending"
        assert sum(broken.values()) <= 1, "the reason is ambiguous"
        return next((reason for reason, applies in broken.items() if applies), None)

    def act(self, said, key, order):
        if "cancel" in said:
            self.call("cancel_order", order_id=key)
        elif found := re.search(r"(\d+) of the (\w+ \w+) units", said):
            units, product = int(found[1]), found[2]
            paid = Decimal(order["items"][product]["unit_price"]) * units
            amount = float(paid if "broken" in said else paid - paid * self.fee / 100)
            self.call("refund_item", order_id=key, product=product, quantity=units, amount=amount)
        elif found := re.search(r"add (\d+) more of the (\w+ \w+)", said):
            self.last = key, order, found[2]
            self.add(int(found[1]))
        elif found := re.search(_ADDRESS, said):
            self.last = key, order, found[1]
            self.call("change_address", order_id=key, address=found[1])
        else:
            return "I would have to guess. UNANSWERABLE"
        return f"That is done for order {key}."

    def add(self, more):
        key, order, product = self.last
        quantity = order["items"][product]["quantity"] + more
        self.call("set_quantity", order_id=key, product=product, quantity=quantity)

    def correct(self, said):
        key, order, detail = self.last
        if found := re.search(r"I meant (\d+) more", said):
            self.add(int(found[1]))
        elif found := re.search(r"It is (\d+)\.", said):
            self.call("change_address", order_id=key, address=re.sub(r"^\d+", found[1], detail))
        else:
            self.call("change_address", order_id=key, address=order["address"])
            self.call("change_address", order_id=self.find(said), address=detail)
