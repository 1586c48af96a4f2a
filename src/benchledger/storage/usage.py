"""Reads what was spent on calls, as a run reports it and as a budget counts it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import reduce
from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, func, select

from benchledger.domain.spending import Usage
from benchledger.storage.store import Reader
from benchledger.storage.tables import calls, events, responses, runs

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


def spent(source: Reader, work: str) -> Usage:
    """By a run or other work, given its id. A night's spending includes that of its runs."""
    total = Usage()
    for table, own in _payments(source, work):
        sums = (func.sum(column) for column in table.c["cost_usd", "input_tokens", "output_tokens"])
        [(usd, asked, said)] = source.rows(select(*sums).where(own))
        total = total.plus(Usage(usd or 0.0, (asked or 0) + (said or 0)))
    return total


def spent_by_item(source: Reader, run: str) -> dict[str, Usage]:
    totals: dict[str, Usage] = defaultdict(Usage)
    for table, own in _payments(source, run):
        columns = table.c["item", "cost_usd", "input_tokens", "output_tokens"]
        for item, usd, asked, said in source.rows(select(*columns).where(own)):
            totals[item] = totals[item].plus(Usage(usd or 0.0, (asked or 0) + (said or 0)))
    return totals


def spent_on(items: Iterable[str], by_item: Mapping[str, Usage]) -> Usage:
    """The total of these items in what `spent_by_item` gave."""
    return reduce(Usage.plus, (by_item[item] for item in items if item in by_item), Usage())


def largest_call(source: Reader, work: str) -> Usage:
    """The most dollars that one of its calls took, and the most tokens, in and out together."""
    largest = Usage()
    for table, own in _payments(source, work):
        sizes = table.c.cost_usd, table.c.input_tokens + table.c.output_tokens
        [(usd, tokens)] = source.rows(select(*map(func.max, sizes)).where(own))
        largest = largest.at_least(Usage(usd or 0.0, tokens or 0))
    return largest


def last_payment(source: Reader, work: str) -> datetime | None:
    """When the last of its own calls was recorded. The answers of its runs do not count."""
    [(last,)] = source.rows(select(func.max(calls.c.seq)).where(calls.c.run == work))
    rows = source.rows(select(events.c.time).filter_by(seq=last or 0))
    return datetime.fromisoformat(rows[0][0]) if rows else None


def _payments(source: Reader, work: str) -> list[tuple[Table, ColumnElement[bool]]]:
    """An episode's response only adds up its steps, each of which is among the calls."""
    ids = [work, *(run for (run,) in source.rows(select(runs.c.run).filter_by(night=work)))]
    stepped = select(calls.c.run).where(calls.c.run.in_(ids), calls.c.purpose == "step").distinct()
    plain = set(ids) - {run for (run,) in source.rows(stepped)}
    return [
        (responses, responses.c.run.in_(plain) & responses.c.origin.is_(None)),
        (calls, calls.c.run.in_(ids)),
    ]
