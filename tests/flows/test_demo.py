import re

import pytest

from benchledger.cli.nightly import print_releases
from benchledger.config.project import Project
from benchledger.domain.errors import InputError
from benchledger.flows.orchestration import run_demo
from benchledger.services.nightly.demo import was_measured
from benchledger.storage.decisions import current_baselines

RELEASES = ["python:releases:good", "python:releases:same", "python:releases:broken"]
SOURCE = """
import re

def good(question, **_):
    numbers = re.findall(r"\\d+", question)
    return str(sum(map(int, numbers))) if numbers else "Paris"

same = good

def broken(question, **_):
    return "What?"
"""


@pytest.mark.slow
def test_the_first_release_is_the_baseline_of_the_others(tmp_path, monkeypatch, capsys):
    (tmp_path / "releases.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("BENCHLEDGER_LEDGER", str(tmp_path / "own.db"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/own-mlflow.db")
    folder = tmp_path / "demo"
    with pytest.raises(InputError, match="no module absent"):
        list(run_demo(folder, ["python:absent:answer"], print))

    nights = [summary for _, summary in run_demo(folder, RELEASES, print)]

    assert [night.outcome for night in nights] == ["ungated", "pass", "regression"]
    assert all(was_measured(night) and not night.warnings for night in nights)
    assert not list(tmp_path.glob("own*"))
    monkeypatch.delenv("BENCHLEDGER_LEDGER")
    with Project.find(folder).open(create=False) as store:
        assert current_baselines(store) == {("basics", "assistant"): (nights[0].runs[0].run,)}
    capsys.readouterr()
    print_releases(list(zip(RELEASES, nights, strict=True)))
    verdicts = re.findall(r"(?m)^[A-Z]{4,}", capsys.readouterr().out)
    assert verdicts == ["BASELINE", "PASS", "AUDIT", "REGRESSION"]
