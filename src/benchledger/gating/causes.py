"""Says where the cause of a regression may be, and gives the command that finds it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

from benchledger.config.project import Project
from benchledger.domain.decisions import Comparison, Decision, Reason
from benchledger.domain.errors import InputError
from benchledger.domain.models import CALLABLE, HTTP
from benchledger.domain.runs import Run
from benchledger.gating.baselines import promoted_baseline
from benchledger.gating.bisect_commands import GivenArguments, bisect_command
from benchledger.git import Repository
from benchledger.storage.runs import find_run, oldest_first, run_addresses
from benchledger.storage.store import Reader
from benchledger.storage.versions import get_version, read_model

_DIGITS = 12
"""So much of a hash names one commit in the largest repositories."""
_UNCHANGED = (
    "Nothing changed on your side: the model's version and its prompts are the baseline's. Look "
    "at the provider, or at the data and services that the model uses."
)
_SAME_REQUESTS = (
    "The requests to the service are the same as the baseline's, so look at what changed in the "
    "service."
)


@dataclass
class RunChanges:
    """What the user changed between an earlier run and a later one."""

    source: Reader
    project: Project
    old: Run
    new: Run

    @property
    def is_nothing(self) -> bool:
        """Whether the two surely had the same model and requests, and the same code of ours."""
        if not self.has_same_requests:
            return False
        if not self._runs_our_code:
            return True
        # Such a version covers all of the code only if the user has said what that is.
        settings = self.project.settings.models.get(self.new.model)
        is_covered = settings and (settings.sources or settings.revision)
        return bool(is_covered) or (self._is_one_commit and not self._has_edited_files)

    @cached_property
    def has_same_requests(self) -> bool:
        def identity(run: Run) -> object:
            version = get_version(self.source, run.benchmark, run.benchmark_version)
            addresses = run_addresses(self.source, run.original)
            return run.model_version, version.prompt_context, addresses

        is_imported = self.old.imported or self.new.imported
        return not is_imported and identity(self.old) == identity(self.new)

    @cached_property
    def given(self) -> GivenArguments | None:
        return GivenArguments.read(self.source, self.new)

    @cached_property
    def commits(self) -> tuple[str, str] | None:
        """The good and the bad commit, if the model can be run at those between them."""
        good, bad = self.old.git_commit, self.new.git_commit
        if not (good and bad and self._comes_from_commits):
            return None
        # A branch may lack the last commits of the one that it is compared with.
        good = self._git("merge-base", good, bad) or good
        return None if good == bad else (good, bad)

    @property
    def is_uncommitted(self) -> bool:
        """Whether the model was edited, and both runs were made at one commit even so."""
        is_edited = self.old.model_version != self.new.model_version or (
            self._runs_our_code and self._has_edited_files
        )
        is_edited = is_edited or self._prompts(self.old) != self._prompts(self.new)
        is_in_git = self.new.git_commit is not None and self._comes_from_commits
        return is_in_git and self._is_one_commit and is_edited

    @property
    def has_prompt_edits(self) -> bool:
        """Whether `bisect --prompt`, which starts from the promoted baseline, has edits to try."""
        run, before = self.new, self._prompts(self.old)
        if self.old.imported or not self.given or before == self._prompts(run):
            return False
        borrowed = self.project.baseline_names()
        pool = promoted_baseline(self.source, run.benchmark, run.model, borrowed)
        return bool(pool) and self._prompts(oldest_first(self.source, pool)[-1]) == before

    @cached_property
    def model_id(self) -> str:
        return read_model(self.source, self.new.model_version).id

    def is_on_no_branch(self, commit: str) -> bool:
        """Whether other clones lack it, as they do the merge that CI makes of a pull request."""
        branches = "--contains", commit, "refs/heads", "refs/remotes/origin"
        has_origin = self._git("config", "remote.origin.url")
        return bool(has_origin) and self._git("for-each-ref", "--count=1", *branches) == ""

    @property
    def _comes_from_commits(self) -> bool:
        """Whether one command names both runs' models, so that only files tell them apart."""
        before = GivenArguments.read(self.source, self.old)
        is_one_model = before and self.given and before.identity == self.given.identity
        return bool(is_one_model) and self.model_id != HTTP

    @property
    def _is_one_commit(self) -> bool:
        return self.old.git_commit == self.new.git_commit

    @property
    def _runs_our_code(self) -> bool:
        return self.model_id == HTTP or self.model_id.startswith(("python:", CALLABLE))

    @cached_property
    def _has_edited_files(self) -> bool:
        commit = self.new.git_commit
        is_checked_out = commit and self._git("rev-parse", "HEAD") == commit
        return bool(is_checked_out and self._git("status", "--porcelain", "--untracked-files=no"))

    def _prompts(self, run: Run) -> tuple[str | None, ...]:
        model = read_model(self.source, run.model_version)
        version = get_version(self.source, run.benchmark, run.benchmark_version)
        return model.system, model.prompt, version.prompt

    def _git(self, *arguments: str) -> str | None:
        """Return what git prints. A ledger may be read far from the repository of its runs."""
        with suppress(InputError):
            return Repository(self.project.folder).read(*arguments).strip()
        return None


def changes_of(source: Reader, project: Project, comparison: Comparison) -> RunChanges | None:
    """Return what changed since the newest of a comparison's baselines, if it has any."""
    if comparison.baseline is None:
        return None
    runs = (find_run(source, each) for each in (comparison.baseline, comparison.candidate))
    return RunChanges(source, project, *runs)


def lost_on_score(decision: Decision, c: Comparison) -> bool:
    """Whether a check failed because items' scores fell. Those are all that a bisection sees."""
    rules = c.rules or decision.policy
    failed = {check.name for check in c.checks if check.status == "failed"}
    return c.lost > 0 and (
        not failed.isdisjoint(("score", "categories"))
        or ("min_score" in failed and (c.baseline_score or 0) >= (rules.min_score or 0))
        or ("must_pass" in failed and not {*c.broken, *c.flaky}.isdisjoint(rules.must_pass))
    )


def with_causes(source: Reader, project: Project, decision: Decision) -> Decision:
    """Add notes on where to look for the cause of each regression."""
    notes = [
        Reason(code=code, message=message, candidate=each.candidate)
        for each in decision.comparisons
        if each.verdict == "regression" and (changes := changes_of(source, project, each))
        for code, message in _notes(changes, lost_on_score(decision, each))
    ]
    return decision.model_copy(update={"reasons": (*decision.reasons, *notes)})


def _notes(changes: RunChanges, is_searchable: bool) -> Iterator[tuple[str, str]]:
    """Yield codes and messages. The commits come first, since theirs shows any kind of edit."""
    if changes.model_id == HTTP and changes.has_same_requests:
        yield "nothing_changed", _SAME_REQUESTS
    elif changes.is_nothing:
        yield "nothing_changed", _UNCHANGED
    if not (is_searchable and changes.given):
        return
    command = partial(bisect_command, changes.project, changes.new, changes.given)
    how = ", with the run's own --system added" * changes.given.has_typed_prompt
    if changes.commits:
        good, bad = changes.commits
        aim = "make sure that no commit caused it" if changes.is_nothing else "find the commit"
        fetch = f", after `git fetch origin {bad}`" * changes.is_on_no_branch(bad)
        ends = "--good", good[:_DIGITS], "--bad", bad[:_DIGITS]
        yield "bisect", f"To {aim}{fetch}{how}: {command(*ends)}"
    if changes.has_prompt_edits:
        yield "bisect", f"To find the edit of the prompt{how}: {command('--prompt')}"
    elif changes.is_uncommitted:
        start = command("--good", (changes.new.git_commit or "")[:_DIGITS])
        yield "bisect", f"To find the edit, first commit the edits one at a time{how}: {start}"
