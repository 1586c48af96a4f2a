"""The designer role: plans a round's categories, their variations and the generator's guidance.

Code completes the plan where it lacks an edge case or a category, and the plan's note says so.
"""

from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from benchledger.authoring.analyst import RoundFeedback
from benchledger.authoring.context import AuthoringContext, no_reply_reason
from benchledger.authoring.generator_requests import kind_of_answers, only_fields
from benchledger.authoring.outline import at_even_steps, outline
from benchledger.authoring.shortcuts import chosen_shortcuts, explain_shortcuts
from benchledger.authoring.spec import Shortcut, Spec
from benchledger.authoring.state import LEVELS, Category, Plan
from benchledger.domain.errors import format_list
from benchledger.domain.events import RoundPlanned
from benchledger.domain.items import Item
from benchledger.domain.values import FrozenModel, Text
from benchledger.formats.cells import label
from benchledger.quality.checks.items import tokens
from benchledger.quality.excerpts import excerpts
from benchledger.sessions.agents import NoReplyError
from benchledger.storage.store import Batch

_EXAMPLES = 8
_FIRST_LEVEL = LEVELS.index("medium")
_LONGEST_NAME = 60
_STAND_IN = Category(name="general", description="Any part of it.")
_FILLERS = {"and", "the", "for", "with", "that", "are", "from"}

_SHORT_ANSWERS = "Every question must have one short answer that a program can check."
_ANSWERS = {
    "judge": "A judge grades each answer against a rubric, so answers may take some sentences.",
    "overlap": "Each answer is a text, scored by its overlap with a reference.",
    "numeric": "Every answer is one number.",
    "yes_no": "Every answer is yes or no.",
    "choice": "Every question offers lettered options.",
    "label": "Every answer is the name of a class. List the classes in the guidance.",
}
_DOCUMENTS = (
    'Each item is written from one passage of the documents, whose beginnings are in "outline". A '
    "category may get any passage. So make categories and variations kinds of question that most "
    "passages allow, unless the capability names topics, and put no facts of the documents in them."
)
_OPEN_BOOK = "The items are open-book: each shows its passage."
_CLOSED_BOOK = "The items are closed-book: a service gets the question alone, and must search."
_REVISION = 'Models now find the items in "saturated" too easy. The new ones must ask more.'
_LATER_ROUND = (
    'Keep every category of "categories" under its name, even one that failed: change its '
    "variations or the guidance instead. The other material is on the last draft. Say concretely "
    "what would bring the questions to this round's difficulty, and how to avoid the faults "
    "for which candidates were rejected."
)


def _one_line(name: str) -> str:
    return Category(name=label(" ".join(name.split())), description="").name


class _Category(FrozenModel):
    name: Annotated[Text, Field(max_length=_LONGEST_NAME), AfterValidator(_one_line)]
    description: Text = Field(max_length=2000)
    variations: tuple[Annotated[Text, Field(max_length=1000)], ...] = Field((), max_length=30)
    edge_cases: tuple[int, ...] = Field((), description="Their numbers")


class _Design(FrozenModel):
    named: tuple[Text, ...] = Field((), max_length=30)
    categories: tuple[_Category, ...] = Field(min_length=1, max_length=30)
    guidance: Text = Field(default="", max_length=4000)
    shortcuts: tuple[Shortcut, ...] | None = None


_DesignWithoutShortcuts = only_fields(_Design, shortcuts=False)


def design(context: AuthoringContext, number: int, feedback: RoundFeedback) -> None:
    """Asks the designer for the plan of round `number`, and records it.

    The plan is committed in one transaction with the retirement of the candidates that it replaces.
    """
    earlier = context.state.plans.get(number - 1)
    level = earlier.level if earlier else _FIRST_LEVEL + bool(context.resolved.base)
    level = min(max(level + feedback.harder, 0), len(LEVELS) - 1)
    brief = "\n".join(_brief(context, earlier, level))
    material = _material(context, earlier) | feedback.material
    is_chosen = chosen_shortcuts(context).chosen_by != "default"
    form = _DesignWithoutShortcuts if is_chosen else _Design
    try:
        reply = context.ask(
            ["designer"],
            "writing",
            lambda session: session.ask("designer", form, material, brief=brief, draw=str(number)),
        )
        found = _Design.model_validate(reply.model_dump())
        categories, repairs = _complete_categories(context.spec, found, earlier)
        plan = Plan(
            categories=categories,
            level=level,
            guidance=found.guidance,
            shortcuts=found.shortcuts and tuple(dict.fromkeys(found.shortcuts)),
            note=f"Round {number}: {' '.join(repairs)}" if repairs else None,
        )
    except NoReplyError as error:
        plan = _fallback_plan(context, earlier, level, f"Round {number}: {no_reply_reason(error)}")
    batch = Batch()
    batch.add(
        RoundPlanned(work=context.work, round=number, plan=batch.text(plan.model_dump_json()))
    )
    for candidate, verdict in feedback.retire.items():
        context.record_review(candidate, verdict, batch)
    context.commit(batch)


def examples(items: Sequence[Item], most: int = _EXAMPLES, characters: int = 600) -> str:
    """Formats up to `most` items for a prompt, taken at even steps through `items`."""
    texts = excerpts(items, characters)
    chosen = at_even_steps(items, most)
    return "\n".join(f"[{item.category or '-'}] {texts[item.id]}" for item in chosen)


def _brief(context: AuthoringContext, earlier: Plan | None, level: int) -> Iterator[str]:
    spec, resolved = context.spec, context.resolved
    yield spec.brief(edge_cases=False)
    if spec.edge_cases:
        yield "Edge cases, each of which you must put in the one category that suits it best:"
        yield from (f"{number}. {case}" for number, case in enumerate(spec.edge_cases, 1))
    fewest = min(4, spec.size)
    most = min(12, spec.size, max(fewest + 1, spec.size // 6))
    count = f"{fewest} to {most} categories" if most > fewest else f"at most {most} categories"
    yield f"\nPlan {spec.size} items in {count}, or in more if the capability lists more."
    yield _ANSWERS.get(kind_of_answers(resolved.scorer), _SHORT_ANSWERS)
    if resolved.passages:
        yield f"{_DOCUMENTS} {_CLOSED_BOOK if spec.closed_book else _OPEN_BOOK}"
    if resolved.base:
        yield _REVISION
    if earlier:
        yield _LATER_ROUND
    if target := spec.target:
        yield f"The strongest model should score {target.low:.0%} to {target.high:.0%}."
    yield f"Difficulty of this round: {LEVELS[level]}\n"
    yield from explain_shortcuts(chosen_shortcuts(context))


def _material(context: AuthoringContext, earlier: Plan | None) -> dict[str, str]:
    resolved = context.resolved
    material = {
        "outline": outline(resolved.passages),
        "saturated": examples(resolved.anchors),
        "categories": "\n".join(f"{c.name}: {c.description}" for c in _planned(earlier)),
        "guidance": earlier.guidance if earlier else "",
    }
    return {tag: text for tag, text in material.items() if text}


def _planned(plan: Plan | None) -> list[Category]:
    """Lists the categories of a plan that a designer chose."""
    categories = plan.categories if plan else ()
    return [each for each in categories if each.description != _STAND_IN.description]


def _complete_categories(
    spec: Spec, found: _Design, earlier: Plan | None
) -> tuple[tuple[Category, ...], list[str]]:
    """Returns the design's categories with all that they lack, and a sentence on each repair."""
    before = {each.name.casefold(): each for each in _planned(earlier)}
    categories: dict[str, Category] = {}
    homes: dict[str, str] = {}
    for each in found.categories:
        key = each.name.casefold()
        name = before.get(key, each).name
        categories[key] = Category(
            name=name, description=each.description, variations=each.variations
        )
        for place in (n - 1 for n in each.edge_cases if 0 < n <= len(spec.edge_cases)):
            homes.setdefault(spec.edge_cases[place], key)
    repairs = []
    if dropped := {key: each for key, each in before.items() if key not in categories}:
        categories |= dropped
        names = format_list(each.name for each in dropped.values())
        repairs.append(
            f"The designer left out categories of the last round, which were kept: {names}."
        )
    if unplanned := _unplanned_names(spec, found.named, [c.name for c in categories.values()]):
        for name in unplanned:
            categories[name.casefold()] = Category(name=name, description="As the capability says.")
        names = format_list(unplanned)
        repairs.append(f"The designer left out categories that the spec names, now added: {names}.")
    homes = {case: key for key, each in before.items() for case in each.edge_cases} | homes
    cases = list(dict.fromkeys(spec.edge_cases))
    for case in (case for case in cases if case not in homes):
        homes[case] = _nearest_category(case, categories, list(homes.values()))
        home = categories[homes[case]].name
        repairs.append(
            f'The designer gave the edge case "{case}" no category, so it went to {home}.'
        )
    complete = (
        each.model_copy(update={"edge_cases": tuple(case for case in cases if homes[case] == key)})
        for key, each in categories.items()
    )
    return tuple(complete), repairs


def _unplanned_names(spec: Spec, named: Sequence[str], planned: Sequence[str]) -> list[str]:
    """Lists the names that the designer found in the spec's prose, but made no category of."""
    prose = " ".join(spec.brief(edge_cases=False).casefold().split())
    names = (" ".join(each.split())[:_LONGEST_NAME].strip() for each in named)
    found = {
        name.casefold(): name for name in names if name.isprintable() and name.casefold() in prose
    }
    return [
        name
        for name in filter(None, found.values())
        if not any(_is_same_name(name, each) for each in planned)
    ]


def _is_same_name(first: str, second: str) -> bool:
    one, other = (_stems(name) or {name.casefold()} for name in (first, second))
    return 2 * len(one & other) > min(len(one), len(other))


def _nearest_category(case: str, categories: dict[str, Category], taken: Sequence[str]) -> str:
    """Returns the key of the category that has most of the case's words, and then fewest cases."""

    def fit(key: str) -> tuple[int, int]:
        each = categories[key]
        text = " ".join([each.name, each.description, *each.variations])
        return len(_stems(case) & _stems(text)), -taken.count(key)

    return max(categories, key=fit)


def _stems(text: str) -> set[str]:
    """Returns the beginnings of the words, which a plural or a tense does not change."""
    return {
        word.rstrip("es")[:5]
        for word in set(tokens(text.replace("_", " "))) - _FILLERS
        if len(word) > 2
    }


def _fallback_plan(context: AuthoringContext, earlier: Plan | None, level: int, why: str) -> Plan:
    """Returns the plan to use without the designer: the last one, or else a single category."""
    if earlier:
        return earlier.model_copy(update={"level": level, "note": f"{why} The last plan was kept."})
    whole = _STAND_IN.model_copy(update={"edge_cases": context.spec.edge_cases})
    return Plan(categories=(whole,), level=level, note=f"{why} One category stood in for its plan.")
