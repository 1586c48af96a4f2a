"""What the scorers that apply a fixed rule to the answer's text have in common."""

from abc import abstractmethod
from typing import ClassVar, Self

from pydantic import ValidationError

from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, Score
from benchledger.domain.values import FrozenModel
from benchledger.scoring.answers import without_thinking
from benchledger.scoring.base import Builder, Scorer, Traits

LONGEST_EXTRACT = 120
UNREADABLE = Score(value=0, unreadable=True)


class RuleScorer(FrozenModel, Scorer):
    """A subclass gives `name`, `revision` and `_judge`. Its fields are the scorer's arguments."""

    # Declared again, or Pydantic's plugin for mypy takes a subclass's values for fields.
    name: ClassVar[str]
    revision: ClassVar[int]
    traits: ClassVar[Traits] = Traits()

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> Self:
        known = [field.alias or key for key, field in cls.model_fields.items()]
        for key in settings.arguments:
            if key not in known:
                advice = suggestion(key, known) or "It takes none."
                raise InputError(f"The {cls.name} scorer has no argument {key!r}. {advice}")
        try:
            return cls.model_validate(settings.arguments)
        except ValidationError as error:
            problem = error.errors()[0]
            rule = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            raise InputError(
                f"The {cls.name} scorer cannot take {shortened(repr(problem['input']))} "
                f"as its {problem['loc'][0]}: {rule}."
            ) from error

    @property
    def spec(self) -> ScorerSpec:
        arguments = self.model_dump(mode="json", exclude_defaults=True)
        return ScorerSpec(name=self.name, revision=self.revision, arguments=arguments)

    def objection(self, item: Item) -> str | None:
        if not (accepted := targets(item)):
            return f"it has no target, and the {self.name} scorer needs one"
        return next(filter(None, (self._objection_to(target, item) for target in accepted)), None)

    def score(self, item: Item, response: Response) -> Score:
        answer = without_thinking(response.text).strip()
        return self._judge(item, answer) if answer else UNREADABLE

    def _objection_to(self, target: str, item: Item) -> str | None:
        return None

    @abstractmethod
    def _judge(self, item: Item, answer: str) -> Score:
        """Score an answer that is not blank and holds no thinking."""


def targets(item: Item) -> list[str]:
    """The accepted answers. A blank one accepts nothing."""
    return [target.strip() for target in item.target if target.strip()]


def question(item: Item) -> str:
    """What the item asks: of a conversation, the user's last turn."""
    if isinstance(item.input, str):
        return item.input
    return next((turn.content for turn in reversed(item.input) if turn.role == "user"), "")


def verdict(right: bool, extracted: str) -> Score:
    return Score(value=float(right), extracted=shortened(extracted))


def shortened(text: str) -> str:
    return text if len(text) <= LONGEST_EXTRACT else text[: LONGEST_EXTRACT - 1] + "…"
