"""Files whose values would fill the memory are refused before those values are built."""

import gzip
import json
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchledger.domain.errors import InputError
from benchledger.formats import datasets, files, json_files, yaml_files
from benchledger.formats.datasets import read_dataset
from benchledger.formats.reading import read_table
from benchledger.importing.importers import read_result_files

MILLION = 1_000_000
ROW = '{"input": "q", "target": "a", "metadata": %s}\n'
CELL = 'input,target,metadata\nq,a,"%s"\n'


def written(name, text):
    content = text.encode()
    Path(name).write_bytes(gzip.compress(content, 1) if name.endswith(".gz") else content)
    return Path(name)


@pytest.mark.parametrize(
    ("name", "frame", "unit", "count", "message"),
    [
        ("d.jsonl", ROW % "[%s0]", "0,", 6 * MILLION, "5,000,000 lists, objects and values"),
        ("d.json", ROW % "[%s0]", "[],", 6 * MILLION, "5,000,000 lists, objects and values"),
        ("d.jsonl.gz", ROW % "[%s0]", "[],", 2 * MILLION, "10 values for each of its bytes"),
        ("d.jsonl", ROW % "[%s0]", "0,", 600_000, "line 1: .* 500,000 values"),
        ("d.jsonl", ROW % '"%s"', '\\"a, b ', 7 * MILLION, "32 MB in one text"),
        ("d.jsonl.gz", "%s", "{}\n", 3 * MILLION, "(2,000,000 rows|each of its bytes)"),
        ("d.json", "[%s{}]", "{},", 6 * MILLION, "limit of 5,000,000"),
        ("d.jsonl", ROW % '{%s"a":0}', '"a":0,', 2 * MILLION, "1,000,000 in one object"),
        ("d.csv", CELL % "[%s0]", "{},", 600_000, "line 2: .* 500,000 values"),
        ("d.csv", CELL, "a", 35 * MILLION, "32 MB in one text"),
        ("d.csv", CELL, "a" * 999 + "\n", 35_000, "32 MB in one text"),
    ],
    ids=range(11),
)
def test_too_many_values_or_too_long_a_text_is_refused(name, frame, unit, count, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_dataset(written(name, frame % (unit * count)))


@pytest.mark.parametrize("frame", [ROW, f"[{ROW}]"])
def test_a_file_of_results_has_the_same_limits(frame):
    with pytest.raises(InputError, match="5,000,000 lists"):
        read_result_files(written("r.json", frame % f"[{'0,' * 6 * MILLION}0]"))


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 1000])
def test_punctuation_in_a_text_is_no_value_wherever_the_file_is_split(monkeypatch, chunk):
    monkeypatch.setattr(json_files, "MEGABYTE", chunk)
    monkeypatch.setattr(files, "MAX_NESTED_VALUES", 10)
    text = '\\",[{\\\\"",,\\' * 20
    json_files.check_json(Path("d.json"), json.dumps([text, "", text]).encode())
    with pytest.raises(InputError, match="10 lists"):
        json_files.check_json(Path("d.json"), json.dumps([text, *range(10)]).encode())


@pytest.mark.parametrize(
    ("module", "limit", "name", "message"),
    [
        (datasets, "MAX_ITEMS", "d.jsonl", "2 items"),
        (yaml_files, "MAX_YAML_VALUES", "d.yaml", "2 values"),
    ],
)
def test_too_many_rows_are_refused(save, monkeypatch, module, limit, name, message):
    path = save(name, [{"input": f"q{n}", "target": "a"} for n in range(3)])
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match=f"limit of {message}"):
        read_dataset(path)


def test_a_small_file_that_unpacks_to_much_text_is_refused():
    row = json.dumps({"input": "😀" + "a" * MILLION, "target": "a"}, ensure_ascii=False) + "\n"
    with pytest.raises(InputError, match="50 times its size"):
        read_dataset(written("d.jsonl.gz", row * 50))


def test_only_a_small_file_has_a_lower_limit_of_rows(monkeypatch):
    monkeypatch.setattr(files, "ROWS_IN_ANY_FILE", 10)
    content = "model,item_id,score\n" + "m,a,1\n" * 2000
    assert len(read_table(written("r.csv", content), []).rows) == 2000
    with pytest.raises(InputError, match="rows for a file of its size"):
        read_table(written("r.csv.gz", content), [])


def test_a_long_list_or_text_in_parquet_is_refused():
    zeros = pa.ListArray.from_arrays([0, 6 * MILLION], np.zeros(6 * MILLION, "int8"))
    for column, message in ((zeros, "5,000,000 lists"), (["a" * 33 * MILLION], "32 MB")):
        pq.write_table(pa.table({"input": ["q"], "target": ["a"], "x": column}), "d.parquet")
        with pytest.raises(InputError, match=message):
            read_dataset(Path("d.parquet"))


def test_a_row_of_millions_of_empty_cells_in_a_workbook_is_refused(save):
    row = b"<row>" + b"<c/>" * 3 * MILLION + b"</row></sheetData>"
    path = save("d.xlsx", [{"input": "q", "target": "a"}])
    with ZipFile(path) as plain, ZipFile("e.xlsx", "w", ZIP_DEFLATED) as filled:
        for name in plain.namelist():
            filled.writestr(name, plain.read(name).replace(b"</sheetData>", row))
    with pytest.raises(InputError, match="10 values for each of its bytes"):
        read_dataset(Path("e.xlsx"))
