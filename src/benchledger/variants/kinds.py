"""Defines the kinds of variant and their settings, and recognises the variants among items."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from pydantic import Field, field_validator, model_validator

from benchledger.domain.errors import suggestion
from benchledger.domain.items import Item, ItemEntry
from benchledger.domain.values import FrozenModel, Name
from benchledger.scoring.base import Scorer

PARAPHRASE = "paraphrase"
COUNTERFACTUAL = ("name_swap", "gender_swap")
KINDS = ("typos", "distractors", "format", "constraints", "injection", PARAPHRASE, *COUNTERFACTUAL)


class VariantSettings(FrozenModel):
    """A benchmark's `variants` setting, which may also be given as just a list of kinds."""

    kinds: tuple[str, ...]
    seed: int = Field(default=0, ge=0, lt=2**32)
    model: Name | None = None
    """The model that writes paraphrases."""

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_kinds(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping) else {"kinds": given}

    @field_validator("kinds", mode="before")
    @classmethod
    def _parse_kinds(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = [] if given == "none" else given.replace(",", " ").split()
        if not isinstance(given, list | tuple):
            raise ValueError("give a list of kinds, such as [typos, distractors]")
        for kind in given:
            if kind not in KINDS:
                raise ValueError(f"there is no kind {kind}. {suggestion(str(kind), KINDS)}")
        return tuple(kind for kind in KINDS if kind in given)


def variant_id(original: str, kind: str) -> str:
    return f"{original}~{kind}"


def origins(items: Sequence[Item | ItemEntry]) -> dict[str, tuple[str, str]]:
    """Maps each variant's id to its original's id and its kind.

    Variants are recognised by id and group, because those are in the version's hash and outlast a
    redaction, which an item's metadata does not.
    """
    groups = {item.id: item.group for item in items}
    found = {}
    for item in items:
        original, _, kind = item.id.rpartition("~")
        if kind in KINDS and item.group is not None and groups.get(original) == item.group:
            found[item.id] = original, kind
    return found


@dataclass(frozen=True)
class Task:
    """The benchmark's prompt and scorer, which a variant must stay consistent with."""

    prompt: str = ""
    scorer: Scorer | None = None
    """The primary scorer, or None if that is a judge, which reads the whole of a target."""


Maker = Callable[[Item, Random, Task], Item | None]
"""Makes one kind of variant of an item, or returns None if none is sure to keep the answer."""
