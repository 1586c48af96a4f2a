"""Chooses the stored runs that stand for the good commit and for the bad one."""

from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from benchledger.bisecting.candidates import Candidates
from benchledger.bisecting.history import files_between
from benchledger.domain.errors import format_list
from benchledger.domain.runs import Run, is_usable
from benchledger.running.commits import commit_arguments
from benchledger.running.job import Job
from benchledger.storage.runs import list_runs, run_addresses, uncommitted_in_run
from benchledger.storage.store import Reader
from benchledger.storage.versions import list_versions

_MOST_RUNS = 8


class StoredEnds:
    """The runs of the two ends' versions, of any age, oldest first."""

    def __init__(
        self,
        source: Reader,
        candidates: Candidates,
        jobs: tuple[Job, Job],
        baseline: Sequence[Run],
    ) -> None:
        self._source, self._candidates, line = source, candidates, candidates.line
        self._edited: dict[str, list[str]] = {}
        self._runs = list_runs(source, jobs[0].benchmark.name)
        good, bad = self._of(jobs[0], line.commits[0]), self._of(jobs[1], line.commits[-1])
        promoted = [run for run in good if run in baseline]
        if promoted:  # A later run may have the drop already, if the provider caused it.
            good = good[: good.index(promoted[-1]) + 1]
        elif len(candidates.groups) == 1:
            good = [run for run in good if run.git_commit == line.commits[0]] or good[:-1]
        latest = _latest_alike(good)
        self.good = [run for run in good if run in promoted or run in latest]
        if len(candidates.groups) == 1 and good:
            bad = bad[bad.index(good[-1]) + 1 :] if good[-1] in bad else bad
        self.bad = _latest_alike([run for run in bad if run not in good])
        self._doubtful = [
            run.run
            for job, runs in zip(jobs, (self.good, self.bad), strict=True)
            for run in runs
            if self._unhashed(job, self._possible_edits(run))
        ]

    def doubts(self) -> Iterator[str]:
        """Say where uncommitted edits may explain that no commit is at fault."""
        if self._edited:
            names = format_list(sorted({name for each in self._edited.values() for name in each}))
            yield (
                f"Runs that were made with uncommitted edits of {names} stand for no commit, and "
                f"were left out: {format_list(self._edited)}. If those edits were committed later, "
                "give that commit as --good or --bad."
            )
        if self._doubtful:
            runs = format_list(self._doubtful)
            yield f"Uncommitted edits at the time of a stored run ({runs}) would look the same."

    def _possible_edits(self, run: Run) -> Collection[str]:
        """List a run's uncommitted files, or if it did not record them, those that may be."""
        recorded = uncommitted_in_run(self._source, run.run)
        if recorded is None and not commit_arguments(self._source, run):
            return self._candidates.line.changed
        return recorded or ()

    def _of(self, job: Job, commit: str) -> list[Run]:
        version, address = job.model.version.hash(), job.model.spec.access.address
        worded_alike = {
            each.version
            for each in list_versions(self._source, job.benchmark.name)
            if each.prompt == job.benchmark.prompt
        }
        runs = [
            run
            for run in self._runs
            if run.model_version == version
            and run.benchmark_version in worded_alike
            and is_usable(run)
            and run.scored > run.reused
            and not (run.imported or run.derived_from)
            and run_addresses(self._source, run.run) == {address}
        ]
        fitting = {c for c in {run.git_commit for run in runs} if self._is_alike(job, c, commit)}
        runs = [run for run in runs if run.git_commit in fitting]
        for run in runs:
            edited = self._unhashed(job, uncommitted_in_run(self._source, run.run) or ())
            if read := list(filter(self._candidates.is_surely_read, edited)):
                self._edited[run.run] = read
        return [run for run in runs if run.run not in self._edited]

    def _is_alike(self, job: Job, made_at: str | None, commit: str) -> bool:
        """Whether two commits agree in all that a function may read and its version leaves out."""
        if not self._candidates.is_code or made_at == commit:
            return True
        line = self._candidates.line
        differing = files_between(line.repository, made_at, commit) if made_at else None
        return not self._unhashed(job, line.changed if differing is None else differing)

    def _unhashed(self, job: Job, names: Collection[str]) -> list[str]:
        candidates, folder = self._candidates, Path(job.recipe.folder)
        content = job.model.version.content
        hashed = {candidates.name(folder / name) for name in content}
        return [
            n for n in names if candidates.is_code and n not in hashed and candidates.may_read(n)
        ]


def _latest_alike(runs: Sequence[Run]) -> list[Run]:
    """Return the last runs, back to a change of the served model or a step in the score."""
    if not runs:
        return []
    last = next((run for run in reversed(runs) if not run.partial), runs[-1])
    low, high = last.interval or (0, 1)

    def is_alike(run: Run) -> bool:
        # Scores of other items, or under another scorer, say nothing about a step.
        is_level = (
            run.benchmark_version != last.benchmark_version or low <= (run.score or 0) <= high
        )
        return run is last or (run.served_models == last.served_models and is_level)

    return list(takewhile(is_alike, runs[runs.index(last) :: -1]))[:_MOST_RUNS][::-1]
