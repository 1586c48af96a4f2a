"""Defines the model protocol, the error of a failed call, and the reasons to stop calling."""

from dataclasses import dataclass
from time import monotonic
from typing import Protocol

from benchledger.domain.models import ModelSpec, ModelVersion, Price
from benchledger.domain.responses import FailureKind, Request, Response
from benchledger.domain.spending import BilledUsage


class CallError(Exception):
    """One attempt to get an answer failed. The message holds no key."""

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        retry_after: float | None = None,
        *,
        fatal: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.fatal = fatal or kind in ("authentication", "unknown_model")
        """Whether every request to this model will fail until the user mends something."""
        self.retry_after = retry_after
        self.status: int | None = None
        """The status of the reply, if it was an error of the server's."""
        self.as_item_error: CallError | None = None
        """What a fatal error is instead, if other requests turn out to be answered."""
        self.billed = BilledUsage()
        """What the server reported for the attempt, although it failed."""

    @property
    def transient(self) -> bool:
        """Whether another attempt may succeed."""
        return self.kind in ("rate_limit", "server", "timeout", "connection", "invalid_reply")


class WithheldError(CallError):
    """An error that stands for a response: a filter's refusal, or the model's malformed output."""

    def __init__(self, finish_reason: str, message: str, text: str = "") -> None:
        super().__init__("rejected", message)
        self.response = Response(text=text, finish_reason=finish_reason, finish_detail=message)


def response_or_raise(error: CallError, billed: BilledUsage) -> Response:
    """Return the response that an error stands for, or else raise it with what it was billed."""
    if not isinstance(error, WithheldError):
        error.billed = billed
        raise error from None
    # As with any refused request, no usage means no charge. Unknown would void the run's total.
    return error.response.model_copy(
        update=(billed if any(billed) else BilledUsage(0, 0, 0.0))._asdict()
    )


class Model(Protocol):
    """What every kind of model implements. Retries and budgets are left to `ModelClient`."""

    spec: ModelSpec
    version: ModelVersion
    price: Price | None
    """None when unknown."""
    concurrency: int
    """How many calls to keep in flight unless the user says otherwise."""
    server: str | None
    """The URL or the hosted provider that answers. None for a model in this process.

    A server may queue calls, so `ModelClient` times those out. Other models time out their own.
    """
    exclusive: frozenset[str]
    """What in this process it cannot share with another open model, such as users' modules."""

    async def open(self) -> None:
        """Get ready to answer, without spending. Raises `InputError` if that cannot be done."""

    async def complete(self, request: Request) -> Response:
        """Make exactly one attempt. Raises `CallError`."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class StopReason:
    """Why work ended early."""

    reason: str
    message: str
    needs_user: bool = False
    """The settings are at fault, so trying again as they are would not help."""


class StopRequested(Exception):
    """Raised when no further call should be made, so the whole piece of work must stop."""

    def __init__(self, stop: StopReason) -> None:
        super().__init__(stop.message)
        self.stop = stop


OUT_OF_TIME = StopReason("time", "The time limit is reached.")


class Deadline:
    """The moment, so many seconds from now, after which no call is made."""

    def __init__(self, seconds: float) -> None:
        self._at = monotonic() + seconds

    def seconds_left(self) -> float:
        """Return the time that is left. Raises `StopRequested` if there is none."""
        if (left := self._at - monotonic()) <= 0:
            raise StopRequested(OUT_OF_TIME)
        return left
