"""Scorers that are a user's own function, from the project's folder or an installed package."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from copy import deepcopy
from functools import partial
from importlib.metadata import EntryPoint
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field

from benchledger import plugins
from benchledger.domain.benchmarks import ScorerSettings, ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item
from benchledger.domain.responses import Response, Score
from benchledger.domain.values import FrozenModel, JsonObject, Name, Text, validate_as
from benchledger.llm.event_loop import wait_for
from benchledger.llm.keys import Scrubber, expand_variables, refuse_keys
from benchledger.llm.threads import Executor
from benchledger.scoring.base import (
    HOW_TO_RENEW,
    METRIC_WILDCARD,
    RESULTS,
    Ask,
    Builder,
    Scorer,
    ScoringError,
    Traits,
    never_primary,
    shorten,
    takes_results,
    targets,
)
from benchledger.scoring.custom_code import (
    CustomCode,
    format_error,
)
from benchledger.scoring.parameters import Parameters

_imported_at: dict[object, str] = {}
"""The package version that each module was imported at. Python keeps a module after an upgrade."""

_RESAMPLING_TIMEOUT_S = 300.0
"""The default `timeout` of a function of all results, which covers up to 2,400 calls."""

_ROUNDING = 1e-6
"""How far a score may lie outside 0 to 1, as a cosine in single precision can."""


def _validate_fraction(value: Any) -> float:
    # NumPy's booleans are no `Real`.
    if not isinstance(value, Real) and type(value).__name__ != "bool":
        raise ValueError(f"it should be a bool or a number from 0 to 1, not {type(value).__name__}")
    if not -_ROUNDING <= value <= 1 + _ROUNDING:
        raise ValueError("it should be from 0 to 1")
    return min(max(float(value), 0.0), 1.0)


_Fraction = Annotated[float, BeforeValidator(_validate_fraction)]


class _Returned(FrozenModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    value: _Fraction
    extracted: Text | None = None
    reason: Text | None = None
    metrics: dict[Name, _Fraction] = Field(default_factory=dict)


def parse_score(result: object, where: str) -> Score:
    """Converts what a user's code returned to a score. Raises `InputError` if it is not one."""
    fields = dict(result) if isinstance(result, Mapping) else {"value": result}
    given = validate_as(_Returned, fields, where)
    return Score(
        value=given.value,
        extracted=given.extracted and shorten(given.extracted),
        metrics=given.metrics,
        details={"reason": given.reason} if given.reason else {},
    )


class CustomSettings(FrozenModel):
    """The settings of a user's scorer or environment."""

    sources: list[str] = Field(default_factory=list)
    timeout: float = Field(default=60, gt=0)
    paid: bool = False
    arguments: JsonObject = Field(default_factory=dict)

    @classmethod
    def of(cls, owner: str, written: Mapping[str, Any]) -> Self:
        """Separates `sources` and `timeout` from the arguments that go to the user's code."""
        arguments = dict(written)
        reserved = {key: arguments.pop(key) for key in ("sources", "timeout") if key in arguments}
        settings = validate_as(cls, reserved | {"arguments": arguments}, f"The {owner}")
        refuse_keys(settings.arguments, f"the {owner}")
        return settings

    def for_function(self, name: str, function: Callable[..., Any]) -> Self:
        """Takes `paid` out of the arguments, unless the function has a use for it.

        A function with a parameter of that name keeps it to itself. One with `**kwargs` gets it
        too, but is still taken to cost money, since calling it unasked would be the worse mistake.
        """
        parameters = inspect.signature(function).parameters
        if "paid" not in self.arguments:
            return self
        if "paid" in parameters:
            return self.model_copy(update={"paid": False})
        if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            return self.model_copy(update={"paid": self.arguments["paid"] is True})
        arguments = dict(self.arguments)
        fields = {"paid": arguments.pop("paid"), "arguments": arguments}
        return validate_as(
            type(self), self.model_dump(exclude_unset=True) | fields, f"The scorer {name}"
        )


class FunctionScorer(Scorer):
    """Scores with a plain function, passing by keyword the values that its parameters name."""

    traits = Traits(may_read_notes=True, listed=False)

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        source: JsonObject,
        settings: CustomSettings,
        describe: Callable[[BaseException], str],
        tags: str | None = None,
    ) -> None:
        """`source` identifies the function's code, and `describe` formats its errors.

        `tags` are those that its code mentions, by default in its file.
        """
        settings = settings.for_function(name, function)
        self.function, self.timeout, self.format_error = function, settings.timeout, describe
        self._arguments = expand_variables(settings.arguments, f"The scorer {name}")
        self._scrubber = Scrubber()
        self._executor = Executor(name)
        self.parameters = Parameters(name, function, settings.arguments, tags)
        self._is_paid = settings.paid or getattr(function, "paid", False) is True
        if self.parameters.taken == [RESULTS]:
            if self._is_paid:
                raise InputError(
                    f"The scorer {name} takes `{RESULTS}`, so it is called on many resamples "
                    "and cannot be paid. Make the paid call in a scorer of single answers."
                )
            source = source | {"takes": RESULTS}
            if "timeout" not in settings.model_fields_set:
                self.timeout = _RESAMPLING_TIMEOUT_S
        self._spec = ScorerSpec(
            name=name,
            revision=self.revision,
            arguments=source | ({"arguments": settings.arguments} if settings.arguments else {}),
            access={"timeout": self.timeout} | ({"paid": True} if self._is_paid else {}),
        )

    @property
    def spec(self) -> ScorerSpec:
        return self._spec

    @property
    def reads_notes(self) -> bool:
        return "item" in self.parameters.taken

    @property
    def is_paid(self) -> bool:
        return self._is_paid

    @property
    def needs_target(self) -> bool:
        return bool({"target", "targets"} & self.parameters.named)

    def metrics(self, items: Sequence[Item]) -> list[str]:
        return [] if takes_results(self.spec) else [METRIC_WILDCARD]

    def validate_item(self, item: Item) -> str | None:
        if takes_results(self.spec):
            return never_primary(self.spec)
        if "target" in self.parameters.named and not targets(item):
            return "it has no target, and the function takes one"
        return None

    def score(self, item: Item, response: Response) -> Score:
        with redirect_stdout(sys.stderr):
            return wait_for(self._score(item, response))

    async def grade(self, item: Item, response: Response, ask: Ask) -> Score:
        return await self._score(item, response)

    def measure(self, results: object) -> float:
        """Calls a function of all results on this thread, which must be one for users' code."""
        try:
            returned = self.function(results=results, **deepcopy(self._arguments))
            if inspect.iscoroutine(returned):
                returned = wait_for(returned)
        except BaseException as error:
            raise ScoringError(f"{self.spec.name} raised {self.format_error(error)}") from None
        try:
            return _validate_fraction(returned)
        except ValueError as error:
            raise ScoringError(f"What {self.spec.name} returned is wrong: {error}.") from None

    async def _score(self, item: Item, response: Response) -> Score:
        if takes_results(self.spec):
            raise ScoringError(f"{never_primary(self.spec)}.")
        result = await self._call(self.parameters.for_answer(item, response))
        try:
            return self._scrubber.reply(parse_score(result, f"What {self.spec.name} returned"))
        except InputError as error:
            raise ScoringError(str(error)) from None

    async def _call(self, offered: dict[str, object]) -> object:
        call = partial(self.function, **offered, **deepcopy(self._arguments))
        try:
            result, error, _ = await self._executor.call(call, self.timeout)
        except TimeoutError:
            what = f"gave no score within {self.timeout:g} s. Raise its timeout."
            raise ScoringError(f"{self.spec.name} {what}") from None
        if error is not None:
            raise ScoringError(f"{self.spec.name} raised {self.format_error(error)}")
        return result


class _Recorded(FrozenModel):
    files: dict[str, str]
    takes: str | None = None
    arguments: JsonObject = Field(default_factory=dict)


class CustomScorer(FunctionScorer):
    """Scores with a function in the project's folder, identified by the hashes of its files."""

    name = "python"
    revision = 2

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> Self:
        own = CustomSettings.of(f"scorer {settings.name}", settings.arguments)
        return cls._create(
            settings.name, CustomCode(settings.name, builder.folder, own.sources), own
        )

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> Self:
        where = f"The stored scorer {spec.name}"
        recorded = validate_as(_Recorded, spec.arguments, where)
        own = validate_as(CustomSettings, spec.access | {"arguments": recorded.arguments}, where)
        code = CustomCode.as_recorded(spec.name, builder.folder, recorded.files)
        return cls._create(spec.name, code, own)

    @classmethod
    def renew(cls, spec: ScorerSpec, builder: Builder, items: Sequence[Item]) -> ScorerSpec:
        where = f"The stored scorer {spec.name}"
        recorded = validate_as(_Recorded, spec.arguments, where)
        own = validate_as(CustomSettings, spec.access | {"arguments": recorded.arguments}, where)
        code = CustomCode.as_edited(spec.name, builder.folder, recorded.files)
        return spec if code.hashes == recorded.files else cls._create(spec.name, code, own).spec

    @classmethod
    def _create(cls, name: str, code: CustomCode, settings: CustomSettings) -> Self:
        return cls(name, code.load_callable(), {"files": {**code.hashes}}, settings, code.describe)


class _RecordedPackage(FrozenModel):
    package: str
    version: str
    takes: str | None = None
    arguments: JsonObject = Field(default_factory=dict)


class PluginScorer(FunctionScorer):
    """Scores with an installed package's function, identified by the package's name and version."""

    revision = 2

    @staticmethod
    def is_plugin_spec(spec: ScorerSpec) -> bool:
        """Whether a spec records a plugin's scorer, whatever is installed under its name now."""
        return not spec.is_foreign and {"package", "version"} <= spec.arguments.keys()

    @classmethod
    def build(cls, settings: ScorerSettings, builder: Builder) -> Self:
        entry = plugins.find("scorers", settings.name)
        assert entry is not None
        own = CustomSettings.of(f"scorer {entry.name}", settings.arguments)
        if own.sources:
            raise InputError(
                f"The scorer {entry.name} takes no sources: the version of its package, "
                f"{plugins.package_of(entry)}, stands for its code. Remove them."
            )
        return cls._create(entry, own)

    @classmethod
    def rebuild(cls, spec: ScorerSpec, builder: Builder) -> Self:
        where = f"The stored scorer {spec.name}"
        recorded = validate_as(_RecordedPackage, spec.arguments, where)
        own = validate_as(CustomSettings, spec.access | {"arguments": recorded.arguments}, where)
        found = "No such scorer of that package is installed"
        for entry in plugins.installed("scorers"):
            if entry.name == spec.name:
                package, version = _package_identity(entry)
                if (package, version) == (recorded.package, recorded.version):
                    return cls._create(entry, own)
                found = f"The installed one is of {package} {version}, and may score differently"
        raise InputError(
            f"This benchmark version uses the {spec.name} scorer of {recorded.package} "
            f"{recorded.version}. {found}. Install {recorded.package}=={recorded.version}, or "
            f"{HOW_TO_RENEW}."
        )

    @classmethod
    def renew(cls, spec: ScorerSpec, builder: Builder, items: Sequence[Item]) -> ScorerSpec:
        package = spec.arguments["package"]
        for entry in plugins.installed("scorers"):
            if entry.name == spec.name and (now := _package_identity(entry))[0] == package:
                return spec.model_copy(update={"arguments": spec.arguments | {"version": now[1]}})
        raise InputError(f"It uses the {spec.name} scorer of {package}. Install that package.")

    @classmethod
    def _create(cls, entry: EntryPoint, settings: CustomSettings) -> Self:
        package, version = _package_identity(entry)
        whose = f"The scorer {entry.name} of {package} {version}"
        # The ledger reads a name with a slash as another tool's metric.
        if not re.fullmatch(r"[\w-]+", entry.name):
            raise InputError(f"{whose} needs a name of letters, digits, _ and -. Rename it there.")
        function = plugins.load(entry)
        if not callable(function) or isinstance(function, type):
            raise InputError(
                f"{whose} names {entry.value}, which is not a function. Mend its entry point."
            )
        imported = _imported_at.setdefault(sys.modules[entry.module], version)
        if imported != version:
            raise InputError(
                f"{whose} was installed after this process had loaded version {imported}. "
                "Start the process again."
            )
        source: JsonObject = {"package": package, "version": version}
        return cls(entry.name, function, source, settings, format_error)


def _package_identity(entry: EntryPoint) -> tuple[str, str]:
    """Returns the name and version of an entry point's package.

    The name is normalised, since build tools spell one name in several ways.
    """
    name, version = (entry.dist.name, entry.dist.version) if entry.dist else (None, None)
    if not name or not version:
        raise InputError(
            f"The package that adds the scorer {entry.name} ({entry.value}) states no name or no "
            "version. Install it again."
        )
    return re.sub(r"[-_.]+", "-", name).lower(), version
