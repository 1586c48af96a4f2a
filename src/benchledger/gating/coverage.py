"""The coverage check: whether errors, or items without a baseline, could hide a drop."""

from collections.abc import Iterable, Iterator, Sequence
from math import fsum
from typing import Literal, NamedTuple

from benchledger.domain.errors import listing
from benchledger.gating.cases import Case
from benchledger.gating.checks import (
    LARGE_DROP,
    Checked,
    Finding,
    Values,
    checked,
    counted,
    exceeds,
    is_large,
    not_made,
)
from benchledger.history.pairing import Outcome, total_weight
from benchledger.stats.binomial import at_least
from benchledger.stats.means import estimate_score, weighted_mean

_SMALL_LOSS = 0.02
"""What the items without a baseline may take off the whole score, whatever they score."""
_BY_CHANCE = 0.05
_NAMED = 20


class _LeftOut(NamedTuple):
    """The candidate's items that have an answer and, for one cause, are not in the paired test."""

    cause: Literal["new", "unscored", "reused"]
    outcomes: Sequence[Outcome]
    share: float
    """Of the candidate's weight."""
    score: float
    expected: float
    """What they would score if nothing had changed."""

    @property
    def loss(self) -> float:
        return self.share * (self.expected - self.score)

    @property
    def greatest_loss(self) -> float:
        """Had the baseline got all of them right."""
        return self.share * (1 - self.score)


def coverage_check(case: Case, obstacles: Sequence[Finding], *, tested: bool) -> Checked:
    """Its values are the share of each side's weight that the paired test compares."""
    sides = [pair.baseline for pair in case.pairs], [pair.candidate for pair in case.pairs]
    shares = [
        total_weight(compared) / total_weight(whole.values()) if whole and case.baseline else None
        for compared, whole in zip(sides, (case.before, case.after), strict=True)
    ]
    values, findings = Values(shares[0], shares[1]), list(obstacles)
    if tested and not case.stopped_early:
        findings += [*error_findings(case), *_not_asked(case), *left_out_findings(case)]
    elif not findings:
        return not_made("coverage", values)
    elif findings[-1].code == "few_shared_items" and not case.unlike:
        scores = "".join(f"\n{_scores_of(part)}." for part in _left_out(case))
        findings[-1] = findings[-1]._replace(message=findings[-1].message + scores)
    held = f"{len(case.pairs):,} of the {len(case.after):,} items are compared"
    if case.candidate.errors:
        held += f", and the errors ({case.candidate.errors:,}) are within their limit"
    held += "".join(f". {_scores_of(part)}" for part in _left_out(case)) + "."
    return checked("coverage", values, findings, held)


def error_findings(case: Case) -> Iterator[Finding]:
    """Errors by weight, in the whole and within each category."""
    limit, (errors, results, share) = case.rules.max_error_rate, _errors(case)
    if not errors:
        return
    what = f"gave no value of {case.metric}" if case.metric else "are errors"
    advice = f"See: benchledger show {case.candidate.run}"
    struck = listing(categories_with_errors(case), _NAMED)
    if exceeds(max(share, errors / results), limit):
        where = f" Too many are in {struck}." if struck else ""
        yield Finding(
            "metric_errors" if case.metric else "errors",
            f"{errors:,} of {results:,} results {what}. That is {share:.1%} by weight, and the "
            f"limit is {limit:.1%}.{where} {advice}",
        )
    elif struck:
        yield Finding("category_errors", f"Too many results {what} in {struck}. {advice}")


def categories_with_errors(case: Case) -> Iterator[str]:
    """Each category whose errors are above the limit by more than chance, with their count."""
    limit = case.rules.max_error_rate
    for name, part in case.categories.items():
        errors, results, share = _errors(part)
        # In a small category, one stray error is above any usual limit.
        chance = at_least(max(errors, int(share * results)), results, limit) * len(case.categories)
        if exceeds(share, limit) and (share >= 0.5 or chance <= _BY_CHANCE):
            yield f'"{name}" ({errors:,} of {results:,})'


def left_out_findings(case: Case) -> Iterator[Finding]:
    """The items outside the paired test, where the candidate does badly enough on them."""
    parts = _left_out(case)
    outside = fsum(part.share for part in parts)
    whole_drop = case.drop * (1 - outside) + fsum(part.loss for part in parts)
    for part in parts:
        adds_up = part.loss > 0 and is_large(whole_drop, case.rules)
        if adds_up or _could_hide_a_drop(case, part, outside):
            yield Finding("left_out", f"{_scores_of(part)}. {_remedy(case, part)}")
            continue
        hidden = [f'"{name}"' for name in _categories_lost(case, part.cause)]
        if hidden:
            yield Finding(
                "left_out",
                f"{_scores_of(part)}, and they could hide a drop in {listing(hidden, _NAMED)}. "
                + _remedy(case, part),
            )


def _errors(case: Case) -> tuple[int, int, float]:
    """The count of errors, that of results, and the errors' share of the weight."""
    asked = [each for each in case.after.values() if each.asked]
    weight = fsum(each.weight * each.errors / each.asked for each in asked)
    errors, results = sum(each.errors for each in asked), sum(each.asked for each in asked)
    return errors, results, weight and weight / total_weight(asked)


def _not_asked(case: Case) -> Iterator[Finding]:
    """The baseline's items that the candidate's version lacks."""
    absent = _removed(case)
    share = total_weight(absent) / total_weight(case.before.values())
    if case.candidate.partial and absent:
        yield Finding(
            "partial",
            f"--limit left out {len(absent):,} of the baseline's {len(case.before):,} items. Run "
            "the whole benchmark.",
        )
    elif share > 0.5:
        yield Finding(
            "few_shared_items",
            f"Items with {share:.1%} of the baseline's weight are gone. {case.how_to_rebase}",
        )


def _removed(case: Case) -> list[Outcome]:
    return [old for content, old in case.before.items() if content not in case.after]


def _left_out(case: Case, *, replacements_only: bool = False) -> list[_LeftOut]:
    """With `replacements_only`, nothing is expected of a new item that takes no old one's place."""
    new, unscored, reused = [], [], []
    for content, outcome in case.after.items():
        if outcome.scores or outcome.reused:
            old = case.before.get(content)
            if old is None:
                new.append(outcome)
            elif not old.scores:
                unscored.append(outcome)
            elif not outcome.scores:
                reused.append(outcome)
    if not (new or unscored or reused):
        return []
    usual = 0.0 if replacements_only else _mean(old for old, _ in case.pairs)
    # Reworded items are new, and are expected to score as those did that are gone.
    gone = [old for old in _removed(case) if old.scores]
    replacing = min(1.0, total_weight(gone) / total_weight(new)) if new else 0
    causes: list[tuple[Literal["new", "unscored", "reused"], list[Outcome], float]] = [
        ("new", new, replacing * _mean(gone) + (1 - replacing) * usual),
        ("unscored", unscored, usual),
        ("reused", reused, _mean(case.before[each.entry.hash] for each in reused)),
    ]
    whole = total_weight(case.after.values())
    return [
        _LeftOut(cause, some, total_weight(some) / whole, _mean(some), expected)
        for cause, some, expected in causes
        if some
    ]


def _mean(outcomes: Iterable[Outcome]) -> float:
    rows = [(each.score if each.scores else each.strict_score, each.weight) for each in outcomes]
    return weighted_mean(*zip(*rows, strict=True)) if rows else 0.0


def _could_hide_a_drop(case: Case, part: _LeftOut, outside: float) -> bool:
    """`outside` is the share of the weight that is left out for any cause."""
    tolerance = case.rules.tolerance or 0
    if part.cause == "unscored":
        return exceeds(part.greatest_loss, max(case.rules.max_error_rate, tolerance))
    allowed = max(_SMALL_LOSS, tolerance)
    if part.cause == "new" and outside > 0.5:
        return exceeds(part.greatest_loss, allowed)
    rows = ((o.strict_score, o.weight, o.entry.cluster) for o in part.outcomes)
    scores, weights, clusters = zip(*rows, strict=True)
    _, (_, highest) = estimate_score(scores, weights, clusters, 1 - 2 * _BY_CHANCE)
    is_lower = highest < part.expected or not exceeds(LARGE_DROP, part.expected - part.score)
    return is_lower and exceeds(part.loss, allowed)


def _categories_lost(case: Case, cause: str) -> Iterator[str]:
    """Those that may have lost half of their items to this cause."""
    for name, category in case.categories.items():
        for part in _left_out(category, replacements_only=True):
            loss = part.greatest_loss if cause == "unscored" else part.loss
            if part.cause == cause and not exceeds(0.5, loss) and is_large(loss, case.rules):
                yield name


def _scores_of(part: _LeftOut) -> str:
    items = counted(len(part.outcomes), "item")
    which = {
        "new": f"the {items} that the baseline lacks (new or reworded)",
        "unscored": f"the {items} on which the baseline has no score",
        "reused": f"the {items} whose answers were reused",
    }[part.cause]
    usual = f", where {part.expected:.1%} was to be expected" if part.expected else ""
    return f"The candidate scores {part.score:.1%} on {which}{usual}"


def _remedy(case: Case, part: _LeftOut) -> str:
    old = case.baseline[-1]
    if part.cause == "reused":
        return "Run it without --reuse."
    if part.cause == "unscored" and case.metric and case.rescored:
        version = case.version_name
        return f"To give them a baseline: benchledger rescore {old.run} --to {version}"
    if part.cause == "unscored" and not (case.metric or old.imported or old.derived_from):
        return f"To give them a baseline: benchledger resume {old.run}"
    return (
        f"To give them a baseline, run the baseline's model on {case.version_name} and promote "
        f"that run. Or accept this score: benchledger promote {case.candidate.run}"
    )
