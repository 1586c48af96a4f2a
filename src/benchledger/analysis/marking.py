"""Replaces the names in a claim by marks, so that the 4 in gpt-4 is not read as a figure."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from benchledger.analysis.facts import Claim, Fact

MARK = re.compile("\ue000(.)")
_FIRST_MARK = 0xF0000


class Name(NamedTuple):
    kind: str
    name: str


@dataclass(frozen=True)
class Marked:
    text: str
    """In lower case, without the ids of its facts."""
    legend: list[Name]

    def names(self, part: str) -> list[Name]:
        return [self.legend[ord(mark) - _FIRST_MARK] for mark in MARK.findall(part)]

    def named(self, part: str, kind: str) -> set[str]:
        return {each.name for each in self.names(part) if each.kind == kind}


def subjects(fact: Fact) -> Iterator[Name]:
    yield Name("benchmark", fact.benchmark)
    yield from (Name("model", name) for name in fact.models)
    yield from (Name("category", name) for name in fact.categories)


def terms(fact: Fact) -> Iterator[Name]:
    """The items, failure modes and phrases that its text names."""
    taken = {each.name for each in subjects(fact)}
    return (Name("term", n) for n in re.findall("`([^`]+)`", fact.text) if n not in taken)


def marked(claim: Claim, own: set[Name], everyone: set[Name]) -> Marked:
    """Where two names are spelt alike, one of the claim's `own` facts wins."""
    text = _plain(claim.text)
    legend = sorted(own | everyone, key=lambda each: (-len(each.name), each not in own, each))
    for place, (_, name) in enumerate(legend):
        spelt = re.escape(_plain(name)).replace("_", "[_ ]")
        bare = rf"(?<![\w/.-]){spelt}(?![\w/@]|[.-]\w)"
        if not any(map(str.isalpha, name)) or len(name) == 1:  # It could be a figure, or "a".
            bare = rf"(?:(?<=item )|(?<=model )|(?<=category )){bare}"
        text = re.sub(f"[`\"'“‘]{spelt}[`\"'”’]|{bare}", f"\ue000{chr(_FIRST_MARK + place)}", text)
    return Marked(re.sub(rf"\b(?:{'|'.join(claim.facts).lower()})\b", "", text), legend)


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    visible = (c for c in text if unicodedata.category(c) not in ("Co", "Cf"))
    return " ".join("".join(visible).split())
