"""Each figure in a claim must be one of a cited fact, and stand for the same thing."""

import re
from collections.abc import Iterator, Sequence

from benchledger.analysis.facts import Fact, Figure
from benchledger.analysis.marking import MARK, Marked
from benchledger.scoring.number_parsing import NUMBER_WORDS, SCALES

_SMALL = {word: value for word, value in NUMBER_WORDS.items() if value <= 12}
_LARGE = "|".join(word for word in NUMBER_WORDS if word not in _SMALL)
_IN_WORDS = re.compile(
    rf"\b(?:\w+teen|{_LARGE}|(?:{'|'.join(SCALES)}|dozen|third|quarter|fifth|tenth)s?"
    r"|half|twice|thrice|(?:doubl|tripl|halv)e[sd]?|\w+fold)\b"
)
_NUMBER = re.compile(
    r"(?P<digits>(?:(?<![\d%])-)?(?:\d{1,3}(?:,\d{3})+|\d+)?\.?\d+)"
    r"(?P<percent> ?(?:%|per ?cent\b))?"
    r"(?: (?P<unit>items?|questions?|models?|categor\w+|answers?|points?|times|pp\b))?"
)
_UNITS = {"ite": "items", "que": "items", "mod": "models", "cat": "categories", "ans": "answers"}
_BREAK = re.compile(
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


def figure_problem(claim: Marked, cited: Sequence[Fact]) -> str | None:
    text = claim.text
    if _IN_WORDS.search(text) or any(c.isnumeric() and not c.isdecimal() for c in text):
        return "it holds an amount that cannot be checked"
    text = re.sub(r"\b95 ?% (?=(?:confidence )?interval|ci\b)", "", text)
    for word, value in _SMALL.items():
        # "One" is mostly a pronoun.
        after = r"(?= (?:item|model|categor|answer|per|point|in\b))" * (word == "one")
        text = re.sub(rf"\b{word}\b{after}", str(value), text)
    for clause, about in _clauses(text, claim):
        for number in _NUMBER.finditer(clause):
            if not _is_supported(number, about, cited):
                return "a figure in it is not in its facts, or belongs to something else"
    return None


def _clauses(text: str, claim: Marked) -> Iterator[tuple[str, About]]:
    """Each clause with a figure, and whom it is about: those it names, or else the last named."""
    about: About = {"model": set(), "category": set(), "benchmark": set()}
    pieces, clause, last_ending = [*_BREAK.split(text), ""], "", ""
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
            about[kind] = claim.named(clause, kind) or about[kind]
        if has_figure:
            yield clause, dict(about)
        clause = ""


def _is_supported(number: re.Match[str], about: About, cited: Sequence[Fact]) -> bool:
    candidates = [
        (fact, figure)
        for fact in cited
        if about["benchmark"] <= {fact.benchmark}
        for figure in fact.figures
        if _is_written(figure, number) and _has_its_meaning(fact, figure, number)
    ]
    return all(
        any(_is_about(fact, figure, model, category) for fact, figure in candidates)
        for model in about["model"] or [None]
        for category in about["category"] or [None]
    )


def _has_its_meaning(fact: Fact, figure: Figure, number: re.Match[str]) -> bool:
    """By the words since the last number: a bound is no score, and a score no failure rate."""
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


def _is_written(figure: Figure, number: re.Match[str]) -> bool:
    """Whether the figure, rounded to as many places, is this number."""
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
