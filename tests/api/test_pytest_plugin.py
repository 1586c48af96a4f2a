"""Real runs of pytest, which loads the plugin from the entry point that pyproject.toml declares."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import benchledger
from tests.docs.test_reference import ROOT, blocks
from tests.support.server import sums

GUIDE = (ROOT / "docs" / "guides" / "test-from-python.md").read_text()
TEST = """
import bots, pytest

@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

@pytest.mark.parametrize("name", {names})
def test_support(ledger, name):
    model = "python:bots:" + name.rstrip("01")
    run = ledger.run("support", model=model, name=name, trial=True)
    ledger.gate(run, min_score=0.9).assert_passed()
"""
PROMOTE = "--benchledger-promote-new"


def frames(output):
    return re.findall(r"^\S+\.py:\d+", output.partition("warnings summary")[0], re.MULTILINE)


@pytest.fixture
def run_pytest(tmp_path_factory):
    """Runs pytest where only xdist and benchledger are installed as plugins, the latter as a wheel.

    Other plugins would take seconds to load.
    """
    site = tmp_path_factory.mktemp("site")
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = (f"{name} = {module}\n" for name, module in declared["pytest11"].items())
    (info := site / "benchledger_wheel-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: benchledger-wheel\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[pytest11]\n" + "".join(lines))
    (info / "RECORD").write_text("benchledger/__init__.py,,\n")
    (site / "benchledger").symlink_to(Path(benchledger.__file__).parent)
    (site / "sitecustomize.py").write_text(
        "import importlib.metadata as m\n"
        "every = m.distributions\n"
        "def few(**k):\n"
        "    return (d for d in every(**k) if d.name.startswith(('benchledger', 'pytest')))\n"
        "m.distributions = few\n"
    )

    def call(*arguments, python=("-m", "pytest"), cwd=None, **variables):
        kept = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        done = subprocess.run(
            [sys.executable, *python, *arguments],
            env=kept | {"PYTHONPATH": str(site)} | variables,
            cwd=cwd,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        return done.returncode, done.stdout

    return call


@pytest.mark.slow
def test_the_guide_gets_a_baseline_and_then_finds_a_regression(project, run_pytest):
    rows = (f"{row['input']},{row['target']}\n" for row in sums(30))
    Path("support.csv").write_text("input,target\n" + "".join(rows))
    Path("bot.py").write_text("from bots import good as answer")
    Path("benchledger.yaml").write_text(*blocks(GUIDE, "yaml"))
    Path("test_support.py").write_text(blocks(GUIDE, "python")[-1])
    first, second = (shlex.split(line)[1:] for line in blocks(GUIDE, "sh")[0].splitlines())

    code, out = run_pytest(*second)
    assert (code, f"run once: pytest {PROMOTE}" in out) == (1, True), out
    code, out = run_pytest(*first)
    assert (code, "1 skipped" in out) == (0, True), out
    assert "The baseline of support:bot is now" in out
    assert run_pytest(*second)[0] == 0

    Path("bot.py").write_text("from bots import bad as answer")
    code, out = run_pytest(*first, PYTHONOPTIMIZE="1")
    assert (code, "AssertionError: REGRESSION  support:bot  100.0% -> " in out) == (1, True), out
    assert frames(out) == ["test_support.py:6"]
    assert "To make this run the baseline: benchledger promote" in out


@pytest.mark.slow
def test_workers_share_one_new_ledger_and_promote_only_sound_runs(project, run_pytest):
    Path("tests").mkdir()
    Path("tests/test_it.py").write_text(TEST.format(names=["good0", "good1", "bad", "failing"]))
    Path("pytest.ini").write_text("[pytest]\npythonpath = .\n")

    code, out = run_pytest("-n3", PROMOTE, cwd="tests")

    assert (code, "2 failed, 2 skipped" in out) == (1, True), out
    assert "Once the rest is mended" in out
    promoted = re.findall(r"^The baseline of support:(\w+) is now", out, re.MULTILINE)
    assert sorted(promoted) == ["good0", "good1"]
    with benchledger.open() as ledger:
        assert [run.status for run in ledger.runs()] == ["complete"] * 4


@pytest.mark.slow
def test_a_project_below_the_rootdir_is_found_and_a_mistake_is_plain(run_pytest):
    Path("pytest.ini").touch()
    Path("evals").mkdir()
    Path("evals/benchledger.yaml").write_text("benchmarks: {support: absent.csv}")
    Path("evals/test_it.py").write_text(
        "import benchledger.api.ledger as module\n"
        "def test_it(ledger):\n"
        "    assert type(module.__loader__).__name__ == 'SourceFileLoader'\n"
        "    ledger.runs(), ledger.run('support', model='endpoint/m')\n"
    )
    code, out = run_pytest(BENCHLEDGER_LEDGER="mine.db")
    assert (code, "InputError" in out, "evals/absent.csv" in out) == (1, True, True), out
    assert frames(out) == ["evals/test_it.py:4"]
    assert Path("mine.db").exists()


@pytest.mark.slow
def test_fixtures_of_any_scope_use_it_and_a_lambda_needs_a_name(project, run_pytest):
    Path("test_it.py").write_text(
        "import bots, pytest\n"
        "@pytest.fixture(scope='session')\n"
        "def run(ledger): return ledger.run('support', model=bots.good)\n"
        "@pytest.fixture(scope='module')\n"
        "def results(ledger, run): return ledger.results(run)\n"
        "def test_gate(ledger, run, results): ledger.gate(run).assert_passed()\n"
        "def test_apart(ledger, monkeypatch, tmp_path):\n"
        "    assert len(ledger.runs()) == 1\n"
        "    monkeypatch.setenv('BENCHLEDGER_LEDGER', str(tmp_path / 'own.db'))\n"
        "    assert not ledger.runs()\n"
        "def test_lambda(ledger): ledger.gate(ledger.run('support', model=lambda q: q))\n"
    )
    _, out = run_pytest(PROMOTE, "-Werror::pytest.PytestWarning")
    assert "1 failed, 1 passed, 1 skipped" in out, out
    assert re.findall(r"^The baseline of (\S+)", out, re.MULTILINE) == ["support:good"]
    assert "Nothing was promoted. Every lambda" in out


def test_other_tests_load_next_to_nothing_and_keep_their_own_fixture(run_pytest):
    fixture = "import pytest\n@pytest.fixture\ndef ledger(): return {!r}\n"
    test = "def test_it(ledger): assert ledger == {!r}\n"
    Path("own_plugin.py").write_text(fixture.format("plugin"))
    Path("test_plugin.py").write_text(test.format("plugin"))
    Path("inner").mkdir()
    Path("inner/conftest.py").write_text(fixture.format("conftest"))
    Path("inner/test_conftest.py").write_text(test.format("conftest"))
    program = (
        "import sys, benchledger, pytest\n"
        "code = pytest.main(['-p', 'own_plugin', '-W', 'error'])\n"
        "print(code, *sorted(m for m in sys.modules if m.startswith(('benchledger.', 'pydantic'))))"
    )
    _, out = run_pytest(python=("-c", program))
    assert out.splitlines()[-1] == "0 benchledger.api benchledger.api.pytest_plugin", out
