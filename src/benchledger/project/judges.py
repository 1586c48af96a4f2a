"""From the settings of a `judge` scorer to its panel."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import JsonValue, field_validator

from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.validation import validated
from benchledger.domain.values import Frozen, JsonObject
from benchledger.models.registry import is_function
from benchledger.project.models import configured_manners, resolve_model
from benchledger.project.project import PROJECT_FILE, Project
from benchledger.project.settings import FromFile, JudgeSettings, ModelSettings
from benchledger.scoring.judge.member import Member, check_panel
from benchledger.scoring.judge.scorer import Judge

_WHERE = "The judge scorer"
# How a model under `models:` answers. A change to these must not make a new benchmark version.
_FOR_ANSWERING = {"system", "prompt", "temperature", "baseline"}


class _Rubric(Frozen):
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


def resolve_judge(project: Project, arguments: JsonObject) -> Judge:
    if "id" in arguments:
        raise InputError(f"{_WHERE} names its model with `model`, not `id`.")
    settings = validated(_PanelSettings, arguments, _WHERE)
    if bool(settings.model) == bool(settings.models):
        raise InputError(
            f"{_WHERE} needs either `model` or a panel's `models`: {{name: judge, model: "
            "openai/gpt-4o} in benchledger.yaml, or --scorer-arg model=openai/gpt-4o."
        )
    shared = settings.model_dump(include=set(JudgeSettings.model_fields), exclude_unset=True)
    references = [settings.model] if settings.model else settings.models or []
    members = [resolve_member(project, each, shared) for each in references]
    check_panel(members, settings.panel)
    return Judge(members, _rubric(project, settings.rubric), settings.panel == "tiebreak")


def resolve_member(
    project: Project, reference: Any, shared: dict[str, Any], where: str = _WHERE
) -> Member:
    """What is written closer to the benchmark wins."""
    given = (
        _named(project, reference, where) | shared
        if isinstance(reference, str)
        else shared | reference
    )
    settings = validated(JudgeSettings, given, where)
    # A function gets a temperature only if it has a parameter for one.
    if "temperature" not in given and not is_function(settings.id):
        given["temperature"] = 0
    given.pop("structured", None)
    models = {settings.id: validated(ModelSettings, given, where)}
    alone = replace(project, settings=project.settings.model_copy(update={"models": models}))
    spec = resolve_model(alone, settings.id)
    return Member(spec, configured_manners(alone, settings.id), settings.structured)


def _named(project: Project, name: str, where: str) -> dict[str, Any]:
    judges, models = project.settings.judges, project.settings.models
    if name in judges:
        return judges[name].model_dump(exclude_unset=True)
    if name in models:
        return models[name].model_dump(exclude_unset=True, exclude=_FOR_ANSWERING)
    if "/" in name or ":" in name:
        return {"id": name}
    hint = suggestion(name, [*judges, *models]) or f"Name one under `judges:` in {PROJECT_FILE}."
    kind = "judge" if where == _WHERE else "model"
    raise InputError(f"There is no {kind} {name}. {hint} Or give an id such as openai/gpt-4o.")


def _rubric(project: Project, given: JsonValue) -> JsonValue:
    where = f"{_WHERE}'s rubric"
    if given is None or isinstance(given, str):
        return project.text(given)
    if isinstance(given, dict) and "file" in given:
        return project.text(validated(FromFile, given, where))
    lists = {"required": given} if isinstance(given, list) else given
    return validated(_Rubric, lists, where).model_dump(mode="json", exclude_defaults=True) or None
