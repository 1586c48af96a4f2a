"""Finds the smallest set of a prompt's edits that loses items, with few calls to a noisy model.

It keeps a posterior over explanations of the drop, and always asks what is expected to tell most
about them (Bayesian experimental design, Lindley 1956). A question is a subset of the edits and a
few of the lost items. Under each explanation only a share of those items follows the cause. The
others are churn: they are noisy anyway, or any change of wording may flip them, or they follow
some harmless edit. The items that were gained say how large that rest is.
"""

from collections.abc import Sequence
from itertools import combinations
from math import comb
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchledger.domain.bisections import BisectionOutcome
from benchledger.stats.bisection import (
    Ask,
    CannotRunError,
    ItemScores,
    OutOfBudgetError,
    SearchResult,
)

_Floats = NDArray[np.float64]
_Flags = NDArray[np.bool_]

Relation = Literal["together", "separately", "either"]
"""Edits are harmful only together, or each loses other items, or each loses the same ones."""


class HarmfulEdits(NamedTuple):
    edits: tuple[int, ...]
    relation: Relation | None = None
    """None for one edit, and where the answers do not tell."""
    partly_outside: bool = False
    """Whether some of the items are lost without any edit, too."""


_ITEMS_A_ROUND = 3
_MOST_ITEMS = 80
_MOST_REPEATS = 4
_EDITS_IN_TRIPLES = 10
_SAMPLED_EXPLANATIONS = 160
_RANDOM_SUBSETS = 16
_MIN_INFORMATION = 2e-4
_MIN_SUSPICION = 0.05
_SURE_OF_DETAIL = 0.9

_SHARES = np.array([0.3, 0.5, 0.7, 0.85, 0.97])
"""The possible shares of the lost items that follow the cause."""
_FOLLOWERS = np.array([[0.02, 0.98], [0.25, 0.95], [0.05, 0.7], [0.3, 0.7]])
"""How often such an item may fail without the cause, and with it."""
_FOLLOWER_PRIOR = np.array([0.6, 0.14, 0.14, 0.12])
_CHURN = np.array(
    [[0.15] * 3, [0.5] * 3, [0.85] * 3, [0.02, 0.1, 0.98], [0.02, 0.5, 0.98], [0.02, 0.85, 0.98]]
)
"""How often another item may fail with no edit, with some, and with all of them."""
_CHURN_PRIOR = np.array([0.14, 0.22, 0.14, 0.13, 0.13, 0.04])
_FOLLOWS_HARMLESS_EDIT = 1 - _CHURN_PRIOR.sum()


class _Kind(NamedTuple):
    """A kind of explanation, with the prior probability that all of that kind share."""

    outcome: BisectionOutcome
    prior: float
    size: int = 0
    relation: Relation | None = None
    outside: bool = False
    is_drop: bool = True


_KINDS = (
    _Kind("culprit", 0.52, 1),
    _Kind("culprit", 0.03, 1, outside=True),
    _Kind("culprit", 0.07, 2, "together"),
    _Kind("culprit", 0.10, 2, "separately"),
    _Kind("culprit", 0.03, 2, "either"),
    _Kind("culprit", 0.01, 3, "together"),
    _Kind("culprit", 0.03, 3, "separately"),
    _Kind("outside", 0.08, outside=True),
    _Kind("no_drop", 0.02),  # The bad end's run was a passing fault.
    _Kind("no_drop", 0.08, is_drop=False),
    _Kind("no_drop", 0.03, 1, is_drop=False),  # An edit gains as much as it loses.
)


def find_edits(
    edits: int,
    items: Sequence[ItemScores],
    ask: Ask[frozenset[int]],
    *,
    confidence: float,
    max_calls: int,
) -> SearchResult[HarmfulEdits]:
    """Find which of `edits` lose items. The good end has none of them, and the bad end has all.

    `items` has all items that both ends scored. The same answers always lead to the same questions,
    so a search resumes by being replayed.
    """
    changes = np.array([np.mean(each.bad) - np.mean(each.good) for each in items])
    if not (changes < 0).any():
        return SearchResult("no_drop", 1.0, ())
    random = np.random.default_rng(0)
    shuffled = random.permutation(len(items))  # A dataset is often sorted by category.
    by_loss = shuffled[np.argsort(changes[shuffled].round(9), kind="stable")]
    lost = [int(item) for item in by_loss[:_MOST_ITEMS] if changes[item] < 0]
    answers = _Answers(edits, [items[item] for item in lost])
    evidence = _evidence_of_drop(changes)
    belief = _Belief(answers, evidence, range(min(edits, _EDITS_IN_TRIPLES)))
    question: _Question | None = frozenset(), list(range(min(_ITEMS_A_ROUND, len(lost))))
    calls = 0
    while question and calls < max_calls:
        subset, asked = question[0], question[1][: max_calls - calls]
        try:
            answers.add(subset, asked, ask(subset, [lost[item] for item in asked]))
            calls += len(asked)
        except CannotRunError:
            answers.broken.add(subset)
        except OutOfBudgetError:
            break
        belief = _Belief(answers, evidence, belief.likeliest_edits(_EDITS_IN_TRIPLES))
        result = belief.result()
        if result.confidence >= confidence and answers.has_good_end:
            return result
        question = belief.next_question(random)
    return belief.result()._replace(outcome="undecided")


_Question = tuple[frozenset[int], list[int]]


def _evidence_of_drop(changes: _Floats) -> _Floats:
    """Return, for each of `_SHARES`, how much likelier the losses and gains are than by chance.

    Churn gains as much as it loses. If a share r of the losses is no churn, a change is a loss with
    probability 1 / (2 - r). A harmful edit may gain items too, so r can be below the share.
    """
    counts = changes * np.abs(changes).sum() / (changes**2).sum()
    losses, gains = -counts[counts < 0].sum(), counts[counts > 0].sum()
    logs = losses * np.log(2 / (2 - _SHARES)) + gains * np.log(2 * (1 - _SHARES) / (2 - _SHARES))
    evidence: _Floats = np.logaddexp.accumulate(logs) - np.log(np.arange(1, len(logs) + 1))
    return evidence


class _Answers:
    """How often each lost item was asked with each subset of the edits, and how often it failed."""

    def __init__(self, edits: int, items: Sequence[ItemScores]) -> None:
        self.edits, self.items = edits, len(items)
        self.ends = frozenset[int](), frozenset(range(edits))
        self.broken: set[frozenset[int]] = set()
        self.reached = 0
        """How many of the items have been asked. They are taken in order."""
        self._limits = [(np.mean(each.good) + np.mean(each.bad)) / 2 for each in items]
        self._cells: dict[frozenset[int], _Floats] = {}
        self._stored = np.zeros((2, 2, len(items)))
        for number, (each, limit) in enumerate(zip(items, self._limits, strict=True)):
            for end, scores in enumerate(each):
                failed = sum(score < limit for score in scores)
                self._stored[end, :, number] = len(scores) - failed, failed
        # The pass and the failure for which an item was chosen are in the priors already.
        self._stored = np.maximum(self._stored - np.eye(2)[:, :, None], 0)

    @property
    def has_good_end(self) -> bool:
        return self.ends[0] in self.broken or bool(self._counts(self.ends[0])[:2].any())

    def add(
        self, subset: frozenset[int], items: Sequence[int], scores: Sequence[float | None]
    ) -> None:
        counts = self._cells[subset] = self._counts(subset)
        for item, score in zip(items, scores, strict=True):
            counts[2 if score is None else int(score < self._limits[item]), item] += 1
        self.reached = max(self.reached, max(items) + 1)
        if not counts[:2].any() and counts.sum() >= _ITEMS_A_ROUND and subset:
            self.broken.add(subset)

    def worth(self, subset: frozenset[int]) -> _Floats:
        """Return the weight that one more answer to each item would have."""
        asked = self._counts(subset).sum(axis=0)
        return np.where(asked < _MOST_REPEATS, np.sqrt(asked + 1) - np.sqrt(asked), 0)

    def weighted(self) -> tuple[list[frozenset[int]], _Floats]:
        """Return the subsets, and their passes and failures by subset, outcome and item.

        A model at temperature 0 repeats itself, so k answers to one question count as the root of k.
        """
        counts = np.array([*self._stored, *(each[:2] for each in self._cells.values())])
        weights = np.sqrt(np.maximum(counts.sum(axis=1, keepdims=True), 1))
        return [*self.ends, *self._cells], counts / weights

    def flags(self, subsets: Sequence[frozenset[int]]) -> _Flags:
        return np.array([[edit in each for each in subsets] for edit in range(self.edits)])

    def _counts(self, subset: frozenset[int]) -> _Floats:
        """Passes, failures and calls without an answer, by item."""
        return self._cells.get(subset, np.zeros((3, self.items)))


class _Explanations:
    """Lists the explanations. Each has one to three causes, among which its items are divided."""

    def __init__(self, edits: int, in_triples: Sequence[int]) -> None:
        """Triples are too many to list, so only those of the edits under suspicion are."""
        findings: dict[tuple[BisectionOutcome, tuple[int, ...]], int] = {}
        self.kinds: list[_Kind] = []
        causes: dict[tuple[tuple[int, ...], bool], int] = {
            ((edit,), True): edit for edit in range(edits)
        }
        rows, priors, found = [], [], []
        for kind in _KINDS:
            for chosen in combinations(in_triples if kind.size == 3 else range(edits), kind.size):
                if kind.relation == "separately":
                    own = [((edit,), True) for edit in chosen]
                else:
                    own = [(chosen, kind.relation != "either" and bool(chosen or kind.outside))]
                    own += [((), True)] * (kind.outside and bool(chosen))
                numbers = [causes.setdefault(cause, len(causes)) for cause in own]
                rows.append((numbers * 3)[:3])
                priors.append(kind.prior / comb(edits, kind.size))
                finding = kind.outcome, chosen if kind.outcome == "culprit" else ()
                found.append(findings.setdefault(finding, len(findings)))
                self.kinds.append(kind)
        self.findings, self.finding = list(findings), np.array(found)
        """What can be reported, and which of that each explanation amounts to."""
        self.blamed = np.zeros((len(findings), edits))
        for number, (_, blamed) in enumerate(findings):
            self.blamed[number, list(blamed)] = 1
        self.causes = np.array(rows)
        two = self.causes[:, 1] != self.causes[:, 0]
        two &= self.causes[:, 2] == self.causes[:, 0]
        self.parts = np.where(two[:, None], [0.5, 0.5, 0], 1 / 3)
        self.log_priors = np.log(priors)
        self.is_drop = np.array([kind.is_drop for kind in self.kinds])
        self.has_cause = self.is_drop | np.array([kind.size > 0 for kind in self.kinds])
        self._members = np.zeros((len(causes), edits))
        for number, (members, _) in enumerate(causes):
            self._members[number, list(members)] = 1
        self._needed = np.array([len(members) if needs_all else 1 for members, needs_all in causes])

    def present(self, subsets: _Flags) -> _Flags:
        """Return whether each cause is in each subset. The first causes are the single edits."""
        present: _Flags = self._members @ subsets >= self._needed[:, None]
        return present


class _Belief:
    """The posterior over explanations, and over the share of the items that follows the cause."""

    def __init__(self, answers: _Answers, evidence: _Floats, in_triples: Sequence[int]) -> None:
        self._answers = answers
        self._all = known = _Explanations(answers.edits, in_triples)
        subsets, counts = answers.weighted()
        # Items that are still to be asked say nothing yet, but a few of them are the next choice.
        counts = counts[:, :, : answers.reached + _ITEMS_A_ROUND]
        flags = answers.flags(subsets)
        rates = _FOLLOWERS[:, known.present(flags).astype(int)]
        self._following = _FOLLOWER_PRIOR[:, None, None] * _likelihood(rates, counts)
        """By level of noise, cause and item."""
        self._churning = _CHURN_PRIOR[:, None] * _likelihood(_CHURN[:, _extent(flags)], counts)
        following = self._following.sum(axis=0)
        self._churn = self._churning.sum(axis=0)
        self._churn += _FOLLOWS_HARMLESS_EDIT * following[: answers.edits].mean(axis=0)
        caused = np.einsum("hc,hci->hi", known.parts, following[known.causes])
        self._shares = np.outer(known.has_cause, _SHARES)
        self._by_item = self._churn + self._shares[:, :, None] * (caused - self._churn)[:, None, :]
        logs = np.log(self._by_item[:, :, : answers.reached]).sum(axis=2)
        logs += known.log_priors[:, None] + np.outer(known.is_drop, evidence)
        self._joint = np.exp(logs - logs.max())
        self._joint /= self._joint.sum()
        self._posterior = self._joint.sum(axis=1)
        self._findings = np.bincount(known.finding, self._posterior)

    def likeliest_edits(self, count: int) -> list[int]:
        return sorted(map(int, np.argsort(-self._suspicion().round(12), kind="stable")[:count]))

    def result(self) -> SearchResult[HarmfulEdits]:
        ranked = np.argsort(-self._findings.round(12), kind="stable")
        suspects = []
        for finding in ranked[: round(1 / _MIN_SUSPICION)]:
            outcome, edits = self._all.findings[finding]
            if outcome == "culprit" and (self._findings[finding] >= _MIN_SUSPICION or not suspects):
                suspects.append((self._detailed(finding, edits), float(self._findings[finding])))
        outcome, _ = self._all.findings[ranked[0]]
        return SearchResult(outcome, float(self._findings[ranked[0]]), suspects)

    def next_question(self, random: np.random.Generator) -> _Question | None:
        """Return the subset and the items whose answers tell most. None if none tells anything."""
        answers = self._answers
        subsets = self._candidates(random) if answers.has_good_end else [answers.ends[0]]
        subsets = [each for each in subsets if each not in answers.broken]
        if not subsets:
            return None
        gains = self._information(answers.flags(subsets))
        gains *= np.array([answers.worth(each)[: gains.shape[1]] for each in subsets])
        gains = gains.round(12)  # The last digits differ between machines, and ties must not.
        best = np.argsort(-gains, axis=1, kind="stable")[:, :_ITEMS_A_ROUND]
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

    def _information(self, subsets: _Flags) -> _Floats:
        """Return the mutual information of an answer and the finding, by subset and item."""
        known, edits = self._all, self._answers.edits
        rows, shares, weights = self._sample()
        needed, causes = np.unique([*range(edits), *known.causes[rows].flat], return_inverse=True)
        rates = _FOLLOWERS[:, known.present(subsets)[needed].astype(int)]
        following = np.einsum("lcs,lci->csi", rates, self._following[:, needed])
        churn = _CHURN[:, _extent(subsets)].T @ self._churning
        churn += _FOLLOWS_HARMLESS_EDIT * following[:edits].mean(axis=0)
        caused = np.einsum(
            "hc,hcsi->hsi", known.parts[rows], following[causes[edits:].reshape(-1, 3)]
        )
        failing = churn + self._shares[rows, shares][:, None, None] * (caused - churn)
        failing /= self._by_item[rows, shares][:, None, :]
        _, finding = np.unique(known.finding[rows], return_inverse=True)
        within = np.eye(finding.max() + 1)[finding].T * weights
        masses = within.sum(axis=1)
        by_finding = np.tensordot(within / masses[:, None], failing, 1)
        overall = _entropy(np.tensordot(masses, by_finding, 1))
        return overall - np.tensordot(masses, _entropy(by_finding), 1)

    def _sample(self) -> tuple[NDArray[np.intp], NDArray[np.intp], _Floats]:
        """Stand in for the posterior with a few explanations, their shares and their weights.

        They are spread by the root of the probability, so that the leader's rivals are among them.
        """
        joint = self._joint.ravel()
        totals = np.cumsum(np.sqrt(joint))
        steps = (np.arange(_SAMPLED_EXPLANATIONS) + 0.5) / _SAMPLED_EXPLANATIONS * totals[-1]
        drawn, times = np.unique(np.searchsorted(totals, steps), return_counts=True)
        weights = times * np.sqrt(joint[drawn])
        return drawn // len(_SHARES), drawn % len(_SHARES), weights / weights.sum()

    def _suspicion(self) -> _Floats:
        suspicion: _Floats = self._findings @ self._all.blamed
        return suspicion

    def _detailed(self, finding: int, edits: tuple[int, ...]) -> HarmfulEdits:
        rows = np.flatnonzero(self._all.finding == finding)
        row = rows[self._posterior[rows].argmax()]
        if self._posterior[row] < _SURE_OF_DETAIL * self._findings[finding]:
            return HarmfulEdits(edits)
        return HarmfulEdits(edits, self._all.kinds[row].relation, self._all.kinds[row].outside)


def _extent(subsets: _Flags) -> NDArray[np.intp]:
    """Return 0 for a subset without edits, 2 for one with all, and 1 for the others."""
    extent: NDArray[np.intp] = subsets.any(axis=0).astype(np.intp) + subsets.all(axis=0)
    return extent


def _likelihood(failure_rates: _Floats, counts: _Floats) -> _Floats:
    """The rates' last axis is the subset, and that of the result is the item."""
    logs = np.log1p(-failure_rates) @ counts[:, 0] + np.log(failure_rates) @ counts[:, 1]
    likelihood: _Floats = np.exp(logs)
    return likelihood


def _entropy(p: _Floats) -> _Floats:
    entropy: _Floats = -(p * np.log2(p) + (1 - p) * np.log2(1 - p))
    return entropy
