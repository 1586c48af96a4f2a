"""Items from several benchmarks, each under the scorer of the one that it came from."""

from collections.abc import Callable, Sequence

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.domain.models import Manners
from benchledger.domain.responses import Response, Score
from benchledger.domain.validation import validated
from benchledger.domain.values import Frozen
from benchledger.models.base import Model
from benchledger.scoring.base import Ask, Scorer, ScoringError

_UNKNOWN = "it is not one of the items that this scorer was made for"


class _Part(Frozen):
    scorer: ScorerSpec
    items: tuple[str, ...]


class _Arguments(Frozen):
    parts: tuple[_Part, ...]


class PerItem:
    """Its parts are free: none asks a judge or plays episodes."""

    name = "per_item"
    revision = 1
    judges: Sequence[tuple[Model, Manners]] = ()

    def __init__(self, spec: ScorerSpec, rebuild: Callable[[ScorerSpec], Scorer]) -> None:
        self.spec = spec
        self.parts: list[Scorer] = []
        self._scorers: dict[str, Scorer] = {}
        for part in validated(_Arguments, spec.arguments, "The stored scorers").parts:
            scorer = rebuild(part.scorer)
            if scorer.judges or part.scorer.environment:
                raise InputError(f"The {part.scorer.name} scorer cannot be mixed with others.")
            self.parts.append(scorer)
            self._scorers |= dict.fromkeys(part.items, scorer)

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
