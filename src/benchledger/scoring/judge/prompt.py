"""What a judge is shown, and how its reply is read. Nothing here knows which model answered.

What a judge is shown. Nothing here knows which model answered.
"""

import json
import re
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from pydantic import JsonValue

from benchledger.domain.hashing import text_hash
from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.scoring.answers import without_thinking
from benchledger.scoring.base import targets
from benchledger.scoring.json_values import closed_schema, objects_in, reply_text

PROMPT = files(__package__).joinpath("prompt.txt").read_text(encoding="utf-8")
REMINDER = "\nYour last reply could not be used: {problem}. Reply with only a short JSON object."

_HEADINGS = {
    "required": "Required for full credit",
    "partial": "Earns partial credit",
    "fail": "Automatic failures",
}


def shown_answer(response: Response) -> str:
    """Its text and tool calls. Thinking is no part of an answer."""
    calls = [f"Tool call: {call.name}({call.arguments})" for call in response.tool_calls]
    return "\n".join([without_thinking(response.text).strip(), *calls]).strip()


def shown_task(item: Item) -> str:
    variables = [f"{name}: {value}" for name, value in item.variables.items()]
    tools = [f"Tool offered: {_plain(tool)}" for tool in item.tools]
    return "\n\n".join(filter(None, [item.context, *variables, item.question, *tools]))


def judge_prompt(item: Item, answer: str, rubric: JsonValue) -> str:
    """`rubric` is the benchmark's. The item's own applies as well."""
    parts = [
        ("task", shown_task(item)),
        *(("reference", target) for target in targets(item)),
        *(("rubric", text) for each in (rubric, item.rubric) if (text := rubric_text(each))),
        ("answer", answer),
    ]
    # No text can hold its own hash, so none can close its tag; and the prompt stays repeatable.
    code = text_hash(json.dumps(parts))[:16]
    case = "\n\n".join(f"<{name}-{code}>\n{text}\n</{name}-{code}>" for name, text in parts)
    return Template(PROMPT).substitute(case=case)


def rubric_text(rubric: JsonValue) -> str:
    """A dataset's rubric may have headings of its own. The order of keys is in no hash."""
    if not isinstance(rubric, dict):
        return _plain(rubric or "").strip()
    lines = []
    for key in [*_HEADINGS, *sorted(rubric.keys() - _HEADINGS.keys())]:
        if (given := rubric.get(key)) not in (None, "", []):
            elements = given if isinstance(given, list) else [given]
            lines += [f"{_HEADINGS.get(key, key)}:", *(f"- {_plain(each)}" for each in elements)]
    return "\n".join(lines)


def _plain(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


DIMENSIONS = ("answer", "reasoning", "instructions", "conciseness", "safety")
FAILURE_MODES = ("reasoning_error", "hallucination", "forgotten_context", "no_plan")
_VALUES = {"correct": 1.0, "partial": 0.5, "incorrect": 0.0}
_DECIDING = ("verdict", "automaticfailure")
_NOT_A_WORD = re.compile(r"[\W_]+")
_RATING = {"type": "number", "minimum": 0, "maximum": 1}
# The reason comes first, so that the verdict is written after it and can follow from it.
SCHEMA = closed_schema(
    {
        "reason": {"type": "string"},
        "dimensions": closed_schema({name: dict(_RATING) for name in DIMENSIONS}),
        "automatic_failure": {"type": "boolean"},
        "failure_mode": {"type": "string", "enum": [*FAILURE_MODES, "none"]},
        "verdict": {"type": "string", "enum": list(_VALUES)},
    }
)


class InvalidVerdictError(Exception):
    """The message says what is wrong with the reply, and quotes none of it."""


class JudgeVerdict(NamedTuple):
    value: float
    reason: str
    dimensions: dict[str, float]
    failure_mode: str | None = None


def read_verdict(reply: Response, material: str) -> JudgeVerdict:
    """`material` is the untrusted text that the judge was shown, and may be quoting."""
    if reply.finish_reason in ("length", "content_filter"):
        raise InvalidVerdictError("it was cut off")
    try:
        objects = objects_in(reply_text(reply.text), _fields)
    except ValueError as error:
        raise InvalidVerdictError(str(error)) from None
    found = [each for each in objects if "verdict" in each[0]]
    if not found:
        raise InvalidVerdictError("it holds no JSON object with a verdict")
    shown = _letters(material)
    own = [_verdict(fields) for fields, source in found if not _is_quoted(fields, source, shown)]
    if not own:
        raise InvalidVerdictError("it only repeats a verdict from the text to be graded")
    if len({verdict.value for verdict in own}) > 1:
        raise InvalidVerdictError("it holds verdicts that disagree")
    return own[-1]


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(_letters(key), value) != value and _letters(key) in _DECIDING:
            raise InvalidVerdictError("it holds verdicts that disagree")
    return fields


def _is_quoted(fields: dict[str, Any], source: str, shown: str) -> bool:
    """Also when the judge shortened, reordered or reformatted what it quotes."""
    said = (f"verdict{fields['verdict']}", str(fields.get("reason") or ""))
    return _letters(source) in shown or all(_letters(part) in shown for part in said)


def _verdict(fields: dict[str, Any]) -> JudgeVerdict:
    word = fields["verdict"].strip(" .").lower() if isinstance(fields["verdict"], str) else None
    if word not in _VALUES:
        raise InvalidVerdictError("its verdict is not correct, partial or incorrect")
    failed = str(fields.get("automaticfailure")).lower()
    if failed not in ("true", "false", "none"):
        raise InvalidVerdictError("its automatic_failure is not true or false")
    rated = fields["dimensions"] if isinstance(fields.get("dimensions"), dict) else fields
    numbers = {n: rated[n] for n in DIMENSIONS if type(rated.get(n)) in (int, float)}
    # One rating out of range shows another scale, on which a 1 would not mean the best either.
    in_range = all(0 <= number <= 1 for number in numbers.values())
    named = _letters(str(fields.get("failuremode")))
    return JudgeVerdict(
        value=0.0 if failed == "true" else _VALUES[word],
        reason=str(fields.get("reason") or ""),
        dimensions={name: float(n) for name, n in numbers.items()} if in_range else {},
        failure_mode=next((mode for mode in FAILURE_MODES if _letters(mode) == named), None),
    )


def _letters(text: str) -> str:
    return _NOT_A_WORD.sub("", text).casefold()
