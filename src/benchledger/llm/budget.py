"""Caps on dollars and tokens, which count a call at its worst from before it starts."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from benchledger.domain.errors import InputError
from benchledger.domain.responses import Request
from benchledger.domain.spending import BudgetLimit, Usage
from benchledger.llm.base import Model
from benchledger.llm.halt import StopReason, StopRequested
from benchledger.llm.meter import CostMeter

_ROUNDING_USD = 1e-12
_NOTHING = Usage(usd=1e-15, tokens=1)
"""A cap must be above 0, and no call fits in this one."""


class BudgetAccount(NamedTuple):
    owner: str
    """Such as "run" or "night"."""
    cap: BudgetLimit
    spent: Usage
    """Before this budget began to count."""
    largest_call: Usage = Usage()
    """Among that spending."""

    def refusal(self, spent_since: Usage, wanted: Usage) -> str | None:
        spent = self.spent.plus(spent_since)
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
    for model in models:
        if cap.budget_usd is not None and model.price is None:
            raise InputError(
                f"A budget in dollars needs the price of {model.spec.name}, which is not known. "
                "Give it in dollars per million tokens, as `price: {input: 0.15, output: 0.60}` on "
                "the model in benchledger.yaml or as --price 0.15,0.60. Or cap tokens instead."
            )


def remaining(cap: BudgetLimit, used: Usage, share: float = 1) -> BudgetLimit:
    """A share of what is left under a cap. One that is used up leaves room for no call."""
    usd, tokens = cap.budget_usd, cap.budget_tokens
    return BudgetLimit(
        budget_usd=usd and max((usd - used.usd) * share, _NOTHING.usd),
        budget_tokens=tokens and max(int((tokens - used.tokens) * share), _NOTHING.tokens),
    )


def is_used_up(cap: BudgetLimit, used: Usage) -> bool:
    limits = cap.budget_usd, cap.budget_tokens
    return any(most is not None and gone >= most for most, gone in zip(limits, used, strict=True))


def on_top_of(cap: BudgetLimit, used: Usage) -> BudgetLimit:
    """The cap that allows `cap` more to work which has used so much already."""
    usd, tokens = cap.budget_usd, cap.budget_tokens
    return BudgetLimit(
        budget_usd=usd and usd + used.usd, budget_tokens=tokens and tokens + used.tokens
    )


def tightest(*caps: BudgetLimit) -> BudgetLimit:
    """The cap that keeps within all of these."""
    return BudgetLimit(
        budget_usd=min(filter(None, (cap.budget_usd for cap in caps)), default=None),
        budget_tokens=min(filter(None, (cap.budget_tokens for cap in caps)), default=None),
    )


class Budget:
    """Shared by all the models that one piece of work calls."""

    def __init__(self, allowances: Sequence[BudgetAccount] = ()) -> None:
        self._allowances = [each for each in allowances if each.cap.has_budget]
        largest_calls = (each.largest_call for each in self._allowances)
        self._largest_call = reduce(Usage.at_least, largest_calls, Usage())
        self._committed = Usage()
        self._calls = 0
        self._line = asyncio.Lock()
        self._settled = asyncio.Event()

    @property
    def is_capped(self) -> bool:
        return bool(self._allowances)

    async def reserve(self, meter: CostMeter, request: Request) -> Usage:
        """Waits while calls in flight may yet leave room. Raises `StopRequested` once none can."""
        async with self._line:
            while True:
                wanted = meter.worst_case(request, self._largest_call)
                refusals = (each.refusal(self._committed, wanted) for each in self._allowances)
                refusal = next(filter(None, refusals), None)
                if not refusal and meter.is_sure:
                    break
                if refusal and not self._calls:
                    raise StopRequested(StopReason("budget", refusal))
                self._settled.clear()
                await self._settled.wait()
        self._committed = self._committed.plus(wanted)
        self._calls += 1
        meter.in_flight += 1
        return wanted

    def settle(self, meter: CostMeter, reserved: Usage, charged: Usage) -> None:
        self._committed = self._committed.minus(reserved).plus(charged)
        self._calls -= 1
        meter.in_flight -= 1
        self._settled.set()
