"""Several scorers on one benchmark: one gives the score, and the others give metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.domain.models import Manners
from benchledger.domain.responses import NOT_APPLICABLE, Response, Score
from benchledger.domain.validation import validated
from benchledger.domain.values import Frozen, Name
from benchledger.models.base import CallError, Model
from benchledger.scoring.base import Ask, Scorer, ScoringError


class Parts(Frozen):
    """The scorers in a spec of `Several`. The others go by the names of their metrics."""

    primary: ScorerSpec
    others: dict[Name, ScorerSpec]

    @classmethod
    def of(cls, spec: ScorerSpec) -> "Parts":
        stored: dict[str, Any] = spec.model_dump()
        parts = validated(cls, stored["arguments"], "The stored scorers")
        access = stored["access"]
        return cls(
            primary=parts.primary.model_copy(update={"access": access.get("primary", {})}),
            others={
                name: other.model_copy(update={"access": access.get("others", {}).get(name, {})})
                for name, other in parts.others.items()
            },
        )

    @classmethod
    def chosen(cls, listed: Sequence[tuple[ScorerSpec, object, object]]) -> "Parts":
        """From each scorer with its `as` and `primary`, as the user listed them."""
        if any(not isinstance(mark, bool | None) for _, _, mark in listed):
            raise InputError("In scorers, primary is true or false.")
        marked = [place for place, (_, _, mark) in enumerate(listed) if mark]
        if len(marked) > 1:
            raise InputError(f"{len(marked)} scorers are marked primary. Mark only one.")
        first = marked[0] if marked else 0
        others = {}
        for spec, alias, _ in (*listed[:first], *listed[first + 1 :]):
            name = spec.name.rpartition(":")[2] if alias is None else str(alias)
            if name in others:
                raise InputError(f"Two scorers go by {name}. Name one otherwise, with `as: NAME`.")
            others[name] = spec
        return validated(cls, {"primary": listed[first][0], "others": others}, "In scorers")

    @property
    def spec(self) -> ScorerSpec:
        if not self.others:
            return self.primary
        others = sorted(self.others.items())
        access = {
            "primary": self.primary.access,
            "others": {name: other.access for name, other in others if other.access},
        }
        fields = {
            "name": Several.name,
            "revision": Several.revision,
            "arguments": {
                "primary": self.primary.identity(),
                "others": {name: other.identity() for name, other in others},
            },
            "access": {key: value for key, value in access.items() if value},
        }
        return ScorerSpec.model_validate(fields)


class Several:
    name = "several"
    revision = 1

    def __init__(self, primary: Scorer, others: Mapping[str, Scorer]) -> None:
        self.primary, self.others = primary, others

    @property
    def spec(self) -> ScorerSpec:
        others = {name: other.spec for name, other in self.others.items()}
        return Parts(primary=self.primary.spec, others=others).spec

    @property
    def judges(self) -> list[tuple[Model, Manners]]:
        return [judge for part in (self.primary, *self.others.values()) for judge in part.judges]

    def objection(self, item: Item) -> str | None:
        return self.primary.objection(item)

    def reference(self, item: Item) -> str | Response | None:
        return self.primary.reference(item)

    def score(self, item: Item, response: Response) -> Score:
        score = self.primary.score(item, response)
        for name, other in self.others.items():
            try:
                score = _with(score, name, _fit(other, item).score(item, response))
            except ScoringError as error:
                score = _without(score, name, error)
        return score

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        score = await self.primary.grade(item, response, ask)
        for name, other in self.others.items():
            try:
                score = _with(score, name, await _fit(other, item).grade(item, response, ask))
            except (ScoringError, CallError) as error:
                score = _without(score, name, error)
        return score


def _fit(scorer: Scorer, item: Item) -> Scorer:
    if objection := scorer.objection(item):
        raise ScoringError(f"{NOT_APPLICABLE}: {objection}")
    return scorer


def _with(score: Score, name: str, other: Score) -> Score:
    if name in score.metrics:
        raise ScoringError(f"There is a metric {name} already. Name this one otherwise, with `as`.")
    metrics = {name: other.value} | {f"{name}.{key}": each for key, each in other.metrics.items()}
    # A judge can say why an answer is wrong where a rule only sees that it is.
    cause = score.failure_mode or (None if score.unreadable else other.failure_mode)
    update = {
        "metrics": score.metrics | metrics,
        "failure_mode": cause if score.value < 1 else None,
    }
    score = score.model_copy(update=update)
    return _noted(score, name, other.details) if other.details else score


def _without(score: Score, name: str, error: Exception) -> Score:
    return _noted(score, name, {"error": str(error)})


def _noted(score: Score, name: str, details: Mapping[str, Any]) -> Score:
    fields = score.model_dump()
    fields["details"].setdefault("scorers", {})[name] = details
    return Score.model_validate(fields)
