"""Splits items into sentences, and counts how many items hold each in much the same words.

This tells the text that items share, such as a policy or an instruction, from the text that is an
item's own, wherever in the item either stands.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from zlib import crc32

from benchledger.domain.items import Item

TOKEN = re.compile(r"-?\d+(?:[.,]\d+)*|[^\W\d]+|[-+*/×÷^=<>%]")
ANY_NUMBER = "0"

# A colon or a quotation mark ends a sentence too, since a pasted message often follows one.
_ENDS = '.!?:\\n"“”。！？：'
_SENTENCE = re.compile(rf'(?=.)(?:[^{_ENDS}]+|[.!?:](?![\s"”]))*[{_ENDS}]*\s*', re.DOTALL)
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")
_LONGEST_SENTENCE, _PIECE = 60, 12
"""In words. A longer sentence is cut into pieces of about the second length."""
_FEWEST_SHARERS = 3

Phrase = tuple[str, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Sentence:
    text: str
    """As it was written, with the space that follows it."""
    words: Phrase
    """In lower case, with every number masked."""
    numbers: Phrase
    capitalised: Phrase
    """The words that begin with a capital, in lower case."""


Fields = tuple[tuple[Sentence, ...], ...]
"""The sentences of an item's context, of its question, and of each of its variables."""


def split_items(items: Iterable[Item]) -> list[Fields]:
    """Split each item into sentences. Equal texts give the same `Sentence`, which is read once."""
    read = cache(lambda text: tuple(map(_read_sentence, _cut_if_long(text))))

    @cache
    def split(text: str) -> tuple[Sentence, ...]:
        return tuple(each for found in _SENTENCE.findall(text) for each in read(found))

    return [
        tuple(map(split, (item.context or "", item.question, *item.all_variables.values())))
        for item in items
    ]


def _cut_if_long(text: str) -> Iterator[str]:
    """Cut at words that their spelling chooses, so that a run of words is cut alike everywhere."""
    start = 0
    if text.count(" ") > _LONGEST_SENTENCE:
        for word in re.finditer(r"\b([^\W\d]+) +(?=\S)", text):
            if crc32(word[1].encode()) % _PIECE == 0:
                yield text[start : word.end()]
                start = word.end()
    yield text[start:]


def _read_sentence(text: str) -> Sentence:
    # Chinese and Japanese have no spaces, so each character counts as a word.
    plain = (
        text if text.isascii() else _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))
    )
    found = TOKEN.findall(plain)
    return Sentence(
        text,
        tuple([ANY_NUMBER if word[-1].isdigit() else word.casefold() for word in found]),
        tuple([word for word in found if word[-1].isdigit()]),
        tuple([word.casefold() for word in found if word[0].isupper()]),
    )


def phrases(words: Sequence[str], length: int) -> Iterator[Phrase]:
    """Yield each run of `length` consecutive words. A shorter text is a single phrase."""
    return zip(*(words[start:] for start in range(min(length, len(words)))), strict=False)


class Holders:
    """How many of some texts hold each three-word phrase, and each sentence."""

    def __init__(self, texts: Iterable[Iterable[Sentence]]) -> None:
        copies = Counter(words for text in texts for words in {each.words for each in text})
        self.of_phrase = Counter[Phrase]()
        for words, count in copies.items():
            own = set(phrases(words, 3))
            self.of_phrase.update(own if count == 1 else dict.fromkeys(own, count))
        self._of_sentence: dict[Phrase, int] = {}
        for words in filter(None, copies):
            counts = sorted(map(self.of_phrase.__getitem__, phrases(words, 3)))
            self._of_sentence[words] = counts[len(counts) // 2]

    def of(self, sentence: Sentence) -> int:
        """Return the median over the sentence's phrases, which a light rewording hardly moves."""
        return self._of_sentence.get(sentence.words, 0)

    def own(self, text: Sequence[Sentence]) -> list[Sentence]:
        """Return the sentences of a text, without those that far more hold than hold its rarest.

        The measure is relative, so a text that is repeated whole keeps all its sentences.
        """
        counts = list(map(self.of, text))
        most = max(_FEWEST_SHARERS - 1, 2 * min(filter(None, counts), default=0))
        return [each for each, count in zip(text, counts, strict=True) if 0 < count <= most]
