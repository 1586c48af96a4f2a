"""The `retrieval` scorer: recall, precision, MRR and nDCG of a response's passages.

The definitions are those of trec_eval, with a document's grade as its gain.
"""

from collections.abc import Iterable, Sequence
from math import log2
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field

from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.items import Item
from benchledger.domain.responses import Passage, Response, Score
from benchledger.domain.values import FrozenModel, Text, validate_as
from benchledger.scoring.base import Builder, DatasetNeeds, Scorer, ScoringError, Traits, shorten
from benchledger.scoring.relevance import Grades, Ranking, lists_texts, rank, read_relevant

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


class Retrieved(NamedTuple):
    """Which of a response's passages are relevant, and which relevant documents it missed."""

    column: str
    k: int | None
    states: list[Literal["relevant", "late"] | None]
    """For each passage, whether it is relevant and counts, or is relevant but ranked below k."""
    missed: list[str]
    total: int
    """The number of relevant documents."""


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

    @classmethod
    def among(cls, spec: ScorerSpec) -> Self | None:
        """Rebuilds the first such part of a stored scorer, unless its revision is another."""
        for part in (spec.primary, *spec.others.values()):
            if (part.name, part.revision) == (cls.name, cls.revision):
                return cls(validate_as(_RetrievalSettings, part.arguments, "The retrieval scorer"))
        return None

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
        ranking = self._rank(item, response.passages)
        missed, total = list(map(shorten, _missed(ranking, self._k))), len(ranking.grades)
        metrics = _measure(ranking, self._k)
        details: dict[str, Any] = {
            "reason": f"Found {total - len(missed)} of {total}. Missed: {format_list(missed)}",
            "missed": missed[:_MOST_MISSED],
        }
        return Score(
            value=metrics["recall"],
            metrics=metrics,
            details=details if missed else {},
            failure_mode="missed_passage" if missed else None,
        )

    def match(self, item: Item, passages: Sequence[Passage]) -> Retrieved:
        """Says what the score rests on. Raises `ScoringError` where `score` does."""
        ranking = self._rank(item, passages)
        counted = len(ranking.found[: self._k])
        states: list[Literal["relevant", "late"] | None] = [
            ("relevant" if place < counted else "late") if ranking.found[place] else None
            for place in ranking.places
        ]
        missed = _missed(ranking, self._k)
        return Retrieved(self._column, self._k, states, missed, len(ranking.grades))

    def _rank(self, item: Item, passages: Sequence[Passage]) -> Ranking:
        if problem := self.validate_item(item):
            raise ScoringError(f"Item {item.id} cannot be scored: {problem}.")
        if lists_texts(item.references.get(self._column)) and all(each.text for each in passages):
            # An id with spaces in it would be taken for a title, and never match.
            passages = [Passage(text=each.text) for each in passages]
        return rank(self._relevant(item), passages)

    def _relevant(self, item: Item) -> Grades | str:
        try:
            return read_relevant(item.references.get(self._column))
        except ValueError as error:
            raise ScoringError(f"in its column {self._column}, {error}") from None


def _missed(ranking: Ranking, k: int | None) -> list[str]:
    hits = {name for names in ranking.found[:k] for name in names}
    return [name for name in ranking.grades if name not in hits]


def _measure(ranking: Ranking, k: int | None) -> dict[str, float]:
    """Ranks up to k that the retriever left empty count as irrelevant."""
    grades, found = ranking.grades, ranking.found[:k]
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
