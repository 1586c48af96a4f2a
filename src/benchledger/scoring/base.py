"""The scorer protocol, and the base class of scorers that apply a fixed rule to an answer's text."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from pydantic import ValidationError

from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import BenchledgerError, InputError, suggestion
from benchledger.domain.items import Item
from benchledger.domain.models import CallLimits
from benchledger.domain.responses import Request, Response, Score
from benchledger.domain.values import FrozenModel
from benchledger.llm.base import Model
from benchledger.scoring.answers import without_thinking

if TYPE_CHECKING:
    from benchledger.llm.settings import FromFile
    from benchledger.scoring.judge.member import Member


Ask = Callable[[Model, Request], Awaitable[Response]]
"""Gets one reply from a judge, with retries and within the budget, and records the call.

Raises `CallError` when the attempts have run out.
"""

ANY = "*"
"""Ends the name of a metric whose rest is up to a user's code."""


class ScoringError(BenchledgerError):
    """The scorer could not measure an answer. That is a failure to record, and never a zero."""


class Traits(NamedTuple):
    """What is known of a scorer without building it, which may import code or need a key."""

    asks_judges: bool = False
    """It calls models, so it is not free."""
    may_read_notes: bool = False
    """Once built, it may turn out to read an item's notes: see `Scorer.reads_notes`."""
    needs_same_spelling: bool = False
    """It looks for a target's very words, and misses a right answer that is spelled otherwise."""
    needs: str | None = None
    """What its benchmarks have beyond questions with short answers, such as "databases"."""
    listed: bool = True
    """Whether it is offered to a user who names an unknown scorer."""


class DatasetNeeds(NamedTuple):
    """How a dataset file is read for a scorer."""

    columns: frozenset[str] = frozenset()
    """Further columns to read. They become the items' `variables`, and so are hashed."""
    prompt: str | None = None
    """The benchmark's prompt, unless the user gives one. It reads no further column."""
    prepare: Callable[[Item], Item] = lambda item: item


class ProjectLookup(Protocol):
    """Looks up what a scorer's settings refer to in the project."""

    def text(self, setting: "str | FromFile | None") -> str | None:
        """A text that is given in place or as a file."""

    def judge(self, reference: Any, shared: dict[str, Any], where: str) -> "Member":
        """A model by its name, id or settings. `shared` holds further `JudgeSettings`."""


class Builder(Protocol):
    """What the registry hands to a scorer that is being built."""

    @property
    def folder(self) -> Path:
        """The project's folder, which paths in settings start from."""

    @property
    def project(self) -> ProjectLookup:
        """Raises `InputError` where no call to a model could be recorded."""

    def build(self, settings: ScorerSettings) -> "Scorer": ...

    def rebuild(self, spec: ScorerSpec) -> "Scorer": ...


class Scorer(ABC):
    """Scores answers. A subclass gives `spec`, `build` and `score`, and the rest has defaults.

    The registry finds it under its `name` in the entry-point group `benchledger.scorers`.
    """

    name: ClassVar[str]
    revision: ClassVar[int]
    """Rises whenever a change to the scorer's code could move a score."""
    traits: ClassVar[Traits] = Traits()

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> "Scorer":
        """Make the scorer from a user's settings. Raises `InputError`."""
        raise InputError(f"benchledger sets up the {cls.name} scorer itself. Name another scorer.")

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> "Scorer":
        """Make the very scorer that a spec records, or raise `InputError`."""
        return cls.build(ScorerSettings.of(spec.name, spec.arguments), builder)

    @classmethod
    def part_specs(cls, spec: ScorerSpec) -> Sequence[ScorerSpec]:
        """The specs of the scorers that this one consists of."""
        return ()

    @property
    @abstractmethod
    def spec(self) -> ScorerSpec:
        """All that can move a score. It is hashed into the benchmark version."""

    @property
    def parts(self) -> Sequence["Scorer"]:
        """The scorers that this one consists of."""
        return ()

    @property
    def judges(self) -> Sequence[tuple[Model, CallLimits]]:
        """The models that `grade` may ask. A scorer without any is free."""
        return [judge for part in self.parts for judge in part.judges]

    @property
    def reads_notes(self) -> bool:
        """Whether it is given whole items, and so their metadata too."""
        return any(part.reads_notes for part in self.parts)

    @property
    def dataset_needs(self) -> DatasetNeeds | None:
        """Of several parts that have needs, the first sets the prompt and prepares the items."""
        needs = [each for part in self.parts if (each := part.dataset_needs)]
        columns = frozenset(column for each in needs for column in each.columns)
        return needs[0]._replace(columns=columns) if needs else None

    def metrics(self, items: Sequence[Item]) -> Iterable[str]:
        """The names of the metrics that it may give on these items. A name may end in `ANY`."""
        return [name for part in self.parts for name in part.metrics(items)]

    def read_target(self, given: Any) -> Any:
        """A target that is given as a Python value, in the form that an item takes."""
        return given

    def objection(self, item: Item) -> str | None:
        """Why no answer to this item could be scored, such as a target that is not a number."""
        return None

    def reference(self, item: Item) -> str | Response | None:
        """An answer that deserves full marks, as a model would give it, if one can be derived."""
        return next(filter(None, map(str.strip, item.target)), None)

    def accepts_any_text(self, item: Item) -> bool:
        """Whether every answer in words is right, as where an item expects no tool call."""
        return False

    @abstractmethod
    def score(self, item: Item, response: Response) -> Score:
        """Score without asking a judge. Raises `ScoringError` if that cannot be done."""

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        """Score in full, as a run does."""
        return self.score(item, response)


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
