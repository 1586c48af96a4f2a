"""Labels that a team has already, in rows of its own choice."""

from random import Random

import pytest

from benchledger.quality.labels import read_labels
from benchledger.storage.store import Store
from tests.support.cli import write_rows

# `contains` gives either model 80%, and people give it 60%.
ANSWERS = ["{}", "{}", "{}", "{} or so", "no idea"]
ROWS = [
    {"id": n, "question": f"{n}?", "target": str(n), "model": model, "human": n % 5 < 3}
    | {"answer": ANSWERS[n % 5].format(n)}
    for model in ("bot", "twin")
    for n in range(100)
]
SAMPLE = Random(0).sample(ROWS[:100], 40)


@pytest.fixture
def record(cli):
    """`record(rows, "n:bot")` records the rows' labels for answers that were imported."""
    assert cli("import", write_rows("n.jsonl", ROWS), "--scorer", "contains").code == 0
    return lambda rows, *more: cli("label", *more, "--from", write_rows("own.jsonl", rows))


def only(rows, *columns):
    return [{name: row[name] for name in columns} for row in rows]


def test_a_teams_own_sample_corrects_its_run_once_they_state_that_it_is_random(cli, record):
    def corrected(run="n:bot"):
        return cli("show", run, "--json").json["corrected"][0]

    rows = only(SAMPLE, "question", "answer", "human")
    assert "--from FILE --random" in record(rows, "n:bot", "--by", "ann").out
    assert corrected()["score"] is None
    assert "40 recorded" in record(rows, "n:bot", "--by", "ann", "--random").out
    assert "0 recorded" in record(SAMPLE, "n", "--by", "Ann", "--random").out
    found = corrected()
    assert found["interval"][0] < 0.6 < found["interval"][1] < 0.8
    assert found["labels"] == 40
    assert found["notes"] == ["It rests on the word of ann that the sample is random."]
    assert corrected("n:twin")["score"] is None

    # A label can be mended, and the scorer changed, without leaving the sample.
    record([SAMPLE[0] | {"human": not SAMPLE[0]["human"]}], "n", "--by", "ann")
    assert (corrected()["labels"], corrected()["score"] != found["score"]) == (40, True)
    assert cli("rescore", "n:bot", "--scorer", "exact", "--json").json["corrected"][0]["score"]
    record(SAMPLE[:30], "n:bot", "--by", "ann", "--random")
    assert corrected()["labels"] == 30

    changed = [row | {"answer": "?"} if row["id"] == 99 else row for row in ROWS[:100]]
    assert cli("import", write_rows("n.jsonl", changed), "--scorer", "exact").code == 0
    assert corrected()["score"] is None


def test_picked_rows_are_not_believed_and_all_rows_need_no_statement(record):
    misses = [row for row in ROWS[:100] if row["answer"] == "no idea"]
    shown = " ".join(record(misses, "n:bot", "--random").out.split())
    assert "No corrected score" in shown
    assert "gives its answers 0.0% and all answers 80.0%" in shown
    found = record(ROWS, "n", "--json").json["corrected"]
    assert [(each["score"], each["notes"]) for each in found] == [(pytest.approx(0.6), [])] * 2


def test_a_row_that_is_not_plainly_of_one_answer_is_named_and_nothing_is_recorded(record):
    first, second = ROWS[:2]
    for rows, arguments, message in [
        (only([first], "id", "human"), ["n"], "names no model"),
        ([first], ["n:twin"], "is of the model 'bot'"),
        ([first, second | {"answer": "2"}], ["n"], "line 2: no answer in run"),
        ([first, second | {"id": 2}], ["n"], "has the question '1?'"),
        ([first, first | {"human": False}], ["n"], "one answer has two labels"),
        ([first, second | {"human": None}], ["n", "--random"], "needs every label"),
        (only([first], "answer", "human"), ["n:bot"], "names no item"),
        ([{"id": 0, "score": 1}], ["n:bot"], "no column for people's labels"),
    ]:
        refused = record(rows, *arguments)
        assert (refused.code, message in " ".join(refused.err.split())) == (2, True), refused.err
    with Store(".benchledger/ledger.db") as store:
        assert read_labels(store, "n") == {}


def test_repeats_are_told_apart_by_their_number_or_their_answer(cli, server):
    replies = iter(["4", "5", "4"])
    server.script = lambda _: next(replies)
    dataset = write_rows("sum.jsonl", [{"id": "a", "input": "2 + 2?", "target": "4"}])
    cli("run", dataset, "-m", "endpoint/m", "--api-base", server.url, "--repeats", 3)
    vague = cli("label", "sum", "--from", write_rows("l.jsonl", [{"id": "a", "label": 1}]))
    assert "fits 2 answers" in vague.err
    rows = cli("results", "sum:endpoint/m", "--json").json
    labelled = write_rows("l.jsonl", [row | {"label": row["answer"] == "4"} for row in rows])
    [found] = cli("label", "sum", "--from", labelled, "--json").json["corrected"]
    assert found["score"] == pytest.approx(2 / 3)
