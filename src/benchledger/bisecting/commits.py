"""Finds the commit that caused a drop."""

from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial

from benchledger.bisecting.candidates import Candidates
from benchledger.bisecting.checkouts import CommitJobs
from benchledger.bisecting.commit_findings import CommitSearch, conclude_search, notes_on_line
from benchledger.bisecting.ends import End, EndScores, score_ends
from benchledger.bisecting.findings import STOPPED, why_undecided
from benchledger.bisecting.history import CommitLine, line_between, uncommitted_files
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
from benchledger.stats.bisection import LosingStep, OutOfBudgetError, SearchResult, find_step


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
        versions = format_count(len(candidates.groups), "version")
        commits = format_count(len(candidates.line.commits), "commit")
        task.notify(f"{spec.name} has {versions} in {commits}.", "progress")
        found, doubtful = _bisect(task, jobs, candidates, baseline, notes, only_checkouts=False)
        if doubtful and found.outcome == "no_drop":
            task.notify("The stored runs show no drop, but may have had uncommitted edits.", "info")
            found, _ = _bisect(task, jobs, candidates, baseline, notes, only_checkouts=True)
        return found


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
    is_head = line.commits[-1] == repository.commit("HEAD")
    edited = uncommitted_files(repository) if is_head else []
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
            if jobs.job(group.version, first).model.version.hash() == run.model_version:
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
    task: BisectionTask,
    jobs: CommitJobs,
    candidates: Candidates,
    baseline: Sequence[Run],
    notes: Sequence[str],
    *,
    only_checkouts: bool,
) -> tuple[Bisection, bool]:
    """Make one bisection. Also returns whether it took runs that may not be of their commits."""
    commits, groups = candidates.line.commits, candidates.groups
    titles = f"the good commit, {short(commits[0])}", f"the bad commit, {short(commits[-1])}"
    good = _end_job(jobs, groups[0].version, commits[0], "--good")
    bad = _end_job(jobs, groups[-1].version, commits[-1], "--bad")
    question = [commits[0], commits[-1], groups[0].version, groups[-1].version]
    with open_probes(task, question) as probes:
        stored = StoredEnds(
            probes.store, candidates, (good, bad), baseline, only_checkouts=only_checkouts
        )
        if len(groups) == 1 and not stored.good:
            message = (
                "The two commits have the same version of the model, so no commit between them "
                "can have caused a drop. No earlier run of it is stored, so nothing was asked."
            )
            notes = [*notes, *notes_on_line(candidates, "no_drop")]
            return probes.conclude(SearchResult("no_drop", 1.0, ()), message, notes=notes), False
        try:
            ends = score_ends(
                probes, End(titles[0], good, stored.good), End(titles[1], bad, stored.bad)
            )
        except OutOfBudgetError:
            message = f"The runs at the two ends are not complete. {why_undecided(probes, STOPPED)}"
            return probes.conclude(STOPPED, message, notes=notes), False
        searcher = _Searcher(probes, jobs, ends)
        search = searcher.search(candidates, task.confidence)
        # Without its answers, the provider or the data cannot be ruled out.
        if reason := probes.skipped.get(groups[0].version):
            raise InputError(f"The model cannot be run for {titles[0]}. {reason}")
        if stored.doubtful and search.result.outcome == "outside":
            runs = format_list(run.run for run in stored.doubtful)
            notes = [
                *notes,
                f"Uncommitted edits at the time of a stored run ({runs}) would look the same.",
            ]
        found = conclude_search(probes, ends, searcher.into_merges(search), [*notes, *ends.notes])
        return found, bool(stored.doubtful)


def _end_job(jobs: CommitJobs, version: str, commit: str, flag: str) -> Job:
    try:
        return jobs.job(version, commit)
    except InputError as error:
        raise InputError(
            f"{str(error).rstrip('.')}. The model must run at both ends, so give another {flag}."
        ) from error


class _Searcher:
    """Searches lines of commits, all within one limit of calls."""

    def __init__(self, probes: Probes, jobs: CommitJobs, ends: EndScores) -> None:
        self._probes, self._jobs, self._ids, self._items = probes, jobs, ends.ids, ends.items
        self._calls_left = probes.task.max_calls

    def search(self, candidates: Candidates, confidence: float) -> CommitSearch:
        # One version at both ends is still asked, to learn whether it fails what it once passed.
        groups = candidates.groups * (2 if len(candidates.groups) == 1 else 1)

        def ask(position: int, items: Sequence[int]) -> list[float | None]:
            version, commit = groups[position].version, groups[position].commits[0]
            asked = format_count(len(items), "item")
            self._probes.task.notify(f"Asking {short(commit)} {asked}.", "progress")
            self._calls_left -= len(items)
            job = partial(self._jobs.job, version, commit)
            return self._probes.ask(version, job, [self._ids[item] for item in items])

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
                search = self._search_branch(outer, Candidates(self._probes.task, line), allowed)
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
