"""Lists what may explain a drop between two prompts, each with its prior probability."""

from collections.abc import Sequence
from itertools import combinations
from math import comb
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchledger.domain.bisections import BisectionOutcome

Flags = NDArray[np.bool_]
Relation = Literal["together", "separately", "either"]
"""Edits are harmful only together, or each loses other items, or each loses the same ones."""

SHARES = np.array([0.35, 0.55, 0.75, 0.95])
"""The possible shares of the lost items that follow the cause."""


class _Kind(NamedTuple):
    """A kind of explanation, with the prior weight that all of that kind share."""

    outcome: BisectionOutcome
    prior: float
    size: int = 0
    relation: Relation | None = None
    outside: bool = False
    is_drop: bool = True
    parts: tuple[float, float, float] | None = None
    """How its causes divide the items, if not evenly."""
    alone: int | None = None
    """Which of three edits is a cause by itself, if the other two are one together."""


_KINDS = (
    _Kind("culprit", 0.52, 1),
    _Kind("culprit", 0.03, 1, outside=True),
    _Kind("culprit", 0.07, 2, "together"),
    _Kind("culprit", 0.2, 2, "separately"),
    _Kind("culprit", 0.03, 2, "separately", parts=(0.78, 0.22, 0)),
    _Kind("culprit", 0.03, 2, "separately", parts=(0.22, 0.78, 0)),
    _Kind("culprit", 0.03, 2, "either"),
    _Kind("culprit", 0.01, 3, "together"),
    *(_Kind("culprit", 0.004, size, "together") for size in (4, 5, 6)),
    _Kind("culprit", 0.15, 3, "separately"),
    *(_Kind("culprit", 0.01, 3, alone=place) for place in range(3)),
    _Kind("outside", 0.08, outside=True),
    _Kind("no_drop", 0.02),  # The bad end's run was a passing fault.
    _Kind("no_drop", 1.2, is_drop=False),  # A drop that shows in the runs outweighs this at once.
    _Kind("no_drop", 0.02, 1, is_drop=False),  # An edit gains as much as it loses.
)

_Cause = tuple[tuple[int, ...], bool]
"""Some edits, and whether it takes all of them to lose items, or else any one."""
_ALWAYS: _Cause = (), True
_NEVER: _Cause = (), False


def _causes(kind: _Kind, edits: tuple[int, ...]) -> list[_Cause]:
    if not edits:
        return [_ALWAYS if kind.outside else _NEVER]
    if kind.relation == "separately":
        return [((edit,), True) for edit in edits]
    if kind.alone is not None:
        alone = edits[kind.alone]
        return [((alone,), True), (tuple(edit for edit in edits if edit != alone), True)]
    return [(edits, kind.relation != "either"), *[_ALWAYS] * kind.outside]


class DropExplanations:
    """Lists the explanations. Each has one to three causes, among which its items are divided."""

    def __init__(self, edits: int, suspects: Sequence[int]) -> None:
        """Larger sets than pairs are too many to list, so they are made around the `suspects`."""
        triples: set[tuple[int, ...]] = {*combinations(sorted(suspects), 3)}
        triples |= {tuple(sorted({*suspects[:2], edit})) for edit in range(edits)}
        findings: dict[tuple[BisectionOutcome, tuple[int, ...]], int] = {}
        self.kinds: list[_Kind] = []
        causes: dict[_Cause, int] = {((edit,), True): edit for edit in range(edits)}
        rows, parts, priors, found = [], [], [], []
        for kind in _KINDS:
            among = range(edits) if kind.size < 3 else sorted(suspects)
            listed = sorted(triples) if kind.size == 3 else combinations(among, kind.size)
            for chosen in (each for each in listed if len(each) == kind.size):
                own = _causes(kind, chosen)
                numbers = [causes.setdefault(cause, len(causes)) for cause in own]
                rows.append((numbers * 3)[:3])
                parts.append(kind.parts or [(n < len(own)) / len(own) for n in range(3)])
                priors.append(kind.prior / comb(edits, kind.size))
                finding = kind.outcome, chosen if kind.outcome == "culprit" else ()
                found.append(findings.setdefault(finding, len(findings)))
                self.kinds.append(kind)
        self.findings, self.finding = list(findings), np.array(found)
        """What can be reported, the single edits first, and which of that each explanation is."""
        self.blamed = np.zeros((len(findings), edits))
        for number, (_, blamed) in enumerate(findings):
            self.blamed[number, list(blamed)] = 1
        self.causes, self.parts = np.array(rows), np.array(parts)
        # Beside much churn, a cause of few items cannot be told from a harmless edit.
        uneven = [bool(kind.parts) for kind in self.kinds]
        by_share = np.where(np.outer(uneven, SHARES.max() > SHARES), -np.inf, 0)
        self.log_priors = np.log(priors)[:, None] + by_share
        self.is_drop = np.array([kind.is_drop for kind in self.kinds])
        self.has_cause = self.is_drop | np.array([kind.size > 0 for kind in self.kinds])
        self._members = np.zeros((len(causes), edits))
        for number, (members, _) in enumerate(causes):
            self._members[number, list(members)] = 1
        self._needed = np.array([len(members) if needs_all else 1 for members, needs_all in causes])

    def present(self, subsets: Flags) -> Flags:
        """Return whether each cause is in each subset. The first causes are the single edits."""
        present: Flags = self._members @ subsets >= self._needed[:, None]
        return present
