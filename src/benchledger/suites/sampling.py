"""Finds a suite by its name, and draws its items from its templates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from random import Random
from typing import Literal, NamedTuple

from pydantic import Field

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError, suggestion
from benchledger.domain.items import Item
from benchledger.domain.values import FrozenModel

Level = Literal["easy", "medium", "hard"]
Difficulty = Literal[Level, "mixed"]
LARGEST_SIZE = 5000

_LEVELS: tuple[Level, ...] = ("easy", "medium", "hard")
_ATTEMPTS = 2000

SUITES = ("economics", "text_to_sql", "tool_calling", "support_agent")


class Draw(FrozenModel):
    """Which items of a suite are wanted."""

    size: int = Field(default=100, ge=1, le=LARGEST_SIZE)
    seed: int = 0
    difficulty: Difficulty = "mixed"


@dataclass(frozen=True)
class Suite:
    items: tuple[Item, ...]
    scorer: ScorerSpec
    prompt: str | None = None


Template = Callable[[Random, Level], Item | None]
"""Makes one instance, or None for one that is ambiguous or trivial. Its name is part of the id."""


class _Assignment(NamedTuple):
    category: str
    template: Template
    level: Level


def draw_items(
    suite: str, categories: Mapping[str, Sequence[Template]], draw: Draw
) -> tuple[Item, ...]:
    """Generates a suite's distinct items, cycling through categories, templates and levels.

    Each item has a random generator of its own. A larger size therefore only adds items, and a
    change to one template leaves the others' items alone, so trends link across both. An
    item's id starts with its template's name, so a template must never be renamed.
    """
    items: dict[str, Item] = {}
    for index in range(draw.size):
        category, template, level = _assign(categories, index, draw.difficulty)
        random = Random(f"{suite} {draw.seed} {level} {index}")
        instances = (template(random, level) for _ in range(_ATTEMPTS))
        item = next((each for each in instances if each and each.request_hash() not in items), None)
        if item is None:
            raise InputError(f"{suite} has only {index} different items here. Ask for that size.")
        name = f"{template.__name__}-{index:04d}"
        fields = {"id": name, "category": category, "difficulty": level}
        items[item.request_hash()] = item.model_copy(update=fields)
    return tuple(items.values())


def _assign(
    categories: Mapping[str, Sequence[Template]], index: int, difficulty: Difficulty
) -> _Assignment:
    """Chooses the category, template and level of the item at `index`."""
    turn, position = divmod(index, len(categories))
    category, templates = list(categories.items())[position]
    cycle, which = divmod(turn, len(templates))
    mixed = _LEVELS[(cycle + which + position) % len(_LEVELS)]
    return _Assignment(category, templates[which], mixed if difficulty == "mixed" else difficulty)


def generate(name: str, draw: Draw) -> Suite:
    if name not in SUITES:
        raise InputError(f"There is no suite {name}. {suggestion(name, SUITES)}")
    suite: Suite = import_module(f"benchledger.suites.{name}.suite").generate(draw)
    return suite
