"""The tools of an episode, and the check that keeps a model's bad calls from its environment."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from benchledger.domain.errors import suggestion
from benchledger.domain.items import ToolCall
from benchledger.llm.chat import call_arguments
from benchledger.scoring.rule import shortened

if TYPE_CHECKING:
    from benchledger.scoring.json_schemas import Schema


class BadCallError(Exception):
    """The model's mistake. It is told, and may try again."""


class Toolbox:
    def __init__(self, tools: object) -> None:
        """Raises `ValueError` for anything but a list of function definitions."""
        if isinstance(tools, str) or not isinstance(tools, Sequence):
            raise ValueError(f"they should be a list, not {type(tools).__name__}")
        try:
            self.tools: tuple[dict[str, Any], ...] = json.loads(json.dumps(tools, allow_nan=False))
            functions = [tool.get("function", tool) for tool in self.tools]
            self._parameters = {each["name"]: each.get("parameters") or {} for each in functions}
        except (AttributeError, KeyError, TypeError):
            raise ValueError("each should be JSON: {name, description, parameters}") from None
        if len(self._parameters) < len(functions):
            raise ValueError("two have the same name")
        self._schemas = {name: _schema(json.dumps(each)) for name, each in self._parameters.items()}

    def arguments(self, call: ToolCall) -> dict[str, Any]:
        """Raises `BadCallError` unless the call fits a tool's definition."""
        if call.name not in self._parameters:
            hint = suggestion(call.name, self._parameters)
            raise BadCallError(f"There is no tool {shortened(call.name)}. {hint}".strip())
        arguments = call_arguments(call)
        if arguments is None:
            raise BadCallError(f"The arguments are not a JSON object: {shortened(call.arguments)}")
        if violation := self._schemas[call.name].violation(arguments):
            raise BadCallError(f"Invalid arguments for {call.name}. {violation}")
        return arguments


@lru_cache(maxsize=1024)
def _schema(written: str) -> "Schema":
    from benchledger.scoring.json_schemas import Schema

    parameters = json.loads(written)
    if not isinstance(parameters, dict):
        raise ValueError("parameters should be a JSON Schema object")
    # An invented argument would make `method(**arguments)` raise, which is no fault of the user's.
    return Schema({"additionalProperties": False} | parameters)
