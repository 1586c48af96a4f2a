"""One item, across the versions and the runs of its benchmark."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from sqlalchemy import and_, func, or_, select

from benchledger.domain.items import ItemEntry
from benchledger.storage.chunks import select_in_chunks
from benchledger.storage.store import Reader
from benchledger.storage.tables import items, responses, scores, texts


class ItemAnswer(NamedTuple):
    run: str
    item: str
    score: float
    answer: str | None
    """What was extracted, or else the tool calls or the answer. None if imported or redacted."""


def read_matching_items(source: Reader, benchmark: str, entry: ItemEntry) -> list[Any]:
    """The version, id, hash and request of each item that shares any of the last three."""
    keys = {"id": entry.id, "hash": entry.hash, "request": entry.request}
    query = select(*items.c["version", *keys]).filter_by(benchmark=benchmark)
    related = or_(*(items.c[key] == value for key, value in keys.items() if value))
    return list(source.rows(query.where(related)))


def read_item_answers(
    source: Reader, runs: Collection[str], ids: Collection[str], longest: int
) -> Iterator[ItemAnswer]:
    """Each scored repeat, with the first `longest` characters of its answer."""
    same = and_(*(responses.c[key] == scores.c[key] for key in ("run", "item", "repeat")))
    given = func.coalesce(scores.c.extracted, responses.c.tool_calls, responses.c.answer)
    query = (
        select(*scores.c["run", "item", "value"], func.substr(texts.c.content, 1, longest))
        .select_from(scores.outerjoin(responses, same).outerjoin(texts, texts.c.hash == given))
        .where(scores.c.item.in_(ids))
        .order_by(*scores.c["run", "item", "repeat"])
    )
    return map(ItemAnswer._make, select_in_chunks(source, query, scores.c.run, runs))
