"""The base of all domain types, and text that every database and terminal can hold."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, JsonValue

from benchledger.domain.errors import InputError

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_NAME = re.compile(r"[^\s\x00-\x1f\x7f](?:[^\x00-\x1f\x7f]{0,198}[^\s\x00-\x1f\x7f])?")


class FrozenModel(BaseModel):
    # Validators are built on first use: a command pays only for the types that it touches.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


def storable(text: str) -> str:
    r"""Spell NUL and lone surrogates as \uXXXX. Models emit both; PostgreSQL takes neither."""
    return _UNSTORABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _storable_throughout(value: Any) -> Any:
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, dict):
        return {_storable_throughout(k): _storable_throughout(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_storable_throughout(element) for element in value]
    return value


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError("a name is one line of 1 to 200 characters, with no space at either end")
    return name


def checked_benchmark_name(name: str) -> str:
    """A colon or an at sign would make BENCHMARK:MODEL and BENCHMARK@VERSION ambiguous."""
    if not _NAME.fullmatch(name) or {":", "@"} & set(name) or storable(name) != name:
        raise InputError(
            f"{name!r} cannot name a benchmark. Use one line of up to 200 characters, without "
            "a colon or an at sign."
        )
    return name


Text = Annotated[str, BeforeValidator(_storable_throughout)]
Name = Annotated[Text, AfterValidator(_checked_name)]
JsonObject = Annotated[dict[str, JsonValue], BeforeValidator(_storable_throughout)]
Interval = tuple[float, float]
