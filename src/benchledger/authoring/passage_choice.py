"""Chooses the passages from which candidates are ordered."""

from collections.abc import Collection, Iterable, Sequence

from benchledger.authoring.passage_search import PassageSearch
from benchledger.domain.passages import DocumentPassage


class PassageChooser:
    """Spreads orders over the documents, and finds the passage that suits a topic."""

    def __init__(
        self, passages: Sequence[DocumentPassage], used: Iterable[tuple[str, float]]
    ) -> None:
        """`used` has a passage's id and a weight for each earlier order."""
        self.passages, self.search = passages, PassageSearch(passages)
        self._used = dict.fromkeys((passage.id for passage in passages), 0.0)
        for passage, weight in used:
            if passage in self._used:
                self._used[passage] += weight

    def spread(self, count: int) -> list[DocumentPassage]:
        """Takes `count` of the least used passages, at even steps through the documents.

        Every section has its turn before any has a second.
        """
        chosen: list[DocumentPassage] = []
        while len(chosen) < count:
            least = min(self._used.values())
            pool = [each for each in self.passages if self._used[each.id] == least]
            served = {each.section for each in self.passages if self._used[each.id] >= 1}
            waiting: dict[str, list[DocumentPassage]] = {}
            for each in (each for each in pool if each.section not in served):
                waiting.setdefault(each.section, []).append(each)
            pool = [parts[len(parts) // 2] for parts in waiting.values()] or pool
            steps = min(len(pool), count - len(chosen))
            chosen += (
                self._take(pool[(2 * n + 1) * len(pool) // (2 * steps)]) for n in range(steps)
            )
        return chosen

    def nearest(self, topic: str, besides: Collection[str | None]) -> DocumentPassage | None:
        """Takes the passage that is most about `topic`, or None if no other shares a word."""
        found = self.search.nearest(topic, len(besides) + 1)
        return next((self._take(each) for each in found if each.id not in besides), None)

    def least_used(self, among: Sequence[DocumentPassage]) -> DocumentPassage | None:
        """Takes the first of the least used passages of `among`, if there is any."""
        return self._take(min(among, key=lambda each: self._used[each.id])) if among else None

    def _take(self, passage: DocumentPassage) -> DocumentPassage:
        self._used[passage.id] += 1
        return passage
