"""Asks versions of a model a few items at a time for a bisection, and records what it learns.

    with open_probes(task, question) as probes:
        scores = probes.ask(version, make_job, item_ids)
        ...
        return probes.conclude(search, message)

Answers that an earlier attempt at the same question stored are replayed, and cost nothing.
"""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import reduce
from typing import Any

from benchledger.bisecting.answers import read_answer_changes
from benchledger.bisecting.open_models import OpenModels
from benchledger.bisecting.task import BisectionTask
from benchledger.domain.bisections import (
    BISECTION_TAG,
    Bisection,
    BisectionEnded,
    BisectionStarted,
    ProbeAnswered,
    ProbeScored,
    RecordedAnswerChange,
)
from benchledger.domain.errors import InputError, format_count
from benchledger.domain.hashing import content_hash
from benchledger.domain.keys import mask_keys_in_prose
from benchledger.domain.responses import FailureKind, Response, Score
from benchledger.domain.runs import Result, Run
from benchledger.domain.spending import Usage
from benchledger.llm.base import StopReason
from benchledger.llm.budget import Budget, BudgetAccount, remaining, tightest
from benchledger.llm.event_loop import on_interrupt
from benchledger.llm.keys import Scrubber
from benchledger.llm.shared_limits import SharedLimits
from benchledger.processes.signals import raising_on_signal, stopping_on_signal
from benchledger.running.executor import EventBuffer, RunExecutor, Sample, SampleRecorder
from benchledger.running.job import Job
from benchledger.running.runner import INTERRUPTED, read_night_account, run_job
from benchledger.running.stored_baselines import MAX_AGE
from benchledger.stats.bisection import CannotRunError, OutOfBudgetError, SearchResult
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.leases import Lease, acquire_lease, hold_leases
from benchledger.storage.results import add_response_texts, read_responses
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Batch, Reader, Store
from benchledger.storage.usage import largest_call, spent

_FAILURES_TO_SKIP = 3
"""A version that has never answered cannot be run, once this many of its calls have failed."""

_Place = tuple[str, str, int]
"""A version, an item's id, and how often that version was asked the item before."""


class Probes:
    """One bisection's calls: it makes, records, replays and counts them, within the budget."""

    def __init__(self, task: BisectionTask, store: Store, lease: Lease, bisection: str) -> None:
        self.task, self.store, self.id = task, store, bisection
        self.stop: StopReason | None = None
        """Why nothing more can be asked, such as the budget or Ctrl-C."""
        self.skipped: dict[str, str] = {}
        """Why each version that cannot be run cannot."""
        self.errors: dict[_Place, str] = {}
        self._lease, self._open = lease, OpenModels()
        self._asked: Counter[tuple[str, str]] = Counter()
        self._answers = {
            (each.event.version, each.event.item, each.event.repeat): each.event
            for each in read_indexed_events(store, ProbeAnswered, bisection)
        }
        self._scores = {
            (each.event.version, each.event.item, each.event.repeat): each.event.value
            for each in read_indexed_events(store, ProbeScored, bisection)
        }

    @property
    def calls(self) -> int:
        """How many answers were asked for, by this process and by those before it."""
        return len(self._answers.keys() | self._scores.keys())

    def ask(self, version: str, job: Callable[[], Job], items: Sequence[str]) -> list[float | None]:
        """Score one more answer of a version to each item, given by id. None marks a failure.

        `version` is a hash that is the same in every attempt. `job` is only called if there is
        something to ask, and may raise `InputError`. Raises `CannotRunError`, and
        `OutOfBudgetError` at the limit of calls or whenever `stop` is set.
        """
        if version in self.skipped:
            raise CannotRunError(self.skipped[version])
        places = []
        for item in items:
            places.append((version, item, self._asked[version, item]))
            self._asked[version, item] += 1
        if lacking := [place for place in places if self._scores.get(place) is None]:
            # A search counts neither the calls of skipped versions nor those of earlier attempts.
            if len({*self._answers, *self._scores, *lacking}) > max(
                self.task.max_calls, self.calls
            ):
                raise OutOfBudgetError
            self._call(version, job, lacking)
        return [self._scores.get(place) for place in places]

    def rewind(self) -> None:
        """Begin a new search, which replays the answers that there are."""
        self._asked.clear()

    def results(self, version: str) -> list[Result]:
        """List the answers of a version that have a score."""
        return [
            self._result(place)
            for place in self._answers
            if place[0] == version and self._scores.get(place) is not None
        ]

    def run(self, job: Job) -> Run:
        """Run the whole benchmark as a trial, or go on with such a run that was cut short.

        Raises `OutOfBudgetError` if it stops, and `InputError` if the model cannot be used.
        """
        if self.stop:
            raise OutOfBudgetError(self.stop.message)
        wanted = job.model.version.hash(), job.benchmark.version, getattr(job.recipe, "commit", "")
        tags = {BISECTION_TAG: self.id, "end": content_hash("end", {"of": wanted})[:12]}
        begun = next((run for run in self._runs() if run.tags == tags), None)
        if begun and begun.status == "complete" and not begun.errors:
            return begun
        own = spent(self.store, begun.run) if begun else Usage()
        cap = tightest(job.options, remaining(self.task.budget, self._spent().minus(own)))
        # A run counts against the night that began it, so another night makes its own.
        night = self.task.job.options.night
        options = job.options.model_copy(update={**dict(cap), "tags": tags, "night": night})
        run, stop = run_job(
            self.task.project,
            replace(job, options=options, night_cap=self.task.job.night_cap),
            begun if begun and (not night or begun.night == night) else None,
        )
        if stop and stop.needs_user:
            raise InputError(stop.message)
        if stop and stop.reason == "budget" and not night and self.task.budget.has_budget:
            # The run's own message has the part of the budget that was left for it.
            stop = replace(stop, message="The budget is reached.")
        if stop:
            self.stop = stop
            raise OutOfBudgetError(stop.message)
        return run

    def record(self, batch: Batch) -> None:
        with self.store.writing() as writer:
            self._lease.renew(writer)
            writer.write(batch)

    def conclude(
        self,
        search: SearchResult[Any],
        message: str,
        *,
        culprit: str | None = None,
        diff: str | None = None,
        answers: Sequence[RecordedAnswerChange] = (),
        notes: Sequence[str] = (),
    ) -> Bisection:
        """Record the finding and return it, without any key that its texts held."""
        scrubber, batch, benchmark = Scrubber(), Batch(), self.task.job.benchmark

        def masked(text: str) -> str:
            return mask_keys_in_prose(scrubber.text(text))

        found = Bisection(
            bisection=self.id,
            benchmark=benchmark.name,
            model=self.task.job.model.spec.name,
            outcome=search.outcome,
            culprit=culprit and masked(culprit),
            confidence=search.confidence,
            calls=self.calls,
            message=masked(message),
            diff=diff and masked(diff),
            answers=tuple(read_answer_changes(self.store, benchmark.entries, answers)),
            notes=tuple(map(masked, notes)),
        )
        batch.add(
            BisectionEnded(
                **found.model_dump(include={"bisection", "outcome", "confidence", "calls"}),
                is_final=search.obstacle in (None, "too_few_items"),
                culprit=batch.text(found.culprit),
                message=batch.text("\n".join([found.message, *found.notes])),
                benchmark_version=benchmark.version,
                answers=tuple(answers),
            )
        )
        self.record(batch)
        return found

    def interrupt(self) -> None:
        self.stop = self.stop or INTERRUPTED

    def close(self) -> None:
        self._open.close()

    def _call(self, version: str, make_job: Callable[[], Job], places: Sequence[_Place]) -> None:
        try:
            stop = self.stop or self._execute(version, make_job, places)
        except KeyboardInterrupt:
            stop = INTERRUPTED
        if stop and not stop.needs_user:
            self.stop = stop
            raise OutOfBudgetError(stop.message)
        errors = [error for place, error in self.errors.items() if place[0] == version]
        if stop:
            self.skipped[version] = stop.message
        elif len(errors) >= _FAILURES_TO_SKIP and not self.results(version):
            self.skipped[version] = f"Every call failed. The first: {errors[0]}"
        if version in self.skipped:
            raise CannotRunError(self.skipped[version])

    def _execute(
        self, version: str, make_job: Callable[[], Job], places: Sequence[_Place]
    ) -> StopReason | None:
        try:
            with raising_on_signal():
                job = make_job()
                if (rate := job.options.requests_per_minute) and self.calls:
                    time.sleep(60 / rate)  # A limiter lasts for one batch, and starts with a call.
        except InputError as error:
            return StopReason("cannot_run", str(error), needs_user=True)
        # An answer that lacks only its score is not bought again.
        stored = [place for place in places if place in self._answers]
        responses = read_responses(self.store, [self._result(place) for place in stored])
        known = dict(zip(stored, responses, strict=True))
        items = {item.id: item for item in job.benchmark.items}
        samples = [Sample(items[place[1]], place[2], known.get(place)) for place in places]
        return self._open.wait_for(self._answer(version, job, samples))

    async def _answer(self, version: str, job: Job, samples: list[Sample]) -> StopReason | None:
        try:
            job = await self._open.with_model(job)
        except InputError as error:
            return StopReason("cannot_run", str(error), needs_user=True)
        job = await self._open.with_judges(job)
        with EventBuffer(self.store, self._lease) as buffer:
            executor = _ProbeExecutor(self, version, job, buffer, self._budget())
            with on_interrupt(lambda: executor.stop(INTERRUPTED)):
                await executor.ask(samples)
        return executor.stopped

    def _note(self, event: ProbeAnswered | ProbeScored) -> None:
        place = event.version, event.item, event.repeat
        if isinstance(event, ProbeAnswered):
            self._answers[place] = event
        else:
            self._scores[place] = event.value

    def _result(self, place: _Place) -> Result:
        fields = self._answers[place].model_dump(include=set(Result._fields))
        return Result(score=self._scores.get(place), **fields)

    @property
    def _work(self) -> str:
        """The id under which calls are paid for. A night pays for those that it makes."""
        return self.task.job.options.night or self.id

    def _runs(self) -> list[Run]:
        """List the runs that this bisection has made, newest first."""
        runs = list_runs(self.store, self.task.job.benchmark.name, self.task.job.model.spec.name)
        return [run for run in reversed(runs) if run.tags.get(BISECTION_TAG) == self.id]

    def _spent(self) -> Usage:
        works = (self.id, *(run.run for run in self._runs()))
        return reduce(Usage.plus, (spent(self.store, work) for work in works))

    def _budget(self) -> Budget:
        job, cap = self.task.job, self.task.budget
        accounts = [read_night_account(self.store, job, job.options.night)]
        if cap.has_budget:
            largest = largest_call(self.store, self.id)
            accounts.insert(0, BudgetAccount("bisection", cap, self._spent(), largest))
        return Budget(list(filter(None, accounts)))


class _ProbeExecutor(RunExecutor):
    """Answers and scores as a run does, but records a bisection's events in place of results."""

    def __init__(
        self, probes: Probes, version: str, job: Job, buffer: EventBuffer, budget: Budget
    ) -> None:
        super().__init__(job, probes._work, buffer, budget, SharedLimits())
        self._probes, self._version, self._model = probes, version, job.model.spec.id

    def _recorder(self, sample: Sample) -> SampleRecorder:
        place = self._version, sample.item.id, sample.repeat
        return _ProbeRecorder(self._probes, self._buffer, self._model, place)


class _ProbeRecorder(SampleRecorder):
    def __init__(self, probes: Probes, buffer: EventBuffer, model: str, place: _Place) -> None:
        super().__init__(buffer, probes._work, *place[1:])
        self._probes, self._model, self._at = probes, model, place

    def answered(self, response: Response, reused_from: str | None = None) -> None:
        def keep(batch: Batch, _: Response) -> None:
            texts = add_response_texts(batch, response)
            self._record(batch, ProbeAnswered, finish_reason=response.finish_reason, **texts)

        if response.trace:  # The steps of an episode are paid for one by one.
            with self.buffer.adding() as batch:
                keep(batch, response)
        else:
            self.replied("agent", self._model, response, keep)

    def scored(self, score: Score) -> None:
        with self.buffer.adding() as batch:
            self._record(batch, ProbeScored, value=score.value)

    def _record_failure(
        self, attempt: int, kind: FailureKind, message: str, *, final: bool
    ) -> None:
        if final:
            self._probes.errors[self._at] = message
            with self.buffer.adding() as batch:
                self._record(batch, ProbeScored, error=batch.text(message))

    def _record(self, batch: Batch, kind: type[ProbeAnswered | ProbeScored], **fields: Any) -> None:
        version, item, repeat = self._at
        event = kind(bisection=self._probes.id, version=version, item=item, repeat=repeat, **fields)
        batch.add(event)
        self._probes._note(event)


@contextmanager
def open_probes(task: BisectionTask, ends: Sequence[str]) -> Iterator[Probes]:
    """Start a bisection, or take up the unfinished one that has the same question.

    `ends` identifies the good and the bad end. Raises `LeaseHeldError` if another process is at
    work on that question.
    """
    benchmark, model = task.job.benchmark, task.job.model.spec.name
    asked = {"benchmark": [benchmark.name, benchmark.version], "model": model, "ends": list(ends)}
    question = content_hash("bisection", asked)
    with task.project.open() as store:
        with store.writing() as writer:
            unfinished = _unfinished(writer, question, task)
            bisection = unfinished or secrets.token_hex(6)
            lease = acquire_lease(writer, f"bisection {bisection}")
            names = {"benchmark": benchmark.name, "model": model}
            writer.append(BisectionStarted(bisection=bisection, question=question, **names))
        with hold_leases(store, [lease]), closing(Probes(task, store, lease, bisection)) as probes:
            if unfinished:
                calls = format_count(probes.calls, "call")
                task.notify(f"Going on with bisection {bisection}, after {calls}.", "info")
            with stopping_on_signal(probes.interrupt):
                yield probes


def _unfinished(source: Reader, question: str, task: BisectionTask) -> str | None:
    """Return the id of the last bisection of a question, if it is worth going on with."""
    starts = read_indexed_events(source, BisectionStarted, question)
    if not starts:
        return None
    bisection = starts[-1].event.bisection
    if any(each.event.is_final for each in read_indexed_events(source, BisectionEnded, bisection)):
        return None
    # The provider may have changed since its first answers, and a commit would get the blame.
    first = next(each.time for each in starts if each.event.bisection == bisection)
    if datetime.now(UTC) - first > MAX_AGE:
        task.notify(f"Bisection {bisection} began over a day ago, so this one starts anew.", "info")
        return None
    return bisection
