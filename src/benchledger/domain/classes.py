"""Defines what is reported of each class of a classifier, in one run and between two."""

from benchledger.domain.values import FrozenModel


class ClassScore(FrozenModel):
    label: str
    precision: float | None
    """The share of the answers that gave this class that were right. None if none gave it."""
    recall: float | None
    """The share of this class's items that were given it. None if it has no items."""
    support: int
    """The number of scored items that expect this class."""


class ClassChange(FrozenModel):
    """One class's figures on the items that a baseline and a candidate share."""

    label: str
    support: int
    baseline_precision: float | None
    candidate_precision: float | None
    baseline_recall: float | None
    candidate_recall: float | None

    @property
    def fall(self) -> float:
        """How far its recall fell."""
        return (self.baseline_recall or 0) - (self.candidate_recall or 0)

    def __str__(self) -> str:
        return (
            f'"{self.label}" ({self.baseline_recall or 0:.0%} -> {self.candidate_recall or 0:.0%})'
        )


class Confusion(FrozenModel):
    """How many items of one class were given another. An item's repeats together count as one."""

    expected: str
    given: str | None
    """None stands for answers that give no class."""
    before: float
    after: float
    items: tuple[str, ...]
    """The ids of the items that the candidate confuses in this way more often than the baseline."""

    def __str__(self) -> str:
        given = "no class" if self.given is None else f'"{self.given}"'
        return f'"{self.expected}" as {given} ({self.before:.4g} -> {self.after:.4g})'
