import gzip
import json
from pathlib import Path
from unittest.mock import ANY

import pytest

from benchledger.domain.audits import Audit
from benchledger.domain.events import BundleRestored, QualityChecked
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.maintenance import archive
from benchledger.storage.store import Store
from tests.storage.maintenance.support import DEFAULT, dump
from tests.support.server import Reply, add_up


@pytest.fixture
def use(monkeypatch):
    return lambda ledger: monkeypatch.setenv("BENCHLEDGER_LEDGER", ledger)


def unpacked(name):
    return gzip.decompress(Path(name).read_bytes())


def test_a_ledger_is_the_same_after_a_trip_through_postgresql(cli, filled, use, postgres_url):
    live = filled()
    cli("redact", "--run", live, "--item", "sum-0001", "--yes", "--reason", "Asked\u2028to \\ 🙂")
    head = cli("export", "first.gz", "--json").json["source_head"]
    use(postgres_url)
    assert cli("restore", "first.gz").code == 0
    assert cli("export", "second.gz").code == 0
    use("back.db")
    assert cli("restore", "second.gz").code == 0
    assert cli("verify", "--json").json["head"] == head
    assert dump("back.db") == dump(postgres_url) == dump(DEFAULT)


def test_a_copy_catches_up_and_another_history_is_refused(cli, filled, run, use, ledger):
    use(DEFAULT)
    live = filled()
    cli("export", "early.gz")
    cli("redact", "--run", live, "--item", "sum-0001", "--yes", "--reason", "Asked to")
    cli("export", "late.gz")
    use(ledger)
    done = [cli("restore", f"{name}.gz", "--json").json for name in ("early", "late", "early")]
    assert [bool(each["events"]) for each in done] == [True, True, False]
    assert ("VACUUM FULL" in str(done[1]["warnings"])) == str(ledger).startswith("postgresql")
    assert dump(ledger) == dump(DEFAULT)
    use("other.db")
    run("acc60")
    before, refused = dump("other.db"), cli("restore", "late.gz")
    assert (refused.code, "another history" in refused.err) == (2, True)
    assert dump("other.db") == before


@pytest.mark.parametrize("kind", [[], ["--baseline"]])
def test_a_bad_file_restores_nothing(cli, filled, use, ledger, monkeypatch, kind):
    use(DEFAULT)
    filled()
    cli("export", "good.gz", *kind)
    packed, plain = Path("good.gz").read_bytes(), unpacked("good.gz")
    lines = plain.splitlines(keepends=True)
    monkeypatch.setattr(archive, "LONGEST_LINE", 2**20)
    use(ledger)
    for content, words in [
        (packed[: len(packed) // 2], "cut off"),
        (packed[:-4], "cut off"),
        (b"".join(lines[:-1]), "cut off"),
        (b"".join(lines[:1] + lines[2:]), "checksum"),
        (plain + plain, "checksum"),
        (plain.replace(b"ANSWER: ", b"ANSWER: 1", 1), "does not match its hash"),
        (plain.replace(b'value\\":0.0', b'value\\":1.0', 1), "(response_scored) does not match"),
        (plain.replace(b'"version":1', b'"version":2', 1), "newer benchledger"),
        (lines[0] + b"x" * 2**21, "longer than the limit"),
        (lines[0] + b"[" * 100_000 + b"\n", "cannot be read"),
        (b"model,item,score\n", "not a file that"),
        (b"", "not a file that"),
    ]:
        Path("bad.gz").write_bytes(content)
        outcome = cli("restore", "bad.gz")
        assert (outcome.code, words in outcome.err) == (2, True), outcome.err
    assert not any(dump(ledger).values())


def test_a_failed_export_overwrites_nothing(cli, filled, monkeypatch):
    filled()
    Path("link").symlink_to(DEFAULT)
    for target in (DEFAULT, f"{DEFAULT}-wal", "link", ".", "absent/out.gz"):
        assert cli("export", target).code == 2
    assert cli("verify").code == 0
    Path("out.gz").write_text("earlier")
    monkeypatch.setattr(archive, "LONGEST_LINE", 1000)
    assert cli("export", "out.gz").code == 2
    assert (Path("out.gz").read_text(), list(Path().glob(".*.partial"))) == ("earlier", [])


def test_a_bundle_lets_a_job_without_a_database_gate(cli, run, use, ledger, tmp_path, server):
    pool = [run("acc90").json["run"] for _ in range(2)]
    unpromoted = run("acc50").json["run"]
    cli("promote", *pool)
    cli("redact", "--run", pool[0], "--item", "sum-0001", "--yes", "--reason", "Asked to")
    shown = cli("show", pool[0], "--json").json
    head = cli("export", "bundle.gz", "--baseline", "--json").json["source_head"]
    for left_out in (unpromoted, str(tmp_path), server.url):
        assert left_out.encode() not in unpacked("bundle.gz")
    assert cli("restore", "bundle.gz", "--json").json["events"] == 0
    use("ci.db")
    assert cli("restore", "bundle.gz").code == 0
    once = dump("ci.db")
    assert cli("restore", "bundle.gz").code == 0
    assert dump("ci.db") == once
    assert cli("show", pool[0], "--json").json == shown | {"finished": ANY}
    assert [run(model, "--trial", "--gate").code for model in ("acc90", "acc40")] == [0, 1]
    assert cli("verify", "--json").json["redacted"] == 2
    with Store("ci.db") as store:
        assert [each.event.source_head for each in read_indexed_events(store, BundleRestored)] == [
            head
        ]


def test_a_bundle_joins_a_used_ledger_with_its_audit(cli, filled, run, use, ledger):
    use(DEFAULT)
    version = cli("show", filled(), "--json").json["benchmark_version"]
    cli("promote", "old:a")
    with Store(DEFAULT) as store:
        for passed in (True, False):
            audit = Audit(benchmark="sums", benchmark_version=version, passed=passed, checks=())
            store.append(QualityChecked(audit=audit))
    assert cli("export", "all.gz", "--baseline").code == 0
    one = cli("export", "one.gz", "--baseline", "--benchmark", "old", "--model", "a", "--json")
    assert one.json["baselines"] == ["old:a"]
    assert json.loads(unpacked("one.gz").splitlines()[0])["format"] == "benchledger-baselines"
    assert cli("export", "none.gz", "--baseline", "--model", "c").code == 2
    use(ledger)
    candidate = run("acc80").json["run"]
    assert [cli("restore", name).code for name in ("one.gz", "all.gz")] == [0, 0]
    reasons = cli("gate", candidate, "--json").json["reasons"]
    assert [reason["code"] for reason in reasons if reason["effect"] != "note"] == ["quality"]
    assert cli("verify").code == 0


def test_a_bundle_keeps_errors_but_not_their_messages(cli, run, use, server):
    def script(body):
        fails = "What is 11 " in body["messages"][-1]["content"]
        return Reply("No file /home/jo/app.py", status=400) if fails else add_up(body)

    server.script = script
    live = run("acc90").json["run"]
    assert "/home/jo" in str(dump(DEFAULT))
    cli("promote", live)
    assert cli("export", "bundle.gz", "--baseline").code == 0
    use("ci.db")
    assert cli("restore", "bundle.gz").code == 0
    assert "/home/jo" not in str(dump("ci.db"))
    assert (cli("show", live, "--json").json["errors"], cli("verify").code) == (1, 0)
