"""The candidate's items that have an answer and no partner in the paired test.

They are new, reworded or reused, or the baseline has no score on them. The candidate's score on
them is held against what the baseline leads one to expect.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import fsum
from typing import Literal, NamedTuple

from benchledger.domain.errors import counted, format_list
from benchledger.gating.cases import GateInput
from benchledger.gating.checks import (
    BY_CHANCE,
    LARGE_DROP,
    MOST_NAMED,
    GateFinding,
    exceeds,
    is_large,
    reaches,
)
from benchledger.queries.pairing import ItemOutcome, mean_score, total_weight
from benchledger.stats.means import estimate_score, weighted_mean

_Cause = Literal["new", "reworded", "unscored", "reused"]
_WHICH: dict[_Cause, str] = {
    "new": "that the baseline lacks",
    "reworded": "whose content was edited",
    "unscored": "on which the baseline has no score",
    "reused": "whose answers were reused",
}
_SMALL_LOSS = 0.02
"""What added items may take off the whole score, whatever they score."""
_STRAY_LOSSES = 2.5
"""Fewer lost items than this show nothing, unless they weigh `_HEAVY`."""
_HEAVY = 0.1
_SIGNIFICANT_LOSSES = 4.5
"""More lost items than this, with none gained, would be significant in the paired test."""
_NEARLY_ALL = 0.8


class _Part(NamedTuple):
    """The items that are left out for one cause."""

    cause: _Cause
    outcomes: Sequence[ItemOutcome]
    share: float
    """Of the candidate's weight."""
    expected: float
    """What they would score if nothing had changed."""
    had_partners: bool
    """Most of them stand in for items on which the baseline has a score."""

    @property
    def score(self) -> float:
        return mean_score(self.outcomes)

    @property
    def loss(self) -> float:
        """In the whole score."""
        return self.share * (self.expected - self.score)

    @property
    def greatest_loss(self) -> float:
        """Had the baseline got all of them right."""
        return self.share * (1 - self.score)

    def __str__(self) -> str:
        items = f"the {counted(len(self.outcomes), 'item')} {_WHICH[self.cause]}"
        usual = f", where {self.expected:.1%} was to be expected" if self.expected else ""
        return f"The candidate scores {self.score:.1%} on {items}{usual}."


def left_out_scores(case: GateInput) -> list[str]:
    return [str(part) for part in _parts(case)]


def left_out_findings(case: GateInput) -> Iterator[GateFinding]:
    parts = _parts(case)
    outside = fsum(part.share for part in parts)
    whole_drop = case.drop * (1 - outside) + fsum(part.loss for part in parts)
    for part in parts:
        if _is_too_low(case, part) or (part.loss > 0 and is_large(whole_drop, case.rules)):
            why = ""
        elif outside > _NEARLY_ALL and exceeds(part.greatest_loss, _SMALL_LOSS):
            why = f" Only {1 - outside:.0%} of the run has a baseline, too little to judge them by."
        elif hidden := format_list(_categories_lost(case, part.cause), MOST_NAMED):
            why = f" They could hide a drop in {hidden}."
        else:
            continue
        yield GateFinding("left_out", f"{part}{why} {_remedy(case, part.cause)}")


def _parts(case: GateInput, *, usual: float | None = None) -> list[_Part]:
    """`usual` is expected of an item without any partner: by default, the baseline's score."""
    gone = {old.entry.id: old for old in case.removed if old.scores}
    rows: dict[_Cause, list[tuple[ItemOutcome, float]]] = defaultdict(list)
    for content, new in case.after.items():
        old = case.before.get(content)
        if not (new.scores or new.reused):
            continue
        if old is None:
            former = gone.pop(new.entry.id, None)
            rows["reworded" if former else "new"].append((new, former.score if former else 0))
        elif not old.scores:
            rows["unscored"].append((new, 0))
        elif not new.scores:
            rows["reused"].append((new, old.score))
    if rows and usual is None:
        usual = mean_score(old for old, _ in case.pairs)
    parts, whole = [], total_weight(case.after.values())
    for cause, some in rows.items():
        outcomes = [new for new, _ in some]
        weight, paired = total_weight(outcomes), 1.0
        if cause in ("reworded", "reused"):
            expected = weighted_mean([old for _, old in some], [new.weight for new in outcomes])
        else:
            # An item without an id of its own gets a new one when it is reworded.
            paired = min(1.0, total_weight(gone.values()) / weight) if cause == "new" else 0
            expected = paired * mean_score(gone.values()) + (1 - paired) * (usual or 0)
        parts.append(_Part(cause, outcomes, weight / whole, expected, had_partners=paired >= 0.5))
    return parts


def _is_too_low(case: GateInput, part: _Part) -> bool:
    tolerance, gap = case.rules.tolerance or 0, part.expected - part.score
    if part.cause == "unscored":
        return exceeds(part.greatest_loss, max(case.rules.max_error_rate, tolerance))
    lost = gap * len(part.outcomes)
    if not exceeds(part.loss, tolerance) or (lost < _STRAY_LOSSES and part.loss < _HEAVY):
        return False
    if reaches(gap, LARGE_DROP):
        return exceeds(part.loss, _SMALL_LOSS) or (part.had_partners and lost > _SIGNIFICANT_LOSSES)
    rows = ((each.strict_score, each.weight, each.entry.cluster) for each in part.outcomes)
    scores, weights, clusters = zip(*rows, strict=True)
    _, (_, highest) = estimate_score(scores, weights, clusters, 1 - 2 * BY_CHANCE)
    return highest < part.expected and exceeds(part.loss, _SMALL_LOSS)


def _categories_lost(case: GateInput, cause: _Cause) -> Iterator[str]:
    """Those that may have lost half of their scale to this cause."""
    for name, category in case.categories.items():
        for part in _parts(category, usual=0):
            loss = part.greatest_loss if cause == "unscored" else part.loss
            if part.cause == cause and reaches(loss, 0.5) and is_large(loss, case.rules):
                yield f'"{name}"'


def _remedy(case: GateInput, cause: _Cause) -> str:
    """Not `resume`: that would have today's model fill in its own baseline."""
    if cause == "reused":
        return "Run it without --reuse."
    if cause == "unscored" and case.metric and case.rescored:
        old = case.baseline[-1].run
        return f"To give them a baseline: benchledger rescore {old} --to {case.version_name}"
    return (
        f"To give them a baseline, run the baseline's model on {case.version_name} and promote "
        f"that run. Or accept this score: benchledger promote {case.candidate.run}"
    )
