"""Has a model describe the facts, and keeps only the claims that those facts support.

The model is sent the facts, which hold names, item ids and single phrases, but no answers. Each
claim is checked by rule against the facts that it cites, and fails if in doubt, so true claims can
be removed too. The rules match English patterns. They do not follow negation, and cannot judge an
explanation, an invented topic in plain words, or the worth of a proposal.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from pydantic import Field

from benchledger.analysis.report import Analysis, Claim, Fact, Figure, Narrative, Removal
from benchledger.domain.values import FrozenModel, Text
from benchledger.scoring.number_parsing import NUMBER_WORDS, SCALES
from benchledger.sessions.agents import AgentSession
from benchledger.storage.store import Reader

MARK = re.compile("\ue000(.)")
"""Matches a masked name: two private-use characters, of which the second indexes the legend."""
_FIRST_MARK = 0xF0000

_SMALL_NUMBERS = {word: value for word, value in NUMBER_WORDS.items() if value <= 12}
_LARGE_NUMBERS = "|".join(word for word in NUMBER_WORDS if word not in _SMALL_NUMBERS)
_IN_WORDS = re.compile(
    rf"\b(?:\w+teen|{_LARGE_NUMBERS}|(?:{'|'.join(SCALES)}|dozen|third|quarter|fifth|tenth)s?"
    r"|half|twice|thrice|(?:doubl|tripl|halv)e[sd]?|\w+fold)\b"
)
_NUMBER = re.compile(
    r"(?P<digits>(?:(?<![\d%])-)?(?:\d{1,3}(?:,\d{3})+|\d+)?\.?\d+)"
    r"(?P<percent> ?(?:%|per ?cent\b))?"
    r"(?: (?P<unit>items?|questions?|models?|categor\w+|answers?|points?|times|pp\b))?"
)
_UNITS = {"ite": "items", "que": "items", "mod": "models", "cat": "categories", "ans": "answers"}
_CLAUSE_BREAK = re.compile(
    r"([.;!?](?:\s|$)|,\s|\b(?:and|but|while|whereas|where|than|against|versus|vs|compared"
    r"|outperforms|beats|trails|ahead|behind)\b)"
)
_RANGE = re.compile(r"between [\d.]+ ?%? and [\d.]+|[\d.]+ ?%? ?(?:to|-|–) ?[\d.]+")
_EXPECTED = re.compile(r"expect|suggest|predict")
_EXPECTED_AFTER = re.compile(r" (?:that |which )?(?:is |was |would be )?(?:expect|suggest|predict)")
_OF_FAILURE = re.compile(r"\b(?:fail|error|wrong|miss)\w*(?: rate)?(?: (?:on|of|is|at|about))* $")
_OF_SCORE = re.compile(r"\b(?:scor|accura|mean\b|averag)")
_OF_ITEM_SETS = ("saturated", "impossible", "failure_mode")
"""A share in these kinds of fact is one of items or failures. In the others it is a score."""

About = dict[str, set[str]]
"""The names that a clause is about, by kind."""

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

ROLE = "analyst"


class Entity(NamedTuple):
    """A benchmark, model, category or other term that a claim may mention."""

    kind: str
    name: str


@dataclass(frozen=True)
class MaskedClaim:
    """A claim's text with each known name masked, so that no name is read as a word or figure."""

    text: str
    """The masked text, in lower case and without the ids of the cited facts."""
    legend: list[Entity]

    def names(self, part: str) -> list[Entity]:
        """Returns the names that are masked in `part` of the text, in order."""
        return [self.legend[ord(mark) - _FIRST_MARK] for mark in MARK.findall(part)]

    def names_of_kind(self, part: str, kind: str) -> set[str]:
        """Returns the names of one kind that are masked in `part` of the text."""
        return {each.name for each in self.names(part) if each.kind == kind}


def subjects(fact: Fact) -> Iterator[Entity]:
    """Yields the benchmark, models and categories that a fact is about."""
    yield Entity("benchmark", fact.benchmark)
    yield from (Entity("model", name) for name in fact.models)
    yield from (Entity("category", name) for name in fact.categories)


def terms(fact: Fact) -> Iterator[Entity]:
    """Yields the items, failure modes and phrases that a fact's text names."""
    taken = {each.name for each in subjects(fact)}
    return (Entity("term", n) for n in re.findall("`([^`]+)`", fact.text) if n not in taken)


def mask_names(claim: Claim, own: set[Entity], everyone: set[Entity]) -> MaskedClaim:
    """Masks the names in a claim. `own` are those of its cited facts, `everyone` those of all.

    Where two names are spelt alike, the one in `own` wins.
    """
    text = _normalise(claim.text)
    legend = sorted(own | everyone, key=lambda each: (-len(each.name), each not in own, each))
    for place, (_, name) in enumerate(legend):
        spelt = re.escape(_normalise(name)).replace("_", "[_ ]")
        bare = rf"(?<![\w/.-]){spelt}(?![\w/@]|[.-]\w)"
        if not any(map(str.isalpha, name)) or len(name) == 1:  # It could be a figure, or "a".
            bare = rf"(?:(?<=item )|(?<=model )|(?<=category )){bare}"
        text = re.sub(f"[`\"'“‘]{spelt}[`\"'”’]|{bare}", f"\ue000{chr(_FIRST_MARK + place)}", text)
    return MaskedClaim(re.sub(rf"\b(?:{'|'.join(claim.facts).lower()})\b", "", text), legend)


def _normalise(text: str) -> str:
    """Normalises case, Unicode forms and spaces, and drops invisible and private-use characters."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("−", "-")
    visible = (c for c in text if unicodedata.category(c) not in ("Co", "Cf"))
    return " ".join("".join(visible).split())


def figure_problem(claim: MaskedClaim, cited: Sequence[Fact]) -> str | None:
    """Returns why a number in the claim is not supported by the cited facts, or None if all are."""
    text = claim.text
    if _IN_WORDS.search(text) or any(c.isnumeric() and not c.isdecimal() for c in text):
        return "it holds an amount that cannot be checked"
    text = re.sub(r"\b95 ?% (?=(?:confidence )?interval|ci\b)", "", text)
    for word, value in _SMALL_NUMBERS.items():
        # "One" is mostly a pronoun.
        after = r"(?= (?:item|model|categor|answer|per|point|in\b))" * (word == "one")
        text = re.sub(rf"\b{word}\b{after}", str(value), text)
    for clause, about in _clauses(text, claim):
        for number in _NUMBER.finditer(clause):
            if not _is_supported(number, about, cited):
                return "a figure in it is not in its facts, or belongs to something else"
    return None


def _clauses(text: str, claim: MaskedClaim) -> Iterator[tuple[str, About]]:
    """Yields each clause that has a number, with the names it is about: its own, or the last."""
    about: About = {"model": set(), "category": set(), "benchmark": set()}
    pieces, clause, last_ending = [*_CLAUSE_BREAK.split(text), ""], "", ""
    for piece, ending in zip(pieces[::2], pieces[1::2], strict=True):
        if last_ending == ". " and MARK.match(piece):  # A new sentence with its own subject.
            about |= {"model": set(), "category": set()}
        clause, last_ending = clause + piece, ending
        has_figure = _NUMBER.search(clause)
        # "A and B score 50%" is about both, and "between 40% and 60%" is one statement.
        open_range = re.search(r"between \S+ $", clause)
        if ending in ("and", ", ") and (not has_figure or open_range):
            clause += ending
            continue
        for kind, everything in (("model", r"\bmodels\b|overall mean"), ("category", "overall")):
            if re.search(everything, clause):
                about[kind] = set()
        for kind in about:
            about[kind] = claim.names_of_kind(clause, kind) or about[kind]
        if has_figure:
            yield clause, dict(about)
        clause = ""


def _is_supported(number: re.Match[str], about: About, cited: Sequence[Fact]) -> bool:
    """Whether a cited figure matches the number for every model and category of its clause."""
    candidates = [
        (fact, figure)
        for fact in cited
        if about["benchmark"] <= {fact.benchmark}
        for figure in fact.figures
        if _has_same_value(figure, number) and _has_same_role(fact, figure, number)
    ]
    return all(
        any(_is_about(fact, figure, model, category) for fact, figure in candidates)
        for model in about["model"] or [None]
        for category in about["category"] or [None]
    )


def _has_same_role(fact: Fact, figure: Figure, number: re.Match[str]) -> bool:
    """Whether the words around a number give it the role that the figure has.

    An interval's bound must not pass for a score, nor a score for a failure rate.
    """
    if figure.unit != "share":
        return True
    clause, start = number.string, number.start()
    lead = re.split(r"\d", clause[:start])[-1]
    if fact.kind in _OF_ITEM_SETS:
        return not _OF_SCORE.search(lead)
    if any(each.start() <= start < each.end() for each in _RANGE.finditer(clause)):
        return figure.role == "bound"
    if _EXPECTED.search(lead) or _EXPECTED_AFTER.match(clause, number.end()):
        return figure.role == "expected"
    return figure.role == "measured" and not _OF_FAILURE.search(lead)


def _is_about(fact: Fact, figure: Figure, model: str | None, category: str | None) -> bool:
    # The items that some models fail together are counted for each of them.
    jointly = fact.kind == "failed_together" and model in fact.models
    return (figure.model == model or jointly) and figure.category == category


def _has_same_value(figure: Figure, number: re.Match[str]) -> bool:
    """Whether the figure equals the number when it is rounded to as many places."""
    digits, unit = number["digits"].replace(",", ""), number["unit"]
    places = len(digits.partition(".")[2])
    if figure.unit != "share":
        same_unit = not unit or _UNITS.get(unit[:3]) == figure.unit
        return same_unit and not number["percent"] and float(digits) == figure.value
    if unit or not (number["percent"] or places):
        return False
    # Rounding the figure as it was shown may give another digit than rounding its exact value.
    percents = (100 * figure.value, float(str(figure)[:-1]))
    scales = (1,) if number["percent"] else (1, 100) if places > 1 else (1,)
    return any(
        abs(float(digits) - percent / scale) <= 0.5 * 10**-places + 1e-9
        for percent in percents
        for scale in scales
    )


class ClaimChecker:
    """Checks claims against the facts of one analysis."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        self._facts = {fact.id: fact for fact in facts}
        self._all_names = {name for fact in facts for name in subjects(fact)}

    def problem(self, claim: Claim, *, proposal: bool = False) -> str | None:
        """Returns why the claim is not supported, or None if it is.

        A proposal is checked only for names and figures, as it may point against its facts.
        """
        if not claim.facts:
            return "it cites no fact"
        if any(each not in self._facts for each in claim.facts):
            return "it cites a fact that does not exist"
        cited = [self._facts[each] for each in claim.facts]
        own = {name for fact in cited for name in (*subjects(fact), *terms(fact))}
        masked = mask_names(claim, own, self._all_names)
        if uncited := [name for name in masked.names(masked.text) if name not in own]:
            return f"its facts are not about the {uncited[0].kind} {uncited[0].name}"
        if _IDENTIFIER.search(masked.text) or (not proposal and _DESCRIBED.search(masked.text)):
            return "it names an item, category or model that its facts do not"
        if (problem := figure_problem(masked, cited)) or proposal:
            return problem
        if _BIAS.search(masked.text) and not any(fact.kind == "bias" for fact in cited):
            return "its facts show no bias"
        for statement in _STATEMENTS.split(masked.text):
            if not self._has_right_direction(statement, masked, cited):
                return "its facts point the other way"
        return None

    def _has_right_direction(
        self, statement: str, claim: MaskedClaim, cited: Sequence[Fact]
    ) -> bool:
        """Whether a statement's direction, such as "harder" or "best", agrees with the facts."""
        said = {way for way, words in _DIRECTIONS.items() if words.search(statement)}
        if len(said) != 1:
            return True
        [way] = said
        models, categories = (
            claim.names_of_kind(statement, "model"),
            claim.names_of_kind(statement, "category"),
        )
        concerned = [
            fact
            for fact in cited
            if (not models or models & set(fact.models))
            and (not categories or categories & set(fact.categories))
        ]
        if bool(models) != bool(categories) and all(fact.kind in _SCORED for fact in concerned):
            benchmarks = claim.names_of_kind(statement, "benchmark") or {
                f.benchmark for f in concerned
            }
            orders = (self._signed_scores(benchmark, way) for benchmark in benchmarks)
            if not any(all(_check_rankings(statement, claim, order)) for order in orders):
                return False
            if _COMPARES.search(statement) and len(models | categories) > 1:
                return True
        shown = {fact.direction for fact in concerned}
        return not shown or None in shown or way in shown

    def _signed_scores(self, benchmark: str, way: str) -> dict[Entity, float]:
        """Returns the scores of a benchmark's models and categories, negated if `way` is lower."""
        return {
            Entity(_SCORED[fact.kind], (fact.models or fact.categories)[0]): (
                fact.figures[0].value * (1 if way == "higher" else -1)
            )
            for fact in self._facts.values()
            if fact.benchmark == benchmark and fact.kind in _SCORED
        }


def _check_rankings(
    statement: str, claim: MaskedClaim, order: dict[Entity, float]
) -> Iterator[bool]:
    """Yields whether each "A is better than B" and "A is the best" in the statement holds."""
    marks = [m for m in MARK.finditer(statement) if claim.names(m[0])[0] in order]
    names = [claim.names(mark[0])[0] for mark in marks]
    for (left, first), (right, second) in pairwise(zip(marks, names, strict=True)):
        if _COMPARES.search(statement, left.end(), right.start()):
            yield order[first] > order[second]
    if names and _SUPERLATIVE.search(statement):
        peers = [score for name, score in order.items() if name.kind == names[0].kind]
        places = max(len(peers) / 2, 2) if _HEDGE.search(statement) else len(set(names))
        yield sum(score > order[names[0]] for score in peers) < places


class _Statement(FrozenModel):
    # The facts come first, so that the text is written after them and can follow from them.
    facts: tuple[str | int, ...] = Field(default=(), max_length=30, description="Such as F3")
    text: Text = Field(min_length=1, max_length=1000)


class _Report(FrozenModel):
    findings: tuple[_Statement, ...] = Field(max_length=30)
    proposals: tuple[_Statement, ...] = Field(default=(), max_length=30)


async def narrate(session: AgentSession, source: Reader, analysis: Analysis) -> Analysis:
    """Returns `analysis` with a checked narrative by the session's analyst.

    Raises what `AgentSession.ask` raises.
    """
    shown = analysis.main_facts()
    lines = "\n".join(f"{fact.id} ({fact.benchmark}): {fact.text}" for fact in shown)
    report = await session.ask(ROLE, _Report, {"facts": lines})
    checker = ClaimChecker(analysis.facts)
    removed = []

    def supported(statements: tuple[_Statement, ...], *, proposal: bool) -> tuple[Claim, ...]:
        kept = []
        for claim in dict.fromkeys(map(_to_claim, statements)):
            if problem := checker.problem(claim, proposal=proposal):
                removed.append(Removal(text=claim.text, reason=problem))
            else:
                kept.append(claim)
        return tuple(kept)

    narrative = Narrative(
        model=session.agents[ROLE].spec.id,
        findings=supported(report.findings, proposal=False),
        proposals=supported(report.proposals, proposal=True),
        removed=tuple(removed),
    )
    return analysis.model_copy(update={"narrative": narrative})


def _to_claim(statement: _Statement) -> Claim:
    numbers = re.findall(r"\d+", " ".join(map(str, statement.facts)))
    text = "".join(filter(str.isprintable, " ".join(statement.text.split())))
    return Claim(text=text, facts=tuple(dict.fromkeys(f"F{n}" for n in numbers)))
