"""Finds and connects to the MLflow that a ledger is mirrored to, and sets up its UI's server."""

import json
import logging
import os
import re
import sqlite3
import sys
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.db.utils import create_sqlalchemy_engine

from benchledger._environment import environment, environment_defaults
from benchledger.domain.errors import BenchledgerError, InputError

URI_VARIABLE = "MLFLOW_TRACKING_URI"
_LOCK_TIMEOUT_S = 600
_DATABASE = re.compile(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?://")
_CREDENTIALS = re.compile(r"(?<=://).*@|\?.*", re.DOTALL)
_TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
_FIRST_CONTACT_S = "5"
_SETTINGS = {
    _TIMEOUT: "20",
    "PGCONNECT_TIMEOUT": _FIRST_CONTACT_S,
    # MLflow would retry for minutes, and a retried request to create a run can create two.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
}


class TrackingError(BenchledgerError):
    """MLflow cannot be reached or written to just now."""


class ConnectionDroppedError(TrackingError):
    """The server closed a connection, as it may do with any idle one."""


@dataclass(frozen=True)
class MlflowTarget:
    """Where the mirror goes: the user's own server or database, or a store in the workspace."""

    folder: Path
    """Holds the local store, and the artifacts of any store that is not behind a server."""
    configured: str | None
    """The user's own tracking URI. It may hold a password."""

    @classmethod
    def find(cls, workspace: Path) -> Self:
        configured = os.environ.get(URI_VARIABLE, "").strip() or None
        target = cls(workspace.absolute() / "mlflow", configured)
        if not (target.is_database or target.uri.startswith(("http://", "https://", "databricks"))):
            raise InputError(
                f"{URI_VARIABLE} must be a server, such as http://127.0.0.1:5000, or a database, "
                "such as sqlite:///mlflow.db. Unset it to use a store in the workspace."
            )
        return target

    @property
    def uri(self) -> str:
        return self.configured or f"sqlite:///{quote(str(self._local_database))}"

    @property
    def is_database(self) -> bool:
        return bool(_DATABASE.match(self.uri))

    @property
    def location(self) -> str:
        """The URI without its credentials, or the local folder. It is safe to print."""
        return _CREDENTIALS.sub("", self.configured) if self.configured else str(self.folder)

    @property
    def artifacts(self) -> str | None:
        """The URI at which new experiments keep artifacts, or None to let a server choose.

        With a database, MLflow would otherwise write them to ./mlruns.
        """
        return (self.folder / "artifacts").as_uri() if self.is_database else None

    @property
    def _local_database(self) -> Path:
        return self.folder / "mlflow.db"

    @contextmanager
    def connect(self) -> Iterator[MlflowClient]:
        """Yield a client, and turn MLflow's errors into `TrackingError`.

        A lock lets one sync of this workspace run at a time, since two would both add each new run.
        """
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.folder / "sync.lock", timeout=_LOCK_TIMEOUT_S)
            with lock, _without_logs():
                first_contact = {_TIMEOUT: os.environ.get(_TIMEOUT, _FIRST_CONTACT_S)}
                with environment_defaults(_SETTINGS):
                    with environment(first_contact):
                        client = self._open() if self.configured else self._open_local()
                    yield client
        except Timeout:
            raise TrackingError(f"Another sync to {self.location} is still running.") from None
        except (MlflowException, OSError, NotImplementedError) as error:
            # The original error may quote the URI with its password.
            raise self._explain(error) from None

    def vacuum(self) -> None:
        """Vacuum the local store, since SQLite keeps the bytes of deleted rows.

        Redacted text can remain in the free pages of a user's own database, in old versions of an
        artifact store, and in replaced experiments until `mlflow gc` removes them.
        """
        if not self.configured:
            database = closing(sqlite3.connect(self._local_database))
            with database as connection, suppress(sqlite3.OperationalError):
                connection.execute("VACUUM")

    def _open_local(self) -> MlflowClient:
        ready = self.folder / "ready"
        if not ready.exists():
            # MLflow cannot pick up a first migration that was cut short.
            self._local_database.unlink(missing_ok=True)
        client = self._open()
        ready.touch()
        return client

    def _open(self) -> MlflowClient:
        try:
            if self.is_database:
                # The client would go on trying an absent database for minutes.
                engine = create_sqlalchemy_engine(self.uri)  # type: ignore[no-untyped-call]
                engine.connect().close()
                engine.dispose()
            client = MlflowClient(self.uri)
            client.search_experiments(max_results=1)
        except Exception as error:  # Each database driver has errors of its own.
            raise self._explain(error) from None
        return client

    def _explain(self, error: BaseException) -> TrackingError:
        while cause := error.__cause__ or error.__context__:
            error = cause
        message = str(error).strip().partition("\n")[0]
        for secret in _CREDENTIALS.findall(self.configured or ""):
            message = message.replace(secret, "")
        remedy = (
            f"Check {URI_VARIABLE}, and that the server is up"
            if self.configured
            else "If that folder is damaged, delete it"
        )
        dropped = isinstance(error, ConnectionResetError) or "Connection aborted" in message
        return (ConnectionDroppedError if dropped else TrackingError)(
            f"Cannot write to MLflow at {self.location}: {message[:300].rstrip('.')}. {remedy}; "
            "`benchledger mlflow sync` then catches up from the ledger."
        )


@contextmanager
def _without_logs() -> Iterator[None]:
    logger = logging.getLogger("mlflow")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def server_command(host: str, port: int) -> list[str]:
    options = ["--host", host, "--port", str(port), "--workers", "1"]
    return [sys.executable, "-m", "mlflow", "server", *options]


def server_environment(target: MlflowTarget) -> dict[str, str]:
    """Return the environment variables for MLflow's server.

    The URI is passed in them because any user of the machine can read a command line.
    """
    return {
        "MLFLOW_BACKEND_STORE_URI": target.uri,
        "MLFLOW_ARTIFACTS_DESTINATION": str(target.folder / "artifacts"),
        # Job runners are several more processes, and a mirror has no jobs.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        # A file such as mlflow.py in the current folder must not stand in for the library.
        "PYTHONSAFEPATH": "1",
    }


def runs_page(server: str, experiments: Collection[str]) -> str:
    """Return the URL of the table of runs. MLflow's home page leads to empty lists of traces."""
    view = "workflowType=machine_learning"
    if len(experiments) > 1:
        ids = quote(json.dumps(list(experiments), separators=(",", ":")))
        page = f"compare-experiments/s?experiments={ids}&{view}"
    else:
        page = next((f"experiments/{only}/runs?{view}" for only in experiments), "experiments")
    return f"{server.rstrip('/')}/#/{page}"
