"""Which run is the latest: no wrong clock, smoke run or old score takes its place."""

from datetime import UTC, datetime, timedelta

import pytest

from benchledger.config.project import Project
from benchledger.running import runner
from tests.cli.conftest import run  # noqa: F401
from tests.dashboards.ledgers import record
from tests.support.cli import write_rows
from tests.support.server import sums

# ruff: noqa: F811


def ids(cli, *arguments):
    return [each["run"] for each in cli("runs", "--json", *arguments).json]


def scores_of(date, score=1):
    rows = [{"model": "prod", "item_id": n, "score": score, "date": date} for n in range(9)]
    return write_rows("sums.results.jsonl", rows)


@pytest.mark.parametrize("years", [36, -36])
def test_live_runs_go_by_the_ledger_whatever_the_clock_said(run, cli, monkeypatch, years):
    class WrongClock(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=365 * years)

    write_rows("sums.jsonl", sums(20))
    made = [run("acc90").json["run"]]
    with monkeypatch.context() as patch:
        patch.setattr(runner, "datetime", WrongClock)
        made.append(run("acc90").json["run"])
    assert cli("show", "sums:prod", "--json").json["run"] == made[1]
    made.append(run("acc10").json["run"])
    assert ids(cli) == made
    assert cli("show", "sums:prod", "--json").json["run"] == made[2]
    assert cli("leaderboard", "sums", "--json").json["models"][0]["run"] == made[2]
    assert [point["run"] for point in cli("trend", "sums", "--json").json["points"]] == made
    assert cli("promote", made[1], "--last", 5, "--json").json[0]["runs"] == made[:2]


def test_an_import_from_the_future_is_refused_whole(cli):
    outcome = cli("import", scores_of("2062-03-01"))
    assert (outcome.code, "2062-03-01" in outcome.err, ids(cli)) == (2, True, [])
    ahead = datetime.now(UTC) + timedelta(hours=13)
    assert cli("import", scores_of(f"{ahead:%Y-%m-%d %H:%M}")).code == 0


def test_imported_runs_go_by_their_dates_among_live_ones(run, cli):
    live = run("m").json["run"]
    for date in ("2021-01-01", "2020-01-01"):
        cli("import", scores_of(date), "--benchmark", "sums")
    listed = cli("runs", "--json").json
    assert [each["time"][:4] for each in listed[:2]] == ["2020", "2021"]
    assert listed[2]["run"] == live


def test_a_stored_import_from_the_future_hides_no_later_run(cli):
    with Project.find().open() as store:
        record(store, 20_000, imported=True)
        later = record(store, 0)
    assert cli("show", "sums:prod", "--json").json["run"] == later.run


def test_a_restored_baseline_is_not_later_than_the_ledgers_own_runs(run, cli, monkeypatch):
    baseline = run("acc90").json["run"]
    cli("promote", baseline)
    cli("export", "--baseline", "baselines.gz")
    monkeypatch.setenv("BENCHLEDGER_LEDGER", "other.db")
    candidate = run("acc10").json["run"]
    assert cli("restore", "baselines.gz").code == 0
    assert (ids(cli), cli("gate", "sums:prod").code) == ([baseline, candidate], 1)


def test_a_smoke_run_is_not_the_latest_beside_a_full_one(run, cli):
    full = run("acc50").json
    run("m", "--limit", 5)
    assert cli("show", "sums:prod", "--json").json["run"] == full["run"]
    assert cli("leaderboard", "sums", "--json").json["models"][0]["run"] == full["run"]
    assert cli("analyze", "sums", "--json").json["runs"] == [full["run"]]
    assert cli("promote", "sums:prod", "--json").json[0]["runs"] == [full["run"]]
    assert "is partial, and is gated only by its id" in cli("gate", "sums:prod").out
    assert run("m", benchmark="sums").json["items"] == 100


def test_the_leaderboard_ranks_by_the_rescored_runs(cli, server):
    rows = sums(40)
    write_rows("sums.jsonl", [row | {"target": str(int(row["target"]) + 1)} for row in rows])
    for model in ("acc90", "acc10"):
        where = ["--api-base", server.url, "--as", model, "--price", "1,1"]
        cli("run", "sums.jsonl", "-m", f"endpoint/{model}", *where)

    def ranked(reference="sums"):
        board = cli("leaderboard", reference, "--json").json
        assert all(each["cost_usd"] for each in board["models"])
        return board["benchmark_version"], [each["model"] for each in board["models"]]

    wrong_version, order = ranked()
    assert order == ["acc10", "acc90"]
    write_rows("sums.jsonl", rows)
    for model in ("acc90", "acc10"):
        assert cli("rescore", f"sums:{model}", "--to", "sums.jsonl").code == 0
    assert ranked()[1] == ["acc90", "acc10"]
    assert ranked(f"sums@{wrong_version}")[1] == ["acc10", "acc90"]


def test_a_rescoring_that_is_undone_does_not_stand(cli, server):
    rows = sums(40)

    def run_on(model):
        where = ["--api-base", server.url, "--as", model]
        cli("run", "sums.jsonl", "-m", f"endpoint/{model}", *where)

    def rescore_all(edit):
        write_rows("sums.jsonl", [row | {"target": str(int(row["target"]) + edit)} for row in rows])
        for model in ("acc90", "acc10"):
            assert cli("rescore", f"sums:{model}", "--to", "sums.jsonl").code == 0

    def best():
        return cli("leaderboard", "sums", "--json").json["models"][0]["model"]

    write_rows("sums.jsonl", rows)
    run_on("acc90"), run_on("acc10")
    for edit, expected in ((1, "acc10"), (0, "acc90"), (1, "acc10"), (1, "acc10")):
        rescore_all(edit)
        assert best() == expected
    assert len(ids(cli)) == 8
    write_rows("sums.jsonl", rows)
    run_on("acc50")
    assert best() == "acc90"
