"""Scorers that are a plain function, and `python:module:function`, which is one in the project."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from copy import deepcopy
from functools import partial
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field

from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError, format_list
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, Score
from benchledger.domain.values import FrozenModel, JsonObject, Name, Text, validated
from benchledger.llm.event_loop import wait_for
from benchledger.llm.keys import Scrubber, expand_variables, refuse_keys
from benchledger.llm.threads import Executor
from benchledger.scoring.answers import without_thinking
from benchledger.scoring.base import ANY, Ask, Builder, Scorer, ScoringError, Traits
from benchledger.scoring.own_code import CustomCode
from benchledger.scoring.rule import question, shortened, targets

_OFFERED: Mapping[str, Callable[[Item, Response], object]] = {
    "answer": lambda _, response: without_thinking(response.text).strip(),
    "target": lambda item, _: next(iter(targets(item)), None),
    "targets": lambda item, _: targets(item),
    "input": lambda item, _: question(item),
    "item": lambda item, _: item.model_copy(deep=True),
    "response": lambda _, response: response,
}


def _number(value: Any) -> float:
    # NumPy's booleans are no `Real`.
    if not isinstance(value, Real) and type(value).__name__ != "bool":
        raise ValueError(f"it should be a bool or a number from 0 to 1, not {type(value).__name__}")
    if not 0 <= value <= 1:
        raise ValueError("it should be from 0 to 1")
    return float(value)


_Share = Annotated[float, BeforeValidator(_number)]


class _Returned(FrozenModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    value: _Share
    extracted: Text | None = None
    reason: Text | None = None
    metrics: dict[Name, _Share] = Field(default_factory=dict)


def returned_score(result: object, where: str) -> Score:
    """From what a user's code returned. Raises `InputError` if that is no score."""
    fields = dict(result) if isinstance(result, Mapping) else {"value": result}
    given = validated(_Returned, fields, where)
    return Score(
        value=given.value,
        extracted=given.extracted and shortened(given.extracted),
        metrics=given.metrics,
        details={"reason": given.reason} if given.reason else {},
    )


class CustomSettings(FrozenModel):
    sources: list[str] = Field(default_factory=list)
    timeout: float = Field(default=60, gt=0)
    arguments: JsonObject = Field(default_factory=dict)

    @classmethod
    def of(cls, owner: str, written: Mapping[str, Any]) -> Self:
        own = dict(written)
        ours = {key: own.pop(key) for key in ("sources", "timeout") if key in own}
        settings = validated(cls, ours | {"arguments": own}, f"The {owner}")
        refuse_keys(settings.arguments, f"the {owner}")
        return settings


class FunctionScorer(Scorer):
    """Scores with a plain function, which is given by keyword the values that it names."""

    traits = Traits(may_read_notes=True, listed=False)

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        source: JsonObject,
        settings: CustomSettings,
        describe: Callable[[BaseException], str],
    ) -> None:
        """`source` identifies the function's code, and `describe` words an error that it raises."""
        self._function, self._settings, self._describe = function, settings, describe
        self._arguments = expand_variables(settings.arguments, f"The scorer {name}")
        self._scrubber = Scrubber()
        self._executor = Executor(name)
        self._wanted = _wanted(name, function, settings.arguments)
        self._spec = ScorerSpec(
            name=name,
            revision=self.revision,
            arguments=source | ({"arguments": settings.arguments} if settings.arguments else {}),
            access={"timeout": settings.timeout},
        )

    @property
    def spec(self) -> ScorerSpec:
        return self._spec

    @property
    def reads_notes(self) -> bool:
        return "item" in self._wanted

    def metrics(self, items: Sequence[Item]) -> list[str]:
        return [ANY]

    def objection(self, item: Item) -> str | None:
        if "target" in inspect.signature(self._function).parameters and not targets(item):
            return "it has no target, and the function takes one"
        return None

    def score(self, item: Item, response: Response) -> Score:
        with redirect_stdout(sys.stderr):
            return wait_for(self._score(item, response))

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        return await self._score(item, response)

    async def _score(self, item: Item, response: Response) -> Score:
        result = await self._call({name: _OFFERED[name](item, response) for name in self._wanted})
        try:
            return self._scrubber.reply(returned_score(result, f"What {self.spec.name} returned"))
        except InputError as error:
            raise ScoringError(str(error)) from None

    async def _call(self, offered: dict[str, object]) -> object:
        call = partial(self._function, **offered, **deepcopy(self._arguments))
        timeout = self._settings.timeout
        try:
            result, error, _ = await self._executor.call(call, timeout)
        except TimeoutError:
            what = f"gave no score within {timeout:g} s. Raise its timeout."
            raise ScoringError(f"{self.spec.name} {what}") from None
        if error is not None:
            raise ScoringError(f"{self.spec.name} raised {self._describe(error)}")
        return result


class _Recorded(FrozenModel):
    files: dict[str, str]
    arguments: JsonObject = Field(default_factory=dict)


class CustomScorer(FunctionScorer):
    """A function in the project's folder, identified by the hashes of its files."""

    name = "python"
    revision = 1

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> Self:
        own = CustomSettings.of(f"scorer {settings.name}", settings.arguments)
        return cls._of(settings.name, CustomCode(settings.name, builder.folder, own.sources), own)

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> Self:
        where = f"The stored scorer {spec.name}"
        recorded = validated(_Recorded, spec.arguments, where)
        own = validated(CustomSettings, spec.access | {"arguments": recorded.arguments}, where)
        code = CustomCode.as_recorded(spec.name, builder.folder, recorded.files)
        return cls._of(spec.name, code, own)

    @classmethod
    def _of(cls, name: str, code: CustomCode, settings: CustomSettings) -> Self:
        return cls(name, code.function(), {"files": {**code.hashes}}, settings, code.describe)


def _wanted(name: str, function: Callable[..., Any], arguments: Mapping[str, Any]) -> list[str]:
    """Which of the offered values the function takes."""
    if taken := arguments.keys() & _OFFERED.keys():
        raise InputError(
            f"The scorer {name} is given {format_list(taken)} by benchledger. Rename it."
        )
    signature = inspect.signature(function)
    takes_all = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    wanted = [key for key in _OFFERED if takes_all or key in signature.parameters]
    try:
        signature.bind(**dict.fromkeys(wanted), **arguments)
    except TypeError as error:
        raise InputError(
            f"The scorer {name} cannot be called: {error}. It is called by keyword, with any of "
            f"{', '.join(_OFFERED)} that it names, and the arguments in its settings."
        ) from None
    return wanted
