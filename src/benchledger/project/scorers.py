"""From a scorer as the user wrote it to one that can be hashed and rebuilt."""

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.validation import validated
from benchledger.models.keys import refuse_keys
from benchledger.project.judges import resolve_judge
from benchledger.project.project import Project
from benchledger.project.settings import BenchmarkSettings, ScorerSettings
from benchledger.scoring.episodes.environment import DEFAULT_MAX_STEPS, Environment
from benchledger.scoring.registry import build_scorer
from benchledger.scoring.several import Parts, Several


def resolve_scorer(project: Project, settings: ScorerSettings) -> ScorerSpec:
    if settings.name == "judge":
        spec = resolve_judge(project, settings.arguments).spec
        refuse_keys({"rubric": spec.arguments.get("rubric")}, "the judge")
        return spec
    if settings.name == Several.name:
        return _several(project, settings.arguments.get("scorers"))
    refuse_keys(settings.arguments, f"the scorer {settings.name}")
    return build_scorer(settings.name, settings.arguments, project.folder).spec


def own_environment(project: Project, settings: BenchmarkSettings) -> Environment | None:
    if not (given := settings.environment):
        return None
    steps = settings.max_steps or DEFAULT_MAX_STEPS
    return Environment.own(given.name, given.arguments, steps, project.folder)


def scorer_over(project: Project, usual: ScorerSpec, settings: BenchmarkSettings) -> ScorerSpec:
    """The settings' scorer replaces the usual one. Beside an environment, it gives a metric."""
    chosen = settings.scorer
    if not usual.environment:
        if settings.max_steps:
            raise InputError(
                f"max_steps limits episodes, and {settings.suite} has none. Remove it."
            )
        return resolve_scorer(project, chosen) if chosen else usual
    if not (chosen or settings.max_steps):
        return usual
    environment = Parts.of(usual).primary if usual.name == Several.name else usual
    if settings.max_steps:
        arguments = environment.arguments | {"max_steps": settings.max_steps}
        environment = environment.model_copy(update={"arguments": arguments})
    if not chosen:
        return environment
    several = chosen.name == Several.name
    listed = chosen.arguments.get("scorers") if several else [chosen.model_dump()]
    return _several(project, listed, environment)


def _several(project: Project, listed: object, first: ScorerSpec | None = None) -> ScorerSpec:
    if not isinstance(listed, list) or not listed:
        raise InputError("scorers should be a list of one or more, such as [numeric, exact].")
    parts: list[tuple[ScorerSpec, object, object]] = [(first, None, True)] if first else []
    for given in listed:
        settings = validated(ScorerSettings, given, "In scorers")
        arguments = dict(settings.arguments)
        alias, primary = arguments.pop("as", None), arguments.pop("primary", None)
        spec = resolve_scorer(project, settings.model_copy(update={"arguments": arguments}))
        parts.append((spec, alias, primary))
    return Parts.chosen(parts).spec
