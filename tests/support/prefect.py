"""One real Prefect server for all the tests of a process, since it takes long to start."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from benchledger.flows.orchestration import TemporaryServer


def recorded(home, query):
    with closing(sqlite3.connect(Path(home) / "prefect.db")) as database:
        return database.execute(query).fetchall()


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory, empty_mirror):
    home = tmp_path_factory.mktemp("prefect")
    shutil.copy(empty_mirror / "mlflow.db", home)
    with TemporaryServer(home) as running:
        url = running.read_url()
        running.wait_until_ready()
        yield url, home


@pytest.fixture
def prefect_home(prefect_server, monkeypatch):
    url, home = prefect_server
    monkeypatch.setenv("PREFECT_API_URL", url)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow.db")
    return home
