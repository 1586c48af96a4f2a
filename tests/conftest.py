import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from benchledger._environment import silence_telemetry

silence_telemetry()  # Tests import the libraries themselves.

# As the command does: searching the libraries' objects for garbage takes a tenth of the time.
gc.set_threshold(100_000)
# The same for the processes that tests start.
_search_path = [os.environ.get("PYTHONPATH"), str(Path(__file__).parent / "support" / "startup")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, _search_path))

# The matrices are small, and BLAS's idle threads would spin on the other workers' cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

pytest_plugins = [
    "tests.support.browser",
    "tests.support.cli",
    "tests.support.files",
    "tests.support.git",
    "tests.support.hub",
    "tests.support.library_caches",
    "tests.support.mlflow",
    "tests.support.ollama",
    "tests.support.postgres",
    "tests.support.prefect",
    "tests.support.sandbox",
    "tests.support.server",
    "tests.support.service",
    "tests.support.tiers",
]

REAL_DATA = Path(os.environ.get("BENCHLEDGER_REAL_DATA", "../shared/data")).resolve()


def pytest_sessionfinish():
    gc.freeze()  # Otherwise pytest and Python search all objects several times as they exit.


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip(f"no public data at {REAL_DATA}; set BENCHLEDGER_REAL_DATA")
    return REAL_DATA


@pytest.fixture(autouse=True)
def _same_process_afterwards(monkeypatch):
    """No test changes the next one's process.

    Streamlit's harness makes its script `__main__`, which a spawned process would then run.
    """
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(autouse=True)
def _away_from_the_user(tmp_path, monkeypatch):
    """No test finds the developer's own project, ledger, servers or keys."""
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL", "_ALERTS")):
            monkeypatch.delenv(name)
    for name in ("BENCHLEDGER_LEDGER", "MLFLOW_TRACKING_URI", "PREFECT_API_URL"):
        monkeypatch.delenv(name, raising=False)
