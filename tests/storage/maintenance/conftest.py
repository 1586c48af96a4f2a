import pytest

from tests.support.cli import write_rows
from tests.support.server import sums


@pytest.fixture
def run(cli, server):
    """`run("acc70", ...)` runs that model of the test server, as `prod`, on sums.jsonl."""
    write_rows("sums.jsonl", sums(40))

    def call(model, *arguments):
        where = ["--model", f"endpoint/{model}", "--api-base", server.url, "--as", "prod"]
        return cli("run", "sums.jsonl", *where, "--json", *arguments)

    return call


@pytest.fixture
def filled(cli, run):
    """Puts a promoted live run, an import and a gate decision in the ledger. Gives the run."""

    def fill():
        live = run("acc80").json["run"]
        rows = [{"model": m, "item": f"q{n}", "score": n % 2} for m in "ab" for n in range(12)]
        assert cli("import", write_rows("old.jsonl", rows[1:])).code == 0
        assert cli("promote", live).code == 0
        assert cli("gate", "old:a", "--baseline", "old:b").out
        return live

    return fill
