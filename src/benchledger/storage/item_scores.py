"""The scores of a few items over many runs."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import select

from benchledger.storage.chunks import select_in_chunks
from benchledger.storage.store import Reader
from benchledger.storage.tables import scores


def read_item_scores(
    source: Reader, runs: Collection[str], items: Collection[str]
) -> dict[tuple[str, str], list[float]]:
    """By run and item id."""
    found = defaultdict(list)
    query = select(*scores.c["run", "item", "value"]).where(scores.c.run.in_(runs))
    for run, item, value in select_in_chunks(source, query, scores.c.item, items):
        found[run, item].append(value)
    return dict(found)
