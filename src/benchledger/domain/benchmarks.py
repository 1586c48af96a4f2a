"""Defines a benchmark version: its items, prompt and scorer, identified by a hash of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import Field, model_serializer, model_validator

from benchledger.domain.hashing import content_hash, drop_empty, short
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.values import FrozenModel, JsonObject, validate_as

EXTRACTED = "extracted"
"""The name under which a scorer with an extractor is stored."""
PER_ITEM = "per_item"
CODE_HASHES = ("files", "hashes", "sources")
"""The arguments of a scorer that hold the hashes of the user's own code, by name."""
_LONGEST_ARGUMENT = 60


def draft_name(benchmark: str) -> str:
    """Return a benchmark's name while it is being authored. Trials under that name are pilots."""
    return f"{benchmark.removesuffix('.draft')}.draft"


class ScorerSettings(FrozenModel):
    """A scorer as a user writes it."""

    name: str
    arguments: JsonObject = Field(default_factory=dict)

    @classmethod
    def of(cls, name: str, arguments: Mapping[str, Any]) -> "ScorerSettings":
        """Build settings without validation, so that the scorer itself reports bad arguments."""
        return cls.model_construct(name=name, arguments=dict(arguments))

    @model_validator(mode="before")
    @classmethod
    def _parse_written_form(cls, given: Any) -> Any:
        """Accept a bare name such as `numeric`, or `{name: numeric, tolerance: 0.01}`."""
        if not isinstance(given, Mapping):
            return {"name": given}
        arguments = {key: value for key, value in given.items() if key != "name"}
        if "name" not in given:
            raise ValueError("a scorer with arguments needs a name: {name: numeric, ...}")
        return {"name": given["name"], "arguments": arguments}

    @model_serializer
    def _serialize_written_form(self) -> dict[str, Any]:
        return {"name": self.name, **self.arguments}


class ScorerSpec(FrozenModel):
    """A scorer as the ledger stores it, with enough to rebuild it.

    Some sets of arguments have a meaning of their own. `primary` with `others` holds further specs,
    `source` with `max_steps` describes an environment, and the scorer `extracted` holds a `scorer`
    with the `model` that is its extractor.
    """

    name: str
    revision: int
    """Rises whenever a change to the scorer's code could move a score."""
    arguments: JsonObject = Field(default_factory=dict)
    """The arguments that differ from their defaults."""
    access: JsonObject = Field(default_factory=dict)
    """The settings for reaching a judge. They do not identify the scorer, so are not hashed."""

    @property
    def is_foreign(self) -> bool:
        """Whether this is another tool's metric, named TOOL/METRIC, which cannot run here."""
        return "/" in self.name

    @property
    def gives_score(self) -> bool:
        """False for `none`, under which a result's value only says whether there was a reply."""
        return self.primary.rule.name != "none"

    @property
    def primary(self) -> "ScorerSpec":
        """The scorer that gives the score: this one, unless it combines several."""
        if not self._has("primary", "others"):
            return self
        return _parse_nested_spec(self.arguments["primary"], self.access.get("primary"))

    @property
    def others(self) -> dict[str, "ScorerSpec"]:
        """The scorers beside the primary one, by the names of the metrics that they give."""
        if not self._has("primary", "others"):
            return {}
        parts: Any = self.arguments["others"]
        access: Any = self.access.get("others", {})
        return {name: _parse_nested_spec(part, access.get(name)) for name, part in parts.items()}

    @property
    def extractor(self) -> str | None:
        """The id of the model that is asked about this scorer's unreadable answers, if any."""
        model = self.arguments.get("model") if self.name == EXTRACTED else None
        return str(model.get("id")) if isinstance(model, dict) and self._has("scorer") else None

    @property
    def rule(self) -> "ScorerSpec":
        """This scorer without its extractor."""
        if not self.extractor:
            return self
        return _parse_nested_spec(self.arguments["scorer"], self.access.get("scorer"))

    @property
    def metric_name(self) -> str:
        """The name of its metric, unless the user gives another."""
        return self.rule.name.rpartition(":")[2]

    @property
    def environment(self) -> "ScorerSpec | None":
        """The primary scorer, if it is an environment."""
        primary = self.primary
        return primary if primary._has("source", "max_steps") else None

    @property
    def judge_ids(self) -> list[str]:
        """The ids of the models that this scorer itself asks for a verdict."""
        models: Any = self.arguments.get("models") if self._has("models", "prompt") else ()
        return [str(each.get("id")) for each in models if isinstance(each, dict)]

    @property
    def is_plain(self) -> bool:
        """Whether its arguments are short and flat enough for `str` to write them all out."""
        return all(
            len(repr(value)) <= _LONGEST_ARGUMENT
            and not any(isinstance(each, dict) for each in _members(value))
            for value in self.arguments.values()
        )

    @property
    def label(self) -> str:
        """A name to show to people. Unlike `str`, it may be the same for two scorers."""
        if others := self.others:
            return f"{self.primary.label}; also {', '.join(others)}"
        return f"{' or '.join(self._by_item)}, by item" if self._by_item else str(self)

    @property
    def _by_item(self) -> list[str]:
        """The names of its scorers, if it gives each item its own."""
        parts: Any = self.arguments.get("parts", ()) if self.name == PER_ITEM else ()
        return list(dict.fromkeys(part["scorer"]["name"] for part in parts))

    def edited_code(self, other: "ScorerSpec") -> list[str]:
        """Name the parts of the user's own code, and its files, that differ in another version."""
        mine, theirs = ({"": side.primary, **side.others} for side in (self, other))
        edited = []
        for metric in sorted(mine.keys() & theirs.keys()):
            old, new = mine[metric].rule, theirs[metric].rule
            if old.name == new.name:
                parts = {name for name, _ in old._code.items() ^ new._code.items()}
                edited += [f"{name} of {metric}" if metric else name for name in sorted(parts)]
        return edited

    @property
    def _code(self) -> dict[str, object]:
        """The hashes that stand for the user's own code, by name."""
        groups = (self.arguments.get(key) for key in CODE_HASHES)
        return {name: each for g in groups if isinstance(g, dict) for name, each in g.items()}

    def _has(self, *arguments: str) -> bool:
        return not self.is_foreign and all(name in self.arguments for name in arguments)

    def identity(self) -> dict[str, object]:
        """Return the fields that are hashed, and by which two specs are compared."""
        return drop_empty(
            {"name": self.name, "revision": self.revision, "arguments": self.arguments}
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ScorerSpec) and self.identity() == other.identity()

    def __str__(self) -> str:
        if self.extractor:
            return f"{self.rule}, with the extractor {self.extractor}"
        if self.environment is self:
            version = short(content_hash("environment", self.identity()))
            return f"{self.arguments['source']}@{version} ({self.arguments['max_steps']} steps)"
        if self.is_plain:
            arguments = ", ".join(f"{key}={value!r}" for key, value in self.arguments.items())
            return f"{self.name}({arguments})" if arguments else self.name
        version = short(content_hash("scorer", self.identity()))
        if self._by_item or self.others:
            return f"{self.label} ({version})"
        judges = f" ({', '.join(self.judge_ids)})" if self.judge_ids else ""
        return f"{self.name}@{version}{judges}"


def _parse_nested_spec(identity: Any, access: Any) -> ScorerSpec:
    spec = validate_as(ScorerSpec, identity, "The stored scorers")
    return spec.model_copy(update={"access": access or {}})


def _members(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def benchmark_hash(
    entries: Iterable[ItemEntry], prompt: str | None, scorer: ScorerSpec | None
) -> str:
    """Return the hash that identifies a benchmark version, whatever the order of its items."""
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
    """The prompt and environment under which items are answered.

    An answer cannot be reused or rescored once either of them has changed.
    """

    prompt: str | None
    environment: str | None

    @classmethod
    def of(cls, prompt: str | None, scorer: ScorerSpec | None) -> "PromptContext":
        spec = scorer.environment if scorer else None
        # The arguments hold the environment's own code. Our revision alone changes no episode.
        return cls(prompt, content_hash("environment", spec.arguments) if spec else None)

    def reuse_key(self, entry: ItemEntry) -> str | None:
        """Return a key that is equal for items that can share an answer.

        That is the request's hash, or the whole item's in an environment, which may read the
        target.
        """
        return entry.hash if self.environment else entry.request


class DatasetReading(NamedTuple):
    """What a user should know of how a benchmark's dataset was read. None of it is hashed."""

    scorer_reason: str | None
    """Why the scorer was chosen, as a clause to follow "because". None if the user chose it."""
    unused: tuple[str, ...]
    """The filled columns that are only kept as metadata."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    source: str | None
    """The dataset's address on a hub, with the commit."""


class LedgerReading(NamedTuple):
    """What a user should know of a benchmark that was read from the ledger. It is not hashed."""

    scorer_reason: str | None
    """Which stored version has the scorer, as a clause. None if the user chose another."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    carried_over: str | None
    """Why its items have another scorer than the stored one, though the user chose none."""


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
    reading: DatasetReading | None = None
    """None unless it was just read from a dataset."""
    from_ledger: LedgerReading | None = None
    """None unless a command or the project file asked for a stored version."""

    @cached_property
    def entries(self) -> tuple[ItemEntry, ...]:
        return tuple(item.entry() for item in self.items)

    @cached_property
    def version(self) -> str:
        return benchmark_hash(self.entries, self.prompt, self.scorer)

    @property
    def prompt_context(self) -> PromptContext:
        return PromptContext.of(self.prompt, self.scorer)


class BenchmarkVersion(FrozenModel):
    """A benchmark version as the ledger lists it, without its items."""

    benchmark: str
    version: str
    time: datetime
    items: int
    prompt: str | None
    scorer: ScorerSpec | None
    """None for imported results, which were scored elsewhere."""
    reason: str | None = None
    source: str | None = None
    """The address on a hub, with the commit, from which its dataset was first read."""

    @property
    def prompt_context(self) -> PromptContext:
        return PromptContext.of(self.prompt, self.scorer)

    def __str__(self) -> str:
        return f"{self.benchmark}@{short(self.version)}"
