"""Writes one run to MLflow, and on request each of its answers as a trace.

Every step can be repeated, so a crash leaves nothing to undo.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from math import nan
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import (
    AssessmentSource,
    Dataset,
    DatasetInput,
    Expectation,
    Feedback,
    InputTag,
    Metric,
    Param,
    RunInfo,
    RunTag,
    Span,
    SpanType,
    TraceData,
    TraceInfo,
    TraceLocation,
    TraceState,
)
from mlflow.entities import Run as MlflowRun
from mlflow.exceptions import MlflowException
from mlflow.tracing.client import TracingClient

from benchledger.domain.hashing import text_hash
from benchledger.domain.items import Message
from benchledger.domain.runs import Run
from benchledger.queries.answers import Answer, read_answers
from benchledger.storage.store import Reader
from benchledger.tracking.mlflow_records import (
    PREFIX,
    RunRecord,
    item_table,
    metrics,
    parameters,
)
from benchledger.tracking.mlflow_requests import is_unsupported, retrying

_PER_REQUEST = 100
_LONGEST_PREVIEW = 500
_NS_PER_MS = 1_000_000

_RESULTS_TAG = f"{PREFIX}results"
_TRACES_TAG = f"{PREFIX}traces"
_HEAD_TAG = f"{PREFIX}ledger_head"
_PENDING = "pending"
_TABLE = "items.json"
_FIXED_TAGS = {
    "mlflow.source.name": "benchledger",
    "mlflow.loggedArtifacts": json.dumps([{"path": _TABLE, "type": "table"}]),
}
_OUTPUTS = {"answer", "reasoning", "tool_calls", "data", "extracted", "error"}
_LONGEST_DIGEST = 36
_STATUSES = {"complete": "FINISHED", "stopped": "KILLED", "running": "FAILED"}


class Traces:
    """Writes and erases the MLflow traces of one run, one for each answer.

    MLflow's tracing API times live calls and swallows errors, so the traces are built as data. Each
    starts at its run's start, and lasts as long as the call did. Their ids follow from the run and
    the item, so they can be erased without a search.
    """

    def __init__(self, uri: str, run: RunInfo, answers: Sequence[Answer]) -> None:
        self._client, self._run, self._uri = retrying(TracingClient(uri)), run, uri
        # An imported score has nothing to show.
        self._answers = [each for each in answers if each.answer is not None or each.error]

    @property
    def digest(self) -> str:
        return text_hash("".join(answer.model_dump_json() for answer in self._answers))

    def erase(self) -> None:
        for answers in self._batches():
            ids = [self._id(answer) for answer in answers]
            self._client.delete_traces(self._run.experiment_id, trace_ids=ids)

    def write(self) -> None:
        for answers in self._batches():
            started = [self._client.start_trace(self._info(answer)) for answer in answers]
            spans = [list(self._spans(answer)) for answer in answers]
            if not self._log_spans([span for of_trace in spans for span in of_trace]):
                for info, of_trace in zip(started, spans, strict=True):
                    self._client._upload_trace_data(info, TraceData(of_trace))

    def _log_spans(self, spans: list[Span]) -> bool:
        """Send spans in one request. Returns False where the host wants a file for each trace."""
        if self._uri.startswith("databricks"):  # It takes spans only for Unity Catalog tables.
            return False
        try:
            self._client.log_spans(self._run.experiment_id, spans)
        except MlflowException as error:
            # MLflow's own server would keep such a file when its trace is erased.
            if self._uri.startswith("http") or not is_unsupported(error):
                raise
            return False
        return True

    def _batches(self) -> Iterator[Sequence[Answer]]:
        for start in range(0, len(self._answers), _PER_REQUEST):
            yield self._answers[start : start + _PER_REQUEST]

    def _id(self, answer: Answer) -> str:
        return f"tr-{text_hash(json.dumps([self._run.run_id, answer.item, answer.repeat]))[:32]}"

    def _info(self, answer: Answer) -> TraceInfo:
        tags = answer.model_dump(include={"item", "repeat", "category", "failure_mode"})
        metadata = {"mlflow.sourceRun": self._run.run_id, "mlflow.trace_schema.version": "3"}
        if usage := _usage(answer):
            metadata["mlflow.trace.tokenUsage"] = json.dumps(usage)
        return TraceInfo(
            trace_id=self._id(answer),
            trace_location=TraceLocation.from_experiment_id(self._run.experiment_id),
            request_time=self._run.start_time,
            execution_duration=_duration_ms(answer),
            state=TraceState.ERROR if answer.error_kind else TraceState.OK,
            request_preview=(answer.input or "")[:_LONGEST_PREVIEW],
            response_preview=(answer.answer or answer.tool_calls or answer.error or "")[
                :_LONGEST_PREVIEW
            ],
            trace_metadata=metadata,
            tags={
                "mlflow.traceName": answer.item,
                **{PREFIX + name: str(value) for name, value in tags.items() if value is not None},
            },
            assessments=list(_assessments(answer)),
        )

    def _spans(self, answer: Answer) -> Iterator[Span]:
        """Yield the answer's root span, and a child for each turn and for what was retrieved."""
        outputs = answer.model_dump(include=_OUTPUTS, exclude_none=True)
        attributes = {
            "mlflow.spanType": SpanType.AGENT if answer.trace else SpanType.LLM,
            "mlflow.spanInputs": {"input": answer.input},
            "mlflow.spanOutputs": outputs,
            "mlflow.chat.tokenUsage": _usage(answer),
            f"{PREFIX}first_token_s": answer.first_token_s,
            f"{PREFIX}metrics": answer.metrics or None,
        }
        yield self._span(answer, 0, answer.item, attributes)
        for number, turn in enumerate(answer.trace, 1):
            yield self._span(answer, number, turn.role, _turn_attributes(turn))
        if answer.passages is not None:
            yield self._span(answer, len(answer.trace) + 1, "passages", _passage_attributes(answer))

    def _span(self, answer: Answer, number: int, name: str, attributes: dict[str, Any]) -> Span:
        trace_id = self._id(answer)
        start = self._run.start_time * _NS_PER_MS
        # Turns have no times of their own. A microsecond each keeps them in order.
        end = start + (1000 * number if number else (_duration_ms(answer) or 0) * _NS_PER_MS)
        attributes = attributes | {"mlflow.traceRequestId": trace_id}
        failed = answer.error_kind and not number
        return Span.from_dict(
            {
                "trace_id": trace_id,
                "span_id": f"{number + 1:016x}",
                "parent_span_id": f"{1:016x}" if number else None,
                "name": name,
                "start_time_unix_nano": end if number else start,
                "end_time_unix_nano": end,
                "status": {"code": "ERROR", "message": answer.error_kind}
                if failed
                else {"code": "OK"},
                "attributes": {k: json.dumps(v) for k, v in attributes.items() if v is not None},
            }
        )


def _turn_attributes(turn: Message) -> dict[str, Any]:
    kind = {"assistant": SpanType.LLM, "tool": SpanType.TOOL}.get(turn.role, SpanType.UNKNOWN)
    return {"mlflow.spanType": kind, "mlflow.spanOutputs": turn.plain()}


def _passage_attributes(answer: Answer) -> dict[str, Any]:
    """Describe the passages as the documents that MLflow expects of a retriever."""
    passages = answer.passages or ()
    documents = (
        [{"page_content": passages}]
        if isinstance(passages, str)
        else [{"id": each.id, "page_content": each.text or ""} for each in passages]
    )
    return {"mlflow.spanType": SpanType.RETRIEVER, "mlflow.spanOutputs": documents}


def _assessments(answer: Answer) -> Iterator[Feedback | Expectation]:
    source = AssessmentSource("CODE", "benchledger")
    if answer.score is not None:
        reasons = json.dumps(answer.details, ensure_ascii=False) if answer.details else None
        yield Feedback("score", answer.score, source=source, rationale=reasons)
    if answer.target:
        yield Expectation("target", list(answer.target), source=source)


def _usage(answer: Answer) -> dict[str, int] | None:
    if answer.input_tokens is None or answer.output_tokens is None:
        return None
    tokens = {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens}
    return tokens | {"total_tokens": sum(tokens.values())}


def _duration_ms(answer: Answer) -> int | None:
    return None if answer.latency_s is None else round(1000 * answer.latency_s)


def create_run(
    client: MlflowClient, experiment_id: str, record: RunRecord, *, traces: bool
) -> MlflowRun:
    # Tags cost least when they come with the run.
    run, tags = record.run, {**record.tags, **_FIXED_TAGS}
    if traces:
        tags[_TRACES_TAG] = _PENDING
    return client.create_run(experiment_id, _milliseconds(run.time), tags, run_name=run.model)


class RunWriter:
    """Brings one MLflow run up to date with the ledger's record of that run."""

    def __init__(
        self, client: MlflowClient, source: Reader, record: RunRecord, mlflow_run: MlflowRun
    ):
        self._client, self._source, self._record, self._mlflow_run = (
            client,
            source,
            record,
            mlflow_run,
        )
        self._id, self._current_tags = mlflow_run.info.run_id, mlflow_run.data.tags
        self._is_stale = self._current_tags.get(_RESULTS_TAG) != record.results_digest
        self.traces_error: MlflowException | None = None
        """Why traces were left out, if the host takes none."""

    def update(self, head: str, *, add_traces: bool) -> bool:
        """Write whatever has changed, and return whether there was anything to write."""
        if self._is_stale:
            self._write_results()
        wanted = {**self._record.tags, **_FIXED_TAGS, _RESULTS_TAG: self._record.results_digest}
        if add_traces or _TRACES_TAG in self._current_tags:
            wanted[_TRACES_TAG] = self._update_traces()
        ours = {name for name in self._current_tags if name.startswith(PREFIX)}
        outdated = ours - wanted.keys() - {_HEAD_TAG}
        changed = {
            name: value for name, value in wanted.items() if self._current_tags.get(name) != value
        }
        if not changed and not outdated:
            return False
        for name, report in self._record.reports.items():
            if self._is_stale or any(tag.startswith(PREFIX + name) for tag in changed):
                self._client.log_text(self._id, report.model_dump_json(indent=2), f"{name}.json")
        for name in outdated:
            self._client.delete_tag(self._id, name)
        # Last, since these tags say that all of the above is there.
        tags = [RunTag(name, value) for name, value in {_HEAD_TAG: head, **changed}.items()]
        self._client.log_batch(self._id, tags=tags)
        return True

    def redact_deleted(self) -> None:
        """Remove redacted texts from a run that was deleted in MLflow.

        Such a run still holds its texts and accepts no tags, so its table is rewritten and its
        traces are erased.
        """
        if self._is_stale and self._record.redactions:
            self._write_table()
            if _TRACES_TAG in self._current_tags:
                with _if_supported():
                    self._traces.erase()

    @cached_property
    def _answers(self) -> list[Answer]:
        return read_answers(self._source, self._record.run)

    @cached_property
    def _traces(self) -> Traces:
        return Traces(self._client.tracking_uri, self._mlflow_run.info, self._answers)

    def _write_results(self) -> None:
        run, known = self._record.run, self._mlflow_run.data
        ended = _milliseconds(run.finished or run.time)
        # MLflow cannot remove a metric, and a stopped run's cost must not pass for the whole run's.
        figures = dict.fromkeys(known.metrics.keys() & metrics(run).keys(), nan)
        figures |= dict.fromkeys((n for n in known.metrics if n.startswith("failure_mode.")), 0)
        figures |= {name: value for name, value in metrics(run).items() if value is not None}
        if run.status == "running":  # It crashed, and has no figures until it ends.
            figures = {}
        settings = parameters(self._source, run)
        self._write_table()  # First, since MLflow reads the whole run to find its folder.
        self._client.log_batch(
            self._id,
            metrics=[Metric(name, value, ended, 0) for name, value in figures.items()],
            params=[Param(name, settings[name]) for name in settings.keys() - known.params.keys()],
        )
        with _if_supported():  # The benchmark's version is also a parameter.
            self._client.log_inputs(self._id, [_dataset(run)])
        self._client.set_terminated(self._id, _STATUSES[run.status], ended)

    def _write_table(self) -> None:
        # A tag makes this a table. `log_table` would append the rows each time.
        self._client.log_text(self._id, item_table(self._answers), _TABLE)

    def _update_traces(self) -> str:
        """Rewrite the traces if they are incomplete or out of date, and return their digest."""
        digest: str = self._current_tags.get(_TRACES_TAG, _PENDING)
        if digest != _PENDING and not (self._is_stale and digest != self._traces.digest):
            return digest
        self._client.set_tag(self._id, _TRACES_TAG, _PENDING)
        try:
            self._traces.erase()
            self._traces.write()
        except MlflowException as error:
            if not is_unsupported(error):
                raise
            self.traces_error = error
            return _PENDING
        return self._traces.digest


@contextmanager
def _if_supported() -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if not is_unsupported(error):
            raise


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
