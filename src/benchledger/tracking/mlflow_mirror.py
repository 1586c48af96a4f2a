"""Mirrors the ledger to MLflow, with an experiment for each benchmark and a run for each run.

How far the mirror has come is kept in MLflow's own tags, so a new or emptied MLflow fills again.
"""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from mlflow import MlflowClient
from mlflow.entities import Experiment, LifecycleStage, ViewType
from mlflow.entities import Run as MlflowRun
from mlflow.store.entities import PagedList

from benchledger.domain.hashing import text_hash
from benchledger.domain.values import FrozenModel
from benchledger.storage.store import Reader, Store, head
from benchledger.tracking.mlflow_records import PREFIX, RUN_TAG, RunRecord, read_records
from benchledger.tracking.mlflow_runs import RunWriter, create_run
from benchledger.tracking.mlflow_target import ConnectionDroppedError, MlflowTarget

_SYNCED_TAG = f"{PREFIX}synced"

_Entity = TypeVar("_Entity")


class SyncResult(FrozenModel):
    """The result of a sync. Its attributes are the keys of `benchledger mlflow sync --json`."""

    runs: int
    """How many runs were written or updated."""
    location: str
    """Where MLflow is, without credentials."""
    experiments: dict[str, str]
    """MLflow's id for each benchmark."""


def sync(
    store: Store, workspace: Path, *, trace_new: bool = False, trace: Collection[str] = ()
) -> SyncResult:
    """Bring MLflow up to date. Where nothing is new, it is asked only for its experiments.

    The runs whose ids are in `trace` get traces, and with `trace_new` so do those that MLflow
    lacks. Traces that are there are kept up to date in any case.
    """
    attempt = partial(_sync, store, MlflowTarget.find(workspace), trace_new, frozenset(trace))
    try:
        return attempt()
    except ConnectionDroppedError:  # One request cannot safely be repeated, and a whole sync can.
        return attempt()


def _sync(store: Store, target: MlflowTarget, trace_new: bool, trace: frozenset[str]) -> SyncResult:
    written, ids = 0, {}
    with target.connect() as client:
        with store.reading() as snapshot:
            by_benchmark, ledger_head = read_records(snapshot), head(snapshot).hash
        mirror = _Mirror(client, store, ledger_head, trace_new, trace)
        experiments = {
            each.name: each for each in _search_all(client.search_experiments, ViewType.ALL)
        }
        for benchmark, records in by_benchmark.items():
            experiment = _ensure_experiment(client, target, benchmark, experiments.get(benchmark))
            written += mirror.update(experiment, records)
            ids[benchmark] = experiment.experiment_id
        if written and any(records[0].redactions for records in by_benchmark.values()):
            target.vacuum()
    return SyncResult(runs=written, location=target.location, experiments=ids)


def _ensure_experiment(
    client: MlflowClient, target: MlflowTarget, name: str, experiment: Experiment | None
) -> Experiment:
    """Return a writable experiment, restoring, replacing or creating it as needed."""
    if experiment and experiment.lifecycle_stage == LifecycleStage.DELETED:
        # A deleted experiment keeps its name, so no other could take its place.
        client.restore_experiment(experiment.experiment_id)
    if experiment and not target.configured and experiment.artifact_location != target.artifacts:
        # The project was moved or copied, and MLflow cannot change an experiment's folder.
        experiment_id = experiment.experiment_id
        client.rename_experiment(experiment_id, f"{name} (replaced {experiment_id})")
        client.delete_experiment(experiment_id)
        experiment = None
    return experiment or client.get_experiment(client.create_experiment(name, target.artifacts))


@dataclass(frozen=True)
class _Mirror:
    client: MlflowClient
    source: Reader
    ledger_head: str
    trace_new: bool
    trace: frozenset[str]

    def update(self, experiment: Experiment, records: list[RunRecord]) -> int:
        """Bring one experiment up to date, and return how many runs were written.

        A run that was deleted in MLflow stays deleted.
        """
        experiment_id = experiment.experiment_id
        state = text_hash(json.dumps([(record.results_digest, record.tags) for record in records]))
        asked = any(record.run.run in self.trace for record in records)
        if experiment.tags.get(_SYNCED_TAG) == state and not asked:
            return 0
        # Should this sync be cut short, the next one must look at every run.
        self.client.set_experiment_tag(experiment_id, _SYNCED_TAG, "no")
        found = _search_all(self.client.search_runs, [experiment_id], "", ViewType.ALL)
        mlflow_runs = {mlflow_run.data.tags.get(RUN_TAG): mlflow_run for mlflow_run in found}
        written = sum(
            self._write(experiment_id, each, mlflow_runs.get(each.run.run)) for each in records
        )
        self.client.set_experiment_tag(experiment_id, _SYNCED_TAG, state)
        return written

    def _write(self, experiment_id: str, record: RunRecord, mlflow_run: MlflowRun | None) -> bool:
        mlflow_run = mlflow_run or create_run(
            self.client, experiment_id, record.run, traces=self.trace_new
        )
        writer = RunWriter(self.client, self.source, record, mlflow_run)
        if mlflow_run.info.lifecycle_stage == LifecycleStage.ACTIVE:
            return writer.update(self.ledger_head, add_traces=record.run.run in self.trace)
        writer.redact_deleted()
        return False


def _search_all(search: Callable[..., PagedList[_Entity]], *query: object) -> Iterator[_Entity]:
    page = search(*query)
    yield from page
    while page.token:
        page = search(*query, page_token=page.token)
        yield from page
