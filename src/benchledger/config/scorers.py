"""Builds a benchmark's scorer, and its judges, from the project's settings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchledger.config.models import configured_limits, resolve_model
from benchledger.config.project import PROJECT_FILE, Project
from benchledger.config.settings import BenchmarkSettings
from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.items import Item
from benchledger.domain.models import CALLABLE, HTTP
from benchledger.domain.preferences import PreferenceRule
from benchledger.domain.values import validate_as
from benchledger.llm.registry import is_function
from benchledger.llm.settings import FromFile, JudgeSettings, ModelSettings
from benchledger.scoring.base import Scorer
from benchledger.scoring.composite import Several
from benchledger.scoring.episodes.environment import DEFAULT_MAX_STEPS, Environment
from benchledger.scoring.judge.member import JUDGE_SCORER, PanelMember, read_rubric
from benchledger.scoring.judge.pairwise import PairwiseJudge
from benchledger.scoring.registry import ScorerBuilder

# A model under `models:` judges without these, so editing them makes no new benchmark version.
_ANSWERING_SETTINGS = {"system", "prompt", "temperature", "baseline"}
_PAIRWISE_JUDGE = "The judge"


def resolve_member(
    project: Project,
    reference: Any,
    shared: dict[str, Any],
    where: str,
    default_temperature: float = 0,
) -> PanelMember:
    """Resolves a judge, or another model that benchledger calls itself, from a name, id or mapping.

    `shared` overrides the settings of a named model, and a mapping overrides `shared`, so that what
    is written closer to the benchmark wins. Where none of them sets a temperature, the spec has
    the default, whether or not the model takes one.
    """
    given = (
        _named_settings(project, reference, where) | shared
        if isinstance(reference, str)
        else shared | reference
    )
    settings = validate_as(JudgeSettings, given, where)
    # A function gets a temperature only if it has a parameter for one, and a service has its own.
    takes_any = settings.id != HTTP and not is_function(settings.id)
    gets_default = takes_any and "temperature" not in given | settings.parameters
    if gets_default:
        given["temperature"] = default_temperature
    given.pop("structured", None)
    if settings.id.startswith(CALLABLE):  # Its token finds the object, and is no part of its id.
        given["id"] = settings.id.partition("#")[0]
    models = {settings.id: validate_as(ModelSettings, given, where)}
    judge_project = replace(
        project, settings=project.settings.model_copy(update={"models": models})
    )
    spec = resolve_model(judge_project, settings.id).model_copy(update={"variables": ()})
    if gets_default and not spec.id.startswith("local/"):  # Local weights take any temperature.
        access = spec.access.model_copy(update={"has_default_temperature": True})
        spec = spec.model_copy(update={"access": access})
    return PanelMember(spec, configured_limits(judge_project, settings.id), settings.structured)


def _named_settings(project: Project, name: str, where: str) -> dict[str, Any]:
    """Returns the settings of a name under `judges` or `models`, or of a bare model id."""
    judges, models = project.settings.judges, project.settings.models
    if name in judges:
        return judges[name].model_dump(exclude_unset=True)
    project.settings.refuse_matrix(name)
    if name in models:
        # `temperature: null` stays, since it says that the model takes none.
        kept = {"temperature"} if models[name].temperature is None else set()
        return models[name].model_dump(exclude_unset=True, exclude=_ANSWERING_SETTINGS - kept)
    if "/" in name or ":" in name:
        return {"id": name}
    hint = suggestion(name, [*judges, *models]) or f"Name one under `judges:` in {PROJECT_FILE}."
    kind = "judge" if where in (JUDGE_SCORER, _PAIRWISE_JUDGE) else "model"
    raise InputError(f"There is no {kind} {name}. {hint} Or give an id such as openai/gpt-5.4.")


@dataclass(frozen=True)
class _Lookup:
    """Implements `ProjectLookup` for a project."""

    project: Project

    def text(self, setting: str | FromFile | None) -> str | None:
        return self.project.text(setting)

    def judge(self, reference: Any, shared: dict[str, Any], where: str) -> PanelMember:
        return resolve_member(self.project, reference, shared, where)


def resolve_pairwise_judge(
    project: Project, rule: PreferenceRule, access: dict[str, Any] | None = None
) -> PairwiseJudge:
    """Resolves a preference's judge and rubric. `access` overrides the judge's own settings."""
    member = resolve_member(project, rule.judge, access or {}, _PAIRWISE_JUDGE)
    rubric = read_rubric(rule.rubric, _Lookup(project), "The preference's rubric")
    name = member.spec.id if member.spec.token else rule.judge
    return PairwiseJudge.of(name, member, rubric)


def reference_columns(settings: BenchmarkSettings, scorers: Iterable[Scorer]) -> list[str]:
    """Returns the columns that only scorers read: those that are listed, and those they need."""
    needed = (each.dataset_needs.references for each in scorers if each.dataset_needs)
    return sorted(set(settings.references).union(*needed))


def scorer_builder(project: Project) -> ScorerBuilder:
    return ScorerBuilder(project.folder, _Lookup(project))


def resolve_scorer(project: Project, settings: ScorerSettings) -> ScorerSpec:
    return scorer_builder(project).build(settings).spec


def build_environment(project: Project, settings: BenchmarkSettings) -> Environment | None:
    """Builds the user's environment that a benchmark's settings name, if they name one."""
    if not (given := settings.environment):
        return None
    steps = settings.max_steps or DEFAULT_MAX_STEPS
    return Environment.from_custom_code(given.name, given.arguments, steps, project.folder)


def override_scorer(
    project: Project, usual: ScorerSpec, settings: BenchmarkSettings, items: Sequence[Item]
) -> ScorerSpec:
    """Returns the spec that results from applying a benchmark's settings to its usual scorer.

    A scorer in the settings replaces the usual one. An environment is never replaced: it still
    gives the score, and the settings' scorers add metrics.
    """
    chosen, environment = settings.scorer, usual.environment
    if not environment:
        if settings.max_steps:
            raise InputError(
                f"max_steps limits episodes, and {settings.suite} has none. Remove it."
            )
        return scorer_builder(project).build(chosen).for_items(items).spec if chosen else usual
    if not (chosen or settings.max_steps):
        return usual
    if settings.max_steps:
        environment = Environment.with_max_steps(environment, settings.max_steps)
    if not chosen:
        return environment
    return Several.spec_with_metrics(environment, chosen, scorer_builder(project), items)
