"""Defines `Scorer`, and `RuleScorer` for those that apply a fixed rule to an answer's text."""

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
from benchledger.domain.values import FrozenModel, JsonObject
from benchledger.llm.base import Model
from benchledger.scoring.thinking import without_thinking

if TYPE_CHECKING:
    from benchledger.llm.settings import FromFile
    from benchledger.scoring.judge.member import PanelMember
    from benchledger.scoring.summed_metrics import SummedMetric


Ask = Callable[[Model, Request], Awaitable[Response]]
"""Gets and records one reply from a judge or an extractor, with retries and within the budget.

Raises `CallError` when the attempts have run out.
"""

METRIC_WILDCARD = "*"
"""The wildcard that ends a metric's name when a user's code chooses the rest of it."""

RESULTS = "results"
"""The parameter by which a user's function asks for all the results of a run."""

HOW_TO_RENEW = (
    "make a new version: run the benchmark from its dataset again, or give a benchmark in "
    "benchledger.yaml `stored: NAME@VERSION`, which carries this version's items over"
)
"""Follows "Restore it, or", where something that a stored scorer uses was edited."""

LONGEST_EXTRACT = 120
UNREADABLE = Score(value=0, unreadable=True)


class ScoringError(BenchledgerError):
    """The scorer could not measure an answer. That is a failure to record, and never a zero."""


class Traits(NamedTuple):
    """What is known of a scorer without building it, which may import code or need a key."""

    asks_judges: bool = False
    """Whether it needs a model for every answer. One that only has an extractor does not."""
    may_read_notes: bool = False
    """Whether it may read an item's notes. Once it is built, `Scorer.reads_notes` decides."""
    needs_same_spelling: bool = False
    """Whether it looks for a target's exact words, and so misses other spellings of them."""
    needs: str | None = None
    """What its benchmarks have beyond questions with short answers, such as "databases"."""
    listed: bool = True
    """Whether it is offered to a user who names an unknown scorer."""
    slow: bool = False
    """Whether each answer starts a process, so that the controls before a run take a sample."""
    plain_metric_names: bool = False
    """Whether its metrics keep their names, without SCORER. in front, when it is not primary."""
    credits_overlap: bool = False
    """Whether any text in the target's language earns some credit."""
    checks_retrieval: bool = False
    """Whether it scores the passages, and not the answer."""
    checks_claims: bool = False
    """Whether it checks the answer against the passages, whatever the item expects."""


class DatasetNeeds(NamedTuple):
    """How a dataset file is read for a scorer."""

    columns: frozenset[str] = frozenset()
    """Further columns to read. They become the items' `variables`, and so are hashed."""
    prompt: str | None = None
    """The benchmark's prompt, unless the user gives one. It reads no further column."""
    prepare: Callable[[Item], Item] = lambda item: item
    references: frozenset[str] = frozenset()
    """Columns to read as the items' `references`, whether or not the benchmark lists them."""


class ProjectLookup(Protocol):
    """Looks up what a scorer's settings refer to in the project."""

    def text(self, setting: "str | FromFile | None") -> str | None:
        """Returns the text of a setting that is written inline or as `{file: PATH}`."""

    def judge(self, reference: Any, shared: dict[str, Any], where: str) -> "PanelMember":
        """Resolves a judge from its name, its id or a mapping of its settings.

        `shared` holds the `JudgeSettings` for the whole panel, and `where` starts error messages.
        """


class Builder(Protocol):
    """Gives a scorer that is being built access to the project, and builds its parts."""

    @property
    def folder(self) -> Path:
        """The project's folder, which paths in settings start from."""

    @property
    def project(self) -> ProjectLookup:
        """The lookup of the project's judges and texts.

        Raises `InputError` without a project, since a judge's calls could not be recorded.
        """

    def build(self, settings: ScorerSettings) -> "Scorer": ...

    def rebuild(self, spec: ScorerSpec) -> "Scorer": ...


class Scorer(ABC):
    """Scores answers. A subclass defines `spec`, `build` and `score`; the rest has defaults.

    The registry finds it under its `name` in the entry-point group `benchledger.scorers`.
    """

    name: ClassVar[str]
    revision: ClassVar[int]
    """Rises whenever a change to the scorer's code could move a score."""
    traits: ClassVar[Traits] = Traits()
    summed_metric: ClassVar["SummedMetric | None"] = None
    """The metric of the whole run for which its scores hold `statistics`."""

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> "Scorer":
        """Builds the scorer from a user's settings. Raises `InputError` if they are invalid."""
        raise InputError(f"benchledger sets up the {cls.name} scorer itself. Name another scorer.")

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> "Scorer":
        """Builds exactly the scorer that a stored spec records, or raises `InputError`."""
        return cls.build(ScorerSettings.of(spec.name, spec.arguments), builder)

    @classmethod
    def renew(cls, spec: ScorerSpec, builder: Builder, items: Sequence[Item]) -> ScorerSpec:
        """Returns a stored spec with today's hashes of the code, data and prompts that it uses.

        Its revision and its parts are today's already. Raises `InputError` if something is missing,
        or if the stored `items` could not be scored with it.
        """
        return spec

    @classmethod
    def part_specs(cls, spec: ScorerSpec) -> Sequence[ScorerSpec]:
        """The specs of the scorers that this one consists of."""
        return ()

    @property
    @abstractmethod
    def spec(self) -> ScorerSpec:
        """Everything that can change a score. It is hashed into the benchmark version."""

    @property
    def parts(self) -> Sequence["Scorer"]:
        """The scorers that this one consists of."""
        return ()

    @property
    def judges(self) -> Sequence[tuple[Model, CallLimits]]:
        """The models that `grade` may ask, extractors included. A scorer without any is free."""
        return [judge for part in self.parts for judge in part.judges]

    @property
    def needs_judge(self) -> bool:
        """Whether a judge grades its answers, and not a rule with at most an extractor."""
        return self.traits.asks_judges or any(part.needs_judge for part in self.parts)

    @property
    def is_paid(self) -> bool:
        """Whether it has a function that costs money, which is called only where a judge is."""
        return any(part.is_paid for part in self.parts)

    @property
    def has_plain_metric_names(self) -> bool:
        return self.traits.plain_metric_names

    @property
    def needs_target(self) -> bool:
        """Whether a dataset needs expected answers for it."""
        return any(part.needs_target for part in self.parts) if self.parts else True

    @property
    def reads_notes(self) -> bool:
        """Whether it is given whole items, and so can read their notes, such as `metadata`."""
        return any(part.reads_notes for part in self.parts)

    @property
    def dataset_needs(self) -> DatasetNeeds | None:
        """How a dataset file must be read for this scorer, or None if it has no such needs.

        If several parts have needs, all their columns are read, and the first part sets the prompt
        and prepares the items.
        """
        needs = [each for part in self.parts if (each := part.dataset_needs)]
        columns = frozenset(column for each in needs for column in each.columns)
        references = frozenset(column for each in needs for column in each.references)
        first = next((each for each in needs if each.prompt or each.columns), DatasetNeeds())
        return first._replace(columns=columns, references=references) if needs else None

    def close(self) -> None:
        """Is called when a run or an audit has finished with it. It may be used again."""
        for part in self.parts:
            part.close()

    def with_parts(self, change: Callable[["Scorer"], "Scorer"]) -> "Scorer":
        """Returns the scorer with `change` applied to each of its `parts`."""
        return self

    def without_extractors(self) -> "Scorer":
        """Returns the scorer under which an answer that its rule cannot read stays unreadable."""
        return self.with_parts(lambda part: part.without_extractors())

    def for_items(self, items: Sequence[Item]) -> "Scorer":
        """Returns the scorer with any arguments filled in that a whole dataset's items decide."""
        return self.with_parts(lambda part: part.for_items(items))

    def answer_format(self, items: Sequence[Item]) -> str | None:
        """The instruction that makes answers to these items certain to be read, if there is one.

        It becomes part of the benchmark's prompt, so rewording it costs users their baselines.
        """
        return None

    def metrics(self, items: Sequence[Item]) -> Iterable[str]:
        """The metrics that it may give on these items. A name may end in `METRIC_WILDCARD`."""
        own = [self.summed_metric.name] if self.summed_metric else []
        return own + [name for part in self.parts for name in part.metrics(items)]

    def blank_statistics(self, item: Item) -> JsonObject:
        """What an empty or withheld answer adds to the metrics of the whole run."""
        return {k: v for part in self.parts for k, v in part.blank_statistics(item).items()}

    def read_target(self, given: Any) -> Any:
        """Converts a target that is given as a Python value to the form that an item takes."""
        return given

    def validate_item(self, item: Item) -> str | None:
        """Returns the reason why no answer to this item could be scored, or None if it can.

        The reason is a clause about the item, such as "it has no target".
        """
        return None

    def reference(self, item: Item) -> str | Response | None:
        """Returns an answer that deserves full marks, or None if none can be derived."""
        return next(filter(None, map(str.strip, item.target)), None)

    def accepts_any_text(self, item: Item) -> bool:
        """Whether every answer in words is right, as where an item expects no tool call."""
        return False

    @abstractmethod
    def score(self, item: Item, response: Response) -> Score:
        """Scores an answer without asking a judge. Raises `ScoringError` if it cannot."""

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        """Scores an answer as a run does, calling any judges through `ask`."""
        return self.score(item, response)


class RuleScorer(FrozenModel, Scorer):
    """A scorer that applies a fixed rule to the text of an answer.

    A subclass defines `name`, `revision` and `_score_text`, and its fields are the scorer's
    arguments. Only arguments that differ from their defaults enter the spec. An answer that is
    blank apart from its thinking is unreadable.
    """

    # Declared again, or Pydantic's plugin for mypy takes a subclass's values for fields.
    name: ClassVar[str]
    revision: ClassVar[int]
    traits: ClassVar[Traits] = Traits()
    summed_metric: ClassVar["SummedMetric | None"] = None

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
                f"The {cls.name} scorer cannot take {shorten(repr(problem['input']))} "
                f"as its {problem['loc'][0]}: {rule}."
            ) from error

    @property
    def spec(self) -> ScorerSpec:
        arguments = self.model_dump(mode="json", exclude_defaults=True)
        return ScorerSpec(name=self.name, revision=self.revision, arguments=arguments)

    def validate_item(self, item: Item) -> str | None:
        if not (accepted := targets(item)):
            return f"it has no target, and the {self.name} scorer needs one"
        return next(
            filter(None, (self._validate_target(target, item) for target in accepted)), None
        )

    def score(self, item: Item, response: Response) -> Score:
        if answer := without_thinking(response.text).strip():
            return self._score_text(item, answer)
        return UNREADABLE.model_copy(update={"statistics": self.blank_statistics(item)})

    def _validate_target(self, target: str, item: Item) -> str | None:
        """Returns the reason why this target cannot be used, or None if it can."""
        return None

    @abstractmethod
    def _score_text(self, item: Item, answer: str) -> Score:
        """Scores an answer that is not blank and has had its thinking removed."""


def takes_results(spec: ScorerSpec) -> bool:
    """Whether a scorer is a user's function of all the results of a run, and scores no answer."""
    return spec.arguments.get("takes") == RESULTS


def never_primary(spec: ScorerSpec) -> str:
    return (
        f"{spec.name} takes `{RESULTS}`, so it measures a whole run and cannot give an answer's "
        f"score. List it beside a scorer that does: scorers: [exact, {spec.name}]"
    )


def targets(item: Item) -> list[str]:
    """Returns the item's accepted answers, stripped and without the blank ones."""
    return [target.strip() for target in item.target if target.strip()]


def question(item: Item) -> str:
    """Returns the item's input, or the user's last turn if the input is a conversation."""
    if isinstance(item.input, str):
        return item.input
    return next((turn.content for turn in reversed(item.input) if turn.role == "user"), "")


def binary_score(right: bool, extracted: str) -> Score:
    """Returns a score of 1 or 0, with the part of the answer that decided it."""
    return Score(value=float(right), extracted=shorten(extracted))


def shorten(text: str) -> str:
    return text if len(text) <= LONGEST_EXTRACT else text[: LONGEST_EXTRACT - 1] + "…"
