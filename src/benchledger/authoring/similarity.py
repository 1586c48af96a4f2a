"""Finds near-duplicates among candidates, and candidates that overlap public datasets."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import merge
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from benchledger.domain.items import Item
from benchledger.formats.datasets import read_dataset
from benchledger.quality.checks.items import duplicate_pairs, item_words, tokens

_NEAR = 0.7
"""Two items are near-duplicates from this Jaccard similarity of their three-word phrases."""
_OVERLAP_SHARE = 0.5
"""An item overlaps a public item if this share of its words is in passages of that item."""
_PASSAGE = 8
"""The length of a passage, in words."""
_ANY_NUMBER = "0"

Phrase = tuple[str, ...]


class _Shape(NamedTuple):
    """The three-word phrases of an item and of its question alone, with numbers masked."""

    phrases: frozenset[Phrase]
    question: frozenset[Phrase]
    group: str | None


class Duplicate(NamedTuple):
    item: str
    original: str
    kind: Literal["copy", "other numbers", "reworded"]

    @property
    def reason(self) -> str:
        how = {"copy": "", "other numbers": " with other numbers", "reworded": " in similar words"}
        return f"It repeats {self.original}{how[self.kind]}."


class Overlap(NamedTuple):
    item: str
    dataset: str
    public_item: str
    share: float

    @property
    def reason(self) -> str:
        return f"{self.share:.0%} of its words are in item {self.public_item} of {self.dataset}."


def near_duplicates(items: Sequence[Item]) -> list[Duplicate]:
    """Returns each item that repeats an earlier one, so put the items to keep first.

    Items of one `group` come from one template, and count as duplicates only if they are copies.
    """
    place = {item.id: index for index, item in enumerate(items)}
    words = [item_words(item) for item in items]
    found = {
        second.id: Duplicate(second.id, first.id, "copy")
        for first, second in duplicate_pairs(items)
        if not _is_same_group(first, second) or words[place[first.id]] == words[place[second.id]]
    }
    masked = [_mask_numbers(each) for each in words]
    shapes = [
        _Shape(_phrase_set(own), _phrase_set(_mask_numbers(tokens(item.question))), item.group)
        for item, own in zip(items, masked, strict=True)
    ]
    for earlier, later in _first_similar(shapes):
        original, item = items[earlier].id, items[later].id
        same = masked[earlier] == masked[later]
        found.setdefault(item, Duplicate(item, original, "other numbers" if same else "reworded"))
    return sorted(found.values(), key=lambda each: place[each.item])


class PublicSets:
    """The texts of public datasets, read once and then checked against any number of items."""

    def __init__(self, datasets: Mapping[str, Iterable[Item]]) -> None:
        # Joined, the words of a large set take a tenth of the memory.
        self._texts = [
            (name, item.id, " ".join(_mask_numbers(item_words(item))))
            for name, items in datasets.items()
            for item in items
        ]

    @classmethod
    def read(cls, paths: Iterable[Path]) -> "PublicSets":
        return cls({str(path): read_dataset(path) for path in paths})

    def overlaps(self, items: Sequence[Item]) -> list[Overlap]:
        """Returns, for each item that overlaps a public one, the public item it overlaps most.

        Numbers are ignored. One pass over the public sets serves all `items`, so pass many at once.
        """
        words = [_mask_numbers(item_words(item)) for item in items]
        places: dict[Phrase, list[tuple[int, int]]] = defaultdict(list)
        for index, own in enumerate(words):
            for start, passage in enumerate(_phrases(own, _PASSAGE)):
                if sum(map(str.isalpha, passage)) * 2 >= len(passage):  # Any two tables are alike.
                    places[passage].append((index, start))
        best: dict[int, Overlap] = {}
        seen: set[tuple[frozenset[Phrase], int]] = set()
        for dataset, public_id, text in self._texts:
            public = text.split()
            shared = frozenset(filter(places.__contains__, _phrases(public, _PASSAGE)))
            if not shared or (shared, len(public)) in seen:
                continue
            seen.add((shared, len(public)))
            covered: dict[int, set[int]] = defaultdict(set)
            for passage in shared:
                for index, start in places[passage]:
                    covered[index].update(range(start, start + len(passage)))
            for index, positions in covered.items():
                share = len(positions) / len(words[index])
                # A whole public question counts, however much was written around it.
                contains_whole = len(positions) >= max(2 * _PASSAGE, 0.9 * len(public))
                most = best[index].share if index in best else 0
                if (share >= _OVERLAP_SHARE or contains_whole) and share > most:
                    best[index] = Overlap(items[index].id, dataset, public_id, share)
        return [best[index] for index in sorted(best)]


def _is_same_group(first: Item, second: Item) -> bool:
    return first.group is not None and first.group == second.group


def _mask_numbers(words: Iterable[str]) -> list[str]:
    return [_ANY_NUMBER if word[-1].isdigit() else word for word in words]


def _phrases(words: Sequence[str], length: int) -> Iterator[Phrase]:
    """Yields each run of `length` consecutive words. A shorter text is a single phrase."""
    return zip(*(words[start:] for start in range(min(length, len(words)))), strict=False)


def _phrase_set(words: Sequence[str]) -> frozenset[Phrase]:
    return frozenset(_phrases(words, 3))


def _jaccard(one: frozenset[Phrase], other: frozenset[Phrase]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared) if one or other else 1.0


def _first_similar(shapes: Sequence[_Shape]) -> Iterator[tuple[int, int]]:
    """Yields the indices (earlier, later) of each shape and the first earlier one that is near it.

    Shapes of one group are not compared. This is prefix filtering: two similar sets must share one
    of their rarest phrases, so only few pairs need comparing.
    """
    frequency = Counter(phrase for each in set(shapes) for phrase in each.phrases)
    holders: dict[Phrase, dict[str | None, list[int]]] = defaultdict(lambda: defaultdict(list))
    indexed: set[_Shape] = set()
    for later, own in enumerate(shapes):
        ranked = sorted(own.phrases, key=lambda phrase: (frequency[phrase], phrase))
        rarest = ranked[: len(ranked) - int(_NEAR * len(ranked)) + 1]
        others = (
            members
            for phrase in rarest
            for group, members in holders[phrase].items()
            if group is None or group != own.group
        )
        for earlier, _ in groupby(merge(*others)):
            if _is_near(shapes[earlier], own):
                yield earlier, later
                break
        if own not in indexed:
            indexed.add(own)
            for phrase in rarest:
                holders[phrase][own.group].append(later)


def _is_near(one: _Shape, other: _Shape) -> bool:
    # Different questions about one long passage have most of their words in common.
    same_question = _jaccard(one.question, other.question) >= _NEAR / 2
    return same_question and _jaccard(one.phrases, other.phrases) >= _NEAR
