"""Defines a run's score as corrected for its scorer's errors by people's labels."""

from benchledger.domain.errors import format_count, format_list
from benchledger.domain.values import FrozenModel, Interval, Text


class RandomDraw(FrozenModel):
    """A labeller's statement that a result is in a sample which they drew at random themselves."""

    population: str
    """The hash of all the answers from which it was drawn. It is no sample of any others."""
    sample: str
    """The same throughout one sample. A person's later sample replaces their earlier one."""
    item: str
    repeat: int = 0


class CorrectedScore(FrozenModel):
    """The score that the labellers would have given a whole run, or why it is not known."""

    run: str
    model: str
    metric: str | None = None
    """The secondary judge that was labelled for, or None for the score."""
    score: float | None = None
    interval: Interval | None = None
    """The two-sided 95% confidence interval."""
    labels: int = 0
    """How many labelled answers are in the run's random sample."""
    by: tuple[Text, ...] = ()
    notes: tuple[Text, ...] = ()

    @property
    def headline(self) -> str:
        what = self.metric or "score"
        if self.score is None or self.interval is None:
            return f"No corrected {what}."
        low, high = (100 * end for end in self.interval)
        return (
            f"Corrected {what}: {self.score:.1%} (95% interval {low:.1f} to {high:.1f}), from "
            f"{format_count(self.labels, 'answer')} labelled by {format_list(self.by)}."
        )

    def __str__(self) -> str:
        return " ".join([self.headline, *self.notes])

    @property
    def with_its_run(self) -> str:
        return f"{self.model}, run {self.run}. {self}"
