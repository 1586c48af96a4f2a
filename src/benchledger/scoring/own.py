"""`python:module:function`: the user's own scorer."""

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from copy import deepcopy
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field

from benchledger.calling.loop import wait_for
from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError, listing
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, Score
from benchledger.domain.validation import validated
from benchledger.domain.values import Frozen, JsonObject, Name, Text
from benchledger.models.keys import Scrubber, expand_variables, refuse_keys
from benchledger.models.threads import Executor
from benchledger.scoring.answers import without_thinking
from benchledger.scoring.base import Ask, ScoringError
from benchledger.scoring.own_code import OwnCode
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


class _Returned(Frozen):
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


class OwnSettings(Frozen):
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


class _Recorded(Frozen):
    files: dict[str, str]
    arguments: JsonObject = Field(default_factory=dict)


class OwnScorer:
    revision = 1
    judges = ()

    def __init__(self, name: str, code: OwnCode, settings: OwnSettings) -> None:
        self._code, self._settings = code, settings
        self._arguments = expand_variables(settings.arguments, f"The scorer {name}")
        self._function = code.function()
        self._scrubber = Scrubber()
        self._executor = Executor(name)
        self._wanted = _wanted(name, self._function, settings.arguments)
        recorded = _Recorded(files=code.hashes, arguments=settings.arguments)
        self.spec = ScorerSpec(
            name=name,
            revision=self.revision,
            arguments=recorded.model_dump(exclude_defaults=True),
            access={"timeout": settings.timeout},
        )

    @classmethod
    def build(cls, name: str, arguments: Mapping[str, Any], folder: Path) -> Self:
        settings = OwnSettings.of(f"scorer {name}", arguments)
        return cls(name, OwnCode(name, folder, settings.sources), settings)

    @classmethod
    def rebuild(cls, spec: ScorerSpec, folder: Path) -> Self:
        where = f"The stored scorer {spec.name}"
        recorded = validated(_Recorded, spec.arguments, where)
        settings = validated(OwnSettings, spec.access | {"arguments": recorded.arguments}, where)
        return cls(spec.name, OwnCode.as_recorded(spec.name, folder, recorded.files), settings)

    @property
    def takes_item(self) -> bool:
        return "item" in self._wanted

    def objection(self, item: Item) -> str | None:
        if "target" in inspect.signature(self._function).parameters and not targets(item):
            return "it has no target, and the function takes one"
        return None

    def reference(self, item: Item) -> str | None:
        return next(iter(targets(item)), None)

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
            raise ScoringError(f"{self.spec.name} raised {self._code.describe(error)}")
        return result


def _wanted(name: str, function: Callable[..., Any], arguments: Mapping[str, Any]) -> list[str]:
    """Which of the offered values the function takes."""
    if taken := arguments.keys() & _OFFERED.keys():
        raise InputError(f"The scorer {name} is given {listing(taken)} by benchledger. Rename it.")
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
