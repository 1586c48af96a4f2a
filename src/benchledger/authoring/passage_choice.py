"""Chooses the passages from which candidates are ordered."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from math import log

from benchledger.domain.passages import Passage

_STEM = 5
"""Words are compared by their first letters, so that "refunds" meets "refunded"."""
_COMMON = 0.5
"""A word that is in more than this share of the passages says nothing about any of them."""


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in re.findall(r"\w{3,}", text.casefold())}


class PassageChooser:
    """Spreads orders over the documents, and finds the passage that suits a topic."""

    def __init__(self, passages: Sequence[Passage], used: Iterable[tuple[str, float]]) -> None:
        """`used` has a passage's id and a weight for each earlier order."""
        self.passages = passages
        self._used = dict.fromkeys((passage.id for passage in passages), 0.0)
        for passage, weight in used:
            if passage in self._used:
                self._used[passage] += weight

    def spread(self, count: int) -> list[Passage]:
        """Takes `count` of the least used passages, at even steps through the documents.

        Every section has its turn before any has a second.
        """
        chosen: list[Passage] = []
        while len(chosen) < count:
            least = min(self._used.values())
            pool = [each for each in self.passages if self._used[each.id] == least]
            served = {each.section for each in self.passages if self._used[each.id] >= 1}
            waiting: dict[str, list[Passage]] = {}
            for each in (each for each in pool if each.section not in served):
                waiting.setdefault(each.section, []).append(each)
            pool = [parts[len(parts) // 2] for parts in waiting.values()] or pool
            steps = min(len(pool), count - len(chosen))
            chosen += (
                self._take(pool[(2 * n + 1) * len(pool) // (2 * steps)]) for n in range(steps)
            )
        return chosen

    def best_for(self, topic: str, tried: Collection[str | None]) -> Passage | None:
        """Takes the passage that is most about `topic`, or None if no untried one is at all."""
        words = _stems(topic)
        fits = {each: self._fit(each, words) for each in self.passages if each.id not in tried}
        best = max(fits, key=lambda each: (fits[each], -self._used[each.id]), default=None)
        return self._take(best) if best and fits[best] else None

    def fit(self, passage: Passage, topic: str) -> float:
        """Measures how much a passage is about `topic`, by the rare words that they share."""
        return self._fit(passage, _stems(topic))

    def _fit(self, passage: Passage, words: set[str]) -> float:
        heading, text = self._words[passage.id]
        # A word counts twice if it is in the heading.
        return sum(self._rarity[w] * (1 + (w in heading)) for w in sorted(words & text))

    def _take(self, passage: Passage) -> Passage:
        self._used[passage.id] += 1
        return passage

    @cached_property
    def _words(self) -> dict[str, tuple[set[str], set[str]]]:
        return {p.id: (_stems(p.section), _stems(f"{p.section} {p.text}")) for p in self.passages}

    @cached_property
    def _rarity(self) -> dict[str, float]:
        """Each word's inverse document frequency."""
        counts = Counter(word for _, words in self._words.values() for word in words)
        total = len(self.passages)
        return {word: log(total / n) * (n <= _COMMON * total) for word, n in counts.items()}
