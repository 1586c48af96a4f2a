"""Reads what an answer states, without a model, and groups the answers that state the same.

"Kilimanjaro" and "I believe the highest mountain in Africa is Mount Kilimanjaro [1]" state one
thing. The question's words, filler, citations, refusals and what is denied are no part of it. This
reading only directs a person's attention, and never gives a score.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import NamedTuple

import regex

from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.scoring.answers import announced_answers
from benchledger.scoring.base import question, targets
from benchledger.scoring.choice import Choice, is_option_letter
from benchledger.scoring.final_number import final_number
from benchledger.scoring.number_parsing import in_digits, lone_number
from benchledger.scoring.phrases import normalize_answer
from benchledger.scoring.short_answer import MONTHS, STOP, is_number, normalized_words
from benchledger.scoring.thinking import without_thinking
from benchledger.scoring.yes_no import YesNo, is_yes_or_no

Words = frozenset[str]

_CHARACTERS_READ = 700
_SENTENCES_READ = 2
"""Sentences of small talk, which name nothing, are read besides."""
_PHRASES_TRIED = 3
_LONGEST_FACT = 8
"""A reference with more words than this is a text, which no single phrase states."""
_SAME_TEXT = 0.6
"""The share of their words that two texts must have in common."""
_HABIT_SHARE, _HABIT_ANSWERS = 0.15, 4


def _vocabulary(text: str) -> Words:
    return frozenset(normalized_words(text))


_JOINERS = _vocabulary("of and or the und oder von van de du et ou y e da del")
_FILLER = _JOINERS | _vocabulary(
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
_DENIALS = _vocabulary(
    "not cannot never neither nor unlike rather instead nicht kein keine pas não non"
)
_CONTRASTS = _vocabulary("but sondern mais sino mas ma")
_LEAD_INS = _vocabulary("in at on with from located situated found according while although though")
_COPULAS = _vocabulary("is was are were")
_MARKS = frozenset(',;:()"“”，、')
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NOISE = re.compile(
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
_CODE = re.compile(r"[{}=\\^<>|]|\w[(*+]\w|\s[*+]\s+\d|\A\s*(?:select\b.*\bfrom\b|\[)", re.I | re.S)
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


class Statement(NamedTuple):
    """What an answer states."""

    head: Words
    """The phrase that it gives as the answer."""
    words: Words
    """All that it says in the same breath, which may name the answer in another way."""
    names: frozenset[Words] = frozenset()
    """The names among those words."""
    is_text: bool = False
    """Whether it answers at length, so that only the whole can agree with another."""

    def is_backed_by(self, other: "Statement") -> bool:
        if self.is_text or other.is_text:
            shared = len(self.words & other.words) / len(self.words | other.words)
            return shared >= _SAME_TEXT and _figures(self.words) == _figures(other.words)
        if other.head <= self.head:
            return bool(_figures(other.head)) or not _figures(self.head)
        own, others = _figures(self.head), _figures(other.head)
        is_named = self.head <= other.words or (
            not own and any(map(self.head.issuperset, other.names))
        )
        return is_named and (own <= others or not others)


class _Phrase(NamedTuple):
    words: list[str]
    is_name: bool
    is_firm: bool
    """Whether it is a number or a name, and not a word whose capital only opens a sentence."""
    is_aside: bool
    """Whether it comes before the main clause, as in "Unlike Kibo, it is Meru"."""
    is_denied: bool
    is_subject: bool
    """Whether it completes a name of the question's, as "Andrew" does "Lloyd Webber"."""


def _figures(words: Words) -> Words:
    """The numbers, months and denials, on which two answers cannot differ and still agree."""
    return frozenset(w for w in words if is_number(w) or w in MONTHS or w in _DENIALS)


def whole_statement(text: str) -> Statement:
    """Make a statement with which only the same text agrees."""
    words = frozenset([text])
    return Statement(words, words)


def _number_statement(value: Fraction) -> Statement:
    return whole_statement(f"{(Decimal(value.numerator) / value.denominator).normalize():f}")


@lru_cache(maxsize=100_000)
def _token_words(token: str) -> tuple[str, ...]:
    words = normalized_words(re.sub(r"(?<=\D)['’]s$", "", token))
    return tuple(re.sub(r"^(-?)0+(?=\d)|\.0+$", r"\1", w) for w in words if w != STOP)


def _tokens(text: str) -> Iterator[tuple[str, bool]]:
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


def _word_set(text: str) -> Words:
    return frozenset(word for word, _ in _tokens(text) if word not in _MARKS)


def habitual_words(answers: Sequence[str]) -> Words:
    """Find the words that a model uses whatever it is asked, in any language."""
    counts = Counter(word for each in answers for word in _word_set(each[:_CHARACTERS_READ]))
    least = max(_HABIT_ANSWERS, _HABIT_SHARE * len(answers))
    return frozenset(word for word, n in counts.items() if n >= least and not is_number(word))


def reference_words(items: Iterable[Item]) -> Words:
    """Collect the words of short references. They can be an answer, however often they are said."""
    short = {text for item in items for text in targets(item) if len(text.split()) <= _LONGEST_FACT}
    return frozenset().union(*map(_word_set, short))


class StatementReader:
    """Reads the answers to one item. Without the item, only the same words state the same."""

    def __init__(self, item: Item | None, habits: Words = frozenset()) -> None:
        self._item, self._habits = item, habits
        self._question = question(item) if item else ""
        self._references = targets(item) if item else []

    def read(self, answer: str) -> Statement | None:
        """Return what an answer states, or None if it states nothing, as a refusal does."""
        text = without_thinking(answer).strip()
        plain = normalize_answer(text)
        if len(plain) <= 1:
            return whole_statement(plain) if plain else None
        if (number := lone_number(plain)) and number.value is not None:
            return _number_statement(number.value)
        if choice := self._choice(text):
            return whole_statement(choice)
        text = _NOISE.sub(" ", text)
        announced = next(announced_answers(text), None)
        sentences = list(_without_refusals(announced.text if announced else text, self._question))
        if not sentences:
            return None
        phrases = self._phrases(sentences)
        if (value := self._number(text, phrases)) is not None:
            return _number_statement(value)
        if not announced and "```" in text:
            return whole_statement(plain)
        if _CODE.search(sentences[0]) or not phrases:
            return whole_statement(normalize_answer(announced.text) if announced else plain)
        return self._from_phrases(phrases, text)

    def is_reference(self, statement: Statement) -> bool:
        """Whether it states what a reference does, so that only the scorer can be at fault."""
        alike = (text for text, words in self._reference_words.items() if statement.head <= words)
        return any(
            own and own.head <= statement.head and statement.is_backed_by(own)
            for own in map(self.read, alike)
        )

    def resembles_reference(self, statement: Statement) -> bool:
        """Whether it shares a word with a reference, as a paraphrase of that may."""
        return any(not statement.words.isdisjoint(each) for each in self._reference_words.values())

    @cached_property
    def _reference_words(self) -> dict[str, Words]:
        return {text: _word_set(text) for text in self._references}

    @cached_property
    def _asks_for_number(self) -> bool:
        return any(map(lone_number, self._references))

    @cached_property
    def _is_text(self) -> bool:
        return all(len(each.split()) > _LONGEST_FACT for each in self._references)

    @cached_property
    def _names(self) -> Words:
        return (
            frozenset(word for word, has_capital in _tokens(self._question) if has_capital)
            - _FILLER
        )

    @cached_property
    def _asked(self) -> Words:
        return _word_set(self._question) - _FILLER

    @cached_property
    def _given(self) -> Words:
        """The words that say nothing here. Those that the question offers with "or" do."""
        asked = [word for word, _ in _tokens(self._question) if word not in _FILLER - {"or"}]
        offered = {
            word
            for at, each in enumerate(asked)
            if each == "or" and any(r - _FILLER <= {*asked} for r in self._reference_words.values())
            for word in asked[max(at - 1, 0) : at + 2]
        }
        return (frozenset(asked) - offered) | self._habits | _FILLER

    def _choice(self, text: str) -> str | None:
        """Read a yes, a no or an option's letter, if that is what the item asks for."""
        if not (self._item and self._references):
            return None
        if all(map(is_yes_or_no, self._references)):
            return YesNo().score(self._item, Response(text=text)).extracted
        if all(is_option_letter(each, self._item) for each in self._references):
            letter = Choice().score(self._item, Response(text=text)).extracted
            return letter and letter.lower()
        return None

    def _number(self, text: str, phrases: Sequence[_Phrase]) -> Fraction | None:
        """Read the number that an answer concludes on, if the item asks for one."""
        if not self._asks_for_number:
            return None
        is_worked_out = "=" in text or "\n" in text
        is_name = phrases and phrases[0].is_name and not _figures(frozenset(phrases[0].words))
        if is_name and not is_worked_out:
            return None
        found = final_number(text, self._question)
        return found.value if found else None

    def _phrases(self, sentences: Sequence[str]) -> list[_Phrase]:
        """Return the runs of new words in the first sentences that have any."""
        phrases: list[_Phrase] = []
        for count, own in enumerate(filter(None, map(list, map(self._phrases_of, sentences))), 1):
            phrases += own
            if count >= _SENTENCES_READ and not self._is_text and any(p.is_firm for p in phrases):
                break
        return phrases

    def _phrases_of(self, sentence: str) -> Iterator[_Phrase]:
        tokens = list(_tokens(sentence))
        words = [word for word, _ in tokens]
        has_lead_in = "," in words and (words[0] in _LEAD_INS or words[0].endswith("ing"))
        main_clause = words.index(",") if has_lead_in else 0
        for start, end in self._runs(tokens):
            beside = (*tokens[max(start - 1, 0) : start], *tokens[end : end + 1])
            own = [word for word in words[start:end] if word not in _JOINERS and word != ","]
            is_name = tokens[start][1]
            stands_alone = end == len(words) or words[end] in {
                ",",
                ";",
                "(",
                *_COPULAS,
                *self._asked,
            }
            yield _Phrase(
                own,
                is_name=is_name,
                is_firm=is_number(own[0]) or (is_name and (start > 0 or end > 1 or stands_alone)),
                is_aside=end <= main_clause,
                is_denied=self._is_denied(words[:start], words[end:]),
                is_subject=any(has_capital and word in self._names for word, has_capital in beside),
            )

    def _runs(self, tokens: Sequence[tuple[str, bool]]) -> Iterator[tuple[int, int]]:
        """Yield the bounds of each run of new words. A name or a date is a run of its own."""
        start = end = 0
        in_date = False
        for at, (word, has_capital) in enumerate((*tokens, (";", False))):
            if word in _JOINERS or (word == "," and in_date):
                continue
            is_figure = is_number(word) or word in MONTHS
            is_letter = len(word) == 1 and has_capital and word != "i" and at > 0
            is_new = word not in _MARKS and word not in _DENIALS and word not in self._given
            is_new = is_new or (is_figure and in_date) or (is_letter and word in _FILLER)
            if end > start and not (is_new and (is_figure or has_capital == tokens[start][1])):
                yield start, end
                start, in_date = end, False
            if is_new:
                start, end = start if end > start else at, at + 1
                in_date = in_date or word in MONTHS

    def _is_denied(self, before: list[str], after: list[str]) -> bool:
        """Whether a phrase is ruled out, as in "not in Rome" and "Rome is not the capital"."""
        if not _DENIALS.isdisjoint(
            self._given - self._habits
        ):  # The answer may only repeat the question's "not".
            return False
        while before and before[-1] in _FILLER and before[-1] not in _CONTRASTS:
            before.pop()
        is_ruled_out = after[1:2] == ["not"] and after[0] in _COPULAS and after[2:3] != ["only"]
        return is_ruled_out or not _DENIALS.isdisjoint(before[-1:])

    def _from_phrases(self, phrases: Sequence[_Phrase], text: str) -> Statement | None:
        if self._is_text:
            words = frozenset(word for each in phrases for word in each.words)
            if not _DENIALS.isdisjoint(_word_set(text[:_CHARACTERS_READ])):
                words |= {"not"}
            if not self._question:  # Its words would pass for agreement.
                return whole_statement(" ".join(sorted(words)))
            return Statement(words, words, is_text=True)
        if not (affirmed := [each for each in phrases if not each.is_denied]):
            return None
        likely = [each for each in affirmed if not each.is_subject] or affirmed
        likely.sort(key=lambda each: each.is_aside)
        head = next((each for each in likely[:_PHRASES_TRIED] if each.is_firm), likely[0])
        words = frozenset(word for each in affirmed for word in each.words)
        names = frozenset(frozenset(each.words) for each in likely if each.is_name and each.is_firm)
        return Statement(frozenset(head.words), words, names)


def _without_refusals(text: str, asked: str) -> Iterator[str]:
    """Yield the sentences without their clauses that refuse or hedge.

    Words that are quoted from the question refuse nothing.
    """
    asked = asked.replace("’", "'").lower()

    def refuses(clause: str) -> bool:
        return any(each.lower() not in asked for each in _REFUSAL.findall(clause))

    for sentence in _SENTENCE_END.split(text[:_CHARACTERS_READ].replace("’", "'")):
        clauses = _TURN.split(sentence) if refuses(sentence) else [sentence]
        if kept := "; ".join(each for each in clauses if each.strip() and not refuses(each)):
            yield kept


def group_statements(statements: Sequence[Statement]) -> list[Statement]:
    """Return for each statement the one that stands for its group.

    The statement that most others back takes them, and so on with the rest. Agreement is therefore
    never passed along a chain.
    """
    counts = Counter(statements)
    backers = {each: {o for o in counts if each.is_backed_by(o)} for each in counts}
    leaders: dict[Statement, Statement] = {}
    while waiting := [each for each in counts if each not in leaders]:
        leader = max(
            waiting,
            key=lambda each: (
                sum(counts[o] for o in backers[each] if o not in leaders),
                -len(each.words),
            ),
        )
        leaders |= {each: leader for each in backers[leader] if each not in leaders}
    return [leaders[each] for each in statements]
