"""Finds which parts of an item's text may be reworded, and which parts its answer depends on."""

import re
from collections.abc import Iterator
from json import dumps

from benchledger.domain.items import Item
from benchledger.scoring.number_parsing import NUMBER_WORDS, SCALES
from benchledger.scoring.numeric import final_part
from benchledger.scoring.options import listed_options


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


NUMBERS = word_set(
    """dozen half halve halved twice thrice double doubled triple tripled quadruple quadrupled third
    quarter fourth fifth sixth seventh eighth ninth tenth eleventh twelfth twentieth hundredth
    thousandth"""
).union(NUMBER_WORDS, SCALES)
NEGATIONS = word_set(
    """no not never none nothing nobody nowhere neither nor cannot without except unless false
    incorrect untrue unlikely impossible excluding"""
)
UNITS = word_set(
    """millisecond second minute hour day night week fortnight month year decade century centuries
    inch inches foot feet yard mile meter metre centimeter centimetre millimeter millimetre
    kilometer kilometre acre hectare ounce pound ton tonne gram kilogram milligram liter litre
    milliliter millilitre gallon quart pint cup teaspoon tablespoon dollar cent euro penny pennies
    nickel dime yen rupee percent percentage degree radian celsius fahrenheit kelvin calorie joule
    watt kilowatt volt ampere ohm newton pascal hertz mole byte kilobyte megabyte gigabyte terabyte
    mph kph km cm mm kg mg ml lb oz ft"""
)
RELATIONS = word_set(
    """first last single couple pair every each hourly daily weekly monthly yearly annual annually
    times minus plus square squared cubic cubed divided multiplied more less fewer least most
    greater smaller larger bigger higher lower older younger faster slower longer shorter taller
    heavier lighter greatest smallest largest highest lowest minimum maximum before after above
    below under between increase increased decrease decreased ascending descending positive
    negative equal equally average median total remaining other another either always exactly
    weekday weekend today tomorrow yesterday"""
)
CALENDAR = word_set(
    """monday tuesday wednesday thursday friday saturday sunday january february march april may
    june july august september october november december"""
)
DETERMINERS = word_set(
    "a an the this that these those some any all each every another both my your our their its"
)
PREPOSITIONS = word_set(
    """to for from in on at by with of into onto about around over under up down out off after
    before during since until than as per and or but so if when while because"""
)
FUNCTION_WORDS = (
    DETERMINERS
    | PREPOSITIONS
    | word_set(
        """i you he she it we they his her him them there what which who whom whose where why how is
        are was were be has have had do does did can could would should then now also however
        please hi hello given assuming assume suppose calculate find compute determine give write
        tell show list name explain answer question yes later finally next currently altogether
        together"""
    )
)
ONE_TYPO_APART = word_set(
    """angel angle trial trail causal casual united untied diary dairy quiet sacred scared silver
    sliver marital martial carve crave board broad barely barley bread beard beast least split
    spilt salve slave clam calm complaint compliant conserve converse fried fired tried tired
    dairies diaries forth froth files flies lions loins cloud could bolts blots coast costs
    parental prenatal reserve reverse perfect prefect patrol portal alter later crops corps
    blows bowls skates stakes forms barns brans slats salts spots posts plots pilots"""
)
"""A typo in one of these might spell another word."""

WORD = re.compile(r"[^\W\d_]+")
NUMERAL = re.compile(r"(?:(?<![\w)])[-−])?[$€£¥]?\.?\d+(?:[.,:/]\d+)*%?")
_LITERAL = re.compile(
    r"""```.*?(?:```|\Z) | `[^`\n]+` | \$\$.{1,2000}?\$\$ | \\\(.{1,500}?\\\) | \\\[.{1,2000}?\\\]
    | \$(?=\S)[^$\n]{1,200}(?<=[^\s(/-])\$(?!\d)
    | "[^"]{0,2000}" | “[^”]{0,2000}” | «[^»]{0,2000}» | ‘.{0,500}?’(?!\w)
    | (?<!\w)'(?=\S)[^\n]{1,500}?'(?!\w)
    | \{[^{}]{0,2000}\} | </?[A-Za-z][^<>\n]{0,200}>
    | (?<!\S)(?=\S{0,200}(?:://|\w[@_\\]\w|[a-z]\.[a-z]{2}|[a-z]\())\S*[^\s.,?!]""",
    re.VERBOSE | re.DOTALL,
)
_CODE_LINE = re.compile(
    r"^(?:(?:\t| {2})[ \t]*+\S|(?:def|class|import|return|assert|function|const|SELECT|CREATE) "
    r"|from \S+ import |#include|>>>|\||[\w.\[\]]+ [-+*]?= |.*[;{}][ \t]*$).*",
    re.MULTILINE,
)
_FIRST_OPTION = re.compile(r"^[ \t*-]{0,8}[(\[]?[Aa][.):\]]\**[ \t]+\S", re.MULTILINE)
_INLINE_OPTIONS = re.compile(r"(?<!\S)\(?[Aa][.):] (?=.{1,500}?\s\(?[Bb][.):] )")
_SENTENCE_GAP = re.compile(r"(?:(?<=[a-z\d%]{2}[.?!])|(?<=[ $]\d[.?!])) +(?=[A-Z])")
_ABBREVIATED = re.compile(r"\b(?:Mrs|Prof|Capt|Sgt|Gen|Rev|vs|etc|approx|no)\.\Z")
_ABOUT_ITS_WORDING = re.compile(
    r"""\b(?:translat|summari[sz]|paraphras|rephras|rewrit|proofread|transcri|anagram|palindrom
    |misspel|capitali[sz]|punctuat|alphabeti|grammatical)
    |\b(?:spell(?:ed|ing|s|t)?|typos?|grammar|rhymes?|vowels?|consonants?|syllables?|verbatim
    |(?:upper|lower)[ -]?case|(?:which|what)\ language
    |(?:how\ many|number\ of|count\ the)\ (?:words|letters|characters|sentences|lines)
    |(?:first|last|second|third|longest|shortest)\ (?:words?|letters?|characters?|sentence)
    |(?:repeat|reverse|copy)\ (?:the\ (?:following|text|words?|string|sentence)|this|after))\b""",
    re.VERBOSE | re.IGNORECASE,
)


def is_in_word_set(word: str, words: frozenset[str]) -> bool:
    """Whether `word` is in `words`, ignoring its case and a plural s."""
    word = word.lower()
    return word in words or word.removesuffix("s") in words


def question_text(item: Item) -> str:
    """Returns the text that variants reword: the input, or a conversation's last user turn."""
    if isinstance(item.input, str):
        return item.input
    return item.input[_last_user_turn(item)].content if item.input else ""


def with_question(item: Item, text: str) -> Item:
    """Returns the item with `text` in place of its `question_text`."""
    if isinstance(item.input, str):
        return item.model_copy(update={"input": text})
    return with_turn(item, _last_user_turn(item), text)


def with_turn(item: Item, index: int, text: str) -> Item:
    assert not isinstance(item.input, str)
    turns = list(item.input)
    turns[index] = turns[index].model_copy(update={"content": text})
    return item.model_copy(update={"input": tuple(turns)})


def _last_user_turn(item: Item) -> int:
    turns = () if isinstance(item.input, str) else item.input
    return max((n for n, turn in enumerate(turns) if turn.role == "user"), default=-1)


def stem_and_options(text: str) -> tuple[str, str]:
    """Splits `text` into the question and the rest, from the first multiple-choice option on."""
    lines = list(_FIRST_OPTION.finditer(text)) if listed_options(text) else []
    first = lines[-1] if lines else _INLINE_OPTIONS.search(text)
    stem = text[: first.start() if first else None].rstrip()
    return stem, text[len(stem) :]


def literals(text: str) -> Iterator[re.Match[str]]:
    """Finds the code, formulas, quotations and addresses, in which every character counts."""
    yield from _LITERAL.finditer(text)
    yield from _CODE_LINE.finditer(text)


def mask_literals(text: str) -> str:
    """Returns `text` with its literals replaced by NULs, so that positions in the two agree."""
    characters = list(text)
    for literal in literals(text):
        characters[literal.start() : literal.end()] = "\0" * len(literal[0])
    return "".join(characters)


def sentences(text: str) -> list[str]:
    """Splits `text` into sentences, but never within a literal or after a title such as Mrs."""
    parts, start = [], 0
    for gap in _SENTENCE_GAP.finditer(mask_literals(text)):
        if not _ABBREVIATED.search(text[max(0, gap.start() - 8) : gap.start()]):
            parts.append(text[start : gap.start()])
            start = gap.end()
    return [*parts, text[start:]]


def opens_sentence(text: str, position: int) -> bool:
    before = text[max(0, position - 20) : position].rstrip(" \t(*-")
    return not before or before[-1] in ".?!:\n\0"


def words(text: str) -> set[str]:
    return set(WORD.findall(text.lower()))


def amounts(text: str) -> list[str]:
    """Returns the numbers in digits, then those in words, except "one", often a pronoun."""
    spelled = (w for w in WORD.findall(text.lower()) if w != "one" and is_in_word_set(w, NUMBERS))
    return [*NUMERAL.findall(text), *spelled]


def expected_text(item: Item, *, worked: bool = False) -> str:
    """Returns all the text that an answer is compared with: targets, rubric and constraints.

    References count too. With `worked`, it includes the worked solution before a target's `####`.
    """
    limits = item.constraints.plain() if item.constraints else {}
    parts = [target if worked else final_part(target) for target in item.target]
    compared = (item.rubric, limits, *item.references.values())
    others = (dumps(each, ensure_ascii=False) for each in compared if each)
    return "\n".join([*parts, *others])


def visible_text(item: Item) -> str:
    """Returns all the text that the model sees of the item."""
    tools = dumps(item.tools, ensure_ascii=False) if item.tools else ""
    return "\n".join([item.context or "", item.question, *item.all_variables.values(), tools])


def is_english(text: str) -> bool:
    """Whether `text` seems to be English, judging by its share of function words.

    The word lists that protect negations and units cover no other language.
    """
    found = WORD.findall(mask_literals(text).lower())
    markers = [w for w in found if w in FUNCTION_WORDS and (len(w) > 2 or w in ("is", "of", "to"))]
    markers = [word for word in markers if word not in ("was", "also", "per", "her", "has")]
    return bool(markers) and len(markers) >= len(found) / 12


def is_about_its_wording(text: str) -> bool:
    """Whether the task is about the text itself, such as translating it or counting letters.

    Any edit would then change the answer.
    """
    return bool(_ABOUT_ITS_WORDING.search(text))
