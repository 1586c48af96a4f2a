"""Spending beside answers: judges, agents, steps, failed attempts, and what a budget assumed."""

from typing import NamedTuple

from sqlalchemy import select

from benchledger.storage.store import Reader
from benchledger.storage.tables import calls

_FAILED = {"step": "failed", "judge": "failed_judge"}


class StoredCall(NamedTuple):
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    served_model: str | None
    purpose: str


def read_calls(source: Reader, run: str, purpose: str) -> list[StoredCall]:
    """The calls of judges or the steps of the model, with the failed attempts of either."""
    wanted = calls.c.purpose.in_([purpose, _FAILED.get(purpose, purpose)])
    query = select(*calls.c[*StoredCall._fields]).where(calls.c.run == run, wanted)
    return [StoredCall(*row) for row in source.rows(query)]
