import csv
import io
from pathlib import Path

import pandas as pd

from benchledger.dashboards.tables import as_csv, read_csv, results_of
from tests.dashboards.answered import ask
from tests.support.server import sums


def test_a_download_holds_no_formula_and_keeps_its_numbers():
    rows = pd.DataFrame({"=name": ["=1+1", "@x", "café, au lait"], "Change": [-2.5, 0, None]})
    assert list(csv.reader(as_csv(rows).decode("utf-8-sig").splitlines())) == [
        ["'=name", "Change"],
        ["'=1+1", "-2.5"],
        ["'@x", "0.0"],
        ["café, au lait", ""],
    ]


def test_a_carriage_return_starts_no_row():
    text = as_csv(pd.DataFrame({"Answer": ["a\r=1+1"]})).decode("utf-8-sig")
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["Answer"], ["a\r=1+1"]]


def test_results_are_those_of_the_command_and_honour_a_later_redaction(cli, server):
    said = "Secret. " * 40 + "ANSWER: "
    numbers = iter(["13", "14"])
    server.script = lambda body: said + (next(numbers) if "What is 11" in str(body) else "0")
    run = ask(cli, server, "unsteady", "--repeats", 2, "--concurrency", 1, rows=sums(2))
    cli("results", run, "--out", "all.csv")
    assert read_csv(results_of({run: None})) == Path("all.csv").read_bytes()

    def first_item():
        text = read_csv(download).decode("utf-8-sig")
        return [(row["answer"], row["score"]) for row in csv.DictReader(io.StringIO(text))]

    download = results_of({run: ["sum-0000"]})
    assert first_item() == [(said + "13", "1.0"), (said + "14", "0.0")]
    cli("redact", "--run", run, "--item", "sum-0000", "--reason", "private", "--yes")
    assert first_item() == [("[redacted]", "1.0"), ("[redacted]", "0.0")]
