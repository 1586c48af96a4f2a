from pathlib import Path

from tests.support.cli import write_rows
from tests.support.server import sums

EXPECTATION = """
quality:
  has_category: {table: items, type: expect_column_values_to_not_be_null, column: category}
"""


def test_the_gate_notes_quality_settings_that_the_last_audit_did_not_apply(cli):
    def codes():
        cli("run", "sums.jsonl", "-m", "python:bot:answer")
        decision = cli("gate", "sums:python:bot:answer", "--json").json
        return {reason["code"] for reason in decision["reasons"]} & {"stale_audit", "quality"}

    write_rows("sums.jsonl", [row | {"category": None} for row in sums(5)])
    Path("bot.py").write_text("def answer(prompt): return '1'")
    assert cli("audit", "sums.jsonl").code == 0
    assert codes() == set()
    Path("benchledger.yaml").write_text(EXPECTATION)
    assert codes() == {"stale_audit"}
    assert cli("audit", "sums.jsonl").code == 1
    assert codes() == {"quality"}
    Path("benchledger.yaml").unlink()
    assert codes() == {"quality", "stale_audit"}
