"""Turns the arguments of `Ledger.run`, which may be a program's own objects, into a request."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike, fsdecode
from typing import TYPE_CHECKING, Any, TypeAlias

from benchledger.domain.errors import InputError
from benchledger.domain.models import CALLABLE, HTTP, CallLimits
from benchledger.domain.values import drop_none
from benchledger.services.runs import RunRequest

if TYPE_CHECKING:
    from pandas import DataFrame

BenchmarkArgument: TypeAlias = "str | PathLike[str] | DataFrame | Iterable[Any]"
ModelArgument: TypeAlias = str | Mapping[str, Any] | Callable[..., Any]
_OneScorer: TypeAlias = str | Mapping[str, Any] | Callable[..., Any]
ScorerArgument: TypeAlias = _OneScorer | list[Any] | tuple[_OneScorer, ...]


def run_request(
    benchmark: Any,
    model: ModelArgument,
    benchmark_settings: Mapping[str, Any],
    model_settings: Mapping[str, Any],
    options: Mapping[str, Any],
) -> RunRequest:
    """Rows and a callable go among the settings, as `rows` and `function`."""
    reference, rows = _unpack_benchmark(benchmark, benchmark_settings.get("name"))
    if isinstance(model, Mapping) and not callable(model):
        model, model_settings, options = _unpack_settings(model, model_settings, options)
    if not isinstance(model, str):
        model, model_settings = CALLABLE, {**model_settings, "function": _require_callable(model)}
    settings = {**benchmark_settings, "rows": rows}
    return RunRequest(reference, [model], settings, model_settings, options)


def _unpack_benchmark(benchmark: Any, name: object) -> tuple[str, Any]:
    """Returns the benchmark's name or path, and its rows if it was given as rows."""
    if not isinstance(name, str | None):
        raise InputError(f"benchmark_name should be a text, not {type(name).__name__}.")
    if isinstance(benchmark, str | bytes | PathLike):
        return fsdecode(benchmark), None
    if benchmark is None:
        raise InputError("The benchmark is None. Give a name, a file's path, or rows.")
    if name is None:
        raise InputError(
            f"A {type(benchmark).__name__} as the benchmark is read as rows, which need a name "
            'for their runs to be compared under. Add benchmark_name="support", or the like.'
        )
    return name, benchmark


def _unpack_settings(
    model: Mapping[str, Any], keywords: Mapping[str, Any], options: Mapping[str, Any]
) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """Splits a model's entry of a project file into its id, its settings and the run's options.

    The keywords of `Ledger.run` override it.
    """
    own = {str(key): value for key, value in model.items()}
    if "id" not in own or "function" in own:
        raise InputError(
            "A model's mapping needs an id, which is a text or the callable itself, as in "
            '{"id": "openai/gpt-5.4-mini"}.'
        )
    if own.get("baseline"):
        raise InputError("A model's mapping takes no baseline. Give that to `Ledger.gate`.")
    if not isinstance(parameters := own.get("parameters") or {}, Mapping):
        raise InputError("A model's parameters should be a mapping of names to values.")
    reference = own["id"] if own["id"] == HTTP else own.pop("id")
    limits = {key: own.pop(key) for key in CallLimits.model_fields if key in own}
    merged = {"parameters": {**parameters, **(keywords.get("parameters") or {})}}
    return reference, own | drop_none(keywords) | merged, limits | drop_none(options)


def _require_callable(model: object) -> object:
    if isinstance(model, type):
        raise InputError(f"The model {model.__name__} is a class. Give an instance of it.")
    if not callable(model):
        is_several = isinstance(model, list | tuple | set)
        raise InputError(
            "The model is a name, an id, a mapping of settings or a callable, not "
            f"{type(model).__name__}. "
            + ("Call `run` once for each." if is_several else "Give the function that answers.")
        )
    return model
