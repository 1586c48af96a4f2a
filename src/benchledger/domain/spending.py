"""Defines amounts of money and tokens, and the settings that limit them."""

from typing import NamedTuple

from pydantic import Field

from benchledger.domain.values import FrozenModel


class Usage(NamedTuple):
    usd: float = 0.0
    tokens: int = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage(self.usd + other.usd, self.tokens + other.tokens)

    def minus(self, other: "Usage") -> "Usage":
        return Usage(self.usd - other.usd, self.tokens - other.tokens)

    def at_least(self, other: "Usage") -> "Usage":
        """Return the larger of the two costs together with the larger of the two token counts."""
        return Usage(max(self.usd, other.usd), max(self.tokens, other.tokens))


class BilledUsage(NamedTuple):
    """The usage that a server reported for one call. Whatever it did not report is None."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def usage(self) -> Usage:
        return Usage(self.cost_usd or 0.0, (self.input_tokens or 0) + (self.output_tokens or 0))


class BudgetLimit(FrozenModel):
    """Optional limits on spending, in dollars and in tokens."""

    budget_usd: float | None = Field(default=None, gt=0)
    budget_tokens: int | None = Field(default=None, gt=0)

    @property
    def has_budget(self) -> bool:
        return self.budget_usd is not None or self.budget_tokens is not None
