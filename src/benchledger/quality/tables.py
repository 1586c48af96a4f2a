"""Builds the tables of items and of results that expectations and other packages' checks read."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from json import dumps, loads
from typing import Any

import pandas as pd

from benchledger.domain.errors import format_count
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.thresholds import TableName
from benchledger.domain.values import JsonObject
from benchledger.quality.checks.runs import how_to_run
from benchledger.quality.context import NO_CONTENT, AuditContext
from benchledger.storage.results import read_results
from benchledger.storage.texts import read_texts

MOST_RESULTS = 200_000
MOST_CHARACTERS = 100_000_000
_ROWS_PER_READ = 2000

KEYS: dict[TableName, list[str]] = {"items": ["id"], "results": ["run", "model", "item", "repeat"]}
"""The columns that name a row. They hold no text that `redact` could be asked to remove."""
PREFIXES: dict[TableName, tuple[str, ...]] = {
    "items": ("metadata.", "variables.", "references."),
    "results": ("metrics.",),
}
"""These start the names of the columns that depend on the benchmark."""

_ITEM_TEXTS = ("input", "target", "targets", "context", "rubric", "difficulty", "reasoning")
_RESULT_NUMBERS = ("score", "latency_s", "input_tokens", "output_tokens", "cost_usd")
_RESULT_WORDS = ("unreadable", "failure_mode", "error_kind", "finish_reason", "served_model")
_RESULT_TEXTS = ("answer", "error")


class Tables:
    """Builds each table when it is first asked for. What is unknown or redacted is null."""

    def __init__(self, context: AuditContext) -> None:
        self.context = context

    def get(self, name: TableName) -> pd.DataFrame:
        return self._items if name == "items" else self._results

    def explain_empty(self, name: TableName) -> str | None:
        """Explain why a table has nothing to check, and how to supply it. None if it has some."""
        if name == "items":
            return None if self.context.items else NO_CONTENT
        if self.context.latest_runs:
            return None
        return f"No model has a complete run on this version. {how_to_run('one', self.context)}"

    def caveat(self, name: TableName) -> str:
        """A sentence on what a table leaves out, or nothing if it is whole."""
        if name == "items":
            absent = len(self.context.entries) - len(self.context.items)
            return f"The ledger lacks the text of {format_count(absent, 'item')}." if absent else ""
        kept = len(self._results)
        stored = sum(run.scored + run.errors for run in self.context.latest_runs)
        if kept >= stored:
            return ""
        return f"To bound memory, only the newest {kept:,} of {stored:,} results were checked."

    @cached_property
    def _items(self) -> pd.DataFrame:
        """One row for each item of the version."""
        items = self.context.items
        return pd.DataFrame([_item_row(each, items.get(each.id)) for each in self.context.entries])

    @cached_property
    def results_without_texts(self) -> pd.DataFrame:
        """One row for each result of each model version's latest complete run, newest run first.

        An answer and an error appear as the ledger has them, by their hashes.
        """
        rows = list(islice(self._result_rows(), MOST_RESULTS))
        fixed = [*KEYS["results"], "category", *_RESULT_TEXTS, *_RESULT_NUMBERS, *_RESULT_WORDS]
        table = pd.DataFrame(rows, columns=None if rows else fixed)
        return table.astype(dict.fromkeys(_RESULT_NUMBERS, float))

    @cached_property
    def _results(self) -> pd.DataFrame:
        table = self.results_without_texts
        texts: dict[str, list[str | None]] = {name: [] for name in _RESULT_TEXTS}
        size = 0
        for start in range(0, len(table), _ROWS_PER_READ):
            if size > MOST_CHARACTERS:
                break
            for name, column in texts.items():
                hashes = table[name].iloc[start : start + _ROWS_PER_READ]
                found = read_texts(self.context.source, hashes.dropna())
                column += map(found.get, hashes)
                size += sum(len(text or "") for text in column[start:])
        columns = {name: pd.Series(column, dtype="str") for name, column in texts.items()}
        return table.head(len(texts["answer"])).assign(**columns)

    def _result_rows(self) -> Iterator[dict[str, Any]]:
        categories = {entry.id: entry.category for entry in self.context.entries}
        fields = ("item", "repeat", *_RESULT_TEXTS, *_RESULT_NUMBERS, *_RESULT_WORDS)
        for run in reversed(self.context.latest_runs):
            for result in read_results(self.context.source, run.run):
                yield {
                    "run": run.run,
                    "model": run.model,
                    **{name: getattr(result, name) for name in fields},
                    "category": categories.get(result.item),
                    **{f"metrics.{name}": n for name, n in loads(result.metrics or "{}").items()},
                }


def as_evidence(rows: pd.DataFrame) -> tuple[JsonObject, ...]:
    """Convert rows of either table to an audit's evidence, with the item's id under `item`."""
    return tuple(loads(rows.rename(columns={"id": "item"}).to_json(orient="records")))


def item_ids(rows: pd.DataFrame) -> tuple[str, ...]:
    """The distinct items that some rows of either table are about."""
    return tuple(dict.fromkeys(rows["item" if "item" in rows else "id"]))


def _item_row(entry: ItemEntry, item: Item | None) -> dict[str, Any]:
    row = {"id": entry.id, "category": entry.category, "group": entry.group, "weight": entry.weight}
    if item is None:
        return row | dict.fromkeys(_ITEM_TEXTS)
    own = item.model_dump(include={"metadata", "references"})
    own["variables"] = item.variables | item.model_variables
    return row | {
        "input": item.question,
        "target": item.target[0] if item.target else None,
        "targets": item.target,
        "context": item.context,
        "rubric": dumps(item.rubric) if isinstance(item.rubric, dict) else item.rubric,
        "difficulty": item.difficulty,
        "reasoning": item.reasoning,
        **{f"{kind}.{name}": value for kind in own for name, value in own[kind].items()},
    }
