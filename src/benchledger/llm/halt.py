"""Reasons to make no further call."""

from dataclasses import dataclass
from time import monotonic


@dataclass(frozen=True)
class StopReason:
    """Why work ended early."""

    reason: str
    message: str
    needs_user: bool = False
    """The settings are at fault, so trying again as they are would not help."""


class StopRequested(Exception):
    def __init__(self, stop: StopReason) -> None:
        super().__init__(stop.message)
        self.stop = stop


OUT_OF_TIME = StopReason("time", "The time limit is reached.")


class Deadline:
    """The moment, so many seconds from now, after which no call is made."""

    def __init__(self, seconds: float) -> None:
        self._at = monotonic() + seconds

    def seconds_left(self) -> float:
        """Raises `StopRequested` if there are none."""
        if (left := self._at - monotonic()) <= 0:
            raise StopRequested(OUT_OF_TIME)
        return left
