"""Checks the items themselves, without a run: coverage, duplicates, leakage and multiple choice."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, filterfalse

from benchledger.domain.audits import Measurement
from benchledger.domain.errors import format_list
from benchledger.domain.items import Item
from benchledger.quality.context import ITEMS_NAMED, AuditContext, with_item_column
from benchledger.quality.differences import ComparedItems, Difference, word_pairs, words_of
from benchledger.quality.sentences import TOKEN
from benchledger.scoring.base import targets
from benchledger.scoring.choice import is_option_letter
from benchledger.scoring.numeric import final_part

_OPTION = re.compile(r"(?:^|\s)\(?([A-Da-d])[.):]\s")
_CUES = {"answer", "solution", "result", "hint"}
_MOST_PAIRS_CHANGED = 4
_FEWEST_PAIRS_SHARED, _FEWEST_PAIRS_SHARED_AT_AN_END = 9, 6


def coverage(context: AuditContext) -> Measurement:
    sizes = Counter(entry.category for entry in context.entries if entry.category is not None)
    spread = f"in {len(sizes)} categories" if sizes else "and no categories"
    return Measurement(
        name="coverage",
        value=len(context.entries),
        finding=f"There are {len(context.entries)} items {spread}.",
        parts={"categories": len(sizes)},
        evidence=tuple({"category": name, "items": n} for name, n in sorted(sizes.items())),
    )


def duplicates(items: Sequence[Item]) -> Measurement:
    """Measure the share of items that duplicate another. Items of one group are exempt."""
    copies = {
        second.id: first.id
        for first, second in duplicate_pairs(items)
        if first.group is None or first.group != second.group
    }
    named = format_list((f"{copy} of {original}" for copy, original in copies.items()), ITEMS_NAMED)
    count = "1 item is a copy" if len(copies) == 1 else f"{len(copies):,} items are copies"
    measured = Measurement(
        name="duplicates",
        value=len(copies) / len(items),
        finding=f"{count}: {named}." if copies else "No item is a copy.",
        items=tuple(copies),
    )
    originals = {item.id: copies.get(item.id) for item in items}
    return with_item_column(measured, "duplicate_of", originals, "expect_column_values_to_be_null")


def duplicate_pairs(items: Sequence[Item]) -> Iterator[tuple[Item, Item]]:
    """Yield pairs of items that have the same words, or differ only by a few added words.

    Near duplicates must also have the same numbers, targets, variables and tools, so one template
    filled with other values makes no pair. Context that they share counts for nothing.
    """
    first_with: dict[tuple[str, ...], Item] = {}
    families: dict[object, list[int]] = defaultdict(list)
    for place, item in enumerate(items):
        words = _item_words(item)
        given = str((item.tools, item.model_variables))
        first = first_with.setdefault((*words, given), item)
        if first is not item:
            yield first, item
        else:
            values = tuple(filterfalse(str.isalpha, words))
            families[values, item.target, given].append(place)
    if alike := [family for family in families.values() if len(family) > 1]:
        compared = ComparedItems(items)
        for earlier, later in chain.from_iterable(map(compared.likely_pairs, alike)):
            if _only_adds_words(compared.difference(earlier, later)):
                yield items[earlier], items[later]


def _only_adds_words(difference: Difference) -> bool:
    one, other = (
        {pair for each in side for pair in word_pairs(each.words)}
        for side in (difference.one, difference.other)
    )
    lost, gained = sorted((one - other, other - one), key=len)
    shared = len(one & other) + len(words_of(difference.same))
    # A swapped word breaks two pairs on both sides; an added one, such as "please", breaks one.
    is_added = len(lost) <= 1 and len(lost) + len(gained) <= _MOST_PAIRS_CHANGED
    is_inside = any(map(all, lost))
    fewest = _FEWEST_PAIRS_SHARED if is_inside else _FEWEST_PAIRS_SHARED_AT_AN_END
    return is_added and (difference.is_addition or shared >= fewest)


def leakage(items: Sequence[Item]) -> Measurement:
    """Measure the share of questions that contain their own answer."""
    leaking = tuple(item.id for item in items if leaks_answer(item))
    finding = f"{len(leaking)} questions hold their answer: {format_list(leaking, ITEMS_NAMED)}."
    measured = Measurement(
        name="leakage",
        value=len(leaking) / len(items),
        finding=finding if leaking else "No question holds its answer.",
        items=leaking,
    )
    return _with_flag_column(measured, "holds_answer", items)


def leaks_answer(item: Item) -> bool:
    """Whether the item's question contains its answer.

    The context may contain the answer, and so may a question that offers it as one of several
    options.
    """
    if item.is_unanswerable:
        return False  # Its question may say how to decline, as the others' do.
    question = tokens(" ".join([item.question, *item.all_variables.values()]))
    for answer in filter(None, (tokens(final_part(target)) for target in targets(item))):
        for start in range(len(question)):
            end = start + len(answer)
            if question[start:end] != answer:
                continue
            if "or" in question[max(0, start - 3) : end + 3]:
                continue
            # Short words and small numbers turn up by chance, unless they are announced.
            distinctive = len("".join(answer)) > 3 and not is_multiple_choice(item)
            before = [
                word for word in question[max(0, start - 2) : start] if word not in ("is", "=")
            ]
            if distinctive or (before and before[-1] in _CUES):
                return True
    return False


def multiple_choice(items: Sequence[Item]) -> Measurement:
    """Measure the share of items that offer lettered options."""
    closed = tuple(item.id for item in items if is_multiple_choice(item))
    measured = Measurement(
        name="multiple_choice",
        value=len(closed) / len(items),
        finding=f"{len(closed)} of {len(items)} items offer a choice of answers.",
        items=closed,
    )
    return _with_flag_column(measured, "offers_choice", items)


def _with_flag_column(measured: Measurement, column: str, items: Sequence[Item]) -> Measurement:
    flagged = set(measured.items)
    flags = {item.id: item.id in flagged for item in items}
    return with_item_column(
        measured, column, flags, "expect_column_values_to_be_in_set", value_set=[False]
    )


def is_multiple_choice(item: Item) -> bool:
    letters = {letter.upper() for letter in _OPTION.findall(item.question)}
    return letters >= {"A", "B", "C"} or any(is_option_letter(t, item) for t in targets(item))


def _item_words(item: Item) -> list[str]:
    return tokens(" ".join([item.context or "", item.question, *item.all_variables.values()]))


def tokens(text: str) -> list[str]:
    """Split a text into words, numbers and operators, ignoring case, spacing and punctuation."""
    return TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
