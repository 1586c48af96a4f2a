"""The `tool_calling` suite: one call, a choice among tools, parallel calls, and no fitting tool.

The templates of the four categories. Any of them can take a job of any service.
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
    to_ask_about,
    to_call,
    to_refuse,
)

_SERVICES = (SHIPPING, PAYING, ORDERING, MEETING, WATERING)
_EXTRA_TOOLS = {"easy": 1, "medium": 2, "hard": 4}
_CALLS = {"easy": 2, "medium": 3, "hard": 4}
# Of the two templates that have them, which makes one item in twenty.
_INCOMPLETE = 2 / 15


def single(random: Random, level: Level) -> Item:
    service, vendor, job = _setting(random, level)
    tool = service.tool(vendor)
    return _call_or_ask(random, [tool], tool, job)


def by_purpose(random: Random, level: Level) -> Item:
    service, vendor, job = _setting(random, level)
    tool = service.tool(vendor)
    others = [*service.near_misses(vendor), *_unrelated(random, level, service, vendor)]
    return _call_or_ask(random, [tool, *others], tool, job)


def by_limit(random: Random, level: Level) -> Item:
    """Two vendors do the same, and only the limits in their descriptions tell them apart."""
    service, _, job = _setting(random, level)
    is_large = random.random() < 0.5
    limit = job.size + _margin(random, job) * (-1 if is_large else 1)
    one, other = names(random, 2)
    small, large = service.tool(one, f"at most {limit}"), service.tool(other, f"more than {limit}")
    tools = [small, large, *_unrelated(random, level, service, one)]
    why = f"{job.size} is {'above' if is_large else 'within'} the limit of {limit}."
    return to_call(random, tools, [(large if is_large else small, job)], why)


def same_tool(random: Random, level: Level) -> Item | None:
    service, vendor, first = _setting(random, level)
    jobs = [first, *(service.job(random, level) for _ in range(_CALLS[level] - 1))]
    # Two jobs for one bed or article could be merged, or the second could replace the first.
    if len({str(next(iter(job.arguments.values()))) for job in jobs}) < len(jobs):
        return None
    tool = service.tool(vendor)
    return to_call(random, [tool, *service.near_misses(vendor)], [(tool, job) for job in jobs])


def several_tools(random: Random, level: Level) -> Item:
    [vendor] = names(random, 1)
    asked = random.sample(_SERVICES, _CALLS[level])
    work = [(service.tool(vendor), service.job(random, level)) for service in asked]
    return to_call(random, [service.tool(vendor) for service in _SERVICES], work)


def other_purpose(random: Random, level: Level) -> Item:
    """Beyond the easy level, some of the tools take the very arguments that the request gives."""
    service, vendor, job = _setting(random, level)
    tempting = [] if level == "easy" else service.near_misses(vendor)
    tools = [*tempting, *_unrelated(random, level, service, vendor)]
    return to_refuse(random, tools, job, "Every tool does something else.")


def beyond_limit(random: Random, level: Level) -> Item:
    """Always a parcel: money, cartons or minutes could be split over two calls."""
    service, [vendor], job = SHIPPING, names(random, 1), SHIPPING.job(random, level)
    limit = job.size - _margin(random, job)
    tools = [service.tool(vendor, f"at most {limit}"), *_unrelated(random, level, service, vendor)]
    why = f"{job.reasoning} That is above the only fitting tool's limit of {limit}."
    return to_refuse(random, tools, job, why)


def _setting(random: Random, level: Level) -> tuple[Service, str, ToolTask]:
    service = random.choice(_SERVICES)
    return service, names(random, 1)[0], service.job(random, level)


def _call_or_ask(random: Random, tools: list[Tool], tool: Tool, job: ToolTask) -> Item:
    if random.random() < _INCOMPLETE:
        return to_ask_about(random, tools, job)
    return to_call(random, tools, [(tool, job)])


def _unrelated(random: Random, level: Level, service: Service, vendor: str) -> list[Tool]:
    others = [each for each in _SERVICES if each is not service]
    return [each.tool(vendor) for each in random.sample(others, _EXTRA_TOOLS[level])]


def _margin(random: Random, job: ToolTask) -> int:
    """Small, so that the size must be worked out, and never zero."""
    return random.randint(1, max(1, job.size // 8))


_CATEGORIES: dict[str, list[Template]] = {
    "one_call": [single],
    "choice": [by_purpose, by_limit],
    "parallel": [same_tool, several_tools],
    "no_fitting_tool": [other_purpose, beyond_limit],
}
_PROMPT = (
    "Carry out the request with your tools. Make all the calls it needs now, in this one reply, "
    "without asking for confirmation. If no tool can do it as asked, call none and say so. If a "
    "required value is missing, do not guess: call no tool, and ask for the value.\n\n"
    "Request:\n{{ input }}"
)


def generate(draw: Draw) -> Suite:
    return Suite(draw_items("tool_calling", _CATEGORIES, draw), ToolCalls().spec, _PROMPT)
