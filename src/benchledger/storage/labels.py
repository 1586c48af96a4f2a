"""Finds the runs whose answers people can label."""

from collections.abc import Collection

from sqlalchemy import select

from benchledger.storage.store import Reader, split_into_chunks
from benchledger.storage.tables import responses, runs


def has_answers(source: Reader, run: str) -> bool:
    """Whether a run holds any answer, and not only scores."""
    return bool(source.rows(select(responses.c.item).filter_by(run=run).limit(1)))


def locate_answers(source: Reader, benchmark: str, texts: Collection[str]) -> dict[str, set[str]]:
    """Map a benchmark's runs to the items answered with a text of these hashes, or a tool call."""
    of_benchmark = responses.c.run.in_(select(runs.c.run).filter_by(benchmark=benchmark))
    query = select(responses.c.run, responses.c.item).where(of_benchmark)
    found: dict[str, set[str]] = {}
    for chunk in split_into_chunks(texts):
        wanted = responses.c.answer.in_(chunk) | responses.c.tool_calls.is_not(None)
        for run, item in source.rows(query.where(wanted)):
            found.setdefault(run, set()).add(item)
    return found
