"""Looks up the model that a judge or an agent is given."""

from dataclasses import replace
from typing import Any

from benchledger.config.models import configured_limits, resolve_model
from benchledger.config.project import PROJECT_FILE, Project
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.values import validated
from benchledger.llm.registry import is_function
from benchledger.llm.settings import JudgeSettings, ModelSettings
from benchledger.scoring.judge.member import WHERE, Member

# How a model under `models:` answers. A change to these must not make a new benchmark version.
_FOR_ANSWERING = {"system", "prompt", "temperature", "baseline"}


def resolve_member(project: Project, reference: Any, shared: dict[str, Any], where: str) -> Member:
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
    return Member(spec, configured_limits(alone, settings.id), settings.structured)


def _named(project: Project, name: str, where: str) -> dict[str, Any]:
    judges, models = project.settings.judges, project.settings.models
    if name in judges:
        return judges[name].model_dump(exclude_unset=True)
    if name in models:
        return models[name].model_dump(exclude_unset=True, exclude=_FOR_ANSWERING)
    if "/" in name or ":" in name:
        return {"id": name}
    hint = suggestion(name, [*judges, *models]) or f"Name one under `judges:` in {PROJECT_FILE}."
    kind = "judge" if where == WHERE else "model"
    raise InputError(f"There is no {kind} {name}. {hint} Or give an id such as openai/gpt-4o.")
