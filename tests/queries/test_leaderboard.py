"""Who is on a leaderboard, who is tied, and what stands beside a score."""

from pathlib import Path

import pytest

from benchledger.domain.hashing import short
from benchledger.queries.leaderboard import ranked_elsewhere, read_leaderboard
from tests.dashboards.ledgers import record, sums
from tests.support.recorded_answers import record_answers, whole_run

REVISED = sums(prompt="Say {{ input }}")


def names(board):
    return [each.model for each in board.models]


@pytest.fixture
def rivals(store):
    return [record(store, 0, right, name=name) for name, right in (("a", 20), ("b", 10))]


def test_the_command_ranks_the_live_model_and_says_where_the_others_are(cli, store, rivals):
    record(store, 1, benchmark=REVISED)
    assert [row["model"] for row in cli("leaderboard", "sums", "--json").json["models"]] == ["prod"]
    elsewhere = f"sums@{short(rivals[0].benchmark_version)}"
    assert f"For b, a, see: benchledger leaderboard {elsewhere}" in cli("leaderboard", "sums").out
    assert "Left out: prod" in cli("leaderboard", elsewhere).out


@pytest.mark.parametrize(
    ("runs", "ranked"),
    [
        ([{"benchmark": REVISED}], ["prod"]),
        ([{"benchmark": sums(10)}], ["a", "b", "prod"]),
        ([{"benchmark": sums(50)}], ["prod", "a", "b"]),
        ([{"benchmark": REVISED, "trial": True}], ["a", "b"]),
        ([{"benchmark": REVISED, "status": "stopped"}], ["a", "b"]),
        ([{"benchmark": REVISED, "imported": True}], ["a", "b"]),
        ([{"benchmark": REVISED, "imported": True}] * 2, ["prod"]),
        ([{"benchmark": REVISED}, {"name": "a"}], ["a", "b"]),
        ([{}, {}, {"benchmark": REVISED, "name": "tried"}], ["prod", "a", "b"]),
        ([{}, *[{"benchmark": REVISED, "name": "new"}] * 2], ["new"]),
        ([{"benchmark": REVISED}, {"name": "c", "imported": True}], ["prod"]),
    ],
)
def test_the_default_version_moves_only_for_a_live_model(store, rivals, runs, ranked):
    for day, options in enumerate(runs, 1):
        record(store, day, **options)
    assert names(read_leaderboard(store, "sums")) == ranked


def test_a_metric_of_the_whole_run_is_ranked_on_the_live_models_version(store):
    for day, (model, items) in enumerate([("a", 40), ("b", 40), ("prod", 41)]):
        options = {"benchmark": sums(items), "summary": whole_run("macro_f1", 0.5)}
        record_answers(store, day, lambda _: {}, model=model, **options)
    board = read_leaderboard(store, "sums", "macro_f1")
    assert (names(board), ranked_elsewhere(board)) == (
        ["prod"],
        {short(sums().version): ["b", "a"]},
    )


@pytest.mark.parametrize(
    ("rights", "tied", "note"),
    [
        ((31, 30, 10), [True, True, False], "2 models are tied at the top"),
        ((40, 40), [True, True], "2 models are tied at the top"),
        ((35, 20, 20), [False] * 3, "m0 leads every other"),
    ],
)
def test_the_top_is_said_to_be_tied_or_led(store, rights, tied, note):
    for n, right in enumerate(rights):
        record(store, 0, right, name=f"m{n}")
    board = read_leaderboard(store, "sums")
    assert ([each.tied for each in board.models], note in board.notes[0]) == (tied, True)


def test_values_without_intervals_have_no_leader(store):
    for model, value in (("a", 0.9), ("b", 0.1)):
        figures = whole_run("macro_f1", value, None)
        record_answers(store, 0, lambda _: {}, model=model, summary=figures)
    assert "order may be chance" in read_leaderboard(store, "sums", "macro_f1").notes[0]


def test_the_command_shows_errors_and_never_prices_reused_answers_at_nothing(cli, store):
    def answer(_):
        return {"cost_usd": 0.002}

    paid = record_answers(store, 0, answer)
    record_answers(store, 1, answer, origin=paid.run, summary={"errors": 20})
    record_answers(store, 1, answer, model="thrice", repeats=3)
    out = cli("leaderboard", "sums").out
    assert (out.count("$"), out.count("$0.002 "), out.count("tied 1")) == (2, 2, 2)
    assert "95% interval  errors" in out
    assert "prod (20 errors)" in out
    assert "The run of prod has no fresh answer" in out


def test_a_prefix_leaves_a_metrics_direction_as_it_is(cli, store):
    for model, rude in (("blunt", 1), ("polite", 0)):
        record_answers(store, 0, lambda _, rude=rude: {"metrics": {"rude": rude}}, model=model)
    Path("benchledger.yaml").write_text("gate: {metrics: {rude: {max: 0.1}}}")
    board = cli("leaderboard", "sums", "--metric", "metrics.rude", "--json").json
    assert [each["model"] for each in board["models"]] == ["polite", "blunt"]


def test_one_run_by_hand_leaves_a_nightly_model_ranked_by_its_last_night(store, rivals):
    nightly = record_answers(store, 1, lambda _: {}, night="first")
    by_hand = record_answers(store, 2, lambda _: {}, benchmark=REVISED)
    board = read_leaderboard(store, "sums")
    assert (names(board), board.models[0].run) == (["prod", "a", "b"], nightly.run)
    assert by_hand.run in board.notes[0]
    record_answers(store, 3, lambda _: {}, benchmark=REVISED, night="second")
    assert names(read_leaderboard(store, "sums")) == ["prod"]
