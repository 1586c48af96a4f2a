"""Tells the generator what has been written before, and why earlier candidates failed.

It reads only the batches before an order's own. Those are decided, so an order's request is the
same after a resumption, and its stored reply is used.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from benchledger.authoring.context import AuthoringContext
from benchledger.authoring.generator_requests import NOTHING_TO_ASK
from benchledger.authoring.state import AuthoringState, Entry, Order, Review
from benchledger.domain.errors import excerpt
from benchledger.domain.items import Item
from benchledger.quality.excerpts import excerpts

_RECENT = 40
"""How many candidates are read. A fault that none of them has is no longer worth a warning."""
_FAULTS_SHOWN = 3
_WRITTEN_LENGTH, _FAILED_LENGTH, _REASON_LENGTH = 300, 160, 200
_NOT_THE_WRITERS = ("no_verdict", NOTHING_TO_ASK)
_PLAINER_REASONS = {
    "duplicate": "It repeated an earlier one. Other numbers, names or wording make nothing new.",
    "public_overlap": "Much of its text is in a public dataset.",
}
"""The recorded reasons name items that the generator cannot look up."""


def history_for(context: AuthoringContext, order: Order) -> dict[str, str]:
    """Returns the material on earlier candidates for the generator's prompt, by tag."""
    recent = _entries_before(context.state, order)[-_RECENT:]
    unlike = [entry for each in order.unlike if (entry := context.state.entries[each]).items]
    items = {entry.id: _first_item(entry) for entry in (*recent, *unlike) if entry.items}
    texts = excerpts(items.values(), _WRITTEN_LENGTH)
    numbers = {entry.id: number for number, entry in enumerate(unlike, 1)}
    written = (f"{number}. {texts[items[each].id]}" for each, number in numbers.items())
    failed = _describe_faults(recent, numbers, items)
    return {"written": "\n".join(written), "failed": "\n".join(failed)}


def _entries_before(state: AuthoringState, order: Order) -> list[Entry]:
    earlier: set[str] = set()
    for _, orders in state.batches:
        if order.id in (batch := {each.id for each in orders}):
            break
        earlier |= batch
    return [e for e in state.in_order() if e.candidate and e.candidate.order.id in earlier]


def _first_item(entry: Entry) -> Item:
    """Returns a candidate's first item, without a passage, which the generator did not write."""
    has_passage = entry.candidate and entry.candidate.order.passage
    return entry.items[0].model_copy(update={"context": None}) if has_passage else entry.items[0]


def _describe_faults(
    entries: Sequence[Entry], numbers: Mapping[str, int], items: Mapping[str, Item]
) -> Iterator[str]:
    """Yields a line for each of the commonest faults, with one candidate that had it.

    Faults of the candidates in "written", whose `numbers` are given, come first.
    """
    by_code: dict[str, list[tuple[Entry, Review]]] = defaultdict(list)
    for entry in entries:
        last = entry.verdicts[-1] if entry.verdicts else None
        if last and last.code and last.verdict != "passed" and last.code not in _NOT_THE_WRITERS:
            by_code[last.code].append((entry, last))
    cases = {
        code: max(reversed(found), key=lambda each: each[0].id in numbers)
        for code, found in by_code.items()
    }
    ranked = sorted(cases, key=lambda code: (cases[code][0].id not in numbers, -len(by_code[code])))
    texts = excerpts(items.values(), _FAILED_LENGTH) if ranked else {}
    for code in ranked[:_FAULTS_SHOWN]:
        entry, review = cases[code]
        reason = excerpt(_PLAINER_REASONS.get(code) or review.reason, _REASON_LENGTH)
        example = ""
        if entry.id in numbers:
            example = f", such as written {numbers[entry.id]}"
        elif entry.id in items:
            example = f', such as "{texts[items[entry.id].id]}"'
        yield f"- {len(by_code[code])} {code}{example}: {reason}"
