"""Finds the commit that caused a drop."""

from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial

from benchledger.bisecting.candidates import Candidates
from benchledger.bisecting.checkouts import CommitJobs
from benchledger.bisecting.commit_findings import CommitSearch, conclude_search, notes_on_line
from benchledger.bisecting.ends import End, EndScores, last_choice, score_ends
from benchledger.bisecting.findings import STOPPED, why_undecided
from benchledger.bisecting.hangs import patience_s
from benchledger.bisecting.history import CommitLine, line_between
from benchledger.bisecting.probes import Probes, open_probes
from benchledger.bisecting.stored_ends import StoredEnds
from benchledger.bisecting.task import BisectionTask
from benchledger.domain.bisections import Bisection
from benchledger.domain.errors import InputError, MissingLedgerError, format_count, format_list
from benchledger.domain.hashing import short
from benchledger.domain.runs import Run
from benchledger.gating.baselines import promoted_baseline
from benchledger.git import Repository
from benchledger.running.job import Job
from benchledger.stats.bisection import (
    SUREST,
    LosingStep,
    OutOfBudgetError,
    SearchResult,
    find_step,
)


class _OverlookedFilesError(Exception):
    """The model read files whose edits were taken to change nothing, so the versions are wrong."""

    def __init__(self, names: set[str]) -> None:
        self.names = names


def bisect_commits(task: BisectionTask) -> Bisection:
    """Search the commits from the good one to the bad one."""
    spec = task.job.model.spec
    if spec.is_http:
        raise InputError(
            f"{spec.name} is an http model, and benchledger cannot start its service as it was at "
            "a commit. Call the application as a python: model, which can be run at any commit. "
            "If the drop came with an edit of its prompt here, use --prompt."
        )
    baseline: list[Run] = []
    with suppress(MissingLedgerError), task.project.open(create=False) as store:
        baseline = promoted_baseline(store, task.job.benchmark.name, spec.name, {})
    with closing(CommitJobs(task)) as jobs:
        candidates, notes = _read_candidates(task, jobs, baseline)
        line, groups = candidates.line, candidates.groups
        _end_jobs(jobs, line)  # A refusal leaves nothing in the ledger.
        question = [line.commits[0], line.commits[-1], groups[0].version, groups[-1].version]
        with open_probes(task, question) as probes:
            if (chosen := last_choice(probes)) and chosen.also_read:
                candidates = Candidates(task, line, chosen.also_read)
            while True:
                try:
                    return _bisect(probes, jobs, candidates, baseline, notes)
                except _OverlookedFilesError as error:
                    task.notify(f"The model also reads {format_list(sorted(error.names))}.", "info")
                    candidates = Candidates(task, line, {*candidates.also_read, *error.names})
                    probes.rewind()


def _read_candidates(
    task: BisectionTask, jobs: CommitJobs, baseline: Sequence[Run]
) -> tuple[Candidates, list[str]]:
    """Find the versions from the good commit to the bad one, and note what they leave out."""
    repository = Repository.find(task.start, "Commit the project to one, or use --prompt.")
    good = _baseline_commit(task, repository, baseline) if task.good is None else task.good
    bad = "HEAD" if task.bad is None else task.bad
    line = line_between(repository, good, bad)
    if len(line.commits) == 1 and task.good is not None:
        raise InputError(f"{good} and {bad} are the same commit. Give an earlier one as --good.")
    candidates, notes = Candidates(task, line), list[str]()
    if task.good is None:
        candidates, notes = _from_baseline_version(task, jobs, candidates, baseline[-1])
    if line.commits[0] != (named := repository.commit(good)):
        notes.append(
            f"{short(named)} is not in the history of {bad}, so the good commit is "
            f"{short(line.commits[0])}, where the two parted. What {short(named)} has gained since "
            "is not searched."
        )
    is_head = line.commits[-1] == repository.commit("HEAD")
    edited = repository.uncommitted_files() if is_head else []
    if names := format_list(filter(candidates.bears_on_model, edited)):
        note = (
            f"Uncommitted edits are not searched: {names}. Commit them, or use --prompt for the "
            "edits of a prompt."
        )
        if len(line.commits) == 1:
            raise InputError(f"There is no commit since the baseline's. {note}")
        task.notify(note, "warning")
        notes.append(note)
    return candidates, notes


def _baseline_commit(task: BisectionTask, repository: Repository, baseline: Sequence[Run]) -> str:
    advice = "Name a commit from before the drop with --good."
    if not baseline:
        benchmark, model = task.job.benchmark.name, task.job.model.spec.name
        raise InputError(f"{model} has no baseline of its own on {benchmark}. {advice}")
    run = baseline[-1]
    if not run.git_commit:
        raise InputError(f"The baseline, run {run.run}, was not made at a commit. {advice}")
    try:
        return repository.commit(run.git_commit)
    except InputError as error:
        raise InputError(
            f"The baseline, run {run.run}, needs its commit. {error} {advice}"
        ) from None


def _from_baseline_version(
    task: BisectionTask, jobs: CommitJobs, candidates: Candidates, run: Run
) -> tuple[Candidates, list[str]]:
    """Start from the next version if the baseline is of that: it ran before it was committed."""
    line = candidates.line
    for group in candidates.groups[:2]:
        with suppress(InputError):
            first = group.commits[0]
            if jobs.job(first).model.version.hash() == run.model_version:
                task.notify(f"The good commit is the baseline's, {short(first)}.", "progress")
                if first == line.commits[0]:
                    return candidates, []
                rest = line.commits[line.commits.index(first) :]
                return Candidates(task, CommitLine(line.repository, rest)), []
    return candidates, [
        f"The baseline, run {run.run}, is not of the model as it was committed at "
        f"{short(line.commits[0])}, so that commit was taken as good without it."
    ]


def _bisect(
    probes: Probes,
    jobs: CommitJobs,
    candidates: Candidates,
    baseline: Sequence[Run],
    notes: Sequence[str],
) -> Bisection:
    """Search these versions. Raises `_OverlookedFilesError` if they turn out to be too few."""
    task, commits, groups = probes.task, candidates.line.commits, candidates.groups
    good, bad = _end_jobs(jobs, candidates.line)
    _check_reads(jobs, candidates)
    counts = f"{format_count(len(groups), 'version')} in {format_count(len(commits), 'commit')}"
    task.notify(f"{task.job.model.spec.name} has {counts}.", "progress")
    titles = f"the good commit, {short(commits[0])}", f"the bad commit, {short(commits[-1])}"
    stored = StoredEnds(probes.store, candidates, (good, bad), baseline)
    if len(groups) == 1 and not stored.good:
        message = (
            "The two commits have the same version of the model, so no commit between them "
            "can have caused a drop. No earlier run of it is stored, so nothing was asked."
        )
        notes = [*notes, *stored.doubts(), *notes_on_line(candidates, "no_drop")]
        return probes.conclude(SearchResult("no_drop", SUREST, ()), message, notes=notes)
    try:
        both = End(titles[0], good, stored.good), End(titles[1], bad, stored.bad)
        ends = score_ends(probes, *both, candidates.also_read)
    except OutOfBudgetError:
        message = f"The runs at the two ends are not complete. {why_undecided(probes, STOPPED)}"
        return probes.conclude(STOPPED, message, notes=notes)
    _check_reads(jobs, candidates)
    searcher = _Searcher(probes, jobs, ends, candidates.line)
    search = searcher.search(candidates, task.confidence)
    # Without its answers, the provider or the data cannot be ruled out.
    if reason := probes.skipped.get(groups[0].version):
        raise InputError(f"The model cannot be run for {titles[0]}. {reason}")
    if search.result.outcome in ("outside", "no_drop"):
        notes = [*notes, *stored.doubts()]
    return conclude_search(probes, ends, searcher.into_merges(search), [*notes, *ends.notes])


def _end_jobs(jobs: CommitJobs, line: CommitLine) -> tuple[Job, Job]:
    def job(commit: str, flag: str) -> Job:
        try:
            return jobs.job(commit)
        except InputError as error:
            advice = f"The model must run at both ends, so give another {flag}."
            raise InputError(f"{str(error).rstrip('.')}. {advice}") from error

    return job(line.commits[0], "--good"), job(line.commits[-1], "--bad")


def _check_reads(jobs: CommitJobs, candidates: Candidates) -> None:
    if names := candidates.overlooked(jobs.files_read):
        raise _OverlookedFilesError(names)


class _Searcher:
    """Searches lines of commits, all within one limit of calls."""

    def __init__(self, probes: Probes, jobs: CommitJobs, ends: EndScores, line: CommitLine) -> None:
        self._probes, self._jobs, self._ids, self._items = probes, jobs, ends.ids, ends.items
        self._calls_left = probes.task.max_calls
        self._ends = line.commits[0], line.commits[-1]
        results = (r for side in (ends.good, ends.bad) for each in side.values() for r in each)
        self._call_s = patience_s(probes.task.job.model.spec, (r.latency_s for r in results))

    def search(self, candidates: Candidates, confidence: float) -> CommitSearch:
        # One version at both ends is still asked, to learn whether it fails what it once passed.
        groups = candidates.groups * (2 if len(candidates.groups) == 1 else 1)
        # Only the very last commit is sure to show every file that the bad end reads.
        commits = [*(group.commits[0] for group in groups[:-1]), candidates.line.commits[-1]]

        def ask(position: int, items: Sequence[int]) -> list[float | None]:
            commit, ids = commits[position], [self._ids[item] for item in items]
            asked = format_count(len(items), "item")
            self._probes.task.notify(f"Asking {short(commit)} {asked}.", "progress")
            self._calls_left -= len(items)
            job = partial(self._jobs.job, commit, None if commit in self._ends else self._call_s)
            scores = self._probes.ask(groups[position].version, job, ids)
            _check_reads(self._jobs, candidates)
            return scores

        result = find_step(
            len(groups), self._items, ask, confidence=confidence, max_calls=self._calls_left
        )
        return CommitSearch(candidates, result)

    def into_merges(self, search: CommitSearch) -> list[CommitSearch]:
        """Follow a culprit that is a merge into its branches. Returns a search for each level."""
        searches, allowed = [search], self._probes.task.confidence
        while (commit := search.culprit) and not search.is_at_merge_of_branch:
            # The chances of a mistake at each level add up.
            allowed /= search.result.confidence
            outer = search
            for line in outer.candidates.line.merged_branches(commit):
                branch = Candidates(self._probes.task, line, outer.candidates.also_read)
                _check_reads(self._jobs, branch)
                search = self._search_branch(outer, branch, allowed)
                if search.culprit and search.culprit != commit:
                    break
            if search is outer:
                break
            searches.append(search)
        return searches

    def _search_branch(
        self, outer: CommitSearch, branch: Candidates, confidence: float
    ) -> CommitSearch:
        [step] = outer.result.steps
        is_from_good = branch.line.commits[0] in outer.candidates.groups[step.first - 1].commits
        if len(branch.groups) == 1:  # The branch began with the drop, and brought it back.
            return CommitSearch(branch, SearchResult("outside", 1.0, ()), is_branch=True)
        if len(branch.groups) == 2 and is_from_good:
            result = SearchResult("culprit", 1.0, [(1, 1.0)], [LosingStep(1, 1, step.items)])
            return CommitSearch(branch, result, is_branch=True)
        return self.search(branch, confidence)._replace(is_branch=True)
