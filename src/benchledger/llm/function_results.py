"""Makes a response of what a user's function returns: a text, a mapping or an object."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from benchledger.domain.errors import suggestion
from benchledger.domain.responses import Response
from benchledger.llm.replies import parse_tool_call
from benchledger.llm.structured import as_text, plain_json, read_passages

_CLIENT_LIBRARIES = ("openai", "anthropic", "litellm", "langchain_core", "google", "ollama")
"""Their replies are Pydantic models too, but wrap an answer and are not one."""


class UnusableResultError(Exception):
    """Its message says what the function returned."""


def read_result(result: object) -> Response:
    if isinstance(result, str):
        return Response(text=result)
    fields = dict(result) if isinstance(result, Mapping) else _fields_of(result)
    fields["passages"] = _read(read_passages, fields, "passages")
    fields["data"] = _read(plain_json, fields, "data")
    if "text" not in fields and (fields["data"] is not None or fields["passages"] is not None):
        fields["text"] = "" if fields["data"] is None else as_text(fields["data"])
    try:
        calls = tuple(map(parse_tool_call, fields.get("tool_calls") or ()))
        return Response.model_validate({**fields, "tool_calls": calls, "outcome": None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        unknown = problem["type"] == "extra_forbidden"
        detail = suggestion(name, Response.model_fields) if unknown else problem["msg"]
        raise UnusableResultError(f"a mapping with a bad {name} ({detail})") from None
    except (AttributeError, LookupError, TypeError, ValueError):
        raise UnusableResultError("tool_calls without a name and arguments") from None


def _fields_of(result: Any) -> dict[str, Any]:
    """Return the response's fields for a Pydantic model or a dataclass.

    One with `text` is a response if it has `passages` or only a response's fields, and any others
    are then its `data`. Any other is a structured answer: it is the `data`, and its JSON the text.
    """
    kind = type(result)
    if isinstance(result, BaseModel) and kind.__module__.partition(".")[0] not in _CLIENT_LIBRARIES:
        fields = dict(result)
    elif dataclasses.is_dataclass(kind):
        fields = {each.name: getattr(result, each.name) for each in dataclasses.fields(kind)}
    else:
        raise UnusableResultError(kind.__name__)
    others = {name: value for name, value in fields.items() if name not in Response.model_fields}
    if "text" in fields and (not others or ("passages" in fields and "data" not in fields)):
        if calls := fields.get("tool_calls"):
            fields["tool_calls"] = _read(plain_json, {"tool_calls": calls}, "tool_calls")
        return {"data": others or None} | {n: v for n, v in fields.items() if n not in others}
    # In the text, the passages could get credit for an answer that only they hold.
    passages = fields.pop("passages", None)
    answer = result.model_dump(exclude={"passages"}) if isinstance(result, BaseModel) else fields
    return {"data": answer, "passages": passages}


def _read(reader: Callable[[Any], Any], fields: Mapping[str, Any], name: str) -> Any:
    try:
        return reader(fields.get(name))
    except (ValueError, TypeError, RecursionError) as error:
        raise UnusableResultError(f"{name} that cannot be used ({error})") from None
