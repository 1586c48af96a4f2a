"""Spending beside answers: judges, agents, steps, failed attempts, and what a budget assumed."""

from typing import Any, NamedTuple

from sqlalchemy import select

from benchledger.domain.events import CallRecorded
from benchledger.domain.responses import Response
from benchledger.domain.spending import Billed, Usage
from benchledger.storage.store import Batch, Source
from benchledger.storage.tables import calls

_FAILED = {"step": "failed", "judge": "failed_judge"}


class Call(NamedTuple):
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    served_model: str | None
    purpose: str


def add_call(batch: Batch, reply: Response, **fields: Any) -> None:
    """`fields` are those of `CallRecorded` that say whose call it was."""
    usage = {name: getattr(reply, name) for name in (*Billed._fields, "served_model")}
    batch.add(CallRecorded(answer=batch.text(reply.text), **usage, **fields))


def add_failed(batch: Batch, billed: Billed, *, judge: bool, **fields: Any) -> None:
    batch.add(
        CallRecorded(purpose="failed_judge" if judge else "failed", **billed._asdict(), **fields)
    )


def add_assumed(batch: Batch, usage: Usage, **fields: Any) -> None:
    batch.add(
        CallRecorded(purpose="assumed", input_tokens=usage.tokens, cost_usd=usage.usd, **fields)
    )


def read_calls(source: Source, run: str, purpose: str) -> list[Call]:
    """The calls of judges or the steps of the model, with the failed attempts of either."""
    wanted = calls.c.purpose.in_([purpose, _FAILED.get(purpose, purpose)])
    query = select(*calls.c[*Call._fields]).where(calls.c.run == run, wanted)
    return [Call(*row) for row in source.rows(query)]
