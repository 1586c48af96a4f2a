"""Lists, filters and searches the items of a run. Texts are read only where they are needed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress
from json import loads
from math import fsum
from operator import attrgetter
from typing import NamedTuple

from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Result, Run
from benchledger.queries.answers import REDACTED, describe_scorer_errors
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
    states: Sequence[str]
    """Those of `STATES` that apply. It is pending until its first score or error, or without a
    scorer its first answer."""
    scorer_errors: Mapping[int, str]
    """What secondary scorers failed with, by the repeat."""

    @property
    def grades(self) -> Sequence[str]:
        """Those of `GRADES` that apply to its score."""
        if self.score is None:
            return ()
        if self.score == 1:
            return ("right",)
        return "under_full_marks", "partial" if self.score else "wrong"

    @property
    def failure_modes(self) -> list[str]:
        return list(
            dict.fromkeys(filter(None, (result.effective_failure_mode for result in self.results)))
        )

    @property
    def worst(self) -> Result | None:
        """The repeat that most needs a look: an error, or else the lowest score."""
        return min(
            self.results,
            key=lambda r: (not r.error_kind, r.repeat not in self.scorer_errors, r.score or 0),
            default=None,
        )

    @property
    def has_failed(self) -> bool:
        """Whether an error has left one of its repeats without a score."""
        return any(result.error_kind for result in self.results)


class Preview(NamedTuple):
    """The texts that stand for an item in a list."""

    question: str | None
    reference: str | None
    answer: str | None
    """The worst repeat's tool calls, or else its text."""
    extracted: str | None
    error: str | None


_FLAGS = {
    "error": "error_kind",
    "cut_off": "truncated",
    "filtered": "filtered",
    "unreadable": "unreadable",
    "reused": "reused",
}
"""The states that one repeat gives its item, each with the result's field that tells."""
_flags_of = attrgetter(*_FLAGS.values())
STATES = ("scored", "pending", "repeats_differ", *_FLAGS)
GRADES = ("under_full_marks", "wrong", "partial", "right")


def read_run_items(source: Reader, run: Run) -> list[RunItem]:
    """Read a run's items: those with errors first, then from the lowest score, then the pending."""
    by_item = defaultdict(list)
    for result in run.as_shown(read_results(source, run.run)):
        by_item[result.item].append(result)
    failed = _read_scorer_errors(source, chain(*by_item.values()) if run.metric_errors else ())
    items = []
    for entry in read_entries(source, run.benchmark, run.benchmark_version):
        results = by_item[entry.id]
        scores = [result.score for result in results if result.score is not None]
        errors = {r.repeat: failed[r.details] for r in results if r.details in failed}
        states = {name for result in results for name in compress(_FLAGS, _flags_of(result))}
        if errors:
            states.add("error")
        if scores:
            states.add("scored")
        elif not ("error" in states or (results and run.is_unscored)):
            states.add("pending")
        if len(set(scores)) > 1:
            states.add("repeats_differ")
        score = fsum(scores) / len(scores) if scores else None
        items.append(RunItem(entry, results, score, tuple(states), errors))
    return sorted(items, key=_place)


def _place(item: RunItem) -> tuple[bool, bool, bool, float]:
    return "error" not in item.states, "pending" in item.states, item.score is None, item.score or 0


def _read_scorer_errors(source: Reader, results: Iterable[Result]) -> dict[str | None, str]:
    """Map the hash of each result's details to its secondary scorers' errors, if it has any."""
    details = read_texts(source, (result.details for result in results))
    errors = {digest: describe_scorer_errors(loads(text)) for digest, text in details.items()}
    return {digest: text for digest, text in errors.items() if text}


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
    worst = [item.worst or Result(item.entry.id, 0) for item in items]
    digests = [(r.tool_calls or r.answer, r.extracted, r.error) for r in worst]
    texts = read_texts(source, (digest for own in digests for digest in own))
    previews = []
    for item, result, own in zip(items, worst, digests, strict=True):
        content = contents.get(item.entry.id)
        question = content.question if content else item.entry.text and REDACTED
        reference = " | ".join(content.target) if content and content.target else None
        answer, extracted, error = (digest and texts.get(digest, REDACTED) for digest in own)
        error = error or item.scorer_errors.get(result.repeat)
        previews.append(Preview(question, reference, answer, extracted, error))
    return previews


def count_errors(source: Reader, items: Sequence[RunItem]) -> list[tuple[str, int]]:
    """Count the answers that failed in the same words, the commonest first."""
    failed = [result for item in items for result in item.results if result.error_kind]
    texts = read_texts(source, (result.error for result in failed))
    errors = Counter(texts.get(r.error, REDACTED) if r.error else str(r.error_kind) for r in failed)
    errors.update(text for item in items for text in item.scorer_errors.values())
    return errors.most_common()


def _text_hashes(item: RunItem) -> Iterator[str | None]:
    """Yield the hashes of the texts in an item's results."""
    for r in item.results:
        yield from filter(None, (r.answer, r.reasoning, r.tool_calls, r.trace, r.details, r.error))
        yield from filter(None, (r.passages, r.data))
