"""Says which shortcuts the adversary tries, and explains each to the designer who chooses them.

A shortcut gets the answer without the skill under test, so what counts as one depends on the skill.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from benchledger.authoring.context import AuthoringContext
from benchledger.authoring.generator_requests import kind_of_answers
from benchledger.authoring.resolved_spec import ResolvedSpec
from benchledger.authoring.spec import Shortcut

_CHANCE = "if answers are yes or no, or one of a few labels"
_EXPLANATIONS: dict[Shortcut, str] = {
    "no_context": (
        "a model guesses the answer from the question, without its context or passage. It finds "
        "what general knowledge answers, so it is the one to choose with documents, closed-book "
        f"too. Unfit if knowledge is the skill, and {_CHANCE}, which chance gets right."
    ),
    "no_reasoning": (
        "a model that sees everything gets the answer with its first guess. Fit only if the skill "
        "is calculation or reasoning in several steps. Unfit for reading, lookup, applying a rule, "
        f"closed-book items and judged answers, where good items fall to it too, and {_CHANCE}."
    ),
    "copied": (
        "the answer is a number that stands in the item's text, or words of its question. Unfit if "
        "finding or extracting it there is the skill, if the question lists the possible answers, "
        "and for judged answers."
    ),
    "commonest_answer": (
        "a tenth of the items have that answer already. Fit if answers range widely. Unfit "
        f"{_CHANCE}, and if a few figures of the documents answer many questions."
    ),
}
_UNFIT_BY_DEFAULT: dict[str, tuple[Shortcut, ...]] = {
    "yes_no": get_args(Shortcut),
    "choice": get_args(Shortcut),
    "label": get_args(Shortcut),
    "judge": ("no_reasoning", "copied"),
    "overlap": ("no_reasoning", "copied"),
}
"""By the kind of answers."""


class ShortcutChoice(NamedTuple):
    shortcuts: tuple[Shortcut, ...]
    chosen_by: Literal["spec", "designer", "default"]


def chosen_shortcuts(context: AuthoringContext) -> ShortcutChoice:
    """Returns the spec's shortcuts, or else the designer's, or else those that rules allow.

    The designer chooses once, so that the candidates of all rounds meet one standard.
    """
    if "shortcuts" in context.spec.model_fields_set:
        return ShortcutChoice(context.spec.shortcuts, "spec")
    for _, plan in sorted(context.state.plans.items()):
        if plan and plan.shortcuts is not None:
            return ShortcutChoice(plan.shortcuts, "designer")
    return ShortcutChoice(_default_shortcuts(context.resolved), "default")


def _default_shortcuts(resolved: ResolvedSpec) -> tuple[Shortcut, ...]:
    usual: tuple[Shortcut, ...] = ("no_context",) if resolved.passages else get_args(Shortcut)
    unfit = _UNFIT_BY_DEFAULT.get(kind_of_answers(resolved.scorer), ())
    return tuple(each for each in usual if each not in unfit)


def explain_shortcuts(choice: ShortcutChoice) -> Iterator[str]:
    """Yields the lines that ask the designer for its choice, or that tell it of one."""
    if choice.chosen_by == "default":
        yield (
            "A candidate is rejected if one of these shortcuts answers it. Choose only those that "
            "would bypass this capability, perhaps none: an unfit one rejects good items."
        )
        yield from (f"- {name}: {text}" for name, text in _EXPLANATIONS.items())
    elif choice.shortcuts:
        yield "A candidate is rejected if:"
        yield from (f"- {_EXPLANATIONS[name].partition('. ')[0]}." for name in choice.shortcuts)
