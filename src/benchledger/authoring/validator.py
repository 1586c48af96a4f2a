"""The validator role: recomputes a candidate's answer, and solves it without seeing that answer."""

from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from pydantic import Field

from benchledger.authoring.context import AuthoringContext, no_reply_reason
from benchledger.authoring.generator import Answer, is_right
from benchledger.authoring.ground_truth import Computation, GroundTruth, TruthError, evaluate
from benchledger.authoring.state import Candidate, Entry, Review, item_text
from benchledger.domain.items import Item
from benchledger.domain.values import FrozenModel, Text
from benchledger.scoring.base import Scorer
from benchledger.scoring.numeric import target_number
from benchledger.sessions.agents import AgentSession, NoReplyError

_Fault = tuple[str, str]
"""A fault's code, and the reason in words."""


class _Solution(FrozenModel):
    reasoning: Text | None = None
    verdict: Literal["answerable", "ambiguous", "underspecified"]
    problem: Text | None = Field(default=None, max_length=4000)
    computation: Computation | None = None
    answer: Answer = ""


def validate(context: AuthoringContext) -> None:
    """Passes or rejects each new candidate, and records the verdicts."""

    async def review(session: AgentSession, waiting: tuple[Entry, Candidate]) -> None:
        entry, candidate = waiting
        try:
            fault = await _find_fault(session, context.resolved.scorer, candidate)
        except NoReplyError as error:
            fault = "no_verdict", no_reply_reason(error)
        context.record_review(
            entry.id, Review("validator", "rejected" if fault else "passed", *fault or ())
        )

    context.ask_each(["validator"], review, context.state.awaiting("validator"))


async def _find_fault(
    session: AgentSession, scorer: Scorer | None, candidate: Candidate
) -> _Fault | None:
    """Returns the first fault in the candidate's computation or sample, if there is one.

    One faulty instance rejects a whole template, so the remaining ones are not paid for.
    """
    first, computed = candidate.items[0], candidate.computed
    if computed and not await is_right(session, scorer, first, computed):
        return "wrong_answer", f"It claims {first.target[0]}, but its computation gives {computed}."
    for item in candidate.sample:
        solution = await session.ask("validator", _Solution, {"question": item_text(item)})
        if fault := await _disagreement(session, scorer, item, solution):
            where = "" if item is first else f" (In its instance: {item_text(item)})"
            return fault[0], fault[1] + where
    return None


async def _disagreement(
    session: AgentSession, scorer: Scorer | None, item: Item, solution: _Solution
) -> _Fault | None:
    if solution.verdict != "answerable":
        wanted = item.is_unanswerable and solution.verdict == "underspecified"
        return None if wanted else (solution.verdict, solution.problem or "No reason was given.")
    answer = _answer_of(solution)
    if item.is_unanswerable:
        return "answerable", f"It should lack a fact, but the validator answers: {answer}."
    if await is_right(session, scorer, item, answer):
        return None
    return "wrong_answer", f"Its answer is {item.target[0]}, but the validator's is {answer!r}."


def _answer_of(solution: _Solution) -> str:
    """Returns the validator's answer, or its computation's result if the two disagree.

    The computation wins because two models can make the same slip in arithmetic.
    """
    if solution.computation:
        with suppress(TruthError):
            truth = evaluate(solution.computation)
            if _contradicts(truth, solution.answer):
                return truth.text
    return solution.answer


def _contradicts(truth: GroundTruth, stated: str) -> bool:
    """Whether the computed result should replace the answer that the model stated.

    It should not if the stated number is the computed one, rounded. Unless both are numbers, it
    replaces only an empty answer, since an answer in words may follow from a computed number.
    """
    number = target_number(stated)
    if not (isinstance(truth.value, Fraction) and number and number.value is not None):
        return not stated
    digits = Decimal(number.value.numerator) / number.value.denominator
    places = len(f"{digits:f}".partition(".")[2])
    meant = (truth.value, 100 * truth.value) if number.percent else (truth.value,)
    return all(abs(each - number.value) > Fraction(1, 2 * 10**places) for each in meant)
