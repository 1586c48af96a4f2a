"""Puts recent answers in the order in which one person grades them.

The order follows from the answers and the person, and the place in it from their labels. So nothing
but the ledger is needed to go on where they were.
"""

from collections import defaultdict
from collections.abc import Mapping

from benchledger.domain.hashing import text_hash
from benchledger.formats.labels import BlindAnswer
from benchledger.quality.grades import GradeSource
from benchledger.quality.label_standing import LabelStanding
from benchledger.quality.labels import (
    StoredAnswer,
    blind_answers,
    nothing_to_grade,
    read_own_labels,
    recent_answers,
)
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader

_READ_AT_ONCE = 50


class LabelQueue:
    def __init__(
        self, source: Reader, standing: LabelStanding, graded: GradeSource, person: str
    ) -> None:
        self._source, self._version, self._graded = source, standing.version, graded
        name, version = standing.version.benchmark, standing.version.version
        runs = [run for run in list_runs(source, name) if run.benchmark_version == version]
        recent = recent_answers(source, runs, graded)
        self._order = _in_proportion(recent, graded, person.casefold())
        labelled = (standing.counted | standing.to_rescore).items()
        self.stored = {key: each.answer for key, each in labelled if each.graded == graded} | recent
        own = read_own_labels(source, name, person)
        self.grades = {key: value for key, value in own.items() if key in self.stored}
        """The person's latest grades, in the order in which they first gave them."""

    def read(self, *keys: str) -> dict[str, BlindAnswer]:
        """Read these answers, leaving out any that was redacted."""
        return self._read(list(keys))[0]

    def next_ungraded(self, start: str | None = None, *, skip: bool = False) -> BlindAnswer | None:
        """Return the first ungraded answer from `start` on, or after it with `skip`.

        By default that is from the one graded last. Skipped answers come round again at the end.
        """
        places = {key: place for place, key in enumerate(self._order)}
        known = (key for key in (start, *reversed(self.grades)) if key in places)
        place = next((places[key] + skip for key in known if key), 0)
        waiting = [k for k in self._order[place:] + self._order[:place] if k not in self.grades]
        problem = None
        for first in range(0, len(waiting), _READ_AT_ONCE):
            readable, problem = self._read(waiting[first : first + _READ_AT_ONCE])
            if readable:
                return next(iter(readable.values()))
        if not self.grades:
            raise nothing_to_grade(self._version, problem)
        return None

    def _read(self, keys: list[str]) -> tuple[dict[str, BlindAnswer], str | None]:
        wanted = {key: self.stored[key] for key in keys}
        return blind_answers(self._source, self._version, self._graded, wanted)


def _in_proportion(
    answers: Mapping[str, StoredAnswer], graded: GradeSource, person: str
) -> list[str]:
    """Shuffle answers so that passed and failed ones have their true shares wherever one stops.

    Kappa depends on those shares. Each answer is moved at random within its turn, so that no rhythm
    gives a score away. Answers without a score come last, since their labels would not count.
    """
    chance = {key: int(text_hash(person + key)[:12], 16) for key in answers}
    by_grade: dict[float | None, list[str]] = defaultdict(list)
    for key in sorted(answers, key=chance.__getitem__):
        grade = graded.grade(answers[key].result)
        by_grade[None if grade is None else round(grade * 2)].append(key)
    places = {
        key: (grade is None, (turn + chance[key] % 1000 / 1000) / len(keys))
        for grade, keys in by_grade.items()
        for turn, key in enumerate(keys)
    }
    return sorted(places, key=places.__getitem__)
