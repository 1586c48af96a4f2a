import asyncio
from queue import SimpleQueue

import pytest
from sqlalchemy import select

from benchledger.domain.errors import LedgerError
from benchledger.running.executor import EventBuffer
from benchledger.storage import leases
from benchledger.storage.leases import seize_lease
from benchledger.storage.store import Store
from benchledger.storage.tables import claims


@pytest.fixture
def taken_over(monkeypatch):
    """A ledger with one claim that another process has taken, and one that still holds."""
    monkeypatch.setattr(leases, "_HEARTBEAT_S", 0.01)
    with Store("ledger.db") as store:
        with store.writing() as writer:
            lost, kept = seize_lease(writer, "run a"), seize_lease(writer, "run b")
            seize_lease(writer, "run a")
        yield store, lost, kept


def test_a_lost_claim_does_not_keep_the_others_from_being_renewed(taken_over):
    store, lost, kept = taken_over
    expiry, failures = select(claims.c.expires).filter_by(work=kept.work), SimpleQueue()
    before = store.rows(expiry)
    with leases.heartbeat(store, [lost, kept], failures.put):
        assert "took over run a" in str(failures.get(timeout=30))
    assert store.rows(expiry) > before


def test_a_run_with_nothing_to_commit_still_learns_that_it_was_taken_over(taken_over):
    store, lost, _ = taken_over
    journal = EventBuffer(store, lost).__enter__()
    try:
        with pytest.raises(LedgerError, match="took over run a"):
            asyncio.run(asyncio.wait_for(journal.watch(), 30))
    finally:
        with pytest.raises(LedgerError, match="took over run a"):
            journal.__exit__()
