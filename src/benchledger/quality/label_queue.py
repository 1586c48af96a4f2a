"""Puts recent answers in the order in which one person grades them.

The order follows from the runs, and the place in it from the labels. So nothing but the ledger is
needed to go on.
"""

from collections.abc import Sequence

from benchledger.domain.benchmarks import BenchmarkVersion
from benchledger.domain.runs import Run
from benchledger.formats.labels import BlindAnswer
from benchledger.quality.grades import GradeSource
from benchledger.quality.label_standing import LabelStanding
from benchledger.quality.labels import (
    blind_answers,
    in_labelling_order,
    nothing_to_grade,
    read_labels,
    read_own_labels,
    recent_runs,
    stored_answers,
    without_models,
)
from benchledger.storage.runs import list_runs
from benchledger.storage.store import Reader

_READ_AT_ONCE = 50


class LabelQueue:
    """The answers of a version's recent runs, or of one `run` of it.

    Those that nobody has labelled come first, so that several people make one sample larger.
    """

    def __init__(
        self,
        source: Reader,
        standing: LabelStanding,
        version: BenchmarkVersion,
        graded: GradeSource,
        person: str,
        run: Run | None = None,
    ) -> None:
        self._source, self._version, self._graded = source, version, graded
        name = version.benchmark
        every = (r for r in list_runs(source, name) if r.benchmark_version == version.version)
        runs = [run] if run else recent_runs(source, list(every))
        recent = stored_answers(source, runs, graded)
        done = without_models(source, version, read_labels(source, name))
        self._order = in_labelling_order(source, runs, graded, recent)
        self._order.sort(key=done.__contains__)
        labelled = (standing.counted | standing.to_rescore).items()
        self.stored = {key: each.answer for key, each in labelled if each.graded == graded} | recent
        own = read_own_labels(source, name, person)
        self.grades = {key: value for key, value in own.items() if key in self.stored}
        """The person's latest grades, in the order in which they first gave them."""

    def read(self, *keys: str) -> dict[str, BlindAnswer]:
        """Read these answers, leaving out any that was redacted."""
        return self._read(list(keys))[0]

    def next_ungraded(
        self, shown: str | None = None, skipped: Sequence[str] = ()
    ) -> BlindAnswer | None:
        """Return the answer that is `shown` until it is graded, and then the first ungraded one.

        The `skipped` ones come round again at the end, in the order given.
        """
        turns = {shown: -1} | {key: turn for turn, key in enumerate(skipped, 1)}
        waiting = [key for key in self._order if key not in self.grades]
        waiting.sort(key=lambda key: turns.get(key, 0))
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
