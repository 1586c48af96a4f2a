"""Lays out every result of some runs as one table, which is read a batch of rows at a time."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from json import loads
from typing import Any, Literal

from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Result, Run
from benchledger.domain.values import make_storable
from benchledger.queries.answers import REDACTED, Answer, with_texts
from benchledger.storage.results import read_metric_names, read_results
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries

_ColumnKind = Literal["text", "number", "integer", "boolean", "json"]
_ROWS_PER_BATCH = 1000
_METRIC_PREFIX = "metrics."
_BEFORE_METRICS: dict[str, _ColumnKind] = {
    "run": "text",
    "benchmark": "text",
    "model": "text",
    "item": "text",
    "repeat": "integer",
    "category": "text",
    "input": "text",
    "target": "text",
    "answer": "text",
    "score": "number",
    "error": "text",
}
_AFTER_METRICS: dict[str, _ColumnKind] = {
    "status": "text",
    "error_kind": "text",
    "other_targets": "json",
    "weight": "number",
    "extracted": "text",
    "failure_mode": "text",
    "unreadable": "boolean",
    "truncated": "boolean",
    "filtered": "boolean",
    "finish_reason": "text",
    "cost_usd": "number",
    "latency_s": "number",
    "first_token_s": "number",
    "input_tokens": "integer",
    "output_tokens": "integer",
    "served_model": "text",
    "reused": "boolean",
    "origin": "text",
    "reasoning": "text",
    "tool_calls": "json",
    "trace": "json",
    "passages": "json",
    "data": "json",
    "details": "json",
}
_FIXED = _BEFORE_METRICS | _AFTER_METRICS
_ANSWER_FIELDS = _FIXED.keys() & Answer.model_fields.keys()


class ResultRows:
    """A row for each repeat of each item of the runs, in the order of their datasets.

    A result that is still to come has a row too, so that a gap shows. What is unknown is None.
    `source` should be a snapshot, since the columns are found before the rows are read.
    `only` limits a run, by its id, to the items with these ids.
    """

    def __init__(
        self,
        source: Reader,
        runs: Sequence[Run],
        only: Mapping[str, Collection[str] | None] | None = None,
    ) -> None:
        self._source, self.runs = source, runs
        self._only = {run: set(ids) for run, ids in (only or {}).items() if ids is not None}
        # One item's history has many runs of each version.
        self._all_entries = lru_cache(maxsize=2)(partial(read_entries, source))
        names = {
            name
            for run in runs
            for name in (*read_metric_names(source, run.run), *run.metric_errors)
        }
        self._metrics = {name: _column_of(name) for name in sorted(names)}
        metrics: dict[str, _ColumnKind] = dict.fromkeys(self._metrics.values(), "number")
        self.columns = _BEFORE_METRICS | metrics | _AFTER_METRICS
        """The kind of each column's values, by its name."""

    def batches(self) -> Iterator[list[dict[str, Any]]]:
        """Yield the rows, each with all of `columns` in their order."""
        for run in self.runs:
            for entries in self._entries(run, max(_ROWS_PER_BATCH // run.repeats, 1)):
                yield self._read_batch(run, {entry.id: entry for entry in entries})

    def _entries(self, run: Run, size: int) -> Iterator[list[ItemEntry]]:
        version, only = (run.benchmark, run.benchmark_version), self._only.get(run.run)
        if only is not None:
            wanted = [entry for entry in self._all_entries(*version) if entry.id in only]
            yield from (wanted[start : start + size] for start in range(0, len(wanted), size))
            return
        positions = range(size)
        while entries := read_entries(self._source, *version, positions):
            yield entries
            positions = range(positions.stop, positions.stop + size)

    def _read_batch(self, run: Run, entries: dict[str, ItemEntry]) -> list[dict[str, Any]]:
        slots = ((item, repeat) for item in entries for repeat in range(run.repeats))
        results = {slot: Result(*slot) for slot in slots}
        stored = run.as_shown(read_results(self._source, run.run, entries.keys()))
        results |= {each[:2]: each for each in stored}
        return [
            self._make_row(run, entries[each.item], results[each.item, each.repeat], each)
            for each in with_texts(self._source, entries.values(), results.values())
        ]

    def _make_row(
        self, run: Run, entry: ItemEntry, result: Result, answer: Answer
    ) -> dict[str, Any]:
        row: dict[str, Any] = dict.fromkeys(self.columns)
        row |= answer.model_dump(mode="json", include=_ANSWER_FIELDS)
        row |= {self._metrics[name]: value for name, value in answer.metrics.items()}
        target, *others = row["target"] or [REDACTED if answer.input == REDACTED else None]
        row |= {
            "run": run.run,
            "benchmark": run.benchmark,
            "model": run.model,
            "target": target,
            "other_targets": others or None,
            "weight": entry.weight,
            "status": "pending" if answer.score is None else "scored",
            "trace": row["trace"] or (REDACTED if result.trace and result.steps else None),
            "details": row["details"] or None,
        }
        if run.is_unscored and result.answer:
            row["status"] = "answered"
        if answer.error_kind:
            row |= {"status": "error", "error": answer.error or "The source has no score for it."}
        if answer.tool_calls not in (None, REDACTED):
            row["tool_calls"] = make_storable(loads(row["tool_calls"]))
        return row


def _column_of(metric: str) -> str:
    """Prefix a metric's name where it could be that of another column, or of another metric's."""
    is_taken = metric in _FIXED or metric.startswith(_METRIC_PREFIX)
    return _METRIC_PREFIX + metric if is_taken else metric
