"""An empty MLflow store for tests to copy."""

import pytest

from benchledger.storage.store import Store


@pytest.fixture(scope="session")
def empty_mirror(tmp_path_factory):
    """MLflow's migrations take seconds, so they run once."""
    from benchledger.tracking.mlflow_mirror import sync

    folder = tmp_path_factory.mktemp("empty")
    with pytest.MonkeyPatch.context() as environment, Store(folder / "ledger.db") as store:
        environment.delenv("MLFLOW_TRACKING_URI", raising=False)
        sync(store, folder)
    return folder / "mlflow"
