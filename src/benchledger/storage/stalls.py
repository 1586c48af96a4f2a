"""Tells a stalled PostgreSQL connection from a busy one, at both of its ends."""

import threading
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, suppress
from time import monotonic
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from benchledger.processes.periodic import every

STALL_S = 20.0
"""Less than a writer waits for the lock by default, so that it outlasts a holder that stalls."""

LOCK_KEY = int.from_bytes(b"benchled")

# Each is a share of `STALL_S`.
_HEARTBEAT = 0.1
_PROBE = 0.25
_LAST_CHANCE = 0.05

# The server times out a client that is silent between statements, but not one within a COPY.
_END_STALLED_WRITER = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database()
        AND classid = {LOCK_KEY >> 32} AND objid = {LOCK_KEY & 0xFFFFFFFF}
        AND state = 'active' AND wait_event = 'ClientRead'
        AND query_start < clock_timestamp() - make_interval(secs => %s)
"""
_IS_WORKING = """
    SELECT 1 FROM pg_stat_activity WHERE pid = %s AND wait_event_type IS DISTINCT FROM 'Client'
"""


class StalledError(psycopg.OperationalError):
    """The server is silent, and is not working on our statement."""


class WatchedConnection(psycopg.Connection[Any]):
    """Gives up on a silent server, unless a second connection shows it at work on the statement."""

    reconnect: Callable[[], "WatchedConnection"] | None = None
    """None on that second connection."""
    backend: int | None = None
    """The server's process for this transaction. Behind a pooler, it differs from the last one."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.copying = threading.Lock()

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return super().wait(self._watched(gen), *arguments, **options)
        except StalledError:
            self.pgconn.finish()  # Or the rollback would wait as long again.
            raise

    def end_stalled_writer(self) -> bool:
        """End the holder of the ledger's lock if it has stalled. Returns whether that was done."""
        with suppress(psycopg.errors.InsufficientPrivilege):
            return self.execute(_END_STALLED_WRITER, [STALL_S]).fetchone() == (True,)
        return False

    def heartbeats(self) -> AbstractContextManager[None]:
        """Show the server that we are alive, while we compute between two statements."""
        return every(STALL_S * _HEARTBEAT, self._beat)

    def _beat(self) -> None:
        with self.copying, suppress(psycopg.Error):  # The next statement finds it broken too.
            if self.pgconn.transaction_status == TransactionStatus.INTRANS:
                self.execute("SELECT 1")

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes `steps` when the socket is ready, and ten times a second if it is not."""
        patience = STALL_S if self.reconnect else STALL_S * _PROBE
        try:
            wanted = next(steps)
            deadline, doubted = monotonic() + patience, False
            while True:
                if ready := (yield wanted):
                    deadline, doubted = monotonic() + patience, False
                elif monotonic() > deadline:
                    if doubted:
                        raise StalledError
                    # The statement may have ended just now, with its result on the way.
                    doubted = not self._server_is_working()
                    deadline = monotonic() + patience * (_LAST_CHANCE if doubted else 1)
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value

    def _server_is_working(self) -> bool:
        if self.reconnect and self.backend:
            with suppress(psycopg.Error), self.reconnect() as probe:
                if probe.execute(_IS_WORKING, [self.backend]).fetchone():
                    return True
                probe.end_stalled_writer()
        return False
