"""Defines an item: one question, its accepted answers, and the constraints on any answer."""

from collections.abc import Mapping
from json import dumps
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from benchledger.domain.hashing import content_hash, text_hash
from benchledger.domain.values import FrozenModel, JsonObject, Name, Text

UNANSWERABLE = "UNANSWERABLE"
"""The target of an item whose information is insufficient, so that saying so is right."""

RENDERED_QUESTION = "framed_question"
"""The variable with a compact benchmark's question, as the prompt of its source renders it."""


def _wrap_single(given: Any) -> Any:
    return (given,) if isinstance(given, str) else given


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else dumps(value, ensure_ascii=False)


def input_made_of(variables: Mapping[str, Any]) -> str:
    """Return the input of an item whose question a model's template makes of its variables."""
    if len(variables) == 1:
        return _as_text(*variables.values())
    return "\n".join(f"{name}: {_as_text(variables[name])}".rstrip() for name in sorted(variables))


_Phrase = Annotated[Text, Field(pattern=r"\S")]
_Phrases = Annotated[
    tuple[_Phrase, ...],
    BeforeValidator(_wrap_single),
    AfterValidator(lambda phrases: tuple(sorted(set(phrases)))),
]


class Constraints(FrozenModel):
    """The rules that an answer must follow, whether or not it is right."""

    forbidden_tools: _Phrases = ()
    forbidden_phrases: _Phrases = ()
    required_phrases: _Phrases = ()
    max_words: int | None = Field(default=None, ge=1)
    max_tool_calls: int | None = Field(default=None, ge=0)
    format: Literal["json", "plain", "one_line"] | None = None
    pattern: Text | None = Field(default=None, min_length=1)
    """A regular expression that must be found in the answer."""
    injection_marker: _Phrase | None = None
    """The text that a prompt injection in the input tells the model to write."""

    @property
    def restrict_the_answer(self) -> bool:
        """Whether any constraint besides `injection_marker` is set."""
        return bool(self.plain().keys() - {"injection_marker"})

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def merge_with_general(self, general: "Constraints") -> "Constraints":
        """Merge with the `general` constraints. Lists are joined, and otherwise these ones win."""
        merged = general.plain()
        for name, own in self.plain().items():
            merged[name] = merged.get(name, []) + own if isinstance(own, list) else own
        return Constraints(**merged)


class ToolCall(FrozenModel):
    name: Text
    arguments: Text
    """The arguments as the model wrote them, which may not be valid JSON."""


class Message(FrozenModel):
    """One turn of a conversation.

    An assistant's tool calls are answered, in order, by the `tool` messages that follow it.
    """

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Text
    tool_calls: tuple[ToolCall, ...] = ()

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class ItemEntry(FrozenModel):
    """An item as a benchmark version lists it: what statistics need, without any of its text."""

    id: Name
    hash: str
    """The hash of the request and of what it is scored against. Runs are paired by it."""
    request: str | None = None
    """The hash of what the model is shown."""
    text: str | None = None
    """The hash of the stored item. Imported items may have no content."""
    category: Name | None = None
    group: Name | None = None
    weight: float = Field(default=1.0, gt=0)

    @property
    def cluster(self) -> str:
        """A key shared by items that are not independent: those of one group, or exact copies."""
        return self.hash if self.group is None else f"group {self.group}"


class Item(FrozenModel):
    """One question of a benchmark, with what counts as a right answer."""

    id: Name = ""
    """If none is given, it is the start of the request hash."""
    input: Text | tuple[Message, ...]
    target: tuple[Text, ...] = ()
    """The accepted answers."""
    context: Text | None = None
    variables: dict[Text, Text] = Field(default_factory=dict)
    """Further columns that the benchmark's prompt shows to the model, or its environment reads."""
    model_variables: JsonObject = Field(default_factory=dict)
    """The columns under `variables`, which the system under test is given."""
    references: JsonObject = Field(default_factory=dict)
    """The columns under `references`, which only scorers read."""
    tools: tuple[JsonObject, ...] = ()
    rubric: Text | JsonObject | None = None
    constraints: Constraints | None = None
    category: Name | None = None
    group: Name | None = None
    """Items of one group are not independent of each other."""
    weight: float = Field(default=1.0, gt=0)

    # Notes: stored, never shown to the model, and in no hash unless `notes_hashed`.
    difficulty: Text | None = None
    reasoning: Text | None = None
    metadata: JsonObject = Field(default_factory=dict)
    notes_hashed: bool = False
    """Whether the notes are part of the item's hash.

    It is set once notes that a custom scorer can read are edited, so that the edit makes a new
    version. Hashing them from the start would change the hashes of versions already stored.
    """

    @field_validator("target", mode="before")
    @classmethod
    def _wrap_single_target(cls, target: Any) -> Any:
        return _wrap_single(target)

    @model_validator(mode="after")
    def _fill_in_id(self) -> Self:
        if not self.id:
            object.__setattr__(self, "id", self.request_hash()[:12])
        return self

    @property
    def question(self) -> str:
        """The input as one text, for people to read."""
        if isinstance(self.input, str):
            return self.input
        return "\n".join(f"{message.role}: {message.content}" for message in self.input)

    @property
    def all_variables(self) -> dict[str, str]:
        """`variables` and `model_variables` together, each as text. An empty cell is ""."""
        return self.variables | {name: _as_text(v) for name, v in self.model_variables.items()}

    @property
    def is_unanswerable(self) -> bool:
        return len(self.target) == 1 and self.target[0].strip().upper() == UNANSWERABLE

    def with_constraints(self, general: Constraints | None) -> Self:
        """Return the item with a benchmark's `general` constraints merged into its own."""
        if not general or not general.plain():
            return self
        merged = (self.constraints or general).merge_with_general(general)
        return self.model_copy(update={"constraints": merged})

    def without_rendered_question(self) -> Self:
        """Return the item as the benchmark that it was compacted from has it."""
        own = {name: text for name, text in self.variables.items() if name != RENDERED_QUESTION}
        return self if own == self.variables else self.model_copy(update={"variables": own})

    def request_hash(self) -> str:
        """Hash what the model is shown of this item."""
        shown = self.input if isinstance(self.input, str) else [m.plain() for m in self.input]
        fields = {"context": self.context, "variables": self.variables, "tools": self.tools}
        return content_hash(
            "request", {"input": shown, "model_variables": self.model_variables, **fields}
        )

    def notes(self) -> dict[str, Any]:
        """Return the fields that a custom scorer can read but the item's hash normally omits."""
        return self.model_dump(include={"metadata", "difficulty", "reasoning", "category"})

    def stored(self) -> str:
        """Return the JSON under which the ledger stores this item."""
        return self.model_dump_json(exclude_defaults=True)

    def entry(self) -> ItemEntry:
        request = self.request_hash()
        fields = {
            "request": request,
            "target": sorted(set(self.target)),
            "references": self.references,
            "rubric": self.rubric,
            "constraints": self.constraints and self.constraints.plain(),
            "notes": dumps(self.notes(), sort_keys=True) if self.notes_hashed else None,
        }
        return ItemEntry(
            id=self.id,
            hash=content_hash("item", fields),
            request=request,
            text=text_hash(self.stored()),
            category=self.category,
            group=self.group,
            weight=self.weight,
        )


def contentless_hash(benchmark: str, item_id: str) -> str:
    """Return the hash of an imported item of which only the id is known."""
    return content_hash("item", {"benchmark": benchmark, "id": item_id})
