"""Commits a run's events in small batches, soon after they happen, and keeps its claim alive."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

from benchledger.processes.periodic import every
from benchledger.storage.leases import Lease, heartbeat
from benchledger.storage.store import Batch, Store

_INTERVAL_S = 0.05


class EventBuffer:
    """Commits on a thread of its own, so that calls in flight end, and are timed, meanwhile.

    New work waits for a commit that is under way. A slow ledger therefore slows the asking down,
    and SQLite need not compete for the interpreter's lock after every row.
    """

    def __init__(self, store: Store, claim: Lease) -> None:
        self._store = store
        self._claim = claim
        self._batch = Batch()
        self._failure: BaseException | None = None
        self._under_way: Future[None] | None = None
        self._adding = threading.Lock()
        self._committing = threading.Lock()
        self._background = ExitStack()

    def __enter__(self) -> Self:
        self._background.enter_context(heartbeat(self._store, [self._claim], self._fail))
        self._background.enter_context(every(_INTERVAL_S, self._commit_if_due))
        return self

    def __exit__(self, *_: object) -> None:
        self._background.close()
        self.commit()

    @contextmanager
    def adding(self) -> Iterator[Batch]:
        with self._adding:
            yield self._batch

    async def caught_up(self) -> None:
        """Wait for the commit that is under way, if any. Raises if a commit has failed."""
        if commit := self._under_way:
            await asyncio.wrap_future(commit)
        if self._failure:
            raise self._failure

    async def watch(self) -> None:
        """Raises as soon as a commit fails, and never returns."""
        while True:
            await asyncio.sleep(_INTERVAL_S)
            await self.caught_up()

    def commit(self) -> None:
        """Once a commit has failed, every later one fails at once, and in the same way."""
        with self._committing:
            if self._failure:
                raise self._failure
            commit: Future[None] = Future()
            commit.set_running_or_notify_cancel()
            self._under_way = commit
            try:
                with self._store.writing() as writer:
                    self._claim.renew(writer)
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
        with suppress(Exception):  # The event loop meets it in `caught_up`.
            if self._batch.events:
                self.commit()
