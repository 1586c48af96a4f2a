"""Admits the analyst's opinions: confirms what they refer to, and takes their figures out.

Nothing here reads an opinion's meaning. Every numeral is withheld, unless it is part of a name or
of a quotation from a failed item. An amount in words stays, and is shown as the opinion that it is.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import groupby

from pydantic import Field

from benchledger.analysis.claims import known_name
from benchledger.analysis.failed_items import SampledFailure
from benchledger.analysis.report import WITHHELD, Claim, Fact, OpinionKind, Removal
from benchledger.analysis.tables import AnalysisTable
from benchledger.domain.values import FrozenModel, Text

_QUOTATION_OR_WORD = re.compile(
    r"(?P<whole>`(?P<quoted>[^`]+)`|\w(?:[\w./@:,-]*\w)?)(?P<percent> ?(?:%|percent))?"
)
_ONE_NUMBER = re.compile(rf"{re.escape(WITHHELD)}(?:[.,]{re.escape(WITHHELD)})+")


class Suggestion(FrozenModel):
    # A proposal as the analyst sends it. The facts come first, so that the text can follow them.
    facts: tuple[Text | int, ...] = Field(default=(), max_length=30)
    text: Text = Field(min_length=1, max_length=1000)


class Explanation(FrozenModel):
    # An opinion on failures as the analyst sends it.
    kind: OpinionKind
    items: tuple[Text, ...] = Field(default=(), max_length=30)
    facts: tuple[Text | int, ...] = Field(default=(), max_length=30)
    text: Text = Field(min_length=1, max_length=1000)


class OpinionFilter:
    """Turns what the analyst sent into opinions that can be shown, or into their removals."""

    def __init__(
        self,
        tables: Sequence[AnalysisTable],
        facts: Sequence[Fact],
        shown: Sequence[SampledFailure],
    ) -> None:
        self._facts, self._shown = {fact.id for fact in facts}, shown
        self._names = {*self._facts, *(item.id for item in shown)}
        for table in tables:
            self._names.update([table.benchmark], table.models, table.categories, table.causes)
            # Where the items are numbered, any figure would be some item's name.
            self._names.update(entry.id for entry in table.entries if _has_letter(entry.id))

    def admit(self, sent: Explanation | Suggestion) -> Claim | Removal:
        """Returns the opinion without its figures, unless it refers to what it was not shown."""
        kind, named = (sent.kind, sent.items) if isinstance(sent, Explanation) else (None, ())
        # Only items that some model failed are ever shown.
        items = [known_name(each, [item.id for item in self._shown]) for each in named]
        facts = [f"F{str(each).strip().upper().removeprefix('F')}" for each in sent.facts]
        problems = {
            "cites a fact that does not exist": not self._facts.issuperset(facts),
            "names an item that was not among the failed items shown": None in items,
            "on what items share names no item": kind == "shared" and not items,
            "on a cause names no fact and no item": kind == "cause" and not (items or facts),
        }
        if problem := next((problem for problem, holds in problems.items() if holds), None):
            return Removal(text=sent.text, reason=f"An opinion {problem}.", status="refused")
        quotable = [t for i in self._shown if i.id in items or not items for _, t in i.texts]
        line = "".join(filter(str.isprintable, " ".join(sent.text.split())))
        return Claim(
            text=_without_figures(line, self._names, quotable, quotable if items else ()),
            facts=tuple(dict.fromkeys(facts)),
            kind=kind,
            items=tuple(dict.fromkeys(filter(None, items))),
        )


def _without_figures(
    text: str, names: Collection[str], quotable: Sequence[str], named: Sequence[str] = ()
) -> str:
    """Withholds each numeral that is not in one of `names`, or quoted from one of `quotable`.

    A quotation is in backticks. So is a name without a letter, which could pass for a figure.
    Models forget the backticks, so a word from the `named` items' texts is given them here.
    """

    def kept(match: re.Match[str]) -> str:
        whole, quoted, percent = match["whole"], match["quoted"], match["percent"] or ""
        if not quoted:
            masked = _withhold_numerals(whole)
            if masked == whole or (whole in names and _has_letter(whole)):
                return match[0]
            return f"`{match[0]}`" if _is_quoted(match[0], named) else masked + percent
        is_name = quoted in names and (_has_letter(quoted) or not percent)
        if is_name or _is_quoted(quoted + percent, quotable):
            return match[0]
        return f"`{_without_figures(quoted, names, ())}`{percent}"

    return _QUOTATION_OR_WORD.sub(kept, text)


def _is_quoted(words: str, texts: Sequence[str]) -> bool:
    """Whether `words` stand in one of `texts`, and not as a part of a longer number."""
    as_a_whole = re.compile(rf"(?<!\d)(?<!\d[.,]){re.escape(words)}(?![.,]?\d)", re.IGNORECASE)
    return any(map(as_a_whole.search, texts))


def _withhold_numerals(word: str) -> str:
    runs = groupby(word, lambda character: unicodedata.category(character).startswith("N"))
    text = "".join(WITHHELD if is_numeral else "".join(run) for is_numeral, run in runs)
    return _ONE_NUMBER.sub(WITHHELD, text)


def _has_letter(name: str) -> bool:
    return any(map(str.isalpha, name))
