"""Defines the domain's base model and text types, and words validation errors for users."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    JsonValue,
    ValidationError,
)

from benchledger.domain.errors import InputError, suggestion

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_NAME = re.compile(r"[^\s\x00-\x1f\x7f](?:[^\x00-\x1f\x7f]{0,198}[^\s\x00-\x1f\x7f])?")
_Settings = TypeVar("_Settings", bound=BaseModel)
_KEY_SYNONYMS = {"model": "id", "file": "dataset", "path": "dataset", "base_url": "api_base"}


class FrozenModel(BaseModel):
    # Validators are built on first use: a command pays only for the types that it touches.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


def storable(text: str) -> str:
    r"""Escape NUL and lone surrogates as \uXXXX. Models emit both; PostgreSQL takes neither."""
    if text.isascii() and "\0" not in text:  # Many times quicker than the search.
        return text
    return _UNSTORABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def make_storable(value: Any) -> Any:
    """Apply `storable` to every text within a JSON value."""
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, dict):
        return {make_storable(k): make_storable(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [make_storable(element) for element in value]
    return value


def _validate_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError("a name is one line of 1 to 200 characters, with no space at either end")
    return name


def validate_benchmark_name(name: str) -> str:
    """Return `name` if it can name a benchmark, and raise `InputError` otherwise.

    A colon or an at sign would make BENCHMARK:MODEL and BENCHMARK@VERSION ambiguous.
    """
    if not _NAME.fullmatch(name) or {":", "@"} & set(name) or storable(name) != name:
        raise InputError(
            f"{name!r} cannot name a benchmark. Use one line of up to 200 characters, without "
            "a colon or an at sign."
        )
    return name


Text = Annotated[str, BeforeValidator(make_storable)]
Name = Annotated[Text, AfterValidator(_validate_name)]
JsonObject = Annotated[dict[str, JsonValue], BeforeValidator(make_storable)]
Json = Annotated[JsonValue, BeforeValidator(make_storable)]
Interval = tuple[float, float]


def drop_none(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in (settings or {}).items() if value is not None}


def validate_as(kind: type[_Settings], given: Any, where: str) -> _Settings:
    """Validate `given` as the model `kind`, or raise an `InputError` that starts with `where`.

    The message never repeats a value, since that might be an API key.
    """
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, and the misspelling is the cause.
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise InputError(f"{where}: {_describe(kind, problem)}") from None


def _describe(kind: type[BaseModel], problem: Mapping[str, Any]) -> str:
    path, siblings = _locate(kind, problem["loc"])
    place = f" in {'.'.join(path[:-1])}" if len(path) > 1 else ""
    if problem["type"] == "extra_forbidden":
        return f"unknown key {path[-1]}{place}. {_suggest_key(path[-1], siblings)}"
    if problem["type"] == "missing":
        return f"the key {path[-1]} is missing{place}."
    if problem["type"] in ("model_type", "dict_type"):
        return f"{'.'.join(path) or 'the file'} should hold keys with values, as in `key: value`."
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    message += "" if message.endswith((".", "?")) else "."
    return f"{'.'.join(path)} is not valid: {message}" if path else message


def _suggest_key(key: str, known: Sequence[str]) -> str:
    if (stem := key.replace("-", "_").removesuffix("_file")) in {"system", "prompt"} & set(known):
        return f"For a file, write {stem}: {{file: PATH}}."
    return suggestion(meant if (meant := _KEY_SYNONYMS.get(key, key)) in known else key, known)


def _locate(kind: Any, location: Sequence[str | int]) -> tuple[list[str], list[str]]:
    """Return the path of keys to a validation error, and the keys allowed beside the last one."""
    path: list[str] = []
    allowed: list[str] = []
    for step in map(str, location):
        choices = [each for each in get_args(kind) if each is not type(None)]
        if get_origin(kind) not in (dict, list, tuple) and len(choices) > 1:
            # Pydantic names the member of a union that it tried; users never wrote that name.
            kind = next((each for each in choices if getattr(each, "__name__", "") == step), Any)
            continue
        if get_origin(kind) not in (dict, list, tuple) and choices:
            kind = choices[0]
        if step != "[key]":
            path.append(step)
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            allowed = list(kind.model_fields)
            kind = kind.model_fields[step].annotation if step in allowed else Any
        else:
            kind = next((each for each in reversed(get_args(kind)) if each is not ...), Any)
    return path, allowed
