"""Formats what a judge is shown of an item and its answer, which is also what a person labels."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from benchledger.domain.benchmarks import ScorerSpec
from benchledger.domain.errors import InputError
from benchledger.domain.items import Item, ToolCall
from benchledger.domain.models import ModelSpec
from benchledger.domain.responses import Passage, Response
from benchledger.llm.prompts import PromptBuilder
from benchledger.scoring.base import ScoringError
from benchledger.scoring.thinking import without_thinking

Extra = Literal["data", "passages", "prompt", "references"]
"""What the setting `show` can add to a judge's prompt."""

Part = tuple[str, str]
"""A part of a judge's prompt: the name of its tag, and its text."""

LONGEST_PASSAGES = 400_000
"""In characters, for one answer. Passages are never cut, since the cut part may be the support."""

_LONGEST_TOOL_RESULT = 4_000


@dataclass(frozen=True)
class CaseView:
    """The choice of what a judge sees besides the item and the answer."""

    show: tuple[Extra, ...] = ()
    benchmark_prompt: str | None = None

    @classmethod
    def of(cls, spec: ScorerSpec, benchmark_prompt: str | None = None) -> Self:
        """Reads the choice from a stored judge."""
        show: Any = spec.arguments.get("show", ())
        return cls(tuple(show), benchmark_prompt)

    @property
    def shown_prompt(self) -> str:
        """The template of the benchmark's prompt, if there is one and it is to be shown."""
        return (self.benchmark_prompt or "") if "prompt" in self.show else ""

    def task(self, item: Item) -> str:
        """Formats the item, inside the benchmark's prompt if that is to be shown."""
        if not self.shown_prompt:
            return shown_task(item)
        try:
            messages = self._prompts.request(item).messages
        except InputError as error:
            raise ScoringError(str(error)) from error
        asked = messages[0].content if isinstance(item.input, str) else messages
        return shown_task(item.model_copy(update={"input": asked, "context": None}))

    def extras(self, item: Item, response: Response) -> list[Part]:
        """Formats the passages, data and references that are to be shown, and an agent's steps.

        Raises `ScoringError` if passages are wanted and there are none to read.
        """
        # The context is a part of the task already.
        wants_passages = "passages" in self.show and not (
            response.passages is None and item.context
        )
        parts = [("passages", shown_passages(sources(item, response)))] if wants_passages else []
        if "data" in self.show:
            parts.append(("data", as_text(response.data)))
        if "references" in self.show and item.references:
            parts.append(("facts", as_text(item.references)))
        if steps := shown_steps(response):
            parts.append(("steps", steps))
        return parts

    @cached_property
    def _prompts(self) -> PromptBuilder:
        # A model's own prompt is under test, so it must not change how answers are graded.
        return PromptBuilder(self.benchmark_prompt, ModelSpec(name="judge", id="judge"))


def shown_task(item: Item) -> str:
    """Formats an item for a judge: its context, variables, input and tools."""
    own = item.without_rendered_question().all_variables
    variables = [f"{name}: {value}" for name, value in own.items()]
    tools = [f"Tool offered: {as_text(tool)}" for tool in item.tools]
    return "\n\n".join(filter(None, [item.context, *variables, item.question, *tools]))


def shown_steps(response: Response) -> str:
    """Formats what a logged agent did before its reply. An episode's steps are never shown."""
    lines = []
    for turn in () if response.outcome else response.trace[:-1]:
        if turn.role == "tool":
            cut = len(turn.content) - _LONGEST_TOOL_RESULT
            rest = f" [{cut:,} more characters are not shown]" if cut > 0 else ""
            lines.append(f"Tool result: {turn.content[:_LONGEST_TOOL_RESULT]}{rest}")
        elif text := without_thinking(turn.content).strip():
            lines.append(f"{turn.role.capitalize()}: {text}")
        lines += map(shown_call, turn.tool_calls)
    return "\n".join(lines)


def shown_call(call: ToolCall) -> str:
    return f"Tool call: {call.name}({call.arguments})"


def sources(item: Item, response: Response) -> list[Passage]:
    """Returns what an answer should rest on: its passages that have text, or else the context.

    The list is empty if retrieval found nothing. Raises `ScoringError` if it is not known what the
    passages say, or if they are too long.
    """
    if response.passages is None and not (item.context or "").strip():
        raise ScoringError(
            "The response has no passages and the item has no context, so the judge has nothing "
            "to check the answer against. Have the model return `passages` (an empty list if it "
            "found none; for an http model, set reply.passages), or add a column `context`."
        )
    given = (Passage(text=item.context),) if response.passages is None else response.passages
    if given and all(each.text is None for each in given):
        raise ScoringError(
            "The response's passages have ids but no text, so the judge cannot read them. Have "
            "the model return each as {id: ..., text: ...}."
        )
    if (length := sum(len(each.text or "") for each in given)) > LONGEST_PASSAGES:
        raise ScoringError(
            f"The passages have {length:,} characters, and a judge is sent at most "
            f"{LONGEST_PASSAGES:,}. Return only those that the answer was written from."
        )
    return [each for each in given if (each.text or "").strip()]


def shown_passages(passages: Sequence[Passage]) -> str:
    """Formats passages with their ids, which the answer may cite, or else with numbers."""
    listed = (f"[{each.id or number}] {each.text}" for number, each in enumerate(passages, 1))
    return "\n\n".join(listed) or "(No passage was found.)"


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
