import asyncio
import sqlite3
from contextlib import closing

import pytest

from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.scoring.registry import build_scorer
from benchledger.scoring.sql.sandbox import (
    QueryError,
    UnusableDatabaseError,
    read_database,
    read_only_query,
)

SCRIPT = (
    "PRAGMA foreign_keys=OFF; BEGIN; CREATE TABLE t (a); INSERT INTO t VALUES (1), (2); COMMIT;"
)
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.fixture(params=["shop.db", "shop.sql"])
def database(request, tmp_path):
    (tmp_path / "shop.sql").write_text(SCRIPT)
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript("PRAGMA journal_mode=WAL;" + SCRIPT)
    return read_database(tmp_path / request.param)


@pytest.mark.parametrize(
    "sql",
    [
        "DROP TABLE t",
        "WITH x AS (SELECT 1) DELETE FROM t RETURNING a",
        "UPDATE sqlite_master SET sql = ''",
        "CREATE TEMP TABLE t (a)",
        "ATTACH '{}/new.db' AS new",
        "VACUUM INTO '{}/new.db'",
        "PRAGMA query_only = OFF",
        "SELECT * FROM pragma_database_list",
        "SELECT load_extension('{}/none')",
        "SELECT random()",
        "PRAGMA data_version",
        "BEGIN",
    ],
)
def test_a_query_can_only_read(database, sql, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(QueryError):
        database.run(sql.format(tmp_path))
    assert database.run("SELECT a FROM t").rows == [(1,), (2,)]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("sql", "limit"),
    [
        (ENDLESS + "SELECT count(*) FROM n", "5,000,000 steps"),
        (ENDLESS + "SELECT i FROM n", "100,000 rows"),
        (ENDLESS + "SELECT zeroblob(1000000) FROM n", "32 MB"),
        ("SELECT zeroblob(900000000)", "too big"),
        (ENDLESS + "SELECT i, zeroblob(1000000) || i FROM n ORDER BY -i", "256 MB"),
        ("SELECT instr(hex(zeroblob(4000000)), hex(zeroblob(2000000)) || 'x')", "processor time"),
    ],
)
def test_each_limit_ends_a_query_and_the_next_one_runs(tmp_path, sql, limit):
    (tmp_path / "shop.sql").write_text(SCRIPT)
    database = read_database(tmp_path / "shop.sql")
    with pytest.raises(QueryError, match=limit):
        database.run(sql, steps=5_000_000)
    assert database.run("SELECT count(*) FROM t").rows == [(2,)]
    with closing(sqlite3.connect(":memory:")) as ours:
        assert ours.execute("PRAGMA hard_heap_limit").fetchone() == (0,)


def test_the_event_loop_turns_while_a_query_runs_away():
    scorer = build_scorer("sql", {"script": SCRIPT})
    item, runaway = Item(input="?", target="SELECT a FROM t"), ENDLESS + "SELECT max(i) FROM n"

    async def race():
        slow, quick = (
            asyncio.create_task(scorer.grade(item, Response(text=sql), None))
            for sql in (runaway, "SELECT a FROM t")
        )
        return [await each for each in asyncio.as_completed([slow, quick])]

    assert [score.failure_mode for score in asyncio.run(race())] == [None, "sql_error"]


@pytest.mark.parametrize(
    "script",
    ["ATTACH '{}/new.db' AS new", "VACUUM INTO '{}/new.db'", "CREATE TABLE (", "SELECT random()"],
)
def test_a_script_is_not_trusted_either(script, tmp_path):
    with pytest.raises(UnusableDatabaseError):
        read_only_query(script.format(tmp_path), "SELECT 1")
    assert not list(tmp_path.iterdir())


def test_many_databases_take_turns():
    for n in [*range(12), 0]:
        result = read_only_query(f"CREATE TABLE t AS SELECT {n} AS a", "SELECT a FROM t")
        assert (result.columns, result.rows) == (("a",), [(n,)])


def test_json_tables_full_text_search_and_broken_text_can_be_read():
    assert read_only_query(SCRIPT, "SELECT value FROM json_each('[7]')").rows == [(7,)]
    assert read_only_query(SCRIPT, "SELECT CAST(x'61ff' AS TEXT)").rows == [("a\ufffd",)]
    script = "CREATE VIRTUAL TABLE f USING fts5(body); INSERT INTO f VALUES ('red fox');"
    assert read_only_query(script, "SELECT * FROM f WHERE f MATCH 'fox'").rows == [("red fox",)]
