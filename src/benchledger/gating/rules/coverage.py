"""Checks coverage: whether errors, filters, or items that only one run has could hide a drop.

An item is "left out" if the candidate answered it but it has no partner in the paired test: it is
new or reworded, its answer was reused, or the baseline has no score on it. The candidate's score on
such items is compared with the score that the baseline suggests for them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import fsum
from typing import Literal, NamedTuple

from benchledger.domain.errors import format_count, format_list
from benchledger.gating.inputs import GateInput
from benchledger.gating.rules.outcome import (
    LARGE_DROP,
    MAX_NAMES_LISTED,
    UNDECIDED_ALPHA,
    CheckOutcome,
    CheckValues,
    GateFinding,
    check_from_findings,
    exceeds,
    is_large_drop,
    reaches,
    skipped_check,
)
from benchledger.gating.rules.samples import gap_findings, sample_filter_findings
from benchledger.queries.pairing import ItemOutcome, mean_of, mean_score, paired_test, total_weight
from benchledger.stats.binomial import binomial_upper_tail
from benchledger.stats.means import estimate_score, weighted_mean

_Cause = Literal["new", "reworded", "unscored", "reused"]
_CAUSE_PHRASES: dict[_Cause, str] = {
    "new": "that the baseline lacks",
    "reworded": "whose content was edited",
    "unscored": "on which the baseline has no score",
    "reused": "whose answers were reused",
}
_SMALL_LOSS = 0.02
"""How much left-out items may take off the whole score, however badly they do."""
_STRAY_LOSSES = 2.5
"""Fewer lost items than this show nothing, unless they take `_HEAVY_LOSS` off the whole score."""
_HEAVY_LOSS = 0.1
_SIGNIFICANT_LOSSES = 4.5
"""More lost items than this, with none gained, would be significant in the paired test."""
_NEARLY_ALL = 0.8
"""Once more than this share of the weight is left out, full marks are expected on it."""


class _LeftOutGroup(NamedTuple):
    """The candidate's items that are left out of the paired test for one cause."""

    cause: _Cause
    outcomes: Sequence[ItemOutcome]
    share: float
    """Their share of the candidate's weight."""
    expected: float
    """What they would score if nothing had changed."""
    had_partners: bool
    """Whether most of them replace items on which the baseline has a score."""

    @property
    def score(self) -> float:
        return mean_score(self.outcomes)

    @property
    def loss(self) -> float:
        """How much their shortfall from `expected` takes off the whole score."""
        return self.share * (self.expected - self.score)

    @property
    def greatest_loss(self) -> float:
        """What `loss` would be if the baseline had got all of them right."""
        return self.share * (1 - self.score)

    def __str__(self) -> str:
        items = f"the {format_count(len(self.outcomes), 'item')} {_CAUSE_PHRASES[self.cause]}"
        usual = f", where {self.expected:.1%} was to be expected" if self.expected else ""
        return f"The candidate scores {self.score:.1%} on {items}{usual}."


def left_out_scores(case: GateInput) -> list[str]:
    """Return a sentence on the candidate's score for each cause of left-out items."""
    return [str(group) for group in _left_out_groups(case) if not case.candidate.is_unscored]


def left_out_findings(case: GateInput) -> Iterator[GateFinding]:
    """Yield a finding for each group of left-out items that could hide a drop."""
    if case.unpaired:
        yield from gap_findings(case)
        return
    groups = _left_out_groups(case)
    left_out_share = fsum(group.share for group in groups)
    whole_drop = case.drop * (1 - left_out_share) + fsum(group.loss for group in groups)
    for group in groups:
        if _is_too_low(case, group) or (group.loss > 0 and is_large_drop(whole_drop, case.rules)):
            why = ""
        elif left_out_share > _NEARLY_ALL and exceeds(group.greatest_loss, _SMALL_LOSS):
            compared = 1 - left_out_share
            why = f" Only {compared:.0%} of the run has a baseline, too little to judge them by."
        elif hidden := format_list(_categories_lost(case, group.cause), MAX_NAMES_LISTED):
            why = f" They could hide a drop in {hidden}."
        else:
            continue
        yield GateFinding("left_out", f"{group}{why} {_remedy(case, group.cause)}")


def _left_out_groups(case: GateInput, *, usual: float | None = None) -> list[_LeftOutGroup]:
    """Group the left-out items by cause, and work out the score to expect of each group.

    That is the baseline's score on the items with the same ids, or else on the items that are gone,
    or else `usual`, which defaults to the baseline's score on the shared items.
    """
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
    groups, whole = [], total_weight(case.after.values())
    for cause, some in rows.items():
        outcomes = [new for new, _ in some]
        weight, replacing_share = total_weight(outcomes), 1.0
        if cause in ("reworded", "reused"):
            expected = weighted_mean([old for _, old in some], [new.weight for new in outcomes])
        else:
            # An item without an id of its own gets a new one when it is reworded.
            replacing_share = (
                min(1.0, total_weight(gone.values()) / weight) if cause == "new" else 0
            )
            expected = replacing_share * mean_score(gone.values()) + (1 - replacing_share) * (
                usual or 0
            )
        groups.append(
            _LeftOutGroup(
                cause, outcomes, weight / whole, expected, had_partners=replacing_share >= 0.5
            )
        )
    return groups


def _is_too_low(case: GateInput, group: _LeftOutGroup) -> bool:
    """Whether left-out items score too far below what was expected for the check to hold.

    Where they replace items that had a score, five lost items are enough, however little they
    weigh.
    """
    tolerance, gap = case.rules.tolerance or 0, group.expected - group.score
    if group.cause == "unscored":
        return exceeds(group.greatest_loss, max(case.rules.max_error_rate, tolerance))
    lost = gap * len(group.outcomes)
    if not exceeds(group.loss, tolerance) or (lost < _STRAY_LOSSES and group.loss < _HEAVY_LOSS):
        return False
    if reaches(gap, LARGE_DROP):
        return exceeds(group.loss, _SMALL_LOSS) or (
            group.had_partners and lost > _SIGNIFICANT_LOSSES
        )
    rows = ((each.strict_score, each.weight, each.entry.cluster) for each in group.outcomes)
    scores, weights, clusters = zip(*rows, strict=True)
    _, (_, highest) = estimate_score(scores, weights, clusters, 1 - 2 * UNDECIDED_ALPHA)
    return highest < group.expected and exceeds(group.loss, _SMALL_LOSS)


def _categories_lost(case: GateInput, cause: _Cause) -> Iterator[str]:
    """Yield the quoted names of the categories that may have lost 50 points to this cause.

    A new item counts only where it replaces an old one.
    """
    for name, category in case.categories.items():
        for group in _left_out_groups(category, usual=0):
            loss = group.greatest_loss if cause == "unscored" else group.loss
            if group.cause == cause and reaches(loss, 0.5) and is_large_drop(loss, case.rules):
                yield f'"{name}"'


def _remedy(case: GateInput, cause: _Cause) -> str:
    """Say how to give the left-out items a baseline.

    It never suggests `resume`, which would have today's model fill in its own baseline.
    """
    if cause == "reused":
        return "Run it without --reuse."
    if cause == "unscored" and case.metric and case.rescored:
        old = case.baseline[-1].run
        return f"To give them a baseline: benchledger rescore {old} --to {case.version_name}"
    return (
        f"To give them a baseline, run the baseline's model on {case.version_name} and promote "
        f"that run. Or accept this score: benchledger promote {case.candidate.run}"
    )


def coverage_check(case: GateInput, unmet: Sequence[GateFinding], *, tested: bool) -> CheckOutcome:
    """Make the `coverage` check, which can be undecided but never fails.

    Its values are the share of each side's weight that the test compares.
    """
    shares = [
        total_weight(compared) / total_weight(whole.values()) if whole and case.baseline else None
        for compared, whole in zip(case.sides, (case.before, case.after), strict=True)
    ]
    values, findings = CheckValues(shares[0], shares[1]), list(unmet)
    if tested and not case.stopped_early:
        findings += [*error_findings(case), *_removed_item_findings(case), *left_out_findings(case)]
        findings += sample_filter_findings(case) if case.unpaired else _filter_findings(case)
    elif not findings:
        return skipped_check("coverage", values)
    held = [f"{case.compared:,} of the {len(case.after):,} items are compared."]
    if case.candidate.errors:
        held.append(f"The errors ({case.candidate.errors:,}) are within their limit.")
    if case.removed:
        held.append(
            f"The baseline has {format_count(len(case.removed), 'item')} that this run lacks."
        )
    held += [] if case.unpaired else left_out_scores(case)
    return check_from_findings("coverage", values, findings, " ".join(held))


def error_findings(case: GateInput) -> Iterator[GateFinding]:
    """Yield a finding if errors exceed the limit, by count, by weight or within a category."""
    limit, (errors, results, share) = case.rules.max_error_rate, _count_errors(case)
    if not errors:
        return
    what = f"gave no value of {case.metric}" if case.metric else "are errors"
    advice = f"See: benchledger show {case.candidate.run}"
    if case.candidate.sampled:
        advice = f"If that is usual for this traffic, raise `max_error_rate`. {advice}"
    categories = format_list(_categories_with_errors(case), MAX_NAMES_LISTED)
    if exceeds(max(share, errors / results), limit):
        where = f" Too many are in {categories}." if categories else ""
        yield GateFinding(
            "metric_errors" if case.metric else "errors",
            f"{errors:,} of {results:,} results {what}. That is {share:.1%} by weight, and the "
            f"limit is {limit:.1%}.{where} {advice}",
        )
    elif categories:
        yield GateFinding("category_errors", f"Too many results {what} in {categories}. {advice}")


def _categories_with_errors(case: GateInput) -> Iterator[str]:
    limit = case.rules.max_error_rate
    for name, part in case.categories.items():
        errors, results, share = _count_errors(part)
        # In a small category, one stray error is above any usual limit.
        chance = binomial_upper_tail(max(errors, int(share * results)), results, limit) * len(
            case.categories
        )
        if exceeds(share, limit) and (exceeds(share, 0.5) or chance <= UNDECIDED_ALPHA):
            yield f'"{name}" ({errors:,} of {results:,})'


def _count_errors(case: GateInput) -> tuple[int, int, float]:
    """Return the number of errors, the number of results, and the errors' share of the weight."""
    asked = [each for each in case.after.values() if each.asked]
    weight = fsum(each.weight * each.errors / each.asked for each in asked)
    errors, results = sum(each.errors for each in asked), sum(each.asked for each in asked)
    return errors, results, weight and weight / total_weight(asked)


def _filter_findings(case: GateInput) -> Iterator[GateFinding]:
    """Yield a finding if a content filter, in either run, keeps a drop from being seen.

    A filtered answer scores 0. That shows no loss where the baseline was wrong, and in the baseline
    it makes a gain that can offset the losses on other items.
    """
    newly = [
        (max(0, new.filtered / len(new.scores) - old.filtered / len(old.scores)), new.weight)
        for old, new in case.pairs
    ]
    share = max(mean_of(newly), mean_of([(rise, 1) for rise, _ in newly]))
    if exceeds(share, limit := case.rules.max_error_rate):
        items = format_count(sum(rise > 0 for rise, _ in newly), "item")
        yield GateFinding(
            "filtered",
            f"A content filter refused {items} that the baseline answered. That is {share:.1%}, "
            f"and the limit is {limit:.1%}. See: benchledger show {case.candidate.run} --items",
        )
    others = [pair for pair in case.pairs if not (pair.baseline.filtered and pair.delta > 0)]
    if 0 < len(others) < len(case.pairs):
        test = paired_test(others)
        if exceeds(-test.delta, case.rules.tolerance or 0) and (
            test.p_value <= UNDECIDED_ALPHA or is_large_drop(-test.delta, case.rules)
        ):
            items = format_count(len(case.pairs) - len(others), "item")
            yield GateFinding(
                "filtered_baseline",
                f"Without its gains on {items} that a content filter refused in the baseline, the "
                f"score falls by {-100 * test.delta:.1f} points. {case.how_to_rebase}",
            )


def _removed_item_findings(case: GateInput) -> Iterator[GateFinding]:
    """Yield a finding if the candidate lacks too many of the baseline's items.

    Retiring some items is ordinary. The limit is tighter for an import, since one that has shrunk
    may come from a tool that crashed.
    """
    if not (removed := case.removed):
        return
    whole = total_weight(case.before.values())
    lacks = f"{len(removed):,} of the baseline's {len(case.before):,} items"
    accept = f"If that is meant: benchledger promote {case.candidate.run}"
    shrunk = 1 - total_weight(case.after.values()) / whole
    kept = {case.category_now(old) for old in case.before.values()} & case.categories.keys()
    vanished = {case.category_now(old) for old in removed} - kept - {None}
    if case.candidate.partial:
        yield GateFinding("partial", f"--limit left out {lacks}. Run the whole benchmark.")
    elif vanished and shrunk > 0:
        names = format_list((f'"{name}"' for name in sorted(map(str, vanished))), MAX_NAMES_LISTED)
        yield GateFinding("items_removed", f"The run lacks {lacks}, and all of {names}. {accept}")
    elif total_weight(removed) > whole / 2 or (
        case.candidate.imported and reaches(shrunk, LARGE_DROP)
    ):
        share = f"{total_weight(removed) / whole:.1%} of its weight"
        yield GateFinding("items_removed", f"The run lacks {lacks}, with {share}. {accept}")
