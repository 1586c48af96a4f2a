"""Writes one run to MLflow. Every step can be repeated, so a crash leaves nothing to undo."""

import json
from datetime import datetime
from functools import cached_property
from math import nan

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.entities import Run as MlflowRun

from benchledger.domain.runs import Run
from benchledger.queries.answers import Answer, read_answers
from benchledger.storage.store import Reader
from benchledger.tracking.mlflow_records import (
    PREFIX,
    RUN_TAG,
    RunRecord,
    item_table,
    metrics,
    parameters,
)
from benchledger.tracking.mlflow_traces import Traces

_RESULTS_TAG = f"{PREFIX}results"
_TRACES_TAG = f"{PREFIX}traces"
_HEAD_TAG = f"{PREFIX}ledger_head"
_PENDING = "pending"
_TABLE = "items.json"
_LONGEST_DIGEST = 36
_STATUSES = {"complete": "FINISHED", "stopped": "KILLED", "running": "FAILED"}


def create_run(client: MlflowClient, experiment_id: str, run: Run, *, traces: bool) -> MlflowRun:
    tags = {RUN_TAG: run.run, "mlflow.source.name": "benchledger"}
    if traces:
        tags[_TRACES_TAG] = _PENDING
    return client.create_run(experiment_id, _milliseconds(run.time), tags, run_name=run.model)


class RunWriter:
    """Makes `copy` say what `record` does."""

    def __init__(self, client: MlflowClient, source: Reader, record: RunRecord, copy: MlflowRun):
        self._client, self._source, self._record, self._copy = client, source, record, copy
        self._id, self._present = copy.info.run_id, copy.data.tags
        self._is_stale = self._present.get(_RESULTS_TAG) != record.results

    def update(self, head: str, *, add_traces: bool) -> bool:
        """Returns whether there was anything to write."""
        if self._is_stale:
            self._write_results()
        wanted = {**self._record.tags, _RESULTS_TAG: self._record.results}
        if add_traces or _TRACES_TAG in self._present:
            wanted[_TRACES_TAG] = self._update_traces()
        ours = {name for name in self._present if name.startswith(PREFIX)}
        outdated = ours - wanted.keys() - {_HEAD_TAG}
        changed = {
            name: value for name, value in wanted.items() if self._present.get(name) != value
        }
        if not changed and not outdated:
            return False
        for name, report in self._record.reports.items():
            if any(tag.startswith(PREFIX + name) for tag in changed):
                self._client.log_text(self._id, report.model_dump_json(indent=2), f"{name}.json")
        for name in outdated:
            self._client.delete_tag(self._id, name)
        # Last, since these tags say that all of the above is there.
        tags = [RunTag(name, value) for name, value in {_HEAD_TAG: head, **changed}.items()]
        self._client.log_batch(self._id, tags=tags)
        return True

    def redact_deleted(self) -> None:
        """A run that was deleted in MLflow keeps its texts, and takes no tags."""
        if self._is_stale and self._record.redactions:
            self._write_table()
            if _TRACES_TAG in self._present:
                self._traces.erase()

    @cached_property
    def _answers(self) -> list[Answer]:
        return read_answers(self._source, self._record.run)

    @cached_property
    def _traces(self) -> Traces:
        return Traces(self._client.tracking_uri, self._copy.info, self._answers)

    def _write_results(self) -> None:
        run, known = self._record.run, self._copy.data
        ended = _milliseconds(run.finished or run.time)
        # MLflow cannot remove a metric, and a stopped run's cost must not pass for the whole run's.
        figures = dict.fromkeys(known.metrics.keys() & metrics(run).keys(), nan)
        figures |= dict.fromkeys((n for n in known.metrics if n.startswith("failure_mode.")), 0)
        figures |= {name: value for name, value in metrics(run).items() if value is not None}
        if run.status == "running":  # It crashed, and has no figures until it ends.
            figures = {}
        settings = parameters(self._source, run)
        table = json.dumps([{"path": _TABLE, "type": "table"}])
        self._client.log_batch(
            self._id,
            metrics=[Metric(name, value, ended, 0) for name, value in figures.items()],
            params=[Param(name, settings[name]) for name in settings.keys() - known.params.keys()],
            tags=[RunTag("mlflow.loggedArtifacts", table)],
        )
        self._client.log_inputs(self._id, [_dataset(run)])
        self._write_table()
        self._client.set_terminated(self._id, _STATUSES[run.status], ended)

    def _write_table(self) -> None:
        # A tag makes this a table. `log_table` would append the rows each time.
        self._client.log_text(self._id, item_table(self._answers), _TABLE)

    def _update_traces(self) -> str:
        """Returns the digest of what they now hold."""
        digest: str = self._present.get(_TRACES_TAG, _PENDING)
        if digest != _PENDING and not (self._is_stale and digest != self._traces.digest):
            return digest
        self._client.set_tag(self._id, _TRACES_TAG, _PENDING)
        self._traces.erase()
        self._traces.write()
        return self._traces.digest


def _dataset(run: Run) -> DatasetInput:
    dataset = Dataset(
        name=run.benchmark,
        digest=run.benchmark_version[:_LONGEST_DIGEST],
        source_type="code",
        source=json.dumps({"tags": {"benchmark": f"{run.benchmark}@{run.benchmark_version}"}}),
        profile=json.dumps({"num_rows": run.items}),
    )
    return DatasetInput(dataset, [InputTag("mlflow.data.context", "eval")])


def _milliseconds(time: datetime) -> int:
    # MLflow refuses times before 1970, and reads 0 as now.
    return max(1, int(time.timestamp() * 1000))
