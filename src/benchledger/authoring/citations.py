"""Ties an item to the passage that it was written from, and checks quotations against passages.

An item's `metadata` has its `document`, `section` and `quote`. An open-book item has the passage as
its context. A closed-book one has it in `metadata`, which no model is shown, and has the quotation
as a reference for the `retrieval` scorer.
"""

import re
from collections.abc import Sequence
from unicodedata import normalize

from benchledger.domain.items import Item
from benchledger.domain.passages import DocumentPassage

RELEVANT = "relevant"
"""The column that the `retrieval` scorer reads by default."""

_MARKUP = re.compile(r"\]\([^)\n]*\)|</?\w[^>\n]*>|[*_`|\[\]\\]|^ *(?:[>+-]|\d+\.) ", re.MULTILINE)
_FEWEST_PLAIN_WORDS = 4
_OPENING_MARKS, _CLOSING_MARKS = "([*`\"'“‘¿¡$€£¥", ")]*`\"'”’.!?。%$€£"


def shown(passage: DocumentPassage) -> str:
    """Returns a passage as models see it, since its headings often say what it is about."""
    return f"{passage.section}\n\n{passage.text}"


def find_quote(quote: str, text: str) -> slice | None:
    """Returns where `text` has the quotation, whatever its case, spaces and punctuation."""
    wanted = "".join(map(_letters, quote))
    places = [place for place, character in enumerate(text) for _ in _letters(character)]
    for match in re.finditer(f"(?={wanted})", "".join(map(_letters, text))) if wanted else ():
        start, end = places[match.start()], places[match.start() + len(wanted) - 1] + 1
        # "5 days" is no quotation of "15 days".
        if not any(re.fullmatch("[A-Za-z0-9]{2}", text[at - 1 : at + 1]) for at in (start, end)):
            while start and text[start - 1] in _OPENING_MARKS:
                start -= 1
            while end < len(text) and text[end] in _CLOSING_MARKS:
                end += 1
            return slice(start, end)
    return None


def _letters(character: str) -> str:
    return "".join(filter(str.isalnum, normalize("NFKD", character).casefold()))


def cite(item: Item, passage: DocumentPassage, quote: str) -> Item:
    """Returns the open-book item of a question. `quote` is empty if it is unanswerable."""
    source = {"document": passage.document, "section": passage.section, "quote": quote}
    metadata = item.metadata | {key: value for key, value in source.items() if value}
    return item.model_copy(update={"context": shown(passage), "metadata": metadata})


def without_passage(item: Item, passages: Sequence[DocumentPassage]) -> Item:
    """Turns an open-book item into a closed-book one.

    Its reference is a text, since each service has ids of its own for its documents and chunks.
    """
    quote = quote_of(item)
    relevant = [{"text": _as_any_chunk_has_it(quote, passages)}] if quote else []
    changes = {
        "context": None,
        "references": {RELEVANT: relevant},
        "metadata": item.metadata | {"passage": item.context},
    }
    return item.model_copy(update=changes)


def _as_any_chunk_has_it(quote: str, passages: Sequence[DocumentPassage]) -> str:
    """Returns the longest part without markup, which a service may strip, if it is as telling."""
    plain = max(_MARKUP.split(quote), key=len).strip(" \n.,;:")
    is_telling = len(plain.split()) >= _FEWEST_PLAIN_WORDS and all(
        each.text.count(plain) == each.text.count(quote) for each in passages
    )
    return " ".join((plain if is_telling else quote).split())


def with_passage(item: Item) -> Item:
    """Returns a closed-book item with its passage as its context, and any other item as it is.

    A model without the documents fails a closed-book item however easy it is, so this is the form
    in which to pilot it.
    """
    if not is_closed_book(item):
        return item
    return item.model_copy(update={"context": item.metadata["passage"]})


def is_closed_book(item: Item) -> bool:
    return item.references.keys() == {RELEVANT} and isinstance(item.metadata.get("passage"), str)


def section_of(item: Item) -> str | None:
    """Returns the section that an item cites, if it cites one."""
    section = item.metadata.get("section")
    return section if isinstance(section, str) else None


def quote_of(item: Item) -> str:
    """Returns the quotation that an item cites, or "" if it cites none."""
    return str(item.metadata.get("quote", "")) if "section" in item.metadata else ""
