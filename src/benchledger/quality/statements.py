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
from functools import cached_property
from typing import NamedTuple

from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.quality.answer_words import (
    CHARACTERS_READ,
    CONTRASTS,
    COPULAS,
    DENIALS,
    FILLER,
    JOINERS,
    LEAD_INS,
    MARKS,
    NOISE,
    Words,
    tokenize,
    without_refusals,
    word_set,
)
from benchledger.scoring.answers import announced_answers
from benchledger.scoring.base import question, targets
from benchledger.scoring.choice import Choice, is_option_letter
from benchledger.scoring.final_number import final_number
from benchledger.scoring.number_parsing import lone_number
from benchledger.scoring.phrases import normalize_answer
from benchledger.scoring.short_answer import MONTHS, is_number
from benchledger.scoring.thinking import without_thinking
from benchledger.scoring.yes_no import YesNo, is_yes_or_no

_SENTENCES_READ = 2
"""More are read until one has a name or a number, since an answer may open with small talk."""
_PHRASES_TRIED = 3
_LONGEST_FACT = 8
"""A reference with more words than this is a text, which no single phrase states."""
_SAME_TEXT = 0.6
"""The share of their words that two texts must have in common."""
_HABIT_SHARE, _HABIT_ANSWERS = 0.15, 4
_CODE = re.compile(r"[{}=\\^<>|]|\w[(*+]\w|\s[*+]\s+\d|\A\s*(?:select\b.*\bfrom\b|\[)", re.I | re.S)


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
    """Whether it comes before the main clause, as in "Standing in Kenya, Elgon is the highest"."""
    is_denied: bool
    is_subject: bool
    """Whether it completes a name of the question's, as "Andrew" does "Lloyd Webber"."""


def _end_of_lead_in(tokens: Sequence[tuple[str, bool]]) -> int:
    """Return the place of the comma after an opening such as "At noon" or "Rising high", or 0."""
    words = [word for word, _ in tokens]
    if "," not in words or words.index(",") < 2:
        return 0
    is_participle = words[0].endswith("ing") and not tokens[1][1]
    return words.index(",") if is_participle or words[0] in LEAD_INS else 0


def _figures(words: Words) -> Words:
    """The numbers, months and denials, on which two answers cannot differ and still agree."""
    return frozenset(w for w in words if is_number(w) or w in MONTHS or w in DENIALS)


def whole_statement(text: str) -> Statement:
    """Make a statement with which only the same text agrees."""
    words = frozenset([text])
    return Statement(words, words)


def _number_statement(value: Fraction) -> Statement:
    return whole_statement(f"{(Decimal(value.numerator) / value.denominator).normalize():f}")


def habitual_words(answers: Sequence[str]) -> Words:
    """Find the words that a model uses whatever it is asked, in any language."""
    counts = Counter(word for each in answers for word in word_set(each[:CHARACTERS_READ]))
    least = max(_HABIT_ANSWERS, _HABIT_SHARE * len(answers))
    return frozenset(word for word, n in counts.items() if n >= least and not is_number(word))


def reference_words(items: Iterable[Item]) -> Words:
    """Collect the words of short references. They can be an answer, however often they are said."""
    short = {text for item in items for text in targets(item) if len(text.split()) <= _LONGEST_FACT}
    return frozenset().union(*map(word_set, short))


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
        text = NOISE.sub(" ", text)
        announced = next(announced_answers(text), None)
        sentences = list(without_refusals(announced.text if announced else text, self._question))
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
        return {text: word_set(text) for text in self._references}

    @cached_property
    def _asks_for_number(self) -> bool:
        return any(map(lone_number, self._references))

    @cached_property
    def _is_text(self) -> bool:
        return all(len(each.split()) > _LONGEST_FACT for each in self._references)

    @cached_property
    def _names(self) -> Words:
        return (
            frozenset(word for word, has_capital in tokenize(self._question) if has_capital)
            - FILLER
        )

    @cached_property
    def _asked(self) -> Words:
        return word_set(self._question) - FILLER

    @cached_property
    def _given(self) -> Words:
        """The words that say nothing here. Those that the question offers with "or" do."""
        asked = [word for word, _ in tokenize(self._question) if word not in FILLER - {"or"}]
        offered = {
            word
            for at, each in enumerate(asked)
            if each == "or" and any(r - FILLER <= {*asked} for r in self._reference_words.values())
            for word in asked[max(at - 1, 0) : at + 2]
        }
        return (frozenset(asked) - offered) | self._habits | FILLER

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
        tokens = list(tokenize(sentence))
        words = [word for word, _ in tokens]
        after_subject = {",", ";", "(", *COPULAS, *self._asked}
        main_clause = _end_of_lead_in(tokens)
        for start, end in self._runs(tokens):
            beside = (*tokens[max(start - 1, 0) : start], *tokens[end : end + 1])
            own = [word for word in words[start:end] if word not in JOINERS and word != ","]
            is_name = tokens[start][1]
            stands_alone = end == len(words) or words[end] in after_subject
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
            if word in JOINERS or (word == "," and in_date):
                continue
            is_figure = is_number(word) or word in MONTHS
            is_letter = len(word) == 1 and has_capital and word != "i" and at > 0
            is_new = word not in MARKS and word not in DENIALS and word not in self._given
            is_new = is_new or (is_figure and in_date) or (is_letter and word in FILLER)
            if end > start and not (is_new and (is_figure or has_capital == tokens[start][1])):
                yield start, end
                start, in_date = end, False
            if is_new:
                start, end = start if end > start else at, at + 1
                in_date = in_date or word in MONTHS

    def _is_denied(self, before: list[str], after: list[str]) -> bool:
        """Whether a phrase is ruled out, as in "not in Rome" and "Rome is not the capital"."""
        if not DENIALS.isdisjoint(
            self._given - self._habits
        ):  # The answer may only repeat the question's "not".
            return False
        while before and before[-1] in FILLER and before[-1] not in CONTRASTS:
            before.pop()
        is_ruled_out = after[1:2] == ["not"] and after[0] in COPULAS and after[2:3] != ["only"]
        return is_ruled_out or not DENIALS.isdisjoint(before[-1:])

    def _from_phrases(self, phrases: Sequence[_Phrase], text: str) -> Statement | None:
        if self._is_text:
            words = frozenset(word for each in phrases for word in each.words)
            if not DENIALS.isdisjoint(word_set(text[:CHARACTERS_READ])):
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
