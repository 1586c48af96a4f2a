"""Says what the generator is asked for: the form of its reply, and the instructions that apply.

Every word and every field is paid for with each candidate, so a request has only those of its case.
"""

from collections.abc import Collection, Iterator
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, create_model

from benchledger.authoring.ground_truth import Expression, Template
from benchledger.authoring.resolved_spec import ResolvedSpec
from benchledger.authoring.state import Order
from benchledger.domain.items import UNANSWERABLE
from benchledger.domain.values import FrozenModel, Text
from benchledger.formats import cells, item_fields
from benchledger.scoring.base import Scorer
from benchledger.scoring.item_rules import primary_scorer
from benchledger.scoring.profile import profile_of
from benchledger.scoring.registry import traits_of

Answer = Annotated[Text, Field(max_length=4000), BeforeValidator(cells.text)]
"""An answer as text. A model may give a number without quotes, which is converted."""
Prose = Annotated[Text, Field(max_length=20_000), BeforeValidator(item_fields.read_prose)]

NOTHING_TO_ASK, EDGE_CASE_MISSED = "nothing_to_ask", "edge_case_missed"

_NUMBER = "The question says the unit and the rounding, and the number is written bare."
_ANSWERS = {
    "judge": (
        "A judge grades the answers, so ask what takes some words to answer. Your answer is an "
        "ideal reply of one to four sentences. The rubric lists what a right answer must state and "
        "must not claim, and demands only what the question asks for."
    ),
    "overlap": "Replies are scored by their overlap with your answer, so write it out in full.",
    "numeric": f"The answer is one number. {_NUMBER}",
    "math": "The answer is a number or an expression in LaTeX, in a form that the question names.",
    "yes_no": "The answer is yes or no, and either should seem as likely.",
    "choice": "The question ends in options A to D, each on a line. The answer is one letter.",
    "label": "The answer is the name of a class, spelt the same in every item.",
    "json": "The answer is a JSON object, whose keys the question names.",
}
_PHRASE = (
    "A program looks for your answer in each reply. So it is a number, a name or the shortest "
    "phrase that every right reply contains and no wrong one does: never yes, no, a sentence or "
    "anything that stands in the question. Ask for nothing besides it."
)
_SHORT = f"The answer is a number, or else a few words in a form that the question names. {_NUMBER}"
_TEMPLATE = (
    'Wherever the answer can be calculated, give a "template" and set "item" to null: a program '
    "draws its values and computes each answer. Choose ranges in which the answers differ, and "
    'round as the question says. Every draw must be plausible, so add "conditions" that rule out '
    "the rest, such as paying more than one has, a negative stock or half a person. Otherwise give "
    'an "item" and set "template" to null.'
)
_OPEN_BOOK = "A program puts the passage in front of your question."
_CLOSED_BOOK = (
    "The question is sent alone to a service that searches all the documents. So it must make "
    "sense alone, name the product or topic that it is about, and never mention a passage or a "
    "page. Ask what only this passage is likely to answer."
)
_UNANSWERABLE = (
    "This one must be unanswerable: it looks like any other, but {lacking}. Its answer is "
    f"{UNANSWERABLE}, and its reasoning names the missing fact."
)
_LACKS_IN_CONTEXT = "leaves out one fact that is needed"
_LACKS_IN_PASSAGE = "needs a fact on this topic that the passage neither states nor implies"
_LACKS_IN_DOCUMENTS = f"{_LACKS_IN_PASSAGE}, and that the other documents are unlikely to have"
_MATERIAL = {
    "written": '"written" has earlier candidates. Repeat none of them.',
    "failed": '"failed" says why earlier candidates were rejected. Avoid those faults.',
    "cracked": 'Your candidate in "cracked" fell to the shortcut in "weakness". Write it again so '
    "that the shortcut fails.",
}
_EDGE_CASE = 'The candidate must exercise "edge_case": mishandling that gives a wrong answer.'
_EVERY_DRAW = "In a template, the ranges and conditions must make every draw exercise it."
_MAY_DECLINE = f'If the passage cannot serve for it, decline with "{EDGE_CASE_MISSED}".'


class WrittenItem(FrozenModel):
    """A single item, with every field that any form has."""

    context: Prose = ""
    question: Prose
    quote: Prose = ""
    reasoning: Prose = ""
    computation: Expression | None = Field(default=None, description="If it gives the answer")
    answer: Answer


class WrittenCandidate(FrozenModel):
    """The generator's reply, with every field that any form has."""

    template: Template | None = None
    item: WrittenItem | None = None
    rubric: Prose = ""
    difficulty: Answer = ""
    declined: Literal["nothing_to_ask", "edge_case_missed"] | None = None
    why: Prose = ""


class GeneratorTask(NamedTuple):
    """What decides the form of the reply to an order."""

    has_passage: bool
    answers: str
    """The name of the scorer, or "judge", "overlap" or "phrase" for any such."""
    unanswerable: bool

    @classmethod
    def of(cls, resolved: ResolvedSpec, order: Order) -> "GeneratorTask":
        return cls(bool(order.passage), kind_of_answers(resolved.scorer), order.unanswerable)

    @property
    def may_compute(self) -> bool:
        return not self.unanswerable and self.answers not in ("judge", "overlap")

    @property
    def may_be_template(self) -> bool:
        return self.may_compute and not self.has_passage


def kind_of_answers(scorer: Scorer | None) -> str:
    """Returns the value of `GeneratorTask.answers`. It is "" if the scorer is yet to be chosen."""
    if scorer is None:
        return ""
    primary = primary_scorer(scorer)
    if primary.needs_judge:
        return "judge"
    if traits_of(primary.spec).needs_same_spelling:
        return "phrase"
    return "overlap" if profile_of(primary).is_overlap else primary.spec.rule.name


@cache
def reply_form(task: GeneratorTask) -> type[FrozenModel]:
    """Returns `WrittenCandidate` without the fields that are of no use for the task."""
    item = only_fields(
        WrittenItem,
        context=not task.has_passage,
        quote=task.has_passage and not task.unanswerable,
        computation=task.may_compute,
    )
    is_optional = task.may_be_template or task.has_passage
    return only_fields(
        WrittenCandidate,
        template=task.may_be_template,
        item=(item | None, None) if is_optional else (item, ...),
        declined=task.has_passage,
        why=task.has_passage,
    )


def only_fields(whole: type[FrozenModel], **changes: bool | tuple[Any, Any]) -> type[FrozenModel]:
    """Copies a form. In `changes`, False drops a field, and a type with its default replaces it."""
    fields: dict[str, Any] = {
        name: change if isinstance(change, tuple) else (field.annotation, field)
        for name, field in whole.model_fields.items()
        if (change := changes.get(name, True))
    }
    return create_model(whole.__name__, __base__=FrozenModel, **fields)


def instructions(task: GeneratorTask, closed_book: bool, tags: Collection[str]) -> Iterator[str]:
    """Yields the instructions for the task, and for the material that has these `tags`."""
    if task.has_passage:
        yield _CLOSED_BOOK if closed_book else _OPEN_BOOK
    usual = _PHRASE if task.has_passage and task.answers in ("", "phrase") else _SHORT
    yield _ANSWERS.get(task.answers, usual)
    if task.may_be_template:
        yield _TEMPLATE
    if task.unanswerable:
        lacking = _LACKS_IN_DOCUMENTS if closed_book else _LACKS_IN_PASSAGE
        yield _UNANSWERABLE.format(lacking=lacking if task.has_passage else _LACKS_IN_CONTEXT)
    if "edge_case" in tags:
        more = _MAY_DECLINE if task.has_passage else _EVERY_DRAW * task.may_be_template
        yield f"{_EDGE_CASE} {more}".strip()
    yield from (text for tag, text in _MATERIAL.items() if tag in tags)
