"""Models in roles: checked replies, one budget and deadline, and nothing paid for twice.

validator = cast(project, "validator", "openai/gpt-4o")
async with Team(store, work, cap, [validator], seconds=600) as team:
    solution = await team.ask("validator", Solution, {"question": text})
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import Self

from benchledger.authoring.replies import Output, agent_prompt, read_reply, reply_schema
from benchledger.calling.budget import Allowance, Budget, require_prices
from benchledger.calling.caller import Caller
from benchledger.calling.halt import Halt, Stop
from benchledger.domain.errors import BenchledgerError
from benchledger.domain.events import AgentReplied
from benchledger.domain.hashing import content_hash
from benchledger.domain.items import Item
from benchledger.domain.models import Manners, ModelSpec
from benchledger.domain.responses import Request, Response
from benchledger.domain.spending import Billed, Capped, Usage
from benchledger.domain.values import JsonObject
from benchledger.models.base import CallError
from benchledger.models.prompts import Framing
from benchledger.models.registry import build_model
from benchledger.project.judges import resolve_member
from benchledger.project.project import Project
from benchledger.storage.calls import add_assumed, add_call, add_failed
from benchledger.storage.filings import read_filings
from benchledger.storage.spending import largest_call, spent
from benchledger.storage.store import Batch, Store
from benchledger.storage.texts import read_texts

TRIES = 3
_REMINDER = "\n\nYour reply number {number} could not be used: {problem}. Reply with only the JSON."
_OUT_OF_TIME = Stop("time", "The time limit is reached.")


class NoReplyError(BenchledgerError):
    """One request got no usable reply. Others may."""


@dataclass(frozen=True)
class Agent:
    role: str
    spec: ModelSpec
    manners: Manners = field(default_factory=Manners)
    structured: bool = True
    """Whether the provider is asked to enforce the reply's schema."""


def cast(project: Project, role: str, model: str | JsonObject, **settings: object) -> Agent:
    """`model` is named as a judge is: by name, id or settings. Its temperature defaults to 0."""
    member = resolve_member(project, model, settings, f"The {role}'s model")
    return Agent(role, member.spec, member.manners, member.structured)


class Team:
    """Use within one event loop, from any number of tasks.

    The budget counts all that `work` had spent when the team was made, its runs included. So make
    a new team after spending elsewhere.
    """

    def __init__(
        self,
        store: Store,
        work: str,
        cap: Capped,
        agents: Sequence[Agent],
        *,
        seconds: float | None = None,
        owner: str = "team",
    ) -> None:
        self._store, self._work = store, work
        self.agents = {agent.role: agent for agent in agents}
        self._deadline = None if seconds is None else monotonic() + seconds
        budget = Budget([Allowance(owner, cap, spent(store, work), largest_call(store, work))])
        shared: dict[str, Caller] = {}  # Roles with one model share its weights and its pace.
        self._callers: dict[str, Caller] = {}
        for agent in agents:
            key = agent.spec.model_dump_json()
            if key not in shared:
                shared[key] = Caller(build_model(agent.spec), agent.manners, budget)
            self._callers[agent.role] = shared[key]
        require_prices(cap, (caller.model for caller in shared.values()))
        self._opened: set[Caller] = set()
        self._takes_no_schema: set[Caller] = set()
        self._locks: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._replies = _stored_replies(store, work)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._opened:
            await self._opened.pop().model.close()

    async def ask(
        self,
        role: str,
        kind: type[Output],
        material: Mapping[str, str],
        *,
        brief: str = "",
        prompt: str | None = None,
        draw: str = "",
        check: Callable[[Output], object] | None = None,
    ) -> Output:
        """Raises `NoReplyError`, or `Halt` when money or time is out or the model is unusable.

        `material` is untrusted text by tag, and `brief` our own. `prompt` names a file other than
        the role's. The same request gets the stored reply, unless its `draw` differs. `check` may
        raise `ValueError`, which goes back to the model as invalid JSON does.
        """
        agent, caller = self.agents[role], self._callers[role]
        text = agent_prompt(prompt or role, brief, material, kind)
        reminder = problem = ""
        for number in range(1, TRIES + 1):
            request = Framing(None, agent.spec).request(Item(id=role, input=text + reminder))
            shown = {"role": role, "model": caller.model.version.hash(), "draw": draw}
            key = content_hash("agent request", shown | {"text": text + reminder})
            async with self._locks[key]:
                fresh = key not in self._replies
                if fresh:
                    self._replies[key] = await self._call(agent, request, reply_schema(kind))
                reply, problem = self._replies[key], ""
                try:
                    return _usable(reply, kind, check)
                except ValueError as error:
                    problem = str(error) or "it failed a check"
                finally:
                    if fresh:
                        self._record(agent, key, reply, problem)
            reminder = _REMINDER.format(number=number, problem=problem)
        raise NoReplyError(
            f"The {role} ({agent.spec.id}) gave no usable reply in {TRIES} tries. "
            f"Of the last: {problem}."
        )

    def failed(self, attempt: int, error: CallError, *, final: bool) -> None:
        """There is no result to record it against. The last one reaches whoever asked."""

    def billed(self, model: str, billed: Billed, *, judge: bool) -> None:
        batch = Batch()
        add_failed(batch, billed, judge=judge, run=self._work, model=model)
        self._commit(batch)

    def assumed(self, model: str, usage: Usage) -> None:
        batch = Batch()
        add_assumed(batch, usage, run=self._work, model=model)
        self._commit(batch)

    async def _call(self, agent: Agent, request: Request, schema: JsonObject) -> Response:
        left = None if self._deadline is None else self._deadline - monotonic()
        if left is not None and left <= 0:
            raise Halt(_OUT_OF_TIME)
        caller = self._callers[agent.role]
        try:
            async with asyncio.timeout(left):
                async with self._locks[caller]:
                    if caller not in self._opened:  # A replay needs neither a server nor weights.
                        await caller.model.open()
                        self._opened.add(caller)
                if agent.structured and caller not in self._takes_no_schema:
                    enforced = request.model_copy(update={"reply_schema": schema})
                    try:
                        return await caller.call(enforced, self)
                    except CallError as error:
                        if error.kind != "rejected":
                            raise
                reply = await caller.call(request, self)
                if agent.structured:
                    self._takes_no_schema.add(caller)
                return reply
        except TimeoutError:
            raise Halt(_OUT_OF_TIME) from None
        except CallError as error:
            raise NoReplyError(f"The {agent.role} ({agent.spec.id}) failed. {error}") from error

    def _record(self, agent: Agent, key: str, reply: Response, problem: str) -> None:
        batch = Batch()
        add_call(batch, reply, run=self._work, purpose="agent", model=agent.spec.id)
        batch.add(
            AgentReplied(
                work=self._work,
                role=agent.role,
                request=key,
                reply=batch.text(reply.text),
                cut_off=reply.finish_reason == "length",
                problem=batch.text(problem or None),
            )
        )
        self._commit(batch)

    def _commit(self, batch: Batch) -> None:
        with self._store.writing() as writer:
            writer.write(batch)


def _usable(
    reply: Response, kind: type[Output], check: Callable[[Output], object] | None
) -> Output:
    if reply.finish_reason == "length":
        raise ValueError("it was cut off at max_tokens, so it must be shorter")
    output = read_reply(reply.text, kind)
    if check:
        check(output)
    return output


def _stored_replies(store: Store, work: str) -> dict[str, Response]:
    """A reply whose text was redacted is asked for again."""
    events = [filing.event for filing in read_filings(store, AgentReplied, work)]
    texts = read_texts(store, (event.reply for event in events))
    return {
        each.request: Response(
            text=texts[each.reply], finish_reason="length" if each.cut_off else None
        )
        for each in events
        if each.reply in texts
    }
