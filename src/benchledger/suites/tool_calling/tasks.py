"""Defines tasks and services, and builds items that expect calls, a refusal or a question."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from benchledger.domain.items import UNANSWERABLE, Item
from benchledger.suites.sampling import Level

Tool = dict[str, Any]


@dataclass(frozen=True)
class ToolTask:
    """A request that one tool call meets, with the arguments of that call."""

    request: str
    arguments: dict[str, Any]
    reasoning: str
    size: int
    """The quantity that a tool's limit is about."""
    incomplete: str
    """The request without one required value."""
    lacking: str
    """The argument that needs that value."""


@dataclass(frozen=True)
class Service:
    """A kind of task, with the tool that does it and the tools that only look as if they might."""

    action: str
    purpose: str
    parameters: dict[str, Any]
    optional: tuple[str, ...]
    limit: str
    """Words for a limit on a task's size, with a place for "at most 5" or "more than 5"."""
    neighbours: dict[str, str]
    """Actions that take the same arguments and do something else, with their purposes."""
    draw_task: Callable[[Random, Level], ToolTask]

    def tool(self, vendor: str, limit: str | None = None) -> Tool:
        only = f" Only for {self.limit.format(limit)}." if limit else ""
        return self._tool(vendor, self.action, self.purpose + only)

    def near_misses(self, vendor: str) -> list[Tool]:
        return [self._tool(vendor, *neighbour) for neighbour in self.neighbours.items()]

    def _tool(self, vendor: str, action: str, description: str) -> Tool:
        required = [name for name in self.parameters if name not in self.optional]
        return {
            "name": f"{vendor.lower()}_{action}",
            "description": description,
            "parameters": {"type": "object", "properties": self.parameters, "required": required},
        }


def parameter(kind: str, description: str, **more: Any) -> dict[str, Any]:
    return {"type": kind, "description": description, **more}


def make_call_item(
    random: Random, tools: Sequence[Tool], work: Sequence[tuple[Tool, ToolTask]], why: str = ""
) -> Item:
    """Builds an item whose right answer is one call for each task, to the tool paired with it."""
    requests = [task.request for _, task in work]
    if len(work) > 1:
        requests = [f"{number}. {request}" for number, request in enumerate(requests, 1)]
    calls = [{"name": tool["name"], "arguments": task.arguments} for tool, task in work]
    steps = [f"Call {tool['name']}. {task.reasoning}" for tool, task in work]
    return _item(random, tools, "\n".join(requests), json.dumps(calls), " ".join([why, *steps]))


def make_refusal_item(random: Random, tools: Sequence[Tool], task: ToolTask, why: str) -> Item:
    """Builds an item whose right answer is no call, because no tool fits."""
    return _item(random, tools, task.request, "[]", f"{why} No call is right.")


def make_incomplete_item(random: Random, tools: Sequence[Tool], task: ToolTask) -> Item:
    """Builds an unanswerable item, whose request lacks a value that the model should ask for."""
    why = f"The request does not give the required {task.lacking}. Ask for it."
    return _item(random, tools, task.incomplete, UNANSWERABLE, why)


def _item(random: Random, tools: Sequence[Tool], request: str, target: str, why: str) -> Item:
    shuffled = tuple(random.sample(tools, len(tools)))
    return Item(input=request, tools=shuffled, target=(target,), reasoning=why.strip())
