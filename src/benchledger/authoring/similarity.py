"""Finds near-duplicates among candidates, and candidates that overlap public datasets.

Both compare what is an item's own. A policy or a passage that items share makes no repeat.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, permutations
from pathlib import Path
from typing import Literal, NamedTuple

from benchledger.domain.items import Item
from benchledger.formats.datasets import read_dataset
from benchledger.quality.checks.items import duplicate_pairs, tokens
from benchledger.quality.differences import (
    PASSAGE_WORDS,
    ComparedItems,
    Difference,
    numbers_of,
    word_pairs,
    words_of,
)
from benchledger.quality.sentences import Phrase, Sentence, phrases, split_items

_NEAR = 0.75
"""Two items are near-duplicates if they have this share of their own words in common."""
_SAME_SENTENCE, _SAME_SENTENCE_IN_PASSAGE = 0.5, 0.6
"""A sentence is new if the other item has a smaller share of its words."""
_DOUBT = 4
"""This many words are added to those that differ, since one word can change a short question."""
_FEW_WORDS = 4
"""The length of a greeting, a short answer, or a sentence too short to tell a name by."""
_FEWEST_WORDS_AROUND_NAMES = 12
"""In a shorter item a name is what is asked about, as in "What is the capital of Peru?"."""
_MOST_NAMES = 0.2
"""With a larger share of capitalised words, as in German, a capital does not mark a name."""
_ANY_NAME = "A"

_OVERLAP_SHARE = 0.5
"""An item overlaps a public item if this share of its own words is in runs of that item."""
_RUN = 8
"""The length of a run, in words."""
_READ_AT_ONCE = 1000


class Duplicate(NamedTuple):
    item: str
    original: str
    kind: Literal["copy", "other numbers", "reworded"]

    @property
    def reason(self) -> str:
        how = {"copy": "", "other numbers": " with other numbers", "reworded": " in similar words"}
        return f"It repeats {self.original}{how[self.kind]}."


class PublicOverlap(NamedTuple):
    item: str
    dataset: str
    public_item: str
    share: float

    @property
    def reason(self) -> str:
        return (
            f"{self.share:.0%} of its own words are in item {self.public_item} of {self.dataset}."
        )


def near_duplicates(items: Sequence[Item]) -> list[Duplicate]:
    """Returns each item that repeats an earlier one, so put the items to keep first.

    Items of one `group` come from one template, and count as duplicates only if they are copies.
    """
    place = {item.id: index for index, item in enumerate(items)}
    compared = ComparedItems(items)
    words = list(map(words_of, compared.sentences))
    found = {
        second.id: Duplicate(second.id, first.id, "copy")
        for first, second in duplicate_pairs(items)
        if not _is_same_group(first, second) or words[place[first.id]] == words[place[second.id]]
    }
    first_with: dict[Phrase, Item] = {}
    for item, own in zip(items, words, strict=True):
        first = first_with.setdefault(own, item)
        if first is not item and not _is_same_group(first, item):
            found.setdefault(item.id, Duplicate(item.id, first.id, "other numbers"))
    for earlier, later in compared.likely_pairs(range(len(items))):
        original, item = items[earlier], items[later]
        if item.id not in found and _is_reworded(compared, earlier, later):
            found[item.id] = Duplicate(item.id, original.id, "reworded")
    return sorted(found.values(), key=lambda each: place[each.item])


def _is_same_group(first: Item, second: Item) -> bool:
    return first.group is not None and first.group == second.group


def _is_reworded(compared: ComparedItems, first: int, second: int) -> bool:
    """Whether the sentences in which two items differ say the same in nearly the same words."""
    difference = compared.difference(first, second)
    if _has_few_words_in_common(difference):
        return False
    one, other = compared.sentences[first], compared.sentences[second]
    names = _names(one, other), _names(other, one)
    answers = (
        _short_answer(compared.items[n], own) for n, own in zip((first, second), names, strict=True)
    )
    # If the same numbers lead to another answer, a changed word or name must matter.
    is_contrast = len(set(answers) - {None}) == 2 and numbers_of(one) == numbers_of(other)
    if difference.is_addition:
        return not is_contrast and len(words_of(difference.one + difference.other)) <= _FEW_WORDS
    masked = frozenset() if is_contrast or not all(names) else names[0] | names[1]
    matches = _count_matches(difference.one, difference.other, masked) | _count_matches(
        difference.other, difference.one, masked
    )
    own = matches.keys() & {*compared.own[first], *compared.own[second]}
    # A reworded passage would outweigh any message beside it, so each sentence must agree more.
    least = _SAME_SENTENCE_IN_PASSAGE if len(words_of(own)) >= 2 * PASSAGE_WORDS else _SAME_SENTENCE
    if any(n < least * len(s.words) for s, n in matches.items() if len(s.words) >= _FEW_WORDS):
        return False
    same = 0 if is_contrast else 2 * len(words_of(difference.same))
    matched, total = same + sum(map(matches.__getitem__, own)), same + len(words_of(own))
    return matched == total or matched >= _NEAR * (total + _DOUBT)


def _has_few_words_in_common(difference: Difference) -> bool:
    """Whether a sentence is new even by its single words, which settles most pairs cheaply."""
    for text, other in permutations((difference.one, difference.other)):
        known = set(words_of(other))
        for each in (each for each in text if len(each.words) > _FEW_WORDS):
            found = sum(word in known or word in each.capitalised for word in each.words)
            if found < _SAME_SENTENCE * len(each.words):
                return True
    return False


def _names(text: Sequence[Sentence], other: Sequence[Sentence]) -> frozenset[str]:
    """Returns the names in a text that could be any others: those that the other text lacks."""
    inner = [word for each in text for word in each.capitalised if word != each.words[0]]
    length = len(words_of(text))
    if length < _FEWEST_WORDS_AROUND_NAMES or len(inner) > _MOST_NAMES * length:
        return frozenset()
    told = (each for each in text if len(each.words) > _FEW_WORDS and "?" not in each.text)
    return frozenset(chain(inner, *(each.capitalised for each in told))) - set(words_of(other))


def _short_answer(item: Item, names: frozenset[str]) -> Phrase | None:
    """Returns the words of an item's answer, unless it is a name or could be worded otherwise."""
    words = tuple(tokens(item.target[0])) if item.target else ()
    return words if 0 < len(words) <= _FEW_WORDS and names.isdisjoint(words) else None


def _count_matches(
    text: Iterable[Sentence], other: Iterable[Sentence], names: frozenset[str] = frozenset()
) -> dict[Sentence, int]:
    """Counts each sentence's words that stand in the other text beside the same neighbour."""

    def pairs(sentence: Sentence) -> list[tuple[str, str]]:
        return word_pairs(tuple([_ANY_NAME if word in names else word for word in sentence.words]))

    known = set(chain.from_iterable(map(pairs, other)))
    found = {each: list(map(known.__contains__, pairs(each))) for each in text}
    return {each: sum(map(max, is_known, is_known[1:])) for each, is_known in found.items()}


class PublicSets:
    """The items of public datasets, read once and then checked against any number of items."""

    def __init__(self, datasets: Mapping[str, Iterable[Item]]) -> None:
        self._items = [(name, item) for name, items in datasets.items() for item in items]
        # Joined, the words of a large set take a tenth of the memory.
        self._sentences = [
            tuple(" ".join(each.words) for each in chain(*fields))
            for start in range(0, len(self._items), _READ_AT_ONCE)
            for fields in split_items(
                item for _, item in self._items[start : start + _READ_AT_ONCE]
            )
        ]

    @classmethod
    def read(cls, paths: Iterable[Path]) -> "PublicSets":
        return cls({str(path): read_dataset(path) for path in paths})

    def overlaps(self, items: Sequence[Item]) -> list[PublicOverlap]:
        """Returns, for each item that overlaps a public one, the public item it overlaps most.

        Numbers are ignored. Pass many items at once: one pass over the public sets serves them all,
        and they show which text is shared context.
        """
        if not (near := self._sharing_a_run(items)):
            return []
        compared = ComparedItems([*items, *(item for _, item in near)])
        words = list(map(words_of, compared.own))
        best: dict[int, PublicOverlap] = {}
        for index, public, covered in _covered_words(words, len(items)):
            share = covered / len(words[index])
            # A whole public question counts, however much was written around it.
            contains_whole = covered >= max(2 * _RUN, 0.9 * len(words[public]))
            most = best[index].share if index in best else 0
            if share <= most or not (share >= _OVERLAP_SHARE or contains_whole):
                continue
            if covered < PASSAGE_WORDS or not _ask_different_things(compared, index, public):
                dataset, item = near[public - len(items)]
                best[index] = PublicOverlap(items[index].id, dataset, item.id, share)
        return [best[index] for index in sorted(best)]

    def _sharing_a_run(self, items: Sequence[Item]) -> list[tuple[str, Item]]:
        """Returns the public items that share a run of words, or a shorter sentence, with any."""
        if not self._items:
            return []
        sentences = {each.words for fields in split_items(items) for each in chain(*fields)}
        runs = {run for words in sentences for run in phrases(words, _RUN)}
        is_shared = cache(lambda text: not runs.isdisjoint(phrases(text.split(), _RUN)))
        pairs = zip(self._items, self._sentences, strict=True)
        return [named for named, texts in pairs if any(map(is_shared, texts))]


def _covered_words(words: Sequence[Phrase], count: int) -> Iterator[tuple[int, int, int]]:
    """Yields one of the first `count` texts, a later one, and how many words its runs cover."""
    places: dict[Phrase, list[tuple[int, int]]] = defaultdict(list)
    for index, own in enumerate(words[:count]):
        for start, run in enumerate(phrases(own, _RUN)):
            if sum(map(str.isalpha, run)) * 2 >= len(run):  # Any two tables are alike.
                places[run].append((index, start))
    seen: set[tuple[frozenset[Phrase], int]] = set()
    for public in range(count, len(words)):
        shared = frozenset(filter(places.__contains__, phrases(words[public], _RUN)))
        if (shared, len(words[public])) in seen:
            continue
        seen.add((shared, len(words[public])))
        covered: dict[int, set[int]] = defaultdict(set)
        for run in shared:
            for index, start in places[run]:
                covered[index].update(range(start, start + len(run)))
        yield from ((index, public, len(positions)) for index, positions in covered.items())


def _ask_different_things(compared: ComparedItems, first: int, second: int) -> bool:
    """Whether each of two items has a sentence that the other has not even in other words."""
    one, other, _ = compared.difference(first, second)
    return all(
        any(n < _SAME_SENTENCE * len(s.words) for s, n in _count_matches(*sides).items())
        for sides in ((one, other), (other, one))
    )
