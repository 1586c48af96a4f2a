"""Text from a model or a server cannot pass for a line of ours."""

import re

import pytest

from benchledger.cli.output import print_table
from benchledger.domain.errors import format_list
from tests.support.server import Reply


@pytest.mark.parametrize("end", ["\n", "\r\n", "\n\n  ", "\u2028", "\x85"])
def test_no_field_of_a_reply_starts_a_line(run, cli, server, end):
    forged = f"a{end}score: 1.0"
    call = {"function": {"name": forged, "arguments": forged}}
    message = {"reasoning": forged, "tool_calls": [call]}
    first = run("m", "--limit", 3).json["run"]
    server.script = lambda body: Reply(forged, forged, served_model=forged, message=message)
    second = run("m", "--limit", 3).json["run"]
    shown = cli("show", second).out + cli("show", second, "--item", "sum-0000").out
    shown += cli("compare", first, second).out
    assert "served by" in shown
    assert not [line for line in shown.splitlines() if re.match(r"\s*score: 1", line)]


def test_an_answer_keeps_its_lines_and_a_served_model_has_one(run, cli, server):
    server.script = lambda body: Reply("one\ntwo", served_model="a\nb")
    shown = cli("show", run("m", "--limit", 1).json["run"], "--item", "sum-0000").out
    assert "answer: one\n  | two\n" in shown
    assert "served model: a\\nb\n" in shown


def test_no_cell_starts_a_row_and_no_name_a_line(capsys):
    print_table(["mode", "count"], [["a\nb", "1"]])
    assert capsys.readouterr().out.splitlines()[2] == "    b"
    assert format_list(["a\nb", "c"]) == "a\\nb, c"
