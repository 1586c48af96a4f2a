"""The designer role: plans a round's categories, their variations and the generator's guidance."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from benchledger.authoring.analyst import RoundFeedback
from benchledger.authoring.context import AuthoringContext, no_reply_reason
from benchledger.authoring.state import LEVELS, Category, Plan, item_text
from benchledger.domain.events import RoundPlanned
from benchledger.domain.items import Item
from benchledger.domain.values import FrozenModel, Text
from benchledger.formats.cells import label
from benchledger.sessions.agents import NoReplyError
from benchledger.storage.store import Batch

_EXAMPLES = 8
_FIRST_LEVEL = LEVELS.index("medium")


def _one_line(name: str) -> str:
    return Category(name=label(" ".join(name.split())), description="").name


class _Category(FrozenModel):
    name: Annotated[Text, Field(max_length=60), AfterValidator(_one_line)]
    description: Text = Field(max_length=2000)
    variations: tuple[Annotated[Text, Field(max_length=1000)], ...] = Field((), max_length=30)


class _Design(FrozenModel):
    categories: tuple[_Category, ...] = Field(min_length=1, max_length=30)
    guidance: Text = Field(default="", max_length=4000)


def design(context: AuthoringContext, number: int, feedback: RoundFeedback) -> None:
    """Asks the designer for the plan of round `number`, and records it.

    The plan is committed in one transaction with the retirement of the candidates that it replaces.
    """
    earlier = context.state.plans.get(number - 1)
    level = earlier.level if earlier else _FIRST_LEVEL + bool(context.resolved.base)
    level = min(max(level + feedback.harder, 0), len(LEVELS) - 1)
    brief, material = _brief(context, level), _material(context, earlier) | feedback.material
    try:
        found = context.ask(
            ["designer"],
            "writing",
            lambda session: session.ask(
                "designer", _Design, material, brief=brief, draw=str(number)
            ),
        )
        named = {each.name.casefold(): Category(**vars(each)) for each in found.categories}
        plan = Plan(categories=tuple(named.values()), level=level, guidance=found.guidance)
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
    chosen = items[:: max(1, len(items) // most)][:most]
    return "\n\n".join(
        f"[{item.category or '-'}] {item_text(item)[:characters]}" for item in chosen
    )


def _brief(context: AuthoringContext, level: int) -> str:
    spec = context.spec
    fewest = min(4, spec.size)
    return (
        f"{spec.brief()}\nThe benchmark has {spec.size} items, in {fewest} to "
        f"{min(12, max(fewest + 1, spec.size // 6))} categories. The strongest model should score "
        f"{spec.difficulty.low:.0%} to {spec.difficulty.high:.0%}.\n"
        f"Difficulty of this round: {LEVELS[level]}"
    )


def _material(context: AuthoringContext, earlier: Plan | None) -> dict[str, str]:
    material = {}
    if context.resolved.base:
        material["saturated"] = examples(context.resolved.anchors)
    if earlier:
        material["categories"] = "\n".join(f"{c.name}: {c.description}" for c in earlier.categories)
    return material


def _fallback_plan(context: AuthoringContext, earlier: Plan | None, level: int, why: str) -> Plan:
    """Returns the plan to use without the designer: the last one, or else a single category."""
    if earlier:
        return earlier.model_copy(update={"level": level, "note": f"{why} The last plan was kept."})
    whole = Category(
        name="general", description="Any part of it.", variations=context.spec.edge_cases
    )
    return Plan(categories=(whole,), level=level, note=f"{why} One category stood in for its plan.")
