"""Changes a test's ledger behind the product's back."""

from sqlalchemy import select

from benchledger.domain.hashing import event_hash
from benchledger.storage import tables
from benchledger.storage.store import Store, head

DEFAULT = ".benchledger/ledger.db"
TIME = "2026-01-01T00:00:00.000000+00:00"


def sql(ledger, *statements):
    with Store(ledger) as store, store.writing() as writer:
        for statement in statements:
            writer.connection.exec_driver_sql(statement)


def unguard(ledger):
    on = " ON events" if "://" in ledger else ""
    sql(ledger, *(f"DROP TRIGGER events_no_{change}{on}" for change in ("update", "delete")))


def append_raw(ledger, name, payload, schema_version=1):
    """An event with a valid hash, whatever it holds."""
    with Store(ledger) as store, store.writing() as writer:
        seq, previous = head(writer)
        row = {"seq": seq + 1, "time": TIME, "name": name, "schema_version": schema_version}
        digest = event_hash(previous, *row.values(), payload)
        writer.insert(tables.events, [row | {"payload": payload, "hash": digest}])


def dump(ledger):
    with Store(ledger) as store:
        kept = (tables.events, tables.texts, *tables.DERIVED)
        return {table.name: set(map(tuple, store.rows(select(table)))) for table in kept}


def answer_hash(ledger, item):
    with Store(ledger) as store:
        return store.rows(select(tables.responses.c.answer).filter_by(item=item))[0].answer
