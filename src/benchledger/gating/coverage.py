"""The coverage check: whether errors, or items that only one run has, could hide a drop."""

from collections.abc import Iterator, Sequence
from math import fsum

from benchledger.domain.errors import counted, format_list
from benchledger.gating.cases import GateInput
from benchledger.gating.checks import (
    BY_CHANCE,
    LARGE_DROP,
    MOST_NAMED,
    Checked,
    GateFinding,
    Values,
    checked,
    exceeds,
    not_made,
    reaches,
)
from benchledger.gating.left_out import left_out_findings, left_out_scores
from benchledger.queries.pairing import total_weight
from benchledger.stats.binomial import at_least


def coverage_check(case: GateInput, obstacles: Sequence[GateFinding], *, tested: bool) -> Checked:
    """Its values are the share of each side's weight that the paired test compares."""
    sides = [pair.baseline for pair in case.pairs], [pair.candidate for pair in case.pairs]
    shares = [
        total_weight(compared) / total_weight(whole.values()) if whole and case.baseline else None
        for compared, whole in zip(sides, (case.before, case.after), strict=True)
    ]
    values, findings = Values(shares[0], shares[1]), list(obstacles)
    if tested and not case.stopped_early:
        findings += [*error_findings(case), *_removed_items(case), *left_out_findings(case)]
    elif not findings:
        return not_made("coverage", values)
    held = [f"{len(case.pairs):,} of the {len(case.after):,} items are compared."]
    if case.candidate.errors:
        held.append(f"The errors ({case.candidate.errors:,}) are within their limit.")
    if case.removed:
        held.append(f"The baseline has {counted(len(case.removed), 'item')} that this run lacks.")
    return checked("coverage", values, findings, " ".join([*held, *left_out_scores(case)]))


def error_findings(case: GateInput) -> Iterator[GateFinding]:
    """Errors by count and by weight, in the whole and within each category."""
    limit, (errors, results, share) = case.rules.max_error_rate, _errors(case)
    if not errors:
        return
    what = f"gave no value of {case.metric}" if case.metric else "are errors"
    advice = f"See: benchledger show {case.candidate.run}"
    struck = format_list(_categories_with_errors(case), MOST_NAMED)
    if exceeds(max(share, errors / results), limit):
        where = f" Too many are in {struck}." if struck else ""
        yield GateFinding(
            "metric_errors" if case.metric else "errors",
            f"{errors:,} of {results:,} results {what}. That is {share:.1%} by weight, and the "
            f"limit is {limit:.1%}.{where} {advice}",
        )
    elif struck:
        yield GateFinding("category_errors", f"Too many results {what} in {struck}. {advice}")


def _categories_with_errors(case: GateInput) -> Iterator[str]:
    limit = case.rules.max_error_rate
    for name, part in case.categories.items():
        errors, results, share = _errors(part)
        # In a small category, one stray error is above any usual limit.
        chance = at_least(max(errors, int(share * results)), results, limit) * len(case.categories)
        if exceeds(share, limit) and (exceeds(share, 0.5) or chance <= BY_CHANCE):
            yield f'"{name}" ({errors:,} of {results:,})'


def _errors(case: GateInput) -> tuple[int, int, float]:
    """The count of errors, that of results, and the errors' share of the weight."""
    asked = [each for each in case.after.values() if each.asked]
    weight = fsum(each.weight * each.errors / each.asked for each in asked)
    errors, results = sum(each.errors for each in asked), sum(each.asked for each in asked)
    return errors, results, weight and weight / total_weight(asked)


def _removed_items(case: GateInput) -> Iterator[GateFinding]:
    """Retiring some items is ordinary. An import that has shrunk may be from a tool that died."""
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
        names = format_list((f'"{name}"' for name in sorted(map(str, vanished))), MOST_NAMED)
        yield GateFinding("items_removed", f"The run lacks {lacks}, and all of {names}. {accept}")
    elif total_weight(removed) > whole / 2 or (
        case.candidate.imported and reaches(shrunk, LARGE_DROP)
    ):
        share = f"{total_weight(removed) / whole:.1%} of its weight"
        yield GateFinding("items_removed", f"The run lacks {lacks}, with {share}. {accept}")
