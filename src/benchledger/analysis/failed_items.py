"""Samples the failed items that the analyst is shown, with their references and answers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from json import dumps
from typing import NamedTuple

import numpy as np

from benchledger.analysis.report import format_names, quote_name
from benchledger.analysis.tables import FAILING, AnalysisTable
from benchledger.domain.errors import excerpt
from benchledger.domain.events import PredictionRecorded
from benchledger.domain.hashing import text_hash
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.runs import Result
from benchledger.quality.excerpts import excerpts
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.results import read_responses, read_results
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import read_items

MOST_ITEMS = 10
_MOST_ANSWERS = 2
_QUESTION_LENGTH, _REFERENCE_LENGTH, _ANSWER_LENGTH = 450, 150, 240
_COMPARED = 200
"""How many other items a sampled one is compared with, to find the text that they share."""


@dataclass(frozen=True)
class SampledFailure:
    """An item that at least one model failed, as the analyst is shown it."""

    id: str
    heading: str
    texts: tuple[tuple[str, str], ...]
    """Its question, its reference and some wrong answers, each on one line and with a label."""

    def __str__(self) -> str:
        return "\n".join([self.heading, *(f"{label}: {text}" for label, text in self.texts)])


class _Failure(NamedTuple):
    table: AnalysisTable
    entry: ItemEntry
    failing: tuple[str, ...]
    is_by_all: bool
    cause: str | None


def sample_failed_items(source: Reader, tables: Sequence[AnalysisTable]) -> list[SampledFailure]:
    """Returns up to `MOST_ITEMS` failed items, which are the same each time for the same runs.

    Redacted items and answers are left out, and so is all that a held-out model answered.
    """
    chosen = _spread([each for table in tables for each in _failures(source, table)])
    answered: Counter[str] = Counter()
    sample = []
    for table in tables:
        if own := [each for each in chosen if each.table is table]:
            others = table.entries[:: max(1, len(table.entries) // _COMPARED)]
            items = read_items(source, [*others, *(each.entry for each in own)])
            questions = excerpts(items.values(), _QUESTION_LENGTH)
            for failure in (each for each in own if each.entry.id in items):
                item = items[failure.entry.id]
                texts = (
                    ("Question", questions[item.id]),
                    ("Reference", excerpt(_reference(item), _REFERENCE_LENGTH)),
                    *_answers(source, failure, answered),
                )
                heading = _heading(failure, with_benchmark=len(tables) > 1)
                sample.append(SampledFailure(item.id, heading, tuple(t for t in texts if t[1])))
    return sample


def _failures(source: Reader, table: AnalysisTable) -> Iterator[_Failure]:
    """Yields each item with a stored text that a model fails, other than a held-out one."""
    rows = [row for row, model in enumerate(table.models) if not _is_held_out(source, table, model)]
    models, scores = np.array(table.models)[rows], table.scores[rows]
    causes = {answer: cause for cause, answers in table.causes.items() for answer in answers}
    for column in np.flatnonzero((scores < FAILING).any(axis=0)):
        if (entry := table.entries[column]).id in table.questions:
            failing = tuple(models[scores[:, column] < FAILING].tolist())
            is_by_all = len(failing) == len(table.models)
            yield _Failure(table, entry, failing, is_by_all, causes.get((failing[0], entry.id)))


def _is_held_out(source: Reader, table: AnalysisTable, model: str) -> bool:
    """Whether the model is recorded as having played no part in making this benchmark version.

    That would stop being true if the next items were written from its answers.
    """
    run = table.runs[model][0]
    events = (each.event for each in read_indexed_events(source, PredictionRecorded, run.benchmark))
    return any(
        event.prediction.held_out
        and (event.version, event.prediction.model) == (run.benchmark_version, run.model)
        for event in events
    )


def _spread(failures: list[_Failure]) -> list[_Failure]:
    """Picks failures in turn, each as unlike those before it as any.

    They differ in benchmark, group, category, cause and failing models, in that order of
    importance. Among equals, the categories with the most failures come first.
    """
    traits = [
        (name := each.table.benchmark, (name, each.entry.cluster), (name, each.entry.category))
        for each in failures
    ]
    sizes = Counter(category for _, _, category in traits)
    left = {
        (*own, each.cause, each.failing, text_hash(each.entry.id)): each
        for own, each in zip(traits, failures, strict=True)
    }
    taken: Counter[tuple[int, object]] = Counter()
    chosen: list[_Failure] = []
    while left and len(chosen) < MOST_ITEMS:
        best = min(
            left, key=lambda key: ([taken[t] for t in enumerate(key)], -sizes[key[2]], key[-1])
        )
        taken.update(enumerate(best))
        chosen.append(left.pop(best))
    return chosen


def _heading(failure: _Failure, *, with_benchmark: bool) -> str:
    entry = failure.entry
    where = f" of {quote_name(failure.table.benchmark)}" * with_benchmark
    where += f" in {quote_name(entry.category)}" if entry.category else ""
    failing = "all" if failure.is_by_all else format_names(failure.failing)
    return f"Item {quote_name(entry.id)}{where}, failed by {failing}"


def _reference(item: Item) -> str:
    other = item.rubric or item.references or ""
    return " | ".join(item.target) or (other if isinstance(other, str) else _as_json(other))


def _answers(source: Reader, failure: _Failure, answered: Counter[str]) -> list[tuple[str, str]]:
    """Returns the worst answers of the failing models that `answered` counts least so far."""
    answers = []
    for model in sorted(failure.failing, key=answered.__getitem__)[:_MOST_ANSWERS]:
        runs = failure.table.runs[model]
        results = (r for run in runs for r in read_results(source, run.run, [failure.entry.id]))
        wrong = [r for r in results if r.score is not None and r.score < FAILING and r.answer]
        if wrong and (text := _answer(source, worst := min(wrong, key=lambda r: r.score or 0))):
            mode = worst.effective_failure_mode
            answers.append((quote_name(model) + f" ({mode})" * (mode != "wrong_answer"), text))
            answered[model] += 1
    return answers


def _answer(source: Reader, result: Result) -> str | None:
    """Returns an answer's start and end, and what the scorer read in it. None if it is redacted."""
    [response] = read_responses(source, [result])
    if response is None:
        return None
    calls = (f"{call.name}({call.arguments})" for call in response.tool_calls)
    text = " ".join(" ".join([response.text, *calls]).split()) or "(empty)"
    if len(text) > _ANSWER_LENGTH:  # The end has more room, since a final answer stands there.
        start = _ANSWER_LENGTH // 3
        text = f"{text[:start]} {excerpt(text, _ANSWER_LENGTH - start, end=True)}"
    read = " ".join(read_texts(source, [result.extracted]).get(result.extracted, "").split())
    # A long reading is the answer itself, or most of it.
    return text + f" [read as: {read}]" * (read == excerpt(read) and not text.endswith(read))


def _as_json(value: object) -> str:
    return dumps(value, ensure_ascii=False)
