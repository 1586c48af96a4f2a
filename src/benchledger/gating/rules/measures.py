"""Tests the growth of measures such as cost and latency, and checks the policy's limits on it."""

from collections.abc import Iterator
from functools import cached_property
from statistics import fmean

import numpy as np

from benchledger.domain.decisions import Growth
from benchledger.domain.errors import format_count
from benchledger.domain.measures import MEASURES, format_amount, gated_measures
from benchledger.gating.inputs import GateInput
from benchledger.gating.rules.outcome import (
    LARGE_DROP,
    CheckOutcome,
    CheckValues,
    GateFinding,
    check_from_findings,
    min_units_to_reject,
    skipped_check,
)
from benchledger.queries.pairing import ItemOutcome
from benchledger.stats.paired import PairedTest

_LARGE_GROWTH = 2


class PairedMeasure:
    """One measure's value for each answer, on the items that have it in both runs."""

    def __init__(self, case: GateInput, name: str) -> None:
        self.name = name
        self.measure = MEASURES[name]
        self._before: list[list[float]] = []
        self._after: list[list[float]] = []
        self._clusters: list[str] = []
        for old, new in case.pairs:
            if (before := self._values(old)) and (after := self._values(new)):
                self._before.append(before)
                self._after.append(after)
                self._clusters.append(new.entry.cluster)

    def __len__(self) -> int:
        return len(self._clusters)

    @property
    def units(self) -> int:
        """The number of independent observations, which is the number of clusters."""
        return len(set(self._clusters))

    @cached_property
    def means(self) -> tuple[float, float]:
        """The baseline's and the candidate's mean, with every item counting equally."""
        return fmean(map(fmean, self._before)), fmean(map(fmean, self._after))

    @property
    def percentiles(self) -> tuple[float, float]:
        """The 95th percentile of the baseline's answers, and of the candidate's."""
        before, after = (
            float(np.quantile(np.concatenate(side), 0.95, method="higher"))
            for side in (self._before, self._after)
        )
        return before, after

    def growth(self, limit: float, alpha: float, share: float) -> Growth:
        """Test whether the mean grew by more than `limit`, at this test's `share` of `alpha`."""
        # The test looks for a drop, so the baseline is raised to the limit and both are negated.
        p_value = PairedTest(
            [[-(1 + limit) * fmean(before)] for before in self._before],
            [[-fmean(after)] for after in self._after],
            [1.0] * len(self),
            self._clusters,
        ).p_value
        return Growth(
            measure=self.name,
            baseline=self.means[0],
            candidate=self.means[1],
            limit=limit,
            p_value=p_value,
            adjusted_p_value=min(1.0, p_value / share),
            regressed=p_value <= alpha * share,
        )

    def describe(self) -> str:
        (a, b), (c, d) = (
            [format_amount(value, self.measure.unit) for value in both]
            for both in (self.means, self.percentiles)
        )
        return f"The mean {self.name} of an answer went from {a} to {b}, and p95 from {c} to {d}."

    def _values(self, outcome: ItemOutcome) -> list[float]:
        return [value for value in map(self.measure.value_of, outcome.results) if value is not None]


def measure_check(
    case: GateInput, amounts: PairedMeasure, growth: Growth | None, alpha: float | None
) -> CheckOutcome:
    """Make the check of one `max_growth` limit.

    `alpha` is None if the tests do not count, because a precondition failed or the run stopped
    early.
    """
    name = amounts.name
    values = CheckValues(*amounts.means) if amounts else CheckValues()
    if alpha is None:
        return skipped_check(name, values)
    if growth is None:
        sentences = (
            f"The limit on {name} cannot be checked, since the two runs do not both record it.",
            amounts.measure.hint,
            "Promote a run that records it, or remove it from `max_growth`.",
        )
        message = " ".join(filter(None, sentences))
        return check_from_findings(name, values, [GateFinding("not_measured", message)], "")
    limit = f"the limit of +{100 * growth.limit:g}%"
    allowed = (1 + growth.limit) * growth.baseline
    held = f"{amounts.describe()} The mean is within {limit}."
    if growth.candidate > allowed:
        held = f"{amounts.describe()} The mean is beyond {limit}, but chance could explain that."
    findings, needed = [], min_units_to_reject(alpha)
    if growth.regressed:
        message = f"{amounts.describe()} The mean grew beyond {limit}."
        findings.append(GateFinding(f"{name}_growth", message, "failed"))
    elif len(amounts) < (1 - LARGE_DROP) * len(case.pairs):
        message = f"Only {len(amounts):,} of {len(case.pairs):,} items have a {name} in both runs."
        findings.append(GateFinding("not_measured", f"{message} {amounts.describe()}"))
    elif amounts.units < needed:
        message = (
            f"{amounts.describe()} On {format_count(amounts.units, 'independent item')} "
            f"no growth could be significant. The test needs at least {needed}."
        )
        findings.append(GateFinding("too_few_items", message))
    elif _is_large_growth(name, allowed, growth.candidate):
        message = (
            f"{amounts.describe()} The mean is over twice what {limit} allows. That is too much to "
            "pass, though it rests on too few answers to tell from chance. A test needs at least "
            f"{needed} items on which it grew."
        )
        findings.append(GateFinding("large_growth", message))
    return check_from_findings(name, values, findings, held)


def ungated_growth_notes(case: GateInput) -> Iterator[tuple[str, str]]:
    """Yield a note on each measure that has no limit, and whose mean or p95 more than doubled."""
    for name in gated_measures():
        if name not in case.rules.max_growth and (amounts := PairedMeasure(case, name)):
            sides = amounts.means, amounts.percentiles
            if any(_is_large_growth(name, *both) for both in sides):
                yield "measure_grew", f"{amounts.describe()} The policy sets no limit on it."


def _is_large_growth(name: str, before: float, after: float) -> bool:
    return after > _LARGE_GROWTH * before + MEASURES[name].negligible
