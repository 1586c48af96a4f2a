"""A benchmark version: items, their framing and their scorer, identified by content."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import Field, model_serializer, model_validator

from benchledger.domain.hashing import content_hash, drop_empty, short, text_hash
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.values import FrozenModel, JsonObject, validated


def draft_name(benchmark: str) -> str:
    """What a benchmark is called while it is authored. The trials under that name are pilots."""
    return f"{benchmark.removesuffix('.draft')}.draft"


class ScorerSettings(FrozenModel):
    """A scorer as a user writes it."""

    name: str
    arguments: JsonObject = Field(default_factory=dict)

    @classmethod
    def of(cls, name: str, arguments: Mapping[str, Any]) -> "ScorerSettings":
        """Leaves the arguments unchecked, for the scorer to say what is wrong with them."""
        return cls.model_construct(name=name, arguments=dict(arguments))

    @model_validator(mode="before")
    @classmethod
    def _flat(cls, given: Any) -> Any:
        """`numeric`, or `{name: numeric, tolerance: 0.01}`."""
        if not isinstance(given, Mapping):
            return {"name": given}
        arguments = {key: value for key, value in given.items() if key != "name"}
        if "name" not in given:
            raise ValueError("a scorer with arguments needs a name: {name: numeric, ...}")
        return {"name": given["name"], "arguments": arguments}

    @model_serializer
    def _as_written(self) -> dict[str, Any]:
        return {"name": self.name, **self.arguments}


class ScorerSpec(FrozenModel):
    """A scorer as the ledger stores it, with enough to rebuild it.

    Two sets of arguments have a meaning of their own. `primary` with `others` holds further specs,
    and `source` with `max_steps` describes an environment.
    """

    name: str
    revision: int
    """Rises whenever a change to the scorer's code could move a score."""
    arguments: JsonObject = Field(default_factory=dict)
    """Only those that differ from their defaults."""
    access: JsonObject = Field(default_factory=dict)
    """What it takes to reach a judge. It is no part of what the scorer is, so in no hash."""

    @property
    def is_foreign(self) -> bool:
        """Another tool's metric, named TOOL/METRIC, which cannot be applied here."""
        return "/" in self.name

    @property
    def primary(self) -> "ScorerSpec":
        """The scorer that gives the score: this one, unless it combines several."""
        if not self._has("primary", "others"):
            return self
        return _part(self.arguments["primary"], self.access.get("primary"))

    @property
    def others(self) -> dict[str, "ScorerSpec"]:
        """The scorers beside the primary one, by the names of the metrics that they give."""
        if not self._has("primary", "others"):
            return {}
        parts: Any = self.arguments["others"]
        access: Any = self.access.get("others", {})
        return {name: _part(part, access.get(name)) for name, part in parts.items()}

    @property
    def environment(self) -> "ScorerSpec | None":
        """The primary scorer, if it is an environment."""
        primary = self.primary
        return primary if primary._has("source", "max_steps") else None

    @property
    def label(self) -> str:
        """A name to show to people. Unlike `str`, it may be the same for two scorers."""
        others = self.others
        return f"{self.primary}; also {', '.join(others)}" if others else str(self)

    def _has(self, *arguments: str) -> bool:
        return not self.is_foreign and all(name in self.arguments for name in arguments)

    def identity(self) -> dict[str, object]:
        return drop_empty(
            {"name": self.name, "revision": self.revision, "arguments": self.arguments}
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ScorerSpec) and self.identity() == other.identity()

    def __str__(self) -> str:
        if self.environment is self:
            version = short(content_hash("environment", self.identity()))
            return f"{self.arguments['source']}@{version} ({self.arguments['max_steps']} steps)"
        arguments = ", ".join(f"{key}={_brief(value)}" for key, value in self.arguments.items())
        return f"{self.name}({arguments})" if arguments else self.name


def _part(identity: Any, access: Any) -> ScorerSpec:
    spec = validated(ScorerSpec, identity, "The stored scorers")
    return spec.model_copy(update={"access": access or {}})


def _brief(value: object) -> str:
    """A rubric or a schema may fill pages. Its hash still tells two apart."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:40]}…{short(text_hash(text))}"


def benchmark_hash(
    entries: Iterable[ItemEntry], prompt: str | None, scorer: ScorerSpec | None
) -> str:
    items = [
        drop_empty(
            {
                "id": entry.id,
                "hash": entry.hash,
                "category": entry.category,
                "group": entry.group,
                "weight": None if entry.weight == 1 else entry.weight,
            }
        )
        for entry in sorted(entries, key=lambda entry: entry.id)
    ]
    scoring = scorer.identity() if scorer else None
    return content_hash("benchmark", {"items": items, "prompt": prompt, "scorer": scoring})


class PromptContext(NamedTuple):
    """What shapes a model's answers beside the items. No answer carries over a change of it."""

    prompt: str | None
    environment: str | None

    @classmethod
    def of(cls, prompt: str | None, scorer: ScorerSpec | None) -> "PromptContext":
        spec = scorer.environment if scorer else None
        # The arguments hold the environment's own code. Our revision alone changes no episode.
        return cls(prompt, content_hash("environment", spec.arguments) if spec else None)

    def asked(self, entry: ItemEntry) -> str | None:
        """Equal for items that can share an answer. An environment may read the target too."""
        return entry.hash if self.environment else entry.request


@dataclass(frozen=True)
class Benchmark:
    """A benchmark with its content, ready to run."""

    name: str
    items: tuple[Item, ...]
    scorer: ScorerSpec
    prompt: str | None = None
    reason: str | None = None
    """Why this version was made."""
    partial: bool = False
    """Whether `--limit` left items out."""

    @cached_property
    def entries(self) -> tuple[ItemEntry, ...]:
        return tuple(item.entry() for item in self.items)

    @cached_property
    def version(self) -> str:
        return benchmark_hash(self.entries, self.prompt, self.scorer)

    @property
    def setting(self) -> PromptContext:
        return PromptContext.of(self.prompt, self.scorer)


class BenchmarkVersion(FrozenModel):
    """A version as the ledger lists it."""

    benchmark: str
    version: str
    time: datetime
    items: int
    prompt: str | None
    scorer: ScorerSpec | None
    """None for imported results, which were scored elsewhere."""
    reason: str | None = None

    @property
    def setting(self) -> PromptContext:
        return PromptContext.of(self.prompt, self.scorer)

    def __str__(self) -> str:
        return f"{self.benchmark}@{short(self.version)}"
