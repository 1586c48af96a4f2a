import gzip
import json
from pathlib import Path

import pytest

from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.project import Project
from benchledger.quality.audit import audit_benchmark
from benchledger.storage.store import Store, head
from tests.storage.maintenance.support import DEFAULT, answer_hash, dump, sql
from tests.support.cli import write_rows
from tests.support.server import add_up, sums

SECRET = "jo.doe@example.org"
REMOVE = ("redact", "--containing", SECRET, "--yes", "--reason", "Personal data")


@pytest.fixture
def leak(run, server):
    """Runs a model whose long answer to the first item holds the secret."""

    def script(body):
        leaks = "What is 11 " in body["messages"][-1]["content"]
        return f"Ask {SECRET}. " * 600 + "ANSWER: 0" if leaks else add_up(body)

    server.script = script
    return lambda *arguments: run("acc80", *arguments).json["run"]


def test_every_use_is_shown_and_nothing_goes_unconfirmed(cli, ledger, leak):
    runs = [leak(), leak("--tag", f"by={SECRET}")]
    before = dump(ledger)
    shown = cli("redact", "--containing", SECRET, "--json").json
    [text] = [each for each in shown["texts"] if each["uses"][0]["role"] != "recipe"]
    uses = [(use["runs"], use["item"], use["role"]) for use in text["uses"]]
    assert uses == [([run], "sum-0000", "answer") for run in runs]
    assert "events never change" in shown["warnings"][0]
    assert runs[1] in cli("redact", text["hash"][:8]).out
    for refused in (
        REMOVE[:4],
        (*REMOVE[:5], f"Holds {SECRET}"),
        ("redact", *REMOVE[3:]),
        ("redact", "--containing", " ", *REMOVE[3:]),
        ("redact", "--run", runs[0], "--item", "absent"),
        ("redact", "0" * 64),
    ):
        assert cli(*refused).code == 2
    assert dump(ledger) == before


def test_a_redacted_text_is_gone_and_cannot_come_back(cli, ledger, leak):
    first = leak()
    score = cli("show", first, "--json").json["score"]
    assert cli(*REMOVE, "--json").json["removed"] == 1
    leak()
    assert SECRET not in str(dump(ledger))
    assert "[redacted]" in cli("show", first).out
    assert cli("show", first, "--json").json["score"] == score
    assert cli("verify").code == 0
    assert cli("export", "out.gz").code == 0
    assert SECRET.encode() not in gzip.decompress(Path("out.gz").read_bytes())


def test_the_bytes_leave_the_file_and_its_log(cli, leak):
    def holding():
        return [f.name for f in Path().glob(f"{DEFAULT}*") if SECRET.encode() in f.read_bytes()]

    with Store(DEFAULT):  # While a connection is open, the log is not deleted.
        leak()
        assert "ledger.db-wal" in holding()
        assert cli(*REMOVE, "--json").json["warnings"] == []
        assert holding() == []


def test_a_reader_that_keeps_the_bytes_in_the_log_is_reported(cli, leak, monkeypatch):
    monkeypatch.setenv("BENCHLEDGER_LOCK_TIMEOUT", "0.1")
    leak()
    with Store(DEFAULT) as store, store.reading() as snapshot:
        head(snapshot)
        done = cli(*REMOVE, "--json").json
    assert "may still be" in done["warnings"][0]
    again = cli("redact", done["texts"][0]["hash"], *REMOVE[3:], "--json").json
    assert (again["removed"], again["warnings"]) == (0, [])
    assert SECRET.encode() not in Path(DEFAULT).read_bytes()


def test_a_name_is_found_in_a_tool_calls_escaped_arguments(cli):
    call = {"name": "mail", "arguments": json.dumps({"to": "José"})}
    Path("bot.py").write_text(f"def answer(prompt): return {{'text': '', 'tool_calls': [{call}]}}")
    write_rows("sums.jsonl", sums(1))
    assert cli("run", "sums.jsonl", "-m", "python:bot:answer").code == 0
    assert cli("redact", "--containing", "José", *REMOVE[3:], "--json").json["removed"] == 1


def test_a_redacted_question_is_found_through_json_and_blocks_no_audit(cli, run):
    rows = sums(40)
    rows[3]["input"] += ' Says "Jo\\Doe".'
    write_rows("sums.jsonl", rows)
    live = run("acc80").json["run"]
    done = cli("redact", "--containing", '"Jo\\Doe"', *REMOVE[3:], "--json").json
    [use] = done["texts"][0]["uses"]
    assert (use["runs"], use["item"], use["role"]) == ([live], "sum-0003", "item of sums")
    project = Project.find()
    with project.open() as store:
        benchmark = resolve_benchmark(project, "sums.jsonl")
        assert audit_benchmark(store, project, benchmark).passed
    assert [cli("verify").code, cli("show", live).code] == [0, 0]


def test_a_redacted_text_that_was_put_back_is_damage(cli, run):
    run("acc100")
    digest = answer_hash(DEFAULT, "sum-0000")
    cli("redact", digest, *REMOVE[3:])
    sql(DEFAULT, f"UPDATE texts SET content = 'ANSWER: 13' WHERE hash = '{digest}'")
    assert cli("verify", "--json").json["counts"] == {"unredacted_text": 1}


def test_the_next_sync_rewrites_what_mlflow_holds(cli, leak):
    leak()
    assert cli("mlflow", "sync").code == 0
    [table] = Path(".benchledger").rglob("items.json")
    assert SECRET in table.read_text()
    assert "mlflow sync" in cli(*REMOVE).err
    assert cli("mlflow", "sync").code == 0
    assert SECRET not in table.read_text()
