"""The `retrieval` scorer: recall, precision, MRR and nDCG of a response's passages.

The definitions are those of trec_eval, with a document's grade as its gain.
"""

from collections.abc import Iterable, Sequence
from math import log2
from typing import Any, Self

from pydantic import Field

from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.items import Item
from benchledger.domain.responses import Passage, Response, Score
from benchledger.domain.values import FrozenModel, Text, validate_as
from benchledger.scoring.base import Builder, DatasetNeeds, Scorer, ScoringError, Traits, shorten
from benchledger.scoring.relevance import Grades, Ranking, rank, read_relevant

_MOST_MISSED = 100

_NO_PASSAGES = (
    "The response reports no passages. Set `reply: {passages: ...}` on an `http` model, or return "
    "`passages` from a `python:` one. An empty list says that nothing was found."
)


class _RetrievalSettings(FrozenModel):
    relevant: Text = Field(default="relevant", min_length=1)
    """The column that names each item's relevant documents."""
    k: int | None = Field(default=None, ge=1, strict=True)
    """How many of the best documents count. Without it, all that were returned do."""


class Retrieval(Scorer):
    """Scores a response's passages against an item's relevant documents. The score is the recall.

    The chunks of one document count once, at the best one's rank. The answer's text is not read.
    """

    name = "retrieval"
    revision = 1
    traits = Traits(needs="relevant documents", plain_metric_names=True, checks_retrieval=True)

    def __init__(self, settings: _RetrievalSettings) -> None:
        self._settings, self._column, self._k = settings, settings.relevant, settings.k

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> Self:
        return cls(validate_as(_RetrievalSettings, settings.arguments, "The retrieval scorer"))

    @property
    def spec(self) -> ScorerSpec:
        arguments = self._settings.model_dump(exclude_defaults=True)
        return ScorerSpec(name=self.name, revision=self.revision, arguments=arguments)

    @property
    def needs_target(self) -> bool:
        return False

    @property
    def dataset_needs(self) -> DatasetNeeds:
        return DatasetNeeds(references=frozenset([self._column]))

    def metrics(self, items: Sequence[Item]) -> Sequence[str]:
        return "recall", "precision", "mrr", "ndcg"

    def for_items(self, items: Sequence[Item]) -> Self:
        """Refuses an unreadable cell. A secondary scorer would only leave that item out."""
        for item in items:
            try:
                self._relevant(item)
            except ScoringError as error:
                raise InputError(f"The retrieval scorer cannot score {item.id}: {error}.") from None
        return self

    def validate_item(self, item: Item) -> str | None:
        try:
            if self._relevant(item):
                return None
        except ScoringError as error:
            return str(error)
        return (
            f"its column {self._column} names no relevant document, so it has no recall (as a "
            "secondary scorer, retrieval leaves such items out)"
        )

    def reference(self, item: Item) -> Response | None:
        """The relevant documents, best first. None if k is too small for full recall."""
        if self.validate_item(item):
            return None
        grades = rank(self._relevant(item), ()).grades
        if self._k and len(grades) > self._k:
            return None
        best_first = sorted(grades, key=lambda name: -grades[name])
        return Response(text="", passages=tuple(Passage(id=name, text=name) for name in best_first))

    def score(self, item: Item, response: Response) -> Score:
        if response.passages is None:
            raise ScoringError(_NO_PASSAGES)
        if problem := self.validate_item(item):
            raise ScoringError(f"Item {item.id} cannot be scored: {problem}.")
        grades, found = rank(self._relevant(item), response.passages)
        top = Ranking(grades, found[: self._k])
        hits = {name for names in top.found for name in names}
        missed = [shorten(name) for name in grades if name not in hits]
        metrics = _measure(top, self._k)
        details: dict[str, Any] = {
            "reason": f"Found {len(hits)} of {len(grades)}. Missed: {format_list(missed)}",
            "missed": missed[:_MOST_MISSED],
        }
        return Score(
            value=metrics["recall"],
            metrics=metrics,
            details=details if missed else {},
            failure_mode="missed_passage" if missed else None,
        )

    def _relevant(self, item: Item) -> Grades | str:
        try:
            return read_relevant(item.references.get(self._column))
        except ValueError as error:
            raise ScoringError(f"in its column {self._column}, {error}") from None


def _measure(top: Ranking, k: int | None) -> dict[str, float]:
    """Ranks up to k that the retriever left empty count as irrelevant."""
    grades, found = top
    ranks = [place for place, names in enumerate(found, 1) if names]
    gain = _discounted_sum(sum(grades[name] for name in names) for names in found)
    ideal = _discounted_sum(sorted(grades.values(), reverse=True)[:k])
    return {
        "recall": sum(map(len, found)) / len(grades),
        "precision": len(ranks) / (k or len(found) or 1),
        "mrr": 1 / ranks[0] if ranks else 0.0,
        # One passage that quotes several relevant texts does better than the ideal ranking.
        "ndcg": min(1.0, gain / ideal),
    }


def _discounted_sum(gains: Iterable[float]) -> float:
    return sum(gain / log2(place + 1) for place, gain in enumerate(gains, 1))
