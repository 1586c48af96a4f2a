"""The cost of a fresh answer, in new runs and in those that were stored without it."""

from pathlib import Path

import pytest

from benchledger.domain.measures import format_amount
from benchledger.queries.answer_costs import with_answer_costs
from benchledger.queries.leaderboard import read_leaderboard
from benchledger.storage.runs import list_runs
from tests.support.cli import write_rows
from tests.support.recorded_answers import record_answers
from tests.support.server import Reply, add_up, sums

PRICED = {"cost_usd": 0.002}
UNRECORDED = {"measures": {}}


def test_neither_reuse_nor_repeats_nor_errors_move_the_cost_per_answer(cli, server, store):
    def run(items, *options):
        write_rows("sums.jsonl", sums(items))
        model = "--model", "endpoint/good", "--api-base", server.url, "--price", "1000,1000"
        cli("run", "sums.jsonl", *model, *options)

    run(4), run(4, "--repeats", "3"), run(4, "--reuse"), run(8, "--reuse")
    server.script = lambda body: Reply(status=400) if "11 +" in str(body) else add_up(body)
    run(8)
    plain, repeated, reused, half_reused, failing = runs = list_runs(store)
    each = pytest.approx(plain.cost_usd / 4)
    assert (repeated.cost_usd, reused.cost_usd) == (pytest.approx(3 * plain.cost_usd), 0)
    assert (half_reused.reused, failing.errors) == (4, 1)
    assert [run.cost_per_answer for run in runs] == [each, each, None, each, each]
    points = cli("trend", "sums", "--measure", "cost_per_answer", "--json").json["points"]
    assert [point["value"] for point in points] == [each, each, None, each, each]

    old = [run.model_copy(update=UNRECORDED) for run in runs]
    assert [run.cost_per_answer for run in old] == [each, each, None, each, None]
    filled = with_answer_costs(store, old)
    assert [run.cost_per_answer for run in filled] == [each, each, None, each, each]


def test_the_leaderboard_and_the_trend_price_the_same_fresh_answers(cli, server, store):
    model = "--model", "endpoint/good", "--api-base", server.url, "--reuse"
    for items, price in ((2, "1000,1000"), (4, "10,10")):
        cli("run", write_rows("sums.jsonl", sums(items)), *model, "--price", price)
    old, new = list_runs(store)
    assert (new.reused, new.cost_per_answer) == (2, pytest.approx(old.cost_per_answer / 100))
    for measure in ("cost", "cost_per_answer"):
        board = read_leaderboard(store, "sums", measure)
        [row] = board.models
        assert row.value == row.answer_cost_usd == pytest.approx(new.cost_per_answer)
        assert "(2 reused)" in board.notes[-1]


@pytest.mark.parametrize("judges", [0.5, None])
@pytest.mark.parametrize("stored", [{}, UNRECORDED])
def test_judges_are_left_out_even_if_their_cost_is_unknown(store, judges, stored):
    costs = {"judge_cost_usd": judges, "cost_usd": judges and judges + 40 * 0.002}
    run = record_answers(store, 0, lambda _: PRICED, summary=costs | stored)
    assert with_answer_costs(store, [run])[0].cost_per_answer == pytest.approx(0.002)


def test_a_rescored_run_has_its_originals_cost_and_never_looks_free(store):
    original = record_answers(store, 0, lambda _: PRICED).run
    new, old = (
        record_answers(store, 0, lambda _: PRICED, origin=original, derived_from=original, **more)
        for more in ({}, {"summary": UNRECORDED})
    )
    assert (new.cost_usd, new.cost_per_answer, old.cost_per_answer) == (0, 0.002, None)
    assert with_answer_costs(store, [old])[0].cost_per_answer == 0.002


def test_without_a_price_or_without_answers_it_is_unknown(cli, store):
    record_answers(store, 0, lambda _: {})
    Path("scores.csv").write_text("model,item_id,score\nm,1,1\nm,2,0\n")
    cli("import", "scores.csv")
    assert [run.cost_per_answer for run in with_answer_costs(store, list_runs(store))] == [None] * 2


def test_a_tiny_amount_is_written_without_an_exponent():
    assert format_amount(0.00002341, "dollars") == "$0.0000234"
    assert format_amount(999.7, "count") == "1,000"
