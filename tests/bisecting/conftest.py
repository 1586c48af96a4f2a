import pytest

from tests.bisecting.histories import History


@pytest.fixture
def history(repo, server, cli):
    return History(repo, server, cli)
