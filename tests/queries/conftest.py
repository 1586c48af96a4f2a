import pytest

from benchledger.config.project import Project


@pytest.fixture
def store():
    with Project.find().open() as opened:
        yield opened
