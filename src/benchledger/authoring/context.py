"""Provides what every stage works with: the resolved spec, the state, and budgeted model calls."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from time import monotonic
from typing import Literal, TypeVar

from benchledger.authoring.resolved_spec import ResolvedSpec
from benchledger.authoring.spec import Role
from benchledger.authoring.state import AuthoringState, Review
from benchledger.domain.events import CandidateJudged
from benchledger.domain.spending import BudgetLimit, Usage
from benchledger.llm.base import CallError, Deadline, StopReason, StopRequested
from benchledger.llm.budget import remaining
from benchledger.llm.event_loop import wait_for
from benchledger.sessions.agents import AgentSession, NoReplyError
from benchledger.storage.leases import Lease
from benchledger.storage.store import Batch, Store

_In = TypeVar("_In")
_Out = TypeVar("_Out")

Phase = Literal["writing", "piloting", "ending"]
PHASE_SHARES: dict[Phase, float] = {"writing": 0.7, "piloting": 0.9, "ending": 1.0}
"""The share of the budget and of the time that may be used by the end of each phase.

Writing stops early so that what was written can still be piloted and frozen.
"""


class AuthoringContext:
    """Gives a stage its spec and state, asks models for it, and commits its events."""

    def __init__(self, resolved: ResolvedSpec, store: Store, work: str, lease: Lease) -> None:
        self.resolved, self.spec, self.store, self.work = resolved, resolved.spec, store, work
        self.state = AuthoringState(store, work)
        self._lease = lease
        self._began = monotonic()

    @property
    def elapsed_s(self) -> float:
        return monotonic() - self._began

    def deadline(self, phase: Phase) -> Deadline:
        return Deadline(60 * self.spec.limits.minutes * PHASE_SHARES[phase] - self.elapsed_s)

    def cap(self, phase: Phase) -> BudgetLimit:
        """Returns the limit on the authoring's total spending that applies during `phase`."""
        return remaining(self.spec.limits, Usage(), PHASE_SHARES[phase])

    def ask(
        self, roles: Iterable[Role], phase: Phase, work: Callable[[AgentSession], Awaitable[_Out]]
    ) -> _Out:
        """Runs `work` in a session with the agents of `roles`, within the phase's limits.

        Raises `StopRequested` when the phase's budget or time runs out, or a model cannot be used.
        """
        agents = [self.resolved.agents[role] for role in roles]
        cap, deadline = self.cap(phase), self.deadline(phase)

        async def in_session() -> _Out:
            async with AgentSession(
                self.store, self.work, cap, agents, deadline=deadline
            ) as session:
                return await work(session)

        return wait_for(in_session())

    def ask_each(
        self,
        roles: Iterable[Role],
        handle: Callable[[AgentSession, _In], Awaitable[None]],
        inputs: list[_In],
    ) -> None:
        """Runs `handle` concurrently on all `inputs`, within the limits of the writing phase."""
        if inputs:
            self.ask(
                roles,
                "writing",
                lambda session: gather_all(handle(session, each) for each in inputs),
            )

    def record_review(self, candidate: str, verdict: Review, batch: Batch | None = None) -> None:
        """Records a review of a candidate: in `batch` if one is given, or else at once."""
        target = batch or Batch()
        fields = verdict._replace(reason=target.text(verdict.reason))._asdict()
        target.add(CandidateJudged(work=self.work, candidate=candidate, **fields))
        if batch is None:
            self.commit(target)

    def commit(self, batch: Batch) -> None:
        """Renews the lease and writes `batch` in one transaction, then updates the state."""
        with self.store.writing() as writer:
            self._lease.renew(writer)
            writer.write(batch)
        self.state.apply(batch.events, batch.texts)


async def gather_all(work: Iterable[Awaitable[_Out]]) -> list[_Out]:
    """Awaits all of `work` concurrently, and returns the results or raises the gravest error.

    When one fails the others still finish, since their calls are already paid for.
    """
    outcomes = await asyncio.gather(*work, return_exceptions=True)
    errors = [each for each in outcomes if isinstance(each, BaseException)]
    if errors:
        raise min(errors, key=_error_rank)
    return [each for each in outcomes if not isinstance(each, BaseException)]


def no_reply_reason(error: NoReplyError) -> str:
    """Returns the error's message, to be recorded as the reason why there is no reply.

    If the cause is a provider's outage, which is no candidate's fault, it raises `StopRequested`.
    """
    cause = error.__cause__
    if isinstance(cause, CallError) and cause.kind in ("connection", "server", "rate_limit"):
        raise StopRequested(StopReason("outage", str(error))) from error
    return str(error)


def _error_rank(error: BaseException) -> int:
    """Ranks errors, the gravest lowest: a crash, a stop that needs the user, a stop, no reply."""
    if isinstance(error, StopRequested):
        return 1 if error.stop.needs_user else 2
    return 3 if isinstance(error, NoReplyError) else 0
