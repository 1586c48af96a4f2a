"""Passages, data and the time to the first token, from the ledger to `show` and out again."""

import gzip
from pathlib import Path

import pytest

from benchledger.storage.store import Store
from tests.storage.maintenance.support import dump, sql
from tests.support.recorded_answers import CLAIM, SECRET, rag, record_answers

CONFIRM = ("--yes", "--reason", "Personal data")


@pytest.fixture
def made(ledger):
    with Store(ledger) as store:
        return record_answers(store, 0, rag).run


def answers(cli, run):
    return cli("show", run, "--items", "--json").json["results"]


def test_found_nothing_and_reported_nothing_stay_apart(cli, made):
    first, empty, _, silent, *_ = answers(cli, made)
    assert [each["id"] for each in first["passages"]] == ["crm-1", None]
    assert (first["data"], first["first_token_s"]) == ({"customer": {"address": SECRET}}, 0.1)
    assert (empty["passages"], silent["passages"], silent["data"]) == ([], None, None)
    shown = cli("show", made, "--item", "0").out
    assert f"  | 1. [crm-1] Ask {SECRET}.\n  |    2. forged\n  | 2. Returns are free." in shown
    assert f"unsupported:\n  |       - {CLAIM}\n" in shown
    assert "time to first token: 0.100 s" in shown
    assert "(nothing was found)" in cli("show", made, "--item", "1").out
    assert "passages" not in cli("show", made, "--item", "3").out


@pytest.mark.parametrize("options", [(), ("--baseline",)])
def test_they_survive_an_export_and_a_bundle(cli, made, monkeypatch, options):
    before = answers(cli, made)
    assert cli("promote", made).code == cli("export", "out.gz", *options).code == 0
    monkeypatch.setenv("BENCHLEDGER_LEDGER", "copy.db")
    assert cli("restore", "out.gz").code == cli("verify").code == 0
    assert answers(cli, made) == before


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        ("UPDATE texts SET content = '[]' WHERE content LIKE '%%crm-1%%'", "passages"),
        ("DELETE FROM texts WHERE content LIKE '%%customer%%'", "The data"),
        ("UPDATE responses SET first_token_s = 9 WHERE item = '0'", "first_token_s"),
    ],
)
def test_verify_finds_damage_to_them(cli, ledger, made, damage, named):
    sql(ledger, damage)
    [problem] = cli("verify", "--json").json["problems"]
    assert named in problem["message"]


@pytest.mark.parametrize("by_item", [False, True])
def test_redacted_passages_do_not_pass_for_none(cli, ledger, made, by_item):
    choice = ("--run", made, "--item", "0") if by_item else ("--containing", SECRET)
    assert cli("redact", *choice, *CONFIRM).code == 0
    first = answers(cli, made)[0]
    assert first["passages"] == first["data"] == "[redacted]"
    assert first["details"] == {"redacted": True}
    shown = cli("show", made, "--item", "0").out
    assert "passages:\n  | [redacted]\ndata:\n  | [redacted]\ndetails:\n  | [redacted]" in shown
    assert cli("verify").code == cli("export", "out.gz").code == 0
    assert "Elm Road" not in str(dump(ledger)) + str(gzip.decompress(Path("out.gz").read_bytes()))


def test_redacting_an_answer_that_found_nothing_leaves_the_others_that_did(cli, made):
    assert cli("redact", "--run", made, "--item", "1", *CONFIRM).code == 0
    assert [(a["answer"], a["passages"]) for a in answers(cli, made)[1:3]] == [
        ("[redacted]", []),
        ("3", []),
    ]


def test_a_claim_goes_from_the_runs_that_scored_the_same_answer_again(cli, ledger, made):
    def regraded(n):
        return rag(n) | {"details": {"unsupported": [CLAIM if n == 0 else f"Claim {n}"]}}

    with Store(ledger) as store:
        again = record_answers(store, 0, regraded, origin=made, derived_from=made).run
    assert cli("redact", "--run", made, "--item", "0", *CONFIRM).code == 0
    assert CLAIM not in str(dump(ledger))
    assert answers(cli, again)[1]["details"] == {"unsupported": ["Claim 1"]}
