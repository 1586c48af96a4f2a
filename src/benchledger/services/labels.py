"""Grades answers one at a time, and counts the labels towards what an audit needs."""

from collections import Counter
from typing import NamedTuple

from benchledger.config.project import Project
from benchledger.quality.checks.judges import FEWEST_ANSWERS
from benchledger.quality.grades import GradeSource, grade_sources
from benchledger.quality.label_queue import LabelQueue
from benchledger.quality.label_standing import LabelStanding, read_standing
from benchledger.quality.labels import FEWEST_UNUSUAL, StoredAnswer, read_labels, save_labels
from benchledger.services.outcomes import Notify
from benchledger.storage.store import Reader

__all__ = [
    "GradeSource",
    "LabelCount",
    "LabelQueue",
    "LabelStanding",
    "StoredAnswer",
    "count_labels",
    "grade_sources",
    "read_standing",
    "report_standing",
    "save_labels",
]


class LabelCount(NamedTuple):
    """The labelled answers that an audit would count, whoever labelled them."""

    answers: int
    unusual: int
    """How many have a label other than the commonest. Scores play no part, as they are secret."""

    @property
    def share(self) -> float:
        return min(self.answers / FEWEST_ANSWERS, 1)

    def __str__(self) -> str:
        if self.answers < FEWEST_ANSWERS:
            return f"Labelled: {self.answers} of the {FEWEST_ANSWERS} answers that the audit needs."
        if self.unusual < FEWEST_UNUSUAL:
            return (
                f"Labelled: {self.answers:,} answers, but nearly all have one grade. The audit may "
                f"need {FEWEST_UNUSUAL} with another, so go on, or run a weaker model too."
            )
        return (
            f"Labelled: {self.answers:,} answers, and the audit needs {FEWEST_ANSWERS}. More make "
            "it more precise."
        )


def count_labels(source: Reader, standing: LabelStanding, graded: GradeSource) -> LabelCount:
    labels = read_labels(source, standing.version.benchmark)
    counted = (key for key, each in standing.counted.items() if each.graded == graded)
    given = [set(map(graded.compared, labels[key].values())) for key in counted]
    usual = {grade for grade, _ in Counter(g for each in given for g in each).most_common(1)}
    return LabelCount(len(given), sum(each != usual for each in given))


def report_standing(source: Reader, project: Project, reference: str, notify: Notify) -> None:
    """Warn of the labels that an audit would leave out, unless `reference` names a version."""
    if "@" not in reference:
        standing = read_standing(source, project, reference)
        if lines := [*standing.notes(), *standing.commands()]:
            notify("\n".join(lines), "warning")
