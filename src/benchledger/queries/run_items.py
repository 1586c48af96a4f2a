"""Lists, filters and searches the items of a run. Texts are read only where they are needed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import fsum
from typing import NamedTuple

from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Result, Run
from benchledger.queries.answers import REDACTED
from benchledger.storage.results import read_results
from benchledger.storage.store import Reader
from benchledger.storage.texts import read_texts
from benchledger.storage.versions import read_entries, read_items

_SEARCHED_AT_ONCE = 2000


class RunItem(NamedTuple):
    """One item of a run, with its results."""

    entry: ItemEntry
    results: Sequence[Result]
    """One for each repeat that was asked."""
    score: float | None
    """The mean of the scored repeats, or None if there is none."""
    is_pending: bool
    """Whether it still awaits its first score or error, or without a scorer its first answer."""

    @property
    def failure_modes(self) -> list[str]:
        return list(
            dict.fromkeys(filter(None, (result.effective_failure_mode for result in self.results)))
        )

    @property
    def worst(self) -> Result | None:
        """The repeat that most needs a look: an error, or else the lowest score."""
        return min(self.results, key=lambda r: (not r.error_kind, r.score or 0), default=None)


class ErrorGroup(NamedTuple):
    """The answers of a run that failed in the same words."""

    kind: str
    text: str | None
    items: Sequence[str]
    """The item's id for each of them."""


class Preview(NamedTuple):
    """The texts that stand for an item in a list."""

    question: str | None
    reference: str | None
    answer: str | None
    """The worst repeat's tool calls, or else its text."""
    extracted: str | None
    error: str | None


STATES: dict[str, Callable[[RunItem], bool]] = {
    "scored": lambda item: item.score is not None,
    "error": lambda item: any(result.error_kind for result in item.results),
    "pending": lambda item: item.is_pending,
    "cut_off": lambda item: any(result.truncated for result in item.results),
    "filtered": lambda item: any(result.filtered for result in item.results),
    "unreadable": lambda item: any(result.unreadable for result in item.results),
    "reused": lambda item: any(result.reused for result in item.results),
    "repeats_differ": lambda item: len({r.score for r in item.results} - {None}) > 1,
}
"""Filters on an item's state, by name. An item may match several."""
SCORES: dict[str, Callable[[RunItem], bool]] = {
    "under_full_marks": lambda item: item.score is not None and item.score < 1,
    "wrong": lambda item: item.score == 0,
    "partial": lambda item: item.score is not None and 0 < item.score < 1,
    "right": lambda item: item.score == 1,
}
"""Filters on an item's score, by name."""


def read_run_items(source: Reader, run: Run) -> list[RunItem]:
    """Read a run's items: those with errors first, then from the lowest score, then the pending."""
    by_item = defaultdict(list)
    for result in run.as_shown(read_results(source, run.run)):
        by_item[result.item].append(result)
    items = []
    for entry in read_entries(source, run.benchmark, run.benchmark_version):
        results = by_item[entry.id]
        scores = [result.score for result in results if result.score is not None]
        is_pending = not (scores or any(r.error_kind or run.is_unscored for r in results))
        score = fsum(scores) / len(scores) if scores else None
        items.append(RunItem(entry, results, score, is_pending))
    return sorted(
        items, key=lambda i: (not STATES["error"](i), i.is_pending, i.score is None, i.score or 0)
    )


def search_items(source: Reader, items: Sequence[RunItem], words: str) -> Iterator[RunItem]:
    """Yield the items that have every word in their id, question, context, reference or answers.

    Case is ignored. The search is not left to the database, since SQLite knows the case of ASCII
    letters only.
    """
    wanted = words.casefold().split()
    for start in range(0, len(items), _SEARCHED_AT_ONCE):
        some = items[start : start + _SEARCHED_AT_ONCE]
        contents = read_items(source, (item.entry for item in some))
        texts = read_texts(source, (digest for item in some for digest in _text_hashes(item)))
        for item in some:
            parts = [item.entry.id, *(texts.get(digest, "") for digest in _text_hashes(item))]
            if content := contents.get(item.entry.id):
                parts += [content.question, content.context or "", *content.target]
            whole = "\n".join(parts).casefold()
            if all(word in whole for word in wanted):
                yield item


def read_previews(source: Reader, items: Sequence[RunItem]) -> list[Preview]:
    contents = read_items(source, (item.entry for item in items))
    worst = (item.worst or Result(item.entry.id, 0) for item in items)
    digests = [(r.tool_calls or r.answer, r.extracted, r.error) for r in worst]
    texts = read_texts(source, (digest for own in digests for digest in own))
    previews = []
    for item, own in zip(items, digests, strict=True):
        content = contents.get(item.entry.id)
        question = content.question if content else item.entry.text and REDACTED
        reference = " | ".join(content.target) if content and content.target else None
        replies = (digest and texts.get(digest, REDACTED) for digest in own)
        previews.append(Preview(question, reference, *replies))
    return previews


def group_errors(source: Reader, items: Sequence[RunItem]) -> list[ErrorGroup]:
    """Group the errors of `items` by their kind and text, the commonest first."""
    failed = defaultdict(list)
    for item in items:
        for result in item.results:
            if result.error_kind:
                failed[result.error_kind, result.error].append(item.entry.id)
    texts = read_texts(source, (digest for _, digest in failed))
    groups = (
        ErrorGroup(kind, digest and texts.get(digest, REDACTED), ids)
        for (kind, digest), ids in failed.items()
    )
    return sorted(groups, key=lambda group: -len(group.items))


def _text_hashes(item: RunItem) -> Iterator[str | None]:
    """Yield the hashes of the texts in an item's results."""
    for r in item.results:
        yield from filter(None, (r.answer, r.reasoning, r.tool_calls, r.trace, r.details, r.error))
        yield from filter(None, (r.passages, r.data))
