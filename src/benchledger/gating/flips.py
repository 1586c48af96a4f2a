"""Reads the answers to the items that moved, with the scores that the comparison gave them."""

from collections.abc import Sequence
from json import dumps, loads
from statistics import fmean
from typing import NamedTuple

from benchledger.domain.runs import Result
from benchledger.domain.values import FrozenModel
from benchledger.gating.figures import AnswerFigure
from benchledger.gating.inputs import GateInput
from benchledger.queries.answers import REDACTED, Answer, with_texts
from benchledger.queries.pairing import Pair
from benchledger.storage.results import read_results
from benchledger.storage.store import Reader
from benchledger.storage.versions import read_entries


class Flip(FrozenModel):
    """An item whose score changed, with the repeat from each run that shows the change best."""

    item: str
    baseline_score: float
    candidate_score: float
    baseline: Answer
    """It has the candidate's reference, and the score that it gets by that."""
    candidate: Answer


class ComparedAnswers(NamedTuple):
    """One side's answers to an item, in the order of their repeats."""

    answers: Sequence[Answer]
    values: Sequence[float]
    """Each answer's score, or its value of the chosen metric or measure."""
    telling: int
    """The position of the answer that shows the item's change best."""

    @property
    def shown(self) -> Answer:
        return self.answers[self.telling]

    @property
    def mean(self) -> float:
        return fmean(self.values)


class ComparedItem(NamedTuple):
    item: str
    delta: float
    """It is negative if the item got worse, even where less is better."""
    baseline: ComparedAnswers
    candidate: ComparedAnswers

    def as_flip(self) -> Flip:
        return Flip(
            item=self.item,
            baseline_score=self.baseline.mean,
            candidate_score=self.candidate.mean,
            baseline=self.baseline.shown,
            candidate=self.candidate.shown,
        )


def read_compared_items(
    source: Reader, case: GateInput, pairs: Sequence[Pair], metric: str | None
) -> list[ComparedItem]:
    """Read the texts of `pairs`, which are among the case's `moved_pairs(metric)` or its `pairs`.

    The baseline's results are the case's and not the stored ones, which may have been scored by
    another reference or scorer.
    """
    figure, entries = AnswerFigure(case, metric), [new.entry for _, new in pairs]
    results = [
        [[r for r in side[e.hash].results if figure.value(r) is not None] for e in entries]
        for side in (case.before, case.after)
    ]
    own_ids = _baseline_ids(source, case) if pairs else {}
    sides = []
    for is_baseline, by_item in zip((True, False), results, strict=True):
        named = (_as_of(e.id, r) for e, own in zip(entries, by_item, strict=True) for r in own)
        answers = iter(with_texts(source, entries, case.candidate.as_shown(named)))
        side = []
        for pair, entry, own in zip(pairs, entries, by_item, strict=True):
            texts = [next(answers) for _ in own]
            if is_baseline:
                own_id = own_ids.get(entry.hash) or own_ids.get(entry.request or "", entry.id)
                texts = [_of_baseline(each, own_id, case) for each in texts]
            best_or_worst = max if is_baseline == (pair.delta < 0) else min
            merits = [figure.merit(each) for each in own]
            telling = merits.index(best_or_worst(merits))
            side.append(ComparedAnswers(texts, figure.values(own), telling))
        sides.append(side)
    rows = zip(pairs, *sides, strict=True)
    return [ComparedItem(pair.candidate.entry.id, pair.delta, old, new) for pair, old, new in rows]


def _as_of(item: str, result: Result) -> Result:
    """Put a result under this id, without the nulls that mark its scorers' errors."""
    metrics = {k: v for k, v in loads(result.metrics or "{}").items() if v is not None}
    return result._replace(item=item, metrics=dumps(metrics))


def _baseline_ids(source: Reader, case: GateInput) -> dict[str, str]:
    """Map what was asked to the baseline's own id for it, since ids may be row numbers."""
    run = case.baseline[-1]
    entries = read_entries(source, run.benchmark, run.benchmark_version)
    by_request = {entry.request or entry.hash: entry.id for entry in reversed(entries)}
    return by_request | {entry.hash: entry.id for entry in reversed(entries)}


def _of_baseline(answer: Answer, own_id: str, case: GateInput) -> Answer:
    # What was extracted from an answer that was scored anew is not stored, nor was it redacted.
    is_lost = case.rescored and answer.extracted == REDACTED != answer.answer
    return answer.model_copy(update={"item": own_id} | ({"extracted": None} if is_lost else {}))


def as_stored(source: Reader, case: GateInput, answer: Answer) -> Answer | None:
    """Return a baseline's answer as its own run scored it, if the comparison may not have."""
    if not case.rescored:
        return None
    run = case.baseline[-1]
    entries = read_entries(source, run.benchmark, run.benchmark_version)
    results = run.as_shown(read_results(source, run.run, [answer.item]))
    stored = with_texts(source, (each for each in entries if each.id == answer.item), results)
    return next((each for each in stored if each.repeat == answer.repeat), None)
