"""Checks that a judge does not prefer the baseline's answers.

Only a significant preference for the baseline fails the check. A judge that could not have shown
one, for want of differing answers or because it goes by position or reads nothing, leaves it
undecided.
"""

from collections.abc import Iterator
from shlex import quote

from benchledger.domain.errors import format_count
from benchledger.domain.models import CALLABLE
from benchledger.domain.preferences import EVEN, Preference, unjudged_in_words
from benchledger.domain.values import Interval
from benchledger.gating.hypotheses import Tests
from benchledger.gating.inputs import GateInput
from benchledger.gating.rules.outcome import (
    CheckOutcome,
    CheckValues,
    GateFinding,
    check_from_findings,
    is_large_drop,
    min_units_to_reject,
    skipped_check,
)

_NAME = "preference"
_MOST_INCONSISTENT = 2 / 3
"""A judge that tosses a coin contradicts itself on half of the pairs."""
_MOST_UNSHARED = 0.2
_UNTESTED = GateFinding(
    "judge_untested",
    "The judge calls only ties or often contradicts itself. Its choices count once it has chosen "
    "between some answers and blank ones, which a gate asks it to.",
)
_UNDISCERNING = GateFinding(
    "judge_undiscerning",
    "The judge cannot tell an answer from a blank one, so its choices show nothing. Use a stronger "
    "judge, or a rubric that says what is better.",
)
_UNPAIRED = GateFinding(
    "not_judged",
    "A judge compares two answers to one question, and samples of traffic have other questions. "
    "For this benchmark, set gate: {preference: null}",
)


def preference_check(case: GateInput, tests: Tests | None, *, tested: bool) -> CheckOutcome:
    """Make the `preference` check. Its values are one half and the win rate."""
    found = case.preference
    if case.unpaired:
        return check_from_findings(_NAME, CheckValues(), [_UNPAIRED], "")
    if not (found and tested) or case.stopped_early:
        return skipped_check(_NAME, CheckValues())
    if found.problem or found.win_rate is None or found.interval is None:
        again = _command("To ask the judge", case, found) * ("not_judged" in found.unjudged)
        finding = GateFinding("not_judged", f"{found.problem}{again}")
        return check_from_findings(_NAME, CheckValues(), [finding], "")
    change = found.interval[0] - EVEN, found.interval[1] - EVEN
    values = CheckValues(EVEN, found.win_rate, change)
    unseen = list(_unshared_items(case))
    rest = f" Not judged: {unjudged_in_words(found.unjudged)}." * bool(found.unjudged)
    if found.identical == found.wins + found.losses + found.ties:
        return check_from_findings(_NAME, values, unseen, f"The answers are identical.{rest}")
    own = case.rules.preference.tolerance if case.rules.preference else None
    tolerance = case.rules.tolerance if own is None else own
    held = "The judge does not prefer the baseline more than chance explains"
    if tolerance is not None:
        held = f"A win rate below {EVEN - tolerance:.1%} is ruled out"
    findings = [*_findings(case, found, found.win_rate, change, tolerance), *unseen]
    return check_from_findings(_NAME, values, findings, f"{held} ({found.counts}).{rest}")


def _unshared_items(case: GateInput) -> Iterator[GateFinding]:
    """Yield a finding if much of the run has no baseline, since no judge has seen that part."""
    new = sum(content not in case.before for content in case.after)
    if new > _MOST_UNSHARED * len(case.after):
        yield GateFinding(
            "left_out",
            f"The baseline lacks {new:,} of the {len(case.after):,} items, so the judge cannot "
            f"compare those. {case.how_to_rebase}",
        )


def _findings(
    case: GateInput, found: Preference, rate: float, change: Interval, tolerance: float | None
) -> Iterator[GateFinding]:
    is_tolerated = tolerance is not None and change[0] >= -tolerance
    differing = found.wins + found.losses + found.ties - found.identical
    needed = min_units_to_reject((1 - found.level) / 2)
    if found.verdict == "worse" and not is_tolerated:
        yield GateFinding(
            "baseline_preferred",
            f"The judge prefers the baseline more than chance explains ({found.counts})."
            + _command("See", case, found),
            "failed",
        )
    elif found.verdict != "better" and found.inconsistent > _MOST_INCONSISTENT * differing:
        yield GateFinding(
            "judge_inconsistent",
            f"The order of the answers changed the judge's choice in {found.inconsistent:,} of "
            f"{format_count(differing, 'pair')}, so its ties show nothing. Use a stronger judge.",
        )
    elif found.verdict != "better" and not found.discerning:
        yield _UNTESTED if found.discerning is None else _UNDISCERNING
    elif tolerance is not None and not is_tolerated:
        yield GateFinding(
            "tolerance_not_shown",
            f"A win rate below {EVEN - tolerance:.1%} is neither shown nor ruled out "
            f"({found.counts}). More items would decide it.",
        )
    elif tolerance is None and found.informative < needed:
        yield GateFinding(
            "too_few_items",
            f"The judge had differing answers and a consistent choice on only "
            f"{format_count(found.informative, 'independent item')}, so no preference could be "
            f"significant ({found.counts}). It needs at least {needed}, or a `tolerance`.",
        )
    elif is_large_drop(EVEN - rate, case.rules.model_copy(update={"tolerance": tolerance})):
        yield GateFinding(
            "large_drop",
            f"The win rate is too low to pass, though the test cannot tell it from chance "
            f"({found.counts}). More items would decide it.",
        )


def _command(label: str, case: GateInput, found: Preference) -> str:
    if found.judge.startswith(CALLABLE):  # Only the program that gave it can ask it.
        return ""
    runs = f"{case.baseline[-1].run} {case.candidate.run}"
    return f" {label}: benchledger compare {runs} --judge {quote(found.judge)}"
