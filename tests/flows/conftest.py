import pytest

from tests.support.inboxes import Webhook


@pytest.fixture
def hook(monkeypatch):
    with Webhook() as listening:
        monkeypatch.setenv("BENCHLEDGER_ALERTS", listening.url)
        yield listening
