"""Budgets in dollars and tokens, and the cost of each call that counts against them."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from json import dumps
from typing import NamedTuple

from benchledger.domain.errors import InputError
from benchledger.domain.models import ModelSpec, Price
from benchledger.domain.responses import Request, Response
from benchledger.domain.spending import BilledUsage, BudgetLimit, Usage
from benchledger.llm.base import Model, StopReason, StopRequested
from benchledger.llm.chat import chat_fields

_FREE = Price(input=0, output=0)
_HEADROOM = 2
"""Without `max_tokens`, an answer is taken to be at most this many times the longest so far."""

_AMPLE_TOKENS = 32_000
"""The output that is set aside for a call whose size cannot be estimated yet."""

_AMPLE_CALLS = 20
"""The same for a model without a price, in multiples of its dearest call so far."""

_LEAST_USD = 1e-9
"""What a call of unknown cost is taken to need, so that it does not fit a cap that is used up."""

_ROUNDING_USD = 1e-12
_SMALLEST_CAP = Usage(usd=1e-15, tokens=1)
"""A cap must be above 0, and no call fits in this one."""


def output_limit(spec: ModelSpec) -> int | None:
    limits = (spec.parameters.get(name) for name in ("max_completion_tokens", "max_tokens"))
    return next((limit for limit in limits if isinstance(limit, int)), None)


def request_bytes(request: Request) -> int:
    """Return the request's size in bytes, as an upper bound on its tokens.

    No token is shorter than a byte, and the JSON around the text stands for a chat template.
    """
    return len(dumps(chat_fields(request), ensure_ascii=False).encode())


def reported_usage(response: Response) -> BilledUsage:
    return BilledUsage(response.input_tokens, response.output_tokens, response.cost_usd)


class CostMeter:
    """Estimates the most that a model's next call could cost, and prices its finished calls.

    It learns from the answers, since an application or a server may add to a prompt out of sight.
    """

    def __init__(self, model: Model) -> None:
        self._price = model.price or _FREE
        self._name = model.spec.name
        self._only_reported = model.price is None and model.spec.reports_cost
        self._has_seen_cost = False
        self._limit = output_limit(model.spec)
        self._hidden_input = 0
        self._longest_output = 0
        self._highest_cost = 0.0
        self._answers = 0
        self.in_flight = 0

    @property
    def has_answers(self) -> bool:
        return bool(self._answers)

    @property
    def has_output_limit(self) -> bool:
        return bool(self._limit)

    @property
    def is_calibrated(self) -> bool:
        """Whether enough answers were seen to trust `worst_case` for one more call in flight."""
        return self.has_answers and (self.in_flight <= self._answers or self.has_output_limit)

    @property
    def margin(self) -> Usage:
        """What to set aside beyond `worst_case` while that cannot be trusted."""
        usd = _AMPLE_CALLS * self._highest_cost if self._only_reported else 0
        return Usage(usd or self._price.of(0, _AMPLE_TOKENS), _AMPLE_TOKENS)

    def require_cost(self) -> None:
        """Raise `StopRequested` if the model has no price, and its answers have had no cost."""
        if self._only_reported and self._answers and not self._has_seen_cost:
            message = (
                f"reply.cost of {self._name} finds no number in its reply, so a budget in dollars "
                "cannot be kept. Correct the path, or give the model a price."
            )
            raise StopRequested(StopReason("no_cost", message, needs_user=True))

    def worst_case(self, request: Request, largest_known: Usage) -> Usage:
        """Estimate the most that the request could use.

        Until the first answer, `largest_known`, the largest call in the ledger, is all there is to
        go by.
        """
        tokens_in = request_bytes(request) + self._hidden_input
        tokens_out = max(self._limit or _HEADROOM * self._longest_output, self._longest_output, 1)
        usd = self._highest_cost
        if self._only_reported:
            usd = _HEADROOM * usd if self._has_seen_cost else max(largest_known.usd, _LEAST_USD)
        if not self._answers:
            tokens_out = max(tokens_out, largest_known.tokens - (tokens_in if self._limit else 0))
            usd = max(usd, 0 if self._price == _FREE else largest_known.usd)
        return Usage(max(self._price.of(tokens_in, tokens_out), usd), tokens_in + tokens_out)

    def charge(self, request: Request, response: Response) -> Usage:
        """Return an answer's usage, and learn from it. Unreported tokens count as one a byte."""
        tokens_out = response.output_tokens
        if tokens_out is None:
            texts = (response.text, response.reasoning, response.tool_calls_json())
            tokens_out = sum(len(text.encode()) for text in texts if text)
            tokens_out = min(tokens_out, self._limit or tokens_out)
        self._answers += not response.is_unanswered  # It shows nothing of an answer's length.
        return self.charge_attempt(
            request, reported_usage(response)._replace(output_tokens=tokens_out)
        )

    def charge_attempt(self, request: Request, billed: BilledUsage) -> Usage:
        """Return the usage billed for an attempt, failed or not, and learn from it."""
        size = request_bytes(request)
        tokens_in = size if billed.input_tokens is None else billed.input_tokens
        tokens_out = billed.output_tokens or 0
        cost = self._price.of(tokens_in, tokens_out) if billed.cost_usd is None else billed.cost_usd
        if self._only_reported and billed.cost_usd is None:
            cost = self._highest_cost
        self._has_seen_cost |= billed.cost_usd is not None
        if self._limit and tokens_out > self._limit:
            self._limit = None  # This server bills reasoning beyond `max_tokens`.
        self._hidden_input = max(self._hidden_input, tokens_in - size)
        self._longest_output = max(self._longest_output, tokens_out)
        self._highest_cost = max(self._highest_cost, cost)
        return Usage(cost, tokens_in + tokens_out)


@dataclass(eq=False)
class BudgetAccount:
    """One cap, and what counts against it. Budgets on one event loop may share an account."""

    owner: str
    """Such as "run" or "night"."""
    cap: BudgetLimit
    spent: Usage
    """This includes what is reserved for the calls in flight."""
    largest_call: Usage
    in_flight: int = 0
    unknown_in_flight: int = 0
    """The calls in flight for which nothing could be estimated, and little set aside."""
    settled: asyncio.Event = field(default_factory=asyncio.Event)

    def refusal(self, wanted: Usage) -> str | None:
        """Say why a call that could use `wanted` does not fit under the cap. None if it fits."""
        spent = self.spent
        usd, tokens = self.cap.budget_usd, self.cap.budget_tokens
        if usd is not None and wanted.usd and spent.usd + wanted.usd > usd + _ROUNDING_USD:
            amounts = [f"${amount:.4g}" for amount in (usd, spent.usd, wanted.usd)]
        elif tokens is not None and spent.tokens + wanted.tokens > tokens:
            amounts = [f"{tokens:,} tokens", f"{spent.tokens:,}", f"{wanted.tokens:,}"]
        else:
            return None
        return (
            f"The {self.owner}'s budget of {amounts[0]} is reached: it has used {amounts[1]}, and "
            f"the next call could take {amounts[2]}."
        )


def require_prices(cap: BudgetLimit, models: Iterable[Model]) -> None:
    """Raise `InputError` if the cap is in dollars and a model's price is unknown."""
    for model in models:
        if cap.budget_usd is not None and model.price is None and not model.spec.reports_cost:
            raise InputError(
                f"A budget in dollars needs the price of {model.spec.name}, which is not known. "
                "Give it in dollars per million tokens, as `price: {input: 0.15, output: 0.60}` on "
                "the model in benchledger.yaml or as --price 0.15,0.60. Or cap tokens instead."
                + " A service can also report each call's cost, at reply.cost."
                * model.spec.is_http
            )


def remaining(cap: BudgetLimit, used: Usage, share: float = 1) -> BudgetLimit:
    """Return a share of what is left under a cap. One that is used up leaves room for no call."""
    usd, tokens = cap.budget_usd, cap.budget_tokens
    return BudgetLimit(
        budget_usd=usd and max((usd - used.usd) * share, _SMALLEST_CAP.usd),
        budget_tokens=tokens and max(int((tokens - used.tokens) * share), _SMALLEST_CAP.tokens),
    )


def is_used_up(cap: BudgetLimit, used: Usage) -> bool:
    limits = cap.budget_usd, cap.budget_tokens
    return any(
        limit is not None and amount >= limit for limit, amount in zip(limits, used, strict=True)
    )


def raise_cap_by(cap: BudgetLimit, used: Usage) -> BudgetLimit:
    """Return the cap raised by `used`, so that it allows `cap` more than is spent already."""
    usd, tokens = cap.budget_usd, cap.budget_tokens
    return BudgetLimit(
        budget_usd=usd and usd + used.usd, budget_tokens=tokens and tokens + used.tokens
    )


def tightest(*caps: BudgetLimit) -> BudgetLimit:
    """Return the lowest limit in dollars and the lowest in tokens among the caps."""
    return BudgetLimit(
        budget_usd=min(filter(None, (cap.budget_usd for cap in caps)), default=None),
        budget_tokens=min(filter(None, (cap.budget_tokens for cap in caps)), default=None),
    )


class Reservation(NamedTuple):
    """What is set aside for one call in flight."""

    worst_case: Usage
    held: Usage
    """The worst case, or more if that cannot be trusted yet."""
    is_unknown: bool = False


class Budget:
    """Keeps calls within several caps, by reserving each call's worst case before it starts.

    It is shared by all the models that one piece of work calls.
    """

    def __init__(self, accounts: Sequence[BudgetAccount] = ()) -> None:
        """An account that other budgets draw on too comes last."""
        self._accounts = accounts
        self._queue_lock = asyncio.Lock()

    @property
    def is_capped(self) -> bool:
        return bool(self._accounts)

    async def reserve(self, meter: CostMeter, request: Request) -> Reservation:
        """Reserve the request's worst case, and return the reservation for `settle`.

        Waits while calls in flight may yet leave room. Raises `StopRequested` once none can.
        """
        async with self._queue_lock:
            while not (reserved := self._find_room(meter, request)):
                settled = self._accounts[-1].settled
                settled.clear()
                await settled.wait()
        for account in self._accounts:
            account.spent = account.spent.plus(reserved.held)
            account.in_flight += 1
            account.unknown_in_flight += reserved.is_unknown
        meter.in_flight += 1
        return reserved

    def settle(self, meter: CostMeter, reserved: Reservation, charged: Usage) -> None:
        """Replace a finished call's reservation with what it was charged."""
        for account in self._accounts:
            account.spent = account.spent.minus(reserved.held).plus(charged)
            if charged != reserved.worst_case:  # That is only assumed, of a call given up on.
                account.largest_call = account.largest_call.at_least(charged)
            account.in_flight -= 1
            account.unknown_in_flight -= reserved.is_unknown
            account.settled.set()
        meter.in_flight -= 1

    def _find_room(self, meter: CostMeter, request: Request) -> Reservation | None:
        """Return the reservation with which the call can start now, or None if it must wait."""
        if any(each.cap.budget_usd for each in self._accounts):
            meter.require_cost()
        largest = reduce(Usage.at_least, (each.largest_call for each in self._accounts))
        worst = meter.worst_case(request, largest)
        refusals = {each: why for each in self._accounts if (why := each.refusal(worst))}
        for account, why in refusals.items():
            if not account.in_flight:
                raise StopRequested(StopReason("budget", why))
        if refusals or (meter.in_flight and not meter.has_answers):
            return None
        if meter.is_calibrated:
            return Reservation(worst, worst)
        ample = worst.plus(meter.margin)
        if not any(each.refusal(ample) for each in self._accounts):
            return Reservation(worst, ample)
        if meter.has_answers:
            return None
        if meter.has_output_limit:
            return Reservation(worst, worst)
        # Near a cap, only one call of unknown size is under way, however many models there are.
        if any(each.unknown_in_flight for each in self._accounts):
            return None
        return Reservation(worst, worst, is_unknown=True)
