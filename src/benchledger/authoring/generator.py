"""The generator: writes a candidate for each request, and a stronger one for each that was cracked."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from benchledger.authoring.context import AuthoringContext, unless_outage
from benchledger.authoring.ground_truth import Computation, Template, evaluate, instances
from benchledger.authoring.state import Candidate, Entry, Order, Review, shown
from benchledger.domain.events import CandidateProposed
from benchledger.domain.items import UNANSWERABLE, Item
from benchledger.domain.responses import Response
from benchledger.domain.values import FrozenModel, Text
from benchledger.formats import cells, item_fields
from benchledger.scoring.answers import bare
from benchledger.scoring.base import Scorer, ScoringError
from benchledger.scoring.registry import build_scorer, default_scorer
from benchledger.sessions.agents import AgentSession, NoReplyError
from benchledger.storage.store import Batch

Answer = Annotated[Text, Field(max_length=1000), BeforeValidator(cells.text)]
"""A model may give a number without quotes."""
_Prose = Annotated[Text, Field(max_length=20_000), BeforeValidator(item_fields.read_prose)]

_UNROUNDED = "the answer has endless decimals: say in the question how to round, and use round()"
_LACKING = (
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
    def _one(self) -> Self:
        if not (self.template or self.item):
            raise ValueError("give a template or an item")
        return self


def generate(desk: AuthoringContext) -> None:
    async def one(team: AgentSession, order: Order) -> None:
        others = (desk.record.entries[each].items for each in order.unlike)
        written = "\n\n".join(shown(items[0])[:400] for items in others if items)
        await _write(desk, team, order, {"written": written}, None)

    desk.ask_each(["generator"], one, desk.record.open_orders())


def strengthen(desk: AuthoringContext) -> None:
    async def one(team: AgentSession, returned: tuple[Entry, Candidate]) -> None:
        entry, candidate = returned
        material = {"cracked": candidate.written, "weakness": entry.verdicts[-1].reason or ""}
        await _write(desk, team, candidate.order, material, entry.id)

    desk.ask_each(["generator"], one, desk.record.awaiting("generator"))


async def _write(
    desk: AuthoringContext,
    team: AgentSession,
    order: Order,
    material: dict[str, str],
    revises: str | None,
) -> None:
    name, failure = f"{revises}b" if revises else order.id, None
    made = [Candidate(order=order, written="")]
    category = f"{order.category.name}: {order.category.description}"
    asked = {"category": category, "variation": order.variation, "guidance": order.guidance}
    lines = (desk.spec.brief(), f"Candidate: {name}", f"Difficulty: {order.level}")
    try:
        await team.ask(
            "generator",
            _Written,
            {tag: text for tag, text in (asked | material).items() if text},
            brief="\n".join([*lines, _LACKING * order.unanswerable]),
            check=lambda written: made.append(_candidate(desk, name, order, written)),
        )
    except NoReplyError as error:
        failure = Review("generator", "rejected", "invalid_output", unless_outage(error))
    batch, place = Batch(), {"work": desk.work, "candidate": name, "revises": revises}
    content = batch.text(made[-1].model_dump_json(exclude_defaults=True))
    batch.add(CandidateProposed(**place, round=max(desk.record.plans), content=content))
    if failure:
        desk.judge(name, failure, batch)
    desk.commit(batch)


def _candidate(desk: AuthoringContext, name: str, order: Order, written: _Written) -> Candidate:
    """Raises `ValueError` with what the generator should mend."""
    template = None if order.unanswerable else written.template
    computed = None
    if template:
        singles = list(_drawn(template, f"{desk.spec.seed} {name}", desk.spec.per_template))
    else:
        single, computed = _checked(written.item, order)
        singles = [single]
    # Ids must differ from those of an earlier authoring, whose items a revision keeps.
    stem = f"{desk.work[-6:]}-{name}"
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
    scorer = desk.commission.scorer
    for objection in filter(None, map(scorer.objection, items) if scorer else ()):
        raise ValueError(f"it cannot be scored: {objection}")
    words = written.model_dump_json(exclude_none=True)
    return Candidate(order=order, written=words, items=items, computed=computed)


def _drawn(template: Template, seed: str, count: int) -> Iterator[_Single]:
    for each in instances(template, seed, count):
        if not each.exact:
            raise ValueError(_UNROUNDED)
        texts = {"context": each.context, "question": each.question, "reasoning": each.reasoning}
        yield _complete(_Single(**texts, answer=each.answer))


def _checked(single: _Single | None, order: Order) -> tuple[_Single, str | None]:
    """With what its computation gives. Whether that is its answer is for the validator to say."""
    if single is None:
        raise ValueError("an unanswerable candidate is an item, not a template")
    if order.unanswerable:
        return _complete(single.model_copy(update={"answer": UNANSWERABLE})), None
    truth = evaluate(single.computation) if single.computation else None
    if truth and not truth.exact:
        raise ValueError(_UNROUNDED)
    if single.answer.upper() == UNANSWERABLE:
        raise ValueError("this question must have an answer")
    return _complete(single), truth.text if truth else None


def _complete(single: _Single) -> _Single:
    if not (single.question and single.answer):
        raise ValueError("neither the question nor the answer may be empty")
    return single


class _Comparison(FrozenModel):
    agree: bool


async def is_right(team: AgentSession, scorer: Scorer | None, item: Item, answer: str) -> bool:
    """In place of a judge, the validator's model compares the two."""
    if bare(answer) == bare(item.target[0]):
        return True
    if scorer and scorer.judges and answer.strip():
        material = {"question": shown(item), "reference": item.target[0], "answer": answer}
        return (await team.ask("validator", _Comparison, material, prompt="comparer")).agree
    scorer = scorer or build_scorer(default_scorer([item]))
    with suppress(ScoringError):
        return scorer.score(item, Response(text=answer, finish_reason="stop")).value == 1
    return False
