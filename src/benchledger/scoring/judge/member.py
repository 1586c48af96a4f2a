"""Reads the settings of a panel of judges, and asks one judge for a verdict."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, JsonValue, field_validator

from benchledger.domain.errors import InputError
from benchledger.domain.hashing import drop_empty
from benchledger.domain.items import Item
from benchledger.domain.models import CallLimits, ModelAccess, ModelSpec
from benchledger.domain.responses import FILTERED, Response
from benchledger.domain.values import FrozenModel, JsonObject, validate_as
from benchledger.llm.base import CallError, Model
from benchledger.llm.keys import refuse_keys, refuse_model_keys
from benchledger.llm.prompts import PromptBuilder
from benchledger.llm.registry import build_model, is_function
from benchledger.llm.schema_fallback import SchemaFallback
from benchledger.llm.settings import FromFile, JudgeSettings
from benchledger.scoring.base import Ask, ProjectLookup, ScoringError
from benchledger.scoring.judge.case import CaseView, Extra
from benchledger.scoring.judge.verdicts import REMINDER, AnyVerdict, InvalidVerdictError

_TRIES = 3
_VERSIONED_FIELDS = {"id", "parameters", "system", "prompt", "revision"}

JUDGE_SCORER = "The judge scorer"


@dataclass(frozen=True)
class PanelMember:
    """One judge of a panel: its model and the limits on calls to it."""

    spec: ModelSpec
    limits: CallLimits
    structured: bool
    """Whether the provider is asked to enforce the verdict's schema."""

    @classmethod
    def from_stored(cls, identity: dict[str, Any], access: dict[str, Any], folder: Path) -> Self:
        """Rebuilds a judge from the stored results of its `identity` and `access` methods."""
        spec = ModelSpec(
            name=identity["id"],
            access=ModelAccess(**access.get("model", {}), folder=str(folder)),
            **{key: value for key, value in identity.items() if key in _VERSIONED_FIELDS},
        )
        return cls(spec, CallLimits(**access.get("manners", {})), identity.get("structured", True))

    @cached_property
    def model(self) -> Model:
        return build_model(self.spec)

    def identity(self) -> dict[str, Any]:
        """Returns what identifies this judge in the benchmark version.

        Only code and weights are loaded for this, so a version is known without an API key.
        """
        refuse_model_keys(self.spec)
        has_files = self.spec.id.startswith("local/") or is_function(self.spec.id)
        return drop_empty(
            self.spec.model_dump(mode="json", include=_VERSIONED_FIELDS)
            | {"version": self.model.version.hash() if has_files else None}
        ) | ({} if self.structured else {"structured": False})

    def access(self) -> dict[str, Any]:
        """Returns how the judge is reached, which is stored but is not part of the version.

        That covers its address, key variable, price and call limits.
        """
        model = self.spec.access.model_dump(mode="json", exclude={"folder"}, exclude_defaults=True)
        return {"model": model, "manners": self.limits.model_dump(exclude_defaults=True)}

    async def ask_for_verdict(
        self, prompt: str, schema: JsonObject, read: Callable[[Response], AnyVerdict], ask: Ask
    ) -> AnyVerdict:
        """Asks for a verdict, and asks again if the reply is invalid.

        Each retry adds what was wrong to the prompt, since at temperature 0 the same prompt would
        get the same reply. `read` parses a reply, or raises `InvalidVerdictError`. Raises
        `ScoringError` if the call fails or no reply is valid.
        """
        problem = ""
        for _ in range(_TRIES):
            text = prompt + (REMINDER.format(problem=problem) if problem else "")
            request = self.prompt_builder.request(Item(id="verdict", input=text))
            try:
                reply = await self.schemas.ask(
                    partial(ask, self.model), request, schema if self.structured else None
                )
                if reply.finish_reason == FILTERED:
                    raise ScoringError(
                        f"The judge {self.spec.id} gave no verdict: a content filter refused it. "
                        f"{reply.finish_detail or ''}".strip()
                    )
                return read(reply)
            except InvalidVerdictError as error:
                problem = str(error)
            except CallError as error:
                raise ScoringError(self._call_failure_message(error)) from error
        advice = " Raise the judge's max_tokens." if "cut off" in problem else ""
        raise ScoringError(
            f"The judge {self.spec.id} gave no valid verdict in {_TRIES} replies. "
            f"Of the last: {problem}.{advice}"
        )

    @cached_property
    def schemas(self) -> SchemaFallback:
        return SchemaFallback(self.spec.id)

    @cached_property
    def prompt_builder(self) -> PromptBuilder:
        return PromptBuilder(None, self.spec)

    def _call_failure_message(self, error: CallError) -> str:
        advice = " If it takes no temperature, set `temperature: null` on the judge."
        message = f"The judge {self.spec.id} gave no verdict. {error}"
        return message + advice if error.kind == "rejected" else message


def check_panel(members: list[PanelMember], panel: str) -> None:
    """Raises `InputError` unless the judges are distinct and odd in number (three for tiebreak)."""
    ids = [member.spec.id for member in members]
    if len(set(ids)) < len(ids):
        raise InputError("A panel needs judges with different ids. Name each model once.")
    if panel == "tiebreak" and len(ids) != 3:
        raise InputError(
            f"`panel: tiebreak` takes three judges, not {len(ids)}: two, and one to decide."
        )
    if len(ids) % 2 == 0:
        raise InputError(f"A panel of {len(ids)} judges can tie. Name an odd number of them.")


class _Rubric(FrozenModel):
    required: tuple[str, ...] = ()
    partial: tuple[str, ...] = ()
    fail: tuple[str, ...] = ()

    @field_validator("*", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        elements = given if isinstance(given, list) else [] if given is None else [given]
        return [str(each) if type(each) in (int, float) else each for each in elements]


class _PanelSettings(JudgeSettings):
    """A judging scorer's arguments. Any `JudgeSettings` among them apply to every judge."""

    id: None = None  # type: ignore[assignment]
    model: str | JsonObject | None = None
    models: list[str | JsonObject] | None = None
    panel: Literal["majority", "tiebreak"] = "majority"
    rubric: JsonValue = None
    show: list[Extra] = Field(default_factory=list)
    ratings: bool = True

    @field_validator("models", "show", mode="before")
    @classmethod
    def _list_as_text(cls, given: Any) -> Any:
        """Accepts the command line's form: models=A,B,C."""
        if isinstance(given, str):
            return [each.strip() for each in given.strip("[]").split(",")]
        return given

    @field_validator("price", mode="before")
    @classmethod
    def _price_as_text(cls, given: Any) -> Any:
        """Accepts the command line's form: price=0.15,0.60."""
        if not isinstance(given, str):
            return given
        if given.count(",") != 1:
            raise ValueError("give dollars per million input and output tokens: 0.15,0.60")
        return dict(zip(("input", "output"), map(str.strip, given.split(",")), strict=True))


class JudgePanel(NamedTuple):
    members: list[PanelMember]
    rubric: JsonValue
    tiebreak: bool
    view: CaseView
    ratings: bool


def read_panel(arguments: JsonObject, project: ProjectLookup, name: str) -> JudgePanel:
    """Resolves the arguments of the scorer `name` to its judges, and to what they are shown."""
    where = f"The {name} scorer"
    if "id" in arguments:
        raise InputError(f"{where} names its model with `model`, not `id`.")
    settings = validate_as(_PanelSettings, arguments, where)
    if bool(settings.model) == bool(settings.models):
        raise InputError(
            f"{where} needs either `model` or a panel's `models`: {{name: {name}, model: "
            "openai/gpt-5.4} in benchledger.yaml, or --scorer-arg model=openai/gpt-5.4."
        )
    shared = settings.model_dump(include=set(JudgeSettings.model_fields), exclude_unset=True)
    references = [settings.model] if settings.model else settings.models or []
    members = [project.judge(each, shared, where) for each in references]
    check_panel(members, settings.panel)
    rubric = read_rubric(settings.rubric, project, f"{JUDGE_SCORER}'s rubric")
    view = CaseView(tuple(sorted(set(settings.show))))
    return JudgePanel(members, rubric, settings.panel == "tiebreak", view, settings.ratings)


def read_rubric(given: JsonValue, project: ProjectLookup, where: str) -> JsonValue:
    """Reads a rubric that is a text, a file or lists, and refuses one that holds an API key."""
    rubric = _parse_rubric(given, project, where)
    refuse_keys({"rubric": rubric}, "the judge")
    return rubric


def _parse_rubric(given: JsonValue, project: ProjectLookup, where: str) -> JsonValue:
    if given is None or isinstance(given, str):
        return project.text(given)
    if isinstance(given, dict) and "file" in given:
        return project.text(validate_as(FromFile, given, where))
    lists = {"required": given} if isinstance(given, list) else given
    return validate_as(_Rubric, lists, where).model_dump(mode="json", exclude_defaults=True) or None
