"""The `several` scorer, which applies a list of scorers to each answer."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import drop_empty
from benchledger.domain.items import Item
from benchledger.domain.responses import NOT_APPLICABLE, Response, Score
from benchledger.domain.values import FrozenModel, JsonObject, Name, validate_as
from benchledger.llm.base import CallError
from benchledger.scoring.base import (
    METRIC_WILDCARD,
    Ask,
    Builder,
    Scorer,
    ScoringError,
    Traits,
    never_primary,
    takes_results,
)


class _Entry(NamedTuple):
    """One scorer of a user's list, with its `as` and `primary` settings."""

    spec: ScorerSpec
    alias: object
    is_primary: object


class _MetricNames(FrozenModel):
    others: dict[Name, int]


class Several(Scorer):
    """Applies several scorers to each answer: the primary gives the score, and the others metrics.

    If one of the others fails or does not suit the item, the score stands. That metric is left out,
    and the cause is kept in the score's details under `scorers`. A function of all results is among
    the others, but is not called for an answer.
    """

    name = "several"
    revision = 1
    traits = Traits(listed=False)

    def __init__(self, primary: Scorer, others: Mapping[str, Scorer]) -> None:
        self.primary, self.others = primary, others
        self._prefixes = {
            name: metric_prefix(name, other.spec, primary.spec, other.has_plain_metric_names)
            for name, other in others.items()
            if not takes_results(other.spec)
        }
        """The others that score answers, each with what stands before its metrics' names."""

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> Scorer:
        scorers, entries = _build_each(settings, builder)
        primary_index, indexes = _assign_roles(entries)
        others = {name: scorers[index] for name, index in sorted(indexes.items())}
        if not others:
            return scorers[primary_index]
        several = cls(scorers[primary_index], others)
        for name, count in Counter(several.metrics([])).items():
            if count > 1 and not name.endswith(METRIC_WILDCARD):
                raise InputError(
                    f"Two scorers give the metric {name}. Name one otherwise, with `as: NAME`."
                )
        return several

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> Self:
        if not spec.others:
            raise InputError("The stored scorers lack their parts. Run `benchledger verify`.")
        others = {name: builder.rebuild(other) for name, other in spec.others.items()}
        return cls(builder.rebuild(spec.primary), others)

    @classmethod
    def part_specs(cls, spec: ScorerSpec) -> list[ScorerSpec]:
        return [spec.primary, *spec.others.values()] if spec.others else []

    @classmethod
    def spec_with_metrics(
        cls, primary: ScorerSpec, settings: ScorerSettings, builder: Builder, items: Sequence[Item]
    ) -> ScorerSpec:
        """Returns the spec in which `primary` gives the score and the user's add metrics."""
        scorers, entries = _build_each(settings, builder)
        _, indexes = _assign_roles([_Entry(primary, None, True), *entries])
        others = {name: scorers[index - 1].for_items(items).spec for name, index in indexes.items()}
        return _spec(primary, others)

    @property
    def spec(self) -> ScorerSpec:
        return _spec(self.primary.spec, {name: other.spec for name, other in self.others.items()})

    @property
    def parts(self) -> list[Scorer]:
        return [self.primary, *self.others.values()]

    def with_parts(self, change: Callable[[Scorer], Scorer]) -> "Several":
        others = {name: change(other) for name, other in self.others.items()}
        return Several(change(self.primary), others)

    def answer_format(self, items: Sequence[Item]) -> str | None:
        return self.primary.answer_format(items)

    def metrics(self, items: Sequence[Item]) -> Iterator[str]:
        yield from self.primary.metrics(items)
        yield from self.others
        for name, prefix in self._prefixes.items():
            yield from (prefix + part for part in self.others[name].metrics(items))

    def blank_statistics(self, item: Item) -> JsonObject:
        return self.primary.blank_statistics(item) | {
            prefix + metric: statistics
            for name, prefix in self._prefixes.items()
            if not self.others[name].validate_item(item)
            for metric, statistics in self.others[name].blank_statistics(item).items()
        }

    def read_target(self, given: Any) -> Any:
        return self.primary.read_target(given)

    def accepts_any_text(self, item: Item) -> bool:
        return self.primary.accepts_any_text(item)

    def validate_item(self, item: Item) -> str | None:
        return self.primary.validate_item(item)

    def reference(self, item: Item) -> str | Response | None:
        return self.primary.reference(item)

    def score(self, item: Item, response: Response) -> Score:
        return self.add_scores(self.primary.score(item, response), item, response)

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        return await self.add_grades(
            await self.primary.grade(item, response, ask), item, response, ask
        )

    def add_scores(self, score: Score, item: Item, response: Response) -> Score:
        """Adds the other scorers' metrics to the primary's score, without asking a judge."""
        for name, prefix in self._applying_to(item).items():
            try:
                own = _require_applicable(self.others[name], item).score(item, response)
                score = _add_metric(score, name, own, prefix)
            except ScoringError as error:
                score = self._add_error(score, name, item, error)
        return score

    async def add_grades(self, score: Score, item: Item, response: Response, ask: Ask) -> Score:
        """Adds the other scorers' metrics to the primary's score, as a run does."""
        for name, prefix in self._applying_to(item).items():
            try:
                own = await _require_applicable(self.others[name], item).grade(item, response, ask)
                score = _add_metric(score, name, own, prefix)
            except (ScoringError, CallError) as error:
                score = self._add_error(score, name, item, error)
        return score

    def _applying_to(self, item: Item) -> dict[str, str]:
        """An unanswerable item has no answer to compare with, but its reply can be checked."""
        return {
            name: prefix
            for name, prefix in self._prefixes.items()
            if not (item.is_unanswerable and self.others[name].needs_target)
        }

    def _add_error(self, score: Score, name: str, item: Item, error: Exception) -> Score:
        """Records a scorer's failure, and lists its metrics if their names do not say whose."""
        lacking = [] if self._prefixes[name] else list(self.others[name].metrics([item]))
        return _add_details(score, name, drop_empty({"error": str(error), "metrics": lacking}))


def _build_each(settings: ScorerSettings, builder: Builder) -> tuple[list[Scorer], list[_Entry]]:
    """Builds the scorers that the settings list. A single scorer counts as a list of one."""
    is_list = settings.name == Several.name
    listed = settings.arguments.get("scorers") if is_list else [settings.model_dump()]
    if not isinstance(listed, list) or not listed:
        raise InputError("scorers should be a list of one or more, such as [numeric, exact].")
    scorers, entries = [], []
    for given in listed:
        each = validate_as(ScorerSettings, given, "In scorers")
        arguments = dict(each.arguments)
        alias, is_primary = arguments.pop("as", None), arguments.pop("primary", None)
        scorers.append(builder.build(ScorerSettings.of(each.name, arguments)))
        entries.append(_Entry(scorers[-1].spec, alias, is_primary))
    return scorers, entries


def _assign_roles(entries: Sequence[_Entry]) -> tuple[int, dict[str, int]]:
    """Returns the index of the primary scorer, and the index of each other by its metric name."""
    if any(not isinstance(entry.is_primary, bool | None) for entry in entries):
        raise InputError("In scorers, primary is true or false.")
    marked = [index for index, entry in enumerate(entries) if entry.is_primary]
    if len(marked) > 1:
        raise InputError(f"{len(marked)} scorers are marked primary. Mark only one.")
    able = (index for index, entry in enumerate(entries) if not takes_results(entry.spec))
    primary_index = marked[0] if marked else next(able, 0)
    if takes_results(spec := entries[primary_index].spec):
        raise InputError(f"In scorers, {never_primary(spec)}.")
    others = {}
    for index, (spec, alias, _) in enumerate(entries):
        if index != primary_index:
            if not spec.gives_score:
                raise InputError("In scorers, none gives no metric. List it first, or remove it.")
            name = spec.metric_name if alias is None else str(alias)
            if name in others:
                raise InputError(f"Two scorers go by {name}. Name one otherwise, with `as: NAME`.")
            others[name] = index
    return primary_index, validate_as(_MetricNames, {"others": others}, "In scorers").others


def _spec(primary: ScorerSpec, others: Mapping[str, ScorerSpec]) -> ScorerSpec:
    named = sorted(others.items())
    access = {
        "primary": primary.access,
        "others": {name: other.access for name, other in named if other.access},
    }
    fields = {
        "name": Several.name,
        "revision": Several.revision,
        "arguments": {
            "primary": primary.identity(),
            "others": {name: other.identity() for name, other in named},
        },
        "access": {key: value for key, value in access.items() if value},
    }
    return ScorerSpec.model_validate(fields)


def _require_applicable(scorer: Scorer, item: Item) -> Scorer:
    """Returns the scorer, or raises `ScoringError` if it cannot score this item."""
    if problem := scorer.validate_item(item):
        raise ScoringError(f"{NOT_APPLICABLE}: {problem}")
    return scorer


def metric_prefix(name: str, spec: ScorerSpec, primary: ScorerSpec, is_plain: bool) -> str:
    """Returns what stands before the names of a secondary scorer's metrics.

    Plain names get a prefix too where the scorer is named with `as`, or is of the primary's kind.
    """
    return "" if is_plain and name == spec.rule.name != primary.rule.name else f"{name}."


def _add_metric(score: Score, name: str, other: Score, prefix: str) -> Score:
    """Returns `score` with another scorer's score as the metric `name`, and with its metrics."""
    metrics = {name: other.value} | {prefix + key: each for key, each in other.metrics.items()}
    statistics = {prefix + key: each for key, each in other.statistics.items()}
    for taken in sorted({*metrics, *statistics} & {*score.metrics, *score.statistics}):
        raise ScoringError(
            f"There is a metric {taken} already. Name this one otherwise, with `as`."
        )
    # A judge can say why an answer is wrong where a rule only sees that it is.
    cause = score.failure_mode or (None if score.unreadable else other.failure_mode)
    update = {
        "metrics": score.metrics | metrics,
        "statistics": score.statistics | statistics,
        "failure_mode": cause if score.value < 1 else None,
    }
    score = score.model_copy(update=update)
    return _add_details(score, name, other.details) if other.details else score


def _add_details(score: Score, name: str, details: Mapping[str, Any]) -> Score:
    fields = score.model_dump()
    fields["details"].setdefault("scorers", {})[name] = details
    return Score.model_validate(fields)


def listed_scorers(settings: ScorerSettings) -> list[ScorerSettings]:
    """Returns the scorers that a user's settings list, which may be only one."""
    listed = settings.arguments.get("scorers") if settings.name == Several.name else None
    return (
        list(map(ScorerSettings.model_validate, listed)) if isinstance(listed, list) else [settings]
    )
