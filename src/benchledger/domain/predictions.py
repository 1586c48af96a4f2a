"""What someone expects of a model on a benchmark version, said before the run."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field, model_validator

from benchledger.domain.values import FrozenModel, Name

Outcome = Literal["hit", "miss", "pending", "late"]


class Prediction(FrozenModel):
    model: Name
    low: float = Field(ge=0, le=1)
    high: float = Field(ge=0, le=1)
    rank: int | None = Field(default=None, ge=1, le=1_000_000)
    """1 is the strongest."""
    held_out: bool = False
    """The model played no part in making the benchmark."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low > self.high:
            raise ValueError("low is above high. Swap them")
        return self


class GradedPrediction(Prediction):
    seq: int
    """Its place in the ledger."""
    time: datetime
    status: Outcome
    """Of the score's interval."""
    rank_status: Outcome | None = None
    run: str | None = None
    """The run that it is graded by."""
    score: float | None = None
    actual_rank: int | None = None
    preceded_by: str | None = None
    """The run that makes it late."""
    imported: bool = False
    """The result was measured elsewhere, so it may have been known before it reached the ledger."""
