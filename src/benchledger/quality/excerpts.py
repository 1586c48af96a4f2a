"""Shortens items for a prompt or a page, keeping what tells each from the others."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, groupby

from benchledger.domain.items import Item
from benchledger.quality.sentences import Fields, Holders, Sentence, split_items

_CUT = "…"
_SHORTEST_PART = 30
"""A sentence that does not fit is shown in part only if this many characters are left."""


def excerpts(items: Iterable[Item], characters: int) -> dict[str, str]:
    """Return one line of at most `characters` for each item, by id, with … where text is left out.

    An item that fits is whole: its context, question and variables. A longer one loses the text
    that it shares with the other `items`, so pass them all even if only some will be shown.
    """
    listed = list(items)
    split = split_items(listed)
    holders = Holders(chain(*fields) for fields in split)
    copies = Counter(each for fields in split for each in set(chain(*fields)))
    return {
        item.id: _excerpt(fields, holders, copies, characters)
        for item, fields in zip(listed, split, strict=True)
    }


def _excerpt(fields: Fields, holders: Holders, copies: Counter[Sentence], characters: int) -> str:
    texts = [
        each.text + " " * (each is field[-1]) for field in fields for each in field
    ]  # Fields are kept apart by a space.
    if len(whole := _one_line("".join(texts))) <= characters:
        return whole
    kept: dict[int, str] = {}
    left = characters - len(_CUT) - 1
    for place in _by_importance(fields, holders, copies, characters):
        # A sentence that stands alone brings a further mark.
        mark = 0 if place - 1 in kept or place + 1 in kept else len(_CUT) + 2
        if len(texts[place]) + mark > left:
            if left >= _SHORTEST_PART or not kept:
                kept[place] = f"{texts[place][: max(0, left - mark - 2)]}{_CUT} "
            break
        kept[place] = texts[place]
        left -= len(texts[place]) + mark
    runs = groupby(range(len(texts)), kept.__contains__)
    line = "".join(
        "".join(map(kept.__getitem__, run)) if is_kept else f" {_CUT} " for is_kept, run in runs
    )
    return _one_line(line).replace(f"{_CUT} {_CUT}", _CUT)[: max(0, characters)]


def _by_importance(
    fields: Fields, holders: Holders, copies: Counter[Sentence], characters: int
) -> list[int]:
    """Return the places of the sentences that are worth showing, the most telling first.

    A short question always comes first. Then come the rarest sentences: among equals those of the
    question, from its ends inwards, since what is asked stands before or after a pasted text.
    """
    sentences = list(chain(*fields))
    start, end = len(fields[0]), len(fields[0]) + len(fields[1])
    is_short = 3 * sum(len(each.text) for each in fields[1]) <= characters
    asked = range(start, end) if is_short else range(0)
    counts = {
        place: (holders.of(each), copies[each])
        for place, each in enumerate(sentences)
        if each.words
    }
    if not counts:
        return list(range(len(sentences)))
    rarest, most = min(counts.values()), max(counts.values())[0]

    def rank(place: int) -> tuple[int, int, bool, int, int]:
        first, last = (0, start - 1) if place < start else (start, len(sentences) - 1)
        inwards = min(place - first, last - place)
        return counts[place][0].bit_length(), counts[place][1], place < start, inwards, -place

    def is_shared(place: int) -> bool:
        held, copied = counts[place]
        return 2 * held > most and (held >= 2 * rarest[0] or copied >= 2 * rarest[1])

    own = (place for place in counts if place not in asked and not is_shared(place))
    return [*asked, *sorted(own, key=rank)]


def _one_line(text: str) -> str:
    return " ".join(text.split())
