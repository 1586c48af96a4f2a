import pytest

from benchledger.config.project import Project
from tests.authoring.studio import Studio


@pytest.fixture
def studio(server):
    return Studio(server)


@pytest.fixture
def store():
    with Project.find().open() as opened:
        yield opened
