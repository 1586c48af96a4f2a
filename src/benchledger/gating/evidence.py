"""The figures and items behind a comparison, which no test depends on."""

from collections import defaultdict
from math import fsum
from typing import Any

from benchledger.gating.cases import GateInput
from benchledger.queries.pairing import ItemOutcome


def evidence(case: GateInput) -> dict[str, Any]:
    """Fields of a `Comparison`."""
    total = fsum(pair.candidate.weight for pair in case.pairs)
    cut_off = [pair for pair in case.pairs if any(r.truncated for r in pair.candidate.results)]
    return {
        "shared_items": len(case.pairs),
        "lost": sum(pair.delta < 0 for pair in case.pairs),
        "gained": sum(pair.delta > 0 for pair in case.pairs),
        "score_without_errors": case.candidate.score,
        "score_with_errors_as_wrong": case.strict_score,
        "truncated_delta": fsum(pair.delta * pair.candidate.weight / total for pair in cut_off),
        "left_out": _left_out(case) if case.baseline else {},
        "broken": tuple(o.entry.id for o in case.reversals if o.entry.hash not in case.flaky),
        "flaky": tuple(o.entry.id for o in case.reversals if o.entry.hash in case.flaky),
    }


def _left_out(case: GateInput) -> dict[str, tuple[str, ...]]:
    causes = defaultdict(list)
    for content, outcome in (case.before | case.after).items():
        if cause := _cause(case, case.before.get(content), case.after.get(content)):
            causes[cause].append(outcome.entry.id)
    return {cause: tuple(ids) for cause, ids in causes.items()}


def _cause(case: GateInput, old: ItemOutcome | None, new: ItemOutcome | None) -> str | None:
    if old is None or new is None:
        return "only_in_candidate" if old is None else "only_in_baseline"
    if new.errors and not new.scores:
        return "error"
    if not new.scores:
        return "reused" if new.reused else "not_asked"
    return None if old.scores else "unscored_in_baseline"
