"""The benchmark that `--from` revises, and the items that are carried over to link its trend."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from math import ceil
from typing import TypeVar

from benchledger.authoring.spec import Spec
from benchledger.domain.benchmarks import Benchmark
from benchledger.domain.errors import InputError
from benchledger.domain.hashing import text_hash
from benchledger.domain.items import Item
from benchledger.llm.prompts import template_variables
from benchledger.scoring.registry import traits_of
from benchledger.variants.kinds import origins

_Each = TypeVar("_Each")
_FEWEST = 10
"""With fewer shared items, a link's interval is too wide to say anything."""


def anchors_of(base: Benchmark, spec: Spec) -> tuple[Item, ...]:
    """Spread over its categories and groups, and blind to results.

    Items that were chosen for their scores would regress to the mean, and bend the link.
    """
    _check_revisable(base, spec)
    variants = origins(base.items)
    originals = [item for item in base.items if item.id not in variants]
    count = min(len(originals), max(_FEWEST, ceil(spec.keep * spec.size - 1e-9)))
    if count >= spec.size:
        raise InputError(
            f"{count} items of {base.name} are kept to link its trend, which leaves no room for "
            f"new ones. Raise the spec's size above {count}."
        )
    groups: dict[str | None, dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
    for item in sorted(originals, key=lambda item: text_hash(f"{spec.seed} {item.id}")):
        groups[item.category][item.group or item.id].append(item)
    return tuple(in_turn(in_turn(each.values()) for each in groups.values())[:count])


def in_turn(queues: Iterable[list[_Each]]) -> list[_Each]:
    """The first of each, then the second of each, and so on."""
    return [each for row in zip_longest(*queues) for each in row if each is not None]


def _check_revisable(base: Benchmark, spec: Spec) -> None:
    if spec.name not in (None, base.name):
        raise InputError(
            f"A trend follows one name, but the spec is named {spec.name} and --from names "
            f"{base.name}. Remove `name` from the spec."
        )
    if spec.scorer:
        raise InputError(
            f"A revision keeps the scorer of {base.name}, so that its trend links. Remove "
            "`scorer` from the spec."
        )
    scorer_needs = traits_of(base.scorer).needs
    needs = {
        scorer_needs: scorer_needs,
        "tools": any(item.tools for item in base.items),
        "further columns for its prompt": base.prompt and template_variables(base.prompt),
    }
    for what in filter(needs.get, needs):
        raise InputError(
            f"{base.name} has {what}, which the generator cannot write. Only benchmarks of "
            "questions and answers can be revised."
        )
