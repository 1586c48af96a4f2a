"""Gives repeated rows ids of their own, and keeps them from counting as independent evidence."""

from collections import defaultdict
from itertools import count

from benchledger.domain.errors import format_count
from benchledger.domain.items import Item
from benchledger.formats.cells import quoted
from benchledger.formats.columns import Layout, UnsettledError

_MOST_NAMED = 5


def settle_repeats(layout: Layout, items: list[Item], written_ids: list[str]) -> list[Item]:
    """Returns the items with unique ids, which do not depend on the order of the rows.

    Exact copies share a hash, which makes them one cluster. Repeats that differ in their targets
    do not, so they are put in one group.
    """
    by_id: dict[str, list[int]] = defaultdict(list)
    by_request: dict[object, list[int]] = defaultdict(list)
    for row, item in enumerate(items):
        by_id[item.id].append(row)
        given = (item.tools or item.model_variables) and str((item.tools, item.model_variables))
        shown = (item.input, item.context, *item.variables.values(), given or None)
        by_request[shown].append(row)
    settled = list(items)
    for rows in [rows for rows in by_id.values() if len(rows) > 1]:
        if any(written_ids[row] for row in rows):
            _require_same(layout, items, rows)
        base = items[rows[0]].id[:190]
        free = (name for number in count(2) if (name := f"{base}-{number}") not in by_id)
        for row, name in zip(sorted(rows, key=lambda r: _order(items[r]))[1:], free, strict=False):
            settled[row] = items[row].model_copy(update={"id": name})
    repeats = [rows for rows in by_request.values() if len(rows) > 1]
    # Rows with ids of their own are told apart by their author, who can also group them.
    unnamed = [rows for rows in repeats if len({items[row].id for row in rows}) < len(rows)]
    settled = _grouped(settled, unnamed)
    _report(layout, settled, repeats)
    return settled


def _order(item: Item) -> tuple[object, ...]:
    return item.entry().hash, item.category or "", item.group or "", item.weight, item.stored()


def _require_same(layout: Layout, items: list[Item], rows: list[int]) -> None:
    """Refuses an id that is written for two questions. A repeated question may repeat its id."""
    first = items[rows[0]]
    request = first.request_hash()
    if other := next((row for row in rows if items[row].request_hash() != request), None):
        problem = f"both have the id {quoted(first.id)}. Give each item its own"
        raise UnsettledError(str(layout.table.error(problem, rows[0], other)), [{"id": ""}])


def _grouped(items: list[Item], repeats: list[list[int]]) -> list[Item]:
    """Puts each set of repeats in one cluster, joining the groups that its rows already have."""
    joined: dict[str, str] = {}

    def root(group: str) -> str:
        while group in joined:
            joined[group] = joined.get(joined[group], joined[group])
            group = joined[group]
        return group

    groups = [item.group for item in items]
    for rows in repeats:
        if len({items[row].entry().cluster for row in rows}) > 1:
            own = {root(group) for row in rows if (group := groups[row])}
            first, *others = sorted(own) or [f"repeats of {items[rows[0]].request_hash()[:12]}"]
            joined |= dict.fromkeys(others, first)
            for row in rows:
                groups[row] = first
    return [
        item.model_copy(update={"group": root(group)})
        if group and root(group) != item.group
        else item
        for item, group in zip(items, groups, strict=True)
    ]


def _last_words(item: Item) -> str:
    """Returns the question without the turns before it, which many items share."""
    return item.input if isinstance(item.input, str) else item.input[-1].content


def _report(layout: Layout, items: list[Item], repeats: list[list[int]]) -> None:
    if not repeats:
        return
    apart = sum(len({items[row].entry().cluster for row in rows}) > 1 for rows in repeats)
    if len(repeats) > apart:
        layout.notes.append(
            f"The dataset repeats {format_count(len(repeats) - apart, 'question')}. Every row is "
            "run, but repeats do not count as independent evidence."
        )
    lines = []
    for first, *others in repeats:
        accepted = set(items[first].target)
        if (other := next((r for r in others if set(items[r].target) != accepted), 0)) != 0:
            targets = " and ".join(quoted(" | ".join(items[r].target)) for r in (first, other))
            question = quoted(_last_words(items[first]))
            lines.append(f"{layout.table.place(first, other)}: {question} expects {targets}")
    if lines:
        more = [f"and {len(lines) - _MOST_NAMED:,} more"] * (len(lines) > _MOST_NAMED)
        grouping = " Those with ids of their own count as independent until they share a group."
        layout.warnings.append(
            f"The dataset repeats {format_count(len(lines), 'question')} with different targets. "
            "Correct the targets, or show the model the column that tells the rows apart."
            + grouping * bool(apart)
            + "".join(f"\n  {line}" for line in [*lines[:_MOST_NAMED], *more])
        )
