"""Users' databases, from benchledger.yaml to a run and back."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from benchledger.domain.items import Item
from benchledger.domain.responses import Response
from benchledger.scoring.base import ScoringError
from benchledger.scoring.registry import build_scorer
from tests.support.cli import write_rows
from tests.support.server import Reply

ROWS = [
    {"question": f"Which are above {n}?", "answer": f"SELECT a FROM t WHERE a > {n}", "db": db}
    for n in range(4)
    for db in ("north", "south")
]


def change(path, script="CREATE TABLE t (a); INSERT INTO t VALUES (1), (2), (3), (4);"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.fixture
def project(server):
    def write(scorer, rows=ROWS[::2]):
        write_rows("shop.jsonl", rows)
        Path("benchledger.yaml").write_text(
            f"models: {{m: {{id: endpoint/m, api_base: '{server.url}'}}}}\n"
            f"benchmarks: {{shop: {{dataset: shop.jsonl, {scorer}}}}}"
        )

    def answer(body):
        bound = body["messages"][-1]["content"].partition("above ")[2][0]
        return f"```sql\nSELECT a FROM t WHERE NOT a <= {bound}\n```"

    server.script = answer
    change("shop.db")
    return write


def test_the_version_follows_the_content_and_not_the_path(project, cli, server):
    project("scorer: {name: sql, database: shop.db}")
    first = cli("run", "shop", "-m", "m", "--json").json
    assert first["score"] == 1
    asked = server.requests[0]["messages"][-1]["content"]
    assert asked.startswith("CREATE TABLE t (a);")
    assert asked.endswith("one SQLite query.")

    Path("shop.db").rename("moved.db")
    project("scorer: {name: sql, database: moved.db}")
    moved = cli("run", "shop", "-m", "m", "--json").json
    assert moved["benchmark_version"] == first["benchmark_version"]

    change("moved.db", "INSERT INTO t VALUES (5)")
    grown = cli("run", "shop", "-m", "m", "--json").json
    assert grown["benchmark_version"] != first["benchmark_version"]


@pytest.mark.parametrize("fate", ["has changed", "is missing"])
def test_a_stored_version_needs_its_own_database(project, cli, server, fate):
    project("scorer: {name: sql, database: shop.db}")
    run = cli("run", "shop", "-m", "m", "--json").json
    project("scorer: exact")
    if fate == "has changed":
        change("shop.db", "DELETE FROM t WHERE a = 1")
    else:
        Path("shop.db").unlink()
    outcome = cli("run", f"shop@{run['benchmark_version'][:12]}", "-m", "m")
    assert outcome.code == 2
    assert f"shop.db {fate}" in " ".join(outcome.err.split())


def test_resume_needs_the_same_database_wherever_it_is(project, cli, server):
    project("scorer: {name: sql, database: shop.db}")
    answer = server.script
    server.script = lambda body: Reply(status=401) if len(server.requests) > 2 else answer(body)
    assert cli("run", "shop", "-m", "m", "--concurrency", 1).code != 0
    server.script = answer
    original = Path("shop.db").read_bytes()
    change("shop.db", "DELETE FROM t WHERE a = 1")
    assert "shop.db has changed" in " ".join(cli("resume", "shop:m").err.split())
    Path("shop.db").unlink()
    assert "shop.db is missing" in " ".join(cli("resume", "shop:m").err.split())
    Path("copy.db").write_bytes(original)
    assert cli("resume", "shop:m", "--json").json["score"] == 1


def test_a_column_picks_each_items_database_from_a_folder(project, cli, server):
    change("dbs/north/north.sqlite")
    Path("dbs/south.sql").write_text("\ufeffCREATE TABLE t (a, b);\r\nINSERT INTO t VALUES (9, 0);")
    scorer = "scorers: [{name: sql, database: dbs, database_column: db}, exact]"
    project(f"columns: {{category: db}}, {scorer}", ROWS)
    assert cli("run", "shop", "-m", "m", "--json").json["score"] == 1
    assert sum("t (a, b)" in str(request) for request in server.requests) == 4

    project(scorer, [*ROWS, ROWS[0] | {"db": "nort"}])
    assert "Did you mean north?" in " ".join(cli("run", "shop", "-m", "m").err.split())


def test_the_schema_can_be_left_out(project, cli, server):
    project("scorer: {name: sql, database: shop.db, show_schema: false}")
    assert cli("run", "shop", "-m", "m").code == 0
    assert "CREATE TABLE" not in str(server.requests)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "needs either a database or a script"),
        ("database: none.db", "does not exist"),
        ("database: shop.jsonl", "not a SQLite database"),
        ("database: cut.db", "cannot be loaded"),
        ("database: bad.sql", "syntax error"),
        ("database: busy.db", "still in busy.db-wal"),
        ("database: .", "is a folder"),
        ("database: shop.db, database_column: db", "should be a folder"),
        ("databse: shop.db", "Did you mean database?"),
    ],
)
def test_a_bad_database_is_refused_before_any_call(project, cli, server, arguments, message):
    Path("cut.db").write_bytes(Path("shop.db").read_bytes()[:200])
    Path("bad.sql").write_text("CREATE TABLE t (a) ENGINE=InnoDB;")
    project(f"scorer: {{name: sql, {arguments}}}")
    with closing(sqlite3.connect("busy.db")) as busy:
        busy.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t (a);")
        outcome = cli("run", "shop", "-m", "m")
    assert (outcome.code, server.requests) == (2, [])
    assert message in " ".join(outcome.err.split())


def test_a_file_that_changes_during_a_run_gives_errors_and_no_scores():
    change("shop.db")
    scorer = build_scorer("sql", {"database": "shop.db"})
    item, answer = Item(input="?", target="SELECT a FROM t"), Response(text="SELECT a FROM t")
    assert scorer.score(item, answer).value == 1
    change("shop.db", "INSERT INTO t VALUES (zeroblob(9000))")
    with pytest.raises(ScoringError, match="changed while in use"):
        scorer.score(item, answer)
