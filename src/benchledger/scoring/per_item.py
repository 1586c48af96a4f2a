"""The `per_item` scorer, which gives each item a scorer of its own."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

from benchledger.domain.benchmarks import PER_ITEM, ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import drop_empty
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, Score
from benchledger.domain.values import FrozenModel, JsonObject, validate_as
from benchledger.scoring.base import (
    Ask,
    Builder,
    Scorer,
    ScoringError,
    Traits,
)

_UNKNOWN_ITEM = "it is not one of the items that this scorer was made for"


class _Part(FrozenModel):
    scorer: ScorerSpec
    items: tuple[str, ...]


class _Arguments(FrozenModel):
    parts: tuple[_Part, ...]


class PerItem(Scorer):
    """Scores each item with its own scorer, as in a compact benchmark drawn from several others.

    A part that lists no items takes any that it can score, and that no part before it takes. None
    of these scorers may ask a judge or play episodes, but each may have an extractor.
    """

    name = PER_ITEM
    revision = 1
    traits = Traits(needs="a scorer for each item", listed=False)

    def __init__(self, spec: ScorerSpec, parts: Sequence[tuple[Scorer, Sequence[str]]]) -> None:
        """`parts` holds each scorer with the ids of its items."""
        self._spec = spec
        self._parts = parts
        self._scorers = {item: scorer for scorer, items in parts for item in items}
        self._for_any = [scorer for scorer, items in parts if not items]

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> Self:
        parts = [(builder.rebuild(part.scorer), part.items) for part in _stored_parts(spec)]
        for scorer, _ in parts:
            if scorer.needs_judge or scorer.spec.environment:
                raise InputError(f"The {scorer.spec.name} scorer cannot be mixed with others.")
        return cls(spec, parts)

    @classmethod
    def part_specs(cls, spec: ScorerSpec) -> list[ScorerSpec]:
        return [part.scorer for part in _stored_parts(spec)]

    @classmethod
    def spec_of(cls, scorers: dict[str, ScorerSpec]) -> ScorerSpec:
        """Returns the spec for a mapping from item ids to scorers.

        If all items have the same scorer, that scorer's own spec is returned.
        """
        parts: list[tuple[ScorerSpec, list[str]]] = []
        for item, scorer in sorted(scorers.items()):
            if not any(scorer == known for known, _ in parts):
                parts.append((scorer, []))
            next(ids for known, ids in parts if known == scorer).append(item)
        return parts[0][0] if len(parts) == 1 else cls._spec_of_parts(parts)

    @classmethod
    def spec_for(cls, spec: ScorerSpec, item: str) -> ScorerSpec:
        """Returns the scorer that `spec` gives to the item with this id."""
        for scorer, ids in cls.listed_parts(spec):
            if item in ids or original_id(item) in ids:
                return scorer
        return spec

    @classmethod
    def listed_parts(cls, spec: ScorerSpec) -> list[tuple[ScorerSpec, frozenset[str]]]:
        """Returns the scorers to which `spec` assigns items by id, each with those ids."""
        parts = _stored_parts(spec) if spec.name == PER_ITEM else ()
        return [(part.scorer, frozenset(part.items)) for part in parts if part.items]

    @classmethod
    def first_fitting(cls, scorers: Sequence[ScorerSpec]) -> ScorerSpec:
        """Returns the spec under which an item gets the first of these that can score it."""
        return cls._spec_of_parts([(scorer, ()) for scorer in scorers])

    @classmethod
    def _spec_of_parts(cls, parts: Sequence[tuple[ScorerSpec, Sequence[str]]]) -> ScorerSpec:
        listed = [{"scorer": scorer.identity(), "items": list(ids)} for scorer, ids in parts]
        fields = {
            "name": cls.name,
            "revision": cls.revision,
            "arguments": {"parts": listed},
            "access": drop_empty({str(n): scorer.access for n, (scorer, _) in enumerate(parts)}),
        }
        return ScorerSpec.model_validate(fields)

    @property
    def spec(self) -> ScorerSpec:
        return self._spec

    @property
    def parts(self) -> list[Scorer]:
        return [scorer for scorer, _ in self._parts]

    def with_parts(self, change: Callable[[Scorer], Scorer]) -> "PerItem":
        parts = [(change(scorer), ids) for scorer, ids in self._parts]
        return PerItem(self._spec_of_parts([(each.spec, ids) for each, ids in parts]), parts)

    def for_items(self, items: Sequence[Item]) -> Self:
        """Each part was filled in from its own benchmark, of which these items are only a few."""
        return self

    def answer_format(self, items: Sequence[Item]) -> str | None:
        """The instruction of its scorers if they all have the same, since the prompt is shared.

        Where the other parts only take the few items that the first cannot, its instruction stands.
        """
        parts = self._for_any[:1] or self.parts
        instructions = {
            scorer.answer_format([item for item in items if self._find(item) is scorer])
            for scorer in parts
        }
        return instructions.pop() if len(instructions) == 1 else None

    def scorer_for(self, item: Item) -> Scorer:
        if (scorer := self._find(item)) is None:
            raise ScoringError(f"Item {item.id} has no scorer: {_UNKNOWN_ITEM}.")
        return scorer

    def _find(self, item: Item) -> Scorer | None:
        if item.id in self._scorers or not self._for_any:
            return self._scorers.get(item.id) or self._scorers.get(original_id(item.id))
        *first, last = self._for_any
        return next((scorer for scorer in first if not scorer.validate_item(item)), last)

    def validate_item(self, item: Item) -> str | None:
        scorer = self._find(item)
        return _UNKNOWN_ITEM if scorer is None else scorer.validate_item(item)

    def reference(self, item: Item) -> str | Response | None:
        scorer = self._find(item)
        return None if scorer is None else scorer.reference(item)

    def blank_statistics(self, item: Item) -> JsonObject:
        scorer = self._find(item)
        return {} if scorer is None else scorer.blank_statistics(item)

    def accepts_any_text(self, item: Item) -> bool:
        scorer = self._find(item)
        return scorer is not None and scorer.accepts_any_text(item)

    def score(self, item: Item, response: Response) -> Score:
        return self.scorer_for(item).score(item, response)

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        return await self.scorer_for(item).grade(item, response, ask)


def original_id(item: str) -> str:
    """Returns the id of a variant's original, whose scorer it shares. A variant is ID~KIND."""
    return item.rpartition("~")[0]


def _stored_parts(spec: ScorerSpec) -> Iterator[_Part]:
    for n, part in enumerate(validate_as(_Arguments, spec.arguments, "The stored scorers").parts):
        scorer = part.scorer.model_copy(update={"access": spec.access.get(str(n), {})})
        yield part.model_copy(update={"scorer": scorer})
