import csv
import io
from pathlib import Path

import pytest
from openpyxl import Workbook

from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.domain.markup import spreadsheet_safe
from benchledger.quality.grades import grade_sources
from benchledger.quality.label_files import record_file
from benchledger.quality.label_queue import LabelQueue
from benchledger.quality.label_standing import read_standing
from benchledger.quality.labels import draw_sample, read_labels, record_labels
from benchledger.storage.store import Store
from tests.support.cli import write_rows
from tests.support.server import sums

TARGETS = {row["input"]: row["target"] for row in sums(40)}


@pytest.fixture
def store(cli, server):
    """30 of 40 answers are right, and the others look like formulas."""
    wrong = list(TARGETS)[:10]
    replies = TARGETS | dict.fromkeys(wrong, '=SUM(A1), "é"\nor so')
    server.script = lambda body: replies[body["messages"][-1]["content"]]
    write_rows("sums.jsonl", sums(40))
    assert (
        cli("run", "sums.jsonl", "--model", "endpoint/secret", "--api-base", server.url).code == 0
    )
    with Store(".benchledger/ledger.db") as opened:
        yield opened


def graded(store, labels, separator=","):
    ids = [answer.id for answer in draw_sample(store, "sums", len(labels), "nobody")]
    rows = [("id", "label"), *zip(ids, labels, strict=True)]
    Path("graded.csv").write_text("".join(separator.join(row) + "\r\n" for row in rows))
    return ids


def test_a_sample_is_blind_shuffled_and_safe_in_a_spreadsheet(cli, store):
    assert cli("label", "sums", "--size", 20, "--output", "sample.csv").code == 0
    text = Path("sample.csv").read_text("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert list(rows[0]) == ["id", "question", "reference", "rubric", "answer", "label"]
    assert "secret" not in text
    right = [row["answer"] == row["reference"] for row in rows]
    assert len(right) == 20
    assert right != sorted(right)
    assert '\'=SUM(A1), "é"\nor so' in {row["answer"] for row in rows}


def test_a_sample_never_overwrites_a_file(cli, store):
    Path("sample.csv").write_text("an hour of work")
    assert cli("label", "sums", "--output", "sample.csv").code == 2
    assert Path("sample.csv").read_text() == "an hour of work"


def test_labels_are_read_as_people_write_them_and_recorded_once(cli, store):
    ids = graded(store, ["1", "No", " PASS ", "partial", "0,25", "FALSE", ""], ";")
    first, again = (
        cli("label", "sums", "--from", "graded.csv", "--by", "Ann", "--json") for _ in "12"
    )
    assert (first.json["recorded"], again.json["recorded"], again.json["unchanged"]) == (6, 0, 6)
    values = [1, 0, 1, 0.5, 0.25, 0]
    assert read_labels(store, "sums") == {i: {"Ann": v} for i, v in zip(ids, values, strict=False)}
    assert [len(draw_sample(store, "sums", 99, by)) for by in ("Ann", "Bo")] == [34, 40]
    assert cli("verify").code == 0


def test_a_workbook_serves_too_and_a_new_grade_replaces_the_old(store):
    [answer] = draw_sample(store, "sums", 1)
    record_labels(store, "sums", {answer.id: 0}, "Ann")
    book = Workbook()
    for row in (["ID", "Label"], [answer.id, True]):
        book.active.append(row)
    book.save("graded.xlsx")
    record_file(store, "sums", Path("graded.xlsx"), "Ann")
    assert read_labels(store, "sums") == {answer.id: {"Ann": 1}}


@pytest.mark.parametrize("row", ["{1},maybe", "{1},5", "{1},nan", "ans-0,1", "{0},0"])
def test_a_bad_row_is_named_and_nothing_is_recorded(cli, store, row):
    ids = graded(store, ["1", ""])
    with Path("graded.csv").open("a") as file:
        file.write(row.format(*ids))
    outcome = cli("label", "sums", "--from", "graded.csv")
    assert outcome.code == 2
    assert "line 4" in outcome.err or "lines 2 and 4" in outcome.err
    assert read_labels(store, "sums") == {}


def test_a_grade_out_of_range_is_refused(store):
    [answer] = draw_sample(store, "sums", 1)
    with pytest.raises(InputError, match="from 0 to 1"):
        record_labels(store, "sums", {answer.id: 2})


def test_a_terminal_asks_again_after_a_typo_and_keeps_what_was_graded(cli, store, monkeypatch):
    ids = [answer.id for answer in draw_sample(store, "sums", 5, "Ann")]
    monkeypatch.setattr("sys.stdin", io.StringIO("yy\ny\n\nn\nq\n"))
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert cli("label", "sums", "--size", 5, "--by", "Ann").code == 0
    assert read_labels(store, "sums") == {ids[0]: {"Ann": 1}, ids[2]: {"Ann": 0}}


def test_only_what_could_be_a_formula_is_escaped():
    assert all(spreadsheet_safe(t) == f"'{t}" for t in ("=1+1", " @a", "-2+3", "+x", "\tb"))
    assert all(spreadsheet_safe(t) == t for t in ("-5", "a=b", ""))


def test_the_page_and_the_sheet_share_one_order_and_people_share_the_work(store):
    standing = read_standing(store, Project.find(), "sums")
    version = standing.version
    ids = [answer.id for answer in draw_sample(store, "sums", 40, "ann")]
    record_labels(store, "sums", dict.fromkeys(ids[:3], 1), "bo")
    queue = LabelQueue(store, standing, version, grade_sources(version.scorer)[0], "ann")
    offered = []
    for _ in range(41):
        offered.append(queue.next_ungraded(skipped=offered).id)
    assert offered == [*ids[3:], *ids[:4]]
    assert queue.next_ungraded(ids[9]).id == ids[9]
    assert draw_sample(store, "sums:endpoint/secret", 1, "ann")[0].id == ids[3]
