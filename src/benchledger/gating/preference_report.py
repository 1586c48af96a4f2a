"""Words a judge's preference as lines, which the commands and the notebook share."""

from collections.abc import Iterator

from benchledger.domain.errors import format_count
from benchledger.domain.preferences import Leaning, Preference, unjudged_in_words
from benchledger.domain.ranges import format_level
from benchledger.domain.values import Interval

_VERDICTS = {
    "better": "prefers the candidate",
    "worse": "prefers the baseline",
    "inconclusive": "shows no clear preference",
}


def preference_headline(found: Preference) -> str:
    """Return the verdict, and the win rate with its interval."""
    start = f"The judge {found.judge} "
    start += "gives no verdict" if found.problem else _VERDICTS[found.verdict]
    if found.win_rate is None or found.interval is None:
        return f"{start}."
    interval = f"{format_level(found.level)} interval {_format_range(found.interval)}"
    return f"{start}: the candidate's win rate is {found.win_rate:.1%} ({interval})."


def preference_details(found: Preference) -> Iterator[str]:
    """Yield lines on the counts, the pairs that were not judged, and the judge's leanings."""
    if found.win_rate is not None:
        ties = {"identical": found.identical, "changed with the order": found.inconsistent}
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in ties.items() if count)
        yield f"{found.counts}{f' ({kinds})' * bool(kinds)}. A tie counts as half a win."
    if found.problem:
        yield found.problem
    elif found.unjudged:
        yield f"Not judged: {unjudged_in_words(found.unjudged)}."
    if found.position:
        yield f"Position: the answer shown first wins {_format_leaning(found.position)}."
    if found.length:
        yield f"Length: the longer answer wins {_format_leaning(found.length)}."
    yield from (f"Warning. {each}" for each in found.warnings)


def _format_leaning(leaning: Leaning) -> str:
    interval, pairs = _format_range(leaning.interval), format_count(leaning.pairs, "pair")
    return f"{leaning.rate:.1%} (95% interval {interval}, {pairs})"


def _format_range(interval: Interval) -> str:
    return " to ".join(f"{100 * end:.1f}" for end in interval)
