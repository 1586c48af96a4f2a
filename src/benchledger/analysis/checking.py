"""Holds a model's claim against the facts that it cites. In doubt, the claim fails."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from benchledger.analysis.facts import Claim, Fact
from benchledger.analysis.figures import figure_problem
from benchledger.analysis.marking import MARK, Marked, Name, marked, subjects, terms

_IDENTIFIER = re.compile(
    r"`[^`]*`|\b[^\W\d][\w./:@#-]*[\d_][\w/-]*|\d+[^\W\d]\w*"
    r"|\b(?:item|id|question)s? (?:#\S+|[\"'“][^\"'”]+)"
)
# A proposal may describe something new in these ways. A finding may not.
_DESCRIBED = re.compile(
    r"[\"“]\w|(?<!\w)['‘]\w|\bthe (?!\w+(?:st|er) |(?:same|only|top|two|three|easy|hard|uneven) )"
    r"[a-z-]+ (?:category|model)\b"
)
_STATEMENTS = re.compile(r"[.;!?](?:\s|$)|\b(?:but|while|whereas|although)\b")
_BIAS = re.compile(r"\b(?:bias|favou?r|unfair)|(?:work|lean)\w* against")
_DIRECTIONS = {
    "higher": re.compile(
        r"\b(?:favou?r|strong|be(?:st|tter|ats?)\b|excel|eas[iy]|highe|above|ahead|outperform)"
    ),
    "lower": re.compile(
        r"\b(?:weak|wors[et]|struggl|hard|lowe|below|behind|trail|underperform|poor"
        r"|(?:work|lean|bias)\w* against)"
    ),
}
_SUPERLATIVE = re.compile(r"\b(?:best|worst|(?:strong|weak|high|low|easi|hard)est)\b")
_HEDGE = re.compile(r"\b(?:among|one of|second|next|near)")
_COMPARES = re.compile(r"\b(?:than|beats?|(?:out|under)performs?|trails?|ahead of|behind) ")
_SCORED = {"score": "model", "category": "category", "uneven": "category"}


class Checker:
    def __init__(self, facts: Sequence[Fact]) -> None:
        self._facts = {fact.id: fact for fact in facts}
        self._everyone = {name for fact in facts for name in subjects(fact)}

    def problem(self, claim: Claim, *, proposal: bool = False) -> str | None:
        """Why the claim is not supported. A proposal may point against its facts' direction."""
        if not claim.facts:
            return "it cites no fact"
        if any(each not in self._facts for each in claim.facts):
            return "it cites a fact that does not exist"
        cited = [self._facts[each] for each in claim.facts]
        own = {name for fact in cited for name in (*subjects(fact), *terms(fact))}
        read = marked(claim, own, self._everyone)
        if strangers := [name for name in read.names(read.text) if name not in own]:
            return f"its facts are not about the {strangers[0].kind} {strangers[0].name}"
        if _IDENTIFIER.search(read.text) or (not proposal and _DESCRIBED.search(read.text)):
            return "it names an item, category or model that its facts do not"
        if (problem := figure_problem(read, cited)) or proposal:
            return problem
        if _BIAS.search(read.text) and not any(fact.kind == "bias" for fact in cited):
            return "its facts show no bias"
        for statement in _STATEMENTS.split(read.text):
            if not self._points_the_right_way(statement, read, cited):
                return "its facts point the other way"
        return None

    def _points_the_right_way(self, statement: str, claim: Marked, cited: Sequence[Fact]) -> bool:
        said = {way for way, words in _DIRECTIONS.items() if words.search(statement)}
        if len(said) != 1:
            return True
        [way] = said
        models, categories = claim.named(statement, "model"), claim.named(statement, "category")
        concerned = [
            fact
            for fact in cited
            if (not models or models & set(fact.models))
            and (not categories or categories & set(fact.categories))
        ]
        if bool(models) != bool(categories) and all(fact.kind in _SCORED for fact in concerned):
            benchmarks = claim.named(statement, "benchmark") or {f.benchmark for f in concerned}
            orders = (self._order(benchmark, way) for benchmark in benchmarks)
            if not any(all(_rankings(statement, claim, order)) for order in orders):
                return False
            if _COMPARES.search(statement) and len(models | categories) > 1:
                return True
        shown = {fact.direction for fact in concerned}
        return not shown or None in shown or way in shown

    def _order(self, benchmark: str, way: str) -> dict[Name, float]:
        """The scores of its models and categories, signed so that more is further that way."""
        return {
            Name(_SCORED[fact.kind], (fact.models or fact.categories)[0]): (
                fact.figures[0].value * (1 if way == "higher" else -1)
            )
            for fact in self._facts.values()
            if fact.benchmark == benchmark and fact.kind in _SCORED
        }


def _rankings(statement: str, claim: Marked, order: dict[Name, float]) -> Iterator[bool]:
    """Whether each "A is better than B" and "A is the best" in the statement holds."""
    marks = [m for m in MARK.finditer(statement) if claim.names(m[0])[0] in order]
    names = [claim.names(mark[0])[0] for mark in marks]
    for (left, first), (right, second) in pairwise(zip(marks, names, strict=True)):
        if _COMPARES.search(statement, left.end(), right.start()):
            yield order[first] > order[second]
    if names and _SUPERLATIVE.search(statement):
        peers = [score for name, score in order.items() if name.kind == names[0].kind]
        places = max(len(peers) / 2, 2) if _HEDGE.search(statement) else len(set(names))
        yield sum(score > order[names[0]] for score in peers) < places
