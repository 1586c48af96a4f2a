"""Cuts an answer into sentences and words, and knows which of them state nothing."""

import re
from collections.abc import Iterator
from functools import lru_cache

import regex

from benchledger.scoring.number_parsing import in_digits
from benchledger.scoring.short_answer import STOP, normalized_words

Words = frozenset[str]

CHARACTERS_READ = 700


def _vocabulary(text: str) -> Words:
    return frozenset(normalized_words(text))


JOINERS = _vocabulary("of and or the und oder von van de du et ou y e da del")
FILLER = JOINERS | _vocabulary(
    """a an in on at to by for from with as into about is are was were be been being am has have
    had do does did will would can could might should it its it's this that that's these those
    there he she they we you i i'm me my your our his her their them him which who whom whose
    what where when how why but so also then than if because while however though although just
    only very most more such some any both well here now actually indeed certainly sure course
    okay ok hello hi thanks thank please think believe guess probably likely perhaps maybe
    possibly seems appears generally commonly typically usually often widely traditionally
    approximately around roughly known called named referred refers considered located situated
    found used based according answer question correct final information search results source
    sources knowledge looking asking term name word become mount mt mr mrs dr sir
    der die das den dem des ein eine
    einer ist sind war waren es ich er sie im auf mit zu für antwort lautet heißt glaube
    wahrscheinlich le la les un une est sont était il elle je en au dans réponse el los las una
    son fue era que se por con respuesta creo o os as é foi em do na resposta è di"""
)
DENIALS = _vocabulary(
    "not cannot never neither nor unlike rather instead nicht kein keine pas não non"
)
CONTRASTS = _vocabulary("but sondern mais sino mas ma")
LEAD_INS = _vocabulary("in at on with from located situated found according while although though")
COPULAS = _vocabulary("is was are were")
MARKS = frozenset(',;:()"“”，、')
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
NOISE = re.compile(
    r"\[\^?\d{1,3}(?:[,-] ?\d{1,3}){0,9}\^?\]|【[^】]{0,80}】|\(?(?:https?://|www\.)\S+"
    r"|\((?:sources?|see|according to)\b[^()]{0,200}\)|^\W{0,4}(?:sources?|references?)\W{0,3}:.*",
    re.IGNORECASE | re.MULTILINE,
)
_REFUSAL = re.compile(
    r"\b(?:sorry|apologi[sz]e|unfortunately|as an ai|unable to|unclear|unknown|unanswerable"
    r"|no (?:idea|information|record|data)|not (?:sure|certain|aware|clear|enough|able)"
    r"|(?:i|we) (?:\w+ )?(?:can ?not|can't|(?:could|do|did|will) not|(?:could|do|did|wo)n't)"
    r"|cannot be (?:determined|answered)|(?:could|can) you|please (?:provide|clarify|specify)"
    r"|leider|weiß (?:\w+ )?nicht|tut mir leid|désolé|ne (?:sais|peux) pas|lo siento|no (?:lo )?sé"
    r"|no puedo|não sei|desculpe|non (?:lo )?so|mi dispiace|не знаю|извините)\b"
    r"|不知道|抱歉|无法|わかりません|分かりません|申し訳|모르겠|죄송",
    re.IGNORECASE,
)
_TURN = re.compile(
    r"\b(?:but|however|(?:al)?though|maybe|perhaps|probably|possibly|i (?:think|believe|guess)"
    r"|aber|vielleicht|mais|peut-être|pero|quizás)\b|\((?=i\b|not\b)",
    re.IGNORECASE,
)
"""Parts a refusal from what the same sentence states all the same."""
# A full stop after an initial or a short title, as in "St. Paul", ends no sentence.
_SENTENCE_END = regex.compile(
    r"(?<!\b\p{Lu}\p{Ll}?|\bMrs|\d(?=\. \p{L}+ \d))[.!?][\"”*)]{0,3}\s+|[\n。！？]+"
)
_ISO_DATE = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)\b")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_TOKEN = regex.compile(
    rf"""(?P<run>[{_UNSPACED}]++)
       | (?:(?<![\w)])-)?\d++(?:[.,:/]\d++)*+(?:st|nd|rd|th|'?s)?(?:\ (?:[mb]illion|thousand)\b)?
       | [[\p{{L}}\p{{M}}]--[{_UNSPACED}]]++(?:['’.]\p{{L}}\b|['’]\p{{Ll}}++)*+(?:\+\+|\#)?
       | [,;:()"“”，、]""",
    regex.VERBOSE | regex.VERSION1,
)
_PARTICLES = regex.compile(r"[\p{Hiragana}的是了在为]+|答案|答え|我认为")


@lru_cache(maxsize=100_000)
def _token_words(token: str) -> tuple[str, ...]:
    words = normalized_words(re.sub(r"(?<=\D)['’]s$", "", token))
    return tuple(re.sub(r"^(-?)0+(?=\d)|\.0+$", r"\1", w) for w in words if w != STOP)


def tokenize(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each normalised word with whether it has a capital, and each mark as it is.

    A script without spaces is cut into overlapping pairs of characters.
    """
    text = _ISO_DATE.sub(lambda d: f"{d[3]} {_MONTH_NAMES[int(d[2]) - 1]} {d[1]}", text)
    for found in _TOKEN.finditer(in_digits(text)):
        token = found[0]
        if found["run"]:
            for run in _PARTICLES.split(token):
                yield from ((run[n : n + 2], False) for n in range(max(len(run) - 1, bool(run))))
        elif words := _token_words(token):
            yield from ((word, token[0].isupper()) for word in words)
        else:
            yield token, False


def word_set(text: str) -> Words:
    return frozenset(word for word, _ in tokenize(text) if word not in MARKS)


def without_refusals(text: str, asked: str) -> Iterator[str]:
    """Yield the sentences without their clauses that refuse or hedge.

    Words that are quoted from the question refuse nothing.
    """
    asked = asked.replace("’", "'").lower()

    def refuses(clause: str) -> bool:
        return any(each.lower() not in asked for each in _REFUSAL.findall(clause))

    for sentence in _SENTENCE_END.split(text[:CHARACTERS_READ].replace("’", "'")):
        clauses = _TURN.split(sentence) if refuses(sentence) else [sentence]
        if kept := "; ".join(each for each in clauses if each.strip() and not refuses(each)):
            yield kept
