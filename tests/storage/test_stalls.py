"""A PostgreSQL connection that stalls is given up at both ends. One that is busy is not."""

import time

import pytest
from sqlalchemy import text

from benchledger.domain.errors import LedgerError
from benchledger.storage import postgresql
from benchledger.storage.store import Store, head
from tests.storage.support import checked_chain, promotion
from tests.support.proxy import proxy_to

STALL_S = 1


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(postgresql, "STALL_S", STALL_S)


@pytest.mark.parametrize("statement", [b"pg_advisory_xact_lock", b"COPY"])
def test_a_stalled_write_fails_and_frees_the_lock(postgres, postgres_url, statement, caplog):
    with proxy_to(postgres.port) as proxy, Store(postgres_url) as direct:
        url = postgres_url.replace(f":{postgres.port}/", f":{proxy.port}/")
        with Store(f"{url}?connect_timeout=2") as stalling:
            proxy.stall_at = statement
            with pytest.raises(LedgerError, match="stalled for 1 s"):
                stalling.append(promotion("lost"))
        direct.append(promotion("1"))
    assert len(checked_chain(postgres_url)) == 1
    assert not caplog.records


def test_a_transaction_may_be_long_at_either_end(postgres_url):
    with Store(postgres_url) as store:
        with store.writing() as writer:
            writer.append(*(promotion(str(n)) for n in range(10_001)))
            time.sleep(STALL_S * 1.5)
            writer.rows(text(f"SELECT pg_sleep({STALL_S * 1.5})"))
        assert head(store).seq == 10_001
