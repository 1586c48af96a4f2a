"""Reads tool calls and tool schemas in any of their usual spellings."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from benchledger.formats.cells import quoted

_TYPES = {
    "dict": "object",
    "float": "number",
    "int": "integer",
    "str": "string",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
}
_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")

ONE_OF, OPTIONAL, ANY_ORDER, ANY = "$one_of", "$optional", "$any_order", "$any"

_ARGUMENTS = ("arguments", "args", "input", "parameters")
_ENVELOPE = {"name", "id", "call_id", "type", "index", "status"}
_COPY_NUMBER = re.compile(r"[_ ]\d+$")


def safe_tool_name(name: str) -> str:
    """Replaces the dots in a tool's name with underscores, because providers allow none."""
    return name.replace(".", "_")


def function_of(tool: dict[str, Any]) -> dict[str, Any]:
    """Returns the name, description and parameters, without any OpenAI wrapper around them."""
    inner = tool.get("function")
    return inner if isinstance(inner, dict) else tool


def is_function(value: Any) -> bool:
    return isinstance(value, dict) and {"name", "parameters"} <= function_of(value).keys()


def normalize_tools(tools: list[Any]) -> tuple[dict[str, Any], ...]:
    """Rewrites tool definitions into a form that providers accept, and refuses repeated names.

    Dots in names become underscores, `input_schema` becomes `parameters`, and Python's type names
    become JSON Schema's. A tool that needs no such change stays as it is, and so does its hash.
    """
    standard = tuple(map(_normalize_tool, tools))
    names = Counter(function_of(tool).get("name") for tool in standard)
    if twice := next((name for name, count in names.items() if name and count > 1), None):
        raise ValueError(f"two tools are named {quoted(twice)} (a dot is sent as _). Rename one")
    return standard


def _normalize_tool(tool: dict[str, Any]) -> dict[str, Any]:
    if (function := function_of(tool)) is not tool:
        return {**tool, "function": _normalize_function(function)}
    if tool.get("type", "function") != "function":
        return {**tool, **_normalize_name(tool)}  # A provider's own tool, such as a web search.
    return _normalize_function({key: value for key, value in tool.items() if key != "type"})


def _normalize_function(written: dict[str, Any]) -> dict[str, Any]:
    function = {"parameters" if key == "input_schema" else key: v for key, v in written.items()}
    if "parameters" in function:
        function["parameters"] = _normalize_schema(function["parameters"])
    return function | _normalize_name(function)


def _normalize_name(function: dict[str, Any]) -> dict[str, str]:
    if "name" not in function:
        return {}
    if not isinstance(function["name"], str):
        raise ValueError("a tool's name should be text. Put it in quotes")
    return {"name": safe_tool_name(function["name"])}


def _normalize_schema(written: Any) -> Any:
    """Replaces Python's type names in a schema with JSON Schema's, and drops the type `any`.

    Only places that hold schemas are visited, because a default or an enum may say "float" too.
    """
    if isinstance(written, list):
        return list(map(_normalize_schema, written))
    if not isinstance(written, dict):
        return written
    schema = dict(written)
    for key, value in written.items():
        if key in _SCHEMAS:
            schema[key] = _normalize_schema(value)
        elif key in _NAMED_SCHEMAS and isinstance(value, dict):
            schema[key] = {name: _normalize_schema(inner) for name, inner in value.items()}
    kind = schema.get("type")
    if kind == "any":
        del schema["type"]
    elif isinstance(kind, str) and kind in _TYPES:
        schema["type"] = _TYPES[kind]
        if schema["type"] == "array":
            schema.setdefault("items", {})
    return schema


def tool_names(tools: Iterable[dict[str, Any]]) -> list[str]:
    names = (function_of(tool).get("name") for tool in tools)
    return [safe_tool_name(name) for name in names if isinstance(name, str)]


def parse_named_call(value: Any) -> tuple[str, Any] | None:
    """Returns the name and arguments of a call as OpenAI, Anthropic or LangChain write it.

    Returns None for a value that is no such call.
    """
    if not isinstance(value, dict) or not isinstance((call := function_of(value)).get("name"), str):
        return None
    key = next((key for key in _ARGUMENTS if key in call), "arguments")
    return (call["name"], call.get(key)) if call.keys() <= {key, *_ENVELOPE} else None


def as_call_list(value: Any) -> list[Any]:
    """Returns the calls in a list, in an assistant's message or in a single call, as a list."""
    if isinstance(value, dict) and "tool_calls" in value:
        value = value["tool_calls"] or []
    return value if isinstance(value, list) else [value]


def is_bfcl(value: Any) -> bool:
    """Whether the value is in the notation of the Berkeley Function Calling Leaderboard (BFCL).

    That notation is `{tool: {argument: [accepted values]}}`.
    """
    return (
        isinstance(value, dict)
        and bool(value)
        and not any(key.startswith("$") for key in value)
        and all(map(_is_dict_of_lists, value.values()))
    )


def from_bfcl(value: dict[str, Any], offered: Collection[str]) -> list[dict[str, Any]]:
    """Converts expected calls from BFCL's notation to ours, which has `$one_of` and `$optional`.

    BFCL numbers the calls of one tool: `play_1`, `play_2`.
    """
    calls = []
    for key, arguments in value.items():
        names = list(dict.fromkeys(map(safe_tool_name, (key, _COPY_NUMBER.sub("", key)))))
        known = [name for name in names if name in offered][:1] or names
        calls.append(
            {ONE_OF: [{"name": name, "arguments": _convert_bfcl(arguments)} for name in known]}
        )
    return calls


def looks_like_calls(value: Any, offered: Collection[str]) -> bool:
    """Whether the value is meant as tool calls, right or wrong.

    `{"name": "Ann"}` alone could be anything, so it counts only if a tool of that name is offered.
    """
    return all(_looks_like_call(each, offered) for each in as_call_list(value))


def _looks_like_call(value: Any, offered: Collection[str]) -> bool:
    if call := parse_named_call(value):
        return safe_tool_name(call[0]) in offered or (
            call[1] is not None and (bool(offered) or "arguments" in function_of(value))
        )
    if not isinstance(value, dict):
        return False
    if isinstance(options := value.get(ONE_OF), list):
        return all(looks_like_calls(option, offered) for option in options)
    return bool(offered) and is_bfcl(value)


def _is_dict_of_lists(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(each, list) for each in value.values())


def _convert_bfcl(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_convert_bfcl, value))
    if _is_dict_of_lists(value):
        return {key: _convert_accepted_values(values) for key, values in value.items()}
    return value


def _convert_accepted_values(values: list[Any]) -> dict[str, Any]:
    """Converts an argument's accepted values. An empty text among them makes it optional."""
    options = {
        ONE_OF: [_convert_bfcl(value) for value in sorted(values, key=lambda each: each == "")]
    }
    return {OPTIONAL: options} if "" in values else options
