"""Assembles the `tool_calling` suite from the templates of its four categories.

The categories are one call, a choice among tools, parallel calls, and no fitting tool. Every
template but `beyond_limit` can take a task of any service.
"""

from random import Random

from benchledger.domain.items import Item
from benchledger.scoring.tool_calls.scorer import ToolCalls
from benchledger.suites.names import names
from benchledger.suites.sampling import Draw, Level, Suite, Template, draw_items
from benchledger.suites.tool_calling.services import MEETING, ORDERING, PAYING, SHIPPING, WATERING
from benchledger.suites.tool_calling.tasks import (
    Service,
    Tool,
    ToolTask,
    make_call_item,
    make_incomplete_item,
    make_refusal_item,
)

_SERVICES = (SHIPPING, PAYING, ORDERING, MEETING, WATERING)
_EXTRA_TOOLS = {"easy": 1, "medium": 2, "hard": 4}
_CALLS = {"easy": 2, "medium": 3, "hard": 4}
# The share of `single` and `by_purpose` requests that lack a value: one in twenty of all items.
_INCOMPLETE_SHARE = 2 / 15
_PROMPT = (
    "Carry out the request with your tools. Make all the calls it needs now, in this one reply, "
    "without asking for confirmation. If no tool can do it as asked, call none and say so. If a "
    "required value is missing, do not guess: call no tool, and ask for the value.\n\n"
    "Request:\n{{ input }}"
)


def single(random: Random, level: Level) -> Item:
    service, vendor, task = _draw_task(random, level)
    tool = service.tool(vendor)
    return _call_or_ask(random, [tool], tool, task)


def by_purpose(random: Random, level: Level) -> Item:
    """Offers several tools with the same arguments, which only their purposes tell apart."""
    service, vendor, task = _draw_task(random, level)
    tool = service.tool(vendor)
    others = [*service.near_misses(vendor), *_unrelated_tools(random, level, service, vendor)]
    return _call_or_ask(random, [tool, *others], tool, task)


def by_limit(random: Random, level: Level) -> Item:
    """Offers two vendors' tools, which only the limits in their descriptions tell apart."""
    service, _, task = _draw_task(random, level)
    is_large = random.random() < 0.5
    limit = task.size + _margin(random, task) * (-1 if is_large else 1)
    one, other = names(random, 2)
    small, large = service.tool(one, f"at most {limit}"), service.tool(other, f"more than {limit}")
    tools = [small, large, *_unrelated_tools(random, level, service, one)]
    why = f"{task.size} is {'above' if is_large else 'within'} the limit of {limit}."
    return make_call_item(random, tools, [(large if is_large else small, task)], why)


def same_tool(random: Random, level: Level) -> Item | None:
    service, vendor, first = _draw_task(random, level)
    tasks = [first, *(service.draw_task(random, level) for _ in range(_CALLS[level] - 1))]
    # Two tasks for one bed or article could be merged, or the second could replace the first.
    if len({str(next(iter(task.arguments.values()))) for task in tasks}) < len(tasks):
        return None
    tool = service.tool(vendor)
    return make_call_item(
        random, [tool, *service.near_misses(vendor)], [(tool, task) for task in tasks]
    )


def several_tools(random: Random, level: Level) -> Item:
    [vendor] = names(random, 1)
    asked = random.sample(_SERVICES, _CALLS[level])
    work = [(service.tool(vendor), service.draw_task(random, level)) for service in asked]
    return make_call_item(random, [service.tool(vendor) for service in _SERVICES], work)


def other_purpose(random: Random, level: Level) -> Item:
    """Offers only tools that do something else.

    Beyond the easy level, some of them take the very arguments that the request gives.
    """
    service, vendor, task = _draw_task(random, level)
    tempting = [] if level == "easy" else service.near_misses(vendor)
    tools = [*tempting, *_unrelated_tools(random, level, service, vendor)]
    return make_refusal_item(random, tools, task, "Every tool does something else.")


def beyond_limit(random: Random, level: Level) -> Item:
    """Asks for more than the only fitting tool's limit allows.

    The task is always a parcel, because money, cartons or minutes could be split over two calls.
    """
    service, [vendor], task = SHIPPING, names(random, 1), SHIPPING.draw_task(random, level)
    limit = task.size - _margin(random, task)
    tools = [
        service.tool(vendor, f"at most {limit}"),
        *_unrelated_tools(random, level, service, vendor),
    ]
    why = f"{task.reasoning} That is above the only fitting tool's limit of {limit}."
    return make_refusal_item(random, tools, task, why)


def _draw_task(random: Random, level: Level) -> tuple[Service, str, ToolTask]:
    service = random.choice(_SERVICES)
    return service, names(random, 1)[0], service.draw_task(random, level)


def _call_or_ask(random: Random, tools: list[Tool], tool: Tool, task: ToolTask) -> Item:
    if random.random() < _INCOMPLETE_SHARE:
        return make_incomplete_item(random, tools, task)
    return make_call_item(random, tools, [(tool, task)])


def _unrelated_tools(random: Random, level: Level, service: Service, vendor: str) -> list[Tool]:
    others = [each for each in _SERVICES if each is not service]
    return [each.tool(vendor) for each in random.sample(others, _EXTRA_TOOLS[level])]


def _margin(random: Random, task: ToolTask) -> int:
    """Draws the distance between a task's size and a tool's limit.

    It is small, so that the size must be worked out, and never zero.
    """
    return random.randint(1, max(1, task.size // 8))


_CATEGORIES: dict[str, list[Template]] = {
    "one_call": [single],
    "choice": [by_purpose, by_limit],
    "parallel": [same_tool, several_tools],
    "no_fitting_tool": [other_purpose, beyond_limit],
}


def generate(draw: Draw) -> Suite:
    return Suite(draw_items("tool_calling", _CATEGORIES, draw), ToolCalls().spec, _PROMPT)
