"""A spec with its models, scorer and public sets looked up, before anything is stored or spent."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchledger.authoring.agents import Agent, make_agent
from benchledger.authoring.base import anchors_of
from benchledger.authoring.similarity import PublicSets
from benchledger.authoring.spec import ROLES, Role, Spec
from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.models import resolve_model
from benchledger.config.project import Project
from benchledger.config.scorers import resolve_scorer
from benchledger.domain.benchmarks import Benchmark, ScorerSpec, draft_name
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import content_hash
from benchledger.domain.items import Item
from benchledger.formats.datasets import is_dataset_file, read_dataset
from benchledger.llm.base import Model
from benchledger.llm.budget import require_prices
from benchledger.llm.keys import refuse_keys
from benchledger.llm.registry import build_model, is_function
from benchledger.scoring.base import Scorer
from benchledger.scoring.registry import load_scorer, scorer_class

_GENERATOR_TEMPERATURE = 0.8
# A change to these makes no new work: the candidates that were paid for stay good.
_NOT_IDENTITY = {"limits", "models", "roles", "pilot", "public_sets", "scorer", "name"}


@dataclass(frozen=True, kw_only=True)
class ResolvedSpec:
    project: Project
    spec: Spec
    name: str
    agents: dict[Role, Agent]
    pilots: tuple[Model, ...]
    held_out: Model
    called: tuple[Model, ...]
    """Every model that may be called, judges included."""
    scorer: Scorer | None
    """None if it follows from the answers, as for any dataset file."""
    public_sets: PublicSets
    base: Benchmark | None
    anchors: tuple[Item, ...]

    @classmethod
    def of(cls, project: Project, spec: Spec, base: Benchmark | None = None) -> Self:
        anchors = anchors_of(base, spec) if base else ()
        name = base.name if base else spec.name
        if not name or name == draft_name(name):
            raise InputError("Give the spec a `name` for its benchmark, not ending in .draft.")
        project = spec.model_copy(update={"name": name}).within(project)
        # The spec is stored whole, even a model that it does not use.
        refuse_keys(spec.model_dump(mode="json"), "the spec")
        agents = {role: _agent(project, role, spec.roles.model(role)) for role in ROLES}
        named = (*spec.pilot.models, spec.pilot.held_out)
        *pilots, held_out = (build_model(resolve_model(project, each)) for each in named)
        _check_held_out(held_out, pilots)
        scorer = _scorer(project, spec, base)
        acting = {agent.spec.model_dump_json(): agent.spec for agent in agents.values()}
        judges = [judge for judge, _ in scorer.judges] if scorer else []
        called = (*map(build_model, acting.values()), *pilots, held_out, *judges)
        require_prices(spec.limits, called)
        return cls(
            project=project,
            spec=spec,
            name=name,
            agents=agents,
            pilots=tuple(pilots),
            held_out=held_out,
            called=called,
            scorer=scorer,
            public_sets=PublicSets({each: _public(project, each) for each in spec.public_sets}),
            base=base,
            anchors=anchors,
        )

    @property
    def is_held_out_unseen(self) -> bool:
        """False if that model also has a role, and so helped to write the items."""
        return all(agent.spec.id != self.held_out.spec.id for agent in self.agents.values())

    def work(self, revises: str | None) -> str:
        """The same for the same task and models, so that giving a command again resumes it."""
        models = (*(agent.spec for agent in self.agents.values()), *(m.spec for m in self.pilots))
        identity = {
            "name": self.name,
            "revises": revises,
            "spec": self.spec.model_dump(mode="json", exclude=_NOT_IDENTITY, exclude_defaults=True),
            "models": [model.version({}).hash() for model in models],
            "scorer": self.scorer.spec.identity() if self.scorer else None,
            "public_sets": sorted(Path(each).name for each in self.spec.public_sets),
        }
        return f"author-{content_hash('authoring', identity)[:12]}"

    async def reach(self) -> None:
        """Raises `InputError` now for a model that could not be reached when its turn came."""
        for model in {(m.spec.id, m.spec.access.api_base): m for m in self.called}.values():
            try:
                await model.open()
            finally:
                await model.close()


def _agent(project: Project, role: Role, model: str) -> Agent:
    """At temperature 0, a generator would write much the same for every order."""
    configured = project.settings.judges.get(model) or project.settings.models.get(model)
    if configured and "temperature" in configured.model_fields_set:
        return make_agent(project, role, model, temperature=configured.temperature)
    if role == "generator" and not is_function(configured.id if configured else model):
        return make_agent(project, role, model, temperature=_GENERATOR_TEMPERATURE)
    return make_agent(project, role, model)


def _check_held_out(held_out: Model, pilots: list[Model]) -> None:
    for pilot in pilots:
        if pilot.version == held_out.version:
            raise InputError(
                f"{held_out.spec.name} is the same model as the pilot {pilot.spec.name}, so it "
                "would not be held out. Name another as pilot.held_out."
            )


def _scorer(project: Project, spec: Spec, base: Benchmark | None) -> Scorer | None:
    chosen: ScorerSpec | None = base.scorer if base else None
    if spec.scorer:
        if scorer_class(spec.scorer.name).traits.needs:
            raise InputError(
                f"The generator writes questions with short answers, which the {spec.scorer.name} "
                "scorer cannot grade. Name a scorer of text, such as numeric, or a judge."
            )
        chosen = resolve_scorer(project, spec.scorer)
    return load_scorer(chosen, project.folder) if chosen else None


def _public(project: Project, reference: str) -> tuple[Item, ...]:
    """A file is only read, since its items need not suit any scorer."""
    if is_dataset_file(reference):
        return read_dataset(Path(reference))
    return resolve_benchmark(project, reference).items
