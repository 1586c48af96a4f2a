from datetime import UTC, datetime
from statistics import fmean

import pytest

from benchledger.domain.errors import InputError
from benchledger.domain.imports import ImportedItem, ImportedRun
from benchledger.importing.importers import read_result_files


def at(spelling):
    return datetime.fromisoformat(spelling).replace(tzinfo=UTC)


@pytest.fixture
def dated(save):
    """The runs of one model, from (item, date) pairs."""

    def dated(*pairs):
        rows = [{"model": "m", "item_id": item, "score": 1, "date": date} for item, date in pairs]
        return read_result_files(save("r.csv", rows))

    return dated


def test_every_format_gives_the_same_runs(save, ending):
    header = [
        "Model Name",
        "Question ID",
        "Correct",
        "Trial",
        "Date",
        "Dataset",
        "Subject",
        "weight",
    ]
    rows = [
        ["m", "007", 1.0, 10, "2024-02-01", "b", "sums", 2],
        ["m", "007", None, 2, "2024-02-01", "b", "sums", 2],
        ["m", "NA", 0.25, 10, "2024-02-01", "b", None, None],
        ["m", "NA", 0.0, 1, "2024-01-01", "b", None, None],
        ["m", "NA", 1.0, 1, "2024-01-01", "c", None, None],
    ]
    plain = {"NA": ImportedItem("NA")}
    assert read_result_files(
        save(f"r.{ending}", [dict(zip(header, r, strict=True)) for r in rows])
    ) == [
        ImportedRun("b", "m", at("2024-01-01"), plain, [("NA", 0, 0)]),
        ImportedRun("c", "m", at("2024-01-01"), plain, [("NA", 0, 1)]),
        ImportedRun(
            "b",
            "m",
            at("2024-02-01"),
            {"007": ImportedItem("007", "sums", weight=2), **plain},
            [("007", 0, None), ("007", 1, 1), ("NA", 0, 0.25)],
        ),
    ]


def test_scores_are_read_in_their_usual_spellings(save):
    spellings = {"TRUE": 1, "fail": 0, "Yes": 1, "80%": 0.8, "12,5 %": 0.125, "0,5": 0.5}
    spellings |= {"1e-1": 0.1, "": None, "NA": None, "#N/A": None, "timeout": None}
    lines = "\n".join(f"m;{i};{spelling}" for i, spelling in enumerate(spellings))
    [run] = read_result_files(save("r.csv", f"model;item_id;score\n{lines}"))
    assert [score.value for score in run.scores] == list(spellings.values())
    assert (run.benchmark, run.time) == (None, None)


@pytest.mark.parametrize(
    ("spelling", "moment"),
    [
        ("2024/3/4", "2024-03-04"),
        ("20240304", "2024-03-04"),
        ("4 March 2024", "2024-03-04"),
        ("Mar 4, 2024 2:30 PM", "2024-03-04 14:30"),
        ("04-Mar-24", "2024-03-04"),
        ("04.03.2024", "2024-03-04"),
        ("3/14/24 9:05", "2024-03-14 09:05"),
        ("2024-03-04T01:00:00+02:00", "2024-03-03 23:00"),
        ("2024-03-04 12:00 UTC+2", "2024-03-04 10:00"),
        ("Mon, 04 Mar 2024 12:00:00 GMT", "2024-03-04 12:00"),
        ("1709510400", "2024-03-04"),
        ("1709510400000", "2024-03-04"),
    ],
)
def test_dates_are_read_in_their_usual_spellings(dated, spelling, moment):
    [run] = dated(("a", spelling))
    assert (run.time, run.time.tzinfo) == (at(moment), UTC)


def test_another_date_settles_the_order_of_day_and_month(dated):
    assert dated(("a", "01/02/2024"), ("a", "25/02/2024"))[0].time == at("2024-02-01")
    assert dated(("a", "01/02/2024"), ("a", "02/25/2024"))[0].time == at("2024-01-02")
    with pytest.raises(InputError, match=r"line 2, .* day or the month first"):
        dated(("a", "01/02/2024"), ("a", "02/25/2024"), ("a", "26/02/2024"))


@pytest.mark.parametrize(
    "spelling",
    ["01/02/2024", "March 2024", "12:30", "soon", "2024-02-30", "24-03-13", "2024-03-04 9:00 CST"],
)
def test_an_unclear_date_is_refused(dated, spelling):
    with pytest.raises(InputError, match=f"line 3, column 'date': '{spelling}'"):
        dated(("a", "2024-01-01"), ("b", spelling))


def test_a_timestamp_on_each_row_makes_one_run_even_over_midnight(dated):
    times = ["2024-03-04 09:00", "2024-03-04 23:59", "2024-03-05 00:01"]
    [run] = dated(*zip("abc", times, strict=True))
    assert (run.time, len(run.scores)) == (at(times[0]), 3)


def test_going_through_the_items_again_on_one_day_is_another_run(dated):
    runs = dated(*((i, f"2024-03-04 {h}:0{i}") for h in ("09", "15") for i in range(3)))
    assert [(run.time.hour, len(run.scores)) for run in runs] == [(9, 3), (15, 3)]


def test_one_item_scored_again_is_a_duplicate_not_a_run(dated):
    with pytest.raises(InputError, match="lines 2 and 5: both score m on the item 'a'"):
        dated(*((item, f"2024-03-04 09:0{i}") for i, item in enumerate("abca")))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "model,item_id,score\nm,a,1\nm,b,80",
            "line 3, column 'score': 80 is not a score from 0 to 1",
        ),
        ("model,item_id,score\nm,a,-0.1", "line 2, column 'score'"),
        ("model,item_id,score\nm,a,good", "line 2, column 'score'"),
        ("model,item_id,score\nm,a,1\nM,b,1", "lines 2 and 3: .* differs only in case"),
        ("model,item_id,score\nm,\xe9,1\nm,e\u0301,1", "lines 2 and 3: both score"),
        ("model,item_id,score\n,a,1", "line 2, column 'model': it is empty"),
        (f"model,item_id,score\nm,{'a' * 201},1", "line 2, .* at most 200 characters"),
        ("model,item_id,score,repeat\nm,a,1,x\nm,a,1,y\nm,a,0,x", "lines 2 and 4: .* repeat 'x'"),
        ("model,item_id,score,date\nm,a,1,2024-01-01\nm,b,1", "line 3: there is no date"),
        ("model,item,score,rep,group\nm,a,1,0,g\nm,a,1,1,h", "lines 2 and 3: .* differs"),
        ("model,item_id,correct,reward\nm,a,1,0", "could hold the score: correct, reward"),
        ("model,item_id,points\nm,a,1", r"no column for the score \(found: model, item_id, points"),
    ],
)
def test_a_bad_row_or_column_is_named(save, content, message):
    with pytest.raises(InputError, match=message):
        read_result_files(save("r.csv", content))


@pytest.mark.realdata
def test_published_scores_are_reproduced(real_data):
    runs = read_result_files(real_data / "results/llmdrift_prime.csv.gz")
    means = {run.model: fmean(score.value for score in run.scores) for run in runs}
    assert (means["gpt-4-0314"], means["gpt-4-0613"]) == pytest.approx((0.84, 0.511))
