"""Reads the fields of an item that can hold more than plain text, multiple choices included."""

import json
import re
from ast import literal_eval
from contextlib import suppress
from string import ascii_uppercase as LETTERS
from typing import Any, get_args

from pydantic import JsonValue

from benchledger.domain.errors import InputError
from benchledger.domain.items import Constraints, Message
from benchledger.domain.values import validate_as
from benchledger.formats.cells import Number, is_blank, quoted, text, to_plain_json
from benchledger.formats.json_files import parse_json_cell
from benchledger.formats.tables import Table, name_key
from benchledger.formats.tool_calls import (
    is_function,
    looks_like_calls,
    normalize_tools,
    tool_names,
)

ROLES = get_args(Message.model_fields["role"].annotation)
Input = str | tuple[Message, ...]

Options = dict[str, str]
"""The text of each option, by its letter."""
Targets = tuple[str, ...]

_INDEX = re.compile("[0-9]{1,2}")
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_PRINTED_LIST = re.compile(rf"\[(?:(?:{_STRING}),?\s*)++\]")
_LEADING_LETTER = re.compile(r"\(?[A-Za-z](?:[.):,]|$)")


def read_input(cell: Any, json_in_text: bool) -> Input:
    """Reads an item's input, which is text or a list of chat messages."""
    if json_in_text and isinstance(parsed := parse_json_cell(cell), list) and _are_messages(parsed):
        cell = parsed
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
    """Appends `choices` to the question's text, or to its messages as the user's last words."""
    if not choices:
        return question
    if isinstance(question, str):
        return f"{question}\n\n{choices}"
    if question[-1].role != "user":
        return (*question, Message(role="user", content=choices))
    return (*question[:-1], Message(role="user", content=f"{question[-1].content}\n\n{choices}"))


def read_targets(cell: Any, json_in_text: bool) -> tuple[str, ...]:
    """Reads the accepted answers in a cell.

    In a text cell, only a JSON list of strings is several answers: `[1, 2]` is one.
    """
    parsed = parse_json_cell(cell) if json_in_text else None
    if parsed and isinstance(parsed, list) and all(map(_is_string, parsed)):
        cell = parsed
    answers = map(_target, cell if isinstance(cell, list) else [cell])
    return tuple(dict.fromkeys(filter(None, answers)))


def _target(value: Any) -> str:
    return read_prose(value) if isinstance(value, dict) else text(value)


def read_call_target(cell: Any, tools: tuple[dict[str, Any], ...]) -> tuple[str, ...]:
    """Reads a cell of tool calls as a single target, or returns () if it holds something else.

    A list of calls is one answer, all of whose calls must be made. If the item has tools, an empty
    list is an answer too: that no call is right.
    """
    value = parse_json_cell(cell)
    if isinstance(value, list | dict) and (value or tools):
        with suppress(ValueError):
            if looks_like_calls(to_plain_json(value), tool_names(tools)):
                return (read_prose(value),)
    return ()


def read_constraints(cell: Any) -> Constraints | None:
    value = parse_json_cell(cell)
    if is_blank(value):
        return None
    if not isinstance(value, dict):
        raise ValueError('constraints should be an object, such as {"max_words": 50}')
    try:
        return validate_as(Constraints, to_plain_json(value), "the constraints")
    except InputError as error:
        raise ValueError(str(error).rstrip(".")) from error


def _is_string(value: Any) -> bool:
    return isinstance(value, str) and not isinstance(value, Number)


def read_tools(cell: Any) -> tuple[JsonValue, ...]:
    value = parse_json_cell(cell)
    if is_blank(value):
        return ()
    tools = value if isinstance(value, list) else [value]
    if not all(isinstance(tool, dict) for tool in tools):
        raise ValueError("tools should be a JSON list of objects, one for each tool")
    return normalize_tools(list(map(to_plain_json, tools)))


def holds_tools(cell: Any) -> bool:
    value = parse_json_cell(cell)
    return bool(value) and all(map(is_function, value if isinstance(value, list) else [value]))


def read_rubric(cell: Any) -> JsonValue:
    """Reads a rubric. An object keeps its types, and a list of texts becomes a bulleted list."""
    value = parse_json_cell(cell)
    if isinstance(value, dict):
        return to_plain_json(value) or None
    if isinstance(value, list) and all(isinstance(criterion, str) for criterion in value):
        return "\n".join(f"- {text(criterion)}" for criterion in value) or None
    return {"criteria": to_plain_json(value)} if isinstance(value, list) else text(value) or None


def read_context(cell: Any) -> str:
    """Reads an item's context. A list of passages is joined into paragraphs."""
    value = parse_json_cell(cell)
    if isinstance(value, list) and all(map(_is_string, value)):
        return "\n\n".join(filter(None, map(text, value)))
    return read_prose(cell)


def read_prose(cell: Any) -> str:
    """Reads a cell as text to be shown. A list or an object becomes its JSON."""
    if isinstance(cell, list | dict):
        return json.dumps(to_plain_json(cell), ensure_ascii=False)
    return text(cell)


def find_option_columns(table: Table, taken: set[int], target: int | None) -> list[int]:
    """Finds the columns that hold options, in order: A, B, C... or option_a, option_b..."""
    free = {name_key(name): i for i, name in enumerate(table.header) if i not in taken}
    for prefix in ("option", "choice", ""):
        columns = []
        for letter in LETTERS.lower():
            if prefix + letter not in free:
                break
            columns.append(free[prefix + letter])
        # A few columns a, b and c may just as well be the terms of a sum.
        sure = prefix or len(columns) > 3 or target is None
        if len(columns) > 1 and (sure or _answers_name_options(table, columns, target or 0)):
            return columns
    return []


def _answers_name_options(table: Table, columns: list[int], target: int) -> bool:
    """Whether most rows' answers are a letter, an index or the text of one of these columns."""

    def names_one(row: list[Any]) -> bool:
        answer = parse_json_cell(row[target])
        answer = str(answer[0] if answer and isinstance(answer, list) else answer).strip()
        indexes = map(str, range(len(columns) + 1))
        options = (str(row[column]).strip() for column in columns)
        return bool(_LEADING_LETTER.match(answer)) or answer in (*indexes, *options)

    return sum(map(names_one, table.rows)) > len(table.rows) / 2


def read_options(cell: Any) -> Options:
    """Reads the options in a list, in an object by letter, or in ARC's lists `label` and `text`."""
    value = parse_json_cell(cell)
    if isinstance(value, str):
        value = _parse_printed_list(value) or value
    if is_blank(value):
        return {}
    if isinstance(value, dict):
        if isinstance(labels := value.get("label"), list) and isinstance(value.get("text"), list):
            value = dict(zip(map(text, labels), value["text"], strict=False))
        by_label = {text(label).upper(): option for label, option in value.items()}
        if all(re.fullmatch("[A-Z]|[0-9]", label) for label in by_label):
            return {
                label: text(by_label[label]) for label in sorted(by_label) if text(by_label[label])
            }
    if not isinstance(value, list):
        raise ValueError(
            'the choices should be a list, such as ["Paris", "Rome"]. If the column holds '
            'something else, say so in benchledger.yaml: columns: {choices: ""}'
        )
    if len(value) > len(LETTERS):
        raise ValueError(f"there are {len(value)} choices. Keep at most {len(LETTERS)}")
    options = {k: v for k, v in zip(LETTERS, map(text, value), strict=False) if v}
    return _strip_letter_labels(options)


def _parse_printed_list(cell: str) -> list[str]:
    """Parses strings as pandas writes them to CSV: `['a', 'b']`, or for an array `['a' 'b']`."""
    if not _PRINTED_LIST.fullmatch(cell):
        return []
    try:
        return [literal_eval(each) for each in re.findall(_STRING, cell)]
    except (SyntaxError, ValueError):
        return []


def _strip_letter_labels(options: Options) -> Options:
    """Strips labels such as `A.` or `(A)` from the options, if every one starts with its own."""
    labels = {k: re.match(rf"\(?{k}[.):]\s+|\({k}\)", option) for k, option in options.items()}
    if not all(labels.values()):
        return options
    return {letter: options[letter][label.end() :] for letter, label in labels.items() if label}


def format_options(options: Options) -> str:
    return "\n".join(f"{letter}. {option}" for letter, option in options.items())


def indexes_as_letters(
    table: Table, options: list[Options], targets: list[Targets]
) -> list[Targets]:
    """Converts targets that are all indexes of options to letters.

    The whole column decides whether they count from 0, count from 1 or are an option's own text. If
    it allows no reading, or two that differ, the file is refused.
    """
    rows = [row for row, offered in enumerate(options) if "A" in offered and targets[row]]
    if not rows or not all(_INDEX.fullmatch(each) for row in rows for each in targets[row]):
        return targets

    def read(row: int, labels: dict[str, str]) -> Targets:
        return tuple(labels.get(each, "") for each in targets[row])

    def counted_from(first: int) -> dict[int, Targets]:
        return {
            r: read(r, {str(LETTERS.index(k) + first): k for k in options[r] if k in LETTERS})
            for r in rows
        }

    readings = {
        "counted from 0": counted_from(0),
        "counted from 1": counted_from(1),
        "a choice's own text": {r: read(r, {v: k for k, v in options[r].items()}) for r in rows},
    }
    possible = {how: read for how, read in readings.items() if all(map(all, read.values()))}
    if list(possible) == ["a choice's own text"]:
        return targets
    if not possible:
        row = next(row for row in rows if not all(readings["counted from 0"][row]))
        problem = f"the answer {', '.join(targets[row])} fits none of the choices, counted from 0"
        raise table.error(f"{problem}. Write the answers as letters", row)
    letters, *others = possible.values()
    for row in rows:
        if any(other[row] != letters[row] for other in others):
            raise table.error(
                f"the answer {', '.join(targets[row])} could be {' or '.join(possible)}, and no "
                "row settles which. Write the answers as letters",
                row,
            )
    return [letters.get(row, accepted) for row, accepted in enumerate(targets)]
