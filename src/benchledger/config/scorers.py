"""Builds the scorers that a project's settings name, with what they refer to in the project."""

from dataclasses import dataclass
from typing import Any

from benchledger.config.judges import resolve_member
from benchledger.config.project import Project
from benchledger.config.settings import BenchmarkSettings
from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.llm.settings import FromFile
from benchledger.scoring.composite import Several
from benchledger.scoring.episodes.environment import DEFAULT_MAX_STEPS, Environment
from benchledger.scoring.judge.member import Member
from benchledger.scoring.registry import ScorerBuilder


@dataclass(frozen=True)
class _Lookup:
    project: Project

    def text(self, setting: str | FromFile | None) -> str | None:
        return self.project.text(setting)

    def judge(self, reference: Any, shared: dict[str, Any], where: str) -> Member:
        return resolve_member(self.project, reference, shared, where)


def scorer_builder(project: Project) -> ScorerBuilder:
    return ScorerBuilder(project.folder, _Lookup(project))


def resolve_scorer(project: Project, settings: ScorerSettings) -> ScorerSpec:
    return scorer_builder(project).build(settings).spec


def own_environment(project: Project, settings: BenchmarkSettings) -> Environment | None:
    if not (given := settings.environment):
        return None
    steps = settings.max_steps or DEFAULT_MAX_STEPS
    return Environment.own(given.name, given.arguments, steps, project.folder)


def scorer_over(project: Project, usual: ScorerSpec, settings: BenchmarkSettings) -> ScorerSpec:
    """The settings' scorer replaces the usual one. Beside an environment, it gives a metric."""
    chosen, environment = settings.scorer, usual.environment
    if not environment:
        if settings.max_steps:
            raise InputError(
                f"max_steps limits episodes, and {settings.suite} has none. Remove it."
            )
        return resolve_scorer(project, chosen) if chosen else usual
    if not (chosen or settings.max_steps):
        return usual
    if settings.max_steps:
        environment = Environment.with_max_steps(environment, settings.max_steps)
    if not chosen:
        return environment
    return Several.spec_beside(environment, chosen, scorer_builder(project))
