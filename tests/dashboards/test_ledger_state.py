"""Pages are redrawn whenever this state changes."""

from time import time

from benchledger.dashboards.ledger import ledger_state
from benchledger.storage.tables import claims
from tests.dashboards.ledgers import record
from tests.queries.test_liveness import ELSEWHERE, lease


def test_the_state_changes_when_a_lease_lapses_but_not_when_it_is_renewed(store):
    lease(store, record(store, 0, status="running"), holder=ELSEWHERE)
    states = []
    for seconds_left in (600, 900, -1):
        with store.writing() as writer:
            writer.connection.execute(claims.update().values(expires=time() + seconds_left))
        states.append(ledger_state())
    assert states[0] == states[1] != states[2]
