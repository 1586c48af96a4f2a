"""Finds the pairs of items that may repeat each other, and what differs between two items."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import chain, pairwise
from typing import NamedTuple

from benchledger.domain.items import Item
from benchledger.quality.sentences import Fields, Holders, Phrase, Sentence, phrases, split_items

PASSAGE_WORDS = 80
"""From this length, a text that two items share is taken for a passage that both ask about."""
_MESSAGE_WORDS = 25
"""Beside a passage, a longer run of shared words may be the passage's last paragraph."""
_PHRASES_INDEXED, _HOLDERS_VISITED, _MOST_COMPARED = 40, 100, 3
"""These bound the work for each item, so that a search grows with the items and no faster."""


class Difference(NamedTuple):
    one: list[Sentence]
    """The sentences of the first item that the second lacks. Numbers are ignored."""
    other: list[Sentence]
    same: list[Sentence]
    """What both have in the paragraphs that differ. It speaks for a repeat, unlike a passage."""

    @property
    def is_addition(self) -> bool:
        """Whether one item has every sentence of the other."""
        return not (self.one and self.other)


class ComparedItems:
    """Items that are compared with each other by what is their own, and known by their places."""

    def __init__(self, items: Sequence[Item]) -> None:
        self.items, self._fields = items, split_items(items)
        self.sentences = [[each for each in chain(*of) if each.words] for of in self._fields]
        # A template counts once, or its instances would make its text look like shared context.
        templates: dict[str | int, list[Sentence]] = defaultdict(list)
        for place, item in enumerate(items):
            templates[item.group or place] += self.sentences[place]
        self._holders = Holders(templates.values())
        self.own = list(map(self._holders.own, self.sentences))
        """Each item's sentences, without those that many items share."""

    def difference(self, first: int, second: int) -> Difference:
        one, other = self.sentences[first], self.sentences[second]
        in_one, in_other = {each.words for each in one}, {each.words for each in other}
        only_one = [each for each in one if each.words not in in_other]
        only_other = [each for each in other if each.words not in in_one]
        changed = {*only_one, *only_other}
        paragraphs = _paragraphs(self._fields[first] + self._fields[second])
        beside = {s.words for each in paragraphs if not changed.isdisjoint(each) for s in each}
        shared = [each for each in self.own[first] if each.words in in_other]
        same = [each for each in shared if each.words in beside]
        most = PASSAGE_WORDS if len(words_of(shared)) < PASSAGE_WORDS else _MESSAGE_WORDS
        return Difference(only_one, only_other, same if len(words_of(same)) < most else [])

    def likely_pairs(self, places: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Yield each of `places` after each of the few earlier ones that are most like it.

        Those are the ones that share most of its rarest phrases. Items of one group make no pair.
        """
        index: dict[Phrase, dict[Hashable, int]] = defaultdict(dict)
        for later in places:
            template, visits = self.items[later].group or later, 0
            votes: dict[int, float] = defaultdict(float)
            for count, phrase in self._rarest_phrases(later):
                holders = index[phrase]
                if visits < _HOLDERS_VISITED:
                    visits += len(holders)
                    for of, earlier in holders.items():
                        if of != template:
                            votes[earlier] += 1 / count
                if len(holders) < _HOLDERS_VISITED:
                    holders.setdefault(template, later)
            for earlier in sorted(nlargest(_MOST_COMPARED, votes, key=votes.__getitem__)):
                yield earlier, later

    def _rarest_phrases(self, place: int) -> list[tuple[int, Phrase]]:
        """Return the item's rarest phrases that another item has too, each with its count."""
        counts, found = self._holders.of_phrase, set()
        for sentence in sorted(self.sentences[place], key=self._holders.of):
            found |= {
                (counts[each], each) for each in phrases(sentence.words, 3) if counts[each] > 1
            }
            if len(found) >= _PHRASES_INDEXED:
                break
        return sorted(found)[:_PHRASES_INDEXED]


def _paragraphs(fields: Fields) -> Iterator[Sequence[Sentence]]:
    for field in fields:
        ends = [place for place, each in enumerate(field, 1) if "\n" in each.text]
        yield from (field[start:end] for start, end in pairwise([0, *ends, len(field)]))


def words_of(sentences: Iterable[Sentence]) -> Phrase:
    return tuple(chain.from_iterable(each.words for each in sentences))


def numbers_of(sentences: Iterable[Sentence]) -> Phrase:
    return tuple(chain.from_iterable(each.numbers for each in sentences))


def word_pairs(words: Phrase) -> list[tuple[str, str]]:
    """Return a sentence's pairs of neighbouring words. Its start and its end count as words."""
    return list(pairwise(("", *words, "")))
