"""Mirrors the ledger to MLflow, with an experiment for each benchmark and a run for each run.

MLflow follows the ledger: an experiment per benchmark, and a run per run.

How far the mirror has come is kept in MLflow's own tags, so a new or emptied MLflow fills again.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from mlflow import MlflowClient
from mlflow.entities import Experiment, LifecycleStage, ViewType
from mlflow.entities import Run as MlflowRun
from mlflow.store.entities import PagedList

from benchledger.domain.audits import Audit
from benchledger.domain.decisions import Comparison
from benchledger.domain.events import ContentRedacted
from benchledger.domain.hashing import short, text_hash
from benchledger.domain.measures import MEASURES, run_figure
from benchledger.domain.runs import Run
from benchledger.domain.values import FrozenModel
from benchledger.queries.answers import Answer
from benchledger.storage.decisions import current_baselines, latest_audit, latest_verdicts
from benchledger.storage.event_index import read_indexed_events
from benchledger.storage.leases import live_holder
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader, Store, head
from benchledger.storage.versions import get_version, read_model
from benchledger.tracking.mlflow_runs import RunWriter, create_run
from benchledger.tracking.mlflow_target import DroppedError, MlflowTarget

PREFIX = "benchledger."
RUN_TAG = f"{PREFIX}run"
_LONGEST_NAME = 200
_LONGEST_VALUE = 5000
_ILLEGAL = re.compile(r"[^\w.\- ]|^\.")
_FIGURES = ("score", "items", "scored", "pending", "unreadable", "reused", "judge_cost_usd")


@dataclass(frozen=True)
class RunRecord:
    """A run that has ended or crashed, with what has been decided about it so far."""

    run: Run
    tags: dict[str, str]
    reports: Mapping[str, FrozenModel]
    """The verdict and the audit in full. Each is written when a tag under its name changes."""
    redactions: int
    """In the whole ledger, since runs share texts."""

    @property
    def results(self) -> str:
        """Changes when the run's results do, as when it completes or a text is redacted."""
        return text_hash(
            self.run.model_dump_json(exclude_defaults=True) + str(self.redactions or "")
        )


def read_records(source: Reader) -> dict[str, list[RunRecord]]:
    """By benchmark, oldest first."""
    runs = [run for run in list_runs(source) if not _is_under_way(source, run)]
    verdicts = latest_verdicts(source)
    promoted = {run for pool in current_baselines(source).values() for run in pool}
    versions = {(run.benchmark, run.benchmark_version) for run in runs}
    audits = {version: latest_audit(source, *version) for version in versions}
    redactions = len(read_indexed_events(source, ContentRedacted))
    records: dict[str, list[RunRecord]] = {}
    for run in runs:
        audit = audits[run.benchmark, run.benchmark_version]
        verdict = verdicts.get(run.run)
        tags = _tags(run, verdict, audit, promoted=run.run in promoted)
        reports = {name: each for name, each in (("verdict", verdict), ("audit", audit)) if each}
        records.setdefault(run.benchmark, []).append(RunRecord(run, tags, reports, redactions))
    return records


def parameters(source: Reader, run: Run) -> dict[str, str]:
    model = read_model(source, run.model_version)
    scorer = get_version(source, run.benchmark, run.benchmark_version).scorer
    return _as_text(
        {
            "model": run.model,
            "model_id": model.id,
            "model_version": run.model_version,
            "model_revision": model.revision,
            "benchmark_version": run.benchmark_version,
            "scorer": scorer.name if scorer else None,
            "repeats": run.repeats,
            **{f"request.{_legal(name)}": value for name, value in model.parameters.items()},
        }
    )


def metrics(run: Run) -> dict[str, float | None]:
    """What is unknown is None, never zero."""
    figures = {name: getattr(run, name) for name in _FIGURES}
    for name, measure in MEASURES.items():
        figures[measure.attribute or f"measure.{name}"] = run_figure(name, run)
    figures["score_low"], figures["score_high"] = run.interval or (None, None)
    for each in run.categories:
        name = f"category.{_legal(each.category)}.score"
        figures[name] = each.score
        figures[f"{name}_low"], figures[f"{name}_high"] = each.interval
        figures[f"{name.removesuffix('score')}items"] = each.items
    figures |= {f"metric.{_legal(name)}": value for name, value in run.metrics.items()}
    figures |= {f"metric_errors.{_legal(name)}": n for name, n in run.metric_errors.items()}
    figures |= {f"failure_mode.{_legal(name)}": n for name, n in run.failure_modes.items()}
    return figures


def item_table(answers: Sequence[Answer]) -> str:
    """The JSON of an MLflow table."""
    rows = [list(answer.model_dump(mode="json").values()) for answer in answers]
    return json.dumps({"columns": list(Answer.model_fields), "data": rows})


def _is_under_way(source: Reader, run: Run) -> bool:
    return run.status == "running" and live_holder(source, f"run {run.run}") is not None


def _tags(
    run: Run, comparison: Comparison | None, audit: Audit | None, *, promoted: bool
) -> dict[str, str]:
    ours: dict[str, object] = {
        "run": run.run,
        "status": run.status,
        "stop_reason": run.stop_reason,
        "trial": run.trial,
        "imported": run.imported,
        "promoted": promoted,
        "night": run.night,
        "derived_from": run.derived_from,
        "served_models": ", ".join(run.served_models) or None,
    }
    if comparison:
        ours |= comparison.model_dump(include={"verdict", "baseline", "delta", "adjusted_p_value"})
        ours["delta_low"], ours["delta_high"] = comparison.interval or (None, None)
        ours["verdict.overridden"] = True if comparison.override else None
        ours["verdict.digest"] = short(text_hash(comparison.model_dump_json(exclude_defaults=True)))
    if audit:
        ours["audit"] = "pass" if audit.passed else "fail"
        ours |= {f"audit.{check.name}": check.status for check in audit.checks}
    return _as_text(
        {
            **{_user_tag(name): value for name, value in run.tags.items()},
            **{PREFIX + name: value for name, value in ours.items()},
            "mlflow.source.git.commit": run.git_commit,
        }
    )


def _user_tag(name: str) -> str:
    """A user's tag must not pass for one of ours, or of MLflow's."""
    return _legal(f"user.{name}" if name.startswith((PREFIX, "mlflow.")) else name)


def _legal(name: str) -> str:
    """A name that MLflow takes. A hash keeps apart names such as C++ and C##."""
    legal = _ILLEGAL.sub("_", name)[:_LONGEST_NAME]
    return name if legal == name else f"{legal}-{text_hash(name)[:6]}"


def _as_text(values: Mapping[str, object]) -> dict[str, str]:
    return {
        name: (value if isinstance(value, str) else json.dumps(value))[:_LONGEST_VALUE]
        for name, value in values.items()
        if value is not None
    }


_SYNCED_TAG = f"{PREFIX}synced"

_Entity = TypeVar("_Entity")


class Mirrored(FrozenModel):
    runs: int
    """How many were written or updated."""
    location: str
    """Safe to print."""
    experiments: dict[str, str]
    """MLflow's id for each benchmark."""


def sync(
    store: Store, workspace: Path, *, trace_new: bool = False, trace: Collection[str] = ()
) -> Mirrored:
    """Bring MLflow up to date. Where nothing is new, it is asked only for its experiments.

    The runs whose ids are in `trace` get traces, and with `trace_new` so do those that MLflow
    lacks. Traces that are there are kept up to date in any case.
    """
    attempt = partial(_sync, store, MlflowTarget.find(workspace), trace_new, frozenset(trace))
    try:
        return attempt()
    except DroppedError:  # One request cannot safely be repeated, and a whole sync can.
        return attempt()


def _sync(store: Store, target: MlflowTarget, trace_new: bool, trace: frozenset[str]) -> Mirrored:
    written, ids = 0, {}
    with target.connect() as client:
        with store.reading() as snapshot:
            by_benchmark, ledger_head = read_records(snapshot), head(snapshot).hash
        mirror = _Mirror(client, store, ledger_head, trace_new, trace)
        experiments = {each.name: each for each in _pages(client.search_experiments, ViewType.ALL)}
        for benchmark, records in by_benchmark.items():
            experiment = _usable(client, target, benchmark, experiments.get(benchmark))
            written += mirror.update(experiment, records)
            ids[benchmark] = experiment.experiment_id
        if written and any(records[0].redactions for records in by_benchmark.values()):
            target.scrub()
    return Mirrored(runs=written, location=target.location, experiments=ids)


def _usable(
    client: MlflowClient, target: MlflowTarget, name: str, experiment: Experiment | None
) -> Experiment:
    """`experiment` in a state to be written to, or a new one."""
    if experiment and experiment.lifecycle_stage == LifecycleStage.DELETED:
        # A deleted experiment keeps its name, so no other could take its place.
        client.restore_experiment(experiment.experiment_id)
    if experiment and not target.configured and experiment.artifact_location != target.artifacts:
        # The project was moved or copied, and MLflow cannot change an experiment's folder.
        number = experiment.experiment_id
        client.rename_experiment(number, f"{name} (replaced {number})")
        client.delete_experiment(number)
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
        """Returns how many runs were written."""
        number = experiment.experiment_id
        state = text_hash(json.dumps([(record.results, record.tags) for record in records]))
        asked = any(record.run.run in self.trace for record in records)
        if experiment.tags.get(_SYNCED_TAG) == state and not asked:
            return 0
        # Should this sync be cut short, the next one must look at every run.
        self.client.set_experiment_tag(number, _SYNCED_TAG, "no")
        found = _pages(self.client.search_runs, [number], "", ViewType.ALL)
        copies = {copy.data.tags.get(RUN_TAG): copy for copy in found}
        written = sum(self._write(number, each, copies.get(each.run.run)) for each in records)
        self.client.set_experiment_tag(number, _SYNCED_TAG, state)
        return written

    def _write(self, experiment_id: str, record: RunRecord, copy: MlflowRun | None) -> bool:
        copy = copy or create_run(self.client, experiment_id, record.run, traces=self.trace_new)
        writer = RunWriter(self.client, self.source, record, copy)
        if copy.info.lifecycle_stage == LifecycleStage.ACTIVE:
            return writer.update(self.ledger_head, add_traces=record.run.run in self.trace)
        writer.redact_deleted()
        return False


def _pages(search: Callable[..., PagedList[_Entity]], *query: object) -> Iterator[_Entity]:
    page = search(*query)
    yield from page
    while page.token:
        page = search(*query, page_token=page.token)
        yield from page
