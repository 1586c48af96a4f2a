"""Records which process is doing which work, so that no two processes do the same work.

A lease is a row in the table `claims`. It expires unless it is renewed within `LEASE_S` seconds.
"""

import secrets
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import time

import psutil
from sqlalchemy import bindparam, select

from benchledger.domain.errors import InputError, LedgerError
from benchledger.domain.values import FrozenModel
from benchledger.processes.lifetime import command_pid
from benchledger.processes.periodic import every
from benchledger.storage.store import Reader, Store, Writer
from benchledger.storage.tables import claims

LEASE_S = 60
_HEARTBEAT_S = LEASE_S / 4
_RENEWAL = claims.update().filter_by(work=bindparam("own_work"), token=bindparam("own_token"))


class LeaseHeldError(InputError):
    """A live process is doing this work."""


class _Holder(FrozenModel):
    """The process that holds a lease."""

    host: str
    namespace: str
    """The boot id and PID namespace. Containers can share a host name but not their processes."""
    pid: int
    started: float
    """The start time in seconds since boot, which reveals a later process that reuses the id."""

    @classmethod
    def this_process(cls) -> "_Holder":
        namespace = ""
        with suppress(OSError):
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            namespace = f"{boot} {Path('/proc/self/ns/pid').readlink()}"
        pid = command_pid()
        started = _since_boot(psutil.Process(pid))
        return cls(host=socket.gethostname(), namespace=namespace, pid=pid, started=started)

    def is_known_dead(self) -> bool:
        """Whether the process has ended. That cannot be known of another machine or container."""
        here = _Holder.this_process()
        if (self.host, self.namespace) != (here.host, here.namespace):
            return False
        try:
            process = psutil.Process(self.pid)
            pid_was_reused = abs(_since_boot(process) - self.started) > 1
            return pid_was_reused or process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return isinstance(error, psutil.NoSuchProcess)


@dataclass(frozen=True)
class Lease:
    """The exclusive right to write for one piece of work, such as a run."""

    work: str
    token: str
    within: "Lease | None" = None
    """The lease on the larger work that this is a part of. This lease is lost when that one is."""

    def renew(self, writer: Writer) -> None:
        """Extend the lease, or raise `LedgerError` if it has been lost.

        Call this in every transaction that writes for the work, so that a process that was taken
        over cannot commit.
        """
        parent = self.within
        if parent and not writer.rows(
            select(claims).filter_by(work=parent.work, token=parent.token)
        ):
            raise LedgerError(f"The process that handed out {self.work} has let go of it.")
        values = {"own_work": self.work, "own_token": self.token, "expires": time() + LEASE_S}
        if not writer.connection.execute(_RENEWAL, values).rowcount:
            raise LedgerError(
                f"Another process took over {self.work}, after this one had been silent for "
                f"{LEASE_S} s."
            )

    def release(self, writer: Writer) -> None:
        writer.connection.execute(claims.delete().filter_by(work=self.work, token=self.token))


def acquire_lease(writer: Writer, work: str) -> Lease:
    """Take the lease on `work`, or raise `LeaseHeldError` if a live process holds it.

    `work` appears in messages, so it is a noun phrase such as "run 7f3a".
    """
    if holder := live_holder(writer, work):
        raise LeaseHeldError(
            f"{work[0].upper()}{work[1:]} is in progress in {holder}. Wait for it, or stop that "
            f"process. If it has died on another machine, its claim expires within {LEASE_S} s."
        )
    return seize_lease(writer, work)


def seize_lease(writer: Writer, work: str, within: Lease | None = None) -> Lease:
    """Take the lease on `work` even if it is held. The previous holder's next `renew` fails."""
    lease = Lease(work, secrets.token_hex(8), within)
    row = {"holder": _Holder.this_process().model_dump_json(), "expires": time() + LEASE_S}
    writer.connection.execute(claims.delete().filter_by(work=work))
    writer.connection.execute(claims.insert().values(work=work, token=lease.token, **row))
    return lease


def live_holder(source: Reader, work: str) -> str | None:
    """Describe the process that holds the lease on `work`, or return None if it is free.

    A lease is free once it has expired or its holder is known to be dead.
    """
    for row in source.rows(select(claims).filter_by(work=work).where(claims.c.expires > time())):
        holder = _Holder.model_validate_json(row.holder)
        if not holder.is_known_dead():
            return f"process {holder.pid} on {holder.host}"
    return None


def leased_work(source: Reader) -> list[str]:
    """List the work that has a lease, whether or not its holder lives."""
    return [work for (work,) in source.rows(select(claims.c.work))]


def _since_boot(process: psutil.Process) -> float:
    return float(process.create_time() - psutil.boot_time())


def heartbeat(
    store: Store,
    leases: Sequence[Lease],
    on_failure: Callable[[LedgerError], None] = lambda _: None,
) -> AbstractContextManager[None]:
    """Renew the leases on a background thread during the block.

    A failure is passed to `on_failure`. If one lease is lost, the others are still renewed.
    """

    def renew() -> None:
        try:
            with store.writing() as writer:
                for lease in leases:
                    try:
                        lease.renew(writer)
                    except LedgerError as lost:
                        on_failure(lost)
        except LedgerError as error:
            on_failure(error)

    return every(_HEARTBEAT_S, renew)


@contextmanager
def hold_leases(store: Store, leases: Sequence[Lease]) -> Iterator[None]:
    """Keep the leases renewed during the block, and release them at its end.

    A lost lease raises nothing here, but does at the caller's next `Lease.renew`.
    """
    try:
        with heartbeat(store, leases):
            yield
    finally:
        with suppress(LedgerError), store.writing() as writer:  # They expire by themselves.
            for lease in leases:
                lease.release(writer)
