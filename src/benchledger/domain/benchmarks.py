"""A benchmark version: items, their framing and their scorer, identified by content."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from pydantic import Field

from benchledger.domain.hashing import content_hash, present, short, text_hash
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.values import Frozen, JsonObject

ENVIRONMENT = "environment"
"""The name of the scorer that a benchmark of episodes has."""


def draft_name(benchmark: str) -> str:
    """What a benchmark is called while it is authored. The trials under that name are pilots."""
    return f"{benchmark.removesuffix('.draft')}.draft"


class ScorerSpec(Frozen):
    """Enough to rebuild a scorer."""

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
    def environment(self) -> "ScorerSpec | None":
        """This scorer, or the primary one of several, if it is an environment."""
        primary = self.arguments.get("primary") if self.name == "several" else None
        spec = ScorerSpec.model_validate(primary) if primary else self
        return spec if spec.name == ENVIRONMENT else None

    def identity(self) -> dict[str, object]:
        return present({"name": self.name, "revision": self.revision, "arguments": self.arguments})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ScorerSpec) and self.identity() == other.identity()

    def __str__(self) -> str:
        if self.name == ENVIRONMENT:
            source, steps = self.arguments.get("source"), self.arguments.get("max_steps")
            return f"{source}@{short(content_hash(ENVIRONMENT, self.identity()))} ({steps} steps)"
        arguments = ", ".join(f"{key}={_brief(value)}" for key, value in self.arguments.items())
        return f"{self.name}({arguments})" if arguments else self.name


def _brief(value: object) -> str:
    """A rubric or a schema may fill pages. Its hash still tells two apart."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:40]}…{short(text_hash(text))}"


def benchmark_hash(
    entries: Iterable[ItemEntry], prompt: str | None, scorer: ScorerSpec | None
) -> str:
    items = [
        present(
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


class Setting(NamedTuple):
    """What shapes a model's answers beside the items. No answer carries over a change of it."""

    prompt: str | None
    environment: str | None

    @classmethod
    def of(cls, prompt: str | None, scorer: ScorerSpec | None) -> "Setting":
        spec = scorer.environment if scorer else None
        # The arguments hold the environment's own code. Our revision alone changes no episode.
        return cls(prompt, content_hash(ENVIRONMENT, spec.arguments) if spec else None)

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
    def setting(self) -> Setting:
        return Setting.of(self.prompt, self.scorer)


class BenchmarkVersion(Frozen):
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
    def setting(self) -> Setting:
        return Setting.of(self.prompt, self.scorer)

    def __str__(self) -> str:
        return f"{self.benchmark}@{short(self.version)}"
