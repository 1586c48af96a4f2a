"""Builds the prompt in which a judge chooses between two answers, and parses its choice.

Nothing here knows which run or model gave an answer, so the judge cannot be told.
"""

import re
from dataclasses import dataclass, fields
from importlib.resources import files
from json import dumps, loads
from string import Template
from typing import Any, NamedTuple, Self

from pydantic import JsonValue

from benchledger.domain.hashing import content_hash, text_hash
from benchledger.domain.items import Item, Message
from benchledger.domain.markup import in_tags
from benchledger.domain.preferences import Position
from benchledger.domain.responses import Response
from benchledger.scoring.base import targets
from benchledger.scoring.json_values import closed_schema
from benchledger.scoring.judge.case import (
    CaseView,
    as_text,
    shown_call,
    shown_passages,
    shown_steps,
)
from benchledger.scoring.judge.member import PanelMember
from benchledger.scoring.judge.prompt import is_quoted, rubric_text, shown_answer
from benchledger.scoring.judge.verdicts import (
    InvalidVerdictError,
    alphanumeric,
    find_objects,
    only_verdict,
    verdict_text,
)

PROMPT = files(__package__).joinpath("pairwise.txt").read_text(encoding="utf-8")
# The reason comes first, so that the verdict is written after it and can follow from it.
SCHEMA = closed_schema(
    {"reason": {"type": "string"}, "verdict": {"type": "string", "enum": ["A", "B", "tie"]}}
)
LEANS: dict[Position, int] = {"first": 1, "tie": 0, "second": -1}
"""How far each choice favours the answer that was shown first."""
_MARKED_VERDICT = r"(?i)(?:\bverdict\W{1,8}|\[\[)(?:answer )?(a|b|tie)\b"
_POSITIONS: dict[str, Position] = {"a": "first", "b": "second", "tie": "tie"}


class PairVerdict(NamedTuple):
    choice: Position
    reason: str

    @property
    def value(self) -> float:
        return LEANS[self.choice]


@dataclass(frozen=True)
class JudgeIdentity:
    """What it takes to find a judge's stored choices, even once its code or settings are gone."""

    name: str
    """What the user calls it."""
    version: str
    model: str | None
    """The model's id. A service has none."""
    rubric: JsonValue

    @staticmethod
    def from_json(stored: str) -> "JudgeIdentity":
        return JudgeIdentity(**loads(stored))

    def to_json(self) -> str:
        return dumps({each.name: getattr(self, each.name) for each in fields(JudgeIdentity)})

    def key(self, prompt: str) -> str:
        """Returns the hash under which this judge's choice on a prompt is stored."""
        return text_hash(f"{self.version} {prompt}")

    def prompt(self, item: Item, task: str, first: str, second: str) -> str:
        rubrics = (rubric_text(each) for each in (self.rubric, item.rubric))
        parts = [
            ("task", task),
            *(("reference", target) for target in targets(item)),
            *(("rubric", text) for text in rubrics if text),
            ("answer_a", first),
            ("answer_b", second),
        ]
        return Template(PROMPT).substitute(case=in_tags(parts)[1])

    def shown(self, item: Item, response: Response, benchmark_prompt: str | None) -> str:
        """Formats an answer, after any steps that led to it and without any thinking.

        An application's passages and data may name it, so they stand in only for a blank answer.
        """
        trace = response.trace
        if trace and trace[-1].role != "assistant":  # An episode may end on a tool's result.
            trace = (*trace, Message(role="assistant", content=""))
        steps = shown_steps(Response(text="", trace=trace))
        answer = shown_answer(response, item, self.rubric, benchmark_prompt or "")
        if not answer and response.data is not None:
            answer = as_text(response.data)
        elif not answer and response.passages:
            answer = shown_passages(response.passages)
        return f"{steps}\nFinal reply: {answer}" if steps else answer


@dataclass(frozen=True)
class PairwiseJudge(JudgeIdentity):
    """A model that chooses between two answers, with the rubric that it goes by."""

    member: PanelMember

    @classmethod
    def of(cls, name: str, member: PanelMember, rubric: JsonValue) -> Self:
        version = content_hash("pairwise judge", {"model": member.identity(), "schema": SCHEMA})
        return cls(name, version, None if member.spec.is_http else member.spec.id, rubric, member)


def whole_task(item: Item, view: CaseView) -> str:
    """Formats an item as its model was asked it, with the tool calls of any earlier turns."""
    if isinstance(item.input, str):
        return view.task(item)
    turns = (
        Message(role=m.role, content="\n".join([m.content, *map(shown_call, m.tool_calls)]).strip())
        for m in item.input
    )
    return view.task(item.model_copy(update={"input": tuple(turns)}))


def read_choice(reply: Response, material: str) -> PairVerdict:
    """Parses the choice in a judge's reply, or raises `InvalidVerdictError`.

    Without a JSON object, the verdict may be the whole reply, or end it as `Verdict: A` or `[[A]]`.
    One that is only quoted from `material` does not count, since an answer could have planted it.
    """
    if reply.is_unanswered:
        raise InvalidVerdictError("it was withheld")
    text = verdict_text(reply)
    if choice := _position(text):
        return PairVerdict(choice, "")
    found = [each for each in find_objects(text, ["verdict"]) if "verdict" in each[0]]
    if not found:
        return _closing_verdict(text.strip(), material)
    shown = alphanumeric(material)
    return only_verdict([_parse(f) for f, source in found if not is_quoted(f, source, shown)])


def _closing_verdict(text: str, material: str) -> PairVerdict:
    found = list(re.finditer(_MARKED_VERDICT, text))
    if not found or alphanumeric(text[found[-1].end() :]):
        raise InvalidVerdictError("it holds no JSON object with a verdict")
    own = [] if re.search(_MARKED_VERDICT, material) else found
    return only_verdict([PairVerdict(_POSITIONS[each[1].lower()], text) for each in own])


def _parse(fields: dict[str, Any]) -> PairVerdict:
    if not (choice := _position(str(fields["verdict"]))):
        raise InvalidVerdictError("its verdict is not A, B or tie")
    return PairVerdict(choice, str(fields.get("reason") or ""))


def _position(text: str) -> Position | None:
    return _POSITIONS.get(alphanumeric(text).removeprefix("verdict").removeprefix("answer"))
