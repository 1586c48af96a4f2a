"""Finds the passages that are nearest to a question, by BM25."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from math import log
from statistics import fmean

from benchledger.authoring.citations import shown
from benchledger.domain.passages import DocumentPassage

_K1, _B = 1.2, 0.75
# A word's first letters stand for its stem. Scripts without spaces are taken by the character.
_TERM = re.compile(r"([\u0e00-\u0e7f\u3040-\u9fff])|(\w{1,6})[^\W\u0e00-\u0e7f\u3040-\u9fff]*")


def _terms(text: str) -> Counter[str]:
    return Counter(map("".join, _TERM.findall(text.casefold())))


class PassageSearch:
    def __init__(self, passages: Sequence[DocumentPassage]) -> None:
        self._passages = passages
        self._weights: dict[str, dict[int, float]] = defaultdict(dict)
        counted = [_terms(shown(each)) for each in passages]
        usual = fmean(terms.total() for terms in counted) if counted else 1
        for place, terms in enumerate(counted):
            damping = _K1 * (1 - _B + _B * terms.total() / usual)
            for term, count in terms.items():
                self._weights[term][place] = count / (count + damping)

    def nearest(self, query: str, count: int, besides: str | None = None) -> list[DocumentPassage]:
        """Returns up to `count` passages that share words with `query`, except the id `besides`."""
        scores: dict[int, float] = defaultdict(float)
        for term in _terms(query):
            weights = self._weights.get(term, {})
            rarity = log((len(self._passages) + 1) / (len(weights) + 0.5))
            for place, weight in weights.items():
                scores[place] += rarity * weight
        ranked = (self._passages[place] for place in sorted(scores, key=lambda p: -scores[p]))
        return [each for each in ranked if each.id != besides][:count]
