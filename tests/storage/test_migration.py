"""Ledgers of format 0001, upgraded where they stand."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine

from benchledger import migrations
from benchledger.domain.errors import LedgerError
from benchledger.storage.store import Store, head
from tests.storage.maintenance.support import dump
from tests.support.recorded_answers import rag, record_answers

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("ledger-0001*.db"))


def install(fixture, location, *statements):
    """Puts the fixture's rows into a ledger that still has the tables of format 0001."""
    if "://" not in location:
        shutil.copyfile(fixture, location)
        return
    engine = create_engine(location.replace("postgresql:", "postgresql+psycopg:"))
    old = sqlite3.connect(shutil.copyfile(fixture, "old.db"))
    old.row_factory = sqlite3.Row
    with closing(old), engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(config, "0001")
        (tables := MetaData()).reflect(connection)
        for name, table in tables.tables.items():
            rows = [dict(row) for row in old.execute(f"SELECT * FROM {name}")]
            if rows and name != migrations.VERSION_TABLE:
                connection.execute(table.insert(), rows)
        for statement in statements:
            connection.exec_driver_sql(statement)
    engine.dispose()


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_an_old_ledger_keeps_its_head_and_takes_structured_answers(cli, ledger, fixture):
    install(fixture, ledger)
    recorded = json.loads(fixture.with_suffix(".json").read_text())
    verified = cli("verify", "--json").json
    assert (verified["ok"], verified["head"]) == (True, recorded["verify"]["head"])
    with Store(ledger) as store:
        new = record_answers(store, 0, rag)
    assert cli("show", new.run, "--item", "1", "--json").json["results"][0]["passages"] == []
    before = dump(ledger)
    assert cli("rebuild").code == 0
    assert dump(ledger) == before


def test_a_role_that_may_only_read_is_told_who_must_upgrade(postgres, postgres_url):
    role = f"CREATE ROLE viewer LOGIN PASSWORD '{postgres.password}'"
    install(
        FIXTURES[0], postgres_url, role, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO viewer"
    )
    restricted = postgres_url.replace("//postgres:", "//viewer:")
    with pytest.raises(LedgerError, match=r"upgrade the ledger from format 0001.*owner"):
        Store(restricted)
    with Store(postgres_url) as owned, Store(restricted) as viewed:
        assert head(viewed) == head(owned)
