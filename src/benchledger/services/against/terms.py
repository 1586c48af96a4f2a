"""Reads the terms that a ref sets for a comparison: its policy, and the benchmark as it had it."""

from dataclasses import dataclass, replace
from os.path import normpath
from typing import Self

from benchledger.config.benchmarks import resolve_benchmark
from benchledger.config.commits import CommitProject
from benchledger.config.project import Project
from benchledger.config.scorers import resolve_pairwise_judge
from benchledger.domain.decisions import Policy
from benchledger.domain.errors import InputError, format_list
from benchledger.gating.edits import BenchmarkEdit
from benchledger.gating.policy import configured_policy
from benchledger.gating.rules.outcome import GateFinding
from benchledger.llm.registry import is_function
from benchledger.running.job import Job
from benchledger.services.runs import RunRequest


@dataclass(frozen=True)
class RefTerms:
    past: CommitProject
    reference: str
    """The benchmark as the user typed it."""
    name: str
    project: Project
    """Today's folder and ledger, with the ref's settings under today's name of the benchmark."""
    edit: BenchmarkEdit | None
    """None if the ref has no such benchmark, or if `doubt` says why it is unknown."""
    doubt: GateFinding | None

    @classmethod
    def read(cls, past: CommitProject, request: RunRequest, job: Job) -> Self:
        benchmark = job.benchmark
        names, edit, doubt = past.benchmark_names(request.benchmark, benchmark.name), None, None
        name = names[0] if len(names) == 1 else None
        if len(names) > 1:
            doubt = GateFinding(
                "benchmark_renamed",
                f"{benchmark.name} is new, and {format_list(names)} are gone, so it is unclear "
                "whose policy it has. Rename one benchmark at a time.",
            )
        else:
            try:
                edit = _read_edit(past, request, name, job)
            except InputError as error:
                message = f"It cannot be told how the benchmark was edited. {error}"
                doubt = GateFinding("benchmark_unreadable", message)
        settings, own = past.settings, {}
        if name:
            entry = settings.benchmarks[name]
            # A general `must_pass` id binds the benchmark that had the item, in any ledger.
            ids = {item.id for item in edit.old.items} if edit else set()
            if bound := [each for each in settings.gate.must_pass if each in ids]:
                rules = entry.gate.model_copy(update={"must_pass": (*bound, *entry.gate.must_pass)})
                entry = entry.model_copy(update={"gate": rules})
            own = {benchmark.name: entry}
        project = replace(past.today, settings=settings.model_copy(update={"benchmarks": own}))
        project, judge_doubt = _with_judge_of_ref(past, project, benchmark.name)
        return cls(past, request.benchmark, benchmark.name, project, edit, doubt or judge_doubt)

    @property
    def policy(self) -> Policy:
        return configured_policy(self.project, self.name)

    def with_repeats(self, job: Job) -> Job:
        """Keep the ref's `repeats` if they are more, since fewer would make the test weaker."""
        then = self.project.settings.benchmarks.get(self.name)
        if not then or then.repeats <= job.options.repeats or "repeats" in job.recipe.options:
            return job
        return replace(job, options=job.options.model_copy(update={"repeats": then.repeats}))


def _with_judge_of_ref(
    past: CommitProject, project: Project, name: str
) -> tuple[Project, GateFinding | None]:
    """Put the ref's rubric in place of its file's name, and doubt a judge whose files were edited.

    The judge is asked once the ref's files are gone, so its own code and prompts are today's.
    """
    if not (rule := configured_policy(project, name).preference):
        return project, None
    if isinstance(rule.rubric, dict) and isinstance(file := rule.rubric.get("file"), str):
        moved = past.checkout.path(normpath(past.folder / file))
        rule = rule.model_copy(update={"rubric": rule.rubric | {"file": str(moved)}})
    with past.errors():
        then = resolve_pairwise_judge(past.project, rule)
    rule, settings = rule.model_copy(update={"rubric": then.rubric}), project.settings
    if own := settings.benchmarks.get(name):
        own = own.model_copy(update={"gate": own.gate.model_copy(update={"preference": rule})})
        settings = settings.model_copy(update={"benchmarks": {name: own}})
    else:
        gate = settings.gate.model_copy(update={"preference": rule})
        settings = settings.model_copy(update={"gate": gate})
    project = replace(project, settings=settings)
    old, new = then.member, resolve_pairwise_judge(project, rule).member
    files = new.model.version.content if is_function(new.spec.id) else ()
    names = filter(None, (past.checkout.name(project.folder / each) for each in files))
    is_reworded = (old.spec.system, old.spec.prompt) != (new.spec.system, new.spec.prompt)
    if is_reworded or any(map(past.checkout.differs, names)):
        message = (
            f"The code or the prompt of the judge {rule.judge} was edited since {past.ref}, which "
            "could hide a drop. Merge that edit on its own first."
        )
        return project, GateFinding("benchmark_loosened", message)
    return project, None


def _read_edit(
    past: CommitProject, request: RunRequest, name: str | None, job: Job
) -> BenchmarkEdit | None:
    """Compare the whole benchmark with the ref's, whatever --limit takes of it."""
    new, overrides = job.benchmark, {**request.benchmark_settings, "limit": None}
    with past.errors():
        old, code = past.benchmark(request.benchmark, name, overrides)
    if old is None:
        return None
    if request.benchmark_settings.get("limit"):
        new = resolve_benchmark(past.today, request.benchmark, **overrides)
    edited_code = [file for file in code if past.checkout.differs(file)]
    return BenchmarkEdit(old, new, edited_code, job.scorer.reads_notes)
