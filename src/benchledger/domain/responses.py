"""One exchange with a model, and its score."""

from collections.abc import Mapping, Sequence
from json import dumps, loads
from typing import Any, Literal, TypeVar

from pydantic import Field

from benchledger.domain.items import Message, ToolCall
from benchledger.domain.values import FrozenModel, JsonObject, Text

FailureKind = Literal[
    "rate_limit",
    "server",
    "timeout",
    "connection",
    "invalid_reply",
    "rejected",
    "exception",
    "authentication",
    "unknown_model",
    "scorer",
    "environment",
    "missing",
]


class Request(FrozenModel):
    messages: tuple[Message, ...]
    tools: tuple[JsonObject, ...] = ()
    reply_schema: JsonObject | None = None
    """A JSON schema that the reply is to follow."""


class Response(FrozenModel):
    """What a model answered. Whatever the provider did not report is None, never zero."""

    text: Text
    reasoning: Text | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: Text | None = None
    input_tokens: int | None = Field(default=None, ge=0, lt=2**31)
    output_tokens: int | None = Field(default=None, ge=0, lt=2**31)
    cost_usd: float | None = Field(default=None, ge=0)
    latency_s: float | None = None
    served_model: Text | None = None
    trace: tuple[Message, ...] = ()
    """Of an episode: every turn after the item's input."""
    outcome: "Score | None" = None
    """Of an episode: what its environment made of the final state, which is gone afterwards."""

    @property
    def steps(self) -> int:
        """How often the model was called."""
        return sum(turn.role == "assistant" for turn in self.trace) or 1

    @property
    def all_tool_calls(self) -> tuple[ToolCall, ...]:
        """Of an episode, those of every turn."""
        return tuple(call for turn in self.trace for call in turn.tool_calls) or self.tool_calls

    def trace_json(self) -> str | None:
        """The turns, and after them the outcome. `read_trace` reads it."""
        entries = [turn.plain() for turn in self.trace]
        if self.outcome:
            entries.append({"outcome": self.outcome.model_dump(exclude_defaults=True)})
        return dumps(entries) if self.trace else None

    def tool_calls_json(self) -> str | None:
        return dumps([dict(call) for call in self.tool_calls]) if self.tool_calls else None


class Score(FrozenModel):
    value: float = Field(ge=0, le=1)
    extracted: Text | None = None
    """The part of the answer that was compared with the target."""
    unreadable: bool = False
    """The scorer found nothing to compare. That is a wrong answer, and it is flagged."""
    metrics: dict[Text, float] = Field(default_factory=dict)
    """Further scores by name: a judge's dimensions, or other scorers."""
    details: JsonObject = Field(default_factory=dict)
    """What a reader needs to follow the score, such as a judge's reasons."""
    failure_mode: str | None = None
    """Why it is not full marks, in a word such as `wrong_tool`."""


NOT_APPLICABLE = "It cannot score this item"
"""Starts the cause where a further scorer does not suit an item, whatever the answer."""


def failed_scorers(details: Mapping[str, Any]) -> list[str]:
    """The further scorers that should have scored an answer and failed, from a score's details."""
    return [
        name
        for name, noted in details.get("scorers", {}).items()
        if "error" in noted and not noted["error"].startswith(NOT_APPLICABLE)
    ]


def read_trace(stored: str | None) -> dict[str, Any]:
    """The fields `trace` and `outcome` of a response."""
    entries = loads(stored or "[]")
    outcome = entries.pop()["outcome"] if entries and "outcome" in entries[-1] else None
    return {"trace": entries, "outcome": outcome}


_Amount = TypeVar("_Amount", int, float)


def total(amounts: Sequence[_Amount | None]) -> _Amount | None:
    """None if any amount is unknown: a partial sum would pass for the whole."""
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if len(known) == len(amounts) else None
