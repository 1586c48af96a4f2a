"""Each answer as an MLflow trace, with its score and its targets.

MLflow's tracing API times live calls and swallows errors, so the traces are built as data. Their
ids follow from the run and the item, so they can be erased without a search.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from mlflow.entities import (
    AssessmentSource,
    Expectation,
    Feedback,
    RunInfo,
    Span,
    SpanType,
    TraceInfo,
    TraceLocation,
    TraceState,
)
from mlflow.tracing.client import TracingClient

from benchledger.domain.hashing import text_hash
from benchledger.domain.items import Message
from benchledger.queries.answers import Answer
from benchledger.tracking.mlflow_records import PREFIX

_PER_REQUEST = 100
_LONGEST_PREVIEW = 500
_NS_PER_MS = 1_000_000


class Traces:
    """Those of one run in MLflow."""

    def __init__(self, uri: str, run: RunInfo, answers: Sequence[Answer]) -> None:
        self._client, self._run = TracingClient(uri), run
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
            for answer in answers:
                self._client.start_trace(self._info(answer))
            spans = [span for answer in answers for span in self._spans(answer)]
            self._client.log_spans(self._run.experiment_id, spans)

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
        """The answer, and under it the turns of an episode."""
        outputs = answer.model_dump(
            include={"answer", "reasoning", "tool_calls", "extracted", "error"}, exclude_none=True
        )
        attributes = {
            "mlflow.spanType": SpanType.AGENT if answer.trace else SpanType.LLM,
            "mlflow.spanInputs": {"input": answer.input},
            "mlflow.spanOutputs": outputs,
            "mlflow.chat.tokenUsage": _usage(answer),
        }
        yield self._span(answer, 0, answer.item, attributes)
        for number, turn in enumerate(answer.trace, 1):
            yield self._span(answer, number, turn.role, _of_turn(turn))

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


def _of_turn(turn: Message) -> dict[str, Any]:
    kind = {"assistant": SpanType.LLM, "tool": SpanType.TOOL}.get(turn.role, SpanType.UNKNOWN)
    return {"mlflow.spanType": kind, "mlflow.spanOutputs": turn.plain()}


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
