"""Looks up what a spec names, and checks it before anything is paid for.

That is its models, scorer, documents and public sets, and the items that a revision keeps.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import ceil
from pathlib import Path
from typing import Self, TypeVar

from benchledger.authoring.citations import is_closed_book, quote_of
from benchledger.authoring.similarity import PublicSets
from benchledger.authoring.spec import ROLES, Role, Spec
from benchledger.config.answer_format import HOW_TO_DECLINE, prompt_with_format
from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.models import resolve_model
from benchledger.config.project import Project
from benchledger.config.scorers import resolve_scorer
from benchledger.domain.benchmarks import Benchmark, ScorerSettings, ScorerSpec, draft_name
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import content_hash, text_hash
from benchledger.domain.items import Item
from benchledger.domain.keys import mask_keys_in_prose
from benchledger.domain.passages import DocumentPassage
from benchledger.formats.datasets import is_dataset_file, read_dataset
from benchledger.formats.documents import Documents, read_documents
from benchledger.llm.base import Model
from benchledger.llm.budget import require_prices
from benchledger.llm.keys import Scrubber, refuse_keys
from benchledger.llm.prompts import template_variables
from benchledger.llm.registry import build_model
from benchledger.scoring.base import Scorer
from benchledger.scoring.composite import Several, listed_scorers
from benchledger.scoring.item_rules import primary_scorer
from benchledger.scoring.registry import load_scorer, scorer_class, traits_of
from benchledger.scoring.retrieval import Retrieval
from benchledger.scoring.text import Contains
from benchledger.sessions.agents import Agent, make_agent
from benchledger.variants.kinds import origins

_Each = TypeVar("_Each")
_FEWEST_ANCHORS = 10
"""With fewer shared items, the interval of the link between two versions is too wide to use."""

_GENERATOR_TEMPERATURE = 0.8
# Spec fields that the work id does not hash as they stand. Of these it takes only what shapes the
# candidates, so that a change to the limits, say, keeps the candidates that were paid for.
_NOT_IDENTITY = {"limits", "models", "roles", "pilot", "public_sets", "scorer", "name", "documents"}


def anchor_items(base: Benchmark, spec: Spec) -> tuple[Item, ...]:
    """Chooses the items of `base` that a revision keeps, so that the trend links the versions.

    They are spread over the categories and groups, without regard to results: items chosen for
    their scores would regress to the mean and bias the link.
    """
    _check_revisable(base, spec)
    variants = origins(base.items)
    originals = _still_supported([item for item in base.items if item.id not in variants], spec)
    count = min(len(originals), max(_FEWEST_ANCHORS, ceil(spec.keep * spec.size - 1e-9)))
    if count >= spec.size:
        raise InputError(
            f"{count} items of {base.name} are kept to link its trend, which leaves no room for "
            f"new ones. Raise the spec's size above {count}."
        )
    groups: dict[str | None, dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
    for item in sorted(originals, key=lambda item: text_hash(f"{spec.seed} {item.id}")):
        groups[item.category][item.group or item.id].append(item)
    return tuple(interleave(interleave(each.values()) for each in groups.values())[:count])


def _still_supported(items: list[Item], spec: Spec) -> list[Item]:
    """Leaves out the items whose quotation the documents no longer have: their key may be old."""
    if not (spec.documents and any(map(quote_of, items))):
        return items
    text = " ".join(" ".join(each.text.split()) for each in _read_documents(spec).passages)
    kept = [item for item in items if " ".join(quote_of(item).split()) in text]
    if not any(map(quote_of, kept)):
        raise InputError(
            "The documents have none of the quotations that the benchmark's items cite, so no item "
            "could link its trend. Check `documents`, or write a new benchmark without --from."
        )
    return kept


def _read_documents(spec: Spec) -> Documents:
    if not spec.documents:
        return Documents()
    scrubber, paths = Scrubber(), [Path(each).absolute() for each in spec.documents]
    return read_documents(paths, lambda text: mask_keys_in_prose(scrubber.text(text)))


def interleave(queues: Iterable[list[_Each]]) -> list[_Each]:
    """Interleaves the lists: the first element of each, then the second of each, and so on."""
    return [each for row in zip_longest(*queues) for each in row if each is not None]


def _check_revisable(base: Benchmark, spec: Spec) -> None:
    if spec.name not in (None, base.name):
        raise InputError(
            f"A trend follows one name, but the spec is named {spec.name} and --from names "
            f"{base.name}. Remove `name` from the spec."
        )
    if spec.scorer:
        raise InputError(
            f"A revision keeps the scorer of {base.name}, so that its trend links. Remove "
            "`scorer` from the spec."
        )
    is_closed = all(map(is_closed_book, base.items))
    if is_closed and not spec.closed_book:
        raise InputError(
            f"{base.name} is closed-book, and a revision stays so. Give the spec its `documents` "
            "and `closed_book: true`."
        )
    if spec.closed_book and not is_closed:
        raise InputError(
            f"{base.name} was not written closed-book from documents, so its items have no passage "
            "to be piloted with. Remove `closed_book`, or write a new benchmark without --from."
        )
    scorer_needs = traits_of(base.scorer).needs
    needs = {
        scorer_needs: scorer_needs,
        "tools": any(item.tools for item in base.items),
        "variables or references": any(
            item.model_variables or (item.references and not is_closed) for item in base.items
        ),
        "further columns for its prompt": base.prompt and template_variables(base.prompt),
    }
    for what in filter(needs.get, needs):
        raise InputError(
            f"{base.name} has {what}, which the generator cannot write. Only benchmarks of "
            "questions and answers can be revised."
        )


def _check_may_decline(spec: Spec, base: Benchmark | None, scorer: Scorer) -> None:
    """Refuses unanswerable items where a model has no sure way to get credit for declining."""
    if spec.closed_book and not primary_scorer(scorer).needs_judge:
        raise InputError(
            "A service declines in its own words, which only a judge can recognise. For "
            "`unanswerable` with `closed_book`, set `scorer: {name: judge, model: MODEL}`."
        )
    if base is None:
        return
    has_format = base.prompt and base.prompt == prompt_with_format(base.prompt, scorer, base.items)
    if has_format and HOW_TO_DECLINE not in str(base.prompt):
        raise InputError(
            f"A revision keeps the prompt of {base.name}, whose answer format leaves no way to "
            "decline. Remove `unanswerable` from the spec, or write a new benchmark."
        )


@dataclass(frozen=True, kw_only=True)
class ResolvedSpec:
    """A spec with its models, scorer and public sets looked up in the project and checked."""

    project: Project
    spec: Spec
    name: str
    agents: dict[Role, Agent]
    pilots: tuple[Model, ...]
    held_out: Model
    called_models: tuple[Model, ...]
    """Every model that may be called, judges included."""
    scorer: Scorer | None
    """None if the scorer is to be chosen from the targets, as for any dataset file."""
    public_sets: PublicSets
    base: Benchmark | None
    """The benchmark that is being revised, if any."""
    anchors: tuple[Item, ...]
    """The items of `base` that the revision keeps."""
    passages: tuple[DocumentPassage, ...] = ()
    """The passages of the spec's documents, in reading order."""
    document_notes: tuple[str, ...] = ()
    """Sentences on what was left out of the documents or masked in them, for the user to read."""

    @classmethod
    def of(cls, project: Project, spec: Spec, base: Benchmark | None = None) -> Self:
        anchors = anchor_items(base, spec) if base else ()
        name = base.name if base else spec.name
        if not name or name == draft_name(name):
            raise InputError("Give the spec a `name` for its benchmark, not ending in .draft.")
        project = spec.model_copy(update={"name": name}).apply_to(project)
        # The spec is stored whole, even a model that it does not use.
        refuse_keys(spec.model_dump(mode="json"), "the spec")
        documents = _read_documents(spec)
        agents = {role: _build_agent(project, role, spec.roles.model(role)) for role in ROLES}
        named = (*spec.pilot.models, spec.pilot.held_out)
        *pilots, held_out = (build_model(resolve_model(project, each)) for each in named)
        _check_held_out(held_out, pilots)
        scorer = _load_spec_scorer(project, spec, base)
        if scorer and spec.unanswerable:
            _check_may_decline(spec, base, scorer)
        role_specs = {agent.spec.model_dump_json(): agent.spec for agent in agents.values()}
        judges = [judge for judge, _ in scorer.judges] if scorer else []
        called = (*map(build_model, role_specs.values()), *pilots, held_out, *judges)
        require_prices(spec.limits, called)
        return cls(
            project=project,
            spec=spec,
            name=name,
            agents=agents,
            pilots=tuple(pilots),
            held_out=held_out,
            called_models=called,
            scorer=scorer,
            public_sets=PublicSets(
                {each: _read_public_set(project, each) for each in spec.public_sets}
            ),
            base=base,
            anchors=anchors,
            passages=documents.passages,
            document_notes=documents.notes,
        )

    def passage(self, passage_id: str | None) -> DocumentPassage | None:
        return next((each for each in self.passages if each.id == passage_id), None)

    def prompt_for(self, scorer: Scorer, items: Sequence[Item]) -> str | None:
        """Returns the benchmark's prompt: its base's, or else the scorer's answer format.

        A closed-book question is sent bare, since a service would search for an instruction too.
        """
        if self.base:
            return self.base.prompt
        return None if self.spec.closed_book else prompt_with_format(None, scorer, items)

    @property
    def is_held_out_unseen(self) -> bool:
        """Whether the held-out model has no role, and so did not help to write the items."""
        return all(agent.spec.id != self.held_out.spec.id for agent in self.agents.values())

    def work_id(self, revises: str | None) -> str:
        """Returns the id under which this authoring is recorded.

        The same task and models give the same id, so repeating a command resumes its work.
        `revises` is the version of the benchmark that is being revised.
        """
        models = (*(agent.spec for agent in self.agents.values()), *(m.spec for m in self.pilots))
        identity: dict[str, object] = {
            "name": self.name,
            "revises": revises,
            "spec": self.spec.model_dump(mode="json", exclude=_NOT_IDENTITY, exclude_defaults=True),
            "models": [model.version({}).hash() for model in models],
            "scorer": self.scorer.spec.identity() if self.scorer else None,
            "public_sets": sorted(Path(each).name for each in self.spec.public_sets),
        }
        if self.passages:
            identity["documents"] = sorted(each.id for each in self.passages)
            identity["has_target"] = bool(self.spec.target)
        return f"author-{content_hash('authoring', identity)[:12]}"

    async def check_models_reachable(self) -> None:
        """Opens and closes each model, to raise `InputError` early if one cannot be used."""
        for model in {(m.spec.id, m.spec.access.api_base): m for m in self.called_models}.values():
            try:
                await model.open()
            finally:
                await model.close()


def _build_agent(project: Project, role: Role, model: str) -> Agent:
    """Builds a role's agent, at the temperature that its model is configured with, if any.

    Otherwise the generator's is raised, since at 0 it would write much the same for every order.
    """
    configured = project.settings.judges.get(model) or project.settings.models.get(model)
    if configured and "temperature" in configured.model_fields_set:
        return make_agent(project, role, model, temperature=configured.temperature)
    default = _GENERATOR_TEMPERATURE if role == "generator" else 0
    return make_agent(project, role, model, default)


def _check_held_out(held_out: Model, pilots: list[Model]) -> None:
    for pilot in pilots:
        if pilot.version == held_out.version:
            raise InputError(
                f"{held_out.spec.name} is the same model as the pilot {pilot.spec.name}, so it "
                "would not be held out. Name another as pilot.held_out."
            )


def _load_spec_scorer(project: Project, spec: Spec, base: Benchmark | None) -> Scorer | None:
    chosen: ScorerSpec | None = base.scorer if base else None
    if spec.scorer:
        _check_grades_answers(spec.scorer.name)
        chosen = resolve_scorer(project, spec.scorer)
        _check_grades_answers(chosen.primary.rule.name)
    if spec.closed_book and not base:
        chosen = resolve_scorer(project, closed_book_scorer(spec))
    return load_scorer(chosen, project.folder) if chosen else None


def _check_grades_answers(name: str) -> None:
    if (traits := scorer_class(name).traits).needs:
        raise InputError(
            f"The generator writes questions with short answers, which the {name} scorer cannot "
            "grade. Name a scorer of text, such as numeric, or a judge."
            + " `closed_book: true` adds retrieval beside it."
            * traits.checks_retrieval
        )


def closed_book_scorer(spec: Spec) -> ScorerSettings:
    """Returns the spec's scorers with `retrieval` among them.

    The default is `contains`, since a service answers in sentences, and in no set format.
    """
    own = spec.scorer or ScorerSettings.of(Contains.name, {})
    listed = listed_scorers(own)
    if any(scorer_class(each.name).traits.checks_retrieval for each in listed):
        return own
    written = [each.model_dump() for each in listed]
    return ScorerSettings.of(Several.name, {"scorers": [*written, Retrieval.name]})


def _read_public_set(project: Project, reference: str) -> tuple[Item, ...]:
    """Returns the items of a public set, which is a dataset file or a benchmark.

    A file is read without choosing a scorer, since its items need not suit any.
    """
    if is_dataset_file(reference):
        return read_dataset(Path(reference))
    return resolve_benchmark(project, reference).items
