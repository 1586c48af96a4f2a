"""An environment's class, the user's or a suite's, and what identifies it."""

import inspect
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from benchledger.domain.errors import InputError, format_list
from benchledger.domain.hashing import content_hash
from benchledger.domain.items import Item
from benchledger.scoring.own_code import CustomCode
from benchledger.scoring.rule import question, targets

SUITE = "suite:"

# Each is in the item's hash. `metadata` is not, so neither it nor the whole item is on offer.
_OFFERED: Mapping[str, Callable[[Item], object]] = {
    "input": question,
    "context": lambda item: item.context,
    "target": lambda item: next(iter(targets(item)), None),
    "targets": targets,
    "rubric": lambda item: deepcopy(item.rubric),
}
_UNHASHED = {"id", "item", "metadata", "difficulty", "reasoning", "category", "group", "weight"}


@dataclass(frozen=True)
class EnvironmentClass:
    name: str
    make: Callable[..., Any]
    sources: dict[str, str]
    """Hashes of what it consists of."""
    describe: Callable[[BaseException], str]

    @classmethod
    def own(cls, name: str, code: CustomCode) -> "EnvironmentClass":
        make = code.function()
        if lacking := [each for each in ("call", "score") if not hasattr(make, each)]:
            raise InputError(
                f"The environment {name} has no method {lacking[0]}. It should be a class with "
                "`tools`, `call(name, arguments)` and `score()`: see docs/extending.md#an-environment."
            )
        return cls(name, make, code.hashes, code.describe)

    @classmethod
    def of_suite(cls, name: str) -> "EnvironmentClass":
        """Like a built-in scorer, it has a revision that rises when it could move a score."""
        try:
            module = import_module(f"benchledger.suites.{name.removeprefix(SUITE)}.environment")
        except ModuleNotFoundError:
            raise InputError(f"There is no environment {name}. Upgrade benchledger.") from None
        make = module.ENVIRONMENT
        identity = content_hash("environment", {"revision": make.revision, "tools": make.tools})
        return cls(name, make, {"built-in": identity}, repr)

    def wanted(self, arguments: Mapping[str, Any]) -> list[str]:
        """The parameters that an item fills: what is on offer, and any other without a default."""
        signature = inspect.signature(self.make)
        wanted = [
            name
            for name, each in signature.parameters.items()
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            and (name in _OFFERED or (each.default is each.empty and name not in arguments))
        ]
        if notes := sorted(_UNHASHED.intersection(wanted)):
            raise InputError(
                f"The environment {self.name} cannot take {format_list(notes)}, which an item's hash "
                "does not cover. Put what it needs into a column of another name."
            )
        try:
            signature.bind(**dict.fromkeys(wanted), **arguments)
        except TypeError as error:
            problem = str(error).rpartition("() ")[2]
            raise InputError(
                f"The environment {self.name} cannot be made: {problem}. It is given, by keyword, "
                f"any of {', '.join(_OFFERED)} and the dataset's columns that it names, and the "
                "arguments in its settings."
            ) from None
        return wanted


def is_column(parameter: str) -> bool:
    return parameter not in _OFFERED


def value_of(parameter: str, item: Item) -> object:
    return item.variables[parameter] if is_column(parameter) else _OFFERED[parameter](item)
