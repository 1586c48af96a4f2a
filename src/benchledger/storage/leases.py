"""Leases record which process is working on what, so that no two do the same work."""

import secrets
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import time

import psutil
from sqlalchemy import select

from benchledger.domain.errors import InputError, LedgerError
from benchledger.domain.values import FrozenModel
from benchledger.processes.lifetime import command_pid
from benchledger.processes.periodic import every
from benchledger.storage.store import Reader, Store, Writer
from benchledger.storage.tables import claims

LEASE_S = 60


class LeaseHeldError(InputError):
    """A live process is doing this work."""


class _Holder(FrozenModel):
    host: str
    namespace: str
    """Containers can share a host name and still not see each other's processes."""
    pid: int
    started: float
    """Seconds since boot, which tell a process from a later one with its id."""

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
        here = _Holder.this_process()
        if (self.host, self.namespace) != (here.host, here.namespace):
            return False
        try:
            process = psutil.Process(self.pid)
            another = abs(_since_boot(process) - self.started) > 1
            return another or process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return isinstance(error, psutil.NoSuchProcess)


@dataclass(frozen=True)
class Lease:
    work: str
    token: str
    within: "Lease | None" = None
    """The claim on the whole of which this is a part. It ends with that one."""

    def renew(self, writer: Writer) -> None:
        """Call in every transaction that writes for this work: it fails if another took over."""
        whole = self.within
        if whole and not writer.rows(select(claims).filter_by(work=whole.work, token=whole.token)):
            raise LedgerError(f"The process that handed out {self.work} has let go of it.")
        update = claims.update().filter_by(work=self.work, token=self.token)
        if not writer.connection.execute(update.values(expires=time() + LEASE_S)).rowcount:
            raise LedgerError(
                f"Another process took over {self.work}, after this one had been silent for "
                f"{LEASE_S} s."
            )

    def release(self, writer: Writer) -> None:
        writer.connection.execute(claims.delete().filter_by(work=self.work, token=self.token))


def acquire_lease(writer: Writer, work: str) -> Lease:
    """`work` reads as a noun, such as "run 7f3a"."""
    if holder := live_holder(writer, work):
        raise LeaseHeldError(
            f"{work[0].upper()}{work[1:]} is in progress in {holder}. Wait for it, or stop that "
            f"process. If it has died on another machine, its claim expires within {LEASE_S} s."
        )
    return seize_lease(writer, work)


def seize_lease(writer: Writer, work: str, within: Lease | None = None) -> Lease:
    """Whoever held it can write no more."""
    claim = Lease(work, secrets.token_hex(8), within)
    row = {"holder": _Holder.this_process().model_dump_json(), "expires": time() + LEASE_S}
    writer.connection.execute(claims.delete().filter_by(work=work))
    writer.connection.execute(claims.insert().values(work=work, token=claim.token, **row))
    return claim


def live_holder(source: Reader, work: str) -> str | None:
    """In words, the process that has claimed `work` and may still be alive."""
    for row in source.rows(select(claims).filter_by(work=work).where(claims.c.expires > time())):
        holder = _Holder.model_validate_json(row.holder)
        if not holder.is_known_dead():
            return f"process {holder.pid} on {holder.host}"
    return None


def _since_boot(process: psutil.Process) -> float:
    return float(process.create_time() - psutil.boot_time())


_HEARTBEAT_S = LEASE_S / 4


def heartbeat(
    store: Store,
    claims: Sequence[Lease],
    on_failure: Callable[[LedgerError], None] = lambda _: None,
) -> AbstractContextManager[None]:
    """Renew the claims on a thread during the block. One that is lost does not cost the others."""

    def renew() -> None:
        try:
            with store.writing() as writer:
                for claim in claims:
                    try:
                        claim.renew(writer)
                    except LedgerError as lost:
                        on_failure(lost)
        except LedgerError as error:
            on_failure(error)

    return every(_HEARTBEAT_S, renew)


@contextmanager
def holding_leases(store: Store, claims: Sequence[Lease]) -> Iterator[None]:
    """Renew the claims, and release them at the end. A lost one shows at its next `renew`."""
    try:
        with heartbeat(store, claims):
            yield
    finally:
        with suppress(LedgerError), store.writing() as writer:  # They expire by themselves.
            for claim in claims:
                claim.release(writer)
