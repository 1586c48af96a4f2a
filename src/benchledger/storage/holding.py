"""Keeps claims alive while their holder is busy with something other than the ledger."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from benchledger.domain.errors import LedgerError
from benchledger.processes.periodic import every
from benchledger.storage.claims import LEASE_S, Lease
from benchledger.storage.store import Store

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
