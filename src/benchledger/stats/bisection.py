"""Finds the version at which a noisy model's score dropped, with few calls."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle, groupby, islice, pairwise
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

import numpy as np

from benchledger.domain.bisections import BisectionOutcome
from benchledger.stats.step_belief import AnswerCounts, Floats, StepBelief, weigh_regimes

DEFAULT_CONFIDENCE = 0.95
DEFAULT_MAX_CALLS = 400

_BATCH = 2
_MOST_ITEMS, _MOST_REPEATS = 500, 90
_LEAST_GAIN = 1e-5
_FAILURES_TO_SKIP, FAILURES_TO_STOP = 6, 18
_CAUTION = 5
"""The search aims at so many times less doubt than is allowed, which finds small second steps."""
_THOROUGH, _SETTLING, _PATIENCE = 26, range(48, 77), 280
"""The numbers of calls at which the aim changes."""
_MENDING_VERSIONS, _MENDING_LEAD = 7, 6
_NOTABLE_SHARE = 0.1
SUREST = 0.999
"""No history follows the model exactly, so no finding is stated as surer than this."""

Obstacle = Literal["budget", "skipped", "failed_calls", "too_few_items"]
"""Why a search is undecided. With `too_few_items`, no further answer could settle it."""

_Version = TypeVar("_Version")
_Asked_contra = TypeVar("_Asked_contra", contravariant=True)


class ScoresAtEnds(NamedTuple):
    """An item's stored scores, from 0 to 1, at the good end and at the bad end."""

    good: Sequence[float]
    bad: Sequence[float]


class CannotRunError(Exception):
    """The version that was asked cannot be run, so the search goes on without it."""


class OutOfBudgetError(Exception):
    """Nothing more can be asked, so the search ends with what it knows."""


class Ask(Protocol[_Asked_contra]):
    def __call__(self, version: _Asked_contra, items: Sequence[int], /) -> Sequence[float | None]:
        """Score a fresh answer of `version` to each item. None marks a call that failed.

        Items are positions in the search's list, and one may appear twice. Raises `CannotRunError`
        or `OutOfBudgetError`.
        """


class LosingStep(NamedTuple):
    """A loss of items, at one of the versions from `first` to `last`, both included."""

    first: int
    last: int
    items: Sequence[int]
    """The items that it probably lost, the surest first."""


class SearchResult(NamedTuple, Generic[_Version]):
    outcome: BisectionOutcome
    confidence: float
    """The probability that the outcome is right. If it is undecided, that of the likeliest one."""
    suspects: Sequence[tuple[_Version, float]]
    """The versions that may have lost the items, each with its probability, the likeliest first."""
    steps: Sequence[LosingStep] = ()
    """The culprit's step, or several in the order of the history. A third may be missing."""
    lost_outside: Sequence[int] = ()
    """The items that the good end now fails too. Beside steps, they are part of the drop."""
    obstacle: Obstacle | None = None
    mended: Sequence[tuple[int, int]] = ()
    """Earlier drops that did not last: the version that lost the items, and one that had them."""


def find_step(
    versions: int,
    items: Sequence[ScoresAtEnds],
    ask: Ask[int],
    *,
    confidence: float,
    max_calls: int,
) -> SearchResult[int]:
    """Find the first bad one of `versions`, where 0 is the good end and the last is the bad end.

    `items` has all items that both ends scored, and not only those that flipped. The same answers
    always lead to the same questions, so a search resumes by being replayed.
    """
    if versions < 2:
        raise ValueError(f"A search needs a good and a bad version, but has {versions} in all.")
    flipped = FlippedItems(items)
    if not len(flipped.positions):
        return SearchResult("no_drop", SUREST, ())
    return _StepSearch(versions, flipped, ask, min(confidence, SUREST), max_calls).run()


class FlippedItems:
    """The items that scored clearly lower at the bad end, and what counts as a pass for each."""

    def __init__(self, items: Sequence[ScoresAtEnds]) -> None:
        scored = [n for n, item in enumerate(items) if len(item.good) and len(item.bad)]
        means = np.array([[sum(end) / len(end) for end in items[n]] for n in scored]).reshape(-1, 2)
        drops = (means[:, 0] - means[:, 1]).round(9)
        # Graded scores and repeats give many small differences that are mostly noise. They are
        # left out below half of the typical drop, which is a median that favours large ones.
        sizes = np.sort(drops[drops > 0])
        weights = np.cumsum(sizes**2)
        least = sizes[np.searchsorted(weights, weights[-1] / 2)] / 2 if len(sizes) else np.inf
        lost = np.flatnonzero(drops >= least)
        self.regimes = weigh_regimes(len(lost), int((drops <= -least).sum()))

        # Benchmarks are often sorted by topic, and different commits may break different topics.
        # The multiples of the golden ratio spread any number of first items evenly over the list.
        spread = np.arange(len(lost)) * (5**0.5 - 1) / 2 % 1
        ranks = np.argsort(np.argsort(spread))
        chosen = lost[ranks][:_MOST_ITEMS]
        self.positions = [scored[n] for n in chosen]
        # Where graded scores fall in two steps, varied marks give each its share of the items.
        # They keep clear of the noise, whose size the gains show.
        noise = np.sqrt((drops[drops < 0] ** 2).sum() / max((drops < 0).sum(), 1))
        room = 0.7 * np.maximum(drops[chosen] - 4 * noise, 0)
        offsets = (0.5 + np.arange(len(chosen)) * 2**0.5) % 1 - 0.5
        self.pass_marks = means[chosen].mean(axis=1) + offsets * room
        self.stored = np.array(
            [
                [(sum(score > mark for score in end), len(end)) for end in items[position]]
                for position, mark in zip(self.positions, self.pass_marks, strict=True)
            ],
            dtype=float,
        )
        """For each item and end, the passes and the answers."""

    def locate(self, items: Sequence[int]) -> list[int]:
        """The positions of flipped items in the list of all."""
        return [self.positions[item] for item in items]


class _StepSearch:
    def __init__(
        self, versions: int, items: FlippedItems, ask: Ask[int], confidence: float, calls: int
    ) -> None:
        self._last, self._items, self._ask = versions - 1, items, ask
        self._confidence, self._max_calls, self._calls = confidence, calls, 0
        self._strict = min(1 - (1 - confidence) / _CAUTION, SUREST)
        self._answers = {0: self._no_answers(), self._last: self._no_answers()}
        self._failures: Counter[tuple[int, int]] = Counter()
        self._answered: Counter[int] = Counter()
        self._failures_in_a_row = 0
        self._skipped: dict[int, Obstacle] = {}
        self._mended: list[tuple[int, int]] = []
        self._update([])

    def run(self) -> SearchResult[int]:
        try:
            # The good end is asked first, however little that is expected to tell.
            self._ask_best(self._belief.gains() + 2 * _LEAST_GAIN, at=0)
            self._search()
        except OutOfBudgetError:
            return self._result("budget")
        return self._result("failed_calls" if self._is_cut_off() else "too_few_items")

    def _search(self) -> None:
        locating_until = 0
        while not self._is_cut_off():
            self._update(self._midpoints())
            belief, step = self._belief, int(self._belief.only_step.argmax())
            if belief.no_drop >= self._aim():
                return
            if belief.only_step[step] >= self._aim() and not self._divisible[step]:
                if step == 0 or not self._was_mended(step):
                    return
                continue
            # Chance passes for a second step more easily than for a first, so this bar stays high.
            locating = belief.several >= max(self._strict, self._aim())
            if locating:
                # A slow decline has no steps to find, so their places get a limited effort.
                locating_until = locating_until or 2 * self._calls + 40
                if self._calls >= locating_until or self._has_located_both():
                    return
            # Where no answer bears on the finding itself, tracing a second step may settle it.
            if not any(self._ask_best(belief.gains(locating=each)) for each in (locating, True)):
                return

    def _aim(self) -> float:
        """The confidence to stop at, which is more than was asked for while that is worth it.

        The first calls go to any doubt at all, which traces each item if only a few flipped. A
        steady model then reaches the strict aim. A noisy one with a single step mostly has the
        confidence asked for while the search is settling. What is left has had ambiguous answers,
        as two steps give, so it is held to the strict aim until patience runs out.
        """
        if self._calls < _THOROUGH:
            return SUREST
        is_settling = self._belief.is_noisy and self._calls in _SETTLING
        return self._confidence if is_settling or self._calls >= _PATIENCE else self._strict

    def _is_cut_off(self) -> bool:
        return self._failures_in_a_row >= FAILURES_TO_STOP

    def _has_located_both(self) -> bool:
        return all(
            step.max() >= self._strict * step.sum() and not self._divisible[step.argmax()]
            for step in self._belief.two_steps
        )

    def _update(self, midpoints: Sequence[int]) -> None:
        """Compute the belief anew, with `midpoints` as further versions that might be asked."""
        self._cuts = sorted({*self._answers, *midpoints})
        bounds = [-1, *self._cuts, self._last + 1]
        self._segments = [range(low + 1, high + 1) for low, high in pairwise(bounds)]
        self._divisible = [
            any(version not in self._skipped for version in each[:-1]) for each in self._segments
        ]
        fresh = [self._answers.get(cut, self._no_answers()) for cut in self._cuts]
        table = np.stack([self._items.stored[:, 0], *fresh, self._items.stored[:, 1]], axis=1)
        self._asked = table[:, 1:-1, 1]
        # Items that have answered alike share a row. Comparing bytes is much the quickest way.
        as_bytes = table.reshape(len(table), -1).view(f"V{table[0].nbytes}").ravel()
        _, firsts, self._rows, sizes = np.unique(
            as_bytes, return_index=True, return_inverse=True, return_counts=True
        )
        counts = AnswerCounts(table[firsts, :, 0], table[firsts, :, 1], sizes.astype(float))
        widths = [len(each) for each in self._segments[1:-1]]
        self._belief = StepBelief(counts, widths, self._items.regimes)

    def _midpoints(self) -> list[int]:
        """A version in the middle of each of the likeliest stretches that have no answers."""
        beliefs = dict(
            zip((each[0] for each in self._segments), self._belief.any_step, strict=True)
        )
        stretches = []
        for low, high in pairwise(sorted(self._answers)):
            # Versions that cannot run come in rows, so the longest row of others is tried first.
            rows = groupby(range(low + 1, high), self._skipped.__contains__)
            if longest := max((list(row) for skip, row in rows if not skip), key=len, default=None):
                belief = sum(p for start, p in beliefs.items() if low < start <= high)
                stretches.append((belief, longest[len(longest) // 2]))
        return [version for _, version in sorted(stretches, reverse=True)[:3]]

    def _ask_best(self, gains: Floats, at: int | None = None) -> bool:
        """Ask the version whose answers would tell most. Return False if none would tell any."""
        worth = gains[self._rows] * (self._asked < _MOST_REPEATS)
        for (failed_at, item), failures in self._failures.items():
            worth[item] *= np.where(np.equal(self._cuts, failed_at), 0.2, 0.7) ** failures
        worth *= [cut not in self._skipped and at in (None, cut) for cut in self._cuts]
        # A long search takes larger batches, so that it needs few rounds.
        size = max(_BATCH, (self._calls - 40) // 12)
        cut = int(np.sort(worth, axis=0)[-size:].sum(axis=0).round(12).argmax())
        best = np.argsort(-worth[:, cut].round(12), kind="stable")[:size]
        least = max(worth[best[0], cut] / 3, _LEAST_GAIN)
        if items := [int(item) for item in best if worth[item, cut] > least]:
            self._collect(self._cuts[cut], items)
        return bool(items)

    def _collect(self, version: int, items: Sequence[int]) -> None:
        for item, passed in self._put(version, items):
            self._answers.setdefault(version, self._no_answers())[item] += passed, 1

    def _put(self, version: int, items: Sequence[int]) -> list[tuple[int, bool]]:
        """Ask, and return each item that was answered with whether it passed."""
        items = items[: max(self._max_calls - self._calls, 0)]
        if not items:
            raise OutOfBudgetError
        try:
            scores = self._ask(version, self._items.locate(items))
        except CannotRunError:
            self._skipped[version] = "skipped"
            return []
        self._calls += len(items)
        passes = []
        for item, score in zip(items, scores, strict=True):
            if score is None:
                self._failures[version, item] += 1
                self._failures_in_a_row += 1
            else:
                passes.append((item, bool(score > self._items.pass_marks[item])))
                self._answered[version] += 1
                self._failures_in_a_row = 0
        failures = sum(n for (at, _), n in self._failures.items() if at == version)
        if failures >= _FAILURES_TO_SKIP * (1 + self._answered[version]):
            self._skipped[version] = "failed_calls"
        return passes

    def _was_mended(self, step: int) -> bool:
        """Look for a later version that has the step's items again, and forget those before it.

        The model has no such course, so this is a test of its own. The versions tried lie closest
        after the step, since a fix tends to come soon.
        """
        lost_at, surest = self._segments[step], self._lost_in(step, step)[:_MENDING_LEAD]
        room = self._last - lost_at[-1] - 1
        if not surest or room < 1:
            return False
        for distance in np.unique(np.geomspace(1, room, _MENDING_VERSIONS).round()):
            version = lost_at[-1] + int(distance)
            if not self._passes_again(version, surest):
                continue
            # The items were chosen for having failed at the step, which may have been chance.
            control = self._put(lost_at[-1], (surest * _MENDING_LEAD)[:_MENDING_LEAD])
            if 2 * sum(passed for _, passed in control) < len(control):
                self._mended.append((lost_at[0], version))
                for earlier in range(1, version):
                    self._answers.pop(earlier, None)
                    self._skipped[earlier] = "skipped"
                return True
        return False

    def _passes_again(self, version: int, items: list[int]) -> bool:
        """Ask until failures lead, which mostly takes one call, or until passes lead by a few."""
        passes, answers = self._answers.get(version, self._no_answers())[items].sum(axis=0)
        lead = min(int(2 * passes - answers), 0)
        for item in islice(cycle(items), 4 * _MENDING_LEAD):
            if not 0 <= lead < _MENDING_LEAD or version in self._skipped or self._is_cut_off():
                break
            lead += sum(1 if passed else -1 for _, passed in self._put(version, [item]))
        return lead >= _MENDING_LEAD

    def _no_answers(self) -> Floats:
        return np.zeros((len(self._items.positions), 2))

    def _result(self, obstacle: Obstacle) -> SearchResult[int]:
        self._update([])
        belief, segments = self._belief, self._segments
        only = belief.only_step / [len(each) for each in segments]
        step = int(only[1:].argmax()) + 1
        findings: dict[BisectionOutcome, float] = {
            "no_drop": belief.no_drop,
            "outside": only[0],
            "culprit": only[step],
            "several_steps": belief.several,
        }
        reached = [name for name, p in findings.items() if p >= self._confidence]
        outcome = reached[0] if reached else "undecided"
        confidence = min(float(findings.get(outcome, max(findings.values()))), SUREST)
        if outcome == "no_drop":
            return SearchResult(outcome, confidence, ())
        outside = self._items.locate(self._lost_in(0, 0))
        if outcome == "outside":
            return SearchResult(outcome, confidence, (), lost_outside=outside)

        suspects = [
            (version, min(float(p) / len(segment), SUREST))
            for segment, p in zip(segments[1:-1], belief.any_step[1:-1], strict=True)
            for version in segment
            if p >= 0.01
        ]
        suspects.sort(key=lambda suspect: -suspect[1])
        spans = self._spans() if outcome == "several_steps" else [(step, step)] * bool(reached)
        steps = [
            LosingStep(
                segments[low][0], segments[high][-1], self._items.locate(self._lost_in(low, high))
            )
            for low, high in spans
        ]
        blocked = None if reached else self._blocked_by(obstacle)
        return SearchResult(outcome, confidence, suspects, steps, outside, blocked, self._mended)

    def _blocked_by(self, obstacle: Obstacle) -> Obstacle:
        """If more calls would not help, blame a skipped version that would have settled it."""
        step = int(self._belief.only_step.argmax())
        if obstacle != "too_few_items" and self._belief.only_step[step] < self._confidence:
            return obstacle
        if obstacle != "too_few_items" and self._divisible[step]:
            return obstacle
        segment = self._segments[step]
        deciding = [*segment, segment[0] - 1]
        return next((self._skipped[v] for v in deciding if v in self._skipped), obstacle)

    def _spans(self) -> list[tuple[int, int]]:
        """The first and last segment of each of several steps, or of a stretch of small ones."""
        losses = self._belief.losses()[self._rows].sum(axis=0)[:-1]
        shares = losses / losses.sum()
        # Segments with the same label form a span. Where the two steps' ranges overlap, it is one.
        labels = np.zeros(len(shares), dtype=int)
        for label, step in enumerate(self._belief.two_steps, 1):
            low, high = _central(step, 1 - self._confidence)
            if shares[low : high + 1].sum() > _NOTABLE_SHARE:
                labels[low : high + 1] = labels[low] or label
        spans = []
        for label, group in groupby(range(1, len(shares)), labels.__getitem__):
            span = list(group)
            if label:
                spans.append((span[0], span[-1]))
            elif shares[span].sum() > _NOTABLE_SHARE:
                low, high = _central(shares[span], 1 - self._confidence)
                spans.append((span[low], span[high]))
        return spans

    def _lost_in(self, low: int, high: int) -> list[int]:
        losses = self._belief.losses()[self._rows, low : high + 1].sum(axis=1)
        surest = np.argsort(-losses, kind="stable")
        return [int(item) for item in surest if losses[item] > 0.5]


def _central(weights: Floats, tail: float) -> tuple[int, int]:
    """The first and last position that remain if a share of `tail` is cut off at either end."""
    low, high = np.searchsorted(weights.cumsum(), np.array([tail, 1 - tail]) * weights.sum())
    return int(low), int(high)
