"""Gets an answer and a score for each sample of a run, many at a time, and records them."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from json import dumps
from typing import Any, NamedTuple, Self

from benchledger.domain.events import AttemptFailed, ResponseScored
from benchledger.domain.hashing import text_hash
from benchledger.domain.items import Item
from benchledger.domain.responses import FailureKind, Request, Response, Score
from benchledger.domain.runs import Result
from benchledger.domain.values import storable
from benchledger.llm.base import CallError, StopReason, StopRequested
from benchledger.llm.budget import Budget
from benchledger.llm.client import ModelClient
from benchledger.llm.shared_limits import SharedLimits
from benchledger.llm.threads import BlockedError, in_thread
from benchledger.processes.periodic import every
from benchledger.running.job import Job, ScoringJob
from benchledger.scoring.base import ScoringError
from benchledger.scoring.episodes.rollout import EnvironmentFailedError
from benchledger.scoring.grading import Grader
from benchledger.scoring.item_rules import environment_of
from benchledger.scoring.judge.panel import with_benchmark_prompt
from benchledger.sessions.accounting import CallRecorder
from benchledger.storage.leases import Lease, heartbeat
from benchledger.storage.results import add_response, read_responses
from benchledger.storage.store import Batch, Reader, Store

_INTERVAL_S = 0.05
_MOST_UNGRADED = 8


class EventBuffer:
    """Collects a run's events, commits them in batches, and keeps the run's lease alive.

    It commits on a thread of its own, so that calls in flight can end, and be timed, meanwhile. New
    work waits for a commit that is under way. A slow ledger therefore slows the calls down, and
    SQLite need not compete for the interpreter's lock after every row. Every commit renews the
    lease, so a process that has lost it can write nothing more.
    """

    def __init__(self, store: Store, lease: Lease) -> None:
        self._store = store
        self._lease = lease
        self._batch = Batch()
        self._failure: BaseException | None = None
        self._under_way: Future[None] | None = None
        self._adding = threading.Lock()
        self._committing = threading.Lock()
        self._background = ExitStack()

    def __enter__(self) -> Self:
        self._background.enter_context(heartbeat(self._store, [self._lease], self._fail))
        self._background.enter_context(every(_INTERVAL_S, self._commit_if_due))
        return self

    def __exit__(self, *_: object) -> None:
        self._background.close()
        if self._batch.events or self._failure:
            self.commit()

    @contextmanager
    def adding(self) -> Iterator[Batch]:
        """Lock and yield the batch that the next commit will write."""
        with self._adding:
            yield self._batch

    async def wait_for_commit(self) -> None:
        """Wait for the commit that is under way, if any. Raises if a commit has failed."""
        if commit := self._under_way:
            await asyncio.wrap_future(commit)
        if self._failure:
            raise self._failure

    async def watch(self) -> None:
        """Wait until a commit fails, and raise its error. This never returns."""
        while True:
            await asyncio.sleep(_INTERVAL_S)
            await self.wait_for_commit()

    def commit(self) -> None:
        """Write the buffered events. After one failure, every later commit raises that error."""
        with self._committing:
            if self._failure:
                raise self._failure
            commit: Future[None] = Future()
            commit.set_running_or_notify_cancel()
            self._under_way = commit
            try:
                with self._store.writing() as writer:
                    self._lease.renew(writer)
                    with self._adding:
                        batch, self._batch = self._batch, Batch()
                    writer.write(batch)
            except BaseException as error:
                self._failure = error
                raise
            finally:
                self._under_way = None
                commit.set_result(None)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error

    def _commit_if_due(self) -> None:
        with suppress(Exception):  # `wait_for_commit` raises it on the event loop.
            if self._batch.events:
                self.commit()


class Sample(NamedTuple):
    """One repeat of one item, which the run must answer and score."""

    item: Item
    repeat: int
    response: Response | None = None
    """An answer that is there already, and lacks only its score."""
    reused_from: str | None = None


def pending_samples(
    source: Reader, results: Sequence[Result], items: Sequence[Item], repeats: int
) -> list[Sample]:
    """List the samples that have no score yet, each with its stored answer if it has one.

    A sample whose answer was redacted is left out, since it can be neither scored nor replaced.
    """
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
    """Records one sample's answer, score and failures, as well as its calls."""

    def __init__(self, buffer: EventBuffer, run: str, item: str, repeat: int) -> None:
        super().__init__(buffer.adding, run, item, repeat)
        self.buffer, self.run, self.item, self.repeat = buffer, run, item, repeat

    def answered(self, response: Response, reused_from: str | None = None) -> None:
        with self.buffer.adding() as batch:
            place = self.run, self.item, self.repeat
            add_response(batch, *place, response, reused_from, reused=bool(reused_from))

    def scored(self, score: Score) -> None:
        with self.buffer.adding() as batch:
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
                    statistics=score.statistics or None,
                )
            )

    def failed(self, attempt: int, error: CallError, *, final: bool) -> None:
        self._record_failure(attempt, error.kind, str(error), final=final)

    def scoring_failed(self, message: str) -> None:
        """Record that the answer could not be scored."""
        self._record_failure(1, "scorer", message, final=True)

    def environment_failed(self, message: str) -> None:
        """Record that the episode's environment failed."""
        self._record_failure(1, "environment", message, final=True)

    def _record_failure(
        self, attempt: int, kind: FailureKind, message: str, *, final: bool
    ) -> None:
        with self.buffer.adding() as batch:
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


Listener = Callable[[Sample, float | None], None]
"""Called with each finished sample and its score, or None for an error."""


class RunExecutor:
    """Answers and scores samples concurrently, until all are done or it is stopped."""

    def __init__(
        self, job: ScoringJob, run: str, buffer: EventBuffer, budget: Budget, shared: SharedLimits
    ) -> None:
        """A plain `ScoringJob` has no model, so each of its samples must bring its answer."""
        self.listeners: list[Listener] = []
        self.on_room: Callable[[], None] = lambda: None
        """Called when no sample is left to start, so that the model's next run can begin."""
        self.stopped: StopReason | None = None
        self._job = job
        self._run = run
        self._buffer = buffer
        self._client = None
        self._grader = Grader(
            with_benchmark_prompt(job.scorer, job.benchmark.prompt), budget, shared
        )
        self._workers, self._grading_workers = self._grader.concurrency, 0
        if isinstance(job, Job):
            self._client = ModelClient(job.model, job.options, budget, shared)
            self._workers = self._client.concurrency
            # The model goes on answering while judges grade, unless it takes one item at a time.
            if job.scorer.judges and self._workers > 1:
                self._grading_workers = self._grader.concurrency
        self._answering = asyncio.Semaphore(self._workers)
        self._ungraded: list[str] = []
        self._judges_work = asyncio.Event()
        self._environment = environment_of(job.scorer)
        self._tasks: list[asyncio.Task[None]] = []

    async def ask(self, samples: Sequence[Sample]) -> None:
        """Answer and score the samples, and commit the results. An early end sets `stopped`."""
        if self.stopped:
            return
        if self._client is None:
            # Stored answers may stand in order of time or topic, and a budget may end the work.
            samples = sorted(samples, key=lambda each: text_hash(f"{self._run} {each.item.id}"))
        queue = iter(samples)
        workers = min(self._workers, len(samples) + 1)  # A spare one reports that there is room.
        work = [self._work_through] * workers + [self._join_later] * self._grading_workers
        self._tasks = [asyncio.create_task(each(queue)) for each in work]
        committing = asyncio.create_task(self._buffer.watch())
        working: asyncio.Future[Any] = asyncio.gather(*self._tasks)
        try:
            await asyncio.wait([working, committing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            everything = [*self._tasks, committing]
            for task in everything:
                task.cancel()
            outcomes = await asyncio.gather(*everything, working, return_exceptions=True)
            await in_thread(self._buffer.commit)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome

    def stop(self, stop: StopReason) -> None:
        """Give up the calls in flight, and start no more."""
        self.stopped = self.stopped or stop
        for task in self._tasks:
            task.cancel()

    async def _join_later(self, queue: Iterator[Sample]) -> None:
        """Wait for a first score, so that few answers are bought for a judge that cannot grade."""
        await self._judges_work.wait()
        await self._work_through(queue)

    async def _work_through(self, queue: Iterator[Sample]) -> None:
        for sample in queue:
            if not sample.response and (stop := self._judge_failure()):
                self.stop(stop)
            if self.stopped:
                return
            try:
                score = await self._answer_and_score(sample)
            except StopRequested as error:
                self.stop(error.stop)
                return
            except BlockedError as error:
                self.stop(StopReason("blocked", str(error)))
                return
            for listener in self.listeners:
                listener(sample, score)
            await self._buffer.wait_for_commit()
            await asyncio.sleep(0)  # A model that never waits must not keep signals out.
        self._judges_work.set()  # Nothing is left to wait for.
        self.on_room()

    def _judge_failure(self) -> StopReason | None:
        """Return a reason to buy no more answers, if the judge could grade none of the first."""
        if not self._job.scorer.judges or self._judges_work.is_set():
            return None
        if len(self._ungraded) < _MOST_UNGRADED:
            return None
        message = f"None of the first {len(self._ungraded)} answers could be graded."
        return StopReason("judge", f"{message} {self._ungraded[-1]}", needs_user=True)

    def _recorder(self, sample: Sample) -> SampleRecorder:
        return SampleRecorder(self._buffer, self._run, sample.item.id, sample.repeat)

    async def _answer_and_score(self, sample: Sample) -> float | None:
        """Return the sample's score, or None after recording why it has none."""
        recorder = self._recorder(sample)
        try:
            response = await self._answer(sample, recorder)
            score = await self._grader.grade(sample.item, response, recorder)
        except CallError:
            return None
        except EnvironmentFailedError as error:
            recorder.environment_failed(str(error))
            return None
        except ScoringError as error:
            recorder.scoring_failed(str(error))
            if not sample.response and not self._judges_work.is_set():
                self._ungraded.append(str(error))
            return None
        recorder.scored(score)
        self._judges_work.set()
        return score.value

    async def _answer(self, sample: Sample, recorder: SampleRecorder) -> Response:
        if sample.response is not None:
            if sample.reused_from:
                recorder.answered(sample.response, sample.reused_from)
            return sample.response
        assert self._client is not None
        assert isinstance(self._job, Job)
        request = self._job.requests[sample.item.id]
        async with self._answering:
            if self._environment:
                step = partial(_ask_step, self._client, recorder)
                response = await self._environment.play(sample.item, request, step)
            else:
                response = await self._client.call(request, recorder)
        recorder.answered(response)
        return response


async def _ask_step(client: ModelClient, recorder: SampleRecorder, request: Request) -> Response:
    """Ask for one step of an episode, and record it: it is paid for even if the episode fails."""
    await recorder.buffer.wait_for_commit()
    reply = await client.call(request, recorder)
    recorder.replied("step", client.model.spec.id, reply)
    return reply
