"""Finds scorers by name, builds them from settings or stored specs, and describes stored ones.

Every scorer is an entry point in the group `benchledger.scorers`. A built-in one names a subclass
of `Scorer`, and another package's names a plain function.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import JsonValue

from benchledger import plugins
from benchledger.domain.benchmarks import EXTRACTED, PER_ITEM, ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.items import Item
from benchledger.domain.models import CALLABLE
from benchledger.domain.responses import Response
from benchledger.domain.values import validate_as
from benchledger.llm.keys import refuse_keys
from benchledger.scoring.base import ProjectLookup, Scorer, Traits
from benchledger.scoring.composite import Several
from benchledger.scoring.custom import CustomScorer, FunctionScorer, PluginScorer
from benchledger.scoring.custom_code import PREFIX, project_folder
from benchledger.scoring.extraction import EXTRACTOR, Extracted
from benchledger.scoring.item_rules import ItemRules
from benchledger.scoring.paid import paid_marks

PRIMARY = ""
"""Stands for the score itself among the names of metrics."""


def with_revisions(spec: ScorerSpec, choose: Callable[[str, int], int]) -> ScorerSpec:
    """Returns the spec with each revision in it replaced by `choose(name, stored_revision)`."""

    def revise(scorer: dict[str, Any]) -> None:
        scorer["revision"] = choose(scorer["name"], scorer["revision"])
        for part in nested_parts(scorer):
            revise(part.identity)

    fields = spec.model_dump()
    revise(fields)
    return ScorerSpec.model_validate(fields)


def differ_in_revisions_alone(old: ScorerSpec | None, new: ScorerSpec | None) -> bool:
    """Whether two specs are of the same settings, under two releases of benchledger."""
    if old is None or new is None or old == new:
        return False
    return with_revisions(old, lambda *_: 0) == with_revisions(new, lambda *_: 0)


def unchanged_costly(
    old: ScorerSpec | None, new: ScorerSpec | None, paid: Collection[str]
) -> set[str]:
    """Names the judges and `paid` functions that two specs share, even across an upgrade.

    A judge's models, prompt and rubric are among its arguments, and so is a function's code. So
    under both specs these are asked the same. One that gives the score itself is named `PRIMARY`.
    """
    if old is None or new is None:
        return set()
    before, after = ({PRIMARY: each.primary, **each.others} for each in (old, new))
    return {
        name
        for name, part in after.items()
        if part == before.get(name) or differ_in_revisions_alone(old, new)
        if traits_of(part).asks_judges or any(each.name in paid for each in _with_parts(part))
    }


def paid_functions(*specs: ScorerSpec) -> set[str]:
    """Names the functions of these specs that one of them, or the project file, marks as paid."""
    return {
        part.name
        for spec in specs
        for part in _with_parts(spec)
        if part.access.get("paid") is True or any(_marks(part, project_folder()))
    }


def _marks(spec: ScorerSpec, folder: Path) -> list[bool]:
    """Whether each use of a function in the project file says `paid`, unless that is its own."""
    own = spec.arguments.get("arguments")
    if not _is_function(spec) or (isinstance(own, dict) and "paid" in own):
        return []
    return paid_marks(folder).get(spec.name, [])


class NestedPart(NamedTuple):
    """A direct part of a dumped composite spec."""

    identity: dict[str, Any]
    access_path: tuple[str, ...]
    """The keys under which the composite's `access` holds the part's."""
    items: Sequence[str] = ()
    """The ids of the items that it scores, unless it may score any."""


def nested_parts(scorer: dict[str, Any]) -> list[NestedPart]:
    arguments = scorer.get("arguments", {})
    if scorer["name"] == "several":
        others = (NestedPart(each, ("others", n)) for n, each in arguments["others"].items())
        return [NestedPart(arguments["primary"], ("primary",)), *others]
    if scorer["name"] == EXTRACTED:
        return [NestedPart(arguments["scorer"], ("scorer",))]
    if scorer["name"] in (PER_ITEM, "assertions"):
        return [
            NestedPart(part["scorer"], (part.get("name", str(n)),), part.get("items", ()))
            for n, part in enumerate(arguments.get("parts", ()))
        ]
    return []


class ScorerBuilder:
    """Builds scorers for a project's folder, which by default is found from the current one.

    Only with a `project` may settings name judges. The settings are then going to be stored, so any
    API key in them is refused.
    """

    def __init__(self, folder: Path | None = None, project: ProjectLookup | None = None) -> None:
        self._folder, self._project = folder, project

    @property
    def folder(self) -> Path:
        return self._folder or project_folder()

    @property
    def project(self) -> ProjectLookup:
        if self._project is None:
            raise InputError(
                "The calls of a judge or an extractor are recorded, so it scores only in `run` and "
                "`rescore`."
            )
        return self._project

    def build(self, settings: ScorerSettings) -> Scorer:
        kind = scorer_class(settings.name)
        plugins.refuse_clash("scorers", settings.name)
        # A user's function may have a parameter of this name, which is then its own.
        if EXTRACTOR in settings.arguments and not issubclass(kind, FunctionScorer):
            return Extracted.around(settings, self)
        # A judge's settings may name the variable that holds a key, so a judge checks its own.
        if self._project and not (kind.traits.asks_judges or kind is Several):
            refuse_keys(settings.arguments, f"the scorer {settings.name}")
        return kind.build(settings, self)

    def rebuild(self, spec: ScorerSpec) -> Scorer:
        kind = _class_at_revision(spec)
        # The spec may be older than the mark. Where some uses lack it, this may be one of those.
        if _is_function(spec) and all(_marks(spec, self.folder) or [False]):
            spec = spec.model_copy(update={"access": spec.access | {"paid": True}})
        return kind.rebuild(spec, self)


def scorer_class(name: str) -> type[Scorer]:
    """Returns the class that builds the named scorer, without importing a plugin's code."""
    if kind := _built_in_class(name):
        return kind
    if plugins.find("scorers", name):
        return PluginScorer
    offered = [
        n for n in plugins.names("scorers") if not (k := _built_in_class(n)) or k.traits.listed
    ]
    raise InputError(
        f"There is no scorer {name!r}. {suggestion(name.lower(), offered)} If another package "
        "adds it, install that package."
    )


def build_scorer(
    name: str, arguments: Mapping[str, Any] | None = None, folder: Path | None = None
) -> Scorer:
    """Builds a scorer that has no judge from a user's settings. `folder` holds their own code."""
    return ScorerBuilder(folder).build(ScorerSettings.of(name, arguments or {}))


def rebuild_scorer(spec: ScorerSpec, folder: Path | None = None) -> Scorer:
    """Builds exactly the scorer that `spec` records.

    Raises `InputError` if this release has another revision of it, which could score differently.
    """
    return ScorerBuilder(folder).rebuild(spec)


def load_scorer(spec: ScorerSpec, folder: Path | None = None) -> Scorer:
    """Rebuilds a scorer as runs and audits apply it, wrapped in `ItemRules`."""
    return ItemRules(rebuild_scorer(spec, folder))


def at_current_revision(spec: ScorerSpec) -> ScorerSpec:
    """Returns the spec with any older revision in it raised to this release's."""
    if spec.is_foreign:
        return spec
    return with_revisions(spec, lambda name, stored: max(stored, scorer_class(name).revision))


def load_offline_scorer(
    spec: ScorerSpec, *, metrics: bool = False, paid: Collection[str] = ()
) -> Scorer | None:
    """Rebuilds a scorer if it can be rebuilt here and costs nothing, and else returns None.

    Of several scorers it returns the primary one, which alone gives the score. With `metrics`, it
    also includes those of the others that meet the same conditions. A scorer with an extractor
    scores what its rule can, and raises `ExtractorNeededError` for the rest. `paid` names
    functions that cost money, although neither the spec nor the project file may say so.
    """
    offline = _rebuild_offline(spec, metrics, {*paid, *paid_functions(spec)})
    return ItemRules(offline) if offline else None


def score_answer(scorer: object, *, answer: str, target: object, question: str) -> float:
    """Scores one answer outside a run. `scorer` is whatever `scorer_settings` takes."""
    settings = validate_as(ScorerSettings, scorer_settings(scorer, project_folder()), "The scorer")
    with closing(ScorerBuilder().build(settings)) as built:
        return _score_one(built, answer, target, question)


def scorer_settings(given: object, folder: Path) -> Any:
    """Returns a program's scorer, which may be a callable or a list, as settings."""
    if given is None or isinstance(given, str | ScorerSettings):
        return given
    from benchledger.scoring.held_scorer import with_callables_held

    return with_callables_held(given, folder)


def _score_one(built: Scorer, answer: str, target: object, question: str) -> float:
    target = built.read_target(target)
    if isinstance(target, Mapping):
        target = json.dumps(dict(target), default=str)
    accepted = str(target) if isinstance(target, int | float) else target
    item = validate_as(Item, {"input": question, "target": accepted}, "The call to score")
    with_rules = ItemRules(built)
    if problem := with_rules.validate_item(item):
        raise InputError(f"The {built.spec.rule.name} scorer cannot use this target: {problem}")
    return with_rules.score(item, validate_as(Response, {"text": answer}, "The answer")).value


def traits_of(spec: ScorerSpec) -> Traits:
    """Returns a stored scorer's traits without building it. An unknown scorer has the defaults.

    `asks_judges` and `may_read_notes` are true if they are for any part. The other traits are those
    of the primary scorer, which is slow if that of any of its items is.
    """
    every = [kind.traits for part in _with_parts(spec) if (kind := stored_class(part))]
    primary = stored_class(spec.primary.rule)
    return (primary.traits if primary else Traits())._replace(
        asks_judges=any(each.asks_judges for each in every),
        may_read_notes=any(each.may_read_notes for each in every),
        slow=any(k.traits.slow for p in _with_parts(spec.primary) if (k := stored_class(p))),
    )


def users_code(spec: ScorerSpec) -> set[str]:
    """The names of the user's own functions and environments among a stored scorer's parts."""
    names = (str(part.arguments.get("source", part.name)) for part in _with_parts(spec))
    return {name for name in names if name.startswith(PREFIX)}


def has_functions(spec: ScorerSpec) -> bool:
    """Whether a user's or a package's function is among a stored scorer's parts."""
    return any(map(_is_function, _with_parts(spec)))


def has_callables(spec: ScorerSpec) -> bool:
    """Whether a program gave one of a stored scorer's parts as an object."""
    return any(part.name.startswith(CALLABLE) for part in _with_parts(spec))


def rubric_of(spec: ScorerSpec) -> JsonValue:
    """The rubric of a stored scorer, or of the first of its parts that has one."""
    return next(filter(None, (part.arguments.get("rubric") for part in _with_parts(spec))), None)


def _built_in_class(name: str) -> type[Scorer] | None:
    if name.startswith(CALLABLE):
        from benchledger.scoring.held_scorer import HeldScorer

        return HeldScorer
    entry = plugins.built_in("scorers").get(CustomScorer.name if name.startswith(PREFIX) else name)
    return plugins.load(entry) if entry else None


def stored_class(spec: ScorerSpec) -> type[Scorer] | None:
    """Returns the class of a stored scorer, at whatever revision, or None if it is unknown."""
    return PluginScorer if PluginScorer.is_plugin_spec(spec) else _built_in_class(spec.name)


def _is_function(spec: ScorerSpec) -> bool:
    return spec.name.startswith((PREFIX, CALLABLE)) or PluginScorer.is_plugin_spec(spec)


def _with_parts(spec: ScorerSpec) -> Iterator[ScorerSpec]:
    yield spec
    if kind := stored_class(spec):
        for part in kind.part_specs(spec):
            yield from _with_parts(part)


def _class_at_revision(spec: ScorerSpec) -> type[Scorer]:
    """Returns the class of a stored scorer. Raises `InputError` unless its revision is the same."""
    if spec.is_foreign:
        raise InputError(
            f"These results were scored by {spec.name}. Choose one of ours with --scorer."
        )
    kind = stored_class(spec)
    if kind is None:
        raise InputError(
            f"There is no scorer {spec.name!r}, which this benchmark version uses. "
            "Upgrade benchledger."
        )
    if spec.revision != kind.revision:
        remedy = (
            "Upgrade benchledger."
            if spec.revision > kind.revision
            else "Start a new run, which carries its items over to a new version."
        )
        raise InputError(
            f"This benchmark version uses revision {spec.revision} of the {spec.name} scorer, and "
            f"this benchledger has revision {kind.revision}, which may score differently. {remedy}"
        )
    return kind


def _rebuild_offline(spec: ScorerSpec, metrics: bool, paid: set[str]) -> Scorer | None:
    try:
        kind = _class_at_revision(spec)
        if not spec.others:
            # Rebuilding a judge may import its code, or ask for its key.
            if kind.traits.asks_judges or any(each.name in paid for each in _with_parts(spec)):
                return None
            scorer = kind.rebuild(spec, ScorerBuilder())
            return None if scorer.is_paid else scorer
    except InputError:
        return None
    primary = _rebuild_offline(spec.primary, metrics, paid)
    if primary is None or not metrics:
        return primary
    others = {
        name: part
        for name, each in spec.others.items()
        if (part := _rebuild_offline(each, metrics, paid))
    }
    return Several(primary, others) if others else primary
