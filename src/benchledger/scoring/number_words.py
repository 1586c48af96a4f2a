"""English number words, respelled in digits."""

import re
from typing import NamedTuple

from benchledger.scoring.numbers import SCALES

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: value for value, word in enumerate(_SMALL.split())} | {
    word: 10 * tens for tens, word in enumerate(_TENS.split(), start=2)
}
"""The numbers below a hundred that are one word."""
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}

_DIGIT = "|".join(_SMALL.split()[:10])
_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})(?:[- ](?:{_DIGIT}))?|{_SMALL.replace(' ', '|')})\b"
_SCALE = rf"(?:\ (?:{'|'.join(SCALES)})\b)"
_WORDS = re.compile(
    rf"""\b(?P<count>
        (?:{_BELOW_100}|a(?={_SCALE}))
        (?:{_SCALE}{{1,2}}(?:(?:\ and)?\ {_BELOW_100})?){{0,8}}
    )(?:
        (?P<half>\ and\ a\ half\b)
      | [- ](?P<part>{"|".join(_PARTS)})s?\b
      | \ point(?P<decimals>(?:\ (?:{_DIGIT})\b){{1,20}})
    )?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_PRONOUN = re.compile(
    r"\b(?:no|which|this|that|the|any|each|every|a\ \w{1,20})\ one\b"
    r"|\bone(?=\ (?:of|can|cannot|could|must|might|would|should|needs?|another|moment)\b)",
    re.IGNORECASE,
)


class _Term(NamedTuple):
    """A part of a number that ends in a scale word, as "two hundred thousand" does."""

    value: int
    scale: int
    end: int
    """The place of the word after it."""


def in_digits(text: str) -> str:
    """`text` with "twenty-one" as "21". The pronoun in "no one knows" is dropped."""
    return _WORDS.sub(_digits, _PRONOUN.sub("", text))


def _digits(words: re.Match[str]) -> str:
    count = _count(words["count"].lower().replace("-", " ").split())
    if words["half"]:
        return f"{count}.5"
    if words["part"]:
        return f"{count}/{_PARTS[words['part'].lower()]}"
    if words["decimals"]:
        return f"{count}." + "".join(
            str(NUMBER_WORDS[w]) for w in words["decimals"].lower().split()
        )
    return count


def _count(words: list[str]) -> str:
    """A scale word multiplies the smaller terms before it, as in "two thousand million".

    Words that cannot be one number, such as "two hundred and three hundred", give several.
    """
    terms: list[_Term] = []
    units = 0
    for place, word in enumerate(words):
        if word not in SCALES:
            units += 1 if word == "a" else NUMBER_WORDS.get(word, 0)
            continue
        inner = [term for term in terms if term.scale < SCALES[word]]
        if not inner and words[place - 1] in SCALES:
            inner = terms[-1:]
        outer = terms[: len(terms) - len(inner)]
        is_compound = bool(inner) and inner[0].scale > 100
        scale = SCALES[word] * (inner[0].scale if is_compound else 1)
        if outer and outer[-1].scale <= scale:
            return _apart(words, outer[-1].end)
        if is_compound and words[inner[0].end] == "and":
            return _apart(words, inner[0].end)
        value = (sum(term.value for term in inner) + units) * SCALES[word]
        terms, units = [*outer, _Term(value, scale, place + 1)], 0
    return str(sum(term.value for term in terms) + units)


def _apart(words: list[str], end: int) -> str:
    return f"{_count(words[:end])} and {_count(words[end:])}"
