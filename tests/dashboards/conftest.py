import pytest

from benchledger.config.project import Project
from tests.dashboards.visitor import shared_dashboard, visitor  # noqa: F401


@pytest.fixture
def store():
    with Project.find().open() as opened:
        yield opened
