"""The `label` scorer, for a closed set of classes, and the test of whether a dataset has one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

from pydantic import field_validator

from benchledger.domain.errors import format_list
from benchledger.domain.items import Item
from benchledger.domain.responses import Score
from benchledger.domain.values import JsonObject
from benchledger.scoring.base import RuleScorer, Traits, shorten, targets
from benchledger.scoring.class_names import ClassNames, spelling_key
from benchledger.scoring.class_reading import read_class
from benchledger.scoring.phrases import has_phrase, normalize_text
from benchledger.scoring.summed_metrics import MACRO_F1

_LONGEST_CLASS = 60
_MOST_WORDS = 8
_NOT_A_NAME = re.compile(r"[{\[$€£]|[-+]?\d|.*\n|(?:\S+ ){2,}\S+[.!]\Z")
_WELL_KNOWN = frozenset(
    {"positive", "negative", "neutral", "mixed", "entailment", "not entailment", "contradiction"}
    | {"valid", "invalid", "spam", "not spam", "ham", "yes", "no", "maybe", "true", "false"}
    | {"safe", "unsafe", "toxic", "not toxic", "non toxic", "relevant", "irrelevant"}
    | {"supports", "refutes", "not enough info"}
)


class Label(RuleScorer):
    """Accepts a reply that gives the target's class, and no other."""

    name = "label"
    revision = 1
    traits = Traits(plain_metric_names=True)
    summed_metric = MACRO_F1

    labels: tuple[str, ...] = ()
    """The classes. Unless they are given, they are those of the dataset's targets."""

    @field_validator("labels", mode="before")
    @classmethod
    def _sort_labels(cls, given: Any) -> tuple[str, ...]:
        if not isinstance(given, list | tuple) or not all(isinstance(e, str | int) for e in given):
            raise ValueError("it should be a list of classes, such as [refund, billing]")
        labels = {str(each).strip() for each in given}
        if len(labels) == 1 or "" in labels:
            raise ValueError("it should list two or more classes, none of them blank")
        return tuple(sorted(labels))

    @cached_property
    def _names(self) -> ClassNames:
        return ClassNames(self.labels)

    def for_items(self, items: Sequence[Item]) -> Self:
        if self.labels:
            return self
        classes = _classes(each for item in items for each in _answers(item))
        return type(self)(labels=tuple(classes)) if len(classes) > 1 else self

    def answer_format(self, items: Sequence[Item]) -> str:
        # A dataset with a single class has no list, which would give its target away.
        labels = self.for_items(items).labels
        listed = ", ".join(f'"{label}"' for label in labels)
        among = f", where <label> is exactly one of: {listed}" if labels else ""
        return f'End your reply with a line of the form "ANSWER: <label>"{among}.'

    def _validate_target(self, target: str, item: Item) -> str | None:
        if not self.labels or self._names.named_by(target):
            return None
        return (
            f"its target {shorten(target)!r} is not among the labels ({format_list(self.labels)}). "
            "Add it to them, or correct it"
        )

    def blank_statistics(self, item: Item) -> JsonObject:
        return self._score_class(item, None).statistics

    def _score_text(self, item: Item, answer: str) -> Score:
        return self._score_class(item, read_class(answer, self._names_for(item)))

    def _names_for(self, item: Item) -> ClassNames:
        return self._names if self.labels else ClassNames(targets(item), complete=False)

    def _score_class(self, item: Item, said: str | None) -> Score:
        accepted = [self._names_for(item).named_by(each) or each for each in targets(item)]
        # The order of an item's targets is in no hash, so it must not decide the expected class.
        expected = said if said in accepted else min(accepted, default=None)
        statistics: JsonObject = {MACRO_F1.name: [expected, said]} if accepted else {}
        if said is None:
            details: JsonObject = {"reason": "It does not give exactly one of the classes."}
            return Score(value=0, unreadable=True, details=details, statistics=statistics)
        return Score(value=float(said in accepted), extracted=said, statistics=statistics)


def closed_classes(items: Sequence[Item]) -> list[str]:
    """Returns the classes, if the targets are evidently a closed set of them, and else [].

    The evidence is that a few short names answer many different questions.
    """
    # Copies of a row, or rewordings in one group, are no evidence that an answer recurs.
    distinct = {
        (item.group or item.request_hash(), frozenset(answers)): item
        for item in items
        if (answers := _answers(item))
    }
    single = [(item, min(answers)) for (_, answers), item in distinct.items() if len(answers) == 1]
    classes = _classes(each for item in items for each in _answers(item))
    counts = Counter(spelling_key(target) for _, target in single)
    if len(single) < 0.95 * len(distinct) or len(counts) < 2:
        return []
    if len(set(map(spelling_key, classes))) < len(classes):
        return []  # "Spam" beside "spam" may be one class or two.
    if counts.keys() <= _WELL_KNOWN:
        return classes
    are_names = sum(_is_name(target) for _, target in single) >= 0.9 * len(single)
    is_closed = are_names and _recur(counts, classes) and not _are_quoted(single, classes)
    return classes if is_closed else []


def _answers(item: Item) -> list[str]:
    return [] if item.is_unanswerable else targets(item)


def _classes(answers: Iterable[str]) -> list[str]:
    """Returns the distinct targets in order, less the rare respellings of a common one.

    One stray "Spam" would otherwise claim every reply that begins with a capital.
    """
    counts = Counter(answers)
    commonest: dict[str, int] = defaultdict(int)
    for name, count in counts.items():
        commonest[spelling_key(name)] = max(commonest[spelling_key(name)], count)
    return sorted(
        name for name, count in counts.items() if 4 * count > commonest[spelling_key(name)]
    )


def _is_name(target: str) -> bool:
    is_short = len(target) <= _LONGEST_CLASS and len(target.split()) <= _MOST_WORDS
    return is_short and not _NOT_A_NAME.match(target)


def _recur(counts: Counter[str], classes: Sequence[str]) -> bool:
    """Whether the targets repeat as classes do.

    The share of targets that occur once estimates the chance that one more item would bring a new
    answer (Good-Turing). Names such as card_arrival are evidence in themselves, and need less.
    """
    repeated = [count for count in counts.values() if count > 1]
    unseen = 1 - sum(repeated) / counts.total()
    if 2 * sum("_" in name for name in classes) > len(classes):
        return unseen <= 0.5
    # Many answers with a few questions each are facts, each asked in several ways.
    usual_count = 3 if len(repeated) <= 8 else 5
    return unseen <= 0.15 and len(repeated) > 1 and sum(repeated) >= usual_count * len(repeated)


def _are_quoted(labelled: Sequence[tuple[Item, str]], classes: Sequence[str]) -> bool:
    """Whether the answers are taken from passages, and not from a list of all the classes."""

    def is_quoted(item: Item, target: str) -> bool:
        shown = normalize_text(f"{item.context or ''} {item.question}")

        def shows(name: str) -> bool:
            return has_phrase(shown, normalize_text(name))

        return shows(target) and not all(map(shows, classes))

    sample = labelled[:: len(labelled) // 200 + 1]
    return len(classes) > 4 and sum(is_quoted(*each) for each in sample) >= 0.9 * len(sample)
