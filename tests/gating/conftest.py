from pathlib import Path

import pytest

from tests.cli.conftest import run  # noqa: F401
from tests.support.cli import write_rows
from tests.support.preferences import contest  # noqa: F401
from tests.support.reports import reported  # noqa: F401


@pytest.fixture
def gate(cli):
    """`gate(old, new)` imports two lists of scores as benchmark b, and gates one on the other."""

    def call(old, new, *arguments, policy=None, **columns):
        rows = [
            {"model": model, "item_id": n, "score": score, **{k: v[n] for k, v in columns.items()}}
            for model, scores in (("old", old), ("new", new))
            for n, score in enumerate(scores)
        ]
        assert cli("import", write_rows("b.jsonl", rows)).code == 0
        if policy:
            Path("benchledger.yaml").write_text(f"gate: {policy}")
        return cli("gate", "b:new", "--baseline", "b:old", "--json", *arguments)

    return call


def codes(outcome, *, notes=False):
    return [r["code"] for r in outcome.json["reasons"] if (r["effect"] == "note") == notes]


def checks(outcome):
    return {check["name"]: check for check in first(outcome)["checks"]}


def statuses(outcome):
    return {name: check["status"] for name, check in checks(outcome).items()}


def first(outcome):
    return outcome.json["comparisons"][0]
