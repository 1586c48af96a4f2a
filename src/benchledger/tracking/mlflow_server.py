"""How to start MLflow's own UI on a mirror, and where it shows the runs."""

import json
import sys
from collections.abc import Collection
from urllib.parse import quote

from benchledger.tracking.mlflow_target import MlflowTarget


def server_command(host: str, port: int) -> list[str]:
    options = ["--host", host, "--port", str(port), "--workers", "1"]
    return [sys.executable, "-m", "mlflow", "server", *options]


def server_environment(target: MlflowTarget) -> dict[str, str]:
    """The URI is in here because any user of the machine can read a command line."""
    return {
        "MLFLOW_BACKEND_STORE_URI": target.uri,
        "MLFLOW_ARTIFACTS_DESTINATION": str(target.folder / "artifacts"),
        # Job runners are several more processes, and a mirror has no jobs.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        # A file such as mlflow.py in the current folder must not stand in for the library.
        "PYTHONSAFEPATH": "1",
    }


def runs_page(server: str, experiments: Collection[str]) -> str:
    """The URL of the table of runs. From its home page, MLflow leads to empty lists of traces."""
    view = "workflowType=machine_learning"
    if len(experiments) > 1:
        ids = quote(json.dumps(list(experiments), separators=(",", ":")))
        page = f"compare-experiments/s?experiments={ids}&{view}"
    else:
        page = next((f"experiments/{only}/runs?{view}" for only in experiments), "experiments")
    return f"{server.rstrip('/')}/#/{page}"
