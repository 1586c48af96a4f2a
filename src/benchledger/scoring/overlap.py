"""The `chrf`, `bleu` and `rouge_l` scorers, which measure overlap with reference texts."""

import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, Literal, Self

import regex

from benchledger.domain.items import Item
from benchledger.domain.responses import Score
from benchledger.domain.values import JsonObject
from benchledger.scoring.base import RuleScorer, ScoringError, Traits, shorten, targets
from benchledger.scoring.summed_metrics import CORPUS_BLEU, CORPUS_CHRF, SummedMetric

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
"""The scripts that put no spaces between words."""
_WORD = rf"(?V1)[{_UNSPACED}&&[\p{{L}}\p{{N}}]]\p{{M}}*|[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+"
_MOST_WORD_PAIRS = 10_000_000

_Tokenizer = Literal["13a", "intl", "zh", "char", "none"]


class _Sacrebleu(RuleScorer):
    """Scores an answer as a sentence, and keeps the counts that its corpus figure is made of."""

    traits = Traits(plain_metric_names=True, credits_overlap=True)
    summed_metric: ClassVar[SummedMetric]

    @abstractmethod
    def _metric(self, item: Item) -> Any:
        """Returns sacreBLEU's metric for this item."""

    def blank_statistics(self, item: Item) -> JsonObject:
        return self._score_text(item, "").statistics

    def _score_text(self, item: Item, answer: str) -> Score:
        metric, references = self._metric(item), [[target] for target in targets(item)]
        [counts] = metric._extract_corpus_statistics([answer], references)
        # A perfect BLEU comes out as 100.00000000000004.
        value = round(metric._compute_score_from_stats(counts).score / 100, 12)
        return Score(value=value, statistics={self.summed_metric.name: counts})


class Chrf(_Sacrebleu):
    """Gives chrF (Popović, 2015) against the best of the targets, with sacreBLEU's defaults."""

    name = "chrf"
    revision = 1
    summed_metric = CORPUS_CHRF

    def _metric(self, item: Item) -> Any:
        from sacrebleu.metrics.chrf import CHRF

        return CHRF()


class Bleu(_Sacrebleu):
    """Gives sacreBLEU's sentence BLEU, which leaves out the orders that a short answer lacks."""

    name = "bleu"
    revision = 1
    summed_metric = CORPUS_BLEU

    tokenize: _Tokenizer | None = None
    """One of sacreBLEU's tokenizers. Unless it is given, the targets' script decides."""

    def for_items(self, items: Sequence[Item]) -> Self:
        """Gives a dataset that is mostly in one unspaced script one tokenizer for all its items."""
        if not self.tokenize:
            for tokenizer, count in Counter(map(_tokenizer_for, items)).most_common(1):
                if tokenizer != "13a" and 2 * count > len(items):
                    return type(self)(tokenize=tokenizer)
        return self

    def _metric(self, item: Item) -> Any:
        return _sentence_bleu(self.tokenize or _tokenizer_for(item))


@cache
def _sentence_bleu(tokenizer: _Tokenizer) -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(tokenize=tokenizer, effective_order=True)


def _tokenizer_for(item: Item) -> _Tokenizer:
    """Chooses by the targets' script, since the default takes an unspaced sentence for one word."""
    text = " ".join(item.target)
    unspaced = "" if text.isascii() else "".join(regex.findall(_UNSPACED, text))
    if 5 * len(unspaced) <= sum(map(str.isalpha, text)):
        return "13a"
    return "char" if regex.search(r"\P{Han}", unspaced) else "zh"


class _Words:
    """Splits ASCII text as rouge-score does, but keeps the letters of every other script too."""

    @staticmethod
    def tokenize(text: str) -> list[str]:
        return regex.findall(_WORD, unicodedata.normalize("NFC", text).lower())


class RougeL(RuleScorer):
    """Gives the F-measure of ROUGE-L (Lin, 2004) against the best target, without stemming."""

    name = "rouge_l"
    revision = 1
    traits = Traits(credits_overlap=True)

    def _validate_target(self, target: str, item: Item) -> str | None:
        if _Words.tokenize(target):
            return None
        return f"its target {shorten(target)!r} has no words. Correct it, or score with chrf"

    def _score_text(self, item: Item, answer: str) -> Score:
        from rouge_score.rouge_scorer import RougeScorer

        given, wanted = (len(_Words.tokenize(text)) for text in (answer, " ".join(item.target)))
        if given * wanted > _MOST_WORD_PAIRS:
            raise ScoringError(
                f"rouge_l cannot compare an answer of {given:,} words with targets of {wanted:,}: "
                f"their product may be at most {_MOST_WORD_PAIRS:,}. Lower the model's "
                "max_tokens, or score with chrf."
            )
        best = RougeScorer(["rougeL"], tokenizer=_Words).score_multi(targets(item), answer)
        return Score(value=best["rougeL"].fmeasure)
