"""`trend` and `leaderboard`, from files and runs as users make them."""

from pathlib import Path

import pytest

from benchledger.config.project import Project
from benchledger.domain.events import RunFinished, RunStarted, ScoresImported
from benchledger.domain.runs import RunHeader, Summary
from benchledger.queries.change_points import read_changes
from benchledger.queries.linking import split_change
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Store
from tests.dashboards.ledgers import record, sums
from tests.support.cli import write_rows


def night(day, right, items=range(100), model="prod", **more):
    """Items below `right` are right."""
    head = {"model": model, "date": f"2025-01-{day + 1:02}", **more}
    return [head | {"item_id": f"q{n}", "score": int(n < right)} for n in items]


@pytest.fixture
def load(cli):
    def imported(*nights, options=()):
        path = write_rows("sums.jsonl", [row for rows in nights for row in rows])
        done = cli("import", path, *options)
        assert done.code == 0, done.err

    return imported


@pytest.fixture
def live(cli, request):
    """Runs 40 questions. The model gets the first `right` right, and is wordy on every other."""
    module = f"app_{request.node.originalname}"
    Path(f"{module}.py").write_text(
        "def answer(question):\n"
        "    n = int(question)\n"
        "    with open('right.txt') as file:\n"
        "        said = n if n < int(file.read()) else 999\n"
        "    return f'It is {said}' if n % 2 else str(said)\n"
    )

    model = f"{{id: 'python:{module}:answer', sources: [{module}.py]}}"
    Path("benchledger.yaml").write_text(f"models: {{prod: {model}}}")

    def run(right, *options, scorer="numeric", miskeyed=0):
        Path("right.txt").write_text(str(right))
        rows = [{"input": str(n), "target": str(n if n >= miskeyed else 777)} for n in range(40)]
        usual = "--model", "prod", "--scorer", scorer, "--json"
        return cli("run", write_rows("sums.jsonl", rows), *usual, *options).json

    return run


def column(trend, key):
    return [point[key] for point in trend["points"]]


def test_harder_items_move_the_raw_score_only_and_a_return_adds_no_error(cli, load):
    versions = [range(100)] * 4 + [range(20, 120)] * 4 + [range(100)]
    load(*(night(day, 80, items) for day, items in enumerate(versions)))
    trend = cli("trend", "sums", "--json").json
    assert column(trend, "score") == pytest.approx([0.8] * 4 + [0.6] * 4 + [0.8])
    assert column(trend, "linked_score") == pytest.approx([0.8] * 9)
    assert trend["change_points"] == trend["outliers"] == []
    first, linked, back = trend["points"][::4]
    assert first["linked_interval"] == first["interval"] == back["linked_interval"]
    assert linked["linked_interval"][0] < first["interval"][0] - 0.02


def test_a_model_and_benchmark_that_change_together_are_told_apart(cli, load):
    old = (night(day, 80, model="a") for day in range(4))
    new = (night(day, 72, range(20, 120), model="b") for day in range(4, 8))
    load(*old, *new, options=["--as", "prod"])
    trend = cli("trend", "sums", "--model", "prod", "--json").json
    split = {"model": -0.1, "benchmark": -0.18, "shared_items": 80}
    assert trend["points"][4]["split"] == pytest.approx(split)
    [change] = trend["change_points"]
    assert (change["run"], change["delta"]) == (trend["points"][4]["run"], pytest.approx(-0.1))
    assert [cause["kind"] for cause in change["changed"]] == ["model_version", "benchmark_version"]
    assert "model version (id: a → b)" in cli("trend", "sums").out


def test_with_nothing_shared_the_line_breaks_and_says_so(cli, load):
    load(*(night(day, 80, range(100) if day < 4 else range(100, 200)) for day in range(8)))
    trend = cli("trend", "sums", "--json").json
    assert column(trend, "line_break") == [None] * 4 + ["no item is shared"] + [None] * 3
    assert column(trend, "linked_to") == column(trend, "benchmark_version")
    assert (trend["points"][4]["split"], trend["change_points"]) == (None, [])
    assert "The line breaks" in cli("trend", "sums").out


def test_new_weights_are_the_benchmarks_doing(load):
    load(night(0, 50, range(50), weight=1), night(0, 0, range(50, 100), weight=1))
    load(night(1, 40, range(50), weight=3), night(1, 0, range(50, 100), weight=1))
    with Project.find().open() as store:
        split = split_change(store, *list_runs(store))
    assert (split.model, split.benchmark) == pytest.approx((-0.15, 0.25))


def test_a_new_scorer_or_reference_is_linked_through_rescored_answers(cli, live):
    first = live(32, scorer="exact", miskeyed=4)
    live(32, miskeyed=4)
    live(32)
    assert cli("rescore", first["run"], "--scorer", "numeric").code == 0
    trend = cli("trend", "sums", "--json").json
    assert column(trend, "score") == pytest.approx([0.35, 0.7, 0.8])
    assert column(trend, "linked_score") == pytest.approx([0.35] * 3)


def test_a_drop_on_the_night_of_a_new_scorer_is_found(cli, live):
    runs = [live(36, scorer="exact") for _ in range(4)] + [live(20) for _ in range(4)]
    [change] = cli("trend", "sums", "--json").json["change_points"]
    assert (change["run"], change["delta"]) == (runs[4]["run"], pytest.approx(-0.4))


def test_reused_answers_do_not_turn_a_bad_night_into_a_change(cli, live):
    runs = [live(right) for right in (32, 32, 32, 32, 16)]
    assert [live(32, "--reuse")["reused"] for _ in range(2)] == [40, 40]
    trend = cli("trend", "sums", "--json").json
    assert (trend["change_points"], trend["outliers"]) == ([], [runs[4]["run"]])
    live(16)
    assert "nothing visible" in cli("trend", "sums").out


def test_unfinished_runs_move_nothing_and_another_prompt_breaks_the_line(cli):
    with Project.find().open() as store:
        for day in range(8):
            record(store, day, 20, status="complete" if day < 4 else "stopped")
        record(store, 8, benchmark=sums(50), status="running")
        record(store, 9, benchmark=sums(prompt="Add: {{ input }}"))
    trend = cli("trend", "sums", "--json").json
    assert trend["change_points"] == []
    assert trend["points"][8]["linked_score"] is None
    assert "prompt" in trend["points"][9]["line_break"]


def test_unknown_names_are_refused_with_the_nearest(cli, load):
    load(night(0, 80))
    for command, hint in [
        (["trend", "sum"], "sums?"),
        (["trend", "sums", "--model", "prd"], "prod?"),
        (["leaderboard", "sum"], "sums?"),
    ]:
        refused = cli(*command)
        assert (refused.code, hint in refused.err) == (2, True)


def test_the_board_ranks_latest_runs_on_common_items_and_says_who_is_out(cli, load):
    load(
        night(0, 10, model="a"),
        night(1, 90, model="a"),
        night(1, 50, model="b"),
        night(2, 70, range(10, 110), model="near"),
        night(3, 999, range(90, 190), model="far"),
    )
    board = cli("leaderboard", "sums", "--json").json
    ranked = [(each["model"], each["score"], each["rank_interval"]) for each in board["models"]]
    assert ranked == [("a", 80 / 90, [1, 1]), ("near", 60 / 90, [2, 2]), ("b", 40 / 90, [3, 3])]
    assert [each["model"] for each in board["left_out"]] == ["far"]
    assert "Left out: far" in cli("leaderboard", "sums").out


def test_pass_rates_count_only_items_with_enough_repeats(cli, load):
    load(night(0, 8, range(10), repeat=0), night(0, 2, range(6), repeat=1))
    [standing] = cli("leaderboard", "sums", "--json").json["models"]
    two = standing["passes"][1]
    assert (two["items"], two["pass_at_k"], two["pass_hat_k"]) == pytest.approx((6, 1, 2 / 6))
    assert "33.3%" in cli("leaderboard", "sums").out


def test_postgresql_gives_the_same_split(postgres_url):
    with Store(postgres_url) as store:
        split = split_change(store, record(store, 0), record(store, 1, 20, benchmark=sums(50)))
    assert (split.model, split.benchmark) == pytest.approx((-0.25, -0.1))


def test_a_change_names_the_commit_and_what_was_served():
    with Project.find().open() as store:
        for day in range(8):
            now = "new" if day >= 4 else "old"
            _write_served(store, day, 10 if day >= 4 else 30, now)
        [change] = read_changes(store, "sums", ["prod"]).change_points
    assert [tuple(dict(cause).values()) for cause in change.changed] == [
        ("git_commit", "old → new"),
        ("served_model", "old → new"),
    ]


def _write_served(store, day, right, name):
    like = record(store, day, right, name="template")
    header = RunHeader(
        **like.model_dump(include=set(RunHeader.model_fields))
        | {"run": f"night{day}", "model": "prod", "git_commit": name}
    )
    summary = Summary(
        **like.model_dump(include=set(Summary.model_fields)) | {"served_models": (name,)}
    )
    scores = [(str(n), 0, float(n < right)) for n in range(40)]
    store.append(
        RunStarted(header=header),
        ScoresImported(run=header.run, scores=scores),
        RunFinished(run=header.run, summary=summary),
    )


@pytest.mark.usefixtures("live")
def test_a_drop_in_a_metric_on_the_night_of_a_new_reference_is_found(cli):
    def night(right, miskeyed):
        Path("right.txt").write_text(str(right))
        rows = [{"input": str(n), "target": str(n if n >= miskeyed else 777)} for n in range(40)]
        write_rows("sums.jsonl", rows)
        return cli("run", "sums", "--model", "prod", "--json").json["run"]

    with Path("benchledger.yaml").open("a") as file:
        file.write("\nbenchmarks: {sums: {dataset: sums.jsonl, scorers: [exact, contains]}}")
    runs = [night(36, 30) for _ in range(3)] + [night(20, 0) for _ in range(3)]
    [change] = cli("trend", "sums", "--metric", "contains", "--json").json["change_points"]
    assert (change["run"], change["delta"]) == (runs[3], pytest.approx(-0.4))
