"""Finds a regression while a run is still going, by a test that may be looked at all along."""

from collections import defaultdict
from collections.abc import Iterable
from math import fsum

from benchledger.domain.hashing import text_hash
from benchledger.gating.cases import GateInput
from benchledger.queries.pairing import ItemOutcome
from benchledger.stats.sequential import Sequential

EARLY_SHARE = 0.5
"""Of a candidate's alpha. The tests at the end of the run get the rest."""


def random_order(run: str, clusters: Iterable[str]) -> list[str]:
    """It follows from the run's id, so the gate can go over the same evidence later."""
    return sorted(set(clusters), key=lambda cluster: text_hash(f"{run} {cluster}"))


class SequentialMonitor:
    """Counts clusters in their drawn order, not as they arrive: wrong answers may be quicker."""

    def __init__(self, case: GateInput) -> None:
        self.test = Sequential(case.rules.tolerance or 0.0)
        self._case = case
        self._members: dict[str, list[ItemOutcome]] = defaultdict(list)
        self._expected: dict[str, int] = defaultdict(int)
        for outcome in case.after.values():
            self._members[outcome.entry.cluster].append(outcome)
        for content in case.hashes.values():
            self._expected[case.after[content].entry.cluster] += case.candidate.repeats
        self._heaviest = max(fsum(o.weight for o in some) for some in self._members.values())
        self._waiting = random_order(case.candidate.run, self._members)[::-1]
        self._results = self._errors = 0

    def advance(self) -> None:
        """Count every cluster whose turn it is and whose results are all in."""
        while self._waiting:
            members = self._members[self._waiting[-1]]
            arrived = sum(len(outcome.scores) + outcome.errors for outcome in members)
            if arrived < self._expected[self._waiting[-1]]:
                return
            self._waiting.pop()
            self._results += arrived
            self._errors += sum(outcome.errors for outcome in members)
            self._count(members)

    def is_certain(self, alpha: float) -> bool:
        believable = self._errors <= self._case.rules.max_error_rate * self._results
        return believable and self.test.p_value <= alpha * EARLY_SHARE

    def _count(self, members: list[ItemOutcome]) -> None:
        changes = [
            (new.weight, new.score - old.score)
            for new in members
            if new.scores and (old := self._case.before.get(new.entry.hash)) and old.scores
        ]
        if changes:
            total = fsum(weight for weight, _ in changes)
            self.test.add(fsum(w * change for w, change in changes) / total, total / self._heaviest)
