"""The `short_answer` scorer: a fact, stated anywhere in free text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache

import regex

from benchledger.domain.items import Item
from benchledger.domain.responses import Score
from benchledger.scoring.answers import bare, folded, has_phrase
from benchledger.scoring.base import RuleScorer, question, targets, verdict
from benchledger.scoring.number_parsing import SCALES, in_digits

STOP = "."
"""Stands for the punctuation that ends a clause."""
_MONTH_NAMES = {
    spelling: month
    for month in regex.findall(
        r"\w+",
        "january february march april may june july august september october november december",
    )
    for spelling in (month, month[:3])
} | {"sept": "september"}
MONTHS = frozenset(_MONTH_NAMES.values())

# In other scripts a mark makes another letter, as in Hindi and Japanese, so it stays.
_ACCENTED = regex.compile(r"([\p{Latin}\p{Greek}])\p{Mn}*+")
_UNMARKED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "ё": "е", "*": ""}
)
_SPELLINGS = [
    (regex.compile(pattern), plain)
    for pattern, plain in (
        (r"n't\b", " not"),
        (r"(?<=\p{L})'(?=\p{L})", ""),
        (r"(?<=\b\p{L})\.(?=\p{L}\b)", ""),
        (r"(?<=\d),(?=\d{3}(?!\d))", ""),
        (r"(?<=\d)(?:st|nd|rd|th)\b", ""),
        (r"(?<=\d)'s\b", "s"),
    )
]
_SCALED = regex.compile(rf"(?<![\w.,])(\d{{1,9}}(?:\.\d{{1,9}})?) ({'|'.join(SCALES)})\b")
_WORD = regex.compile(
    r"""(?:(?<![\w.%)])[-.](?=\d))?\d++(?:[-.,/:]\d++)*+(?:s\b|\p{No}++)?
      | \p{L}[\p{L}\p{M}\p{N}]*+(?:\+\+|\#|(?<=\b\p{L}{1,2})[-+](?!\w))?
      | [.,;:!?]""",
    regex.VERBOSE,
)
_IRREGULAR = {
    "children": "child",
    "feet": "foot",
    "geese": "goose",
    "men": "man",
    "mice": "mouse",
    "teeth": "tooth",
    "women": "woman",
}
_PLURALS = [
    (regex.compile(pattern), singular)
    for pattern, singular in (
        (r"(?<=\p{L}{2}[^s\d])s$", ""),
        # Both forms lose what the plural may add: "boxes" and "box", "cities" and "city".
        (r"(?<=\p{L}{2}(?:ss|us|x|ch|sh|o))e$", ""),
        (r"(?<=\p{L}{2})us$", "u"),
        (r"(?<=\p{L}{2})ie$", "y"),
        (r"(?<=\p{L}{2})lve$", "lf"),
    )
]


def unaccented(text: str) -> str:
    text = folded(text)
    if not text.isascii():
        text = _ACCENTED.sub(lambda letter: unicodedata.normalize("NFD", letter[1])[0], text)
    return text.translate(_UNMARKED)


def words(text: str) -> list[str]:
    """A number keeps its sign, decimals and separators: 3.5, -3 and 3/5/2020 are one word each."""
    text = unaccented(text)
    for spelling, plain in _SPELLINGS:
        text = spelling.sub(plain, text)
    text = _SCALED.sub(lambda n: f"{(Decimal(n[1]) * SCALES[n[2]]).normalize():f}", text)
    return [_plain(word) for word in _WORD.findall(in_digits(text))]


def is_number(word: str) -> bool:
    return word.lstrip("-.")[:1].isdigit()


@lru_cache(maxsize=20_000)
def _plain(word: str) -> str:
    if word in ".,;:!?":
        return STOP
    if word in _MONTH_NAMES:
        return _MONTH_NAMES[word]
    word = _IRREGULAR.get(word, word)
    for plural, singular in _PLURALS:
        word = plural.sub(singular, word)
    return word


_ARTICLES = {"the", "a", "an"}
_FILLERS = _ARTICLES | set(words("of and in on at to by for is it its his her their"))
_DENIALS = set(words("not never neither nor nicht kein keine"))
_COPULAS = set(words("is was are were"))
_CONTRASTS = {("rather", "than"), ("instead", "of")}
_MEANINGFUL = _DENIALS | {"no", "non", "without"}
_ASIDE = re.compile(r"(?:^|(?<=\s))\([^()\d]*\)(?!\w)|(?<=\s)\([^()]*\)$")
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
)
_WORDS_BETWEEN = 3
"""How many other words may stand among a target's, for each gap between them."""
_ECHO_WORDS = 4


class ShortAnswer(RuleScorer):
    """A target's words stand close together in the answer, in any order, and are not denied."""

    name = "short_answer"
    revision = 1

    def _judge(self, item: Item, answer: str) -> Score:
        asked = question(item)
        text = _without_echo(answer, asked)
        said, given = words(text), set(words(asked))
        for target in targets(item):
            if any(_is_stated(form, text, said, given) for form in _forms(target)):
                return verdict(True, target)
        return verdict(any(bare(answer) == bare(target) for target in targets(item)), answer)


def _without_echo(answer: str, asked: str) -> str:
    """Repeating "Is it Paris or Rome?" states neither."""
    answer, asked = folded(answer), folded(asked)
    return answer.replace(asked, " . ") if len(asked.split()) >= _ECHO_WORDS else answer


def _forms(target: str) -> Iterator[str]:
    """An aside in brackets is optional, and "doves or pigeons" accepts either."""
    yield target
    brief = _ASIDE.sub(" ", target)
    for form in re.split(r"\sor\s", brief, flags=re.IGNORECASE):
        if form != target and set(words(form)) - _FILLERS - {STOP}:
            yield form


def _is_stated(target: str, text: str, said: list[str], given: set[str]) -> bool:
    every = [word for word in words(target) if word != STOP]
    if _UNSPACED.search(target) or not every:
        plain = unaccented(text)
        pieces = unaccented(target).split() if every else [unaccented(target)]
        return all(has_phrase(plain, piece) for piece in pieces)
    needed = _needed(every, given)
    return any(
        _keeps_its_numbers(needed, said[start:end])
        and not _is_denied(every, said[max(start - 6, 0) : start])
        and not (_is_ruled_out(said[end : end + 3]) and given.isdisjoint(_MEANINGFUL))
        for start, end in _stretches(needed, said)
    )


def _needed(target: list[str], given: set[str]) -> list[str]:
    """Asked "Which river?", "Nile" does for "the River Nile". The A of "vitamin A" stays."""
    telling = [word for word in target[:-1] if word not in _FILLERS] + target[-1:]
    if all(word in _FILLERS for word in telling):
        return target
    fresh = [word for word in telling if word not in given or _is_exact(word)]
    return fresh if set(fresh) - given - _FILLERS else telling


def _is_exact(word: str) -> bool:
    return is_number(word) or len(word) == 1 or word in MONTHS or word in _MEANINGFUL


def _stretches(needed: list[str], said: list[str]) -> Iterator[tuple[int, int]]:
    """The shortest stretch of `said` that holds all the words, from each place where one starts."""
    gap = _WORDS_BETWEEN if set(needed) - _FILLERS else 0
    longest = len(needed) + gap * (len(needed) - 1)
    wanted = Counter(needed)
    if not all(word in said for word in wanted):
        return
    for start in (place for place, word in enumerate(said) if word in wanted):
        missing = wanted.copy()
        for place, word in enumerate(said[start : start + longest], start):
            missing[word] -= 1
            if not +missing:
                yield start, place + 1
                break


def _keeps_its_numbers(needed: list[str], stretch: list[str]) -> bool:
    """No other number or month comes between, and only a date's parts may change places."""
    ours, theirs = (
        [word for word in each if is_number(word) or word in MONTHS] for each in (needed, stretch)
    )
    if MONTHS.isdisjoint(ours):
        return not ours or ours == theirs
    if all(len(word) > 2 for word in ours):
        # A target that names no day leaves it open.
        theirs = [word for word in theirs if len(word) > 2]
    return sorted(ours) == sorted(theirs)


def _is_denied(target: list[str], before: list[str]) -> bool:
    """Whether "not" or the like leads up to the words, other than as part of the target."""
    before = [word for word in before if word not in target]
    while before and before[-1] in _FILLERS and tuple(before[-2:]) not in _CONTRASTS:
        before.pop()
    return bool(before) and (before[-1] in _DENIALS or tuple(before[-2:]) in _CONTRASTS)


def _is_ruled_out(after: list[str]) -> bool:
    """As in "Paris is not the capital". "Paris is not only the capital" affirms it."""
    return after[1:2] == ["not"] and after[0] in _COPULAS and after[2:] not in (["only"], ["just"])
