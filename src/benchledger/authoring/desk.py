"""What every stage works with: the record, the roles' models, and what is left of the limits."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from time import monotonic
from typing import Literal, TypeVar

from benchledger.authoring.agents import AgentSession, NoReplyError
from benchledger.authoring.candidates import Verdict
from benchledger.authoring.commission import ResolvedSpec
from benchledger.authoring.record import AuthoringState
from benchledger.authoring.spec import Role
from benchledger.domain.events import CandidateJudged
from benchledger.domain.spending import BudgetLimit, Usage
from benchledger.llm.base import CallError, Deadline, StopReason, StopRequested
from benchledger.llm.budget import remaining
from benchledger.llm.event_loop import wait_for
from benchledger.storage.leases import Lease
from benchledger.storage.store import Batch, Store

_In = TypeVar("_In")
_Out = TypeVar("_Out")

Phase = Literal["writing", "piloting", "ending"]
SHARES: dict[Phase, float] = {"writing": 0.7, "piloting": 0.9, "ending": 1.0}
"""Of the money and the time, so that what was written can still be piloted and frozen."""


class AuthoringContext:
    def __init__(self, commission: ResolvedSpec, store: Store, work: str, claim: Lease) -> None:
        self.commission, self.spec, self.store, self.work = commission, commission.spec, store, work
        self.record = AuthoringState(store, work)
        self._claim = claim
        self._began = monotonic()

    @property
    def elapsed_s(self) -> float:
        return monotonic() - self._began

    def deadline(self, phase: Phase) -> Deadline:
        return Deadline(60 * self.spec.limits.minutes * SHARES[phase] - self.elapsed_s)

    def cap(self, phase: Phase) -> BudgetLimit:
        return remaining(self.spec.limits, Usage(), SHARES[phase])

    def ask(
        self, roles: Iterable[Role], phase: Phase, work: Callable[[AgentSession], Awaitable[_Out]]
    ) -> _Out:
        """Raises `StopRequested` when the phase's money or time is out, or a model cannot be used."""
        agents = [self.commission.agents[role] for role in roles]
        cap, deadline = self.cap(phase), self.deadline(phase)

        async def with_team() -> _Out:
            async with AgentSession(self.store, self.work, cap, agents, deadline=deadline) as team:
                return await work(team)

        return wait_for(with_team())

    def ask_each(
        self,
        roles: Iterable[Role],
        one: Callable[[AgentSession, _In], Awaitable[None]],
        every: list[_In],
    ) -> None:
        if every:
            self.ask(roles, "writing", lambda team: together(one(team, each) for each in every))

    def judge(self, candidate: str, verdict: Verdict, batch: Batch | None = None) -> None:
        """Commits at once, unless it joins a batch."""
        own = batch or Batch()
        fields = verdict._replace(reason=own.text(verdict.reason))._asdict()
        own.add(CandidateJudged(work=self.work, candidate=candidate, **fields))
        if batch is None:
            self.commit(own)

    def commit(self, batch: Batch) -> None:
        with self.store.writing() as writer:
            self._claim.renew(writer)
            writer.write(batch)
        self.record.apply(batch.events, batch.texts)


async def together(work: Iterable[Awaitable[_Out]]) -> list[_Out]:
    """When one fails the others still finish, since their calls are paid for already."""
    endings = await asyncio.gather(*work, return_exceptions=True)
    errors = [each for each in endings if isinstance(each, BaseException)]
    if errors:
        raise min(errors, key=_urgency)
    return [each for each in endings if not isinstance(each, BaseException)]


def unless_outage(error: NoReplyError) -> str:
    """Why there is no reply. A provider's outage is no fault of a candidate: it raises `StopRequested`."""
    cause = error.__cause__
    if isinstance(cause, CallError) and cause.kind in ("connection", "server", "rate_limit"):
        raise StopRequested(StopReason("outage", str(error))) from error
    return str(error)


def _urgency(error: BaseException) -> int:
    if isinstance(error, StopRequested):
        return 1 if error.stop.needs_user else 2
    return 3 if isinstance(error, NoReplyError) else 0
