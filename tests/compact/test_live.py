from pathlib import Path

import pytest
import yaml

from tests.compact.field import check, ids, live
from tests.support.cli import write_rows
from tests.support.server import sums


def asked(server):
    return {str(body["messages"]) for body in server.requests}


def test_it_keeps_a_cost_limit_and_is_run_and_gated_as_any_benchmark(cli, server):
    live(cli, server)
    server.requests.clear()
    report = cli("compact", "sums", "--max-cost", 0.1, "--name", "quick", "--json").json
    assert not server.requests
    assert report["runnable"]
    assert 0.09 < report["cost_usd"]["most"] <= 0.1 < report["full_cost_usd"]["mean"]
    assert [check(report, name)["status"] for name in ("truncation", "budget")] == ["pass"] * 2

    good = cli("run", "quick", "--model", "skill90", "--as", "prod", "--json").json
    assert good["benchmark_version"] == report["benchmark_version"]
    assert good["cost_usd"] == pytest.approx(report["cost_usd"]["mean"])
    cli("promote", good["run"])
    assert cli("run", "quick", "--model", "skill20", "--as", "prod", "--gate").code == 1
    assert cli("run", "quick", "--model", "skill90", "--as", "prod", "--gate").code == 0

    assert "cheapest item costs" in cli("compact", "sums", "--max-cost", 0.001).err
    again = cli("compact", "sums", "--size", 5, "--name", "quick").out
    assert "Call this one quick@" in again
    pasted = yaml.safe_load(again.rpartition("benchledger.yaml:")[2])
    assert pasted == {"quick": {"stored": again.split()[1].rstrip(":")}}


def test_items_keep_the_prompt_and_the_scorer_of_their_source(cli, server):
    others = [row | {"context": "Be {{ exact }}.", "id": row["id"] + "b"} for row in sums(40)[25:]]
    write_rows("more.jsonl", others)
    benchmarks = {
        "sums": {"dataset": "sums.jsonl", "scorer": "numeric", "prompt": "Sum: {{ input }}"},
        "more": {"dataset": "more.jsonl", "scorer": "contains"},
    }
    live(cli, server, benchmarks, skills=(30, 80), rows=sums(15))
    before = asked(server)
    server.requests.clear()
    report = cli("compact", "sums", "more", "--size", 10, "--json").json
    carried = cli("show", "compact:skill80", "--json").json
    run = cli("run", "compact", "--model", "skill80", "--json").json
    assert len(asked(server)) == 10
    assert asked(server) <= before
    assert run["benchmark_version"] == report["benchmark_version"]
    assert run["categories"] == carried["categories"]
    assert [each["category"] for each in run["categories"]] == ["more", "sums"]
    server.requests.clear()
    project = yaml.safe_load(Path("benchledger.yaml").read_text())
    project["models"]["skill80"]["prompt"] = "Notes: {{ context }} {{ input }}"
    Path("benchledger.yaml").write_text(yaml.safe_dump(project))
    cli("run", "compact", "--model", "skill80")
    assert {each.count("Be {{ exact }}.") for each in asked(server)} == {0, 1}


def test_cut_off_answers_fail_the_truncation_check(cli, server):
    rows = [
        r | {"input": r["input"] + " Answer at length." * (n % 2)} for n, r in enumerate(sums(12))
    ]
    live(cli, server, skills=(50, 90), rows=rows, quality={"truncation": {"blocks": True}})
    done = cli("compact", "sums", "--size", 9, "--json")
    found = check(done.json, "truncation")
    assert (done.code, found["status"]) == (1, "fail")
    assert set(found["items"]) == {each for each in ids(done.json) if int(each[-2:]) % 2}


def test_a_run_that_a_budget_stopped_fails_the_budget_check(cli, server):
    live(cli, server, skills=(50, 90))
    assert cli("run", "sums", "--model", "skill90", "--as", "dear", "--budget", 0.1).code == 3
    done = cli("compact", "sums", "--size", 10, "--strict")
    assert done.code == 1
    assert done.out.startswith("NOT FROZEN")
    assert "Stopped by a budget: dear" in done.out
