"""Stored responses, as a scorer or another run needs them."""

from collections.abc import Sequence
from json import loads

from benchledger.domain.events import ResponseRecorded
from benchledger.domain.responses import Response, read_trace
from benchledger.domain.runs import Result
from benchledger.storage.store import Batch, Reader
from benchledger.storage.texts import read_texts

_AS_THEY_ARE = (
    "finish_reason",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "latency_s",
    "served_model",
)


def add_response(
    batch: Batch,
    run: str,
    item: str,
    repeat: int,
    response: Response,
    origin: str | None = None,
    *,
    reused: bool = False,
) -> None:
    batch.add(
        ResponseRecorded(
            run=run,
            item=item,
            repeat=repeat,
            answer=batch.text(response.text),
            reasoning=batch.text(response.reasoning),
            tool_calls=batch.text(response.tool_calls_json()),
            trace=batch.text(response.trace_json()),
            steps=response.steps if response.trace else None,
            origin=origin,
            reused=reused,
            **{name: getattr(response, name) for name in _AS_THEY_ARE},
        )
    )


def read_responses(source: Reader, results: Sequence[Result]) -> list[Response | None]:
    """One for each result. None where it has no answer, or the answer was redacted."""
    texts = read_texts(
        source, (h for r in results for h in (r.answer, r.reasoning, r.tool_calls, r.trace))
    )
    return [
        Response(
            text=texts[result.answer],
            reasoning=texts.get(result.reasoning),
            tool_calls=loads(texts.get(result.tool_calls, "[]")),
            **read_trace(texts.get(result.trace)),
            **{name: getattr(result, name) for name in _AS_THEY_ARE},
        )
        if {result.answer, *filter(None, (result.tool_calls, result.trace))} <= texts.keys()
        else None
        for result in results
    ]
