"""A large table is read in pieces, spooled and written in parts, and none of that may show.

The sizes of the pieces are made tiny here, so that small files take the same paths.
"""

import errno
import io
import json
import tempfile
from functools import partial
from pathlib import Path

import pytest

from benchledger.config.project import Project
from benchledger.domain.errors import BenchledgerError, InputError
from benchledger.formats import delimited, files, json_files, json_stream, spool
from benchledger.formats.reading import read_table
from benchledger.importing import recording, versions
from benchledger.importing.importers import read_result_files
from benchledger.services.importing import import_files
from benchledger.storage.results import read_responses, read_results
from benchledger.storage.summaries import summarize
from benchledger.storage.versions import read_entries, read_items

ROWS = [
    {
        "model": model,
        "benchmark": benchmark,
        "item_id": f"q{item}",
        "repeat": repeat,
        "score": (item + repeat) % 2,
        "input": f"Is {item} odd in {benchmark}? 😀",
        "target": "yes" if item % 2 else "no",
        "answer": f'{model} says,\n"{item}\\{repeat}" é',
        "error": "Overloaded" if item == 2 else "",
    }
    for item in (3, 1, 2)
    for repeat in (1, 0)
    for model in "ab"
    for benchmark in "xy"
]
# As computed by the release that held every table in memory.
RUN_IDS = ["ff65f84147da", "53437f543d1a", "8e63a118cf29", "de8051c77b68"]


def read_in_pieces(monkeypatch, size):
    monkeypatch.setattr(files, "read_chunks", partial(files.read_chunks, size=size))


@pytest.fixture
def temporary_files(monkeypatch):
    """Make everything go to disk in small parts, and list the files that are opened for it."""
    opened, open_file = [], tempfile.TemporaryFile

    def open_and_list(**options):
        opened.append(open_file(**options))
        return opened[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", open_and_list)
    monkeypatch.setattr(spool, "BYTES_IN_MEMORY", 60)
    monkeypatch.setattr(spool, "_BLOCK_SIZE", 50)
    monkeypatch.setattr(recording, "_TEXTS_PER_WRITE", 2)
    monkeypatch.setattr(versions, "ENTRIES_IN_MEMORY", 3)
    return opened


def imported(*paths):
    return import_files(Project.find(), paths, None, None)


@pytest.mark.parametrize("name", ["r.csv", "r.jsonl.gz", "r.json", "r.parquet"])
def test_a_spooled_table_keeps_its_run_ids_and_texts(save, temporary_files, name):
    runs = imported(save(name, ROWS)).runs
    assert [run.run for run in runs] == RUN_IDS
    assert [file.closed for file in temporary_files] == [True, True]
    with Project.find().open() as store:
        for run in runs:
            own = [r for r in ROWS if (r["model"], r["benchmark"]) == (run.model, run.benchmark)]
            own.sort(key=lambda row: (row["item_id"], row["repeat"]))
            answers = read_responses(store, read_results(store, run.run))
            assert [answer.text for answer in answers] == [row["answer"] for row in own]
            items = read_items(store, read_entries(store, run.benchmark, run.benchmark_version))
            assert {i: item.input for i, item in items.items()} == {
                row["item_id"]: row["input"] for row in own
            }
    assert imported(save("shuffled.csv", ROWS[::-1])).new == 0


def test_a_runs_summary_is_that_of_its_stored_results(save, temporary_files):
    runs = imported(save("r.csv", ROWS), Path(__file__).parent / "logs").runs
    assert any(run.reused for run in runs)
    with Project.find().open() as store:
        for run in runs:
            results = read_results(store, run.run)
            entries = read_entries(store, run.benchmark, run.benchmark_version)
            expected = vars(summarize(entries, results, len(results)))
            assert {name: getattr(run, name) for name in expected} == expected


def test_a_question_that_differs_between_models_makes_another_version(save):
    rows = [row | {"target": "other"} if row["model"] == "b" else row for row in ROWS]
    assert len({run.benchmark_version for run in imported(save("r.csv", rows)).runs}) == 4


def test_a_bad_last_row_leaves_no_ledger_and_no_temporary_file(save, temporary_files):
    with pytest.raises(InputError, match="lines 20 and 24: the item 'q2' differs"):
        imported(save("r.jsonl", [*ROWS[:-1], ROWS[-1] | {"input": "Another?"}]))
    assert [file.closed for file in temporary_files] == [True, True]
    assert not Path(".benchledger").exists()


def test_a_full_disk_is_named_and_nothing_is_stored(save, temporary_files, monkeypatch):
    class FullDisk(io.BytesIO):
        def write(self, content):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: FullDisk())
    with pytest.raises(BenchledgerError, match=r"No space left on device.*set TMPDIR"):
        imported(save("r.csv", ROWS))
    assert not Path(".benchledger").exists()


@pytest.mark.parametrize("name", ["r.csv", "r.jsonl", "r.json"])
def test_only_a_table_that_is_spooled_may_be_larger_than_a_dataset(save, monkeypatch, name):
    for module in (delimited, json_files):
        monkeypatch.setattr(module, "MAX_BYTES", 1000)
    path = save(name, ROWS)
    assert len(read_result_files(path)) == 4
    with pytest.raises(InputError, match="past the limit"):
        read_table(path, [])


def test_one_json_value_must_still_fit_in_memory(save, monkeypatch):
    read_in_pieces(monkeypatch, 100)
    monkeypatch.setattr(json_stream, "check_bytes", partial(files.check_bytes, limit=1000))
    assert len(read_result_files(save("list.json", json.dumps(ROWS)))) == 4
    with pytest.raises(InputError, match="past the limit"):
        read_result_files(save("object.json", json.dumps({"rows": ROWS * 10})))


def test_a_column_may_start_late_or_nest_deeply(save, temporary_files):
    row = '{"model": "m", "item_id": %d, "score": 1%s}\n'
    more = ["", ', "unused": ' + "[" * 600 + "]" * 600, *[""] * 30, ', "answer": "late"']
    [run] = read_result_files(save("r.jsonl", "".join(row % each for each in enumerate(more))))
    assert [answer.response.text for answer in run.answers.values()] == [""] * 32 + ["late"]


def outcome(path):
    try:
        table = read_table(path, [{"a"}, {"b"}], spool.Spool())
    except InputError as error:
        return str(error)
    return table.header, list(table.rows), list(table.numbers)


ROW = '{"a": -12.5e3, "b": "é\\"\\\\ \\ud83d\\ude00, which is a long text"}'
CSV = "a,b\r\n" + '1,"é\r\n""😀"""\r\n' * 3


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("r.csv", f"\ufeff{CSV}2", "[2, 4, 6, 8]"),
        ("r.csv", f'{CSV}2,"x', "line 8: a quoted value is not closed"),
        ("r.csv", CSV.encode() + b"\xc3", "line 8: this is not UTF-8"),
        ("r.csv", f"{CSV}\0", "line 8: a NUL byte"),
        ("r.jsonl", f"{ROW}\r\n\r\n{ROW} {ROW}\r{ROW}", "[1, 3, 3, 4]"),
        ("r.jsonl", f"{ROW}\n{ROW}\n{ROW[:-1]}\n{ROW}", "line 3: this is not valid JSON"),
        ("r.json", f"[{' ' * 30}{ROW}, null,\n{ROW}]", "[1, 3]"),
        ("r.json", f"[{ROW},\n{ROW}, {ROW} {ROW}]", f"delimiter at column {2 * len(ROW) + 4}"),
        ("r.json", f"[{ROW},\n{ROW},]", "line 2: this is not valid JSON (Expecting value"),
        ("r.json", f"\n[{ROW}]\n{ROW}", "line 2: a row should be an object"),
        ("r.json", f'{{"rows": [{ROW}, {ROW}]}}', "[1, 2]"),
    ],
    ids=range(11),
)
def test_rows_and_errors_are_the_same_wherever_a_file_is_split(
    save, monkeypatch, name, content, expected
):
    whole = outcome(path := save(name, content))
    assert expected in str(whole)
    for size in range(8, 30):
        read_in_pieces(monkeypatch, size)
        assert outcome(path) == whole
