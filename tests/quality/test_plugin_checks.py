"""Checks that another package adds through `benchledger.checks`."""

import sys
from pathlib import Path

import pytest

from benchledger import plugins
from benchledger.domain.thresholds import DEFAULTS
from tests.support.cli import write_rows
from tests.support.server import add_up, sums

MODULE = """
import sys

def spoil(items):
    del items["input"]
    return []

def sums_of_twelve(items):
    return items.id[items.input.str.contains("is 12 ")]

def wrong(results):
    return results[results.score < 1]

def size(items, results):
    return {"value": len(results) / len(items), "message": "Results per item.", "at_least": 2}

def unlimited(items):
    return {"value": items.weight.head(3).sum(), "items": items.id.head(3)}

def raises(items):
    raise ValueError(items.input[0])

def exits(items):
    sys.exit(0)

def nothing(items):
    pass

def mask(items):
    return items.weight > 5

def texts(items):
    return items.input

def not_a_number(items):
    return {"value": float("nan"), "at_most": 1}

def misspelt(items):
    return {"value": 0, "at_mots": 1}

def no_table():
    return []
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(*names, package="acme_checks", **others):
        folder = tmp_path / "site" / f"{package}-1.2.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n")
        entries = {name: name for name in names} | others
        lines = [f"{name} = {package}:{function}" for name, function in entries.items()]
        (folder / "entry_points.txt").write_text("\n".join(["[benchledger.checks]", *lines]))
        (folder.parent / f"{package}.py").write_text(MODULE)
        monkeypatch.syspath_prepend(folder.parent)

    yield install
    sys.modules.pop("acme_checks", None)


def audited(cli, *arguments):
    outcome = cli("audit", write_rows("b.jsonl", sums(10)), "--json", *arguments)
    return outcome.code, {check["name"]: check for check in outcome.json["checks"]}


def test_the_built_in_entry_points_are_the_checks_that_have_thresholds():
    assert set(plugins.built_in("checks")) == {each.check for each in DEFAULTS}


def test_a_plugin_names_items_or_results_or_gives_a_value(cli, server, install):
    install("spoil", "sums_of_twelve", "wrong", "size", "unlimited")
    assert audited(cli)[1]["wrong"]["status"] == "skipped"
    server.script = lambda body: "0" if "is 13 " in str(body) else add_up(body)
    run = cli("run", "b.jsonl", "--model", "endpoint/m", "--api-base", server.url, "--json").json
    code, found = audited(cli)
    statuses = [found[name]["status"] for name in ("spoil", "sums_of_twelve", "size", "unlimited")]
    assert (code, statuses) == (0, ["pass", "warn", "warn", "skipped"])
    assert (found["sums_of_twelve"]["items"], found["sums_of_twelve"]["value"]) == (
        ["sum-0001"],
        0.1,
    )
    assert found["wrong"]["evidence"] == [
        {"run": run["run"], "model": "endpoint/m", "item": "sum-0002", "repeat": 0}
    ]
    assert found["size"]["detail"].startswith("Results per item. The value is 1. The minimum is 2.")


def test_the_project_file_sets_a_plugins_limits(cli, install):
    install("sums_of_twelve", "unlimited")
    Path("benchledger.yaml").write_text(
        "quality: {sums_of_twelve: {at_most: 0.1}, unlimited: {at_most: 2, blocks: true}}"
    )
    code, found = audited(cli)
    assert (code, found["sums_of_twelve"]["status"], found["unlimited"]["status"]) == (
        1,
        "pass",
        "fail",
    )
    Path("benchledger.yaml").write_text("quality: {unlimitd: {at_most: 2}}")
    assert "Did you mean unlimited?" in cli("audit", "b.jsonl").err
    Path("benchledger.yaml").write_text(
        "quality: {unlimited: {table: items, type: expect_column_values_to_be_unique, column: id}}"
    )
    assert "has a check unlimited already" in " ".join(cli("audit", "b.jsonl").err.split())


def test_a_plugin_that_raises_or_returns_nonsense_is_not_measured_and_never_passes(cli, install):
    broken = ["raises", "exits", "nothing", "mask", "texts", "not_a_number", "misspelt"]
    broken += ["no_table", "absent", "spoil"]
    install(*broken, **{"a.b": "spoil"})
    install("spoil", package="rival_checks")
    code, found = audited(cli)
    assert code == 0
    for check in map(found.get, [*broken, "a.b"]):
        assert (check["status"], check["value"]) == ("warn", None)
        assert check["detail"].startswith("Not measured.")
        assert "acme_checks 1.2" in check["detail"]
    assert "raised ValueError at acme_checks.py, line" in found["raises"]["detail"]
    assert sums(1)[0]["input"] not in str(found)
    assert audited(cli, "--strict")[1]["raises"]["status"] == "fail"


def test_a_plugin_cannot_replace_a_built_in_check(cli, install):
    install(coverage="spoil")
    coverage = audited(cli)[1]["coverage"]
    assert (coverage["status"], coverage["value"]) == ("warn", 10)
