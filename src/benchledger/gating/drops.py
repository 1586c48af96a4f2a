"""The checks that a score has not dropped: overall, by category, and in each gated metric."""

from collections.abc import Iterator, Sequence
from math import ceil, fsum

from benchledger.domain.decisions import CategoryChange
from benchledger.domain.errors import listing, suggestion
from benchledger.gating.cases import Case
from benchledger.gating.checks import (
    Checked,
    Finding,
    Values,
    checked,
    counted,
    exceeds,
    fewest_units,
    is_large,
    not_made,
)
from benchledger.gating.coverage import error_findings, left_out_findings
from benchledger.gating.testing import Tests, is_within_tolerance
from benchledger.history.pairing import paired
from benchledger.stats.binomial import at_least
from benchledger.stats.paired import Paired

_NO_DROP = "No drop is larger than chance explains."
_NAMED = 20
_FINEST_MARGIN = 0.01
_NOTABLE_DROP = 0.1
_OUR_CHECKS = ("score", "coverage", "categories", "min_score", "must_pass")

# A category that loses three quarters of the scale has collapsed, given this much evidence.
_NEARLY_ALL, _LOST_ITEMS, _LOST_ANSWERS = 0.75, 3, 6
# With less, its losses must be this unlikely at the rate of losses in the other categories.
_UNLIKELY = 0.01


def score_check(
    case: Case, tests: Tests | None, obstacles: Sequence[Finding], *, tested: bool
) -> Checked:
    """Unless it is `tested`, another check has found that the tests do not count."""
    values = Values(case.baseline[-1].score if case.baseline else None, case.candidate.score)
    if tests:
        values = Values(tests.overall.baseline_score, tests.overall.candidate_score, tests.interval)
    if obstacles:
        return checked("score", values, obstacles, "")
    if not (tests and tested and (tests.dropped or not case.stopped_early)):
        return not_made("score", values)
    held = _NO_DROP
    if (tolerance := case.rules.tolerance) is not None:
        held = f"A drop beyond the tolerance of {100 * tolerance:g} points is ruled out."
    return checked("score", values, _score_findings(case, tests), held)


def _score_findings(case: Case, tests: Tests) -> Iterator[Finding]:
    tolerance, test = case.rules.tolerance, tests.overall
    if tests.dropped:
        message = "The drop is larger than chance explains."
        if case.stopped_early:
            asked = f"{len(case.pairs)} of {len(case.after)} items"
            message = f"The drop was certain after {asked}, so the run stopped."
        yield Finding("significant_drop", message, "failed")
    elif tolerance is not None and not is_within_tolerance(tests.interval, case):
        margin = max(abs(tolerance + test.delta), _FINEST_MARGIN)
        yield Finding(
            "tolerance_not_shown",
            f"A drop beyond the tolerance of {100 * tolerance:g} points is neither shown nor ruled "
            f"out. {_what_would_decide(case, test, margin, tests.alpha)}",
        )
    elif is_large(case.drop, case.rules):
        yield _large_drop(case, test, tests.alpha)
    elif tolerance is None:
        yield from _lack_of_power(case, test, tests.alpha)


def metric_check(whole: Case, name: str, tests: Tests | None, *, tested: bool) -> Checked:
    case, title = whole.of_metric(name), f"metrics.{name}" if name in _OUR_CHECKS else name
    change = next((each for each in tests.metrics if each.metric == name), None) if tests else None
    before = whole.baseline[-1].metrics.get(name) if whole.baseline else None
    values = Values(before, whole.candidate.metrics.get(name))
    if change:
        values = Values(change.baseline, change.candidate, change.interval)
    errors = sum(outcome.errors for outcome in case.after.values())
    lacking = f" It has no value for {counted(errors, 'result')}." if errors else ""
    if not (tests and tested) or whole.stopped_early:
        return not_made(title, values, lacking)
    findings = list(error_findings(case))
    if change is None:
        return checked(title, values, findings or [_no_values(whole, case, name)], "")
    if change.regressed:
        message = (
            f"{name} dropped more than chance explains: {change.baseline:.1%} -> "
            f"{change.candidate:.1%} ({change.items} items)."
        )
        findings.append(Finding("metric_drop", message, "failed"))
    findings += left_out_findings(case)
    if not findings:
        test = paired(case.pairs)
        if is_large(case.drop, case.rules):
            findings.append(_large_drop(case, test, tests.measure_alpha))
        else:
            findings += _lack_of_power(case, test, tests.measure_alpha)
    held = f"No drop on {counted(change.items, 'item')} is larger than chance explains.{lacking}"
    return checked(title, values, findings, held)


def _no_values(whole: Case, case: Case, name: str) -> Finding:
    if any(outcome.scores for outcome in case.after.values()):
        old = whole.baseline[-1].run
        rescore = f"To score its answers anew: benchledger rescore {old} --to {case.version_name}"
        advice = rescore if whole.rescored else case.how_to_rebase
        return Finding("not_measured", f"The baseline has no value of {name}. {advice}")
    hint = suggestion(name, whole.candidate.metrics) or "It has no metrics."
    return Finding(
        "not_measured",
        f"The run has no value of {name}. {hint} Correct `metrics` in the gate's policy.",
    )


def _large_drop(case: Case, test: Paired, alpha: float) -> Finding:
    fell = f"{case.metric or 'The score'} fell by {100 * case.drop:.1f} points"
    if not is_large(-test.delta, case.rules):
        again = "" if case.metric else f" To ask again: benchledger resume {case.candidate.run}"
        return Finding("large_drop", f"{fell}, with the candidate's errors as wrong.{again}")
    return Finding(
        "large_drop",
        f"{fell}. That is too much to pass, though the test cannot tell it from chance. "
        + _what_would_decide(case, test, -test.delta, alpha),
    )


def _lack_of_power(case: Case, test: Paired, alpha: float) -> Iterator[Finding]:
    """The test could not have rejected, even if the candidate had got everything wrong."""
    needed = fewest_units(alpha)
    at_stake = len({new.entry.cluster for old, new in case.pairs if old.score})
    if test.units < needed:
        yield Finding(
            "too_few_items",
            f"On {_units(case, test)} no drop could be significant, so the test shows nothing. It "
            f"needs at least {needed} independent items; repeats do not count.",
        )
    elif at_stake < needed and (
        not exceeds(_NOTABLE_DROP, -test.delta) or not test.candidate_score
    ):
        yield Finding(
            "too_few_items",
            f"The baseline scores on only {at_stake} of {_units(case, test)}, so no drop could be "
            f"significant. The test needs at least {needed} such items.",
        )


def _units(case: Case, test: Paired) -> str:
    items = counted(len(case.pairs), "item")
    return items if test.units == len(case.pairs) else f"{counted(test.units, 'group')} ({items})"


def _what_would_decide(case: Case, test: Paired, drop: float, alpha: float) -> str:
    items, repeats = test.needed(drop, alpha)
    per_unit, fewest = len(case.pairs) / test.units, fewest_units(alpha)
    units = max(ceil(items / per_unit), fewest, test.units + 1)
    advice = counted(ceil(units * per_unit), "item")
    if per_unit > 1:
        advice += f" in {units:,} groups"
    if repeats and test.units >= fewest:
        advice += f", or {max(repeats, case.candidate.repeats + 1)} repeats of these on both sides,"
    return f"About {advice} would decide it."


def categories_check(case: Case, tests: Tests | None, *, tested: bool) -> Checked:
    """Its values are those of the category that fell most, of those that it names."""
    changes = tests.categories if tests else ()
    if not (tests and tested) or case.stopped_early:
        return not_made("categories", _values(changes))
    dropped = [each for each in changes if each.regressed]
    findings = [_category_drop(each) for each in dropped]
    collapsed = [n for n in collapsed_categories(case) if n not in {e.category for e in dropped}]
    if collapsed:
        needed = fewest_units(tests.category_alpha / len(case.categories))
        message = (
            f"{collapse_in_words(case, collapsed)} That is too much to pass, though the test "
            f"cannot tell it from chance. About {needed} or more independent items in each would "
            "decide it."
        )
        findings.append(Finding("category_collapse", message))
    named = dropped or [each for each in changes if each.category in collapsed]
    held = "No category collapsed"
    if count := sum(each.p_value is not None for each in changes):
        held += f", and none of the {count} that can be tested dropped more than chance explains"
    if changes and changes[0].delta < 0:
        held += f'. "{changes[0].category}" fell most'
    elif changes:
        held += f'. The figures are those of "{changes[0].category}"'
    return checked("categories", _values(named or changes), findings, f"{held}.")


def _values(changes: Sequence[CategoryChange]) -> Values:
    if not changes:
        return Values()
    return Values(changes[0].baseline_score, changes[0].candidate_score, changes[0].interval)


def _category_drop(change: CategoryChange) -> Finding:
    low, high = (f"{100 * end:+.1f}" for end in change.interval)
    message = (
        f'"{change.category}" dropped more than chance explains: {change.baseline_score:.1%} '
        f"-> {change.candidate_score:.1%} (interval {low} to {high}, {change.items} items)."
    )
    return Finding("category_drop", message, "failed")


def collapsed_categories(case: Case) -> list[str]:
    """Those that lost over half of their score, with errors as wrong, and not by a stray flip."""
    fallen = {
        name: part
        for name, part in case.categories.items()
        if is_large(part.drop, case.rules) and exceeds(part.drop, part.baseline_score / 2)
    }
    if not fallen:
        return []
    elsewhere = [pair for pair in case.asked_pairs if pair.candidate.entry.category not in fallen]
    losses = fsum(max(0, old.score - new.strict_score) for old, new in elsewhere)
    rate = (losses + 1) / (len(elsewhere) + 2)  # Laplace's rule, so that it is never zero.
    return [name for name, part in fallen.items() if _is_clear(part, rate, len(case.categories))]


def _is_clear(category: Case, rate: float, categories: int) -> bool:
    pairs = category.asked_pairs
    items = fsum(old.score - new.strict_score for old, new in pairs)
    answers = fsum((o.score - n.strict_score) * min(len(o.scores), n.asked) for o, n in pairs)
    if not exceeds(_NEARLY_ALL, category.drop) and (
        items >= _LOST_ITEMS or answers >= _LOST_ANSWERS
    ):
        return True
    return at_least(round(items), len(pairs), rate) * categories <= _UNLIKELY


def collapse_in_words(case: Case, names: Sequence[str]) -> str:
    parts = ((name, case.categories[name]) for name in names)
    each = (
        f'"{name}" ({part.baseline_score:.0%} -> {abs(part.baseline_score - part.drop):.0%}, '
        f"{counted(len(part.asked_pairs), 'item')})"
        for name, part in parts
    )
    return f"Collapsed: {listing(each, _NAMED)}."
