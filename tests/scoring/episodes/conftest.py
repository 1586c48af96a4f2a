from pathlib import Path

import pytest

from tests.scoring.episodes.support import COUNTER, configure, count_up
from tests.support.cli import write_rows


@pytest.fixture
def project(server):
    """Four counters, which take 2 to 5 steps: one for each increment, and one to say so."""
    Path("counter.py").write_text(COUNTER)
    rows = [
        {"id": f"c{n}", "input": f"Add {n}.", "start": 10, "target": 10 + n} for n in range(1, 5)
    ]
    write_rows("counts.jsonl", rows)
    configure(server)
    server.script = count_up


@pytest.fixture
def run(project, cli):
    return lambda *options: cli("run", "counts", "--model", "agent", "--json", *options)
