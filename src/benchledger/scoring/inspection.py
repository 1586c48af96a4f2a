"""What can be known of a scorer before it runs: the metrics that it gives, and what it reads."""

from collections.abc import Iterator, Sequence

from benchledger.domain.items import Item
from benchledger.scoring.base import Scorer
from benchledger.scoring.episodes.environment import Environment
from benchledger.scoring.item_rules import ItemRules
from benchledger.scoring.judge.scorer import Judge
from benchledger.scoring.judge.verdicts import DIMENSIONS
from benchledger.scoring.own import OwnScorer
from benchledger.scoring.per_item import PerItem
from benchledger.scoring.several import Several

ANY = "*"
"""Ends a name whose rest is up to a user's code."""


def possible_metrics(scorer: Scorer, items: Sequence[Item]) -> Iterator[str]:
    match scorer:
        case ItemRules():
            yield from possible_metrics(scorer.inner, items)
            for limits in filter(None, (item.constraints for item in items)):
                yield "correct"
                if limits.restrict_the_answer:
                    yield "constraints_kept"
                if limits.injection_marker:
                    yield "injection_resisted"
        case Several():
            yield from possible_metrics(scorer.primary, items)
            for name, other in scorer.others.items():
                yield name
                yield from (f"{name}.{part}" for part in possible_metrics(other, items))
        case PerItem():
            for part in scorer.parts:
                yield from possible_metrics(part, items)
        case Judge():
            yield from DIMENSIONS
        case OwnScorer() | Environment():
            yield ANY


def reads_notes(scorer: Scorer) -> bool:
    """Whether it is given whole items, and so their metadata too."""
    match scorer:
        case ItemRules():
            return reads_notes(scorer.inner)
        case Several():
            return any(map(reads_notes, (scorer.primary, *scorer.others.values())))
        case PerItem():
            return any(map(reads_notes, scorer.parts))
    return isinstance(scorer, OwnScorer) and scorer.takes_item
