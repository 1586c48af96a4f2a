"""The fields of an item that can hold more than plain text, each from its cell."""

import json
from contextlib import suppress
from typing import Any, get_args

from pydantic import JsonValue

from benchledger.domain.errors import InputError
from benchledger.domain.items import Constraints, Message
from benchledger.domain.values import validated
from benchledger.formats.call_shapes import spells_calls, tool_names
from benchledger.formats.cells import Number, is_blank, quoted, text, typed
from benchledger.formats.json_files import json_in
from benchledger.formats.tool_schemas import is_function, standard_tools

ROLES = get_args(Message.model_fields["role"].annotation)
Input = str | tuple[Message, ...]


def read_input(cell: Any, json_in_text: bool) -> Input:
    if json_in_text and isinstance(spelled := json_in(cell), list) and _are_messages(spelled):
        cell = spelled
    if is_blank(cell):
        raise ValueError("the input is empty. Fill it in, or remove the row")
    if not isinstance(cell, list):
        return text(cell)
    if not _are_messages(cell):
        raise ValueError("a list here should hold messages, each with a role and content")
    messages = tuple(map(_message, cell))
    if not any(message.content for message in messages):
        raise ValueError("every message is empty. Fill them in, or remove the row")
    return messages


def _are_messages(values: list[Any]) -> bool:
    return bool(values) and all(
        isinstance(value, dict) and {"role", "content"} <= {str(key).lower() for key in value}
        for value in values
    )


def _message(written: dict[Any, Any]) -> Message:
    fields = {str(key).lower(): value for key, value in written.items()}
    role, content = text(fields["role"]).lower(), fields["content"]
    if role not in ROLES:
        raise ValueError(f"{quoted(role)} is not a role. Choose from: {', '.join(ROLES)}")
    if fields.get("tool_calls"):
        raise ValueError("a message cannot hold tool calls. Write them as its content")
    if isinstance(content, list):
        if not all(isinstance(part, dict) and "text" in part for part in content):
            raise ValueError("a message can hold only text. Remove its other parts")
        content = "\n".join(text(part["text"]) for part in content)
    return Message.model_validate({"role": role, "content": text(content)})


def with_choices(question: Input, choices: str) -> Input:
    """`question` with `choices` under its text, or under the user's last message."""
    if not choices:
        return question
    if isinstance(question, str):
        return f"{question}\n\n{choices}"
    if question[-1].role != "user":
        return (*question, Message(role="user", content=choices))
    return (*question[:-1], Message(role="user", content=f"{question[-1].content}\n\n{choices}"))


def read_targets(cell: Any, json_in_text: bool) -> tuple[str, ...]:
    """In a text cell only a JSON list of strings is several answers: `[1, 2]` is one."""
    spelled = json_in(cell) if json_in_text else None
    if spelled and isinstance(spelled, list) and all(map(_is_string, spelled)):
        cell = spelled
    answers = map(_target, cell if isinstance(cell, list) else [cell])
    return tuple(dict.fromkeys(filter(None, answers)))


def _target(value: Any) -> str:
    return read_prose(value) if isinstance(value, dict) else text(value)


def call_target(cell: Any, tools: tuple[dict[str, Any], ...]) -> tuple[str, ...]:
    """A list of calls is one answer, all of which must be made. With tools, so is an empty one."""
    value = json_in(cell)
    if isinstance(value, list | dict) and (value or tools):
        with suppress(ValueError):
            if spells_calls(typed(value), tool_names(tools)):
                return (read_prose(value),)
    return ()


def read_constraints(cell: Any) -> Constraints | None:
    value = json_in(cell)
    if is_blank(value):
        return None
    if not isinstance(value, dict):
        raise ValueError('constraints should be an object, such as {"max_words": 50}')
    try:
        return validated(Constraints, typed(value), "the constraints")
    except InputError as error:
        raise ValueError(str(error).rstrip(".")) from error


def _is_string(value: Any) -> bool:
    return isinstance(value, str) and not isinstance(value, Number)


def read_tools(cell: Any) -> tuple[JsonValue, ...]:
    value = json_in(cell)
    if is_blank(value):
        return ()
    tools = value if isinstance(value, list) else [value]
    if not all(isinstance(tool, dict) for tool in tools):
        raise ValueError("tools should be a JSON list of objects, one for each tool")
    return standard_tools(list(map(typed, tools)))


def holds_tools(cell: Any) -> bool:
    value = json_in(cell)
    return bool(value) and all(map(is_function, value if isinstance(value, list) else [value]))


def read_rubric(cell: Any) -> JsonValue:
    """An object keeps its types. A list of criteria becomes text, a line for each."""
    value = json_in(cell)
    if isinstance(value, dict):
        return typed(value) or None
    if isinstance(value, list) and all(isinstance(criterion, str) for criterion in value):
        return "\n".join(f"- {text(criterion)}" for criterion in value) or None
    return {"criteria": typed(value)} if isinstance(value, list) else text(value) or None


def read_context(cell: Any) -> str:
    """A list of passages becomes paragraphs."""
    value = json_in(cell)
    if isinstance(value, list) and all(map(_is_string, value)):
        return "\n\n".join(filter(None, map(text, value)))
    return read_prose(cell)


def read_prose(cell: Any) -> str:
    """Text for a reader, so a list or an object will do as its JSON."""
    if isinstance(cell, list | dict):
        return json.dumps(typed(cell), ensure_ascii=False)
    return text(cell)
