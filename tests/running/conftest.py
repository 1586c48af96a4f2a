import pytest

from benchledger.llm import client
from tests.cli.conftest import run  # noqa: F401


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_PAUSE_S", 0.001)
