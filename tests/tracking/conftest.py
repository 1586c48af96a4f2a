import shutil
from pathlib import Path

import pytest
from mlflow import MlflowClient

import benchledger
from benchledger.storage.store import Store
from benchledger.tracking.mlflow_target import MlflowTarget
from tests.support.cli import write_rows
from tests.support.server import sums


@pytest.fixture
def workspace(empty_mirror):
    folder = Path(".benchledger").absolute()
    shutil.copytree(empty_mirror, folder / "mlflow")
    return folder


@pytest.fixture
def ledger(workspace):
    with benchledger.open() as opened:
        yield opened


@pytest.fixture
def store(workspace):
    with Store(workspace / "ledger.db") as opened:
        yield opened


@pytest.fixture
def client(workspace):
    return MlflowClient(MlflowTarget.find(workspace).uri)


@pytest.fixture
def run(ledger, server):
    def run(model, benchmark="sums", rows=None, **options):
        dataset = write_rows(f"{benchmark}.jsonl", rows or sums(30))
        return ledger.run(dataset, model=f"endpoint/{model}", api_base=server.url, **options)

    return run
