"""The `environment` scorer, which plays a benchmark's episodes and scores their final state."""

import inspect
import json
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, redirect_stdout
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.hashing import content_hash
from benchledger.domain.items import Item, Message, ToolCall
from benchledger.domain.responses import Request, Response, Score
from benchledger.domain.values import FrozenModel, JsonObject, validate_as
from benchledger.llm.event_loop import wait_for
from benchledger.llm.keys import Scrubber, expand_variables
from benchledger.llm.threads import Executor
from benchledger.scoring.base import (
    METRIC_WILDCARD,
    Ask,
    Builder,
    Scorer,
    Traits,
    question,
    targets,
)
from benchledger.scoring.custom import CustomSettings
from benchledger.scoring.custom_code import CustomCode, tags_in_source
from benchledger.scoring.episodes.rollout import (
    Actor,
    EnvironmentFailedError,
    EnvironmentInstance,
    play,
    scripted_actor,
)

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

DEFAULT_MAX_STEPS = 20


@dataclass(frozen=True)
class EnvironmentClass:
    """An environment's class, from the user's project or a suite, with what identifies its code."""

    name: str
    make: Callable[..., Any]
    sources: dict[str, str]
    """The hashes of its files, or for a built-in one, the hash of its revision and tools."""
    describe: Callable[[BaseException], str]

    @classmethod
    def from_custom_code(cls, name: str, code: CustomCode) -> "EnvironmentClass":
        make = code.load_callable()
        if missing := [each for each in ("call", "score") if not hasattr(make, each)]:
            raise InputError(
                f"The environment {name} has no method {missing[0]}. It should be a class with "
                "`tools`, `call(name, arguments)` and `score()`: "
                "see docs/extending.md#an-environment."
            )
        return cls(name, make, code.hashes, code.describe)

    @classmethod
    def of_suite(cls, name: str) -> "EnvironmentClass":
        """Imports the environment of a built-in suite.

        Like a built-in scorer, it has a revision that rises whenever a change could move a score.
        """
        try:
            module = import_module(f"benchledger.suites.{name.removeprefix(SUITE)}.environment")
        except ModuleNotFoundError:
            raise InputError(f"There is no environment {name}. Upgrade benchledger.") from None
        make = module.ENVIRONMENT
        identity = content_hash("environment", {"revision": make.revision, "tools": make.tools})
        return cls(name, make, {"built-in": identity}, repr)

    def item_parameters(self, arguments: Mapping[str, Any]) -> list[str]:
        """Returns the constructor's parameters whose values come from each item.

        These are the ones in `_OFFERED`, and any other that has neither a default nor a value in
        `arguments`, which names a column of the dataset.
        """
        signature = inspect.signature(self.make)
        wanted = [
            name
            for name, each in signature.parameters.items()
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            and (name in _OFFERED or (each.default is each.empty and name not in arguments))
        ]
        if notes := sorted(_UNHASHED.intersection(wanted)):
            raise InputError(
                f"The environment {self.name} cannot take {format_list(notes)}, which an item's "
                "hash does not cover. Put what it needs into a column of another name."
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


class _Recorded(FrozenModel):
    source: str
    max_steps: int = Field(ge=1)
    files: dict[str, str]
    arguments: JsonObject = Field(default_factory=dict)


class Environment(Scorer):
    """Plays each episode in a new instance of an environment, whose `score()` gives the score."""

    name = "environment"
    revision = 2
    traits = Traits(needs="an environment", listed=False)

    def __init__(self, kind: EnvironmentClass, max_steps: int, settings: CustomSettings) -> None:
        self.max_steps = max_steps
        self._environment_class = kind
        self._arguments = expand_variables(settings.arguments, f"The environment {kind.name}")
        self._scrubber = Scrubber()
        self._timeout = None if kind.name.startswith(SUITE) else settings.timeout
        self._executor = Executor(f"The environment {kind.name}")
        self._tags_named = tags_in_source(kind.make)
        self._item_parameters = kind.item_parameters(settings.arguments)
        recorded = _Recorded(
            source=kind.name, max_steps=max_steps, files=kind.sources, arguments=settings.arguments
        )
        self._spec = ScorerSpec(
            name=self.name,
            revision=self.revision,
            arguments=recorded.model_dump(exclude_defaults=True),
            access={"timeout": self._timeout} if self._timeout else {},
        )

    @classmethod
    def from_custom_code(
        cls, name: str, arguments: Mapping[str, Any], max_steps: int, folder: Path
    ) -> Self:
        """Builds the scorer for a user's class, which is named as `python:MODULE:CLASS`."""
        settings = CustomSettings.of(f"environment {name}", arguments)
        code = CustomCode(name, folder, settings.sources, cls.name)
        return cls(EnvironmentClass.from_custom_code(name, code), max_steps, settings)

    @classmethod
    def of_suite(cls, suite: str, max_steps: int = DEFAULT_MAX_STEPS) -> Self:
        return cls(EnvironmentClass.of_suite(SUITE + suite), max_steps, CustomSettings())

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> Self:
        where = "The stored environment"
        recorded = validate_as(_Recorded, spec.arguments, where)
        settings = validate_as(
            CustomSettings, spec.access | {"arguments": recorded.arguments}, where
        )
        name = recorded.source
        if not name.startswith(SUITE):
            kind = EnvironmentClass.from_custom_code(
                name, CustomCode.as_recorded(name, builder.folder, recorded.files, cls.name)
            )
        elif (kind := EnvironmentClass.of_suite(name)).sources != recorded.files:
            raise InputError(
                f"The environment {name} has changed since this benchmark version was made. "
                "Start a new run, which carries its items over to a new version."
            )
        return cls(kind, recorded.max_steps, settings)

    @classmethod
    def renew(cls, spec: ScorerSpec, builder: Builder, items: Sequence[Item]) -> ScorerSpec:
        recorded = validate_as(_Recorded, spec.arguments, "The stored environment")
        name = recorded.source
        if name.startswith(SUITE):
            files = EnvironmentClass.of_suite(name).sources
        else:
            files = CustomCode.as_edited(name, builder.folder, recorded.files, cls.name).hashes
        return spec.model_copy(update={"arguments": spec.arguments | {"files": files}})

    @staticmethod
    def with_max_steps(spec: ScorerSpec, max_steps: int) -> ScorerSpec:
        return spec.model_copy(update={"arguments": spec.arguments | {"max_steps": max_steps}})

    @property
    def spec(self) -> ScorerSpec:
        return self._spec

    def metrics(self, items: Sequence[Item]) -> list[str]:
        return [METRIC_WILDCARD]

    @property
    def columns(self) -> list[str]:
        """The dataset columns that the environment reads. They become the items' `variables`."""
        return list(filter(is_column, self._item_parameters))

    @property
    def needs_target(self) -> bool:
        return not {"target", "targets"}.isdisjoint(self._item_parameters)

    @property
    def class_tools(self) -> tuple[JsonObject, ...]:
        """The tools that the class lists as an attribute, which are known without an instance."""
        tools = getattr(self._environment_class.make, "tools", ())
        listed = tools if isinstance(tools, list | tuple) else ()
        return tuple(tool for tool in listed if isinstance(tool, dict))

    async def play(self, item: Item, opening: Request, act: Actor) -> Response:
        """Plays one episode. Raises `EnvironmentFailedError`, or whatever `act` raises."""
        async with self._new_instance(item) as instance:
            return self._scrubber.reply(await play(instance, opening, act, self.max_steps))

    def validate_item(self, item: Item) -> str | None:
        missing = next((name for name in self.columns if name not in item.variables), None)
        return missing and f"it has no column {missing}, which {self._environment_class.name} takes"

    def reference(self, item: Item) -> Response | None:
        if self.validate_item(item) or not hasattr(self._environment_class.make, "solution"):
            return None
        with redirect_stdout(sys.stderr):
            return wait_for(self._read_solution(item))

    def score(self, item: Item, response: Response) -> Score:
        """Returns the score that an episode ended with, since a replay might end otherwise.

        An answer that was never an episode, such as a known answer of the audit, is played in a new
        instance.
        """
        if response.outcome:
            return response.outcome
        with redirect_stdout(sys.stderr):
            return wait_for(self._replay(item, response))

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        return response.outcome or await self._replay(item, response)

    async def _replay(self, item: Item, answer: Response) -> Score:
        played = await self.play(
            item, Request(messages=(), tools=item.tools), scripted_actor(answer)
        )
        assert played.outcome is not None
        return played.outcome

    async def _read_solution(self, item: Item) -> Response | None:
        """Returns the steps of the environment's `solution()` as a response, if it has any."""
        started = False
        try:
            async with self._new_instance(item) as instance:
                started = True
                turns = tuple(map(_solution_turn, await instance.get("solution") or ()))
        except EnvironmentFailedError as error:
            if not started:
                return None  # The audit's blank answer fails the same way, and is reported.
            raise InputError(f"{error}, on item {item.id}") from None
        except (TypeError, ValueError):
            raise InputError(
                f"The solution of {self._environment_class.name} for item {item.id} should be a "
                "list of steps, each a text to say or a pair of a tool's name and its arguments."
            ) from None
        return Response(text=turns[-1].content or "Done.", trace=turns) if turns else None

    @asynccontextmanager
    async def _new_instance(self, item: Item) -> AsyncIterator[EnvironmentInstance]:
        given = {name: value_of(name, item) for name in self._item_parameters}
        instance = EnvironmentInstance(
            self._environment_class.name,
            self._environment_class.describe,
            self._timeout,
            self._executor,
            self._tags_named,
        )
        try:
            await instance.start(
                partial(self._environment_class.make, **given, **deepcopy(self._arguments))
            )
            yield instance
        finally:
            await instance.close()


def _solution_turn(action: Any) -> Message:
    if isinstance(action, str):
        return Message(role="assistant", content=action)
    name, arguments = action
    call = ToolCall(name=name, arguments=json.dumps(dict(arguments)))
    return Message(role="assistant", content="", tool_calls=(call,))
