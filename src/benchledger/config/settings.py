"""Defines and validates the settings that benchledger.yaml may hold.

Of an expectation under `quality`, only the form is checked here. The audit checks its type,
arguments and columns, because that needs Great Expectations, which is too slow to import for every
command that reads the project file.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    WrapSerializer,
    field_validator,
    model_validator,
)

from benchledger import plugins
from benchledger.config.matrix import expand_matrices
from benchledger.domain.benchmarks import ScorerSettings
from benchledger.domain.decisions import GateRules, Policy
from benchledger.domain.errors import InputError, format_list, suggestion
from benchledger.domain.items import Constraints
from benchledger.domain.spending import BudgetLimit
from benchledger.domain.thresholds import DEFAULTS, JUDGE_CHECKS, Expectation, Limits, TableName
from benchledger.domain.values import FrozenModel, Name, Text
from benchledger.llm.settings import FromFile, JudgeSettings, ModelSettings
from benchledger.suites.sampling import Draw
from benchledger.variants.kinds import VariantSettings

CHECK_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
"""The valid names of checks. Each is also an MLflow tag, and a dot would name a check's part."""


def _parse_quality(given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    return {name: _parse_quality_entry(str(name), entry) for name, entry in given.items()}


def _parse_quality_entry(name: str, entry: Any) -> Any:
    """Parses one entry of `quality`: a team's own expectation, or new limits for a known check."""
    measures = {threshold.measure for threshold in DEFAULTS}
    if isinstance(entry, Mapping) and entry.keys() & {"type", "table", "column"}:
        if name in measures:
            raise ValueError(f"there is a check {name} already. Give your expectation another name")
        return _parse_expectation(name, dict(entry))
    if name.rpartition(".")[2] in JUDGE_CHECKS:  # As in grounded.wrong_answer, for one judge.
        return entry
    # Reading every package's entry points is slow, so it comes last.
    if name not in measures:
        measures |= {each.name for each in plugins.installed("checks")}
    if name not in measures:
        raise ValueError(f"there is no check {name}. {suggestion(name, measures)}")
    return entry


def _parse_expectation(name: str, entry: dict[Any, Any]) -> Expectation:
    if not CHECK_NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a check. Use up to 64 letters, digits, _ and -")
    table, kind, blocks = (
        entry.pop("table", None),
        entry.pop("type", None),
        entry.pop("blocks", True),
    )
    if table is None:
        raise ValueError(f"{name} needs `table: items` or `table: results`")
    if table not in get_args(TableName):
        hint = suggestion(str(table), get_args(TableName))
        raise ValueError(f"{name} names an unknown table {table}. {hint}")
    if not isinstance(kind, str):
        raise ValueError(f"{name} needs a type, such as `type: expect_column_values_to_be_unique`")
    if "severity" in entry or not isinstance(blocks, bool):
        raise ValueError(
            f"{name} fails an audit with `blocks: true`, and warns with `blocks: false`"
        )
    try:
        arguments = json.loads(json.dumps(entry, allow_nan=False))
    except (TypeError, ValueError):
        raise ValueError(
            f"the arguments of {name} may hold only text, finite numbers, lists and keys. "
            "Put a date in quotes"
        ) from None
    return Expectation(table=table, type=kind, arguments=arguments, blocks=blocks)


def _dump_quality(entries: Mapping[str, Limits], dump: SerializerFunctionWrapHandler) -> Any:
    """Serialises `quality` in the form that the project file has, so that it can be parsed again.

    A benchmark's settings are dumped and read again when a command overrides some of them.
    """
    return dump(entries) | {
        name: each.model_dump(include={"table", "type", "blocks"}) | each.arguments
        for name, each in entries.items()
        if isinstance(each, Expectation)
    }


Quality = Annotated[
    dict[str, Limits], BeforeValidator(_parse_quality), WrapSerializer(_dump_quality)
]
"""The `quality` setting: changes to the checks' thresholds, and a team's own expectations."""


def _check_variable_name(name: str) -> str:
    """Refuses a name that a template could not use, and says which finds the same column."""
    if name in _PARTS_OF_A_REQUEST:
        raise ValueError(
            f"{name} already names a part of the request, which the model gets without being "
            f"listed. Remove it. To make a variable of a column {name}, list it as {name}_"
        )
    if not name.isidentifier() or name in _WORDS_OF_TEMPLATES:
        spelling = re.sub(r"\W+", "_", name.rpartition(".")[2]).strip("_").lower()
        spelling = f"{spelling}_" if spelling in _RESERVED else re.sub(r"^(?=\d)", "_", spelling)
        raise ValueError(
            f"a template cannot use the name {name!r}. "
            + (f"Write {spelling}, which finds the same column" if spelling else "Rename it")
        )
    return name


def _list_of_names(given: Any) -> Any:
    """Reads a single name as a list of one. YAML reads a name such as 2024 as a number."""
    if isinstance(given, Mapping):
        raise ValueError("give a list of columns' names, such as [product, tenant]")
    names = () if given is None else given if isinstance(given, list | tuple) else [given]
    return [str(name) if type(name) is int else name for name in names]


_PARTS_OF_A_REQUEST = {"input", "context", "messages", "system", "tools"}
_WORDS_OF_TEMPLATES = {"true", "false", "none", "True", "False", "None", "not", "self"}
_RESERVED = _PARTS_OF_A_REQUEST | _WORDS_OF_TEMPLATES
_VariableName = Annotated[Name, AfterValidator(_check_variable_name)]


_FIXED_WHEN_STORED = ("columns", "variables", "references", "environment", "max_steps")


def _check_stored(reference: str) -> str:
    name, at, version = reference.strip().partition("@")
    if not name or (at and not re.fullmatch("[0-9a-fA-F]+", version)):
        raise ValueError("give NAME or NAME@VERSION, as `benchledger benchmarks` lists them")
    return reference.strip()


class BenchmarkSettings(Draw, BudgetLimit):
    dataset: str | None = None
    suite: str | None = None
    stored: Annotated[str, AfterValidator(_check_stored)] | None = None
    """NAME or NAME@VERSION in the ledger, such as a compact or an authored benchmark."""
    columns: dict[str, str] = Field(default_factory=dict)
    variables: Annotated[tuple[_VariableName, ...], BeforeValidator(_list_of_names)] = ()
    """The columns that the system under test is given."""
    references: Annotated[tuple[Name, ...], BeforeValidator(_list_of_names)] = ()
    """The columns that scorers read."""
    scorer: ScorerSettings | None = None
    prompt: str | FromFile | None = None
    answer_format: bool = False
    environment: ScorerSettings | None = None
    max_steps: int | None = Field(default=None, ge=1, le=1000)
    constraints: Constraints | None = None
    variants: VariantSettings | None = None
    limit: int | None = Field(default=None, ge=1)
    repeats: int = Field(default=1, ge=1, le=1000)
    reason: Text | None = None
    """Why the current version was made."""
    purpose: Literal["guard", "rank"] | None = None
    """Whether it guards a product or ranks models. It chooses an audit's checks, and no score."""
    quality: Quality = Field(default_factory=dict)
    gate: GateRules = Field(default_factory=GateRules)
    models: list[Name] | None = None
    """The models that `nightly` runs on this benchmark. By default, all."""

    @property
    def stored_name(self) -> str:
        """The NAME of `stored`, or "" without it."""
        return (self.stored or "").partition("@")[0]

    @property
    def stored_version(self) -> str:
        """The VERSION that `stored` pins, or "" if it pins none."""
        return (self.stored or "").partition("@")[2]

    @model_validator(mode="before")
    @classmethod
    def _expand_dataset_shorthand(cls, given: Any) -> Any:
        return {"dataset": given} if isinstance(given, str) else given

    @model_validator(mode="before")
    @classmethod
    def _combine_scorers(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or "scorers" not in given:
            return given
        if "scorer" in given:
            raise ValueError("give scorer or scorers, not both")
        rest = dict(given)
        scorer = {"name": "several", "scorers": rest.pop("scorers")}
        return rest | {"scorer": scorer}

    @property
    def is_for_logs(self) -> bool:
        """Whether it has no items of its own, and only says how imported answers are scored."""
        return self.models == [] and (self.dataset, self.suite, self.stored) == (None,) * 3

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        sources = sum(each is not None for each in (self.dataset, self.suite, self.stored))
        if sources != 1 and not self.is_for_logs:
            raise ValueError(
                "give either a dataset (a file) or a suite (a built-in benchmark) or `stored` (a "
                "benchmark in the ledger)"
            )
        if self.stored and (fixed := [key for key in _FIXED_WHEN_STORED if getattr(self, key)]):
            raise ValueError(f"a stored version keeps its own {fixed[0]}. Remove `{fixed[0]}`")
        if self.suite and self.environment:
            raise ValueError("a suite cannot be given an environment")
        if self.max_steps and not (self.suite or self.environment):
            raise ValueError("max_steps limits episodes. Name an environment, or remove it")
        if self.suite == "":
            raise ValueError("the suite needs a name, such as economics")
        if self.suite and self.columns:
            raise ValueError("a suite has no columns to map")
        if self.suite and (self.variables or self.references):
            raise ValueError("a suite has no columns to list. Remove variables and references")
        if not self.suite and (stray := sorted(self.model_fields_set & set(Draw.model_fields))):
            raise ValueError(f"only a suite has a {stray[0]}. To use fewer items, set a limit")
        return self


class NightlySettings(BudgetLimit):
    cron: str = "0 2 * * *"
    timezone: str = "UTC"
    confirm: bool = True
    """Whether a regression must show in a fresh run too."""
    bisect: bool = False
    """Whether to look for the commit or the prompt's edit behind a regression."""
    dask: str | None = None
    """The address of a scheduler, whose workers then make the runs."""


class DashboardSettings(FrozenModel):
    url: str = "http://127.0.0.1:8501"
    """The address at which people reach the dashboard, and to which reports link."""
    allow: tuple[Name, ...] = ()
    """The email addresses and domains that may log in. By default, all."""
    login_hours: float = Field(default=12, gt=0, le=24 * 365)
    """How long a login lasts."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if not (
            re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w.~/-]*)?", url) and urlsplit(url).hostname
        ):
            raise ValueError("give an address like https://evals.example.com, with no password")
        return url.rstrip("/")

    @field_validator("allow", mode="before")
    @classmethod
    def _one_or_many(cls, entries: Any) -> Any:
        return (entries,) if isinstance(entries, str) else entries


class FromEnvironment(FrozenModel):
    env: str


class AlertSettings(FrozenModel):
    to: tuple[str | FromEnvironment, ...] = Field(default=(), repr=False)
    """Apprise URLs, which hold secrets, or the variables that hold them."""
    summary: bool = False
    """Whether a night with no new alert sends a message too."""

    @model_validator(mode="before")
    @classmethod
    def _normalize_destinations(cls, given: Any) -> Any:
        is_section = isinstance(given, Mapping) and set(given) != {"env"}
        section = dict(given) if is_section else {"to": given}
        entries = section.get("to") or []
        entries = entries if isinstance(entries, list | tuple) else [entries]
        # An unquoted URL can be read as a key, and the usual error would print its secret.
        keys = [key for each in (section, *entries) if isinstance(each, Mapping) for key in each]
        if not all(str(key).isidentifier() for key in keys):
            raise ValueError('write the URLs as a list, each in quotes: to: ["URL", "URL"]')
        for entry in entries:
            if not (isinstance(entry, str) or _names_a_variable(entry)):
                raise ValueError("each entry of `to` is a URL, or a variable's name: {env: NAME}")
        return section | {"to": entries}


def _names_a_variable(entry: Any) -> bool:
    return isinstance(entry, Mapping) and set(entry) == {"env"} and str(entry["env"]).isidentifier()


class MlflowSettings(FrozenModel):
    traces: bool = False
    """Whether runs that are new to MLflow are mirrored with a trace for each answer."""
    experiment_prefix: Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]*$")] = ""
    """What stands before a benchmark's name in its experiment's name."""


class Settings(FrozenModel):
    """The whole of benchledger.yaml."""

    models: dict[Name, ModelSettings] = Field(default_factory=dict)
    judges: dict[Name, JudgeSettings] = Field(default_factory=dict)
    benchmarks: dict[Name, BenchmarkSettings] = Field(default_factory=dict)
    quality: Quality = Field(default_factory=dict)
    gate: Policy = Field(default_factory=Policy)
    nightly: NightlySettings = Field(default_factory=NightlySettings)
    dashboard: DashboardSettings = Field(default_factory=DashboardSettings)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    mlflow: MlflowSettings = Field(default_factory=MlflowSettings)
    _matrices: dict[str, tuple[str, ...]] = PrivateAttr(default_factory=dict)

    def pairs(self) -> list[tuple[str, str]]:
        """List each benchmark with each model that a whole night runs on it."""
        return [
            (name, model)
            for name, benchmark in self.benchmarks.items()
            for model in self.models
            if benchmark.models is None or model in benchmark.models
        ]

    def with_members(self, names: Iterable[str]) -> list[str]:
        """Returns the models' names, each once, with a matrix's replaced by its members'."""
        return list(dict.fromkeys(m for name in names for m in self._matrices.get(name, [name])))

    def refuse_matrix(self, name: str) -> None:
        """Raises `InputError` if a name that must be one model's is that of a matrix."""
        if members := self._matrices.get(name):
            raise InputError(
                f"{name} is a matrix, and one model is needed here. Name one of its members: "
                f"{format_list(members, most=20)}."
            )

    @model_validator(mode="wrap")
    @classmethod
    def _expand_matrices(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(given, Mapping) or not isinstance(given.get("models"), Mapping):
            return validate(given)
        models, matrices = expand_matrices(given["models"])
        settings = validate({**given, "models": models})
        settings._matrices = matrices
        for name, model in settings.models.items():
            if members := matrices.get(model.baseline or ""):
                raise ValueError(
                    f"the baseline of {name} is the matrix {model.baseline}. Name one of its "
                    f"members: {format_list(members, most=20)}"
                )
        for name, benchmark in settings.benchmarks.items():
            if benchmark.models:
                named = settings.with_members(benchmark.models)
                settings.benchmarks[name] = benchmark.model_copy(update={"models": named})
        return settings

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_sections(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            return {key: value for key, value in given.items() if value is not None}
        return {} if given is None else given
