"""From a model's name or id to all that is needed to ask it."""

from typing import Any

from benchledger.config.project import PROJECT_FILE, Project
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.models import CallLimits, ModelAccess, ModelSpec
from benchledger.domain.values import validated
from benchledger.llm.keys import refuse_model_keys
from benchledger.llm.settings import ModelSettings


def resolve_model(
    project: Project, reference: str, *, name: str | None = None, **overrides: Any
) -> ModelSpec:
    """A model of the project file, or else one with this id. `overrides` are ModelSettings."""
    configured = project.settings.models.get(reference)
    if configured is None and "/" not in reference and ":" not in reference:
        hint = suggestion(reference, project.settings.models)
        raise InputError(
            f"There is no model {reference}. {hint or f'Name one in {PROJECT_FILE}.'} Or give an "
            "id with its provider: openai/gpt-4o-mini, endpoint/NAME, local/HF_REPO or "
            "python:module:function."
        )
    given: dict[str, Any] = {"id": reference}
    if configured:
        given = configured.model_dump(exclude_unset=True)
    parameters = given.get("parameters", {}) | (overrides.pop("parameters", None) or {})
    given |= {key: value for key, value in overrides.items() if value is not None}
    where = f"The model {reference}"
    settings = validated(ModelSettings, given | {"parameters": parameters}, where)
    access = settings.model_dump(include=set(ModelAccess.model_fields))
    spec = {
        "name": name or reference,
        "id": settings.id,
        "parameters": settings.request_parameters(),
        "system": project.text(settings.system),
        "prompt": project.text(settings.prompt),
        "revision": settings.revision,
        "access": validated(ModelAccess, access | {"folder": str(project.folder)}, where),
    }
    resolved = validated(ModelSpec, spec, where)
    refuse_model_keys(resolved)
    return resolved


def configured_limits(project: Project, reference: str) -> CallLimits:
    settings = project.settings.models.get(reference) or project.settings.judges.get(reference)
    return CallLimits(
        **settings.model_dump(include=set(CallLimits.model_fields)) if settings else {}
    )
