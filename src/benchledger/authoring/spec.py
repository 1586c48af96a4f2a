"""Defines and reads the spec: what a benchmark should measure, who writes it, and its limits."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from benchledger.config.project import Project
from benchledger.domain.benchmarks import ScorerSettings
from benchledger.domain.errors import InputError
from benchledger.domain.spending import BudgetLimit
from benchledger.domain.thresholds import Limits
from benchledger.domain.values import FrozenModel, Name, Text, validate_as
from benchledger.formats.yaml_files import load_yaml
from benchledger.llm.settings import ModelSettings

Role = Literal["designer", "generator", "validator", "adversary", "analyst"]
Shortcut = Literal["no_context", "no_reasoning", "copied", "commonest_answer"]
ROLES: tuple[Role, ...] = get_args(Role)

_Prose = Annotated[Text, StringConstraints(strip_whitespace=True, min_length=1, max_length=8000)]
_Path = Annotated[Text, StringConstraints(strip_whitespace=True, min_length=1)]
_ONE_OR_MANY = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)


class Roles(FrozenModel):
    """The name or id of each role's model. `default` serves the roles that name none."""

    default: Name | None = None
    designer: Name | None = None
    generator: Name | None = None
    validator: Name | None = None
    adversary: Name | None = None
    analyst: Name | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_single_model(cls, given: Any) -> Any:
        return {"default": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_every_role_has_a_model(self) -> Self:
        for role in ROLES:
            if not (getattr(self, role) or self.default):
                raise ValueError(f"name a model for the {role}, or a default for all roles")
        return self

    def model(self, role: Role) -> str:
        return str(getattr(self, role) or self.default)


class Pilot(FrozenModel):
    """The models that answer each draft, and one that is held out to test the final benchmark."""

    models: Annotated[tuple[Name, ...], _ONE_OR_MANY] = Field(min_length=1, max_length=20)
    held_out: Name
    """Runs only on the frozen benchmark, and no role sees its answers."""

    @model_validator(mode="after")
    def _check_distinct(self) -> Self:
        if len({*self.models, self.held_out}) <= len(self.models):
            raise ValueError("name each model once, and hold out one that is not among the models")
        return self


class DifficultyTarget(FrozenModel):
    """The range for the score of the strongest pilot model."""

    low: float = Field(default=0.4, ge=0, le=1)
    high: float = Field(default=0.6, ge=0, le=1)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low should be below high, as in {low: 0.4, high: 0.6}")
        return self

    def miss(self, score: float) -> float:
        """Returns how far `score` is outside the range: positive above it, negative below."""
        return round(score - min(max(score, self.low), self.high), 9)


class SpecLimits(BudgetLimit):
    """The limits on an authoring's spending, time and rounds. A budget is required."""

    minutes: float = Field(default=60, gt=0, le=100_000)
    """Starts again each time the command is run, unlike the budget, which covers all attempts."""
    rounds: int = Field(default=3, ge=1, le=20)

    @model_validator(mode="after")
    def _check_has_budget(self) -> Self:
        if not self.has_budget:
            raise ValueError("give budget_usd or budget_tokens, so that the agents have to stop")
        return self


class Spec(FrozenModel):
    """The contents of a spec file. docs/guides/write-a-benchmark.md describes each key."""

    name: Annotated[str, StringConstraints(pattern=r"^\w[\w.-]{0,79}$")] | None = None
    capability: _Prose
    success: _Prose
    failure: _Prose
    edge_cases: Annotated[tuple[_Prose, ...], _ONE_OR_MANY] = Field(default=(), max_length=50)
    documents: Annotated[tuple[_Path, ...], _ONE_OR_MANY] = ()
    """The files and folders from whose passages the items are written."""
    closed_book: bool = False
    """Whether an item is its question alone, with its passage as a reference for scorers."""
    size: int = Field(ge=1, le=5000, strict=True)
    difficulty: DifficultyTarget = Field(default_factory=DifficultyTarget)
    unanswerable: float = Field(default=0, ge=0, le=0.5)
    """The share of candidates that should lack the information for an answer."""
    per_template: int = Field(default=3, ge=1, le=1000)
    """How many items are drawn from each template.

    They share a `group`, so more of them add less evidence than more templates do.
    """
    scorer: ScorerSettings | None = None
    shortcuts: Annotated[tuple[Shortcut, ...], _ONE_OR_MANY] = get_args(Shortcut)
    """Unless the spec gives this key, the designer chooses among them."""
    public_sets: Annotated[tuple[Text, ...], _ONE_OR_MANY] = ()
    keep: float = Field(default=0.3, gt=0, le=0.9)
    """With --from, the share of `size` that is carried over."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    models: dict[Name, ModelSettings] = Field(default_factory=dict)
    roles: Roles
    pilot: Pilot
    limits: SpecLimits

    @model_validator(mode="after")
    def _check_closed_book_has_documents(self) -> Self:
        if self.closed_book and not self.documents:
            raise ValueError("closed_book needs `documents`, from which the items are written")
        return self

    @property
    def target(self) -> DifficultyTarget | None:
        """The difficulty target, or None if the spec has documents and states none.

        Such a benchmark guards a product, and a capable model should answer all of its items.
        """
        is_guard = self.documents and "difficulty" not in self.model_fields_set
        return None if is_guard else self.difficulty

    def brief(self, *, edge_cases: bool = True) -> str:
        """Returns the description of the capability that goes into the roles' prompts."""
        edges = "".join(f"\n- {case}" for case in self.edge_cases if edge_cases)
        return (
            f"Capability: {self.capability}\nSuccess: {self.success}\nFailure: {self.failure}"
            + (f"\nEdge cases:{edges}" if edges else "")
        )

    def apply_to(self, project: Project) -> Project:
        """Returns the project with the spec's models added.

        The spec's difficulty target also becomes the audit's, unless the project sets its own.
        """
        difficulty = Limits(at_least=self.difficulty.low, at_most=self.difficulty.high)
        changes = {
            "models": project.settings.models | self.models,
            "quality": ({"difficulty": difficulty} if self.target else {})
            | project.quality(self.name or ""),
        }
        return replace(project, settings=project.settings.model_copy(update=changes))


def read_spec(path: Path, *, named: bool = True) -> Spec:
    """Reads a spec file. If `named` is true, a spec without a name takes the file's stem.

    Documents, and a public set that names a file, are resolved from the spec's folder.
    """
    given = load_yaml(path)
    if given is None:
        raise InputError(f"{path} is empty. It should describe a capability; see `author --help`.")
    if isinstance(given, dict):
        given = {key: value for key, value in given.items() if value is not None}
        if named:
            given.setdefault("name", re.sub(r"[^\w-]+|^-", "_", path.stem)[:80])
    spec = validate_as(Spec, given, str(path))
    folder = path.absolute().parent
    beside = {name: folder / name for name in spec.public_sets}
    sets = tuple(str(file) if file.is_file() else name for name, file in beside.items())
    documents = tuple(os.path.normpath(folder / each) for each in spec.documents)
    return spec.model_copy(update={"public_sets": sets, "documents": documents})
