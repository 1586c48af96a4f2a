"""The scorer itself: pairs the calls that were made with those of a target."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from benchledger.domain.errors import format_list
from benchledger.domain.items import Item, ToolCall
from benchledger.domain.responses import Response, Score
from benchledger.formats.tool_calls import function_of, sendable, spells_calls, tool_names
from benchledger.scoring.base import ScoringError, Traits
from benchledger.scoring.json_values import parsed
from benchledger.scoring.rule import UNREADABLE, RuleScorer, shortened, targets
from benchledger.scoring.tool_calls.calls import (
    CallPattern,
    Plan,
    Slot,
    calls_in_text,
    plans,
    read_call,
)
from benchledger.scoring.tool_calls.pairing import unpaired
from benchledger.scoring.tool_calls.values import ValueMatcher, example


class _Miss(NamedTuple):
    """Ordered so that the nearest miss is the least."""

    wrong_tool: bool
    faults: int
    reason: str


class ToolCalls(RuleScorer):
    name = "tool_call"
    revision = 1
    traits = Traits(needs="tool calls as targets")

    exact_text: bool = False

    def read_target(self, given: Any) -> Any:
        """A list of calls is one target, where a list of texts is several."""
        if isinstance(given, list) and not (given and all(isinstance(e, str) for e in given)):
            return json.dumps(given, default=str)
        return given

    def accepts_any_text(self, item: Item) -> bool:
        try:
            return [] in _accepted(item)
        except ScoringError:
            return False

    def reference(self, item: Item) -> str | Response | None:
        if self.objection(item):
            return None
        calls = tuple(
            ToolCall(name=call.name, arguments=json.dumps(example(call.arguments)))
            for call, *_ in _accepted(item)[0]
        )
        return Response(text="", tool_calls=calls) if calls else "None of my tools does that."

    def score(self, item: Item, response: Response) -> Score:
        if made := response.all_tool_calls:
            return self._compare(item, made)
        # An answer that was cut off may have been on its way to a call.
        return UNREADABLE if response.finish_reason == "length" else super().score(item, response)

    def _objection_to(self, target: str, item: Item) -> str | None:
        try:
            plans(target, tool_names(item.tools))
        except ValueError as error:
            return f"its target cannot be used: {str(error).rstrip('. ')}"
        return None

    def _judge(self, item: Item, answer: str) -> Score:
        written = calls_in_text(answer, tool_names(item.tools))
        if written and item.tools:
            return _malformed("the call is in the answer's text, where no application would run it")
        return self._compare(item, written)

    def _compare(self, item: Item, made: Sequence[ToolCall]) -> Score:
        try:
            calls = [read_call(call.name, call.arguments) for call in made]
        except ValueError as error:
            return _malformed(str(error))
        extracted = shortened("; ".join(map(str, calls)) or "(no call)")
        miss = min(self._miss(item, plan, calls) for plan in _accepted(item))
        if not miss.faults:
            return Score(value=1, extracted=extracted)
        mode = "wrong_tool" if miss.wrong_tool else "wrong_arguments"
        return Score(
            value=0, extracted=extracted, failure_mode=mode, details={"reason": miss.reason}
        )

    def _miss(self, item: Item, plan: Plan, calls: list[CallPattern]) -> _Miss:
        lacking, spare = unpaired(plan, calls, lambda slot, call: call.name in _names(slot))
        if lacking or spare:
            parts = {
                "Not called": [" or ".join(_names(slot)) for slot in lacking],
                "Not expected": [shortened(c.name) for c in spare],
            }
            reason = " ".join(
                f"{say}: {format_list(names)}." for say, names in parts.items() if names
            )
            return _Miss(True, len(lacking) + len(spare), reason)
        lacking, spare = unpaired(plan, calls, lambda s, c: [] in self._faults(item, s, c))
        nearest = [
            min((f for slot in lacking for f in self._faults(item, slot, c)), key=len, default=[])
            or [f"{c.name}: one call too many"]
            for c in spare
        ]
        faults = [fault for each in nearest for fault in each]
        return _Miss(False, len(faults), "; ".join(faults[:5]) + ".")

    def _faults(self, item: Item, slot: Slot, call: CallPattern) -> Iterator[list[str]]:
        """For each form of the slot that is this tool's, how the call differs from it."""
        comparison, schema = ValueMatcher(self.exact_text), _parameters(item, call.name)
        for form in slot:
            if form.name == call.name:
                faults = comparison.faults(form.arguments, call.arguments, schema)
                yield [f"{call.name}: {fault}" for fault in faults]


def expects_calls(items: Sequence[Item]) -> bool:
    """Whether the targets are meant as calls. A slip in one is then refused, not read as text."""
    pairs = [(target, item) for item in items for target in targets(item) or [""]]
    return all(target.startswith(("{", "[")) for target, _ in pairs) and any(
        item.tools and _is_calls(target, item) for target, item in pairs
    )


def _is_calls(target: str, item: Item) -> bool:
    try:
        return spells_calls(parsed(target), tool_names(item.tools))
    except ValueError:
        return "name" in target


def _accepted(item: Item) -> list[Plan]:
    offered = tool_names(item.tools)
    try:
        accepted = [plan for target in targets(item) for plan in plans(target, offered)]
    except ValueError as error:
        raise ScoringError(f"The target cannot be used: {error}") from error
    if not accepted:
        raise ScoringError("The item has no target.")
    return accepted


def _names(slot: Slot) -> list[str]:
    return list(dict.fromkeys(form.name for form in slot))


def _parameters(item: Item, name: str) -> Any:
    functions = map(function_of, item.tools)
    return next(
        (f.get("parameters") for f in functions if sendable(str(f.get("name"))) == name), None
    )


def _malformed(reason: str) -> Score:
    return Score(value=0, unreadable=True, details={"reason": f"Malformed: {reason}."})
