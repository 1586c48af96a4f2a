"""One repeat of one item in a run, and the events that tell what became of it."""

from collections.abc import Sequence
from json import dumps
from typing import NamedTuple

from benchledger.domain.events import AttemptFailed, ResponseScored
from benchledger.domain.items import Item
from benchledger.domain.responses import FailureKind, Response, Score
from benchledger.domain.runs import Result
from benchledger.domain.values import storable
from benchledger.llm.base import CallError
from benchledger.running.journal import EventBuffer
from benchledger.sessions.accounting import CallRecorder
from benchledger.storage.results import add_response, read_responses
from benchledger.storage.store import Reader


class Sample(NamedTuple):
    item: Item
    repeat: int
    response: Response | None = None
    """An answer that is there already, and lacks only its score."""
    reused_from: str | None = None


def pending_samples(
    source: Reader, results: Sequence[Result], items: Sequence[Item], repeats: int
) -> list[Sample]:
    """Those without a score. An answer that was redacted can be neither scored nor replaced."""
    closed = {result[:2] for result in results if result.score is not None or result.answer}
    unscored = [result for result in results if result.answer and result.score is None]
    responses = zip(unscored, read_responses(source, unscored), strict=True)
    answers = {result[:2]: response for result, response in responses if response}
    return [
        Sample(item, repeat, answers.get((item.id, repeat)))
        for repeat in range(repeats)
        for item in items
        if (item.id, repeat) in answers or (item.id, repeat) not in closed
    ]


class SampleRecorder(CallRecorder):
    """Records one slot's answer, score and failures, as well as its calls."""

    def __init__(self, journal: EventBuffer, run: str, item: str, repeat: int) -> None:
        super().__init__(journal.adding, run, item, repeat)
        self.journal, self.run, self.item, self.repeat = journal, run, item, repeat

    def answered(self, response: Response, reused_from: str | None = None) -> None:
        with self.journal.adding() as batch:
            place = self.run, self.item, self.repeat
            add_response(batch, *place, response, reused_from, reused=bool(reused_from))

    def scored(self, score: Score) -> None:
        with self.journal.adding() as batch:
            batch.add(
                ResponseScored(
                    run=self.run,
                    item=self.item,
                    repeat=self.repeat,
                    value=score.value,
                    unreadable=score.unreadable,
                    extracted=batch.text(score.extracted),
                    details=batch.text(dumps(score.details) if score.details else None),
                    metrics=score.metrics or None,
                    failure_mode=score.failure_mode,
                )
            )

    def failed(self, attempt: int, error: CallError, *, final: bool) -> None:
        self._failure(attempt, error.kind, str(error), final=final)

    def left_unscored(self, message: str) -> None:
        self._failure(1, "scorer", message, final=True)

    def abandoned(self, message: str) -> None:
        self._failure(1, "environment", message, final=True)

    def _failure(self, attempt: int, kind: FailureKind, message: str, *, final: bool) -> None:
        with self.journal.adding() as batch:
            batch.add(
                AttemptFailed(
                    run=self.run,
                    item=self.item,
                    repeat=self.repeat,
                    attempt=attempt,
                    kind=kind,
                    message=batch.text(storable(message)),
                    final=final,
                )
            )
