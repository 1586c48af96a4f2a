"""The posterior of which edits lost items, and the question whose answers would tell most.

The question is the one with the most expected information (Lindley, 1956): a subset of the edits,
and a few of the lost items. Under each explanation of the drop, only a share of those items follows
the cause. The others are churn: they are noisy anyway, or any change of wording may flip them, or
they follow some harmless edit. The items that were gained say how large that rest is.
"""

from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchledger.stats.bisection import (
    SUREST,
    FlippedItems,
    ScoresAtEnds,
    SearchResult,
)
from benchledger.stats.edit_explanations import SHARES, DropExplanations, Flags, Relation
from benchledger.stats.step_belief import Floats, entropy

_Question = tuple[frozenset[int], list[int]]


class HarmfulEdits(NamedTuple):
    edits: tuple[int, ...]
    relation: Relation | None = None
    """None for one edit, and where the answers do not tell."""
    partly_outside: bool = False
    """Whether some of the items are probably lost without any edit, too."""
    is_partial: bool = False
    """Whether many of the items still fail once these edits are undone."""


ITEMS_A_ROUND = 3

_FEW_ITEMS, _MOST_ITEMS = 15, 80
_MOST_REPEATS = 4
_SAMPLED_EXPLANATIONS = 160
_RANDOM_SUBSETS = 16
_MIN_INFORMATION = 2e-4
_MIN_SUSPICION = 0.02
_SAMPLE, _MUCH = 8, 0.18
"""The items to ask with the culprit undone, and the share beyond churn that may still fail."""
_MIN_DOUBT, _SURE_OF_DETAIL = 0.02, 0.9

_FOLLOWERS = np.array([[0.015, 0.985], [0.25, 0.95], [0.05, 0.7], [0.3, 0.7]])
"""How often such an item may fail without the cause, and with it."""
_CHURN = np.array(
    [
        [0.15] * 3,
        [0.5] * 3,
        [0.85] * 3,
        [0.015, 0.1, 0.985],
        [0.015, 0.4, 0.985],
        [0.015, 0.8, 0.985],
    ]
)
"""How often another item may fail with no edit, with some, and with all of them."""

# A row is a regime: a model that samples, one that any change of wording unsettles, and one in
# which each harmless edit flips a few items of its own. The columns weigh the tables' rows above.
_FOLLOWER_PRIOR = np.array([[0.4, 0.2, 0.2, 0.2], [0.6, 0.2, 0.1, 0.1], [0.88, 0.04, 0.04, 0.04]])
_CHURN_PRIOR = np.array(
    [
        [0.25, 0.42, 0.25, 0.02, 0.02, 0.01],
        [0.03, 0.04, 0.03, 0.35, 0.35, 0.1],
        [0.03, 0.04, 0.03, 0.04, 0.04, 0.02],
    ]
)
_FOLLOWS_HARMLESS_EDIT = 1 - _CHURN_PRIOR.sum(axis=1)
_REGIME_PRIOR = np.array([0.5, 0.25, 0.25])
_UNEXPLAINED = 0.02
"""The prior weight of all other patterns, such as a prompt that is harmful by its mere length."""


def evidence_of_drop(items: Sequence[ScoresAtEnds]) -> Floats:
    """Return, for each of `SHARES`, how much likelier the losses and gains are than by chance.

    Churn gains as much as it loses. If a share r of the losses is no churn, a change is a loss with
    probability 1 / (2 - r). A harmful edit may gain items too, so r can be below the share.
    """
    changes = np.array([fmean(each.bad) - fmean(each.good) for each in items])
    counts = changes * np.abs(changes).sum() / (changes**2).sum()
    losses, gains = -counts[counts < 0].sum(), counts[counts > 0].sum()
    logs = losses * np.log(2 / (2 - SHARES)) + gains * np.log(2 * (1 - SHARES) / (2 - SHARES))
    evidence: Floats = np.logaddexp.accumulate(logs) - np.log(np.arange(1, len(logs) + 1))
    return evidence


class SubsetAnswers:
    """How often each lost item was asked with each subset of the edits, and how often it failed."""

    def __init__(self, edits: int, flipped: FlippedItems) -> None:
        self.edits, self.items = edits, min(len(flipped.positions), _MOST_ITEMS)
        self.ends = frozenset[int](), frozenset(range(edits))
        self.broken: set[frozenset[int]] = set()
        self.failures_in_a_row = 0
        self.reached = 0
        """How many of the items have been asked. They are taken in order."""
        self._marks = flipped.pass_marks
        self._cells: dict[frozenset[int], Floats] = {}
        self._failures = np.zeros(self.items)
        passes, totals = flipped.stored[: self.items].T
        # The pass and the failure for which an item was chosen are in the priors already.
        stored = np.stack([passes, totals - passes], axis=1)
        self._stored = np.maximum(stored - np.eye(2)[:, :, None], 0)

    @property
    def has_good_end(self) -> bool:
        """Without an answer of the good end, no edit can be told from a cause outside."""
        return bool(self.counts(self.ends[0])[:2].any())

    def of_good_end(self) -> _Question | None:
        """Return a question that asks the next few items without any edit, if one is left."""
        worth = self.worth(self.ends[0]) * (self.ends[0] not in self.broken)
        items = np.argsort(-worth, kind="stable")[:ITEMS_A_ROUND]
        return (self.ends[0], items[worth[items] > 0].tolist()) if worth.any() else None

    def calls_of(self, subset: frozenset[int]) -> int:
        return int(self.counts(subset).sum())

    def give_up(self, subset: frozenset[int]) -> None:
        self.broken.add(subset)
        self.failures_in_a_row += 1

    def add(
        self, subset: frozenset[int], items: Sequence[int], scores: Sequence[float | None]
    ) -> None:
        counts = self._cells[subset] = self.counts(subset)
        for item, score in zip(items, scores, strict=True):
            counts[2 if score is None else int(score <= self._marks[item]), item] += 1
            self._failures[item] += score is None
            self.failures_in_a_row = self.failures_in_a_row + 1 if score is None else 0
        self.reached = max(self.reached, max(items) + 1)

    def worth(self, subset: frozenset[int]) -> Floats:
        """Return the weight that one more answer to each item would have."""
        asked = self.counts(subset).sum(axis=0)
        # An item whose calls fail, as a long one's may, would otherwise be chosen for ever.
        reliable = 0.5 ** (self._failures + self.counts(subset)[2].sum())
        worth: Floats = (np.sqrt(asked + 1) - np.sqrt(asked)) * (asked < _MOST_REPEATS) * reliable
        return worth

    def weighted(self) -> tuple[list[frozenset[int]], Floats]:
        """Return the subsets, and their passes and failures by subset, outcome and item.

        A model at temperature 0 repeats itself, so k answers to a question count as the root of k.
        """
        counts = np.array([*self._stored, *(each[:2] for each in self._cells.values())])
        weights = np.sqrt(np.maximum(counts.sum(axis=1, keepdims=True), 1))
        return [*self.ends, *self._cells], counts / weights

    def flags(self, subsets: Sequence[frozenset[int]]) -> Flags:
        return np.array([[edit in each for each in subsets] for edit in range(self.edits)])

    def counts(self, subset: frozenset[int]) -> Floats:
        """Passes, failures and calls without an answer, by item."""
        return self._cells.get(subset, np.zeros((3, self.items)))


_explanations = lru_cache(maxsize=4)(DropExplanations)


class EditBelief:
    """The posterior over regimes, explanations, and the share of the items that follows the cause.

    Axes are named r (regime), h (explanation), c (cause), l (level of noise), s (subset), i (item).
    """

    def __init__(self, answers: SubsetAnswers, evidence: Floats, suspects: Sequence[int]) -> None:
        self._answers, self._evidence = answers, evidence
        self._used = answers.items if answers.items <= _FEW_ITEMS else answers.reached
        self._all = known = _explanations(
            answers.edits, (*sorted(suspects[:2]), *sorted(suspects[2:]))
        )
        subsets, counts = answers.weighted()
        # Items that are still to be asked say nothing yet, but a few of them are the next choice.
        counts = counts[:, :, : max(answers.reached + 2 * ITEMS_A_ROUND, _FEW_ITEMS)]
        flags = answers.flags(subsets)
        self._following = _likelihood(_FOLLOWERS[:, known.present(flags).astype(int)], counts)
        self._churning = _likelihood(_CHURN[:, _extent(flags)], counts)
        self._followed = np.tensordot(_FOLLOWER_PRIOR, self._following, 1)
        harmless = self._followed[:, : answers.edits].mean(axis=1)
        self._churn = _CHURN_PRIOR @ self._churning + _FOLLOWS_HARMLESS_EDIT[:, None] * harmless
        self._shares = np.outer(known.has_cause, SHARES)
        logs = np.array([self._log_likelihood(regime) for regime in range(len(_REGIME_PRIOR))])
        logs += known.log_priors + np.outer(known.is_drop, evidence)
        logs += np.log(_REGIME_PRIOR)[:, None, None]
        self._joint = np.exp(logs - logs.max())
        total = logs.max() + np.log(self._joint.sum())
        self._joint /= self._joint.sum()
        self._posterior = self._joint.sum(axis=(0, 2))
        unexplained = self._log_unexplained(subsets, counts, evidence)
        self._explained = float(np.exp(total - np.logaddexp(total, unexplained)))
        self._findings = np.bincount(known.finding, self._posterior)

    def _log_unexplained(
        self, subsets: Sequence[frozenset[int]], counts: Floats, evidence: Floats
    ) -> float:
        """Weigh that each subset is harmful or not by no rule, as its own answers suggest.

        Without this rival, the least wrong of the listed explanations would seem certain.
        """
        used, (nothing, everything) = self._used, self._answers.ends
        passes, failures = counts.sum(axis=2).T
        harmful = [
            each == everything or (each != nothing and lost)
            for each, lost in zip(subsets, failures > passes, strict=True)
        ]
        causes = self._all.causes[self._posterior.argmax()]
        if harmful == self._all.present(self._answers.flags(subsets))[causes].any(axis=0).tolist():
            return -np.inf
        followed = _FOLLOWER_PRIOR @ _likelihood(_FOLLOWERS[:, np.array(harmful, int)], counts)
        by_item = self._churn[:, None] + SHARES[:, None] * (followed - self._churn)[:, None]
        logs = np.log(by_item[..., :used]).sum(axis=2) + evidence + np.log(_REGIME_PRIOR)[:, None]
        prior = np.log(_UNEXPLAINED) - np.log(2) * len(set(subsets) - {nothing, everything})
        return float(np.logaddexp.reduce(logs.ravel()) + prior)

    def _log_likelihood(self, regime: int) -> Floats:
        """By explanation and share."""
        known, answers, used = self._all, self._answers, self._used
        churn, followed = self._churn[regime, :used], self._followed[regime, :, :used]
        by_cause = known.parts[:, :, None] * followed[known.causes]
        shares = self._shares[:, :, None]
        by_item = churn + shares * (by_cause.sum(axis=1) - churn)[:, None]
        logs: Floats = np.log(by_item).sum(axis=2)
        if answers.items <= _FEW_ITEMS:
            # Once a few items have all been traced to one edit, none is left for a second cause.
            several = known.parts[:, 0] < 1
            own = (shares[:, None] * by_cause[:, :, None] / by_item[:, None])[several]
            has_none = (1 - own).prod(axis=3) * (known.parts[several] > 0)[:, :, None]
            logs[several] += np.log(np.maximum(1 - has_none, 1e-12)).sum(axis=1)
        return logs

    def likeliest_edits(self, count: int) -> list[int]:
        suspicion = self._findings @ self._all.blamed
        return [int(edit) for edit in np.argsort(-suspicion.round(12), kind="stable")[:count]]

    def result(self) -> SearchResult[HarmfulEdits]:
        ranked = np.argsort(-self._findings.round(12), kind="stable")
        suspects = []
        for finding in ranked[: round(1 / _MIN_SUSPICION)]:
            outcome, edits = self._all.findings[finding]
            if outcome == "culprit" and self._probability(finding) >= _MIN_SUSPICION:
                suspects.append((self._detailed(finding, edits), self._probability(finding)))
        outcome, _ = self._all.findings[ranked[0]]
        return SearchResult(outcome, self._probability(ranked[0]), suspects)

    def next_check(self) -> _Question | None:
        """Return a question that tests a culprit directly, until each has been asked.

        The edits must lose the items alone, none of them may be spare, and undoing them must help.
        """
        answers, known, finding = self._answers, self._all, self._findings.argmax()
        outcome, edits = known.findings[finding]
        if outcome != "culprit":
            return None
        rows = np.flatnonzero(known.finding == finding)
        row, found = rows[self._posterior[rows].argmax()], frozenset(edits)
        causes = known.causes[row, known.parts[row] > 0]
        odds = (self._followed[:, causes] / self._churn[:, None]).mean(axis=0)[:, : answers.reached]
        surest = np.argsort(-odds.round(9), axis=1, kind="stable")[
            :, : ITEMS_A_ROUND // len(causes)
        ]
        for subset in (found, *(found - {edit} for edit in edits)):
            if subset not in answers.broken and not answers.calls_of(subset):
                return subset, sorted(set(surest.ravel().tolist()))
        undone = self._undone(row)
        unasked = np.flatnonzero(answers.counts(undone)[:, :_SAMPLE].sum(axis=0) == 0).tolist()
        if unasked and undone not in answers.broken:
            return undone, unasked
        outside = self._posterior[[row for row in rows if known.kinds[row].outside]].sum()
        is_open = _MIN_DOUBT < outside / self._findings[finding] < _SURE_OF_DETAIL
        more = is_open and answers.calls_of(answers.ends[0]) < _FEW_ITEMS
        return answers.of_good_end() if more else None

    def next_question(self, random: np.random.Generator, size: int) -> _Question | None:
        """Return the subset and the items whose answers tell most. None if none tells anything."""
        answers = self._answers
        subsets = [each for each in self._candidates(random) if each not in answers.broken]
        if not subsets:
            return None
        gains = self._information(answers.flags(subsets))
        gains *= np.array([answers.worth(each)[: gains.shape[1]] for each in subsets])
        gains = gains.round(12)  # The last digits differ between machines, and ties must not.
        best = np.argsort(-gains, axis=1, kind="stable")[:, :size]
        choice = int(np.take_along_axis(gains, best, axis=1).sum(axis=1).argmax())
        least = max(_MIN_INFORMATION, gains[choice].max() / 4)
        items = [int(item) for item in best[choice] if gains[choice, item] >= least]
        return (subsets[choice], items) if items else None

    def _candidates(self, random: np.random.Generator) -> list[frozenset[int]]:
        nothing, everything = self._answers.ends
        likeliest = np.argsort(-self._findings.round(12), kind="stable")[:6]
        named = [frozenset(self._all.findings[each][1]) for each in likeliest]
        named += [frozenset([edit]) for edit in self.likeliest_edits(3)]
        subsets = [nothing, everything, *named, *(everything - each for each in named)]
        shares = np.resize([0.5, 0.5, 0.7, 0.85], _RANDOM_SUBSETS)[:, None]
        for row in random.random((_RANDOM_SUBSETS, len(everything))) < shares:
            drawn = frozenset(map(int, np.flatnonzero(row)))
            subsets += drawn, drawn | named[0], drawn - named[0]
        return list(dict.fromkeys(subsets))

    def _information(self, subsets: Flags) -> Floats:
        """Return the mutual information of an answer and the finding, by subset and item."""
        known, edits = self._all, self._answers.edits
        (regimes, rows, shares), weights = self._sample()
        needed, causes = np.unique([*range(edits), *known.causes[rows].flat], return_inverse=True)
        rates = _FOLLOWERS[:, known.present(subsets)[needed].astype(int)]
        # Each of these is the probability of the answers so far and of one more failure.
        following = np.tensordot(
            _FOLLOWER_PRIOR, rates[..., None] * self._following[:, needed, None], 1
        )
        churn = np.einsum(
            "rl,ls,li->rsi", _CHURN_PRIOR, _CHURN[:, _extent(subsets)], self._churning
        )
        churn += _FOLLOWS_HARMLESS_EDIT[:, None, None] * following[:, :edits].mean(axis=1)
        own = following[regimes[:, None], causes[edits:].reshape(-1, 3)]
        share = self._shares[rows, shares][:, None]
        parts = known.parts[rows] * share
        failing = np.einsum("hc,hcsi->hsi", parts, own) + (1 - share[:, None]) * churn[regimes]
        so_far = np.einsum(
            "hc,hci->hi", parts, self._followed[regimes[:, None], known.causes[rows]]
        )
        failing /= (so_far + (1 - share) * self._churn[regimes])[:, None]
        _, finding = np.unique(known.finding[rows], return_inverse=True)
        within = np.eye(finding.max() + 1)[finding].T * weights
        masses = within.sum(axis=1)
        by_finding = np.tensordot(within / masses[:, None], failing, 1)
        overall = entropy(np.tensordot(masses, by_finding, 1))
        return np.asarray(overall - np.tensordot(masses, entropy(by_finding), 1))

    def _sample(self) -> tuple[tuple[NDArray[np.intp], ...], Floats]:
        """Stand in for the posterior with a few of its cells, and their weights.

        They are spread by the root of the probability, so that the leader's rivals are among them.
        """
        joint = self._joint.ravel()
        totals = np.cumsum(np.sqrt(joint))
        steps = (np.arange(_SAMPLED_EXPLANATIONS) + 0.5) / _SAMPLED_EXPLANATIONS * totals[-1]
        drawn, times = np.unique(np.searchsorted(totals, steps), return_counts=True)
        weights = times * np.sqrt(joint[drawn])
        return np.unravel_index(drawn, self._joint.shape), weights / weights.sum()

    def _undone(self, row: int) -> frozenset[int]:
        """Return today's edits without those whose undoing should mend an explanation's items."""
        _, edits = self._all.findings[self._all.finding[row]]
        is_one_enough = self._all.kinds[row].relation == "together"
        return self._answers.ends[1] - set(edits[:1] if is_one_enough else edits)

    def _probability(self, finding: int) -> float:
        return min(float(self._findings[finding]) * self._explained, SUREST)

    def _detailed(self, finding: int, edits: tuple[int, ...]) -> HarmfulEdits:
        rows = np.flatnonzero(self._all.finding == finding)
        row = rows[self._posterior[rows].argmax()]
        kind = self._all.kinds[row]
        alike = [each for each in rows if self._all.kinds[each].relation == kind.relation]
        is_sure = self._posterior[alike].sum() >= _SURE_OF_DETAIL * self._findings[finding]
        passes, failures, _ = self._answers.counts(self._undone(row))[:, :_SAMPLE].sum(axis=1)
        churn = 1 - SHARES[self._evidence.argmax()]
        is_partial = bool(failures > (churn + _MUCH) * (passes + failures))
        return HarmfulEdits(edits, kind.relation if is_sure else None, kind.outside, is_partial)


def _extent(subsets: Flags) -> NDArray[np.intp]:
    """Return 0 for a subset without edits, 2 for one with all, and 1 for the others."""
    return np.asarray(subsets.any(axis=0), np.intp) + np.asarray(subsets.all(axis=0), np.intp)


def _likelihood(failure_rates: Floats, counts: Floats) -> Floats:
    """The rates' last axis is the subset, and that of the result is the item."""
    logs = np.log1p(-failure_rates) @ counts[:, 0] + np.log(failure_rates) @ counts[:, 1]
    likelihood: Floats = np.exp(logs)
    return likelihood
