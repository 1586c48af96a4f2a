"""The `judge` scorer's settings, and the panel and rubric that they lead to."""

from typing import Any, Literal, NamedTuple

from pydantic import JsonValue, field_validator

from benchledger.domain.errors import InputError
from benchledger.domain.values import FrozenModel, JsonObject, validated
from benchledger.llm.keys import refuse_keys
from benchledger.llm.settings import FromFile, JudgeSettings
from benchledger.scoring.base import ProjectLookup
from benchledger.scoring.judge.member import Member, check_panel

WHERE = "The judge scorer"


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
    """The settings of a judge may stand here too, and then hold for every one."""

    id: None = None  # type: ignore[assignment]
    model: str | JsonObject | None = None
    models: list[str | JsonObject] | None = None
    panel: Literal["majority", "tiebreak"] = "majority"
    rubric: JsonValue = None

    @field_validator("models", mode="before")
    @classmethod
    def _models_as_text(cls, given: Any) -> Any:
        """As a command line gives them: models=A,B,C."""
        if isinstance(given, str):
            return [model.strip() for model in given.strip("[]").split(",")]
        return given

    @field_validator("price", mode="before")
    @classmethod
    def _price_as_text(cls, given: Any) -> Any:
        """As a command line gives it: price=0.15,0.60."""
        if not isinstance(given, str):
            return given
        if given.count(",") != 1:
            raise ValueError("give dollars per million input and output tokens: 0.15,0.60")
        return dict(zip(("input", "output"), map(str.strip, given.split(",")), strict=True))


class Panel(NamedTuple):
    members: list[Member]
    rubric: JsonValue
    tiebreak: bool


def read_panel(arguments: JsonObject, project: ProjectLookup) -> Panel:
    if "id" in arguments:
        raise InputError(f"{WHERE} names its model with `model`, not `id`.")
    settings = validated(_PanelSettings, arguments, WHERE)
    if bool(settings.model) == bool(settings.models):
        raise InputError(
            f"{WHERE} needs either `model` or a panel's `models`: {{name: judge, model: "
            "openai/gpt-4o} in benchledger.yaml, or --scorer-arg model=openai/gpt-4o."
        )
    shared = settings.model_dump(include=set(JudgeSettings.model_fields), exclude_unset=True)
    references = [settings.model] if settings.model else settings.models or []
    members = [project.judge(each, shared, WHERE) for each in references]
    check_panel(members, settings.panel)
    rubric = _rubric(settings.rubric, project)
    refuse_keys({"rubric": rubric}, "the judge")
    return Panel(members, rubric, settings.panel == "tiebreak")


def _rubric(given: JsonValue, project: ProjectLookup) -> JsonValue:
    where = f"{WHERE}'s rubric"
    if given is None or isinstance(given, str):
        return project.text(given)
    if isinstance(given, dict) and "file" in given:
        return project.text(validated(FromFile, given, where))
    lists = {"required": given} if isinstance(given, list) else given
    return validated(_Rubric, lists, where).model_dump(mode="json", exclude_defaults=True) or None
