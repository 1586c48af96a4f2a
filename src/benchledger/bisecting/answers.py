"""Picks the answers that show what a bisection found, and reads their texts."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from benchledger.domain.bisections import AnswerChange, AnswerHashes, RecordedAnswerChange
from benchledger.domain.items import ItemEntry
from benchledger.domain.runs import Result
from benchledger.gating.answer_texts import NO_TEXT, main_texts
from benchledger.queries.answers import with_texts
from benchledger.storage.store import Reader

_ANSWERS_SHOWN = 3
_SCORE = attrgetter("score")


def answer_changes(
    items: Iterable[str], before: Sequence[Result], after: Sequence[Result]
) -> list[RecordedAnswerChange]:
    """Pair the best answer from before with the worst from after, for the first items that fell.

    The results are under today's ids, as those of `Probes.results` and `EndScores` are.
    """
    best = {result.item: result for result in sorted(before, key=_SCORE)}
    worst = {result.item: result for result in sorted(after, key=_SCORE, reverse=True)}
    fallen = [i for i in items if i in best and i in worst and _SCORE(best[i]) > _SCORE(worst[i])]
    return [
        RecordedAnswerChange(item=item, before=_hashes(best[item]), after=_hashes(worst[item]))
        for item in fallen[:_ANSWERS_SHOWN]
    ]


def _hashes(result: Result) -> AnswerHashes:
    return AnswerHashes(**{name: getattr(result, name) for name in AnswerHashes.model_fields})


def read_answer_changes(
    source: Reader, entries: Sequence[ItemEntry], changes: Iterable[RecordedAnswerChange]
) -> Iterator[AnswerChange]:
    """Read the texts of `changes`, whose items are among `entries`."""
    for change in changes:
        own = [entry for entry in entries if entry.id == change.item]
        results = (Result(change.item, 0, **dict(each)) for each in (change.before, change.after))
        answers = with_texts(source, own, results)
        before, after = (main_texts(each) or {"": NO_TEXT} for each in answers)
        yield AnswerChange(
            item=change.item,
            input=answers[0].input or "",
            before="\n".join(before.values()),
            after="\n".join(after.values()),
        )
