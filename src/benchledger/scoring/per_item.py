"""Items from several benchmarks, each under the scorer of the one that it came from."""

from collections.abc import Sequence
from typing import Self

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, Score
from benchledger.domain.values import FrozenModel, validated
from benchledger.scoring.base import Ask, Builder, Scorer, ScoringError, Traits

_UNKNOWN = "it is not one of the items that this scorer was made for"


class _Part(FrozenModel):
    scorer: ScorerSpec
    items: tuple[str, ...]


class _Arguments(FrozenModel):
    parts: tuple[_Part, ...]


class PerItem(Scorer):
    """Its parts are free: none asks a judge or plays episodes."""

    name = "per_item"
    revision = 1
    traits = Traits(needs="a scorer for each item", listed=False)

    def __init__(self, spec: ScorerSpec, parts: Sequence[tuple[Scorer, Sequence[str]]]) -> None:
        """`parts` holds each scorer with the ids of its items."""
        self._spec = spec
        self._parts = [scorer for scorer, _ in parts]
        self._scorers = {item: scorer for scorer, items in parts for item in items}

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> Self:
        parts = [(builder.rebuild(part.scorer), part.items) for part in _stored_parts(spec)]
        for scorer, _ in parts:
            if scorer.judges or scorer.spec.environment:
                raise InputError(f"The {scorer.spec.name} scorer cannot be mixed with others.")
        return cls(spec, parts)

    @classmethod
    def part_specs(cls, spec: ScorerSpec) -> list[ScorerSpec]:
        return [part.scorer for part in _stored_parts(spec)]

    @classmethod
    def spec_of(cls, scorers: dict[str, ScorerSpec]) -> ScorerSpec:
        """From the scorer of each item's id. If all have the same, it is that one."""
        parts: list[tuple[ScorerSpec, list[str]]] = []
        for item, scorer in sorted(scorers.items()):
            if not any(scorer == known for known, _ in parts):
                parts.append((scorer, []))
            next(ids for known, ids in parts if known == scorer).append(item)
        if len(parts) == 1:
            return parts[0][0]
        listed = [{"scorer": scorer.identity(), "items": ids} for scorer, ids in parts]
        fields = {"name": cls.name, "revision": cls.revision, "arguments": {"parts": listed}}
        return ScorerSpec.model_validate(fields)

    @property
    def spec(self) -> ScorerSpec:
        return self._spec

    @property
    def parts(self) -> list[Scorer]:
        return self._parts

    def of(self, item: Item) -> Scorer:
        if item.id not in self._scorers:
            raise ScoringError(f"Item {item.id} has no scorer: {_UNKNOWN}.")
        return self._scorers[item.id]

    def objection(self, item: Item) -> str | None:
        return self.of(item).objection(item) if item.id in self._scorers else _UNKNOWN

    def reference(self, item: Item) -> str | Response | None:
        return self.of(item).reference(item) if item.id in self._scorers else None

    def score(self, item: Item, response: Response) -> Score:
        return self.of(item).score(item, response)

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        return await self.of(item).grade(item, response, ask)


def _stored_parts(spec: ScorerSpec) -> tuple[_Part, ...]:
    return validated(_Arguments, spec.arguments, "The stored scorers").parts
