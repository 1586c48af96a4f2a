"""Reads what was spent on calls, as a run reports it and as a budget counts it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import reduce
from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, func, select

from benchledger.domain.runs import RunHeader
from benchledger.domain.spending import Usage
from benchledger.storage.store import Reader
from benchledger.storage.tables import calls, events, responses, runs

_FAILED_PURPOSE = {"step": "failed", "judge": "failed_judge"}


class StoredCall(NamedTuple):
    """The recorded usage of one call that is not a response: a judge's, a step or a failure."""

    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    served_model: str | None
    purpose: str


def read_calls(source: Reader, run: str, purpose: str) -> list[StoredCall]:
    """Read a run's calls for one purpose, "judge" or "step", including billed failed attempts."""
    wanted = calls.c.purpose.in_([purpose, _FAILED_PURPOSE.get(purpose, purpose)])
    query = select(*calls.c[*StoredCall._fields]).where(calls.c.run == run, wanted)
    return [StoredCall(*row) for row in source.rows(query)]


def spent(source: Reader, work: str) -> Usage:
    """Sum the spending of a run or other work, given its id. A night's includes its runs'."""
    total = Usage()
    for table, condition in _spending_filters(source, work):
        sums = (func.sum(column) for column in table.c["cost_usd", "input_tokens", "output_tokens"])
        [(usd, tokens_in, tokens_out)] = source.rows(select(*sums).where(condition))
        total = total.plus(Usage(usd or 0.0, (tokens_in or 0) + (tokens_out or 0)))
    return total


def count_calls(source: Reader, work: str) -> int:
    """Count the calls whose spending `spent` sums."""
    queries = (
        select(func.count()).select_from(table).where(condition)
        for table, condition in _spending_filters(source, work)
    )
    return sum(count for query in queries for (count,) in source.rows(query))


def spent_by_item(source: Reader, run: str) -> dict[str, Usage]:
    """Sum a run's spending for each item id."""
    totals: dict[str, Usage] = defaultdict(Usage)
    for table, condition in _spending_filters(source, run):
        columns = table.c["item", "cost_usd", "input_tokens", "output_tokens"]
        for item, usd, tokens_in, tokens_out in source.rows(select(*columns).where(condition)):
            totals[item] = totals[item].plus(
                Usage(usd or 0.0, (tokens_in or 0) + (tokens_out or 0))
            )
    return totals


def spent_on(items: Iterable[str], by_item: Mapping[str, Usage]) -> Usage:
    """Sum the spending on `items`, given the result of `spent_by_item`."""
    return reduce(Usage.plus, (by_item[item] for item in items if item in by_item), Usage())


def largest_call(source: Reader, work: str) -> Usage:
    """Return the highest cost of any one call of `work`, and the highest total of tokens in one."""
    largest = Usage()
    for table, condition in _spending_filters(source, work):
        sizes = table.c.cost_usd, table.c.input_tokens + table.c.output_tokens
        [(usd, tokens)] = source.rows(select(*map(func.max, sizes)).where(condition))
        largest = largest.at_least(Usage(usd or 0.0, tokens or 0))
    return largest


def last_call_time(source: Reader, work: str) -> datetime | None:
    """Return when the last call of `work` itself was recorded. Its runs' answers do not count."""
    [(last,)] = source.rows(select(func.max(calls.c.seq)).where(calls.c.run == work))
    rows = source.rows(select(events.c.time).filter_by(seq=last or 0))
    return datetime.fromisoformat(rows[0][0]) if rows else None


def _spending_filters(source: Reader, work: str) -> list[tuple[Table, ColumnElement[bool]]]:
    """Return the tables that record the spending of `work`, each with a filter for its rows.

    The responses of a run of episodes are left out: they only add up steps that are in `calls`.
    So are those of an imported run, which were paid for elsewhere.
    """
    ids = [work, *(run for (run,) in source.rows(select(runs.c.run).filter_by(night=work)))]
    episode_runs = (
        select(calls.c.run).where(calls.c.run.in_(ids), calls.c.purpose == "step").distinct()
    )
    other_runs = set(ids) - {run for (run,) in source.rows(episode_runs)}
    headers = source.rows(select(runs.c.header).filter_by(run=work))
    if any(RunHeader.model_validate_json(header).imported for (header,) in headers):
        other_runs.discard(work)
    return [
        (responses, responses.c.run.in_(other_runs) & responses.c.origin.is_(None)),
        (calls, calls.c.run.in_(ids)),
    ]
