"""The calls that a target accepts, and those that a model made."""

import json
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from benchledger.domain.errors import suggestion
from benchledger.domain.items import ToolCall
from benchledger.formats import tool_calls as shapes
from benchledger.formats.tool_calls import sendable
from benchledger.scoring.json_values import json_in_answer, parsed
from benchledger.scoring.rule import shortened
from benchledger.scoring.tool_calls.pairing import MOST_PAIRED
from benchledger.scoring.tool_calls.values import check, operator

_HOW = 'Write {"name": "TOOL", "arguments": {...}}, a list of such calls, or [] for no call'


class CallPattern(NamedTuple):
    name: str
    arguments: dict[str, Any]

    def __str__(self) -> str:
        given = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in self.arguments.items())
        return f"{self.name}({', '.join(given)})"


Slot = list[CallPattern]
"""One call that must be made, in each of its accepted forms."""
Plan = list[Slot]
"""All the calls of one right answer."""


def plans(target: str, offered: Collection[str]) -> list[Plan]:
    """Raises `ValueError`, which says what to write."""
    try:
        value = parsed(target)
    except ValueError as error:
        raise ValueError(f"it is not valid JSON ({error}). {_HOW}") from error
    check(value)
    return list(_plans(value, offered))


def read_call(name: str, arguments: Any) -> CallPattern:
    """Raises `ValueError` unless the arguments are an object, or the JSON text of one."""
    if isinstance(arguments, str):
        try:
            # Some servers send no text at all for a call without arguments.
            arguments = parsed(arguments) if arguments.strip() else None
        except ValueError as error:
            raise ValueError(f"the arguments of {name} are not valid JSON ({error})") from error
    if not isinstance(arguments, dict | None):
        raise ValueError(f"the arguments of {name} are not an object")
    return CallPattern(sendable(name), arguments or {})


def calls_in_text(text: str, offered: Collection[str]) -> list[ToolCall]:
    """Calls written as JSON, also as `{tool: arguments}`. Where tools are offered, only theirs."""
    try:
        written = [_written(each) for each in shapes.listed(json_in_answer(text))]
    except ValueError:
        return []
    return [
        ToolCall(name=name, arguments=given if isinstance(given, str) else json.dumps(given))
        for name, given in filter(None, written)
        if not offered or sendable(name) in offered
    ]


def _written(value: Any) -> tuple[str, Any] | None:
    if (call := shapes.named_call(value)) or not isinstance(value, dict) or len(value) != 1:
        return call
    [(name, given)] = value.items()
    is_object = isinstance(given, dict) or (isinstance(given, str) and given.startswith("{"))
    return (name, given) if is_object else None


def _plans(value: Any, offered: Collection[str]) -> Iterator[Plan]:
    name, options = operator(value)
    if name == shapes.ONE_OF:
        for option in options:
            yield from _plans(option, offered)
        return
    written = [
        call
        for each in shapes.listed(value)
        for call in (shapes.from_bfcl(each, offered) if shapes.is_bfcl(each) else [each])
    ]
    if len(written) > MOST_PAIRED:
        raise ValueError(f"it has more than {MOST_PAIRED} calls. Split the item")
    yield [list(_forms(call, offered)) for call in written]


def _forms(value: Any, offered: Collection[str]) -> Iterator[CallPattern]:
    name, options = operator(value)
    if name == shapes.ONE_OF:
        for option in options:
            yield from _forms(option, offered)
        return
    if not (written := shapes.named_call(value)):
        raise ValueError(f"{shortened(json.dumps(value))} is not a call. {_HOW}")
    call = read_call(*written)
    if offered and call.name not in offered:
        raise ValueError(f"the item has no tool {call.name}. {suggestion(call.name, offered)}")
    check(call.arguments)
    if misplaced := operator(call.arguments)[0]:
        raise ValueError(f"put {misplaced} on one argument, not on all of {call.name}'s")
    yield call
