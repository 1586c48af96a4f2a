"""Derives proposals for a benchmark from the facts about its runs, by rule."""

from collections.abc import Iterator, Sequence

from benchledger.analysis.report import (
    Action,
    Fact,
    Proposal,
    format_names,
)
from benchledger.domain.values import Interval

_FEW_ITEMS = 10
_MANY_SATURATED = 0.2


def propose(facts: Sequence[Fact], target: Interval) -> Iterator[Proposal]:
    """Yields the proposals that follow from one benchmark's facts, each citing its facts.

    `target` is the range in which the best model should score. Where it has no ceiling, as for a
    benchmark that guards a product, items that all get right are there to catch a regression.
    """

    def of(*kinds: str, direction: str | None = None) -> list[Fact]:
        return [f for f in facts if f.kind in kinds and direction in (None, f.direction)]

    best = of("score")[:1]
    span = f"the target of {target[0]:.0%} to {target[1]:.0%}"
    score = best[0].figures[0].value if best else None
    too_easy = score is not None and score > target[1]
    too_hard = score is not None and score < target[0]
    small = [f for f in of("category", "uneven") if f.figures[3].value < _FEW_ITEMS]
    has_ceiling = target[1] < 1
    saturated = [f for f in of("saturated") if f.figures[1].value >= _MANY_SATURATED] * has_ceiling
    easy = of("uneven", direction="higher")[::-1] * has_ceiling
    alone = len(of("score")) == 1
    rules: list[tuple[Action, list[Fact], str]] = [
        ("fix", of("unscored"), "Get the missing scores first: resume or import those runs."),
        ("harder", best * too_easy, f"Add harder items: the best model is above {span}."),
        ("easier", best * too_hard, f"Add easier items: the best model is below {span}."),
        ("measure", best * alone, "Add another model's runs, to tell hard items from flawed ones."),
        ("review", of("impossible") * (not alone), "Check the references of unsolved items."),
        ("replace", saturated, "Replace items that all get right, but keep some to link trends."),
        ("harder", easy, "Write harder items for {}."),
        ("review", of("uneven", direction="lower"), "Check that {} is hard, and not unclear."),
        ("review", of("bias"), "See whether {} rewards a format or style, and not the skill."),
        ("probe", of("wording"), "Ask the items with hard wording in other words, and compare."),
        ("probe", of("failed_together"), "Read the items failed together; add more of the kind."),
        ("add", small, f"Add items to {{}}: fewer than {_FEW_ITEMS} say little."),
    ]
    for action, cited, text in rules:
        if cited:
            categories = tuple(dict.fromkeys(name for fact in cited for name in fact.categories))
            yield Proposal(
                action=action,
                benchmark=cited[0].benchmark,
                text=text.replace(
                    "{}", ("each of " * (len(categories) > 1)) + format_names(categories)
                ),
                facts=tuple(fact.id for fact in cited),
                categories=categories if "{}" in text else (),
                items=tuple(dict.fromkeys(item for fact in cited for item in fact.items)),
            )
