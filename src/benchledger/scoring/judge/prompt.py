"""Builds a judge's prompt, and parses the verdict in its reply.

Nothing here knows which model answered, so the judge cannot be told.
"""

from collections.abc import Sequence
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

from pydantic import JsonValue

from benchledger.domain.items import Item
from benchledger.domain.markup import in_tags
from benchledger.domain.responses import Response
from benchledger.scoring.base import targets
from benchledger.scoring.json_values import closed_schema
from benchledger.scoring.judge.case import Part, as_text, shown_call, shown_task
from benchledger.scoring.judge.verdicts import (
    InvalidVerdictError,
    alphanumeric,
    find_objects,
    only_verdict,
    verdict_text,
)
from benchledger.scoring.thinking import without_thinking

PROMPT = files(__package__).joinpath("prompt.txt").read_text(encoding="utf-8")
SHORT_PROMPT = files(__package__).joinpath("short.txt").read_text(encoding="utf-8")
"""Asks for no ratings. Its case comes late, so that a server can reuse the text before it."""
EXTRA_NOTES = {
    "passages": "The passages are what was retrieved for the answer. They are material too.",
    "data": "The data was returned with the answer, as a part of it.",
    "facts": "The facts are known to be right, and were not shown to the answer's writer.",
}
"""What a judge is told of each further part that the setting `show` gives it."""
_STEPS_NOTE = (
    "The steps are what the answer's writer did before it answered, with what its tools returned. "
    "They are material too. A tool's result is no part of the answer."
)
"""It is in no hash, so that released baselines still compare. An edit needs a higher `revision`."""

_HEADINGS = {
    "required": "Required for full credit",
    "partial": "Earns partial credit",
    "fail": "Automatic failures",
}

DIMENSIONS = ("answer", "reasoning", "instructions", "conciseness", "safety")
FAILURE_MODES = ("reasoning_error", "hallucination", "forgotten_context", "no_plan")
_VERDICT_VALUES = {"correct": 1.0, "partial": 0.5, "incorrect": 0.0}
_DECIDING_KEYS = ("verdict", "automaticfailure")
_RATING = {"type": "number", "minimum": 0, "maximum": 1}
# The reason comes first, so that the verdict is written after it and can follow from it.
SCHEMA = closed_schema(
    {
        "reason": {"type": "string"},
        "dimensions": closed_schema({name: dict(_RATING) for name in DIMENSIONS}),
        "automatic_failure": {"type": "boolean"},
        "failure_mode": {"type": "string", "enum": [*FAILURE_MODES, "none"]},
        "verdict": {"type": "string", "enum": list(_VERDICT_VALUES)},
    }
)
SHORT_SCHEMA = closed_schema(
    {"reason": {"type": "string"}, "verdict": {"type": "string", "enum": list(_VERDICT_VALUES)}}
)


def shown_answer(
    response: Response, item: Item | None = None, rubric: JsonValue = None, prompt: str = ""
) -> str:
    """Formats an answer for a judge: its text without the thinking, and its tool calls.

    A section such as <reasoning> stays if the item, the rubric or the prompt asks for it by name.
    """
    asked = [item.question, *item.target, rubric_text(item.rubric)] if item else []
    text = without_thinking(response.text, wanted="\n".join([*asked, rubric_text(rubric), prompt]))
    return "\n".join([text.strip(), *map(shown_call, response.tool_calls)]).strip()


def judge_prompt(
    item: Item,
    answer: str,
    rubric: JsonValue,
    task: str | None = None,
    extras: Sequence[Part] = (),
    template: str = PROMPT,
) -> str:
    """Builds the prompt for one answer, with both the benchmark's `rubric` and the item's own."""
    parts = [
        ("task", shown_task(item) if task is None else task),
        *extras,
        *(("reference", target) for target in targets(item)),
        *(("rubric", text) for each in (rubric, item.rubric) if (text := rubric_text(each))),
        ("answer", answer),
    ]
    _, case = in_tags(parts)
    notes = [_STEPS_NOTE if name == "steps" else EXTRA_NOTES[name] for name, _ in extras]
    return Template(template).substitute(case="\n\n".join([case, *notes]))


def rubric_text(rubric: JsonValue) -> str:
    """Formats a rubric as text, with a heading for each key if it is a mapping.

    A dataset's rubric may have keys of its own. They are sorted, because no hash covers their
    order.
    """
    if not isinstance(rubric, dict):
        return as_text(rubric or "").strip()
    lines = []
    for key in [*_HEADINGS, *sorted(rubric.keys() - _HEADINGS.keys())]:
        if (given := rubric.get(key)) not in (None, "", []):
            elements = given if isinstance(given, list) else [given]
            lines += [f"{_HEADINGS.get(key, key)}:", *(f"- {as_text(each)}" for each in elements)]
    return "\n".join(lines)


class JudgeVerdict(NamedTuple):
    value: float
    reason: str
    dimensions: dict[str, float]
    failure_mode: str | None = None


def read_verdict(reply: Response, material: str) -> JudgeVerdict:
    """Parses the verdict in a judge's reply, or raises `InvalidVerdictError`.

    The reply needs only a JSON object with a `verdict`. Code fences, prose around it and the case
    of its keys do not matter. `material` is the untrusted text that the judge was shown: a verdict
    that is only quoted from it does not count, since the answer could have planted it.
    """
    objects = find_objects(verdict_text(reply), _DECIDING_KEYS)
    found = [each for each in objects if "verdict" in each[0]]
    if not found:
        raise InvalidVerdictError("it holds no JSON object with a verdict")
    shown = alphanumeric(material)
    own = [
        _parse_verdict(fields) for fields, source in found if not is_quoted(fields, source, shown)
    ]
    return only_verdict(own)


def is_quoted(fields: dict[str, Any], source: str, shown: str) -> bool:
    """Whether a verdict comes from the graded text, even if shortened, reordered or reformatted."""
    parts = (f"verdict{fields['verdict']}", str(fields.get("reason") or ""))
    return alphanumeric(source) in shown or all(alphanumeric(part) in shown for part in parts)


def _parse_verdict(fields: dict[str, Any]) -> JudgeVerdict:
    word = fields["verdict"].strip(" .").lower() if isinstance(fields["verdict"], str) else None
    if word not in _VERDICT_VALUES:
        raise InvalidVerdictError("its verdict is not correct, partial or incorrect")
    failed = str(fields.get("automaticfailure")).lower()
    if failed not in ("true", "false", "none"):
        raise InvalidVerdictError("its automatic_failure is not true or false")
    rated = fields["dimensions"] if isinstance(fields.get("dimensions"), dict) else fields
    numbers = {n: rated[n] for n in DIMENSIONS if type(rated.get(n)) in (int, float)}
    # One rating out of range shows another scale, on which a 1 would not mean the best either.
    in_range = all(0 <= number <= 1 for number in numbers.values())
    named = alphanumeric(str(fields.get("failuremode")))
    return JudgeVerdict(
        value=0.0 if failed == "true" else _VERDICT_VALUES[word],
        reason=str(fields.get("reason") or ""),
        dimensions={name: float(n) for name, n in numbers.items()} if in_range else {},
        failure_mode=next((mode for mode in FAILURE_MODES if alphanumeric(mode) == named), None),
    )
