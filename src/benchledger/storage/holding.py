"""Keeps claims alive while their holder is busy with something other than the ledger."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from benchledger.domain.errors import LedgerError
from benchledger.storage.claims import LEASE_S, Claim
from benchledger.storage.periodic import every
from benchledger.storage.store import Store


@contextmanager
def holding(store: Store, claims: Sequence[Claim]) -> Iterator[None]:
    """Releases them at the end. A lost claim shows at its holder's next `renew`."""

    def renew() -> None:
        with suppress(LedgerError), store.writing() as writer:
            for claim in claims:
                claim.renew(writer)

    try:
        with every(LEASE_S / 4, renew):
            yield
    finally:
        with suppress(LedgerError), store.writing() as writer:  # They expire by themselves.
            for claim in claims:
                claim.release(writer)
