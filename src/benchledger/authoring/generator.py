"""The generator role: writes a candidate for each order, and revises those that are returned."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from benchledger.authoring.context import AuthoringContext, no_reply_reason
from benchledger.authoring.drafts import default_scorer
from benchledger.authoring.ground_truth import Computation, Template, evaluate, instances
from benchledger.authoring.history import history_for
from benchledger.authoring.state import Candidate, Entry, Order, Review, item_text
from benchledger.domain.events import CandidateProposed
from benchledger.domain.items import UNANSWERABLE, Item
from benchledger.domain.responses import Response
from benchledger.domain.values import FrozenModel, Text
from benchledger.formats import cells, item_fields
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.scoring.phrases import normalize_answer
from benchledger.scoring.profile import profile_of
from benchledger.sessions.agents import AgentSession, NoReplyError
from benchledger.storage.store import Batch

Answer = Annotated[Text, Field(max_length=1000), BeforeValidator(cells.text)]
"""An answer as text. A model may give a number without quotes, which is converted."""
_Prose = Annotated[Text, Field(max_length=20_000), BeforeValidator(item_fields.read_prose)]

_UNROUNDED = "the answer has endless decimals: say in the question how to round, and use round()"
_UNANSWERABLE_BRIEF = (
    'This one must be unanswerable: give an "item" that looks like any other, but leaves out one '
    f"fact that is needed. Its answer is {UNANSWERABLE}, and its reasoning names the missing fact."
)


class _Single(FrozenModel):
    context: _Prose = ""
    question: _Prose
    reasoning: _Prose = ""
    computation: Computation | None = None
    answer: Answer


class _Written(FrozenModel):
    template: Template | None = None
    item: _Single | None = None
    rubric: _Prose = ""
    difficulty: Answer = ""

    @model_validator(mode="after")
    def _check_has_content(self) -> Self:
        if not (self.template or self.item):
            raise ValueError("give a template or an item")
        return self


def generate(context: AuthoringContext) -> None:
    """Writes and records a candidate for each open order."""

    async def write(session: AgentSession, order: Order) -> None:
        await _write_candidate(context, session, order, history_for(context, order), None)

    context.ask_each(["generator"], write, context.state.open_orders())


def strengthen(context: AuthoringContext) -> None:
    """Writes and records a revision of each candidate that the adversary returned."""

    async def revise(session: AgentSession, returned: tuple[Entry, Candidate]) -> None:
        entry, candidate = returned
        material = {"cracked": candidate.written, "weakness": entry.verdicts[-1].reason or ""}
        await _write_candidate(context, session, candidate.order, material, entry.id)

    context.ask_each(["generator"], revise, context.state.awaiting("generator"))


async def _write_candidate(
    context: AuthoringContext,
    session: AgentSession,
    order: Order,
    material: dict[str, str],
    revises: str | None,
) -> None:
    """Asks the generator for one candidate and records it, as rejected if no reply is usable."""
    name, failure = f"{revises}b" if revises else order.id, None
    made = [Candidate(order=order, written="")]
    category = f"{order.category.name}: {order.category.description}"
    asked = {"category": category, "variation": order.variation, "guidance": order.guidance}
    lines = (context.spec.brief(), f"Candidate: {name}", f"Difficulty: {order.level}")
    try:
        await session.ask(
            "generator",
            _Written,
            {tag: text for tag, text in (asked | material).items() if text},
            brief="\n".join([*lines, _UNANSWERABLE_BRIEF * order.unanswerable]),
            check=lambda written: made.append(_build_candidate(context, name, order, written)),
        )
    except NoReplyError as error:
        failure = Review("generator", "rejected", "invalid_output", no_reply_reason(error))
    batch, place = Batch(), {"work": context.work, "candidate": name, "revises": revises}
    content = batch.text(made[-1].model_dump_json(exclude_defaults=True))
    batch.add(CandidateProposed(**place, round=max(context.state.plans), content=content))
    if failure:
        context.record_review(name, failure, batch)
    context.commit(batch)


def _build_candidate(
    context: AuthoringContext, name: str, order: Order, written: _Written
) -> Candidate:
    """Builds a candidate from the generator's reply.

    Raises `ValueError` with a message that tells the generator what to fix.
    """
    template = None if order.unanswerable else written.template
    computed = None
    if template:
        singles = list(
            _draw_instances(template, f"{context.spec.seed} {name}", context.spec.per_template)
        )
    else:
        single, computed = _check_single(written.item, order)
        singles = [single]
    # Ids must differ from those of an earlier authoring, whose items a revision keeps.
    stem = f"{context.work[-6:]}-{name}"
    items = tuple(
        Item(
            id=f"{stem}-{n}" if template else stem,
            input=single.question,
            target=(single.answer,),
            context=item_fields.read_context(single.context) or None,
            rubric=(written.rubric and item_fields.read_rubric(written.rubric)) or None,
            category=order.category.name,
            group=stem if template else None,
            difficulty=written.difficulty or order.level,
            reasoning=single.reasoning or None,
            metadata={"candidate": name, "computed": bool(template or computed)},
        )
        for n, single in enumerate(singles, 1)
    )
    scorer = context.resolved.scorer
    for problem in filter(None, map(scorer.validate_item, items) if scorer else ()):
        raise ValueError(f"it cannot be scored: {problem}")
    reply_json = written.model_dump_json(exclude_none=True)
    return Candidate(order=order, written=reply_json, items=items, computed=computed)


def _draw_instances(template: Template, seed: str, count: int) -> Iterator[_Single]:
    for each in instances(template, seed, count):
        if not each.exact:
            raise ValueError(_UNROUNDED)
        texts = {"context": each.context, "question": each.question, "reasoning": each.reasoning}
        yield _require_complete(_Single(**texts, answer=each.answer))


def _check_single(single: _Single | None, order: Order) -> tuple[_Single, str | None]:
    """Checks a single item, and returns it with the result of its computation, if it has one.

    Whether that result agrees with the stated answer is left to the validator.
    """
    if single is None:
        raise ValueError("an unanswerable candidate is an item, not a template")
    if order.unanswerable:
        return _require_complete(single.model_copy(update={"answer": UNANSWERABLE})), None
    truth = evaluate(single.computation) if single.computation else None
    if truth and not truth.exact:
        raise ValueError(_UNROUNDED)
    if single.answer.upper() == UNANSWERABLE:
        raise ValueError("this question must have an answer")
    return _require_complete(single), truth.text if truth else None


def _require_complete(single: _Single) -> _Single:
    if not (single.question and single.answer):
        raise ValueError("neither the question nor the answer may be empty")
    return single


class _Comparison(FrozenModel):
    agree: bool


async def is_right(session: AgentSession, scorer: Scorer | None, item: Item, answer: str) -> bool:
    """Whether `answer` matches the item's target.

    If the scorer costs money, or gives full marks only to the same words, the validator's model
    compares the two instead.
    """
    if normalize_answer(answer) == normalize_answer(item.target[0]):
        return True
    if scorer and (scorer.needs_judge or scorer.is_paid or profile_of(scorer).is_overlap):
        if not answer.strip():
            return False
        material = {"question": item_text(item), "reference": item.target[0], "answer": answer}
        return (await session.ask("validator", _Comparison, material, prompt="comparer")).agree
    scorer = scorer.without_extractors() if scorer else default_scorer([item])
    with suppress(ScoringError):
        return scorer.score(item, Response(text=answer, finish_reason="stop")).value == 1
    return False
