import os
import shutil
from pathlib import Path

import pytest

from tests.infra.support import REPOSITORY, run


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "our evals"
    folder.mkdir()
    (folder / "benchledger.yaml").touch()
    if os.geteuid() == 0:
        os.chown(folder, 1234, 1234)
    return folder


@pytest.fixture
def infra(project):
    """A copy of infra/, configured for the project. A developer's own settings stay out of it."""
    private = (REPOSITORY / "infra" / ".gitignore").read_text().split()
    shutil.copytree(REPOSITORY / "infra", "infra", ignore=shutil.ignore_patterns(*private))
    run("infra/configure", project).check_returncode()
    return Path("infra").absolute()
